import numpy as np
import pytest
from reference.likelihood import weighted_ratios

from pyreg._native.likelihood import MAX_COLUMNS, Sites
from pyreg.motifs.likelihood import likelihood_ratios


@pytest.fixture(scope="module")
def problem():
    random = np.random.default_rng(0)
    lengths = [1, 2, 3, 5, 13, 17, 24, 27, MAX_COLUMNS, *random.integers(9, 13, 18)]
    ratios = [likelihood_ratios(random.dirichlet([0.5] * 4, n)).tolist() for n in lengths]
    letters, shares = list("ACGTacgtN"), [0.2] * 4 + [0.045] * 4 + [0.02]
    sequences = ["".join(random.choice(letters, n, p=shares)) for n in (90, 0, 1, 11, 60)]
    weights = [random.uniform(0.1, 1, len(each)).astype(np.float32) for each in sequences]
    return ratios, sequences, weights


def test_the_kernel_agrees_with_its_twin(problem, simd_path):
    ratios, sequences, weights = problem
    sums, best, place = Sites(ratios).sums_and_best(sequences, np.concatenate(weights))
    for row, column in np.ndindex(sums.shape):
        each = weighted_ratios(ratios[column], sequences[row], weights[row]).ravel()
        assert sums[row, column] == pytest.approx(each.sum(), rel=1e-5, abs=1e-37)
        assert best[row, column] == pytest.approx(each.max(initial=0), rel=1e-5, abs=1e-37)
        assert place[row, column] == (each.argmax() if each.any() else -1)


def test_the_bits_depend_on_neither_the_path_nor_the_other_motifs(problem, simd_path, monkeypatch):
    ratios, sequences, weights = problem
    weights = np.concatenate(weights)
    together = Sites(ratios).sums(sequences, weights)
    monkeypatch.setenv("PYREG_SIMD", "portable")
    alone = [Sites([each]).sums_and_best(sequences, weights)[0] for each in ratios]
    np.testing.assert_array_equal(together, np.hstack(alone))


def test_wrong_shapes_are_refused():
    with pytest.raises(ValueError, match="1 to 32 columns"):
        Sites([[[1, 1, 1, 1]] * (MAX_COLUMNS + 1)])
    with pytest.raises(ValueError, match="one weight per base"):
        Sites([[[1, 1, 1, 1]]]).sums(["ACGT"], np.ones(3))


def test_a_long_motif_keeps_its_informative_stretch():
    matrix = np.full((100, 4), 0.25)
    matrix[60:72] = np.eye(4)[np.arange(12) % 4]
    ratios = likelihood_ratios(matrix)
    assert len(ratios) == MAX_COLUMNS and (ratios.max(axis=1) > 3).sum() == 12
