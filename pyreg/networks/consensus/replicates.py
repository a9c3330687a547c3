"""Replicate networks as arrays, with their rows lined up edge by edge."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyreg._native.consensus import CONTIG_SHIFT
from pyreg.core.arrays import Indices, expand_ranges
from pyreg.core.errors import InputError, no_match
from pyreg.core.log import log
from pyreg.core.parallel import ordered_map
from pyreg.core.record import Record, is_path, source_name
from pyreg.io.store.networks import NetworkSource, load_network
from pyreg.model.contigs import contig_keys
from pyreg.model.network import Network

# Agreement between replicates is estimated on this many edge-replicate cells at the most.
_AGREEMENT_CELLS = 300_000


class Block(NamedTuple):
    """One replicate's rows, laid out as cpp/consensus/consensus.hpp describes."""

    replicate: int
    scores: NDArray[np.float64]
    offsets: Indices
    listed: NDArray[np.int32]
    elements: Indices
    contigs: NDArray[np.int32]


@dataclass(frozen=True)
class Replicates:
    """Edge e is in `entries[first[e]:first[e + 1]]`, each a replicate times 2**32 plus its row.

    Edges are sorted by target and TF.
    """

    names: list[str]
    blocks: Sequence[Block]
    contigs: pd.Index
    tfs: pd.Index
    targets: pd.Index
    edge_tf: Indices
    edge_target: Indices
    first: Indices
    entries: Indices

    def select(self, edges: Indices) -> "Replicates":
        first, last = self.first[edges], self.first[edges + 1]
        return replace(
            self,
            edge_tf=self.edge_tf[edges],
            edge_target=self.edge_target[edges],
            first=np.concatenate([[0], np.cumsum(last - first)]),
            entries=self.entries[expand_ranges(first, last)[1]],
        )


def load_replicates(
    sources: Sequence[NetworkSource], record: Record, threads: int | None
) -> Replicates:
    _refuse_repeats(sources)
    loaded = ordered_map(_load, sources, threads=threads, description="Reading networks")
    networks, records = zip(*loaded, strict=True)
    record.left_out += [entry for own in records for entry in own.left_out]
    names = list(map(source_name, sources))
    _require_shared_names(networks, names)
    tfs = pd.Index(sorted({name for each in networks for name in each.tfs}))
    targets = pd.Index(sorted({name for each in networks for name in each.genes}))
    key = contig_keys(*(each.elements.contigs for each in networks))
    spelling = {key(n): n for each in networks[::-1] for n in each.elements.contigs[::-1]}
    keyed = pd.Index(sorted(spelling), dtype=object)

    def laid_out(index: int) -> tuple[Block, Indices, Indices]:
        network, own = networks[index], networks[index].elements
        packed = np.column_stack([own.contig.astype(np.int64) << CONTIG_SHIFT | own.start, own.end])
        contigs = keyed.get_indexer(own.contigs.map(key)).astype(np.int32)
        scores = np.asarray(network.score, np.float64)
        block = Block(index, scores, network.first, network.listed, packed, contigs)
        keys = (targets.get_indexer(network.genes) * len(tfs)).take(network.gene)
        keys += tfs.get_indexer(network.tfs).take(network.tf)
        keys, order = _sorted_with_rows(keys)
        return block, keys, order + (index << 32)

    blocks, own_keys, own_entries = zip(
        *ordered_map(laid_out, range(len(networks)), threads=threads), strict=True
    )
    networks = ()  # the blocks hold all that is needed
    # A stable sort merges the sorted replicates, and keeps each edge's entries in their order.
    keys = np.concatenate(own_keys)
    merged = np.argsort(keys, kind="stable")
    keys = keys[merged]
    first = np.concatenate([[0], np.flatnonzero(keys[1:] != keys[:-1]) + 1, [len(keys)]])
    edge_target, edge_tf = np.divmod(keys[first[:-1]], len(tfs))
    entries = np.concatenate(own_entries, out=keys)[merged]
    contigs = keyed.map(spelling)
    return Replicates(names, blocks, contigs, tfs, targets, edge_tf, edge_target, first, entries)


def _sorted_with_rows(keys: Indices) -> tuple[Indices, Indices]:
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)) >> (63 - bits):
        return np.sort(keys), np.argsort(keys)
    # Sorting numbers is three times as quick as sorting positions by them.
    packed = np.sort(keys.astype(np.int64, copy=False) << bits | np.arange(len(keys)))
    return packed >> bits, packed & (1 << bits) - 1


def agreement(replicates: Replicates) -> list[dict[str, Any]]:
    """Per replicate: its edges, and its mean overlap and score correlation with the others."""
    count, edges = len(replicates.names), len(replicates.edge_tf)
    chosen = np.random.default_rng(0).choice(
        edges, min(edges, _AGREEMENT_CELLS // count), replace=False
    )
    column, index = expand_ranges(replicates.first[chosen], replicates.first[chosen + 1])
    replicate, row = np.divmod(replicates.entries[index], 1 << 32)
    scores = np.full((count, len(chosen)), np.nan)
    for block in replicates.blocks:
        own = replicate == block.replicate
        scores[block.replicate, column[own]] = block.scores[row[own]]

    present = ~np.isnan(scores)
    jaccard = np.full((count, count), np.nan)
    for a, b in combinations(range(count), 2):
        either = np.count_nonzero(present[a] | present[b])
        jaccard[a, b] = jaccard[b, a] = np.count_nonzero(present[a] & present[b]) / (either or 1)
    correlation = pd.DataFrame(scores.T).rank().corr().mask(np.eye(count, dtype=bool))
    table = {
        "replicate": replicates.names,
        "edges": [len(block.scores) for block in replicates.blocks],
        "jaccard_with_others": pd.DataFrame(jaccard).mean(),
        "rank_correlation_with_others": correlation.mean(),
    }
    return pd.DataFrame(table).to_dict("records")


def _refuse_repeats(sources: Sequence[NetworkSource]) -> None:
    seen: dict[object, int] = {}
    for number, source in enumerate(sources, 1):
        identity: object = id(source)
        if is_path(source):
            status = os.stat(source)
            identity = (status.st_dev, status.st_ino)
        if (earlier := seen.setdefault(identity, number)) != number:
            raise InputError(
                f"networks {earlier} and {number} are the same one, which would support its own "
                "edges; give it once, and use `weights` to give it more say",
                source_name(source),
            )


def _load(source: NetworkSource) -> tuple[Network, Record]:
    record = Record("consensus")  # one to a thread
    return load_network(source, record, columns=()), record


def _require_shared_names(networks: Sequence[Network], names: list[str]) -> None:
    genes = [(n, [*each.tfs, *each.genes]) for n, each in zip(names, networks, strict=True)]
    filled = [(name, own) for name, own in genes if own]
    if not filled:
        raise InputError("no network holds an edge", names[0])
    for name in (name for name, own in genes if not own):
        log.warning("%s holds no edges; it counts as a replicate that has none", name)
    for name, own in filled[1:]:
        if set(own).isdisjoint(filled[0][1]):
            raise no_match("TF or gene", *filled[0], name, own)
