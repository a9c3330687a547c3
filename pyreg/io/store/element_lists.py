"""A network's `REs` column: per edge, elements such as `chr1_100_200` joined by semicolons."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pyreg._native.elements import (
    NameNumbers,
    format_element_lists,
    gather,
    parse_elements,
    split_lists,
)
from pyreg.core.arrays import Indices
from pyreg.core.errors import InputError, LimitError
from pyreg.core.thresholds import MAX_COORDINATE
from pyreg.io.tables import text_buffers
from pyreg.model.intervals import Intervals


class ElementParser:
    """Parses the column batch by batch, and numbers its distinct names."""

    def __init__(self, source: object) -> None:
        self._source, self._numbers = source, NameNumbers()

    def parse(self, lists: pa.Array, lines: Indices) -> tuple[Indices, NDArray[np.int32]]:
        """Where each row's elements start, and their numbers. `*` or nothing means none."""
        text, offsets = text_buffers(lists)
        if (text == ord(",")).any():
            text, offsets = text_buffers(pc.replace_substring(lists, ",", ";"))
        first, spans = split_lists(text, offsets)
        return first, self.number(text, first, spans, lines)

    def number(
        self, text: NDArray[np.uint8], first: Indices, spans: Indices, lines: Indices
    ) -> NDArray[np.int32]:
        """The numbers of elements that are already split."""
        known, listed = self._numbers.count, self._numbers.number(text, spans)
        names, offsets = self._numbers.distinct()
        contig_length, start, end = parse_elements(names, offsets[known:])
        for bad, kind, cause in [
            (contig_length == 0, InputError, "{!r} is not an element such as chr1_100_200"),
            (start > end, InputError, "an element starts after its end"),
            (
                end > MAX_COORDINATE,
                LimitError,
                f"an element ends past the limit of {MAX_COORDINATE:,}",
            ),
        ]:
            if bad.any():
                at = (listed == known + bad.argmax()).argmax()
                name = text[slice(*spans[at])].tobytes().decode()[:80]
                line = int(lines[np.searchsorted(first, at, "right") - 1])
                raise kind(cause.format(name), self._source, line)
        return listed

    def elements(self) -> Intervals:
        """By number, labelled as they were spelled."""
        names, offsets = self._numbers.distinct()
        contig_length, start, end = parse_elements(names, offsets)
        spans = np.column_stack([offsets[:-1], offsets[:-1] + contig_length])
        chrom = text_array(*gather(names, spans)).dictionary_encode()
        distinct = pd.Index(chrom.dictionary.to_pylist(), dtype=object)
        labels = text_array(names, offsets).to_numpy(zero_copy_only=False)
        return Intervals(distinct, chrom.indices.to_numpy(), start, end, labels)


def format_elements(first: Indices, elements: Intervals) -> pa.Array:
    """Row i lists `elements[first[i]:first[i + 1]]`."""
    numbers = (first, elements.contig, elements.start, elements.end)
    first, contig, start, end = (np.ascontiguousarray(each, np.int64) for each in numbers)
    names = text_buffers(pa.array(list(elements.contigs), pa.large_string()))
    return text_array(*format_element_lists(first, contig, start, end, *names))


def join_lists(items: pa.Array, offsets: Indices) -> pa.Array:
    lists = pa.LargeListArray.from_arrays(offsets, items.cast(pa.large_string()))
    return pc.binary_join(lists, pa.scalar(";", pa.large_string()))


def text_array(text: NDArray[np.uint8], offsets: Indices) -> pa.Array:
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, *map(pa.py_buffer, (offsets, text)))
