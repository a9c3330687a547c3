"""Time by stage and peak memory of `pyreg coaccess`, from an h5ad on disk to Parquet.

Usage: python bench/coaccess_scale.py FOLDER threads|tenfold|atlas|atlas-jrim. The simulated inputs
are kept in FOLDER; the atlas takes 3 GB there.
"""

import re
import sys
from functools import partial
from pathlib import Path

from common import PYREG, print_table, run_measured
from million import write_cells

from pyreg.simulate.cells import random_peaks, simulate_cells

REPEATS = {"threads": 3}
# Keeps the stage times, which -v prints.
LOGGED = ["sh", "-c", 'log=$1; shift; "$@" 2>"$log"', "sh"]


def simulated(groups: int, cells: int, peaks: int, folder: Path) -> Path:
    path = folder / f"{groups}x{cells}x{peaks}.h5ad"
    if not path.exists():
        sizes = {f"group{k + 1}": cells for k in range(groups)}
        made = simulate_cells(sizes, peaks, threads=None).cells
        made.obs["celltype"] = made.obs["group"]
        made.write_h5ad(path)
    return path


def atlas(folder: Path) -> Path:
    """13 types, 80,000 cells and 436,000 peaks, with 7,000 counts a cell."""
    path, peaks = folder / "atlas.h5ad", random_peaks(436_000, contigs=20)
    if not path.exists():
        write_cells(path, folder / "unused_rna.h5ad", 80_000, peaks, ["gene"], 7_000)
    return path


RUNS = {
    "threads": {
        "1 thread": (partial(simulated, 4, 6_000, 20_000), "--threads 1"),
        "2 threads": (partial(simulated, 4, 6_000, 20_000), "--threads 2"),
    },
    "tenfold": {
        "8,000 cells, 10,000 peaks": (partial(simulated, 4, 2_000, 10_000), ""),
        "10× the cells": (partial(simulated, 4, 20_000, 10_000), ""),
        "10× the peaks": (partial(simulated, 4, 2_000, 100_000), ""),
    },
    "atlas": {"default": (atlas, "")},
    "atlas-jrim": {"jrim": (atlas, "--preset jrim")},
}


def measured(command: list[object], log: Path) -> dict[str, float]:
    seconds, gigabytes = run_measured([*LOGGED, log, *command])
    stages = re.findall(r"Stage (.+): ([\d.]+) s", log.read_text())
    times = {f"{stage}, s": float(value) for stage, value in stages}
    return times | {"whole command, s": seconds, "peak memory, GB": gigabytes}


def main(folder: Path, which: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    columns = {}
    for name, (make, options) in RUNS[which].items():
        command = [*PYREG, "-v", "coaccess", make(folder), "--groupby", "celltype"]
        command += [*options.split(), "-o", folder / "links.parquet"]
        runs = [measured(command, folder / "log.txt") for _ in range(REPEATS.get(which, 1))]
        columns[name] = {row: min(run[row] for run in runs) for row in runs[0]}
    rows = [[row, *(column[row] for column in columns.values())] for row in columns[name]]
    print_table(["", *columns], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
