"""What a message advises works when it is followed."""

import gzip
import re
import shlex
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pysam
import pytest
from anndata import AnnData
from reference.expression import read_expression
from reference.two_bit import packed_sequence, write_two_bit
from reference.variants import read_variants
from reference.workbook import write_workbook
from scipy.io import savemat

import pyreg
from pyreg.core.errors import InputError
from pyreg.core.record import Record
from pyreg.io.reference.gene_lists import read_gene_list
from pyreg.io.reference.genes import read_genes
from pyreg.io.reference.genome import Genome, on_contigs, read_sizes
from pyreg.io.reference.known import read_element_weights
from pyreg.io.reference.motifs import load_motifs
from pyreg.io.reference.regions import read_regions
from pyreg.io.samples.priors import Priors, read_priors
from pyreg.io.samples.reads import contig_lengths, read_spans
from pyreg.io.samples.sheet import read_sample_sheet
from pyreg.io.store.networks import load_network
from pyreg.io.store.result import save
from pyreg.model.genes import GeneNames

pytestmark = pytest.mark.usefixtures("in_folder")

NETWORK = pd.DataFrame({"TF": "T", "TG": list("ABC"), "Score": [1, 2, 3], "REs": "chr1_50_150"})
PEAKS = pd.DataFrame({"chrom": ["chr1"], "start": 50, "end": 150})
GENES = pd.DataFrame([["chr1", 900, 2000, "A", 0, "+"], ["chr1", 3000, 4000, "B", 0, "+"]])
VARIANTS = pd.DataFrame({"chrom": ["1"], "pos": 99, "ref": "A", "alt": "C", "x": 0.9})
MEME = "MEME version 5\nMOTIF T\nletter-probability matrix:\n1 0 0 0\n"
GCT = "#1.2\n2\t1\nName\tDescription\ts\nA\tx\t1\n"
MANY = "".join(f"g{i} 1\n" for i in range(99))
SHEET = "sample,peaks,expression,reads\na,f,f,f\nb,f,f,\n"
WEIGHTS = "chrom start end gene weight group\n1 1 2 A 1 x\n1 1 2 A 1 y\n"
SPLIT = "T,A,1,0.1,c_1_2,c_3_4\nT,B,1,0.1,c_1_2,\nT,C,1,0.1,c_1_2,\n"
LINKS = "peak1 peak2 score x\nc:1-2 c:3-4 1 a\nc:1-2 c:3-4 2 b\n"
DOTTED = "A 20\nB 1.115\nC 7\nD 12.001\nE 999\nF 3.142\n"


@pytest.fixture
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(name)


def refused(remedy):
    return pytest.raises(InputError, match=re.escape(remedy))


def expression(path, record):
    return read_expression(path, record, "s", GeneNames(["A", *(f"G{i}x" for i in range(99))]))


def regions_on_a_genome(path, record):
    return on_contigs(read_regions(path, record), {"1": 10, "2": 90}, "genome", record, "peaks")


def links(path, _):
    return pyreg.read_links(path).to_frame()


def reads(path, _):
    return list(read_spans(path, ["1"]))


# The reader, a file that it refuses, the remedy, and the replacement in that file which follows it.
EDITS = [
    (read_regions, "1 1.000 2000\n", "without thousands marks", ".", ""),
    (read_regions, "chr start end\n1 1 2\nchr start end\n", "join files", "2\nchr start end", "2"),
    (read_regions, "1\t1\t2\ta\tb\n1\t3\t4", "end it with a newline", "4", "4\n"),
    (read_regions, "peak\nchr1\n", "such as chr1:100-200", "chr1", "chr1:100-200"),
    (regions_on_a_genome, "1 1 2\nNC_2 1 2\nNC_2 3 4\n", "name their contigs alike", "NC_", ""),
    (regions_on_a_genome, "1 1 2\nNC_2 1 2\nNC_2 3 4\n", "only the peaks on 1", "NC_", "#"),
    (read_sizes, "1 5\nTotal 5\n", "is a total; remove it", "Total 5\n", ""),
    (read_genes, "1 1 2 A 0 .\n", "in columns 4 and 6", ".", "+"),
    (load_motifs, ">m\n1.2 -1 0 0\n", "give counts or probabilities", "1.2 -1", "12 1"),
    (load_motifs, "<?xml?>\n", "give the .txt file", "<?xml?>\n", MEME),
    (expression, "gene\ts\nA\t1,234\n", "with a decimal point", ",", "."),
    (expression, "A -1\n", "give counts, TPM or FPKM", "-1", "0.5"),
    (expression, DOTTED, "save counts without thousands marks", ".", ""),
    (expression, "A s\nG1x 1\n", "call its first column 'gene'", "A s", "gene s"),
    (expression, "A 1 2\n", "a header whose first field is 'gene'", "A", "gene s t\nA"),
    (expression, "A 1\n" + MANY, "with the same kind of names", " ", "x "),
    (expression, GCT, "correct that line", "\n2", "\n1"),
    (read_sample_sheet, SHEET, "Give reads for all", ",\n", ",f\n"),
    (read_sample_sheet, SHEET, "or for none", "f\nb", "\nb"),
    (reads, "track type=bedGraph\n1 1 2 -1\n", "give coverage", "-1", "0.5"),
    (read_element_weights, WEIGHTS, "give the rows of the one", "1 1 2 A 1 y\n", ""),
    (load_network, SPLIT, "in quotes", "c_1_2,c_3_4", '"c_1_2,c_3_4",'),
    (links, LINKS, "lack a group column", " x", " group"),
    (read_variants, "k wo\n20 100\n", "such as CHR and BP", "k wo", "CHR BP"),
]  # fmt: skip


@pytest.mark.parametrize(("read", "text", "remedy", "old", "new"), EDITS, ids=[e[2] for e in EDITS])
def test_a_file_is_read_once_it_is_edited(record, read, text, remedy, old, new):
    with refused(remedy):
        read(write("f", text), record)
    assert len(read(write("f", text.replace(old, new)), record))


def test_files_are_read_once_they_are_renamed_or_unpacked(record):
    PEAKS.to_parquet("peaks.pq")
    with refused("end its name in .parquet"):
        read_regions("peaks.pq", record)
    assert len(read_regions(Path("peaks.pq").rename("peaks.parquet"), record))
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("pwms/M1.txt", "Pos A C G T\n1 1 0 0 0\n")
        archive.extractall("a")
    with refused("unpack it"):
        load_motifs("a.zip", record)
    assert load_motifs("a", record).names == ("M1",)
    pytest.importorskip("py2bit")
    write_two_bit("g.2bit", {"1": packed_sequence("ACGT")})
    with refused("unpack it"):
        Genome(write("g.2bit.gz", gzip.compress(Path("g.2bit").read_bytes())))
    assert Genome("g.2bit").sizes == {"1": 4}


def test_the_genes_of_cells_are_given_by_name(record):
    cells = AnnData(var=pd.DataFrame(index=["A", "B"]))
    with refused("as var_names"):
        read_gene_list(cells, record)
    assert read_gene_list(cells.var_names, record) == ["A", "B"]


def test_another_sheet_is_read_from_the_front(record):
    assert read_gene_list(write_workbook("a.xlsx", X=[["A"]], Y=[["B"]]), record) == ["A"]
    assert "move another to the front" in record.left_out[0]["reason"]
    assert read_gene_list(write_workbook("a.xlsx", Y=[["B"]], X=[["A"]]), record) == ["B"]


def test_samtools_commands_are_whole():
    def follow(path):
        with pytest.raises(InputError) as error:
            contig_lengths(path)
        _, command, *arguments = shlex.split(str(error.value).split("`")[1])
        getattr(pysam, command)(*arguments)

    follow(write("my reads.sam", "@SQ\tSN:1\tLN:99\nr\t0\t1\t5\t9\t4M\t*\t0\t0\tACGT\t*\n"))
    assert reads("NAME.bam", None)[0].start.tolist() == [4]
    follow(Path("NAME.bam").rename("my reads.bam"))
    assert contig_lengths("my reads.bam") == {"1": 99}


def test_an_indexed_genome_opens_at_once(caplog):
    caplog.set_level("INFO")
    Genome(write("g.fa.gz", gzip.compress(b">1\nACGT\n")))
    assert "a plain or bgzip file would open at once" in caplog.text
    Genome(write("g.fa", ">1\nACGT\n"))
    assert "`samtools faidx` would do that once" in caplog.text
    caplog.clear()
    pysam.faidx("g.fa")
    assert Genome("g.fa").sizes == {"1": 4} and not caplog.text


def test_the_groups_of_jaspar_that_are_offered_exist():
    with pytest.raises(InputError) as error:
        pyreg.read_motifs("jaspar:trees")
    groups = re.split(", | or ", str(error.value).partition("try ")[2])
    assert groups[:3] == ["vertebrates", "plants", "insects"]  # which other tests read
    assert all(len(pyreg.read_motifs(f"jaspar:{group}")) for group in groups[3:])


def test_a_column_of_expression_can_be_named(cli, caplog):
    write("rna.txt", "gene x y\nA 5 0\nB 1 1\nT 9 9\n")
    PEAKS.to_csv("peaks.csv", index=False)
    GENES.to_csv("genes.bed", sep="\t", header=False, index=False)
    command = [
        "elements",
        "--peaks",
        "peaks.csv",
        "--genes",
        "genes.bed",
        "--expression",
        "rna.txt",
        "-o",
        "e.tsv",
    ]
    assert "as --columns all=NAME" in cli(*command, exit_code=1).output
    cli(*command, "--columns", "all=x")
    given = {"variants": VARIANTS, "expression": "rna.txt"}
    given |= {"genome": write("g.fa", ">1\n" + "A" * 200), "motifs": write("T.meme", MEME)}
    with refused("with `sample`"):
        pyreg.annotate(NETWORK, **given)
    assert len(pyreg.annotate(NETWORK, **given, sample="x")) == 3
    write("rna.txt", "ENST01 5\n")
    with refused("no TF is shared"):
        pyreg.annotate(NETWORK, **given)
    assert "lists transcripts; give a table of genes" in caplog.text


def test_variants(caplog):
    with refused("name or number it with `pip_column`"):
        pyreg.annotate(NETWORK, variants=VARIANTS, min_pip=0.5)
    for column in ("x", 5):
        assert len(pyreg.annotate(NETWORK, variants=VARIANTS, min_pip=0.5, pip_column=column)) == 3
    variants = pd.DataFrame({"chrom": "1", "pos": [60, 70, 80]})
    for size, is_short in [(65, True), (99, False)]:
        caplog.clear()
        chain = write("c.chain", f"chain 1 chr1 200 + 0 {size} chr1 200 + 0 {size} 1\n{size}\n\n")
        pyreg.annotate(NETWORK, variants=variants, chain=chain)
        assert ("Give the chain that starts from" in caplog.text) == is_short


def test_priors(record):
    with refused("the header RE TG Weight and a file name without RE_TG"):
        read_priors(write("my_RE_TG.txt", "c_1_2 A 7\n"), record)
    own = read_priors(write("mine.txt", "RE TG Weight\nc_1_2 A 7\n"), record)
    assert own.weights["weight"].tolist() == [7]

    Path("both").mkdir()
    files = [write(f"both/Opn_median_{build}.bed", "c 1 2 3\n") for build in ("hg19", "mm9")]
    with refused("give each file of your genome"):
        read_priors("both", record)
    assert len(read_priors(files[:1], record).median_openness) == 1

    h5py.File("R.mat", "w", userblock_size=512).close()
    with open("R.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    with refused("save it as -v7"):
        read_priors("R.mat", record)
    matrices = {"TFName": ["T"], "List": ["A"], "R2": np.ones((1, 1)), "Exp_median": [1]}
    savemat("R.mat", matrices, do_compression=True)
    assert read_priors("R.mat", record).correlation.shape == (1, 1)


@pytest.mark.parametrize(("measured", "has_reads"), [("reads", False), ("signal", True)])
def test_priors_serve_samples_that_are_measured_alike(measured, has_reads):
    def priors(openness):
        table = PEAKS.assign(median=1.0)
        table.attrs["pyreg"] = {"checks": {"openness": openness}}
        return Priors(median_openness=table)

    def run(openness, has_reads):
        given = write("reads.bed", "chr1\t60\t90\n") if has_reads else None
        return pyreg.elements(PEAKS, GENES, priors=priors(openness), reads=given)

    with pytest.raises(InputError, match=r"Give (no )?reads here.*or learn the priors"):
        run(measured, has_reads)
    assert len(run(measured, not has_reads))
    assert len(run("reads" if has_reads else "signal", has_reads))


@pytest.mark.parametrize(
    ("obstacle", "output", "remedy"),
    [
        ("t.tsv.record.json", "t.tsv", "move the file, or choose another output"),
        (".partial-t.tsv", "t.tsv", "remove it"),
        ("in.tsv", "in.tsv", "choose another name"),
        ("other", "t.xyz", "must end in one of"),
    ],
)
def test_an_output_is_written_under_another_name_or_with_its_way_cleared(obstacle, output, remedy):
    record = Record("test", {"input": write("in.tsv", "mine")})
    write(obstacle, "mine")
    with refused(remedy):
        save(PEAKS, record, output)
    save(PEAKS, record, "other.tsv")
    if "move" in remedy:
        Path(obstacle).rename("aside")
        save(PEAKS, record, output)
        assert Path(output).exists()


def test_exports(monkeypatch, caplog):
    monkeypatch.setattr("pyreg.io.export.graphml.MAX_EDGES", 2)
    with refused("raise `min_score`"):
        pyreg.export(NETWORK, "graphml", "n.graphml")
    pyreg.export(NETWORK, "graphml", "n.graphml", min_score=1.5)

    pairs = pd.concat(PEAKS.assign(gene="A", probability=1, group=g) for g in ("x", "all_groups"))
    with refused("rename the group all_groups"):
        pyreg.export(pairs, "ldsc", "ldsc")
    pyreg.export(pairs.replace("all_groups", "y"), "ldsc", "ldsc")
    with refused("holds a result of pyreg export; choose another folder"):
        pyreg.architecture(NETWORK, output="ldsc")

    weights = pyreg.elements(PEAKS, GENES)
    weights = pd.concat([weights, weights[weights["gene"] == "B"].assign(start=40)])
    for genes, is_short in [(GENES[:1], True), (GENES, False)]:
        caplog.clear()
        pyreg.export(weights, "igvf", "e.tsv.gz", genes=genes)
        assert ("Give the `genes` that the elements were found" in caplog.text) == is_short

    regulons = pd.DataFrame(columns=["TF", "TG", "sign", "probability"])
    with refused("give a network's file instead"):
        pyreg.export(regulons, "decoupler", "d.tsv")
    NETWORK.to_csv("net.txt", sep="\t", index=False)
    pyreg.export("net.txt", "decoupler", "d.tsv")
    assert len(pd.read_csv("d.tsv", sep="\t")) == 3
