import gzip

import pytest

from pyreg.core.errors import InputError
from pyreg.io.reference.genes import read_gene_features, read_genes

# (type, first base, last base) of a forward gene NA and a reverse gene SEPT2.
PARTS = {
    ("NA", "G1", "+"): [
        ("exon", 101, 200),
        ("exon", 401, 600),
        ("CDS", 151, 200),
        ("CDS", 401, 500),
    ],
    ("SEPT2", "G2", "-"): [("exon", 1001, 1500), ("CDS", 1101, 1300)],
}
GENES = [["NA", "chr1", 100, 600, "+", 100], ["SEPT2", "chr1", 1000, 1500, "-", 1499]]
FEATURES = {
    ("NA", "exon", 100, 200),
    ("NA", "exon", 400, 600),
    ("NA", "utr5", 100, 150),
    ("NA", "utr3", 500, 600),
    ("SEPT2", "exon", 1000, 1500),
    ("SEPT2", "utr3", 1000, 1100),
    ("SEPT2", "utr5", 1300, 1500),
}


def row(kind, first, last, strand, attributes):
    return f"chr1\tsource\t{kind}\t{first}\t{last}\t.\t{strand}\t.\t{attributes}\n"


def extent(parts):
    return min(p[1] for p in parts), max(p[2] for p in parts)


def gtf(gene_rows=True):
    text = "#!genome-build test\n"
    for (name, gene_id, strand), parts in PARTS.items():
        about = f'gene_id "{gene_id}"; havana_gene "X"; gene_name "{name}";'
        text += row("gene", *extent(parts), strand, about) * gene_rows
        text += "".join(row(*p, strand, f'{about} transcript_id "T{gene_id}";') for p in parts)
    return text


def gff3():
    text = "##gff-version 3\n" + row("chromosome", 1, 9000, ".", "ID=chromosome:1")
    for (name, gene_id, strand), parts in PARTS.items():
        text += row("gene", *extent(parts), strand, f"ID=gene:{gene_id};Name={name}")
        for t in "ab":
            about = f"ID={t}{gene_id};Parent=gene:{gene_id};Name={name}-{t}"
            text += row("mRNA", *extent(parts), strand, about)
        text += "".join(row(*p, strand, f"Parent=a{gene_id},b{gene_id}") for p in parts) + "###\n"
    return text + "##FASTA\n>chr1\nACGT\n"


BED12 = (
    "chr1\t100\t600\tNA\t0\t+\t150\t500\t0\t2\t100,200,\t0,300,\n"
    "chr1\t1000\t1500\tSEPT2\t0\t-\t1100\t1300\t0\t1\t500\t0\n"
)


@pytest.mark.parametrize(
    "text", [gtf(), gtf(False), gff3(), BED12], ids=["gtf", "exons only", "gff3", "bed12"]
)
@pytest.mark.parametrize("windows", [False, True])
def test_every_format_gives_the_same_genes_and_features(tmp_path, record, text, windows):
    path = tmp_path / "genes.gz"
    text = "\ufeff" + text.replace("\n", "\r\n") if windows else text
    path.write_bytes(gzip.compress(text.encode()))
    genes = read_genes(path, record).table
    assert genes.drop(columns="gene_id").to_numpy().tolist() == GENES
    assert list(genes["gene_id"]) == (["", ""] if "source" not in text else ["G1", "G2"])
    features = read_gene_features(path, record)[["gene", "feature", "start", "end"]]
    assert sorted(features.itertuples(index=False, name=None)) == sorted(FEATURES)
    assert read_genes(genes, record).table.equals(genes)
    assert not record.left_out


def test_transcripts_are_joined_and_further_loci_counted(tmp_path, record):
    path = tmp_path / "genes.bed"
    path.write_text(
        "chr6_alt\t0\t9000\tA\t0\t-\nchr6\t100\t500\tA\t0\t-\nchr6\t300\t900\tA\t0\t-\n"
        "chr6\t5\t50\tB\t0\t+\nchr6\t5\t50\tC\t0\t.\n"
    )
    genes = read_genes(path, record).table
    assert genes[["gene", "chrom", "start", "tss"]].to_numpy().tolist() == [
        ["A", "chr6", 100, 899],
        ["B", "chr6", 5, 5],
    ]
    assert [entry["examples"] for entry in record.left_out] == [["C"], ["A"]]
    assert read_gene_features(path, record).empty


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("chr1\t1\t50\tA\n", "strand"),
        ("chr1\t1\t50\tA\t0\t.\n", "strand"),
        (gtf() + "chr1\tsource\texon\t5", "line 10: .*nine"),
        (gtf() + row("exon", "x", 9, "+", 'gene_id "G";'), "line 10: start 'x'"),
        (row("exon", 1, 9, "+", 'note "G";'), "no row names a gene"),
    ],
)
def test_bad_files_are_named(tmp_path, record, text, message):
    (tmp_path / "genes").write_text(text)
    with pytest.raises(InputError, match=message):
        read_genes(tmp_path / "genes", record)


def test_real_annotations(data, record):
    mouse = read_genes(data / "formats/mm10_chr4.gtf.gz", record).table
    assert len(mouse) + sum(entry["count"] for entry in record.left_out) >= 2850
    assert mouse.iloc[0].tolist() == [
        *("Gm27878", "ENSMUSG00000099186", "chr4", 3051713, 3051819, "-", 3051818)
    ]
    human = read_genes(data / "hg19/genes.bed.gz", record).table.set_index("gene")
    assert len(human) == 20629
    assert human.loc["OR4F5", ["gene_id", "tss"]].tolist() == ["ENSG00000186092", 69090]


def test_two_genes_of_one_symbol_both_stay(tmp_path, record):
    def gene(chrom, start, end, gene_id):
        attributes = f'gene_id "{gene_id}"; gene_name "A"; transcript_id "T{start}";'
        return row("exon", start, end, "+", attributes).replace("chr1", chrom)

    path = tmp_path / "genes.gtf"
    path.write_text(
        gene("chr1", 11, 20, "ENSG2.1")
        + gene("chr1", 101, 300, "ENSG1.4")
        + gene("chr1", 201, 400, "ENSG3.1")  # a second record of the same locus
        + gene("chrY", 101, 300, "ENSG1.4_PAR_Y")
        + gene("chr1_alt", 501, 600, "A_1")
        + gene("chr1", 151, 160, "A")
    )
    genes = read_genes(path, record)
    assert genes.table[["gene", "start", "end"]].to_numpy().tolist() == [
        ["A_ENSG2", 10, 20],
        ["A", 100, 400],
    ]
    assert [entry["count"] for entry in record.left_out] == [2]
    found = genes.find(["A", "A", "A", "A-1"], ["ENSG1", "ENSG2", "", "ENSG2"])
    assert found.tolist() == [1, 0, 1, 0]
    assert genes.owners(["ENSG3", "T11", "T9"]).tolist() == [1, 0, -1]
    assert genes.copies("a") == ["A", "A_ENSG2"]
    assert read_gene_features(path, record)["gene"][:2].tolist() == ["A_ENSG2", "A"]
