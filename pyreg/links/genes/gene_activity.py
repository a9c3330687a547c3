"""Per-cell gene activity: a promoter's accessibility with that of the peaks linked to it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from scipy.special import gammainc

from pyreg._native.covariance import Panel, covariances
from pyreg.command import command
from pyreg.core.log import log
from pyreg.core.parallel import batches, ordered_map
from pyreg.core.record import Record, source_name
from pyreg.core.stats import benjamini_hochberg
from pyreg.core.thresholds import CONFIDENT_Q
from pyreg.io.cells.read import cell_options, read_cells
from pyreg.io.cells.sparse import stack_rows
from pyreg.io.links.read import read_links
from pyreg.io.reference.genes import read_genes
from pyreg.io.store.h5ad import cell_scores
from pyreg.io.store.records import is_h5ad
from pyreg.io.store.result import save
from pyreg.io.store.table_files import check_output
from pyreg.links.fit.blocks import Block
from pyreg.links.genes.promoters import PromoterPeaks
from pyreg.model.cells import Cells
from pyreg.model.links import Links, pair_keys
from pyreg.options.links import Activity

OPEN_PEAKS_PER_CELL = 10_000
_CELLS_PER_BATCH, _CELLS_PER_COUNT = 512, 4096
# A peak that is open everywhere is at about 1, and would lend the gene to every cell.
_LEAST_FOLD = 2


@command(Activity)
def gene_activity(options: Activity, record: Record) -> AnnData:
    """An AnnData of cells x genes with a sparse `X`. `var` has `gene_id promoter_peaks
    linked_peaks`; genes without a promoter peak are left out.
    """
    if not is_h5ad(options.output):
        check_output(options.output, record)
    genes = read_genes(options.genes, record)
    # By default the cells get a say on the links that are not confident, so these stay for now.
    links = read_links(options.links, record).select(
        record,
        group=options.group,
        max_q=1 if options.max_q is None else options.max_q,
        q_column=options.q_column,
        min_score=options.min_score,
    )
    cells = read_cells(options.cells, record, **cell_options(options))
    links = links.resolved(record).on(cells.peaks, source_name(options.cells))
    promoters = PromoterPeaks.of(cells.peaks, options.cells, genes, options, record, required=True)
    own, linked = _weights(_linked_pairs(links, promoters, cells, options, record), promoters)
    weights = (own + linked).astype(np.float32)

    def score(rows: slice) -> sparse.csr_array:
        block = cells.matrix[rows]
        open_peaks = np.diff(block.indptr)
        scale = OPEN_PEAKS_PER_CELL / np.maximum(open_peaks, 1) if options.normalise else 1
        block.data = np.broadcast_to(scale, open_peaks.shape).astype(np.float32).repeat(open_peaks)
        return (block @ weights).sorted_indices()

    spans = batches(len(cells), _CELLS_PER_BATCH)
    blocks = ordered_map(score, spans, threads=options.threads, description="Gene activity")
    var = pd.DataFrame({"gene_id": promoters.genes.ids}, promoters.genes.names.rename("gene"))
    var = var.assign(promoter_peaks=(own > 0).sum(axis=0), linked_peaks=(linked > 0).sum(axis=0))
    matrix = sparse.csr_matrix(stack_rows(blocks, len(var)))
    result = cell_scores(matrix, cells, var)
    with_links = (var["linked_peaks"] > 0).sum()
    log.info("%d genes in %d cells; %d have linked peaks", len(var), len(cells), with_links)
    if not is_h5ad(options.output):
        save(_long_rows(result), record, options.output)
    return save(result, record, options.output)


def _linked_pairs(
    links: Links, promoters: PromoterPeaks, cells: Cells, options: Activity, record: Record
) -> pd.DataFrame:
    """`row1 row2 score` of the pairs that count, with the scores summed over the groups."""
    peaks, asks_cells = links.peaks, options.max_q is None and links.has_q
    centres = (peaks.start + peaks.end) / 2

    def is_near(batch: pd.DataFrame) -> np.ndarray:
        left, right = batch["row1"], batch["row2"]
        near = np.abs(centres[right] - centres[left]) <= options.max_distance
        return near & (peaks.contig[left] == peaks.contig[right])

    def summed(batch: pd.DataFrame) -> pd.DataFrame:
        # Another gene's promoter would lend this gene that gene's activity.
        batch = batch[promoters.holds(batch["row1"]) != promoters.holds(batch["row2"])]
        _, first, pair = np.unique(pair_keys(batch), return_index=True, return_inverse=True)
        weak = ~(batch[options.q_column] <= CONFIDENT_Q)
        sums = {"score": batch["score"], "confident_score": batch["score"] * ~weak, "weak": weak}
        pairs = batch[["row1", "row2"]].iloc[first]
        return pairs.assign(**{name: np.bincount(pair, each) for name, each in sums.items()})

    near = links.where(is_near, record, f"longer than {options.max_distance:,} bases")
    pairs = pd.concat(map(summed, near.batches()), ignore_index=True)
    if asks_cells:
        apart = ~_open_together(pairs, cells, options.threads)
        reason = "at a promoter, but neither confident nor borne out by the cells"
        record.leave_out("links", int(pairs["weak"][apart].sum()), reason)
        record.parameters["max_q"] = None
        pairs["score"] = pairs["score"].mask(apart, pairs["confident_score"])
    return pairs.loc[pairs["score"] > 0, ["row1", "row2", "score"]]


def _open_together(pairs: pd.DataFrame, cells: Cells, threads: int | None) -> np.ndarray:
    """Which pairs of peaks share far more cells than their depths explain.

    This is over all cells, so it sees what `coaccess` sets aside: that two peaks mark one type.
    """
    if pairs.empty:
        return np.zeros(0, dtype=bool)
    peaks, ends = np.unique(np.concatenate([pairs["row1"], pairs["row2"]]), return_inverse=True)
    left, right = ends.reshape(2, -1)

    def count(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        block = Block.of(cells.matrix[rows]).take(peaks)
        # With nothing regressed out, the covariance is the share of cells that have both.
        bits = [Panel([block.arrays()], np.empty((block.size, 0)), None, len(peaks))]
        return np.rint(block.size * covariances(bits, bits, left, right)[0]), block.open_cells()

    both, opened = np.zeros(len(pairs)), np.zeros(len(peaks))
    spans = batches(len(cells), _CELLS_PER_COUNT)
    counted = ordered_map(count, spans, threads=threads, description="Checking links")
    for doubles, singles in counted:
        both, opened = both + doubles, opened + singles
    depth = cells.depths().astype(float)
    expected = opened[left] * opened[right] * (depth**2).sum() / max(depth.sum(), 1) ** 2
    p = np.where(both > 0, gammainc(np.maximum(both, 1), expected), 1)  # Poisson's upper tail
    return (both >= _LEAST_FOLD * expected) & (benjamini_hochberg(p) <= CONFIDENT_Q)


def _weights(
    pairs: pd.DataFrame, promoters: PromoterPeaks
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Peaks x genes: the promoter peaks, and the peaks linked to them."""
    count, swapped = len(promoters.peaks), promoters.holds(pairs["row2"])
    promoter = np.where(swapped, pairs["row2"], pairs["row1"])
    other, scores = np.where(swapped, pairs["row1"], pairs["row2"]), pairs["score"].to_numpy()
    shares = scores / np.bincount(promoter, scores)[promoter]
    entries = np.ones(len(promoters.peak)), (promoters.peak, promoters.gene)
    own = sparse.csr_array(entries, (count, len(promoters.genes)))
    return own, sparse.csr_array((shares, (other, promoter)), (count, count)) @ own


def _long_rows(result: AnnData) -> Iterator[pd.DataFrame]:
    for span in batches(result.n_obs, _CELLS_PER_BATCH):
        block = result.X[span].tocoo()
        cells, genes = result.obs_names[span][block.row], result.var_names[block.col]
        yield pd.DataFrame({"cell": cells, "gene": genes, "activity": block.data})
