"""A network's `REs` column: per edge, elements such as `chr1_100_200` joined by semicolons."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pyreg._native.elements import MalformedElement, format_element_lists, parse_element_lists
from pyreg.core.arrays import Indices
from pyreg.core.errors import InputError, LimitError
from pyreg.core.thresholds import MAX_COORDINATE
from pyreg.io.tables import text_buffers


@dataclass(frozen=True)
class ElementLists:
    """Row i has the elements `offsets[i]:offsets[i + 1]`; `contig` indexes `contig_names`."""

    offsets: Indices
    contig: NDArray[np.int32]
    start: Indices
    end: Indices
    contig_names: list[str]


def parse_elements(lists: pa.Array, source: object, lines: Indices) -> ElementLists:
    """Parse a column without nulls; `*` or nothing means no elements."""
    text, offsets = text_buffers(lists)
    if (text == ord(",")).any():
        text, offsets = text_buffers(pc.replace_substring(lists, ",", ";"))
    try:
        first, contig, start, end, names, name_offsets = parse_element_lists(text, offsets)
    except MalformedElement as error:
        row, element = error.args
        cause = f"{element.decode()[:80]!r} is not an element such as chr1_100_200"
        raise InputError(cause, source, int(lines[row])) from None
    for bad, kind, cause in [
        (start > end, InputError, "an element starts after its end"),
        (end > MAX_COORDINATE, LimitError, f"an element ends past the limit of {MAX_COORDINATE:,}"),
    ]:
        if bad.any():
            raise kind(cause, source, int(lines[np.searchsorted(first, bad.argmax(), "right") - 1]))
    distinct = _text_array(names, name_offsets).dictionary_encode()
    codes = distinct.indices.to_numpy()[contig]
    return ElementLists(first, codes, start, end, distinct.dictionary.to_pylist())


def format_elements(elements: ElementLists) -> pa.Array:
    numbers = (elements.offsets, elements.contig, elements.start, elements.end)
    first, contig, start, end = (np.ascontiguousarray(each, np.int64) for each in numbers)
    names, name_offsets = text_buffers(pa.array(elements.contig_names, pa.large_string()))
    text, offsets = format_element_lists(first, contig, start, end, names, name_offsets)
    return _text_array(text, offsets)


def join_lists(items: pa.Array, offsets: Indices) -> pa.Array:
    lists = pa.LargeListArray.from_arrays(offsets, items.cast(pa.large_string()))
    return pc.binary_join(lists, pa.scalar(";", pa.large_string()))


def _text_array(text: NDArray[np.uint8], offsets: Indices) -> pa.Array:
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, *map(pa.py_buffer, (offsets, text)))
