"""Fits the genome in batches of windows, here or on a cluster, and weighs their evidence."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyreg.core.cluster import cluster_map
from pyreg.core.errors import ConvergenceError
from pyreg.core.log import log
from pyreg.io.store.checkpoints import Checkpoints, Piece
from pyreg.links.confidence.decoys import MAX_MATCHES, MatchedPeaks
from pyreg.links.confidence.evidence import Tests
from pyreg.links.confidence.q_values import BANDS
from pyreg.links.fit.groups import Group
from pyreg.links.fit.model import Model, band_covariances, state_correlations
from pyreg.links.fit.selection import FitPlan
from pyreg.links.fit.windows import Band, WindowBatch, distances, plan_batches
from pyreg.model.intervals import Intervals
from pyreg.options.links import Coaccess

# A large study has decoys enough with two matches a peak; a small one can afford many more.
_LEAST_MATCHES = 2
_ENTRIES_FOR_ALL_MATCHES = 30_000_000


@dataclass(frozen=True)
class Task:
    """A batch with its own slice of the data, so that it can run anywhere.

    `places` and `groups` have the batch's peaks, and then the others among their `matches`.
    """

    batch: WindowBatch
    places: Intervals
    copies: np.ndarray
    groups: list[Group]
    matches: np.ndarray  # sets of matches x the batch's peaks
    model: Model
    first_peak: str


def fit_genome(
    plan: FitPlan,
    places: Intervals,
    groups: list[Group],
    model: Model,
    pieces: Checkpoints,
    client: Any,
    options: Coaccess,
) -> tuple[range, int]:
    """Store each batch's piece under its number.

    Returns the numbers, and how many different pairs the decoys were drawn from.
    """
    batches = plan_batches(plan.windows, len(groups), sum(group.cells for group in groups))
    open_cells = np.transpose([group.open_cells() for group in groups])
    matches = MatchedPeaks(open_cells, places, model.window)
    entries = len(groups) * sum(len(members) ** 2 for members in plan.windows)
    shifts = np.clip(_ENTRIES_FOR_ALL_MATCHES // entries, _LEAST_MATCHES, MAX_MATCHES)
    if model.through_states or not any(group.testable for group in groups):
        shifts = 0

    def task(batch: WindowBatch) -> Task:
        drawn = matches.of(batch.peaks, np.arange(shifts + 1)[:, None])  # first, each peak itself
        numbers, peaks = pd.factorize(drawn.ravel())
        cut, matched = [group.take(peaks) for group in groups], numbers.reshape(drawn.shape)[1:]
        first_peak = plan.peaks.names[peaks[0]]
        return Task(batch, places[peaks], plan.copies[batch.peaks], cut, matched, model, first_peak)

    numbers = range(len(batches))
    missing = [number for number in numbers if number not in pieces]
    if finished := len(batches) - len(missing):
        log.info("%d of %d batches were already finished", finished, len(batches))
    tasks, threads = (task(batches[number]) for number in missing), options.threads
    results = cluster_map(
        fit_batch,
        tasks,
        scheduler=client,
        threads=threads,
        description="Windows",
        total=len(missing),
    )
    for number, piece in zip(missing, results, strict=True):
        pieces[number] = piece
    return numbers, matches.distinct_pairs


def fit_batch(task: Task) -> Piece:
    """The batch's links (`left right group score`), and the evidence that q is made from."""
    batch, band = task.batch, Band(task.batch)
    panels = [group.panel(len(batch.peaks)) for group in task.groups]
    own = [group.take(np.arange(len(batch.peaks))) for group in task.groups]
    covariances = band_covariances(own, panels, band, task.model)
    is_owned = batch.owned[band.left] & (band.left != band.right)
    left, right = band.left[is_owned], band.right[is_owned]
    if task.model.through_states:
        scores = state_correlations(own, band, covariances, task.model).T.ravel()
        place, conflicts = np.arange(len(scores)), np.zeros(len(scores), bool)
    else:
        try:
            place, scores, conflicts = _reconciled_scores(task, band, covariances)
        except ConvergenceError as error:
            raise ConvergenceError(f"in a window at or after {task.first_peak}: {error}") from None
    entry, group = np.divmod(place, len(panels))
    kept = is_owned[entry] & (scores != 0)
    pair, group = (np.cumsum(is_owned) - 1)[entry[kept]], group[kept]
    resolved = task.model.resolved(task.places, left, right)
    resolved &= ~task.copies[left] & ~task.copies[right]
    piece = {
        "left": batch.peaks[left[pair]].astype(np.int32),
        "right": batch.peaks[right[pair]].astype(np.int32),
        "group": group.astype(np.int32),
        "score": scores[kept],
        "pairs": np.array(len(left)),
        "unresolved": np.array((~resolved).sum()),
        "conflicts": (conflicts & is_owned[entry]).sum(),
    }
    if len(task.matches):
        # Unresolved pairs stay in the fit, where they explain what their peaks share. Here they
        # are neither links nor pairs, and have no decoys.
        tests = Tests(own, panels, task.places, left[resolved], right[resolved], task.model)
        number = np.where(resolved, np.cumsum(resolved) - 1, -1)
        piece |= tests.of_links(number[pair], group, piece["score"])
        piece["decoy_counts"], piece["decoys_per_band"] = tests.of_decoys(task.matches)
        piece["pairs_per_band"] = np.bincount(tests.band, minlength=BANDS)
    return piece


def _reconciled_scores(task: Task, band: Band, covariances: np.ndarray) -> tuple[np.ndarray, ...]:
    """The places in pairs x groups that have a score, its mean over their windows, and whether
    those conflict in sign.
    """
    apart = distances(task.places, band.left, task.places, band.right)
    penalty = task.model.distance_penalty(apart)
    windows_seen = np.zeros(len(band), np.int32)
    places, values = [], []
    for members in band.windows:
        square = band.square(members)
        problem = covariances.take(square, axis=1), penalty.take(square)
        group, left, right, scores = task.model.scores(*problem)
        places.append(square[left, right] * len(covariances) + group)
        values.append(scores)
        windows_seen[square] += 1
    place, own = np.unique(np.concatenate(places), return_inverse=True)
    value = np.concatenate(values)
    scores = np.bincount(own, value) / windows_seen[place // len(covariances)]
    conflicts = np.bincount(own, value > 0) * np.bincount(own, value < 0) > 0
    scores[conflicts] = 0 if task.model.preset.joint else np.nan
    return place, scores, conflicts
