"""Single-cell input in any of its forms, as `Cells`."""

import math
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import h5py
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from pyreg.core.errors import InputError, first_names, require
from pyreg.core.record import Record, is_annotated, is_path, source_name
from pyreg.core.reuse import is_reusing, reusable
from pyreg.io.cells.annotated import annotated_matrix, find_modality, part
from pyreg.io.cells.fragments import fragment_matrix
from pyreg.io.cells.matrix import RowsOnDisk, StoredMatrix, telling_values
from pyreg.io.cells.obs import read_cell_table
from pyreg.io.cells.peak_names import locate_peaks
from pyreg.io.cells.tenx import folder_features, tenx_folder_matrix, tenx_h5_matrix
from pyreg.io.cells.triplets import triplet_matrix
from pyreg.io.reference.regions import read_regions
from pyreg.io.samples.scales import are_counts, linear_cells, prefer_counts
from pyreg.io.samples.shared_names import require_overlap
from pyreg.io.tables import Column, TableSource, locate
from pyreg.io.text import reading
from pyreg.model.cells import Assay, Cells, Scale
from pyreg.model.intervals import Intervals

# A path, an AnnData, a MuData or a DataFrame of triplets.
CellSource: TypeAlias = Any

_FEATURE_TYPE = Column("feature_types", aliases=("feature_type", "modality"))
_FEATURE_TYPES = {"peaks": ("peaks", "atac"), "genes": ("gene expression", "gex", "rna")}
_SYMBOL = Column("symbol", aliases=("gene_symbols", "gene_symbol", "gene_name", "feature_name"))
_GENE_ID = Column("gene_ids", aliases=("gene_id", "ensembl_id"))
# Two 10x runs share up to a few percent of their barcodes by chance.
_LEAST_SHARED_BARCODES = 0.05
# Imputation leaves zeros only here and there.
_MOST_OPEN = 0.9


@reusable
def read_cells(
    source: CellSource,
    record: Record,
    *,
    obs: TableSource | None = None,
    peaks: TableSource | None = None,
    layer: str | None = None,
) -> Cells:
    """Read accessibility. The source is left unchanged, and shares no memory with the result.

    With `obs`, only the cells that it lists are kept, and its columns join theirs. With `peaks`,
    the source is a fragments file.
    """
    if peaks is None:
        with _opened(source, "peaks", layer, record) as stored:
            return _read_peaks(stored, source_name(source), obs, record)
    if is_matrix(source) or not is_path(source) or layer is not None:
        raise InputError("`peaks` goes with a fragments file, and no `layer`", source_name(source))
    if obs is None:
        raise InputError("fragments need `obs`, a table of the barcodes that are cells", source)
    stored = fragment_matrix(source, peaks, read_cell_table(obs, record), record)
    return _load_peaks(stored, source_name(source), None, record)


def stream_cells(source: CellSource, record: Record, **how: Any) -> Cells:
    """`read_cells` for a caller that takes only `Cells.blocks`, which may then come from the file.

    That is so for a large HDF5 file stored by cell, unless the stages of a study share the matrix.
    """
    if how.get("peaks") is not None or _format(source) != "hdf5" or is_reusing():
        return read_cells(source, record, **how)
    with ExitStack() as stack:
        stored = stack.enter_context(_opened(source, "peaks", how.get("layer"), record))
        cells = _read_peaks(stored, source_name(source), how.get("obs"), record, streamed=True)
        if isinstance(cells.matrix, RowsOnDisk):
            weakref.finalize(cells.matrix, stack.pop_all().close)
        return cells


@reusable
def read_rna(
    source: CellSource,
    record: Record,
    *,
    obs: TableSource | None = None,
    layer: str | None = None,
    signed: bool = False,
    linear: bool = False,
    scale: str | None = None,
    streamed: bool = False,
) -> Cells:
    """Read expression, as `read_cells` does accessibility. `signed` admits negative values.

    With `linear` the values can be summed: they are counts, or their stated `scale` or recorded
    logarithm is undone. With `streamed` they may stay on disk, as for `stream_cells`.
    """
    name = source_name(source)
    with ExitStack() as stack:
        stored = stack.enter_context(_opened(source, "genes", layer, record))
        features = _of_kind(stored.var, "genes", name)
        if linear and scale is None:
            stored = prefer_counts(stored, "genes", name, record)
        rows, table, embeddings = _choose_cells(stored, obs, name, record)
        if streamed and _format(source) == "hdf5" and stored.is_worth_streaming:
            matrix = RowsOnDisk(stored, rows, features, name, signed)
            weakref.finalize(matrix, stack.pop_all().close)
        else:
            matrix = stored.load(rows, features, name, signed)
    if linear:
        matrix = linear_cells(matrix, scale, stored.log_base, name, record)
    var = stored.var[features]
    found = locate([_SYMBOL, _GENE_ID], list(map(str, var.columns)))
    genes = pd.DataFrame(dict.fromkeys(["gene", "gene_id"], var.index.to_numpy(object)))
    for column, stored_as in [("gene", _SYMBOL.name), ("gene_id", _GENE_ID.name)]:
        if stored_as in found:
            values = var.iloc[:, found[stored_as]].astype(object).reset_index(drop=True)
            genes[column] = values.where(values.notna() & (values != ""), genes[column]).map(str)
    rna = _assay(matrix, genes, "linear" if linear else "unknown", name)
    return Cells(table, {"rna": rna}, embeddings)


@reusable
def read_peak_set(source: CellSource, record: Record) -> Intervals:
    """A BED file's distinct intervals, or the peaks of a matrix, which is not loaded. Labelled."""
    name = source_name(source)
    if not (is_annotated(source) or (is_path(source) and is_matrix(source))):
        regions = read_regions(source, record, ()).drop_duplicates()
        var = pd.DataFrame(index=pd.Index(Intervals.of(regions).names))
    else:
        var = _features(source, "peaks", record)
    return locate_peaks(var[_of_kind(var, "peaks", name)], name, record)[0]


def is_matrix(source: CellSource) -> bool:
    """Whether the source is a single-cell container, and not a table."""
    return _format(source) != "table"


def has_rna(source: CellSource) -> bool:
    """Whether a source of accessibility holds expression too, without loading its matrix."""
    if not is_matrix(source):
        return False
    with _root(source) as root:
        if (modalities := part(root, "mod")) is not None:
            return find_modality(modalities, "genes") is not None
    return bool(_typed_as(_features(source, "genes", Record("has_rna")), "genes").any())


def _format(source: CellSource) -> str:
    if not is_path(source):
        if isinstance(source, pd.DataFrame):
            return "table"
        known = hasattr(source, "obs") and hasattr(source, "var")
        require(known, f"expected a path, an AnnData or a MuData, not {source_name(source)}")
        return "object"
    path = Path(source)
    if not path.exists():
        raise InputError("no such file or folder", path)
    name = path.name.lower()
    if path.is_dir() or name.endswith((".mtx", ".mtx.gz")):
        return "mtx"
    if name.endswith((".h5ad.gz", ".h5mu.gz", ".h5.gz")):
        raise InputError("an HDF5 file cannot be read through gzip; run gunzip on it", path)
    if name.endswith((".rds", ".rdata", ".rda", ".h5seurat", ".arrow", ".loom")):
        cause = "this format is not read; save the matrix as h5ad or as an mtx folder"
        raise InputError(cause, path)
    return "hdf5" if name.endswith((".h5ad", ".h5mu", ".h5", ".hdf5")) else "table"


@contextmanager
def _root(source: CellSource) -> Iterator[Any]:
    if _format(source) != "hdf5":
        yield source
        return
    with reading(source, KeyError, RuntimeError), h5py.File(source, "r") as root:
        yield root


@contextmanager
def _opened(
    source: CellSource, kind: str, layer: str | None, record: Record
) -> Iterator[StoredMatrix]:
    form, name = _format(source), source_name(source)
    with _root(source) as root:
        if form == "object" or (form == "hdf5" and "obs" in root):
            yield annotated_matrix(root, kind, layer, name)
        elif form == "hdf5" and "matrix/features" not in root:
            raise InputError("neither an h5ad, an h5mu nor a Cell Ranger matrix", name)
        elif layer is not None:
            raise InputError("only AnnData and MuData have layers", name)
        elif form == "hdf5":
            yield tenx_h5_matrix(root["matrix"])
        elif form == "mtx":
            yield tenx_folder_matrix(Path(source), record)
        else:
            yield triplet_matrix(source, record)


def _features(source: CellSource, kind: str, record: Record) -> pd.DataFrame:
    if _format(source) == "mtx":
        return folder_features(Path(source), record)
    with _opened(source, kind, None, record) as stored:
        return stored.var


def _read_peaks(
    stored: StoredMatrix, name: str, obs: TableSource | None, record: Record, streamed: bool = False
) -> Cells:
    cells = _load_peaks(prefer_counts(stored, "peaks", name, record), name, obs, record, streamed)
    _require_closed_peaks(cells.assays["atac"])
    return cells


def _load_peaks(
    stored: StoredMatrix, name: str, obs: TableSource | None, record: Record, streamed: bool = False
) -> Cells:
    features = _of_kind(stored.var, "peaks", name)
    peaks, by_position = locate_peaks(stored.var[features], name, record)
    record.leave_out("features", int((~features).sum()), "not peaks", stored.var.index[~features])
    rows, table, embeddings = _choose_cells(stored, obs, name, record)
    matrix = (
        RowsOnDisk(stored, rows, features, name)
        if streamed and stored.is_worth_streaming
        else stored.load(rows, features, name, signed=False)
    )
    return Cells(table, {"atac": _assay(matrix, peaks, "unknown", name)}, embeddings, by_position)


def _assay(matrix: csr_array, features: Any, unless_counts: Scale, name: str) -> Assay:
    scale = "counts" if are_counts(telling_values(matrix)) else unless_counts
    return Assay(matrix, np.arange(matrix.shape[0]), features, scale, name)


def _require_closed_peaks(atac: Assay) -> None:
    """Open means non-zero, so a pseudocount or imputation leaves nothing to go by."""
    share = atac.matrix.nnz / max(math.prod(atac.matrix.shape), 1)
    is_full = share == 1 or (share > _MOST_OPEN and atac.scale != "counts")
    if is_full and min(atac.matrix.shape) > 1:
        raise InputError(
            f"{'' if share == 1 else 'nearly '}every peak is open in every cell; give raw counts, "
            "without imputation or a pseudocount, or name their layer with `layer`",
            atac.source,
        )


def _typed_as(var: pd.DataFrame, kind: str) -> NDArray[np.bool_]:
    found = locate([_FEATURE_TYPE], list(map(str, var.columns)))
    types = var.iloc[:, found[_FEATURE_TYPE.name]] if found else pd.Series("", var.index)
    return np.asarray(types.astype(str).str.lower().isin(_FEATURE_TYPES[kind]))


def _of_kind(var: pd.DataFrame, kind: str, name: str) -> NDArray[np.bool_]:
    """Which features are peaks, or genes, where a multiome matrix holds both."""
    if len(var) == 0:
        raise InputError(f"the matrix holds no {kind}", name)
    if (wanted := _typed_as(var, kind)).any():
        return wanted
    if _typed_as(var, "peaks").any():
        raise InputError("the matrix holds peaks, and no genes", name)
    # Converters often call every feature a gene; the names then show whether they are peaks.
    return np.ones(len(var), dtype=bool)


def _choose_cells(
    stored: StoredMatrix, obs: TableSource | None, name: str, record: Record
) -> tuple[NDArray[np.bool_], pd.DataFrame, dict[str, np.ndarray]]:
    """Which cells to load, with their table and embeddings."""
    barcodes = stored.obs.index
    if len(barcodes) == 0:
        raise InputError("the matrix holds no cells", name)
    if obs is None:
        return np.ones(len(barcodes), dtype=bool), stored.obs.copy(), stored.embeddings
    if not barcodes.is_unique:
        listed = ", ".join(first_names(barcodes[barcodes.duplicated()]))
        raise InputError(f"barcodes repeat ({listed}), so `obs` cannot be joined to them", name)
    table, table_name = read_cell_table(obs, record, barcodes), source_name(obs)
    kept, absent = barcodes.isin(table.index), table.index[~table.index.isin(barcodes)]
    remedy = "Give the table of these cells, with the same prefix and suffix (-1) on its barcodes."
    sides = [(name, barcodes), (table_name, table.index)]
    smaller, _ = require_overlap("barcodes", sides, _LEAST_SHARED_BARCODES, remedy)
    losses = [
        (barcodes[~kept], f"not in {table_name}"),
        (absent, f"in {table_name} but not in the matrix"),
    ]
    for side, (lost, reason) in enumerate(losses):
        total = len(sides[side][1]) if side == smaller else None
        record.leave_out("cells", len(lost), reason, lost, of=total, remedy=remedy)
    own = stored.obs[kept].drop(columns=table.columns, errors="ignore")
    embeddings = {key: array[kept] for key, array in stored.embeddings.items()}
    return kept, own.join(table), embeddings
