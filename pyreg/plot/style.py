"""The look that all figures share, and saving them."""

import io
from collections.abc import Collection, Iterable
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation

from pyreg.core.errors import require
from pyreg.core.record import PathLike, Record
from pyreg.io.store.atomic import atomic_file
from pyreg.options.plots import figure_format

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
SKY, PINK, YELLOW = "#56B4E9", "#CC79A7", "#F0E442"
INK, GREY, PALE = "#222222", "#666666", "#CCCCCC"
COLOURS = (BLUE, ORANGE, GREEN, VERMILION, SKY, PINK, INK)
CENTRED: Any = {"ha": "center", "va": "center"}

# In inches, the widths of a journal's column and page; in points, the size of text at those.
COLUMN, PAGE = 3.5, 7.2
FONT, SMALL = 7.0, 6.0

# A theme, such as scanpy's, would break the layouts. Only its typeface is kept.
_THEMED = ("axes", "figure", "grid", "image", "legend", "lines", "patch", "savefig", "text")
_SETTINGS: Any = {
    key: mpl.rcParamsDefault[key]
    for key in mpl.rcParamsDefault
    if key.split(".")[0] in (*_THEMED, "xtick", "ytick")
} | {
    "text.parse_math": False,  # a gene called $x$ is text
    "font.size": FONT,
    "figure.dpi": 150,
    "axes.titlesize": 8,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.handlelength": 1.2,
    "legend.handletextpad": 0.5,
    "pdf.fonttype": 42,  # text stays text
    "svg.fonttype": "none",
    "svg.hashsalt": "pyreg",
}
_TICKS: Any = {"labelsize": FONT, "length": 2.5, "width": 0.6, "pad": 2}
# Without dates, equal figures are equal files.
_METADATA: Any = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
styled = mpl.rc_context(_SETTINGS)  # as a decorator


def new_figure(width: float, height: float) -> Figure:
    return Figure((width, height), layout="constrained")


def panel(ax: Axes | None, width: float = COLUMN, height: float = COLUMN) -> Axes:
    """The user's axes in this look, or else those of a new figure."""
    require(ax is None or isinstance(ax, Axes), "`ax` must be one matplotlib Axes")
    axes = new_figure(width, height).subplots() if ax is None else ax
    axes.grid(False)
    axes.tick_params(**_TICKS)
    axes.spines[["top", "right"]].set_visible(False)
    for text in (axes.xaxis.label, axes.yaxis.label):
        text.set_fontsize(FONT)
    return axes


def finish(drawn: Figure | Axes, options: Any, record: Record) -> Figure:
    """The whole figure, saved if there is an `output`. That of the user's `ax` keeps its layout."""
    figure: Any = drawn.get_figure(root=True)
    if getattr(options, "ax", None) is None:
        if figure.get_layout_engine() is not None:
            # The layout shifts a little at each drawing unless it is fixed.
            figure.draw_without_rendering()
            figure.set_layout_engine("none")
    else:
        for text in drawn.findobj(Text):  # some were made under the user's settings
            text.set(parse_math=False, usetex=False)
    if options.output is not None:
        _write(figure, options.output, record)
    return figure


def inches(axes: Axes) -> np.ndarray:
    return np.divide(axes.bbox.size, axes.figure.dpi)


def fitting(pitch: float) -> float:
    """The size of names that stand so many inches apart."""
    return min(FONT, 72 * 0.85 * pitch)


def scale_text(axes: Axes, width: float, height: float) -> None:
    """Shrinks the text of a drawing that was laid out for so many inches to the room it has."""
    factor = min(1, *inches(axes) / (width, height))
    for text in axes.findobj(Text):
        text.set_fontsize(float(text.get_fontsize()) * factor)


def text_width(texts: Iterable[str]) -> float:
    """Of the longest, in inches."""
    font, longest = FontProperties(size=FONT), sorted(texts, key=len)[-5:]
    sizes = (text_to_path.get_text_width_height_descent(text, font, False) for text in longest)
    return max((size[0] for size in sizes), default=0) / 72


def heading(axes: Axes, title: str, note: str) -> None:
    """A title, and under it a note on how to read the panel."""
    if note:
        place: Any = {"xycoords": "axes fraction", "textcoords": "offset points", "va": "bottom"}
        axes.annotate(note, (0, 1), (0, 2.5), size=SMALL, color=GREY, **place)
    if title:
        axes.set_title(title, loc="left", pad=13 if note else 4)


def colour_bar(axes: Axes, scale: Any, text: str, gap: float = 0.08, **how: Any) -> None:
    """It belongs to the axes, `gap` inches to their right, so it moves none of the user's."""
    height = min(1.1, inches(axes)[1])
    corner = axes.figure.dpi_scale_trans + ScaledTranslation(1, 1, axes.transAxes)  # type: ignore[arg-type]
    own = axes.inset_axes((gap, -height, 0.08, height), transform=corner)
    bar = axes.figure.colorbar(scale, own, label=text, ticks=MaxNLocator(4), **how)
    bar.outline.set_visible(False)
    own.tick_params(**_TICKS | {"labelsize": SMALL})


def label(name: object, length: int = 36) -> str:
    """A user's name on one line, cut in the middle if it is long."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    half = (length - 1) // 2
    return text if len(text) <= length else f"{text[:half]}…{text[-half:]}"


def labels(names: Collection[object]) -> list[str]:
    """Names that would look alike when cut are cut less."""
    short = list(map(label, names))
    return short if len(set(short)) == len(set(names)) else [label(name, 80) for name in names]


def figure_bytes(figure: Figure, format: str = "png", dpi: int = 300) -> bytes:
    """The figure as `png`, `svg` or `pdf`. Equal figures give equal bytes."""
    require(format in _METADATA, f"the format must be one of {', '.join(_METADATA)}")
    buffer = io.BytesIO()
    with mpl.rc_context(_SETTINGS):
        figure.savefig(buffer, format=format, dpi=dpi, metadata=_METADATA[format])
    return buffer.getvalue()


def save(figure: Figure, output: PathLike) -> None:
    """Write a .png, .svg or .pdf file, whole or not at all."""
    _write(figure, output, Record("plot"))


def _write(figure: Figure, output: PathLike, record: Record) -> None:
    content = figure_bytes(figure, figure_format(output))
    with atomic_file(output, record) as temporary:
        temporary.write_bytes(content)
