"""From variants through elements to genes, with the TFs that bind each element."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.offsetbox import AnnotationBbox, HPacker, TextArea
from matplotlib.patches import FancyArrowPatch

from pyreg.command import command
from pyreg.core.errors import no_match
from pyreg.core.record import Record, source_name
from pyreg.io.store.result import OpenResult
from pyreg.io.tables import Column, optional
from pyreg.model.genes import GeneNames
from pyreg.options.plots import Variants
from pyreg.plot import style
from pyreg.plot.results import numbers, require_rows, texts

_COLUMNS = [
    *texts("TG", "query"),
    *numbers("Score"),
    *(Column(name, blank_ok=True) for name in ("TF", "RE")),
    *map(optional, ("effect", "chrom", "pos")),
    *(Column(name, "number", required=False, blank_ok=True) for name in ("pip", "evidence")),
]
_ARROWS = {"created": "↑", "strengthened": "↑", "destroyed": "↓", "weakened": "↓"}
_WIDTH, _ROW_HEIGHT = 9.5, 0.68
# Each column's left and right side, heading and colour.
_LAYERS = {
    "query": (0.05, 1.85, "Variants", "#F9D9C4"),
    "RE": (3.0, 6.7, "Elements, and the TFs that bind them", "#E3F1FA"),
    "TG": (8.1, 9.45, "Genes", "#CDEBE2"),
}
_TIE: Any = {"arrowstyle": "-|>", "mutation_scale": 7, "color": style.GREY}
_BACKING = {"color": "white", "pad": 0.5}
_SMALL: Any = {"size": style.SMALL}
_PER_ELEMENT = 3
_TF_LETTERS = 46
# A variant or gene with less of its element's best evidence is not drawn.
_LEAST_SHARE = 0.1
# Nor is a variant with less of the highest PIP, though there be room.
_LEAST_PIP_SHARE = 0.02


def choose(
    rows: pd.DataFrame, column: str, names: Sequence[str] | None, source: object
) -> pd.DataFrame:
    """The rows that have one of `names`, each of which must occur."""
    wanted = list(names or [])
    present = set(rows[column].unique() if wanted else ())
    absent = [name for name in wanted if name not in present]
    if absent:
        raise no_match("name", "the choice", absent, source_name(source), rows[column])
    return rows[rows[column].isin(wanted)] if wanted else rows


@command(Variants)
@style.styled
def variants(options: Variants, record: Record) -> Figure:
    rows = OpenResult(options.annotation).table("triplets", _COLUMNS, record)
    rows = choose(rows, "query", options.queries, options.annotation)
    rows = choose(rows, "TG", options.targets, options.annotation)
    rows = rows.assign(strength=rows.get("evidence", rows["Score"]).fillna(0))
    rows = rows[~rows["RE"].isin(["", "*"])].sort_values("strength", ascending=False, kind="stable")
    require_rows(rows, "elements", options.annotation)
    elements = rows["RE"].nunique()
    is_free = not (options.queries or options.targets)
    if "pip" in rows and is_free:
        rows = rows[~(rows["pip"] < _LEAST_PIP_SHARE * rows["pip"].max())]
    rows = rows[rows["RE"].isin(rows["RE"].unique()[: options.top])]
    if "evidence" in rows and is_free:
        best = rows.groupby("RE")["strength"].transform("max")
        rows = rows[rows["strength"] >= _LEAST_SHARE * best]
    rows = rows.assign(effect=rows.get("effect", ""))
    # Where genes were asked about, there is nothing to the left of the elements.
    asked = GeneNames(rows["TG"].unique()).spelled(rows["query"])
    sides = ["TG"] if (asked == rows["TG"]).all() else ["query", "TG"]
    rows = rows.assign(query=_variant_names(rows))
    ties = {
        side: rows.drop_duplicates(["RE", side]).groupby("RE").head(_PER_ELEMENT) for side in sides
    }

    # Elements of one gene go together, and each neighbour level with its elements.
    best = rows.drop_duplicates("RE")
    order = best["RE"].iloc[np.argsort(pd.factorize(best["TG"])[0], kind="stable")]
    height = max(_ROW_HEIGHT * len(order), *(0.3 * ties[side][side].nunique() for side in sides))
    levels = {"RE": _spread(pd.Index(order), height)}
    for side, tied in ties.items():
        wanted = tied["RE"].map(levels["RE"]).groupby(tied[side], sort=False).mean()
        levels[side] = _spread(wanted.sort_values(kind="stable").index, height)

    size = style.PAGE, (height + 0.7) * style.PAGE / _WIDTH
    axes = style.panel(Figure(size).add_axes((0, 0, 1, 1)) if options.ax is None else options.ax)
    axes.set(xlim=(0, _WIDTH), ylim=(height + 0.35, -0.35))
    axes.axis("off")
    for layer, level in levels.items():
        _draw_layer(axes, layer, level)
    if "pip" in rows:
        for name, pip in ties["query"].groupby("query")["pip"].max().dropna().items():
            place = _LAYERS["query"][1] + 0.04, levels["query"][name] - 0.08
            axes.text(*place, f"PIP {pip:.2g}", size=style.SMALL, va="bottom", bbox=_BACKING)
    for side, tied in ties.items():
        for name, element, score in tied[[side, "RE", "strength"]].itertuples(index=False):
            ends = [(side, levels[side][name]), ("RE", levels["RE"][element])]
            (first, y1), (second, y2) = ends if side == "query" else ends[::-1]
            width = 0.6 if side == "query" else 0.5 + 1.5 * score / (rows["strength"].max() or 1)
            points = (_LAYERS[first][1], y1), (_LAYERS[second][0], y2)
            axes.add_patch(FancyArrowPatch(*points, lw=width, **_TIE))
    for element, own in rows[rows["TF"] != ""].groupby("RE"):
        _draw_tfs(axes, own, levels["RE"][element] + 0.12)
    caption = _caption(rows, elements, sides)
    axes.text(_WIDTH / 2, height + 0.17, caption, _SMALL, color=style.GREY, **style.CENTRED)
    style.scale_text(axes, *size)
    return style.finish(axes, options, record)


def _variant_names(rows: pd.DataFrame) -> pd.Series:
    """Variants that share a name go by their places."""
    if not {"chrom", "pos"} <= set(rows):
        return rows["query"]
    place = rows["chrom"] + ":" + rows["pos"]
    return rows["query"].where(place.groupby(rows["query"]).transform("nunique") == 1, place)


def _spread(names: pd.Index, height: float) -> pd.Series:
    return pd.Series((np.arange(len(names)) + 0.5) * height / len(names), names)


def _draw_layer(axes: Axes, layer: str, levels: pd.Series) -> None:
    left, right, heading, colour = _LAYERS[layer]
    middle, is_element = (left + right) / 2, layer == "RE"
    axes.text(middle, -0.15, heading, weight="bold", **style.CENTRED)
    thickness = 0.52 if is_element else 0.24
    axes.barh(levels, right - left, thickness, left, color=colour, ec=style.GREY, lw=0.5)
    slant = "italic" if layer == "TG" else "normal"
    for name, y in levels.items():
        text = style.label(name, int((right - left) * 11))
        axes.text(middle, y - 0.11 * is_element, text, style=slant, **style.CENTRED)


def _draw_tfs(axes: Axes, rows: pd.DataFrame, y: float) -> None:
    """As many TFs as fit: first those whose sites change, then the strongest."""
    arrows = rows["effect"].map(_ARROWS).fillna("")
    marks = arrows.groupby(rows["TF"], sort=False).agg(lambda own: "".join(sorted(set(own))))
    marks = pd.concat([marks[marks != ""], marks[marks == ""]])
    names = pd.Series([style.label(tf, 14) + mark for tf, mark in marks.items()])
    fitting = names[(names.str.len() + 2).cumsum() <= _TF_LETTERS]
    changed, plain = {"color": style.VERMILION, "weight": "bold"}, {"color": style.BLUE}
    words = [(name, changed if mark else plain) for name, mark in zip(fitting, marks, strict=False)]
    if len(fitting) < len(names):
        words.append((f"+{len(names) - len(fitting)}", {"color": style.GREY}))
    areas: list[Any] = [TextArea(text, textprops=_SMALL | look) for text, look in words]
    line = HPacker(children=areas, sep=5, pad=0)
    axes.add_artist(AnnotationBbox(line, (sum(_LAYERS["RE"][:2]) / 2, y), frameon=False))


def _caption(rows: pd.DataFrame, elements: int, sides: list[str]) -> str:
    parts = []
    if rows["RE"].nunique() < elements:
        parts.append(f"The strongest {rows['RE'].nunique()} of {elements:,} elements.")
    if (rows.groupby("RE")[sides].nunique() > _PER_ELEMENT).any(axis=None):
        parts.append(f"At most {_PER_ELEMENT} arrows on each side of an element.")
    if rows["effect"].isin(_ARROWS).any():
        parts.append("↑ ↓: a variant makes the TF's site stronger or weaker.")
    return " ".join(parts)
