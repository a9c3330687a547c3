import pickle

import numpy as np
import pandas as pd
import pytest
from reference.covariance import any_z, difference, pair_moments, residual_covariance, signed_z
from scipy import sparse

from pyreg._native.covariance import (
    Panel,
    by_peak,
    covariances,
    evidence,
    squared_gradients,
    sum_over_cells,
    sum_over_peaks,
)
from pyreg.links.fit.blocks import Block
from pyreg.links.fit.covariates import model_basis, split_basis
from pyreg.links.fit.groups import Group


def random_group(rng, cells, peaks, width, link):
    """Includes a closed peak and an always open one."""
    rates = rng.uniform(0.01, 0.7, peaks) * rng.lognormal(0, 0.4, (cells, 1))
    rates[:, :4] *= np.exp(link * rng.normal(size=(cells, 1)))
    binary = (rng.random((cells, peaks)) < 1 - np.exp(-rates)).astype(float)
    binary[:, -1], binary[:, -2] = 0, 1
    basis = np.linalg.qr(np.column_stack([np.ones(cells), rng.normal(size=(cells, width - 1))]))[0]
    blocks = [Block.of(sparse.csr_array(own)) for own in np.array_split(binary, rng.integers(1, 4))]
    return binary, Group("a", blocks, basis, 1.0)


@pytest.mark.parametrize(
    ("cells", "width"), [(15, 1), (16, 2), (255, 3), (256, 4), (513, 7), (1600, 21)]
)
def test_covariances_are_those_of_dense_residuals(simd_path, cells, width):
    rng = np.random.default_rng(cells)
    binary, group = random_group(rng, cells, 140, width, link=1)
    shuffled = rng.permutation(140)
    i, j = np.indices((140, 140)).reshape(2, -1)
    left = group.panel(right_peaks=0)
    found = covariances([left], [group.take(shuffled).panel()], i, j)
    expected = residual_covariance(binary, group.basis)
    np.testing.assert_allclose(found.reshape(140, 140), expected[:, shuffled], atol=1e-12)
    assert left.summed_variance() == pytest.approx(expected.trace())


@pytest.mark.parametrize("labels", [1, 3, 40])
def test_sparse_labels_take_out_what_their_dense_columns_would(simd_path, labels):
    rng = np.random.default_rng(labels)
    binary, group = random_group(rng, 400, 12, 1, link=1)
    batch, sex, age = rng.integers(labels, size=400), rng.integers(2, size=400), rng.random(400)
    depth = np.where((batch == 1) & (labels > 1), 50, rng.integers(20, 99, 400)).astype(float)
    batch[0] = labels  # one label has a single cell, and another a single depth
    table = pd.DataFrame({"sex": sex.astype(str), "batch": batch.astype(str), "age": age})
    terms = np.column_stack([np.eye(labels + 1)[batch], sex, age])
    design = np.column_stack([np.log(depth), np.log(depth) ** 2, terms, terms * depth[:, None]])
    basis, by_label = split_basis(depth, table)
    group = Group("a", group.blocks, basis, 1.0, labels=by_label)
    assert group.freedom == 400 - np.linalg.matrix_rank(design) and basis.shape[1] <= 6
    panels, (i, j) = [group.panel()], np.indices((12, 12)).reshape(2, -1)
    expected = residual_covariance(binary, design)
    np.testing.assert_allclose(covariances(panels, panels, i, j)[0], expected.ravel(), atol=1e-12)
    dense = model_basis(depth, table)
    np.testing.assert_allclose(dense.T @ dense, np.eye(400 - group.freedom), atol=1e-9)


def test_gradients_are_the_same_for_a_band_and_for_scattered_pairs(simd_path):
    rng = np.random.default_rng(0)
    panels = [random_group(rng, cells, 30, 5, link=1)[1].panel() for cells in (300, 1100)]
    (i, j), weights = np.triu_indices(30), np.array([0.7, 1.3])
    thresholds, order = rng.uniform(0, 0.01, len(i)), rng.permutation(len(i))
    band = squared_gradients(panels, panels, i, j, weights, thresholds)
    beyond = np.abs(covariances(panels, panels, i, j)) * weights[:, None] - thresholds
    np.testing.assert_allclose(band, (np.maximum(beyond, 0) ** 2).sum(axis=0), rtol=1e-12)
    scattered = squared_gradients(panels, panels, i[order], j[order], weights, thresholds[order])
    assert np.array_equal(scattered, band[order]) and 0 < np.mean(band > 0) < 1


@pytest.mark.parametrize("width", [0, 5, 16, 21])
def test_blocks_multiply_as_their_matrix_does(simd_path, width):
    rng = np.random.default_rng(width)
    matrix = sparse.csr_array(rng.random((90, 9_000)) < 0.02)
    rows, peaks = rng.permutation(90)[:70], rng.permutation(9_000)[:500]
    held, dense = Block.of(matrix, rows).take(peaks), matrix[rows][:, peaks].toarray()
    sent = pickle.loads(pickle.dumps(held))
    assert len(sent.entries) == dense.sum()
    scores, loadings = rng.normal(size=(70, width)), rng.normal(size=(500, width))
    for block in (held.arrays(), sent.arrays()):
        np.testing.assert_allclose(sum_over_cells(block, scores), dense.T @ scores, atol=1e-5)
        np.testing.assert_allclose(sum_over_peaks(block, loadings), dense @ loadings, atol=1e-5)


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
        block = Block.of(sparse.csr_array(rng.random((4000, 200)) < chance))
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
        ([0, 1], [0], 5),
        ([0, 1], [0], 3),
    ],
)
def test_malformed_panels_are_refused(starts, cells, count):
    with pytest.raises(ValueError, match=r"block|cell|basis"):
        Panel([(starts[:-1], starts[1:], np.array(cells), count)], np.ones((4, 1)), None, 1)


def test_entries_outside_their_arrays_are_refused():
    block = [0], [1], [0], 4
    for call in [
        lambda: by_peak([0], [2], [0], 3),
        lambda: by_peak([0], [1], [3], 3),
        lambda: by_peak([0], [1], [-1], 3),
        lambda: by_peak(np.zeros(70_000), np.zeros(70_000), [], 3),
        lambda: sum_over_cells(block, np.ones((3, 1))),
        lambda: sum_over_peaks(([0], [1], [4], 4), np.ones((1, 1))),
        lambda: Panel([block], np.ones((4, 1)), (np.full((4, 2), 2), np.ones((4, 2)), 2), 1),
    ]:
        with pytest.raises(ValueError, match=r"range|block|basis"):
            call()


def test_pairs_outside_their_panels_are_refused():
    small, large = (Panel([([0], [1], [0], n)], np.ones((n, 1)), None, 1) for n in (4, 600))
    only_left = Panel([([0], [1], [0], 4)], np.ones((4, 1)), None, 0)
    for left, right, i, j in [
        ([small], [small], [1], [0]),
        ([small], [small], [0], [-1]),
        ([small], [small], [0, 0], [0]),
        ([small], [only_left], [0], [0]),
        ([small], [large], [0], [0]),
        ([small], [None], [0], [0]),
        ([small], [], [0], [0]),
    ]:
        with pytest.raises(ValueError, match=r"peak|panel"):
            covariances(left, right, np.array(i), np.array(j))
