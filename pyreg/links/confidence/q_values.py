"""False discovery rates of pairs, from counts of real and decoy statistics.

There are two *tests* of a pair: for a link in any group, and for a difference between groups. Links
are compared with decoys within a *stratum*: a band of distances for positive evidence, and one for
all negative evidence. A *slot* names a test, a stratum and a level of the statistic, so batches
need only hand over counts.
"""

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import chdtrc

BAND_EDGES = np.array([4_000, 10_000, 25_000, 60_000, 150_000])
BANDS = len(BAND_EDGES) + 1
_NEGATIVE = BANDS
_LEVELS = 1024
_SHAPE = 2, BANDS + 1, _LEVELS
_LEVELS_PER_LOG = 250

# The slot of a link whose q is 1.
NO_EVIDENCE = -1


def slots(band: np.ndarray, statistics: np.ndarray) -> np.ndarray:
    """Pairs x tests, as `statistics` is."""
    stratum = np.where(statistics < 0, _NEGATIVE, band[:, None])
    level = np.minimum(np.log1p(np.abs(statistics)) * _LEVELS_PER_LOG, _LEVELS - 1)
    return np.ravel_multi_index((np.arange(2), stratum, level.astype(np.int64)), _SHAPE)


def count_slots(found: np.ndarray) -> np.ndarray:
    """Tests x strata x levels."""
    return np.bincount(found[found != NO_EVIDENCE], minlength=np.prod(_SHAPE)).reshape(_SHAPE)


def rates_by_slot(
    links: np.ndarray,
    decoys: np.ndarray,
    pairs_per_band: np.ndarray,
    decoys_per_band: np.ndarray,
    distinct_decoys: float,
    groups: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The q of every slot, and the first test's local rate: the chance that a pair there is false.

    `links` and `decoys` are the `count_slots` of those that were, or would have been, reported.
    The counts per band are of all pairs and all decoys drawn, out of `distinct_decoys` possible.
    Both results end with NO_EVIDENCE.
    """
    pairs = np.append(pairs_per_band, pairs_per_band.sum())[:, None]
    drawn = np.append(decoys_per_band, decoys_per_band.sum())[:, None]
    pairs_per_decoy = pairs / np.maximum(drawn, 1)
    one_more_decoy = np.maximum(pairs_per_decoy, pairs / distinct_decoys)
    each = zip(links[0], decoys[0] * pairs_per_decoy, one_more_decoy[:, 0], strict=True)
    local = np.append([_local_rates(*stratum) for stratum in each], 1.0)
    links, decoys = _at_least(links), _at_least(decoys)

    false = decoys * pairs_per_decoy
    # Decoys have no link at all. Links that all groups share also differ by chance; their number
    # is at most that of all links, which is what q_any finds beyond its decoys.
    linked = np.maximum(links[0] - false[0], 0).max(axis=1, keepdims=True)
    deviance = np.expm1(np.arange(_LEVELS) / _LEVELS_PER_LOG) ** 2
    false[1] += (linked + linked[_NEGATIVE]) * chdtrc(max(groups - 1, 1), deviance)
    rate = false_share(false + one_more_decoy, links)

    # Above the best decoy of every band there is nothing to keep the bands apart for.
    unmatched = decoys[:, :BANDS].sum(axis=1, keepdims=True) == 0
    pooled_false = false[:, :BANDS].sum(axis=1, keepdims=True) + one_more_decoy[_NEGATIVE]
    pooled_links = links[:, :BANDS].sum(axis=1, keepdims=True)
    pooled = np.where(unmatched, false_share(pooled_false, pooled_links), 1)
    rate[:, :BANDS] = np.minimum(rate[:, :BANDS], pooled)

    return np.append(np.minimum.accumulate(np.minimum(rate, 1), axis=2), 1.0), local


def _local_rates(links: np.ndarray, false: np.ndarray, one_more: float) -> np.ndarray:
    """False links over links, with levels pooled until it never rises from one to the next."""
    rates = np.ones(_LEVELS)
    if len(levels := np.flatnonzero(links[1:]) + 1):  # at level 0 the statistic is nil
        expected = np.add.reduceat(false, levels)
        expected[-1] += one_more
        fit = isotonic_regression(expected / links[levels], weights=links[levels], increasing=False)
        pooled = np.repeat(fit.weights, np.diff(fit.blocks))
        share = false_share(fit.x * pooled, pooled, margin=0.5)
        rates[levels] = np.minimum(np.maximum.accumulate(share[::-1])[::-1], 1)
    return rates


def false_share(expected_false: np.ndarray, links: np.ndarray, margin: float = 1) -> np.ndarray:
    """With `margin` standard deviations added to the false links.

    A run has dozens of strata, and those that pass a few links are the ones where chance gave more
    false links than expected.
    """
    return (expected_false + margin * np.sqrt(expected_false)) / np.maximum(links, 1e-9)


def _at_least(counts: np.ndarray) -> np.ndarray:
    return np.cumsum(counts[..., ::-1], axis=-1)[..., ::-1]
