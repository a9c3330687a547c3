"""Each TF's own motifs, and the families of TFs that a motif cannot tell apart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyreg.core.arrays import Indices
from pyreg.core.parallel import one_thread
from pyreg.core.record import Record
from pyreg.io.reference.motifs import Motifs
from pyreg.io.tables import TableSource
from pyreg.model.genes import GeneNames
from pyreg.motifs.likelihood import likelihood_ratios
from pyreg.motifs.tfs import (
    BORROWED,
    DISCOVERED,
    motif_tf_pairs,
    named_tfs,
    remoteness,
    symbol_root,
)

# The mean similarity of motifs down to which two families join.
_FAMILY_SIMILARITY = 0.75


@dataclass(frozen=True, eq=False)
class TfMotifs:
    """`own` holds, for each of `tfs`, the positions of its own motifs in `motifs`.

    `guests` are those that a table only gives the motifs of unrelated TFs, as it may a cofactor.
    """

    motifs: Motifs
    tfs: pd.Index
    own: Sequence[Indices]
    guests: frozenset[str] = frozenset()

    @classmethod
    def of(
        cls,
        motifs: Motifs,
        table: TableSource | None,
        genes: GeneNames | None,
        record: Record,
        *,
        only_tfs: bool = False,
    ) -> "TfMotifs":
        """Without `genes`, TFs are named as the table or the motifs name them."""
        genes = named_tfs(motifs, table) if genes is None else genes
        pairs = motif_tf_pairs(motifs, table, genes, record, only_tfs=only_tfs)
        return cls.from_pairs(motifs, pairs, genes)

    @classmethod
    def from_pairs(cls, motifs: Motifs, pairs: pd.DataFrame, genes: GeneNames) -> "TfMotifs":
        """Of `motif_tf_pairs`, each TF keeps the motifs that are most its own."""
        pairs = pairs.assign(name=[motifs.names[i] for i in pairs["motif"]])
        pairs["far"] = [remoteness(name, tf, genes) for name, tf in pairs[["name", "TF"]].values]
        kept = pairs[pairs["far"] == pairs.groupby("TF")["far"].transform("min")]
        own = {tf: group.to_numpy() for tf, group in kept.groupby("TF")["motif"]}
        for tf in kept["TF"][kept["far"] >= BORROWED].unique():
            own[tf] = _agreeing(motifs, own[tf])
        tfs = pd.Index(list(own), dtype=object)
        return cls(motifs, tfs, list(own.values()), _guests(pairs, kept))

    def __len__(self) -> int:
        return len(self.tfs)

    def take(self, rows: Sequence[int] | Indices) -> "TfMotifs":
        return replace(self, tfs=self.tfs[rows], own=[self.own[row] for row in rows])

    @property
    def first(self) -> Indices:
        """Each TF's first motif; after `site_evidence` has chosen, its only one."""
        return np.array([own[0] for own in self.own], dtype=np.int64)

    @cached_property
    def families(self) -> NDArray[np.object_]:
        """Each TF's family, named for its most typical member. They go by the `first` motifs."""
        from scipy.cluster.hierarchy import fcluster, linkage

        if len(self) < 2:
            return self.tfs.to_numpy(object)
        alike = _similarity([self.motifs.probabilities[i] for i in self.first])
        tree = linkage((1 - alike[np.triu_indices(len(self), 1)]).clip(0), "average")
        family = fcluster(tree, 1 - _FAMILY_SIMILARITY, "distance")
        typical = pd.Series((alike * (family[:, None] == family)).sum(axis=1).round(4))
        return self.tfs.to_numpy(object)[typical.groupby(family).transform("idxmax")]


def _guests(pairs: pd.DataFrame, kept: pd.DataFrame) -> frozenset[str]:
    """Paralogues bind alike, so a motif that is named for one, or listed for two, is theirs too."""
    root = pairs["TF"].map(symbol_root)
    is_shared = root.groupby([pairs["motif"], root]).transform("size") > 1
    is_kin = is_shared | (root == pairs["name"].map(symbol_root))
    owners = pairs[(pairs["far"] < BORROWED) | (is_kin & (pairs["far"] < DISCOVERED))]
    unclaimed = kept[~kept["motif"].isin(owners["motif"])]
    return frozenset(kept["TF"]).difference(owners["TF"], unclaimed["TF"])


def _agreeing(motifs: Motifs, listed: Indices) -> Indices:
    """The most typical of a TF's motifs and its like; a table may also list its partners' ones."""
    distinct = np.array(list({motifs.probabilities[i].tobytes(): i for i in listed}.values()))
    if len(distinct) < 3:
        return listed
    alike = _similarity([motifs.probabilities[i] for i in distinct])
    is_like = alike >= _FAMILY_SIMILARITY
    if is_like.sum(axis=1).max() < 2:
        return listed
    return distinct[is_like[(alike * is_like).sum(axis=1).round(4).argmax()]]


def _similarity(matrices: Sequence[np.ndarray]) -> NDArray[np.float32]:
    """The cosine of each pair's departures from uniform, at their best offset and strand."""
    ratios = [likelihood_ratios(matrix) for matrix in matrices]
    width = max(map(len, ratios))
    plus = np.stack([np.pad(each - 1, ((0, width - len(each)), (0, 0))) for each in ratios])
    plus /= np.linalg.norm(plus, axis=(1, 2), keepdims=True).clip(1e-6)
    best = np.zeros((len(plus), len(plus)), np.float32)
    with one_thread():
        for strand in (plus, plus[:, ::-1, ::-1]):
            for shift in range(width):
                late, early = plus[:, shift:], strand[:, : width - shift]
                for left, right in ((late, early), (plus[:, : width - shift], strand[:, shift:])):
                    product = left.reshape(len(plus), -1) @ right.reshape(len(plus), -1).T
                    np.maximum(best, product, out=best)
    return np.maximum(best, best.T)
