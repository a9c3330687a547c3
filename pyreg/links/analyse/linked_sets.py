"""The genes and peaks that are tied to all groups, to a subset of them, or to one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from pyreg.core.errors import no_match
from pyreg.core.record import PathLike, Record, is_path
from pyreg.io.reference.gene_lists import read_gene_list, read_gmt
from pyreg.links.analyse.sharing import Sharing
from pyreg.links.genes.promoter_links import at_promoters
from pyreg.model.gene_sets import gene_set_enrichment

Library: TypeAlias = Mapping[str, Iterable[str]]
GeneSets: TypeAlias = PathLike | Library
# A set's kind (common, subset or group) and its name.
SetKey: TypeAlias = tuple[str, str]


@dataclass(frozen=True)
class LinkedSets:
    genes: dict[SetKey, np.ndarray]  # names; of a group, the most specific first
    peaks: dict[SetKey, np.ndarray]  # rows
    background: pd.Series  # the genes with a peak at their promoter

    @classmethod
    def of(
        cls,
        shared: Sharing,
        subsets: Mapping[str, Sequence[str]],
        promoters: pd.DataFrame,
        gene_names: pd.Series,
        activity: pd.DataFrame,
    ) -> "LinkedSets":
        members = {("common", "all"): list(shared.groups)}
        members |= {("subset", name): list(groups) for name, groups in subsets.items()}
        if len(shared.groups) > 1:
            members |= {("group", name): [name] for name in shared.groups}
        reached = at_promoters(shared.pairs, promoters)
        active = activity[activity["differential"]]
        genes, peaks = {}, {}
        for (kind, name), groups in members.items():
            own = reached[shared.exactly(groups)[reached["link"]]]
            peaks[kind, name] = np.unique(own[["promoter", "other"]])
            rows, links = np.unique(own["gene"], return_counts=True)
            # As in the paper, one link does not tie a gene to a subset.
            linked = gene_names.iloc[rows[links > 1] if kind == "subset" else rows]
            chosen = active.loc[active["group"] == name, "gene"] if kind == "group" else linked
            genes[kind, name] = chosen.to_numpy()
        return cls(genes, peaks, gene_names.iloc[np.unique(promoters["gene"])])

    def tables(self, peak_names: pd.Series) -> dict[str, pd.DataFrame]:
        peaks = {key: peak_names.to_numpy()[rows] for key, rows in self.peaks.items()}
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


def read_gene_sets(source: GeneSets, record: Record) -> Library:
    """A GMT file's sets, or any other file as one set that is named after it."""
    if not is_path(source):
        return source
    name = Path(Path(source).name.removesuffix(".gz"))
    if name.suffix.lower() == ".gmt":
        return read_gmt(source)
    return {name.stem: read_gene_list(source, record)}


def _long(sets: Mapping[SetKey, np.ndarray], column: str) -> pd.DataFrame:
    rows = [(*key, member) for key, members in sets.items() for member in members]
    return pd.DataFrame(rows, columns=["kind", "set", column])
