"""One locus: each group's links as arcs, over the peaks, variants and genes."""

from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pyreg.core.errors import InputError, LimitError, first_names, require
from pyreg.core.record import PathLike, Record, source_name
from pyreg.core.thresholds import CONFIDENT_Q
from pyreg.io.cells.read import CellSource
from pyreg.io.reference.genes import read_gene_features, read_genes
from pyreg.io.reference.regions import parse_region_names
from pyreg.io.store.links import links_with_peaks, select_links
from pyreg.io.tables import TableSource
from pyreg.io.variants.read import variant_batches
from pyreg.links.genes.features import DOWNSTREAM, UPSTREAM, promoter_peaks
from pyreg.model.contigs import require_shared_contigs
from pyreg.model.intervals import Intervals
from pyreg.plot import locus_tracks as tracks
from pyreg.plot import style
from pyreg.plot.locus_tracks import View
from pyreg.plot.results import require_rows

MAX_ARCS = 200_000
MAX_GROUPS = 100

_MOST_LANES, _MOST_NAMED_VARIANTS = 6, 12


@style.styled
def locus(
    links: TableSource,
    *,
    region: str | None = None,
    gene: str | None = None,
    flank: int = 100_000,
    genes: TableSource | None = None,
    variants: TableSource | None = None,
    peaks: CellSource | None = None,
    groups: Sequence[str] | None = None,
    promoter_only: bool = False,
    max_q: float | None = None,
    q_column: str = "q",
    min_score: float = 0.0,
    output: PathLike | None = None,
) -> Figure:
    """Draw each group's links at a locus. An arc's height shows its score, its shade its q.

    Args:
        links: The result of `coaccess`, or Cicero's connections.
        region: The stretch to show, such as `chr1:100000-300000`.
        gene: A gene whose start is marked and, without `region`, shown in the middle. With neither,
            the view is on a long, strong link, a confident one if there is any.
        flank: Without `region`, the bases to show on each side.
        genes: A GTF, GFF3 or stranded BED file.
        variants: Variants in any layout that `annotate` takes.
        peaks: All peaks, as a BED file or the cells' matrix. By default, those with any link.
        groups: The groups to show, from the top. By default, all.
        promoter_only: Show only the links at the promoter of `gene`.
        max_q: Show only the links whose `q_column` is at most this. By default 0.1 if the
            links have a q; 1 takes all.
        q_column: `q`, `q_any` or `q_diff`; it also sets the shades.
        min_score: Show only the links that score above this. Negative ones hang downwards.
        output: A .png, .svg or .pdf file to write.
    """
    inputs = {"links": links, "genes": genes, "variants": variants, "peaks": peaks}
    record = style.start(inputs, output)
    require(gene is None or genes is not None, "--gene needs --genes")
    require(gene is not None or not promoter_only, "--promoter-only needs --gene")
    require(flank > 0, "flank must be above 0")
    every, peak_table = links_with_peaks(links, peaks, record)
    require_rows(every, "links", links)
    table = select_links(every, record, max_q=max_q, q_column=q_column, min_score=min_score)
    shown = _choose_groups(table["group"].cat.categories, groups)
    table = table[table["group"].isin(shown)]
    gene_table = None if genes is None else read_genes(genes, record).table
    marked = None if gene_table is None or gene is None else _find_gene(gene_table, gene, genes)
    view = _choose_view(region, marked, table if len(table) else every, flank, q_column)
    require_shared_contigs("the view", [view.chrom], source_name(links), peak_table["chrom"])

    visible = view.of(peak_table)
    table = table[table["row1"].isin(visible.index) & table["row2"].isin(visible.index)]
    if marked is not None and promoter_only:
        rows = promoter_peaks(peak_table, marked, UPSTREAM, DOWNSTREAM)["row"]
        table = table[table["row1"].isin(rows) | table["row2"].isin(rows)]
    if len(table) > MAX_ARCS:
        raise LimitError(f"{len(table):,} arcs are past the limit of {MAX_ARCS:,}; show less")

    heights = [float(np.clip(4.5 / len(shown), 0.42, 1.4))] * len(shown) + [0.2]
    if variants is not None:
        sites = _variants_in(view, variants, peak_table, record)
        heights.append(0.2 + 0.15 * (sites["lane"].max() + 1 if len(sites) else 1))
    if gene_table is not None:
        bodies = _genes_in(view, gene_table, marked, peak_table, genes, record)
        heights.append(0.3 * (bodies["lane"].max() + 1 if len(bodies) else 1))
    figure = style.new_figure(tracks.WIDTH, sum(heights) + 0.06 * len(heights) + 1.0)
    panels = list(figure.subplots(len(heights), sharex=True, height_ratios=heights))
    remaining = iter(panels)
    for group in shown:
        tracks.draw_arcs(tracks.track(next(remaining), group), table, group, q_column)
    tracks.draw_blocks(tracks.track(next(remaining), "peaks"), visible, 0, 1, style.INK)
    if variants is not None:
        tracks.draw_variants(tracks.track(next(remaining), "variants"), sites, view)
    if gene_table is not None:
        exons = view.of(read_gene_features(genes, record).query("feature == 'exon'"))
        tracks.draw_genes(tracks.track(next(remaining), "genes"), bodies, exons, view)
    if marked is not None:
        for axes in panels[: len(shown) + 1]:
            axes.axvline(marked["tss"].item(), color=style.VERMILION, lw=0.8, ls=(0, (3, 3)))
    tracks.draw_scale(panels[-1], view)
    tracks.draw_legend(figure, table, q_column, record.parameters["max_q"])
    return style.finish(figure, output, record)


def _choose_groups(known: pd.Index, groups: Sequence[str] | None) -> list[str]:
    shown = [groups] if isinstance(groups, str) else list(dict.fromkeys(groups or known))
    for group in shown:
        require(
            group in known, f"no group {group!r}; there are {', '.join(first_names(known, 20))}"
        )
    if len(shown) > MAX_GROUPS:
        raise LimitError(f"{len(shown)} groups are past the limit of {MAX_GROUPS}; choose some")
    return shown


def _find_gene(table: pd.DataFrame, gene: str, source: object) -> pd.DataFrame:
    for found in (
        table["gene"] == gene,
        table["gene_id"] == gene,
        table["gene"].str.upper() == gene.upper(),
    ):
        if found.any():
            return table[found].head(1)
    alike = ", ".join(get_close_matches(gene, table["gene"].tolist()) or first_names(table["gene"]))
    raise InputError(f"no gene {gene!r}; there are {alike}", source_name(source))


def _choose_view(
    region: str | None, gene: pd.DataFrame | None, links: pd.DataFrame, flank: int, q_column: str
) -> View:
    if region is not None:
        view = View(*parse_region_names([region], None).iloc[0])
        require(view.end > view.start, f"the region {region} has no length")
        return view
    if gene is not None:
        chrom, start, end = gene["chrom"].item(), gene["tss"].item(), gene["tss"].item()
    else:
        confident = links[q_column] <= CONFIDENT_Q
        links = links[confident] if confident.any() else links
        # By score alone, the two halves of one wide peak would win.
        span = (links["end2"] - links["start1"]).where(links["chrom1"] == links["chrom2"], 0)
        best = links.loc[(links["score"] * np.sqrt(span)).idxmax()]
        chrom, start, end = best["chrom1"], best["start1"], best["start1"] + span[best.name]
    return View(chrom, max(start - flank, 0), end + flank)


def _variants_in(
    view: View, source: TableSource, peaks: pd.DataFrame, record: Record
) -> pd.DataFrame:
    parts, contigs = [], set()
    for batch in variant_batches(source, record, contigs=peaks["chrom"].unique()):
        frame = batch.select(["chrom", "start", "end", "name"]).to_pandas()
        contigs |= set(frame["chrom"].unique())
        parts.append(view.of(frame))
    require_shared_contigs(
        source_name(source), sorted(contigs), "the table of peaks", peaks["chrom"]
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


def _genes_in(
    view: View,
    genes: pd.DataFrame,
    marked: pd.DataFrame | None,
    peaks: pd.DataFrame,
    source: object,
    record: Record,
) -> pd.DataFrame:
    require_shared_contigs(
        source_name(source), genes["chrom"], "the table of peaks", peaks["chrom"]
    )
    bodies = view.of(genes)
    bodies = bodies.assign(
        marked=bodies.index.isin([] if marked is None else marked.index),
        text=bodies["gene"].map(style.label),
        start=bodies["start"].clip(lower=view.start),
        end=bodies["end"].clip(upper=view.end),
    ).sort_values(["marked", "start"], ascending=[False, True])
    bodies["lane"] = tracks.lanes(bodies, view)
    hidden = bodies.loc[bodies["lane"] >= _MOST_LANES, "gene"]
    record.leave_out("genes", len(hidden), "no room in the figure", hidden)
    return bodies[bodies["lane"] < _MOST_LANES]
