"""The tests of one comparison, with all that they need, so that they can run anywhere."""

from dataclasses import dataclass

import numpy as np

from pyreg.io.store.checkpoints import Piece
from pyreg.networks.contrast.changes import changes
from pyreg.networks.contrast.sides import Sides
from pyreg.networks.contrast.sites import Sites
from pyreg.networks.contrast.tfs import tf_changes


@dataclass(frozen=True)
class Comparison:
    """`covariates` are the peaks'. The genes are tested if there is `rna`."""

    atac: Sides
    rna: Sides | None
    covariates: np.ndarray
    sites: Sites


def compare(task: Comparison) -> Piece:
    """The rows of `Tests` for the `elements` and `genes`, and the effect and p of the `tfs`."""
    peaks = changes(task.atac, task.covariates)
    piece = {"elements": peaks.tests, "tfs": tf_changes(task.atac, peaks, task.sites)}
    if task.rna is not None:
        piece["genes"] = changes(task.rna, np.zeros((task.rna.values.shape[1], 0))).tests
    return {name: np.array(rows) for name, rows in piece.items()}
