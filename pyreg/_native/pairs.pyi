"""Gene g pairs with `peaks[:, first[g]:last[g]]`. Results are sets x pairs, gene by gene."""

from typing import TypeAlias

import numpy as np

# `indptr`, `indices` and `data`, which is None if all are 1.
Sparse: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray | None]

def tally(rows: Sparse, width: int, /) -> tuple[np.ndarray, np.ndarray]: ...
def transpose(rows: Sparse, width: int, /) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
def products(columns: Sparse, rows: int, left: np.ndarray, right: np.ndarray, /) -> np.ndarray: ...
def fits(columns: Sparse, basis: np.ndarray, /) -> np.ndarray: ...
def open_sums(
    first: np.ndarray,
    last: np.ndarray,
    peaks: np.ndarray,
    atac: Sparse,
    rna: Sparse,
    cells: int,
    /,
) -> np.ndarray: ...
def dots(
    first: np.ndarray,
    last: np.ndarray,
    peaks: np.ndarray,
    peak_rows: np.ndarray,
    gene_rows: np.ndarray,
    /,
) -> np.ndarray: ...
