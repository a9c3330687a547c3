import pandas as pd

from pyreg.io.reference.genes import read_genes
from pyreg.networks.infer.network import network


def test_a_table_of_motifs_may_name_its_tfs_by_id(study, annotation, record):
    sheet = pd.read_csv(study.samples, sep="\t")[:1]
    for column in ("peaks", "expression"):
        sheet[column] = [str(study.samples.parent / name) for name in sheet[column]]
    genes = read_genes(study.genes, record)
    ids = genes.ids[genes.find(["TF01", "TF02"])]
    assert not ids.isin(genes.names).any()
    tables = (
        pd.DataFrame({"motif": ["SIM0001.1", "SIM0002.1"], "TF": tfs})
        for tfs in (["TF01", "TF02"], ids)
    )
    by_symbol, by_id = (
        network(sheet, motif_tfs=t, **annotation).networks["typeA_donor1"] for t in tables
    )
    assert len(by_id) and by_id.equals(by_symbol)
