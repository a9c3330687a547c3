"""Elements with their genes, from the table of `elements` or a result of `network`."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
import pyarrow as pa

from pyreg.core.errors import InputError
from pyreg.core.record import Record, source_name
from pyreg.io.reference.regions import PLACE_COLUMNS, check_coordinates
from pyreg.io.store.result import OpenResult
from pyreg.io.tables import LINE, Column, column_names, locate, optional, read_batches

_PROBABILITY = Column("probability", "number")
_COLUMNS = [*PLACE_COLUMNS, Column("gene"), _PROBABILITY, optional("group", "sample")]


def pair_batches(source: Any, record: Record) -> Iterator[pd.DataFrame]:
    """One or more tables of `chrom start end gene probability group`, with text as categories.

    For a result of network, `group` is the sample. Without either it is ''.
    """
    table, name = OpenResult(source).find("elements"), source_name(source)
    if table is None or not locate([_PROBABILITY], column_names(table, PLACE_COLUMNS)):
        raise InputError("there are no elements with a `probability`; run elements", name)
    for batch in read_batches(table, _COLUMNS, record):
        if "group" not in batch.column_names:
            batch = batch.append_column("group", pa.repeat("", len(batch)))
        rows = batch.to_pandas(strings_to_categorical=True)
        check_coordinates(rows, name, rows.pop(LINE).to_numpy())
        yield rows
