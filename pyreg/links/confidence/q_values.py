"""False discovery rates from counts of real and decoy statistics.

A *test* is one group's `q`, or `q_any`, or `q_diff`. Its links are compared with decoys within a
*stratum*: a band of distances for positive evidence, and one for all negative evidence. A *slot*
names a test, a stratum and a level of the statistic, so batches need only hand over counts.
"""

import numpy as np
from scipy.special import chdtrc

BAND_EDGES = np.array([4_000, 10_000, 25_000, 60_000, 150_000])
BANDS = len(BAND_EDGES) + 1
_NEGATIVE = BANDS
_STRATA = BANDS + 1
_LEVELS = 1024
_LEVELS_PER_LOG = 250

# The slot of a link whose q is 1.
NO_EVIDENCE = -1


def slots(test: np.ndarray | int, band: np.ndarray, statistic: np.ndarray) -> np.ndarray:
    stratum = np.where(statistic < 0, _NEGATIVE, band)
    level = np.minimum(np.log1p(np.abs(statistic)) * _LEVELS_PER_LOG, _LEVELS - 1)
    return (test * _STRATA + stratum) * _LEVELS + level.astype(np.int64)


def count_slots(found: np.ndarray, groups: int) -> np.ndarray:
    """Tests x strata x levels."""
    counts = np.bincount(found[found != NO_EVIDENCE], minlength=(groups + 2) * _STRATA * _LEVELS)
    return counts.reshape(groups + 2, _STRATA, _LEVELS)


def q_by_slot(
    links: np.ndarray,
    decoys: np.ndarray,
    pairs_per_band: np.ndarray,
    decoys_per_band: np.ndarray,
    distinct_decoys: float,
) -> np.ndarray:
    """The q of every slot, NO_EVIDENCE included.

    `links` and `decoys` are the `count_slots` of those that were, or would have been, reported.
    The counts per band are of all pairs and all decoys drawn, out of `distinct_decoys` possible.
    """
    pairs = np.append(pairs_per_band, pairs_per_band.sum())[:, None]
    drawn = np.append(decoys_per_band, decoys_per_band.sum())[:, None]
    pairs_per_decoy = pairs / np.maximum(drawn, 1)
    one_more_decoy = np.maximum(pairs_per_decoy, pairs / distinct_decoys)
    links, decoys = _at_least(links), _at_least(decoys)

    false = decoys * pairs_per_decoy
    # Decoys have no link at all. Links that all groups share also differ by chance; their number
    # is at most that of all links, which is what q_any finds beyond its decoys.
    linked = np.maximum(links[-2] - false[-2], 0).max(axis=1, keepdims=True)
    deviance = np.expm1(np.arange(_LEVELS) / _LEVELS_PER_LOG) ** 2
    false[-1] += (linked + linked[_NEGATIVE]) * chdtrc(max(len(links) - 3, 1), deviance)
    rate = _false_share(false + one_more_decoy, links)

    # Above the best decoy of every band there is nothing to keep the bands apart for.
    unmatched = decoys[:, :BANDS].sum(axis=1, keepdims=True) == 0
    pooled_false = false[:, :BANDS].sum(axis=1, keepdims=True) + one_more_decoy[_NEGATIVE]
    pooled_links = links[:, :BANDS].sum(axis=1, keepdims=True)
    pooled = np.where(unmatched, _false_share(pooled_false, pooled_links), 1)
    rate[:, :BANDS] = np.minimum(rate[:, :BANDS], pooled)

    return np.append(np.minimum.accumulate(np.minimum(rate, 1), axis=2), 1.0)


def _false_share(expected_false: np.ndarray, links: np.ndarray) -> np.ndarray:
    """With one standard deviation added to the false links.

    A run has dozens of strata, and those that pass a few links are the ones where chance gave more
    false links than expected.
    """
    return (expected_false + np.sqrt(expected_false)) / np.maximum(links, 1e-9)


def _at_least(counts: np.ndarray) -> np.ndarray:
    return np.cumsum(counts[..., ::-1], axis=-1)[..., ::-1]
