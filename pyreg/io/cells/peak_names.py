"""The peaks of a single-cell matrix: their names and where they lie."""

import numpy as np
import pandas as pd

from pyreg.core.errors import InputError, first_names
from pyreg.core.record import Record
from pyreg.io.reference.regions import PLACE_COLUMNS, parse_region_names, read_regions
from pyreg.io.tables import locate
from pyreg.model.intervals import PLACE, Intervals


def locate_peaks(var: pd.DataFrame, source: str, record: Record) -> tuple[Intervals, bool]:
    """The peaks under their names, and whether the names alone give those coordinates."""
    columns = list(locate(PLACE_COLUMNS, list(map(str, var.columns))).values())
    has_columns = len(columns) == len(PLACE) and var.iloc[:, columns].notna().all(axis=None)
    try:
        named = Intervals.of(parse_region_names(var.index, source), var.index)
    except InputError:
        if not has_columns:
            raise
        named = None
    peaks = named
    if has_columns:
        try:
            peaks = Intervals.of(read_regions(var.iloc[:, columns], record, ()), var.index)
        except InputError as error:
            raise InputError(f"the peaks' coordinates in var, read as {error}", source) from error
    assert peaks is not None
    refuse_repeats(peaks, source)
    if named is None or named is peaks:
        return peaks, named is peaks
    return peaks, np.array_equal(named.rows_in(peaks), np.arange(len(peaks)))


def refuse_repeats(peaks: Intervals, source: str) -> None:
    repeated = peaks.names[pd.Index(peaks.names).duplicated() | peaks.repeated()]
    if len(repeated):
        listed = ", ".join(first_names(repeated))
        raise InputError(f"{len(repeated):,} peaks stand more than once: {listed}", source)
