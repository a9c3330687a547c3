"""Where metacells find neighbours: the user's map, or a t-SNE of latent semantic indexing."""

from collections.abc import Mapping

import numpy as np
from scipy import linalg, sparse

from pyreg.core.errors import InputError, require, require_extra
from pyreg.core.parallel import batches, one_thread
from pyreg.core.record import Record, source_name
from pyreg.io.cells.obs import aligned_table, cell_numbers
from pyreg.io.store.checkpoints import Checkpoints, Piece
from pyreg.io.tables import TableSource
from pyreg.model.cells import Cells
from pyreg.options.links import Coaccess

COMPONENTS = 30
MOST_PEAKS = 50_000
_SPARE_COMPONENTS = 10
_POWER_ITERATIONS = 3
_CELLS_PER_BLOCK = 1_000
_PERPLEXITY = 30
_TSNE_ITERATIONS = 500
_USUAL_EMBEDDINGS = ("X_tsne", "X_umap")


def stored_embedding(
    cells: Cells, embedding: TableSource | None, record: Record
) -> np.ndarray | None:
    """The embedding that the user names or gives as a table, else the cells' own map, if any."""
    if embedding is None:
        embedding = next((key for key in _USUAL_EMBEDDINGS if key in cells.embeddings), None)
    if embedding is None:
        return None
    record.parameters["embedding"] = source_name(embedding)
    if isinstance(embedding, str) and embedding in cells.embeddings:
        return cells.embeddings[embedding]
    if isinstance(embedding, np.ndarray):
        fits = embedding.ndim == 2 and len(embedding) == len(cells)
        require(fits, f"an array as `embedding` needs a row for each of the {len(cells):,} cells")
        return embedding
    try:
        record.add_input("embedding", embedding)
    except InputError:
        held = ", ".join(cells.embeddings) or "none"
        message = f"neither a file nor one of the cells' embeddings ({held})"
        raise InputError(message, embedding) from None
    table = aligned_table(embedding, cells.obs, record)
    points = np.empty(table.shape)
    for axis, (name, values) in enumerate(table.items()):
        points[:, axis] = cell_numbers(values, f"{source_name(embedding)}, column {name}")
    return points


def check_embedding(points: np.ndarray | None, groups: Mapping[str, np.ndarray]) -> None:
    """That every cell of the groups has a place, or else that a t-SNE can be run."""
    if points is None:
        require_extra("sklearn.manifold", "tsne")
        return
    require(points.size, "the embedding has no coordinates")
    for name, rows in groups.items():
        require(np.isfinite(points[rows]).all(), f"the embedding has missing values in {name}")


def tsne_embedding(
    cells: Cells, groups: Mapping[str, np.ndarray], pieces: Checkpoints, options: Coaccess
) -> np.ndarray:
    """Each group's own t-SNE. These take minutes, so each is kept as a piece."""

    def draw(rows: np.ndarray) -> Piece:
        return {"points": cell_map(cells, rows, options.seed)}

    maps = pieces.each("map", draw, groups.values(), threads=options.threads, description="t-SNE")
    embedding = np.zeros((len(cells), 2))
    for rows, piece in zip(groups.values(), maps, strict=True):
        embedding[rows, : piece["points"].shape[1]] = piece["points"]
    return embedding


def cell_map(cells: Cells, rows: np.ndarray, seed: int) -> np.ndarray:
    """Two coordinates for each of the cells at `rows`."""
    manifold = require_extra("sklearn.manifold", "tsne")
    scores = lsi(cells, rows, seed)
    if scores.shape[1] <= 2 or np.ptp(scores, axis=0).max() < 1e-4:
        return scores[:, :2]  # flat already, or all cells alike
    perplexity = min(_PERPLEXITY, (len(rows) - 1) / 3)
    tsne = manifold.TSNE(perplexity=perplexity, max_iter=_TSNE_ITERATIONS, random_state=seed)
    # Its sums, and through them the whole map, depend on the number of OpenMP threads.
    with one_thread("openmp"):
        return np.asarray(tsne.fit_transform(scores))


def lsi(cells: Cells, rows: np.ndarray, seed: int) -> np.ndarray:
    """Cells x components of the binary TF-IDF matrix, by a randomised SVD.

    Cells are scaled to unit length and centred. That removes the first component of plain LSI,
    which follows sequencing depth.
    """
    weighted = _tf_idf(cells, rows)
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


def _tf_idf(cells: Cells, rows: np.ndarray) -> sparse.csr_array:
    """The rows on their most accessible peaks. Only a block of them is ever copied whole."""
    open_cells = cells.open_cells(rows)
    peaks = np.sort(np.argsort(-open_cells, kind="stable")[:MOST_PEAKS])
    rarity = np.log1p(len(rows) / np.maximum(open_cells[peaks], 1)).astype(np.float32)

    def weigh(block: sparse.csr_array) -> sparse.csr_array:
        kept = block[:, peaks]
        weighted = sparse.csr_array((rarity[kept.indices], kept.indices, kept.indptr), kept.shape)
        lengths = np.sqrt(weighted.power(2).sum(axis=1))
        weighted.data /= np.repeat(lengths, np.diff(weighted.indptr))
        return weighted

    spans = batches(len(rows), _CELLS_PER_BLOCK)
    return sparse.vstack([weigh(cells.matrix[rows[span]]) for span in spans], format="csr")
