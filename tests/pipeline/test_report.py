import re

import anndata
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from reference.report_pages import first_screen, leaders, table, unpacked

import pyreg
from pyreg.core.record import Record
from pyreg.io.store.result import save
from pyreg.pipeline.report import lookup
from pyreg.pipeline.report.blocks import MAX_ROWS, Listing
from pyreg.simulate.study import simulate_study

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Its folder, and the keywords for cells and for sites."""
    folder = tmp_path_factory.mktemp("my data")
    simulate_study(folder, groups=2, donors=3, cells=240, genes=60, treated=True)
    atac = anndata.read_h5ad(folder / "atac.h5ad")
    return folder, atac, {"genome": folder / "genome.fa", "motifs": folder / "motifs.jaspar"}


@pytest.fixture
def report(tmp_path):
    return lambda results, **more: pyreg.report(results, output=tmp_path / "report.html", **more)


def test_objects_files_and_attached_results_say_the_same(study, report, tmp_path):
    folder, atac, species = study
    genes, paths = folder / "genes.gtf", [tmp_path / name for name in ("n", "c", "t", "z.h5ad")]
    cells = {"groupby": "celltype", "genes": genes}
    results = [
        pyreg.network(folder / "samples.tsv", genes=genes, **species, output=paths[0]),
        pyreg.contrast(atac, groupby="celltype", donor="donor", **species, output=paths[1]),
        pyreg.traits(atac, **cells, variants=folder / "variants.tsv", output=paths[2]),
        pyreg.tf_activity(atac, **species, output=paths[3]),
    ]
    words, named = first_screen(page := report(results)), leaders(page)
    assert list(named) == ["typeA", "typeB"] and all(named.values())
    assert not set(named["typeA"]) & set(named["typeB"])
    variants = table(page, re.search("Variants and their genes in type.", page.read_text())[0])
    assert {"position", "PIP", "gene", "distance (kb)"} <= set(variants)
    assert first_screen(report(paths)) == words
    assert "my data" not in page.read_text() and str(tmp_path) not in page.read_text()
    pyreg.attach(holder := atac.copy(), *results)
    assert first_screen(report(holder)) == words

    assert "vary most" in first_screen(report(results[3]))
    assert "No RNA" in first_screen(report(results[1])) and all(leaders(page).values())
    one = next(iter(results[0].networks))
    for network in (results[0].networks[one], pyreg.read_network(results[0], one)):
        assert "its leading TFs are TF" in first_screen(report(network))
    with pytest.raises(pyreg.InputError, match="give all that contrast returned"):
        report(results[1].tfs)


def test_when_nothing_passes_it_says_so(study, report):
    folder, atac, species = study
    atac = atac.copy()
    days = np.random.default_rng(0).choice(["0", "3", "1"], atac.n_obs)
    atac.obs["day"] = pd.Categorical(days, ["3", "0", "1"])
    results = [
        pyreg.contrast(atac, groupby="day", **species),
        pyreg.contrast(atac, groupby="day", reference="0", **species),
        pyreg.traits(atac, groupby="day", variants=folder / "variants.tsv"),
    ]
    words = first_screen(page := report(results))
    assert list(leaders(page).items()) == [("3", []), ("0", []), ("1", [])]
    assert "No TF passes" in words and "points to no group" in words and "No donors" in words
    assert words.count("against 0: no TF passes. No single peak passes.") == 2


def made_links(gaps):
    random, start = np.random.default_rng(0), np.arange(len(gaps)) * 10_000
    return pd.DataFrame(
        {
            "peak1": [f"chr1:{s}-{s + 500}" for s in start],
            "peak2": [f"chr1:{s}-{s + 500}" for s in start + 500 + gaps],
            "group": random.choice(["B", "T"], len(gaps)),
            "score": random.uniform(0.1, 1, len(gaps)),
            "q": random.choice([0.01, 0.05, 1, np.nan], len(gaps), p=[0.1, 0.1, 0.1, 0.7]),
        }
    )


def stored(links, path, record=None, **checks):
    record = record or Record("coaccess")
    record.checks |= checks
    save(links, record, path)
    return path


@pytest.mark.parametrize("name", ["links.tsv.gz", "links.parquet"])
@pytest.mark.parametrize("checks", [{}, {"unresolved_pairs": 1}], ids=["0.1.0", "current"])
def test_links_are_the_best_that_pass_with_genes(report, tmp_path, monkeypatch, name, checks):
    monkeypatch.setattr("pyreg.core.spill.BATCH_ROWS", 500)
    links = made_links(gaps := np.tile([500, 5000], 2000))
    starts = np.arange(0, 40_000_000, 70_001)
    genes = pd.DataFrame({"chrom": "1", "start": starts, "end": starts + 9, "strand": "+"})
    genes["name"] = [f"G{start}" for start in starts]
    page = report(stored(links, tmp_path / name, **checks), genes=genes)
    shown = table(page, "The strongest links")
    # The q of 0.1.0 does not rule out one fragment in both peaks.
    passing = links[(links["q"] <= 0.1) & ((gaps > 2000) | bool(checks))]
    best = passing.sort_values(["q", "score"], ascending=[True, False])[:MAX_ROWS]
    assert f"{len(passing):,} pairs of peaks" in first_screen(page)
    assert list(shown["peak2"]) == list(best["peak2"])
    for row, (_, link) in zip(best.index, shown.iterrows(), strict=True):
        centres = row * 10_000 + np.array([[250], [750 + gaps[row]]])
        distances = np.abs(starts - centres).min(axis=0)
        assert link["gene"] == genes["name"][distances.argmin()]
        assert float(link["distance (kb)"]) == pytest.approx(distances.min() / 1000, abs=0.051)
        assert float(link["apart (kb)"]) == (gaps[row] + 500) / 1000


@pytest.mark.parametrize("rows", [0, 3])
def test_without_a_link_there_is_no_table(report, tmp_path, rows):
    page = report(stored(made_links(np.full(3, 500))[:rows], tmp_path / "links.tsv"))
    assert "No two peaks open together" in first_screen(page)
    assert "The strongest links" not in page.read_text()


def test_doubts_reach_the_first_screen_without_the_users_folders(report, tmp_path):
    (folder := tmp_path / "secret project").mkdir()
    (folder / "genome.fa").touch()
    record = Record("coaccess", {"genome": folder / "genome.fa"})
    record.leave_out("peaks", 90, f"on contigs that {folder}/genome.fa lacks", of=100)
    record.leave_out("cells", 60, "not in /home/secret/cells.tsv", of=100)
    record.leave_out("genes", 1, "a trifle", of=100)
    checks = {"cells_per_group": {"B": 30, "T": 500}, "missing_q": ["q is missing for B: too few"]}
    page = report(stored(made_links(np.full(50, 5000)), folder / "links.tsv", record, **checks))
    words = first_screen(page)
    assert "90% of the peaks are on contigs that genome.fa lacks" in words
    assert "60% of the cells" in words and "under 100 in B," in words and "missing for B" in words
    assert "a trifle" not in words and "a trifle" in page.read_text()
    assert "secret" not in page.read_text()


def test_tables_and_figures_keep_to_their_budgets(report, tmp_path, monkeypatch):
    monkeypatch.setattr("pyreg.pipeline.report.page.TABLE_BUDGET_BYTES", 100_000)
    links = made_links(np.full(3000, 5000)).assign(group="<" * 500)
    page = report(stored(links, tmp_path / "links.parquet")).read_text()
    assert len(page) < 100_000
    assert "the page is full" in page and "the rest are in the stored results" in page


def test_the_look_up_keeps_each_names_best_rows_and_counts_the_rest(monkeypatch):
    monkeypatch.setattr(lookup, "MAX_ROWS", 3000)
    axes = {"group": list("ABC"), "gene": [f"G{n}" for n in range(400)], "TF": list("pqrstuvwxyz")}
    rows = pd.MultiIndex.from_product(axes.values(), names=list(axes)).to_frame(index=False)
    rows["targets"] = np.random.default_rng(0).uniform(size=len(rows))
    whole = pa.Table.from_pandas(rows)
    batches = (whole.slice(start, 1000) for start in range(0, len(rows), 1000))
    index = lookup.Index([Listing({"gene": "", "TF": ""}, batches, "targets")], {"G7"})
    monkeypatch.setattr(lookup, "BUDGET_BYTES", 9000)
    (packed,), cut_rows = index.packed()
    columns = {column["key"]: column for column in unpacked(packed)["columns"]}
    kept = pd.DataFrame({key: np.array(c["values"])[c["codes"]] for key, c in columns.items()})
    assert len(packed) <= 9000 and len(kept) + cut_rows == len(rows) and cut_rows > len(rows) - 3000
    counts = kept["gene"].value_counts()
    cut = pd.Series(columns["gene"]["cut"], columns["gene"]["values"])
    assert list(counts + cut) == [33] * 400 and counts["G7"] > 3 * counts.median()
    best = rows.loc[rows.groupby("gene")["targets"].idxmax(), list(axes)]
    assert len(best.merge(kept)) == 400


def test_what_has_no_record_is_refused(report, tmp_path):
    (tmp_path / "links.tsv").write_text("peak1\tpeak2\n")
    for source in (tmp_path / "links.tsv", pd.DataFrame({"a": [1]}), anndata.AnnData(np.eye(2))):
        with pytest.raises(pyreg.InputError, match="no pyreg record"):
            report(source)
