"""Metacells for the presets: sets of neighbouring cells, and their size factors.

They are held as sparse matrices of metacells x a group's cells. `groups` maps each group's name to
its cells' rows.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree

from pyreg.core.errors import InputError, require
from pyreg.core.log import log
from pyreg.core.parallel import batches
from pyreg.core.record import Record, source_name
from pyreg.io.cells.obs import read_metacells
from pyreg.io.store.checkpoints import Checkpoints, Piece
from pyreg.io.tables import TableSource
from pyreg.model.cells import CELLS_PER_BLOCK, Cells
from pyreg.options.links import Coaccess

METACELL_SIZE = 50
# Metacells shrink in a group too small to give this many.
FEWEST_METACELLS = 5


def find_metacells(
    embedding: np.ndarray,
    groups: Mapping[str, np.ndarray],
    most_shared: int,
    pieces: Checkpoints,
    options: Coaccess,
    record: Record,
) -> list[sparse.csr_array]:
    """Each group's metacells of neighbours, no two sharing over `most_shared` cells."""
    size, how = METACELL_SIZE, {"threads": options.threads, "description": "Metacells"}

    def of_group(rows: np.ndarray) -> Piece:
        points = embedding[rows]
        return {"members": distinct_neighbourhoods(points, size, most_shared, options.seed)}

    members = [own["members"] for own in pieces.each("metacells", of_group, groups.values(), **how)]
    found = list(map(_as_matrix, members, map(len, groups.values())))
    sizes = {name: own.shape[1] for name, own in zip(groups, members, strict=True)}
    for name, used in sizes.items():
        if used < size:
            log.warning("%s has too few cells for metacells of %d; using %d", name, size, used)
    record.checks["metacell_sizes"] = sizes
    _account_for(found, groups, record)
    return found


def supplied_metacells(
    source: TableSource, obs: pd.DataFrame, groups: Mapping[str, np.ndarray], record: Record
) -> list[sparse.csr_array]:
    """Each group's metacells from the user's table. One that spans groups is split among them."""
    members = read_metacells(source, obs, record)
    found = []
    for name, rows in groups.items():
        metacells = members[:, rows]
        metacells = metacells[np.flatnonzero(np.diff(metacells.indptr))]
        if metacells.shape[0] < 2:
            raise InputError(
                f"the group {name} has {metacells.shape[0]} metacells, and a covariance needs two",
                source_name(source),
            )
        found.append(metacells)
    _account_for(found, groups, record)
    return found


def over_size_factors(
    metacells: sparse.csr_array, cells: Cells, rows: np.ndarray, *, binary: bool
) -> sparse.csr_array:
    """The metacells, each divided by its total over the geometric mean of the group's totals.

    The result times the counts of the cells at `rows` is the normalised metacell matrix.
    """
    if binary:
        depths = cells.depths()[rows]
    else:
        blocks = (cells.matrix[rows[span]] for span in batches(len(rows), CELLS_PER_BLOCK))
        depths = np.concatenate([block.astype(float).sum(axis=1) for block in blocks])
    totals = metacells @ depths
    require(totals.min() > 0, "a metacell holds only cells without counts")
    factors = totals / np.exp(np.log(totals).mean())
    return sparse.csr_array(sparse.diags_array(1 / factors) @ metacells)


def distinct_neighbourhoods(
    points: np.ndarray, size: int, most_shared: int, seed: int
) -> np.ndarray:
    """Metacells x members: each cell's neighbours, in random order, unless they overlap others.

    In a small group the size is halved, at the same share of overlap, until there are enough.
    """
    count, tree = len(points), KDTree(points)
    order = np.random.default_rng(seed).permutation(count)
    used = size
    while used > 1:
        if used < count:
            members = np.sort(tree.query(points, used)[1], axis=1)
            kept = _first_distinct(_as_matrix(members, count), order, most_shared * used // size)
            if len(kept) >= FEWEST_METACELLS:
                return members[kept]
        used //= 2
    return np.arange(count)[:, None]


def _as_matrix(members: np.ndarray, cells: int) -> sparse.csr_array:
    starts = np.arange(len(members) + 1) * members.shape[1]
    return sparse.csr_array((np.ones(members.size), members.ravel(), starts), (len(members), cells))


def _first_distinct(metacells: sparse.csr_array, order: np.ndarray, most_shared: int) -> list[int]:
    by_cell = metacells.tocsc()
    holders = np.split(by_cell.indices, by_cell.indptr[1:-1])
    ruled_out = np.zeros(metacells.shape[0], dtype=bool)
    kept = []
    for metacell in order:
        if ruled_out[metacell]:
            continue
        kept.append(metacell)
        cells = metacells.indices[metacells.indptr[metacell] : metacells.indptr[metacell + 1]]
        others, shared = np.unique(np.concatenate([holders[c] for c in cells]), return_counts=True)
        ruled_out[others[shared > most_shared]] = True
    return kept


def _account_for(
    found: list[sparse.csr_array], groups: Mapping[str, np.ndarray], record: Record
) -> None:
    record.checks["metacells"] = {n: own.shape[0] for n, own in zip(groups, found, strict=True)}
    unused = sum(metacells.shape[1] - len(np.unique(metacells.indices)) for metacells in found)
    record.leave_out("cells", unused, "in no metacell")
