"""The shift test: variants move together around each stretch, so that linked ones stay linked."""

import numpy as np

from pyreg.annotation.axis import AxisSpans
from pyreg.annotation.territory import Territory
from pyreg.core.arrays import Indices
from pyreg.core.parallel import batches

_GROUPS = 64
_FIRST_SHIFTS = 31
_LOOKUPS_PER_BATCH = 1 << 16
_MOST_LOOKUPS = 20_000_000
_ENOUGH_AS_HIGH = 5


def shift_p(
    territory: Territory, positions: Indices, elements: AxisSpans, shuffles: int, seed: int
) -> float:
    """The chance of as many of the sorted `positions` in elements, were they shifted at random.

    Stretches shift independently, so a few shifts of each combine into many of the genome. Each
    stretch's own count is among those drawn from, which keeps p valid however few the shifts.
    """
    random, sizes, held = np.random.default_rng(seed), territory.sizes, territory.count(positions)
    stretch, *edges = territory.clip(elements)
    # Moving the variants or the elements comes to the same, so the fewer are moved.
    moves_variants = len(positions) <= 2 * len(stretch)
    if moves_variants:
        stretch = territory.stretch_of(positions)
    if not len(stretch):
        return 1.0
    used, firsts, number = np.unique(stretch, return_index=True, return_inverse=True)
    size, end = sizes[stretch], territory.ends[stretch]
    groups = np.arange(0, len(used), -(-len(used) // _GROUPS))

    def count(shifts: Indices) -> Indices:
        """Shifts by groups of stretches: the variants in elements."""
        shift = shifts.take(number, axis=1)

        def moved(points: Indices) -> tuple[Indices, np.ndarray]:
            points = points + shift
            wraps = points >= end
            return points - wraps * size, wraps

        if moves_variants:
            places, _ = moved(positions)
            inside = elements.first_overlap(places, places + 1) >= 0
        else:
            low, high = (
                np.searchsorted(positions, places) + wraps * held[stretch]
                for places, wraps in map(moved, edges)
            )
            inside = high - low
        return np.add.reduceat(inside, firsts[groups], axis=1, dtype=np.int64)

    counts = count(np.zeros((1, len(used)), np.int64))
    observed, wanted = counts.sum(), _FIRST_SHIFTS
    most = max(min(shuffles, _MOST_LOOKUPS // len(stretch)), _FIRST_SHIFTS)
    while True:
        work = batches(wanted + 1 - len(counts), max(_LOOKUPS_PER_BATCH // len(stretch), 1))
        shifts = (random.integers(sizes[used], size=(b.stop - b.start, len(used))) for b in work)
        counts = np.concatenate([counts, *map(count, shifts)])
        as_high = 0
        for rows in batches(shuffles, _LOOKUPS_PER_BATCH // len(groups)):
            drawn = random.integers(len(counts), size=(rows.stop - rows.start, len(groups)))
            as_high += int((np.take_along_axis(counts, drawn, 0).sum(axis=1) >= observed).sum())
        p = (1 + as_high) / (1 + shuffles)
        if as_high == 0 or p * len(counts) >= _ENOUGH_AS_HIGH or wanted == most:
            return p
        wanted = min(8 * wanted, most)
