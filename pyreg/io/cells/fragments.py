"""Counting a fragments file into a cells x peaks matrix."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pyreg._native.fragments import FragmentMatcher
from pyreg.core.errors import InputError, no_match
from pyreg.core.parallel import progress
from pyreg.core.record import PathLike, Record, source_name
from pyreg.io.cells.matrix import Compressed, StoredMatrix
from pyreg.io.cells.sparse import Entries, sum_entries
from pyreg.io.reference.regions import read_intervals
from pyreg.io.tables import TableSource
from pyreg.io.text import read_blocks
from pyreg.model.contigs import contig_keys

BLOCK_BYTES = 16 << 20


def fragment_matrix(
    path: PathLike, peak_source: TableSource, obs: pd.DataFrame, record: Record
) -> StoredMatrix:
    """Each fragment of a cell in `obs` counts once, in the peak that it overlaps most.

    Counted in two peaks, it would make them look co-accessible.
    """
    peaks = read_intervals(peak_source, record)
    is_repeat = peaks.frame().duplicated().to_numpy()
    record.leave_out("peaks", is_repeat.sum(), "repeats of an interval", peaks[is_repeat].names)
    peaks = peaks[~is_repeat]
    key_of = contig_keys(peaks.contigs)
    codes, keys = pd.factorize(peaks.contigs.map(key_of))
    code_of = {key: code for code, key in enumerate(keys)}
    matcher = FragmentMatcher(
        obs.index,
        lambda name: code_of.get(key_of(name), -1),
        zip(codes[peaks.contig].tolist(), peaks.start.tolist(), peaks.end.tolist(), strict=True),
    )
    matrix = sum_entries(_overlaps(path, matcher), (len(obs), len(peaks)))

    in_cells = matcher.fragments - matcher.other_barcodes
    if not matcher.fragments:
        raise InputError("the file holds no fragments", path)
    if not in_cells:
        raise no_match("barcode", path, matcher.barcode_examples, "the cell table", obs.index)
    peak_name = source_name(peak_source)
    if matcher.other_contigs == in_cells:
        raise no_match("contig", path, matcher.contig_examples, peak_name, peaks.contigs)
    if not matrix.nnz:
        cause = f"no fragment overlaps a peak of {peak_name}; is the build the same?"
        raise InputError(cause, path)
    for count, reason, examples in [
        (matcher.other_barcodes, "of barcodes not in the cell table", matcher.barcode_examples),
        (matcher.other_contigs, "on contigs without peaks", matcher.contig_examples),
        (matcher.outside_peaks, "outside the peaks", []),
    ]:
        record.leave_out("fragments", count, reason, examples)
    return StoredMatrix(Compressed.of(matrix), obs, pd.DataFrame(index=peaks.names))


def _overlaps(path: PathLike, matcher: FragmentMatcher) -> Iterator[Entries]:
    with progress("Counting fragments", unit="B", unit_scale=True) as bar:
        for _, block in read_blocks(path, BLOCK_BYTES):
            try:
                cells, peaks = matcher.match(block)
            except ValueError as error:
                raise InputError(str(error), path, matcher.line) from error
            bar.update(len(block))
            yield cells, peaks, np.ones(len(cells), np.uint8)
