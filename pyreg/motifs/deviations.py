"""How much more open a weighted set of peaks is, in a cell or sample, than peaks like them.

This is chromVAR's z-score, with the moments of its sampled backgrounds in place of the samples.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from pyreg._native.deviations import Sets
from pyreg.core.arrays import Indices
from pyreg.core.parallel import batches, ordered_map
from pyreg.core.record import Record
from pyreg.io.cells.sparse import from_arrays, nonzero_entries, stack_rows
from pyreg.io.reference.genome import Genome
from pyreg.io.reference.motifs import Motifs
from pyreg.model.cells import Cells
from pyreg.model.dna import gc_count
from pyreg.model.intervals import Intervals
from pyreg.motifs.batches import score_batches
from pyreg.motifs.scan import region_sequences
from pyreg.motifs.scoring import P_VALUE, prepare

# `Cells`, or a dense or sparse samples x peaks matrix of finite values, none negative.
Values: TypeAlias = Any

PEAKS_PER_BIN = 40
_MOST_BINS, _MOST_BINS_WITHOUT_GC = 500, 100
_CELLS_PER_BLOCK, _VALUES_PER_BLOCK = 256, 4_000_000
_LEAST_BATCHES, _MOST_BLOCKS_PER_BATCH = 16, 16


class Matches(NamedTuple):
    """Peaks x motifs, 1 where a peak has a site; and each peak's GC share, NaN off the genome."""

    weights: csr_array
    gc: NDArray[np.float64]


def motif_matches(
    genome: Genome,
    peaks: Intervals,
    motifs: Motifs,
    record: Record,
    *,
    p_value: float = P_VALUE,
    covered: NDArray[np.bool_] | None = None,
    threads: int | None = None,
) -> Matches:
    """`covered` is what `genome.covers` said of the peaks, if it has been asked."""
    covered = genome.covers(peaks, record, "peaks") if covered is None else covered
    shares = []

    def sequences() -> Iterator[str]:
        for bases in region_sequences(genome, peaks[covered]):
            known = len(bases) - bases.count("N")
            shares.append(gc_count(bases) / known if known else np.nan)
            yield bases

    scores = score_batches(sequences(), prepare(motifs, p_value, record), threads)
    found = stack_rows((nonzero_entries(sums != 0) for _, sums in scores), len(motifs))
    gc = np.full(len(peaks), np.nan)
    gc[covered] = shares
    blank = covered & np.isnan(gc)
    record.leave_out("peaks", int(blank.sum()), "their sequence is all N", peaks[blank].names)
    starts = found.indptr[np.concatenate([[0], np.cumsum(covered)])]
    return Matches(from_arrays(found.data, found.indices, starts, (len(peaks), len(motifs))), gc)


def deviations(
    values: Values,
    weights: Any,
    gc: np.ndarray | None = None,
    *,
    relative: bool = True,
    threads: int | None = None,
) -> NDArray[np.float32]:
    """Cells (those of the ATAC) or samples x sets: z-scores for peaks x sets `weights`.

    Peaks that are never open, or whose `gc` is NaN, take no part. See `Deviations` for `relative`.
    """
    mean = accessibility(values, threads)
    return Deviations(weights, peak_bins(mean, gc), mean if relative else None).z(values, threads)


def accessibility(values: Values, threads: int | None = None) -> NDArray[np.float64]:
    """Per peak, in no unit: cells are pooled, and samples count alike whatever their totals."""

    def total(block: csr_array) -> np.ndarray:
        if isinstance(values, Cells):
            return np.ones(block.shape[0]) @ block
        depths = block @ np.ones(block.shape[1])
        return (1 / np.where(depths > 0, depths, 1)) @ block

    return sum(_map_blocks(total, values, threads, "Summing peaks"), np.zeros(_shape(values)[1]))


def peak_bins(mean: np.ndarray, gc: np.ndarray | None = None) -> Indices:
    """Each peak's bin, or -1: classes of GC, each cut into classes of mean accessibility."""
    used = np.flatnonzero((mean > 0) & (gc is None or ~np.isnan(gc)))
    most = _MOST_BINS_WITHOUT_GC if gc is None else _MOST_BINS
    count = min(max(len(used) // PEAKS_PER_BIN, 1), most)
    # GC gets the finer cut, since it biases each cell differently.
    levels = count if gc is None else max(math.isqrt(count // 2), 1)
    outer = np.zeros(len(used), int) if gc is None else _classes(gc[used], count // levels)
    bins, first = np.full(len(mean), -1), 0
    for members in (used[outer == each] for each in np.unique(outer)):
        bins[members] = first + _classes(mean[members], levels)
        first = bins[members].max() + 1
    return bins


def _classes(values: np.ndarray, count: int) -> Indices:
    """Quantile classes from 0, none empty. Ties stay together, so the order changes nothing."""
    _, distinct, sizes = np.unique(values, return_inverse=True, return_counts=True)
    middles = np.cumsum(sizes) - sizes / 2
    return np.unique(middles * count // max(len(values), 1), return_inverse=True)[1][distinct]


class Deviations:
    """Sets of peaks, made ready to score against the peaks of their `bins`.

    A row's total in a bin is expected to fall on the bin's peaks in proportion to `expected`. Given
    the mean accessibility, z is thus relative to the average row, as in chromVAR. Without it the
    peaks of a bin are expected to be equal, and a single row can be scored.

    z is the weighted sum of the residuals, over its standard deviation when they are shuffled
    within bins. Where that is 0, as for an empty row or set, z is 0.
    """

    def __init__(self, weights: Any, bins: Indices, expected: np.ndarray | None = None) -> None:
        self._given = weights, bins, expected
        used, count = np.flatnonzero(bins >= 0), int(bins.max(initial=-1)) + 1
        weights = csr_array(weights)
        if not weights.has_canonical_format:
            weights = weights.tocoo().tocsr()  # a copy, with repeated entries summed
        shares = np.zeros(len(bins))
        shares[used] = 1 if expected is None else expected[used]
        shares[used] /= np.bincount(bins[used], shares[used])[bins[used]]
        data = None if (weights.data == 1).all() else weights.data
        self._sets = Sets(
            weights.indptr, weights.indices, data, weights.shape[1], bins, shares, count
        )
        self._means, self._variances = self._sets.moments()

    def __reduce__(self) -> tuple:
        return Deviations, self._given

    def z(self, values: Values, threads: int | None = None) -> NDArray[np.float32]:
        """Rows x sets."""
        scores, first = np.empty((_shape(values)[0], self._means.shape[1]), np.float32), 0
        for block in _map_blocks(self.batch_z, values, threads, "Deviations"):
            scores[first : first + len(block)] = block
            first += len(block)
        return scores

    def batch_z(self, rows: csr_array) -> NDArray[np.float32]:
        """`z` on one thread."""
        blocks = (rows[span] for span in batches(rows.shape[0], _CELLS_PER_BLOCK))
        return np.concatenate(list(map(self._block_z, blocks)), dtype=np.float32)

    def _block_z(self, block: csr_array) -> np.ndarray:
        sums, totals, squares = self._sets.measure(block.indptr, block.indices, block.data)
        spread = np.sqrt(squares @ self._variances)
        excess = sums - totals @ self._means
        return np.divide(excess, spread, out=np.zeros_like(excess), where=spread > 0)


def _shape(values: Values) -> tuple[int, int]:
    if isinstance(values, Cells):
        return len(values.assays["atac"].rows), len(values.peaks)
    return values.shape


def cells_per_batch(cells: int) -> int:
    """Few enough to share out, and enough to be worth reading, sending and saving."""
    blocks = cells // (_LEAST_BATCHES * _CELLS_PER_BLOCK)
    return _CELLS_PER_BLOCK * min(max(blocks, 1), _MOST_BLOCKS_PER_BATCH)


def _map_blocks(
    function: Callable[[csr_array], np.ndarray], values: Values, threads: int | None, doing: str
) -> Iterator[np.ndarray]:
    rows, peaks = _shape(values)
    if isinstance(values, Cells):
        size = cells_per_batch(rows)
        blocks = (block for _, block in values.blocks(size))
    else:
        size = max(_VALUES_PER_BLOCK // max(peaks, 1), 1)
        is_sparse, spans = hasattr(values, "tocsr"), batches(rows, size)
        matrix = csr_array(values) if is_sparse else np.asarray(values)
        parts = (matrix[span].astype(np.float64) for span in spans)
        blocks = (part if is_sparse else nonzero_entries(part) for part in parts)
    return ordered_map(function, blocks, threads=threads, description=doing, total=-(-rows // size))
