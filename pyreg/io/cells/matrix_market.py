"""Matrix Market files, read in blocks so that an atlas needs no 16 bytes an entry."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv
from scipy.sparse import csr_array

from pyreg.core.errors import InputError
from pyreg.io.cells.sparse import Entries, sum_entries
from pyreg.io.text import read_blocks, read_lines

BLOCK_BYTES = 32 << 20

_FIELDS = {"row": pa.int32(), "column": pa.int32(), "value": pa.float64()}
_BANNER = re.compile(r"%%MatrixMarket\s+matrix\s+coordinate\s+(\w+)\s+general\s*", re.IGNORECASE)
_SIZES = re.compile(r"\s*(\d{1,18})\s+(\d{1,18})\s+(\d{1,18})\s*", re.ASCII)


def read_matrix_market(path: Path, cells: int, features: int) -> csr_array:
    """Cells x features, whichever way round the file has them."""
    width, sizes_line, (rows, columns, promised) = _header(path)
    if (shape := (rows, columns)) not in [(features, cells), (cells, features)]:
        names = f"{features} features and {cells} barcodes"
        raise InputError(f"the matrix is {rows} x {columns}, but there are {names}", path)

    def entries() -> Iterator[Entries]:
        found = 0
        for first, block in read_blocks(path, BLOCK_BYTES):
            if first <= sizes_line:
                block, first = block.split(b"\n", sizes_line + 1 - first)[-1], sizes_line + 1
            numbers = _parse(block, width, shape) or _parse_lines(block, width, shape, path, first)
            found += len(numbers[0])
            feature, cell = numbers[:2] if rows == features else numbers[1::-1]
            yield cell - 1, feature - 1, numbers[2] if width == 3 else np.ones(len(cell), np.uint8)
        if found != promised:
            cause = f"{found:,} entries, where the header has {promised:,}; is the file truncated?"
            raise InputError(cause, path)

    return sum_entries(entries(), (cells, features))


def _header(path: Path) -> tuple[int, int, list[int]]:
    """The fields a line, the last line of the header, and its rows, columns and entries."""
    lines = read_lines(path, size=1 << 16)
    banner = _BANNER.fullmatch(next(lines, (1, ""))[1])
    if not banner or banner[1].lower() not in ("integer", "real", "double", "pattern"):
        expected = "%%MatrixMarket matrix coordinate integer|real|pattern general"
        raise InputError(f"expected the line {expected!r}", path, 1)
    number, line = next(((n, s) for n, s in lines if s.strip() and s[0] != "%"), (1, ""))
    sizes = _SIZES.fullmatch(line)
    if not sizes:
        raise InputError("expected the numbers of rows, columns and entries", path, number)
    return 2 if banner[1].lower() == "pattern" else 3, number, [int(n) for n in sizes.groups()]


def _parse(block: bytes, width: int, bounds: tuple[int, int]) -> list[np.ndarray] | None:
    """The columns of valid lines with single spaces, or else None."""
    # Not scipy.io.mmread, in which a damaged line can crash the interpreter.
    types = dict(list(_FIELDS.items())[:width])
    try:
        table = csv.read_csv(
            pa.BufferReader(block),
            csv.ReadOptions(column_names=list(types), use_threads=False),
            csv.ParseOptions(delimiter=" ", quote_char=False),
            csv.ConvertOptions(column_types=types, null_values=[]),
        )
    except pa.ArrowInvalid:
        return None
    numbers = [column.to_numpy() for column in table.columns]
    inside = (((n >= 1) & (n <= bound)).all() for n, bound in zip(numbers, bounds, strict=False))
    return numbers if all(inside) else None


def _parse_lines(
    block: bytes, width: int, bounds: tuple[int, int], path: Path, first: int
) -> list[np.ndarray]:
    """Slower, but takes any white space and names the line at fault."""
    entries = []
    for number, line in enumerate(block.split(b"\n"), first):
        fields = line.split()
        if not fields or line.startswith(b"%"):
            continue
        try:
            entry = [*map(int, fields[:2]), *map(float, fields[2:])]
        except ValueError:
            entry = []
        if len(entry) != width or not (1 <= entry[0] <= bounds[0] and 1 <= entry[1] <= bounds[1]):
            expected = f"{width} numbers: a row to {bounds[0]}, a column to {bounds[1]}"
            expected += " and a value" * (width - 2)
            found = line[:60].decode(errors="replace")
            raise InputError(f"expected {expected}, not {found!r}", path, number)
        entries.append(entry)
    return list(np.reshape(entries, (-1, width)).T)
