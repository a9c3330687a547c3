"""A sample's peak calls with their signal."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pyreg.core.errors import InputError
from pyreg.core.log import log, silenced
from pyreg.core.record import Record, source_name
from pyreg.core.reuse import reusable
from pyreg.io.reference.regions import BED_FIELDS, read_regions
from pyreg.io.tables import MISSING, NUMBER, Column, Place, TableSource, convert, optional
from pyreg.model.intervals import PLACE, Intervals

# Read as text, since a BED file may hold anything in these places.
_SIGNALS = [optional("signal", "signalValue", "fold_enrichment", "openness"), optional("score")]
# The fourth field is a bedGraph's value, or a BED file's name.
BEDGRAPH_VALUE = optional("value")
BEDGRAPH_FIELDS = (*BED_FIELDS[:3], BEDGRAPH_VALUE.name)
_SUMMIT = optional("summit", "peak")
_MACS_SUMMIT = optional("abs_summit")  # 1-based
_LEAST_SUMMIT_DEPTH = 0.05
_NARROW_PEAK_FIELDS = (*BED_FIELDS, "pValue", "qValue", _SUMMIT.name)
BEDGRAPH_NAME = re.compile(r"\.(bedgraph|bdg|bg)(\.gz)?$", re.IGNORECASE)


@reusable
def read_peak_calls(source: TableSource, record: Record) -> tuple[Intervals, NDArray[np.float64]]:
    """The distinct peaks and their signal: that of ENCODE's formats, BED or bedGraph, else 1.

    An interval that is repeated for each of its summits takes the highest signal.
    """
    name = source_name(source)
    fields = (*BEDGRAPH_FIELDS, *BED_FIELDS[4:], "thickEnd", "itemRgb", "blockCount", "blockSizes")
    gapped = map(optional, ("blockCount", "blockSizes", "column13", "column15", "column16"))
    rows = read_regions(source, record, [*_SIGNALS, BEDGRAPH_VALUE, *gapped], positional=fields)
    columns = [column.name for column in _SIGNALS if column.name in rows]
    columns = ["column13", "score"] if _is_gapped(rows) else columns
    fourth = rows.get(BEDGRAPH_VALUE.name)
    if not columns and fourth is not None and (BEDGRAPH_NAME.search(name) or is_signal(fourth)):
        log.info("The fourth column of %s is read as the peaks' signal.", name)
        columns = [BEDGRAPH_VALUE.name]
    signals = (_usable(rows, column, name) for column in columns)
    rows["signal"] = next((signal for signal in signals if signal is not None), 1.0)
    empty = rows["start"] == rows["end"]
    if empty.all():
        raise InputError("every peak has a length of 0", name)
    record.leave_out("peaks", empty.sum(), "length 0", (f"{name}:{n}" for n in rows.index[empty]))
    peaks = rows[~empty].groupby(PLACE, as_index=False)["signal"].max()
    return Intervals.of(peaks), peaks["signal"].to_numpy(np.float64)


def read_summits(source: TableSource, peaks: Intervals) -> NDArray[np.int64]:
    """The summit of each of `peaks` in the file that they came from, or -1 where it has none.

    An interval that is repeated for each of its summits takes the one with the highest signal.
    """
    record, summits = Record("summits"), np.full(len(peaks), -1)
    with silenced():  # its losses were counted when the peaks were read
        columns = [_SIGNALS[0], _SUMMIT, _MACS_SUMMIT]
        rows = read_regions(source, record, columns, positional=_NARROW_PEAK_FIELDS)
    if (text := rows.get(_MACS_SUMMIT.name, rows.get(_SUMMIT.name))) is None:
        return summits
    whole = text.str.fullmatch(r"\d+(,\d{3})*(\.0)?")
    given = pd.to_numeric(text.str.replace(",", "").where(whole)) - (_MACS_SUMMIT.name in rows)
    # narrowPeak counts from the peak's start, and some tables from the contig's.
    readings = rows["start"] + given, given
    inside = (each.where(each.between(rows["start"], rows["end"] - 1)) for each in readings)
    place = max(inside, key=pd.Series.count)
    # Serial numbers fall outside their peaks, and BED12's counts of blocks at their very starts.
    depth = (place - rows["start"]) / (rows["end"] - rows["start"])
    if 2 * (depth > _LEAST_SUMMIT_DEPTH).sum() <= whole.sum():
        return summits
    signal = pd.to_numeric(rows.get("signal", place), errors="coerce")
    rows = rows.assign(place=place, signal=signal).dropna(subset="place")
    rows = rows.sort_values(["signal", "place"], ascending=False).drop_duplicates(PLACE)
    return np.append(rows["place"].to_numpy(np.int64), -1)[peaks.rows_in(rows)]


def _is_gapped(rows: pd.DataFrame) -> bool:
    """gappedPeak is BED12 and three scores, the first of them the signal."""
    if not {"blockCount", "blockSizes", "column15"} <= set(rows) or any(rows.get("column16", ())):
        return False
    blocks = rows["blockSizes"].str.strip(",").str.count(",") + 1
    return bool((blocks == pd.to_numeric(rows["blockCount"], errors="coerce")).mean() > 0.5)


def is_signal(fourth: pd.Series) -> bool:
    """Whether the fourth and last field holds values, and not names or serial numbers."""
    if not (fourth.str.fullmatch(NUMBER.pattern) | fourth.isin(MISSING)).all():
        return False
    if not fourth.str.fullmatch(r"\d{1,18}").all() or not fourth.is_unique:
        return True
    # Serial numbers keep their order when peaks are dropped, and stay distinct when sorted.
    numbers = fourth.astype(np.int64)
    is_complete = numbers.max() - numbers.min() == len(numbers) - 1
    is_ordered = len(numbers) >= 10 and numbers.is_monotonic_increasing
    return not (is_complete or is_ordered or len(numbers) >= 1000)


def _usable(rows: pd.DataFrame, column: str, source: str) -> np.ndarray | None:
    """The column's numbers, or None where it is unset, text, or BED's thickStart."""
    text = pa.array(rows[column].to_numpy(object))
    if not pc.any(pc.match_substring_regex(text, f"^(?:{NUMBER.pattern})$")).as_py():
        return None
    place = Place(source, rows.index.to_numpy())
    numbers = convert(text, Column(column, "number"), place)
    values = numbers.to_numpy()
    if (values <= 0).all() or (values == rows["start"]).all():
        return None
    if column == "signal" and ((values >= rows["start"]) & (values <= rows["end"])).all():
        return None
    place.refuse(pa.array(values < 0), numbers, Column(column), "is negative")
    return values
