"""Whether the peaks that hold a trait's variants are more open in a group than peaks like them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import gammaincc

from pyreg.core.arrays import Indices
from pyreg.core.parallel import batches
from pyreg.model.intervals import Intervals
from pyreg.motifs.deviations import peak_bins

DRAWS = 10_000

_AROUND = np.array([[10_000], [100_000], [1_000_000]])
_ROUNDING = 1e-5
_LINKED_WITHIN = 500_000
_DISTANCES = np.geomspace(2_000, _LINKED_WITHIN, 7)
_LAGS = 2 ** np.arange(9)
_PEAKS_PER_BATCH = 1 << 20


@dataclass(frozen=True)
class MatchedPeaks:
    """Peaks in bins of like accessibility and width. All of them are open in some group.

    Attributes:
        residuals: Peaks x groups: the openness less that expected from the bin and from the
            number of peaks around.
        spread: Bins x groups: the residuals' standard deviation.
        correlation: Classes of distance x groups: that of two peaks' residuals.
    """

    peaks: Intervals
    bins: Indices
    residuals: NDArray[np.float32]
    spread: NDArray[np.float64]
    correlation: NDArray[np.float64]

    @classmethod
    def of(cls, peaks: Intervals, openness: np.ndarray) -> "MatchedPeaks":
        """`peaks` are in genomic order, and `openness` is peaks x groups, each per million."""
        residuals = np.sqrt(openness, dtype=np.float32)
        mean = residuals.mean(axis=1)
        # A wide peak catches more variants. The second argument gets the finer cut.
        bins = peak_bins(peaks.lengths, mean)
        residuals -= mean[:, None]
        # So does a crowded region, and groups differ in how many of their peaks lie in those.
        places = peaks.offsets()[0] + peaks.centres
        first, last = (
            np.searchsorted(np.sort(places), places + side * _AROUND) for side in (-1, 1)
        )
        crowding = np.log(last - first).T
        crowding -= crowding.mean(axis=0)
        covariates = np.column_stack([np.ones(len(peaks)), crowding, crowding**2])
        spread = np.zeros((bins.max() + 1, residuals.shape[1]))
        for number, rows in pd.Series(bins).groupby(bins).indices.items():
            fit = np.linalg.lstsq(covariates[rows], residuals[rows], rcond=1e-6)[0]
            residuals[rows] -= covariates[rows] @ fit
            spread[number] = residuals[rows].std(axis=0)
        spread[spread < _ROUNDING] = 0

        # Pairs count as they do in the variance of linked variants: by their spread, and by their
        # widths. Each lag stands for those up to the next.
        widths = (peaks.lengths / peaks.lengths.mean()).astype(np.float32)
        usual = spread.astype(np.float32)[bins]
        sums, most = np.zeros((2, len(_DISTANCES) + 1, residuals.shape[1]))
        for lag in _LAGS[len(peaks) > _LAGS]:
            apart = np.searchsorted(_DISTANCES, np.abs(places[lag:] - places[:-lag]))
            counts = widths[lag:] * widths[:-lag] * np.float32(lag)
            classes = csr_array((counts, (apart, np.arange(len(apart)))), (len(sums), len(apart)))
            sums += classes @ (residuals[lag:] * residuals[:-lag])
            most += classes @ (usual[lag:] * usual[:-lag])
        correlation = (sums / np.where(most > 0, most, 1)).clip(0, 1)
        correlation[-1] = 0
        return cls(peaks, bins, residuals, spread, correlation)

    def test(self, weights: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Each group's z and one-sided p, for a weight on each peak.

        A few heavy peaks with skewed values make z far from normal, so p comes from drawing each
        peak anew from its bin. Linked variants lie in neighbouring peaks, which open together
        where drawn ones do not, so z is first shrunk by the variance that this adds.
        """
        held = np.flatnonzero(weights)
        weights, z, p = weights[held], *np.repeat([[0.0], [1.0]], self.spread.shape[1], axis=1)
        parts = weights[:, None] * self.spread[self.bins[held]]
        variance = (parts**2).sum(axis=0)
        if not (varies := variance > 0).any():
            return z, p
        linked = variance + self._covariance(held, parts)
        z[varies] = (weights @ self.residuals[held])[varies] / np.sqrt(linked[varies])
        drawn = self._draws(held, weights, seed)[:, varies] / np.sqrt(variance[varies])
        reached = (drawn >= z[varies] - 1e-5).sum(axis=0)
        # Past the last draw, a curve of the same skew.
        drawn -= drawn.mean(axis=0)
        slant = (drawn**3).mean(axis=0) / drawn.std(axis=0).clip(_ROUNDING) ** 3
        beyond = _skewed_tail(z[varies], slant)
        alone = np.minimum((reached + 1) / (DRAWS + 1), np.where(reached, 1, beyond))
        # Peaks that move as one are fewer, and so their sum is more skewed.
        added = _skewed_tail(z[varies], slant * np.sqrt(linked[varies] / variance[varies])) - beyond
        p[varies] = np.minimum(alone + added.clip(0), 1)
        return z, p

    def _covariance(self, held: Indices, parts: np.ndarray) -> np.ndarray:
        peaks = self.peaks[held]
        places, total = peaks.offsets()[0] + peaks.centres, np.zeros(parts.shape[1])
        for lag in range(1, len(held)):
            apart = np.abs(places[lag:] - places[:-lag])
            if not len(near := np.flatnonzero(apart <= _LINKED_WITHIN)):
                break
            correlation = self.correlation[np.searchsorted(_DISTANCES, apart[near])]
            total += 2 * (parts[near] * parts[near + lag] * correlation).sum(axis=0)
        return total

    @cached_property
    def _by_bin(self) -> tuple[NDArray[np.float32], Indices]:
        """The residuals in the order of their bins, and the bins' sizes."""
        return self.residuals[np.argsort(self.bins, kind="stable")], np.bincount(self.bins)

    def _draws(self, held: Indices, weights: np.ndarray, seed: int) -> np.ndarray:
        """Draws x groups: the weighted sum of the residuals of matched peaks."""
        bins, weights = self.bins[held], weights.astype(np.float32)
        residuals, sizes = self._by_bin
        first, random, sums = (np.cumsum(sizes) - sizes)[bins], np.random.default_rng(seed), []
        for part in batches(DRAWS, max(_PEAKS_PER_BATCH // len(held), 1)):
            count = part.stop - part.start
            peaks = first + (random.random((count, len(held))) * sizes[bins]).astype(np.int64)
            rows = np.tile(weights, count), peaks.ravel(), np.arange(count + 1) * len(held)
            sums.append(csr_array(rows, (count, len(residuals))) @ residuals)
        return np.concatenate(sums, dtype=np.float64)


def _skewed_tail(z: np.ndarray, skew: np.ndarray) -> np.ndarray:
    """The upper tail of Pearson's type III: a gamma of mean 0, variance 1 and this skew."""
    shape = 4 / skew.clip(1e-3) ** 2
    return gammaincc(shape, np.maximum(shape + z * np.sqrt(shape), 0))
