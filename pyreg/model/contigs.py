"""Contigs' names. `1` meets `chr1` and `01` in any two files."""

from collections import Counter
from collections.abc import Callable, Container, Iterable
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyreg.core.arrays import Indices
from pyreg.core.errors import first_names, no_match
from pyreg.core.record import Record

# BGEN files and some plant genomes pad their chromosomes' numbers to two digits.
_PADDED = {f"0{digit}": str(digit) for digit in range(1, 10)}


def contig_key(name: object, apart: Container[str] = ()) -> str:
    """What the spellings of a contig share. Those in `apart` keep their zero or their dashes."""
    key = _spelling(name)
    # Seurat turns the underscores of a feature's name into dashes.
    return key if key in apart else _PADDED.get(key, key).replace("-", "_")


def ucsc_name(contig: str) -> str:
    """Chromosome 1 as chr1. Other contigs stay as they are."""
    key = contig_key(contig)
    return f"chr{key.upper()}" if key.isdigit() or key in ("x", "y", "m") else contig


def contig_keys(*files: Iterable[object]) -> Callable[[object], str]:
    """`contig_key` for files with these contigs: `01` and `1` are two where one file has both."""
    apart: set[str] = set()
    for names in files:
        spellings = set(map(_spelling, _distinct(names)))
        odd = {each: contig_key(each) for each in spellings if each in _PADDED or "-" in each}
        uses = Counter(odd.values())
        apart |= {each for each, key in odd.items() if key in spellings or uses[key] > 1}
    return partial(contig_key, apart=apart)


def _spelling(name: object) -> str:
    key = str(name).lower().removeprefix("chr")
    return "m" if key == "mt" else key


def contig_codes(*columns: pd.Series | pd.Index) -> list[Indices]:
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
    return pd.unique(
        names if isinstance(names, pd.Series | pd.Index) else np.array(list(names), object)
    )
