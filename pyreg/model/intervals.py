"""Stretches of a genome: their overlaps, their order and their names."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyreg.core.arrays import Indices, expand_ranges
from pyreg.core.errors import counted
from pyreg.model.contigs import contig_codes, contig_keys

PLACE = ["chrom", "start", "end"]

# Intervals, or a table with the columns `PLACE`.
Located: TypeAlias = "Intervals | pd.DataFrame"

# Leaves room above the coordinates for windows that reach below 0 or past the last one.
_CONTIG_SHIFT = 40


@dataclass(frozen=True, eq=False, repr=False)
class Intervals:
    """0-based, half-open intervals. The row is an interval's id, so rows keep their order.

    Two sets meet wherever their contigs are the same, however each spells them.

    Attributes:
        contigs: The contigs' names, as the source spells them.
        contig: Each interval's position in `contigs`.
        labels: The names that the intervals came with, if any.
    """

    contigs: pd.Index
    contig: NDArray[np.integer]
    start: Indices
    end: Indices
    labels: NDArray[np.object_] | None = None

    @classmethod
    def at(cls, chrom: Any, start: Any, end: Any, labels: Any = None) -> Self:
        """From arrays of equal length."""
        contig, contigs = pd.factorize(chrom if hasattr(chrom, "dtype") else pd.Series(chrom))
        return cls(
            pd.Index(np.asarray(contigs)),
            contig.astype(np.int32),
            np.asarray(start, np.int64),
            np.asarray(end, np.int64),
            None if labels is None else np.asarray(labels, object),
        )

    @staticmethod
    def of(table: Located, labels: Any = None) -> "Intervals":
        if isinstance(table, Intervals):
            return table
        return Intervals.at(table["chrom"], table["start"], table["end"], labels)

    @staticmethod
    def concat(parts: Iterable["Intervals"]) -> "Intervals":
        return Intervals.of(pd.concat(part.frame() for part in parts))

    @staticmethod
    def distinct(parts: Iterable["Intervals"]) -> "Intervals":
        """Each interval that is in some part, once."""
        every = Intervals.concat(parts)
        return every[~every.repeated()]

    def __len__(self) -> int:
        return len(self.start)

    def __repr__(self) -> str:
        return f"<{len(self):,} intervals on {counted(self.contigs, 'contigs')}>"

    def __getitem__(self, rows: Any) -> Self:
        labels = None if self.labels is None else self.labels[rows]
        return type(self)(self.contigs, self.contig[rows], self.start[rows], self.end[rows], labels)

    @property
    def chrom(self) -> pd.Series:
        return pd.Series(pd.Categorical.from_codes(self.contig, self.contigs, validate=False))

    @property
    def lengths(self) -> Indices:
        return self.end - self.start

    @property
    def centres(self) -> Indices:
        return (self.start + self.end) // 2

    @property
    def names(self) -> NDArray[np.object_]:
        """Their own labels, or else `chr1:100-200`."""
        return self.spelled(":-") if self.labels is None else self.labels

    def spelled(self, between: str = "__") -> NDArray[np.object_]:
        """Names made of the place and two separators; by default as networks spell elements."""
        chrom, start, end = (column.astype(str) for _, column in self.frame().items())
        return (chrom + between[0] + start + between[1] + end).to_numpy(object)

    def frame(self) -> pd.DataFrame:
        chrom = self.contigs.to_numpy()[self.contig]
        return pd.DataFrame({"chrom": chrom, "start": self.start, "end": self.end})

    def widened(self, before: Any, after: Any) -> Self:
        return replace(self, start=self.start - before, end=self.end + after)

    def contig_ranks(self) -> Indices:
        """Each interval's contig as a number in the natural order: chr2 before chr10."""
        keys = list(map(contig_keys(self.contigs), self.contigs))
        ordered = sorted(set(keys), key=lambda k: (re.sub(r"\d+", lambda d: d[0].zfill(20), k), k))
        return pd.Index(ordered).get_indexer(keys)[self.contig]

    def genomic_order(self) -> Indices:
        return np.lexsort((self.end, self.start, self.contig_ranks()))

    def offsets(self, *others: "Intervals") -> list[Indices]:
        """For these and each of `others`, what to add to positions to put them on one line."""
        sets = (self, *others)
        codes = contig_codes(*(each.contigs for each in sets))
        return [(c[each.contig] + 1) << _CONTIG_SHIFT for c, each in zip(codes, sets, strict=True)]

    def overlap_pairs(self, other: Located) -> tuple[Indices, Indices]:
        """The rows of every pair that shares a base, sorted by own row and then the other's."""
        (start, end), (other_start, other_end) = self._on_line(other)
        # Of two overlapping intervals, one starts inside the other.
        own_a, other_a = _starts_within(start, end, other_start, other_end)
        other_b, own_b = _starts_within(other_start + 1, other_end, start, end)
        rows, columns = np.concatenate([own_a, own_b]), np.concatenate([other_a, other_b])
        order = np.lexsort((columns, rows))
        return rows[order], columns[order]

    def overlaps(self, other: Located) -> NDArray[np.bool_]:
        """Whether each shares a base with some interval of `other`."""
        (start, end), (other_start, other_end) = self._on_line(other)
        order = np.flatnonzero(other_end > other_start)
        order = order[np.argsort(other_start[order])]
        furthest_end = np.concatenate([[-1], np.maximum.accumulate(other_end[order])])
        return (furthest_end[np.searchsorted(other_start[order], end)] > start) & (end > start)

    def merged(self) -> Self:
        """The union of overlapping intervals, sorted within contigs. Touching ones stay apart."""
        ((start, end),) = self._on_line()
        order = np.argsort(start, kind="stable")
        furthest_end = np.maximum.accumulate(end[order])
        opens = np.ones(len(order), dtype=bool)
        opens[1:] = start[order][1:] >= furthest_end[:-1]
        first = self[order[opens]]
        lengths = furthest_end[np.roll(opens, -1)] - start[order[opens]]
        return replace(first, end=first.start + lengths, labels=None)

    def rows_in(self, other: Located) -> Indices:
        """For each, the row of `other` (distinct intervals) that has its coordinates, or -1."""
        own, others = map(pd.MultiIndex.from_arrays, self._on_line(other))
        return others.get_indexer(own)

    def same_peaks_in(self, other: "Intervals") -> tuple[Indices, int]:
        """`rows_in`, where either set may count its starts from 1, as GRanges do.

        Also gives by how much the other's starts are then later: 0, 1 or -1.
        """
        found = {0: self.rows_in(other)}
        if 2 * (found[0] >= 0).sum() < len(self):
            found |= {shift: self.widened(-shift, 0).rows_in(other) for shift in (1, -1)}
        shift = max(found, key=lambda each: int((found[each] >= 0).sum()))
        return found[shift], shift

    def repeated(self) -> NDArray[np.bool_]:
        """Which have the coordinates of an earlier row."""
        return pd.MultiIndex.from_arrays(self._on_line()[0]).duplicated()

    def _on_line(self, *others: Located) -> list[tuple[Indices, Indices]]:
        sets = [self, *map(Intervals.of, others)]
        offsets = self.offsets(*sets[1:])
        return [(at + each.start, at + each.end) for at, each in zip(offsets, sets, strict=True)]


def _starts_within(
    low: Indices, high: Indices, start: Indices, end: Indices
) -> tuple[Indices, Indices]:
    order = np.flatnonzero(end > start)
    order = order[np.argsort(start[order], kind="stable")]
    ordered = start[order]
    owner, rank = expand_ranges(np.searchsorted(ordered, low), np.searchsorted(ordered, high))
    return owner, order[rank]
