"""Approximate fine-mapping of summary statistics, with one causal variant to a locus."""

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import ndtri_exp

from pyreg.model.intervals import Intervals

# Only a sum for each tile is held, so memory is bounded by the genome and not by the file.
_TILE, _TILES_TO_A_SIDE = 10_000, 50
# Wakefield's W / (W + V), for a prior variance of 50 squared standard errors: it needs no units.
_SHRINKAGE = 50 / 51
# A variant whose p is this many times a lead's has a Bayes factor about as many times smaller.
_NEGLIGIBLE = 2000
_UNDERFLOW = 324  # -log10 of a p that was written as 0


def has_statistics(batch: pa.Table) -> bool:
    return "mlog10p" in batch.column_names or {"beta", "se"} <= set(batch.column_names)


def log_bayes_factors(batch: pa.Table) -> np.ndarray:
    """Up to a constant; NaN for a row without a result."""
    mlog10p, beta, se = (
        batch[name].to_numpy() if name in batch.column_names else np.full(len(batch), np.nan)
        for name in ("mlog10p", "beta", "se")
    )
    ratio = np.abs(beta) / np.where(se > 0, se, np.nan)
    factors = _of_p(np.where(np.isinf(mlog10p), _UNDERFLOW, mlog10p))
    return np.where(np.isfinite(mlog10p), factors, np.fmax(factors, _SHRINKAGE * ratio**2 / 2))


def _of_p(mlog10p: np.ndarray | float) -> np.ndarray:
    return _SHRINKAGE * ndtri_exp(-np.log(10) * mlog10p - np.log(2)) ** 2 / 2


class Loci:
    """Gathers the Bayes factors of variants, in any order. A locus's lead has p <= `lead_p`."""

    def __init__(self, lead_p: float) -> None:
        self._lead = _of_p(-np.log10(lead_p)) - 1e-9
        self.least = _of_p(-np.log10(min(lead_p * _NEGLIGIBLE, 1)))
        self._tiles: list[pd.DataFrame] = []

    def add(self, variants: Intervals, factors: np.ndarray) -> None:
        index = pd.MultiIndex.from_arrays([variants.chrom.astype(str), variants.start // _TILE])
        self._tiles.append(_pooled(pd.DataFrame({"best": factors, "sum": 1.0}, index)))
        if sum(map(len, self._tiles[1:])) > len(self._tiles[0]):
            self._tiles = [_pooled(pd.concat(self._tiles))]

    def probabilities(self, variants: Intervals, factors: np.ndarray) -> tuple[np.ndarray, int]:
        """Those of some of the variants that were added, 0 outside loci; and the count of loci."""
        tiles = _pooled(pd.concat(self._tiles))
        line = (tiles.index.codes[0].astype(np.int64) << 32) + tiles.index.get_level_values(1)
        best, sums = tiles["best"].to_numpy(), tiles["sum"].to_numpy()
        first = np.searchsorted(line, line - _TILES_TO_A_SIDE)
        last = np.searchsorted(line, line + _TILES_TO_A_SIDE, side="right")
        totals, count = np.full(len(tiles), np.inf), 0
        for lead in np.argsort(-best, kind="stable")[: (best >= self._lead).sum()]:
            if np.isinf(totals[lead]):
                own = first[lead] + np.flatnonzero(np.isinf(totals[first[lead] : last[lead]]))
                totals[own] = best[lead] + np.log(sums[own] @ np.exp(best[own] - best[lead]))
                count += 1
        index = pd.MultiIndex.from_arrays([variants.chrom.astype(str), variants.start // _TILE])
        return np.exp(factors - totals[tiles.index.get_indexer(index)]), count


def _pooled(tiles: pd.DataFrame) -> pd.DataFrame:
    """A sorted row per tile. `sum` is of the Bayes factors, in units of the `best`."""
    scale = np.exp(tiles["best"] - tiles.groupby(level=[0, 1])["best"].transform("max"))
    rescaled = tiles.assign(sum=tiles["sum"].to_numpy() * scale.to_numpy())
    return rescaled.groupby(level=[0, 1]).agg({"best": "max", "sum": "sum"})
