"""Tables of numbers that wait on disk, and sorting them there."""

import mmap
import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from threading import Lock

import numpy as np
import pandas as pd

from pyreg.core.errors import PyregError

# Rows of a long table that are worked on at a time.
BATCH_ROWS = 1 << 18

_KEY_RANGES = 4096
_KEPT_BYTES = 4 << 20  # a small table needs no disk


class Spill:
    """Rows with the same columns, in a temporary file that vanishes with this object."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_KEPT_BYTES, buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.rows, self._mapping = 0, Lock()

    def append(self, table: pd.DataFrame) -> None:
        records = table.to_records(index=False)
        self._dtype, rest = records.dtype, memoryview(records.view(np.uint8, np.ndarray))
        try:
            self._file.seek(0, os.SEEK_END)
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            cause = f"cannot write a temporary file in {tempfile.gettempdir()}: {error.strerror}"
            raise PyregError(f"{cause}; set TMPDIR to a folder with more room") from error
        self.rows += len(records)

    def read(self, spans: Iterable[tuple[int, int]]) -> pd.DataFrame:
        """The rows from each span's start up to its stop."""
        size, parts = self._dtype.itemsize, []
        for at, stop in spans:
            self._file.seek(at * size)
            parts.append(self._file.read((stop - at) * size))
        records = np.frombuffer(b"".join(parts), self._dtype)
        columns = {name: records[name].copy() for name in self._dtype.names}
        return pd.DataFrame(columns, copy=False)

    def mapped(self) -> np.ndarray:
        """All rows as records, which take memory only where they are read and while they last."""
        with self._mapping:  # the first call may move a small table to disk
            descriptor = self._file.fileno()
        return np.frombuffer(mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ), self._dtype)

    def batches(self) -> Iterator[pd.DataFrame]:
        """All rows as they came, in one or more tables."""
        for start in range(0, max(self.rows, 1), BATCH_ROWS):
            yield self.read([(start, min(start + BATCH_ROWS, self.rows))])


class SortedSpill:
    """One or more tables, sorted by the column `key`, a whole number below `limit`."""

    def __init__(self, tables: Iterable[pd.DataFrame], key: str, limit: int) -> None:
        self._spill, self._key, self._step = Spill(), key, limit // _KEY_RANGES + 1
        edges, runs = np.arange(0, limit + self._step + 1, self._step), []
        for table in gathered(tables):
            run = sorted_by(table, table[key].to_numpy())
            runs.append(self._spill.rows + np.searchsorted(run[key], edges))
            self._spill.append(run)
        self._bounds = np.array(runs).T  # where each range of keys starts in each run

    def batches(self, first: int = 0, last: int | None = None) -> Iterator[pd.DataFrame]:
        """At least the keys from `first` to `last`. A key's rows stay together, in their order."""
        bounds = self._bounds[
            first // self._step : None if last is None else last // self._step + 2
        ]
        before = (bounds - bounds[0]).sum(axis=1)
        cuts = np.unique(before[:-1] // BATCH_ROWS, return_index=True)[1]
        for low, high in zip(cuts, [*cuts[1:], -1], strict=True):
            table = self._spill.read(zip(bounds[low], bounds[high], strict=True))
            yield sorted_by(table, table[self._key].to_numpy())


def sorted_by(table: pd.DataFrame, keys: np.ndarray) -> pd.DataFrame:
    is_sorted = (keys[1:] >= keys[:-1]).all()
    return table if is_sorted else table.take(np.argsort(keys, kind="stable"))


def gathered(tables: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """The same rows, with short tables joined."""
    held, rows = [], 0
    for table in tables:
        held.append(table)
        rows += len(table)
        if 2 * rows > BATCH_ROWS:
            joined, held, rows = pd.concat(held) if len(held) > 1 else table, [], 0
            yield joined
    if held:
        yield pd.concat(held)
