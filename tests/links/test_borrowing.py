"""What `q` takes from other groups, what it does not depend on, and `region` and `score`."""

from dataclasses import replace
from itertools import cycle

import numpy as np
import pandas as pd
import pytest

from pyreg import coaccess, read_links
from pyreg.core.errors import InputError
from pyreg.links.confidence.sharing import Sharing
from pyreg.simulate.cells import count_calls, random_hubs, random_peaks, simulate_cells

PEAKS = random_peaks(1000, spacing=20_000)


@pytest.fixture(scope="module")
def simulated():
    groups = dict.fromkeys("abcdef", 400)
    hubs = random_hubs(PEAKS, list(groups), 50)
    hubs = [replace(hub, groups=list(own)) for hub, own in zip(hubs, cycle(["abcde"] * 3 + ["a"]))]
    return simulate_cells(groups, PEAKS, hubs, accessibility=0.15, program_strength=0.7)


@pytest.fixture(scope="module")
def links(simulated):
    return coaccess(simulated.cells, groupby="group")


def test_groups_borrow_links_but_not_one_that_has_none(simulated, links):
    called, false, _ = count_calls(links, simulated.truth, 6).loc["q"]
    assert false <= 0.1 * called
    passing = links.query("q <= 0.1")["group"].value_counts()
    alone = coaccess(simulated.cells[simulated.cells.obs["group"] == "b"])
    assert passing["b"] > max(2 * (alone["q"] <= 0.1).sum(), 50)
    assert passing.get("f", 0) <= 2


def test_the_chance_of_presence_is_calibrated_for_two_lineages():
    rng = np.random.default_rng(0)
    kinds = np.array([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1], [1] * 6, [1, 0, 0, 0, 0, 0]])
    has, reach = kinds[rng.integers(4, size=1000)], rng.uniform(2, 5, (1000, 6))
    z = 0.7 * reach * has + rng.normal(size=has.shape)
    chance, lacking = Sharing.fit(z, reach, np.ones(1000)).presence(z, reach)
    assert has[chance > 0.5].mean() == pytest.approx(chance[chance > 0.5].mean(), abs=0.02)
    assert ((chance > 0.5) != has).mean() < 0.5 * ((z > 0.35 * reach) != has).mean()
    assert lacking.mean() == pytest.approx(1 - has.all(axis=1).mean(), abs=0.03)


def test_neither_the_seed_nor_the_order_of_cells_changes_a_bit(simulated, links):
    shuffled = simulated.cells[np.random.default_rng(0).permutation(2400)].copy()
    again = coaccess(shuffled, groupby="group", seed=5)
    pd.testing.assert_frame_equal(again, links, check_exact=True)


@pytest.mark.parametrize("preset", ["jrim", "cicero"])
def test_nor_does_the_order_change_a_preset(preset):
    cells = simulate_cells({"a": 300}, 200, accessibility=0.2).cells
    rng = np.random.default_rng(0)
    cells.obsm["X_umap"] = rng.normal(size=(300, 2))
    orders = cells, cells[rng.permutation(300)].copy()
    found = [coaccess(each, preset=preset, l1=0.3) for each in orders]
    pd.testing.assert_frame_equal(*found, check_exact=True)


@pytest.mark.parametrize(("region", "end"), [("chr2", 10**9), ("2:0-2,000,000", 2_000_000)])
def test_a_region_has_the_rows_of_the_whole_run(simulated, links, region, end):
    inside = simulated.cells.var.query(f"chrom == 'chr2' and start < {end}").index
    expected = links[links["peak1"].isin(inside) & links["peak2"].isin(inside)]
    found = coaccess(simulated.cells, groupby="group", region=region)
    assert (found["q"] <= 0.1).any()
    pd.testing.assert_frame_equal(found, expected.reset_index(drop=True), check_exact=True)


@pytest.mark.parametrize("region", ["chr9", "chr2:1-2", "chr2:abc", ""])
def test_a_region_without_peaks_is_refused(simulated, region):
    with pytest.raises(InputError, match="region"):
        coaccess(simulated.cells, region=region)


def test_the_score_through_states_is_the_correlation_that_they_explain():
    cells = simulate_cells({"a": 2000}, PEAKS, 0, accessibility=0.3, program_strength=1.0).cells
    found = coaccess(cells, score="states")
    assert len(found) == found.attrs["pyreg"]["checks"]["pairs"]
    assert len(read_links(found).select().to_frame()) > 0.9 * len(found)
    assert found["q"].isna().all()
    is_open = cells.X.toarray() > 0
    depth = np.vander(np.log(is_open.sum(axis=1)), 4)
    correlation = np.corrcoef((is_open - depth @ np.linalg.lstsq(depth, is_open, rcond=None)[0]).T)
    total = correlation[tuple(cells.var_names.get_indexer(found[f"peak{s}"]) for s in "12")]
    assert np.polyfit(found["score"], total, 1)[0] == pytest.approx(1, abs=0.15)


def test_without_states_there_is_no_score_through_them():
    cells = simulate_cells({"a": 50}, PEAKS, 0, programs=0).cells
    with pytest.raises(InputError, match="no cell state"):
        coaccess(cells, score="states")
    with pytest.raises(InputError, match="no fit"):
        coaccess(cells, score="states", preset="cicero")


def test_no_link_is_lent_to_a_group_in_which_its_peak_is_closed():
    rng = np.random.default_rng(0)
    sharing = Sharing.fit(rng.normal(4, 1, (500, 4)), np.full((500, 4), 8.0), np.ones(500))
    z = np.array([[4, 4, 4, 2.0], [4, 4, 4, 0.5]])
    presence, _ = sharing.presence(z, np.array([[8, 8, 8, 8.0], [8, 8, 8, 2]]))
    assert presence[0, 3] > 0.9 and presence[1, 3] < 0.2
    assert (presence[:, :3] > 0.99).all()
