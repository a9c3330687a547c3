"""For each peak, others that are as accessible in every group. They replace it in decoys.

Matches come from the peak's own region of the genome, so that decoys share what acts on millions of
bases at once: copy number, sex, and each cell's bias for GC-rich DNA.
"""

import numpy as np

from pyreg.links.fit.presets import FIXED_SEED
from pyreg.links.fit.windows import unrolled
from pyreg.model.intervals import Intervals

MAX_MATCHES = 15

# A region needs enough peaks to match among, and enough length for most to share no window.
_LEAST_PEAKS_PER_REGION = 500
_LEAST_WINDOWS_PER_REGION = 10
_ROOM_PER_PART = 4


class MatchedPeaks:
    """Peaks in small sets of like accessibility; a peak's matches are the next ones round its set.

    Each shift is a permutation, so matches have exactly the accessibilities of the real peaks.
    """

    def __init__(self, open_cells: np.ndarray, places: Intervals, window: int) -> None:
        """`open_cells` is peaks x groups."""
        rng = np.random.default_rng(FIXED_SEED)
        # A count's root has the same noise at any size.
        profiles = np.sqrt(open_cells)
        # Shuffled, so that ties are not settled by position: matches should lie apart.
        regions = [rng.permutation(peaks) for peaks in _regions(places, window)]
        self.distinct_pairs = sum(len(peaks) * (len(peaks) - 1) // 2 for peaks in regions)
        sets = [rng.permutation(alike) for alike in _alike(profiles, regions)]
        sizes = np.array([len(peaks) for peaks in sets])
        self._order = np.concatenate(sets)
        self._place = np.argsort(self._order)
        self._first = np.repeat(np.cumsum(sizes) - sizes, sizes)[self._place]
        self._size = np.repeat(sizes, sizes)[self._place]

    def of(self, peaks: np.ndarray, shift: int | np.ndarray) -> np.ndarray:
        first = self._first[peaks]
        return self._order[first + (self._place[peaks] - first + shift) % self._size[peaks]]


def _regions(places: Intervals, window: int) -> list[np.ndarray]:
    """Parts of long contigs, whole ones, or several short ones together."""
    position = unrolled(places, window)

    def room(peaks: np.ndarray) -> float:
        windows = position[peaks[-1]] - position[peaks[0]]
        return min(len(peaks) / _LEAST_PEAKS_PER_REGION, windows / _LEAST_WINDOWS_PER_REGION)

    regions, first = [], 0
    for end in [*np.flatnonzero(np.diff(places.contig)) + 1, len(places)]:
        peaks = np.arange(first, end)
        if room(peaks) >= 1:
            regions += np.array_split(peaks, max(int(room(peaks) / _ROOM_PER_PART), 1))
            first = end
    leftover = np.arange(first, len(places))
    return [*regions[:-1], np.concatenate([*regions[-1:], leftover])]


def _alike(profiles: np.ndarray, sets: list[np.ndarray]) -> list[np.ndarray]:
    """Halves each set across its direction of greatest spread until all are small."""
    while (size := max(map(len, sets))) >= 2 * (MAX_MATCHES + 1):
        peaks = np.array([own for own in sets if len(own) == size])
        spread = profiles[peaks]
        if profiles.shape[1] > 1:
            spread -= spread.mean(axis=1, keepdims=True)
            spread = spread @ np.linalg.eigh(spread.swapaxes(1, 2) @ spread)[1][..., -1:]
        ordered = np.take_along_axis(peaks, spread[..., 0].argsort(kind="stable"), axis=1)
        halves = zip(*np.array_split(ordered, 2, axis=1), strict=True)
        sets = [part for own in sets for part in (next(halves) if len(own) == size else [own])]
    return sets
