"""The false share among links at q <= 0.1, on simulations that stress one thing each.

Usage: python bench/coaccess_fdr.py [SEEDS [WORD]]; WORD picks the scenarios that contain it.
"""

import logging
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import cycle

import numpy as np
import pandas as pd
from common import print_table
from scipy import sparse, special

import pyreg
from pyreg.simulate.cells import SimulatedCells, count_calls, random_peaks, simulate_cells
from pyreg.simulate.fragments import count_overlaps, simulate_fragments

PEAKS = 2_400
FOUR = dict.fromkeys("abcd", 1_500)


def other_model(seed: int, link: str, hub: str) -> SimulatedCells:
    """The same peaks and hubs under a model that shares nothing else with pyreg's simulator.

    Chromatin opens through a logistic or probit link, and is then detected with a chance that
    follows depth. Cells fall into discrete subtypes, neighbouring peaks are alike in
    accessibility, and the groups differ several-fold in both depth and accessibility.
    """
    simulated = simulate_cells(FOUR, PEAKS, seed=seed)
    rng = np.random.default_rng(seed)
    level = rng.normal(-1.5, 0.7, PEAKS) + np.repeat(rng.normal(0, 0.6, PEAKS // 12), 12)
    subtypes = rng.normal(0, 1, (5, PEAKS)) * (rng.random((5, PEAKS)) < 0.3)
    parts = []
    for (name, cells), detected in zip(FOUR.items(), [0.15, 0.3, 0.5, 0.8], strict=True):
        eta = level + np.repeat(rng.normal(0, 0.7, PEAKS // 6), 6)
        eta = eta + subtypes[rng.integers(5, size=cells)]
        for planted in simulated.hubs:
            if name in planted.groups:
                on = 3 * (rng.random(cells) < 0.25) - 1
                eta[:, planted.peaks] += (on if hub == "switch" else rng.normal(0, 1.5, cells))[
                    :, None
                ]
        chance = special.expit(eta) if link == "logistic" else special.ndtr(eta / 1.7)
        chance *= np.minimum(detected * rng.lognormal(0, 0.5, (cells, 1)), 1)
        parts.append(sparse.csr_matrix(rng.random(chance.shape) < chance, dtype=np.uint8))
    simulated.cells.X = sparse.vstack(parts, format="csr")
    return simulated


def all_shared(seed: int, **settings: object) -> SimulatedCells:
    hubs = simulate_cells(dict.fromkeys(FOUR, 1), PEAKS, seed=seed).hubs
    shared = [replace(hub, groups=list(FOUR), strength=1.0) for hub in hubs]
    return simulate_cells(dict.fromkeys(FOUR, 3000), PEAKS, shared, seed=seed, **settings)


def ours(groups: dict[str, int] = FOUR, **settings: object) -> Callable[..., SimulatedCells]:
    return partial(simulate_cells, groups, **{"peaks": PEAKS, "accessibility": 0.08, **settings})


def in_some(seed: int, sets: list[str], groups: dict[str, int] = FOUR) -> SimulatedCells:
    """The hubs take turns at being in each set of groups, whose names are single letters."""
    hubs = simulate_cells(dict.fromkeys(FOUR, 1), PEAKS, seed=seed).hubs
    hubs = [replace(hub, groups=list(own)) for hub, own in zip(hubs, cycle(sets))]
    return ours(groups, hubs=hubs)(seed=seed)


THIRTEEN = "abcdefghijklm"
BATCH = {"batches": 4, "batch_strength": 0.7}
CLOSE = {"peaks": random_peaks(PEAKS, spacing=2_500), "accessibility": 0.15}
SCENARIOS = {
    "4 groups of 1,500 cells": (ours(), {}),
    "sparse (1.5% open)": (ours(dict.fromkeys("abcd", 6_000), accessibility=0.015), {}),
    "dense (30% open)": (ours(accessibility=0.45), {}),
    "12 strong programs": (ours(programs=12, program_strength=1.0), {}),
    "strong programs, states=0": (ours(program_strength=1.0), {"states": 0}),
    "depth varies 50-fold": (ours(depth_variation=1.0), {}),
    "groups of 60 to 4,000": (ours({"a": 4_000, "b": 800, "c": 200, "d": 60}), {}),
    "6 groups of 100": (ours(dict.fromkeys("abcdef", 100), accessibility=0.4), {}),
    "13 groups of 500": (ours({f"g{k}": 500 for k in range(13)}), {}),
    "specific: 80% in one group": (partial(in_some, sets=[*"abcd", "abcd"]), {}),
    "specific: two lineages": (partial(in_some, sets=["ab", "cd", "abcd"]), {}),
    "specific: a small group has none": (
        partial(in_some, sets=["abc"], groups=FOUR | {"d": 200}),
        {},
    ),
    "specific: 13 groups, in 1 to 13": (
        partial(
            in_some,
            sets=[(2 * THIRTEEN)[5 * n % 13 :][: n + 1] for n in range(13)],
            groups=dict.fromkeys(THIRTEEN, 500),
        ),
        {},
    ),
    "one group": (ours({"a": 3_000}), {}),
    "400 peaks": (ours(peaks=400), {}),
    "batches, named": (ours(**BATCH), {"covariates": "batch"}),
    "other model: logistic, switch": (partial(other_model, link="logistic", hub="switch"), {}),
    "other model: probit, graded": (partial(other_model, link="probit", hub="graded"), {}),
    "all shared, depths 1 to 8": (partial(all_shared, group_depths={"a": 4, "b": 0.5}), {}),
    "all shared, accessibility differs": (partial(all_shared, group_variation=1.0), {}),
    "close peaks, fragments": (ours(**CLOSE), {"given": "fragments"}),
    "close peaks, their matrix": (ours(**CLOSE), {"given": "overlaps"}),
    "no links, close peaks, fragments": (ours(hubs=0, **CLOSE), {"given": "fragments"}),
    "no links, close peaks, their matrix": (ours(hubs=0, **CLOSE), {"given": "overlaps"}),
    "no links": (ours(hubs=0), {}),
    "no links, strong programs": (ours(hubs=0, programs=12, program_strength=1.0), {}),
    "no links, batches named": (ours(hubs=0, **BATCH), {"covariates": "batch"}),
    "no links, batches not named": (ours(hubs=0, **BATCH), {}),
    "no links, batches not named, states=0": (ours(hubs=0, **BATCH), {"states": 0}),
}


def fit(simulated: SimulatedCells, seed: int, given: str = "", **options: object) -> pd.DataFrame:
    """From the simulated counts, or from their `fragments`, or from those fragments' `overlaps`."""
    cells, run = simulated.cells, partial(pyreg.coaccess, groupby="group", seed=seed, **options)
    if not given:
        return run(cells)
    fragments = simulate_fragments(cells, seed)
    if given == "overlaps":
        return run(count_overlaps(fragments, cells.obs, cells.var))
    with tempfile.NamedTemporaryFile(suffix=".tsv") as file:
        fragments.to_csv(file.name, sep="\t", header=False, index=False)
        return run(file.name, peaks=cells.var, obs=cells.obs)


def main(seeds: int, word: str) -> None:
    logging.getLogger("pyreg").setLevel(logging.ERROR)
    rows = []
    for name, (simulate, options) in SCENARIOS.items():
        if word not in name:
            continue
        total, scored = np.zeros((3, 3), int), 0
        for seed in range(seeds):
            simulated = simulate(seed=seed)
            links = fit(simulated, seed, **options)
            groups = simulated.cells.obs["group"].nunique()
            total += count_calls(links, simulated.truth, groups).to_numpy()
            scored += len(links[links["score"] > 0].merge(simulated.truth))
        shares = [f"{f:,} of {n:,}" + (f" ({f / n:.3f})" if n > f else "") for n, f, _ in total]
        rows.append([name, *shares, f"{scored:,} of {total[0, 2]:,}"])
    header = [f"false calls, {seeds} seeds", "q", "q_any", "q_diff", "planted rows with a score"]
    print_table(header, rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10, " ".join(sys.argv[2:]))
