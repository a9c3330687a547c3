"""A network's `REs` column: per edge, elements such as `chr1_100_200` joined by semicolons."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pyreg._native.elements import ElementNumbers, MalformedElement, format_element_lists
from pyreg.core.arrays import Indices
from pyreg.core.errors import InputError, LimitError
from pyreg.core.thresholds import MAX_COORDINATE
from pyreg.io.tables import text_buffers
from pyreg.model.intervals import Intervals


class ElementParser:
    """Parses the column batch by batch, and numbers its distinct names."""

    def __init__(self, source: object) -> None:
        self._source, self._numbers = source, ElementNumbers()

    def parse(self, lists: pa.Array, lines: Indices) -> tuple[Indices, NDArray[np.int32]]:
        """Where each row's elements start, and their numbers. `*` or nothing means none."""
        text, offsets = text_buffers(lists)
        if (text == ord(",")).any():
            text, offsets = text_buffers(pc.replace_substring(lists, ",", ";"))
        known = self._numbers.count
        try:
            first, listed = self._numbers.number(text, offsets)
        except MalformedElement as error:
            row, element = error.args
            cause = f"{element.decode()[:80]!r} is not an element such as chr1_100_200"
            raise InputError(cause, self._source, int(lines[row])) from None
        start, end = (each[known:] for each in self._numbers.distinct()[2:])
        for bad, kind, cause in [
            (start > end, InputError, "starts after its end"),
            (end > MAX_COORDINATE, LimitError, f"ends past the limit of {MAX_COORDINATE:,}"),
        ]:
            if bad.any():
                row = np.searchsorted(first, (listed == known + bad.argmax()).argmax(), "right") - 1
                raise kind(f"an element {cause}", self._source, int(lines[row]))
        return first, listed

    def elements(self) -> Intervals:
        """By number, labelled as they were spelled."""
        names, contigs, start, end = self._numbers.distinct()
        chrom = _text_array(*contigs).dictionary_encode()
        distinct = pd.Index(chrom.dictionary.to_pylist(), dtype=object)
        labels = _text_array(*names).to_numpy(zero_copy_only=False)
        return Intervals(distinct, chrom.indices.to_numpy(), start, end, labels)


def format_elements(first: Indices, elements: Intervals) -> pa.Array:
    """Row i lists `elements[first[i]:first[i + 1]]`."""
    numbers = (first, elements.contig, elements.start, elements.end)
    first, contig, start, end = (np.ascontiguousarray(each, np.int64) for each in numbers)
    names = text_buffers(pa.array(list(elements.contigs), pa.large_string()))
    return _text_array(*format_element_lists(first, contig, start, end, *names))


def join_lists(items: pa.Array, offsets: Indices) -> pa.Array:
    lists = pa.LargeListArray.from_arrays(offsets, items.cast(pa.large_string()))
    return pc.binary_join(lists, pa.scalar(";", pa.large_string()))


def _text_array(text: NDArray[np.uint8], offsets: Indices) -> pa.Array:
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, *map(pa.py_buffer, (offsets, text)))
