"""One fragment in two peaks is no link, and no evidence for another."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from pyreg import coaccess
from pyreg.core.thresholds import LONGEST_FRAGMENT
from pyreg.links.fit.selection import find_copies
from pyreg.model.intervals import Intervals
from pyreg.simulate.cells import Hub, count_calls, random_peaks, simulate_cells
from pyreg.simulate.fragments import count_overlaps, simulate_fragments

GROUPS = dict.fromkeys("ab", 1000)
Q = ["q", "q_any", "q_diff"]
SETTINGS = {"groupby": "group", "window": 100_000}
# Every second peak lies 50 bases after the one before it.
PEAKS = random_peaks(800, spacing=8_000)
PEAKS.loc[1::2, ["start", "end"]] = PEAKS.loc[::2, ["start", "end"]].to_numpy() + 550


def drawn(hubs, peaks=PEAKS):
    simulated = simulate_cells(GROUPS, peaks, hubs, accessibility=0.2)
    return simulated, simulate_fragments(simulated.cells)


def from_file(fragments, obs, peaks, folder):
    fragments.to_csv(folder / "fragments.tsv", sep="\t", header=False, index=False)
    return coaccess(folder / "fragments.tsv", peaks=peaks, obs=obs, **SETTINGS)


def named(peaks):
    return peaks.set_axis([f"{c}:{start}-{end}" for c, start, end in peaks.to_numpy()])


def gaps(links, peaks):
    return peaks["start"][links["peak2"]].to_numpy() - peaks["end"][links["peak1"]].to_numpy()


@pytest.fixture(scope="module")
def null():
    simulated, fragments = drawn(0)
    return count_overlaps(fragments, simulated.cells.obs, simulated.cells.var), fragments


def test_simulated_fragments_have_real_lengths_and_span_peaks(null):
    cells, fragments = null
    lengths = fragments["end"] - fragments["start"]
    assert 0.02 < (lengths > 500).mean() < 0.05 and 0.002 < (lengths > 1000).mean() < 0.005
    assert 1.05 < cells.X.sum() / len(fragments) < 1.3


@pytest.mark.parametrize("preset", ["default", "jrim", "cicero"])
def test_a_matrix_without_links_gives_none(null, preset):
    cells = null[0].copy()
    cells.obsm["X_umap"] = np.random.default_rng(0).normal(size=(cells.n_obs, 2))
    links = coaccess(cells, preset=preset, **SETTINGS)
    close = links[gaps(links, cells.var) < LONGEST_FRAGMENT]
    assert len(close) > 500 and (close[Q] == 1).all(axis=None)
    assert links.attrs["pyreg"]["checks"]["unresolved_pairs"] >= 400
    assert not (links[Q] <= 0.1).any(axis=None)


def test_touching_bins_without_links_give_none(null):
    cells, fragments = null
    bins = fragments[["chrom"]].assign(start=fragments["start"] // 5000 * 5000).drop_duplicates()
    bins = named(bins.assign(end=bins["start"] + 5000))
    links = coaccess(count_overlaps(fragments, cells.obs, bins), **SETTINGS)
    assert links["score"][gaps(links, bins) == 0].max() > 0.1
    assert not (links[Q] <= 0.1).any(axis=None)


def test_fragments_without_links_give_none(null, tmp_path):
    cells, fragments = null
    links = from_file(fragments, cells.obs, cells.var, tmp_path)
    assert links.attrs["pyreg"]["checks"]["unresolved_pairs"] == 0
    assert not (links[Q] <= 0.1).any(axis=None)


def test_fragments_find_real_links_between_close_peaks(tmp_path):
    simulated, fragments = drawn([Hub([n, n + 1], list(GROUPS)) for n in range(0, 800, 20)])
    links = from_file(fragments, simulated.cells.obs, simulated.cells.var, tmp_path)
    called, false, planted = count_calls(links, simulated.truth, 2).loc["q_any"]
    assert called - false > 0.8 * planted and false <= stats.binom.ppf(0.99, called, 0.1)


def test_shared_fragments_do_not_lift_other_pairs_or_steer_the_penalties():
    simulated, fragments = drawn(30, random_peaks(800, spacing=3_000))
    cells = simulated.cells
    links = coaccess(count_overlaps(fragments, cells.obs, cells.var), **SETTINGS)
    calls = count_calls(links, simulated.truth, 2)
    assert calls.loc["q", "called"] > 100
    assert (calls["false"] <= stats.binom.ppf(0.99, calls["called"], 0.1)).all()
    ours, clean = (found.attrs["pyreg"] for found in (links, coaccess(cells, **SETTINGS)))
    assert ours["parameters"]["l1"] == pytest.approx(clean["parameters"]["l1"], rel=0.1)


@pytest.mark.parametrize("given", ["default", "jrim", "fragments"])
def test_copies_of_peaks_are_named_and_add_no_calls(given, tmp_path, caplog):
    simulated, fragments = drawn(30, random_peaks(800, spacing=8_000))
    obs, peaks = simulated.cells.obs, simulated.cells.var
    shifted = named(peaks.assign(start=peaks["start"] + 100, end=peaks["end"] + 100)[::2])

    def fit(peaks):
        if given == "fragments":
            return from_file(fragments, obs, peaks, tmp_path)
        cells = count_overlaps(fragments, obs, peaks)
        metacells = pd.DataFrame({"cell": obs.index, "metacell": np.arange(len(obs)) // 2})
        preset = {"metacells": metacells, "l1": 0.01, "l2": 0.005} if given == "jrim" else {}
        return coaccess(cells, preset=given, **preset, **SETTINGS)

    clean, links = fit(peaks), fit(pd.concat([peaks, shifted]))
    assert f"800 peaks overlap another (such as {peaks.index[0]}, {shifted.index[0]}" in caplog.text
    assert ("400 peaks: copies" in caplog.text) == (given != "jrim")  # a preset fits every peak
    called = links[links["q"] <= 0.1].replace(
        dict(zip(shifted.index, peaks.index[::2], strict=True))
    )
    assert not called.duplicated(["peak1", "peak2", "group"]).any()
    assert (called["peak1"] != called["peak2"]).all()
    assert len(called) > 50 and 0.4 < len(called) / (clean["q"] <= 0.1).sum() < 1.15


def test_a_copy_shares_half_of_a_more_open_peak_that_is_kept(record):
    starts = np.array([0, 200, 400, 2000, 2499, 5000, 5000])
    peaks = Intervals.at(["chr1"] * 7, starts, starts + 500)
    copies = find_copies(peaks, np.array([9, 8, 7, 1, 2, 3, 4]), record)
    assert np.flatnonzero(copies).tolist() == [1, 5]
    assert record.checks["overlapping_peaks"] == 7


def test_a_matrix_whose_every_pair_is_unresolved_has_no_confident_link():
    starts = np.arange(200) // 2 * 1_000_000 + np.arange(200) % 2 * 600 + 1_000
    peaks = named(pd.DataFrame({"chrom": "chr1", "start": starts, "end": starts + 500}))
    counts = np.repeat(np.random.default_rng(0).random((300, 100)) < 0.3, 2, axis=1)
    links = coaccess(anndata.AnnData(sparse.csr_matrix(counts, dtype=int), var=peaks), l1=0.1)
    assert len(links) == 100 and (links[["q", "q_any"]] == 1).all(axis=None)
