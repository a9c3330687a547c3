"""Scoring TF-gene pairs (eq. 1), choosing the edges, and spelling out their modules."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from pyreg.core.parallel import batches, ordered_map
from pyreg.model.intervals import Intervals

MODULE_SIZE = 10
CONTROL_PERCENTILE = 99

_GENES_PER_BATCH = 512
_EDGES_PER_BATCH = 100_000


def trans_regulation(
    weights: sparse.csr_array,
    binding: NDArray[np.float32],
    correlation: NDArray[np.float32] | None,
    activity: NDArray[np.float64],
    level: NDArray[np.float64],
    threads: int | None,
) -> NDArray[np.float32]:
    """Genes x TFs: (sum_k B_ik RE_k I_kj) * 2^|R_ij| * sqrt(TFA_i * TG_j)."""
    scores = np.empty((len(level), len(activity)), np.float32)

    def score(rows: slice) -> None:
        block = weights[rows].astype(np.float32) @ binding
        block *= np.sqrt(np.outer(level[rows], activity))
        scores[rows] = block if correlation is None else block * np.exp2(np.abs(correlation[rows]))

    for _ in ordered_map(score, batches(len(level), _GENES_PER_BATCH), threads=threads):
        pass
    return scores


@dataclass(frozen=True)
class Edges:
    """A network at 18 bytes an edge, strongest first; as text it takes ten times that.

    Bit n of `bound` says whether the TF binds the gene's nth element in `modules`.
    """

    tfs: pd.Index
    genes: pd.Index
    element_names: pa.Array
    modules: NDArray[np.int64]  # genes x MODULE_SIZE, positions in element_names
    tf: NDArray[np.int32]
    gene: NDArray[np.int32]
    score: NDArray[np.float32]
    fdr: NDArray[np.float32]
    bound: NDArray[np.uint16]

    def tables(self, threads: int | None = 1) -> Iterator[pa.Table]:
        """`TF TG Score FDR REs` in one or more batches."""
        tfs, genes = (pa.array(names, pa.string()) for names in (self.tfs, self.genes))

        def table(rows: slice) -> pa.Table:
            return pa.table(
                {
                    "TF": tfs.take(self.tf[rows]),
                    "TG": genes.take(self.gene[rows]),
                    "Score": self.score[rows],
                    "FDR": self.fdr[rows],
                    "REs": self._element_lists(rows),
                }
            )

        parts = batches(len(self.score), _EDGES_PER_BATCH) or [slice(0)]
        return ordered_map(table, parts, threads=threads)

    def _element_lists(self, rows: slice) -> pa.Array:
        bound = (self.bound[rows, None] >> np.arange(MODULE_SIZE, dtype=np.uint16)) & 1 > 0
        names = self.element_names.take(self.modules[self.gene[rows]][bound])
        offsets = np.concatenate([[0], np.cumsum(bound.sum(axis=1))]).astype(np.int32)
        lists = pc.binary_join(pa.ListArray.from_arrays(offsets, names), ";")
        return pc.if_else(bound.any(axis=1), lists, "*")


def choose_edges(
    scores: NDArray[np.float32], top: float, controls: NDArray[np.float32] | None
) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """Flat positions of the kept scores, and the share of controls (or pairs) above each."""
    reference = np.sort(scores[scores > 0] if controls is None else controls)
    if not len(reference):
        return np.zeros(0, np.int64), np.zeros(0, np.float32)
    if controls is None:
        kept = np.flatnonzero(
            scores >= reference[-max(math.ceil(round(top * len(reference), 6)), 1)]
        )
    else:
        kept = np.flatnonzero(scores > np.percentile(reference, CONTROL_PERCENTILE))
    kept = kept[np.argsort(-scores.ravel()[kept], kind="stable")]
    higher = len(reference) - np.searchsorted(reference, scores.ravel()[kept], side="right")
    return kept, (higher / len(reference)).astype(np.float32)


def with_modules(
    scores: pd.DataFrame,
    kept: NDArray[np.int64],
    fdr: NDArray[np.float32],
    heaviest: sparse.csr_array,
    binding: NDArray[np.float32],
    elements: pd.DataFrame,
) -> Edges:
    """Give each kept edge those of its gene's heaviest elements that its TF binds."""
    used, position = np.unique(heaviest.indices, return_inverse=True)
    filled = np.arange(MODULE_SIZE) < np.diff(heaviest.indptr)[:, None]
    modules = np.zeros(filled.shape, np.int64)
    modules[filled] = position
    binds = binding > 0
    bound = np.zeros(scores.shape, np.uint16)
    for slot in range(MODULE_SIZE):
        genes = np.flatnonzero(filled[:, slot])
        bound[genes] |= binds[used[modules[genes, slot]]] * np.uint16(1 << slot)
    gene, tf = np.divmod(kept, scores.shape[1])
    return Edges(
        tfs=scores.columns,
        genes=scores.index,
        element_names=pa.array(
            pd.Series(Intervals.of(elements.iloc[used]).spelled(), elements.iloc[used].index),
            pa.string(),
        ),
        modules=modules,
        tf=tf.astype(np.int32),
        gene=gene.astype(np.int32),
        score=scores.to_numpy()[gene, tf],
        fdr=fdr,
        bound=bound[gene, tf],
    )
