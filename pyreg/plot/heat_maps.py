"""Values across groups: a heat map or, for a single row, bars."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pyreg.core.errors import LimitError
from pyreg.core.thresholds import CONFIDENT_Q
from pyreg.plot import style

MAX_NAMES = 500

_COLUMNS_ON_A_PAGE = 60
_USUAL_TOP = 5
_CLEAR_Z = 4.0  # a scale of z reaches this far, so that noise stays pale
_LEAST_CELL, _MOST_CELL = 0.09, 0.18  # in inches


def top_names(names: pd.Series, rank: pd.Series, top: int | None) -> pd.Series:
    """The distinct names up to the rank `top`; by default up to 5, as far as they fit a page."""
    if top is None:
        tops = range(_USUAL_TOP, 1, -1)
        top = next((n for n in tops if names[rank <= n].nunique() <= _COLUMNS_ON_A_PAGE), 1)
    return names[rank <= top].drop_duplicates()


def draw_values(
    ax: Axes | None,
    values: pd.DataFrame,
    measure: str,
    passes: pd.DataFrame | None = None,
    note: str = "",
) -> Axes:
    """With `passes`, the cells with a confident q, the values are z-scores.

    A missing value is grey.
    """
    marks = np.zeros(values.shape, bool) if passes is None else passes.to_numpy(bool)
    floor = 0 if passes is None else _CLEAR_Z
    if len(values) == 1:
        hues = np.where(values.iloc[0] < 0, style.BLUE, style.VERMILION)
        colours = list(zip(hues, np.where(marks[0] | (passes is None), 1, 0.3), strict=True))
        axes = draw_bars(ax, values.iloc[0], measure, colours)
        title, key = style.label(values.index[0]), "Dark:"
    else:
        axes, title, key = _draw_cells(ax, values, measure, marks, floor), "", "●"
    key = "" if passes is None else f"{key if marks.any() else 'None has'} q ≤ {CONFIDENT_Q:g}"
    style.heading(axes, title, ". ".join(filter(None, [note, key])))
    return axes


def draw_bars(ax: Axes | None, values: pd.Series, measure: str, colours: list[Any]) -> Axes:
    _require_few(len(values))
    names = style.labels(values.index)
    width = max(style.COLUMN, 2 + style.text_width(names))
    axes = style.panel(ax, width, 0.85 + min(0.14, max(7 / len(values), 0.1)) * len(values))
    axes.barh(range(len(values)), values.fillna(0), 0.72, color=colours)
    size = style.FONT if ax is None else style.fitting(style.inches(axes)[1] / len(values))
    axes.set_yticks(range(len(values)), names, size=size)
    axes.axvline(0, color=style.INK, lw=0.6)
    axes.set(xlabel=measure, ylim=(len(values) - 0.4, -0.6))
    axes.spines["left"].set_visible(False)
    axes.tick_params(left=False)
    return axes


def grid(
    ax: Axes | None, values: pd.DataFrame, beside: float, least_height: float
) -> tuple[Axes, float]:
    """A named place for each value, and its size. The key takes `beside` inches."""
    _require_few(max(values.shape))
    rows, columns = values.shape
    left, below = map(style.labels, values.axes)
    beside, under = beside + style.text_width(left), 0.4 + style.text_width(below)
    cell = np.clip([(style.PAGE - beside) / columns, 6 / rows], _LEAST_CELL, _MOST_CELL)
    width = beside + max(cell[0] * columns, 1.8)
    axes = style.panel(ax, width, under + max(cell[1] * rows, least_height))
    cell = cell if ax is None else style.inches(axes) / (columns, rows)
    axes.set_xticks(range(columns), below, rotation=90, size=style.fitting(cell[0]))
    axes.set_yticks(range(rows), left, size=style.fitting(cell[1]))
    axes.set(xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return axes, min(*cell, _MOST_CELL)


def _require_few(names: int) -> None:
    if names > MAX_NAMES:
        raise LimitError(f"{names:,} names on a side are past the limit of {MAX_NAMES}; show fewer")


def _draw_cells(
    ax: Axes | None, values: pd.DataFrame, measure: str, marks: np.ndarray, floor: float
) -> Axes:
    axes, cell = grid(ax, values, beside=0.75, least_height=0.8)
    numbers = values.to_numpy(np.float64)
    # A few extreme values must not wash out the rest.
    sizes = np.abs(numbers[np.isfinite(numbers) & (numbers != 0)])
    most = max(np.quantile(sizes, 0.99, method="higher") if len(sizes) else 1, floor)
    least, colours = (-most, "RdBu_r") if (numbers < 0).any() else (0, "Reds")
    edges = [np.arange(count + 1) - 0.5 for count in values.shape[::-1]]
    mesh = axes.pcolormesh(*edges, numbers, cmap=colours, vmin=least, vmax=most)
    axes.set_facecolor(style.PALE)
    row, column = np.nonzero(marks)
    ink = np.where(np.abs(numbers[marks]) > 0.6 * most, "white", "black")
    axes.scatter(column, row, (72 * 0.3 * cell) ** 2, list(ink), lw=0)
    beyond = int((numbers < least).any()) + 2 * int((numbers > most).any())
    style.colour_bar(axes, mesh, measure, extend=("neither", "min", "max", "both")[beyond])
    return axes
