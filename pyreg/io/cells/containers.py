"""Which kind of single-cell container a source is, and opening it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import h5py
import pandas as pd

from pyreg.core.errors import InputError, require, require_extra
from pyreg.core.record import Record, is_path, source_name
from pyreg.io.cells.annotated import annotated_matrix, annotation, in_memory, part
from pyreg.io.cells.matrix import StoredMatrix
from pyreg.io.cells.tenx import (
    fragments_in,
    matrix_in,
    tenx_folder_matrix,
    tenx_h5_matrix,
)
from pyreg.io.cells.triplets import triplet_matrix
from pyreg.io.text import reading

# Their matrices are read as they are needed.
STORES = ("hdf5", "zarr")


def format_of(source: Any) -> str:
    """`object`, `hdf5`, `zarr`, `mtx` or `table`. Cell Ranger's folder counts as its matrix."""
    if not is_path(source):
        if isinstance(source, pd.DataFrame):
            return "table"
        known = hasattr(source, "obs") and hasattr(source, "var")
        require(known, f"expected a path, an AnnData or a MuData, not {source_name(source)}")
        return "object"
    path = matrix_in(Path(source))
    if not path.exists():
        raise InputError("no such file or folder", path)
    name = path.name.lower()
    if name.endswith(".zarr.zip") or any((path / f).exists() for f in ("zarr.json", ".zgroup")):
        return "zarr"
    if path.is_dir() or name.endswith((".mtx", ".mtx.gz")):
        return "mtx"
    if name.endswith((".h5ad.gz", ".h5mu.gz", ".h5.gz")):
        raise InputError("an HDF5 file cannot be read through gzip; run gunzip on it", path)
    if name.endswith((".rds", ".rdata", ".rda", ".h5seurat", ".arrow", ".loom")):
        cause = "this format is not read; save the matrix as h5ad or as an mtx folder"
        raise InputError(cause, path)
    return "hdf5" if name.endswith((".h5ad", ".h5ads", ".h5mu", ".h5", ".hdf5")) else "table"


def is_container(source: Any) -> bool:
    return is_path(source) and Path(source).exists() and format_of(source) in STORES


def stored_obs(source: Any) -> pd.DataFrame:
    """The cells' table of an AnnData, a MuData or their file."""
    if isinstance(getattr(source, "obs", None), pd.DataFrame):
        return source.obs
    with opened_root(source) as root:
        return annotation(root, "obs", source_name(source))


def files_read(folder: Path) -> list[Path]:
    """What is read of a zarr store or of Cell Ranger's folder; nothing for any other folder."""
    matrix, fragments = matrix_in(folder), fragments_in(folder)
    if matrix == folder and format_of(folder) != "zarr":
        return []
    inside = sorted(file for file in matrix.rglob("*") if file.is_file())
    return [*(inside or [matrix]), *([fragments] if fragments else [])]


@contextmanager
def opened_root(source: Any) -> Iterator[Any]:
    """The root group of a store, and any other source as it is."""
    form = format_of(source)
    if form not in STORES:
        # SnapATAC2's own class of AnnData has neither pandas' tables nor h5py's arrays.
        if form == "object" and type(source).__module__ == "builtins":
            source = source.to_adata() if hasattr(source, "to_adata") else source.to_memory()
        yield source
        return
    path = matrix_in(Path(source))
    if form == "zarr":
        zarr = require_extra("zarr", "zarr")
        with reading(path, KeyError, RuntimeError, ValueError):
            if path.is_dir():
                yield zarr.open_group(str(path), mode="r")
                return
            with closing(zarr.storage.ZipStore(path, mode="r")) as store:
                yield zarr.open_group(store, mode="r")
        return
    import hdf5plugin  # noqa: F401  (gives h5py the Blosc and Zstandard filters)

    with reading(path, KeyError, RuntimeError), h5py.File(path, "r") as root:
        if not isinstance(root.get("obs"), h5py.Dataset):
            yield root
            return
        from anndata import read_h5ad  # slow to import; knows the layout before its version 0.7

        with closing((old := read_h5ad(path, backed="r")).file):
            yield old


@contextmanager
def opened_matrix(
    source: Any, kind: str, layer: str | None, record: Record
) -> Iterator[StoredMatrix]:
    """The matrix that holds the `peaks` or the `genes`."""
    form, name = format_of(source), source_name(source)
    if is_path(source) and name.lower().endswith(".h5ads"):
        raise InputError(
            "this only lists SnapATAC2's files. Give the result of its make_peak_matrix, or the "
            "samples' fragments with `peaks` and this file as `obs`",
            name,
        )
    if is_path(source) and Path(source).is_dir():
        record.input_paths += files_read(Path(source))
    with opened_root(source) as root:
        if form == "object" or (form in STORES and (hasattr(root, "obs") or "obs" in root)):
            yield annotated_matrix(root, kind, layer, name)
        elif form in STORES and "matrix/features" not in root:
            raise InputError("neither an AnnData, a MuData nor a Cell Ranger matrix", name)
        elif layer is not None:
            raise InputError("only AnnData and MuData have layers", name)
        elif form in STORES:
            yield tenx_h5_matrix(root["matrix"])
        elif form == "mtx":
            yield tenx_folder_matrix(matrix_in(Path(source)), record)
        else:
            yield triplet_matrix(source, record)


def read_part(source: Any, name: str) -> Any:
    """A small part, such as `var` or `uns`, of an AnnData or its file. None if it has none."""
    with opened_root(source) as root:
        return in_memory(part(root, name), source_name(source))
