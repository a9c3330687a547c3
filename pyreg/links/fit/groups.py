"""The cells of a group, laid out so that any few peaks can be cut out quickly."""

import sys
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from pyreg._native.covariance import Panel
from pyreg.core.errors import InputError
from pyreg.core.parallel import ordered_map
from pyreg.links.fit.blocks import Block, sorted_blocks
from pyreg.links.fit.covariates import LabelBasis, split_basis
from pyreg.links.fit.metacells import over_size_factors
from pyreg.links.fit.presets import Preset
from pyreg.links.fit.selection import FitPlan
from pyreg.model.cells import Cells

# With fewer cells than this left after the regression, no link could pass a useful q.
MIN_CELLS_FOR_Q = 40


@dataclass(frozen=True)
class Group:
    """One group's counts and what is needed to turn them into covariances."""

    name: str
    blocks: list[Block]  # runs of its cells
    basis: np.ndarray  # orthonormal columns for what is regressed out: depth, covariates, states
    depth: float  # the mean number of open peaks in a cell
    metacells: sparse.csr_array | None = None  # metacells x cells, over their size factors
    states: int = 0  # how many columns of `basis` are cell states
    labels: LabelBasis | None = None  # more of the basis, held sparsely

    @property
    def cells(self) -> int:
        return len(self.basis)

    @property
    def freedom(self) -> int:
        return self.cells - self.basis.shape[1] - (self.labels.width if self.labels else 0)

    @property
    def testable(self) -> bool:
        return self.freedom >= MIN_CELLS_FOR_Q

    def open_cells(self) -> np.ndarray:
        """Per peak, the number of cells in which it is open."""
        return np.sum([block.open_cells() for block in self.blocks], axis=0)

    def take(self, peaks: np.ndarray) -> "Group":
        return replace(self, blocks=[block.take(peaks) for block in self.blocks])

    def without_states(self) -> "Group":
        return replace(self, basis=self.basis[:, : self.basis.shape[1] - self.states], states=0)

    def matrix(self) -> sparse.csc_array:
        return sparse.vstack([block.matrix() for block in self.blocks], format="csc")

    def panel(self, right_peaks: int = sys.maxsize) -> Panel:
        """Only the first `right_peaks` can be the right one of a pair. The others cost less."""
        blocks = [block.arrays() for block in self.blocks]
        return Panel(blocks, self.basis, self.labels, right_peaks)


def make_groups(
    cells: Cells,
    plan: FitPlan,
    preset: Preset,
    metacells: list[sparse.csr_array] | None,
    threads: int | None,
) -> list[Group]:
    depth, members = cells.depths().astype(float), list(plan.rows.values())
    blocks = sorted_blocks(cells, members, plan.columns, preset.sums_counts, threads)

    def make(number: int) -> Group:
        name, rows, scaled = list(plan.rows)[number], members[number], None
        basis, labels = split_basis(depth[rows], plan.covariates.iloc[rows])
        if metacells is not None:
            scaled = over_size_factors(metacells[number], cells, rows, binary=preset.logarithm)
        group = Group(name, blocks[number], basis, depth[rows].mean(), scaled, labels=labels)
        if group.freedom <= 0:
            raise InputError(
                f"the covariates explain all {len(rows):,} cells of the group {name} exactly; "
                "name columns with fewer labels"
            )
        return group

    return list(ordered_map(make, range(len(members)), threads=threads))
