"""Co-accessibility links as evidence that an element reaches a gene."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pyreg.core.errors import InputError, first_names, no_match
from pyreg.core.record import Record, source_name
from pyreg.core.thresholds import CONFIDENT_Q
from pyreg.io.store.links import credence, default_max_q, read_links, resolved_links
from pyreg.io.tables import TableSource
from pyreg.model.contigs import on_shared_contigs
from pyreg.model.intervals import Intervals
from pyreg.model.pair_values import PairValues
from pyreg.networks.infer.contacts import promoters

# A certain link makes an element count as if it were this much nearer, plus one.
FULL_LINK_EVIDENCE = 20.0


def link_evidence(
    source: TableSource | None,
    groups: Sequence[str | None],
    genes: pd.DataFrame,
    record: Record,
    chosen: str | None = None,
) -> list[PairValues | None]:
    """The evidence for each of `groups`: its own links', or that of the `chosen` or only group."""
    if source is None:
        if chosen is not None:
            raise InputError("a group of links is named, but no links are given")
        return [None] * len(groups)
    name = source_name(source)
    links = read_links(source, record)
    if links.empty:
        record.leave_out("link tables", 1, "no links in it", [name])
        return [None] * len(groups)
    on_shared_contigs("links", name, links["chrom1"], "the gene annotation", genes["chrom"], record)
    by_group = {str(group): rows for group, rows in links.groupby("group", observed=True)}
    if chosen is None and len(by_group) == 1 and not by_group.keys() & set(groups):
        (chosen,) = by_group
    wanted = list(groups) if chosen is None else [chosen] * len(groups)
    if wanted == [None]:
        listed = ", ".join(first_names(by_group, 20))
        raise InputError(f"holds several groups ({listed}); choose one with --group", name)
    if not by_group.keys() & set(wanted):
        raise no_match("group", name, by_group, "the samples' side", wanted)
    unlinked = [group for group in dict.fromkeys(wanted) if group not in by_group]
    reason = "no links in the table, so their weights rest on the other evidence"
    record.leave_out("groups' link evidence", len(unlinked), reason, unlinked)
    limit = default_max_q(links)
    evidence: dict[str | None, PairValues] = {
        group: _promoter_links(_trusted(rows, limit, record), genes)
        for group, rows in by_group.items()
        if group in wanted
    }
    record.checks["linked_pairs"] = {group: pairs.matrix.nnz for group, pairs in evidence.items()}
    return [evidence.get(group) for group in wanted]


def _trusted(links: pd.DataFrame, limit: float, record: Record) -> pd.DataFrame:
    """One group's positive links that pass `limit`, with their `evidence`."""
    links = resolved_links(links[links["score"] > 0], record)
    if limit < 1:  # from all groups' cells, unless they disagree
        pooled = np.fmin(links["q"], links["q_any"])
        doubt = links["q"].where(links["q_diff"] <= CONFIDENT_Q, pooled)
    else:
        doubt = 1 - links["score"].rank(pct=True)
    passed = doubt <= limit
    record.leave_out("links", int((~passed).sum()), f"no q of at most {limit:g}")
    return links[passed].assign(evidence=FULL_LINK_EVIDENCE * credence(doubt[passed].to_numpy()))


def _promoter_links(links: pd.DataFrame, genes: pd.DataFrame) -> PairValues:
    """Links with a gene's promoter at one end speak for the element at the other."""
    evidence = links["evidence"].to_numpy()
    place = ["chrom", "start", "end"]
    left, right = (links[[f"{c}{end}" for c in place]].set_axis(place, axis=1) for end in "12")
    pairs = []
    for promoter_end, other_end in ((left, right), (right, left)):
        link, gene = Intervals.of(promoter_end).overlap_pairs(promoters(genes))
        named = genes["gene"].to_numpy()[gene]
        pairs.append(other_end.iloc[link].assign(gene=named, evidence=evidence[link]))
    return PairValues.from_table(pd.concat(pairs, ignore_index=True), "evidence")
