"""One locus: each group's links as arcs, over the peaks, variants and genes."""

from dataclasses import replace
from difflib import get_close_matches

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pyreg.command import command
from pyreg.core.errors import InputError, LimitError, first_names, require
from pyreg.core.record import Record, source_name
from pyreg.core.thresholds import CONFIDENT_Q
from pyreg.io.links.near import read_links_near
from pyreg.io.links.read import on_all_peaks, read_links
from pyreg.io.reference.genes import read_gene_features, read_genes
from pyreg.io.reference.regions import parse_region_names
from pyreg.io.tables import TableSource
from pyreg.io.variants.read import variant_batches
from pyreg.model.contigs import match_contigs, require_shared_contigs
from pyreg.model.genes import Genes
from pyreg.model.intervals import Intervals
from pyreg.model.links import Links
from pyreg.options.plots import Locus
from pyreg.plot import locus_tracks as tracks
from pyreg.plot import style
from pyreg.plot.locus_tracks import View

MAX_ARCS = 200_000
MAX_GROUPS = 100

_MOST_LANES, _MOST_NAMED_VARIANTS = 6, 12


@command(Locus)
@style.styled
def locus(options: Locus, record: Record) -> Figure:
    genes = None if options.genes is None else read_genes(options.genes, record)
    marked = None if genes is None or options.gene is None else _find_gene(genes, options)
    view = _given_view(options, marked)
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
    peaks, shown = every.peaks, list(dict.fromkeys(options.groups or every.groups))
    if len(shown) > MAX_GROUPS:
        raise LimitError(f"{len(shown)} groups are past the limit of {MAX_GROUPS}; choose some")

    def selected(links: Links, counts: Record | None) -> Links:
        return links.select(
            counts, q_column=options.q_column, max_q=options.max_q, min_score=options.min_score
        ).of_groups(shown)

    # What is left out is counted over all the links that had a say in the figure.
    counts = None if view is None else record
    view = view or _best_view([selected(every, record), every], options)
    require_shared_contigs("the view", [view.chrom], every.name, peaks.contigs)
    visible = peaks.overlaps(view.place)
    links = selected(replace(every.among(visible), name="the view"), counts)
    if marked is not None and options.promoter_only:
        rows = marked.promoter_pairs(peaks)[0]
        links = links.where(lambda batch: batch["row1"].isin(rows) | batch["row2"].isin(rows))
    table = _arcs(links)

    heights = [float(np.clip(4.5 / len(shown), 0.42, 1.4))] * len(shown) + [0.2]
    if options.variants is not None:
        sites = _variants_in(view, options.variants, peaks, record)
        heights.append(0.2 + 0.15 * (sites["lane"].max() + 1 if len(sites) else 1))
    if genes is not None:
        require_shared_contigs(
            source_name(options.genes), genes.bodies.contigs, "the table of peaks", peaks.contigs
        )
        bodies = _genes_in(view, genes, marked, record)
        heights.append(0.3 * (bodies["lane"].max() + 1 if len(bodies) else 1))
    figure = style.new_figure(tracks.WIDTH, sum(heights) + 0.06 * len(heights) + 1.0)
    panels = list(figure.subplots(len(heights), sharex=True, height_ratios=heights))
    remaining = iter(panels)
    for group in shown:
        tracks.draw_arcs(tracks.track(next(remaining), group), table, group, options.q_column)
    blocks = peaks[visible].frame()
    tracks.draw_blocks(tracks.track(next(remaining), "peaks"), blocks, 0, 1, style.INK)
    if options.variants is not None:
        tracks.draw_variants(tracks.track(next(remaining), "variants"), sites, view)
    if genes is not None:
        exons = view.of(read_gene_features(options.genes, record).query("feature == 'exon'"))
        tracks.draw_genes(tracks.track(next(remaining), "genes"), bodies, exons, view)
    if marked is not None:
        for axes in panels[: len(shown) + 1]:
            axes.axvline(marked.tss[0], color=style.VERMILION, lw=0.8, ls=(0, (3, 3)))
    tracks.draw_scale(panels[-1], view)
    tracks.draw_legend(figure, table, options.q_column, record.parameters["max_q"])
    return style.finish(figure, options.output, record)


def _find_gene(genes: Genes, options: Locus) -> Genes:
    gene = str(options.gene)
    if (row := genes.find([gene])) >= 0:
        return genes[row]
    alike = ", ".join(get_close_matches(gene, genes.names.tolist()) or first_names(genes.names))
    raise InputError(f"no gene {gene!r}; there are {alike}", source_name(options.genes))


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
        if (arcs := arcs + len(batch)) > MAX_ARCS:
            raise LimitError(f"{arcs:,} arcs or more are past the limit of {MAX_ARCS:,}; show less")
    return links.named(pd.concat(batches))


def _variants_in(view: View, source: TableSource, peaks: Intervals, record: Record) -> pd.DataFrame:
    parts, contigs = [], set()
    for batch in variant_batches(source, record, contigs=peaks.contigs):
        frame = batch.select(["chrom", "start", "end", "name"]).to_pandas()
        contigs |= set(frame["chrom"].unique())
        parts.append(view.of(frame))
    require_shared_contigs(
        source_name(source), sorted(contigs), "the table of peaks", peaks.contigs
    )
    sites = (
        pd.concat(parts).drop_duplicates(["start", "name"]).sort_values("start", ignore_index=True)
    )
    sites["in_peak"] = Intervals.of(sites).overlaps(peaks)
    # Among many variants, only those in peaks are named; among more, none.
    named = sites["in_peak"] | (len(sites) <= _MOST_NAMED_VARIANTS)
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
