"""Runs every batch that is not finished yet, here or on a cluster."""

from typing import Any

import numpy as np

from pyreg.core.cluster import cluster_map
from pyreg.core.log import log
from pyreg.io.store.checkpoints import Checkpoints
from pyreg.links.confidence.decoys import MAX_MATCHES, MatchedPeaks
from pyreg.links.confidence.evidence import DecoyPeaks
from pyreg.links.fit.batch_fit import Task, fit_batch
from pyreg.links.fit.groups import Group
from pyreg.links.fit.model import Model
from pyreg.links.fit.selection import FitPlan
from pyreg.links.fit.windows import WindowBatch, plan_batches
from pyreg.model.intervals import Intervals

# A large study has decoys enough with two matches a peak; a small one can afford many more.
_LEAST_MATCHES = 2
_ENTRIES_FOR_ALL_MATCHES = 30_000_000


def fit_genome(
    plan: FitPlan,
    places: Intervals,
    groups: list[Group],
    model: Model,
    pieces: Checkpoints,
    seed: int,
    client: Any,
    threads: int | None,
) -> tuple[range, int]:
    """Store each batch's piece under its number.

    Returns the numbers, and how many different pairs the decoys were drawn from.
    """
    batches = plan_batches(plan.windows)
    matches = MatchedPeaks(
        np.transpose([group.open_cells() for group in groups]), places, model.window, seed
    )
    entries = len(groups) * sum(len(members) ** 2 for members in plan.windows)
    shifts = np.clip(_ENTRIES_FOR_ALL_MATCHES // entries, _LEAST_MATCHES, MAX_MATCHES)
    if not any(group.testable for group in groups):
        shifts = 0

    def cut(peaks: np.ndarray) -> list[Group]:
        return [group.take(peaks) for group in groups]

    def task(batch: WindowBatch) -> Task:
        replaced = [matches.of(batch.peaks, shift + 1) for shift in range(shifts)]
        decoy_peaks = [DecoyPeaks(places[peaks], cut(peaks)) for peaks in replaced]
        first_peak = plan.peaks.names[batch.peaks[0]]
        own = places[batch.peaks], plan.copies[batch.peaks], cut(batch.peaks)
        return Task(batch, *own, decoy_peaks, model, first_peak)

    numbers = range(len(batches))
    missing = [number for number in numbers if number not in pieces]
    if len(missing) < len(batches):
        log.info(
            "%d of %d batches were already finished", len(batches) - len(missing), len(batches)
        )
    results = cluster_map(
        fit_batch,
        (task(batches[number]) for number in missing),
        scheduler=client,
        threads=threads,
        description="Windows",
        total=len(missing),
    )
    for number, piece in zip(missing, results, strict=True):
        pieces[number] = piece
    return numbers, matches.distinct_pairs
