"""Chooses the cells and peaks that take part, and accounts for the others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from pyreg.core.errors import InputError, LimitError, require
from pyreg.core.parallel import batches
from pyreg.core.record import Record
from pyreg.core.thresholds import LONGEST_FRAGMENT
from pyreg.io.cells.read import Cells
from pyreg.links.fit.covariates import as_covariate
from pyreg.links.fit.overlaps import find_copies
from pyreg.links.fit.windows import Sites, find_windows, in_genomic_order, sites_of
from pyreg.model.intervals import Intervals

MAX_GROUPS = 200
MIN_CELLS_PER_GROUP = 10
_ROWS_PER_LOOK = 2_000


@dataclass(frozen=True)
class Study:
    """What is to be fitted.

    Attributes:
        rows: Each group's rows of the matrix.
        covariates: A row for each row of the matrix.
        peaks: In genomic order, indexed by column of the matrix.
        sites: Where `peaks` lie, and which pairs of them can be tested.
        windows: Row numbers of `peaks`.
    """

    rows: dict[str, np.ndarray]
    covariates: pd.DataFrame
    peaks: pd.DataFrame
    sites: Sites
    windows: list[np.ndarray]


def choose_study(
    cells: Cells,
    groupby: str | None,
    covariates: Sequence[str],
    window: int,
    step: int,
    record: Record,
    *,
    counted_once: bool,
    keep_copies: bool,
) -> Study:
    """`counted_once` says that no fragment counts in two peaks, which no matrix can promise."""
    barcodes = cells.obs.index
    kept = np.ones(len(barcodes), bool)

    def leave_out(unfit: np.ndarray, reason: str) -> None:
        record.leave_out("cells", int((kept & unfit).sum()), reason, barcodes[kept & unfit])
        kept[unfit] = False

    labels = pd.Series("all", barcodes) if groupby is None else cells.labels(groupby)
    leave_out(labels.isna().to_numpy(), f"no label in {groupby}")
    table = pd.DataFrame(
        {name: as_covariate(cells.labels(name), name, record) for name in covariates},
        index=pd.RangeIndex(len(barcodes)),
    )
    for name, values in table.items():
        leave_out(values.isna().to_numpy(), f"no value in {name}")
    leave_out(np.diff(cells.matrix.indptr) == 0, "no counts")
    rows = _large_groups(labels.to_numpy(), np.flatnonzero(kept), record)

    used = np.concatenate(list(rows.values()))
    is_open = _open_somewhere(cells.matrix, used)
    peaks = in_genomic_order(cells.peaks)
    copies = np.zeros(len(peaks), bool)
    if len(Intervals.of(peaks).merged().frame()) < len(peaks):
        find_windows(peaks[is_open[peaks.index]], window, step)  # refuses a pile of peaks
        copies = find_copies(peaks, _open_cells(cells.matrix, used)[peaks.index], record)
    repeated = copies & (not keep_copies)
    closed = ~is_open[peaks.index] & ~repeated
    for unfit, reason in [
        (repeated, "copies of a more open peak that they overlap"),
        (closed, "closed in every cell"),
    ]:
        record.leave_out("peaks", int(unfit.sum()), reason, peaks["name"][unfit])
    peaks, copies = peaks[~repeated & ~closed], copies[~repeated & ~closed]
    windows = find_windows(peaks, window, step)
    require(windows, f"no two open peaks share a window of {window:,} bases, so none can be linked")
    alone = peaks["name"].drop(peaks.index[np.unique(np.concatenate(windows))])
    record.leave_out("peaks", len(alone), "alone in their windows", alone)
    sites = sites_of(peaks, 0 if counted_once else LONGEST_FRAGMENT, copies)
    return Study(rows, table, peaks, sites, windows)


def _large_groups(labels: np.ndarray, kept: np.ndarray, record: Record) -> dict[str, np.ndarray]:
    members = pd.Series(kept).groupby(labels[kept]).indices
    large = sorted(name for name, found in members.items() if len(found) >= MIN_CELLS_PER_GROUP)
    if len(large) > MAX_GROUPS:
        raise LimitError(f"there are {len(large):,} groups, and the limit is {MAX_GROUPS}")
    if not large:
        raise InputError(f"no group has {MIN_CELLS_PER_GROUP} labelled cells with counts")
    rows = {name: kept[members[name]] for name in large}
    record.leave_out(
        "cells",
        len(kept) - sum(map(len, rows.values())),
        f"in groups of fewer than {MIN_CELLS_PER_GROUP} cells",
        (name for name in members if name not in rows),
    )
    return rows


def _open_somewhere(matrix: sparse.csr_array, rows: np.ndarray) -> np.ndarray:
    is_open = np.zeros(matrix.shape[1], bool)
    for some in batches(len(rows), _ROWS_PER_LOOK):
        is_open[matrix[rows[some]].indices] = True
        if is_open.all():
            break
    return is_open


def _open_cells(matrix: sparse.csr_array, rows: np.ndarray) -> np.ndarray:
    counts = np.zeros(matrix.shape[1], np.int64)
    for some in batches(len(rows), _ROWS_PER_LOOK):
        counts += np.bincount(matrix[rows[some]].indices, minlength=len(counts))
    return counts
