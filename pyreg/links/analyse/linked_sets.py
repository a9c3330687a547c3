"""The genes and peaks that are tied to all groups, to a subset of them, or to one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from pyreg.core.errors import no_match
from pyreg.core.record import Record
from pyreg.links.analyse.sharing import Sharing
from pyreg.links.genes.promoter_links import PromoterLinks
from pyreg.model.gene_sets import gene_set_enrichment

Library: TypeAlias = Mapping[str, Iterable[str]]
# A set's kind (common, subset or group) and its name.
SetKey: TypeAlias = tuple[str, str]


@dataclass(frozen=True)
class LinkedSets:
    genes: dict[SetKey, np.ndarray]  # names; of a group, the most specific first
    peaks: dict[SetKey, np.ndarray]  # rows
    background: pd.Index  # the genes with a peak at their promoter

    @classmethod
    def of(
        cls,
        shared: Sharing,
        subsets: Mapping[str, Sequence[str]],
        links: PromoterLinks,
        activity: pd.DataFrame,
    ) -> "LinkedSets":
        members = {("common", "all"): list(shared.groups)}
        members |= {("subset", name): list(groups) for name, groups in subsets.items()}
        if len(shared.groups) > 1:
            members |= {("group", name): [name] for name in shared.groups}
        names, exclusive = links.promoters.genes.names, list(map(shared.exactly, members.values()))
        counts = np.zeros((len(members), len(names)), np.int64)
        reached = np.zeros((len(members), len(links.promoters.peaks)), bool)
        in_some_set = np.any(exclusive, axis=0)
        for part in links.batches():
            pairs = part[in_some_set[part["pattern"]]].drop_duplicates(
                ["gene", "promoter", "other"]
            )
            for number, patterns in enumerate(exclusive):
                own = pairs[patterns[pairs["pattern"]]]
                np.add.at(counts[number], own["gene"], 1)
                reached[number, own[["promoter", "other"]].to_numpy()] = True
        active, genes = activity[activity["differential"]], {}
        for (kind, name), count in zip(members, counts, strict=True):
            # As in the paper, one link does not tie a gene to a subset.
            linked = names[count > (1 if kind == "subset" else 0)]
            chosen = active.loc[active["group"] == name, "gene"] if kind == "group" else linked
            genes[kind, name] = chosen.to_numpy()
        return cls(genes, dict(zip(members, map(np.flatnonzero, reached), strict=True)), names)

    def tables(self, peak_names: np.ndarray) -> dict[str, pd.DataFrame]:
        peaks = {key: peak_names[rows] for key, rows in self.peaks.items()}
        return {"genes": _long(self.genes, "gene"), "functional_peaks": _long(peaks, "peak")}

    def enrichment(self, libraries: Sequence[Library], top: int, record: Record) -> pd.DataFrame:
        record.parameters["enrichment_background"] = "the genes with a peak at their promoter"
        tables = []
        for library in libraries:
            for (kind, name), genes in self.genes.items():
                tested = genes[:top] if kind == "group" else genes
                table = gene_set_enrichment(tested, library, self.background, record)
                table = table.assign(kind=kind, set=name)[["kind", "set", *table.columns]]
                tables.append(table if len(genes) else table.iloc[:0])
        return pd.concat(tables, ignore_index=True)

    def on_background(self, signal: pd.DataFrame, source: str) -> pd.DataFrame:
        if not self.background.isin(signal.index).any():
            others = "the list of genes with a promoter peak"
            raise no_match("gene", source, signal.index, others, self.background)
        return signal.reindex(self.background)


def _long(sets: Mapping[SetKey, np.ndarray], column: str) -> pd.DataFrame:
    keys = np.array(list(sets), object).repeat(list(map(len, sets.values())), axis=0)
    members = np.concatenate(list(sets.values()))
    return pd.DataFrame({"kind": keys[:, 0], "set": keys[:, 1], column: members})
