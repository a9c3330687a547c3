"""`pyreg consensus`, files to file, against a lean per-base NumPy sweep.

python bench/consensus.py [--edges 1000000]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import PYREG, print_table, run_measured

import pyreg
from pyreg.core.record import Record
from pyreg.io.store.result import save
from pyreg.simulate.networks import simulate_replicates

REPLICATES = 6
SAMPLED_GENES = 10
Edge = tuple[float, list[tuple[int, int]]]


def numpy_sweep(mean_score: float, elements: list[tuple[int, int]]) -> tuple[float, np.ndarray]:
    """One edge with the published parameters, in place and with no parsing or formatting."""
    origin = min(start for start, _ in elements) - 1
    coverage = np.zeros(max(end for _, end in elements) + 2 - origin)
    for start, end in elements:
        coverage[start - origin : end + 1 - origin] += 1 / REPLICATES
    values, updated, score = np.zeros_like(coverage), np.empty_like(coverage), mean_score - 200
    while True:
        np.add(values[:-2], values[2:], out=updated[1:-1])
        updated[0] = updated[-1] = 0
        updated *= 0.1
        updated += coverage
        lift = 0.05 * score / (2 * REPLICATES * 3700)
        highest = updated.max() + lift
        np.subtract(updated, updated.min(), out=values)
        values *= 1 / highest
        score, previous = mean_score + 0.05 * values.sum() / (2 * REPLICATES) - 200, score
        if abs(score - previous) <= 0.1:
            return score, np.flatnonzero(np.diff(values > 0.3)) + origin


def time_numpy(replicates: list[pd.DataFrame]) -> tuple[float, float]:
    """Seconds per edge and the mean span, on a sample on which both sides must agree."""
    genes = [f"G{number}" for number in range(SAMPLED_GENES)]
    sample = [each[each["TG"].isin(genes)] for each in replicates]
    edges: dict[tuple[str, str], Edge] = {}
    for key, rows in pd.concat(sample).groupby(["TF", "TG"]):
        names = [name.split("_") for name in ";".join(rows["REs"]).split(";") if name]
        if names:
            edges[key] = rows["Score"].sum() / REPLICATES, [(int(a), int(b)) for _, a, b in names]
    start = time.perf_counter()
    swept = {key: numpy_sweep(*edge) for key, edge in edges.items()}
    seconds = time.perf_counter() - start
    ours = pyreg.consensus(sample, preset="hreg-cncc")
    theirs = [swept[key][0] for key in zip(ours["TF"], ours["TG"], strict=True)]
    np.testing.assert_allclose(ours["Score"], theirs, rtol=1e-8)
    return seconds / len(edges), np.mean([np.ptp(elements) for _, elements in edges.values()])


def measure(edges: int, span: int, folder: Path) -> list[object]:
    _, replicates = simulate_replicates(
        tfs=500, genes=edges // 100, edges=edges, dropout=0, false_edges=0, span=span
    )
    files = [folder / f"replicate{number}.txt" for number in range(REPLICATES)]
    for replicate, file in zip(replicates, files, strict=True):
        save(replicate, Record("bench"), file)
    peer, mean_span = time_numpy(replicates)
    del replicates
    command = [*PYREG, "-q", "consensus", *files, "--preset", "hreg-cncc", "-o", folder / "out.txt"]
    (one, memory), (two, _) = (
        min(run_measured([*command, "--threads", threads]) for _ in range(2)) for threads in (1, 2)
    )
    return [f"{edges:,}", mean_span / 1e3, one, two, memory, peer * 1e6, peer * edges / one]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=int, default=1_000_000)
    edges = parser.parse_args().edges
    with tempfile.TemporaryDirectory() as folder:
        cases = [(edges // 10, 200_000), (edges, 200_000), (edges, 2_000_000)]
        rows = [measure(count, span, Path(folder)) for count, span in cases]
    header = ["edges", "mean span (kb)", "1 thread (s)", "2 threads (s)", "memory (GB)"]
    print_table([*header, "NumPy (µs an edge)", "ratio, 1 thread"], rows)


if __name__ == "__main__":
    main()
