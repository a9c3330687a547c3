"""A part's scores: a binary peak against normalised RNA, given what both follow."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial, reduce
from operator import mul

import numpy as np
import pandas as pd

from pyreg._native.pairs import dots, fits, open_sums, transpose
from pyreg.core.arrays import Indices
from pyreg.core.parallel import ordered_map
from pyreg.io.store.checkpoints import Piece
from pyreg.links.fit.blocks import Block
from pyreg.links.fit.covariates import extend_basis, model_basis
from pyreg.links.fit.groups import Group
from pyreg.links.fit.states import cell_states
from pyreg.links.fit.windows import places_of, unrolled
from pyreg.links.genes.cell_rna import normalised, rna_depths
from pyreg.links.genes.paired import Pairs
from pyreg.links.genes.parts import Counts, Part
from pyreg.model.intervals import Intervals

# Of cells in which the peak is open, in which it is closed, and in which the gene is detected.
MIN_CELLS_PER_TEST = 5

_ENTRIES_FOR_STATES = 8_000_000
_STATE_WINDOW = 500_000
# The fitted variance is linear, and so can come out too small.
_LEAST_VARIANCE = 0.5
# Less than this share of a sum of squares is rounding.
_LEAST_LEFT = 1e-4


@dataclass(frozen=True)
class Task:
    """`peaks` is sets x places: the real ones, then their stand-ins."""

    part: Part
    counts: Counts
    pairs: Pairs
    peaks: np.ndarray
    states: int
    with_loadings: bool
    threads: int


@dataclass(frozen=True)
class _Block:
    """A run of a part's cells by peak and by gene, as the kernels take it."""

    span: slice
    atac: tuple
    rna: tuple

    @property
    def cells(self) -> int:
        return self.span.stop - self.span.start

    def expression(self, power: int) -> tuple:
        starts, cells, values = self.rna
        return starts, cells, reduce(mul, [values] * power)


@dataclass
class Scores:
    """Sums over cells, so that parts and groups add up. The first three are sets x pairs."""

    score: np.ndarray
    variance: np.ndarray
    skew: np.ndarray  # the third cumulant
    peak_squares: np.ndarray  # of the residuals
    gene_squares: np.ndarray
    peak_cells: np.ndarray  # the fewer of the open and the closed
    gene_cells: np.ndarray

    @classmethod
    def of(cls, piece: Piece) -> "Scores":
        return cls(*(piece[field.name] for field in fields(cls)))

    def add(self, other: "Scores") -> None:
        for name, values in vars(self).items():
            values += getattr(other, name)

    def z(self, pairs: Pairs, peaks: np.ndarray) -> np.ndarray:
        """Sets x pairs, missing where too few cells have a say.

        With sparse counts one cell can make a large score, so on its long side the score is judged
        as a Poisson count of the same variance and skew would be.
        """
        z = np.full_like(self.score, np.nan)
        expressed = (self.gene_cells >= MIN_CELLS_PER_TEST)[pairs.gene]
        for row, own in enumerate(peaks):
            tested = (self.peak_cells >= MIN_CELLS_PER_TEST)[own][pairs.place] & expressed
            tested &= self.variance[row] > 0
            score, variance = self.score[row][tested], self.variance[row][tested]
            excess = np.maximum(score / variance * (self.skew[row][tested] / variance), 0.01)
            deviance = 2 * ((1 + excess) * np.log1p(excess) - excess)
            z[row][tested] = score * np.sqrt(deviance / variance) / excess
        return z

    def correlation(self, pairs: Pairs) -> np.ndarray:
        squares = self.peak_squares[pairs.order][pairs.place] * self.gene_squares[pairs.gene]
        return np.clip(self.score[0] / np.sqrt(np.maximum(squares, 1e-30)), -1, 1)


def score_part(task: Task) -> Piece:
    """The fields of `Scores`, the number of `states`, and if asked the `peak_loadings` and
    `gene_loadings` on those, in standard errors.
    """
    library, threads = task.counts.library, task.threads
    read = partial(_block, task, library / np.median(library))
    blocks = list(ordered_map(read, task.part.spans(), threads=threads))
    layout = task.pairs.first, task.pairs.last, task.peaks

    def products(block: _Block) -> list[np.ndarray]:
        ones, powers = np.ones((block.cells, 1)), (block.expression(n) for n in (1, 2, 3))
        moments = [np.diff(block.rna[0]), *(fits(each, ones)[:, 0] for each in powers)]
        sums = open_sums(*layout, block.atac, block.expression(1), block.cells)
        return [sums, np.array(moments, float)]

    # Finding the states takes one thread, so the others start on what does not need them.
    steps: list[Callable] = [
        partial(_basis, task, blocks),
        lambda: _total(products, blocks, max(threads - 1, 1)),
    ]
    (basis, states), (score, moments) = ordered_map(lambda step: step(), steps, threads=threads)

    def fitted(block: _Block) -> list[np.ndarray]:
        own = basis[block.span].astype(np.float32)
        return [fits(each, own) for each in (block.atac, block.expression(1), block.expression(2))]

    return _scores(task, score, moments, _total(fitted, blocks, threads), states)


def _block(task: Task, size_factors: np.ndarray, span: slice) -> _Block:
    atac = task.part.atac[span]
    rna = normalised(task.part.rna[span], task.pairs.columns, size_factors[span])
    opened = transpose((atac.indptr, atac.indices, None), atac.shape[1])
    return _Block(span, opened, transpose((rna.indptr, rna.indices, rna.data), rna.shape[1]))


def _total(sums: Callable, blocks: list[_Block], threads: int) -> list[np.ndarray]:
    found = ordered_map(sums, blocks, threads=threads, bulky=True)
    totals = next(found)
    for more in found:
        for total, own in zip(totals, more, strict=True):
            total += own
    return totals


def _basis(task: Task, blocks: list[_Block]) -> tuple[np.ndarray, int]:
    """What is regressed out, and how many of its columns are cell states."""
    part, counts, pairs, states = task.part, task.counts, task.pairs, task.states
    depth = part.atac.lengths().astype(float)
    rna_depth = np.log(rna_depths(part.rna_is_counts, counts.library, part.rna.lengths()))
    rna_depth -= rna_depth.mean()
    terms = np.column_stack([rna_depth, rna_depth**2, rna_depth * np.log(depth)])
    basis = extend_basis(model_basis(depth, part.covariates), terms)
    genes, detected = pd.unique(pairs.columns.indices), sum(np.diff(b.rna[0]) for b in blocks)
    known = basis.shape[1]
    # The ATAC adds only the states that the RNA lacks: two noisy copies of one would leave their
    # difference in the model, and that joins its peaks and genes.
    for assay, columns, places, seen in [
        ("rna", genes, pairs.genes.bodies[genes], np.take(detected, genes)),
        ("atac", np.arange(len(pairs.peaks)), pairs.peaks, counts.open_cells),
    ]:
        chosen = _informative(places, seen, len(part))
        if states and len(chosen):
            cut = [_cut(getattr(block, assay), block.cells, columns[chosen]) for block in blocks]
            group = Group("", cut, basis, depth.mean())
            position = unrolled(places_of(places[chosen]), _STATE_WINDOW)
            basis = extend_basis(basis, cell_states(group, position, states))
    return basis, basis.shape[1] - known


def _cut(matrix: tuple, cells: int, columns: Indices) -> Block:
    starts, rows, _ = matrix
    return Block(cells, starts, rows.astype(np.uint16), columns)


def _informative(places: Intervals, seen: Indices, cells: int) -> Indices:
    """The features that say most about a cell, in genomic order."""
    ranked = np.argsort(-np.minimum(seen, cells - seen), kind="stable")
    chosen = ranked[np.cumsum(seen[ranked]) <= _ENTRIES_FOR_STATES]
    return chosen[places[chosen].genomic_order()]


def _scores(
    task: Task, score: np.ndarray, moments: np.ndarray, fitted: list[np.ndarray], states: int
) -> Piece:
    """From the sums over the cells. The last columns of the fits are the `states`."""
    counts, pairs, peaks = task.counts, task.pairs, task.peaks
    cells, layout = len(task.part), (pairs.first, pairs.last, peaks)
    (peak_fit, gene_fit, square_fit), (detected, linear, square, cube) = fitted, moments
    opened, mean = counts.open_cells, linear / cells
    peak_squares, gene_squares = (
        residual_squares(opened, peak_fit),
        residual_squares(square, gene_fit),
    )
    # A peak and a gene that are high in the same cells, as deep ones or one state's, vary together
    # more by chance. This is the gene's fitted square where the peak is open, over its mean square.
    relative = square_fit / np.maximum(square / cells, 1e-30)[:, None]
    share = peak_fit / np.maximum(opened, 1, dtype=np.float32)[:, None]
    both = [(peak_fit, gene_fit), (share, relative)]
    expected, variance = ordered_map(lambda rows: dots(*layout, *rows), both, threads=task.threads)
    score -= expected
    np.maximum(variance, _LEAST_VARIANCE, out=variance)
    gene_skew = (cube - 3 * mean * square + 2 * mean**2 * linear) / np.maximum(
        square - mean * linear, 1e-30
    )
    gene_variance = (gene_squares / (cells - peak_fit.shape[1])).astype(np.float32)[pairs.gene]
    gene_skew = gene_skew.astype(np.float32)[pairs.gene]
    skew, peak_skew = np.empty_like(score), (1 - 2 * opened / cells).astype(np.float32)
    for row, own in enumerate(peaks):
        variance[row] *= peak_squares[own][pairs.place] * gene_variance
        skew[row] = variance[row] * peak_skew[own][pairs.place] * gene_skew
    peak_cells = np.minimum(opened, cells - opened)
    scores = Scores(score, variance, skew, peak_squares, gene_squares, peak_cells, detected)
    piece = vars(scores) | {"states": np.array(states)}
    for name, fit, left in [("peak", peak_fit, peak_squares), ("gene", gene_fit, gene_squares)]:
        if task.with_loadings:
            error = np.sqrt(np.where(left > 0, left / cells, np.inf))
            piece[f"{name}_loadings"] = fit[:, fit.shape[1] - states :] / error[:, None]
    return piece


def residual_squares(squares: np.ndarray, fit: np.ndarray) -> np.ndarray:
    left = squares - np.einsum("ij,ij->i", fit, fit, dtype=float)
    return np.where(left > _LEAST_LEFT * squares, left, 0).astype(np.float32)
