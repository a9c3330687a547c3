import pandas as pd
import pytest
from reference.motif import word_motif

from pyreg.core.errors import InputError
from pyreg.io.reference.motifs import Motifs, read_motifs
from pyreg.model.genes import GeneNames
from pyreg.motifs.tfs import motif_tf_pairs

LIBRARY = Motifs([f"TF{i}" for i in range(200)], [word_motif("ACGT")] * 200)


def genes(tfs, others):
    return GeneNames([*LIBRARY.names[:tfs], *(f"G{i}" for i in range(others))])


def prominent(record):
    return [(entry["what"], entry["count"]) for entry in record.left_out if "of" in entry]


@pytest.mark.parametrize("group", ["vertebrates", "plants", "insects", "urochordates"])
def test_each_jaspar_motif_finds_its_own_genes_and_no_other(record, group):
    pytest.importorskip("pyjaspar")
    motifs = read_motifs(f"jaspar:{group}")
    own = [(i, tf) for i, n in enumerate(motifs.names) for tf in n.split(" ", 1)[1].split("::")]
    found = motif_tf_pairs(motifs, None, GeneNames(dict.fromkeys(tf for _, tf in own)), record)
    assert set(found.itertuples(index=False, name=None)) == set(own)


@pytest.mark.parametrize(
    ("name", "tf", "piece"),
    [
        ("MA0085.1 Su(H)", "Su(H)", "su"),
        ("MA1.1 E(spl)m3-HLH", "E(spl)m3-HLH", "e"),
        ("MA1.1 bZIP_52", "bZIP_52", "b"),
        ("E(z)_SOLEXA", "E(z)", "e"),
        ("l(3)neo38", "l(3)neo38", "l"),
        ("Abd-B_FlyReg", "Abd-B", "abd"),
        ("Stat3+il21(Stat)/CD4/Homer", "STAT3", "IL21"),
    ],
)
def test_a_piece_of_a_name_is_not_another_gene(record, name, tf, piece):
    motifs = Motifs([name, "X1"], [word_motif("ACGT")] * 2)
    assert motif_tf_pairs(motifs, None, GeneNames([tf, piece, "X1"]), record)["TF"].tolist() == [
        tf,
        "X1",
    ]
    assert motif_tf_pairs(motifs, None, GeneNames([piece, "X1"]), record)["TF"].tolist() == ["X1"]


@pytest.mark.parametrize(("tfs", "others"), [(1, 50), (1, 20_000), (8, 15_000)])
def test_chance_matches_stop_the_run_and_the_remedy_works(record, tfs, others):
    with pytest.raises(InputError, match=rf"only {tfs} of the 200 motifs.*`motif_tfs`"):
        motif_tf_pairs(LIBRARY, None, genes(tfs, others), record)
    table = pd.DataFrame({"motif": LIBRARY.names, "TF": LIBRARY.names})
    with pytest.raises(InputError, match="only"):
        motif_tf_pairs(LIBRARY, table, genes(tfs, others), record)
    assert len(motif_tf_pairs(LIBRARY, table[:tfs], genes(tfs, others), record)) == tfs
    assert not prominent(record)


def test_a_panel_of_genes_goes_on_with_a_warning(record):
    assert len(motif_tf_pairs(LIBRARY, None, genes(4, 47), record)) == 4
    assert prominent(record) == [("motifs", 196)]


def test_small_libraries_and_few_tfs_are_no_mistake(record):
    assert len(motif_tf_pairs(LIBRARY.take([0, 1]), None, genes(1, 20_000), record)) == 1
    assert len(motif_tf_pairs(LIBRARY, None, genes(1, 0), record, only_tfs=True)) == 1
    assert not prominent(record)
    motif_tf_pairs(LIBRARY, None, genes(1, 3), record, only_tfs=True)
    assert prominent(record) == [("TFs", 3)]
