import pandas as pd
from reference.report_pages import first_screen, leaders

import pyreg

STUDY = """
genome = "{data}/hg19/chr20.fa.gz"
genes = "{data}/hg19/genes.bed.gz"
motifs = "{data}/motifs/peca.motifs"
motif_tfs = "{data}/motifs/motif_tf_human.tsv"
cells = "{data}/progenitors"
obs = "{data}/progenitors/cells.tsv"
groupby = "celltype"
expression = "{data}/blood/rna_counts.tsv.gz"
columns = {{ GMP = ["GMP-A", "GMP-B", "GMP-C"] }}
variants = "{data}/blood/finemapped_rbc_count.bed"
"""


def test_progenitors_through_to_the_report(data, tmp_path):
    (tmp_path / "study.toml").write_text(STUDY.format(data=data))
    stages = pyreg.run(tmp_path / "study.toml")
    assert set(stages.command[stages.status != "done"]) == {"consensus", "link-genes"}  # bulk RNA
    results = tmp_path / "results"

    peaks = pd.read_csv(data / "progenitors/peaks.bed", sep="\t", header=None)
    elsewhere = int((peaks[0] != "chr20").sum())
    left_out = pyreg.read_record(results / "networks")["left_out"]
    assert ("peaks", elsewhere) in [(entry["what"], entry["count"]) for entry in left_out]

    rank = pd.read_csv(results / "networks/regulators.tsv", sep="\t").query("TF == 'GATA1'")
    assert rank.set_index("sample")["rank"].idxmin() == "MEP"
    explained = results / "groups/MEP/queries/finemapped_rbc_count/edges.tsv"
    assert len(pd.read_csv(explained, sep="\t")) > 0

    page = (results / "report.html").read_text()
    assert f">{elsewhere:,}<" in page
    assert "Not drawn" not in page
    assert str(data) not in page and str(tmp_path) not in page
    words = first_screen(results / "report.html")
    assert "GATA1" in leaders(results / "report.html")["MEP"]
    assert "No two peaks open together" in words
    assert all(doubt in words for doubt in ("Only part of the genome", "Few cells", "No donors"))
