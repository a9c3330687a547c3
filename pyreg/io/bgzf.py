"""bgzip's blocks, each of which can be inflated on its own (SAM specification, section 4.1)."""

from collections.abc import Iterator

from isal import isal_zlib

from pyreg.core.errors import InputError
from pyreg.core.record import PathLike
from pyreg.io.text import BGZF_END, check_bgzf_end, reading

_HEADER_BYTES = 18
_MOST_TEXT = 1 << 16


def is_bgzf(path: PathLike) -> bool:
    with reading(path), open(path, "rb") as raw:
        return _opens_block(raw.read(_HEADER_BYTES))


def packed_runs(path: PathLike, size: int) -> Iterator[list[bytes]]:
    """Consecutive blocks, in runs that hold at most about `size` bytes of text."""
    check_bgzf_end(path)
    run: list[bytes] = []
    with reading(path), open(path, "rb", buffering=1 << 20) as raw:
        while header := raw.read(_HEADER_BYTES):
            rest = int.from_bytes(header[-2:], "little") + 1 - _HEADER_BYTES
            if not _opens_block(header) or rest < 0:
                raise InputError(f"the bgzip block before byte {raw.tell():,} is damaged", path)
            run.append(header + raw.read(rest))
            if len(run) * _MOST_TEXT >= size:
                yield run
                run = []
    yield run


def inflate(run: list[bytes], path: PathLike) -> bytes:
    """The text of the blocks, whose checksums are verified."""
    with reading(path):
        return b"".join([isal_zlib.decompress(block, 31, _MOST_TEXT) for block in run])


def _opens_block(header: bytes) -> bool:
    return header[:4] == BGZF_END[:4] and header[10:16] == BGZF_END[10:16]
