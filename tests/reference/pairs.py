"""The peak-gene kernel and correlation on dense matrices."""

import numpy as np


def dots(first, last, peaks, peak_rows, gene_rows):
    """With rows over the cells, and binary peaks, these are also the kernel's `open_sums`."""
    pairs = [(g, place) for g in range(len(first)) for place in range(first[g], last[g])]
    return np.array([[peak_rows[own[p]] @ gene_rows[g] for g, p in pairs] for own in peaks])


def partial_correlation(x, y, columns):
    left = [v - columns @ np.linalg.lstsq(columns, v, rcond=None)[0] for v in (x, y)]
    return np.corrcoef(*left)[0, 1]
