"""How `coaccess` and `compare` grow with dense peaks, many groups and a covariate of many labels.

Usage: python bench/coaccess_shapes.py [dense|groups|compare|labels ...]

Each time is the function's, on one thread and from memory, so no start-up flatters a ratio.
"""

import logging
import sys
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from common import best_time, print_table

import pyreg
from pyreg.simulate.cells import simulate_cells

Work = Callable[[], object]


def fit(cells: object, **options: str) -> Work:
    return partial(pyreg.coaccess, cells, groupby="group", threads=1, **options)


def tiles(count: int, spacing: int) -> pd.DataFrame:
    """Peaks of 500 bases, evenly over two contigs."""
    start = np.tile(np.arange(count // 2) * spacing, 2)
    chrom = np.repeat(["chr1", "chr2"], count // 2)
    return pd.DataFrame({"chrom": chrom, "start": start, "end": start + 500})


def dense(spacing: int) -> Work:
    return fit(simulate_cells(dict.fromkeys("abcd", 500), tiles(4_000, spacing)).cells)


def groups(count: int) -> Work:
    return fit(simulate_cells({f"g{k}": 100 for k in range(count)}, 1_000).cells)


def compared(count: int) -> Work:
    """Each group has a random 7,000 of the same 50,000 pairs."""
    rng, peaks = np.random.default_rng(0), tiles(5_020, 5_000)[:2_510]
    names = np.array([f"{chrom}:{start}-{end}" for chrom, start, end in peaks.to_numpy()])
    pair = np.concatenate([rng.choice(50_000, 7_000, replace=False) for _ in range(count)])
    left, apart = np.divmod(pair, 25)
    links = pd.DataFrame({"peak1": names[left], "peak2": names[left + apart + 1]})
    links["group"] = np.repeat([f"g{k}" for k in range(count)], 7_000)
    links["score"] = rng.random(len(links))
    return partial(pyreg.compare, links)


def labels(as_covariate: bool) -> Work:
    cells = simulate_cells({"a": 125_000, "b": 125_000}, 400, batches=200).cells
    return fit(cells, covariates="batch") if as_covariate else fit(cells)


SHAPES: dict[str, tuple[str, Callable[..., Work], object, object]] = {
    "dense": ("4,000 peaks, 100 and 1,000 to a window", dense, 5_000, 500),
    "groups": ("12 and 120 groups of 100 cells", groups, 12, 120),
    "compare": ("`compare`, 12 and 120 groups of 7,000 links", compared, 12, 120),
    "labels": ("250,000 cells, without and with 200 batches", labels, False, True),
}


def main(shapes: list[str]) -> None:
    logging.getLogger("pyreg").setLevel(logging.ERROR)
    rows = []
    for title, make, usual, hard in map(SHAPES.__getitem__, shapes):
        seconds = best_time(make(usual), 2), best_time(make(hard), 1)
        rows.append([title, *seconds, seconds[1] / seconds[0]])
    print_table(["shape", "usual, s", "hard, s", "ratio"], rows)


if __name__ == "__main__":
    main(sys.argv[1:] or list(SHAPES))
