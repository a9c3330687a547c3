"""From elements to TF-gene pairs: their scores and probabilities, and which become edges."""

import math

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyreg.core.arrays import Indices, expand_ranges, stored_pairs
from pyreg.core.parallel import batches, ordered_map
from pyreg.io.cells.sparse import nonzero_entries, stack_rows
from pyreg.motifs.binding import SiteEvidence, binding_probability, openness_probability

# An element matters to a gene from this probability, and has a site from this Bayes factor.
LEAST_ELEMENT, LEAST_SITE = 0.02, 8.0
# A site counts from this chance of binding. So that a TF with a vague motif is not lost, its best
# sites count too: those in this share of the elements, or so many if that is more.
_LEAST_BINDING, _BEST_SHARE, _BEST = 0.3, 0.01, 40
# The least probability of an edge.
LEAST_EDGE = 0.03
# Beside its likely edges, a gene keeps those of this share of the TFs, or so many if that is more.
_LIKELY, _TF_SHARE, _TFS = 0.5, 0.15, 3
# In a regulon, a TF's log expression is at least this share of the highest in its family.
_LEAST_STANDING = 0.4
# A regulon holds this share of the genes, or so many if that is more, and all likely targets.
_TARGET_SHARE, _TARGETS = 0.1, 50
# The most regulons that a gene is in.
_REGULATORS = 20

_CONTROL_PERCENTILE = 99
_GENES_PER_BATCH = 512
_ELEMENTS_PER_BATCH = 2048


def sites_of(evidence: SiteEvidence, threads: int | None) -> sparse.csr_array:
    """Elements x TFs: the few pairs that have a site."""

    def block(rows: slice) -> sparse.csr_array:
        return nonzero_entries(evidence.log_factors[rows] >= math.log(LEAST_SITE))

    blocks = ordered_map(block, batches(len(evidence), _ELEMENTS_PER_BATCH), threads=threads)
    return stack_rows(blocks, len(evidence.tf_motifs))


def site_binding(
    evidence: SiteEvidence,
    sites: sparse.csr_array,
    openness: np.ndarray,
    used: NDArray[np.bool_],
    threads: int | None,
) -> sparse.csr_array:
    """Elements x TFs: the chance that a site makes a TF bind where openness alone would not."""

    def block(rows: slice) -> NDArray[np.float32]:
        own = evidence[rows], openness[rows], (pairs := stored_pairs(sites[rows]))
        anyway = openness_probability(*own)
        added = (binding_probability(*own) - anyway) / (1 - anyway)
        return added * ((added > 0) & used[rows][pairs[0]])

    blocks = ordered_map(block, batches(len(used), _ELEMENTS_PER_BATCH), threads=threads)
    chance = np.concatenate(list(blocks))
    binding = sparse.csr_array((chance, sites.indices, sites.indptr), sites.shape).tocsc()
    best = max(_BEST, round(_BEST_SHARE * used.sum()))
    for own in np.split(binding.data, binding.indptr[1:-1]):
        if len(own) > best:
            own[own < min(np.partition(own, -best)[-best], _LEAST_BINDING)] = 0
    binding.eliminate_zeros()
    return binding.tocsr()


def packed(binding: sparse.csr_array) -> NDArray[np.uint8]:
    """Which entries are not zero, at one bit each."""
    blocks = (binding[rows] for rows in batches(binding.shape[0], _ELEMENTS_PER_BATCH))
    return np.vstack([np.packbits(each.astype(bool).toarray(), axis=1) for each in blocks])


def any_element(
    elements: sparse.csr_array, binding: sparse.csr_array, threads: int | None
) -> NDArray[np.float32]:
    """Genes x TFs: 1 - prod_k (1 - B_ik p_kj), that the TF binds an element of the gene."""
    chance = np.empty((elements.shape[0], binding.shape[1]), np.float32)

    def block(rows: slice) -> None:
        own, shape = elements[rows].tocoo(), chance[rows].shape
        pair, site = expand_ranges(binding.indptr[own.col], binding.indptr[own.col + 1])
        with np.errstate(divide="ignore"):
            missed = np.log1p(-own.data[pair] * binding.data[site])
        cell = own.row[pair] * shape[1] + binding.indices[site]
        chance[rows] = np.abs(np.expm1(np.bincount(cell, missed, math.prod(shape)))).reshape(shape)

    list(ordered_map(block, batches(len(chance), _GENES_PER_BATCH), threads=threads))
    return chance


def pair_scores(
    weights: sparse.csr_array,
    binding: NDArray[np.float32] | sparse.csr_array,
    correlation: NDArray[np.float32] | None,
    tf_factor: NDArray[np.float64],
    level: NDArray[np.float64],
    threads: int | None,
) -> NDArray[np.float32]:
    """Genes x TFs, eq. 1: (sum_k B_ik RE_k I_kj) * 2^|R_ij| * sqrt(TFA_i * TG_j)."""
    scores = np.empty((len(level), len(tf_factor)), np.float32)

    def score(rows: slice) -> None:
        block = weights[rows].astype(np.float32) @ binding
        block = block.toarray() if sparse.issparse(block) else block
        block *= np.sqrt(np.outer(level[rows], tf_factor))
        scores[rows] = block if correlation is None else block * np.exp2(np.abs(correlation[rows]))

    list(ordered_map(score, batches(len(level), _GENES_PER_BATCH), threads=threads))
    return scores


def chosen_edges(
    scores: NDArray[np.float32],
    probability: NDArray[np.float32] | None,
    top: float | None,
    controls: NDArray[np.float32] | None,
) -> tuple[Indices, NDArray[np.float32]]:
    """Flat positions of the edges, strongest first, and their `FDR`.

    Without probabilities that is PECA's: the share of controls, or of all pairs, that score higher.
    """
    if controls is not None or top is not None:
        reference = np.sort(scores[scores > 0] if controls is None else controls)
    if controls is not None:
        passed = scores > np.percentile(reference, _CONTROL_PERCENTILE)
    elif top is not None:
        passed = scores >= reference[-max(math.ceil(round(top * len(reference), 6)), 1)]
    else:
        assert probability is not None
        most = min(max(_TFS, round(_TF_SHARE * scores.shape[1])), scores.shape[1])
        least = np.partition(probability, -most, axis=1)[:, [-most]].clip(LEAST_EDGE, _LIKELY)
        passed = (probability >= least) & (scores > 0)
    kept = np.flatnonzero(passed)
    kept = kept[np.argsort(-scores.ravel()[kept], kind="stable")]
    own = scores.ravel()[kept]
    if probability is None:
        fdr = (len(reference) - np.searchsorted(reference, own, side="right")) / len(reference)
    else:
        false = np.cumsum(1 - probability.ravel()[kept], dtype=np.float64)
        ends = np.append(np.flatnonzero(np.diff(own)) + 1, len(own))
        down_to = np.repeat(ends, np.diff(ends, prepend=0))  # tied edges enter together
        fdr = np.minimum.accumulate((false[down_to - 1] / down_to)[::-1])[::-1]
    return kept, fdr.astype(np.float32)


def regulon_edges(edges: pd.DataFrame) -> pd.DataFrame:
    """Of `TF TG probability standing per_million`, those to act on, by TF and likeliest first."""
    most = max(_TARGETS, _TARGET_SHARE * edges["TG"].nunique())
    edges = edges[(edges["standing"] >= _LEAST_STANDING) & (edges["probability"] >= LEAST_EDGE)]
    edges = edges.sort_values("probability", ascending=False, kind="stable")
    place = edges.groupby("TF").cumcount()
    edges = edges[(place < most) | (edges["probability"] >= _LIKELY)]
    # Where more TFs have sites than a gene keeps, the abundant ones are the likelier to use them.
    claim = edges["probability"] * np.sqrt(edges["per_million"])
    edges = edges[claim.groupby(edges["TG"]).rank(method="first", ascending=False) <= _REGULATORS]
    return edges.sort_values("TF", kind="stable")
