"""Counting a fragments file into a cells x peaks matrix."""

import os
from collections.abc import Iterator
from functools import cache
from itertools import islice

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from pyreg._native.fragments import BarcodeCounter, FragmentMatcher, Matches
from pyreg.core.errors import InputError, LimitError, first_names, no_match
from pyreg.core.parallel import ordered_map, progress
from pyreg.core.record import PathLike, Record
from pyreg.io import bgzf
from pyreg.io.cells.sparse import count_entries
from pyreg.io.text import MAX_LINE_BYTES, read_blocks
from pyreg.model.contigs import contig_keys
from pyreg.model.intervals import Intervals

BLOCK_BYTES = 2 << 20

# The start of a file shows its cells once it has so many blocks and, if sorted by cell, barcodes.
_SHOWN_BLOCKS, _SHOWN_BARCODES, _MOST_BLOCKS = 8, 1_000, 256


def likely_cells(path: PathLike) -> pd.Index:
    """Barcodes that the file's start shows to be cells. Most others have a few fragments too."""
    counter = BarcodeCounter()
    for number, (_, block) in enumerate(islice(read_blocks(path, BLOCK_BYTES), _MOST_BLOCKS), 1):
        counter.add(block)
        if number >= _SHOWN_BLOCKS and len(counter) >= _SHOWN_BARCODES:
            break
    depths = np.sort(counter.counts()).astype(np.int64)
    # The deepest barcodes, which hold a quarter of the fragments, are cells in any library.
    deep = depths[4 * depths.cumsum() > 3 * depths.sum()][:1].sum()
    return pd.Index(counter.with_at_least(-(-deep // 10)), dtype=str).unique()


def count_fragments(
    path: PathLike,
    barcodes: pd.Index,
    peaks: Intervals,
    peak_name: str,
    record: Record,
    threads: int | None,
) -> csr_array:
    """Each fragment of these barcodes counts once, in the peak that it overlaps most.

    Counted in two peaks, it would make them look co-accessible.
    """
    key_of = contig_keys(peaks.contigs)
    codes, keys = pd.factorize(peaks.contigs.map(key_of))
    code_of = {key: code for code, key in enumerate(keys)}
    matcher = FragmentMatcher(
        barcodes,
        cache(lambda name: code_of.get(key_of(name), -1)),
        zip(codes[peaks.contig].tolist(), peaks.start.tolist(), peaks.end.tolist(), strict=True),
    )
    lost = np.zeros(3, np.int64)
    other_barcodes: list[str] = []
    other_contigs: list[str] = []

    def entries() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        lines = 0
        with progress("Counting fragments", unit=" lines", unit_scale=True) as bar:
            for found in _matches(path, matcher, threads):
                lines += found.lines
                if found.fault:
                    raise InputError(found.fault, path, lines)
                lost[:] += found.other_barcodes, found.other_contigs, found.outside_peaks
                other_barcodes[:] = first_names(other_barcodes + found.barcode_examples)
                other_contigs[:] = first_names(other_contigs + found.contig_examples)
                bar.update(found.lines)
                yield found.cells, found.peaks

    matrix = count_entries(entries(), (len(barcodes), len(peaks)), threads)
    if not matrix.nnz:
        if lost[2]:
            cause = f"no fragment overlaps a peak of {peak_name}; is the build the same?"
            raise InputError(cause, path)
        if lost[1]:
            raise no_match("contig", path, other_contigs, peak_name, peaks.contigs)
        if lost[0]:
            raise no_match("barcode", path, other_barcodes, "the cell table", barcodes)
        raise InputError("the file holds no fragments", path)
    record.leave_out("fragments", lost[0], "of barcodes not in the cell table", other_barcodes)
    record.leave_out("fragments", lost[1], "on contigs without peaks", other_contigs)
    record.leave_out("fragments", lost[2], "outside the peaks")
    return matrix


def _matches(path: PathLike, matcher: FragmentMatcher, threads: int | None) -> Iterator[Matches]:
    """For all the lines, in order."""

    def whole(lines: bytes) -> Matches:
        return matcher.match(lines, 0, len(lines))

    if not os.path.isfile(path) or not bgzf.is_bgzf(path):
        blocks = (block for _, block in read_blocks(path, BLOCK_BYTES))
        yield from ordered_map(whole, blocks, threads=threads)
        return

    def inner(run: list[bytes]) -> tuple[bytes, Matches, bytes]:
        """A run of blocks starts and ends in mid-line."""
        text = bgzf.inflate(run, path)
        text = text if b"\n" in text else text.replace(b"\r", b"\n")
        start, end = text.find(b"\n") + 1, text.rfind(b"\n") + 1
        return text[:start], matcher.match(text, start, end), text[end:]

    begun = b""
    for head, found, tail in ordered_map(
        inner, bgzf.packed_runs(path, BLOCK_BYTES), threads=threads
    ):
        if head:
            yield whole((begun + head).removeprefix(b"\xef\xbb\xbf"))
        yield found
        begun = tail if head else begun + tail
        if len(begun) > MAX_LINE_BYTES:
            raise LimitError(f"a line is longer than the limit of {MAX_LINE_BYTES >> 20} MB", path)
    yield whole(begun + b"\n")
