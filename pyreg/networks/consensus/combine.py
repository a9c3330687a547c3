"""The consensus of replicate networks (hReg-CNCC)."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from pyreg._native import consensus as kernel
from pyreg.core.errors import require
from pyreg.core.log import log
from pyreg.core.parallel import batches, ordered_map
from pyreg.core.record import PathLike, Record, is_path
from pyreg.io.store.element_lists import format_elements, join_lists
from pyreg.io.store.result import save
from pyreg.io.store.table_files import check_output, table_writer
from pyreg.io.tables import TableSource
from pyreg.model.intervals import Intervals
from pyreg.model.network import Network
from pyreg.networks.consensus.replicates import Replicates, agreement, load_replicates

# The median score for which the published parameters were chosen.
PUBLISHED_MEDIAN = 700.0
_EDGES_PER_BATCH = 1 << 15
_DROPPED = {
    kernel.WEAK: "their mean score over the replicates is too low (theta)",
    kernel.NO_ELEMENTS: "no replicate gives them an element",
    kernel.FLAT: "none of their bases passes the cut-off",
    kernel.UNCONVERGED: "their score did not settle in 100 sweeps",
}


@dataclass(frozen=True)
class Settings:
    preset: str | None = None
    update: str = "rescale"
    alpha: float = 3700.0
    beta: float = 0.05
    theta: float = 200.0
    continuity: float = 0.1
    cutoff: float = 0.3
    min_support: int | None = None

    def __post_init__(self) -> None:
        require(
            self.preset in (None, "hreg-cncc"), f"no preset {self.preset!r}; there is hreg-cncc"
        )
        require(
            self.update in ("rescale", "clip"), f"update is rescale or clip, not {self.update!r}"
        )
        require(0 < self.alpha < math.inf, "alpha must be above 0")
        require(0 <= self.beta < math.inf, "beta must be 0 or more")
        require(0 <= self.theta < math.inf, "theta must be 0 or more")
        require(0 <= self.continuity < 0.5, "continuity must be at least 0 and below 0.5")
        require(0 < self.cutoff < 1, "cutoff must lie between 0 and 1")
        require(
            self.min_support is None or (self.min_support >= 1 and self.min_support % 1 == 0),
            "min_support is a number of replicates, 1 or more",
        )


def consensus(
    networks: Sequence[TableSource],
    *,
    weights: Sequence[float] | None = None,
    min_support: int | None = None,
    preset: str | None = None,
    update: str = Settings.update,
    alpha: float = Settings.alpha,
    beta: float = Settings.beta,
    theta: float = Settings.theta,
    continuity: float = Settings.continuity,
    cutoff: float = Settings.cutoff,
    threads: int | None = None,
    output: PathLike | None = None,
) -> pd.DataFrame:
    """Combine replicate networks (paths or DataFrames with `TF TG Score REs`) into one.

    An edge needs most of the replicates behind it, or else `min_support` of them. `weights` gives
    each replicate's say, equal by default: "most" is more than half of the weight, and never one
    replicate of several. Scores may be on any scale: the parameters apply as if the median score
    were 700. `preset="hreg-cncc"` takes the scores as they are and asks for no support, like the
    published script. `update` is `"rescale"` (the published script) or `"clip"` (the paper's
    text). `theta` is the mean score that an edge must pass, `beta` and `alpha` tie the score to
    the elements' length, `continuity` smooths along the genome, and the bases above `cutoff` form
    the elements.

    Returns `TF TG Score REs Support RESupport`, strongest first. `Support` counts the replicates
    that have the edge, and `RESupport` those behind each of its elements.
    """
    settings = Settings(preset, update, alpha, beta, theta, continuity, cutoff, min_support)
    sources = as_sources(networks)
    record = Record("consensus", {"network": sources}, asdict(settings))
    check_output(output, record)
    shares = replicate_shares(weights, len(sources))
    require(
        (min_support or 0) <= len(sources),
        f"min_support is {min_support}, but there are only {len(sources)} networks",
    )
    replicates = load_replicates(sources, record, threads)
    supported = with_support(replicates, shares, settings)
    _count_unsupported(replicates, len(supported.edge_tf), min_support, record)
    table, outcomes, scale = combine(supported, shares, settings, threads)
    for outcome, reason in _DROPPED.items():
        record.leave_out("edges", outcomes[outcome], reason)
    record.parameters |= {"score_scale": scale, "weights": [s * len(shares) for s in shares]}
    record.checks["edges_kept_by_best_coverage"] = outcomes[kernel.RESCUED]
    record.checks["replicates"] = agreement(replicates)
    log.info("Consensus of %d replicates: %s edges", len(sources), f"{len(table):,}")
    if output is not None:
        with table_writer(output, record) as write:
            write(table)
    # The long lists stay Arrow text: a million Python strings would double the memory.
    frame = table.to_pandas(types_mapper={pa.large_string(): pd.StringDtype("pyarrow")}.get)
    return save(frame, record, None)


def as_sources(networks: Sequence[TableSource]) -> list[TableSource]:
    is_single = is_path(networks) or isinstance(networks, pd.DataFrame | Network)
    require(not is_single, "give the replicate networks as a list")
    return [Path(source) if is_path(source) else source for source in networks]


def replicate_shares(weights: Sequence[float] | None, count: int) -> list[float]:
    values = np.ones(count) if weights is None else np.asarray(weights, dtype=np.float64)
    require(values.shape == (count,), f"there are {count} networks but {values.size} weights")
    require(np.isfinite(values.sum()) and (values > 0).all(), "each weight must be above 0")
    return list(values / values.sum())


def with_support(replicates: Replicates, shares: list[float], settings: Settings) -> Replicates:
    """The edges that have enough of the replicates behind them."""
    support = np.diff(replicates.first)
    if settings.min_support or settings.preset:
        enough = support >= (settings.min_support or 1)
    else:
        block_shares = np.array([shares[block.replicate] for block in replicates.blocks])
        share = np.add.reduceat(block_shares[replicates.entries >> 32], replicates.first[:-1])
        # The margin keeps rounding from turning exactly half into a majority.
        enough = (share > 0.5 + 1e-9) & (support >= min(2, len(shares)))
    return replicates if enough.all() else replicates.select(np.flatnonzero(enough))


def _count_unsupported(
    replicates: Replicates, kept: int, min_support: int | None, record: Record
) -> None:
    edges, count = len(replicates.edge_tf), len(replicates.names)
    needed = f"fewer than {min_support}" if min_support else "no majority"
    # The union grows with every replicate, so a large loss is judged against a single one.
    is_large = 2 * kept < len(replicates.entries) / count
    shared = "few edges" if kept else "too few edges, so the consensus is empty"
    if count > 1 and len(replicates.entries) == edges:
        shared = "no edge, so the consensus is empty"
    record.leave_out(
        "edges",
        edges - kept,
        f"found in {needed} of the {count} replicates",
        of=edges if is_large else None,
        remedy=f"These networks share {shared}. Check that they are replicates of one cell type; "
        "a lower --min-support keeps edges that fewer of them have.",
    )


def combine(
    replicates: Replicates, shares: list[float], settings: Settings, threads: int | None
) -> tuple[pa.Table, np.ndarray, float]:
    """The consensus of loaded replicates, the edges per outcome, and the scores' scale."""
    scale = 1.0 if settings.preset else _median_score(replicates) / PUBLISHED_MEDIAN
    tfs, targets = (pa.array(n, pa.string()) for n in (replicates.tfs, replicates.targets))

    def solve(edges: slice) -> tuple[pa.Table, np.ndarray]:
        first = replicates.first[edges.start : edges.stop + 1]
        scores, outcomes, offsets, contig, start, end, support = kernel.combine(
            replicates.blocks,
            shares,
            first,
            replicates.entries,
            score_scale=scale,
            alpha=settings.alpha,
            beta=settings.beta,
            theta=settings.theta,
            continuity=settings.continuity,
            cutoff=settings.cutoff,
            clip=settings.update == "clip",
            keep_strongest=settings.preset is None and settings.update == "rescale",
        )
        kept = np.flatnonzero(np.diff(offsets))
        offsets = np.append(offsets[kept], offsets[-1])
        columns = {
            "TF": tfs.take(replicates.edge_tf[edges][kept]),
            "TG": targets.take(replicates.edge_target[edges][kept]),
            "Score": scores[kept],
            "REs": format_elements(offsets, Intervals(replicates.contigs, contig, start, end)),
            "Support": np.diff(first)[kept],
            "RESupport": join_lists(pa.array(support), offsets),
        }
        return pa.table(columns), outcomes

    work = batches(len(replicates.edge_tf), _EDGES_PER_BATCH) or [slice(0, 0)]
    parts, outcomes = zip(
        *ordered_map(solve, work, threads=threads, description="Consensus"), strict=True
    )
    counts = np.bincount(np.concatenate(outcomes), minlength=kernel.UNCONVERGED + 1)
    table = pa.concat_tables(parts)
    return table.take(_strongest_first(table["Score"].to_numpy())), counts, scale


def _median_score(replicates: Replicates) -> float:
    positive = np.concatenate([block.scores[block.scores > 0] for block in replicates.blocks])
    require(len(positive) > 0, "no edge has a score above 0")
    return float(np.median(positive, overwrite_input=True))


def _strongest_first(scores: np.ndarray) -> np.ndarray:
    order = np.argsort(-scores)
    # The quick sort leaves ties in an order that depends on the processor.
    level = np.cumsum(np.diff(scores[order], prepend=np.inf) != 0)
    return np.sort(level << 32 | order) & 0xFFFFFFFF
