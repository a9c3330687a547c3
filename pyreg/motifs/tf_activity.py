"""TF activity per cell: how open the peaks with each motif are."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique

from pyreg.command import Stage, stage
from pyreg.core.errors import InputError
from pyreg.core.log import log
from pyreg.core.parallel import batches
from pyreg.core.record import Record, source_name
from pyreg.io.cells.read import stream_cells
from pyreg.io.reference.genome import open_genome
from pyreg.io.reference.motifs import load_motifs
from pyreg.io.store.h5ad import cell_scores
from pyreg.io.store.records import is_h5ad
from pyreg.io.store.result import save
from pyreg.io.store.table_files import check_output
from pyreg.motifs.deviations import Deviations, accessibility, motif_matches, peak_bins
from pyreg.motifs.tfs import tfs_by_motif
from pyreg.options.activity import TfActivity

_CELLS_PER_TABLE = 512
_REMEDY = "Give all the peaks, the whole genome, and with `obs` only the barcodes that are cells."


@stage(TfActivity)
def tf_activity(options: TfActivity, record: Record) -> Stage[AnnData]:
    """An AnnData of cells x motifs, in the library's order, with z-scores in a dense `X` and the
    cells' labels and embeddings. `var` has `TFs` (joined by commas), `peaks` (those with a site)
    and `variability` (the standard deviation of z, about 1 by chance). A motif without sites and a
    cell without counts get 0.
    """
    if not is_h5ad(options.output):
        check_output(options.output, record)
    motifs, genome = load_motifs(options.motifs, record), open_genome(options.genome)
    tfs = [",".join(own) for own in tfs_by_motif(motifs, options.motif_tfs, record)]
    source = source_name(options.cells)
    cells = stream_cells(
        options.cells, record, obs=options.obs, peaks=options.peaks, layer=options.layer
    )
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
    z = Deviations(weights, bins, mean).z(cells, options.threads)
    record.checks["background"] = {"peaks": (bins >= 0).sum(), "bins": bins.max() + 1}

    names = make_index_unique(pd.Index(motifs.names, dtype=object)).rename("motif")
    sites = np.ones(len(bins), np.int32) @ weights
    var = pd.DataFrame({"TFs": pd.Categorical(tfs), "peaks": sites}, names)
    var["variability"] = _deviation(z)
    for what, labels, axis, reason in [
        ("motifs", names, 0, "a site in no peak or in all, so z is 0"),
        ("cells", cells.obs.index, 1, "no counts to compare in the peaks used, so z is 0"),
    ]:
        blank = labels[~z.any(axis=axis)]
        record.leave_out(what, len(blank), reason, blank, of=len(labels), remedy=_REMEDY)
    leading = ", ".join(var["variability"].nlargest(3).index)
    log.info("%d motifs in %d cells; the most variable are %s", len(var), len(cells), leading)
    result = cell_scores(z, cells, var)
    if options.output is not None and not is_h5ad(options.output):
        save(_long_rows(result), record, options.output)
    return save(result, record, options.output)


def _deviation(z: np.ndarray) -> np.ndarray:
    """Each column's standard deviation, without a second matrix."""
    squares = np.einsum("ij,ij->j", z, z, dtype=np.float64) / len(z)
    return np.sqrt(np.maximum(squares - z.mean(axis=0, dtype=np.float64) ** 2, 0))


def _long_rows(result: AnnData) -> Iterator[pd.DataFrame]:
    for span in batches(result.n_obs, _CELLS_PER_TABLE):
        pairs = pd.MultiIndex.from_product([result.obs_names[span], result.var_names])
        yield pairs.to_frame(index=False, name=["cell", "motif"]).assign(z=result.X[span].ravel())
