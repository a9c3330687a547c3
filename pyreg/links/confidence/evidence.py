"""Cell-level evidence for a batch's links, and for decoys that are selected as the links were.

A pair is reported only if its covariance beats the penalties, which favours accessible pairs and
large statistics. So decoys count only if they pass the same screen, and a link that the fit
reports without passing it has no decoys to be compared with, and gets a q of 1.
"""

import numpy as np

from pyreg._native.covariance import Panel, evidence, squared_gradients
from pyreg.io.store.checkpoints import Piece
from pyreg.links.confidence.q_values import BAND_EDGES, BANDS, NO_EVIDENCE, count_slots, slots
from pyreg.links.fit.groups import Group
from pyreg.links.fit.model import Model
from pyreg.links.fit.windows import distances
from pyreg.model.intervals import Intervals


class Tests:
    """The pairs that a batch owns. `panels` and `places` also have the matches of its peaks."""

    def __init__(
        self,
        groups: list[Group],
        panels: list[Panel],
        places: Intervals,
        left: np.ndarray,
        right: np.ndarray,
        model: Model,
    ) -> None:
        self.panels, self.places, self.model = panels, places, model
        self.left, self.right = left, right
        self.testable = np.flatnonzero([group.testable for group in groups])
        # The product for two peaks is the root of the cells expected to have both open.
        reaches = [np.sqrt(group.open_cells() / group.cells**0.5) for group in groups]
        self.reach = np.column_stack(reaches)[:, self.testable].astype(np.float32)
        self.log_depths = [np.log(group.depth) for group in groups if group.testable]
        apart = distances(places, left, places, right)
        self.band = np.searchsorted(BAND_EDGES, apart)
        self.threshold = model.l1[0] * model.distance_penalty(apart)

    def _enters_fit(self, left: np.ndarray, right: np.ndarray, threshold: np.ndarray) -> np.ndarray:
        """Whether the gradient at zero, beyond the l1 penalty, is longer than l2."""
        weights = (self.model.scale * self.model.weights).tolist()
        squares = squared_gradients(self.panels, self.panels, left, right, weights, threshold)
        return squares > self.model.l2**2

    def _statistics(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Pairs x (testable groups, any, difference)."""
        panels = [self.panels[k] for k in self.testable]
        return evidence(panels, panels, left, right, self.log_depths)

    def of_links(self, pair: np.ndarray, group: np.ndarray, score: np.ndarray) -> Piece:
        """The evidence for the reported rows. A `pair` of -1 is not tested.

        `pair` and `supported` are by row, and the others by tested pair. `z` is pairs x testable
        groups, turned so that the pair's stronger sign is positive.
        """
        tested = pair >= 0
        pairs, row = np.unique(pair[tested], return_inverse=True)
        left, right = self.left[pairs], self.right[pairs]
        statistics = self._statistics(left, right)
        found = slots(self.band[pairs], statistics[:, -2:])
        if not self.model.preset.on_metacells:
            found[~self._enters_fit(left, right, self.threshold[pairs])] = NO_EVIDENCE
        sign = np.sign(statistics[:, -2])
        z = statistics[:, :-2] * sign[:, None]

        column = np.minimum(np.searchsorted(self.testable, group[tested]), len(self.testable) - 1)
        supported, number = np.zeros(len(pair), bool), np.full(len(pair), -1, np.int32)
        supported[tested] = (z[row, column] > 0) & (sign[row] * score[tested] > 0)
        number[tested] = row
        return {
            "pair": number,
            "supported": supported,
            "slots": found.astype(np.int32),
            "uneven": statistics[:, -1] > 0,
            "z": z.astype(np.float32),
            "reach": self.reach[left] * self.reach[right],
            "link_counts": count_slots(found),
        }

    def of_decoys(self, matches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The counts of decoy slots, and the number of decoys drawn in each band.

        Each pair gives two decoys per set of matches: either peak may be the one replaced.
        """
        replaced, kept = np.append(self.right, self.left), np.append(self.left, self.right)
        order = replaced.argsort(kind="stable")  # a peak's pairs are then counted together
        replaced, kept = replaced[order], kept[order]
        band, threshold = np.tile(self.band, 2)[order], np.tile(self.threshold, 2)[order]
        counts = count_slots(np.empty(0, np.int64))
        drawn = len(matches) * np.bincount(band, minlength=BANDS)
        for matched in matches:
            match = matched[replaced]
            counted = distances(self.places, match, self.places, kept) > self.model.window
            drawn -= np.bincount(band[~counted], minlength=BANDS)
            # Metacell covariances are not worked out for decoys: under a preset every one counts.
            if not self.model.preset.on_metacells:
                counted &= self._enters_fit(match, kept, threshold)
            at = np.flatnonzero(counted)
            counts += count_slots(slots(band[at], self._statistics(match[at], kept[at])[:, -2:]))
        return counts, drawn
