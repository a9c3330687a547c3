"""Elements with their genes, from the table of `elements` or a result of `network`."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
import pyarrow as pa

from pyreg.core.errors import InputError
from pyreg.core.record import Record, source_name
from pyreg.io.reference.regions import PLACE_COLUMNS, check_coordinates
from pyreg.io.store.result import OpenResult
from pyreg.io.tables import LINE, Column, TableSource, column_names, locate, optional, read_batches

_PROBABILITY = Column("probability", "number")
_GROUP = optional("group", "sample")
_COLUMNS = [*PLACE_COLUMNS, Column("gene"), _PROBABILITY, _GROUP]


def pair_batches(source: Any, record: Record) -> Iterator[pd.DataFrame]:
    """One or more tables of `chrom start end gene probability group`, with text as categories.

    For a result of network, `group` is the sample. Without either it is ''.
    """
    for batch in read_batches(_table(source), _COLUMNS, record):
        if "group" not in batch.column_names:
            batch = batch.append_column("group", pa.repeat("", len(batch)))
        rows = batch.to_pandas(strings_to_categorical=True)
        check_coordinates(rows, source_name(source), rows.pop(LINE).to_numpy())
        yield rows


def pair_groups(source: Any) -> list[str]:
    """The values of `group` in `pair_batches`."""
    return groups_in(_table(source))


def groups_in(table: TableSource) -> list[str]:
    if not locate([_GROUP], column_names(table, PLACE_COLUMNS)):
        return [""]
    batches = read_batches(table, [_GROUP], Record(""))
    return list(dict.fromkeys(n for batch in batches for n in batch["group"].unique().to_pylist()))


def _table(source: Any) -> TableSource:
    table = OpenResult(source).find("elements")
    if table is None or not locate([_PROBABILITY], column_names(table, PLACE_COLUMNS)):
        cause = "expected the table of elements or the result of network, with a probability"
        raise InputError(cause, source_name(source))
    return table
