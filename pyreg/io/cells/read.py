"""Single-cell input in any of its forms, as `Cells`."""

import math
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from pyreg.core.errors import InputError
from pyreg.core.log import log
from pyreg.core.per_sample import per_sample, samples_of
from pyreg.core.record import Record, is_annotated, is_path, source_name
from pyreg.core.reuse import reusable
from pyreg.io.cells.annotated import find_modality, part
from pyreg.io.cells.containers import STORES, format_of, opened_matrix, opened_root
from pyreg.io.cells.features import (
    gene_table,
    merged_peaks,
    of_kind,
    read_features,
    shared_features,
    typed_as,
)
from pyreg.io.cells.listed import choose_cells, count_listed
from pyreg.io.cells.matrix import RowsOnDisk, StoredMatrix, telling_values
from pyreg.io.cells.peak_names import locate_peaks
from pyreg.io.cells.stacked import StackedMatrix
from pyreg.io.reference.regions import read_intervals
from pyreg.io.samples.scales import are_counts, linear_cells, prefer_counts
from pyreg.io.tables import TableSource
from pyreg.model.cells import Assay, Cells, Scale, or_layer
from pyreg.model.intervals import Intervals

# A path, an AnnData, a MuData or a DataFrame of triplets; or a list or mapping of them, by sample.
CellSource: TypeAlias = Any

# Imputation leaves zeros only here and there.
_MOST_OPEN = 0.9


def cell_options(options: Any) -> dict[str, Any]:
    """The keywords of `read_cells` among a command's options."""
    return {name: getattr(options, name) for name in ("obs", "peaks", "layer", "threads")}


@reusable
def read_cells(
    source: CellSource,
    record: Record,
    *,
    obs: TableSource | None = None,
    peaks: TableSource | None = None,
    layer: str | None = None,
    threads: int | None = None,
    streamed: bool = False,
) -> Cells:
    """Read accessibility. The source is left unchanged, and shares no memory with the result.

    With `obs`, only the cells that it lists are kept, under its names, and its columns join
    theirs. With `peaks`, the source is fragments. `streamed` is for `stream_cells`.
    """
    source = per_sample(source)
    name = source_name(source)
    if peaks is not None:
        places, peak_name = read_intervals(peaks, record), source_name(peaks)
        is_repeat = places.frame().duplicated().to_numpy()
        repeats = places[is_repeat].names
        record.leave_out("peaks", len(repeats), "repeats of an interval", repeats)
        places = places[~is_repeat]
    elif (merged := merged_peaks(samples_of(source), record)) is not None:
        places, peak_name = merged, name
        record.checks["merged_peaks"] = len(places)
        log.info("The samples' peaks differ, so they are merged and the fragments counted anew.")
    else:
        with ExitStack() as stack:
            stored = stack.enter_context(_opened(source, "peaks", layer, record, counts=True))
            chosen = choose_cells(stored, source, obs, record)
            streamed = streamed and _are_stores(source)
            cells = _load_peaks(stored, *chosen, name, record, streamed, threads)
            _require_closed_peaks(cells.assays["atac"])
            if isinstance(cells.matrix, RowsOnDisk):
                weakref.finalize(cells.matrix, stack.pop_all().close)
            return cells
    if layer is not None:
        raise InputError("`peaks` goes with a fragments file, and no `layer`", name)
    stored, cells = count_listed(source, obs, places, peak_name, record, threads)
    return _load_peaks(stored, np.ones(len(cells), bool), cells, name, record, False, threads)


def stream_cells(source: CellSource, record: Record, **how: Any) -> Cells:
    """`read_cells` for a caller that takes only `Cells.blocks`, which may then come from the files.

    That is so for large HDF5 or zarr stored by cell.
    """
    return read_cells(source, record, streamed=True, **how)


@reusable
def read_rna(
    source: CellSource,
    record: Record,
    *,
    obs: TableSource | None = None,
    layer: str | None = None,
    signed: bool = False,
    linear: bool = False,
    scale: str | None = None,
    streamed: bool = False,
) -> Cells:
    """Read expression, as `read_cells` does accessibility. `signed` admits negative values.

    With `linear` the values can be summed: they are counts, or their stated `scale` or recorded
    logarithm is undone. With `streamed` they may stay on disk, as for `stream_cells`.
    """
    source = per_sample(source)
    name = source_name(source)
    with ExitStack() as stack:
        stored = stack.enter_context(_opened(source, "genes", layer, record, linear and not scale))
        features = of_kind(stored.var, "genes", name)
        rows, cells = choose_cells(stored, source, obs, record)
        if streamed and _are_stores(source) and stored.is_worth_streaming:
            matrix = RowsOnDisk(stored, rows, features, name, signed)
            weakref.finalize(matrix, stack.pop_all().close)
        else:
            matrix = stored.load(rows, features, name, signed)
    if linear:
        matrix = linear_cells(matrix, scale, stored, name, record)
    genes = gene_table(stored.var[features])
    rna = _assay(matrix, genes, "linear" if linear else "unknown", name, stored)
    return replace(cells, assays={"rna": rna})


@reusable
def read_peak_set(source: CellSource, record: Record) -> Intervals:
    """A BED file's distinct intervals, or the peaks of a matrix, which is not loaded. Labelled."""
    name, is_file = source_name(source), is_path(source) or isinstance(source, dict)
    if is_annotated(source) or (is_file and is_matrix(source)):
        regions = merged_peaks(samples := samples_of(source), record)
    elif not isinstance(source, dict):
        regions = Intervals.of(read_intervals(source, record).frame().drop_duplicates())
    else:
        raise InputError("give one BED file with the peaks of all samples, or their matrices", name)
    if regions is not None:
        return locate_peaks(pd.DataFrame(index=pd.Index(regions.names)), name, record)[0]
    tables = [(source_name(s), read_features(s, "peaks", record)) for s in samples.values()]
    var = tables[0][1]
    rows = (
        shared_features(tables, "peaks", record)[0] if tables[1:] else of_kind(var, "peaks", name)
    )
    return locate_peaks(var.iloc[rows], name, record)[0]


def is_matrix(source: CellSource) -> bool:
    """Whether the source, or that of every sample, is a single-cell container and not a table."""
    return all(format_of(each) != "table" for each in samples_of(source).values())


def has_rna(source: CellSource) -> bool:
    """Whether a source of accessibility holds expression too, without loading its matrix."""

    def holds_genes(each: Any) -> bool:
        with opened_root(each) as root:
            if (modalities := part(root, "mod")) is not None:
                return find_modality(modalities, "genes") is not None
        return bool(typed_as(read_features(each, "genes", Record("has_rna")), "genes").any())

    return is_matrix(source) and all(map(holds_genes, samples_of(source).values()))


def _are_stores(source: CellSource) -> bool:
    return all(format_of(each) in STORES for each in samples_of(source).values())


@contextmanager
def _opened(
    source: CellSource, kind: str, layer: str | None, record: Record, counts: bool
) -> Iterator[StoredMatrix]:
    """With `counts`, these take the place of an X that is something else."""
    with ExitStack() as stack:
        parts = {}
        for sample, each in samples_of(source).items():
            stored = stack.enter_context(opened_matrix(each, kind, layer, record))
            if counts or stored.values is None:
                stored = prefer_counts(stored, kind, source_name(each), record)
            parts[sample] = source_name(each), stored
        if len(parts) > 1:
            yield StackedMatrix.of(parts, kind, record)
        else:
            yield parts[sample][1]


def _load_peaks(
    stored: StoredMatrix,
    rows: np.ndarray,
    cells: Cells,
    name: str,
    record: Record,
    streamed: bool,
    threads: int | None,
) -> Cells:
    features = of_kind(stored.var, "peaks", name)
    peaks, by_position = locate_peaks(stored.var[features], name, record)
    record.leave_out("features", int((~features).sum()), "not peaks", stored.var.index[~features])
    matrix = (
        RowsOnDisk(stored, rows, features, name)
        if streamed and stored.is_worth_streaming
        else stored.load(rows, features, name, signed=False, threads=threads)
    )
    atac = _assay(matrix, peaks, "unknown", name, stored)
    return replace(cells, assays={"atac": atac}, named_by_position=by_position)


def _assay(
    matrix: csr_array, features: Any, unless_counts: Scale, name: str, stored: StoredMatrix
) -> Assay:
    scale = "counts" if are_counts(telling_values(matrix)) else unless_counts
    return Assay(matrix, np.arange(matrix.shape[0]), features, scale, name, stored.layers)


def _require_closed_peaks(atac: Assay) -> None:
    """Open means non-zero, so a pseudocount or imputation leaves nothing to go by."""
    share = atac.matrix.nnz / max(math.prod(atac.matrix.shape), 1)
    is_full = share == 1 or (share > _MOST_OPEN and atac.scale != "counts")
    if is_full and min(atac.matrix.shape) > 1:
        raise InputError(
            f"{'' if share == 1 else 'nearly '}every peak is open in every cell; give raw counts, "
            f"without imputation or a pseudocount{or_layer(atac.layers)}",
            atac.source,
        )
