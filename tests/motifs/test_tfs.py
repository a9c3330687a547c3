import pandas as pd
import pytest
from reference.motif import word_motif

from pyreg.core.errors import InputError
from pyreg.io.reference.genes import read_genes
from pyreg.io.reference.motifs import Motifs, read_motifs
from pyreg.model.genes import GeneNames
from pyreg.motifs.tfs import motif_tf_pairs

GENES = GeneNames(
    ["Fos", "Jun", "Nkx2-5", "Gata1", "Tal1", "Spi1", "Ctcf", "Hnf4a", "Dr1", "Disc1", "Trp53"]
)


def library(*names):
    return Motifs(names, [word_motif("ACGT")] * len(names))


@pytest.mark.parametrize(
    ("name", "tfs"),
    [
        ("MA0099.3 FOS::JUN", ["Fos", "Jun"]),
        ("Nkx2.5(Homeobox)/HL1-Jun-ChIP-Seq(GSE21529)/Homer", ["Nkx2-5"]),
        ("GATA1:SCL(Zf,bHLH)/Ter119/Homer", ["Gata1", "Tal1"]),
        ("PU.1(ETS)/ThioMac/Homer", ["Spi1"]),
        ("p53(p53)/Saos/Homer", ["Trp53"]),
        ("HNF4a(NR),DR1/HepG2/Homer", ["Hnf4a"]),
        ("CTCF_disc1/encode", ["Ctcf"]),
        ("GATA1.H12CORE.0.P.B", ["Gata1"]),
        ("c-Jun-CRE(bZIP)/K562/Homer", ["Jun"]),
    ],
)
def test_tfs_come_from_names(record, name, tfs):
    assert motif_tf_pairs(library(name), None, GENES, record)["TF"].tolist() == tfs


def test_a_table_names_motifs_in_full_or_by_identifier(record):
    motifs = library("MA1.1 AP1", "twice", "twice", "unlisted")
    rows = [("MA1.1", "FOS::JUN"), ("twice", "GATA1"), ("twice", "ZZZ"), ("absent", "Jun")]
    pairs = motif_tf_pairs(motifs, pd.DataFrame(rows, columns=["motif", "TF"]), GENES, record)
    assert pairs.to_numpy().tolist() == [[0, "Fos"], [0, "Jun"], [1, "Gata1"], [2, "Gata1"]]
    assert [entry["examples"] for entry in record.left_out] == [["absent"], ["ZZZ"], ["unlisted"]]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (None, "no TF is shared.*m1.*Fos"),
        (pd.DataFrame({"motif": ["m2"], "TF": ["Fos"]}), "no motif is shared.*m2.*m1"),
        (pd.DataFrame({"motif": ["m1"], "TF": ["ENSG1"]}), "no TF is shared.*ENSG1.*Fos"),
    ],
)
def test_a_join_that_matches_nothing_shows_both_sides(record, table, message):
    with pytest.raises(InputError, match=message):
        motif_tf_pairs(library("m1"), table, GENES, record)


def test_a_tf_is_found_by_its_gene_id(record):
    genes = GeneNames(["GATA1", "LHY", "A1BG"], ["ENSG00000102145.15", "AT1G01060", "1"])
    table = pd.DataFrame({"motif": ["m1", "m2"], "TF": ["ENSG00000102145.3", "1"]})
    listed = motif_tf_pairs(library("m1", "m2"), table, genes, record)
    assert listed["TF"].tolist() == ["GATA1", "A1BG"]
    named = motif_tf_pairs(library("MA0001.1 AT1G01060", "GATA1_1"), None, genes, record)
    assert named["TF"].tolist() == ["LHY", "GATA1"]


@pytest.mark.parametrize(
    ("name", "found", "others"),
    [
        ("M1 GATA1", "gata1a gata1b", "gata1c1 gata10"),
        ("M2 JUN", "jun.L jun.S", "junb.L"),
        ("MA0476.1 FOS", "fosaa fosab", "fosb"),
        ("MA1.1 NKX2-2", "nkx2.2a nkx2.2b", "nkx2.5"),
        ("MA1.1 SOX17", "sox17a.L sox17b.1.S", "sox1.L"),
        ("MA1.1 ATF6", "atf6", "atf6b"),
        ("MA1.1 TBCE", "TBCE TBCE_ENSG00000285053", "TBCEL"),
        ("MA1.1 REL", "", "rela relb"),
        ("MA1.1 TFAP2", "", "TFAP2A Tfap2b"),
        ("MA1.1 sna", "", "snab"),
        ("MA1.1 Ar", "", "ara"),
        ("M00001 V$MYOD_01 MyoD", "Myod1", "v"),
        ("M0085_1.02 (TFAP2E)_(Mus_musculus)_(DBD_0.99)", "TFAP2E", "Mus"),
        ("ZN143.H12CORE.0.P.B", "ZNF143", "P B"),
        ("NKX25_HUMAN.H11MO.0.B", "NKX2-5", "B"),
    ],
)
@pytest.mark.parametrize("reverse", [False, True])
def test_a_motif_finds_copies_and_duplicates_and_no_other_gene(
    record, name, found, others, reverse
):
    genes = GeneNames(sorted([*found.split(), *others.split(), "max"], reverse=reverse))
    pairs = motif_tf_pairs(library(name, "MAX"), None, genes, record)
    assert pairs["TF"].tolist() == [*found.split(), "max"]


CIS_TARGET = (
    "#motif_id\tmotif_name\tmotif_description\tgene_name\tdescription\n"
    'src__M1\tM1\tA[gene ID: "G9"]\tGATA1\tgene is directly annotated\n'
)
CIS_BP = "TF_ID\tMotif_ID\tDBID\tTF_Name\tDBID\nT1\tM1\t{}\t{}\tx\nT2\t.\tG3\tmax\t.\n"


@pytest.mark.parametrize(
    ("text", "motif", "tfs"),
    [
        (CIS_TARGET, "src__M1", ["gata1a", "gata1b"]),
        (CIS_TARGET, "M1", ["gata1a", "gata1b"]),
        (CIS_BP.format("G2", "GATA1"), "M1", ["gata1b"]),
        (CIS_BP.format("ENSG1", "GATA1"), "M1", ["gata1a", "gata1b"]),
        ("Model\tTranscription factor\nM1\tMAX\n", "M1", ["max"]),
        ("motif,gene_id\nV$M_01,G3\n", "M1 V$M_01 Abc", ["max"]),
        (
            '{"name":"M1","masterlist_info":{"species":{"HUMAN":{"gene_symbol":"MAX"}}}}',
            "M1",
            ["max"],
        ),
    ],
)
def test_the_libraries_own_tables(tmp_path, record, text, motif, tfs):
    path = tmp_path / ("t.jsonl" if text[0] == "{" else "t.tbl")
    path.write_text(text)
    genes = GeneNames(["gata1a", "gata1b", "max"], ["G1", "G2", "G3"])
    assert motif_tf_pairs(library(motif), path, genes, record)["TF"].tolist() == tfs


def test_hocomoco_works_with_its_table_and_its_names_agree_with_it(data, record):
    motifs = read_motifs(data / "motifs/hocomoco11.pcm")
    genes = read_genes(data / "hg19/genes.bed.gz", record)
    listed, named = (
        set(map(tuple, motif_tf_pairs(motifs, table, genes, record).to_numpy()))
        for table in (data / "motifs/hocomoco11_tfs.tsv", None)
    )
    assert len({motif for motif, _ in listed}) >= 395
    assert len(named & listed) >= 290 and len(named - listed) <= 3
