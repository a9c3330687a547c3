"""Peak-gene tests within each group, pooled over the groups, and across them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from pyreg._native.pairs import dots
from pyreg.core.log import log
from pyreg.core.parallel import batches, one_thread, ordered_map, progress, resolve_threads
from pyreg.core.record import Record
from pyreg.links.genes.pair_null import Decoys
from pyreg.links.genes.pair_scores import (
    MIN_CELLS_PER_TEST,
    Counts,
    Loadings,
    Scores,
    group_basis,
    group_scores,
)
from pyreg.links.genes.paired import PairedCells, Pairs

WITHIN, ACROSS, ACROSS_STATES = "within groups", "across groups", "across states"
MIN_GROUPS_ACROSS = 3
_SHRINKAGE = 2


@dataclass(frozen=True)
class Tests:
    """A value for each of the `Pairs`. `z` and `q` are missing for one that was not tested."""

    group: str
    correlation: np.ndarray
    z: np.ndarray
    q: np.ndarray


def pair_tests(
    paired: PairedCells, pairs: Pairs, states: int, threads: int | None, record: Record
) -> Iterator[Tests]:
    """Each group's, then with several groups `WITHIN`, and with enough of them `ACROSS`.

    A single group that has cell states is followed by `ACROSS_STATES`.
    """
    names, workers = list(paired.groups), resolve_threads(threads)
    counts = list(ordered_map(partial(Counts.of, paired), paired.groups.values(), threads=workers))
    # By name, so that the groups' order does not change the matches.
    decoys = Decoys(pairs, np.column_stack([counts[k].open_cells for k in np.argsort(names)]))
    record.checks["cells_per_group"] = {name: len(rows) for name, rows in paired.groups.items()}
    record.checks["decoys"] = int(decoys.usable.sum())
    if decoys.usable.sum() < len(pairs):
        log.warning("Few peaks are far enough from the genes to be decoys, so q rests on theory.")

    def judged(name: str, scores: Scores) -> Tests:
        z = scores.z(pairs, decoys.peaks)
        return Tests(name, scores.correlation(pairs), z[0].copy(), decoys.q_values(z))

    def tested(number: int) -> tuple[Tests, Scores, Loadings]:
        name, own = names[number], counts[number]
        share = max(round(workers * len(own.rows) / sum(len(c.rows) for c in counts)), 1)
        basis, found = group_basis(paired, pairs, own, states, share)
        scores, loadings = group_scores(paired, pairs, decoys.peaks, own, basis, found, share)
        return judged(name, scores), scores, loadings

    pooled = None
    with one_thread(), progress("Peak-gene tests", len(names)) as bar:
        # No more groups than threads at a time: their scores are large.
        for span in batches(len(names), workers):
            results = ordered_map(tested, range(len(names))[span], threads=workers)
            for tests, scores, loadings in results:
                record.checks.setdefault("cell_states", {})[tests.group] = loadings[0].shape[1]
                if pooled is None:
                    pooled = scores
                else:
                    pooled.add(scores)
                del scores
                bar.update()
                yield tests
    if pooled is not None and len(names) > 1:
        yield judged(WITHIN, pooled)
    del pooled
    opened = np.column_stack([each.open_cells for each in counts])
    detected = pairs.columns.T @ sum(each.detected for each in counts)
    if len(names) >= MIN_GROUPS_ACROSS:
        expression = pairs.columns.T @ np.column_stack([each.expression for each in counts])
        peak, gene = _departures(opened), _departures(expression)
        decoys = Decoys(pairs, opened.sum(axis=1, keepdims=True))  # not matched group by group
        yield _across(ACROSS, pairs, decoys, peak, gene, opened.sum(axis=1), detected)
    elif len(names) == 1 and loadings[0].shape[1] >= MIN_GROUPS_ACROSS - 1:
        yield _across(
            ACROSS_STATES, pairs, decoys, loadings[0], loadings[1], opened[:, 0], detected
        )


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
