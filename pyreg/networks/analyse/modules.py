"""Modules: TFs with like patterns of targets, however strong each TF is."""

import math

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

from pyreg.core.errors import require
from pyreg.core.parallel import batches

_MOST_MODULES = 25
_DENSE, _GENES_PER_BATCH = 0.05, 2048
# Chance moves the largest eigenvalue by a few percent.
_ABOVE_NOISE = 1.25


def target_profiles(scores: sparse.csr_array) -> sparse.csr_array:
    """Scores against each TF's own median. Without the logarithm a few edges would decide."""
    profiles = scores.copy()
    for own in np.split(profiles.data, profiles.indptr[1:-1]):
        own[:] = np.log1p(own / np.median(own))
    return profiles


def cluster_tfs(
    profiles: sparse.csr_array, strength: np.ndarray, count: int | None
) -> tuple[np.ndarray, np.ndarray, float]:
    """Each TF's module (1 is the strongest), the order of the leaves, and the silhouette."""
    tfs = profiles.shape[0]
    require(count is None or count <= tfs, f"`modules` must be 1 to the number of TFs, {tfs}")
    if tfs == 1:
        return np.ones(1, dtype=int), np.zeros(1, dtype=int), 0.0
    values, vectors = _patterns(profiles)
    found = int((values > _ABOVE_NOISE * _patterns(_dealt_anew(profiles))[0][0]).sum())
    kept = max(found, (count or 1) - 1, 1)
    points = vectors[:, :kept] * np.sqrt(np.maximum(values[:kept], 0))
    if kept > 1:  # a TF with few targets lies near the centre, but still points to its module
        points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)
    distances = pdist(points)
    tree = hierarchy.linkage(distances, "ward")
    # Patterns in d directions part at most d + 1 modules; without any, all TFs are one.
    counts = [count] if count else range(min(found + 1, 2), min(found + 1, _MOST_MODULES) + 1)
    cuts = [hierarchy.fcluster(tree, each, "maxclust") - 1 for each in counts]
    distances = squareform(distances)
    labels = max(cuts, key=lambda cut: _silhouette(distances, cut))
    mean_strength = np.bincount(labels, strength[:tfs]) / np.bincount(labels)
    module = np.argsort(np.argsort(-mean_strength, kind="stable"))[labels] + 1
    leaves = hierarchy.leaves_list(tree)
    return module, leaves[np.argsort(module[leaves], kind="stable")], _silhouette(distances, labels)


def _patterns(profiles: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """The leading eigenvalues and vectors of the TFs' likeness, the largest first.

    As in correspondence analysis, a TF's pattern is what its strength and the genes' totals leave
    unexplained. Each is scaled to length 1, so that a TF with few targets counts like any other.
    """
    totals = profiles.sum(axis=0)
    weighted = profiles @ sparse.diags_array(1 / np.sqrt(totals / totals.sum()))
    strength = profiles.sum(axis=1)
    likeness = _products(weighted) - np.outer(strength, strength)
    lengths = np.sqrt(np.maximum(likeness.diagonal(), 1e-9 * strength**2))
    likeness /= np.maximum(np.outer(lengths, lengths), 1e-300)
    last = len(likeness) - 1
    values, vectors = linalg.eigh(
        likeness, subset_by_index=[max(last - 2 * _MOST_MODULES, 0), last]
    )
    return values[::-1], vectors[:, ::-1]


def _products(rows: sparse.csr_array) -> np.ndarray:
    """Of each row with each. BLAS is quicker unless nearly all entries are zero."""
    if rows.nnz < _DENSE * math.prod(rows.shape):
        return (rows @ rows.T).toarray()
    by_gene, products = rows.T.tocsr(), np.zeros((rows.shape[0],) * 2)
    for genes in batches(rows.shape[1], _GENES_PER_BATCH):
        block = by_gene[genes].toarray()
        products += block.T @ block
    return products


def _dealt_anew(profiles: sparse.csr_array) -> sparse.csr_array:
    """A network without modules: each gene keeps its scores, and gives them to other TFs.

    TFs are drawn by their number of targets, so that they stay about as unequal as they were.
    """
    rng, by_gene = np.random.default_rng(0), profiles.tocsc()
    odds = np.diff(profiles.indptr)
    for first, last in zip(by_gene.indptr[:-1], by_gene.indptr[1:], strict=True):
        waits = rng.standard_exponential(len(odds)) / odds
        by_gene.indices[first:last] = np.argsort(waits)[: last - first]
    by_gene.has_sorted_indices = False
    return by_gene.tocsr()


def _silhouette(distances: np.ndarray, labels: np.ndarray) -> float:
    members = np.eye(labels.max() + 1, dtype=bool)[labels]
    sizes, sums = members.sum(axis=0), distances @ members
    if len(sizes) == 1:
        return 0.0
    inside = sums[members] / np.maximum(sizes[labels] - 1, 1)
    nearest = np.where(members, np.inf, sums / sizes).min(axis=1)
    widths = (nearest - inside) / np.maximum(np.maximum(nearest, inside), 1e-300)
    return float(np.mean(widths * (sizes[labels] > 1)))


def gene_modules(
    profiles: sparse.csr_array, module: np.ndarray, genes: pd.Index, strength: np.ndarray
) -> pd.DataFrame:
    totals = np.array([profiles[module == m].sum(axis=0) for m in range(1, module.max() + 1)])
    favoured = (totals / totals.sum(axis=1, keepdims=True)).argmax(axis=0) + 1
    table = pd.DataFrame({"gene": genes, "module": favoured, "strength": strength})
    return table.sort_values(["module", "strength"], ascending=[True, False], ignore_index=True)
