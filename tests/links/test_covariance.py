import numpy as np
import pytest
from reference.covariance import any_z, difference, pair_moments, residual_covariance, signed_z
from scipy import sparse

from pyreg._native.covariance import Panel, covariances, evidence
from pyreg.links.fit.groups import Group


def random_group(rng, cells, peaks, width, link):
    """Includes a closed peak and an always open one."""
    rates = rng.uniform(0.01, 0.7, peaks) * rng.lognormal(0, 0.4, (cells, 1))
    rates[:, :4] *= np.exp(link * rng.normal(size=(cells, 1)))
    binary = (rng.random((cells, peaks)) < 1 - np.exp(-rates)).astype(float)
    binary[:, -1], binary[:, -2] = 0, 1
    basis = np.linalg.qr(np.column_stack([np.ones(cells), rng.normal(size=(cells, width - 1))]))[0]
    blocks = [sparse.csc_array(part) for part in np.array_split(binary, rng.integers(1, 4))]
    return binary, Group("a", blocks, basis, 1.0)


@pytest.mark.parametrize(
    ("cells", "width"), [(20, 1), (64, 2), (511, 3), (512, 4), (513, 7), (1600, 21)]
)
def test_covariances_are_those_of_dense_residuals(simd_path, cells, width):
    rng = np.random.default_rng(cells)
    binary, group = random_group(rng, cells, 12, width, link=1)
    shuffled = rng.permutation(12)
    i, j = np.indices((12, 12)).reshape(2, -1)
    found = covariances([group.panel()], [group.take(shuffled).panel()], i, j)
    expected = residual_covariance(binary, group.basis)[:, shuffled]
    np.testing.assert_allclose(found.reshape(12, 12), expected, atol=1e-12)


@pytest.mark.parametrize("links", [[1.5], [2, 0], [0, 2, 2, 0.5]])
def test_evidence_agrees_with_its_twin(simd_path, links):
    rng = np.random.default_rng(len(links))
    drawn = [random_group(rng, rng.integers(300, 1500), 7, 3, link) for link in links]
    panels, log_depths = [group.panel() for _, group in drawn], rng.normal(0, 0.3, len(links))
    i, j = np.triu_indices(7, 1)
    expected = []
    for a, b in zip(i, j, strict=True):
        moments = [pair_moments(x[:, a], x[:, b], group.basis) for x, group in drawn]
        expected.append([*map(signed_z, moments), any_z(moments), difference(moments, log_depths)])
    found = evidence(panels, panels, i, j, log_depths)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert (found[:, -1].max() > 3) == (len(links) > 1)


def test_z_is_near_normal_for_rare_and_common_peaks():
    rng = np.random.default_rng(0)
    i, j = np.triu_indices(200, 1)
    for chance in (0.03, 0.5, 0.9):
        block = sparse.csc_array(rng.random((4000, 200)) < chance)
        panel = Group("a", [block], np.full((4000, 1), 4000**-0.5), 1.0).panel()
        z = evidence([panel], [panel], i, j, [0])[:, 0]
        assert 0.015 < (z > 2).mean() < 0.03


@pytest.mark.parametrize(
    ("starts", "cells", "count"),
    [
        ([0, 1], [4], 4),
        ([0, 1], [-1], 4),
        ([0, 2], [0], 4),
        ([0, 1, 0], [0], 4),
        ([-1, 0], [0], 4),
        ([], [], 4),
        ([0, 1], [0], 5),
        ([0, 1], [0], 3),
    ],
)
def test_malformed_panels_are_refused(starts, cells, count):
    with pytest.raises(ValueError, match=r"block|cell|basis"):
        Panel([(np.array(starts), np.array(cells), count)], np.ones((4, 1)))


def test_pairs_outside_their_panels_are_refused():
    small, large = (Panel([([0, 1], [0], n)], np.ones((n, 1))) for n in (4, 600))
    for left, right, i, j in [
        ([small], [small], [1], [0]),
        ([small], [small], [0], [-1]),
        ([small], [small], [0, 0], [0]),
        ([small], [large], [0], [0]),
        ([small], [None], [0], [0]),
        ([small], [], [0], [0]),
    ]:
        with pytest.raises(ValueError, match=r"peak|panel"):
            covariances(left, right, np.array(i), np.array(j))
