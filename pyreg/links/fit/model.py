"""One window's problem: its covariances, penalties and scores."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pyreg._native import covariance
from pyreg.core.parallel import batches, ordered_map
from pyreg.core.thresholds import LONGEST_FRAGMENT
from pyreg.links.fit.groups import Group
from pyreg.links.fit.presets import Preset
from pyreg.links.fit.solver import joint_graphical_lasso
from pyreg.links.fit.windows import Band
from pyreg.model.intervals import Intervals
from pyreg.options.links import Coaccess

RIDGE = 1e-4
_PEAKS_PER_PANEL = 1_000


@dataclass(frozen=True)
class Model:
    """All that a window's fit needs besides its counts."""

    preset: Preset
    window: int
    exponent: float
    least_gap: int  # one fragment may count in two peaks that lie closer than this
    weights: np.ndarray  # of each group's likelihood
    scale: float  # the factor on all covariances
    l1: np.ndarray  # for each group; the same for all in a joint fit
    l2: float
    through_states: bool = False  # the score is the covariation through cell states, with no fit

    def distance_penalty(self, distances: np.ndarray) -> np.ndarray:
        return 1 - np.maximum(distances / 1000, 1) ** -self.exponent

    def resolved(self, places: Intervals, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Whether each pair, `left` before `right` on one contig, is evidence of its own."""
        return places.start[right] >= places.end[left] + self.least_gap

    def scores(self, covariances: np.ndarray, penalty: np.ndarray) -> tuple[np.ndarray, ...]:
        """The group, left peak, right peak and value of each score that is not zero."""
        if self.preset.joint:
            fit = joint_graphical_lasso(covariances, self.l1[0] * penalty, self.l2, self.weights)
            matrices, sign = fit.precisions, -1
        else:
            precisions = [
                joint_graphical_lasso(own[None], l1 * penalty, 0.0).precisions[0]
                for own, l1 in zip(covariances, self.l1, strict=True)
            ]
            matrices, sign = np.linalg.inv(precisions), 1
        size = len(penalty)
        found = np.flatnonzero((matrices != 0) & ~np.tri(size, dtype=bool))
        first, right = np.divmod(found, size)
        group, left = np.divmod(first, size)
        inverse_spread = 1 / np.sqrt(matrices.diagonal(axis1=1, axis2=2))
        values = matrices.take(found) * inverse_spread.take(first) * inverse_spread[group, right]
        return group, left, right, sign * values


def make_model(groups: list[Group], preset: Preset, scale: float, options: Coaccess) -> Model:
    """With the user's penalties, or else none until it is calibrated."""
    if not preset.on_metacells:
        weights = np.sqrt([group.cells for group in groups])
    else:
        counts = [group.metacells.shape[0] for group in groups if group.metacells is not None]
        weights = np.array(counts) if preset.joint else np.ones(len(groups))
    # Counted from fragments, none is in two peaks, which no matrix can promise.
    gap = LONGEST_FRAGMENT if options.peaks is None else 0
    l1, l2 = np.full(len(groups), options.l1 or 0.0), options.l2 or 0.0
    weights = weights / weights.mean()
    states = options.score == "states"
    return Model(preset, options.window, options.exponent, gap, weights, scale, l1, l2, states)


def variance_scale(groups: list[Group], preset: Preset, options: Coaccess) -> float:
    """The factor that makes single cells' mean variance 1."""
    if preset.on_metacells:
        return 1.0
    count = len(groups[0].blocks[0].columns)

    def total(peaks: slice) -> float:
        own = np.arange(peaks.start, peaks.stop)
        return sum(group.take(own).panel(0).summed_variance() for group in groups)

    totals = ordered_map(total, batches(count, _PEAKS_PER_PANEL), threads=options.threads)
    return 1 / max(sum(totals) / (count * len(groups)), 1e-12)


def band_covariances(
    groups: list[Group], panels: list[covariance.Panel], band: Band, model: Model
) -> np.ndarray:
    """Groups x pairs of the band, with the ridge added."""
    if not model.preset.on_metacells:
        values = covariance.covariances(panels, panels, band.left, band.right)
        values *= model.scale
    else:
        values = np.array([_among_metacells(group, band, model.preset) for group in groups])
    values[:, band.diagonal] += RIDGE
    return values


def state_correlations(
    groups: list[Group], band: Band, residual: np.ndarray, model: Model
) -> np.ndarray:
    """The part of each pair's correlation that the states took from the `band_covariances`."""
    before = [group.without_states() for group in groups]
    total = band_covariances(before, [group.panel() for group in before], band, model)
    spread = np.sqrt(total[:, band.diagonal])
    return (total - residual) / (spread[:, band.left] * spread[:, band.right])


def _among_metacells(group: Group, band: Band, preset: Preset) -> np.ndarray:
    assert group.metacells is not None
    counts = group.matrix()
    cell_values = np.ones(counts.nnz) if preset.logarithm else counts.data.astype(float)
    by_peak = sparse.csr_array((cell_values, counts.indices, counts.indptr), counts.shape[::-1])
    values = (by_peak @ group.metacells.T).toarray()
    if preset.logarithm:
        np.log1p(values, out=values)
    values -= values.mean(axis=1, keepdims=True)
    products = np.zeros(len(band))
    for members in band.windows:
        in_window = values[members]
        products[band.square(members)] = in_window @ in_window.T
    return products / (values.shape[1] - (not preset.joint))
