"""The peaks of a single-cell matrix: their names and where they lie."""

import numpy as np
import pandas as pd

from pyreg.core.errors import InputError, first_names
from pyreg.core.record import Record
from pyreg.io.reference.regions import PLACE_COLUMNS, parse_region_names, read_regions
from pyreg.io.tables import locate
from pyreg.model.intervals import PLACE, Intervals

_LEAST_TILE = 50


def locate_peaks(var: pd.DataFrame, source: str, record: Record) -> tuple[Intervals, bool]:
    """The peaks under their names, and whether the names alone give those coordinates."""
    columns = list(locate(PLACE_COLUMNS, list(map(str, var.columns))).values())
    has_columns = len(columns) == len(PLACE) and var.iloc[:, columns].notna().all(axis=None)
    try:
        named = from_zero(Intervals.of(parse_region_names(var.index, source), var.index))
    except InputError:
        if not has_columns:
            raise
        named = None
    peaks = named
    if has_columns:
        try:
            peaks = from_zero(
                Intervals.of(read_regions(var.iloc[:, columns], record, ()), var.index)
            )
        except InputError as error:
            raise InputError(f"the peaks' coordinates in var, read as {error}", source) from error
    assert peaks is not None
    refuse_repeats(peaks, source)
    if named is None or named is peaks:
        return peaks, named is peaks
    return peaks, np.array_equal(named.rows_in(peaks), np.arange(len(peaks)))


def from_zero(peaks: Intervals) -> Intervals:
    """Named peaks, with their starts moved back if they are a GRanges' tiles: `chr1-501-1000`.

    Nothing else in a name shows whether it counts from 1; Signac keeps Cell Ranger's from 0.
    """
    width = int(peaks.lengths.max(initial=0)) + 1
    if width < _LEAST_TILE or ((peaks.start - 1) % width).any():
        return peaks
    is_whole = 2 * (peaks.lengths + 1 == width).sum() > len(peaks)
    is_signac = peaks.names[0].endswith(f"-{peaks.start[0]}-{peaks.end[0]}")
    return peaks.widened(1, 0) if is_whole and is_signac else peaks


def refuse_repeats(peaks: Intervals, source: str) -> None:
    repeated = peaks.names[pd.Index(peaks.names).duplicated() | peaks.repeated()]
    if len(repeated):
        listed = ", ".join(first_names(repeated))
        raise InputError(f"{len(repeated):,} peaks stand more than once: {listed}", source)
