"""How well networks and element weights agree with experiments, and with a simulation."""

import argparse
import logging
import tempfile

import numpy as np
import pandas as pd
from common import DATA, print_table

import pyreg
from pyreg.core.stats import average_precision
from pyreg.simulate.study import SimulatedStudy, simulate_study

GENES, DNASE = DATA / "hg19/genes.bed.gz", DATA / "k562/dnase.narrowPeak.gz"
CHR20 = {
    "genes": GENES,
    "genome": DATA / "hg19/chr20.fa.gz",
    "motifs": DATA / "motifs/peca.motifs",
    "motif_tfs": DATA / "motifs/motif_tf_human.tsv",
}
LINEAGES = {"Ery": "GATA1 TAL1", "B": "PAX5 SPIB GATA1", "NK": "EOMES TBX21", "CD4": "GATA3"}


def blood() -> None:
    sheet = DATA / "blood/panel.tsv"
    ranks = [
        pyreg.network(sheet, priors=priors, **CHR20).regulators.set_index(["sample", "TF"])["rank"]
        for priors in (pyreg.priors(sheet, GENES), None)
    ]
    rows = [
        [sample, tf, *(rank[sample, tf] for rank in ranks)]
        for sample, tfs in LINEAGES.items()
        for tf in tfs.split()
    ]
    print_table(["population", "TF", "rank with priors", "without"], rows)


def chip() -> None:
    sheet = pd.DataFrame(
        [{"sample": "K562", "peaks": DNASE, "expression": DATA / "k562/tpm.tsv.gz"}]
    )
    edges = pyreg.network(sheet, **CHR20).networks["K562"]
    table = pyreg.evaluate(edges, chip=DATA / "k562/chip_chr20.bed.gz").binding
    table = table.drop(columns="network").sort_values("fold", ascending=False)
    print_table(table.columns, list(table.itertuples(index=False)))
    print(f"\n{(table['fold'] > 1).sum()} of {len(table)} above their base rate")


def simulation() -> None:
    rows = []
    for seed in range(1, 4):
        with tempfile.TemporaryDirectory() as folder:
            rows += _simulated(simulate_study(folder, seed=seed))
    header = ["evidence", "element-gene pairs", "base rate", "TF-gene edges", "edge base rate"]
    means = (
        pd.DataFrame(rows, columns=header).groupby("evidence", sort=False, as_index=False).mean()
    )
    print_table(header, list(means.itertuples(index=False)))


def _simulated(study: SimulatedStudy) -> list[list[object]]:
    """Average precision, per group, over all pairs within reach and all scored edges."""
    links = pyreg.coaccess(study.atac, groupby="celltype")
    sheet = pd.read_csv(study.samples, sep="\t").drop_duplicates("group")
    for column in ("peaks", "expression"):
        sheet[column] = [study.samples.parent / name for name in sheet[column]]
    panel = pyreg.priors(study.samples, study.genes)
    files = {"genes": study.genes, "genome": study.genome, "motifs": study.motifs}
    rows = []
    for name, evidence in {
        "distance and openness": {},
        "with links": {"links": links},
        "with a panel": {"priors": panel},
        "with both": {"links": links, "priors": panel},
    }.items():
        networks = pyreg.network(sheet, top=1, **files, **evidence).networks
        for sample, group, peaks in sheet[["sample", "group", "peaks"]].to_numpy():
            chosen = {"group": group} if "links" in evidence else {}
            weights = pyreg.elements(peaks, study.genes, **evidence, **chosen)
            weights = weights[weights["distance"] > 500]  # a gene's own promoter is no finding
            pairs = _judged(
                weights, study.truth.elements, group, ["chrom", "start", "gene"], "weight"
            )
            edges = _judged(networks[sample], study.truth.edges, group, ["TF", "TG"], "Score")
            rows.append([name, *pairs, *edges])
    return rows


def _judged(
    found: pd.DataFrame, truth: pd.DataFrame, group: str, keys: list[str], score: str
) -> tuple[float, float]:
    """Average precision and base rate. What is true but was never scored comes last."""
    true = truth.loc[truth["group"] == group, keys].drop_duplicates().assign(true=1)
    both = found[[*keys, score]].merge(true, how="outer").fillna(0)
    return average_precision(both["true"], both[score]), float(np.mean(both["true"]))


if __name__ == "__main__":
    studies = {study.__name__: study for study in (blood, chip, simulation)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    logging.getLogger("pyreg").setLevel(logging.ERROR)
    studies[parser.parse_args().study]()
