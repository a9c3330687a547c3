"""Peaks in genomic order, the overlapping windows that hold them, and batches of windows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from pyreg.core.arrays import expand_ranges
from pyreg.core.errors import LimitError, require
from pyreg.model.contigs import contig_keys

MAX_PEAKS_PER_WINDOW = 3_000
MAX_WINDOWS_PER_BASE = 50

# In matrix entries. Neighbouring batches both solve the window between them, so not too small.
_BATCH_COST = 200_000
_WINDOW_OVERHEAD = 200
_LEAST_WINDOWS_PER_BATCH = 4


@dataclass(frozen=True)
class Sites:
    """Where peaks lie.

    Attributes:
        contig: A number for each contig.
        reach: A peak further right that starts before this may hold the same fragments.
        copy: Whether the peak repeats another.
    """

    contig: np.ndarray
    centre: np.ndarray
    start: np.ndarray
    reach: np.ndarray
    copy: np.ndarray

    def __len__(self) -> int:
        return len(self.contig)

    def __getitem__(self, peaks: np.ndarray) -> "Sites":
        return Sites(*(values[peaks] for values in vars(self).values()))

    def resolved(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Whether each pair, `left` before `right` on one contig, is evidence of its own."""
        return (self.start[right] >= self.reach[left]) & ~self.copy[left] & ~self.copy[right]

    def distances(self, other: "Sites") -> np.ndarray:
        """Between corresponding peaks; infinite across contigs."""
        return np.where(self.contig == other.contig, np.abs(self.centre - other.centre), np.inf)

    def unrolled(self, window: int) -> np.ndarray:
        """Positions along all contigs in turn, in windows, with no gap longer than one."""
        gaps = np.where(np.diff(self.contig) == 0, np.diff(self.centre), window)
        return np.concatenate([[0], np.cumsum(np.minimum(gaps / window, 1))])


@dataclass(frozen=True)
class Batch:
    """Some windows, and the peaks whose links to the right they settle.

    `peaks` are numbers in genomic order; `windows` and `owned` index `peaks`.
    """

    peaks: np.ndarray
    windows: list[np.ndarray]
    owned: np.ndarray

    @classmethod
    def of(cls, windows: Sequence[np.ndarray], first: int, last: int) -> "Batch":
        peaks = np.unique(np.concatenate(windows))
        local = [np.searchsorted(peaks, members) for members in windows]
        return cls(peaks, local, (peaks >= first) & (peaks < last))


class Band:
    """Numbers the pairs `left <= right` from each peak to the last that shares a window with it."""

    def __init__(self, batch: Batch) -> None:
        peaks = np.arange(len(batch.peaks))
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


def in_genomic_order(peaks: pd.DataFrame) -> pd.DataFrame:
    """Sorted whatever order they came in, with their index kept and a `contig` number added."""
    codes, names = pd.factorize(peaks["chrom"])
    keys = list(map(contig_keys(names), names))
    rank = {key: number for number, key in enumerate(sorted(set(keys), key=_natural_order))}
    contig = np.array([rank[key] for key in keys])[codes]
    return peaks.assign(contig=contig).sort_values(["contig", "start", "end"], kind="stable")


def _natural_order(name: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name


def sites_of(peaks: pd.DataFrame, least_gap: int = 0, copies: np.ndarray | bool = False) -> Sites:
    contig, start, end = (peaks[name].to_numpy(np.int64) for name in ("contig", "start", "end"))
    return Sites(contig, (start + end) / 2, start, end + least_gap, np.full(len(peaks), copies))


def check_window(window: int, step: int) -> None:
    require(0 < step <= window, f"step ({step}) must be from 1 to the window's length ({window})")
    if window > MAX_WINDOWS_PER_BASE * step:
        raise LimitError(f"a window may be at most {MAX_WINDOWS_PER_BASE} steps long")


def find_windows(peaks: pd.DataFrame, window: int, step: int) -> list[np.ndarray]:
    """The sorted peak numbers of every window that holds two peaks or more.

    Window k spans bases 1 + k·step to k·step + window, and holds the peaks with a start or end
    strictly inside.
    """
    ends = peaks[["start", "end"]].to_numpy(np.int64).ravel()
    end, number = expand_ranges(np.maximum((ends - window) // step + 1, 0), (ends - 2) // step + 1)
    peak = end // 2
    contig = peaks["contig"].to_numpy()[peak]
    order = np.lexsort((peak, number, contig))
    peak = peak[order]
    opens = (np.diff(number[order], prepend=-1) != 0) | (np.diff(contig[order], prepend=-1) != 0)
    distinct = opens | (np.diff(peak, prepend=-1) != 0)
    windows = np.split(peak[distinct], np.flatnonzero(opens[distinct])[1:])
    fullest = max(windows, key=len)
    if len(fullest) > MAX_PEAKS_PER_WINDOW:
        raise LimitError(
            f"the window at peak {peaks['name'].iloc[fullest[0]]} holds {len(fullest):,} peaks, "
            f"and the limit is {MAX_PEAKS_PER_WINDOW:,}; use a shorter window or fewer peaks"
        )
    return [members for members in windows if len(members) > 1]


def plan_batches(windows: list[np.ndarray]) -> list[Batch]:
    """Batches of about equal work. Each has every window of the peaks that it owns."""
    firsts = np.array([members[0] for members in windows])
    lasts = np.array([members[-1] for members in windows])
    cuts, cost, count = [0], 0, 0
    for members in windows:
        cost += len(members) ** 2 + _WINDOW_OVERHEAD
        count += 1
        if cost >= _BATCH_COST and count >= _LEAST_WINDOWS_PER_BATCH:
            cuts.append(members[-1] + 1)
            cost = count = 0
    bounds = np.unique([*cuts, lasts.max() + 1])
    return [
        Batch.of(
            [windows[w] for w in np.flatnonzero((firsts < last) & (lasts >= first))], first, last
        )
        for first, last in pairwise(bounds)
    ]
