"""Intervals as DataFrames with `chrom`, `start` and `end` (0-based, half-open).

Contigs are compared by `contig_keys`, so that `1` meets `chr1` and `01` in any two tables.
"""

from collections.abc import Callable, Container, Iterable
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyreg.core.errors import first_names, no_match
from pyreg.core.record import Record

Indices = NDArray[np.int64]

# The longest known chromosomes are near 2**33; the bits above this number the contig.
MAX_COORDINATE = 2**38 - 1

# BGEN files and some plant genomes pad their chromosomes' numbers to two digits.
_PADDED = {f"0{digit}": str(digit) for digit in range(1, 10)}


def contig_key(name: object, apart: Container[str] = ()) -> str:
    """What the spellings of a contig share. The padded numbers in `apart` keep their zero."""
    key = str(name).lower().removeprefix("chr")
    return "m" if key == "mt" else key if key in apart else _PADDED.get(key, key)


def contig_keys(*files: Iterable[object]) -> Callable[[object], str]:
    """`contig_key` for files with these contigs: `01` and `1` are two where one file has both."""
    apart: set[str] = set()
    for names in files:
        keys = {contig_key(name, _PADDED) for name in _distinct(names)}
        apart |= {padded for padded, plain in _PADDED.items() if {padded, plain} <= keys}
    return partial(contig_key, apart=apart)


def contig_codes(*columns: pd.Series) -> list[Indices]:
    """Per column, integers that are equal wherever two names mean the same contig."""
    factorized = [pd.factorize(column) for column in columns]
    key = contig_keys(*(names for _, names in factorized))
    numbers: dict[str, int] = {}
    coded = []
    for codes, names in factorized:
        lookup = [numbers.setdefault(key(name), len(numbers)) for name in names]
        coded.append(np.array(lookup, dtype=np.int64)[codes])
    return coded


def match_contigs(names: pd.Series, known: Iterable[str]) -> pd.Series:
    """Each name as `known` spells it, or missing where `known` lacks the contig."""
    own, exact = names.unique(), dict.fromkeys(known)
    key = contig_keys(own, exact)
    by_key = {key(name): name for name in exact}
    return names.astype(object).map({n: n if n in exact else by_key.get(key(n)) for n in own})


def require_shared_contigs(
    left_name: object, left: Iterable[str], right_name: object, right: Iterable[str]
) -> None:
    left, right = _distinct(left), _distinct(right)
    key = contig_keys(left, right)
    if not set(map(key, left)) & set(map(key, right)):
        raise no_match("contig", left_name, left, right_name, right)


def on_shared_contigs(
    what: str,
    name: object,
    chrom: pd.Series,
    other_name: object,
    other: Iterable[str],
    record: Record,
    counts: Indices | None = None,
) -> NDArray[np.bool_]:
    """Which of `what` lie on a contig of the other file. The rest are counted; none is an error.

    With `counts`, each row of `chrom` stands for that many of `what`.
    """
    other = _distinct(other)
    require_shared_contigs(name, chrom, other_name, other)
    known = match_contigs(chrom, other).notna().to_numpy()
    counts = np.ones(len(chrom), np.int64) if counts is None else counts
    record.leave_out(
        what,
        int(counts[~known].sum()),
        f"on contigs that {other_name} lacks",
        chrom[~known & (counts > 0)].unique(),
        of=int(counts.sum()),
        remedy=f"{other_name} has {', '.join(first_names(other))}. Unless it is meant to cover "
        "only part of the genome, give files of one build that name their contigs alike.",
    )
    return known


def _distinct(names: Iterable[object]) -> np.ndarray:
    return pd.unique(names if isinstance(names, pd.Series) else np.array(list(names), object))


def region_names(regions: pd.DataFrame) -> pd.Series:
    """`chr1_100_200`, as networks spell their elements."""
    chrom, start, end = (regions[column].astype(str) for column in ("chrom", "start", "end"))
    return chrom + "_" + start + "_" + end


def expand_ranges(first: Indices, last: Indices) -> tuple[Indices, Indices]:
    """Every (i, value) with `first[i] <= value < last[i]`, in order."""
    counts = np.maximum(last - first, 0)
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts - first)[owner]


def overlap_pairs(left: pd.DataFrame, right: pd.DataFrame) -> tuple[Indices, Indices]:
    """Row positions of every pair that shares a base, sorted by left row and then right row."""
    (left_start, left_end), (right_start, right_end) = _on_one_axis(left, right)
    # Of two overlapping intervals, one starts inside the other.
    left_a, right_a = _starts_within(left_start, left_end, right_start, right_end)
    right_b, left_b = _starts_within(right_start + 1, right_end, left_start, left_end)
    rows, columns = np.concatenate([left_a, left_b]), np.concatenate([right_a, right_b])
    order = np.lexsort((columns, rows))
    return rows[order], columns[order]


def overlaps_any(left: pd.DataFrame, right: pd.DataFrame) -> NDArray[np.bool_]:
    """Whether each row of `left` shares a base with some row of `right`."""
    (left_start, left_end), (right_start, right_end) = _on_one_axis(left, right)
    order = np.flatnonzero(right_end > right_start)
    order = order[np.argsort(right_start[order])]
    furthest_end = np.concatenate([[-1], np.maximum.accumulate(right_end[order])])
    reached = furthest_end[np.searchsorted(right_start[order], left_end)]
    return (reached > left_start) & (left_end > left_start)


def merge(regions: pd.DataFrame) -> pd.DataFrame:
    """The union of overlapping intervals, sorted within contigs. Touching ones stay apart."""
    ((start, end),) = _on_one_axis(regions)
    order = np.argsort(start, kind="stable")
    furthest_end = np.maximum.accumulate(end[order])
    opens = np.ones(len(order), dtype=bool)
    opens[1:] = start[order][1:] >= furthest_end[:-1]
    merged = regions.iloc[order[opens]][["chrom", "start"]].reset_index(drop=True)
    merged["end"] = merged["start"] + furthest_end[np.roll(opens, -1)] - start[order[opens]]
    return merged


def _on_one_axis(*tables: pd.DataFrame) -> list[tuple[Indices, Indices]]:
    # The stride leaves room for windows that reach below 0 or past the last coordinate.
    offsets = [(codes + 1) << 40 for codes in contig_codes(*(t["chrom"] for t in tables))]
    return [
        (offset + table["start"].to_numpy(np.int64), offset + table["end"].to_numpy(np.int64))
        for offset, table in zip(offsets, tables, strict=True)
    ]


def _starts_within(
    low: Indices, high: Indices, start: Indices, end: Indices
) -> tuple[Indices, Indices]:
    order = np.flatnonzero(end > start)
    order = order[np.argsort(start[order], kind="stable")]
    ordered = start[order]
    owner, rank = expand_ranges(np.searchsorted(ordered, low), np.searchsorted(ordered, high))
    return owner, order[rank]
