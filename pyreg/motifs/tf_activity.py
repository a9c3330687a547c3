"""TF activity per cell: how open the peaks with each motif are."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import write_elem
from anndata.utils import make_index_unique
from scipy.sparse import csr_array

from pyreg.command import Stage, stage
from pyreg.core.errors import InputError
from pyreg.core.log import log
from pyreg.core.parallel import batches
from pyreg.core.record import Record, source_name
from pyreg.io.cells.read import cell_options, stream_cells
from pyreg.io.reference.genome import open_genome
from pyreg.io.reference.motifs import load_motifs
from pyreg.io.store.checkpoints import Piece, checkpoints, resumed_map
from pyreg.io.store.h5ad import cell_scores, write_h5ad
from pyreg.io.store.records import is_h5ad
from pyreg.io.store.result import save
from pyreg.io.store.table_files import check_output
from pyreg.motifs.deviations import (
    Deviations,
    accessibility,
    cells_per_batch,
    motif_matches,
    peak_bins,
)
from pyreg.motifs.tfs import tfs_by_motif
from pyreg.options.activity import TfActivity

_CELLS_PER_TABLE = 512
_REMEDY = "Give all the peaks, the whole genome, and with `obs` only the barcodes that are cells."

# Runs of cells, each with its z.
Scores: TypeAlias = Iterator[tuple[slice, np.ndarray]]


@stage(TfActivity)
def tf_activity(options: TfActivity, record: Record) -> Stage[AnnData]:
    """An AnnData of cells x motifs, in the library's order, with z-scores in a dense `X` and the
    cells' labels and embeddings. `var` has `TFs` (joined by commas), `peaks` (those with a site)
    and `variability` (the standard deviation of z, about 1 by chance). A motif without sites and a
    cell without counts get 0. Without `collect` it has no `X`.
    """
    if not is_h5ad(options.output):
        check_output(options.output, record)
    motifs, genome = load_motifs(options.motifs, record), open_genome(options.genome)
    tfs = [",".join(own) for own in tfs_by_motif(motifs, options.motif_tfs, record)]
    source = source_name(options.cells)
    cells = stream_cells(options.cells, record, **cell_options(options))
    cells.require_counts()
    if len(cells) < 2:
        raise InputError("a cell is scored against the others, so one is too few", source)
    covered = genome.covers(cells.peaks, record, "peaks", source)
    yield

    mean = accessibility(cells, options.threads)
    closed = covered & (mean == 0)
    record.leave_out("peaks", int(closed.sum()), "open in no cell", cells.peaks[closed].names)
    if not (covered := covered & ~closed).any():
        raise InputError(f"no cell has a count in a peak that lies on {genome.path}", source)
    weights, gc = motif_matches(
        genome,
        cells.peaks,
        motifs,
        record,
        p_value=options.p_value,
        covered=covered,
        threads=options.threads,
    )
    bins = peak_bins(mean, gc)
    record.checks["background"] = {"peaks": (bins >= 0).sum(), "bins": bins.max() + 1}

    names = make_index_unique(pd.Index(motifs.names, dtype=object)).rename("motif")
    sites = np.ones(len(bins), np.int32) @ weights
    var = pd.DataFrame({"TFs": pd.Categorical(tfs), "peaks": sites}, names)
    result = cell_scores(None, cells, var)
    if options.collect:
        result.X = np.empty(result.shape, np.float32)

    deviations = Deviations(weights, bins, mean)
    spans = batches(len(cells), cells_per_batch(len(cells)))
    with checkpoints(options.output, cells.matrix, weights, bins) as pieces:
        how = {"scheduler": options.scheduler, "threads": options.threads, "bulky": True}
        found = resumed_map(
            _score,
            lambda span: (deviations, cells.matrix[span]),
            spans,
            pieces,
            description="Deviations",
            **how,
        )
        scores = _summarised(zip(spans, found, strict=True), result, record)
        if options.output is None:
            deque(scores, maxlen=0)
        elif is_h5ad(options.output):
            frame = AnnData(obs=result.obs, obsm=dict(result.obsm))
            write_h5ad(frame, options.output, record, partial(_write, scores, result, record))
        else:
            save(_long_rows(scores, result), record, options.output)
    return save(result, record, None)


def _score(task: tuple[Deviations, csr_array]) -> Piece:
    deviations, cells = task
    return {"z": deviations.batch_z(cells)}


def _summarised(pieces: Iterator[tuple[slice, Piece]], result: AnnData, record: Record) -> Scores:
    """Fills the result's `X`, if it has one. The last batch completes `var` and the record."""
    sums, squares = np.zeros((2, result.n_vars))
    scored = np.zeros(result.n_obs, bool)
    for span, piece in pieces:
        z = piece["z"]
        sums += z.sum(axis=0, dtype=float)
        squares += np.einsum("ij,ij->j", z, z, dtype=float)
        scored[span] = z.any(axis=1)
        if result.X is not None:
            result.X[span] = z
        yield span, z
    variance = squares / result.n_obs - (sums / result.n_obs) ** 2
    result.var["variability"] = np.sqrt(np.maximum(variance, 0))
    for what, labels, is_scored, reason in [
        ("motifs", result.var_names, squares > 0, "a site in no peak or in all, so z is 0"),
        ("cells", result.obs_names, scored, "no counts to compare in the peaks used, so z is 0"),
    ]:
        blank = labels[~is_scored]
        record.leave_out(what, len(blank), reason, blank, of=len(labels), remedy=_REMEDY)
    leading = ", ".join(result.var["variability"].nlargest(3).index)
    log.info("%d motifs in %d cells; the most variable are %s", *result.shape[::-1], leading)


def _write(scores: Scores, result: AnnData, record: Record, root: Any) -> None:
    matrix = root.create_dataset("X", result.shape, np.float32)
    matrix.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
    for span, z in scores:
        matrix[span] = z
    write_elem(root, "var", result.var)
    write_elem(root, "uns", dict(save(result, record, None).uns))


def _long_rows(scores: Scores, result: AnnData) -> Iterator[pd.DataFrame]:
    for cells, z in scores:
        for span in batches(len(z), _CELLS_PER_TABLE):
            pairs = pd.MultiIndex.from_product([result.obs_names[cells][span], result.var_names])
            yield pairs.to_frame(index=False, name=["cell", "motif"]).assign(z=z[span].ravel())
