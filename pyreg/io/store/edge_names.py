"""The TFs, targets and elements of a network's rows, numbered as they are read."""

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pyreg._native.elements import NameNumbers, PlainRows, gather
from pyreg.core.arrays import Indices
from pyreg.io.store.element_lists import ElementParser, text_array
from pyreg.io.tables import LINE, Column, text_buffers
from pyreg.io.tables.delimited import Rows
from pyreg.io.tables.layout import Layout

_ENDS = ("TF", "TG")


class EdgeNames:
    """Takes `TF`, `TG` and `REs` out of each batch, or straight from the text where it is plain."""

    def __init__(self, source: object) -> None:
        self.parser, self._rows = ElementParser(source), PlainRows()
        self._names = {end: NameNumbers() for end in _ENDS}
        self._numbers: dict[str, list[NDArray[np.int32]]] = {name: [] for name in (*_ENDS, "REs")}
        self._counts: list[Indices] = []

    def take(self, batch: pa.Table) -> pa.Table:
        """The rest of the batch."""
        if "TF" not in batch.column_names:  # `shortcut` has taken them
            return batch
        for end in _ENDS:
            text, offsets = text_buffers(batch[end].combine_chunks())
            spans = np.column_stack([offsets[:-1], offsets[1:]])
            self._numbers[end].append(self._names[end].number(text, spans))
        has_lists = "REs" in batch.column_names
        lists = batch["REs"].combine_chunks() if has_lists else pa.repeat("", len(batch))
        self._add_lists(*self.parser.parse(lists.cast(pa.large_string()), batch[LINE].to_numpy()))
        return batch.select([name for name in batch.column_names if name not in self._numbers])

    def shortcut(
        self, layout: Layout, wanted: dict[int, Column], block: bytes, line: int
    ) -> Rows | None:
        """For `read_batches`. It leaves to the general reader whatever needs its care."""
        at = {column.name: position for position, column in wanted.items()}
        if layout.separator != "\t" or "REs" not in at:
            return None
        text = np.frombuffer(block, np.uint8)
        if (split := self._rows.split(text, len(layout.names), at["REs"])) is None:
            return None
        fields, first, spans = split
        if any(np.equal(*fields[at[end]].T).any() for end in _ENDS):  # an empty name
            return None
        if np.any(text[fields[at["Score"], :, 0]] > ord("9")):  # such as a second header
            return None
        lines = line + np.arange(len(first) - 1)
        self._add_lists(first, self.parser.number(text, first, spans, lines))
        for end in _ENDS:
            self._numbers[end].append(self._names[end].number(text, fields[at[end]]))
        return [
            None if column.name in self._numbers else text_array(*gather(text, fields[position]))
            for position, column in wanted.items()
        ], lines

    def _add_lists(self, first: Indices, listed: NDArray[np.int32]) -> None:
        self._counts.append(np.diff(first))
        self._numbers["REs"].append(listed)

    def distinct(self, end: str) -> pd.Index:
        return pd.Index(text_array(*self._names[end].distinct()).to_pylist(), dtype=object)

    def numbers(self, column: str) -> NDArray[np.int32]:
        return np.concatenate(self._numbers[column])

    def first_listed(self) -> Indices:
        return np.cumsum(np.concatenate([[0], *self._counts]))
