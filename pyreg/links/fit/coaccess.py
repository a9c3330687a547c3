"""Co-accessibility links per group of cells, each with its false discovery rate."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import pandas as pd

from pyreg.command import Stage, stage
from pyreg.core.cluster import connect
from pyreg.core.errors import require
from pyreg.core.log import log
from pyreg.core.parallel import one_thread
from pyreg.core.record import Record
from pyreg.io.cells.any_order import in_any_order
from pyreg.io.cells.read import cell_options, read_cells, stream_cells
from pyreg.io.store.checkpoints import Piece, checkpoints
from pyreg.io.store.result import save_batches
from pyreg.links.fit.calibration import calibrate, omegas
from pyreg.links.fit.embedding import check_embedding, stored_embedding, tsne_embedding
from pyreg.links.fit.genome_fit import fit_genome
from pyreg.links.fit.groups import Group, make_groups
from pyreg.links.fit.link_table import LinkTable
from pyreg.links.fit.metacells import find_metacells, supplied_metacells
from pyreg.links.fit.model import Model, make_model, variance_scale
from pyreg.links.fit.presets import PRESETS
from pyreg.links.fit.selection import FitPlan, plan_fit
from pyreg.links.fit.states import with_states
from pyreg.links.fit.windows import places_of
from pyreg.options.links import Coaccess


@stage(Coaccess)
def coaccess(options: Coaccess, record: Record) -> Stage[pd.DataFrame]:
    """A row per pair and group with a non-zero score, in genomic order, `peak1` on the left.

    `score` is the partial correlation; with `cicero` it is the fitted correlation, missing
    where windows disagree in sign; with `score="states"` it is the correlation through cell
    states, which has no q. The false discovery rates are `q` for a link in this
    group, `q_any` for one in any group, and `q_diff` for a difference between groups. They
    are 1 for peaks that overlap and, unless `cells` is a fragments file, for peaks under 2 kb
    apart, which one fragment could join. Where peaks' names are not their positions,
    `chrom1 start1 end1 chrom2 start2 end2` follow. `attrs["pyreg"]` holds the record of the run.
    """
    name, covariates = options.preset or "default", options.covariates or []
    preset = PRESETS[name]
    record.parameters |= {"preset": name, "step": options.stride, "covariates": covariates}
    with _timed("reading"):
        if preset.sums_counts:
            cells = read_cells(options.cells, record, **cell_options(options))
            cells.require_counts()
        else:
            cells = in_any_order(stream_cells(options.cells, record, **cell_options(options)))
        plan = plan_fit(cells, options, preset, record)
        require(
            options.l1 is None or options.l2 is not None or len(plan.rows) == 1 or not preset.joint,
            "with several groups, `l1` needs `l2` (0 fits each alone); "
            "give neither to calibrate both",
        )
        metacells = points = None
        if options.metacells is not None:
            metacells = supplied_metacells(options.metacells, cells.obs, plan.rows, record)
        elif preset.on_metacells:
            points = stored_embedding(cells, options.embedding, record)
            check_embedding(points, plan.rows)
    yield plan.order

    with one_thread(), connect(options.scheduler) as client, ExitStack() as stack:
        with _timed("checkpoints"):
            made_from = (cells.matrix, plan, options.peaks is None, metacells, points)
            pieces = stack.enter_context(checkpoints(options.output, *made_from, record.parameters))
        if metacells is None and (most_shared := preset.most_shared_cells) is not None:
            with _timed("metacells"):
                if points is None:
                    points = tsne_embedding(cells, plan.rows, pieces, options)
                metacells = find_metacells(points, plan.rows, most_shared, pieces, options, record)
        with _timed("sorting"):
            groups = make_groups(cells, plan, preset, metacells, options.threads)
            places, with_coordinates = places_of(plan.peaks), not cells.named_by_position
            del cells, made_from  # most of the memory, or of the temporary files
        with _timed("cell states"):
            groups = with_states(groups, places, pieces, options)
            if options.score == "states":
                _require_states(groups, record)
        with _timed("calibration"):
            calibrated = options.l1 is None and options.score != "states"
            if "penalties" not in pieces:
                model = make_model(groups, preset, variance_scale(groups, preset, options), options)
                if calibrated:
                    model = calibrate(groups, places, plan.windows, model, options)
                pieces["penalties"] = {"scale": model.scale, "l1": model.l1, "l2": model.l2}
            kept = pieces["penalties"]
            model = make_model(groups, preset, float(kept["scale"]), options)
            model = replace(model, l1=kept["l1"], l2=float(kept["l2"]))
        with _timed("windows and decoys"):
            numbers, pool = fit_genome(plan, places, groups, model, pieces, client, options)
        with _timed("q-values and writing"):
            _describe(record, model, calibrated, groups, plan)

            def finished() -> Iterator[Piece]:
                return (pieces[number] for number in numbers)

            decoys = None if model.through_states else pool
            table = LinkTable(finished, decoys, groups, plan, with_coordinates, record)
            del groups
            unresolved = record.checks["unresolved_pairs"]
            if model.least_gap and unresolved and not model.through_states:
                log.info(
                    f"{unresolved:,} pairs cannot pass as links: a matrix may count one fragment "
                    f"in two peaks under {model.least_gap:,} bases apart. To test such pairs, "
                    "give the fragments file"
                )
            rows = table.batches(len(numbers), options.threads)
            return save_batches(rows, record, options.output, options.collect)


@contextmanager
def _timed(name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    log.debug("Stage %s: %.2f s", name, time.perf_counter() - start)


def _require_states(groups: list[Group], record: Record) -> None:
    without = [group.name for group in groups if not group.states]
    require(
        len(without) < len(groups),
        "no cell state stands out from the noise, so `score` cannot be states; give peaks from "
        "all over the genome, and leave out `groupby` so that cell types count as states",
    )
    record.leave_out("groups", len(without), "no cell state stands out from the noise", without)


def _describe(
    record: Record, model: Model, calibrated: bool, groups: list[Group], plan: FitPlan
) -> None:
    names = [group.name for group in groups]
    alike = len(set(model.l1)) == 1
    l1 = model.l1[0] if alike else dict(zip(names, model.l1, strict=True))
    record.parameters |= {"l1": l1, "l2": model.l2, "calibrated": calibrated}
    if model.preset.joint:
        record.parameters["omega1"], record.parameters["omega2"] = omegas(model.l1[0], model.l2)
    groups = [groups[names.index(name)] for name in plan.order]
    record.checks |= {
        "windows_converged": len(plan.windows),
        "cells_per_group": {group.name: group.cells for group in groups},
        "cell_states": {group.name: group.states for group in groups},
    }
