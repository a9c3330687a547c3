"""Motif logos over the two alleles of the variants that change their sites."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import PathPatch
from matplotlib.textpath import TextPath
from matplotlib.transforms import Bbox, BboxTransform
from scipy.special import entr

from pyreg.annotation.effects import strongest_first
from pyreg.command import command
from pyreg.core.errors import InputError
from pyreg.core.record import Record
from pyreg.io.reference.motifs import Motifs, load_motifs
from pyreg.io.store.result import OpenResult
from pyreg.io.tables import Column
from pyreg.options.plots import Logos
from pyreg.plot import style
from pyreg.plot.results import numbers, require_rows, texts
from pyreg.plot.variant_graph import choose

_COLUMNS = [
    *texts("query", "motif", "TF", "effect", "ref", "alt", "strand", "ref_site", "alt_site"),
    *numbers("ref_score", "alt_score"),
    Column("motif_index", "integer"),
    *(
        Column(name, "number", required=False, blank_ok=True)
        for name in (
            "pip",
            "ref_probability",
            "alt_probability",
            "probability_change",
            "enrichment",
        )
    ),
]
_BASE_COLOURS = {"A": style.GREEN, "C": style.BLUE, "G": style.ORANGE, "T": style.VERMILION}
_ALLELE_LEVELS = {"ref": -0.35, "alt": -0.8}


@command(Logos)
@style.styled
def logos(options: Logos, record: Record) -> Figure:
    library = load_motifs(options.motifs, record)
    rows = OpenResult(options.effects).table("effects", _COLUMNS, record)
    rows = choose(rows, "query", options.queries, options.effects)
    require_rows(rows, "changed sites", options.effects)
    if "probability_change" in rows:
        rows = strongest_first(rows)
    site = ["query", "motif_index", "alt_site"]
    shown = rows.drop_duplicates(site)
    shown = shown.iloc[np.argsort(shown.groupby("query").cumcount(), kind="stable")[: options.top]]
    tfs = rows.merge(shown[site]).groupby(site)["TF"].agg(", ".join)
    rows = shown.drop(columns="TF").join(tfs, on=site)

    panels = [options.ax]
    if options.ax is None:
        columns = min(len(rows), 2)
        lines = -(-len(rows) // columns)
        figure = style.new_figure(style.COLUMN * columns, 1.9 * lines)
        figure.set_layout_engine("constrained", hspace=0.12, wspace=0.06)
        panels = [figure.add_subplot(lines, columns, place + 1) for place in range(len(rows))]
    for ax, row in zip(panels, rows.itertuples(), strict=False):
        axes = style.panel(ax)
        _draw_logo(axes, _matrix(library, row))
        _draw_alleles(axes, row)
        query, tfs, effect = (style.label(text, 22) for text in (row.query, row.TF, row.effect))
        change = f"{style.label(row.ref, 9)} > {style.label(row.alt, 9)}"
        pip = f", PIP {row.pip:.2g}" if getattr(row, "pip", np.nan) >= 0 else ""
        axes.set_title(f"{query} ({change}){pip}\n{tfs} site {effect}", loc="left", size=style.FONT)
        motif = f"{style.label(row.motif, 44)}, {row.strand[:1]} strand"
        axes.set_xlabel(motif, size=style.SMALL, color=style.GREY)
    return style.finish(axes, options, record)


def _matrix(library: Motifs, row: Any) -> np.ndarray:
    if not 0 <= row.motif_index < len(library) or library.names[row.motif_index] != row.motif:
        cause = f"motif {row.motif_index} is not {row.motif!r}; give the library that annotate used"
        raise InputError(cause, library.origin)
    matrix = library.probabilities[row.motif_index]
    return matrix / matrix.sum(axis=1, keepdims=True)


def _draw_logo(axes: Axes, probabilities: np.ndarray) -> None:
    font = FontProperties(family="DejaVu Sans", weight="bold")
    glyphs = {base: TextPath((0, 0), base, prop=font) for base in _BASE_COLOURS}
    information = 2 - entr(probabilities).sum(axis=1) / np.log(2)
    for position, heights in enumerate(probabilities * information[:, None]):
        bottom = 0.0
        for height, base in sorted(zip(heights, _BASE_COLOURS, strict=True)):
            box = Bbox.from_bounds(position - 0.46, bottom, 0.92, height)
            shape = glyphs[base].transformed(BboxTransform(glyphs[base].get_extents(), box))
            axes.add_artist(PathPatch(shape, color=_BASE_COLOURS[base], lw=0))
            bottom += height
    axes.set(xlim=(-0.6, len(probabilities) - 0.4), ylim=(-1.05, 2), xticks=[])
    axes.set_yticks([*_ALLELE_LEVELS.values(), 0, 1, 2], [*_ALLELE_LEVELS, "0", "1", "2 bits"])
    axes.tick_params(length=0)
    axes.spines["left"].set_bounds(0, 2)
    axes.spines["bottom"].set_visible(False)


def _draw_alleles(axes: Axes, row: Any) -> None:
    size = style.fitting(style.inches(axes)[0] / len(row.ref_site))
    for position, bases in enumerate(zip(row.ref_site, row.alt_site, strict=False)):
        differs = bases[0] != bases[1]
        if differs:
            axes.axvspan(position - 0.5, position + 0.5, color="#E8E8E8", lw=0, zorder=0)
        for base, y in zip(bases, _ALLELE_LEVELS.values(), strict=True):
            colour = _BASE_COLOURS.get(base, style.INK) if differs else style.GREY
            weight = "bold" if differs else "normal"
            axes.text(position, y, base, color=colour, weight=weight, size=size, **style.CENTRED)
    beside = axes.get_yaxis_transform()
    for allele, y in _ALLELE_LEVELS.items():
        bound = getattr(row, f"{allele}_probability", None)
        text = f"score {getattr(row, f'{allele}_score'):.1f}" if bound is None else f"P {bound:.3f}"
        axes.text(1.01, y, text, transform=beside, va="center", size=style.SMALL)
