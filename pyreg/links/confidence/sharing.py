"""Which groups have a link, given that some group has it: a mixture fitted to the run's own links.

In a group that has the link, z is about its strength times the group's *reach* for that pair, the
root of the number of cells expected to have both peaks open. Elsewhere z is standard normal. A link
is of one group alone, or follows a *pattern*: a chance of being present for each group.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

_STRENGTHS = np.geomspace(0.06, 3, 9)
# How much a link's strength varies between the groups that have it, as a share.
_SPREAD = 0.2
_PATTERNS = 3
_ITERATIONS = 30
_MOST_LOG_RATIO = 60
# A pair is lent in full down to this share of its accessibility where the link is seen.
_OPEN_ENOUGH = 1 / 3
_UNLENT_ODDS = 0.1


@dataclass(frozen=True)
class Sharing:
    """The prior. `alone` and `mixed` together sum to 1."""

    strengths: np.ndarray  # the share of links at each strength
    alone: np.ndarray  # the share that each group has to itself
    mixed: np.ndarray  # the share that follows each pattern
    patterns: np.ndarray  # patterns x groups
    usual_reach: np.ndarray  # of each group, which follows its size and depth

    @classmethod
    def fit(cls, z: np.ndarray, reach: np.ndarray, real: np.ndarray) -> Self:
        """By EM, from pairs x groups and each pair's chance of being a link.

        Every estimate starts from even odds and counts one link for each outcome, so that nothing
        is lent to a group until the links as a whole show that it shares them.
        """
        groups, ratios = z.shape[1], _likelihood_ratios(z, reach)
        prior = cls(
            np.full(len(_STRENGTHS), 1 / len(_STRENGTHS)),
            np.full(groups, 0.5 / groups),
            np.full(_PATTERNS, 0.5 / _PATTERNS),
            _first_patterns(z, reach, real),
            (reach.sum(axis=0) + 1) / (len(reach) + 1),
        )
        for _ in range(_ITERATIONS):
            alone, mixed, present, _ = prior._posterior(ratios)
            alone, mixed = alone * real, mixed * real
            strengths = alone.sum(axis=(0, 2)) + mixed.sum(axis=(0, 2)) + 1 / len(_STRENGTHS)
            own, following = alone.sum(axis=(1, 2)) + 1 / groups, mixed.sum(axis=(1, 2))
            having = np.einsum("csp,cgsp->cg", mixed, present)
            total = own.sum() + following.sum() + 1
            prior = cls(
                strengths / strengths.sum(),
                own / total,
                (following + 1 / _PATTERNS) / total,
                (having + 0.5) / (following[:, None] + 1),
                prior.usual_reach,
            )
        return prior

    def presence(self, z: np.ndarray, reach: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The chance that a group has the link (pairs x groups), and that some group lacks it."""
        ratios = _likelihood_ratios(z, reach)
        alone, mixed, present, some = self._posterior(ratios)
        each = alone.sum(axis=1) + np.einsum("csp,cgsp->gp", mixed, present)
        # `present` is given some group, whose chance must count only once in the product.
        everywhere = present[:, 0] * (present[:, 1:] * some[:, None]).prod(axis=1)
        odds = _UNLENT_ODDS * np.einsum("s,gsp->pg", self.strengths, ratios)
        unlent, lent = np.minimum(odds / (1 + odds), each.T), self._openness(z, reach)
        each = lent * each.T + (1 - lent) * unlent
        return each, 1 - (mixed * everywhere).sum(axis=(0, 1))

    def _openness(self, z: np.ndarray, reach: np.ndarray) -> np.ndarray:
        """How far a link may be lent. A closed peak cannot speak against one, yet has none."""
        own, seen = (reach / self.usual_reach) ** 2, np.maximum(z, 0) ** 2
        needed = _OPEN_ENOUGH * (own * seen).sum(axis=1) / np.maximum(seen.sum(axis=1), 1e-12)
        return np.minimum(own / np.maximum(needed, 1e-12)[:, None], 1) ** 2

    def _posterior(self, ratios: np.ndarray) -> tuple[np.ndarray, ...]:
        """Chances, each x strengths x pairs: of being alone (groups), of each pattern (patterns),
        of presence within it (patterns x groups), and that it gives any link at all (patterns).
        """
        chance = self.patterns[:, :, None, None]
        present = chance * ratios
        either = present + (1 - chance)
        present /= either
        log_mixed = np.log(either).sum(axis=1)
        # Some group has the link, so a pattern's chance of giving none is taken out.
        log_none = np.log1p(-chance).sum(axis=1)
        some = np.maximum(-np.expm1(log_none - log_mixed), 1e-12)
        present /= some[:, None]
        log_mixed += np.log(some / -np.expm1(log_none))
        top = np.maximum(log_mixed.max(axis=(0, 1)), np.log(ratios.max(axis=(0, 1))))
        mixed = np.exp(log_mixed - top) * np.outer(self.mixed, self.strengths)[..., None]
        alone = ratios * np.exp(-top) * np.outer(self.alone, self.strengths)[..., None]
        total = alone.sum(axis=(0, 1)) + mixed.sum(axis=(0, 1))
        return alone / total, mixed / total, present, some


def _likelihood_ratios(z: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Of a link to none: groups x strengths x pairs."""
    z, mean = z.T[:, None].astype(float), reach.T[:, None] * _STRENGTHS[:, None]
    variance = 1 + (_SPREAD * mean) ** 2
    log_ratio = (z**2 - (z - mean) ** 2 / variance - np.log(variance)) / 2
    # A cap over all strengths at once keeps their order.
    log_ratio -= np.maximum(log_ratio.max(axis=1, keepdims=True) - _MOST_LOG_RATIO, 0)
    return np.exp(np.maximum(log_ratio, -_MOST_LOG_RATIO), order="C")


def _first_patterns(z: np.ndarray, reach: np.ndarray, real: np.ndarray) -> np.ndarray:
    """Even odds, and the two sides of the main split among the groups, such as two lineages."""
    fitted = (z * reach).sum(axis=1) / np.maximum((reach**2).sum(axis=1), 1e-12)
    residuals = np.clip(z - fitted[:, None] * reach, -3, 3)
    split = np.linalg.eigh(residuals.T * real @ residuals)[1][:, -1]
    return 0.5 + np.outer([0, 0.3, -0.3], split / np.abs(split).max())
