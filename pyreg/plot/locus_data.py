"""What lies in a locus view: each group's accessibility, and its elements' genes."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pyreg.core.errors import LimitError
from pyreg.core.record import Record, source_name
from pyreg.io.store.element_pairs import pair_batches
from pyreg.io.store.network_folder import holds_networks, sample_groups
from pyreg.model.contigs import require_shared_contigs
from pyreg.model.genes import Genes
from pyreg.model.intervals import PLACE, Intervals
from pyreg.options.plots import Locus

MAX_ARCS = 200_000


class View(NamedTuple):
    chrom: str
    start: int
    end: int

    @property
    def place(self) -> Intervals:
        return Intervals.at([self.chrom], [self.start], [self.end])

    def of(self, table: pd.DataFrame) -> pd.DataFrame:
        return table[Intervals.of(table).overlaps(self.place)]


class Signal(NamedTuple):
    """By group, `chrom start end value`."""

    by_group: dict[str, pd.DataFrame]
    measure: str
    has_peaks: bool


class Ties(NamedTuple):
    """By group, `start end tss probability`; all elements in view; and what the arcs are."""

    by_group: dict[str, pd.DataFrame]
    elements: pd.DataFrame
    caption: str


def require_few_arcs(arcs: int) -> None:
    if arcs > MAX_ARCS:
        raise LimitError(f"{arcs:,} arcs or more are past the limit of {MAX_ARCS:,}; show less")


def signal_in(view: View, options: Locus, record: Record) -> Signal | None:
    if options.cells is None and options.samples is None:
        return None
    from pyreg.networks import accessibility  # slow to import

    if options.cells is None:
        tracks = accessibility.of_samples(options.samples, record, view.place)
    else:
        tracks = accessibility.of_cells(options.cells, options, record, view.place)
    by_group, none = {}, np.zeros(0, np.int64)
    for group in tracks.groups:
        _, start, end, value = next(tracks.steps(group), ("", none, none, none))
        steps = pd.DataFrame({"chrom": view.chrom, "start": start, "end": end, "value": value})
        by_group[group] = view.of(steps)
    return Signal(by_group, tracks.measure, tracks.has_peaks)


def ties_in(view: View, genes: Genes, marked: Genes | None, options: Locus, record: Record) -> Ties:
    """Each element in view, bar promoters, with its likeliest gene there or with `marked`."""
    parts, contigs, units = [], [], []
    for rows in pair_batches(options.elements, record):
        contigs += list(rows["chrom"].unique())
        units += list(rows["group"].unique())
        rows = view.of(rows[(rows["end"] > view.start) & (rows["start"] < view.end)])
        parts.append(rows.astype(dict.fromkeys(["chrom", "gene", "group"], object)))
    require_shared_contigs("the view", [view.chrom], source_name(options.elements), contigs)
    if holds_networks(options.elements):
        group_of = sample_groups(options.elements, record)
    else:
        group_of = pd.Series({unit: unit or "elements" for unit in units})
    rows = pd.concat(parts)
    elements = rows[PLACE].drop_duplicates()
    gene = genes.find(rows["gene"])
    lacking, remedy = rows["gene"][gene < 0], "Give the `genes` that the elements were found with."
    reason = "a gene that `genes` lacks"
    record.leave_out("pairs in view", len(lacking), reason, lacking, of=len(rows), remedy=remedy)
    wanted = gene >= 0 if marked is None else gene == genes.find(marked.names)[0]
    rows = rows[wanted].assign(tss=genes.tss[gene[wanted]])
    rows = rows[rows["tss"].between(view.start, view.end) & (rows["probability"] < 1)]
    by_group = {}
    for group, samples in group_of.groupby(group_of, sort=False):
        own = _averaged(rows[rows["group"].isin(samples.index)], len(samples))
        own = own[own["probability"] >= options.min_probability].sort_values("probability")
        by_group[str(group)] = own.drop_duplicates(["start", "end"], keep="last")
    require_few_arcs(sum(map(len, by_group.values())))
    target = "its likeliest gene in view" if marked is None else marked.names[0]
    caption = f"element → {target}, probability ≥ {options.min_probability:g}"
    return Ties(by_group, elements, caption)


def _averaged(rows: pd.DataFrame, samples: int) -> pd.DataFrame:
    """Replicates' overlapping elements are one, and a replicate without the pair counts as 0."""
    if samples == 1 or rows.empty:
        return rows
    places = Intervals.at(np.zeros(len(rows)), rows["start"], rows["end"])
    merged = places.merged()
    at = np.searchsorted(merged.start, places.start, side="right") - 1
    rows = rows.assign(start=merged.start[at], end=merged.end[at])
    keys = ["start", "end", "gene", "tss"]
    best = rows.groupby([*keys, "group"])["probability"].max()
    return (best.groupby(keys).sum() / samples).reset_index()
