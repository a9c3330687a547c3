"""Reading any table: delimited text as users save it, Parquet, or a DataFrame."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias, TypeGuard

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pyreg.core.errors import InputError, first_names
from pyreg.core.record import PathLike, Record, is_path, source_name
from pyreg.io.store.records import stored_record
from pyreg.io.tables.delimited import Rows, text_batches
from pyreg.io.tables.fields import Place, convert
from pyreg.io.tables.layout import Column, Layout, find_layout, locate
from pyreg.io.text import reading

TableSource: TypeAlias = PathLike | pd.DataFrame
# Given a table's layout and wanted columns by position, a block and its first line's number.
Shortcut: TypeAlias = Callable[[Layout, dict[int, Column], bytes, int], Rows | None]
LINE = "__line__"


def read_table(
    source: TableSource,
    columns: Sequence[Column],
    record: Record,
    *,
    positional: Sequence[str] = (),
    others: Column | None = None,
    layout: Layout | None = None,
) -> pd.DataFrame:
    """Read `columns` under their own names; the index is each row's line (or row) number.

    A file without a header is accepted if `positional` names its fields. Other columns are
    ignored, unless `others` is given as the pattern to read them by; they keep their names and
    their order. With no required column and no `positional`, the first full row is the header.
    A format that states where its rows begin gives their `layout`.
    """
    batches = read_batches(
        source, columns, record, positional=positional, others=others, layout=layout
    )
    frame = pa.concat_tables(batches).to_pandas().set_index(LINE)
    return frame.rename_axis("line")


def read_batches(
    source: TableSource,
    columns: Sequence[Column],
    record: Record,
    *,
    positional: Sequence[str] = (),
    others: Column | None = None,
    layout: Layout | None = None,
    shortcut: Shortcut | None = None,
) -> Generator[pa.Table, None, None]:
    """`read_table` in bounded memory: one or more Arrow tables, with line numbers in `LINE`.

    A reader's `shortcut` splits the blocks of a text file that it can, into the wanted columns.
    One that it gives as None it has read itself, and the batch lacks it.
    """
    name = source_name(source)
    # Looking for the record also refuses a result from a newer version.
    is_result = is_path(source) and stored_record(source) is not None

    def finish(rows: Rows) -> pa.Table:
        arrays, lines = rows
        place, cells = Place(name, lines), zip(arrays, wanted.values(), strict=True)
        converted = {c.name: convert(array, c, place) for array, c in cells if array is not None}
        return pa.table(converted | {LINE: lines})

    if is_text_file(source):
        layout = layout or find_layout(source, columns, positional)
        wanted = _choose(layout.names, columns, others, name)
        split = partial(shortcut, layout, wanted) if shortcut else None
        yield from text_batches(source, layout, list(wanted), record, is_result, finish, split)
    else:
        names = column_names(source)
        if names == [str(i) for i in range(len(names))]:  # as pandas reads a headerless file
            names[: len(positional)] = positional[: len(names)]
        wanted = _choose(names, columns, others, name)
        yield from map(finish, _typed_batches(source, list(wanted)))


def column_names(source: TableSource, columns: Sequence[Column] = ()) -> list[str]:
    """The header: the row that names `columns`, or else the first full row, which may be data."""
    if isinstance(source, pd.DataFrame):
        return [str(name) for name in source.columns]
    if not is_path(source):
        tables = ", ".join(source.tables()) if hasattr(source, "tables") else ""
        held = tables and f"; give one of its tables ({tables})"
        raise InputError(f"expected a path or a DataFrame, not {source_name(source)}{held}")
    if _is_parquet(source):
        with reading(source, pa.ArrowException):
            return list(pq.read_schema(source).names)
    return find_layout(source, columns, ()).names


def is_text_file(source: object) -> TypeGuard[PathLike]:
    return is_path(source) and not _is_parquet(source)


def _is_parquet(path: PathLike) -> bool:
    return os.fspath(path).lower().endswith(".parquet")


def _choose(
    names: list[str], columns: Sequence[Column], others: Column | None, source: str
) -> dict[int, Column]:
    """The columns to read, by position."""
    found = locate(columns, names)
    for column in columns:
        if column.required and column.name not in found:
            present = ", ".join(first_names(names, 12))
            raise InputError(f"no column {column.name!r}; the columns are {present}", source)
    wanted = {found[column.name]: column for column in columns if column.name in found}
    if others is not None:
        # A separator at the end of each row leaves nameless columns there.
        last = max((i for i, name in enumerate(names) if name), default=0)
        for i, name in enumerate(names[: last + 1]):
            wanted.setdefault(i, replace(others, name=name or f"column{i + 1}"))
    header = pd.Index(names)
    repeated = set(header[header.duplicated()]) - {""}
    for i, column in wanted.items():
        if names[i] in repeated and not column.may_repeat:
            raise InputError(f"the header names the column {names[i]!r} more than once", source)
    return wanted


def _typed_batches(
    source: TableSource, positions: list[int]
) -> Iterator[tuple[list[pa.Array], np.ndarray]]:
    if isinstance(source, pd.DataFrame):
        yield [_to_arrow(source.iloc[:, i]) for i in positions], np.arange(len(source)) + 1
        return
    with reading(source, pa.ArrowException), pq.ParquetFile(source) as parquet:
        fields = [parquet.schema_arrow.field(i) for i in positions]
        yield [pa.array([], field.type) for field in fields], np.arange(0)
        done = 0
        for batch in parquet.iter_batches(columns=[field.name for field in fields]):
            yield [batch[field.name] for field in fields], np.arange(len(batch)) + done + 1
            done += len(batch)


def _to_arrow(column: pd.Series) -> pa.Array:
    if column.dtype == object:
        column = column.astype("string")  # it may mix numbers with text
    array = pa.array(column, from_pandas=True)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
