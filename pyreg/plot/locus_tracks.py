"""The tracks of the locus view."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from pyreg.core.arrays import expand_ranges
from pyreg.core.thresholds import CONFIDENT_Q
from pyreg.plot import style
from pyreg.plot.locus_data import Signal, Ties, View

# From the least to the most confident: the greatest q, the colour and the line's width.
_SHADES = [(1.0, "#99999960", 0.4), (CONFIDENT_Q, style.SKY, 0.8), (0.01, "#003F6B", 1.0)]
_SIGNAL, _TIE = "#33475B", "#D98200"
_LETTERS_ACROSS = 95
_COLUMNS_ACROSS = 1_500
_GAP, _KEY_HEIGHT = 0.04, 0.2  # in inches


class Row(NamedTuple):
    """A track, its height in inches, and the key to stand above it."""

    name: str
    height: float
    draw: Callable[[Axes], None]
    key: Sequence[Line2D] = ()


def stacked(rows: list[Row], view: View) -> Figure:
    """Laid out here, since matplotlib's engine takes seconds for many tracks."""
    names = style.labels([row.name for row in rows])
    left = max(style.text_width(names) + 0.15, 0.45)
    top = sum(row.height + _GAP + _KEY_HEIGHT * bool(row.key) for row in rows) + 0.45
    figure = Figure(size := (style.PAGE, top))
    for row, name in zip(rows, names, strict=True):
        top -= row.height + _GAP + _KEY_HEIGHT * bool(row.key)
        box: Any = np.divide((left, top, style.PAGE - left - 0.42, row.height), [*size, *size])
        axes = figure.add_axes(box, sharex=next(iter(figure.axes), None), yticks=[])
        axes.set_ylabel(name, rotation=0, ha="right", va="center")
        axes.yaxis.set_label_coords(-0.01, 0.5)
        axes.spines[:].set_visible(False)
        axes.patch.set_visible(False)
        axes.xaxis.set_visible(False)
        row.draw(axes)
        if row.key:
            tight: Any = {"borderaxespad": 0, "columnspacing": 1.2, "fontsize": style.SMALL}
            axes.legend(handles=row.key, loc=(0, 1), ncols=len(row.key), **tight)
    _draw_scale(figure.axes[-1], view)
    return figure


def _text_centres(items: pd.DataFrame, view: View) -> tuple[np.ndarray, np.ndarray]:
    """Where each label goes so as to stay in view, and half its width in bases."""
    half = (
        (items["text"].map(len).to_numpy(float) + 2) / 2 * (view.end - view.start) / _LETTERS_ACROSS
    )
    middle = (items["start"] + items["end"]).to_numpy(float) / 2
    return np.clip(middle, view.start + half, view.end - half), half


def lanes(items: pd.DataFrame, view: View) -> pd.Series:
    """For each item in turn, the first lane with room for it and its label."""
    centre, half = _text_centres(items, view)
    margin = (view.end - view.start) / _LETTERS_ACROSS
    left = np.minimum(centre - half, items["start"].to_numpy(float) - margin)
    right = np.maximum(centre + half, items["end"].to_numpy(float) + margin)
    lanes = np.zeros(len(items), dtype=int)
    for i in range(len(items)):
        taken = set(lanes[:i][(left[:i] < right[i]) & (right[:i] > left[i])])
        lanes[i] = min(set(range(len(taken) + 1)) - taken)
    return pd.Series(lanes, items.index)


def signal_rows(
    groups: list[str], signal: Signal | None, ties: Ties | None, view: View, height: float
) -> list[Row]:
    """Accessibility stands on a group's line, and the arcs to genes hang from it."""
    steps, pairs = (
        {group: part.by_group[group] for group in groups if group in part.by_group} if part else {}
        for part in (signal, ties)
    )
    most = max((own["value"].to_numpy().max(initial=0) for own in steps.values()), default=0)
    key = []
    if signal and steps:
        scale = f"0–{most:,.{max(0, 2 - int(np.log10(most)))}f}" if most else "no"
        key.append(_key(f"{scale} {signal.measure}", _SIGNAL, 4))
    if ties and pairs:
        pairs = pairs if (has_arcs := any(map(len, pairs.values()))) else {}
        text = style.label(ties.caption, 70)
        key.append(_key(f"{text}; deeper is likelier" if has_arcs else f"no {text}", _TIE, 1))

    def draw(group: str, axes: Axes) -> None:
        if group in steps:
            _draw_signal(axes, steps[group], view)
        if group in pairs:
            _draw_ties(axes, pairs[group], 0.97 * down * unit)
        axes.axhline(0, color=style.GREY, lw=0.3, clip_on=False)
        axes.set_ylim(-down * unit, up * unit)
        axes.yaxis.set_label_coords(-0.01, (down + 0.1 * up) / (down + up) if pairs else 0.3)

    unit, up, down = most or 1, 1 if steps else 0.1, 0.65 if pairs else 0.02
    rows = [
        Row(group, height * (1.4 if steps and pairs else 1), partial(draw, group))
        for group in groups
    ]
    return [row._replace(key=key) for row in rows[:1]] + rows[1:]


def _draw_signal(axes: Axes, steps: pd.DataFrame, view: View) -> None:
    """Each of a page's columns shows its highest value, so that no narrow peak is lost."""
    edges = np.linspace(view.start, view.end, _COLUMNS_ACROSS + 1)
    first = np.searchsorted(edges[1:], steps["start"], side="right")
    step, column = expand_ranges(first, np.searchsorted(edges[:-1], steps["end"]))
    heights = np.zeros(_COLUMNS_ACROSS + 2)
    np.maximum.at(heights, column + 1, steps["value"].to_numpy()[step])
    at = np.flatnonzero(np.diff(heights))
    outline = np.column_stack([edges[at].repeat(2), heights[np.add.outer(at, (0, 1)).ravel()]])
    axes.add_collection(PolyCollection([outline], color=_SIGNAL, lw=0.15), autolim=False)


def _draw_ties(axes: Axes, pairs: pd.DataFrame, scale: float) -> None:
    middle, probability = (pairs["start"] + pairs["end"]) / 2, pairs["probability"].to_numpy()
    arcs = _arcs(middle, pairs["tss"], -scale * probability)
    colours = [(_TIE, 0.4 + 0.6 * each) for each in probability]
    axes.add_collection(LineCollection(list(arcs), colors=colours, lw=0.25 + 0.5 * probability))
    starts = pairs["tss"].unique()
    axes.plot(starts, np.zeros(len(starts)), ls="", marker=6, ms=3, mew=0, color=style.VERMILION)


def _arcs(left: pd.Series, right: pd.Series, heights: np.ndarray) -> np.ndarray:
    angle, ends = np.linspace(0, np.pi, 33), np.column_stack([left, right])
    x = ends[:, :1] + np.diff(ends) * (1 - np.cos(angle)) / 2
    return np.stack([x, heights[:, None] * np.sin(angle)], axis=2)


def link_rows(
    groups: list[str], links: pd.DataFrame, q_column: str, max_q: float, height: float
) -> list[Row]:
    key = []
    if links[q_column].notna().any():
        for limit, colour, width in _SHADES[max_q <= CONFIDENT_Q :][::-1]:
            text = f"{q_column} ≤ {limit:g}" if limit < 1 else "weaker evidence"
            key.append(_key(text, colour, 1.5 * width))
    scale = (
        f"links: height is √score, up to a score of {links['score'].max():.2g}"
        if len(links)
        else "no links here" + f" with {q_column} ≤ {max_q:g}" * (max_q < 1)
    )
    key.insert(0, _key(scale, "none", 0))
    if links.empty:
        groups, height = groups if len(groups) == 1 else ["links"], 0.1
    rows = [Row(group, height, partial(_draw_links, links, group, q_column)) for group in groups]
    return [row._replace(key=key) for row in rows[:1]] + rows[1:]


def _draw_links(links: pd.DataFrame, group: str, q_column: str, axes: Axes) -> None:
    own = links[links["group"] == group]
    left, right = ((own[f"start{side}"] + own[f"end{side}"]) / 2 for side in "12")
    # The root keeps weak links in sight beside the large, noisy scores of a small group.
    heights = np.sign(links["score"]) * np.sqrt(links["score"].abs())
    arcs = _arcs(left, right, heights[own.index].to_numpy())
    if links[q_column].isna().all():
        axes.add_collection(LineCollection(list(arcs), colors=style.BLUE, linewidths=0.6))
    else:
        shade = sum(own[q_column].to_numpy() <= limit for limit, _, _ in _SHADES[1:])
        for level, (_, colour, width) in enumerate(_SHADES):
            axes.add_collection(
                LineCollection(list(arcs[shade == level]), colors=colour, linewidths=width)
            )
    axes.axhline(0, color=style.GREY, lw=0.3, clip_on=False)
    low, high = heights.to_numpy().min(initial=0), heights.to_numpy().max(initial=1e-6)
    axes.set_ylim(low - 0.04 * (high - low), high + 0.04 * (high - low))


def _key(text: str, colour: str, width: float) -> Line2D:
    return Line2D([], [], color=colour, lw=width, label=text, solid_capstyle="butt")


def peak_row(peaks: pd.DataFrame) -> Row:
    return Row("peaks", 0.12, lambda axes: _draw_blocks(axes, peaks, 0, 1, style.INK))


def _draw_blocks(axes: Axes, blocks: pd.DataFrame, low: float, height: float, colour: str) -> None:
    spans = list(zip(blocks["start"], blocks["end"] - blocks["start"], strict=True))
    axes.broken_barh(spans, (low, height), color=colour, linewidth=0.3)


def variant_row(sites: pd.DataFrame, view: View) -> Row:
    """Fine-mapped variants stand as high as their probability."""
    named, has_pip = sites[sites["text"] != ""], "pip" in sites
    top, bottom = 3.5 if has_pip else 1, -1.3 - named["lane"].to_numpy().max(initial=-1)
    sites = sites.assign(y=0.3 + 2.8 * sites["pip"].fillna(0) if has_pip else 0.5)

    def draw(axes: Axes) -> None:
        if has_pip:
            axes.vlines(sites["start"], 0.3, sites["y"], color=style.PALE, lw=0.5)
            for y, text in [(0.3, "0"), (3.1, "PIP 1")]:
                place = axes.get_yaxis_transform()
                axes.text(1.005, y, text, transform=place, size=style.SMALL, va="center")
        for in_peak, own in sites.groupby("in_peak"):
            face = style.VERMILION if in_peak else "white"
            axes.plot(own["start"], own["y"], "^", ms=3.5, mfc=face, mec=style.VERMILION, mew=0.5)
        centres = _text_centres(named, view)[0]
        for x, lane, text in zip(centres, named["lane"], named["text"], strict=True):
            axes.text(x, -0.7 - lane, text, size=style.SMALL, **style.CENTRED)
        axes.set_ylim(bottom, top)

    return Row("variants", 0.11 * (top - bottom), draw)


def gene_row(bodies: pd.DataFrame, exons: pd.DataFrame, view: View) -> Row:
    last = bodies["lane"].to_numpy().max(initial=0)

    def draw(axes: Axes) -> None:
        for gene, x in zip(bodies.itertuples(), _text_centres(bodies, view)[0], strict=True):
            colour, y = style.VERMILION if gene.marked else style.INK, -gene.lane
            axes.plot([gene.start, gene.end], [y, y], color=colour, lw=0.9, solid_capstyle="butt")
            _draw_blocks(axes, exons[exons["gene"] == gene.gene], y - 0.13, 0.26, colour)
            tip, marker = (gene.end, ">") if gene.strand == "+" else (gene.start, "<")
            axes.plot(tip, y, marker, color=colour, ms=3, clip_on=False)
            axes.text(x, y - 0.47, gene.text, color=colour, style="italic", **style.CENTRED)
        axes.set_ylim(-last - 0.8, 0.2)

    return Row("genes", 0.24 * (last + 1), draw)


def _draw_scale(axes: Axes, view: View) -> None:
    style.panel(axes).set_xlim(view.start, view.end)
    axes.spines["bottom"].set_visible(True)
    axes.xaxis.set_visible(True)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:,.0f}"))
    axes.set_xlabel(style.label(view.chrom))
