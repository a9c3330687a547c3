"""A TF's targets in each group, with their probabilities and signs."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pyreg.command import command
from pyreg.core.errors import InputError, first_names
from pyreg.core.record import Record, source_name
from pyreg.io.store.network_folder import REGULON_COLUMNS, sample_groups
from pyreg.io.store.result import OpenResult
from pyreg.model.genes import GeneNames
from pyreg.options.plots import Regulon
from pyreg.plot import style
from pyreg.plot.heat_maps import draw_bars, grid
from pyreg.plot.results import chosen_groups, require_rows, texts, unknown, wide

_SIGNS = {
    1: ("rises with the TF", style.VERMILION),
    -1: ("falls", style.BLUE),
    0: ("no sign", "#A0A0A0"),
}


@command(Regulon)
@style.styled
def regulon(options: Regulon, record: Record) -> Figure:
    group_of = sample_groups(options.networks, record)
    group_of = group_of[group_of.isin(groups := chosen_groups(options.group, group_of))]
    columns = [*texts("sample"), *REGULON_COLUMNS]
    edges = OpenResult(options.networks).table("regulons", columns, record)
    edges = edges[edges["sample"].isin(group_of.index)]
    require_rows(edges, "regulons", options.networks)
    names = GeneNames(edges["TF"].unique())
    if (tf := names.symbol(options.tf)) is None:
        within = f" in {', '.join(first_names(groups))}" if options.group else ""
        cause = unknown(f"regulon{within} of", options.tf, names.names)
        raise InputError(cause, source_name(options.networks))
    edges = edges[edges["TF"] == tf]
    edges = edges.assign(group=edges["sample"].map(group_of))
    # A replicate without the edge counts as 0.
    pooled = edges.groupby(["group", "TG"], as_index=False)[["probability", "sign"]].sum()
    pooled["probability"] /= pooled["group"].map(group_of.value_counts())
    pooled = pooled.sort_values("probability", ascending=False, kind="stable")
    having = [group for group in groups if group in set(pooled["group"])]
    probability, sign = (
        wide(pooled, "group", "TG", name).loc[having].iloc[:, : options.top].fillna(0)
        for name in ("probability", "sign")
    )
    sign = np.sign(sign).astype(int)
    colours = sign.map(lambda value: _SIGNS[value][1])
    title = f"{style.label(tf)}: {probability.shape[1]} of {pooled['TG'].nunique():,} targets"
    keys = [
        Line2D([], [], ls="", marker="s", ms=5, mew=0, color=colour, label=text)
        for value, (text, colour) in _SIGNS.items()
        if ((sign == value) & (probability > 0)).any(axis=None)
    ]
    if len(having) == 1:
        axes = draw_bars(options.ax, probability.iloc[0], "Probability", list(colours.iloc[0]))
        axes.legend(handles=keys, loc="upper left", bbox_to_anchor=(1, 1))
        title += f" in {style.label(having[0])}"
    else:
        axes = _draw_dots(options.ax, probability, colours, keys)
    without = len(groups) - len(having)
    style.heading(axes, title, f"No regulon in {without} of {len(groups)} groups" * (without > 0))
    return style.finish(axes, options, record)


def _draw_dots(
    ax: Axes | None, probability: pd.DataFrame, colours: pd.DataFrame, keys: list[Line2D]
) -> Axes:
    axes, cell = grid(ax, probability, beside=1.3, least_height=0.9)
    values, width = probability.to_numpy(), 72 * 0.9 * cell
    row, column = np.nonzero(values)
    areas = width**2 * values[row, column] / values.max()
    axes.scatter(column, row, areas, list(colours.to_numpy()[row, column]), lw=0)
    for share in (1, 0.25):
        text = f"probability {share * values.max():.2g}"
        size = width * share**0.5
        keys.append(Line2D([], [], ls="", marker="o", ms=size, mew=0, color=style.INK, label=text))
    axes.legend(handles=keys, loc="upper left", bbox_to_anchor=(1, 1))
    return axes
