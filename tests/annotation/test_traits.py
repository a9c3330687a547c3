import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import pyreg
from pyreg.annotation.traits.cell_types import MatchedPeaks
from pyreg.annotation.traits.fine_mapping import Loci
from pyreg.core.errors import InputError
from pyreg.model.intervals import Intervals

COUNT, GROUPS = 4000, list("ABCD")
BED = ["chrom", "start", "end", "name", "score", "strand"]
STARTS = 10_000 + 50_000 * np.arange(COUNT)
OPEN = np.random.default_rng(0).random((COUNT, 4)) < 0.4
SIGNAL = OPEN * np.random.default_rng(1).lognormal(2, 1, OPEN.shape)
SILENT_AND_ON = [(5000, "SILENT"), (20_000, "ON")]
ONLY_A = np.flatnonzero(OPEN[:, 0] & (OPEN.sum(axis=1) == 1))[::8]


@pytest.fixture(scope="module")
def sheet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traits")
    for group, signal in zip(GROUPS, SIGNAL.T, strict=True):
        peaks = {"chrom": "chr1", "start": STARTS, "end": STARTS + 500, "signal": signal}
        pd.DataFrame(peaks)[signal > 0].to_csv(folder / f"{group}.tsv", sep="\t", index=False)
    rows = "".join(f"{group}\t{group}.tsv\n" for group in GROUPS)
    (folder / "sheet.tsv").write_text("sample\tpeaks\n" + rows)
    return folder / "sheet.tsv"


def variants(peaks, **columns):
    return pd.DataFrame({"chrom": "1", "pos": STARTS[peaks] + 100} | columns)


def passing(result):
    table = result.cell_types.query("q <= 0.1")
    return list(zip(table.trait, table.group, strict=True))


def test_variants_count_by_their_probability(sheet, cli, tmp_path):
    only_b = np.flatnonzero(OPEN[:, 1] & (OPEN.sum(axis=1) == 1))
    table = pd.concat([variants(ONLY_A, pip=0.8), variants(only_b, pip=0.002)])
    table.to_csv(path := tmp_path / "height.tsv.gz", sep="\t", index=False)
    result = pyreg.traits(samples=sheet, variants=path)
    assert passing(result) == [("height", "A")]
    assert result.genes is None

    shuffled = pd.concat([table, table[:20]]).sample(frac=1, random_state=0)
    again = pyreg.traits(samples=sheet, variants={"height": shuffled})
    pd.testing.assert_frame_equal(again.cell_types, result.cell_types)

    cli("traits", "--samples", sheet, "--variants", f"tall={path}", "-o", tmp_path / "out")
    written = pd.read_csv(tmp_path / "out/cell_types.tsv", sep="\t")
    assert list(written)[:4] == ["trait", "group", "z", "q"]
    assert set(written.trait) == {"tall"}
    np.testing.assert_allclose(written.z, result.cell_types.z)


def test_cells_of_unequal_groups(tmp_path):
    random, kinds = np.random.default_rng(2), np.repeat(range(4), [30, 200, 60, 100])
    counts = sparse.csr_matrix(random.poisson(SIGNAL.T[kinds] / 50).astype(np.float32))
    obs = pd.DataFrame({"type": np.array(GROUPS)[kinds]}, [f"c{i}" for i in range(len(kinds))])
    var = pd.DataFrame(index=[f"chr1:{start}-{start + 500}" for start in STARTS])
    cells = anndata.AnnData(counts, obs, var)[:, random.permutation(COUNT)].copy()
    start = STARTS[ONLY_A[0]]
    (genes := tmp_path / "genes.bed").write_text(f"chr1\t{start}\t{start + 9000}\tNEAR\t0\t+\n")
    result = pyreg.traits(cells, groupby="type", variants=variants(ONLY_A, pip=0.5), genes=genes)
    assert passing(result) == [("trait", "A")]
    first = result.genes.iloc[0, :7].to_list()
    assert first == ["trait", "A", f"1:{start + 100}", 0.5, "NEAR", 99, 1]
    assert set(result.genes.group) == {"A"}

    # Of two genes further off, the nearer is silent in A.
    rows = [("chr1", start + at, start + at + 900, gene, 0, "+") for at, gene in SILENT_AND_ON]
    levels = np.where(kinds[:, None] == 0, [0, 5], [5, 5]).astype(np.float32)
    rna = anndata.AnnData(levels, obs, pd.DataFrame(index=["SILENT", "ON"]))
    given = {"variants": variants(ONLY_A[:1], pip=0.5), "genes": pd.DataFrame(rows, columns=BED)}
    assert pyreg.traits(cells, groupby="type", **given).genes.gene[0] == "SILENT"
    assert list(pyreg.traits(cells, groupby="type", rna=rna, **given).genes.gene) == ["ON"]


@pytest.mark.parametrize("columns", [["p"], ["beta", "se"], ["p", "beta", "se"]])
def test_a_locus_of_summary_statistics_counts_once(sheet, columns):
    # 300 linked variants in one peak of B, and one variant in each of many peaks of A.
    linked = variants([np.flatnonzero(OPEN[:, 1] & ~OPEN[:, 0])[-1]] * 300, beta=45.0)
    linked["pos"] += np.arange(300)
    leads = ONLY_A[np.diff(ONLY_A, append=COUNT - 20) > 11]
    table = pd.concat([linked, variants(leads, beta=-7.0), variants(range(COUNT), beta=1.0)])
    table = table.assign(se=1.0, p=2 * stats.norm.sf(table.beta.abs()))
    result = pyreg.traits(samples=sheet, variants=table[["chrom", "pos", *columns]])
    assert passing(result) == [("trait", "A")]
    assert result.cell_types.pip_in_peaks[0] == pytest.approx(len(leads) + 1)


def test_probabilities_are_shares_of_their_locus_in_any_batches():
    places = Intervals.at(["1", "2", "1", "1", "1"], *[np.array([5, 5, 9, 300_000, 900_000])] * 2)
    factors, loci = np.array([900, 30, 901, 899.5, 10]), Loci(5e-8)
    for rows in ([3, 1], [0], [4, 2]):
        loci.add(places[rows], factors[rows])
    found, count = loci.probabilities(places, factors)
    shares = np.exp([0, 1, -0.5]) / np.exp([0, 1, -0.5]).sum()
    np.testing.assert_allclose(found, [shares[0], 1, shares[1], shares[2], 0])
    assert count == 2


def test_a_trait_without_a_locus_passes_nowhere(sheet):
    given = {"weak": variants(ONLY_A, p=1e-6), "none": variants(ONLY_A, p=0.5)}
    genes = pd.DataFrame([["chr1", 5, 900, "G", 0, "+"]], columns=BED)
    result = pyreg.traits(samples=sheet, variants=given, genes=genes)
    assert result.cell_types[["z", "q", "peaks"]].drop_duplicates().to_numpy().tolist() == [
        [0, 1, 0]
    ]
    assert result.genes.empty
    assert passing(pyreg.traits(samples=sheet, variants=given, lead_p=1e-5)) == [("weak", "A")]


def test_a_plain_list_says_how_it_is_weighted(sheet, caplog):
    assert passing(pyreg.traits(samples=sheet, variants=variants(ONLY_A))) == [("trait", "A")]
    assert "count alike" in caplog.text


@pytest.mark.parametrize(("loci", "linked"), [(2, 1), (10, 12)])
def test_p_holds_for_few_variants_and_for_neighbours_that_open_together(loci, linked):
    random, starts = np.random.default_rng(3), 5000 * np.arange(20_000)
    shared = np.repeat(random.normal(size=(1000, 20)), 20, axis=0)
    openness = np.exp(2 * (shared + random.normal(size=shared.shape)))
    matched = MatchedPeaks.of(Intervals.at(["1"] * len(starts), starts, starts + 500), openness)
    found = []
    for seed in range(60):
        held = random.integers(0, len(starts) - linked, loci)[:, None] + np.arange(linked)
        found.append(matched.test(np.bincount(held.ravel(), minlength=len(starts)), seed)[1])
    assert 0.03 < (np.array(found) <= 0.05).mean() < 0.07
    assert (np.array(found) <= 0.005).mean() < 0.012


def test_refusals(sheet, tmp_path):
    table = variants(ONLY_A, pip=0.5)
    (one := tmp_path / "one.tsv").write_text(f"sample\tpeaks\nA\t{sheet.parent / 'A.tsv'}\n")
    with pytest.raises(InputError, match="there is only A"):
        pyreg.traits(samples=one, variants=table)
    with pytest.raises(InputError, match="no contig is shared"):
        pyreg.traits(samples=sheet, variants=table.assign(chrom="2"))
    with pytest.raises(InputError, match="a name of its own"):
        pyreg.traits(samples=sheet, variants=[f"x={one}", f"x={sheet}"])
    with pytest.raises(InputError, match=r"absent\.tsv"):
        pyreg.traits(samples=sheet, variants="x=absent.tsv")


def test_blood_traits_find_their_cell_types(data):
    blood, random = data / "blood", np.random.default_rng(0)
    given = {name: blood / f"traits/{name}.tsv.gz" for name in ("rbc", "monocytes", "lymphocytes")}
    peaks = pd.concat(pd.read_csv(path, sep="\t") for path in sorted(blood.glob("genome/*.gz")))
    peaks = peaks.drop_duplicates(["chrom", "start"])
    drawn = peaks.sample(300, random_state=0)
    given["random"] = pd.DataFrame(
        {"chrom": drawn.chrom, "pos": drawn.start + 50, "pip": random.beta(0.3, 1, 300)}
    )
    # Blocks of 200 linked variants over 100 kb, placed without regard to the cell types.
    blocks = peaks.sample(200, random_state=1).iloc[np.repeat(range(200), 200)]
    z = np.repeat(random.normal(0, 6, 200), 200) + random.normal(0, 0.1, len(blocks))
    pos = blocks.start + random.integers(1, 100_000, len(blocks))
    given["linked"] = pd.DataFrame({"chrom": blocks.chrom, "pos": pos, "beta": z, "se": 1.0})
    result = pyreg.traits(
        samples=blood / "genome.tsv", variants=given, genes=data / "hg19/genes.bed.gz"
    )
    found = result.cell_types.query("q <= 0.1").groupby("trait").group.agg(list)
    assert set(found.index) == {"rbc", "monocytes", "lymphocytes"}
    assert found["rbc"] == ["Ery"]
    assert "Mono" in found["monocytes"]
    assert set(found["monocytes"]) <= {"Mono", "GMP-A", "GMP-B", "GMP-C"}
    assert found["lymphocytes"][0] in ("CD4", "CD8")
    assert set(found["lymphocytes"]) <= {"CD4", "CD8", "NK", "B"}
    genes = result.genes.query("trait == 'rbc' and group == 'Ery' and pos == 55990405").gene
    assert genes.iloc[0] == "RBM38"
    assert "CEBPB" in set(result.genes.query("trait == 'monocytes' and group == 'Mono'").gene)
    assert "SPO11" not in set(genes)  # near, but expressed only in the testis


def test_red_cells_lead_in_the_single_cells_of_their_progenitors(data):
    cells, blood = data / "progenitors", data / "blood"
    result = pyreg.traits(
        cells,
        obs=cells / "cells.tsv",
        groupby="celltype",
        variants={name: blood / f"traits/{name}.tsv.gz" for name in ("rbc", "lymphocytes")},
    )
    order = result.cell_types.groupby("trait").group.agg(list)
    assert order["rbc"][:2] == ["MEP", "CMP"] and order["lymphocytes"][0] == "CLP"


@pytest.mark.parametrize("evidence", [{"pip": 0.8}, {"p": 1e-9}])
def test_a_files_traits_stay_apart(sheet, evidence):
    only_b = np.flatnonzero(OPEN[:, 1] & (OPEN.sum(axis=1) == 1))[::8]
    parts = {"a": variants(ONLY_A, **evidence), "b": variants(only_b, **evidence)}
    parts["outside"] = parts["a"].assign(pos=5)[:1]
    table = pd.concat(part.assign(trait=name) for name, part in parts.items())
    result = pyreg.traits(samples=sheet, variants={"all": table})
    assert passing(result) == [("a", "A"), ("b", "B")]
    pd.testing.assert_frame_equal(
        result.cell_types, pyreg.traits(samples=sheet, variants=parts).cell_types
    )
    clashing = pyreg.traits(samples=sheet, variants={"all": table, "a": table[:1]})
    assert list(clashing.cell_types.trait.unique()) == ["all/a", "b", "outside", "a"]
    pooled = pyreg.traits(samples=sheet, variants=table, variant_columns={"trait": "none"})
    assert set(pooled.cell_types.trait) == {"trait"}


def test_another_build_is_refused_until_it_is_lifted(sheet, tmp_path):
    # Only GRCh37 has the end of chr19, and only GRCh38 that of chr17.
    extra = "chr19\t59120000\t59120500\t9\nchr17\t81000000\t81000500\t9\n"
    (tmp_path / "A.tsv").write_text((sheet.parent / "A.tsv").read_text() + extra)
    (own := tmp_path / "s.tsv").write_text(f"sample\tpeaks\nA\tA.tsv\nB\t{sheet.parent}/B.tsv\n")
    table = pd.DataFrame({"chrom": ["17"], "pos": 83_000_100, "pip": 1.0})
    elements = pd.read_csv(tmp_path / "A.tsv", sep="\t").assign(gene="G", probability=0.5)
    cause = r"17:83,000,100 exists only in GRCh38.*chr19:59,120,001.*`chain`"
    with pytest.raises(InputError, match=cause):
        pyreg.traits(samples=own, variants=table)
    with pytest.raises(InputError, match=cause):
        pyreg.annotate(elements, variants=table)
    assert len(pyreg.traits(samples=own, variants=table.assign(pos=81_250_000)).cell_types) == 2
    (chain := tmp_path / "c.chain").write_text(
        "chain 9 chr17 83257441 + 83000000 83001000 chr17 81195210 + 81000000 81001000 1\n1000\n\n"
    )
    assert set(pyreg.traits(samples=own, variants=table, chain=chain).cell_types.peaks) == {1}


def test_variants_that_do_not_favour_peaks_raise_a_doubt_of_the_build(sheet, caplog, tmp_path):
    pyreg.traits(samples=sheet, variants=variants(ONLY_A, pip=0.5))
    assert "another genome build" not in caplog.text
    anywhere = {"chrom": "1", "pos": np.arange(1, STARTS[-1], 30_011), "pip": 0.5}
    result = pyreg.traits(samples=sheet, variants=pd.DataFrame(anywhere))
    assert "another genome build" in caplog.text
    assert "Variants miss the peaks" in pyreg.report(result, output=tmp_path / "r.html").read_text()


def test_with_a_genome_the_alleles_tell_the_build(sheet, tmp_path):
    (genome := tmp_path / "g.fa").write_text(">chr1\n" + "C" * 200_000 + "\n")
    table = variants(range(4), pip=0.5, ref="C", alt="T")
    assert len(pyreg.traits(samples=sheet, variants=table, genome=genome).cell_types) == 4
    with pytest.raises(InputError, match="another genome build"):
        pyreg.traits(samples=sheet, variants=table.assign(ref="A"), genome=genome)
