"""Peak-gene tests within each group, pooled over the groups, and across them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice
from operator import add
from typing import Any

import numpy as np

from pyreg._native.pairs import dots
from pyreg.core.log import log
from pyreg.core.parallel import ordered_map, resolve_threads
from pyreg.core.record import Record
from pyreg.io.store.checkpoints import Checkpoints, resumed_map
from pyreg.links.genes.pair_null import Decoys
from pyreg.links.genes.pair_scores import MIN_CELLS_PER_TEST, Scores, Task, score_part
from pyreg.links.genes.paired import PairedCells, Pairs
from pyreg.links.genes.parts import Counts, Part, parts_of

WITHIN, ACROSS, ACROSS_STATES = "within groups", "across groups", "across states"
MIN_GROUPS_ACROSS = 3
_SHRINKAGE = 2
_MOST_PARTS_HELD = 4


@dataclass(frozen=True)
class Tests:
    """A value for each of the `Pairs`. `z` and `q` are missing for one that was not tested."""

    group: str
    correlation: np.ndarray
    z: np.ndarray
    q: np.ndarray


def pair_tests(
    paired: PairedCells,
    pairs: Pairs,
    states: int,
    threads: int | None,
    record: Record,
    pieces: Checkpoints | None = None,
    client: Any = None,
) -> Iterator[Tests]:
    """Each group's, then with several groups `WITHIN`, and with enough of them `ACROSS`.

    A single group that has cell states is followed by `ACROSS_STATES`, from its first part.
    """
    names, workers = list(paired.groups), resolve_threads(threads)
    groups = [parts_of(paired, rows) for rows in paired.groups.values()]
    parts = [part for own in groups for part in own]
    margins = _margins(parts, workers)
    counts = _summed(margins, map(len, groups))
    opened = np.column_stack([each.open_cells for each in counts])
    # By name, so that the groups' order does not change the matches.
    decoys = Decoys(pairs, opened[:, np.argsort(names)])
    record.checks["cells_per_group"] = {name: len(rows) for name, rows in paired.groups.items()}
    record.checks["decoys"] = int(decoys.usable.sum())
    if decoys.usable.sum() < len(pairs):
        log.warning("Few peaks are far enough from the genes to be decoys, so q rests on theory.")

    def judged(name: str, scores: Scores) -> Tests:
        z = scores.z(pairs, decoys.peaks)
        return Tests(name, scores.correlation(pairs), z[0].copy(), decoys.q_values(z))

    side_by_side = min(workers, _MOST_PARTS_HELD)

    def task(number: int) -> Task:
        part, with_loadings = parts[number], len(names) == 1 and number == 0
        share = max(round(workers * len(part) / sum(map(len, parts))), workers // side_by_side)
        part, share = (part, share) if client is None else (part.copied(), 1)
        own = replace(pairs)  # without what it has cached
        return Task(part, margins[number], own, decoys.peaks, states, with_loadings, share)

    how = {
        "scheduler": client,
        "threads": side_by_side,
        "description": "Peak-gene tests",
        "bulky": True,
    }
    found = resumed_map(score_part, task, range(len(parts)), pieces or Checkpoints(None), **how)
    pooled = None
    for name, own in zip(names, groups, strict=True):
        first = next(found)
        scores, most_states = Scores.of(first), int(first["states"])
        for piece in islice(found, len(own) - 1):
            scores.add(Scores.of(piece))
            most_states = max(most_states, int(piece["states"]))
        record.checks.setdefault("cell_states", {})[name] = most_states
        yield judged(name, scores)
        if pooled is None:
            pooled = scores
        else:
            pooled.add(scores)
    if pooled is not None and len(names) > 1:
        yield judged(WITHIN, pooled)
    del pooled
    detected = pairs.columns.T @ sum(each.detected for each in counts)
    if len(names) >= MIN_GROUPS_ACROSS:
        expression = pairs.columns.T @ np.column_stack([each.expression for each in counts])
        peak, gene = _departures(opened), _departures(expression)
        decoys = Decoys(pairs, opened.sum(axis=1, keepdims=True))  # not matched group by group
        yield _across(ACROSS, pairs, decoys, peak, gene, opened.sum(axis=1), detected)
    elif len(names) == 1 and first["states"] >= MIN_GROUPS_ACROSS - 1:
        peak, gene = first["peak_loadings"], first["gene_loadings"]
        yield _across(ACROSS_STATES, pairs, decoys, peak, gene, opened[:, 0], detected)


def _margins(parts: list[Part], threads: int) -> list[Counts]:
    spans = [part.spans() for part in parts]
    blocks = [(part, span) for part, own in zip(parts, spans, strict=True) for span in own]
    found = ordered_map(lambda at: Counts.of(*at), blocks, threads=threads, description="Counting")
    return _summed(found, map(len, spans))


def _summed(counts: Iterable[Counts], sizes: Iterable[int]) -> list[Counts]:
    """The sums of consecutive runs."""
    rest = iter(counts)
    return [reduce(add, islice(rest, size)) for size in sizes]


def _departures(sums: np.ndarray) -> np.ndarray:
    """Features x groups: Pearson's residuals from an equal share in all groups."""
    expected = np.outer(sums.sum(axis=1), sums.sum(axis=0) / max(sums.sum(), 1e-9))
    return ((sums - expected) / np.sqrt(np.maximum(expected, 1e-9))).astype(np.float32)


def _across(
    name: str,
    pairs: Pairs,
    decoys: Decoys,
    peak: np.ndarray,
    gene: np.ndarray,
    opened: np.ndarray,
    detected: np.ndarray,
) -> Tests:
    """From each feature's profile over the groups or states, in units of its noise.

    Two markers of one type agree however far apart they are. So do a marker and its decoys, as
    often as the genome has such markers, and only an excess over them passes.
    """
    width = peak.shape[1]

    def cosines(peaks: np.ndarray, noise: float) -> np.ndarray:
        rows = (x / np.sqrt((x**2).sum(axis=1, keepdims=True) + noise) for x in (peak, gene))
        return dots(pairs.first, pairs.last, peaks, *rows)

    # Noise can correlate perfectly over a few groups, so weak profiles are shrunk.
    z = np.arctanh(cosines(decoys.peaks, _SHRINKAGE * width).clip(-0.9999, 0.9999))
    z *= np.sqrt(width)
    z[:, (detected < MIN_CELLS_PER_TEST)[pairs.gene]] = np.nan
    z[(opened < MIN_CELLS_PER_TEST)[decoys.peaks][:, pairs.place]] = np.nan
    q = decoys.q_values(z)
    if decoys.usable.sum() < len(pairs):  # no theory says how often two markers agree
        q[~np.isnan(q)] = 1
    return Tests(name, cosines(decoys.peaks[:1], 1e-9)[0].clip(-1, 1), z[0], q)
