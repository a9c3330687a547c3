"""The cells of a group, laid out so that any few peaks can be cut out quickly."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from pyreg._native.covariance import Panel
from pyreg.core.errors import InputError
from pyreg.core.parallel import ordered_map
from pyreg.links.fit.covariates import model_basis
from pyreg.links.fit.metacells import over_size_factors
from pyreg.links.fit.presets import Preset
from pyreg.links.fit.selection import FitPlan
from pyreg.model.cells import Cells

# Transposing block by block bounds the extra memory, and keeps indices within 32 bits.
_ENTRIES_PER_BLOCK = 32_000_000

# With fewer cells than this left after the regression, no link could pass a useful q.
MIN_CELLS_FOR_Q = 40


@dataclass(frozen=True)
class Group:
    """One group's counts and what is needed to turn them into covariances."""

    name: str
    blocks: list[sparse.csc_array]  # runs of its cells x peaks
    basis: np.ndarray  # orthonormal columns for what is regressed out: depth, covariates, states
    depth: float  # the mean number of open peaks in a cell
    metacells: sparse.csr_array | None = None  # metacells x cells, over their size factors
    states: int = 0  # how many columns of `basis` are cell states

    @property
    def cells(self) -> int:
        return len(self.basis)

    @property
    def freedom(self) -> int:
        return self.cells - self.basis.shape[1]

    @property
    def testable(self) -> bool:
        return self.freedom >= MIN_CELLS_FOR_Q

    def open_cells(self) -> np.ndarray:
        """Per peak, the number of cells in which it is open."""
        return np.sum([np.diff(block.indptr) for block in self.blocks], axis=0)

    def take(self, peaks: np.ndarray) -> "Group":
        return replace(self, blocks=[block[:, peaks] for block in self.blocks])

    def without_states(self) -> "Group":
        return replace(self, basis=self.basis[:, : self.basis.shape[1] - self.states], states=0)

    def matrix(self) -> sparse.csc_array:
        return sparse.vstack(self.blocks, format="csc")

    def panel(self) -> Panel:
        arrays = [(block.indptr, block.indices, block.shape[0]) for block in self.blocks]
        return Panel(arrays, self.basis)


def make_groups(
    cells: Cells,
    plan: FitPlan,
    preset: Preset,
    metacells: list[sparse.csr_array] | None,
    threads: int | None,
) -> list[Group]:
    depth = cells.depths().astype(float)
    blocks = _column_blocks(cells, list(plan.rows.values()), plan.columns, threads)
    groups = []
    for number, (name, rows) in enumerate(plan.rows.items()):
        basis = model_basis(depth[rows], plan.covariates.iloc[rows])
        if basis.shape[1] >= len(rows):
            raise InputError(
                f"the covariates explain all {len(rows):,} cells of the group {name} exactly; "
                "name columns with fewer labels"
            )
        scaled = None
        if metacells is not None:
            scaled = over_size_factors(metacells[number], cells, rows, binary=preset.logarithm)
        groups.append(Group(name, blocks[number], basis, depth[rows].mean(), scaled))
    return groups


def _column_blocks(
    cells: Cells, groups: list[np.ndarray], peaks: np.ndarray, threads: int | None
) -> list[list[sparse.csc_array]]:
    """For each group of rows, the blocks that hold those rows and the columns `peaks`."""
    entries = cells.depths()
    runs = []
    for rows in groups:
        block = np.cumsum(entries[rows], dtype=np.int64) // _ENTRIES_PER_BLOCK
        runs.append(np.split(rows, np.flatnonzero(np.diff(block)) + 1))

    def transpose(rows: np.ndarray) -> sparse.csc_array:
        block = cells.matrix[rows].tocsc()[:, peaks]
        indices, starts = (a.astype(np.int32, copy=False) for a in (block.indices, block.indptr))
        return sparse.csc_array((block.data, indices, starts), block.shape)

    every_run = [rows for group in runs for rows in group]
    blocks = list(ordered_map(transpose, every_run, threads=threads, description="Sorting cells"))
    return [[blocks.pop(0) for _ in group] for group in runs]
