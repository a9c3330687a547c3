"""One group's score statistics: a binary peak against normalised RNA, given what both follow.

All that is needed is a sum over cells, so only a block of the cells is ever copied.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy import sparse

from pyreg._native.pairs import dots, open_sums
from pyreg.core.arrays import Indices
from pyreg.core.parallel import ordered_map
from pyreg.links.fit.covariates import extend_basis, model_basis
from pyreg.links.fit.groups import Group
from pyreg.links.fit.states import cell_states
from pyreg.links.fit.windows import places_of, unrolled
from pyreg.links.genes.cell_rna import library_sizes, normalised, rna_depths
from pyreg.links.genes.paired import PairedCells, Pairs
from pyreg.model.intervals import Intervals

# Of cells in which the peak is open, in which it is closed, and in which the gene is detected.
MIN_CELLS_PER_TEST = 5

_ENTRIES_FOR_STATES = 8_000_000
_STATE_WINDOW = 500_000
# The fitted variance is linear, and so can come out too small.
_LEAST_VARIANCE = 0.5
# Less than this share of a sum of squares is rounding.
_LEAST_LEFT = 1e-4

# Peaks x states and genes x states, in standard errors.
Loadings: TypeAlias = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Counts:
    """A group's margins."""

    rows: Indices
    open_cells: Indices  # per peak
    detected: Indices  # per column of the RNA
    expression: np.ndarray  # per column of the RNA
    library: np.ndarray  # per cell

    @classmethod
    def of(cls, paired: PairedCells, rows: Indices) -> "Counts":
        width = len(paired.cells.genes)
        detected, expression, library = np.zeros(width, np.int64), np.zeros(width), []
        opened = np.zeros(len(paired.cells.peaks), np.int64)
        for span in paired.spans(rows):
            block = paired.rna(rows[span])
            values, columns = np.maximum(block.data, 0, dtype=float), block.indices.astype(np.intp)
            detected += np.bincount(columns, minlength=width)
            expression += np.bincount(columns, values, width)
            library.append(library_sizes(block))
            opened += np.bincount(paired.atac(rows[span]).indices, minlength=len(opened))
        return cls(rows, opened, detected, expression, np.concatenate(library))


@dataclass
class Scores:
    """Sums over cells, so that groups add up. The first three are sets x pairs."""

    score: np.ndarray
    variance: np.ndarray
    skew: np.ndarray  # the third cumulant
    peak_squares: np.ndarray  # of the residuals
    gene_squares: np.ndarray
    peak_cells: np.ndarray  # the fewer of the open and the closed
    gene_cells: np.ndarray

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


def group_basis(
    paired: PairedCells, pairs: Pairs, counts: Counts, states: int, threads: int
) -> tuple[np.ndarray, int]:
    """What is regressed out, and how many of its columns are cell states."""
    rows, rna = counts.rows, paired.cells.assays["rna"]
    depth = paired.cells.depths()[rows].astype(float)
    rna_depth = np.log(rna_depths(rna, paired.rna_rows[rows], counts.library))
    rna_depth -= rna_depth.mean()
    terms = np.column_stack([rna_depth, rna_depth**2, rna_depth * np.log(depth)])
    basis = extend_basis(model_basis(depth, paired.covariates.iloc[rows]), terms)
    column, gene = pairs.columns.nonzero()
    known = basis.shape[1]
    # The ATAC adds only the states that the RNA lacks: two noisy copies of one would leave their
    # difference in the model, and that joins its peaks and genes.
    for block_of, columns, places, seen in [
        (paired.rna, column, pairs.genes.bodies[gene], counts.detected[column]),
        (paired.atac, np.arange(len(pairs.peaks)), pairs.peaks, counts.open_cells),
    ]:
        chosen = _informative(places, seen, len(rows))
        if states and len(chosen):
            cut = partial(_cut, block_of, columns[chosen])
            runs = [rows[span] for span in paired.spans(rows)]
            group = Group("", list(ordered_map(cut, runs, threads=threads)), basis, depth.mean())
            position = unrolled(places_of(places[chosen]), _STATE_WINDOW)
            basis = extend_basis(basis, cell_states(group, position, states))
    return basis, basis.shape[1] - known


def _cut(block_of: Callable, columns: Indices, rows: Indices) -> sparse.csc_array:
    return block_of(rows)[:, columns].tocsc()


def _informative(places: Intervals, seen: Indices, cells: int) -> Indices:
    """The features that say most about a cell, in genomic order."""
    ranked = np.argsort(-np.minimum(seen, cells - seen), kind="stable")
    chosen = ranked[np.cumsum(seen[ranked]) <= _ENTRIES_FOR_STATES]
    return chosen[places[chosen].genomic_order()]


def group_scores(
    paired: PairedCells,
    pairs: Pairs,
    peaks: np.ndarray,
    counts: Counts,
    basis: np.ndarray,
    states: int,
    threads: int,
) -> tuple[Scores, Loadings]:
    """`peaks` is sets x places: the real ones, then their stand-ins. `basis` ends in `states`."""
    rows, cells, layout = counts.rows, len(basis), (pairs.first, pairs.last, peaks)
    size_factors = counts.library / np.median(counts.library)

    def sums(span: slice) -> list[np.ndarray]:
        rna = normalised(paired.rna(rows[span]), pairs.columns, size_factors[span])
        rna, atac = rna.tocsc(), paired.atac(rows[span]).tocsc()
        arrays = atac.indptr, atac.indices, rna.indptr, rna.indices, rna.data
        products = open_sums(*layout, *arrays, rna.shape[0])
        own = basis[span].astype(np.float32)
        atac.data = np.ones(atac.nnz, np.float32)
        squared = rna.power(2)
        ones = np.ones(len(own))
        powers = [each.T @ ones for each in (rna, squared, rna.power(3))]
        moments = np.stack([np.diff(rna.indptr), *powers])
        return [products, atac.T @ own, rna.T @ own, squared.T @ own, moments]

    blocks = ordered_map(sums, paired.spans(rows), threads=threads)
    totals = next(blocks)
    for block in blocks:
        for total, part in zip(totals, block, strict=True):
            total += part
        del block, part
    score, peak_fit, gene_fit, square_fit, (detected, linear, square, cube) = totals

    opened, mean = counts.open_cells, linear / cells
    peak_squares, gene_squares = (
        residual_squares(opened, peak_fit),
        residual_squares(square, gene_fit),
    )
    score -= dots(*layout, peak_fit, gene_fit)
    # A peak and a gene that are high in the same cells, as deep ones or one state's, vary together
    # more by chance. This is the gene's fitted square where the peak is open, over its mean square.
    relative = square_fit / np.maximum(square / cells, 1e-30)[:, None]
    variance = dots(*layout, peak_fit / np.maximum(opened, 1, dtype=np.float32)[:, None], relative)
    np.maximum(variance, _LEAST_VARIANCE, out=variance)
    gene_skew = (cube - 3 * mean * square + 2 * mean**2 * linear) / np.maximum(
        square - mean * linear, 1e-30
    )
    gene_variance = (gene_squares / (cells - basis.shape[1])).astype(np.float32)[pairs.gene]
    gene_skew = gene_skew.astype(np.float32)[pairs.gene]
    skew, peak_skew = np.empty_like(score), (1 - 2 * opened / cells).astype(np.float32)
    for row, own in enumerate(peaks):
        variance[row] *= peak_squares[own][pairs.place] * gene_variance
        skew[row] = variance[row] * peak_skew[own][pairs.place] * gene_skew
    peak_cells = np.minimum(opened, cells - opened)
    peak, gene = (
        fit[:, fit.shape[1] - states :] / np.sqrt(np.where(left > 0, left / cells, np.inf))[:, None]
        for fit, left in [(peak_fit, peak_squares), (gene_fit, gene_squares)]
    )
    scores = Scores(score, variance, skew, peak_squares, gene_squares, peak_cells, detected)
    return scores, (peak, gene)


def residual_squares(squares: np.ndarray, fit: np.ndarray) -> np.ndarray:
    left = squares - np.einsum("ij,ij->i", fit, fit, dtype=float)
    return np.where(left > _LEAST_LEFT * squares, left, 0).astype(np.float32)
