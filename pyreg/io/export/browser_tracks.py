"""Links for genome browsers: BEDPE, UCSC's interact and WashU's longrange. None has a header."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pysam
from pyarrow import csv
from xopen import xopen

from pyreg.core.errors import InputError
from pyreg.core.record import PathLike, Record
from pyreg.core.spill import SortedSpill
from pyreg.io.store.atomic import atomic_file
from pyreg.io.store.records import record_json, sidecar_path
from pyreg.io.store.result import save_batches
from pyreg.model.intervals import PLACE
from pyreg.model.links import Links, turned

# With useScore, UCSC would ignore the colours that tell the signs apart.
TRACK_LINE = 'track type=interact name="pyreg links" visibility=full\n'

Write = Callable[[pa.Table], None]

_COLOURS = pa.array(["#0072B2", "#D55E00"])  # of positive and negative links
_TBI_LIMIT = 2**29  # past this, tabix needs a CSI index


class Tracks:
    """The rows of each format, in one or more batches."""

    def __init__(self, links: Links) -> None:
        self._links, self._peaks, self._groups = links, links.peaks, _words(links.groups)
        # Contigs sort by their bytes, as bedToBigBed wants.
        codes, words = pd.factorize(_words(self._peaks.contigs).to_pandas(), sort=True)
        self._contig, self._contigs = codes[self._peaks.contig], pa.array(words, pa.string())
        order = np.lexsort((self._peaks.end, self._peaks.start, self._contig))
        self._rank = np.argsort(order)
        moves_on = np.diff(self._contig[order], prepend=0) | np.diff(
            self._peaks.start[order], prepend=0
        )
        self._start_rank = np.cumsum(moves_on != 0, dtype=np.int32)[self._rank]

    def bedpe(self) -> Iterator[pa.Table]:
        for rows in self._by_start(lambda batch: batch):
            rows = rows.take(np.lexsort((self._rank[rows["row2"]], self._rank[rows["row1"]])))
            ends = {n + s: v for s in "12" for n, v in self._place(rows["row" + s]).items()}
            own = {"name": _coded(rows["group"], self._groups), "score": rows["score"]}
            yield pa.table(ends | own | dict.fromkeys(["strand1", "strand2"], _dots(rows)))

    def interact(self) -> Iterator[pa.Table]:
        def is_cis(rows: pd.DataFrame) -> np.ndarray:
            return self._contig[rows["row1"]] == self._contig[rows["row2"]]

        names, end = _words(self._peaks.names), self._peaks.end
        # UCSC wants a link between contigs once on each, with that contig's peak as the source.
        for rows in self._by_start(lambda batch: pd.concat([batch, turned(batch[~is_cis(batch)])])):
            rows = rows.assign(end=np.maximum(end[rows["row1"]], end[rows["row2"]] * is_cis(rows)))
            rows = rows.take(np.lexsort((rows["end"], rows["start"])))
            source = self._place(rows["row1"])
            columns = {
                "chrom": source["chrom"],
                "chromStart": source["start"],
                "chromEnd": rows["end"],
                "name": _dots(rows),
                "score": (rows["score"].abs() * 1000).round().clip(0, 1000).astype(np.int64),
                "value": rows["score"],
                "exp": _coded(rows["group"], self._groups),
                "color": _coded(rows["score"] < 0, _COLOURS),
            }
            for role, at in [("source", rows["row1"]), ("target", rows["row2"])]:
                columns |= {role + name.title(): v for name, v in self._place(at).items()}
                columns |= {f"{role}Name": names.take(at.to_numpy()), f"{role}Strand": _dots(rows)}
            yield pa.table(columns)

    def longrange(self) -> Iterator[pa.Table]:
        names = _words(self._peaks.spelled(":-"))
        for rows in self._by_start(lambda batch: pd.concat([batch, turned(batch)])):
            near, far = rows["row1"].to_numpy(), rows["row2"].to_numpy()
            rows = rows.take(np.lexsort((far, far < near, self._rank[near])))
            scores = pa.array(map("{:.6g}".format, rows["score"].tolist()), pa.string())
            partner = pc.binary_join_element_wise(names.take(rows["row2"].to_numpy()), scores, ",")
            yield pa.table(self._place(rows["row1"]) | {"partner": partner})

    def _by_start(self, rows_of: Callable[[pd.DataFrame], pd.DataFrame]) -> Iterator[pd.DataFrame]:
        tables = (rows_of(b[["row1", "row2", "group", "score"]]) for b in self._links.batches())
        keyed = (rows.assign(start=self._start_rank[rows["row1"]]) for rows in tables)
        return SortedSpill(keyed, "start", len(self._peaks) + 1).batches()

    def _place(self, rows: pd.Series) -> dict[str, object]:
        chrom = _coded(self._contig[rows], self._contigs)
        return dict(
            zip(PLACE, (chrom, self._peaks.start[rows], self._peaks.end[rows]), strict=True)
        )


@contextmanager
def track_writer(path: PathLike, record: Record, first_line: str = "") -> Iterator[Write]:
    with atomic_file(sidecar_path(path), record) as sidecar, atomic_file(path, record) as temporary:
        with xopen(temporary, "wb", threads=0) as stream:
            stream.write(first_line.encode())
            yield lambda rows: _write_rows(rows, stream)
        sidecar.write_bytes(record_json(record))


@contextmanager
def indexed_track_writer(path: PathLike, record: Record, furthest_end: int) -> Iterator[Write]:
    """Writes with bgzip, and a tabix index beside it."""
    if Path(path).suffix not in (".gz", ".bgz"):
        raise InputError("the name must end in .gz", path)
    is_long = furthest_end >= _TBI_LIMIT
    suffix, other = (".csi", ".tbi") if is_long else (".tbi", ".csi")
    with (
        atomic_file(sidecar_path(path), record) as sidecar,
        atomic_file(f"{path}{suffix}", record) as index,
        atomic_file(path, record) as temporary,
    ):
        packed = str(temporary.absolute())  # htslib takes some relative names for URLs
        with index.open("wb") as plain:  # its place is free until the index is made
            yield lambda rows: _write_rows(rows, plain)
        pysam.tabix_compress(str(index.absolute()), packed)
        pysam.tabix_index(
            packed, preset="bed", index=str(index.absolute()), force=True, csi=is_long
        )
        sidecar.write_bytes(record_json(record))
    Path(f"{path}{other}").unlink(missing_ok=True)  # it would describe the file just replaced


def written_through(
    writer: AbstractContextManager[Write], batches: Iterator[pa.Table], collect: bool
) -> tuple[pd.DataFrame, int]:
    """The rows, if they are to be collected, and their number."""
    lengths = []

    def writing(write: Write) -> Iterator[pa.Table]:
        for batch in batches:
            write(batch)
            lengths.append(len(batch))
            yield batch

    with writer as write:
        return save_batches(writing(write), Record("export"), None, collect), sum(lengths)


def _write_rows(rows: pa.Table, stream: object) -> None:
    options = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    csv.write_csv(rows, stream, options)


def _words(names: pd.Index | np.ndarray) -> pa.Array:
    """Browsers split fields at any white space, and know no quotes."""
    return pc.replace_substring_regex(
        pa.array(np.asarray(names, object), pa.string()), r'[\pZ\x85"\x00-\x1f]', "_"
    )


def _coded(codes: pd.Series | np.ndarray, words: pa.Array) -> pa.Array:
    return words.take(np.asarray(codes, np.int32))


def _dots(rows: pd.DataFrame) -> pa.Array:
    return pa.repeat(".", len(rows))
