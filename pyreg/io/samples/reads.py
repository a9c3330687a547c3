"""The spans of aligned reads (BAM, CRAM), of fragments or of a track's steps, a batch at a time."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pysam

from pyreg.core.arrays import Indices
from pyreg.core.errors import InputError
from pyreg.core.record import PathLike, Record
from pyreg.io.reference.regions import PLACE_COLUMNS, check_coordinates
from pyreg.io.samples.tracks import bigwig_lengths, is_bigwig, is_track, read_steps
from pyreg.io.tables import LINE, column_names, read_batches
from pyreg.io.text import check_bgzf_end, open_binary, reading
from pyreg.model.contigs import contig_key
from pyreg.model.intervals import PLACE

# Unmapped, secondary, failed and duplicate reads, which `samtools bedcov` skips too.
SKIPPED_FLAGS = 0x704
# Flag, contig, position and CIGAR. Without the bases, htslib never looks for a CRAM's reference.
_CRAM_FIELDS = b"required_fields=0x2e"
_CRAM_END = b"EOF"
_CRAM_END_BYTES = 38
_READS_PER_BATCH = 250_000


class Spans(NamedTuple):
    """Reads of one contig, 0-based and half-open, and how many more were skipped by their flag."""

    contig: str
    start: Indices
    end: Indices
    skipped: int = 0
    depth: np.ndarray | None = None  # of a track's steps, where a read has 1


def contig_lengths(path: PathLike) -> dict[str, int] | None:
    """What the header of an alignment or bigWig file states, else None. Checks index and format."""
    if not _is_alignment(path):
        if is_bigwig(path):
            return bigwig_lengths(path)
        column_names(path, PLACE_COLUMNS)
        return None
    with alignments(path) as file:
        return dict(zip(file.references, file.lengths, strict=True))


def read_spans(path: PathLike, contigs: Iterable[str], threads: int = 1) -> Iterator[Spans]:
    """Spans on `contigs`, however the file spells them. Text gives those of all contigs."""
    if holds_track(path):
        for places, depth in read_steps(path, contigs):
            for contig, own in places.chrom.groupby(places.chrom, observed=True).indices.items():
                yield Spans(contig, places.start[own], places.end[own], depth=depth[own])
        return
    if not _is_alignment(path):
        yield from _fragment_spans(path)
        return
    wanted = set(map(contig_key, contigs))
    with alignments(path, threads) as file:
        for contig in file.references:
            if contig_key(contig) in wanted:
                yield from contig_spans(file, contig)


def holds_track(path: PathLike) -> bool:
    return not _is_alignment(path) and is_track(path)


def _is_alignment(path: PathLike) -> bool:
    with open_binary(path) as stream:
        magic = stream.read(4)
    if magic.startswith((b"@HD", b"@SQ")):
        command = f"samtools sort --write-index -o NAME.bam {shlex.quote(str(path))}"
        raise InputError(f"SAM is not read; convert it with `{command}`", path)
    return magic in (b"BAM\x01", b"CRAM")


@contextmanager
def alignments(path: PathLike, threads: int = 1) -> Iterator[pysam.AlignmentFile]:
    check_bgzf_end(path)
    with reading(path, ValueError):
        with open(path, "rb") as raw:
            is_cram = raw.read(4) == b"CRAM"
            raw.seek(max(raw.seek(0, 2) - _CRAM_END_BYTES, 0))
            if is_cram and _CRAM_END not in raw.read():
                raise InputError("the file is truncated (no CRAM end marker)", path)
        # An absolute path cannot be taken for a URL.
        with pysam.AlignmentFile(
            str(Path(path).absolute()),
            threads=threads,
            format_options=[_CRAM_FIELDS] if is_cram else None,  # type: ignore[list-item]
        ) as file:
            if not file.has_index():
                command = f"samtools index {shlex.quote(str(path))}"
                raise InputError(f"there is no index; make one with `{command}`", path)
            yield file


def contig_spans(file: pysam.AlignmentFile, contig: str, *stretch: int) -> Iterator[Spans]:
    reads = file.fetch(contig, *stretch)  # type: ignore[arg-type]
    while True:
        fields = (
            (read.flag, read.reference_start, read.reference_end or 0)
            for read in islice(reads, _READS_PER_BATCH)
        )
        flag, start, end = np.fromiter(chain.from_iterable(fields), np.int64).reshape(-1, 3).T
        if not len(flag):
            return
        used = (flag & SKIPPED_FLAGS == 0) & (end > start)
        yield Spans(contig, start[used], end[used], int((~used).sum()))


def _fragment_spans(path: PathLike) -> Iterator[Spans]:
    for batch in read_batches(path, PLACE_COLUMNS, Record("fragments"), positional=PLACE):
        names = pc.dictionary_encode(batch["chrom"]).to_pandas()
        rows = pd.DataFrame({"chrom": names, "start": batch["start"], "end": batch["end"]})
        check_coordinates(rows, path, batch[LINE].to_numpy())
        for contig, part in rows.groupby("chrom", observed=True, sort=False):
            yield Spans(contig, part["start"].to_numpy(), part["end"].to_numpy())
