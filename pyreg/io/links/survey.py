"""The first pass over a table of links: its peaks and groups, and where each peak's rows lie."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from pyreg.io.cells.peak_names import from_zero, refuse_repeats
from pyreg.io.links.chunks import Chunk, Numbering
from pyreg.model.contigs import contig_codes
from pyreg.model.intervals import Intervals
from pyreg.options.common import Q_COLUMNS

ONLY_GROUP = "all"

_NEVER = 2**62


class Survey:
    """Numbers the peaks and groups of the chunks that it is shown.

    Attributes:
        first: For each peak, no line before this names it. `last` is the other bound.
        ends: How many rows name each peak.
    """

    def __init__(self, source: str, groups: Numbering) -> None:
        self._source = source
        self._peaks, self.groups = Numbering(), groups
        self._places: list[Intervals] = []
        # Per peak: its first and last lines, its rows, and its turn in the column peak1.
        self._seen = np.zeros((4, 0), np.int64)
        self.q_columns: set[str] = set()
        self.dropped: Counter[str] = Counter()
        self.rows = 0

    def add(self, chunk: Chunk) -> pd.DataFrame:
        """Take note of a chunk, and give its `coded` rows."""
        rows, dropped = _usable(chunk, [self._note(chunk, side) for side in "12"], self.groups)
        self.dropped.update(dropped)
        self.q_columns |= {q for q in Q_COLUMNS if q in rows and rows[q].notna().any()}
        self.rows += len(chunk.place.lines)
        return rows

    def coded(self, chunk: Chunk) -> pd.DataFrame:
        """`row1 row2 group score line` and the q columns of the rows that are links."""
        ends = (chunk.names(f"peak{side}") for side in "12")
        return _usable(chunk, [self._peaks(names)[codes] for codes, names in ends], self.groups)[0]

    def _note(self, chunk: Chunk, side: str) -> np.ndarray:
        before, lines = len(self._peaks.known), chunk.place.lines
        codes, names = chunk.names(f"peak{side}")
        peak = self._peaks(names)
        if len(self._peaks.known) > self._seen.shape[1]:
            unseen = np.tile(
                [[_NEVER], [0], [0], [_NEVER]], len(self._peaks.known) // 2 + len(peak)
            )
            self._seen = np.hstack([self._seen, unseen])
        if len(lines):
            first, last, ends, turn = self._seen
            first[peak], last[peak] = np.minimum(first[peak], lines[0]), lines[-1]
            np.add.at(ends, peak, np.bincount(codes))
            if side == "1":
                np.minimum.at(turn, peak, self.rows + np.arange(len(peak)))
        if len(self._peaks.known) > before:
            found, at = np.unique(peak, return_index=True)
            self._places.append(chunk.peaks(side, codes, names, at[found >= before]))
        return peak[codes]

    def finish(self) -> tuple[Intervals, np.ndarray]:
        """The peaks in genomic order, which the attributes then follow, and each number's row."""
        found = Intervals.concat(self._places or [Intervals.at([], [], [])])
        found = from_zero(replace(found, labels=np.array(list(self._peaks.known), object)))
        refuse_repeats(found, self._source)
        first, last, ends, turn = self._seen[:, : len(found)]
        by_turn = np.argsort(turn, kind="stable")
        contig = contig_codes(found.chrom[by_turn])[0]
        order = by_turn[np.lexsort((found.end[by_turn], found.start[by_turn], contig))]
        self.first, self.last, self.ends = first[order], last[order], ends[order]
        del self._places, self._seen
        found = found[order]
        peaks = Intervals.at(found.chrom, found.start, found.end, found.labels)
        return peaks, np.argsort(order).astype(np.int32)


def _usable(
    chunk: Chunk, ends: list[np.ndarray], groups: Numbering
) -> tuple[pd.DataFrame, dict[str, int]]:
    """The rows that are links, and how many of the others there are for each reason."""
    lines = chunk.place.lines
    if "group" in chunk.columns:
        codes, names = chunk.names("group")
        group = groups(names)[codes]
    else:
        group = np.zeros(len(lines), np.int32)
        groups.known |= {ONLY_GROUP: 0} if len(lines) else {}
    columns = {"row1": ends[0], "row2": ends[1], "group": group, "line": lines}
    columns |= {n: chunk.numbers(n) for n in ("score", *Q_COLUMNS) if n in chunk.columns}
    kept, dropped = np.ones(len(lines), bool), {}
    for reason, unusable in [
        ("no score", np.isnan(columns["score"])),
        ("a score of zero", columns["score"] == 0),
        ("a peak with itself", ends[0] == ends[1]),
    ]:
        dropped[reason] = int(np.count_nonzero(unusable & kept))
        kept &= ~unusable
    rows = pd.DataFrame(columns, copy=False)
    return rows if kept.all() else rows[kept], dropped
