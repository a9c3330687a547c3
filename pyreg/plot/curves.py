"""The figure of `enrich`: fold enrichment by p-value threshold, or by set of elements."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pyreg.command import command
from pyreg.core.record import Record
from pyreg.io.store.result import OpenResult
from pyreg.io.tables import Column
from pyreg.options.plots import Enrichment
from pyreg.plot import style
from pyreg.plot.results import numbers, require_rows, texts

_COLUMNS = [*texts("set"), *numbers("observed", "expected", "fold", "p")]
_THRESHOLD = Column("threshold", "number", required=False)
_FEW_VARIANTS = 5


@command(Enrichment)
@style.styled
def enrichment(options: Enrichment, record: Record) -> Figure:
    rows = OpenResult(options.table).table("enrichment", [*_COLUMNS, _THRESHOLD], record)
    require_rows(rows, "enrichments", options.table)
    sets = rows["set"].nunique()
    width = style.COLUMN + style.text_width(map(style.label, rows["set"]))
    if len(rows) > sets and "threshold" in rows:
        axes = style.panel(options.ax, width, max(2.4, 0.5 + 0.15 * sets))
        _draw_curves(axes, rows)
    else:
        axes = style.panel(options.ax, width, 0.55 + 0.22 * len(rows))
        _draw_bars(axes, rows)
    return style.finish(axes, options, record)


def _draw_curves(axes: Axes, rows: pd.DataFrame) -> None:
    looks = zip(cycle(style.COLOURS), cycle("osD^vP"))
    keys: list[Line2D] = []
    names = []
    for (name, own), (colour, marker) in zip(rows.groupby("set", sort=False), looks, strict=False):
        own = own.sort_values("threshold")
        x, few = -np.log10(own["threshold"]), own["observed"] < _FEW_VARIANTS
        width = 0.9 if keys else 1.6
        keys += axes.plot(x, own["fold"], color=colour, marker=marker, ms=3.5, lw=width)
        axes.plot(x[few], own["fold"][few], marker, color=colour, mfc="white", ms=3.5)
        names.append(style.label(name))
    if (rows["observed"] < _FEW_VARIANTS).any():
        keys += axes.plot([], [], "o", color=style.GREY, mfc="white", ms=3.5)
        names.append(f"under {_FEW_VARIANTS} variants")
    axes.axhline(1, color=style.GREY, lw=0.8, ls="--", zorder=1)
    axes.set(xlabel="Threshold on the variants (−log10 p)", ylabel="Fold enrichment")
    axes.legend(keys, names, loc="upper left", bbox_to_anchor=(1, 1))


def _draw_bars(axes: Axes, rows: pd.DataFrame) -> None:
    colours = [style.BLUE] + [style.PALE] * (len(rows) - 1)
    bars = axes.barh(range(len(rows)), rows["fold"].fillna(0), color=colours, height=0.7)
    notes = [
        f"{r.observed:,.0f} against {r.expected:,.1f}, p = {r.p:.2g}" for r in rows.itertuples()
    ]
    backing = {"fc": "white", "ec": "none", "pad": 1}
    axes.bar_label(bars, notes, padding=3, size=style.SMALL, bbox=backing)
    axes.axvline(1, color=style.GREY, lw=0.8, ls="--")
    axes.set_yticks(range(len(rows)), list(map(style.label, rows["set"])))
    axes.set_xlabel("Fold enrichment")
    axes.margins(x=1)
    axes.invert_yaxis()
