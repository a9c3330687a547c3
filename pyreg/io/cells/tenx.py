"""Cell Ranger's matrices: the h5 file, and the folder of a Matrix Market file with its names."""

from pathlib import Path

import h5py
import pandas as pd

from pyreg.core.errors import InputError
from pyreg.core.record import PathLike, Record, is_path
from pyreg.io.cells.matrix import Compressed, StoredMatrix
from pyreg.io.cells.matrix_market import read_matrix_market
from pyreg.io.reference.regions import read_intervals
from pyreg.io.tables.layout import is_filler, split_fields
from pyreg.io.text import read_lines, reading

_FEATURE_FIELDS = ("gene_ids", "symbol", "feature_types")
_FEATURE_FILES = ("features.tsv", "peaks.bed", "genes.tsv", "peaks.tsv", "peaks.txt")
_BARCODE_FILES = ("barcodes.tsv", "barcodes.txt")
# Of cellranger-arc or cellranger, and of cellranger-atac.
_CALLED_MATRICES = [f"filtered_{k}_bc_matrix{s}" for s in (".h5", "") for k in ("feature", "peak")]
_FRAGMENT_FILES = ("atac_fragments.tsv.gz", "fragments.tsv.gz")


def matrix_in(path: Path) -> Path:
    """The cells' matrix if `path` is a run's folder or its `outs`, and otherwise `path`."""
    found = (folder / name for folder in (path, path / "outs") for name in _CALLED_MATRICES)
    is_run = path.is_dir() and not any(path.glob("*.mtx*"))
    return next(filter(Path.exists, found), path) if is_run else path


def fragments_in(source: object) -> Path | None:
    """The fragments file of a run's folder."""
    if not is_path(source) or not Path(source).is_dir():
        return None
    found = (Path(source, sub, name) for sub in ("", "outs") for name in _FRAGMENT_FILES)
    return next(filter(Path.is_file, found), None)


def called_cells(folder: PathLike) -> pd.Index:
    """The barcodes of a run's matrix."""
    path = matrix_in(Path(folder))
    if path.is_dir():
        return pd.Index([row[0] for row in _rows(_companion(_matrix_file(path), _BARCODE_FILES))])
    with reading(path, KeyError), h5py.File(path, "r") as root:
        return pd.Index(_text(root["matrix/barcodes"]))


def tenx_h5_matrix(group: h5py.Group) -> StoredMatrix:
    """Features x cells by column, which is cells x features by row."""
    stored = zip(_FEATURE_FIELDS, ("id", "name", "feature_type"), strict=True)
    var = pd.DataFrame({field: _text(group["features"][key]) for field, key in stored})
    features, cells = group["shape"]
    values = Compressed(group["data"], group["indices"], group["indptr"], (cells, features))
    obs = pd.DataFrame(index=_text(group["barcodes"]))
    return StoredMatrix(values, obs, var.set_index("gene_ids", drop=False))


def tenx_folder_matrix(path: Path, record: Record) -> StoredMatrix:
    """`path` is the folder or the .mtx file in it."""
    matrix_path = _matrix_file(path)
    barcodes_path = _companion(matrix_path, _BARCODE_FILES)
    obs = pd.DataFrame(index=[fields[0] for fields in _rows(barcodes_path)])
    var = folder_features(matrix_path, record)
    record.input_paths += [matrix_path, barcodes_path, _companion(matrix_path, _FEATURE_FILES)]
    matrix = read_matrix_market(matrix_path, len(obs), len(var))
    return StoredMatrix(Compressed.of(matrix), obs, var)


def folder_features(path: Path, record: Record) -> pd.DataFrame:
    path = _companion(_matrix_file(path), _FEATURE_FILES)
    rows = _rows(path)
    is_bed = len(rows[0]) > 2 and rows[0][1].isdigit()
    if is_bed or path.name.removesuffix(".gz").endswith(".bed"):
        return pd.DataFrame(index=pd.Index(read_intervals(path, record).names))
    var = pd.DataFrame([dict(zip(_FEATURE_FIELDS, fields, strict=False)) for fields in rows])
    return var.set_index("gene_ids", drop=False)


def _text(dataset: h5py.Dataset) -> list[str]:
    return [name.decode() for name in dataset[:]]


def _rows(path: Path) -> list[list[str]]:
    rows = [split_fields(line, "\t") for _, line in read_lines(path) if not is_filler(line)]
    if not rows:
        raise InputError("the file is empty", path)
    return rows


def _matrix_file(path: Path) -> Path:
    if not path.is_dir():
        return path
    found = sorted(f for f in [*path.glob("*.mtx"), *path.glob("*.mtx.gz")] if f.name[0] != ".")
    if len({file.name.removesuffix(".gz") for file in found}) != 1:
        listed = ", ".join(file.name for file in found[:4])
        cause = f"several matrices ({listed}); give one of them" if found else "no matrix.mtx"
        raise InputError(f"the folder holds {cause}", path)
    return found[0]


def _companion(matrix_path: Path, names: tuple[str, ...]) -> Path:
    """A file beside the matrix. GEO puts the sample's name in front of each."""
    prefix = matrix_path.name.removesuffix(".gz").removesuffix(".mtx").removesuffix("matrix")
    for name in names:
        for candidate in (prefix + name, f"{prefix}{name}.gz", name, f"{name}.gz"):
            if matrix_path.with_name(candidate).is_file():
                return matrix_path.with_name(candidate)
    raise InputError(f"no {' or '.join(names[:2])} lies beside the matrix", matrix_path)
