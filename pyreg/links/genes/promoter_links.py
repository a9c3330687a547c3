"""Links at promoters: the genes that peaks reach, and each gene's activity in each group."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from pyreg.core.arrays import tally
from pyreg.core.spill import SortedSpill
from pyreg.core.thresholds import CONFIDENT_Q
from pyreg.links.genes.differential import excess_q, gene_level_q
from pyreg.links.genes.promoters import PromoterPeaks

_SHOWN = ["group", "score", "q", "q_any", "q_diff"]


class PromoterLinks:
    """The links at promoters, counted by gene and group. The selected ones wait on disk."""

    def __init__(
        self, links: Iterable[pd.DataFrame], promoters: PromoterPeaks, groups: pd.Index
    ) -> None:
        """`links` are batches as `Sharing.add` returns them."""
        self.promoters, self.groups = promoters, groups
        self._shape = len(promoters.genes), len(groups)
        self._selected, self._resolved = np.zeros((2, *self._shape), np.int64)
        self._links = SortedSpill(map(self._count, links), "gene", len(promoters.genes))

    def _count(self, links: pd.DataFrame) -> pd.DataFrame:
        found = self.promoters.reached(links)
        selected, resolved = found[found["selected"]], found[~found["unresolved"]]
        self._selected += tally(self._shape, selected["gene"], selected["group"])
        self._resolved += tally(self._shape, resolved["gene"], resolved["group"])
        return selected

    def batches(self) -> Iterator[pd.DataFrame]:
        """The selected links as `PromoterPeaks.reached` gives them, a gene's in one batch."""
        return (batch.reset_index(drop=True) for batch in self._links.batches())

    def peak_gene_tables(self) -> Iterator[pd.DataFrame]:
        peaks, genes = self.promoters.peaks, self.promoters.genes
        names, centres, signs = peaks.names, peaks.centres, np.where(genes.forward, 1, -1)
        names = pd.CategoricalDtype(names)
        for links in self.batches():
            gene, other = links["gene"].to_numpy(), links["other"].to_numpy()
            table = {
                "peak": pd.Categorical.from_codes(other, dtype=names),
                "gene": pd.Categorical.from_codes(gene, genes.names),
                "promoter": pd.Categorical.from_codes(links["promoter"], dtype=names),
                "distance": (centres[other] - genes.tss[gene]) * signs[gene],
            }
            group = pd.Categorical.from_codes(links["group"], self.groups)
            yield pd.DataFrame(table).join(links[_SHOWN].assign(group=group))

    def activity_table(self, totals: np.ndarray, min_z: float | None) -> pd.DataFrame:
        """A row per group and gene, each group's most specific first.

        `totals` counts each group's selected links, at promoters or not.
        """
        counts, genes = self._selected, self.promoters.genes.names
        q = excess_q(self._resolved, counts > 0)
        if len(self.groups) > 1:
            q = np.fmin(q, gene_level_q(self._in_few_groups, self._shape))
        activity = pd.DataFrame(counts / np.where(totals, totals, np.nan))
        # Rounding alone would give equal activities a spread, and so any z-score.
        spread = activity.std(axis=1).where(activity.max(axis=1) > activity.min(axis=1))
        z = activity.sub(activity.mean(axis=1), axis=0).div(spread, axis=0)
        z = z.fillna(0).where(activity.notna()).round(10).to_numpy()
        table = pd.DataFrame({"gene": genes.to_numpy().repeat(len(self.groups))})
        table["group"] = pd.Categorical(np.tile(self.groups, len(genes)), self.groups)
        differential = q <= CONFIDENT_Q if min_z is None else z > min_z
        columns = {"links": counts, "activity": activity, "z": z, "differential": differential}
        table = table.assign(**{k: np.ravel(v) for k, v in columns.items()}, q=q.ravel())
        rising = {"group": True} | ({"q": True} if min_z is None else {})
        rising |= {"z": False, "links": False, "gene": True}
        return table.sort_values(list(rising), ascending=list(rising.values()), ignore_index=True)

    def _in_few_groups(self) -> Iterator[pd.DataFrame]:
        return (each[each["in_few_groups"] & ~each["unresolved"]] for each in self.batches())
