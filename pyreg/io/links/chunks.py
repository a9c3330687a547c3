"""A table of links as it is stored, a chunk at a time, with numbers in place of its names."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pyreg.core import spill
from pyreg.core.errors import InputError
from pyreg.core.record import PathLike, Record, source_name
from pyreg.io.reference.regions import check_coordinates, parse_region_names
from pyreg.io.tables import LINE, Column, Place, TableSource, convert, locate, read_batches
from pyreg.io.text import reading
from pyreg.model.intervals import PLACE, Intervals
from pyreg.options.common import Q_COLUMNS

COLUMNS = {
    column.name: column
    for column in [
        Column("peak1"),
        Column("peak2"),
        Column("group", required=False),
        Column("score", "number", aliases=("coaccess",), blank_ok=True),
        *(Column(name, "number", required=False, blank_ok=True) for name in Q_COLUMNS),
        *(Column(f"chrom{side}", required=False) for side in "12"),
        *(Column(name + side, "integer", required=False) for name in PLACE[1:] for side in "12"),
    ]
}
COORDINATES = {name + side for name in PLACE for side in "12"}


@dataclass(frozen=True)
class Chunk:
    """Some rows, with the columns under the names of `COLUMNS`."""

    columns: dict[str, pa.Array]
    place: Place

    def take(self, rows: np.ndarray) -> "Chunk":
        columns = {name: values.take(rows) for name, values in self.columns.items()}
        return Chunk(columns, replace(self.place, lines=self.place.lines[rows]))

    def checked(self, name: str) -> pa.Array:
        return convert(self.columns[name], COLUMNS[name], self.place)

    def numbers(self, name: str) -> np.ndarray:
        if self.columns[name].type == pa.float64():
            values = self.columns[name].to_numpy(zero_copy_only=False)
            if not np.isinf(values).any():
                return values
        return self.checked(name).to_numpy(zero_copy_only=False)

    def names(self, name: str) -> tuple[np.ndarray, pa.Array]:
        """A column's distinct names as they first appear, and each row's position among them."""
        values = self.columns[name]
        if not pa.types.is_dictionary(values.type) or values.null_count:
            values = self.checked(name).dictionary_encode()
            return values.indices.to_numpy(), values.dictionary
        codes, used = pd.factorize(values.indices.to_numpy())
        names = convert(values.dictionary.take(used), Column(name, blank_ok=True), self.place)
        if pc.any(pc.equal(names, "")).as_py():
            self.checked(name)  # names the line
        return codes, names

    def peaks(self, side: str, codes: np.ndarray, names: pa.Array, which: np.ndarray) -> Intervals:
        """Where some of the `names` of a column of peaks lie."""
        if not self.columns.keys() >= COORDINATES:
            return Intervals.of(
                parse_region_names(names.take(which).to_pylist(), self.place.source)
            )
        own = self.take(first_rows(codes)[which])
        places = pa.table({name: own.checked(name + side) for name in PLACE}).to_pandas()
        check_coordinates(places, self.place.source)
        return Intervals.of(places)


def first_rows(codes: np.ndarray) -> np.ndarray:
    """Where each code of `Chunk.names` first stands."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def table_chunks(source: TableSource, record: Record) -> Iterator[Chunk]:
    """One or more chunks of any table."""
    for table in read_batches(source, list(COLUMNS.values()), record):
        for at in range(0, max(len(table), 1), spill.BATCH_ROWS):
            part = table.slice(at, spill.BATCH_ROWS)
            columns = {name: part[name].combine_chunks() for name in part.column_names}
            lines = columns.pop(LINE).to_numpy()
            yield Chunk(columns, Place(source_name(source), lines))


class ParquetLinks:
    """A Parquet file, whose names are read as dictionaries and whose row groups can be chosen."""

    def __init__(self, path: PathLike, record: Record) -> None:
        self._name, self._path = os.fspath(path), Path(path).absolute()
        with reading(path, pa.ArrowException):
            self._identity = self._identify()
            self.no_rows = next(table_chunks(path, record))  # checks the columns
            self.metadata = pq.read_metadata(path)
        stored = self.metadata.schema.to_arrow_schema().names
        self.stored = {
            name: stored[i] for name, i in locate(list(COLUMNS.values()), stored).items()
        }

    @cached_property
    def bounds(self) -> np.ndarray:
        """The rows before each row group, and their total."""
        groups = map(self.metadata.row_group, range(self.metadata.num_row_groups))
        return np.cumsum([0, *(group.num_rows for group in groups)])

    def statistics(self, name: str) -> Iterator[pq.Statistics | None]:
        """A column's, in each row group."""
        at = [column.path for column in self.metadata.schema].index(self.stored[name])
        for group in range(self.metadata.num_row_groups):
            yield self.metadata.row_group(group).column(at).statistics

    def chunks(
        self, row_groups: Iterable[int] | None = None, names: Sequence[str] | None = None
    ) -> Iterator[Chunk]:
        stored = {name: self.stored[name] for name in names or self.stored}
        text = [stored[name] for name in stored if COLUMNS[name].kind == "text"]
        self._require_unchanged()
        with (
            reading(self._name, pa.ArrowException),
            pq.ParquetFile(
                self._path,
                metadata=self.metadata,
                read_dictionary=text,
                buffer_size=1 << 20,  # or else a row group's whole column is held
                pre_buffer=False,
            ) as file,
        ):
            for group in range(len(self.bounds) - 1) if row_groups is None else row_groups:
                done = self.bounds[group]
                for batch in file.iter_batches(
                    spill.BATCH_ROWS, [group], list(stored.values()), use_threads=len(stored) > 1
                ):
                    self._require_unchanged()
                    lines = np.arange(done + 1, done + len(batch) + 1)
                    done += len(batch)
                    columns = {name: batch[field] for name, field in stored.items()}
                    yield Chunk(columns, Place(self._name, lines))

    def _identify(self) -> tuple[int, ...]:
        status = self._path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns

    def _require_unchanged(self) -> None:
        if not self._path.exists() or self._identify() != self._identity:
            raise InputError("the file has changed since it was opened; read it again", self._name)


class Numbering:
    """Numbers names in the order in which they come."""

    def __init__(self) -> None:
        self.known: dict[str, int] = {}

    def __call__(self, names: pa.Array) -> np.ndarray:
        known, numbers = self.known, np.full(len(names), -1, np.int32)
        if 4 * len(names) > len(known):  # as in a shuffled table, where hashing them anew pays
            listed = pa.array(list(known), names.type)
            numbers[:] = pc.index_in(names, listed).fill_null(-1).to_numpy()
        rest = np.flatnonzero(numbers < 0)
        numbers[rest] = [known.setdefault(n, len(known)) for n in names.take(rest).to_pylist()]
        return numbers
