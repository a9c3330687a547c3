"""The look that all figures share, and saving them."""

import io
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from pyreg.core.errors import require
from pyreg.core.record import PathLike, Record
from pyreg.io.store.atomic import atomic_file
from pyreg.options.plots import figure_format

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
SKY, PINK, YELLOW = "#56B4E9", "#CC79A7", "#F0E442"
INK, GREY, PALE = "#222222", "#777777", "#CCCCCC"
COLOURS = (BLUE, ORANGE, GREEN, VERMILION, SKY, PINK, INK)
CENTRED: Any = {"ha": "center", "va": "center"}

_SETTINGS: Any = {
    "text.parse_math": False,  # a gene called $x$ is text
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # text stays editable
    "svg.hashsalt": "pyreg",
}
# Without dates, equal figures are equal files.
_METADATA: Any = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
styled = mpl.rc_context(_SETTINGS)  # as a decorator


def new_figure(width: float, height: float) -> Figure:
    return Figure((width, height), layout="constrained")


def finish(figure: Figure, output: PathLike | None, record: Record) -> Figure:
    # The layout shifts a little at each drawing unless it is fixed.
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    if output is not None:
        _write(figure, output, record)
    return figure


def label(name: object, length: int = 26) -> str:
    """A user's name on one line, cut in the middle if it is long."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    half = (length - 1) // 2
    return text if len(text) <= length else f"{text[:half]}…{text[-half:]}"


def figure_bytes(figure: Figure, format: str = "png", dpi: int = 150) -> bytes:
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
