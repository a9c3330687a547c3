"""Scoring TF-gene pairs (eq. 1), and choosing the edges."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pyreg.core.parallel import batches, ordered_map

CONTROL_PERCENTILE = 99

_GENES_PER_BATCH = 512


def trans_regulation(
    weights: sparse.csr_array,
    binding: NDArray[np.float32],
    correlation: NDArray[np.float32] | None,
    tf_factor: NDArray[np.float64],
    level: NDArray[np.float64],
    threads: int | None,
) -> NDArray[np.float32]:
    """Genes x TFs: (sum_k B_ik RE_k I_kj) * 2^|R_ij| * sqrt(TFA_i * TG_j)."""
    scores = np.empty((len(level), len(tf_factor)), np.float32)

    def score(rows: slice) -> None:
        block = weights[rows].astype(np.float32) @ binding
        block *= np.sqrt(np.outer(level[rows], tf_factor))
        scores[rows] = block if correlation is None else block * np.exp2(np.abs(correlation[rows]))

    for _ in ordered_map(score, batches(len(level), _GENES_PER_BATCH), threads=threads):
        pass
    return scores


def choose_edges(
    scores: NDArray[np.float32], top: float, controls: NDArray[np.float32] | None
) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """Flat positions of the kept scores, and the share of controls (or pairs) above each."""
    reference = np.sort(scores[scores > 0] if controls is None else controls)
    if not len(reference):
        return np.zeros(0, np.int64), np.zeros(0, np.float32)
    if controls is None:
        kept = np.flatnonzero(
            scores >= reference[-max(math.ceil(round(top * len(reference), 6)), 1)]
        )
    else:
        kept = np.flatnonzero(scores > np.percentile(reference, CONTROL_PERCENTILE))
    kept = kept[np.argsort(-scores.ravel()[kept], kind="stable")]
    higher = len(reference) - np.searchsorted(reference, scores.ravel()[kept], side="right")
    return kept, (higher / len(reference)).astype(np.float32)
