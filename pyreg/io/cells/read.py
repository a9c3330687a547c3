"""Single-cell input in any of its forms, as one sparse matrix with its names."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import h5py
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from pyreg.core.errors import InputError, first_names, require
from pyreg.core.record import Record, is_path, source_name
from pyreg.io.cells.annotated import annotated_matrix, find_modality
from pyreg.io.cells.fragments import fragment_matrix
from pyreg.io.cells.matrix import CellMatrix
from pyreg.io.cells.obs import read_cell_table
from pyreg.io.cells.peak_names import locate_peaks
from pyreg.io.cells.tenx import folder_features, tenx_folder_matrix, tenx_h5_matrix
from pyreg.io.cells.triplets import triplet_matrix
from pyreg.io.reference.regions import read_regions
from pyreg.io.samples.scales import are_counts, linear_cells, prefer_counts
from pyreg.io.samples.shared_names import require_overlap
from pyreg.io.tables import Column, TableSource, locate
from pyreg.io.text import reading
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


@dataclass(frozen=True)
class _LabelledCells:
    matrix: csr_array
    obs: pd.DataFrame
    embeddings: dict[str, np.ndarray]

    def has_column(self, column: str) -> bool:
        return bool(locate([Column(column)], list(map(str, self.obs.columns))))

    def labels(self, column: str) -> pd.Series:
        """A column of `obs` as trimmed text; missing for an unlabelled cell."""
        names = list(map(str, self.obs.columns))
        found = locate([Column(column)], names)
        if not found:
            listed = ", ".join(first_names(names, 20))
            hint = f"they have {listed}" if listed else "give their labels with --obs"
            raise InputError(f"the cells have no column {column!r}; {hint}")
        values = self.obs.iloc[:, found[column]]
        # One missing cluster number makes pandas hold the others as 1.0, 2.0.
        text = values.astype(object).infer_objects().convert_dtypes().astype(str).str.strip()
        text = text.where(values.notna().to_numpy() & (text != "").to_numpy())
        _check_labels(pd.Series(text.dropna().unique(), dtype=object), column)
        return text


def _check_labels(labels: pd.Series, column: str) -> None:
    for label in labels[labels.str.contains(r"[\t\r\n]")]:
        cause = "holds a tab or a line break, which a table cannot store; rename it"
        raise InputError(f"the label {label[:80]!r} in {column!r} {cause}")
    folded = labels.str.casefold()
    for key in folded[folded.duplicated()]:
        alike = " and ".join(map(repr, labels[folded == key]))
        raise InputError(
            f"the labels {alike} in {column!r} differ only in case; spell them alike if they "
            "mean the same, and otherwise rename one"
        )


@dataclass(frozen=True)
class Cells(_LabelledCells):
    """Cells x peaks, sorted within rows and without stored zeros.

    The values have the smallest type that holds them, often uint8: cast before multiplying.
    `peaks` has `name chrom start end`, and `obs` is indexed by barcode.
    """

    peaks: pd.DataFrame
    named_by_position: bool


@dataclass(frozen=True)
class RnaCells(_LabelledCells):
    """Cells x genes, held like `Cells`. `genes` has `gene` and `gene_id`, either may repeat."""

    genes: pd.DataFrame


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
        name = source_name(source)
        with _opened(source, "peaks", layer, record) as stored:
            cells = _load_peaks(prefer_counts(stored, "peaks", name, record), name, obs, record)
        _require_closed_peaks(cells.matrix, name)
        return cells
    if _format(source) != "table" or not is_path(source) or layer is not None:
        raise InputError("--peaks goes with a fragments file, and no --layer", source_name(source))
    if obs is None:
        raise InputError("fragments need --obs, a table of the barcodes that are cells", source)
    stored = fragment_matrix(source, peaks, read_cell_table(obs, record), record)
    return _load_peaks(stored, source_name(source), None, record)


def require_counts(cells: Cells, source: CellSource) -> None:
    """For a command that sums the values. One that asks only whether a peak is open need not."""
    if not are_counts(cells.matrix.data):
        raise InputError(
            "the accessibility is not counts (it has fractions, as TF-IDF and normalised values "
            "do), so it cannot be summed; give raw counts, or name their layer with --layer",
            source_name(source),
        )


def read_rna(
    source: CellSource,
    record: Record,
    *,
    obs: TableSource | None = None,
    layer: str | None = None,
    signed: bool = False,
    linear: bool = False,
    scale: str | None = None,
) -> RnaCells:
    """Read expression, as `read_cells` does accessibility. `signed` admits negative values.

    With `linear` the values can be summed: they are counts, or their stated `scale` or recorded
    logarithm is undone.
    """
    name = source_name(source)
    with _opened(source, "genes", layer, record) as stored:
        features = _of_kind(stored.var, "genes", name)
        if linear and scale is None:
            stored = prefer_counts(stored, "genes", name, record)
        rows, table, embeddings = _choose_cells(stored, obs, name, record)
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
    return RnaCells(matrix, table, embeddings, genes)


def read_peaks(source: CellSource, record: Record) -> pd.DataFrame:
    """`name chrom start end` of a BED file's distinct intervals, or of a matrix's peaks."""
    form, name = _format(source), source_name(source)
    if form == "table":
        regions = read_regions(source, record, ()).drop_duplicates(ignore_index=True)
        var = pd.DataFrame(index=pd.Index(Intervals.of(regions).names))
    else:
        var = _features(source, "peaks", record)
    return locate_peaks(var[_of_kind(var, "peaks", name)], name, record)[0]


def is_matrix(source: CellSource) -> bool:
    """Whether the source is a single-cell container, and not a table."""
    return _format(source) != "table"


def has_rna(source: CellSource) -> bool:
    """Whether a source of accessibility holds expression too, without loading its matrix."""
    form = _format(source)
    if form == "table":
        return False
    if form != "mtx":
        with _root(source) as root:
            modalities = root.get("mod") if form == "hdf5" else getattr(root, "mod", None)
            if modalities is not None:
                return find_modality(modalities, "genes") is not None
    types = _feature_types(_features(source, "genes", Record("has_rna")))
    return types is not None and bool(types.str.lower().isin(_FEATURE_TYPES["genes"]).any())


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
        raise InputError(
            "this format is not read; save the matrix as h5ad or as an mtx folder", path
        )
    return "hdf5" if name.endswith((".h5ad", ".h5mu", ".h5", ".hdf5")) else "table"


@contextmanager
def _root(source: CellSource) -> Iterator[Any]:
    if not is_path(source):
        yield source
        return
    with reading(source, KeyError, RuntimeError), h5py.File(source, "r") as root:
        yield root


@contextmanager
def _opened(
    source: CellSource, kind: str, layer: str | None, record: Record
) -> Iterator[CellMatrix]:
    form, name = _format(source), source_name(source)
    no_layers = InputError("only AnnData and MuData have layers", name)
    if form in ("mtx", "table"):
        if layer is not None:
            raise no_layers
        yield (
            tenx_folder_matrix(Path(source), record)
            if form == "mtx"
            else triplet_matrix(source, record)
        )
        return
    with _root(source) as root:
        if form == "object" or "obs" in root:
            yield annotated_matrix(root, kind, layer, name)
        elif "matrix/features" not in root:
            raise InputError("neither an h5ad, an h5mu nor a Cell Ranger matrix", name)
        elif layer is not None:
            raise no_layers
        else:
            yield tenx_h5_matrix(root["matrix"])


def _features(source: CellSource, kind: str, record: Record) -> pd.DataFrame:
    if _format(source) == "mtx":
        return folder_features(Path(source), record)
    with _opened(source, kind, None, record) as stored:
        return stored.var


def _load_peaks(stored: CellMatrix, name: str, obs: TableSource | None, record: Record) -> Cells:
    features = _of_kind(stored.var, "peaks", name)
    peaks, by_position = locate_peaks(stored.var[features], name, record)
    record.leave_out("features", int((~features).sum()), "not peaks", stored.var.index[~features])
    rows, table, embeddings = _choose_cells(stored, obs, name, record)
    matrix = stored.load(rows, features, name, signed=False)
    return Cells(matrix, table, embeddings, peaks, by_position)


def _require_closed_peaks(matrix: csr_array, name: str) -> None:
    """Open means non-zero, so a pseudocount or imputation leaves nothing to go by."""
    share = matrix.nnz / max(matrix.shape[0] * matrix.shape[1], 1)
    if min(matrix.shape) > 1 and (
        share == 1 or (share > _MOST_OPEN and not are_counts(matrix.data))
    ):
        raise InputError(
            f"{'' if share == 1 else 'nearly '}every peak is open in every cell; give raw counts, "
            "without imputation or a pseudocount, or name their layer with --layer",
            name,
        )


def _feature_types(var: pd.DataFrame) -> pd.Series | None:
    found = locate([_FEATURE_TYPE], list(map(str, var.columns)))
    return var.iloc[:, found[_FEATURE_TYPE.name]].astype(str) if found else None


def _of_kind(var: pd.DataFrame, kind: str, name: str) -> NDArray[np.bool_]:
    """Which features are peaks, or genes, where a multiome matrix holds both."""
    if len(var) == 0:
        raise InputError(f"the matrix holds no {kind}", name)
    types = _feature_types(var)
    if types is not None:
        wanted = types.str.lower().isin(_FEATURE_TYPES[kind]).to_numpy()
        if wanted.any():
            return wanted
        if kind == "genes" and types.str.lower().isin(_FEATURE_TYPES["peaks"]).any():
            raise InputError("the matrix holds peaks, and no genes", name)
    # Converters often call every feature a gene; the names then show whether they are peaks.
    return np.ones(len(var), dtype=bool)


def _choose_cells(
    stored: CellMatrix, obs: TableSource | None, name: str, record: Record
) -> tuple[NDArray[np.bool_], pd.DataFrame, dict[str, np.ndarray]]:
    """Which cells to load, with their table and embeddings."""
    barcodes = stored.obs.index
    if len(barcodes) == 0:
        raise InputError("the matrix holds no cells", name)
    if obs is None:
        return np.ones(len(barcodes), dtype=bool), stored.obs.copy(), stored.embeddings
    if not barcodes.is_unique:
        listed = ", ".join(first_names(barcodes[barcodes.duplicated()]))
        raise InputError(f"barcodes repeat ({listed}), so --obs cannot be joined to them", name)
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
