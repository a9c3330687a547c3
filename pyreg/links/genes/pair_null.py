"""Decoys for peak-gene pairs, and the false discovery rates that follow from them."""

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from pyreg.core.thresholds import MAX_COORDINATE
from pyreg.links.confidence.decoys import MAX_MATCHES, MatchedPeaks
from pyreg.links.fit.windows import places_of
from pyreg.links.genes.paired import Pairs

BAND_EDGES = np.array([10_000, 50_000, 150_000])
_BANDS = len(BAND_EDGES) + 1
_WANTED_DECOYS, _LEAST_SETS = 1_000_000, 2
_LEAST_DECOY_DISTANCE = 1_000_000
_LEVELS_PER_Z, _LEVELS = 100, 4_000


class Decoys:
    """Each pair again, with its peak replaced by like ones that are out of the gene's reach.

    Attributes:
        peaks: Sets x places: the real peaks, and then their matches.
    """

    def __init__(self, pairs: Pairs, profiles: np.ndarray) -> None:
        """Peaks are matched on `profiles`, which are peaks x counts."""
        order = pairs.peaks.genomic_order()
        # One window, so that matches come from the whole genome.
        places = places_of(pairs.peaks[order])
        matched = MatchedPeaks(profiles[order], places, MAX_COORDINATE << 20)
        sets = int(np.clip(_WANTED_DECOYS // len(pairs), _LEAST_SETS, MAX_MATCHES))
        real = np.argsort(order)[pairs.order]
        self.peaks = np.array([order[matched.of(real, k)] for k in range(sets + 1)], np.int32)
        least = max(pairs.reach, _LEAST_DECOY_DISTANCE)
        self.usable = np.array([pairs.distances(own) > least for own in self.peaks[1:]])
        self._band = np.searchsorted(BAND_EDGES, pairs.distances(pairs.order)).astype(np.int32)

    def q_values(self, z: np.ndarray) -> np.ndarray:
        """For the first row of `z`, which is sets x pairs and missing where there is no test.

        Positive pairs are judged within their band of distance, and negative ones all together.
        """
        tested = ~np.isnan(z[0])
        slots = _slots(z[0][tested], self._band[tested])
        real, decoys = _counted(slots), np.zeros((2, _BANDS, _LEVELS), np.int64)
        for own, usable in zip(z[1:], self.usable, strict=True):
            kept = usable & tested & ~np.isnan(own)
            decoys += _counted(_slots(own[kept], self._band[kept]))
        pairs, drawn = real.sum(axis=(0, 2))[:, None], decoys.sum(axis=(0, 2))[:, None]
        real, decoys = (np.cumsum(each[..., ::-1], axis=2)[..., ::-1] for each in (real, decoys))
        positive, negative = (_chance(side.sum(axis=0), drawn.sum()) for side in decoys)
        q = np.empty(real.shape)
        q[0] = _rates(pairs * np.maximum(positive, decoys[0] / np.maximum(drawn, 1)), real[0])
        q[1] = _rates(pairs.sum() * negative, real[1].sum(axis=0))
        found = np.full(len(tested), np.nan)
        found[tested] = q.ravel()[slots]
        return found


def _slots(z: np.ndarray, band: np.ndarray) -> np.ndarray:
    level = np.minimum(np.abs(z) * _LEVELS_PER_Z, _LEVELS - 1).astype(np.int32)
    return ((z < 0) * _BANDS + band) * _LEVELS + level


def _counted(slots: np.ndarray) -> np.ndarray:
    """Signs x bands x levels."""
    return np.bincount(slots, minlength=2 * _BANDS * _LEVELS).reshape(2, _BANDS, _LEVELS)


def _chance(decoys: np.ndarray, drawn: int) -> np.ndarray:
    """That a null pair reaches each level: as the decoys do, or without any as a normal score.

    One more decoy is counted. Past the best, it fades as a normal tail wide enough to reach there.
    """
    z = np.arange(_LEVELS) / _LEVELS_PER_Z
    if not decoys.any():
        return ndtr(-z)
    best = z[np.count_nonzero(decoys) - 1]
    width = max(best / -ndtri(1 / (drawn + 2)), 1)
    one_more = np.exp(np.minimum(log_ndtr(-z / width) - log_ndtr(-best / width), 0))
    return (decoys + one_more) / (drawn + 1)


def _rates(false: np.ndarray, found: np.ndarray) -> np.ndarray:
    """With one standard deviation added to the false pairs, since a run has many strata."""
    share = (false + np.sqrt(false)) / np.maximum(found, 1e-9)
    return np.minimum.accumulate(np.minimum(share, 1), axis=-1)
