"""Variants in elements per p-value threshold, counted from a stream in eight bytes a row."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pyreg.annotation.axis import Axis, AxisSpans
from pyreg.annotation.shifts import shift_p
from pyreg.annotation.territory import find_territory
from pyreg.annotation.variant_checks import read_variants
from pyreg.core.arrays import Indices
from pyreg.core.errors import LimitError, require
from pyreg.core.log import log
from pyreg.core.parallel import ordered_map
from pyreg.core.record import Record, source_name
from pyreg.io.reference.genome import check_ends
from pyreg.io.tables import text_buffers
from pyreg.io.variants.p_values import significance
from pyreg.io.variants.read import Losses, places
from pyreg.model.contigs import require_shared_contigs
from pyreg.options.annotation import Enrich

THRESHOLDS = (1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9)
MAX_THRESHOLDS = 255

Keys = NDArray[np.uint64]

_LEVEL_BITS = np.uint64(8)
_OUTLINE_BINS = 1 << 17
_FIRST_BYTES = np.array([256**count - 1 for count in range(9)], np.uint64)


@dataclass(frozen=True)
class Variants:
    """Distinct variants in order along the axis, and how many of `thresholds` each fails.

    `thresholds` descend. `observed` has, per set of elements, the variants in it that pass each.
    """

    positions: Indices
    failed: NDArray[np.uint8]
    thresholds: NDArray[np.float64]
    observed: list[Indices]
    contigs: list[str]


def variant_test(
    genome: Axis, sets: dict[str, AxisSpans], variants: Variants, options: Enrich, record: Record
) -> pd.DataFrame:
    """`observed expected p set threshold variants`."""
    positions, levels = variants.positions, variants.thresholds
    outline = _outline(positions, genome.length)
    territory = find_territory(genome, outline, outline + 1, sets["elements"])
    # Looser than for regions, because only the fold rests on this choice and p does not.
    anywhere = territory.is_like(genome, sets, positions, record, length=1, deviations=1)

    def test(row: tuple[tuple[str, Indices], int]) -> dict[str, object]:
        (label, observed), level = row
        elements, passes = sets[label], variants.failed < len(levels) - level
        passing = positions if passes.all() else positions[passes]
        if anywhere:
            expected = len(passing) * (elements.ends - elements.starts).sum() / genome.length
        else:
            expected = territory.count(passing) @ territory.hit_rates(elements)
        return {
            "observed": observed[level],
            "expected": expected,
            "p": shift_p(territory, passing, elements, options.shuffles, options.seed),
            "set": label,
            "threshold": levels[level],
            "variants": len(passing),
        }

    rows = list(product(zip(sets, variants.observed, strict=True), range(len(levels))))
    return pd.DataFrame(ordered_map(test, rows, threads=options.threads, description="Shifting"))


def threshold_levels(thresholds: Sequence[float] | None) -> NDArray[np.float64]:
    """The distinct thresholds, descending."""
    levels = np.unique(np.array(THRESHOLDS if thresholds is None else thresholds, float))[::-1]
    require(len(levels), "`thresholds` is empty")
    if len(levels) > MAX_THRESHOLDS:
        raise LimitError(f"{len(levels):,} thresholds are past the limit of {MAX_THRESHOLDS}")
    return levels


def count_variants(
    genome: Axis, sets: dict[str, AxisSpans], options: Enrich, record: Record
) -> Variants:
    name, losses = source_name(options.variants), Losses()
    levels = threshold_levels(options.thresholds)
    name_bits = np.uint64(64 - genome.length.bit_length()) - _LEVEL_BITS
    everywhere: list[Keys] = []
    inside: list[list[Keys]] = [[] for _ in sets]
    contigs: dict[str, None] = {}
    for batch in read_variants(options, genome.lengths, record):
        contigs |= dict.fromkeys(batch["chrom"].unique().to_pylist())
        if "p" in batch.column_names:
            batch = losses.keep(batch, pc.is_valid(batch["p"]), "no p-value")
        elif len(levels) > 1:
            say = log.info if "pip" in batch.column_names else log.warning
            say("%s has no known p-value column (see `p_column`): one row for all", name)
            levels = levels[:1]
        spans = places(batch)
        offset, size = genome.locate(spans)
        check_ends(spans, size, genome.name, name, batch["line"].to_numpy())
        known = ~np.isnan(size)
        batch = losses.keep(batch, known, f"on contigs that {genome.name} lacks", "chrom")
        start, end = (offset + spans.start)[known], (offset + spans.end)[known]
        keys = _keys(batch, start, levels, name_bits)
        everywhere.append(keys)
        for found, elements in zip(inside, sets.values(), strict=True):
            found.append(keys[elements.first_overlap(start, end) >= 0])
    require_shared_contigs(name, list(contigs), genome.name, list(genome.lengths))
    losses.report(record)
    record.parameters["thresholds"] = levels

    rows = sum(map(len, everywhere))
    positions, failed = _distinct(everywhere, name_bits)
    reason = "repeats of a variant, which counts at its least p"
    record.leave_out("rows", rows - len(positions), reason)
    observed = [
        np.cumsum(np.bincount(_distinct(found, name_bits)[1], minlength=len(levels) + 1))[-2::-1]
        for found in inside
    ]
    return Variants(positions, failed, levels, observed, list(contigs))


def _outline(positions: Indices, length: int) -> Indices:
    """Of very many positions, the first and last in each bin: enough to show the wide gaps."""
    if len(positions) <= _OUTLINE_BINS:
        return positions
    borders = np.linspace(0, length, _OUTLINE_BINS).astype(np.int64)
    firsts = np.searchsorted(positions, borders)
    return np.unique(positions[np.append(firsts, firsts - 1) % len(positions)])


def _keys(
    batch: pa.Table, starts: Indices, thresholds: NDArray[np.float64], name_bits: np.uint64
) -> Keys:
    """From the highest bits: a row's place, a hash of its name, and the `thresholds` it fails.

    `thresholds` descend. Sorted, a variant's keys start with that of its least p-value.
    """
    failed = np.zeros(len(batch), dtype=np.uint64)
    if "p" in batch.column_names:
        passed = np.searchsorted(significance(thresholds), batch["mlog10p"].to_numpy(), "right")
        failed = (len(thresholds) - passed).astype(np.uint64)
    name = _hash_text(batch["name"].combine_chunks()) >> np.uint64(64) - name_bits
    return (starts.astype(np.uint64) << name_bits | name) << _LEVEL_BITS | failed


def _distinct(parts: list[Keys], name_bits: np.uint64) -> tuple[Indices, NDArray[np.uint8]]:
    """Each variant's place and failed thresholds. Empties `parts` to free memory."""
    keys = np.concatenate(parts)
    parts.clear()
    keys.sort()
    failed = keys.astype(np.uint8)
    keys >>= _LEVEL_BITS
    is_first = np.append(True, keys[1:] != keys[:-1])[: len(keys)]
    keys >>= name_bits
    positions = keys.view(np.int64)
    return (positions, failed) if is_first.all() else (positions[is_first], failed[is_first])


def _mix(values: Keys) -> Keys:
    """The finaliser of SplitMix64."""
    values = (values ^ values >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return values ^ values >> np.uint64(31)


def _hash_text(text: pa.Array) -> Keys:
    """Eight bytes at a time, without making a Python object of each string."""
    letters, offsets = text_buffers(text)
    words = np.ndarray(len(letters) + 1, "<u8", np.append(letters, np.zeros(8, np.uint8)), 0, (1,))
    hashes, rows = np.zeros(len(text), np.uint64), np.arange(len(text))
    at, left = offsets[:-1], np.diff(offsets)
    while len(rows):
        hashes[rows] = _mix(hashes[rows] ^ words[at] & _FIRST_BYTES[np.minimum(left, 8)])
        longer = np.flatnonzero(left > 8)
        rows, at, left = rows[longer], at[longer] + 8, left[longer] - 8
    return hashes
