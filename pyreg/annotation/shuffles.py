"""The shuffle test: elements that regions overlap, as they lie and after random placement."""

import numpy as np
import pandas as pd

from pyreg.annotation.axis import Axis, AxisSpans
from pyreg.annotation.territory import find_territory
from pyreg.core.arrays import Indices
from pyreg.core.parallel import batches, ordered_map
from pyreg.core.record import Record
from pyreg.options.annotation import Enrich

_PLACEMENTS_PER_BATCH = 1 << 16


def shuffle_test(
    axis: Axis, sets: dict[str, AxisSpans], regions: AxisSpans, options: Enrich, record: Record
) -> pd.DataFrame:
    """`observed expected p set`. Every set of elements meets the same shuffles."""
    lengths, shuffles = regions.ends - regions.starts, options.shuffles
    territory = find_territory(axis, regions.starts, regions.ends, sets["elements"])
    length = lengths.mean()
    anywhere = territory.is_like(axis, sets, regions.starts, record, length=length, deviations=0.25)
    stretch = territory.stretch_of(regions.starts)
    first, last = territory.starts[stretch], territory.ends[stretch] - lengths

    def count(starts: Indices) -> Indices:
        return np.array([elements_hit(elements, starts, lengths) for elements in sets.values()])

    def run(rows: slice) -> Indices:
        random = np.random.default_rng([options.seed, rows.start])
        size = rows.stop - rows.start
        if anywhere:
            return count(random_starts(axis, lengths, size, random))
        return count(random.integers(first, last + 1, (size, len(lengths))))

    observed = count(regions.starts[None])
    work = batches(shuffles, max(_PLACEMENTS_PER_BATCH // len(lengths), 1))
    total, as_many = np.zeros((2, len(sets)))
    for counts in ordered_map(run, work, threads=options.threads, description="Shuffling"):
        total += counts.sum(axis=1)
        as_many += (counts >= observed).sum(axis=1)
    table = pd.DataFrame({"observed": observed[:, 0], "expected": total / shuffles})
    return table.assign(p=(1 + as_many) / (1 + shuffles), set=list(sets))


def random_starts(
    axis: Axis, lengths: Indices, shuffles: int, random: np.random.Generator
) -> Indices:
    """Shuffles by regions: starts drawn evenly from all that keep a region within a contig."""
    overhang = lengths - 1
    fitting = np.searchsorted(-axis.sizes, -lengths, side="right")
    choices = axis.starts[fitting] - fitting * overhang
    draws = random.integers(choices, size=(shuffles, len(lengths)))
    # The first k contigs offer starts[k] - k * overhang places. Nearly always the contig that
    # holds `draws` on the full axis is the right one; the loop moves the few others on.
    contig = axis.contig_at(draws)
    starts = draws + contig * overhang
    shuffle, region = _where(starts + lengths > axis.starts[1:].take(contig))
    while len(region):
        moved = axis.contig_at(starts[shuffle, region] + overhang[region])
        starts[shuffle, region] = draws[shuffle, region] + moved * overhang[region]
        astray = starts[shuffle, region] + lengths[region] > axis.starts[moved + 1]
        shuffle, region = shuffle[astray], region[astray]
    return starts


def elements_hit(elements: AxisSpans, starts: Indices, lengths: Indices) -> Indices:
    """For each row of `starts`, how many distinct elements its regions overlap."""
    first = elements.first_overlap(starts, starts + lengths)
    row, region = _where(first >= 0)
    last = np.searchsorted(elements.starts, starts[row, region] + lengths[region])

    # Each hit is a range of elements. Number them apart for each row, and measure the union.
    first, last = first[row, region] + row * len(elements.starts), last + row * len(elements.starts)
    order = np.argsort(first, kind="stable")
    first, reach = first[order], np.maximum.accumulate(last[order])
    added = reach - np.maximum(first, np.append(0, reach[:-1]))
    return np.bincount(row[order], weights=added, minlength=len(starts)).astype(np.int64)


def _where(mask: np.ndarray) -> tuple[Indices, Indices]:
    """`np.nonzero`, which is slow in two dimensions."""
    return np.divmod(np.flatnonzero(mask), mask.shape[1])
