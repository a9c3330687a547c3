"""Co-accessibility links as evidence that an element reaches a gene."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pyreg.core.arrays import expand_ranges
from pyreg.core.errors import InputError, first_names, no_match, require
from pyreg.core.record import Record
from pyreg.core.thresholds import CONFIDENT_Q
from pyreg.io.links.read import LinkSource, read_links
from pyreg.model.contigs import on_shared_contigs
from pyreg.model.genes import Genes
from pyreg.model.links import Links, credence
from pyreg.model.pair_values import PairValues, highest

# A certain link makes the most open element weigh as if it were this much nearer, plus one.
FULL_LINK_EVIDENCE = 20.0


def link_evidence(
    source: LinkSource | None,
    groups: Sequence[str | None],
    genes: Genes,
    record: Record,
    chosen: str | None = None,
) -> list[PairValues | None]:
    """The evidence for each of `groups`: its own links', or that of the `chosen` or only group."""
    if source is None:
        require(chosen is None, "a group of links is named, but no links are given")
        return [None] * len(groups)
    links = read_links(source, record)
    per_contig, per_group = _tally(links)
    present = list(links.groups[per_group > 0])
    if not present:
        record.leave_out("link tables", 1, "no links in it", [links.name])
        return [None] * len(groups)
    contigs, other = pd.Series(links.peaks.contigs), genes.bodies.contigs
    on_shared_contigs(
        "links", links.name, contigs, "the gene annotation", other, record, per_contig
    )
    if chosen is None and len(present) == 1 and present[0] not in groups:
        (chosen,) = present
    wanted = list(groups) if chosen is None else [chosen] * len(groups)
    if wanted == [None]:
        listed = ", ".join(first_names(present, 20))
        raise InputError(f"holds several groups ({listed}); choose one with `group`", links.name)
    if not set(present) & set(wanted):
        raise no_match("group", links.name, present, "the samples' side", wanted)
    unlinked = [group for group in dict.fromkeys(wanted) if group not in present]
    reason = "no links in the table, so their weights rest on the other evidence"
    record.leave_out("groups' link evidence", len(unlinked), reason, unlinked)

    links = links.of_groups([group for group in present if group in wanted])
    links = links.where(lambda batch: batch["score"] > 0).resolved(record)
    if links.has_q:
        reason = f"no q of at most {CONFIDENT_Q:g}"
        links = links.where(lambda batch: _best_q(batch) <= CONFIDENT_Q, record, reason)
    evidence = dict(zip(links.groups, _promoter_links(links, genes), strict=True))
    record.checks["linked_pairs"] = {group: pairs.matrix.nnz for group, pairs in evidence.items()}
    return [evidence.get(group) for group in wanted]


def _tally(links: Links) -> tuple[np.ndarray, np.ndarray]:
    """The links on each contig, and in each group."""
    contigs, groups = (np.zeros(len(n), np.int64) for n in (links.peaks.contigs, links.groups))
    for batch in links.batches():
        contigs += np.bincount(links.peaks.contig[batch["row1"]], minlength=len(contigs))
        groups += np.bincount(batch["group"], minlength=len(groups))
    return contigs, groups


def _best_q(batch: pd.DataFrame) -> pd.Series:
    """From all groups' cells, unless they disagree."""
    return batch["q"].where(batch["q_diff"] <= CONFIDENT_Q, np.fmin(batch["q"], batch["q_any"]))


def _promoter_links(links: Links, genes: Genes) -> list[PairValues]:
    """Per group: links with a gene's promoter at one end speak for the element at the other."""
    peak, gene = genes.promoter_pairs(links.peaks)
    first = np.searchsorted(peak, np.arange(len(links.peaks) + 1))
    found: list[list[tuple[np.ndarray, ...]]] = [[] for _ in links.groups]
    for batch in links.batches():
        value = (_best_q(batch) if links.has_q else batch["score"]).to_numpy()
        ends = batch["row1"].to_numpy(), batch["row2"].to_numpy()
        for promoter, element in (ends, ends[::-1]):
            link, at = expand_ranges(first[promoter], first[promoter + 1])
            group = batch["group"].to_numpy()[link]
            for number, parts in enumerate(found):
                own = group == number
                parts.append((element[link[own]], gene[at[own]].astype(np.int32), value[link[own]]))
    pairs = [[np.concatenate(c) for c in zip(*found.pop(0), strict=True)] for _ in links.groups]
    if not links.has_q:
        _rank_scores(links, [scores for *_, scores in pairs])
    return [_pair_values(links, genes, *pairs.pop(0)) for _ in links.groups]


def _pair_values(
    links: Links, genes: Genes, element: np.ndarray, gene: np.ndarray, q: np.ndarray
) -> PairValues:
    evidence, shape = FULL_LINK_EVIDENCE * credence(q), (len(links.peaks), len(genes))
    return PairValues(genes.names, links.peaks, highest(evidence, element, gene, shape))


def _rank_scores(links: Links, scores: list[np.ndarray]) -> None:
    """Replace some scores of each group by the share of its links that outrank them."""
    levels = [np.unique(each) for each in scores]
    # A place below, at and above each level.
    counts = [np.zeros(2 * len(each) + 1, np.int64) for each in levels]
    for batch in links.batches():
        for group, own in batch.groupby("group")["score"]:
            ordered = np.sort(own)
            below = np.searchsorted(levels[group], ordered)
            np.add.at(counts[group], below + np.searchsorted(levels[group], ordered, "right"), 1)
    for own, level, count in zip(scores, levels, counts, strict=True):
        at = 2 * np.searchsorted(level, own) + 1
        own[:] = 1 - (np.cumsum(count)[at] - (count[at] - 1) / 2) / count.sum()
