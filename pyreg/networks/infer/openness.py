"""Openness: a peak's mean coverage over the mean coverage around it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pyreg.core.arrays import Indices
from pyreg.core.errors import InputError, no_match
from pyreg.core.parallel import progress
from pyreg.core.record import PathLike
from pyreg.io.samples.reads import contig_lengths, read_spans
from pyreg.model.contigs import contig_keys, match_contigs, require_shared_contigs
from pyreg.model.intervals import Intervals

BACKGROUND_BASES = 500_000


@dataclass(frozen=True)
class Openness:
    values: NDArray[np.float64]  # 0 for a peak without reads
    skipped_reads: int
    contigs: list[str]  # the file's own, less the peaks' contigs on which it has no read


class _Coverage:
    """The summed coverage to the left of fixed points, built from reads in any order."""

    def __init__(self, peaks: Intervals) -> None:
        start, end, centre = peaks.start, peaks.end, peaks.centres
        low = np.clip(centre - BACKGROUND_BASES, 0, start)
        self.bounds = np.stack([start, end, low, np.maximum(centre + BACKGROUND_BASES, end)])
        self.points = np.unique(self.bounds)
        # Row 0 counts each span once, which is exact. Row 1 weighs a track's by their depth.
        self.depth_change = np.zeros((2, len(self.points) + 1))
        self.added_bases = np.zeros((2, len(self.points) + 1))
        self.last_base, self.is_track = int(end.max()), False

    def add(self, start: Indices, end: Indices, depth: np.ndarray | None) -> None:
        self.last_base = int(end.max(initial=self.last_base))
        if depth is not None:
            self.is_track = True
            start, end, depth = start[depth > 0], end[depth > 0], depth[depth > 0]
        size = len(self.points) + 1
        for edges, sign in ((start, 1), (end, -1)):
            following = np.searchsorted(self.points, edges)
            gap = self.points.take(following, mode="clip") - edges
            for row, weight in enumerate([None] if depth is None else [None, depth]):
                bases = gap if weight is None else gap * weight
                self.depth_change[row] += sign * np.bincount(following, weight, size)
                self.added_bases[row] += sign * np.bincount(following, bases, size)

    def openness(self, contig_length: int | None) -> NDArray[np.float64]:
        start, end, low, high = self.bounds
        covered, _ = self._sums(0)
        inside, around = self._sums(1 if self.is_track else 0)
        around /= np.minimum(high, contig_length or self.last_base) - low
        is_open = (covered > 0) & (inside > 0) & (around > 0)
        return np.divide(inside / (end - start), around, out=np.zeros_like(inside), where=is_open)

    def _sums(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        """The coverage in each peak, and in its surroundings."""
        carried = np.cumsum(self.depth_change[row])[:-2] * np.diff(self.points)
        total = np.cumsum(self.added_bases[row, :-1] + np.concatenate([[0], carried]))
        to_start, to_end, to_low, to_high = total[np.searchsorted(self.points, self.bounds)]
        return to_end - to_start, to_high - to_low


def check_reads(reads: PathLike, peaks: Intervals) -> dict[str, int]:
    """The contigs' lengths, where the file states them; peaks must fit them."""
    lengths = contig_lengths(reads)
    if lengths is None:
        return {}
    require_shared_contigs("the peak file", peaks.chrom, reads, list(lengths))
    beyond = peaks[peaks.end > match_contigs(peaks.chrom, lengths).map(lengths).to_numpy(float)]
    if len(beyond):
        raise InputError(
            f"the peak {beyond[:1].spelled(':-')[0]} lies past the end of its contig; the "
            "peaks and the reads are probably of different genome builds",
            reads,
        )
    return lengths


def measure_openness(reads: PathLike, peaks: Intervals, threads: int = 1) -> Openness:
    """Each peak's openness. Its surroundings reach 500 kb from its centre, within the contig."""
    header = check_reads(reads, peaks)
    key_of = contig_keys(peaks.chrom, header)
    lengths = {key_of(name): length for name, length in header.items()}
    rows = peaks.chrom.groupby(peaks.contigs.map(key_of).to_numpy()[peaks.contig]).indices
    coverage = {key: _Coverage(peaks[positions]) for key, positions in rows.items()}
    contigs: dict[str, None] = {}
    skipped = 0
    with progress("Reading reads", unit=" reads", unit_scale=True) as bar:
        for spans in read_spans(reads, peaks.chrom.unique(), threads):
            contigs[spans.contig] = None
            if (key := key_of(spans.contig)) in coverage:
                coverage[key].add(spans.start, spans.end, spans.depth)
            skipped += spans.skipped
            bar.update(len(spans.start))
    values = np.zeros(len(peaks))
    for key, positions in rows.items():
        values[positions] = coverage[key].openness(lengths.get(key))
    if not values.any():
        raise no_match("covered region", reads, contigs, "the peak file", peaks.chrom)
    unread = [name for name in header if key_of(name) not in coverage]
    return Openness(values, skipped, [*contigs, *unread])
