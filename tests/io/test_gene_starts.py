"""Every annotated start is a promoter, and the principal one is the gene's place."""

import anndata
import pandas as pd
import pytest

import pyreg
from pyreg.io.reference.genes import read_genes
from pyreg.model.intervals import Intervals

SPANS = [(10_000, 60_000), (30_000, 70_000), (50_000, 90_000)]


def annotation(folder, form, tags, strand="+"):
    """One gene with three transcripts; on the minus strand, its mirror image."""
    spans = SPANS if strand == "+" else [(100_000 - end, 100_000 - start) for start, end in SPANS]

    def row(kind, start, end, attributes):
        return f"chr1\tx\t{kind}\t{start + 1}\t{end}\t.\t{strand}\t.\t{attributes}\n"

    is_gff3 = form == "gff3"
    gene = "ID=G;Name=G" if is_gff3 else 'gene_id "G";'
    rows = [] if form == "exons" else [row("gene", 10_000, 90_000, gene)]
    for number, ((start, end), tag) in enumerate(zip(spans, tags, strict=True)):
        own = f'{gene} transcript_id "T{number}"; tag "basic"; tag "{tag}";'
        if is_gff3:
            rows.append(row("mRNA", start, end, f"ID=T{number};Parent=G;tag=basic,{tag}"))
            own = f"Parent=T{number}"
        elif form == "gtf":
            rows.append(row("transcript", start, end, own))
        rows += [row("exon", start, start + 100, own), row("exon", end - 100, end, own)]
    (folder / "genes.txt").write_text("".join(rows))
    return folder / "genes.txt"


@pytest.mark.parametrize("strand", "+-")
@pytest.mark.parametrize("form", ["gtf", "gff3", "exons"])
@pytest.mark.parametrize(
    ("tags", "principal"),
    [
        (["x", "x", "x"], 10_000),
        (["appris_principal_1", "Ensembl_canonical", "MANE_Select"], 50_000),
        (["MANE_Plus_Clinical", "Ensembl_canonical", "appris_principal_1"], 30_000),
        (["appris_alternative_1", "appris_principal_4", "appris_principal_1"], 50_000),
        (["x", "appris_principal_2", "appris_principal_2"], 30_000),
        (["x", "RefSeq Select", "MANE Select"], 50_000),
    ],
)
def test_the_principal_start_and_all_others(tmp_path, record, form, strand, tags, principal):
    genes = read_genes(annotation(tmp_path, form, tags, strand), record)

    def place(start):
        return start if strand == "+" else 99_999 - start

    assert list(genes.tss) == [place(principal)]
    assert set(genes.starts["position"]) == {place(start) for start, _ in SPANS}
    centres = [place(at) for at in (9_100, 20_000, 30_900, 31_200, 50_000)]
    peaks = Intervals.at(["chr1"] * 5, centres, [at + 1 for at in centres])
    assert list(genes.promoter_pairs(peaks)[0]) == [0, 2, 4]


def test_each_row_of_a_bed_file_is_a_start_of_the_locus_that_is_kept(record):
    rows = [("chr1", *span, "G", "+") for span in [*SPANS, (900_000, 901_000)]]
    genes = read_genes(
        pd.DataFrame(rows, columns=["chrom", "start", "end", "gene", "strand"]), record
    )
    assert list(genes.tss) == [10_000]
    assert set(genes.starts["position"]) == {10_000, 30_000, 50_000}


def test_elements_are_placed_by_the_principal_start(tmp_path):
    peaks = pd.DataFrame({"chrom": "chr1", "start": [14_000, 49_750], "end": [14_500, 50_250]})
    table = pyreg.elements(peaks, annotation(tmp_path, "gtf", ["x", "x", "MANE_Select"]))
    assert list(table["distance"]) == [35_750, 0]
    assert table["weight"].idxmax() == 1


def test_activity_scores_every_pbmc_gene_with_a_peak_near_its_start(data):
    cells, genes = data / "pbmc/atac.h5ad", data / "pbmc/genes_hg38.bed.gz"
    peaks = anndata.read_h5ad(cells).var_names
    links = pd.DataFrame({"peak1": peaks[:1], "peak2": peaks[1:2], "score": 0.1})
    scored = pyreg.gene_activity(cells, links=links, genes=genes).var
    assert {"BLK", "EBF1", "LARGE1"} <= set(scored.index)
    # The other eleven have no peak within 1.5 kb of the one start that this annotation gives them.
    assert anndata.read_h5ad(data / "pbmc/rna.h5ad").var_names.isin(scored["gene_id"]).sum() == 40
