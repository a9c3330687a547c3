"""Cell states: variation among a group's cells that peaks all over the genome share.

States make unrelated peaks correlate, which buries real links among the decoys. Principal
components would also absorb strong hubs. So the genome is split into two sets of stripes, and a
state is a singular direction of the covariance between them, to which no local link contributes.
"""

from dataclasses import replace

import numpy as np

from pyreg._native.covariance import sum_over_cells, sum_over_peaks
from pyreg.io.store.checkpoints import Checkpoints, Piece
from pyreg.links.fit.covariates import extend_basis, without
from pyreg.links.fit.groups import Group
from pyreg.links.fit.presets import FIXED_SEED
from pyreg.links.fit.windows import unrolled
from pyreg.model.intervals import Intervals
from pyreg.options.links import Coaccess

_WINDOWS_PER_STRIPE = 10
_CELLS_PER_STATE = 50
_PEAKS_PER_STATE = 50
_LEAST_OPEN_CELLS = 5
# The most accessible peaks carry most of what can be known about a cell.
_MOST_PEAKS = 30_000
_MOST_ENTRIES = 40_000_000
_ITERATIONS = 3
# Noise gives many singular values of nearly one size; spare directions find that size.
_SPARE_DIRECTIONS = 4
_ABOVE_NOISE = 1.3
_MOST_IN_ONE_WINDOW = 0.25


def with_states(
    groups: list[Group], places: Intervals, pieces: Checkpoints, options: Coaccess
) -> list[Group]:
    """The groups, with their cell states added to what is regressed out. Each is also a piece."""
    position = unrolled(places, options.window)

    def new_columns(group: Group) -> Piece:
        states = cell_states(group, position, options.states)
        basis = extend_basis(group.basis, states, group.labels)
        return {"columns": basis[:, group.basis.shape[1] :].copy()}

    def extended(group: Group, piece: Piece) -> Group:
        columns = piece["columns"]
        return replace(group, basis=np.hstack([group.basis, columns]), states=columns.shape[1])

    how = {"threads": options.threads, "description": "Cell states"}
    return list(map(extended, groups, pieces.each("states", new_columns, groups, **how)))


def cell_states(group: Group, position: np.ndarray, most: int) -> np.ndarray:
    """Cells x states, at most `most` of them and often none. `position` is in windows."""
    length = np.clip((position[-1] + 1) / 2, 2, _WINDOWS_PER_STRIPE)
    stripe, offset = np.divmod(position, length)
    stripe = np.where(offset <= length - 1, stripe % 2, -1)  # -1 in the gaps that keep them apart
    open_cells = group.open_cells()
    information = np.minimum(open_cells, group.cells - open_cells)
    usable = np.flatnonzero((information >= _LEAST_OPEN_CELLS) & (stripe >= 0))
    ranked = usable[np.argsort(-information[usable], kind="stable")][:_MOST_PEAKS]
    ranked = ranked[np.cumsum(open_cells[ranked]) <= _MOST_ENTRIES]
    halves = [np.sort(ranked[stripe[ranked] == side]) for side in (0, 1)]
    most = min(most, group.freedom // _CELLS_PER_STATE, min(map(len, halves)) // _PEAKS_PER_STATE)
    if most == 0:
        return np.empty((group.cells, 0))
    first, second = (_Standardised(group.take(peaks)) for peaks in halves)
    basis = group.basis.astype(np.float32)

    def orthonormal(columns: np.ndarray) -> np.ndarray:
        return np.linalg.qr(without(basis, columns, group.labels))[0]

    shape = (group.cells, most + _SPARE_DIRECTIONS)
    scores = np.random.default_rng(FIXED_SEED).standard_normal(shape, dtype=np.float32)
    for half in [second, first] * _ITERATIONS:
        scores = half.scores(half.loadings(orthonormal(scores)))
    directions = np.linalg.qr(second.loadings(orthonormal(scores)))[0]
    between = first.loadings(without(basis, second.scores(directions), group.labels))
    left, strengths, turn = np.linalg.svd(between, full_matrices=False)
    loadings = left, directions @ turn.T
    kept = strengths > _ABOVE_NOISE * strengths[most]
    for peaks, own in zip(halves, loadings, strict=True):
        kept &= _excess_in_one_window(own, position[peaks]) < _MOST_IN_ONE_WINDOW
    return (first.scores(loadings[0][:, kept]) + second.scores(loadings[1][:, kept])).astype(float)


def _excess_in_one_window(loadings: np.ndarray, position: np.ndarray) -> np.ndarray:
    """Per column, the largest share of squared loadings that a window has beyond its due.

    A very strong hub shifts its cells' depth, and so reaches the other stripes after all.
    """
    excess = np.cumsum(loadings**2 - 1 / len(loadings), axis=0)
    window_end = np.searchsorted(position, position + 1) - 1
    before = np.vstack([np.zeros_like(excess[:1]), excess[:-1]])
    return (excess[window_end] - before).max(axis=0)


class _Standardised:
    """Products with a group's cells x peaks, each peak over its spread."""

    def __init__(self, group: Group) -> None:
        open_cells = group.open_cells()[:, None]
        self._spread = np.sqrt(open_cells * (1 - open_cells / group.cells)).astype(np.float32)
        self._blocks = group.blocks

    def loadings(self, scores: np.ndarray) -> np.ndarray:
        parts = np.split(scores, np.cumsum([block.size for block in self._blocks[:-1]], dtype=int))
        pairs = zip(self._blocks, parts, strict=True)
        return sum(sum_over_cells(block.arrays(), own) for block, own in pairs) / self._spread

    def scores(self, loadings: np.ndarray) -> np.ndarray:
        scaled = loadings / self._spread
        return np.vstack([sum_over_peaks(block.arrays(), scaled) for block in self._blocks])
