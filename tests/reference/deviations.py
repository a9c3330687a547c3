"""The deviations kernel's twin: dense, and a bin at a time."""

import numpy as np


def z_scores(values, weights, bins, expected):
    excess, variance = np.zeros((2, len(values), weights.shape[1]))
    for each in set(bins) - {-1}:
        x, w, e = values[:, bins == each], weights[bins == each], expected[bins == each]
        residuals = x - np.outer(x.sum(axis=1), e / e.sum())
        excess += residuals @ w
        if len(w) > 1:
            variance += np.outer(residuals.var(axis=1, ddof=1), len(w) * w.var(axis=0))
    return np.where(variance > 0, excess, 0) / np.sqrt(np.where(variance > 0, variance, 1))
