"""One locus: each group's accessibility and arcs, over the peaks, variants and genes."""

from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pyreg.command import command
from pyreg.core.errors import InputError, LimitError, require
from pyreg.core.record import Record, source_name
from pyreg.core.thresholds import CONFIDENT_Q
from pyreg.io.cells.read import read_peak_set
from pyreg.io.links.near import read_links_near
from pyreg.io.links.read import on_all_peaks, read_links
from pyreg.io.reference.genes import read_gene_features, read_genes
from pyreg.io.reference.regions import parse_region_names
from pyreg.io.variants.read import variant_batches
from pyreg.model.contigs import match_contigs, require_shared_contigs
from pyreg.model.genes import Genes
from pyreg.model.intervals import PLACE, Intervals
from pyreg.model.links import Links
from pyreg.options.plots import Locus
from pyreg.plot import locus_tracks as tracks
from pyreg.plot import style
from pyreg.plot.locus_data import Signal, Ties, View, require_few_arcs, signal_in, ties_in
from pyreg.plot.results import chosen_groups, unknown

MAX_GROUPS = 100

_MOST_LANES, _MOST_NAMED_VARIANTS = 6, 12
_NAMED_PIP = 0.1
_PEAKS = "the table of peaks"


@command(Locus)
@style.styled
def locus(options: Locus, record: Record) -> Figure:
    genes = None if options.genes is None else read_genes(options.genes, record)
    marked = None if genes is None or options.gene is None else _find_gene(genes, options)
    view, links, peaks = _given_view(options, marked), None, None
    if options.links is not None:
        view, links = _links_in(view, genes, marked, options, record)
        peaks = links.peaks
    elif options.peaks is not None:
        peaks = read_peak_set(options.peaks, record)
    assert view is not None
    if genes is not None:
        other = ("the view", [view.chrom]) if peaks is None else (_PEAKS, peaks.contigs)
        require_shared_contigs(source_name(options.genes), genes.bodies.contigs, *other)
    signal, ties = signal_in(view, options, record), None
    if genes is not None and options.elements is not None:
        ties = ties_in(view, genes, marked, options, record)

    above = [*(signal.by_group if signal else ()), *(ties.by_group if ties else ())]
    below = [] if links is None else list(links.groups)
    shown = chosen_groups(options.groups, [*above, *below])
    _require_few(shown)
    above, below = ([group for group in shown if group in part] for part in (above, below))
    height = float(np.clip(3.4 / (len(above) + len(below)), 0.12, 0.6))
    rows = tracks.signal_rows(above, signal, ties, view, height)
    if links is not None and below:
        max_q = record.parameters["max_q"]
        rows += tracks.link_rows(below, _arcs(links), options.q_column, max_q, height)
    if peaks is not None:
        rows.append(tracks.peak_row(view.of(peaks.frame())))
    marked_rows = len(rows)
    if options.variants is not None:
        peaks = _open_places(view, signal, ties) if peaks is None else peaks
        contigs = peaks.contigs if genes is None else genes.bodies.contigs
        sites = _variants_in(view, options, peaks, contigs, record)
        rows.append(tracks.variant_row(sites, view))
    if genes is not None:
        exons = view.of(read_gene_features(options.genes, record).query("feature == 'exon'"))
        rows.append(tracks.gene_row(_genes_in(view, genes, marked, record), exons, view))
    figure = tracks.stacked(rows, view)
    if marked is not None:
        for axes in figure.axes[:marked_rows]:
            axes.axvline(marked.tss[0], color=style.VERMILION, lw=0.5, ls=(0, (4, 4)), zorder=0.5)
    return style.finish(figure, options, record)


def _links_in(
    view: View | None, genes: Genes | None, marked: Genes | None, options: Locus, record: Record
) -> tuple[View, Links]:
    """The view, which is chosen here if none was given, and the links to draw in it."""
    if view is None:
        every = read_links(options.links, record)
    else:
        # Other files are checked against the links' contigs, which take a longer search.
        is_alone = options.variants is None and (
            genes is None or match_contigs(view.place.chrom, genes.bodies.contigs).notna().all()
        )
        every = read_links_near(options.links, view.place, record, every_contig=not is_alone)
    if every.peaks.contigs.empty:
        raise InputError("there are no links to draw", every.name)
    every = on_all_peaks(every, options.peaks, record)
    peaks = every.peaks
    shown = [group for group in every.groups if group in (options.groups or [group])]
    _require_few(shown)
    shown = shown or list(every.groups)  # a wrong name is refused with all the tracks' names

    def selected(links: Links, counts: Record | None) -> Links:
        return links.select(
            counts, q_column=options.q_column, max_q=options.max_q, min_score=options.min_score
        ).of_groups(shown)

    # What is left out is counted over all the links that had a say in the figure.
    counts = None if view is None else record
    view = view or _best_view([selected(every, record), every], options)
    require_shared_contigs("the view", [view.chrom], every.name, peaks.contigs)
    links = selected(replace(every.among(peaks.overlaps(view.place)), name="the view"), counts)
    if marked is not None and options.promoter_only:
        rows = marked.promoter_pairs(peaks)[0]
        links = links.where(lambda batch: batch["row1"].isin(rows) | batch["row2"].isin(rows))
    return view, links


def _require_few(groups: list[str]) -> None:
    if len(groups) > MAX_GROUPS:
        raise LimitError(f"{len(groups)} groups are past the limit of {MAX_GROUPS}; choose some")


def _open_places(view: View, signal: Signal | None, ties: Ties | None) -> Intervals:
    """What stands for the peaks where none are given."""
    parts = [] if ties is None else [ties.elements]
    parts += signal.by_group.values() if signal and signal.has_peaks else []
    return Intervals.of(pd.concat(parts)) if parts else view.place[:0]


def _find_gene(genes: Genes, options: Locus) -> Genes:
    gene = str(options.gene)
    if (row := genes.find([gene])) >= 0:
        return genes[row]
    raise InputError(unknown("gene", gene, genes.names), source_name(options.genes))


def _given_view(options: Locus, gene: Genes | None) -> View | None:
    if options.region is not None:
        view = View(*parse_region_names([options.region], None).iloc[0])
        require(view.end > view.start, f"the region {options.region} has no length")
        return view
    if gene is None:
        return None
    return View(
        gene.bodies.chrom[0], max(gene.tss[0] - options.flank, 0), gene.tss[0] + options.flank
    )


def _best_view(choices: list[Links], options: Locus) -> View:
    """Around a long, strong link of the first choice that has any: a confident one, if it can."""
    for links in choices:
        peaks, best = links.peaks, []
        for batch in filter(len, links.batches()):
            confident = batch[options.q_column] <= CONFIDENT_Q
            batch = batch[confident] if confident.any() else batch
            left, right = batch["row1"].to_numpy(), batch["row2"].to_numpy()
            span = (peaks.end[right] - peaks.start[left]) * (
                peaks.contig[left] == peaks.contig[right]
            )
            # By score alone, the two halves of one wide peak would win.
            merit = batch["score"].to_numpy() * np.sqrt(span)
            at = merit.argmax()
            best.append((confident.any(), merit[at], left[at], span[at]))
        if best:
            *_, row, length = max(best, key=lambda found: found[:2])
            start = peaks.start[row]
            return View(
                peaks.chrom[row], max(start - options.flank, 0), start + length + options.flank
            )
    raise InputError("there are no links to draw", links.name)


def _arcs(links: Links) -> pd.DataFrame:
    batches, arcs = [], 0
    for batch in links.batches():
        batches.append(batch)
        require_few_arcs(arcs := arcs + len(batch))
    return links.named(pd.concat(batches))


def _variants_in(
    view: View, options: Locus, peaks: Intervals, contigs: pd.Index, record: Record
) -> pd.DataFrame:
    source, parts, own = options.variants, [], set()
    contigs = contigs.union([view.chrom])
    for batch in variant_batches(
        source, record, contigs=contigs, variant_columns=options.variant_columns
    ):
        wanted = [name for name in (*PLACE, "name", "pip") if name in batch.column_names]
        frame = batch.select(wanted).to_pandas()
        own |= set(frame["chrom"].unique())
        parts.append(view.of(frame))
    require_shared_contigs(source_name(source), sorted(own), "the other tracks", contigs)
    sites = (
        pd.concat(parts).drop_duplicates(["start", "name"]).sort_values("start", ignore_index=True)
    )
    sites["in_peak"] = Intervals.of(sites).overlaps(peaks)
    # Among many variants, only the likeliest or those in peaks are named; among more, none.
    named = sites["in_peak"]
    if "pip" in sites:
        named = (sites["pip"] >= _NAMED_PIP) & (sites["pip"].rank(ascending=False) <= 5)
    named = named | (len(sites) <= _MOST_NAMED_VARIANTS)
    named &= named.sum() <= _MOST_NAMED_VARIANTS
    sites["text"] = sites["name"].map(style.label).where(named, "")
    sites["lane"] = tracks.lanes(sites[named], view).reindex(sites.index, fill_value=0)
    return sites


def _genes_in(view: View, genes: Genes, marked: Genes | None, record: Record) -> pd.DataFrame:
    bodies = view.of(genes.table)
    bodies = bodies.assign(
        marked=bodies["gene"].isin([] if marked is None else marked.names),
        text=bodies["gene"].map(style.label),
        start=bodies["start"].clip(lower=view.start),
        end=bodies["end"].clip(upper=view.end),
    ).sort_values(["marked", "start"], ascending=[False, True])
    bodies["lane"] = tracks.lanes(bodies, view)
    hidden = bodies.loc[bodies["lane"] >= _MOST_LANES, "gene"]
    record.leave_out("genes", len(hidden), "no room in the figure", hidden)
    return bodies[bodies["lane"] < _MOST_LANES]
