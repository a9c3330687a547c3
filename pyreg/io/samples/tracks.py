"""Coverage tracks, bigWig and bedGraph, a batch of steps at a time."""

import re
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from pyreg.core.errors import InputError
from pyreg.core.record import PathLike, Record
from pyreg.io.export.bigwig import require_pybigtools
from pyreg.io.reference.regions import PLACE_COLUMNS, check_coordinates
from pyreg.io.samples.peaks import BEDGRAPH_FIELDS, BEDGRAPH_NAME, is_signal
from pyreg.io.tables import LINE, MISSING, NUMBER, Column, column_names, optional, read_batches
from pyreg.io.tables.layout import COMMENT
from pyreg.io.text import BIGWIG_MAGIC, read_lines, reading
from pyreg.model.contigs import contig_key, match_contigs
from pyreg.model.intervals import Intervals

# Stretches, and the coverage of each of their bases. A missing value is 0.
Steps = tuple[Intervals, NDArray[np.float64]]

_VALUE_NAMES = ("score", "signal", "coverage", "dataValue")
_STEPS_PER_BATCH = 250_000
_NEGATIVE = "the signal is negative, as a log ratio is; give coverage, scaled or not"


def is_track(path: PathLike) -> bool:
    """For a file that holds no alignments: whether it is a track, and not fragments."""
    return is_bigwig(path) or _is_bedgraph(path)


def is_bigwig(path: PathLike) -> bool:
    with reading(path), open(path, "rb") as raw:
        return raw.read(4) in BIGWIG_MAGIC


def bigwig_lengths(path: PathLike) -> dict[str, int]:
    with _bigwig(path) as file:
        if (summary := file.info()["summary"])["basesCovered"] and summary["min"] < 0:
            raise InputError(_NEGATIVE, path)
        return dict(file.chroms())


def bigwig_total(path: PathLike) -> float:
    """The summed coverage of all bases but the mitochondrion's."""
    with _bigwig(path) as file:
        total, contigs = file.info()["summary"]["sum"], file.chroms()
    steps = _bigwig_steps(path, [(name,) for name in contigs if contig_key(name) == "m"])
    return total - sum(values @ places.lengths for places, values in steps)


def read_steps(path: PathLike, contigs: Iterable[str] | None = None) -> Iterator[Steps]:
    """Steps on `contigs`, however the file spells them. A bedGraph's come from all contigs."""
    if not is_bigwig(path):
        return _bedgraph_steps(path)
    own = list(bigwig_lengths(path))
    wanted = set(map(contig_key, own if contigs is None else contigs))
    return _bigwig_steps(path, [(name,) for name in own if contig_key(name) in wanted])


def steps_near(path: PathLike, view: Intervals) -> Iterator[Steps]:
    """Of a bigWig, the steps in one stretch."""
    lengths = bigwig_lengths(path)
    contig = match_contigs(view.chrom, lengths).iloc[0]
    start, end = max(int(view.start[0]), 0), min(int(view.end[0]), lengths.get(contig, 0))
    return _bigwig_steps(path, [(contig, start, end)] if start < end else [])


@contextmanager
def _bigwig(path: PathLike) -> Iterator[Any]:
    require_pybigtools()
    import pybigtools

    try:
        # A file object is read whatever its suffix, and cannot be taken for a URL.
        with Path(path).open("rb") as raw, pybigtools.open(raw) as file:
            yield file
    except (InputError, KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:  # a Rust panic is no Exception
        raise InputError(f"the bigWig file is truncated or damaged ({error})", path) from error


def _bigwig_steps(path: PathLike, regions: list[tuple[Any, ...]]) -> Iterator[Steps]:
    with _bigwig(path) as file:
        for contig, *stretch in regions:
            records = file.records(contig, *stretch)
            numbers = chain.from_iterable(records)
            while len(flat := np.fromiter(islice(numbers, 3 * _STEPS_PER_BATCH), np.float64)):
                start, end, values = flat.reshape(-1, 3).T
                if np.isinf(values).any() or (values < 0).any():
                    cause = _NEGATIVE if (values < 0).any() else "the signal is infinite"
                    raise InputError(f"on {contig}, {cause}", path)
                bounds = start.astype(np.int64), end.astype(np.int64)
                places = Intervals(pd.Index([contig]), np.zeros(len(values), np.int32), *bounds)
                yield places, np.nan_to_num(values)


def _is_bedgraph(path: PathLike) -> bool:
    """Fragments too may have a number for their fourth and last field, but they overlap."""
    with closing(read_lines(path, size=1 << 16)) as lines:
        head = "\n".join(takewhile(COMMENT.match, (line for _, line in lines)))
    if re.search(r"(?i)type=.?bedGraph", head) or BEDGRAPH_NAME.search(str(path)):
        return True
    if any(column_names(path, PLACE_COLUMNS)[len(BEDGRAPH_FIELDS) :]):
        return False
    columns = [*PLACE_COLUMNS, optional("value", *_VALUE_NAMES)]
    with closing(read_batches(path, columns, Record(""), positional=BEDGRAPH_FIELDS)) as batches:
        batch = next(filter(len, batches), None)
    if batch is None or "value" not in batch.column_names:
        return False
    rows = batch.to_pandas()
    are_apart = len(Intervals.of(rows).merged()) == len(rows)
    # A stray word among the numbers is an error once they are read, and no sign of fragments.
    numbers = rows["value"][rows["value"].str.fullmatch(NUMBER.pattern)]
    others = len(rows) - len(numbers) - rows["value"].isin(MISSING).sum()
    return len(numbers) > others and is_signal(numbers) and are_apart


def _bedgraph_steps(path: PathLike) -> Iterator[Steps]:
    columns = [*PLACE_COLUMNS, Column("value", "number", _VALUE_NAMES, blank_ok=True)]
    for batch in filter(len, read_batches(path, columns, Record(""), positional=BEDGRAPH_FIELDS)):
        chrom, lines = pc.dictionary_encode(batch["chrom"]).to_pandas(), batch[LINE].to_numpy()
        places = Intervals.at(chrom, batch["start"].to_numpy(), batch["end"].to_numpy())
        check_coordinates(places, path, lines)
        values = batch["value"].fill_null(0).to_numpy()
        if (values < 0).any():
            raise InputError(_NEGATIVE, path, int(lines[(values < 0).argmax()]))
        yield places, values
