"""Which peaks are linked to one another, and to genes."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pyreg import plot
from pyreg.core.record import Record
from pyreg.core.thresholds import CONFIDENT_Q
from pyreg.io.links.read import read_links
from pyreg.io.reference.genes import read_genes
from pyreg.io.store.result import Result
from pyreg.model.genes import Genes
from pyreg.model.intervals import Intervals
from pyreg.model.links import Links
from pyreg.pipeline.report.blocks import ROWS_TO_READ, Fold, Listing, Locus, Picture, Section, Table
from pyreg.pipeline.report.results import Results, Shown
from pyreg.pipeline.report.rows import (
    in_kilobases,
    renamed,
    top,
)
from pyreg.pipeline.report.words import PASSES, count, names, say

_FLANK = 25_000
_COLUMNS = ["gene", "distance", "peak1", "peak2", "apart", "group", "score", "q", "q_diff"]


def links(results: Results) -> Section:
    section = Section("links", "Which peaks are linked?")
    for each in results.of("coaccess"):
        source = results.reference("genes")
        _add_links(section, each, None if source is None else read_genes(source, Record("report")))
    for each in results.of("link-genes"):
        _add_pairs(section, each)
    for each in results.of("compare"):
        _add_comparison(section, each, is_alone=not results.of("coaccess"))
    if results.of("elements"):
        text = "Look up a gene to see the elements that are likely to regulate it."
        section.answers.append(say(text))
    return section


def _add_links(section: Section, result: Shown, genes: Genes | None) -> None:
    passing = result.checks.get(f"links_at_q_{CONFIDENT_Q}", {}).values()
    none = say("No two peaks open together beyond chance ({}); that takes many cells.", PASSES)
    if set(passing) - {None} == {0}:  # known without reading them
        section.answers.append(none)
        return
    if isinstance(result.source, Result):
        text = "Over all groups, {} pass ({}). For their table, give what coaccess returned."
        section.answers.append(say(text, count(sum(filter(None, passing)), "link"), PASSES))
        return
    every = read_links(result.source, result.notes())
    chosen = every.select().resolved() if "q" in every.q_columns else every.resolved()
    nearest, pairs = _nearest(every.peaks, genes), 0
    for batch in chosen.batches():
        pairs += len(batch[["row1", "row2"]].drop_duplicates())
    if not pairs:
        section.answers.append(none)
        return
    best = top(_rows(chosen, nearest), ["q", "-score"], ROWS_TO_READ, ["peak1", "peak2"])
    near = (
        say(", led by those near {}", found)
        if (found := names(filter(None, best["gene"]), 3))
        else ""
    )
    if "q" in every.q_columns:
        text = say("{} of peaks open together ({}){}.", count(pairs, "pair"), PASSES, near)
    else:
        text = say(
            "{} of peaks have a score{}. Without a q, they may be noise.",
            count(pairs, "pair"),
            near,
        )
    section.answers.append(text)
    note = (
        "A link joins two peaks that open in the same cells, and does not prove contact. Each pair "
        "stands once, with its surest group. "
    )
    note += (
        "Its gene starts nearest to either peak."
        if genes
        else "Give the report genes to name theirs."
    )
    section.blocks.append(Table("The strongest links", best[_COLUMNS], note, is_open=True))
    if genes:
        section.listings.append(Listing({"gene": "Links near it"}, _rows(chosen, nearest), "score"))
    first = best.iloc[0]
    ends = every.peaks[np.isin(every.peaks.names, [first["peak1"], first["peak2"]])]
    region = f"{ends.chrom[0]}:{max(ends.start.min() - _FLANK, 0)}-{ends.end.max() + _FLANK}"
    reason = say(
        "Chosen for the link with the least q and then the highest score: {} kb long, in {}.",
        first["apart"],
        first["group"],
    )
    label = f"The strongest link{', near ' * bool(first['gene'])}{first['gene']}"
    section.loci.append(Locus(label, reason, {"links": every, "region": region}, first["group"]))


def _nearest(peaks: Intervals, genes: Genes | None) -> tuple[np.ndarray, np.ndarray]:
    """For each peak, the gene that starts nearest on its contig, and how far away in kb."""
    if not genes:
        return np.full(len(peaks), "", object), np.full(len(peaks), np.nan)
    own, others = peaks.offsets(genes.bodies)
    places = pd.DataFrame({"at": own + peaks.centres, "contig": own}).sort_values("at")
    starts = pd.DataFrame({"start": others + genes.tss, "contig": others, "gene": genes.names})
    found = pd.merge_asof(
        places,
        starts.sort_values("start"),
        left_on="at",
        right_on="start",
        by="contig",
        direction="nearest",
    )
    found = found.set_axis(places.index).sort_index()
    return found["gene"].to_numpy(object, na_value=""), (
        found["start"] - found["at"]
    ).abs().to_numpy() / 1000


def _rows(links: Links, nearest: tuple[np.ndarray, np.ndarray]) -> Iterator[pa.Table]:
    distance, centres = nearest[1], links.peaks.centres
    texts = nearest[0], links.peaks.names, links.groups
    genes, peaks, groups = (pa.array(np.asarray(each, object), pa.large_string()) for each in texts)
    for batch in filter(len, links.batches()):
        left, right = batch["row1"].to_numpy(), batch["row2"].to_numpy()
        nearer = np.where(distance[right] < distance[left], right, left)
        rows = {"gene": genes.take(nearer), "peak1": peaks.take(left), "peak2": peaks.take(right)}
        rows["group"] = groups.take(batch["group"].to_numpy())
        numbers = {name: batch[name].to_numpy(float) for name in ("score", "q", "q_diff")}
        numbers["distance"] = distance[nearer].round(1)
        numbers["apart"] = (np.abs(centres[right] - centres[left]) / 1000).round(1)
        rows |= {name: pa.array(each, from_pandas=True) for name, each in numbers.items()}
        yield pa.table(rows).select(_COLUMNS)


def _pairs(result: Shown) -> Iterator[pa.Table]:
    for batch in result.batches("", "gene peak group", "distance correlation q z"):
        yield renamed(in_kilobases(batch.filter(pc.field("q") <= CONFIDENT_Q)), peak="element")


def _add_pairs(section: Section, result: Shown) -> None:
    best = top(_pairs(result), ["q", "-z"], ROWS_TO_READ, ["gene", "element"]).drop(columns="z")
    if best.empty:
        section.answers.append(
            say("No peak follows a gene's expression beyond chance ({}).", PASSES)
        )
        return
    text = "Peaks follow a gene's expression over the cells ({}), most surely those of {}."
    section.answers.append(say(text, PASSES, names(best["gene"], 3)))
    note = (
        "Each pair stands once, with its surest test: in one group, within all groups, or across "
        "them. Those across are the weakest sign of a cause."
    )
    section.blocks.append(Table("The surest links of peaks to genes", best, note, is_open=True))
    rows = (batch.drop_columns("z") for batch in _pairs(result))
    section.listings.append(
        Listing({"gene": "Peaks that follow its expression"}, rows, "correlation")
    )


def _add_comparison(section: Section, comparison: Shown, is_alone: bool) -> None:
    groups = comparison.frame("groups", "group", "links common shared specific undecided")
    specific = groups["specific"].sum()
    text = say(
        "Of the links, {} are common to all {}, and {} specific to one.",
        groups["common"].max(),
        count(len(groups), "group"),
        specific,
    )
    if is_alone:
        section.answers.append(text)
    if groups["links"].any():
        caption = (
            "How alike the groups' links are. Common links are in all groups, shared ones in "
            "several, and specific ones in one, by test. Undecided ones may be in others too."
        )
        picture = Picture(caption, partial(plot.groups, comparison.source))
        section.picture = section.picture or picture
        section.blocks += [picture] if is_alone else [text, picture]
        if comparison.columns("features"):
            caption = "The links per peak in each kind of feature, and in how many groups they are."
            section.blocks.append(
                Fold(
                    "Links by genomic feature",
                    [Picture(caption, partial(plot.features, comparison.source))],
                )
            )
