"""Chooses the penalties from random windows: ω1 for sparsity, then ω2 for similarity.

A link is non-zero about when its covariances beat the penalties. That *screen* costs next to
nothing, so it finds where a window's fits should start, and stands in for them in large windows.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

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
# ω1 is sought in steps of 3.3% from a first guess, and ω2 in 64ths.
_OMEGA1_STEP, _OMEGA1_STRIDE, _OMEGA1_REACH = 1.3**0.125, 8, 200
_OMEGA2_STEPS = 64
# In matrix entries of all groups: of the windows that are fitted, and of one window's screen.
_MOST_FITTED = 400_000
_MOST_SCREENED = 200_000

# Groups x pairs, at an ω1 and ω2.
_Links: TypeAlias = Callable[[float, float], np.ndarray]


def penalties(omega1: float, omega2: float) -> tuple[float, float]:
    """λ1 and λ2."""
    return omega1 * (1 - omega2), math.sqrt(2) * omega1 * omega2


def omegas(l1: float, l2: float) -> tuple[float, float]:
    omega1 = l1 + l2 / math.sqrt(2)
    return omega1, 1 - l1 / omega1 if omega1 else 0.0


class _Trial:
    """A window's least ω1 and ω2, each by the screen and by fits, or NaN where there is none."""

    def __init__(
        self, covariances: np.ndarray, places: Intervals, model: Model, is_fitted: bool
    ) -> None:
        rows = np.arange(len(places))
        apart = distances(places, rows[:, None], places, rows)
        penalty = model.distance_penalty(apart)
        # Pairs within 1 kb are unpenalised, so no sparsity can be asked of them.
        left, right = np.nonzero(np.triu(penalty > 0))
        pairs = left * len(rows) + right
        if not model.preset.on_metacells:  # the presets calibrate as published
            pairs = pairs[model.resolved(places, left, right)]
        if not is_fitted:
            pairs = pairs[:: len(pairs) * len(covariances) // _MOST_SCREENED + 1].copy()
        self._model, self._pairs, self._penalty = model, pairs, penalty.take(pairs)
        self._long = np.flatnonzero(apart.take(pairs) > model.window / 2)
        self._gradients = np.abs(self._of_pairs(covariances)) * model.weights[:, None]
        self._problem = (covariances, penalty) if is_fitted else None
        self._fit: GraphicalLassoFit | None = None

    def _of_pairs(self, matrices: np.ndarray) -> np.ndarray:
        return matrices.reshape(len(matrices), -1).take(self._pairs, axis=1)

    def _screened(self, omega1: float, omega2: float) -> np.ndarray:
        l1, l2 = penalties(omega1, omega2)
        beyond = np.maximum(self._gradients - l1 * self._penalty, 0)
        return (beyond > 0) & (np.einsum("kp,kp->p", beyond, beyond) > l2**2)

    def _fitted(self, omega1: float, omega2: float) -> np.ndarray:
        """Each fit starts from the last."""
        assert self._problem is not None
        (covariances, penalty), (l1, l2) = self._problem, penalties(omega1, omega2)
        self._fit = _rough_fit(covariances, l1 * penalty, l2, self._model.weights, start=self._fit)
        return self._of_pairs(self._fit.precisions) != 0

    def _both(
        self, search: Callable[[_Links, int, int], tuple[int, float]], start: int, stride: int
    ) -> tuple[float, float]:
        """`search` takes its first step and stride, and gives its last step and the ω."""
        screened = math.nan
        if not self._model.preset.on_metacells:  # metacells correlate too much for the screen
            step, screened = search(self._screened, start, stride)
            if not math.isnan(screened):
                start, stride = step, 1
        fitted = math.nan if self._problem is None else search(self._fitted, start, stride)[1]
        return screened, fitted

    def least_omega1(self) -> tuple[float, float]:
        preset = self._model.preset
        omega2 = _SMALL_OMEGA2 if len(self._gradients) > 1 else 0.0
        entry = self._gradients / self._penalty
        if not entry.any():
            return math.nan, math.nan
        guess = np.quantile(entry[entry > 0], 1 - preset.densest if preset.joint else 0.8)

        def search(links_at: _Links, start: int, stride: int) -> tuple[int, float]:
            def sparse(step: int) -> bool:
                try:
                    links = links_at(guess * _OMEGA1_STEP**step, omega2)
                except ConvergenceError:
                    return False  # few metacells with hardly any penalty: too low in any case
                long = links.take(self._long, axis=1)
                is_sparse = np.count_nonzero(links) / links.size < preset.densest
                return bool(is_sparse and np.count_nonzero(long) <= MOST_LONG_PAIRS * long.size)

            step = least_passing(sparse, -_OMEGA1_REACH, _OMEGA1_REACH, start, stride)
            is_decided = 1 - _OMEGA1_REACH < step < _OMEGA1_REACH
            return step, guess * _OMEGA1_STEP**step if is_decided else math.nan

        return self._both(search, 0, _OMEGA1_STRIDE)

    def least_omega2(self, omega1: float) -> tuple[float, float]:
        """Or the largest that leaves a link, if that is less."""

        def search(links_at: _Links, start: int, stride: int) -> tuple[int, float]:
            found: dict[int, np.ndarray] = {}

            def links(step: int) -> np.ndarray:
                if step not in found:
                    found[step] = links_at(omega1, step / _OMEGA2_STEPS)
                return found[step]

            def similar_or_empty(step: int) -> bool:
                return not links(step).any() or similarity(links(step)) > LEAST_SIMILARITY

            try:
                probe = links_at if self._model.preset.on_metacells else self._screened
                if not probe(omega1, _SMALL_OMEGA2).any():
                    return start, math.nan
                step = least_passing(similar_or_empty, 0, _OMEGA2_STEPS, start, stride)
                return step, (step - (not links(step).any())) / _OMEGA2_STEPS
            except ConvergenceError:
                return start, math.nan

        return self._both(search, _OMEGA2_STEPS // 2, _OMEGA2_STEPS // 2)


def similarity(links: np.ndarray) -> float:
    """The mean number of links shared by two groups, over the mean number per group."""
    groups_per_pair = links.sum(axis=0)
    shared = (groups_per_pair * (groups_per_pair - 1)).sum()
    return float(shared / max((len(links) - 1) * groups_per_pair.sum(), 1))


def least_passing(passes: Callable[[int], bool], low: int, high: int, at: int, stride: int) -> int:
    """Given that `low` fails and `high` passes. Strides double from `at`, and then it bisects."""
    at = min(max(at, low + 1), high - 1)
    while high - low > 1:
        if not low < at < high:
            at, stride = (low + high) // 2, high - low
        low, high, at = (low, at, at - stride) if passes(at) else (at, high, at + stride)
        stride *= 2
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
    entries = np.cumsum([len(groups) * len(members) ** 2 for members in sample])
    fitted = len(sample) if model.preset.on_metacells else (entries <= _MOST_FITTED).sum()

    def least_omega1s(number: int) -> tuple[_Trial, list[tuple[float, float]]]:
        members, is_fitted = sample[number], bool(number < fitted)
        band = Band(WindowBatch.of([members], 0, 0))
        taken = [group.take(members) for group in groups]
        values = band_covariances(taken, [group.panel() for group in taken], band, model)
        covariances = values.take(band.square(band.windows[0]), axis=1)
        together = _Trial(covariances, places[members], model, is_fitted)
        if model.preset.joint:
            return together, [together.least_omega1()]
        alone = replace(model, weights=np.ones(1))
        trials = (_Trial(own[None], places[members], alone, is_fitted) for own in covariances)
        return together, [trial.least_omega1() for trial in trials]

    each = partial(ordered_map, threads=options.threads)
    found = each(least_omega1s, range(len(sample)), description="Calibrating sparsity")
    trials, omega1s = zip(*found, strict=True)
    omega1 = np.array([_mean(own, fitted, otherwise=1.0) for own in zip(*omega1s, strict=True)])
    if not model.preset.joint or len(groups) == 1:
        return replace(model, l1=omega1)
    least_omega2 = partial(_Trial.least_omega2, omega1=omega1[0])
    omega2s = list(each(least_omega2, trials, description="Calibrating similarity"))
    l1, l2 = penalties(omega1[0], min(_mean(omega2s, fitted, otherwise=_SMALL_OMEGA2), 1))
    return replace(model, l1=np.full(len(groups), l1), l2=l2)


def _mean(omegas: Sequence[tuple[float, float]], count: int, otherwise: float) -> float:
    """The first `count` windows have fits, which also show how far off the others' screens are."""
    screened, fitted = np.transpose(omegas)
    both = (screened > 0) & (fitted > 0)
    ratio = fitted[both].sum() / screened[both].sum() if both.any() else 1.0
    values = np.append(fitted[:count], ratio * screened[count:])
    return otherwise if np.isnan(values).all() else float(np.nanmean(values))
