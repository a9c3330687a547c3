"""A genome as one line of numbers, on which overlaps are searches in sorted arrays."""

import numpy as np
from numpy.typing import NDArray

from pyreg.core.arrays import Indices
from pyreg.model.contigs import contig_keys
from pyreg.model.intervals import Intervals

_BUCKET_BITS = 18


class Ranks:
    """How many of some sorted points lie at or before a position from 0 to `length`.

    Most positions fall in a bucket that holds no point, and there a table has the answer. For
    positions in random order that is several times faster than a binary search.
    """

    def __init__(self, points: Indices, length: int) -> None:
        self._points = points
        self._shift = max(length.bit_length() - _BUCKET_BITS, 0)
        before = np.searchsorted(points, np.arange((length >> self._shift) + 2) << self._shift)
        self._table = np.where(np.diff(before) == 0, before[:-1], -1).astype(np.int32)

    def __call__(self, positions: Indices) -> Indices:
        ranks = self._table.take(positions >> self._shift).astype(np.int64, order="C")
        open_ = np.flatnonzero(ranks < 0)
        ranks.put(open_, np.searchsorted(self._points, positions.take(open_), side="right"))
        return ranks


class Axis:
    """The contigs of the file `name` end to end, the longest first."""

    def __init__(self, lengths: dict[str, int], name: str) -> None:
        self.lengths, self.name = lengths, name
        self._key = contig_keys(lengths)
        contigs = sorted(lengths, key=lambda contig: (-lengths[contig], self._key(contig)))
        self.sizes = np.array([lengths[contig] for contig in contigs], dtype=np.int64)
        self.starts = np.append(0, np.cumsum(self.sizes))
        self.length = int(self.starts[-1])
        self.contig_at = Ranks(self.starts[1:], self.length)
        self._number = {self._key(contig): i for i, contig in enumerate(contigs)}

    def locate(self, intervals: Intervals) -> tuple[Indices, NDArray[np.float64]]:
        """Where each one's contig starts, and its length, which is NaN for an unknown one."""
        number = [self._number.get(self._key(name), -1) for name in intervals.contigs]
        sizes = np.append(self.sizes, np.nan)
        return self.starts[number][intervals.contig], sizes[number][intervals.contig]


class AxisSpans:
    """Merged intervals on an axis, in order."""

    def __init__(self, merged: Intervals, axis: Axis) -> None:
        offset, _ = axis.locate(merged)
        self.starts, self.ends = np.sort(offset + merged.start), np.sort(offset + merged.end)
        self._ended = Ranks(self.ends, axis.length)
        self._next_start = np.append(self.starts, axis.length)

    def first_overlap(self, starts: Indices, ends: Indices) -> Indices:
        """The first span that each interval overlaps, or -1."""
        first = self._ended(starts)
        return np.where(self._next_start.take(first) < ends, first, -1)
