"""bigWig files are read back with pyBigWig, which shares no code with the writer."""

import gzip

import anndata
import numpy as np
import pandas as pd
import pysam
import pytest

import pyreg
from pyreg import InputError, export

GENES = pd.DataFrame(
    [("1", 10_000, 30_000, "A", "+", "ENSG00000000001.7"), ("1", 60_000, 70_000, "B", "-", "x")],
    columns=["chrom", "start", "end", "gene", "strand", "gene_id"],
)
PEAKS = pd.DataFrame({"chrom": "1", "start": [9_900, 20_000, 40_000, 69_900]}).eval(
    "end = start + 300"
)
OBS = pd.DataFrame({"barcode": list("abcd"), "type": ["z/1", "z/1", "early", None]})
OBS["type"] = pd.Categorical(OBS["type"], ["z/1", "early"])


def opened(path):
    return pytest.importorskip("pyBigWig").open(str(path))


def drawn_height(axes):
    return axes.collections[0].get_paths()[0].vertices[:, 1].max()


@pytest.fixture
def writer():
    pytest.importorskip("pybigtools")


@pytest.fixture(scope="module")
def fragments(tmp_path_factory):
    """The cell c has a quarter of the others' depth, but most of the mitochondrial fragments."""
    rng, count = np.random.default_rng(0), 60_000
    table = pd.DataFrame({"chrom": rng.choice(["chr2", "chr10", "chrM"], count)})
    table["start"] = rng.integers(0, 900_000, count)
    table["end"] = table["start"] + rng.integers(30, 400, count)
    table["barcode"] = rng.choice(list("abcde"), count, p=[0.3, 0.3, 0.15, 0.15, 0.1])
    table.loc[table["chrom"] == "chrM", "barcode"] = "c"
    path = tmp_path_factory.mktemp("fragments") / "fragments.tsv"
    rows = table.sort_values(["chrom", "start"]).assign(reads=2)
    path.write_text("# a comment\n" + rows.to_csv(sep="\t", header=False, index=False))
    return table, pysam.tabix_index(str(path), preset="bed")


def per_million(table, barcodes, chrom):
    own = table[table["barcode"].isin(barcodes)]
    bins = np.zeros(20_000)
    for start, end in own.loc[own["chrom"] == chrom, ["start", "end"]].to_numpy():
        bins[start // 50 : (end - 1) // 50 + 1] += 1
    return bins * 1e6 / (own["chrom"] != "chrM").sum()


def test_bigwigs_of_fragments(fragments, tmp_path, cli, writer):
    table, path = fragments
    OBS.to_csv(tmp_path / "obs.csv", index=False)
    (tmp_path / "sizes").write_text("2\t1000000\n10\t1000000\n")
    how = "--obs", tmp_path / "obs.csv", "--groupby", "type", "--sizes", tmp_path / "sizes"
    cli("export", path, "--format", "bigwig", *how, "-o", tmp_path / "a")
    for name, barcodes in [("z%2F1", ["a", "b"]), ("early", ["c"])]:
        file = opened(tmp_path / "a" / f"{name}.bw")
        assert file.chroms() == {"2": 1_000_000, "10": 1_000_000}
        values = np.nan_to_num(file.values("10", 0, 1_000_000)[::50])
        assert values == pytest.approx(per_million(table, barcodes, "chr10"), rel=1e-6)
    lost = {each["what"]: each["count"] for each in pyreg.read_record(tmp_path / "a")["left_out"]}
    assert lost == {"cells": 1, "fragments": table["barcode"].isin(["d", "e"]).sum(), "contigs": 1}

    table.to_parquet(shuffled := tmp_path / "shuffled.parquet", row_group_size=7000)
    export(shuffled, "bigwig", tmp_path / "b", obs=OBS, groupby="type", sizes=tmp_path / "sizes")
    assert (tmp_path / "a/early.bw").read_bytes() == (tmp_path / "b/early.bw").read_bytes()


@pytest.mark.parametrize(("sampled_bytes", "error"), [(1 << 30, 1e-6), (0, 0.05)])
def test_a_locus_shows_the_same_values(fragments, sampled_bytes, error, monkeypatch):
    monkeypatch.setattr("pyreg.io.samples.read_tracks.SAMPLED_BYTES", sampled_bytes)
    table, path = fragments
    figure = pyreg.plot.locus(region="2:5000-25000", cells=path, obs=OBS, groupby="type")
    assert [axes.get_ylabel() for axes in figure.axes] == ["z/1", "early"]
    expected = [per_million(table, own, "chr2")[100:500].max() for own in (["a", "b"], ["c"])]
    assert list(map(drawn_height, figure.axes)) == pytest.approx(expected, rel=error)
    assert figure.axes[0].get_ylim() == figure.axes[1].get_ylim()


def test_bigwigs_of_cells_and_of_a_sheet(tmp_path, writer, monkeypatch):
    names = ["chr1:100-200", "chr1:900-1000", "chr2:0-50"]
    obs = pd.DataFrame({"type": pd.Categorical(list("aab"), ["b", "a"])}, list("xyz"))
    counts = np.array([[1, 0, 2], [0, 1, 0], [30, 10, 0]], np.float32)
    cells = anndata.AnnData(counts, obs, pd.DataFrame(index=names))
    files = export(cells, "bigwig", tmp_path / "cells", groupby="type")
    assert files.to_numpy().tolist() == [["b", "b.bw", 200], ["a", "a.bw", 250]]
    assert opened(tmp_path / "cells/b.bw").intervals("chr1") == (
        (100, 200, 75e4),
        (900, 1000, 25e4),
    )
    assert list(export(cells, "bigwig", tmp_path / "all")["file"]) == ["all.bw"]

    # The deeper replicate counts no more than the other.
    (tmp_path / "1.bedgraph").write_text("chr1\t0\t100\t1\nchr1\t500\t600\t3\n")
    (tmp_path / "2.bedgraph").write_text("1\t50\t150\t1000\n")
    (tmp_path / "sheet.csv").write_text("sample,peaks,group\nr1,1.bedgraph,g\nr2,2.bedgraph,g\n")
    export(tmp_path / "sheet.csv", "bigwig", tmp_path / "bulk")
    steps = (0, 50, 125e3), (50, 100, 625e3), (100, 150, 5e5), (500, 600, 375e3)
    assert opened(tmp_path / "bulk/g.bw").intervals("chr1") == steps
    with pytest.raises(InputError, match="past the end of chr1"):
        export(cells, "bigwig", tmp_path / "none", sizes={"chr1": 500})
    monkeypatch.setattr("pyreg.core.spill.Spill.read", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):  # which pybigtools would swallow
        export(cells, "bigwig", tmp_path / "none")
    assert not (tmp_path / "none").exists()


@pytest.mark.parametrize("sampled_bytes", [1 << 30, 0])
def test_duplicates_are_no_part_of_a_bams_depth(sampled_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr("pyreg.io.samples.read_tracks.SAMPLED_BYTES", sampled_bytes)
    header = pysam.AlignmentHeader.from_references(["chr1"], [200_000])
    with pysam.AlignmentFile(str(tmp_path / "a.bam"), "wb", header=header) as file:
        for start in range(1, 200_000, 100):
            for flag in (0, 1024):
                line = f"r\t{flag}\tchr1\t{start}\t60\t50M\t*\t0\t0\t*\t*"
                file.write(pysam.AlignedSegment.fromstring(line, header))
    pysam.index(str(tmp_path / "a.bam"))
    (tmp_path / "sheet.csv").write_text("sample,peaks,reads\ns,sheet.csv,a.bam\n")
    (axes,) = pyreg.plot.locus(region="chr1:1000-3000", samples=tmp_path / "sheet.csv").axes
    assert drawn_height(axes) == pytest.approx(1e6 / 2000, rel=0.01)


def test_real_b_cells_are_the_most_open_at_blk(data, tmp_path, writer):
    obs = anndata.read_h5ad(data / "pbmc/atac.h5ad").obs
    obs = obs[obs["celltype"].isin(["naive B", "NK", "CD14+ Monocytes"])]
    how = {"obs": obs, "groupby": "celltype", "sizes": {"chr8": 145_138_636}}
    files = export(data / "pbmc/fragments.tsv.gz", "bigwig", tmp_path, **how)
    highest = {
        group: opened(tmp_path / file).stats("chr8", 11_490_000, 11_496_000, "max", exact=True)[0]
        for group, file in zip(files["group"], files["file"], strict=True)
    }
    assert highest.pop("naive B") > 3 * max(highest.values())


def read_igvf(path):
    with gzip.open(path, "rt") as file:
        lines = [line[2:].rstrip().partition(":") for line in file if line.startswith("#")]
    return {key: value.strip() for key, _, value in lines}, pd.read_table(path, comment="#")


def test_igvf(tmp_path, cli):
    GENES.to_csv(tmp_path / "genes.csv", index=False)
    pairs = pyreg.elements(PEAKS, genes=tmp_path / "genes.csv", output=tmp_path / "pairs.tsv")
    given = "--header", "SampleTermID=CL:0000623", "--header", "SampleSummaryShort=NK, resting"
    cli("export", tmp_path / "pairs.tsv", "--format", "igvf", *given, "-o", tmp_path / "a.tsv.gz")
    header, rows = read_igvf(tmp_path / "a.tsv.gz")
    assert header.keys() >= {"Version", "GenomeReference", "URL", "Assays", "SampleTermName"}
    assert (header["SampleTermID"], header["ScoreType"]) == ("CL:0000623", "positive_score")
    assert rows["Score"].to_numpy() == pytest.approx(pairs["probability"])
    assert dict(zip(rows["ElementName"], rows["ElementClass"], strict=True)) == {
        "chr1:9900-10200": "promoter",
        "chr1:20000-20300": "genic",
        "chr1:40000-40300": "intergenic",
        "chr1:69900-70200": "promoter",
    }
    first = rows.query("ElementStart == 9900 and GeneSymbol == 'A'").iloc[0]
    assert list(first.items())[:10] == [
        *[("ElementChr", "chr1"), ("ElementStart", 9900), ("ElementEnd", 10_200)],
        *[("ElementName", "chr1:9900-10200"), ("ElementClass", "promoter"), ("GeneSymbol", "A")],
        *[("GeneEnsemblID", "ENSG00000000001"), ("GeneTSS", 10_000)],
        *[("SampleSummaryShort", "NK, resting"), ("Score", 1)],
    ]
    other = rows[rows["GeneSymbol"] == "B"]
    assert set(other["GeneTSS"]) == {69_999} and other["GeneEnsemblID"].isna().all()


def test_igvf_of_groups(tmp_path):
    pairs = PEAKS.assign(gene="A", probability=[1, 0.5, 0.1, 0.3], group=['"z#', "a"] * 2)
    output = tmp_path / "a.tsv.gz"
    export(pairs, "igvf", output, genes=GENES, min_score=0.25)
    header, rows = read_igvf(output)
    assert (header["SampleSummaryShort"], header["ScoreThreshold"]) == ("_z_, a", "0.25")
    assert list(rows["SampleSummaryShort"]) == ["_z_", "a", "a"]
    assert list(export(pairs, "igvf", output, genes=GENES, group="a")["Score"]) == [0.5, 0.3]
    assert export(pairs, "igvf", output, genes=GENES, min_score=1).empty
    for source, how, message in [
        (pairs, {}, "needs the `genes`"),
        (pairs, {"genes": GENES[1:]}, "no gene is shared"),
        (pairs, {"genes": GENES, "group": "b"}, "`group` must be one of"),
        (PEAKS, {"genes": GENES}, "expected the table of elements"),
    ]:
        with pytest.raises(InputError, match=message):
            export(source, "igvf", tmp_path / "b.tsv.gz", **how)
    assert list(tmp_path.glob("*b.tsv*")) == []
