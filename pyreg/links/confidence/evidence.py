"""Cell-level evidence for a batch's links, and for decoys that are selected as the links were.

A pair is reported only if its covariance beats the penalties, which favours accessible pairs and
large statistics. So decoys count only if they pass the same screen, and a link that the fit
reports without passing it has no decoys to be compared with, and gets a q of 1.
"""

from collections.abc import Iterable

import numpy as np

from pyreg._native.covariance import Panel, covariances, evidence
from pyreg.links.confidence.q_values import BAND_EDGES, BANDS, NO_EVIDENCE, count_slots, slots
from pyreg.links.fit.groups import Group
from pyreg.links.fit.model import Model
from pyreg.links.fit.windows import distances
from pyreg.model.intervals import Intervals

# A match for each peak of a batch: where it lies, and its counts in every group.
DecoyPeaks = tuple[Intervals, list[Group]]


class Tests:
    """The pairs that a batch owns. Arrays are groups x pairs."""

    def __init__(
        self,
        groups: list[Group],
        panels: list[Panel],
        places: Intervals,
        left: np.ndarray,
        right: np.ndarray,
        pair_covariances: np.ndarray,
        model: Model,
    ) -> None:
        self.panels, self.places, self.model = panels, places, model
        self.left, self.right = left, right
        self.testable = np.flatnonzero([group.testable for group in groups])
        self.log_depths = [np.log(group.depth) for group in groups if group.testable]
        apart = distances(places, left, places, right)
        self.band = np.searchsorted(BAND_EDGES, apart)
        self.threshold = model.l1[0] * model.distance_penalty(apart)
        # Metacell covariances are not worked out for decoys, so under a preset every one counts.
        self.screened = not model.preset.on_metacells
        self.squared = self._squared_gradient(pair_covariances)
        # What one group's squared gradient must exceed, given the other groups' real ones.
        self.needed = np.maximum(model.l2**2 - (self.squared.sum(axis=0) - self.squared), 0)

    def _squared_gradient(self, scaled_covariances: np.ndarray) -> np.ndarray:
        """At zero, beyond the l1 penalty. l2² is set against its sum over the groups."""
        gradient = np.abs(scaled_covariances)
        gradient *= self.model.weights[:, None]
        gradient -= self.threshold
        return np.square(np.maximum(gradient, 0, out=gradient), out=gradient)

    def _statistics(self, first: list[Panel], second: list[Panel], pairs: np.ndarray) -> np.ndarray:
        """Pairs x (testable groups, any, difference)."""
        first, second = ([side[k] for k in self.testable] for side in (first, second))
        return evidence(first, second, self.left[pairs], self.right[pairs], self.log_depths)

    def of_links(
        self, pair: np.ndarray, group: np.ndarray, score: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The slots (links x q, q_any, q_diff) of the reported links, and their counts."""
        tests = len(self.testable)
        pairs, row = np.unique(pair, return_inverse=True)
        statistics = self._statistics(self.panels, self.panels, pairs)

        test = np.minimum(np.searchsorted(self.testable, group), tests - 1)
        z = statistics[row, test]
        supported = (self.testable[test] == group) & (z * score > 0)
        joint = slots(np.array([tests, tests + 1]), self.band[pairs, None], statistics[:, tests:])
        if self.screened:
            supported &= self.squared[group, pair] > self.needed[group, pair]
            joint[self.squared[:, pairs].sum(axis=0) <= self.model.l2**2] = NO_EVIDENCE
        own = np.where(supported, slots(test, self.band[pair], z), NO_EVIDENCE)
        return np.column_stack([own, joint[row]]), count_slots(np.append(own, joint), tests)

    def of_decoys(self, decoy_peaks: Iterable[DecoyPeaks]) -> tuple[np.ndarray, np.ndarray]:
        """The counts of decoy slots, and the number of decoys drawn in each band.

        Each pair gives two decoys per set of matches: either peak may be the one replaced.
        """
        counts = count_slots(np.empty(0, np.int64), len(self.testable))
        drawn = np.zeros(BANDS, np.int64)
        for places, groups in decoy_peaks:
            panels = [group.panel() for group in groups]
            for first, second, apart in [
                (self.panels, panels, distances(self.places, self.left, places, self.right)),
                (panels, self.panels, distances(places, self.left, self.places, self.right)),
            ]:
                far = apart > self.model.window
                drawn += np.bincount(self.band[far], minlength=BANDS)
                counts += self._count_decoys(first, second, far)
        return counts, drawn

    def _count_decoys(self, first: list[Panel], second: list[Panel], far: np.ndarray) -> np.ndarray:
        tests = len(self.testable)
        passes = np.ones((tests + 2, len(far)), bool)
        if self.screened:
            scaled = self.model.scale * covariances(first, second, self.left, self.right)
            squared = self._squared_gradient(scaled)
            # For one group's q the other groups stay real: a link there helps a null pair in.
            passes[:tests] = (squared > self.needed)[self.testable]
            passes[tests:] = squared.sum(axis=0) > self.model.l2**2
        pairs = np.flatnonzero(far & passes.any(axis=0))
        statistics = self._statistics(first, second, pairs)
        test, row = np.nonzero(passes[:, pairs])
        return count_slots(slots(test, self.band[pairs[row]], statistics[row, test]), tests)
