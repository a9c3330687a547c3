"""Per-cell gene activity: a promoter's accessibility with that of the peaks linked to it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from scipy.special import gammainc

from pyreg._native.covariance import covariances
from pyreg.core.errors import InputError, require
from pyreg.core.log import log
from pyreg.core.parallel import batches, ordered_map
from pyreg.core.record import PathLike, Record, source_name
from pyreg.core.stats import benjamini_hochberg
from pyreg.core.thresholds import CONFIDENT_Q
from pyreg.io.cells.read import CellSource, read_cells
from pyreg.io.cells.sparse import stack_rows
from pyreg.io.reference.genes import read_genes
from pyreg.io.store.h5ad import check_h5ad, is_h5ad
from pyreg.io.store.links import (
    default_max_q,
    pair_keys,
    place_links,
    read_links,
    resolved_links,
    select_links,
)
from pyreg.io.store.result import save
from pyreg.io.store.table_files import check_output, table_writer
from pyreg.io.tables import TableSource
from pyreg.links.fit.groups import Group
from pyreg.links.genes.features import DOWNSTREAM, UPSTREAM, promoter_peaks
from pyreg.links.genes.promoter_links import at_promoters
from pyreg.model.contigs import on_shared_contigs

OPEN_PEAKS_PER_CELL = 10_000
_CELLS_PER_BATCH, _CELLS_PER_COUNT = 512, 4096
# A peak that is open everywhere is at about 1, and would lend the gene to every cell.
_LEAST_FOLD = 2


def gene_activity(
    cells: CellSource,
    *,
    links: TableSource,
    genes: TableSource,
    obs: TableSource | None = None,
    peaks: TableSource | None = None,
    layer: str | None = None,
    group: str | None = None,
    max_q: float | None = None,
    q_column: str = "q",
    min_score: float = 0.0,
    max_distance: int = 250_000,
    upstream: int = UPSTREAM,
    downstream: int = DOWNSTREAM,
    normalise: bool = True,
    output: PathLike | None = None,
    threads: int | None = None,
) -> AnnData:
    """Score each gene in each cell by its open promoter peaks and the open peaks linked to them.

    A promoter peak counts 1, and the peaks linked to it share another 1 in proportion to their
    scores. All cells get the same weights, so that groups can be compared.

    Args:
        cells: The cells, in any form that `coaccess` takes.
        links: The result of `coaccess` on the same peaks, or Cicero's connections.
        genes: A GTF, GFF3 or stranded BED file.
        obs: A table of barcodes and their labels. Only the cells in it are scored.
        peaks: The peaks to count a fragments file in.
        layer: The layer to use in place of `X`.
        group: Use only this group's links, and not the sum over all groups.
        max_q: Use only the links whose `q_column` is at most this; 1 takes all. By default, the
            confident links, and those whose peaks open together in `cells` at least twice as often
            as by chance; or all, if the links have no q.
        q_column: `q`, `q_any` or `q_diff`.
        min_score: Use only the links that score above this.
        max_distance: The furthest that a linked peak's centre may lie from the promoter peak's.
        upstream: A promoter's bases before the gene's start.
        downstream: A promoter's bases after it.
        normalise: Scale each cell to 10,000 open peaks.
        output: An .h5ad file, or a table to hold `cell gene activity` for the non-zero scores.
        threads: Threads to use.

    Returns:
        An AnnData of cells x genes with a sparse `X`. `var` has `gene_id promoter_peaks
        linked_peaks`; genes without a promoter peak are left out.
    """
    inputs = {"cells": cells, "links": links, "genes": genes, "obs": obs, "peaks": peaks}
    parameters = {"layer": layer, "group": group, "max_q": max_q, "q_column": q_column}
    parameters |= {"min_score": min_score, "max_distance": max_distance, "normalise": normalise}
    record = Record(
        "activity", inputs, parameters | {"upstream": upstream, "downstream": downstream}
    )
    if output is not None:
        (check_h5ad if is_h5ad(output) else check_output)(output, record)
    require(
        min(min_score, max_distance, upstream, downstream) >= 0,
        "min_score, max_distance, upstream and downstream cannot be negative",
    )
    gene_table, table = read_genes(genes, record).table, read_links(links, record)
    # By default the cells get a say on the links that are not confident, so these stay for now.
    limit = default_max_q(table) if max_q is None else 1
    table = select_links(
        table,
        record,
        group=group,
        max_q=1 if max_q is None else max_q,
        q_column=q_column,
        min_score=min_score,
    )
    data = read_cells(cells, record, obs=obs, peaks=peaks, layer=layer)
    located = data.peaks.frame().assign(name=data.peaks.names)
    table = place_links(resolved_links(table, record), located, source_name(cells))
    on_shared_contigs(
        "peaks",
        source_name(cells),
        located["chrom"],
        source_name(genes),
        gene_table["chrom"],
        record,
    )
    promoters = promoter_peaks(located, gene_table, upstream, downstream)
    if promoters.empty:
        raise InputError("no peak lies at a promoter; is the build the same?", source_name(genes))

    promoters["gene"], scored = pd.factorize(promoters["gene"], sort=True)
    record.leave_out("genes", len(gene_table) - len(scored), "no peak at the promoter")
    centres = (table["start2"] + table["end2"] - table["start1"] - table["end1"]).abs() / 2
    near = (centres <= max_distance) & (table["chrom1"] == table["chrom2"])
    record.leave_out("links", int((~near).sum()), f"longer than {max_distance:,} bases")
    # Another gene's promoter would lend this gene that gene's activity.
    table = table[
        near & (table["row1"].isin(promoters["row"]) != table["row2"].isin(promoters["row"]))
    ]
    if limit < 1:
        passed = (table[q_column] <= limit) | _open_together(table, data.matrix, threads)
        reason = "at a promoter, but neither confident nor borne out by the cells"
        record.leave_out("links", int((~passed).sum()), reason)
        table, record.parameters["max_q"] = table[passed], None
    own, linked = _weights(table, promoters, (len(data.peaks), len(scored)))
    weights = (own + linked).astype(np.float32)

    def score(rows: slice) -> sparse.csr_array:
        block = data.matrix[rows]
        open_peaks = np.diff(block.indptr)
        scale = OPEN_PEAKS_PER_CELL / np.maximum(open_peaks, 1) if normalise else 1
        block.data = np.broadcast_to(scale, open_peaks.shape).astype(np.float32).repeat(open_peaks)
        return (block @ weights).sorted_indices()

    spans = batches(len(data.obs), _CELLS_PER_BATCH)
    blocks = ordered_map(score, spans, threads=threads, description="Gene activity")
    var = gene_table.iloc[scored].set_index("gene")[["gene_id"]]
    var = var.assign(promoter_peaks=(own > 0).sum(axis=0), linked_peaks=(linked > 0).sum(axis=0))
    matrix = sparse.csr_matrix(stack_rows(blocks, len(scored)))
    result = AnnData(
        matrix, obs=_storable(data.obs), var=var, obsm=_plain_keys(dict(data.embeddings))
    )
    log.info(
        "%d genes in %d cells; %d have linked peaks",
        *result.shape[::-1],
        (var["linked_peaks"] > 0).sum(),
    )
    if output is None or is_h5ad(output):
        return save(result, record, output)
    with table_writer(output, record) as write:
        for rows in _long_rows(result):
            write(rows)
    return save(result, record, None)


def _open_together(
    links: pd.DataFrame, matrix: sparse.csr_array, threads: int | None
) -> np.ndarray:
    """Which links' peaks share far more cells than their depths explain.

    This is over all cells, so it sees what `coaccess` sets aside: that two peaks mark one type.
    """
    if links.empty:
        return np.zeros(0, dtype=bool)
    keys, pair = np.unique(pair_keys(links), return_inverse=True)
    peaks, ends = np.unique(np.concatenate([keys >> 32, keys & 0xFFFFFFFF]), return_inverse=True)
    left, right = ends.reshape(2, -1)

    def count(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        block = matrix[rows][:, peaks].tocsc()
        cells, opened = block.shape[0], np.diff(block.indptr).astype(float)
        panels = [Group("", [block], np.full((cells, 1), cells**-0.5), 0).panel()]
        excess = cells * covariances(panels, panels, left, right)[0]
        return np.rint(excess + opened[left] * opened[right] / cells), opened

    both, opened = np.zeros(len(keys)), np.zeros(len(peaks))
    spans = batches(matrix.shape[0], _CELLS_PER_COUNT)
    for pairs, singles in ordered_map(count, spans, threads=threads, description="Checking links"):
        both, opened = both + pairs, opened + singles
    depth = np.diff(matrix.indptr).astype(float)
    expected = opened[left] * opened[right] * (depth**2).sum() / max(depth.sum(), 1) ** 2
    p = np.where(both > 0, gammainc(np.maximum(both, 1), expected), 1)  # Poisson's upper tail
    return ((both >= _LEAST_FOLD * expected) & (benjamini_hochberg(p) <= CONFIDENT_Q))[pair]


def _weights(
    links: pd.DataFrame, promoters: pd.DataFrame, shape: tuple[int, int]
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Peaks x genes: the promoter peaks, and the peaks linked to them."""
    found = at_promoters(links, promoters)
    scores = pd.Series(links["score"].to_numpy()[found["link"]], found.index)
    shares = scores / scores.groupby([found["gene"], found["promoter"]]).transform("sum")
    own = sparse.csr_array((np.ones(len(promoters)), (promoters["row"], promoters["gene"])), shape)
    return own, sparse.csr_array((shares, (found["other"], found["gene"])), shape)


def _storable(obs: pd.DataFrame) -> pd.DataFrame:
    """An h5ad holds no missing text outside categories, and no slash in a key."""
    text = obs.select_dtypes(["object", "string"]).map(str, na_action="ignore")
    labels = {name: pd.Categorical(text[name].astype(object)) for name in text}
    return pd.DataFrame(
        _plain_keys({name: labels.get(name, obs[name].array) for name in obs}),
        obs.index.astype(object),
    )


def _plain_keys(entries: dict) -> dict:
    return {str(key).replace("/", "%2F"): value for key, value in entries.items()}


def _long_rows(result: AnnData) -> Iterator[pd.DataFrame]:
    for span in batches(result.n_obs, _CELLS_PER_BATCH):
        block = result.X[span].tocoo()
        cells, genes = result.obs_names[span][block.row], result.var_names[block.col]
        yield pd.DataFrame({"cell": cells, "gene": genes, "activity": block.data})
