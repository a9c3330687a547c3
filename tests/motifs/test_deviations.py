from itertools import permutations

import numpy as np
import pytest
from reference.deviations import z_scores
from scipy import sparse

from pyreg.motifs.deviations import Deviations, accessibility, deviations, peak_bins


def problem(kind, sets=530):
    random = np.random.default_rng(0)
    values = random.poisson(random.gamma(1, 0.5, 600), (30, 600)).astype(float)
    values[0], values[1] = 0, values[1] * 3_000  # sums past 16 bits
    values[2, 5], values[3] = 70_000, values[3] * 0.37
    weights = (random.random((600, sets)) < 0.1).astype(float)
    weights *= random.random(weights.shape) if kind == "weighted" else 1
    weights[:, 0], weights[:, 1] = 0, 1
    gc = np.where(random.random(600) < 0.1, np.nan, random.random(600))
    return values, weights, gc


@pytest.mark.parametrize("kind", ["binary", "weighted"])
@pytest.mark.parametrize("relative", [True, False])
def test_every_path_agrees_with_the_twin(kind, relative, simd_path, monkeypatch):
    values, weights, gc = problem(kind)
    mean = accessibility(values)
    expected = z_scores(values, weights, peak_bins(mean, gc), mean if relative else np.ones(600))
    found = deviations(values, sparse.csr_array(weights), gc, relative=relative)
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6)
    assert not found[0].any() and not found[:, :2].any()
    monkeypatch.setenv("PYREG_SIMD", "portable")
    again = deviations(sparse.coo_array(values), weights, gc, relative=relative)
    assert np.array_equal(found, again)


def test_z_is_standard_over_all_shuffles_of_a_bin():
    rows = np.array(list(permutations([0, 0, 1, 2, 7.5])))
    z = Deviations(np.array([[0.9, 0.1, 0, 0, 0.4]]).T, np.zeros(5, int)).z(rows)
    assert (z.mean(), z.std()) == pytest.approx((0, 1), abs=1e-6)


def test_units_and_the_order_of_peaks_change_nothing():
    values, weights, gc = problem("weighted", 5)
    order, units = np.random.default_rng(1).permutation(600), 2.0 ** np.arange(30)[:, None]
    changed = deviations((values * units)[:, order], weights[order] * 10, gc[order])
    np.testing.assert_allclose(changed, deviations(values, weights, gc), atol=1e-5)


def test_one_sample_is_its_own_average_but_can_be_set_against_its_bins():
    values, weights, _ = problem("binary", 5)
    assert not deviations(values[4:5], weights).any()
    assert not deviations(values * 0, weights).any()
    assert deviations(weights.T[2:3] + 1, weights[:, 2:3], relative=False).shape == (1, 1)
    assert Deviations(weights, np.zeros(600, int)).z(weights.T[2:3])[0, 2] > 20


@pytest.mark.parametrize("peaks", [1, 39, 900, 50_000])
def test_bins_are_filled_evenly(peaks):
    mean, gc = np.random.default_rng(0).random((2, peaks))
    for sizes in map(np.bincount, [peak_bins(mean, gc), peak_bins(mean)]):
        assert min(peaks, 39) <= sizes.min() and sizes.max() <= sizes.min() + 2
