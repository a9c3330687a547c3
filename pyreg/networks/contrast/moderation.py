"""Variances from few replicates, steadied by those of all features (Smyth 2004)."""

from typing import Any

import numpy as np
from scipy.special import digamma, polygamma

# The prior's degrees of freedom that are tried. The limit guards against heavier tails than its.
_PRIOR_DF = np.geomspace(0.5, 20, 100)


def moderated(variance: np.ndarray, df: Any) -> tuple[np.ndarray, Any]:
    """The posterior variances and their degrees of freedom."""
    df = np.broadcast_to(df, variance.shape)
    known = (df > 0) & (variance > 0)
    if known.sum() < 2:
        return variance, np.maximum(df, 1)
    halves, which = np.unique(df[known] / 2, return_inverse=True)
    logs = np.log(np.maximum(variance[known], 1e-3 * np.median(variance[known])))
    logs -= (digamma(halves) - np.log(halves))[which]
    excess = logs.var(ddof=1) - polygamma(1, halves)[which].mean()
    prior_df = _PRIOR_DF[np.abs(polygamma(1, _PRIOR_DF / 2) - excess).argmin()]
    prior_df = min(prior_df, df[known].sum())
    prior = np.exp(logs.mean() + digamma(prior_df / 2) - np.log(prior_df / 2))
    return (prior_df * prior + df * variance) / (prior_df + df), prior_df + df
