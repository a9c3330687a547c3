"""Metacells for the presets: bags of neighbouring cells, and their size factors.

Bags are sparse matrices of metacells x a group's cells. Throughout, `matrix` is cells x peaks with
no stored zeros, and `groups` maps each group's name to its rows.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree

from pyreg.core.errors import InputError, require
from pyreg.core.log import log
from pyreg.core.parallel import batches, ordered_map
from pyreg.core.record import Record, source_name
from pyreg.io.cells.metacells import read_metacells
from pyreg.io.tables import TableSource

# Bags shrink in a group too small to give this many.
FEWEST_BAGS = 5
_CELLS_PER_BLOCK = 1_000


def find_bags(
    matrix: sparse.csr_array,
    groups: Mapping[str, np.ndarray],
    record: Record,
    *,
    size: int,
    most_shared: int,
    embedding: np.ndarray,
    seed: int = 0,
    threads: int | None = None,
) -> list[sparse.csr_array]:
    """Each group's bags of `size` neighbours, no two of which share over `most_shared` cells.

    `embedding` has a row for each row of `matrix`. Only distances within a group matter.
    """
    points = _checked_embedding(embedding, matrix.shape[0], groups)

    def bags_of(rows: np.ndarray) -> sparse.csr_array:
        return bags_of_neighbours(points[rows], size, most_shared, seed)

    found = list(ordered_map(bags_of, groups.values(), threads=threads, description="Metacells"))
    sizes = {name: bags.nnz // bags.shape[0] for name, bags in zip(groups, found, strict=True)}
    for name, used in sizes.items():
        if used < size:
            log.warning("%s has too few cells for metacells of %d; using %d", name, size, used)
    record.checks["metacell_sizes"] = sizes
    _account_for(found, groups, record)
    return found


def supplied_bags(
    source: TableSource, barcodes: pd.Index, groups: Mapping[str, np.ndarray], record: Record
) -> list[sparse.csr_array]:
    """Each group's bags from the user's table. One that spans groups is split among them."""
    members = read_metacells(source, barcodes, record)
    found = []
    for name, rows in groups.items():
        bags = members[:, rows]
        bags = bags[np.flatnonzero(np.diff(bags.indptr))]
        if bags.shape[0] < 2:
            raise InputError(
                f"the group {name} has {bags.shape[0]} metacells, and a covariance needs two",
                source_name(source),
            )
        found.append(bags)
    _account_for(found, groups, record)
    return found


def over_size_factors(
    bags: sparse.csr_array, matrix: sparse.csr_array, rows: np.ndarray, *, binary: bool
) -> sparse.csr_array:
    """The bags, each divided by its total over the geometric mean of the group's totals.

    The result times `matrix[rows]`, or any of its columns, is the normalised metacell matrix.
    """
    if binary:
        depths = np.diff(matrix.indptr)[rows]
    else:
        blocks = batches(len(rows), _CELLS_PER_BLOCK)
        depths = np.concatenate([matrix[rows[b]].astype(float).sum(axis=1) for b in blocks])
    totals = bags @ depths
    require(totals.min() > 0, "a metacell holds only cells without counts")
    factors = totals / np.exp(np.log(totals).mean())
    return sparse.csr_array(sparse.diags_array(1 / factors) @ bags)


def bags_of_neighbours(
    points: np.ndarray, size: int, most_shared: int, seed: int
) -> sparse.csr_array:
    """Visit the cells in random order, keeping each one's neighbourhood unless it overlaps.

    In a small group the size is halved, at the same share of overlap, until there are enough bags.
    """
    count, tree = len(points), KDTree(points)
    order = np.random.default_rng(seed).permutation(count)
    used = size
    while used > 1:
        if used < count:
            neighbours = tree.query(points, used)[1]
            bags = _membership(neighbours, count)
            kept = _first_distinct(bags, order, most_shared * used // size)
            if len(kept) >= FEWEST_BAGS:
                return bags[kept]
        used //= 2
    return sparse.eye_array(count, format="csr")


def _membership(neighbours: np.ndarray, count: int) -> sparse.csr_array:
    starts = np.arange(0, neighbours.size + 1, neighbours.shape[1])
    members = np.sort(neighbours, axis=1).ravel()
    return sparse.csr_array((np.ones(neighbours.size), members, starts), (len(neighbours), count))


def _first_distinct(bags: sparse.csr_array, order: np.ndarray, most_shared: int) -> list[int]:
    bags_by_cell = bags.tocsc()
    holders = np.split(bags_by_cell.indices, bags_by_cell.indptr[1:-1])
    ruled_out = np.zeros(bags.shape[0], dtype=bool)
    kept = []
    for bag in order:
        if ruled_out[bag]:
            continue
        kept.append(bag)
        cells = bags.indices[bags.indptr[bag] : bags.indptr[bag + 1]]
        others, shared = np.unique(np.concatenate([holders[c] for c in cells]), return_counts=True)
        ruled_out[others[shared > most_shared]] = True
    return kept


def _checked_embedding(
    embedding: np.ndarray, cells: int, groups: Mapping[str, np.ndarray]
) -> np.ndarray:
    points = np.asarray(embedding)
    require(
        points.ndim == 2 and len(points) == cells and points.size and points.dtype.kind in "iuf",
        f"the embedding must be numbers with a row for each of {cells:,} cells, not {points.dtype} "
        f"of shape {points.shape}",
    )
    for name, rows in groups.items():
        require(np.isfinite(points[rows]).all(), f"the embedding has missing values in {name}")
    return points


def _account_for(
    found: list[sparse.csr_array], groups: Mapping[str, np.ndarray], record: Record
) -> None:
    record.checks["metacells"] = {n: bags.shape[0] for n, bags in zip(groups, found, strict=True)}
    unused = sum(bags.shape[1] - len(np.unique(bags.indices)) for bags in found)
    record.leave_out("cells", unused, "in no metacell")
