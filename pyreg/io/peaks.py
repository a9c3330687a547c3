"""A sample's peak calls with their signal."""

import numpy as np
import pandas as pd
import pyarrow as pa

from pyreg.core.errors import InputError
from pyreg.core.record import Record, source_name
from pyreg.io.cell_values import Place, convert
from pyreg.io.layout import NUMBER
from pyreg.io.regions import read_regions
from pyreg.io.tables import Column, TableSource

# Read as text, since a BED file may hold anything in these places.
_SIGNALS = [
    Column(
        "signal",
        aliases=("signalValue", "fold_enrichment", "openness"),
        required=False,
        blank_ok=True,
    ),
    Column("score", required=False, blank_ok=True),
]


def read_peaks(source: TableSource, record: Record) -> pd.DataFrame:
    """Distinct `chrom start end` with a `signal`: narrowPeak's, else the BED score, else 1.

    An interval that is repeated for each of its summits takes the highest signal.
    """
    name = source_name(source)
    rows = read_regions(source, record, _SIGNALS)
    signals = (_usable(rows, column.name, name) for column in _SIGNALS if column.name in rows)
    rows["signal"] = next((signal for signal in signals if signal is not None), 1.0)
    empty = rows["start"] == rows["end"]
    if empty.all():
        raise InputError("every peak has a length of 0", name)
    record.leave_out(
        "peaks", int(empty.sum()), "length 0", (f"{name}:{n}" for n in rows.index[empty])
    )
    peaks = rows[~empty].groupby(["chrom", "start", "end"], as_index=False)
    return peaks["signal"].max()


def _usable(rows: pd.DataFrame, column: str, source: str) -> np.ndarray | None:
    """The column's numbers, or None where it is unset, text, or BED's thickStart."""
    if not rows[column].str.fullmatch(NUMBER.pattern).any():
        return None
    place = Place(source, rows.index.to_numpy())
    numbers = convert(pa.array(rows[column].to_numpy(object)), Column(column, "number"), place)
    values = numbers.to_numpy()
    if (values <= 0).all() or (values == rows["start"]).all():
        return None
    if column == "signal" and ((values >= rows["start"]) & (values <= rows["end"])).all():
        return None
    place.refuse(pa.array(values < 0), numbers, Column(column), "is negative")
    return values
