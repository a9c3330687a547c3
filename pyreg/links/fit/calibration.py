"""Chooses the penalties from random windows: ω1 for sparsity, then ω2 for similarity."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pyreg.core.errors import ConvergenceError
from pyreg.core.parallel import ordered_map
from pyreg.links.fit.groups import Group
from pyreg.links.fit.model import Model, band_covariances
from pyreg.links.fit.presets import FIXED_SEED
from pyreg.links.fit.solver import GraphicalLassoFit, joint_graphical_lasso
from pyreg.links.fit.windows import Band, WindowBatch, distances
from pyreg.model.intervals import Intervals
from pyreg.options.links import Coaccess

MOST_LONG_PAIRS = 0.05
LEAST_SIMILARITY = 0.6
_SMALL_OMEGA2 = 0.05
# Ten pairs: in a smaller window a single link would already be too dense.
_LEAST_PEAKS = 5
# Enough to tell which entries are zero.
_rough_fit = partial(joint_graphical_lasso, tolerance=1e-4, max_sweeps=1_000)
_BRACKET_FACTOR = 1.3
_BRACKET_STEPS = 25
_OMEGA1_HALVINGS = 3
_OMEGA2_HALVINGS = 6


def penalties(omega1: float, omega2: float) -> tuple[float, float]:
    """λ1 and λ2."""
    return omega1 * (1 - omega2), math.sqrt(2) * omega1 * omega2


def omegas(l1: float, l2: float) -> tuple[float, float]:
    omega1 = l1 + l2 / math.sqrt(2)
    return omega1, 1 - l1 / omega1 if omega1 else 0.0


@dataclass
class _Trial:
    """A window that is solved again and again, each time from the last solution."""

    covariances: np.ndarray
    places: Intervals
    model: Model
    fit: GraphicalLassoFit | None = None

    def __post_init__(self) -> None:
        rows = np.arange(len(self.places))
        apart = distances(self.places, rows[:, None], self.places, rows)
        self.penalty = self.model.distance_penalty(apart)
        # Pairs within 1 kb are unpenalised, so no sparsity can be asked of them.
        self.pairs = np.triu(self.penalty > 0)
        if not self.model.preset.on_metacells:  # the presets calibrate as published
            self.pairs[self.pairs] = self.model.resolved(self.places, *np.nonzero(self.pairs))
        self.long = apart[self.pairs] > self.model.window / 2

    def links(self, omega1: float, omega2: float) -> np.ndarray:
        l1, l2 = penalties(omega1, omega2)
        self.fit = _rough_fit(
            self.covariances, l1 * self.penalty, l2, self.model.weights, start=self.fit
        )
        return self.fit.precisions[:, self.pairs] != 0

    def least_omega1(self) -> float:
        """NaN if no penalty decides whether the window is sparse."""
        densest = self.model.preset.densest
        omega2 = _SMALL_OMEGA2 if len(self.covariances) > 1 else 0.0

        def sparse(log_omega1: float) -> bool:
            try:
                links = self.links(math.exp(log_omega1), omega2)
            except ConvergenceError:
                return False  # few metacells with hardly any penalty: too low in any case
            long = links[:, self.long]
            return links.mean() < densest and long.sum() <= MOST_LONG_PAIRS * long.size

        # A pair enters the fit about when its covariance passes its penalty.
        entry = np.abs(self.covariances[:, self.pairs]) * self.model.weights[:, None]
        entry /= self.penalty[self.pairs]
        if not entry.any():
            return math.nan
        guess = np.quantile(entry[entry > 0], 1 - densest if self.model.preset.joint else 0.8)
        near = math.log(guess)
        too_high = sparse(near)
        step = math.log(_BRACKET_FACTOR) * (-1 if too_high else 1)
        for _ in range(_BRACKET_STEPS):
            if sparse(near + step) != too_high:
                low, high = sorted([near, near + step])
                return math.exp(_bisect(sparse, low, high, _OMEGA1_HALVINGS))
            near += step
        return math.nan

    def least_omega2(self, omega1: float) -> float:
        """Or the largest that leaves a link, if that is less. NaN if there are no links at all."""

        def similar_or_empty(omega2: float) -> bool:
            links = self.links(omega1, omega2)
            return not links.any() or similarity(links) > LEAST_SIMILARITY

        try:
            if not self.links(omega1, _SMALL_OMEGA2).any():
                return math.nan
            omega2 = _bisect(similar_or_empty, 0.0, 1.0, _OMEGA2_HALVINGS)
            return omega2 if self.links(omega1, omega2).any() else omega2 - 0.5**_OMEGA2_HALVINGS
        except ConvergenceError:
            return math.nan


def similarity(links: np.ndarray) -> float:
    """The mean number of links shared by two groups, over the mean number per group."""
    groups_per_pair = links.sum(axis=0)
    shared = (groups_per_pair * (groups_per_pair - 1)).sum()
    return float(shared / max((len(links) - 1) * groups_per_pair.sum(), 1))


def _bisect(passes: Callable[[float], bool], low: float, high: float, halvings: int) -> float:
    for _ in range(halvings):
        middle = (low + high) / 2
        low, high = (low, middle) if passes(middle) else (middle, high)
    return high


def calibrate(
    groups: list[Group],
    places: Intervals,
    windows: list[np.ndarray],
    model: Model,
    options: Coaccess,
) -> Model:
    """`model` with its penalties chosen."""
    eligible = [members for members in windows if len(members) >= _LEAST_PEAKS] or windows
    seed = options.seed if model.preset.on_metacells else FIXED_SEED
    chosen = np.random.default_rng(seed).permutation(len(eligible))
    sample = [eligible[number] for number in chosen[: model.preset.calibration_windows]]

    def least_omega1s(members: np.ndarray) -> tuple[_Trial, list[float]]:
        band = Band(WindowBatch.of([members], 0, 0))
        taken = [group.take(members) for group in groups]
        values = band_covariances(taken, [group.panel() for group in taken], band, model)
        covariances = values[:, band.square(band.windows[0])]
        together = _Trial(covariances, places[members], model)
        if model.preset.joint:
            return together, [together.least_omega1()]
        alone = replace(model, weights=np.ones(1))
        trials = (_Trial(own[None], together.places, alone) for own in covariances)
        return together, [trial.least_omega1() for trial in trials]

    each = partial(ordered_map, threads=options.threads)
    found = each(least_omega1s, sample, description="Calibrating sparsity")
    trials, omega1s = zip(*found, strict=True)
    omega1 = np.array([_mean(column, otherwise=1.0) for column in np.transpose(omega1s)])
    if not model.preset.joint or len(groups) == 1:
        return replace(model, l1=omega1)
    least_omega2 = partial(_Trial.least_omega2, omega1=omega1[0])
    omega2s = each(least_omega2, trials, description="Calibrating similarity")
    l1, l2 = penalties(omega1[0], _mean(np.array(list(omega2s)), otherwise=_SMALL_OMEGA2))
    return replace(model, l1=np.full(len(groups), l1), l2=l2)


def _mean(values: np.ndarray, otherwise: float) -> float:
    return otherwise if np.isnan(values).all() else float(np.nanmean(values))
