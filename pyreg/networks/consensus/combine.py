"""The consensus of replicate networks (hReg-CNCC)."""

import numpy as np
import pandas as pd
import pyarrow as pa

from pyreg._native import consensus as kernel
from pyreg.command import Stage, stage
from pyreg.core.arrays import expand_ranges
from pyreg.core.errors import require
from pyreg.core.log import log
from pyreg.core.parallel import batches, ordered_map
from pyreg.core.record import Record
from pyreg.io.store.element_lists import format_elements, join_lists
from pyreg.io.store.result import save
from pyreg.model.intervals import Intervals
from pyreg.networks.consensus.replicates import Replicates, agreement, load_replicates
from pyreg.options.networks import Consensus

# The median score for which the published parameters were chosen.
PUBLISHED_MEDIAN = 700.0
_EDGES_PER_BATCH = 1 << 15
_DROPPED = {
    kernel.WEAK: "their mean score over the replicates is too low (theta)",
    kernel.NO_ELEMENTS: "no replicate gives them an element",
    kernel.FLAT: "none of their bases passes the cut-off",
    kernel.UNCONVERGED: "their score did not settle in 100 sweeps",
}


@stage(Consensus)
def consensus(options: Consensus, record: Record) -> Stage[pd.DataFrame]:
    """`TF TG Score REs Support RESupport`, strongest first. `Support` counts the replicates that
    have the edge, and `RESupport` those behind each of its elements.
    """
    yield
    replicates = load_replicates(options.networks, record, options.threads)
    supported = with_support(replicates, options)
    _count_unsupported(replicates, len(supported.edge_tf), options.min_support, record)
    table, outcomes, scale = combine(supported, options)
    shares = _shares(options)
    for outcome, reason in _DROPPED.items():
        record.leave_out("edges", outcomes[outcome], reason)
    record.parameters |= {"score_scale": scale, "weights": [s * len(shares) for s in shares]}
    record.checks["edges_kept_by_best_coverage"] = outcomes[kernel.RESCUED]
    record.checks["replicates"] = agreement(replicates)
    log.info("Consensus of %d replicates: %s edges", len(shares), f"{len(table):,}")
    save(table, record, options.output)
    # The long lists stay Arrow text: a million Python strings would double the memory.
    frame = table.to_pandas(types_mapper={pa.large_string(): pd.StringDtype("pyarrow")}.get)
    return save(frame, record, None)


def _shares(options: Consensus) -> list[float]:
    weights = np.array(options.weights or [1.0] * len(options.networks))
    return list(weights / weights.sum())


def with_support(replicates: Replicates, options: Consensus) -> Replicates:
    """The edges that have enough of the replicates behind them."""
    support, shares = np.diff(replicates.first), _shares(options)
    if options.min_support or options.preset:
        enough = support >= (options.min_support or 1)
    else:
        share = np.add.reduceat(np.take(shares, replicates.entries >> 32), replicates.first[:-1])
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
        "a lower `min_support` keeps edges that fewer of them have.",
    )


def combine(replicates: Replicates, options: Consensus) -> tuple[pa.Table, np.ndarray, float]:
    """The consensus of loaded replicates, the edges per outcome, and the scores' scale."""
    scale = 1.0 if options.preset else _median_score(replicates) / PUBLISHED_MEDIAN
    tfs, targets = (pa.array(n, pa.string()) for n in (replicates.tfs, replicates.targets))

    def solve(edges: slice) -> tuple[np.ndarray, ...]:
        first = replicates.first[edges.start : edges.stop + 1]
        scores, outcomes, offsets, contig, start, end, support = kernel.combine(
            replicates.blocks,
            _shares(options),
            first,
            replicates.entries,
            score_scale=scale,
            alpha=options.alpha,
            beta=options.beta,
            theta=options.theta,
            continuity=options.continuity,
            cutoff=options.cutoff,
            clip=options.update == "clip",
            keep_strongest=options.preset is None and options.update == "rescale",
        )
        # An element's values lie side by side, since they are fetched in another order.
        return scores, outcomes, np.diff(offsets), np.column_stack([contig, start, end, support])

    work = batches(len(replicates.edge_tf), _EDGES_PER_BATCH) or [slice(0, 0)]
    solved = ordered_map(solve, work, threads=options.threads, description="Consensus")
    scores, outcomes, sizes, elements = map(np.concatenate, zip(*solved, strict=True))
    kept, ends, support = np.flatnonzero(sizes), np.cumsum(sizes), np.diff(replicates.first)
    order = kept[_strongest_first(scores[kept])]

    def spelled(rows: slice) -> pa.Table:
        edges = order[rows]
        last, size = ends[edges], sizes[edges]
        contig, start, end, behind = elements.take(expand_ranges(last - size, last)[1], axis=0).T
        offsets = np.append(0, np.cumsum(size))
        columns = {
            "TF": tfs.take(replicates.edge_tf[edges]),
            "TG": targets.take(replicates.edge_target[edges]),
            "Score": scores[edges],
            "REs": format_elements(offsets, Intervals(replicates.contigs, contig, start, end)),
            "Support": support[edges],
            "RESupport": join_lists(pa.array(behind), offsets),
        }
        return pa.table(columns)

    work = batches(len(order), _EDGES_PER_BATCH) or [slice(0, 0)]
    table = pa.concat_tables(ordered_map(spelled, work, threads=options.threads))
    return table, np.bincount(outcomes, minlength=kernel.UNCONVERGED + 1), scale


def _median_score(replicates: Replicates) -> float:
    positive = np.concatenate([block.scores[block.scores > 0] for block in replicates.blocks])
    require(len(positive) > 0, "no edge has a score above 0")
    return float(np.median(positive, overwrite_input=True))


def _strongest_first(scores: np.ndarray) -> np.ndarray:
    order = np.argsort(-scores)
    # The quick sort leaves ties in an order that depends on the processor.
    level = np.cumsum(np.diff(scores[order], prepend=np.inf) != 0)
    return np.sort(level << 32 | order) & 0xFFFFFFFF
