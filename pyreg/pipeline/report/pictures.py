"""Drawing the report's figures, within a budget of bytes."""

import base64
from collections.abc import Iterable
from io import BytesIO
from typing import NamedTuple

from PIL import Image

from pyreg import plot
from pyreg.core.errors import InputError
from pyreg.core.parallel import progress
from pyreg.pipeline.report.blocks import Picture

BUDGET_BYTES = 5_000_000
_DPI, _PIXELS_PER_INCH = 200, 135  # as drawn, and as shown


class Drawn(NamedTuple):
    """A PNG in base64 and the size to show it at, or why there is none."""

    png: str = ""
    width: int = 0
    height: int = 0
    why_not: str = ""


def draw(pictures: Iterable[Picture]) -> dict[Picture, Drawn]:
    drawn, room = {}, BUDGET_BYTES
    full = Drawn(why_not="the page is full; `pyreg plot` draws it")
    for picture in progress("Figures", iterable=list(pictures)):
        if picture not in drawn:
            drawn[picture] = _drawn(picture) if room > 0 else full
        if (room := room - len(drawn[picture].png)) < 0:
            drawn[picture] = full
    return drawn


def _drawn(picture: Picture) -> Drawn:
    try:
        figure = picture.draw()
    except InputError as error:
        return Drawn(why_not=str(error))
    image, packed = Image.open(BytesIO(plot.figure_bytes(figure, "png", _DPI))), BytesIO()
    image.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(packed, "png")
    width, height = (side * _PIXELS_PER_INCH // _DPI for side in image.size)
    return Drawn(base64.b64encode(packed.getvalue()).decode(), width, height)
