"""On the simulated study: what links and a panel add, and whether the edges' FDR holds."""

import logging
import tempfile

import numpy as np
import pandas as pd
from common import print_table

import pyreg
from pyreg.core.stats import average_precision
from pyreg.simulate.study import SimulatedStudy, simulate_study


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


def false_shares() -> None:
    rows, levels = [], (0.1, 0.2, 0.3, 0.5)
    for bound in (False, True):
        judged = []
        for seed in range(1, 4):
            with tempfile.TemporaryDirectory() as folder:
                study = simulate_study(
                    folder, groups=4, donors=1, cells=10, bound_bystanders=bound, seed=seed
                )
                result = pyreg.network(
                    study.samples, genes=study.genes, genome=study.genome, motifs=study.motifs
                )
            planted = study.truth.edges[["group", "TF", "TG"]].drop_duplicates().assign(true=1)
            for sample, group in result.samples[["sample", "group"]].to_numpy():
                judged.append(
                    result.networks[sample].assign(group=group).merge(planted, how="left")
                )
        edges = pd.concat(judged)
        rows.append([bound, *(edges["true"][edges["FDR"] <= x].isna().mean() for x in levels)])
    print_table(["bystanders bound", *(f"false at {x}" for x in levels)], rows)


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
    logging.getLogger("pyreg").setLevel(logging.ERROR)
    simulation()
    false_shares()
