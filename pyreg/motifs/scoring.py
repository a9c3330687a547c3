"""Log-odds scores and thresholds: what makes a site a hit."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from pyreg._native.motif import Scanner, loss_quantile
from pyreg.core.errors import require
from pyreg.core.record import Record
from pyreg.io.reference.motifs import Motifs
from pyreg.options.common import MOTIF_P_VALUE as P_VALUE

BACKGROUND = 0.25
MIN_PROBABILITY = 0.001

_STEP = 1e-3
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Scoring:
    """A library made ready to scan with. Threads may share one."""

    scores: list[NDArray[np.float64]]
    thresholds: NDArray[np.float64]
    scanner: Scanner
    longest: int

    def with_weak_sites(self, motifs: NDArray[np.bool_]) -> "Scoring":
        """The same thresholds, but for these motifs the scanner finds every site from 0 up."""
        least = np.where(motifs, self.thresholds.clip(max=0), self.thresholds)
        return replace(self, scanner=Scanner(self.scores, least.tolist()))


def log_odds(probabilities: NDArray[np.float64]) -> NDArray[np.float64]:
    """HOMER's rule: the rows are not renormalised after the floor is applied."""
    return np.log(np.maximum(probabilities, MIN_PROBABILITY) / BACKGROUND)


def p_value_threshold(scores: NDArray[np.float64], p_value: float) -> float:
    """A score that at most `p_value` of uniformly random sites reach, as low as the grid allows.

    A motif too short for that p-value keeps its best sites. The threshold stays above 0, since a
    site that scores less is likelier under the background than under the motif.
    """
    highest = scores.max(axis=1, keepdims=True)
    best = highest.sum()
    # Losses against the best site are rounded down, which can only overstate a p-value.
    losses = ((highest - scores) / _STEP).astype(np.int64)
    too_common = loss_quantile(losses.tolist(), p_value, int(max(best, 0) / _STEP) + 1)
    return float(max(min(best - too_common * _STEP + _ROUNDING, best - _ROUNDING), _ROUNDING))


def prepare(motifs: Motifs, p_value: float = P_VALUE, record: Record | None = None) -> Scoring:
    """Give every motif a threshold and build the kernel's tables."""
    require(0 < p_value < 1, f"the motif p-value must be between 0 and 1, not {p_value}")
    scoring = _prepare(motifs, p_value)
    if record is not None:
        if derived := int(np.isnan(motifs.thresholds).sum()):
            record.parameters["motif_thresholds"] = {
                "from_p_value": derived,
                "p_value": p_value,
                "background": dict.fromkeys("ACGT", BACKGROUND),
            }
        best = np.array([scores.max(axis=1).sum() for scores in scoring.scores])
        dead = [motifs.names[i] for i in np.flatnonzero(best < scoring.thresholds)]
        record.leave_out("motifs", len(dead), "no site can reach the threshold", dead)
    return scoring


@lru_cache(maxsize=4)  # Motifs are immutable, and callers scan one library many times
def _prepare(motifs: Motifs, p_value: float) -> Scoring:
    scores = [log_odds(matrix) for matrix in motifs.probabilities]
    thresholds = motifs.thresholds.copy()
    for i in np.flatnonzero(np.isnan(thresholds)):
        thresholds[i] = p_value_threshold(scores[i], p_value)
    longest = max(map(len, scores), default=1)
    return Scoring(scores, thresholds, Scanner(scores, thresholds.tolist()), longest)
