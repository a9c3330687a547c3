"""Single-cell ATAC counts with known co-accessible hubs, and the tally of links against them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from pyreg.core.errors import require
from pyreg.core.parallel import ordered_map
from pyreg.core.thresholds import CONFIDENT_Q
from pyreg.model.intervals import PLACE, Intervals

ENTRIES_PER_DRAW = 4_000_000
PEAKS_PER_BATCH_DOMAIN = 8
_PAIR = ["peak1", "peak2"]


@dataclass(frozen=True)
class Hub:
    """Peaks (row numbers in the peak table) that open together in the cells of some groups."""

    peaks: Sequence[int]
    groups: Sequence[str]
    strength: float = 1.2


@dataclass(frozen=True)
class SimulatedCells:
    """`cells` has `group` and `batch` in obs; `truth` has a row per planted pair and group."""

    cells: AnnData
    truth: pd.DataFrame
    hubs: Sequence[Hub]


def random_peaks(
    count: int, *, contigs: int = 4, spacing: int = 6_250, seed: int = 0
) -> pd.DataFrame:
    """Peaks of 500 bp (`chrom start end`), `spacing` apart on average, unevenly spread."""
    rng = np.random.default_rng([seed, 1])
    richness = np.repeat(rng.lognormal(-0.125, 0.5, count // 100 + 1), 100)[:count]
    gaps = 700 + (rng.exponential(spacing - 700, count) * richness).astype(np.int64)
    contig = np.arange(count) * contigs // count
    start = pd.Series(gaps).groupby(contig).cumsum()
    return pd.DataFrame(
        {"chrom": [f"chr{number + 1}" for number in contig], "start": start, "end": start + 500}
    )


def random_hubs(
    peaks: pd.DataFrame,
    groups: Sequence[str],
    count: int,
    *,
    size: int = 4,
    shared: float = 0.7,
    strength: float = 1.2,
    seed: int = 0,
) -> list[Hub]:
    """Disjoint hubs of `size` among 16 consecutive peaks.

    A share `shared` of them is active in all groups, and the others in one group each.
    """
    rng = np.random.default_rng([seed, 2])
    chrom, span = peaks["chrom"].to_numpy(), 16
    firsts = [i for i in range(0, len(peaks) - span + 1, span) if chrom[i] == chrom[i + span - 1]]
    require(count <= len(firsts), f"{len(peaks)} peaks have room for {len(firsts)} hubs")
    return [
        Hub(
            sorted((first + rng.choice(span, size, replace=False)).tolist()),
            list(groups) if rng.random() < shared else [groups[int(rng.integers(len(groups)))]],
            strength,
        )
        for first in np.sort(rng.choice(firsts, count, replace=False))
    ]


def simulate_cells(
    groups: Mapping[str, int],
    peaks: int | pd.DataFrame = 2_000,
    hubs: int | Sequence[Hub] | None = None,
    *,
    accessibility: float | np.ndarray = 0.05,
    group_variation: float = 0.3,
    depth_variation: float = 0.5,
    group_depths: Mapping[str, float] | None = None,
    programs: int = 4,
    program_strength: float = 0.5,
    batches: int = 1,
    batch_strength: float = 0.0,
    seed: int = 0,
    threads: int | None = 1,
) -> SimulatedCells:
    """Draws fragment counts whose log rate sums depth, cell-state, batch and hub effects.

    Args:
        groups: The number of cells in each group.
        peaks: A number of peaks, or a table with `chrom start end` and optionally `name`.
        hubs: The hubs to plant, or how many to place at random (default: one per 40 peaks).
        accessibility: The mean rate per cell and peak, or the rates themselves as a
            groups x peaks array.
        group_variation: Standard deviation of a peak's log rate between groups, where
            `accessibility` is a number.
        depth_variation: Standard deviation of log depth between cells.
        group_depths: A factor on the depth of the named groups.
        programs: The number of cell states, each acting on a fifth of the peaks genome-wide.
        program_strength: Standard deviation of their loadings.
        batches: The number of batches, to which cells are assigned at random.
        batch_strength: Standard deviation of the batch effect, which runs of neighbouring
            peaks share, so that it looks like links.
    """
    table = random_peaks(peaks, seed=seed) if isinstance(peaks, int) else peaks
    names = list(groups)
    if hubs is None or isinstance(hubs, int):
        hubs = random_hubs(table, names, len(table) // 40 if hubs is None else hubs, seed=seed)
    rng = np.random.default_rng([seed, 3])
    count = len(table)
    if isinstance(accessibility, np.ndarray):
        rates = accessibility
    else:
        rates = accessibility * _unit_lognormal(rng, 0.8, count)
        rates = rates * _unit_lognormal(rng, group_variation, (len(names), count))
    loadings = rng.normal(0, program_strength, (programs, count))
    loadings *= rng.random(loadings.shape) < 0.2
    domains = rng.normal(0, batch_strength, (batches, count // PEAKS_PER_BATCH_DOMAIN + 1))
    batch_effects = np.repeat(domains, PEAKS_PER_BATCH_DOMAIN, axis=1)[:, :count]
    # Subtracting half of each variance keeps a peak's mean rate as it was asked for.
    log_rates = np.log(np.maximum(rates, 1e-30)) - (loadings**2).sum(axis=0) / 2
    effects = np.vstack([loadings, batch_effects]).astype(np.float32)

    group = np.repeat(np.arange(len(names)), list(groups.values()))
    batch = rng.integers(batches, size=len(group))
    depth = _unit_lognormal(rng, depth_variation, len(group))
    depth *= np.array([(group_depths or {}).get(name, 1.0) for name in names])[group]
    states = np.hstack([rng.normal(size=(len(group), programs)), np.eye(batches)[batch]])
    hub_loadings = [_hub_loadings(hubs, name, count) for name in names]

    def draw(rows: np.ndarray) -> sparse.csr_matrix:
        rng = np.random.default_rng([seed, 4, rows[0]])
        planted = hub_loadings[group[rows[0]]]
        rate = states[rows].astype(np.float32) @ effects
        rate += (log_rates[group[rows[0]]] - planted.power(2).sum(axis=0) / 2).astype(np.float32)
        members = np.unique(planted.indices)
        rate[:, members] += rng.normal(size=(len(rows), len(hubs))) @ planted[:, members]
        np.exp(rate, out=rate)
        rate *= depth[rows, None].astype(np.float32)
        # A Poisson process: the wait for its first fragment, then the rest in the time left.
        rate -= rng.standard_exponential(rate.shape, dtype=np.float32)
        found = np.flatnonzero(rate > 0)
        counts = 1 + rng.poisson(np.minimum(rate.ravel()[found], 50))
        starts = np.searchsorted(found, np.arange(len(rows) + 1) * count)
        return sparse.csr_matrix((counts.astype(np.uint8), found % count, starts), rate.shape)

    draws = [
        rows
        for number, size in enumerate(groups.values())
        for rows in np.array_split(
            np.flatnonzero(group == number), min(size, size * count // ENTRIES_PER_DRAW + 1)
        )
    ]
    matrix = sparse.vstack(list(ordered_map(draw, draws, threads=threads)), format="csr")
    obs = pd.DataFrame(index=[f"cell{number + 1}" for number in range(len(group))])
    obs["group"] = pd.Categorical.from_codes(group, names)
    obs["batch"] = pd.Categorical.from_codes(batch, [f"batch{b + 1}" for b in range(batches)])
    peak_names = Intervals.of(table, table.get("name")).names
    var = table[PLACE].set_axis(peak_names)
    links = [
        (*peak_names[list(pair)], name)
        for hub in hubs
        for pair in combinations(sorted(hub.peaks), 2)
        for name in hub.groups
    ]
    truth = pd.DataFrame(links, columns=[*_PAIR, "group"]).drop_duplicates(ignore_index=True)
    return SimulatedCells(AnnData(matrix, obs=obs, var=var), truth, hubs)


def _unit_lognormal(
    rng: np.random.Generator, spread: float, shape: int | tuple[int, int]
) -> np.ndarray:
    return rng.lognormal(-(spread**2) / 2, spread, shape)


def _hub_loadings(hubs: Sequence[Hub], group: str, peaks: int) -> sparse.csr_array:
    loadings = sparse.lil_array((len(hubs), peaks))
    for number, hub in enumerate(hubs):
        if group in hub.groups:
            loadings[number, list(hub.peaks)] = hub.strength
    return loadings.tocsr()


def count_calls(links: pd.DataFrame, truth: pd.DataFrame, groups: int) -> pd.DataFrame:
    """For each q column, how many links are `called`, how many of them `false`, and `planted`.

    `q` is judged per pair and group, and `q_any` and `q_diff` per pair.
    """
    groups_per_pair = truth.groupby(_PAIR)["group"].transform("size")
    counts = {}
    for column, key, true in [
        ("q", [*_PAIR, "group"], truth),
        ("q_any", _PAIR, truth),
        ("q_diff", _PAIR, truth[groups_per_pair < groups]),
    ]:
        called = set(links.loc[links[column] <= CONFIDENT_Q, key].itertuples(index=False))
        planted = set(true[key].itertuples(index=False))
        counts[column] = [len(called), len(called - planted), len(planted)]
    return pd.DataFrame.from_dict(counts, orient="index", columns=["called", "false", "planted"])
