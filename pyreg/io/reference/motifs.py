"""Motif libraries: HOMER, JASPAR and MEME files, and the JASPAR database in pyjaspar."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, takewhile
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyreg._native.motif import MAX_MOTIF_LENGTH
from pyreg.core.errors import InputError, LimitError, require, require_extra
from pyreg.core.record import PathLike, Record, is_path, source_name
from pyreg.core.reuse import reusable
from pyreg.io.text import read_lines
from pyreg.options.kinds import jaspar_group

Line = tuple[int, str]
# A motif's name, probabilities and threshold.
_Entry = tuple[str, NDArray[np.float64], float]

# Published matrices are rounded to as little as two decimals.
_SUM_TOLERANCE = 0.05
# Rows that all sum to more than this are counts.
_LEAST_COUNT = 2
_COUNT_ROW = re.compile(r"([ACGT])\s*[:|]?\s*\[?([^\]]*)\]?", re.IGNORECASE)


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Motifs:
    """A motif library, usually from `read_motifs`.

    Attributes:
        names: One per motif. Names may repeat.
        probabilities: Per motif, a read-only array of positions by A, C, G and T.
        thresholds: The least score of a hit; NaN where it is to come from a p-value.
        origin: The file or database release that the motifs came from.
    """

    names: tuple[str, ...]
    probabilities: tuple[NDArray[np.float64], ...]
    thresholds: NDArray[np.float64]
    origin: str

    def __init__(
        self,
        names: Sequence[str],
        probabilities: Sequence[ArrayLike],
        thresholds: ArrayLike | None = None,
        origin: str = "the given motifs",
    ) -> None:
        limits = _frozen(np.full(len(names), np.nan) if thresholds is None else thresholds)
        require(
            limits.shape == (len(names),) == (len(probabilities),) and not np.isinf(limits).any(),
            "each motif needs a name, a matrix and a threshold that is finite or NaN",
        )
        matrices = tuple(map(_frozen, probabilities))
        for name, matrix in zip(names, matrices, strict=True):
            _check_matrix(name, matrix)
        vars(self).update(
            names=tuple(map(str, names)), probabilities=matrices, thresholds=limits, origin=origin
        )

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"<{len(self):,} motifs from {self.origin}>"

    def take(self, positions: Sequence[int] | NDArray[np.integer]) -> "Motifs":
        """The motifs at `positions`, in that order."""
        return Motifs(
            [self.names[i] for i in positions],
            [self.probabilities[i] for i in positions],
            [self.thresholds[i] for i in positions],
            self.origin,
        )


MotifSource: TypeAlias = Motifs | PathLike


def read_motifs(path: MotifSource) -> Motifs:
    """Read a motif library.

    Args:
        path: A HOMER, JASPAR or MEME text file, or HOCOMOCO's counts, which may be gzipped. With
            the `jaspar` extra, `"jaspar"` is JASPAR's CORE vertebrate collection, and
            `"jaspar:plants"` (or `insects`, `nematodes`, `fungi`, `urochordates`) that of another
            group. Nothing is downloaded.

    Returns:
        The motifs in the file's order. A JASPAR or MEME motif is named by its identifier and
        name, as in `MA0004.1 Arnt`, and has no threshold of its own.
    """
    if isinstance(path, Motifs):
        return path
    require(is_path(path), f"motifs must be a path or from read_motifs, not {source_name(path)}")
    if group := jaspar_group(path):
        return _jaspar_library(group)
    lines = ((n, line.strip()) for n, line in read_lines(path) if line.strip())
    lines = ((n, line) for n, line in lines if not line.startswith("#"))
    entries = []
    for first in lines:
        if first[1].startswith(">"):
            blocks = _blocks(chain([first], lines), ">")
            entries = [_homer_or_jaspar(header, rows, path) for header, rows in blocks]
        elif first[1].startswith(("MEME version", "ALPHABET", "MOTIF")):
            blocks = _blocks(chain([first], lines), "MOTIF")
            entries = [_meme(header, rows, path) for header, rows in blocks]
        elif not first[1].startswith(("*", "MEME")):
            cause = "not a HOMER, JASPAR or MEME file: expected '>' or 'MEME version'"
            raise InputError(cause, path, first[0])
    if not entries:
        raise InputError("the file holds no motifs", path)
    names, matrices, thresholds = zip(*entries, strict=True)
    return Motifs(names, matrices, thresholds, source_name(path))


@reusable
def load_motifs(source: MotifSource, record: Record) -> Motifs:
    """`read_motifs`, noting the library in `record`."""
    motifs = read_motifs(source)
    record.parameters["motif_library"] = motifs.origin
    return motifs


def _frozen(values: ArrayLike) -> NDArray[np.float64]:
    array = np.array(values, dtype=np.float64)
    array.setflags(write=False)
    return array


def _check_matrix(
    name: str, matrix: np.ndarray, path: PathLike | None = None, line: int | None = None
) -> None:
    if matrix.ndim != 2 or matrix.shape[1] != 4 or len(matrix) == 0:
        raise InputError(f"the motif {name!r} has no matrix of positions by A, C, G, T", path, line)
    if len(matrix) > MAX_MOTIF_LENGTH:
        cause = f"the motif {name!r} is longer than the limit of {MAX_MOTIF_LENGTH:,} positions"
        raise LimitError(cause, path, line)
    valid = (np.abs(matrix.sum(axis=1) - 1) <= _SUM_TOLERANCE) & (matrix.min(axis=1) >= 0)
    if not valid.all():
        cause = f"position {valid.argmin() + 1} of {name!r} is not probabilities that sum to 1"
        raise InputError(cause, path, line)


def _blocks(lines: Iterator[Line], marker: str) -> Iterator[tuple[Line, list[Line]]]:
    """Each line that starts with `marker`, less the marker, with the lines up to the next one."""
    header, rows = None, list[Line]()
    for number, line in lines:
        if line.startswith(marker):
            if header:
                yield header, rows
            header, rows = (number, line.removeprefix(marker).strip()), []
        elif len(rows) <= 2 * MAX_MOTIF_LENGTH:  # enough to tell that a motif is too long
            rows.append((number, line))
    if header:
        yield header, rows


def _numbers(line: Line, path: PathLike, count: int | None = None) -> list[float]:
    number, text = line
    try:
        values = [float(field) for field in text.split()]
    except ValueError:
        raise InputError(f"expected numbers, found {text[:80]!r}", path, number) from None
    if count is not None and len(values) != count:
        raise InputError(f"expected {count} numbers, found {len(values)}", path, number)
    if not all(map(math.isfinite, values)):
        raise InputError(f"expected finite numbers, found {text[:80]!r}", path, number)
    return values


def _homer_or_jaspar(header: Line, rows: list[Line], path: PathLike) -> _Entry:
    number, title = header
    fields = [field.strip() for field in title.split("\t")] if "\t" in title else title.split()
    if not fields or not rows:
        raise InputError("a motif needs a name and a matrix", path, number)
    name, threshold = " ".join(fields), math.nan
    is_jaspar = _is_jaspar(rows)
    matrix = _jaspar(rows, path) if is_jaspar else np.array([_numbers(r, path, 4) for r in rows])
    if not is_jaspar and matrix.min() >= 0 and matrix.sum(axis=1).min() > _LEAST_COUNT:
        matrix = _from_counts(matrix.T.tolist())  # HOCOMOCO's counts, a row per position
    elif not is_jaspar and len(fields) >= 3:
        consensus, name, stated = fields[:3]
        if len(matrix) < len(consensus) and re.fullmatch("[ACGTRYSWKMBDHVN]+", consensus):
            cause = f"has {len(matrix)} rows for the {len(consensus)} letters of {consensus}"
            raise InputError(f"{name!r} {cause}; is the file truncated?", path, number)
        (threshold,) = _numbers((number, stated), path, 1)
    _check_matrix(name, matrix, path, number)
    return name, matrix, threshold


def _is_jaspar(rows: list[Line]) -> bool:
    """JASPAR has a row per base, labelled or not; HOMER four probabilities per position."""
    if _COUNT_ROW.fullmatch(rows[0][1]):
        return True
    fields = rows[0][1].split()
    whole = all(re.fullmatch(r"\d+(\.0*)?", field) for field in fields)
    return len(rows) == 4 and (len(fields) > 4 or (whole and sum(map(float, fields)) > 1))


def _jaspar(rows: list[Line], path: PathLike) -> NDArray[np.float64]:
    counts: dict[str, list[float]] = {}
    width = None
    for base, (number, text) in zip("ACGT", rows, strict=False):
        if labelled := _COUNT_ROW.fullmatch(text):
            base, text = labelled[1].upper(), labelled[2]
        counts[base] = _numbers((number, text), path, width)
        width = len(counts[base])
    if len(rows) != 4 or len(counts) != 4:
        raise InputError("a JASPAR motif has one row for each of A, C, G and T", path, rows[-1][0])
    return _from_counts([counts[base] for base in "ACGT"])


def _from_counts(rows: list[list[float]]) -> NDArray[np.float64]:
    counts = np.array(rows, dtype=np.float64).T
    counts[~counts.any(axis=1)] = 1  # a position never observed prefers no base
    return counts / np.abs(counts).sum(axis=1, keepdims=True)


def _meme(header: Line, rows: list[Line], path: PathLike) -> _Entry:
    number, title = header
    name = " ".join(word for word in title.split()[:2] if not word.startswith("width"))
    start = next((i for i, row in enumerate(rows) if row[1].startswith("letter-prob")), None)
    if not name or start is None:
        raise InputError("a MOTIF needs a name and a letter-probability matrix", path, number)
    numeric = takewhile(lambda row: re.match(r"-?[\d.]", row[1]), rows[start + 1 :])
    matrix = np.array([_numbers(row, path, 4) for row in numeric])
    _check_matrix(name, matrix, path, number)
    width = re.search(r"\bw\s*=\s*(\d+)", rows[start][1])
    if width and int(width[1]) != len(matrix):
        cause = f"{name!r} has {len(matrix)} rows, where w is {width[1]}"
        raise InputError(cause, path, rows[start][0])
    return name, matrix, math.nan


def _jaspar_library(group: str) -> Motifs:
    database = require_extra("pyjaspar", "jaspar").jaspardb()
    with closing(database.conn):
        found = database.fetch_motifs(collection="CORE", tax_group=[group])
    require(found, f"JASPAR has no group {group!r}; try vertebrates, plants, insects or fungi")
    return Motifs(
        [f"{motif.matrix_id} {motif.name}" for motif in found],
        [_from_counts([motif.counts[base] for base in "ACGT"]) for motif in found],
        origin=f"{database.release} CORE {group}",
    )
