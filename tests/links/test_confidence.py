"""q-values against planted truth. bench/coaccess_fdr.py tries more scenarios and seeds."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from pyreg import coaccess
from pyreg.links.confidence.q_values import BANDS, count_slots, rates_by_slot, slots
from pyreg.links.confidence.rates import RATES, q_by_step, steps
from pyreg.simulate.cells import count_calls, random_hubs, random_peaks, simulate_cells

GROUPS = dict.fromkeys("abc", 1000)
PEAKS = random_peaks(1200, spacing=15_000)


def calls(simulated, **options):
    return count_calls(coaccess(simulated.cells, groupby="group", **options), simulated.truth, 3)


def test_the_false_share_holds_in_each_column():
    total = sum(
        calls(simulate_cells(GROUPS, PEAKS, 60, accessibility=0.2, seed=seed), seed=seed)
        for seed in range(4)
    )
    assert (total["called"] > [1500, 700, 100]).all()
    assert (total["false"] <= stats.binom.ppf(0.99, total["called"], 0.1)).all()


@pytest.mark.parametrize("states", [0, 12])
def test_cell_states_and_depth_alone_give_almost_no_calls(states):
    settings = {"accessibility": 0.2, "program_strength": 0.9, "depth_variation": 0.8}
    total = sum(
        calls(simulate_cells(GROUPS, PEAKS, 0, seed=seed, **settings), states=states)
        for seed in range(2)
    )
    assert total["called"].sum() <= 10


def test_removing_states_finds_more_links_and_never_takes_a_hub_for_one():
    simulated = simulate_cells(GROUPS, PEAKS, 60, accessibility=0.2, program_strength=0.9)
    found = [calls(simulated, states=states).loc["q", "called"] for states in (0, 12)]
    assert found[1] > 1.5 * found[0]

    hubs = random_hubs(PEAKS, list(GROUPS), 3, size=12, strength=2.0)
    simulated = simulate_cells(GROUPS, PEAKS, hubs, accessibility=0.3, programs=0)
    found = [calls(simulated, states=states).loc["q", "called"] for states in (0, 12)]
    assert found[1] > 0.9 * found[0] > 300


def test_a_batch_effect_gives_no_links_once_named():
    simulated = simulate_cells(GROUPS, PEAKS, 0, accessibility=0.2, batches=3, batch_strength=0.8)
    # Without states, which would find these batches unaided.
    assert calls(simulated, states=0).loc["q", "called"] > 100
    assert calls(simulated, states=0, covariates="batch")["called"].sum() == 0
    assert calls(simulated, covariates="batch")["called"].sum() == 0


def test_copy_number_is_not_a_link():
    rng = np.random.default_rng(0)
    simulated = simulate_cells(GROUPS, random_peaks(1800, contigs=3, spacing=15_000), 0)
    copies = np.repeat(rng.integers(1, 5, (3000, 3)), 600, axis=1)
    simulated.cells.X = sparse.csr_matrix(rng.random(copies.shape) < 0.06 * copies)
    assert calls(simulated, states=0)["called"].sum() <= 5


@pytest.mark.parametrize("deeper", [True, False])
def test_depth_or_accessibility_alone_is_no_difference(deeper):
    groups = dict.fromkeys(GROUPS, 2000)
    hubs = [replace(hub, groups=list(GROUPS)) for hub in random_hubs(PEAKS, ["a"], 60)]
    rates = np.tile(np.random.default_rng(0).lognormal(-2.3, 0.5, 1200), (3, 1))
    rates[0, slice(None) if deeper else np.ravel([hub.peaks for hub in hubs])] *= 5
    found = calls(simulate_cells(groups, PEAKS, hubs, accessibility=rates))
    assert found.loc["q_any", "called"] > 300
    assert found.loc["q_diff", "called"] == 0


def test_a_negative_link_is_found_and_q_needs_the_sign_of_the_score():
    cells = simulate_cells({"a": 1500}, PEAKS, 0, accessibility=0.3).cells
    counts = cells.X.toarray()
    firsts = np.arange(10, 290, 20)
    counts[:, firsts] = np.random.default_rng(0).random((1500, len(firsts))) < 0.4
    counts[:, firsts + 1] = 1 - counts[:, firsts]
    cells.X = sparse.csr_matrix(counts)
    passing = coaccess(cells).query("q <= 0.1")
    assert set(cells.var_names[firsts]) <= set(passing["peak1"])
    assert (passing["score"] < 0).all()


def test_joint_fitting_evens_out_unequal_groups():
    peaks = random_peaks(800, spacing=15_000)
    groups = {"large": 3000, "medium": 600, "small": 150}
    hubs = random_hubs(peaks, list(groups), 40, shared=1)
    cells = simulate_cells(groups, peaks, hubs, accessibility=0.2).cells
    joint = coaccess(cells, groupby="group")
    separate = pd.concat(
        coaccess(cells[cells.obs["group"] == name], groupby="group") for name in groups
    )

    def specific_share(links):
        return (~links.duplicated(["peak1", "peak2"], keep=False)).mean()

    assert specific_share(joint) < 0.5 * specific_share(separate)

    l1 = coaccess(cells[cells.obs["group"] == "medium"]).attrs["pyreg"]["parameters"]["l1"]
    one_penalty = [len(coaccess(cells[cells.obs["group"] == name], l1=l1)) for name in groups]
    counts = joint["group"].value_counts()
    assert counts.max() / counts.min() < 0.5 * max(one_penalty) / min(one_penalty)


def test_a_pairs_rates_by_hand():
    def found(statistics):
        return slots(np.zeros(len(statistics), int), np.outer(statistics, [1.0, 0]))

    links, decoys = found([9] * 8 + [3] * 12 + [-9]), found([4] * 30 + [-1])
    pairs = np.full(BANDS, 1000)
    q, rates = rates_by_slot(count_slots(links), count_slots(decoys), pairs, 10 * pairs, 1e9, 1)
    expected = [(0.1 + 0.1**0.5) / 8, (3.1 + 3.1**0.5) / 20, 0.1 + 0.1**0.5]
    np.testing.assert_allclose(q[found([9, 3, -9])[:, 0]], expected)
    expected = [(0.1 + 0.1**0.5 / 2) / 8, (3 + 3**0.5 / 2) / 12, 0.1 + 0.1**0.5 / 2]
    np.testing.assert_allclose(rates[found([9, 3, -9])[:, 0]], expected)


def test_q_by_hand():
    at = steps(np.array([0.0625] * 64 + [0.25] * 20 + [0.5625]))
    q = q_by_step(np.bincount(at, minlength=len(RATES)))
    np.testing.assert_allclose(q[np.unique(at)], [(4 + 1) / 64, (9 + 1.5) / 84, 0.5625**3])
