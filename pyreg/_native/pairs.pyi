"""Gene g pairs with `peaks[:, first[g]:last[g]]`. Results are sets x pairs, gene by gene."""

import numpy as np

def open_sums(
    first: np.ndarray,
    last: np.ndarray,
    peaks: np.ndarray,
    atac_starts: np.ndarray,
    atac_cells: np.ndarray,
    rna_starts: np.ndarray,
    rna_cells: np.ndarray,
    values: np.ndarray,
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
