"""Opening a user's text file, compressed or not."""

import io
import lzma
import os
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
from isal import isal_zlib
from xopen import xopen

from pyreg.core.errors import InputError, LimitError
from pyreg.core.record import PathLike
from pyreg.io.workbook import is_workbook, sheet_text

MAX_LINE_BYTES = 64 << 20
BLOCK_BYTES = 4 << 20
# So many rows that end alike show how a file's rows end.
ROWS_TO_SHOW_A_HABIT = 10

# Given the lines before it, each with its number, whether a last line with no newline is cut short.
IsCut = Callable[[list[tuple[int, str]], str], bool]

_LINES_COMPARED = 1000
_DAMAGE: tuple[Any, ...] = (OSError, zlib.error, isal_zlib.error, lzma.LZMAError)
BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
BIGWIG_MAGIC = bytes.fromhex("26fc8f88"), bytes.fromhex("888ffc26")
TWO_BIT_MAGIC = bytes.fromhex("4327411a"), bytes.fromhex("1a412743")
# Saving these as UTF-8 would not help.
_BINARY = {
    BIGWIG_MAGIC: "a bigWig",
    (bytes.fromhex("ebf28987"),): "a bigBed",
    TWO_BIT_MAGIC: "a 2bit",
    (b"\x89HDF",): "an HDF5",
    (b"BAM\1", b"CRAM"): "an alignment",
    (b"X\n\0\0", b"RDX2", b"RDX3"): "an R data",
    (b"PAR1",): "a Parquet",
}


@contextmanager
def reading(path: PathLike, *also: type[Exception]) -> Iterator[None]:
    """Turn what libraries raise about a damaged file into an InputError that names it."""
    damage: tuple[type[Exception], ...] = (*_DAMAGE, *also)
    try:
        yield
    except InputError:
        raise
    except UnicodeDecodeError as error:
        raise InputError("not UTF-8 text; save it as UTF-8", path) from error
    except EOFError as error:
        raise InputError("the file is truncated", path) from error
    except damage as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot be read: {cause}", path) from error


def check_bgzf_end(path: PathLike) -> None:
    """A bgzip file cut between two blocks is valid gzip; only its end marker tells."""
    with reading(path), open(path, "rb") as raw:
        start = raw.read(14)
        if start[:4] == BGZF_END[:4] and start[12:] == BGZF_END[12:14]:
            raw.seek(max(raw.seek(0, os.SEEK_END) - len(BGZF_END), 0))
            if raw.read() != BGZF_END:
                raise InputError("the file is truncated (no bgzip end marker)", path)


@contextmanager
def open_binary(path: PathLike) -> Iterator[BinaryIO]:
    """The decompressed bytes of a file, or a workbook's as text. Damage becomes an InputError."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError("a file is needed here, not a folder or a pipe", path)
    check_bgzf_end(path)
    with reading(path):
        stream = io.BytesIO(sheet_text(path)) if is_workbook(path) else xopen(path, "rb", threads=0)
        with stream:
            yield stream


def decoded(block: bytes, path: PathLike, first: int) -> str:
    """The text of a block that starts on the line `first`."""
    try:
        return block.decode()
    except UnicodeDecodeError as error:
        raise not_text(path, first + block.count(b"\n", 0, error.start)) from error


def not_text(path: PathLike, line: int) -> InputError:
    with open_binary(path) as stream:
        magic = stream.read(4)
    for starts, kind in _BINARY.items():
        if magic in starts:
            remedy = "; end its name in .parquet" * (magic == b"PAR1")
            return InputError(f"{kind} file, where text is needed{remedy}", path)
    return InputError("not UTF-8 text; save it as UTF-8", path, line)


def lacks_fields(earlier: Sequence[Sequence[str]], last: Sequence[str]) -> bool:
    """Whether a last row stops before any of the rows above it does."""

    def filled(row: Sequence[str]) -> int:
        return max((i + 1 for i, field in enumerate(row) if field), default=0)

    if not earlier or not 0 < filled(last) < min(map(filled, earlier)):
        return False
    return len(last) < min(map(len, earlier)) or len(earlier) >= ROWS_TO_SHOW_A_HABIT


def _lacks_tabs(earlier: list[tuple[int, str]], last: str) -> bool:
    return lacks_fields([line.split("\t") for _, line in earlier], last.split("\t"))


def read_blocks(
    path: PathLike, size: int = BLOCK_BYTES, is_cut: IsCut | None = _lacks_tabs
) -> Iterator[tuple[int, bytes]]:
    """Whole lines in blocks of about `size` bytes, each with its first line's number.

    Every line ends in a bare newline, and a byte-order mark is gone. A file with no final newline
    may be whole or truncated, and `is_cut` tells which; by default its rows are tab-separated.
    """
    line, before = 1, b""
    with open_binary(path) as stream:
        while block := stream.read(size):
            rest = stream.readline(MAX_LINE_BYTES + 1)
            if len(rest) > MAX_LINE_BYTES:
                limit = f"a line is longer than the limit of {MAX_LINE_BYTES >> 20} MB"
                raise LimitError(limit, path, line + block.count(b"\n"))
            block = (block.removeprefix(b"\xef\xbb\xbf") if line == 1 else block) + rest
            if b"\r" in block:
                block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            if not block.endswith(b"\n"):
                if is_cut is not None:
                    _refuse_cut(before + block, line + block.count(b"\n"), is_cut, path)
                block += b"\n"
            yield line, block
            before = block
            line += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


def _refuse_cut(ending: bytes, number: int, is_cut: IsCut, path: PathLike) -> None:
    *lines, last = ending.decode(errors="replace").rsplit("\n", _LINES_COMPARED + 1)[
        -_LINES_COMPARED:
    ]
    numbered = enumerate(lines, number - len(lines))
    earlier = [(n, line) for n, line in numbered if line.strip() and not line.startswith("#")]
    is_text = b"\0" not in ending  # UTF-16 and binary files get their own message
    if is_text and last.strip() and not last.startswith("#") and is_cut(earlier, last):
        cause = "the file is truncated: it stops in mid-line. If it is whole, end it with a newline"
        raise InputError(cause, path, number)


def read_lines(
    path: PathLike, size: int = BLOCK_BYTES, is_cut: IsCut | None = None
) -> Generator[tuple[int, str], None, None]:
    """Each line with its number, without the line ending."""
    for first, block in read_blocks(path, size, is_cut):
        yield from enumerate(decoded(block, path, first).split("\n")[:-1], first)
