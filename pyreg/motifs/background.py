"""Background sequences that match a set of regions in length and GC content."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyreg.core.errors import require
from pyreg.core.record import Record
from pyreg.io.reference.genome import Genome
from pyreg.model.dna import gc_count
from pyreg.model.intervals import Intervals

_BLOCK = 1 << 16
_POOL_BLOCKS = 512
_CANDIDATES = 100_000
_LENGTH_RATIO = 1.2
_GC_WINDOW = 0.01
_GC_TOLERANCE = 0.05


@dataclass(frozen=True)
class _Pool:
    """Random blocks of the genome, end to end."""

    bases: str
    gc_before: NDArray[np.int32]
    barriers: NDArray[np.int64]  # sorted positions, in pairs, that open and close unusable runs


def matched_background(
    genome: Genome, regions: Intervals, record: Record, seed: int = 0
) -> list[str]:
    """Sequences from outside `regions`, each as long as one of them and about as GC-rich.

    Where the genome offers no match, the region's own letters are shuffled; `record.checks` counts
    those.
    """
    require(len(regions), "a background needs at least one region")
    random, count = np.random.default_rng(seed), int(np.clip(2 * len(regions), 2_000, 30_000))
    rows = np.resize(random.permutation(len(regions)), count)
    chosen, model = np.unique(rows, return_inverse=True)
    models = genome.sequences(regions[chosen])
    lengths = np.array([len(bases) for bases in models])[model]
    gc = np.array([_gc_share(bases) for bases in models])[model]

    pool = _sample_pool(genome, regions, random)
    starts = np.full(count, -1)
    classes = (np.log1p(lengths) / np.log(_LENGTH_RATIO)).astype(int)
    for size_class in np.unique(classes):
        members = classes == size_class
        starts[members] = _match(pool, lengths[members], gc[members], random)

    checks = record.checks.setdefault("motif_background", {"sequences": 0, "shuffled": 0})
    checks["sequences"] += count
    checks["shuffled"] += int((starts < 0).sum())
    return [
        pool.bases[start : start + length] if start >= 0 else _shuffled(models[row], random)
        for start, length, row in zip(starts, lengths, model, strict=True)
    ]


def _gc_share(bases: str) -> float:
    return gc_count(bases) / max(len(bases) - bases.count("N"), 1)


def _shuffled(bases: str, random: np.random.Generator) -> str:
    return random.permutation(np.frombuffer(bases.encode(), np.uint8)).tobytes().decode()


def _sample_pool(genome: Genome, regions: Intervals, random: np.random.Generator) -> _Pool:
    sizes = np.array(list(genome.sizes.values()))
    per_contig = -(-sizes // _BLOCK)
    ends = np.cumsum(per_contig)
    drawn = np.sort(random.choice(ends[-1], min(_POOL_BLOCKS, ends[-1]), replace=False))
    contig = np.searchsorted(ends, drawn, side="right")
    start = (drawn - (ends - per_contig)[contig]) * _BLOCK
    end = np.minimum(start + _BLOCK, sizes[contig])
    blocks = Intervals(pd.Index(list(genome.sizes)), contig, start, end)
    bases = "N".join([*genome.sequences(blocks), ""])

    letters = np.frombuffer(bases.encode("ascii", "replace"), np.uint8)
    is_gc = (letters == ord("C")) | (letters == ord("G"))
    unusable = ~(is_gc | (letters == ord("A")) | (letters == ord("T")))
    block, region = blocks.overlap_pairs(regions)
    shift = (np.cumsum(end - start + 1) - end - 1)[block]
    lows = np.maximum(regions.start[region], start[block]) + shift
    highs = np.minimum(regions.end[region], end[block]) + shift
    for low, high in zip(lows.tolist(), highs.tolist(), strict=True):
        unusable[low:high] = True

    gc_before = np.zeros(len(letters) + 1, dtype=np.int32)
    gc_before[1:] = is_gc
    np.cumsum(gc_before, out=gc_before)
    barriers = np.flatnonzero(np.diff(unusable, prepend=False, append=False))
    return _Pool(bases, gc_before, barriers)


def _match(
    pool: _Pool, lengths: NDArray[np.int64], gc: NDArray[np.float64], random: np.random.Generator
) -> NDArray[np.int64]:
    """For regions of similar lengths, a start in the pool with their GC share, or -1."""
    # The rarest GC shares are found only among many candidates, but a small pool holds few.
    starts = np.sort(random.integers(len(pool.bases), size=min(_CANDIDATES, len(pool.bases) // 20)))
    longest = max(int(lengths.max()), 1)
    following = np.searchsorted(pool.barriers, starts, side="right")
    starts = starts[(following % 2 == 0) & (starts + longest <= pool.barriers[following])]
    if len(starts) == 0:
        return np.full(len(lengths), -1)
    typical = max(int(np.median(lengths)), 1)
    shares = (pool.gc_before[starts + typical] - pool.gc_before[starts]) / typical
    order = np.argsort(shares, kind="stable")
    starts, shares = starts[order], shares[order]
    low = np.searchsorted(shares, gc - _GC_WINDOW).clip(max=len(shares) - 1)
    high = np.searchsorted(shares, gc + _GC_WINDOW, side="right").clip(min=low + 1)
    picked = random.integers(low, high)
    return np.where(np.abs(shares[picked] - gc) <= _GC_TOLERANCE, starts[picked], -1)
