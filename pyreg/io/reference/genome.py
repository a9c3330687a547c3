"""A genome read by region, a set of sequences read whole, and contig sizes."""

import os
import re
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pysam
from numpy.typing import NDArray

from pyreg.core.errors import InputError, LimitError, first_names, require
from pyreg.core.log import log
from pyreg.core.record import PathLike, Record, is_path, source_name
from pyreg.core.reuse import reusable
from pyreg.core.thresholds import MAX_COORDINATE
from pyreg.io.reference.regions import CHROM
from pyreg.io.reference.two_bit import TwoBitFile
from pyreg.io.tables import Column, TableSource, read_table
from pyreg.io.text import TWO_BIT_MAGIC, open_binary, read_lines, reading
from pyreg.model.contigs import contig_codes, match_contigs, on_shared_contigs
from pyreg.model.intervals import Intervals, Located

_SIZE = Column("size", "integer", aliases=("length", "len", "bp"))
_FASTA_NAME = re.compile(r"\.(fa|fasta|fna|2bit)(\.b?gz)?$", re.IGNORECASE)
# Regions that mostly miss a genome, and reach less than this of it, name its contigs otherwise.
_LEAST_SHARE_REACHED = 0.25
_NOT_SEQUENCE = re.compile(r"[^ACGTURYSWKMBDHVNXacgturyswkmbdhvnx.*-]")


class Genome:
    """A 2bit or FASTA file, plain or compressed, read by region. Threads may share one.

    Nothing is written beside the file: a missing or outdated index is built in a temporary folder.
    """

    def __init__(self, path: PathLike) -> None:
        require(is_path(path), f"the genome must be a path, not {source_name(path)}")
        self.path = Path(path)
        with reading(path, ValueError, pysam.SamtoolsError):
            self._fasta = self._open()
        self._lock = threading.Lock()
        self.sizes = dict(zip(self._fasta.references, self._fasta.lengths, strict=True))

    def __fspath__(self) -> str:
        return str(self.path)

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Genome, (self.path.absolute(),)

    @property
    def digests(self) -> Path:
        return self.path

    def covers(
        self, regions: Located, record: Record, what: str = "regions", source: object = None
    ) -> NDArray[np.bool_]:
        """Which regions lie on the genome's contigs; see `on_contigs`."""
        return on_contigs(regions, self.sizes, self.path, record, what, source)

    def lengths(self, chrom: pd.Series) -> NDArray[np.float64]:
        """The length of each of these contigs, or NaN."""
        return match_contigs(chrom, self.sizes).map(self.sizes).to_numpy(np.float64)

    def sequences(self, regions: Located) -> list[str]:
        """The upper-case sequence of each region. `1` finds `chr1`."""
        spans = Intervals.of(regions)
        contigs = match_contigs(spans.chrom, self.sizes)
        if contigs.isna().any():
            absent = spans.chrom[contigs.isna()].iloc[0]
            raise InputError(f"the genome has no contig {absent!r}", self.path)
        check_ends(regions, contigs.map(self.sizes).to_numpy(float), self.path, None)
        places = list(zip(contigs, spans.start.tolist(), spans.end.tolist(), strict=True))
        found = [""] * len(places)
        with self._lock, reading(self.path, ValueError, RuntimeError):
            # In order of position, each compressed block is unpacked once.
            for row in sorted(range(len(places)), key=places.__getitem__):
                contig, start, end = places[row]
                found[row] = self._fasta.fetch(contig, start, end).upper()
                if len(found[row]) != end - start or ">" in found[row]:
                    raise InputError("the file is truncated, or its index is wrong", self.path)
        return found

    def _open(self) -> pysam.FastaFile | TwoBitFile:
        with open_binary(self.path) as stream:
            text = stream.read(1 << 16)
        if not text.lstrip().startswith((b">", *TWO_BIT_MAGIC)):
            raise InputError("not a FASTA or 2bit file: it does not start with '>'", self.path)
        path = self.path.absolute()  # htslib takes some relative names for URLs
        with path.open("rb") as raw:
            start = raw.read(14)
        if text.startswith(TWO_BIT_MAGIC):
            if not start.startswith(TWO_BIT_MAGIC):
                raise InputError("a 2bit file cannot be read compressed; unpack it", self.path)
            return TwoBitFile(path)
        is_plain, is_bgzip = start.lstrip().startswith(b">"), start[12:] == b"BC"
        indexes = [Path(f"{path}.fai")] + ([] if is_plain else [Path(f"{path}.gzi")])
        if all(i.is_file() and i.stat().st_mtime >= path.stat().st_mtime for i in indexes):
            return pysam.FastaFile(str(path))

        folder = Path(tempfile.mkdtemp(prefix="pyreg-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        indexed = folder / "genome"
        if is_plain or is_bgzip:
            log.info("Indexing %s; `samtools faidx` would do that once for all runs", self.path)
            indexed.symlink_to(path)
        else:
            log.info("Unpacking %s; a plain or bgzip file would open at once", self.path)
            with open_binary(self.path) as packed, indexed.open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
        try:
            return pysam.FastaFile(str(indexed))
        except OSError as error:
            cause = "cannot be indexed; within a contig, all lines but the last need one length"
            raise InputError(cause, self.path) from error


GenomeSource: TypeAlias = Genome | PathLike
SizesSource: TypeAlias = Genome | TableSource | Mapping[str, int]


@reusable
def open_genome(source: GenomeSource) -> Genome:
    return source if isinstance(source, Genome) else Genome(source)


@reusable
def read_sizes(source: SizesSource, record: Record) -> dict[str, int]:
    """Contig lengths from a chrom.sizes or .fai file, a genome, a table or a mapping."""
    if isinstance(source, Genome) or (is_path(source) and _FASTA_NAME.search(os.fspath(source))):
        return open_genome(source).sizes
    name = source_name(source)
    if isinstance(source, Mapping):
        source = pd.DataFrame({"chrom": list(source), "size": list(source.values())})
    table = read_table(source, [CHROM, _SIZE], record, positional=["chrom", "size"])
    if table.empty:
        raise InputError("the table holds no contigs", name)
    table = table.drop_duplicates()
    for bad, error, cause in [
        (table["chrom"].str.lower().isin(["total", "sum"]), InputError, "is a total; remove it"),
        (table["size"] < 1, InputError, "has no length"),
        (table["size"] > MAX_COORDINATE, LimitError, f"is past the limit of {MAX_COORDINATE:,}"),
        (pd.Index(contig_codes(table["chrom"])[0]).duplicated(), InputError, "stands twice"),
    ]:
        if bad.any():
            line = table.index[bad][0]
            raise error(f"the contig {table['chrom'][line]!r} {cause}", name, line)
    return dict(zip(table["chrom"], table["size"].tolist(), strict=True))


def on_contigs(
    regions: Located,
    sizes: Mapping[str, int],
    genome: object,
    record: Record,
    what: str,
    source: object = None,
) -> NDArray[np.bool_]:
    """Which regions (of the file `source`) lie on a contig of `sizes`; the rest are counted.

    It is an error if none does, if one runs past its contig's end, or if most of each file is
    missing from the other. A genome that is only a part of the regions' own is no error.
    """
    name, chrom = source or f"the table of {what}", Intervals.of(regions).chrom
    contigs = match_contigs(chrom, sizes)
    check_ends(regions, contigs.map(sizes).to_numpy(float), genome, source)
    lost, reached = contigs.isna().to_numpy(), set(contigs.dropna().unique())
    share = sum(sizes[contig] for contig in reached) / max(sum(sizes.values()), 1)
    if reached and lost.mean() > 0.5 and share < _LEAST_SHARE_REACHED:
        spare = (contig for contig in sizes if contig not in reached)
        raise InputError(
            f"{lost.sum():,} of {len(lost):,} {what} lie on contigs that {genome} lacks (such as "
            f"{', '.join(first_names(chrom[lost]))}), and most of that genome has none (such as "
            f"{', '.join(first_names(spare))}); give files that name their contigs alike, or only "
            f"the {what} on {', '.join(first_names(chrom[~lost]))}",
            name,
        )
    return on_shared_contigs(what, name, chrom, genome, sizes, record)


def read_fasta(path: PathLike) -> Iterator[tuple[str, str]]:
    """Each sequence with its name, which is the header's first word."""
    seen: set[str] = set()
    name, parts = None, list[str]()
    for number, line in read_lines(path):
        words = line.split()
        if line.lstrip().startswith(">"):
            if name is not None:
                yield name, "".join(parts)
            name, parts = next(iter(line.lstrip()[1:].split()), ""), []
            if not name or name in seen:
                cause = f"the name {name!r} stands twice" if name else "a sequence has no name"
                raise InputError(cause, path, number)
            seen.add(name)
        elif words and not words[0].startswith((";", "#")):
            if name is None:
                raise InputError("not a FASTA file: it does not start with '>'", path, number)
            parts.append("".join(words))
            if odd := _NOT_SEQUENCE.search(parts[-1]):
                raise InputError(f"{odd[0]!r} is not a letter of DNA", path, number)
    if name is None:
        raise InputError("the file holds no sequences", path)
    yield name, "".join(parts)


def check_ends(
    regions: Located, lengths: np.ndarray, genome: object, source: object, lines: Any = None
) -> None:
    """Refuse a region that runs past `lengths`, which holds that of each row's contig or NaN."""
    past = (regions.end if isinstance(regions, Intervals) else regions["end"].to_numpy()) > lengths
    if past.any():
        regions = regions.frame() if isinstance(regions, Intervals) else regions
        row = int(past.argmax())
        chrom, start, end = regions.iloc[row][["chrom", "start", "end"]]
        lines = regions.index if regions.index.name == "line" else lines
        raise InputError(
            f"{chrom}:{start}-{end} runs past the end of its contig, which has "
            f"{lengths[row]:,.0f} bases in {genome}; are both of the same genome build?",
            source,
            None if lines is None else int(lines[row]),
        )
