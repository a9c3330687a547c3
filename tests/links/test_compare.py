from itertools import combinations

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pyreg.core.errors import InputError
from pyreg.io.reference.motifs import Motifs
from pyreg.io.store.records import read_record
from pyreg.links.analyse.compare import compare
from pyreg.links.fit.coaccess import coaccess

GROUPS = ["B", "NK/T", "Mono", "DC"]
# Ten genes each: linked in every group, in a pair of groups, or in one.
PATTERNS = [GROUPS, GROUPS[:2], GROUPS[2:], *([group] for group in GROUPS)]
GENES = pd.DataFrame(
    {"chrom": "1", "start": np.arange(1, 71) * 5000, "gene": [f"G{i}" for i in range(70)]}
).assign(end=lambda genes: genes["start"] + 900, strand="+")
WORD = "ATTAGCTATCAG"


def peak(gene, number=0):
    start = (gene + 1) * 5000 - 100 + (number > 0) * 2000 + number * 300
    return f"chr1:{start}-{start + 200}"


def genes_of(pattern):
    return range(10 * PATTERNS.index(pattern), 10 * PATTERNS.index(pattern) + 10)


def names(pattern):
    return [f"G{gene}" for gene in genes_of(pattern)]


@pytest.fixture(scope="module")
def links():
    rows = [
        (peak(gene), peak(gene, number), group, 0.2, 0.01 if number == 1 else 0.5)
        for pattern in PATTERNS
        for gene in genes_of(pattern)
        for number in (1, 2, 3)
        for group in pattern
    ]
    rows += [(peak(gene), peak(gene, 4), "B", -0.2, 0.01) for gene in range(70)]
    table = pd.DataFrame(rows, columns=["peak1", "peak2", "group", "score", "q"])
    return table.assign(q_diff=table["q"])


def test_planted_sharing_is_found(links):
    result = compare(links, genes=GENES, max_q=1, min_z=0.9, cluster_by="jaccard")
    assert result.links["class"].value_counts().to_dict() == {
        "specific": 120,
        "shared": 60,
        "common": 30,
    }
    assert (
        result.groups.drop(columns="group").to_numpy().tolist() == [[90, 30, 30, 30, 10, 0, 90]] * 4
    )
    assert list(result.subsets["groups"]) == ["B;NK/T", "Mono;DC"]
    assert list(result.subsets["exclusive"]) == [30, 30]
    assert result.subsets["p"].isna().all()
    assert list(result.tree["distance"]) == pytest.approx([0.5, 0.5, 0.8])
    genes = result.genes.groupby("set")["gene"].apply(set).to_dict()
    for name, pattern in zip(["all", "cluster1", "cluster2", *GROUPS], PATTERNS, strict=True):
        assert genes[name] == set(names(pattern))
    functional = result.functional_peaks.query("set == 'DC'")["peak"]
    assert set(functional) == {peak(gene, n) for gene in genes_of(["DC"]) for n in range(4)}
    row = result.activity.query("gene == 'G69' and group == 'DC'").iloc[0]
    assert [row["links"], row["activity"], row["z"]] == pytest.approx([3, 3 / 90, 1.5])
    assert (result.activity.query("gene == 'G0'")["z"] == 0).all()
    assert list(result.peak_genes.query("gene == 'G69'")["distance"]) == [2300, 2600, 2900]


def test_a_q_limit_and_given_subsets(links):
    result = compare(links, max_q=0.1, subsets={"lymphoid": ["NK/T", "B"]})
    assert list(result.groups["links"]) == [30] * 4
    row = result.subsets.iloc[0]
    assert [row["links"], row["expected"], row["p"]] == pytest.approx([20, 80 / 6, 2 / 6])
    assert result.activity is None


@pytest.mark.parametrize("count", [1, 2, 5, 70])
def test_sharing_equals_set_arithmetic(count):
    rng = np.random.default_rng(count)
    pairs = list(combinations([peak(gene) for gene in range(9)], 2))
    sets = {f"g{k}": {p for p in pairs if rng.random() < 0.6} for k in range(count)}
    rows = [(*pair, group, 0.1) for group, own in sets.items() for pair in sorted(own)]
    result = compare(pd.DataFrame(rows, columns=["peak1", "peak2", "group", "score"]), genes=GENES)
    for row in result.links.itertuples():
        assert row.groups.split(";") == [g for g in sets if (row.peak1, row.peak2) in sets[g]]
    for row in result.overlap.itertuples():
        left, right = sets[row.group1], sets[row.group2]
        assert row.jaccard == pytest.approx(len(left & right) / len(left | right))
    shares = [sum(peak(0) in pair for pair in own) / len(own) for own in sets.values()]
    z = result.activity.query("gene == 'G0'")["z"]
    assert list(z) == pytest.approx(stats.zscore(shares, ddof=1) if count > 1 else [0], abs=1e-9)


def test_features_of_a_reverse_gene(tmp_path):
    parts = [
        ("exon", 10001, 11000),
        ("CDS", 10501, 11000),
        ("exon", 14001, 15000),
        ("CDS", 14001, 14300),
    ]
    (gtf := tmp_path / "genes.gtf").write_text(
        "".join(
            f'chr1\t.\t{kind}\t{a}\t{b}\t.\t-\t.\tgene_id "A"; transcript_id "A1";\n'
            for kind, a, b in parts
        )
    )
    expected = {
        100: {"intergenic"},
        10100: {"utr3", "exon"},
        10995: {"exon", "intron"},
        12000: {"intron"},
        14889: {"utr5", "exon"},
        14890: {"promoter", "utr5", "exon"},
        15199: {"promoter"},
        15200: {"flank"},
        16000: {"intergenic"},
    }
    peaks = [f"chr1_{start}_{start + 10}" for start in expected]
    table = pd.DataFrame({"peak1": peaks[0], "peak2": peaks[1:], "group": "a", "score": 0.1})
    result = compare(
        pd.concat([table, table[5:6].assign(group="b")]), genes=gtf, upstream=200, downstream=100
    )
    flags = result.peaks.iloc[:, 4:]
    assert [set(flags.columns[row]) for row in flags.to_numpy()] == list(expected.values())
    assert result.features.query("feature == 'promoter'")["links_per_peak"].tolist() == [1, 0.5]
    assert result.conservation.query("feature == 'promoter'")["share"].tolist() == [0.5, 0.5]


def test_gene_sets_through_the_command(links, tmp_path, cli):
    links.to_csv(tmp_path / "links.csv", index=False)
    GENES.to_csv(tmp_path / "genes.csv", index=False)
    (tmp_path / "housekeeping.txt").write_text("\n".join([*names(GROUPS), "G20", "ELSEWHERE"]))
    (tmp_path / "go.gmt").write_text(
        "".join(f"{g} job\t\t" + "\t".join(names([g])) + "\n" for g in GROUPS)
    )
    cli(
        *(
            "compare",
            tmp_path / "links.csv",
            "--genes",
            tmp_path / "genes.csv",
            "-o",
            tmp_path / "out",
        ),
        *("--gene-sets", tmp_path / "go.gmt", "--gene-sets", tmp_path / "housekeeping.txt"),
        *("--subset", "myeloid=Mono,DC"),
    )
    found = pd.read_csv(tmp_path / "out/enrichment.tsv", sep="\t").query("q < 0.05")
    expected = {"all": "housekeeping"} | {group: f"{group} job" for group in GROUPS}
    assert dict(zip(found["set"], found["gene_set"], strict=True)) == expected
    p = stats.fisher_exact([[10, 0], [1, 59]], alternative="greater").pvalue
    assert found.query("set == 'all'")["p"].item() == pytest.approx(p, rel=1e-9, abs=0)
    assert read_record(tmp_path / "out")["parameters"]["max_q"] == 0.1


def test_a_planted_motif_is_enriched_and_gc_content_is_not(links, tmp_path):
    rng = np.random.default_rng(0)
    bases = rng.choice(list("ACGT"), 800_000)
    planted = [(gene + 1) * 5000 + 1900 + n * 300 for gene in genes_of(["DC"]) for n in (1, 2, 3)]
    rich = [(gene + 1) * 5000 + 1900 + n * 300 for gene in genes_of(["B"]) for n in (1, 2, 3)]
    others = np.arange(400_000, 790_000, 500)
    for start in [*rich, *others[:200]]:
        bases[start : start + 200] = rng.choice(list("ACGT"), 200, p=[0.1, 0.4, 0.4, 0.1])
    for start in planted:
        bases[start + 50 : start + 62] = list(WORD)
    (tmp_path / "genome.fa").write_text(">chr1\n" + "".join(bases) + "\n")
    own = pd.concat([links["peak1"], links["peak2"]]).str.extract(r":(\d+)")[0].astype(int).unique()
    peaks = pd.DataFrame({"chrom": "chr1", "start": [*own, *others]}).assign(
        end=lambda p: p["start"] + 200
    )
    matrices = [np.eye(4)[["ACGT".index(base) for base in word]] for word in (WORD, "GGCGC")]
    motifs = Motifs(["word", "gc"], matrices, [14, 6])
    settings = {"genes": GENES, "peaks": peaks, "genome": tmp_path / "genome.fa", "motifs": motifs}
    result = compare(links, max_q=1, **settings)
    table = result.motifs.set_index(["group", "motif"])
    assert list(table.index[table["q"] < 0.05]) == [("DC", "word")]
    assert table.loc[("B", "gc"), "with_motif"] >= 27

    # Null: the same peaks on random sequence, and random gene sets.
    random = "".join(rng.choice(list("ACGT"), 800_000))
    (tmp_path / "random.fa").write_text(f">chr1\n{random}\n")
    words = [f"m{number}" for number in range(30)]
    settings["motifs"] = Motifs(
        words, [np.eye(4)[rng.integers(4, size=5)] for _ in words], [6] * 30
    )
    settings["gene_sets"] = {word: rng.choice(GENES["gene"], 15, replace=False) for word in words}
    null = compare(links, **settings | {"genome": tmp_path / "random.fa"})
    assert null.motifs["with_motif"].sum() > 100
    assert null.motifs["q"].min() > 0.1
    assert (null.enrichment["q"] <= 0.1).mean() < 0.01


def test_gene_signal_from_a_table_and_from_cells(links):
    rng = np.random.default_rng(0)
    signal = pd.DataFrame(rng.random((70, 4)), GENES["gene"], GROUPS)
    signal.loc[names(["B"]), "B"] += 1
    signal["DC"] *= 50  # deeper sequencing alone
    cells = anndata.AnnData(signal.T.to_numpy().repeat(2, axis=0), var=signal[[]])
    cells.obs["type"] = np.repeat(GROUPS, 2)
    for source in (signal, signal.reset_index().iloc[:, ::-1], cells):
        table = compare(links, genes=GENES, gene_signal=source, groupby="type").gene_signal
        table = table.query("kind == 'group'").set_index("set")
        assert (
            list(table.index[table["p"] < 0.01])
            == list(table.index[table["p_elsewhere"] < 0.01])
            == ["B"]
        )
        assert table.loc["B", "auc"] == 1
        tested = table.dropna(subset="p_elsewhere")
        adjusted = stats.false_discovery_control(tested["p_elsewhere"])
        np.testing.assert_allclose(tested["q_elsewhere"], adjusted)
        assert table.loc["B", "mean"] == pytest.approx(signal.loc[names(["B"]), "B"].mean())


@pytest.mark.parametrize(
    ("header", "line", "mean"),
    [
        ("", "1\t{start}\t{middle}\t8\n", 4),
        ("", "chr1\t{start}\t{end}\tp\t0\t.\t8\t-1\t-1\t5\n", 8),
        ("Chr;Start;End;H3K27ac\n", "chr1;{start};{end};8\n", 8),
        ("H3K27ac,peak\n", "8,1_{start}_{end}\n", 8),
        ("", "chr1:{start}-{end}\t8\n", 8),
    ],
)
def test_peak_signal(header, line, mean, links, tmp_path):
    starts = [int(peak(gene, n)[5:].split("-")[0]) for gene in genes_of(["Mono"]) for n in range(4)]
    rows = [line.format(start=start, middle=start + 100, end=start + 200) for start in starts]
    rows.append(line.replace("8", "0").format(start=4900, middle=5000, end=5100))
    (tmp_path / "mark.txt").write_text(header + "".join(rows))
    table = compare(links, genes=GENES, max_q=1, peak_signal=tmp_path / "mark.txt").peak_signal
    row = table.query("set == 'Mono'").iloc[0]
    assert [row["size"], row["mean"], row["rest_mean"], row["auc"]] == [40, mean, 0, 1]


def test_no_link_passes(links, tmp_path):
    signal = pd.DataFrame(1.0, GENES["gene"], GROUPS)
    settings = {"gene_sets": {"set": ["G1"]}, "gene_signal": signal, "output": tmp_path / "out"}
    result = compare(links, genes=GENES, max_q=0, **settings)
    assert list(result.groups["links"]) == [0] * 4
    assert result.links.empty
    assert result.enrichment.empty


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"genes": GENES.assign(chrom="NC_1")}, "no contig is shared"),
        ({"subsets": {"x": ["B", "T"]}}, "names .'T'.; the groups are B, NK/T"),
        ({"gene_sets": {"x": ["G1"]}}, "needs `genes`"),
        ({"peaks": GENES}, "no peak is shared"),
        ({"max_q": 0.1, "q_column": "q_any"}, "have no q_any"),
    ],
)
def test_bad_settings(settings, message, links, tmp_path):
    with pytest.raises(InputError, match=message):
        compare(links, output=tmp_path / "out", **settings)
    assert not list(tmp_path.iterdir())


def test_pbmc_types_cluster_by_lineage(data):
    cells = anndata.read_h5ad(data / "pbmc/atac.h5ad")
    lineages = [
        {"CD14+ Monocytes", "FCGR3A+ Monocytes"},
        {"CD4 naive T", "CD8 naive T"},
        {"naive B", "memory B"},
    ]
    cells = cells[cells.obs["celltype"].isin(set().union(*lineages))]
    result = compare(
        coaccess(cells, groupby="celltype", threads=1),
        genes=data / "pbmc/genes_hg38.bed.gz",
        peaks=cells,
        gene_signal=data / "pbmc/rna.h5ad",
        max_q=1,
        min_z=1.2,
        groupby="celltype",
    )
    assert {frozenset(pair.split(";")) for pair in result.tree["groups"][:3]} == set(
        map(frozenset, lineages)
    )
    density = result.features.groupby("feature")["links_per_peak"].mean()
    assert density["promoter"] > density["intergenic"]
    assert result.gene_signal.query("kind == 'group'")["size"].sum() > 0


def test_genes_of_another_build_are_refused_unless_they_are_few(links, tmp_path):
    moved = GENES.assign(start=GENES["start"] + 10**8, end=GENES["end"] + 10**8)
    with pytest.raises(InputError, match=r"no peak of .* lies at a promoter; .* genome build"):
        compare(links, genes=moved, output=tmp_path / "out")
    assert not list(tmp_path.iterdir())
    for table, genes in [(links, moved[:5]), (links[:40], moved)]:
        result = compare(table, genes=genes)
        assert result.activity.empty
        assert result.peak_genes.empty
        assert not result.peaks["promoter"].any()


def test_the_signals_q_keeps_a_planted_difference_and_drops_chance_ones(links):
    signal = pd.DataFrame(np.random.default_rng(0).random((70, 40)), GENES["gene"])
    signal = signal.add_prefix("mark")
    signal.loc[names(["B"]), "mark0"] += 1
    table = compare(links, genes=GENES, gene_signal=signal).gene_signal
    assert (table["p"] < 0.05).sum() > 5
    assert table.query("q <= 0.05")[["set", "signal"]].to_numpy().tolist() == [["B", "mark0"]]
    tested = table.dropna(subset="p")
    np.testing.assert_allclose(tested["q"], stats.false_discovery_control(tested["p"]))
