import numpy as np
import pandas as pd
import pytest
from reference.motif import random_bases, word_motif

from pyreg.annotation.annotate import annotate, explain
from pyreg.core.errors import InputError
from pyreg.io.reference.motifs import Motifs

NETWORK = pd.DataFrame(
    [
        ("GATA1", "KLF1", 9.0, "chr1_100_200;chr1_300_400"),
        ("SPI1", "KLF1", 3.0, "chr1_100_200"),
        ("TAL1", "KLF1", 50.0, "chr1_500_600"),
        ("GATA1", "NA", 1.0, "chr1_100_200"),
        ("SPI1", "NA", 2.0, "*"),
    ],
    columns=["TF", "TG", "Score", "REs"],
)
FIXED = ["TF", "TG", "Score", "RE", "query"]
MOTIFS = Motifs(
    ["GATA1", "SPI1", "SOX2"],
    [word_motif(word) for word in ["AGATAAGC", "GAGGAAGT", "AGATCAGC"]],
    [10] * 3,
)


def variants(*rows, columns=("chrom", "pos", "name", "ref", "alt")):
    return pd.DataFrame(rows, columns=columns[: len(rows[0])])


def rows(table, *columns):
    return table[list(columns)].to_numpy().tolist()


def test_the_papers_face_result(data, cli, tmp_path):
    inputs = data / "cncc/network_excerpt.txt", data / "cncc/face_gwas.bed"
    everything = annotate(inputs[0], variants=inputs[1])
    assert (everything["query"].nunique(), everything["TG"].nunique()) == (22, 28)

    cli("annotate", inputs[0], "--variants", inputs[1], "--min-z", 0, "-o", tmp_path / "face.tsv")
    found = pd.read_csv(tmp_path / "face.tsv", sep="\t")
    assert found.columns[:5].tolist() == FIXED and found["rank"].max() == 337
    assert set(found.query("TG == 'ALX1'")["query"]) == {"rs12810608", "rs11609649"}
    authors = pd.read_csv(data / "cncc/face_filtered.txt", sep="\t", names=[*FIXED[:3], "links"])
    theirs = {
        (tf, tg, variant)
        for tf, tg, _, links in authors.to_numpy()
        for link in links.split(";")
        for variant in link.split("-")[1:]
    }
    ours = set(zip(found["TF"], found["TG"], found["query"], strict=True))
    assert theirs <= ours and {link[:2] for link in ours - theirs} == {("SOX8", "WASF3")}


def test_elements_are_bed_intervals_and_positions_count_from_one():
    edge = variants(*[("1", pos, f"at{pos}") for pos in (500, 501, 600, 601)])
    found = annotate(NETWORK, variants=edge)
    assert found["query"].tolist() == ["at501", "at600"]
    assert found.attrs["pyreg"]["left_out"][0]["examples"] == ["at500", "at601"]
    deletion = variants(("1", 499, "reaches", "ACG", "A"), ("1", 499, "short", "AC", "A"))
    assert annotate(NETWORK, variants=deletion)["query"].tolist() == ["reaches"]


def test_z_is_among_the_genes_matching_edges_each_counted_once():
    query = variants(("1", 150, "a"), ("1", 160, "b"), ("1", 350, "c"))
    found = annotate(NETWORK, variants=query).drop_duplicates("rank")
    assert rows(found, "TF", "TG", "z") == [
        ["GATA1", "KLF1", 1],
        ["SPI1", "KLF1", -1],
        ["GATA1", "NA", 0],
    ]
    assert annotate(NETWORK, variants=query, min_z=0)["Score"].tolist() == [9, 9, 9, 1, 1]
    assert annotate(NETWORK, variants=query, min_z=1.5).empty


def test_equals_a_loop_over_edges_elements_and_regions():
    random = np.random.default_rng(0)
    spans = [
        (c, s, s + random.integers(1, 60)) for c in "12" for s in random.choice(900, 30, False)
    ]
    modules = [[spans[i] for i in random.choice(40, 3, False)] for _ in range(60)]
    network = pd.DataFrame(
        (
            f"T{i % 10}",
            f"G{i // 10}",
            random.random(),
            ";".join(f"chr{c}_{s}_{e}" for c, s, e in module),
        )
        for i, module in enumerate(modules)
    ).set_axis(NETWORK.columns, axis=1)
    regions = [(c, s + 7, e + 7, f"r{i}") for i, (c, s, e) in enumerate(spans[::4])]
    expected = [
        [*network.iloc[edge, :3], f"chr{c}_{s}_{e}", name]
        for edge, module in enumerate(modules)
        for c, s, e in module
        for chrom, start, end, name in regions
        if c == chrom and s < end and start < e
    ]
    found = annotate(
        network, regions=pd.DataFrame(regions, columns=["chrom", "start", "end", "name"])
    )
    assert len(expected) > 50 and sorted(rows(found, *FIXED)) == sorted(expected)
    assert found["Score"].is_monotonic_decreasing


def test_targets_keep_every_edge_of_their_genes():
    found = annotate(NETWORK, targets=["na", "ABSENT"])
    assert rows(found, *FIXED) == [
        ["SPI1", "NA", 2, "*", "na"],
        ["GATA1", "NA", 1, "chr1_100_200", "na"],
    ]
    assert found.attrs["pyreg"]["left_out"][0]["examples"] == ["ABSENT"]
    assert len(annotate(NETWORK.assign(REs="*"), targets=["KLF1"])) == 3


def test_summaries_show_shared_genes_traits_and_elements():
    gwas = variants(
        ("1", 150, "rs1", 1e-6, "height"),
        ("1", 150, "rs1", 1e-9, "weight"),
        ("1", 150, "rs1", 0.1, "gout"),
        ("1", 160, "rs2", 1e-7, "height"),
        ("1", 550, "rs3", 1e-7, "height"),
        columns=("chrom", "pos", "name", "p", "trait"),
    )
    result = explain(NETWORK, variants=gwas, max_p=1e-6)
    assert len(result.triplets) == 7
    assert rows(result.queries, "query", "p", "trait", "trait_count", "TGs", "edge_count") == [
        ["rs3", 1e-7, "height", 1, "KLF1", 1],
        ["rs1", 1e-9, "height;weight", 2, "KLF1;NA", 3],
        ["rs2", 1e-7, "height", 1, "KLF1;NA", 3],
    ]
    assert rows(result.elements, "RE", "queries", "query_count", "gene_count", "top_TF") == [
        ["chr1_500_600", "rs3", 1, 1, "TAL1"],
        ["chr1_100_200", "rs1;rs2", 2, 2, "GATA1"],
    ]


def test_summaries_join_elements_that_overlap():
    network = NETWORK.replace({"REs": {"chr1_100_200": "chr1_90_190"}})
    result = explain(network, targets=["KLF1", "NA"])
    assert rows(result.elements, "RE", "edge_count") == [
        ["chr1_500_600", 1],
        ["chr1_90_200", 3],
        ["chr1_300_400", 1],
    ]
    assert result.queries["REs"][1] == "chr1_90_200"


@pytest.fixture(scope="module")
def genome(tmp_path_factory):
    """AGATAAGC at 121-128, and at 151-158 GAGGAAGT less its second A."""
    bases = list(random_bases(np.random.default_rng(0), 700, "CT"))
    bases[120:128], bases[150:158] = "agataagc", "GAGGAGTC"
    path = tmp_path_factory.mktemp("genome") / "g.fa"
    path.write_text(">chr1\n" + "".join(bases) + "\n")
    return path


def test_variants_create_and_destroy_sites_of_expressed_tfs(genome, tmp_path):
    query = variants(("1", 125, "snp", "A", "C,T"), ("1", 154, "indel", "G", "GA"))
    result = explain(
        NETWORK, variants=query, genome=genome, motifs=MOTIFS, output=tmp_path / "a.csv"
    )
    assert sorted(rows(result.effects, "query", "alt", "TF", "effect", "ref_site", "alt_site")) == [
        ["indel", "GA", "SPI1", "created", "GAGGAGTC", "GAGGAAGT"],
        ["snp", "C", "GATA1", "destroyed", "AGATAAGC", "AGATCAGC"],
        ["snp", "T", "GATA1", "destroyed", "AGATAAGC", "AGATTAGC"],
    ]
    changed = result.triplets.query("effect != ''")
    assert rows(changed, "TF", "query") == [["GATA1", "snp"], ["SPI1", "indel"], ["GATA1", "snp"]]
    assert changed["change"].iloc[0] == pytest.approx(-np.log(97))
    assert len(pd.read_csv(tmp_path / "a.effects.csv")) == 3

    levels = pd.DataFrame({"gene": ["Sox2", "Gata1", "Spi1"], "tpm": [50, 50, 0]})
    effects = explain(
        NETWORK, variants=query, genome=genome, motifs=MOTIFS, expression=levels
    ).effects
    assert sorted(rows(effects.query("alt != 'T'"), "TF", "effect", "in_network")) == [
        ["Gata1", "destroyed", True],
        ["Sox2", "created", False],
    ]


def test_the_genome_decides_which_allele_is_the_reference(genome, caplog):
    query = variants(
        ("1", 121, "right", "A", "G"),
        ("1", 122, "turned", "T", "G"),
        ("1", 123, "wrong", "C", "G"),
        ("1", 124, "symbolic", "T", "<DEL>"),
    )
    result = explain(NETWORK, variants=query, genome=genome, motifs=MOTIFS)
    assert rows(result.queries, "ref", "alt", "alleles") == [
        ["A", "G", "match"],
        ["G", "T", "swapped"],
        ["C", "G", "mismatch"],
        ["T", "<DEL>", "unknown"],
    ]
    assert set(result.effects["query"]) == {"right", "turned"}
    assert "no allele that matches the genome (such as wrong)" in caplog.text

    unordered = query.rename(columns={"ref": "A2", "alt": "A1"})
    assert explain(NETWORK, variants=unordered, genome=genome).queries["alleles"][1] == "match"


def test_the_wrong_build_is_an_error_that_a_chain_mends(genome, tmp_path):
    shifted = variants(
        *[("1", 21 + i, f"v{i}", b, "AG"[b == "A"]) for i, b in enumerate("AGATAAGC")]
    )
    with pytest.raises(InputError, match=r"another genome build.*`chain`"):
        annotate(NETWORK, variants=shifted, genome=genome, output=tmp_path / "out.tsv")
    assert not list(tmp_path.iterdir())
    (tmp_path / "c.chain").write_text("chain 1 chr1 600 + 0 600 chr1 700 + 100 700 1\n600\n\n")
    result = explain(NETWORK, variants=shifted, genome=genome, chain=tmp_path / "c.chain")
    assert rows(result.queries, "pos", "alleles") == [[121 + i, "match"] for i in range(8)]
    with pytest.raises(InputError, match="past the end"):
        annotate(NETWORK, variants=variants(("1", 701, "far")), genome=genome)


def test_real_variants_of_another_build_are_noticed(data):
    network = NETWORK.assign(REs="chr20_1_63000000")
    genome, gwas = data / "hg19/chr20.fa.gz", data / "formats/plink2.glm.tsv.gz"
    face = explain(network, variants=data / "cncc/face_gwas.bed", genome=genome).queries
    assert len(face) > 300 and (face["alleles"] == "mismatch").mean() < 0.01
    assert set(explain(network, variants=gwas, genome=genome).queries["alleles"]) == {"match"}
    with pytest.raises(InputError, match="another genome build"):  # they are on hg19 already
        annotate(
            network, variants=gwas, genome=genome, chain=data / "formats/hg38ToHg19.over.chain.gz"
        )


def test_the_gwas_catalog_needs_a_chain_to_meet_hg19(data):
    network = NETWORK.assign(REs="chr20_1_63000000")
    inputs = {"variants": data / "formats/gwas_catalog.tsv", "genome": data / "hg19/chr20.fa.gz"}
    with pytest.raises(InputError, match="on GRCh38"):
        annotate(network, **inputs)
    assert len(annotate(network, chain=data / "formats/hg38ToHg19.over.chain.gz", **inputs))


def test_variants_in_no_element_give_empty_tables(genome, tmp_path):
    query = variants(("1", 5, "v", "C", "T"))
    result = explain(
        NETWORK, variants=query, genome=genome, motifs=MOTIFS, output=tmp_path / "a.tsv"
    )
    assert result.queries.empty and result.elements.empty and result.effects.empty
    assert (tmp_path / "a.tsv").read_text().split()[:5] == FIXED


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give exactly one of"),
        ({"targets": ["ENSG1"]}, "no gene is shared.*ENSG1.*KLF1"),
        ({"targets": ["KLF1"], "max_p": 0.1}, "`max_p` needs `variants`"),
        ({"variants": variants(("2L", 5, "v"))}, "no contig is shared.*2L.*chr1"),
        ({"variants": variants(("1", 5, "v")), "max_p": 0.1}, "`p_column`"),
        ({"variants": variants(("1", 5, "v")), "motifs": MOTIFS}, "`motifs` needs `genome`"),
        ({"targets": ["KLF1"], "output": "a.tsv", "query_summary": "a.tsv"}, "name of its own"),
    ],
)
def test_misuse_is_explained(options, message):
    with pytest.raises(InputError, match=message):
        annotate(NETWORK, **options)


@pytest.mark.parametrize(("tail", "names"), [("", ["a", "b"]), ("\t0\t.\t3\t1\t1\t5", ["a"])])
def test_an_interval_counts_per_name_but_not_per_summit(tail, names, tmp_path):
    (path := tmp_path / "r.bed").write_text("".join(f"chr1\t500\t510\t{n}{tail}\n" for n in "aba"))
    assert list(annotate(NETWORK, regions=path)["query"]) == names
