"""How a change of sequence changes the motif sites that touch it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyreg.core.arrays import Indices, expand_ranges
from pyreg.model.dna import reverse_complement
from pyreg.motifs.batches import PIECE
from pyreg.motifs.scoring import Scoring

# How far an indel is followed along the repeat that it lies in.
REPEAT_REACH = 50

_ROUNDING = 1e-9
_CODES = np.full(256, 4, dtype=np.uint8)
_CODES[list(b"ACGT")] = range(4)


class Change(NamedTuple):
    """Two alleles between flanks of at least the longest motif's length plus `REPEAT_REACH`."""

    left: str
    ref: str
    alt: str
    right: str


def _justified(change: Change) -> Change:
    """Without the bases that both alleles share; an indel then takes in its whole repeat.

    Every spelling of an indel thus gives one result, and a site that merely slides is not lost.
    """
    left, ref, alt, right = change
    shared = _shared_start(ref, alt)
    left, ref, alt = left + ref[:shared], ref[shared:], alt[shared:]
    if shared := _shared_start(ref[::-1], alt[::-1]):
        ref, alt, right = ref[:-shared], alt[:-shared], ref[-shared:] + right
    if ref and alt:
        return Change(left, ref, alt, right)
    unit = ref or alt
    after = _shared_start(unit + right, right[:REPEAT_REACH])
    before = _shared_start((left + unit)[::-1], left[::-1][:REPEAT_REACH])
    cut = len(left) - before
    head, tail = left[cut:], right[:after]
    return Change(left[:cut], head + ref + tail, head + alt + tail, right[after:])


def _shared_start(a: str, b: str) -> int:
    differing = (i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(differing, min(len(a), len(b)))


def motif_changes(
    changes: Sequence[Change], scoring: Scoring, also: NDArray[np.bool_] | None = None
) -> pd.DataFrame:
    """A row per change and motif whose best site differs, if the scanner finds it on some allele
    or `also` (changes by motifs) asks for it.

    `change` and `motif` are positions. `ref_score` and `alt_score` are those of each allele's best
    site. `ref_site` and `alt_site` show both alleles at the better of these two sites, read along
    the motif on `strand`; `offset` is the column at which the change starts.
    """
    flank = scoring.longest
    # Four strands per change: reference, its reverse, alternate, its reverse.
    strands = []
    for left, ref, alt, right in map(_justified, changes):
        for allele in (ref, alt):
            forward = left[-flank:] + allele + right[:flank]
            strands += [forward, reverse_complement(forward)]
    text = "".join(strands)
    sizes = np.array([len(strand) for strand in strands], dtype=np.int64)
    allele_start, allele_end = np.cumsum(sizes) - sizes + flank, np.cumsum(sizes) - flank
    widths = np.array([len(scores) for scores in scoring.scores])

    hits = scoring.scanner.hits(strands[::2], PIECE)
    touches = (hits["start"] + widths[hits["motif"]] > flank) & (
        hits["start"] < sizes[2 * hits["sequence"]] - flank
    )
    keys = hits["sequence"].astype(np.int64) // 2 * len(widths) + hits["motif"]
    asked = keys[:0] if also is None else np.flatnonzero(also)
    change, motif = np.divmod(np.union1d(keys[touches], asked), len(widths))

    strand = 4 * change[:, None] + np.arange(4)
    codes = _CODES[np.frombuffer(text.encode("ascii", "replace"), np.uint8)]
    scores, sites = np.empty(strand.shape), np.empty(strand.shape, dtype=np.int64)
    for width in np.unique(widths[motif]):
        rows = widths[motif] == width
        first, last = allele_start[strand[rows]] - width + 1, allele_end[strand[rows]]
        scores[rows], sites[rows] = _best_sites(codes, first, last, motif[rows], scoring)

    ref_score, alt_score = scores[:, :2].max(axis=1), scores[:, 2:].max(axis=1)
    rows = np.flatnonzero(
        np.isfinite(ref_score + alt_score) & (abs(alt_score - ref_score) > _ROUNDING)
    )
    change, motif, ref_score, alt_score = (a[rows] for a in (change, motif, ref_score, alt_score))
    best = scores[rows].argmax(axis=1)
    lead = sites[rows, best] - allele_start[4 * change + best]

    def shown(allele: int) -> list[str]:
        own = 4 * change + 2 * allele + best % 2
        starts = np.minimum(allele_start[own] + lead, allele_end[own])
        return [text[at : at + width] for at, width in zip(starts, widths[motif], strict=True)]

    threshold = scoring.thresholds[motif]
    was_hit, is_hit = ref_score >= threshold, alt_score >= threshold
    effect = np.select(
        [is_hit & ~was_hit, was_hit & ~is_hit, alt_score > ref_score],
        ["created", "destroyed", "strengthened"],
        "weakened",
    )
    return pd.DataFrame(
        {
            "change": change,
            "motif": motif,
            "effect": effect.astype(object),
            "ref_score": ref_score,
            "alt_score": alt_score,
            "threshold": threshold,
            "strand": np.array(["+", "-"], dtype=object)[best % 2],
            "offset": np.maximum(-lead, 0),
            "ref_site": np.array(shown(0), dtype=object),
            "alt_site": np.array(shown(1), dtype=object),
        }
    )


def _best_sites(
    codes: NDArray[np.uint8], first: Indices, last: Indices, motif: Indices, scoring: Scoring
) -> tuple[NDArray[np.float64], Indices]:
    """The best score and its start in each range of starts; a row per motif, all of one width."""
    used, which = np.unique(motif, return_inverse=True)
    matrices = np.stack([scoring.scores[i] for i in used])
    matrices = np.pad(matrices, [(0, 0), (0, 0), (0, 1)], constant_values=-np.inf)
    owner, starts = expand_ranges(first.ravel(), last.ravel())
    matrix = which[owner // first.shape[1]]
    scores = np.zeros(len(starts))
    for column in range(matrices.shape[1]):
        scores += matrices[matrix, column, codes[starts + column]]

    best, where = np.full(first.size, -np.inf), last.ravel().copy()
    np.maximum.at(best, owner, scores)
    is_best = scores == best[owner]
    np.minimum.at(where, owner[is_best], starts[is_best])
    return best.reshape(first.shape), where.reshape(first.shape)
