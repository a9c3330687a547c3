"""The part of the genome that tested regions or variants cover, which is where chance is taken."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pyreg.annotation.axis import Axis, AxisSpans
from pyreg.core.arrays import Indices, expand_ranges
from pyreg.core.log import log
from pyreg.core.record import Record

# Of a million points placed at random, the widest gap is about seven times the typical one.
_BREAK = 10
# Anything shorter may be one locus of linked variants.
_LONGER_THAN_A_LOCUS = 1_000_000
_GAPS_IN_AN_EVEN_STRETCH = 20
_SEVERAL_ELEMENTS = 3
_NEARLY_ALL = 0.9
_GENOME_WIDE = 0.75


@dataclass(frozen=True)
class Territory:
    """Stretches of an axis, in order. Each lies within a contig."""

    starts: Indices
    ends: Indices

    @property
    def sizes(self) -> Indices:
        return self.ends - self.starts

    def stretch_of(self, positions: Indices) -> Indices:
        return np.searchsorted(self.ends, positions, "right")

    def count(self, positions: Indices) -> Indices:
        """How many of the sorted `positions` each stretch holds."""
        return np.searchsorted(positions, self.ends) - np.searchsorted(positions, self.starts)

    def clip(self, spans: AxisSpans) -> tuple[Indices, Indices, Indices]:
        """The parts of `spans` within the territory: the stretch, start and end of each."""
        first = np.searchsorted(spans.ends, self.starts, "right")
        stretch, span = expand_ranges(first, np.searchsorted(spans.starts, self.ends))
        starts = np.maximum(spans.starts[span], self.starts[stretch])
        return stretch, starts, np.minimum(spans.ends[span], self.ends[stretch])

    def hit_rates(self, spans: AxisSpans, length: float = 1) -> NDArray[np.float64]:
        """Per stretch, the spans that an interval of `length` meets by chance."""
        stretch, starts, ends = self.clip(spans)
        return np.bincount(stretch, ends - starts + length - 1, len(self.starts)) / self.sizes

    def is_like(
        self,
        genome: Axis,
        sets: dict[str, AxisSpans],
        starts: Indices,
        record: Record,
        length: float,
        deviations: float,
    ) -> bool:
        """Whether the paper's null, the whole genome, expects of every set what this does.

        It must be genome-wide, and the two agree within `deviations` of a count's noise.
        """
        whole, counts = Territory(np.array([0]), np.array([genome.length])), self.count(starts)
        alike = bool(self.sizes.sum() >= _GENOME_WIDE * genome.length)
        for spans in sets.values():
            local = counts @ self.hit_rates(spans, length)
            difference = abs(len(starts) * whole.hit_rates(spans, length)[0] - local)
            alike &= bool(difference <= deviations * np.sqrt(local))
        bases = genome.length if alike else int(self.sizes.sum())
        record.checks["background"] = {"whole_genome": alike, "bases": bases}
        if not alike:
            log.info(
                "Chance is taken within each contig or stretch that the tested input covers: "
                f"{len(counts):,} of them, {100 * bases / genome.length:.3g}% of {genome.name}"
            )
        return alike


def find_territory(genome: Axis, starts: Indices, ends: Indices, elements: AxisSpans) -> Territory:
    """The contigs that hold a query (sorted by start), less the parts that were not assayed.

    Scattered loci leave wide gaps too, yet could have lain anywhere. So gaps are cut out only
    where what remains is too long and even to be loci, or where the elements keep to it as well.
    """

    def holds_elements(territory: Territory) -> bool:
        several = territory.count(elements.starts) >= _SEVERAL_ELEMENTS
        return bool(territory.count(starts)[several].sum() >= _NEARLY_ALL * len(starts))

    def is_assayed(own: Territory, gap: float) -> bool:
        least = max(_LONGER_THAN_A_LOCUS, _GAPS_IN_AN_EVEN_STRETCH * gap)
        is_long = np.median(own.sizes[own.stretch_of(starts)]) >= least
        return bool(is_long) or (len(own.starts) == 1 and holds_elements(own))

    pooled = np.append(starts, elements.starts), np.append(ends, elements.ends)
    order = np.argsort(pooled[0], kind="stable")
    shared = _without_gaps(genome, pooled[0][order], pooled[1][order])
    candidates = [
        Territory(genome.starts[:-1], genome.starts[1:]),
        *(own for own, gap in _without_gaps(genome, starts, ends) if is_assayed(own, gap)),
        *(both for both, _ in shared if holds_elements(both)),
    ]
    occupied = [
        Territory(each.starts[used], each.ends[used])
        for each in candidates
        for used in [each.count(starts) > 0]
    ]
    return min(occupied, key=lambda each: each.sizes.sum())


def _without_gaps(
    genome: Axis, starts: Indices, ends: Indices
) -> Iterator[tuple[Territory, float]]:
    """Wherever a gap dwarfs the smaller ones: what is left without it, and its typical gap."""
    if not len(starts):
        return
    contig, reach = genome.contig_at(starts), np.maximum.accumulate(ends)
    is_first = np.diff(contig, prepend=-1) > 0
    is_last = np.roll(is_first, -1)
    before = np.maximum(starts - np.where(is_first, genome.starts[contig], np.roll(reach, 1)), 0)
    after = np.where(is_last, genome.starts[contig + 1] - reach, np.roll(before, -1))
    gaps = np.sort(np.append(before, after[is_last])).astype(np.float64)
    gaps = gaps[gaps > 0]
    # The typical gap is the one around a random base, which tight clusters do not shrink.
    total = np.cumsum(gaps)
    typical = np.cumsum(gaps**2) / total
    for last in np.flatnonzero(gaps[1:] > _BREAK * typical[:-1]):
        margin = int(total[last] / (last + 1))
        opens, closes = before > gaps[last], after > gaps[last]
        first = (starts - np.where(opens, margin, before))[opens | is_first]
        end = (reach + np.where(closes, margin, after))[closes | is_last]
        yield Territory(first, end), typical[last]
