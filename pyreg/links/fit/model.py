"""One window's problem: its covariances, penalties and scores."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pyreg._native import covariance
from pyreg.core.parallel import batches, ordered_map
from pyreg.links.fit.groups import Group
from pyreg.links.fit.presets import Preset
from pyreg.links.fit.solver import joint_graphical_lasso
from pyreg.links.fit.windows import Band, Batch

RIDGE = 1e-4
_PEAKS_PER_PANEL = 1_000


@dataclass(frozen=True)
class Model:
    """All that a window's fit needs besides its counts.

    Attributes:
        weights: Of each group's likelihood.
        scale: The factor on all covariances.
        l1: For each group; the same for all in a joint fit.
    """

    preset: Preset
    window: int
    exponent: float
    weights: np.ndarray
    scale: float
    l1: np.ndarray
    l2: float

    def distance_penalty(self, distances: np.ndarray) -> np.ndarray:
        return 1 - np.maximum(distances / 1000, 1) ** -self.exponent

    def scores(self, covariances: np.ndarray, penalty: np.ndarray) -> np.ndarray:
        """Groups x peaks x peaks; only the entries off the diagonal have meaning."""
        if self.preset.joint:
            fit = joint_graphical_lasso(covariances, self.l1[0] * penalty, self.l2, self.weights)
            return -_correlations(fit.precisions)
        precisions = [
            joint_graphical_lasso(own[None], l1 * penalty, 0.0).precisions[0]
            for own, l1 in zip(covariances, self.l1, strict=True)
        ]
        return _correlations(np.linalg.inv(precisions))


def unpenalised_model(
    groups: list[Group], preset: Preset, window: int, exponent: float, threads: int | None
) -> Model:
    if preset.most_shared_cells is None:
        weights = np.sqrt([group.cells for group in groups])
        scale = 1 / max(_mean_variance(groups, threads), 1e-12)
    else:
        bags = [group.bags.shape[0] for group in groups if group.bags is not None]
        weights, scale = np.array(bags) if preset.joint else np.ones(len(groups)), 1.0
    no_penalty = np.zeros(len(groups))
    return Model(preset, window, exponent, weights / weights.mean(), scale, no_penalty, 0.0)


def _mean_variance(groups: list[Group], threads: int | None) -> float:
    count = groups[0].blocks[0].shape[1]

    def total(peaks: slice) -> float:
        panels = [group.take(np.arange(peaks.start, peaks.stop)).panel() for group in groups]
        each = np.arange(peaks.stop - peaks.start)
        return float(covariance.covariances(panels, panels, each, each).sum())

    totals = ordered_map(total, batches(count, _PEAKS_PER_PANEL), threads=threads)
    return sum(totals) / (count * len(groups))


def band_covariances(
    groups: list[Group], panels: list[covariance.Panel], batch: Batch, band: Band, model: Model
) -> np.ndarray:
    """Groups x pairs of the band, with the ridge added."""
    if model.preset.most_shared_cells is None:
        values = model.scale * covariance.covariances(panels, panels, band.left, band.right)
    else:
        values = np.array([_among_metacells(group, batch, band, model.preset) for group in groups])
    values[:, band.diagonal] += RIDGE
    return values


def _among_metacells(group: Group, batch: Batch, band: Band, preset: Preset) -> np.ndarray:
    assert group.bags is not None
    counts = group.matrix()
    cell_values = np.ones(counts.nnz) if preset.logarithm else counts.data.astype(float)
    by_peak = sparse.csr_array((cell_values, counts.indices, counts.indptr), counts.shape[::-1])
    values = (by_peak @ group.bags.T).toarray()
    if preset.logarithm:
        np.log1p(values, out=values)
    values -= values.mean(axis=1, keepdims=True)
    products = np.zeros(len(band))
    for members in batch.windows:
        in_window = values[members]
        products[band.square(members)] = in_window @ in_window.T
    return products / (values.shape[1] - (not preset.joint))


def _correlations(matrices: np.ndarray) -> np.ndarray:
    inverse_spread = 1 / np.sqrt(matrices.diagonal(axis1=1, axis2=2))
    return matrices * inverse_spread[:, :, None] * inverse_spread[:, None, :]
