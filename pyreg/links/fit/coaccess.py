"""Co-accessibility links per group of cells, each with its false discovery rate."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from threadpoolctl import threadpool_limits

from pyreg.core.cluster import connect
from pyreg.core.errors import require
from pyreg.core.log import log
from pyreg.core.parallel import progress, resolve_threads
from pyreg.core.record import PathLike, Record
from pyreg.core.thresholds import LONGEST_FRAGMENT
from pyreg.io.cells.read import CellSource, read_cells, require_counts
from pyreg.io.store.checkpoints import Checkpoints, checkpoints
from pyreg.io.store.result import save
from pyreg.io.store.table_files import check_output, table_writer
from pyreg.io.tables import TableSource
from pyreg.links.fit.calibration import calibrate, omegas
from pyreg.links.fit.genome_fit import fit_genome
from pyreg.links.fit.groups import Group
from pyreg.links.fit.link_table import LinkTable
from pyreg.links.fit.metacells import find_bags, supplied_bags
from pyreg.links.fit.model import Model, unpenalised_model
from pyreg.links.fit.preparation import make_groups, stored_embedding, tsne_embedding, with_states
from pyreg.links.fit.presets import METACELL_SIZE, Preset, find_preset
from pyreg.links.fit.selection import choose_study
from pyreg.links.fit.windows import check_window


def coaccess(
    cells: CellSource,
    *,
    groupby: str | None = None,
    obs: TableSource | None = None,
    peaks: TableSource | None = None,
    layer: str | None = None,
    covariates: str | Sequence[str] | None = None,
    preset: str | None = None,
    metacells: TableSource | None = None,
    embedding: TableSource | None = None,
    l1: float | None = None,
    l2: float | None = None,
    window: int = 500_000,
    step: int | None = None,
    exponent: float = 0.75,
    states: int = 12,
    output: PathLike | None = None,
    collect: bool = True,
    scheduler: Any = None,
    threads: int | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Find peaks that open together in the same cells, for all groups in one joint fit.

    Args:
        cells: An AnnData or MuData, which is left unchanged, or the path of an h5ad, h5mu, 10x h5,
            mtx folder, table of `peak cell count` triplets, or fragments file.
        groupby: The column of cell types or tissues. Without it, all cells are the group `all`.
        obs: A table of barcodes and their labels. Only the cells in it are used.
        peaks: The peaks to count a fragments file in.
        layer: The layer to use in place of `X`.
        covariates: Columns such as donor or batch, whose effects are not to count as links.
        preset: `jrim` or `cicero`, for those methods as published. They fit metacells, where the
            default fits single cells. The q columns always come from single cells.
        metacells: For a preset, a table of `cell metacell` to use as the bags.
        embedding: For a preset, where to find neighbours: a key of `obsm`, or a table of barcodes
            and coordinates. By default `X_tsne` or `X_umap` if present, else a t-SNE per group.
        l1: The distance penalty λ1. By default it is calibrated.
        l2: The group penalty λ2. A joint fit of several groups takes both penalties or neither.
        window: The length of a window in bases, and so the longest link.
        step: The distance between windows; half a window by default.
        exponent: How fast the penalty grows with distance.
        states: The most genome-wide cell states to regress out in each group.
        output: A table to write. An interrupted run resumes if called again with the same one.
        collect: Whether to return the rows. If false they only go to `output`, batch by batch.
        scheduler: A Dask scheduler's address, or a `dask.distributed.Client`, to fit windows on.
        threads: Threads to use; by default all allowed cores. The result does not depend on it.
        seed: Seeds the choice of calibration windows, decoys and metacells.

    Returns:
        A row per pair and group with a non-zero score, in genomic order, `peak1` on the left.
        `score` is the partial correlation; with `cicero` it is the fitted correlation, missing
        where windows disagree in sign. The false discovery rates are `q` for a link in this
        group, `q_any` for one in any group, and `q_diff` for a difference between groups. They
        are 1 for peaks that overlap and, unless `cells` is a fragments file, for peaks under 2 kb
        apart, which one fragment could join. Where peaks' names are not their positions,
        `chrom1 start1 end1 chrom2 start2 end2` follow.
        `attrs["pyreg"]` holds the record of the run.
    """
    method = find_preset(preset or "default")
    window, states, seed = _whole("window", window), _whole("states", states), _whole("seed", seed)
    step = window // 2 if step is None else _whole("step", step)
    columns = [covariates] if isinstance(covariates, str) else list(covariates or ())
    _check_options(method, metacells, embedding, l1, l2, exponent, states, seed)
    check_window(window, step)
    require(collect or output is not None, "collect=False needs an output to write the links to")
    threads = resolve_threads(None if threads is None else _whole("threads", threads))
    record = Record(
        "coaccess",
        inputs={"cells": cells, "obs": obs, "peaks": peaks, "metacells": metacells},
        parameters={
            "groupby": groupby,
            "layer": layer,
            "covariates": columns,
            "preset": preset or "default",
            "l1": l1,
            "l2": l2,
            "window": window,
            "step": step,
            "exponent": exponent,
            "states": states,
            "seed": seed,
        },
    )
    check_output(output, record)

    with threadpool_limits(1), ExitStack() as stack:
        client = stack.enter_context(connect(scheduler))
        with _stage("reading"):
            data = read_cells(cells, record, obs=obs, peaks=peaks, layer=layer)
            if method.most_shared_cells is not None and not method.logarithm:
                require_counts(data, cells)  # the others ask only whether a value is above zero
            study = choose_study(
                data,
                groupby,
                columns,
                window,
                step,
                record,
                counted_once=peaks is not None,
                keep_copies=method.most_shared_cells is not None,
            )
            _check_penalties(method, l1, l2, len(study.rows))
            bags = points = None
            if metacells is not None:
                bags = supplied_bags(metacells, data.obs.index, study.rows, record)
            elif method.most_shared_cells is not None:
                points = stored_embedding(data, embedding, record)
            made_from = (data.matrix, study, bags, points, record.parameters)
            pieces = stack.enter_context(checkpoints(output, *made_from))
        if bags is None and method.most_shared_cells is not None:
            with _stage("metacells"):
                if points is None:
                    points = tsne_embedding(data.matrix, study, pieces, seed, threads)
                bags = find_bags(
                    data.matrix,
                    study.rows,
                    record,
                    size=METACELL_SIZE,
                    most_shared=method.most_shared_cells,
                    embedding=points,
                    seed=seed,
                    threads=threads,
                )
        with _stage("sorting"):
            groups = make_groups(data.matrix, study, method, bags, threads)
            with_coordinates = not data.named_by_position
            del data, made_from  # half of the memory
        with _stage("cell states"):
            groups = with_states(groups, study.sites, window, states, seed, threads)
        with _stage("calibration"):
            model = unpenalised_model(groups, method, window, exponent, threads)
            if l1 is None:
                model = calibrate(groups, study.sites, study.windows, model, seed, threads)
            else:
                model = replace(model, l1=np.full(len(groups), float(l1)), l2=l2 or 0.0)
        with _stage("windows and decoys"):
            numbers, decoy_pool = fit_genome(study, groups, model, pieces, seed, client, threads)
        with _stage("q-values and writing"):
            _describe(record, model, l1 is None, groups, len(study.windows))
            finished = (pieces[number] for number in numbers)
            table = LinkTable(finished, decoy_pool, groups, study.peaks, with_coordinates, record)
            del groups
            _explain_unresolved(record.checks["unresolved_pairs"], counted_once=peaks is not None)
            return _deliver(table, pieces, numbers, record, output, collect)


def _whole(name: str, value: float) -> int:
    """In Python, 5e5 is a float."""
    whole = isinstance(value, Real) and value % 1 == 0
    require(whole, f"{name} must be a whole number, not {value!r}")
    return int(value)


def _check_options(
    method: Preset,
    metacells: TableSource | None,
    embedding: TableSource | None,
    l1: float | None,
    l2: float | None,
    exponent: float,
    states: int,
    seed: int,
) -> None:
    require(
        method.most_shared_cells is not None or (metacells is None and embedding is None),
        "metacells and an embedding are for the presets jrim and cicero; the default fits cells",
    )
    require(metacells is None or embedding is None, "give metacells or an embedding, not both")
    for name, value in {"l1": l1, "l2": l2, "states": states, "seed": seed}.items():
        require(value is None or 0 <= value < math.inf, f"{name} must be 0 or more, not {value}")
    require(0 < exponent < math.inf, f"the exponent must be above 0, not {exponent}")
    require(method.joint or not l2, "the cicero preset fits each group alone, and so has no l2")
    require(l1 is not None or l2 is None, "l2 needs l1; give neither to have them calibrated")


def _check_penalties(method: Preset, l1: float | None, l2: float | None, groups: int) -> None:
    require(
        l1 is None or l2 is not None or groups == 1 or not method.joint,
        "with several groups, l1 needs l2 (0 fits each alone); give neither to calibrate both",
    )


@contextmanager
def _stage(name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    log.debug("Stage %s: %.2f s", name, time.perf_counter() - start)


def _describe(
    record: Record,
    model: Model,
    calibrated: bool,
    groups: list[Group],
    windows: int,
) -> None:
    names = [group.name for group in groups]
    alike = len(set(model.l1)) == 1
    record.parameters["l1"] = model.l1[0] if alike else dict(zip(names, model.l1, strict=True))
    record.parameters |= {"l2": model.l2, "calibrated": calibrated}
    if model.preset.joint:
        record.parameters["omega1"], record.parameters["omega2"] = omegas(model.l1[0], model.l2)
    record.checks |= {
        "windows_converged": windows,
        "cells_per_group": {group.name: group.cells for group in groups},
        "cell_states": {group.name: group.states for group in groups},
    }


def _explain_unresolved(pairs: int, counted_once: bool) -> None:
    if pairs and not counted_once:
        log.info(
            "%s pairs cannot pass as links: a matrix may count one fragment in two peaks under "
            "%s bases apart. To test such pairs, give the fragments file",
            f"{pairs:,}",
            f"{LONGEST_FRAGMENT:,}",
        )


def _deliver(
    table: LinkTable,
    pieces: Checkpoints,
    numbers: range,
    record: Record,
    output: PathLike | None,
    collect: bool,
) -> pd.DataFrame:
    kept = []
    with ExitStack() as stack:
        write = None if output is None else stack.enter_context(table_writer(output, record))
        bar = stack.enter_context(progress("Writing", len(numbers)))
        for number in numbers:
            rows = table.rows(pieces[number])
            if write is not None:
                write(rows)
            kept.append(rows if collect else rows.schema.empty_table())
            bar.update()
        table.summarise()
    return save(pa.concat_tables(kept).to_pandas(), record, None)
