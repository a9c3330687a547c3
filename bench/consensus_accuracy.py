"""F1 of the consensus beside single networks, union, intersection and majority, in simulation.

python bench/consensus_accuracy.py
"""

import logging

import pandas as pd
from common import print_table

import pyreg
from pyreg.simulate.networks import simulate_replicates

SEEDS = range(5)


def f1_scores(replicates: int, dropout: float, false_edges: float, seed: int) -> pd.Series:
    truth, networks = simulate_replicates(
        replicates=replicates, dropout=dropout, false_edges=false_edges, seed=seed
    )
    result = pyreg.evaluate(replicates=networks, known=truth, tune=True)
    kind = result.edges["network"].str.replace(r"replicate \d+", "single", regex=True)
    scores = result.edges.groupby(kind, sort=False)["f1"].mean()
    votes = pd.concat(networks).groupby(["TF", "TG"], as_index=False).agg(Score=("Score", "size"))
    majority = votes[2 * votes["Score"] > replicates]
    scores["majority"] = pyreg.evaluate(majority, known=truth).edges["f1"][0]
    lenient = pyreg.consensus(networks, min_support=2)
    scores["--min-support 2"] = pyreg.evaluate(lenient, known=truth).edges["f1"][0]
    scores["tuned consensus"] = result.tuning["f1"][0]
    return scores


def main() -> None:
    logging.getLogger("pyreg").setLevel(logging.ERROR)
    rows = []
    for case in [(6, 0.25, 0.5), (6, 0.5, 1.0), (6, 0.05, 0.5), (3, 0.25, 0.5), (2, 0.25, 0.5)]:
        mean = sum(f1_scores(*case, seed) for seed in SEEDS) / len(SEEDS)
        rows.append([case[0], f"{case[1]:.0%}", f"{case[2]:.0%}", *(f"{f1:.2f}" for f1 in mean)])
    print_table(["replicates", "true edges missed", "false edges added", *mean.index], rows)


if __name__ == "__main__":
    main()
