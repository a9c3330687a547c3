"""The unit of work: solve a batch of windows, reconcile them, and weigh the evidence."""

from dataclasses import dataclass

import numpy as np

from pyreg.core.errors import ConvergenceError
from pyreg.io.store.checkpoints import Piece
from pyreg.links.confidence.evidence import DecoyPeaks, Tests
from pyreg.links.confidence.q_values import BANDS, NO_EVIDENCE
from pyreg.links.fit.groups import Group
from pyreg.links.fit.model import Model, band_covariances
from pyreg.links.fit.windows import Band, WindowBatch, distances
from pyreg.model.intervals import Intervals


@dataclass(frozen=True)
class Task:
    """A batch with its own slice of the data, so that it can run anywhere."""

    batch: WindowBatch
    places: Intervals
    copies: np.ndarray
    groups: list[Group]
    decoy_peaks: list[DecoyPeaks]
    model: Model
    first_peak: str


def fit_batch(task: Task) -> Piece:
    """The batch's links (`left right group score slots`), and the counts that q is made from."""
    batch, band = task.batch, Band(task.batch)
    panels = [group.panel() for group in task.groups]
    covariances = band_covariances(task.groups, panels, batch, band, task.model)
    owned = np.flatnonzero(batch.owned[band.left] & (band.left != band.right))
    left, right = band.left[owned], band.right[owned]
    try:
        scores, conflicts = _reconciled_scores(task, band, covariances)
    except ConvergenceError as error:
        raise ConvergenceError(f"in a window at or after {task.first_peak}: {error}") from None
    scores = scores[:, owned]
    pair, group = np.nonzero(scores.T)
    resolved = (
        task.model.resolved(task.places, left, right) & ~task.copies[left] & ~task.copies[right]
    )
    piece = {
        "left": batch.peaks[left[pair]].astype(np.int32),
        "right": batch.peaks[right[pair]].astype(np.int32),
        "group": group.astype(np.int32),
        "score": scores[group, pair],
        "pairs": np.array(len(owned)),
        "unresolved": np.array((~resolved).sum()),
        "conflicts": conflicts[:, owned].sum(),
    }
    if task.decoy_peaks:
        # Unresolved pairs stay in the fit, where they explain what their peaks share. Here they
        # are neither links nor pairs, and have no decoys.
        own = left[resolved], right[resolved], covariances[:, owned[resolved]]
        tests = Tests(task.groups, panels, task.places, *own, task.model)
        tested, number = resolved[pair], np.cumsum(resolved) - 1
        piece["slots"] = np.full((len(pair), 3), NO_EVIDENCE, np.int32)
        piece["slots"][tested], piece["link_counts"] = tests.of_links(
            number[pair[tested]], group[tested], piece["score"][tested]
        )
        piece["decoy_counts"], piece["decoys_per_band"] = tests.of_decoys(task.decoy_peaks)
        piece["pairs_per_band"] = np.bincount(tests.band, minlength=BANDS)
    return piece


def _reconciled_scores(
    task: Task, band: Band, covariances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's mean score over its windows, and where their signs conflict."""
    apart = distances(task.places, band.left, task.places, band.right)
    penalty = task.model.distance_penalty(apart)
    windows_seen = np.zeros(len(band), np.int32)
    entries, values = [], []
    for members in task.batch.windows:
        square = band.square(members)
        scores = task.model.scores(covariances.take(square, axis=1), penalty[square])
        found = np.flatnonzero((scores != 0) & (members[:, None] < members))
        group, entry = np.divmod(found, square.size)
        entries.append(group * len(band) + square.take(entry))
        values.append(scores.take(found))
        windows_seen[square] += 1
    place, value = np.concatenate(entries), np.concatenate(values)
    scores = np.bincount(place, value, covariances.size).reshape(covariances.shape)
    positive, negative = np.zeros((2, *covariances.shape), bool)
    positive.put(place[value > 0], True)
    negative.put(place[value < 0], True)
    conflicts = positive & negative
    scores = scores / np.maximum(windows_seen, 1)
    scores[conflicts] = 0 if task.model.preset.joint else np.nan
    return scores, conflicts
