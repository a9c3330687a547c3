"""Replicate networks as arrays, with their rows lined up edge by edge."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pyreg._native.consensus import CONTIG_SHIFT
from pyreg.core.arrays import Indices, expand_ranges
from pyreg.core.errors import InputError, LimitError, no_match, require
from pyreg.core.log import log
from pyreg.core.parallel import ordered_map
from pyreg.core.record import Record, is_path, source_name
from pyreg.io.store.networks import network_batches, refuse_repeated_edges
from pyreg.io.tables import LINE, TableSource
from pyreg.model.contigs import contig_keys

MAX_REPLICATES = 1000
# Agreement between replicates is estimated on this many edge-replicate cells at the most.
_AGREEMENT_CELLS = 300_000


class Block(NamedTuple):
    """A batch of one replicate's rows, laid out as cpp/consensus/consensus.hpp describes."""

    replicate: int
    scores: NDArray[np.float64]
    offsets: Indices
    elements: Indices
    contigs: NDArray[np.int32]


@dataclass(frozen=True)
class Replicates:
    """Edge e is in `entries[first[e]:first[e + 1]]`, each a block times 2**32 plus its row.

    Edges are sorted by target and TF.
    """

    names: list[str]
    blocks: list[Block]
    contigs: list[str]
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


@dataclass(frozen=True)
class _Loaded:
    """One file before it is lined up with the others; each block has its own contig names."""

    source: TableSource
    record: Record
    parts: list[tuple[NDArray[np.float64], Indices, Indices, list[str]]]
    tfs: pa.DictionaryArray
    targets: pa.DictionaryArray
    lines: pa.ChunkedArray


def load_replicates(
    sources: Sequence[TableSource], record: Record, threads: int | None
) -> Replicates:
    require(len(sources) > 0, "at least one network is needed")
    if len(sources) > MAX_REPLICATES:
        raise LimitError(f"{len(sources):,} replicates are past the limit of {MAX_REPLICATES:,}")
    _refuse_repeats(sources)
    files = list(ordered_map(_load, sources, threads=threads, description="Reading networks"))
    _require_shared_names(files)
    tfs = _sorted_names(file.tfs for file in files)
    targets = _sorted_names(file.targets for file in files)
    spelling: dict[str, str] = {}
    key = contig_keys(*([n for *_, names in file.parts for n in names] for file in files))
    for file in files:
        record.left_out += file.record.left_out
        for name in (name for *_, names in file.parts for name in names):
            spelling.setdefault(key(name), name)
    number = {contig: index for index, contig in enumerate(sorted(spelling))}
    blocks = [
        Block(
            index,
            scores,
            offsets,
            elements,
            np.array([number[key(n)] for n in names], np.int32),
        )
        for index, file in enumerate(files)
        for scores, offsets, elements, names in file.parts
    ]
    first_block = np.cumsum([0, *(len(file.parts) for file in files)])

    def sort_rows(index: int) -> tuple[Indices, Indices]:
        file = files[index]
        keys = _number(file.targets, targets) * len(tfs) + _number(file.tfs, tfs)
        order = np.argsort(keys)
        keys = keys[order]
        refuse_repeated_edges(keys, order, file.lines.to_numpy(), file.source)
        own = range(first_block[index], first_block[index + 1])
        return keys, np.concatenate([np.arange(len(blocks[b].scores)) + (b << 32) for b in own])[
            order
        ]

    rows = list(ordered_map(sort_rows, range(len(files)), threads=threads))
    # A stable sort merges the sorted replicates, and keeps each edge's entries in their order.
    keys = np.concatenate([keys for keys, _ in rows])
    merged = np.argsort(keys, kind="stable")
    keys = keys[merged]
    first = np.concatenate([[0], np.flatnonzero(keys[1:] != keys[:-1]) + 1, [len(keys)]])
    edge_target, edge_tf = np.divmod(keys[first[:-1]], len(tfs))
    entries = np.concatenate([entries for _, entries in rows], out=keys)[merged]
    names, contigs = [source_name(s) for s in sources], [spelling[key] for key in number]
    return Replicates(names, blocks, contigs, tfs, targets, edge_tf, edge_target, first, entries)


def agreement(replicates: Replicates) -> list[dict[str, Any]]:
    """Per replicate: its edges, and its mean overlap and score correlation with the others."""
    count, edges = len(replicates.names), len(replicates.edge_tf)
    chosen = np.random.default_rng(0).choice(
        edges, min(edges, _AGREEMENT_CELLS // count), replace=False
    )
    column, index = expand_ranges(replicates.first[chosen], replicates.first[chosen + 1])
    scores, sizes = np.full((count, len(chosen)), np.nan), np.zeros(count, dtype=int)
    order = np.argsort(replicates.entries[index])
    column, entries = column[order], replicates.entries[index][order]
    for number, block in enumerate(replicates.blocks):
        own = slice(*np.searchsorted(entries, [number << 32, (number + 1) << 32]))
        scores[block.replicate, column[own]] = block.scores[entries[own] - (number << 32)]
        sizes[block.replicate] += len(block.scores)

    present = ~np.isnan(scores)
    jaccard = np.full((count, count), np.nan)
    for a, b in combinations(range(count), 2):
        either = np.count_nonzero(present[a] | present[b])
        jaccard[a, b] = jaccard[b, a] = np.count_nonzero(present[a] & present[b]) / (either or 1)
    correlation = pd.DataFrame(scores.T).rank().corr().mask(np.eye(count, dtype=bool))
    table = {
        "replicate": replicates.names,
        "edges": sizes,
        "jaccard_with_others": pd.DataFrame(jaccard).mean(),
        "rank_correlation_with_others": correlation.mean(),
    }
    return pd.DataFrame(table).to_dict("records")


def _refuse_repeats(sources: Sequence[TableSource]) -> None:
    seen: dict[object, int] = {}
    for number, source in enumerate(sources, 1):
        identity: object = id(source)
        if is_path(source):
            status = os.stat(source)
            identity = (status.st_dev, status.st_ino)
        if (earlier := seen.setdefault(identity, number)) != number:
            raise InputError(
                f"networks {earlier} and {number} are the same one, which would support its own "
                "edges; give it once, and use weights to give it more say",
                source_name(source),
            )


def _load(source: TableSource) -> _Loaded:
    record = Record("consensus")
    parts, labels = [], []
    for batch, lists in network_batches(source, record):
        assert lists is not None
        packed = np.empty((len(lists.start), 2), np.int64)
        packed[:, 0] = lists.contig.astype(np.int64) << CONTIG_SHIFT | lists.start
        packed[:, 1] = lists.end
        parts.append((batch["Score"].to_numpy(), lists.offsets, packed, lists.contig_names))
        labels.append(batch.select(["TF", "TG", LINE]))
    table = pa.concat_tables(labels)
    tfs, targets = (table[name].dictionary_encode().combine_chunks() for name in ("TF", "TG"))
    return _Loaded(source, record, parts, tfs, targets, table[LINE])


def _sorted_names(columns: Iterable[pa.DictionaryArray]) -> pd.Index:
    return pd.Index(sorted({name for each in columns for name in each.dictionary.to_pylist()}))


def _number(column: pa.DictionaryArray, names: pd.Index) -> Indices:
    return names.get_indexer(column.dictionary.to_pylist()).take(column.indices.to_numpy())


def _require_shared_names(files: list[_Loaded]) -> None:
    filled = [file for file in files if len(file.lines)]
    if not filled:
        raise InputError("no network holds an edge", source_name(files[0].source))
    for name in (source_name(file.source) for file in files if not len(file.lines)):
        log.warning("%s holds no edges; it counts as a replicate that has none", name)
    names = [[*f.tfs.dictionary.to_pylist(), *f.targets.dictionary.to_pylist()] for f in filled]
    for file, own in zip(filled[1:], names[1:], strict=True):
        if not set(own) & set(names[0]):
            left, right = source_name(filled[0].source), source_name(file.source)
            raise no_match("TF or gene", left, names[0], right, own)
