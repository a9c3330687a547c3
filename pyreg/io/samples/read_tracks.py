"""A file's reads or fragments by cell: all of them, those in a view, and their number."""

import mmap
import os
import zlib
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pysam
from pyarrow import csv

from pyreg.core.arrays import Indices
from pyreg.core.record import PathLike, Record, is_path
from pyreg.io.reference.regions import PLACE_COLUMNS, check_coordinates
from pyreg.io.samples.reads import SKIPPED_FLAGS, alignments, contig_lengths, contig_spans
from pyreg.io.tables import LINE, NUMBER, Column, column_names, locate, read_batches
from pyreg.io.text import BGZF_END, check_bgzf_end, reading
from pyreg.model.contigs import contig_key, match_contigs
from pyreg.model.intervals import PLACE, Intervals

# Below this, a file is read whole in about the time that sampling it would take.
SAMPLED_BYTES = 16 << 20

_BARCODE = Column("barcode", aliases=("cell", "cell_barcode", "name"))
_FIELDS = (*PLACE, _BARCODE.name)
# Neighbouring fragments come from the same cell types, so many short samples are best.
_SAMPLES, _BYTES_PER_SAMPLE = 4_000, 2_048
_ALIGNED_SAMPLES, _READS_PER_SAMPLE = 100, 200


def is_fragments(source: Any) -> bool:
    """For a source of cells that is no matrix: whether it is fragments, and not triplets."""
    if not is_path(source):
        return False
    names = column_names(source, PLACE_COLUMNS)
    is_bed = len(names) > len(PLACE) and all(map(NUMBER.fullmatch, names[1:3]))
    return is_bed or len(locate(PLACE_COLUMNS, names)) == len(PLACE)


class ReadFile:
    """A BAM, a CRAM or a fragments file.

    With `barcodes`, a fragment's cell is its barcode's position in them, or -1. Otherwise it is 0.
    """

    def __init__(self, path: PathLike, barcodes: pd.Index | None = None) -> None:
        self.path, self.lengths = path, contig_lengths(path)
        self._barcodes = None if barcodes is None else pa.array(list(barcodes), pa.large_string())
        self._fields = _FIELDS[: len(PLACE) + (barcodes is not None)]
        indexes = (Path(f"{path}{suffix}").absolute() for suffix in (".tbi", ".csi"))
        self._index = next(filter(Path.exists, indexes), None)

    @property
    def is_aligned(self) -> bool:
        return self.lengths is not None

    @property
    def is_worth_sampling(self) -> bool:
        """Whether `near` and `sampled` can stand in for `batches`. A CRAM's index has no counts."""
        if os.path.getsize(self.path) < SAMPLED_BYTES:
            return False
        if not self.is_aligned:
            return self._index is not None
        with alignments(self.path) as file:
            return file.is_bam

    @property
    def contigs(self) -> list[str]:
        """Of an indexed file."""
        if self.lengths is not None:
            return list(self.lengths)
        with self._tabix() as file:
            return list(file.contigs)

    def batches(self) -> Iterator[tuple[Intervals, Indices]]:
        """Every read, with its cell."""
        if self.is_aligned:
            yield from self._aligned([(contig,) for contig in self.contigs])
            return
        columns = [*PLACE_COLUMNS, _BARCODE][: len(self._fields)]
        for batch in filter(len, read_batches(self.path, columns, Record(""), positional=_FIELDS)):
            places, cells = self._parsed(batch)
            check_coordinates(places, self.path, batch[LINE].to_numpy())
            yield places, cells

    def near(self, view: Intervals) -> Iterator[tuple[Intervals, Indices]]:
        """`batches` for one stretch, by the index."""
        contig = match_contigs(view.chrom, self.contigs).iloc[0]
        if pd.isna(contig):
            return
        region = contig, max(int(view.start[0]), 0), int(view.end[0])
        if self.is_aligned:
            yield from self._aligned([region])
            return
        with self._tabix() as file:
            lines = file.fetch(*region)
            while text := "\n".join(islice(lines, 500_000)):
                yield self._split(text.encode())

    def sampled(self, cells: int) -> np.ndarray:
        """An estimate of each cell's `depth`, from places spread evenly over the file."""
        if self.is_aligned:
            return np.array([self._usable_reads()])
        lines, packed, unpacked = [], 0, 0
        with (
            reading(self.path, zlib.error),
            open(self.path, "rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as raw,
        ):
            size = len(raw)
            for offset in _spread(_SAMPLES, size - len(BGZF_END)):
                # A bgzip block opens as the end marker does. Its two sizes follow, and close it.
                at = raw.find(BGZF_END[:16], offset + 1)
                block = raw[at : at + int.from_bytes(raw[at + 16 : at + 18], "little") + 1]
                packed, unpacked = (
                    packed + len(block),
                    unpacked + int.from_bytes(block[-4:], "little"),
                )
                text = zlib.decompressobj(wbits=31).decompress(block, _BYTES_PER_SAMPLE)
                lines.append(text[text.find(b"\n") + 1 : text.rfind(b"\n") + 1])
        text = b"".join(lines)
        return depth(*self._split(text), cells) * (size / packed * unpacked / len(text))

    def _usable_reads(self) -> float:
        """The index counts duplicates too, so their share is sampled."""
        with alignments(self.path) as file:
            mapped = {each.contig: each.mapped for each in file.get_index_statistics()}
            mapped = {name: count for name, count in mapped.items() if contig_key(name) != "m"}
            total = sum(mapped.values())
            flags: list[int] = []
            for contig, count in mapped.items():
                places = round(_ALIGNED_SAMPLES * count / max(total, 1))
                for place in _spread(places, file.get_reference_length(contig)):
                    reads = file.fetch(contig, place)
                    placed = (read.flag for read in reads if not read.is_unmapped)
                    flags += islice(placed, _READS_PER_SAMPLE)
        return total * (np.mean(np.array(flags) & SKIPPED_FLAGS == 0) if flags else 1)

    def _aligned(self, regions: Iterable[tuple[Any, ...]]) -> Iterator[tuple[Intervals, Indices]]:
        with alignments(self.path) as file:
            for region in regions:
                for contig, start, end, *_ in contig_spans(file, *region):
                    zeros = np.zeros(len(start), np.int64)
                    yield Intervals(pd.Index([contig]), zeros, start, end), zeros

    def _tabix(self) -> pysam.TabixFile:
        check_bgzf_end(self.path)
        with reading(self.path, ValueError):
            return pysam.TabixFile(str(Path(self.path).absolute()), index=str(self._index))

    def _split(self, text: bytes) -> tuple[Intervals, Indices]:
        kinds = [pa.large_string(), pa.int64(), pa.int64(), pa.large_string()]
        types = {f"f{number}": kinds[number] for number in range(len(self._fields))}
        with reading(self.path, pa.ArrowInvalid):
            table = csv.read_csv(
                pa.BufferReader(text + b"\n"),
                csv.ReadOptions(autogenerate_column_names=True, use_threads=False),
                csv.ParseOptions(delimiter="\t"),
                csv.ConvertOptions(column_types=types, include_columns=list(types)),
            )
        return self._parsed(table.rename_columns(list(self._fields)))

    def _parsed(self, table: pa.Table) -> tuple[Intervals, Indices]:
        chrom = pc.dictionary_encode(table["chrom"]).to_pandas()
        places = Intervals.at(chrom, table["start"].to_numpy(), table["end"].to_numpy())
        if self._barcodes is None:
            return places, np.zeros(len(places), np.int64)
        return places, pc.index_in(table["barcode"], self._barcodes).fill_null(-1).to_numpy()


def depth(reads: Intervals, cell: Indices, cells: int) -> np.ndarray:
    """Each cell's reads. Mitochondria do not count, as their share differs much between samples."""
    is_nuclear = np.array([contig_key(name) != "m" for name in reads.contigs])
    return np.bincount(cell[is_nuclear[reads.contig] & (cell >= 0)], minlength=cells)


def _spread(count: int, length: int) -> list[int]:
    """A place in each of `count` equal parts, the same on every run."""
    shares = (np.arange(count) + np.random.default_rng(0).random(count)) / max(count, 1)
    return (shares * length).astype(np.int64).tolist()
