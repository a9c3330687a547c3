"""Tables about cells, by barcode: their labels, their measurements and their metacells."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from pyreg.core.errors import InputError, no_match
from pyreg.core.record import Record, is_annotated, source_name
from pyreg.io.cells.barcodes import BASES, SAMPLE, Barcodes, find_cells, sample_columns
from pyreg.io.cells.containers import is_container, stored_obs
from pyreg.io.tables import Column, TableSource, column_names, is_text_file, name_key, read_table
from pyreg.io.tables.fields import Place, convert

_BARCODE = Column("barcode", aliases=("barcodes", "cell", "cell_id", "cell_barcode", "cell_name"))
_BARCODE_KEYS = {name_key(name) for name in (_BARCODE.name, *_BARCODE.aliases)}
_LABEL = Column("label", blank_ok=True)
_UNLABELLED = ["", "NA", "N/A", "#N/A", "NaN", "nan", "<NA>"]
# Cell Ranger's singlecell.csv and per_barcode_metrics.csv list every barcode, cell or not.
# With a reference of several species there is an is_GENOME_cell_barcode for each.
_IS_CELL = re.compile("iscell|is.*cellbarcode")
_MEMBERS = (
    Column("cell", aliases=("barcode", "cell_id", "cell_barcode", "index")),
    Column("metacell", aliases=("bag", "agg_cell", "seacell", "metacell_id")),
    Column(SAMPLE, required=False, blank_ok=True),
)


def read_cell_table(
    source: TableSource, record: Record, barcodes: pd.Index, samples: Collection[str] = ()
) -> pd.DataFrame:
    """The table indexed by barcode. A file's columns are text, missing where empty or NA.

    The barcodes are in a column so named or in the first (of a DataFrame, the index), whichever
    holds more of `barcodes`. A barcode may stand once in each sample; `samples` are the names of
    the files that `barcodes` are from. An AnnData or its file gives its `obs`.
    """
    name = source_name(source)
    source = _as_table(source)
    is_frame = isinstance(source, pd.DataFrame)
    table = source if isinstance(source, pd.DataFrame) else _read(source, record, barcodes)
    if len(table) == 0 or (len(table.columns) == 0 and isinstance(table.index, pd.RangeIndex)):
        raise InputError("the table holds no cells", name)
    candidates = [column for column in table if name_key(column) in _BARCODE_KEYS]
    keys = {column: pd.Index(table[column]) for column in candidates}
    if is_frame and not isinstance(table.index, pd.RangeIndex):
        keys[None] = table.index
    keys |= {column: pd.Index(table[column]) for column in table.columns[:1]}
    if "__index_level_0__" in table:  # the unnamed index of a Parquet file written by pandas
        keys = {"__index_level_0__": pd.Index(table["__index_level_0__"])} | keys
    shared = {c: k.astype(str).isin(barcodes).sum() for c, k in keys.items()}
    # Row names with a prefix tell the samples apart where a column of bare barcodes does not.
    fits = {c: bool(shared[c] or re.search(BASES, str(k[0]))) for c, k in keys.items()}
    tells = {
        c: len(samples) > 1 and Barcodes(name, k.astype(str)).is_decorated for c, k in keys.items()
    }
    chosen = max(keys, key=lambda c: (fits[c], fits[c] and keys[c].is_unique, tells[c], shared[c]))
    index = keys[chosen].astype(str).rename(None)
    repeats, twice = index.duplicated(), "stands twice"
    if repeats.any():
        twice += f"; if it is of two samples, give the table a column {SAMPLE!r} that names them"
        for column in sample_columns(table, samples):
            repeats = min(
                repeats, pd.MultiIndex.from_arrays([index, column]).duplicated(), key=np.sum
            )
    for bad, cause in [(index == "", "is empty"), (repeats, twice)]:
        if bad.any():
            line = None if is_frame else int(table.index[bad.argmax()])
            raise InputError(f"the barcode {index[bad.argmax()]!r} {cause}", name, line)

    table = table.drop(columns=[] if chosen is None else [chosen]).set_axis(index)
    if not is_frame:
        table = table.mask(table.isin(_UNLABELLED))
    flags = [column for column in table if _IS_CELL.fullmatch(name_key(column))]
    if flags:
        denied = table[flags].apply(lambda f: f.astype(str).str.lower().isin(["0", "0.0", "false"]))
        rejected = denied.all(axis=1)
        reason = f"not cells by the column {' or '.join(flags)}"
        record.leave_out("barcodes", int(rejected.sum()), reason, table.index[rejected])
        table = table[~rejected]
    return table


def _as_table(source: Any) -> TableSource:
    if is_annotated(source) or is_container(source):
        return stored_obs(source)
    if isinstance(source, pd.Index):
        return pd.DataFrame(index=source)
    return source.to_frame() if isinstance(source, pd.Series) else source


def _read(source: TableSource, record: Record, barcodes: pd.Index) -> pd.DataFrame:
    names = column_names(source)
    is_known = names[0] in barcodes
    is_barcode = is_known or re.search("[ACGT]{12}", names[0])
    is_list = len(names) == 1 and name_key(names[0]) not in _BARCODE_KEYS
    if is_text_file(source) and (is_barcode or is_list):
        return read_table(source, [_BARCODE], record, positional=["barcode"], others=_LABEL)
    return read_table(source, [], record, others=_LABEL)


@dataclass(frozen=True)
class _AmongCells(Place):
    """Rows are known by barcode, since they may come from a matrix or a reordered table."""

    barcodes: pd.Index

    def refuse(self, bad: pa.Array, values: pa.Array, column: Column, cause: str) -> None:
        for row in np.flatnonzero(bad.fill_null(False))[:1]:
            value = str(values[row].as_py())[:80]
            raise InputError(f"{value!r} of the cell {self.barcodes[row]} {cause}", self.source)


def cell_numbers(values: pd.Series, source: str) -> np.ndarray:
    """NaN where a value is missing. `values` is indexed by barcode, and errors name `source`."""
    if not pd.api.types.is_numeric_dtype(values):
        values = values.astype("string[python]")
    place = _AmongCells(source, np.arange(len(values)), values.index)
    column = Column(str(values.name), "number", blank_ok=True)
    numbers = convert(pa.array(values, from_pandas=True), column, place)
    return np.asarray(numbers.to_numpy(zero_copy_only=False))


def aligned_table(source: TableSource, obs: pd.DataFrame, record: Record) -> pd.DataFrame:
    """A further table about the cells of `obs`, with a row for each and no column of samples."""
    table = read_cell_table(source, record, obs.index)
    rows = _rows_among(obs, table, source)
    table = table.drop(columns=[column.name for column in sample_columns(table, ())])
    return table.set_axis(rows)[rows >= 0].reindex(range(len(obs))).set_axis(obs.index)


def _rows_among(obs: pd.DataFrame, table: pd.DataFrame, source: TableSource) -> np.ndarray:
    listed = Barcodes(source_name(source), table.index, None, table)
    rows = find_cells(Barcodes("the matrix", obs.index, None, obs), listed).rows
    if (rows < 0).all():
        raise no_match("barcode", listed.source, table.index, "the matrix", obs.index)
    return rows


def read_metacells(source: TableSource, obs: pd.DataFrame, record: Record) -> sparse.csr_array:
    """Metacells x the cells of `obs`, with a 1 for each member. A cell may be in several."""
    if isinstance(source, pd.Series):  # a column of obs
        source = pd.DataFrame({"cell": source.index, "metacell": source.array}).dropna()
    table = read_table(source, _MEMBERS, record, positional=("cell", "metacell"))
    repeats = table["cell"][table.duplicated()]
    record.leave_out("rows of the metacell table", len(repeats), "repeated", repeats)
    table = table.drop_duplicates()

    named = table.drop(columns="metacell")
    listed = named.groupby(list(named), sort=False, dropna=False).ngroup().to_numpy()
    cells = _rows_among(obs, named.drop_duplicates().set_index("cell"), source)[listed]
    known = cells >= 0
    unknown = table["cell"][~known].unique()
    record.leave_out("cells of the metacell table", len(unknown), "not in the matrix", unknown)

    metacells, names = pd.factorize(table["metacell"][known], sort=True)
    members = (np.ones(len(metacells)), (metacells, cells[known]))
    return sparse.csr_array(members, shape=(len(names), len(obs)))
