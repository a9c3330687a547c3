"""The tracks of the locus view."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from pyreg.core.thresholds import CONFIDENT_Q
from pyreg.model.intervals import Intervals
from pyreg.plot import style

# From the least to the most confident: the greatest q, the colour and the line's width.
_SHADES = [(1.0, "#99999960", 0.5), (CONFIDENT_Q, style.SKY, 1.1), (0.01, "#003F6B", 1.4)]
WIDTH = 9.0
_LETTERS_ACROSS = 115


class View(NamedTuple):
    chrom: str
    start: int
    end: int

    @property
    def place(self) -> Intervals:
        return Intervals.at([self.chrom], [self.start], [self.end])

    def of(self, table: pd.DataFrame) -> pd.DataFrame:
        return table[Intervals.of(table).overlaps(self.place)]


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


def track(axes: Axes, name: str) -> Axes:
    axes.set_ylabel(style.label(name), rotation=0, ha="right", va="center")
    axes.set_yticks([])
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.tick_params(bottom=False)
    return axes


def draw_arcs(axes: Axes, links: pd.DataFrame, group: str, q_column: str) -> None:
    own = links[links["group"] == group]
    left, right = (
        (own[f"start{side}"] + own[f"end{side}"]).to_numpy()[:, None] / 2 for side in "12"
    )
    angle = np.linspace(0, np.pi, 33)
    x = left + (right - left) * (1 - np.cos(angle)) / 2
    # The root keeps weak links in sight beside the large, noisy scores of a small group.
    heights = np.sign(links["score"]) * np.sqrt(links["score"].abs())
    arcs = np.stack([x, heights[own.index].to_numpy()[:, None] * np.sin(angle)], axis=2)
    if links[q_column].isna().all():
        axes.add_collection(LineCollection(list(arcs), colors=style.BLUE, linewidths=0.8))
    else:
        shade = sum(own[q_column].to_numpy() <= limit for limit, _, _ in _SHADES[1:])
        for level, (_, colour, width) in enumerate(_SHADES):
            axes.add_collection(
                LineCollection(list(arcs[shade == level]), colors=colour, linewidths=width)
            )
    axes.axhline(0, color=style.GREY, lw=0.5)
    low, high = heights.to_numpy().min(initial=0), heights.to_numpy().max(initial=1e-6)
    axes.set_ylim(low - 0.03 * (high - low), high + 0.03 * (high - low))


def draw_blocks(axes: Axes, blocks: pd.DataFrame, low: float, height: float, colour: str) -> None:
    spans = list(zip(blocks["start"], blocks["end"] - blocks["start"], strict=True))
    axes.broken_barh(spans, (low, height), color=colour, linewidth=0.4)


def draw_variants(axes: Axes, sites: pd.DataFrame, view: View) -> None:
    for in_peak, own in sites.groupby("in_peak"):
        face = style.VERMILION if in_peak else "white"
        axes.plot(own["start"], [0.5] * len(own), "^", ms=5, mfc=face, mec=style.VERMILION, mew=0.7)
    named = sites[sites["text"] != ""]
    for x, lane, text in zip(
        _text_centres(named, view)[0], named["lane"], named["text"], strict=True
    ):
        axes.text(x, -0.8 - lane, text, ha="center", va="center", size=8)
    axes.set_ylim(-1.3 - sites["lane"].to_numpy().max(initial=0), 1)


def draw_genes(axes: Axes, bodies: pd.DataFrame, exons: pd.DataFrame, view: View) -> None:
    for gene, x in zip(bodies.itertuples(), _text_centres(bodies, view)[0], strict=True):
        colour, y = style.VERMILION if gene.marked else style.INK, -gene.lane
        axes.plot([gene.start, gene.end], [y, y], color=colour, lw=1.2, solid_capstyle="butt")
        draw_blocks(axes, exons[exons["gene"] == gene.gene], y - 0.13, 0.26, colour)
        tip, marker = (gene.end, ">") if gene.strand == "+" else (gene.start, "<")
        axes.plot(tip, y, marker, color=colour, ms=4, clip_on=False)
        axes.text(
            x, y - 0.45, gene.text, color=colour, ha="center", va="center", size=8, style="italic"
        )
    axes.set_ylim(-bodies["lane"].to_numpy().max(initial=0) - 0.8, 0.2)


def draw_scale(axes: Axes, view: View) -> None:
    axes.set_xlim(view.start, view.end)
    axes.spines["bottom"].set_visible(True)
    axes.tick_params(bottom=True)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:,.0f}"))
    axes.set_xlabel(style.label(view.chrom))


def draw_legend(figure: Figure, links: pd.DataFrame, q_column: str, max_q: float) -> None:
    keys = []
    if links[q_column].notna().any():
        for limit, colour, width in _SHADES[max_q <= CONFIDENT_Q :][::-1]:
            text = f"{q_column} ≤ {limit:g}" if limit < 1 else "weaker evidence"
            keys.append(Line2D([], [], color=colour, lw=1.5 * width, label=text))
    scale = (
        f"height: √score; scores up to {links['score'].max():.2g}"
        if len(links)
        else "no links here" + f" with {q_column} ≤ {max_q:g}" * (max_q < 1)
    )
    keys.append(Line2D([], [], ls="none", label=scale))
    figure.legend(handles=keys, loc="outside upper center", ncols=len(keys))
