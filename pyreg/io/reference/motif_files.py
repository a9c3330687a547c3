"""The motifs in one text file: HOMER, JASPAR, MEME, TRANSFAC, CIS-BP, or plain counts."""

import math
import re
from collections.abc import Iterator
from itertools import chain, dropwhile, islice, takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyreg._native.motif import MAX_MOTIF_LENGTH
from pyreg.core.errors import InputError, LimitError
from pyreg.core.record import PathLike
from pyreg.io.text import read_lines

Line = tuple[int, str]

# Published matrices are rounded to as little as two decimals.
_SUM_TOLERANCE = 0.05
# Positions that mostly sum to more than this are counts.
_LEAST_COUNT = 1.5
_BASE_ROW = re.compile(r"([ACGT])(?![A-Z])\s*[:|]?\s*\[?([^\]]*)\]?", re.IGNORECASE)
_NUMBER_ROW = re.compile(r"-?[\d.]")
_MEME_START = re.compile(r"\*{3}|MEME|ALPHABET|MOTIF\s")
# TRANSFAC's two-letter keys and CIS-BP's words, and the heading of a matrix in either.
_KEY = re.compile(r"(TF Name|TF|Gene|Motif|Family|Species|[A-Z]{2}|//)(?:\s+(.*))?")
_HEADING = re.compile(r"(?:P[0O]|Pos)((?:\s+[ACGTU]){4})(?:\s+cons\s+inf)?", re.IGNORECASE)
_LONGEST_PREAMBLE = 100
# TRANSFAC closes a position with its consensus letter, and SwissRegulon adds its information.
_CONSENSUS = re.compile(r"\s[A-Za-z](\s+-?[\d.]+)?$")
_NAMING_KEYS = ("AC", "ID", "NA", "Motif", "TF Name")


class Entry(NamedTuple):
    name: str
    probabilities: NDArray[np.float64]
    threshold: float = math.nan


def read_motif_file(path: PathLike) -> list[Entry]:
    """A motif without a name takes the file's. One that CIS-BP lists without a matrix is empty."""
    lines: Iterator[Line] = ((n, line.strip()) for n, line in read_lines(path))
    lines = ((n, line) for n, line in lines if line and not line.startswith("#"))
    if (first := next(lines, None)) is None:
        return []
    number, text = first
    lines = chain([first], lines)
    if text.startswith(">"):
        return [_headed(header, list(rows), path) for header, rows in _blocks(lines, ">")]
    head = list(islice(lines, _LONGEST_PREAMBLE))
    lines = chain(head, lines)
    if _MEME_START.match(text) or any(line.startswith("MEME version") for _, line in head):
        return [_meme(header, rows, path) for header, rows in _blocks(lines, r"MOTIF(\s|$)")]
    if _HEADING.fullmatch(text) or _KEY.fullmatch(text):
        return list(_keyed(lines, path))
    if _NUMBER_ROW.match(text) or _BASE_ROW.fullmatch(text):
        return [_headed((number, file_stem(path)), list(lines), path)]
    cause = "not a HOMER, JASPAR, MEME, TRANSFAC or CIS-BP file"
    if text.startswith("<"):
        cause += "; of the MEME Suite's results, give the .txt file"
    raise InputError(cause, path, number)


def file_stem(path: PathLike) -> str:
    """Identifiers such as M0001_2.00 and MA0004.1 hold dots of their own."""
    return re.sub(r"(\.[A-Za-z]{2,})+$", "", Path(path).name) or Path(path).name


def check_matrix(
    name: str, matrix: np.ndarray, path: PathLike | None = None, line: int | None = None
) -> None:
    if matrix.ndim != 2 or matrix.shape[1] != 4 or len(matrix) == 0:
        raise InputError(f"the motif {name!r} has no matrix of positions by A, C, G, T", path, line)
    if len(matrix) > MAX_MOTIF_LENGTH:
        cause = f"the motif {name!r} is longer than the limit of {MAX_MOTIF_LENGTH:,} positions"
        raise LimitError(cause, path, line)
    if (is_negative := matrix.min(axis=1) < 0).any():
        cause = f"position {is_negative.argmax() + 1} of {name!r} is negative, as log-odds are"
        raise InputError(f"{cause}; give counts or probabilities (.pcm or .pfm)", path, line)
    if not (valid := np.abs(matrix.sum(axis=1) - 1) <= _SUM_TOLERANCE).all():
        cause = f"position {valid.argmin() + 1} of {name!r} is not probabilities that sum to 1"
        raise InputError(cause, path, line)


def from_counts(positions: ArrayLike) -> NDArray[np.float64]:
    counts = np.array(positions, dtype=np.float64)
    counts[~counts.any(axis=1)] = 1  # a position never observed prefers no base
    return counts / np.abs(counts).sum(axis=1, keepdims=True)


def _blocks(lines: Iterator[Line], marker: str) -> Iterator[tuple[Line, list[Line]]]:
    """Each line that starts with `marker`, less the marker, with the lines up to the next one."""
    header, rows, starts = None, list[Line](), re.compile(marker).match
    for number, line in lines:
        if found := starts(line):
            if header:
                yield header, rows
            header, rows = (number, line[found.end() :].strip()), []
        elif header:
            rows.append((number, line))
            if marker == ">" and len(rows) > MAX_MOTIF_LENGTH:  # it may be a whole genome
                break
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


def _headed(header: Line, rows: list[Line], path: PathLike) -> Entry:
    """What follows a '>': a row for each base, or a row of counts or probabilities per position."""
    number, title = header
    fields = [field.strip() for field in title.split("\t")] if "\t" in title else title.split()
    if not fields or not rows:
        raise InputError("a motif needs a name and a matrix", path, number)
    name, threshold = " ".join(fields), math.nan
    by_base = _is_by_base(rows, path)
    matrix = _by_base(rows, path) if by_base else np.array([_numbers(r, path, 4) for r in rows])
    if by_base or np.median(matrix.sum(axis=1)) > _LEAST_COUNT:
        matrix = from_counts(matrix)
    elif len(fields) >= 3:  # HOMER's
        consensus, name, stated = fields[:3]
        if len(matrix) < len(consensus) and re.fullmatch("[ACGTRYSWKMBDHVN]+", consensus):
            cause = f"has {len(matrix)} rows for the {len(consensus)} letters of {consensus}"
            raise InputError(f"{name!r} {cause}; is the file truncated?", path, number)
        (threshold,) = _numbers((number, stated), path, 1)
    check_matrix(name, matrix, path, number)
    return Entry(name, matrix, threshold)


def _is_by_base(rows: list[Line], path: PathLike) -> bool:
    if _BASE_ROW.fullmatch(rows[0][1]):
        return True
    if len(rows) != 4 or len(rows[0][1].split()) != 4:
        return len(rows) == 4
    # Four by four: every position counts about the same number of sites.
    square = np.array([_numbers(row, path, 4) for row in rows])
    of_rows, of_columns = np.ptp(square.sum(axis=1)), np.ptp(square.sum(axis=0))
    is_counts = np.median(square.sum(axis=1)) > _LEAST_COUNT
    return bool(of_columns <= of_rows if is_counts else of_columns + 2 * _SUM_TOLERANCE < of_rows)


def _by_base(rows: list[Line], path: PathLike) -> NDArray[np.float64]:
    counts: dict[str, list[float]] = {}
    width = None
    for base, (number, text) in zip("ACGT", rows, strict=False):
        if labelled := _BASE_ROW.fullmatch(text):
            base, text = labelled[1].upper(), labelled[2]
        counts[base] = _numbers((number, text), path, width)
        width = len(counts[base])
    if len(rows) != 4 or len(counts) != 4:
        raise InputError("a JASPAR motif has one row for each of A, C, G and T", path, rows[-1][0])
    return np.array([counts[base] for base in "ACGT"]).T


def _meme(header: Line, rows: list[Line], path: PathLike) -> Entry:
    """MEME's own output lists the sites and the log-odds before the probabilities."""
    number, title = header
    name = " ".join(word for word in title.split()[:2] if not word.startswith("width"))
    rows = list(dropwhile(lambda row: not row[1].startswith("letter-prob"), rows))
    if not name or not rows:
        raise InputError("a MOTIF needs a name and a letter-probability matrix", path, number)
    stated = {key: int(value) for key, value in re.findall(r"(\w+)\s*=\s*(\d{1,9})", rows[0][1])}
    if stated.get("alength", 4) != 4:
        cause = f"{name!r} has {stated['alength']} letters, where DNA has 4"
        raise InputError(cause, path, rows[0][0])
    numeric = takewhile(lambda row: _NUMBER_ROW.match(row[1]), rows[1:])
    matrix = np.array([_numbers(row, path, 4) for row in numeric])
    check_matrix(name, matrix, path, number)
    if stated.get("w", len(matrix)) != len(matrix):
        cause = f"{name!r} has {len(matrix)} rows, where w is {stated['w']}"
        raise InputError(cause, path, rows[0][0])
    return Entry(name, matrix)


def _keyed(lines: Iterator[Line], path: PathLike) -> Iterator[Entry]:
    """TRANSFAC and CIS-BP: lines of a key and its value, and a matrix of numbered positions."""
    keys: dict[str, str] = {}
    rows: list[Line] = []
    heading, is_closed, number = None, False, 0
    for number, line in lines:
        if _NUMBER_ROW.match(line):
            rows.append((number, line))
            continue
        bases, keyed = _HEADING.fullmatch(line), _KEY.fullmatch(line)
        if not (bases or keyed):
            raise InputError(f"expected a key or a position, found {line[:80]!r}", path, number)
        key = keyed[1] if keyed and not bases else "P0"
        # Without TRANSFAC's //, a motif ends where the next one opens as it did.
        if key == "//" or ((rows or heading) and key in (next(iter(keys), "P0"), "P0")):
            if rows or heading:
                yield _numbered(keys, heading, rows, path)
            keys, rows, heading, is_closed = {}, [], None, key == "//"
        if bases:
            heading = "".join(bases[1].split()).upper().replace("U", "T")
        elif keyed and key not in ("//", "XX"):
            keys.setdefault(key, keyed[2] or "")
    if is_closed and (rows or heading or keys):
        raise InputError("the file is truncated: its last motif does not end in //", path, number)
    if rows or heading:
        yield _numbered(keys, heading, rows, path)


def _numbered(keys: dict[str, str], bases: str | None, rows: list[Line], path: PathLike) -> Entry:
    words = [keys[key] for key in _NAMING_KEYS if keys.get(key)]
    words += [keys["Gene"]] if "Gene" in keys and "TF Name" not in keys else []
    name = " ".join(dict.fromkeys(words or keys.get("DE", "").split()[:2])) or file_stem(path)
    if not rows:
        return Entry(name, np.zeros((0, 4)))
    if sorted(bases := bases or "ACGT") != sorted("ACGT"):
        raise InputError(f"{name!r} needs a column for each of A, C, G and T", path, rows[0][0])
    table = np.array([_numbers((n, _CONSENSUS.sub("", text)), path, 5) for n, text in rows])
    if (is_astray := np.diff(table[:, 0]) != 1).any():
        cause = f"the positions of {name!r} are not numbered one after the other"
        raise InputError(cause, path, rows[is_astray.argmax() + 1][0])
    matrix = from_counts(table[:, [1 + bases.index(base) for base in "ACGT"]])
    check_matrix(name, matrix, path, rows[0][0])
    return Entry(name, matrix)
