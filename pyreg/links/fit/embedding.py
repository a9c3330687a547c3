"""A map of a group's cells in which to find neighbours: t-SNE of latent semantic indexing."""

import numpy as np
from scipy import linalg, sparse
from threadpoolctl import threadpool_limits

from pyreg.core.errors import require_extra
from pyreg.core.parallel import batches

COMPONENTS = 30
MOST_PEAKS = 50_000
_SPARE_COMPONENTS = 10
_POWER_ITERATIONS = 3
_CELLS_PER_BLOCK = 1_000
_PERPLEXITY = 30
_TSNE_ITERATIONS = 500


def cell_map(matrix: sparse.csr_array, rows: np.ndarray, seed: int) -> np.ndarray:
    """Two coordinates for each of the `rows` of cells x peaks."""
    manifold = require_extra("sklearn.manifold", "tsne")
    scores = lsi(matrix, rows, seed)
    if scores.shape[1] <= 2 or np.ptp(scores, axis=0).max() < 1e-4:
        return scores[:, :2]  # flat already, or all cells alike
    perplexity = min(_PERPLEXITY, (len(rows) - 1) / 3)
    tsne = manifold.TSNE(perplexity=perplexity, max_iter=_TSNE_ITERATIONS, random_state=seed)
    # Its sums, and through them the whole map, depend on the number of OpenMP threads.
    with threadpool_limits(1, user_api="openmp"):
        return np.asarray(tsne.fit_transform(scores))


def lsi(matrix: sparse.csr_array, rows: np.ndarray, seed: int) -> np.ndarray:
    """Cells x components of the binary TF-IDF matrix, by a randomised SVD.

    Cells are scaled to unit length and centred. That removes the first component of plain LSI,
    which follows sequencing depth.
    """
    weighted = _tf_idf(matrix, rows)
    width = min(COMPONENTS + _SPARE_COMPONENTS, *weighted.shape)
    scores = np.random.default_rng(seed).standard_normal((len(rows), width), dtype=np.float32)

    def loadings_of(scores: np.ndarray) -> np.ndarray:
        return weighted.T @ (scores - scores.mean(axis=0))

    for _ in range(_POWER_ITERATIONS):
        scores = weighted @ loadings_of(scores)
        scores = linalg.qr(scores - scores.mean(axis=0), mode="economic")[0]
    loadings = loadings_of(scores).astype(float)
    variances, turn = np.linalg.eigh(loadings.T @ loadings)
    components = (scores - scores.mean(axis=0)) @ turn * np.sqrt(np.maximum(variances, 0))
    return components[:, ::-1][:, :COMPONENTS]


def _tf_idf(matrix: sparse.csr_array, rows: np.ndarray) -> sparse.csr_array:
    """The rows on their most accessible peaks. Only a block of them is ever copied whole."""
    blocks = [rows[block] for block in batches(len(rows), _CELLS_PER_BLOCK)]
    open_cells = np.zeros(matrix.shape[1], dtype=np.int64)
    for block in blocks:
        open_cells += np.bincount(matrix[block].indices, minlength=matrix.shape[1])
    peaks = np.sort(np.argsort(-open_cells, kind="stable")[:MOST_PEAKS])
    rarity = np.log1p(len(rows) / np.maximum(open_cells[peaks], 1)).astype(np.float32)

    def weigh(block: np.ndarray) -> sparse.csr_array:
        kept = matrix[block][:, peaks]
        weighted = sparse.csr_array((rarity[kept.indices], kept.indices, kept.indptr), kept.shape)
        lengths = np.sqrt(weighted.power(2).sum(axis=1))
        weighted.data /= np.repeat(lengths, np.diff(weighted.indptr))
        return weighted

    return sparse.vstack([weigh(block) for block in blocks], format="csr")
