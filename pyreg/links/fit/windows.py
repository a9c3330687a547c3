"""Peaks in genomic order, the overlapping windows that hold them, and batches of windows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from pyreg.core.arrays import expand_ranges
from pyreg.core.errors import LimitError
from pyreg.core.thresholds import MAX_COORDINATE
from pyreg.model.intervals import Intervals

MAX_PEAKS_PER_WINDOW = 3_000
# In half bases: room enough on one line to tell two contigs from the ends of one.
_CONTIG_SPAN = 4 * (MAX_COORDINATE + 1)

# In matrix entries. Neighbouring batches both solve the window between them, so not too small.
_BATCH_COST = 200_000
_WINDOW_OVERHEAD = 200
_LEAST_WINDOWS_PER_BATCH = 4
# With many groups or cells, memory ends a batch sooner: in entries x groups, and in peaks x cells.
_MOST_ENTRIES = 4_000_000
_MOST_BITS = 500_000_000


@dataclass(frozen=True)
class WindowBatch:
    """Some windows, and the peaks whose links to the right they settle.

    `peaks` are numbers in genomic order; `windows` and `owned` index `peaks`.
    """

    peaks: np.ndarray
    windows: list[np.ndarray]
    owned: np.ndarray

    @classmethod
    def of(cls, windows: Sequence[np.ndarray], first: int, last: int) -> "WindowBatch":
        peaks = np.unique(np.concatenate(windows))
        local = [np.searchsorted(peaks, members) for members in windows]
        return cls(peaks, local, (peaks >= first) & (peaks < last))


class Band:
    """Numbers the pairs `left <= right` from each peak to the last that shares a window with it."""

    def __init__(self, batch: WindowBatch) -> None:
        self.windows, peaks = batch.windows, np.arange(len(batch.peaks))
        reach = peaks.copy()
        for members in batch.windows:
            reach[members] = np.maximum(reach[members], members[-1])
        self.left, self.right = expand_ranges(peaks, reach + 1)
        self.diagonal = np.flatnonzero(self.left == self.right)

    def __len__(self) -> int:
        return len(self.left)

    def square(self, members: np.ndarray) -> np.ndarray:
        """The number of each pair of a window, as a symmetric matrix."""
        upper = (self.diagonal[members] - members)[:, None] + members
        return np.where(members[:, None] <= members, upper, upper.T)


def places_of(peaks: Intervals) -> Intervals:
    """The peaks without names, and with one number for all spellings of a contig."""
    return Intervals(
        pd.RangeIndex(len(peaks.contigs)), peaks.contig_ranks(), peaks.start, peaks.end
    )


def distances(
    first: Intervals, left: np.ndarray, second: Intervals, right: np.ndarray
) -> np.ndarray:
    """Between the centres of two sets' `places_of`, at these rows; infinite across contigs."""
    one, other = (
        p.contig.astype(np.int64) * _CONTIG_SPAN + p.start + p.end for p in (first, second)
    )
    apart = np.abs(one.take(left) - other.take(right)) / 2
    apart[apart > MAX_COORDINATE] = np.inf
    return apart


def unrolled(places: Intervals, window: int) -> np.ndarray:
    """Positions along all contigs in turn, in windows, with no gap longer than one."""
    gaps = np.where(np.diff(places.contig) == 0, np.diff(places.start + places.end) / 2, window)
    return np.concatenate([[0], np.cumsum(np.minimum(gaps / window, 1))])


def find_windows(peaks: Intervals, window: int, step: int) -> list[np.ndarray]:
    """The sorted peak numbers of every window that holds two or more, given in genomic order.

    Window k spans bases 1 + k·step to k·step + window, and holds the peaks with a start or end
    strictly inside.
    """
    ends = np.column_stack([peaks.start, peaks.end]).ravel()
    end, number = expand_ranges(np.maximum((ends - window) // step + 1, 0), (ends - 2) // step + 1)
    peak = end // 2
    contig = peaks.contig_ranks()[peak]
    order = np.lexsort((peak, number, contig))
    peak = peak[order]
    opens = (np.diff(number[order], prepend=-1) != 0) | (np.diff(contig[order], prepend=-1) != 0)
    distinct = opens | (np.diff(peak, prepend=-1) != 0)
    windows = np.split(peak[distinct], np.flatnonzero(opens[distinct])[1:])
    fullest = max(windows, key=len)
    if len(fullest) > MAX_PEAKS_PER_WINDOW:
        raise LimitError(
            f"the window at peak {peaks.names[fullest[0]]} holds {len(fullest):,} peaks, "
            f"and the limit is {MAX_PEAKS_PER_WINDOW:,}; use a shorter `window` or fewer peaks"
        )
    return [members for members in windows if len(members) > 1]


def plan_batches(windows: list[np.ndarray], groups: int = 1, cells: int = 1) -> list[WindowBatch]:
    """Batches of about equal work. Each has every window of the peaks that it owns."""
    firsts = np.array([members[0] for members in windows])
    lasts = np.array([members[-1] for members in windows])
    cuts, cost, count = [0], 0, 0
    for members in windows:
        cost += len(members) ** 2 + _WINDOW_OVERHEAD
        count += 1
        is_full = cost * groups >= _MOST_ENTRIES or (members[-1] - cuts[-1]) * cells >= _MOST_BITS
        if (cost >= _BATCH_COST or is_full) and count >= _LEAST_WINDOWS_PER_BATCH:
            cuts.append(members[-1] + 1)
            cost = count = 0
    bounds = np.unique([*cuts, lasts.max() + 1])
    batches = []
    for first, last in pairwise(bounds):
        reaching = np.flatnonzero((firsts < last) & (lasts >= first))
        batches.append(WindowBatch.of([windows[number] for number in reaching], first, last))
    return batches
