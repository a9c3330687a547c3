"""Turning a table's cells into text and numbers, with errors that name the line."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pyreg.core.errors import InputError
from pyreg.io.tables.layout import MISSING, NUMBER, Column

_GROUPED = r"^-?[1-9]\d{0,2}(,\d{3})+$"


@dataclass(frozen=True)
class Place:
    """Where a batch of rows came from."""

    source: str
    lines: NDArray[np.int64]

    def refuse(self, bad: pa.Array, values: pa.Array, column: Column, cause: str) -> None:
        row = pc.index(pc.fill_null(bad, False), True).as_py()
        if row >= 0:
            value = values[row].as_py()
            shown = "" if value in (None, "") else f" {str(value)[:80]!r}"
            raise InputError(f"{column.name}{shown} {cause}", self.source, int(self.lines[row]))


def convert(values: pa.Array, column: Column, place: Place) -> pa.Array:
    """Text comes back trimmed, with '' where it is missing; missing numbers are null."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    is_numeric = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
    if column.kind == "text" or not is_numeric:
        values = _trimmed(pc.fill_null(values.cast(pa.large_string()), ""))
    if column.kind == "text":
        if not column.blank_ok:
            place.refuse(pc.equal(values, ""), values, column, "is empty")
        return values

    if is_numeric:
        numbers = values.cast(pa.float64(), safe=False)
    else:
        numbers = _parse_numbers(values, column, place)
    numbers = pc.if_else(pc.is_nan(numbers), None, numbers)
    if not column.blank_ok:
        place.refuse(pc.is_null(numbers), values, column, "is missing; a number is needed")
    place.refuse(pc.is_inf(numbers), values, column, "is not a finite number")
    if column.kind == "number":
        return numbers
    place.refuse(pc.not_equal(pc.floor(numbers), numbers), values, column, "is not a whole number")
    place.refuse(pc.greater(pc.abs(numbers), 2.0**53), values, column, "is too large")
    return numbers.cast(pa.int64())


def text_buffers(text: pa.Array) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """The bytes of a text column, and the offsets of its cells in them."""
    if len(text) == 0:
        return np.zeros(0, np.uint8), np.zeros(1, np.int64)
    text = text.cast(pa.large_string())
    _, offsets, characters = text.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(text) + 1, text.offset * 8)
    return np.frombuffer(characters or b"", np.uint8), bounds


def _trimmed(text: pa.Array) -> pa.Array:
    # Trimming copies the column, so first look whether any cell could need it.
    characters, bounds = text_buffers(text)
    if len(characters):
        ends = characters.take(np.concatenate([bounds[:-1], bounds[1:] - 1]), mode="clip")
        if ends.min() <= ord(" ") or ends.max() > ord("~"):
            return pc.utf8_trim_whitespace(text)
    return text


def _parse_numbers(text: pa.Array, column: Column, place: Place) -> pa.Array:
    # Nearly every column is plain; in whole numbers, a point needs the closer look below.
    if column.kind == "number" or text_buffers(text)[0].min(initial=ord("0")) >= ord("0"):
        with suppress(pa.ArrowInvalid):
            return text.cast(pa.float64())
    text = pc.if_else(pc.is_in(text, pa.array(MISSING, text.type)), None, text)
    if column.kind == "integer" and pc.any(pc.match_substring(text, ".")).as_py():
        dotted = pc.match_substring_regex(text, r"^-?[1-9]\d{0,2}\.\d{3}$")
        place.refuse(dotted, text, column, "is ambiguous; save numbers without thousands marks")
    plain = _without_commas(text, column, place)
    try:
        return plain.cast(pa.float64())
    except pa.ArrowInvalid:
        valid = pc.match_substring_regex(plain, r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")
        place.refuse(pc.invert(valid), text, column, "is not a number")
        raise


def _without_commas(text: pa.Array, column: Column, place: Place) -> pa.Array:
    """Read commas as decimal marks or thousands marks, where the column shows which they are."""
    has_comma = pc.match_substring(text, ",")
    if not pc.any(has_comma).as_py():
        return text
    numeric = pc.match_substring_regex(text, f"^(?:{NUMBER.pattern})$")
    place.refuse(pc.invert(numeric), text, column, "is not a number")
    with_commas = text.filter(has_comma)
    has_points = pc.any(pc.match_substring(text, ".")).as_py()
    has_millions = pc.max(pc.count_substring(with_commas, ",")).as_py() > 1
    whole_parts = pc.replace_substring_regex(with_commas, r"\.\d*$", "")
    if pc.all(pc.match_substring_regex(whole_parts, _GROUPED)).as_py():
        if column.kind == "integer" or has_points or has_millions:
            return pc.replace_substring(text, ",", "")
    elif not has_points:
        return pc.replace_substring(text, ",", ".")
    cause = "is ambiguous; save numbers with a decimal point and no thousands marks"
    place.refuse(has_comma, text, column, cause)
    return text
