"""Splitting the rows of a delimited text file into columns of text."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from pyreg.core.errors import InputError
from pyreg.core.parallel import read_ahead
from pyreg.core.record import PathLike, Record
from pyreg.io.tables.layout import COMMENT, SPACES, Layout, is_filler, split_fields
from pyreg.io.tables.spreadsheet import unprotect
from pyreg.io.text import decoded, lacks_fields, read_blocks
from pyreg.io.workbook import count_other_sheets

Rows = tuple[list[pa.Array], NDArray[np.int64]]

# How an empty row or a comment can start. A track line is told by its number of fields.
_ODD_START = np.frombuffer(b"\n#,;\t ", np.uint8)


def text_batches(
    path: PathLike,
    layout: Layout,
    positions: list[int],
    record: Record,
    is_result: bool,
    finish: Callable[[Rows], pa.Table],
    shortcut: Callable[[bytes, int], Rows | None] | None = None,
) -> Iterator[pa.Table]:
    """What `finish` makes of the fields at `positions` and their lines, in one or more batches.

    `is_result` says that pyreg wrote the file, which then ends in a newline unless it was cut.
    `shortcut` may split a block, given with its first line's number, in place of this function.
    """

    def is_cut(earlier: list[tuple[int, str]], last: str) -> bool:
        lines = (line for number, line in earlier if number >= layout.first_line)
        rows = [split_fields(line, layout.separator) for line in lines if _is_row(line)]
        if not rows and layout.has_header and earlier:
            rows = [layout.names]
        return is_result or (
            _is_row(last) and lacks_fields(rows, split_fields(last, layout.separator))
        )

    record.leave_out("lines", len(layout.titles), f"above the table in {path}", layout.titles)
    count_other_sheets(path, record)
    yield finish(([pa.array([], pa.large_string()) for _ in positions], np.arange(0)))

    def batch(numbered: tuple[int, bytes]) -> tuple[pa.Table | None, int]:
        first, block = numbered
        if first < layout.first_line:
            block = block.split(b"\n", layout.first_line - first)[-1]
            first = layout.first_line
        if not block:
            return None, 0
        if shortcut and (rows := shortcut(block, first)):
            return finish(rows), 0
        rows, comments = _split(block, first, layout, positions, path, is_result)
        return rows and finish(rows), comments

    comments, threads = 0, 1 if shortcut else record.threads  # a shortcut may count as it goes
    for table, skipped in read_ahead(batch, read_blocks(path, is_cut=is_cut), threads):
        comments += skipped
        if table is not None:
            yield table
    record.leave_out("lines", comments, f"comments among the rows of {path}")


def _split(
    block: bytes, first: int, layout: Layout, positions: list[int], path: PathLike, is_result: bool
) -> tuple[Rows | None, int]:
    """A block's rows, if it has any, and its number of comments."""
    if not block.isascii():
        decoded(block, path, first)
    if layout.separator == SPACES and b'"' not in block:
        block = _squeezed(block)
    characters = np.frombuffer(block, np.uint8)
    bounds = np.append(0, np.flatnonzero(characters == ord("\n")) + 1)
    lines = np.arange(len(bounds) - 1) + first
    _refuse_second_header(block, bounds, layout, path, first)
    table, comments = None, 0
    odd_quotes = b'"' in block and (layout.separator == SPACES or b'\n""' in b"\n" + block)
    starts = characters[bounds[:-1]]
    if is_result and layout.separator == "\t":  # a result's first field may be empty
        starts = characters[bounds[:-1] + (starts == ord("\t"))]
    if not odd_quotes and not np.isin(starts, _ODD_START).any():
        table = _parse(block, layout, positions, len(lines))
    if table is None:
        block, lines, comments = _tidy(block, first, layout, path)
        if not block:
            return None, comments
        table = _parse(block, layout, positions, len(lines), tidied=True)
    if table is None:
        raise InputError("the rows from here on cannot be split into columns", path, first)
    arrays = [column.chunk(0) for column in table.columns]
    return (list(map(unprotect, arrays)) if layout.separator in ",;" else arrays, lines), comments


def _is_row(line: str) -> bool:
    return not is_filler(line) and not COMMENT.match(line)


def _squeezed(block: bytes) -> bytes:
    """Columns that were aligned with blanks, joined by single spaces."""
    characters = np.frombuffer(b"\n" + block.replace(b"\t", b" "), np.uint8)
    # A space stays if a field follows it, and then unless it opens the line.
    for step in (-1, 1):
        characters = characters[(characters != ord(" ")) | (np.roll(characters, step) > ord(" "))]
    return characters[1:].tobytes()


def _refuse_second_header(
    block: bytes, bounds: NDArray[np.int64], layout: Layout, path: PathLike, first: int
) -> None:
    header = layout.named_header.encode() + b"\n"
    header = _squeezed(header) if layout.separator == SPACES else header
    if layout.named_header and (np.diff(bounds) == len(header)).any():
        at = (b"\n" + block).find(b"\n" + header)
        if at >= 0:
            line = first + int(np.searchsorted(bounds, at))
            raise InputError("the header stands here again; join files without it", path, line)


def _parse(
    block: bytes, layout: Layout, positions: list[int], rows: int, tidied: bool = False
) -> pa.Table | None:
    """The block's columns, or None unless each line is one row of the table's width."""
    names = [str(i) for i in range(len(layout.names))]
    wanted = [names[i] for i in positions]
    try:
        table = csv.read_csv(
            pa.BufferReader(block),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
            csv.ParseOptions(
                delimiter="\x1f" if tidied else layout.separator,
                quote_char=False if tidied else '"',
                ignore_empty_lines=False,
            ),
            csv.ConvertOptions(
                include_columns=wanted,
                column_types=dict.fromkeys(wanted, pa.large_string()),
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    # An unclosed quote swallows the lines after it, or its own line's end.
    unclosed = b'"' in block and any(pc.any(pc.ends_with(c, "\n")).as_py() for c in table.columns)
    return table.combine_chunks() if len(table) == rows and not unclosed else None


def _tidy(
    block: bytes, first: int, layout: Layout, path: PathLike
) -> tuple[bytes, NDArray[np.int64], int]:
    """Line by line: drop empty rows and comments, and give each row the table's width."""
    width = len(layout.names)
    rows, lines, comments = [], [], 0
    for number, line in enumerate(block.decode().split("\n")[:-1], first):
        if is_filler(line):
            continue
        if COMMENT.match(line):
            comments += 1
            continue
        fields = split_fields(line, layout.separator)
        if line.count('"') % 2 and f'{layout.separator}"' in layout.separator + line:
            raise InputError("a quote is not closed on this line", path, number)
        if len(fields) != width:
            # Between spaces, a field too few could be any of them.
            if any(fields[width:]) or (layout.separator == SPACES and layout.has_header):
                cause = f"{len(fields)} fields, where the table has {width}"
                raise InputError(cause, path, number)
            fields = (fields + [""] * width)[:width]
        rows.append("\x1f".join(fields) + "\n")
        lines.append(number)
    return "".join(rows).encode(), np.array(lines, dtype=np.int64), comments
