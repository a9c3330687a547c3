"""Figures of `architecture`: the TF x gene heat map, and the tiers of TFs."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch
from scipy import sparse

from pyreg.command import command
from pyreg.core.errors import no_match
from pyreg.core.record import Record, source_name
from pyreg.io.store.networks import load_network
from pyreg.io.store.result import OpenResult
from pyreg.networks.analyse.architecture import TIERS
from pyreg.options.plots import Modules, Tiers
from pyreg.plot import style
from pyreg.plot.results import numbers, require_rows, texts

_MOST_COLUMNS = 800
_NAME_HEIGHT = 0.105  # in inches
_TIER_COLOURS = dict(zip(TIERS, (style.ORANGE, style.SKY, style.YELLOW), strict=True))


@command(Modules)
@style.styled
def modules(options: Modules, record: Record) -> Figure:
    result = OpenResult(options.architecture)
    tfs = result.table("tfs", texts("TF") + numbers("module", "strength"), record)
    tfs = tfs[tfs["module"] > 0].reset_index(drop=True)
    genes = result.table("genes", texts("gene") + numbers("module"), record)
    edges = load_network(options.network, record, need_elements=False).edge_table()
    edges = edges[edges["Score"] > 0]
    row = pd.Index(tfs["TF"]).get_indexer(edges["TF"])
    gene = pd.Index(genes["gene"]).get_indexer(edges["TG"])
    known = (row >= 0) & (gene >= 0)
    if not known.any():
        raise no_match("TF", source_name(options.network), edges["TF"], "its modules", tfs["TF"])
    record.leave_out("edges", int((~known).sum()), "not in the architecture")

    # Neighbouring genes are averaged, as a figure has fewer pixels than a genome has genes.
    columns = min(len(genes), _MOST_COLUMNS)
    column = np.arange(len(genes)) * columns // len(genes)
    scores = edges["Score"].to_numpy()[known]
    entries = np.log1p(scores / np.median(scores)), (row[known], column[gene[known]])
    values = sparse.coo_array(entries, shape=(len(tfs), columns)).toarray() / np.bincount(column)

    axes = style.panel(options.ax, style.PAGE, float(np.clip(1 + 0.12 * len(tfs), 2.2, 5.6)))
    top, extent = np.quantile(values[values > 0], 0.99), (0, len(genes), len(tfs), 0)
    image = axes.imshow(values, cmap="Blues", aspect="auto", vmax=top, extent=extent)
    axes.spines[:].set_visible(True)
    axes.set_yticks(*_mark_modules(tfs["module"], axes.axhline))
    axes.set_xticks(*_mark_modules(genes["module"], axes.axvline))
    axes.set_xlabel(f"{len(genes):,} target genes, by module")
    axes.set_ylabel(f"{len(tfs):,} TFs, by module")
    named = _spaced(tfs["strength"], len(tfs) * _NAME_HEIGHT / style.inches(axes)[1])
    labels = list(map(style.label, tfs["TF"][named]))
    names = axes.secondary_yaxis("right")
    names.set_yticks(named + 0.5, labels, size=style.SMALL)
    gap = style.text_width(labels) + 0.1
    style.colour_bar(axes, image, "ln(1 + score / median)", gap, extend="max")
    return style.finish(axes, options, record)


def _mark_modules(module: pd.Series, draw_line: Any) -> tuple[np.ndarray, list[str]]:
    """Draw the borders, and return the middles and names of the modules that have room for one."""
    sizes = module.value_counts(sort=False)
    ends = sizes.cumsum()
    for end in ends.iloc[:-1]:
        draw_line(end, color=style.VERMILION, lw=0.5)
    wide = sizes >= len(module) / 50
    return (ends - sizes / 2)[wide].to_numpy(), [f"{number:.0f}" for number in sizes.index[wide]]


def _spaced(strength: pd.Series, gap: float) -> np.ndarray:
    """The strongest rows that lie at least `gap` apart."""
    chosen: list[int] = []
    for row in strength.sort_values(ascending=False).index:
        if all(abs(row - other) >= gap for other in chosen):
            chosen.append(row)
    return np.sort(chosen)


@command(Tiers)
@style.styled
def tiers(options: Tiers, record: Record) -> Figure:
    result = OpenResult(options.architecture)
    tfs = result.table("tfs", texts("TF", "tier") + numbers("u", "v"), record)
    tfs = tfs[tfs["tier"].isin(TIERS)]
    require_rows(tfs, "TFs with a tier", options.architecture)
    dense = result.table("dense", texts("TF", "TG") + numbers("Score"), record)
    ranked = tfs.loc[(tfs["u"] + tfs["v"]).sort_values(ascending=False).index]
    shown = ranked.groupby("tier").head(options.top)
    widest = shown["tier"].value_counts().max()

    across = widest * (style.text_width(style.label(tf, 11) for tf in shown["TF"]) + 0.1)
    axes = style.panel(options.ax, max(style.COLUMN, 0.85 + across), 3.2)
    nodes, titles = {}, []
    for level, tier in enumerate(TIERS):
        names, total = shown.loc[shown["tier"] == tier, "TF"], (tfs["tier"] == tier).sum()
        count = total if len(names) == total else f"{len(names)} of {total}"
        titles.append(f"{tier}\n({count})")
        box = {"boxstyle": "round,pad=0.35", "fc": _TIER_COLOURS[tier], "ec": style.INK, "lw": 0.5}
        for place, name in enumerate(names):
            x, text = (place + 0.5) / len(names), style.label(name, 11)
            nodes[name] = axes.text(x, -level, text, size=style.SMALL, bbox=box, **style.CENTRED)
    dense = dense[dense["TF"].isin(nodes) & dense["TG"].isin(nodes) & (dense["TF"] != dense["TG"])]
    dense = dense.sort_values("Score", ascending=False, ignore_index=True)
    is_first = ~dense["TF"].duplicated() | ~dense["TG"].duplicated()
    strongest = (dense.index < options.edges) | is_first
    for tf, target, score in dense[strongest][::-1].itertuples(index=False):
        _draw_arrow(axes, nodes[tf], nodes[target], score / dense["Score"].max())
    axes.set_yticks(-np.arange(len(TIERS)), titles)
    axes.set(xlim=(0, 1), ylim=(-2.35, 0.35), xticks=[])
    caption = f"{strongest.sum()} of the {len(dense):,} edges among them; darker is stronger"
    axes.set_xlabel(caption, color=style.GREY)
    axes.tick_params(left=False)
    axes.spines[:].set_visible(False)
    if options.ax is not None:
        style.scale_text(axes, across, 1)
    return style.finish(axes, options, record)


def _draw_arrow(axes: Axes, source: Any, target: Any, weight: float) -> None:
    (x1, y1), (x2, y2) = source.get_position(), target.get_position()
    # Within a tier an arrow bows, by about the same height whatever its length.
    bow = -min(0.06 / abs(x2 - x1), 0.6) if y1 == y2 else 0
    lift = 0.09 * np.sign(x2 - x1 if y1 == y2 else y1 - y2)
    arrow = FancyArrowPatch(
        (x1, y1 + lift if y1 == y2 else y1 - lift),
        (x2, y2 + lift),
        arrowstyle="-|>",
        connectionstyle=f"arc3,rad={bow}",
        mutation_scale=6,
        shrinkA=0,
        shrinkB=0,
        color=style.BLUE if y1 == y2 else style.INK,
        lw=0.3 + 0.7 * weight,
        alpha=0.15 + 0.55 * weight,
    )
    axes.add_patch(arrow)
