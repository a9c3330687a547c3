"""The peaks of a single-cell matrix: their names and where they lie."""

import numpy as np
import pandas as pd

from pyreg.core.errors import InputError, first_names
from pyreg.core.record import Record
from pyreg.io.reference.regions import CHROM, END, START, parse_region_names, read_regions
from pyreg.io.tables import locate
from pyreg.model.contigs import contig_codes
from pyreg.model.intervals import PLACE


def locate_peaks(var: pd.DataFrame, source: str, record: Record) -> tuple[pd.DataFrame, bool]:
    """`name chrom start end`, and whether the names alone give those coordinates."""
    columns = list(locate([CHROM, START, END], list(map(str, var.columns))).values())
    has_columns = len(columns) == len(PLACE) and var.iloc[:, columns].notna().all(axis=None)
    try:
        named = parse_region_names(var.index, source)
    except InputError:
        if not has_columns:
            raise
        named = None
    peaks = named
    if has_columns:
        try:
            peaks = read_regions(var.iloc[:, columns], record, ()).reset_index(drop=True)
        except InputError as error:
            raise InputError(f"the peaks' coordinates in var, read as {error}", source) from error
    assert peaks is not None
    by_position = named is peaks or (named is not None and _same_places(named, peaks))
    peaks.insert(0, "name", var.index.to_numpy(object))
    refuse_repeats(peaks, source)
    return peaks, by_position


def refuse_repeats(peaks: pd.DataFrame, source: str) -> None:
    places = peaks.assign(chrom=contig_codes(peaks["chrom"])[0])
    repeated = peaks["name"][peaks["name"].duplicated() | places.duplicated(PLACE)]
    if len(repeated):
        listed = ", ".join(first_names(repeated))
        raise InputError(f"{len(repeated):,} peaks stand more than once: {listed}", source)


def _same_places(left: pd.DataFrame, right: pd.DataFrame) -> bool:
    contigs = contig_codes(left["chrom"], right["chrom"])
    spans = [table[["start", "end"]] for table in (left, right)]
    return np.array_equal(contigs[0], contigs[1]) and np.array_equal(spans[0], spans[1])
