import pandas as pd
import pytest
from reference.motif import word_motif

from pyreg.core.errors import InputError
from pyreg.io.reference.motifs import Motifs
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
