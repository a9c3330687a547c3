"""The table given as `obs`: a row per cell, with its labels."""

import re

import pandas as pd

from pyreg.core.errors import InputError, no_match
from pyreg.core.record import Record, source_name
from pyreg.io.tables import Column, TableSource, column_names, is_text_file, name_key, read_table

_BARCODE = Column("barcode", aliases=("barcodes", "cell", "cell_id", "cell_barcode", "cell_name"))
_BARCODE_KEYS = {name_key(name) for name in (_BARCODE.name, *_BARCODE.aliases)}
_LABEL = Column("label", blank_ok=True)
_UNLABELLED = ["", "NA", "N/A", "#N/A", "NaN", "nan", "<NA>"]
# Cell Ranger's singlecell.csv and per_barcode_metrics.csv list every barcode, cell or not.
# With a reference of several species there is an is_GENOME_cell_barcode for each.
_IS_CELL = re.compile("iscell|is.*cellbarcode")


def read_cell_table(
    source: TableSource, record: Record, barcodes: pd.Index | None = None
) -> pd.DataFrame:
    """The table indexed by barcode. A file's columns are text, missing where empty or NA.

    The barcodes are in a column so named or in the first (of a DataFrame, the index), whichever
    holds more of `barcodes`.
    """
    name = source_name(source)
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
    shared = {
        c: 0 if barcodes is None else k.astype(str).isin(barcodes).sum() for c, k in keys.items()
    }
    chosen = max(shared, key=shared.__getitem__)
    index = keys[chosen].astype(str).rename(None)
    if barcodes is not None and not shared[chosen]:
        raise no_match("barcode", "the matrix", barcodes, name, index)
    for bad, cause in [(index == "", "is empty"), (index.duplicated(), "stands twice")]:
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


def _read(source: TableSource, record: Record, barcodes: pd.Index | None) -> pd.DataFrame:
    names = column_names(source)
    is_barcode = re.search("[ACGT]{12}", names[0]) or (
        barcodes is not None and names[0] in barcodes
    )
    is_list = len(names) == 1 and name_key(names[0]) not in _BARCODE_KEYS
    if is_text_file(source) and (is_barcode or is_list):
        return read_table(source, [_BARCODE], record, positional=["barcode"], others=_LABEL)
    return read_table(source, [], record, others=_LABEL)
