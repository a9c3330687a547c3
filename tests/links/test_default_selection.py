"""What the commands that read links report by default, above all where there is nothing to find."""

from itertools import cycle

import anndata
import numpy as np
import pandas as pd
import pytest

from pyreg.io.links.read import read_links
from pyreg.io.reference.genes import read_genes
from pyreg.links.analyse.ccans import ccans
from pyreg.links.analyse.compare import compare
from pyreg.links.fit.coaccess import coaccess
from pyreg.links.genes.gene_activity import gene_activity
from pyreg.model.gene_sets import gene_set_enrichment
from pyreg.networks.infer.link_evidence import link_evidence
from pyreg.pipeline.export import export
from pyreg.simulate.cells import Hub, random_hubs, random_peaks, simulate_cells

SIZES = {"A1": 4000, "A2": 600, "B1": 4000, "B2": 600}
ALL = list(SIZES)
PEAKS = random_peaks(2400)
GENES = PEAKS[::2].assign(gene=PEAKS.index[::2].map("g{}".format), strand="+")
GENE = pd.DataFrame({"chrom": ["chr1"], "start": 100, "end": 900, "gene": "G", "strand": "+"})
PROMOTER, NEAR, FAR, FURTHER = "chr1:0-500", "chr1:1200-1700", "chr1:9000-9500", "chr1:20000-20500"


def study(*patterns, strength=1.2, **settings):
    places = random_hubs(PEAKS, ALL, 120)
    hubs = [Hub(h.peaks, own, strength) for h, own in zip(places, cycle(patterns))]
    simulated = simulate_cells(SIZES, PEAKS, hubs, **settings)
    return simulated, coaccess(simulated.cells, groupby="group", threads=1)


def table(*rows, columns=("group", "score", "q", "q_diff")):
    return pd.DataFrame(rows, columns=["peak2", *columns]).assign(peak1=PROMOTER)


def test_noise_gives_no_finding_and_every_result_is_valid(tmp_path, cli):
    links = study()[1]
    assert len(links) > 10_000
    settings = {"genes": GENES, "gene_sets": {"set": GENES["gene"][:50]}}
    result = compare(links, subsets={"large": ["A1", "B1"]}, output=tmp_path / "out", **settings)
    for name in ("links", "tree", "genes", "functional_peaks", "enrichment"):
        assert getattr(result, name).empty
    assert result.subsets["p"].tolist() == [1]
    assert ccans(links).empty
    assert export(links, "bedpe", tmp_path / "a.bedpe").empty
    for given in (links, links.drop(columns=["q", "q_any", "q_diff"])):
        assert not compare(given, genes=GENES, max_q=1).activity["differential"].any()
    by_z = compare(links, genes=GENES, max_q=1, min_z=0.9).activity.query("differential")
    assert by_z["gene"].nunique() > len(GENES) / 2

    links.to_parquet(tmp_path / "links.parquet")
    shown = cli("plot", "locus", tmp_path / "links.parquet", "-o", tmp_path / "locus.png")
    assert "No link has q <= 0.1" in shown.output
    for figure in ("groups", "features"):
        shown = cli("plot", figure, tmp_path / "out", "-o", tmp_path / "none.png", exit_code=1)
        assert "nothing to compare" in shown.output


def test_independent_peaks_add_to_no_gene():
    simulated, links = study(programs=0, group_variation=0)
    assert gene_activity(simulated.cells, links=links, genes=GENES).var["linked_peaks"].sum() <= 2


def test_more_cells_make_nothing_specific():
    result = compare(study(ALL)[1], genes=GENES, subsets={"large": ["A1", "B1"]})
    groups = result.groups.set_index("group")
    assert groups["selected"]["A1"] > groups["selected"]["A2"] > groups["selected"]["A1"] / 2
    assert groups["links"]["A1"] < 2 * groups["links"]["A2"]
    assert groups["specific"].sum() == 0
    assert not result.activity["differential"].any()
    assert result.subsets[["exclusive", "p"]].to_numpy().tolist() == [[0, 1]]


def test_planted_specific_links_and_their_genes_are_found():
    simulated, links = study(ALL, ALL, ALL, ["A1"], ["B2"], strength=1.5)
    # The truth gives each gene only the peak that it starts in.
    result = compare(links, upstream=0, downstream=0, genes=GENES)
    own = [hub for hub in simulated.hubs if len(hub.groups) == 1]
    genes = {(f"g{peak}", hub.groups[0]) for hub in own for peak in hub.peaks}
    pairs = simulated.truth.drop_duplicates(["peak1", "peak2"], keep=False)
    for found, planted in [
        (result.activity.query("differential")[["gene", "group"]], genes),
        (
            result.links[result.links["class"] == "specific"][["peak1", "peak2", "groups"]],
            set(pairs.itertuples(index=False, name=None)),
        ),
    ]:
        right = [row in planted for row in found.itertuples(index=False, name=None)]
        assert sum(right) >= max(10, 0.9 * len(right))


def test_lineages_cluster_and_sizes_do_not():
    links = study(ALL, ALL, ALL, ["A1", "A2"], ["B1", "B2"])[1]

    def first_merges(**settings):
        return {frozenset(g.split(";")) for g in compare(links, **settings).tree["groups"][:2]}

    assert first_merges() == {frozenset(["A1", "A2"]), frozenset(["B1", "B2"])}
    assert frozenset(["A1", "B1"]) in first_merges(max_q=1, cluster_by="jaccard")


def test_without_q_a_gene_is_tested_by_its_share_of_links():
    rng, names = np.random.default_rng(0), "chr1:" + PEAKS["start"].astype(str)
    names = (names + "-" + PEAKS["end"].astype(str)).to_numpy()
    rows = [
        (names[gene], names[gene + step], group, 0.1)
        for gene in range(0, 560, 20)
        for step in range(1, 20)
        for group, rate in {"large": 0.6, "b": 0.1, "c": 0.1}.items()
        if rng.random() < ({"b": 1}.get(group, 0.05) if gene == 100 else rate)
    ]
    links = pd.DataFrame(rows, columns=["peak1", "peak2", "group", "score"])
    found = compare(links, genes=GENES[:280:10]).activity.query("differential")
    assert found[["gene", "group"]].to_numpy().tolist() == [["g100", "b"]]


def test_just_missing_the_limit_is_not_lacking_the_link():
    links = table(
        (NEAR, "a", 0.2, 0.09, 1),
        (NEAR, "b", 0.2, 0.11, 1),
        (FAR, "a", 0.2, 0.01, 1),
        (FURTHER, "a", 0.2, 0.01, 0.01),
        (FURTHER, "b", 0.01, 0.9, 0.01),
    )
    assert list(compare(links).links["class"]) == ["common", "undecided", "specific"]
    assert list(compare(links, max_q=1).links["class"]) == ["common", "specific", "common"]


def test_a_group_without_q_has_no_confident_link(record):
    links = table((FAR, "a", 0.2, 0.01, None), (FURTHER, "tiny", 0.9, None, None))
    assert read_links(links).select(record, group="tiny").to_frame().empty
    assert record.left_out[0]["examples"] == ["tiny"]
    assert list(compare(links).links["class"]) == ["undecided"]


@pytest.mark.parametrize(
    ("q", "checks", "selected", "evidence"),
    [
        (0.01, None, 2, 2),
        (0.01, {"unresolved_pairs": 0}, 2, 2),
        (0.01, {}, 1, 1),
        (1, {"unresolved_pairs": 1}, 1, 1),
        (None, None, 2, 1),
    ],
)
def test_a_pair_that_one_fragment_could_join(q, checks, selected, evidence, record, tmp_path):
    links = table((NEAR, 0.5, q), (FAR, 0.1, q and 0.01), columns=["score", "q"])
    if checks is not None:
        links.attrs["pyreg"] = {"command": "coaccess", "checks": checks}
    assert len(export(links, "bedpe", tmp_path / "a.bedpe")) == selected
    assert len(export(links, "bedpe", tmp_path / "b.bedpe", max_q=1)) == 2
    (pairs,) = link_evidence(links, [None], read_genes(GENE, record), record)
    assert pairs.matrix.nnz == evidence
    assert sum(entry["count"] for entry in record.left_out) == 2 - evidence
    cells = anndata.AnnData(np.eye(3), var=pd.DataFrame(index=[PROMOTER, NEAR, FAR]))
    for max_q in (None, 1):
        scores = gene_activity(cells, links=links, genes=GENE, max_q=max_q)
        assert scores.var["linked_peaks"].item() == evidence


def test_a_weak_link_adds_to_a_gene_only_if_its_peak_marks_the_same_cells():
    rng, own_type = np.random.default_rng(0), np.arange(5000) < 500
    rates = np.column_stack([0.5 * own_type, 0.5 * own_type, np.full((5000, 41), 0.5)])
    names = [PROMOTER, FAR, FURTHER, *(f"chr1:{i}00000-{i}00500" for i in range(1, 41))]
    cells = anndata.AnnData(1.0 * (rng.random(rates.shape) < rates), var=pd.DataFrame(index=names))
    links = table((FAR, 0.1, 0.6), (FURTHER, 0.1, 0.6), columns=["score", "q"])
    scored = gene_activity(cells, links=links, genes=GENE).X.toarray().ravel() > 0
    np.testing.assert_array_equal(scored, cells.X[:, :2].any(axis=1))


def test_pbmc_markers_stay_specific_and_follow_the_rna(data):
    cells, rna = (anndata.read_h5ad(data / f"pbmc/{name}.h5ad") for name in ("atac", "rna"))
    expression = rna.to_df().set_axis(rna.var["symbol"].astype(str), axis=1)
    links, genes = coaccess(cells, groupby="celltype", threads=1), data / "pbmc/genes_hg38.bed.gz"
    default, every, promoters = (
        gene_activity(cells, links=links, genes=genes, **settings).to_df()
        for settings in [{}, {"max_q": 1}, {"min_score": 1}]
    )
    share = (default["CD79A"] > 0).groupby(cells.obs["celltype"], observed=True).mean()
    assert share["CD4 naive T"] < 0.1
    assert share["naive B"] > 0.5
    r = [each.corrwith(expression, drop=True).mean() for each in (default, every, promoters)]
    assert r[0] > r[1] > r[2] + 0.03

    branches = [set(groups.split(";")) for groups in compare(links).tree["groups"]]
    assert {"naive B", "memory B"} in branches
    assert {"CD14+ Monocytes", "FCGR3A+ Monocytes"} in branches
    assert {
        "CD4 naive T",
        "CD4 memory T",
        "CD8 naive T",
        "CD8 activated T",
        "MAIT",
        "NK",
    } in branches


def test_a_string_is_one_gene():
    found = gene_set_enrichment("ABC", {"s": "ABC"}, ["A", "B", "C", "ABC"])
    assert found[["overlap", "set_size", "list_size", "genes"]].iloc[0].tolist() == [1, 1, 1, "ABC"]
    assert gene_set_enrichment(["ABC"], {"s": ["ABC"]}, "ABC")["background_size"].item() == 1
