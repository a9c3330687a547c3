import signal
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pandas as pd
import pytest
from reference.glasso import admm_precisions, kkt_violation

from pyreg._native import simd
from pyreg.core.errors import ConvergenceError, InputError, LimitError
from pyreg.links.fit.solver import MAX_VARIABLES, GraphicalLassoFit, joint_graphical_lasso

TOLERANCE = 1e-6


def sample_covariances(rng, groups, size, samples):
    links = rng.uniform(-0.8, 0.8, (size, size)) * (rng.random((size, size)) < 4 / size)
    mixing = np.eye(size) + np.triu(links, 1)
    values = rng.standard_normal((groups, samples, size)) @ mixing
    return values.transpose(0, 2, 1) @ values / samples


def distance_penalty(centres):
    return 1 - np.maximum(np.abs(centres[:, None] - centres) / 1000, 1) ** -0.75


def random_problem(seed, groups, size=14, samples=40):
    rng = np.random.default_rng(seed)
    l1 = rng.uniform(0.02, 0.3) * distance_penalty(rng.uniform(0, 3000 * size, size))
    l2 = rng.choice([0, 0.01, 0.1, 0.3])
    return sample_covariances(rng, groups, size, samples), l1, l2, rng.uniform(0.5, 2, groups)


def optimal_fit(*problem, **options):
    fit = joint_graphical_lasso(*problem, **options)
    violation = kkt_violation(fit.precisions, *problem)
    assert violation <= options.get("tolerance", TOLERANCE)
    assert fit.residual == pytest.approx(violation, abs=1e-7)
    return fit


@cache
def solved_by_the_twin(groups, size):
    problem = random_problem(100 * groups + size, groups, size)
    return problem, admm_precisions(*problem)


@pytest.mark.parametrize("groups", [1, 2, 3, 4, 5, 8, 9, 13, 17, 40])
def test_agrees_with_the_slow_twin(groups, simd_path):
    for size in (1, 2, 7, 11):
        problem, expected = solved_by_the_twin(groups, size)
        found = optimal_fit(*problem).precisions
        np.testing.assert_allclose(found, expected, atol=1e-4)
        assert np.array_equal(found == 0, expected == 0)


@pytest.mark.parametrize("tolerance", [1e-3, TOLERANCE, 1e-10])
@pytest.mark.parametrize("groups", [1, 2, 3, 6, 13, 21])
def test_windows_large_enough_for_single_precision(groups, tolerance, simd_path):
    rng = np.random.default_rng(groups)
    size = int(np.sqrt(33_000 / groups))
    covariances = sample_covariances(rng, groups, size, samples=200)
    optimal_fit(covariances, 0.1, 0.02, rng.uniform(0.5, 2, groups), tolerance=tolerance)


@pytest.mark.slow
def test_the_residual_is_true_after_an_early_stop():
    """Some pairs have then joined the active set, but are still zero."""
    for seed in range(300):
        optimal_fit(*random_problem(seed, 1 + seed % 3, size=20), tolerance=0.03)


def test_the_independent_check_sees_a_wrong_answer():
    covariances, l1, _, weights = random_problem(0, 3)
    right = joint_graphical_lasso(covariances, l1, 0.1, weights).precisions
    diagonal = np.eye(len(l1)) / covariances
    assert kkt_violation(right, covariances, l1, 0.11, weights) > 1e-3
    assert kkt_violation(diagonal, covariances, l1, 0.1, weights) > 0.1


@pytest.mark.parametrize("name", ["k2_p30", "k3_p60_rank_deficient", "k5_p45_weighted", "k13_p100"])
def test_agrees_with_jgl(name, data, simd_path):
    case = np.load(data / "jgl" / f"{name}.npz")
    fit = optimal_fit(case["covariances"], case["l1"], float(case["l2"]), case["weights"])
    assert np.abs(fit.precisions - case["precisions"]).max() < 1e-4


@pytest.mark.slow
def test_hard_windows_are_optimal(simd_path):
    """Few observations, unpenalised pairs, twin and closed peaks, and very unequal variances."""
    for seed in range(40):
        rng = np.random.default_rng(seed)
        groups, size = rng.choice([1, 2, 3, 6, 13]), rng.integers(3, 25)
        values = rng.poisson(10 ** rng.uniform(-2, 1, size), (groups, rng.integers(3, 40), size))
        values[:, :, 1] = values[:, :, 0]
        values[0, :, 2] = 0
        covariances = np.array([np.cov(own.T) for own in values]) + 1e-4 * np.eye(size)
        l1 = 10 ** rng.uniform(-2, 0) * distance_penalty(np.cumsum(rng.exponential(2000, size)))
        optimal_fit(covariances, l1, rng.choice([0, 1e-4, 0.05]), rng.uniform(0.1, 3, groups))


@pytest.mark.parametrize(("groups", "l2"), [(1, 0), (3, 0.01)])
def test_several_pairs_of_unpenalised_twins(groups, l2, simd_path):
    """The covariances between two such pairs can only move all at once."""
    centres = np.repeat(np.arange(6) * 20_000, 2)
    for seed in range(3):
        rng = np.random.default_rng(seed)
        values = np.repeat(rng.poisson(3, (groups, 6, 8)), 2, axis=1)
        covariances = np.array([np.cov(own) for own in values]) + 1e-4 * np.eye(12)
        fit = optimal_fit(covariances, 0.3 * distance_penalty(centres), l2, np.ones(groups))
        assert fit.sweeps < 1000


@pytest.mark.parametrize(
    ("groups", "size", "copies", "l2"),
    [(1, 60, 2, 0), (1, 40, 20, 0), (4, 48, 6, 0.003), (13, 40, 4, 0.05), (2, 20, 20, 0.05)],
)
def test_runs_of_identical_tiles(groups, size, copies, l2):
    """Neighbours among 500 bp tiles are unpenalised, so only the ridge tells the copies apart."""
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.5, (groups, size // copies, 300)) + rng.poisson(0.15, (groups, 1, 300))
    covariances = np.array([np.corrcoef(own) for own in counts.repeat(copies, axis=1)])
    l1 = 0.07 * distance_penalty(500 * np.arange(size))
    optimal_fit(covariances + 1e-4 * np.eye(size), l1, l2, np.ones(groups), max_sweeps=500)


def hubs(groups, size, samples):
    rng = np.random.default_rng(0)
    shared = rng.standard_normal((groups, samples, size // 10)).repeat(10, axis=2)
    return rng.standard_normal(shared.shape) + rng.uniform(0, 0.8, size) * shared


@pytest.mark.parametrize(("groups", "size"), [(40, 50), (5, 140), (2, 520)])
@pytest.mark.parametrize("tolerance", [TOLERANCE, 1e-10])
@pytest.mark.slow
def test_tiles_of_every_size_take_few_sweeps(groups, size, tolerance, simd_path):
    values = hubs(groups, size, 400)
    covariances = values.transpose(0, 2, 1) @ values / 400
    fit = optimal_fit(covariances, 0.07, 0.06, np.linspace(0.8, 1.2, groups), tolerance=tolerance)
    assert fit.sweeps <= 30


@pytest.mark.parametrize("affected", [1, 12])
def test_identical_peaks_among_ordinary_ones(affected, simd_path):
    values = hubs(12, 70, 300)
    values[:affected, :, 1:3] = values[:affected, :, :1]
    covariances = values.transpose(0, 2, 1) @ values / 300 + 1e-4 * np.eye(70)
    l1 = 0.07 * distance_penalty(500 * np.arange(70))
    optimal_fit(covariances, l1, 0.06, np.ones(12), max_sweeps=200)


def test_every_window_of_ciceros_data_converges(data):
    metacells = pd.read_csv(data / "cicero" / "metacell_matrix.tsv.gz", sep="\t", index_col=0)
    centres = metacells.index.str.extract(r"(\d+)_(\d+)$").astype(int).mean(axis=1).to_numpy()
    for start in range(0, int(centres.max()), 250_000):
        inside = (centres > start) & (centres < start + 500_000)
        if inside.sum() > 1:
            covariance = np.cov(metacells[inside]) + 1e-4 * np.eye(inside.sum())
            optimal_fit(covariance[None], 2.03 * distance_penalty(centres[inside]), 0, np.ones(1))


def test_singular_covariances_need_no_ridge(simd_path):
    covariances = sample_covariances(np.random.default_rng(0), 3, 30, samples=6)
    optimal_fit(covariances, 0.1, 0.05, np.ones(3))


def test_no_penalty_gives_the_inverse_and_a_large_one_the_diagonal():
    covariances = random_problem(1, 3)[0]
    free = joint_graphical_lasso(covariances, 0, 0, tolerance=1e-10).precisions
    np.testing.assert_allclose(free, np.linalg.inv(covariances), rtol=1e-6, atol=1e-7)
    empty = joint_graphical_lasso(covariances, 0, 1e300).precisions
    assert np.array_equal(empty, np.eye(14) / covariances)


@pytest.mark.parametrize("scale", [1e-30, 1e-4, 1e6, 1e30])
def test_units_do_not_matter(scale):
    covariances, l1, _, weights = random_problem(2, 4)
    expected = joint_graphical_lasso(covariances, l1, 0.1, weights).precisions
    rescaled = optimal_fit(covariances * scale, l1 * scale, 0.1 * scale, weights).precisions
    reweighted = optimal_fit(covariances, l1 * scale, 0.1 * scale, weights * scale).precisions
    np.testing.assert_allclose(rescaled * scale, expected, atol=1e-4)
    np.testing.assert_allclose(reweighted, expected, atol=1e-4)


def test_variances_beyond_the_range_of_single_precision():
    covariances, _, _, weights = random_problem(3, 2)
    spread = np.logspace(-12, 12, 14)
    units = np.outer(spread, spread)
    precisions = joint_graphical_lasso(covariances * units, 0.1 * units, 0, weights).precisions
    assert kkt_violation(precisions * units, covariances, 0.1, 0, weights) <= TOLERANCE


def test_warm_starts(simd_path):
    covariances, l1, _, weights = random_problem(4, 5, size=30, samples=60)
    problem = (covariances, l1, 0.1, weights)
    cold = joint_graphical_lasso(*problem)
    assert optimal_fit(*problem, start=cold).sweeps <= 2 < cold.sweeps
    for start in [
        joint_graphical_lasso(covariances, 5 * l1, 0.5, weights),
        joint_graphical_lasso(covariances, l1 / 2, 0, weights),
        joint_graphical_lasso(*random_problem(5, 5, size=30)),
        GraphicalLassoFit(np.full_like(covariances, np.nan), 0, 0),
        GraphicalLassoFit(-cold.precisions, 0, 0),
        GraphicalLassoFit(1e200 * cold.precisions, 0, 0),
    ]:
        warm = optimal_fit(*problem, start=start)
        np.testing.assert_allclose(warm.precisions, cold.precisions, atol=1e-4)


def test_paths_and_threads_give_the_same_bits(monkeypatch):
    problems = [random_problem(k, k, size=65, samples=150) for k in (1, 2, 3, 6, 9, 18)]
    expected = [joint_graphical_lasso(*problem).precisions for problem in problems]
    for path in simd.available_paths():
        monkeypatch.setenv("PYREG_SIMD", path)
        with ThreadPoolExecutor(3) as pool:
            fits = pool.map(lambda problem: joint_graphical_lasso(*problem), problems)
        assert all(np.array_equal(f.precisions, e) for f, e in zip(fits, expected, strict=True))


def test_any_layout_or_real_type_is_read_rightly():
    covariances = np.round(8 * random_problem(6, 2)[0]) + 4 * np.eye(14)
    expected = joint_graphical_lasso(covariances, 1, 1).precisions
    misaligned = np.frombuffer(b"x" + covariances.tobytes(), offset=1).reshape(covariances.shape)
    for form in [
        np.asfortranarray(covariances),
        np.repeat(covariances, 2, axis=2)[:, :, ::2],
        misaligned,
        covariances.tolist(),
        *(covariances.astype(kind) for kind in (">f8", "f4", "f2", "i2")),
    ]:
        assert np.array_equal(joint_graphical_lasso(form, 1, 1).precisions, expected)


GOOD = np.array([[[1, 0.5], [0.5, 1]]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"covariances": GOOD[0]}, "shape"),
        ({"covariances": np.ones((1, 2, 3))}, "shape"),
        ({"covariances": np.ones((0, 2, 2))}, "shape"),
        ({"covariances": [np.eye(2), np.eye(3)]}, "rectangular"),
        ({"covariances": GOOD * 1j}, "real numbers"),
        ({"covariances": None}, "real numbers"),
        ({"covariances": [[[1, np.nan], [np.nan, 1]]]}, r"\[0, 0, 1\] is not finite"),
        ({"covariances": [[[1, 0], [np.inf, 1]]]}, r"\[0, 1, 0\] is not finite"),
        ({"covariances": [[[1, 0.5], [0.4, 1]]]}, "symmetric"),
        ({"covariances": [[[1, 0], [0, 0]]]}, r"\[0, 1, 1\] must be a positive variance"),
        ({"l1": -1}, "negative"),
        ({"l1": np.nan}, "finite"),
        ({"l1": np.ones(2)}, "shape"),
        ({"l1": [[0, 1], [2, 0]]}, "symmetric"),
        ({"l2": -1}, "negative"),
        ({"l2": [1, 2]}, "a number"),
        ({"weights": [0]}, "positive"),
        ({"weights": [1, 1]}, "shape"),
        ({"tolerance": 0}, "tolerance"),
        ({"max_sweeps": 0}, "max_sweeps"),
        ({"start": GOOD}, "earlier result"),
        ({"start": GraphicalLassoFit(np.ones((1, 3, 3)), 0, 0)}, "shape"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(InputError, match=message):
        joint_graphical_lasso(**{"covariances": GOOD, "l1": 0.1, "l2": 0.1} | change)


def test_too_many_variables_are_refused_before_any_copy():
    huge = np.broadcast_to(1.0, (10**6, MAX_VARIABLES + 1, MAX_VARIABLES + 1))
    with pytest.raises(LimitError, match="5,000"):
        joint_graphical_lasso(huge, 0.1, 0.1)


@pytest.mark.parametrize("groups", [1, 3])
def test_a_problem_without_an_optimum_is_an_error(groups, simd_path):
    rng = np.random.default_rng(0)
    with pytest.raises(ConvergenceError):
        joint_graphical_lasso(sample_covariances(rng, groups, 20, samples=5), 0, 0)
    noise = rng.normal(0, 1, (groups, 20, 20))
    with pytest.raises(ConvergenceError, match="indefinite"):
        joint_graphical_lasso(
            (noise + noise.transpose(0, 2, 1)) ** 3 * (1 - np.eye(20)) + np.eye(20), 0.1, 0.1
        )


def test_running_out_of_sweeps_is_an_error():
    with pytest.raises(ConvergenceError, match="after 1 sweeps"):
        joint_graphical_lasso(*random_problem(7, 3), max_sweeps=1)


def test_a_long_solve_answers_ctrl_c():
    """The handler runs repeatedly only if signals are looked at during the solve."""
    covariances = sample_covariances(np.random.default_rng(0), 2, 700, samples=100)
    calls = []

    def interrupt(*_):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt

    before = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.02, 0.02)
    try:
        with pytest.raises(KeyboardInterrupt):
            joint_graphical_lasso(covariances, 0.01, 0.01)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
