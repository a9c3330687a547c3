"""The test of each peak or gene: a quasi-likelihood test with moderated variances."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtr, xlogy

from pyreg.core.parallel import batches
from pyreg.core.stats import benjamini_hochberg
from pyreg.networks.contrast.moderation import moderated
from pyreg.networks.contrast.sides import Sides

_FITTED_FEATURES = 20_000
_VALUES_PER_BATCH = 1 << 16  # few enough to stay in the cache
_FEATURES_PER_LEVEL, _LEVELS = 200, 20
# Without replicates a feature's own variance is unknown, so the tails are those of a t.
_UNREPLICATED_DF = 6
_LEAST_LEVEL_SPREAD = 0.5  # the interquartile range of the logarithm
_MOST_FITS, _SUSPECT_Q = 5, 0.25
_TINY = 1e-12


class Tests(NamedTuple):
    """By feature. `effect` is the log2 fold change; if neither side has it, p is missing."""

    effect: NDArray[np.float64]
    p: NDArray[np.float64]
    q: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Changes:
    """By feature. One that neither side has is 0.

    Attributes:
        score: The signed root of the deviance, in units of the spread among like features.
        level: What to match features by: their mean over the replicates, if that varies.
        residuals: Replicates x features, about the fit without a difference.
    """

    tests: Tests
    score: NDArray[np.float64]
    level: NDArray[np.float64]
    residuals: NDArray[np.float32]


def changes(sides: Sides, covariates: np.ndarray) -> Changes:
    """`covariates` (features x any) may bias each replicate in its own way. NaN is unknown."""
    level = sides.values.mean(axis=0, dtype=np.float64)
    seen = level > 0
    values = sides.values[:, seen]
    if not sides.are_counts:
        for row in values:  # what was not called lies below the sample's weakest, and not at 0
            row[row == 0] = row[row > 0].min() / 2
        level[seen] = values.mean(axis=0, dtype=np.float64)
    level = level[seen]
    # Where features hardly differ in level, the high ones are simply those that change.
    is_spread = np.diff(np.log(np.quantile(level, [0.25, 0.75])))[0] > _LEAST_LEVEL_SPREAD
    matched = level if is_spread else np.ones(len(level))
    designs = _design(covariates[seen]), _design(np.c_[covariates[seen], np.log(matched)])
    steady = np.ones(len(level), bool)
    # What changes must not set the baseline of what does not, so it is fitted again without.
    for fit in range(_MOST_FITS):
        expected = _expected(values, level, designs[fit > 0], steady, sides.are_counts)
        effect, score, p, residuals = _test(sides, values, expected, level)
        q = benjamini_hochberg(p)
        unchanged = (q > _SUSPECT_Q) | (np.abs(score) <= np.quantile(np.abs(score), 0.7))
        if fit and (unchanged != steady).mean() < 0.002:
            break
        steady = unchanged

    def spread(found: np.ndarray, otherwise: float) -> np.ndarray:
        full = np.full((*found.shape[:-1], len(seen)), otherwise, found.dtype)
        full[..., seen] = found
        return full

    tests = Tests(spread(effect, 0), spread(p, np.nan), spread(q, np.nan))
    return Changes(tests, *(spread(each, 0) for each in (score, matched, residuals)))


def _design(covariates: np.ndarray) -> np.ndarray:
    """A cubic in each covariate, or less where there are few features."""
    columns = [np.ones(len(covariates))]
    for values in covariates.T:
        known = ~np.isnan(values)
        if known.any() and values[known].std() > 1e-6:
            scaled = np.nan_to_num((values - values[known].mean()) / values[known].std())
            scaled = scaled.clip(-4, 4)
            columns += [scaled**power for power in range(1, min(known.sum() // 50, 3) + 1)]
            columns += [] if known.all() else [known.astype(float)]
    return np.column_stack(columns)


def _expected(
    values: np.ndarray, level: np.ndarray, design: np.ndarray, steady: np.ndarray, are_counts: bool
) -> NDArray[np.float32]:
    """Each replicate's values if only its depth and its biases set it apart from the mean."""
    used = np.flatnonzero(steady)
    used = used[:: -(-len(used) // _FITTED_FEATURES)]
    x, mean = design[used], level[used]
    # A few strong features must not decide the fit.
    weight = 1 / (np.median(mean) + mean) if are_counts else 1 / mean
    ridge = np.diag([_TINY] + [0.5] * (x.shape[1] - 1))
    own = weight * values[:, used]
    depth = np.maximum(own.sum(axis=1), _TINY) / (weight @ mean)
    seen, slopes = own @ x / depth[:, None], np.zeros((len(own), x.shape[1]))
    squares = (x[:, :, None] * x[:, None]).reshape(len(x), -1)
    moving = np.arange(len(own))
    for _ in range(20):  # Newton's steps, for all replicates at once
        fit = weight * mean * np.exp(slopes[moving] @ x.T)
        curvature = (fit @ squares).reshape(-1, *ridge.shape) + ridge
        gradient = seen[moving] - fit @ x - slopes[moving] @ ridge
        step = np.linalg.solve(curvature, gradient[..., None])[..., 0]
        moved = np.abs(step @ x.T).max(axis=1)
        slopes[moving] += step / np.maximum(moved, 1)[:, None]
        if not len(moving := moving[moved >= 1e-3]):
            break
    expected = np.exp((slopes @ design.T).astype(np.float32).clip(-10, 10))
    expected *= depth.astype(np.float32)[:, None]
    expected *= level.astype(np.float32)
    return np.maximum(expected, _TINY, out=expected)


def _fits(sides: Sides, values: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Poisson fits without and with a difference between the sides; pairs have their own level."""
    shape = (2, sides.size, -1) if sides.paired else (len(values), 1, -1)
    by_donor, by_side = values.reshape(shape).sum(axis=0), [values[s].sum(0) for s in sides.both]
    expected = expected.reshape(shape)
    null = expected * (by_donor / (expected.sum(axis=0) + _TINY))
    if not sides.paired:
        null = null.reshape(values.shape)
        parts = zip((null[side] for side in sides.both), by_side, strict=True)
        return null, np.vstack([fit * (total / (fit.sum(axis=0) + _TINY)) for fit, total in parts])
    # The full fit is the null one times a factor for the side and one for the donor.
    side = np.array(by_side) / (null.sum(axis=1) + _TINY)
    for _ in range(5):
        donor = by_donor / (np.einsum("sdf,sf->df", null, side) + _TINY)
        side = np.array(by_side) / (np.einsum("sdf,df->sf", null, donor) + _TINY)
    return null.reshape(values.shape), (null * donor * side[:, None]).reshape(values.shape)


def _variance_terms(sides: Sides, values: np.ndarray, expected: np.ndarray) -> tuple[float, float]:
    """a and b of variance = a * mean + b * mean^2: counting noise, and that between replicates."""
    if not sides.are_counts:
        return 0, 1
    if not sides.df:
        return 1, 0.01
    step = -(-values.shape[1] // _FITTED_FEATURES)
    values = values[:, ::step].astype(np.float64)
    _, fit = _fits(sides, values, expected[:, ::step].astype(np.float64))
    mean, squares = fit[fit > 1e-6], (values - fit)[fit > 1e-6] ** 2 * len(values) / sides.df
    a, b, powers = 1.0, 0.01, np.array([mean, mean**2])
    for _ in range(4):
        inverse = 1 / (np.array([a, b]) @ powers)
        terms, seen = powers * inverse, np.minimum(squares * inverse, 25)
        a, b = np.maximum(np.linalg.lstsq(terms @ terms.T, terms @ seen, rcond=None)[0], (1, 1e-4))
    return a, b


def _test(
    sides: Sides, values: np.ndarray, expected: np.ndarray, level: np.ndarray
) -> tuple[np.ndarray, ...]:
    a, b = _variance_terms(sides, values, expected)
    effect, root, pearson, df, least = np.empty((5, len(level)))
    residuals = np.empty(values.shape, np.float32)
    for span in batches(len(level), _VALUES_PER_BATCH // len(values) + 1):
        # Weighted so, a deep replicate counts for no more than replicates differ.
        weight = 1 / (a + b * expected[:, span].astype(np.float64))
        seen = weight * values[:, span]
        null, full = _fits(sides, seen, weight * expected[:, span])
        (own, other), (own_null, other_null) = (
            [each[side].sum(axis=0) for side in sides.both] for each in (seen, null)
        )
        deviance = 2 * xlogy(seen, (full + _TINY) / (null + _TINY)).sum(axis=0)
        root[span] = np.sign(own - own_null) * np.sqrt(np.maximum(deviance, 0))
        # Half a count, shared as the depth is, keeps the fold of a rare feature finite.
        added = 1 / (own + other) if sides.are_counts else 0
        shares = own / (own_null + _TINY), other / (other_null + _TINY)
        effect[span] = np.log2((shares[0] + added) / (shares[1] + added))
        pearson[span] = ((seen - full) ** 2 / (full + _TINY)).sum(axis=0)
        # A side or a pair without counts says nothing of the variance.
        fitted = [(full[side] > 1e-9).sum(axis=0) for side in sides.both]
        spare = np.maximum(np.array(fitted) - 1, 0)
        df[span] = spare.min(axis=0) if sides.paired else spare.sum(axis=0)
        least[span] = (
            a * (weight * null).sum(axis=0) / null.sum(axis=0) if sides.are_counts else 1e-6
        )
        residuals[:, span] = (seen - null) / np.sqrt(null + _TINY)

    count = min(max(len(level) // _FEATURES_PER_LEVEL, 1), _LEVELS)
    edges = np.quantile(level, np.arange(1, count) / count)
    like = np.unique(np.searchsorted(edges, level), return_inverse=True)[1]
    if sides.df:
        usual = np.bincount(like, pearson * (df > 0)) / np.maximum(np.bincount(like, df), 1)
    else:
        # Where calls are present or absent, the middle of the changes is narrower than their tails.
        parts = (np.abs(root[like == each]) for each in range(like.max() + 1))
        usual = np.array([np.quantile(part, 0.8) / ndtri(0.9) for part in parts]) ** 2
    usual = np.maximum(usual[like], least)
    ratio, total_df = np.ones(len(level)), _UNREPLICATED_DF
    if sides.df:
        ratio, total_df = moderated(pearson / np.maximum(df, 1) / usual, df)
    # Counts and calls are discrete, so replicates may agree by chance better than they can.
    t = root / np.sqrt(usual * np.maximum(ratio, 1))
    return effect, root / np.sqrt(usual), 2 * stdtr(total_df, -np.abs(t)), residuals
