"""The tests of whether a gene's promoter is more linked in one group than in the others."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd
from scipy.special import betainc, chdtri

from pyreg.core.stats import benjamini_hochberg


def excess_q(counts: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """Genes x groups: the q of a group's having more than its share of a promoter's links.

    `counts` are of all its links, confident or not, since those that pass a q follow the group's
    size. The q is missing except where `tested`: where the group has a selected link there.
    """
    q = np.full(counts.shape, np.nan)
    share, totals = counts.sum(axis=0) / max(counts.sum(), 1), counts.sum(axis=1)
    if np.count_nonzero(share) < 2:
        return q
    gene, group = np.nonzero(tested & (counts > 0))
    # The link that got the gene tested is no evidence of an excess.
    own, others = counts[gene, group] - 1, totals[gene] - counts[gene, group]
    dispersion = _dispersion(counts[totals > 0][:, share > 0], share[share > 0])
    tail = betainc(np.maximum(own, 1) / dispersion, others / dispersion + 1, share[group])
    q[gene, group] = benjamini_hochberg(np.where(own > 0, tail, 1))
    return q


def gene_level_q(links: Callable[[], Iterable[pd.DataFrame]], shape: tuple[int, int]) -> np.ndarray:
    """Genes x groups: the false share among the genes that have a link with as good a q_diff.

    True links gather at a gene, whereas each false one brings a gene of its own. `links` gives
    batches of `gene group q_diff`, and is called twice.
    """
    q = np.full(shape, np.nan)
    for batch in links():
        np.fmin.at(q, (batch["gene"], batch["group"]), batch["q_diff"].to_numpy())
    # Between one gene's best link and the next one's the share only grows.
    tested = ~np.isnan(q)
    limits, level, called = np.unique(q[tested], return_inverse=True, return_counts=True)
    passing = np.zeros(len(limits), np.int64)
    for batch in links():
        passing += np.searchsorted(np.sort(batch["q_diff"]), limits, side="right")
    shares = limits * passing / np.cumsum(called)
    q[tested] = np.minimum.accumulate(shares[::-1])[::-1][level]
    return np.minimum(q, 1)


def _dispersion(counts: np.ndarray, share: np.ndarray) -> float:
    """How much more than binomially the typical gene varies: a promoter's links come in hubs."""
    expected = np.outer(counts.sum(axis=1), share)
    pearson = ((counts - expected) ** 2 / expected).sum(axis=1)
    return max(float(np.median(pearson) / chdtri(len(share) - 1, 0.5)), 1)
