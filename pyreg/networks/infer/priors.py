"""Learning priors from a user's own panel of samples."""

import numpy as np
import pandas as pd

from pyreg.command import Stage, stage
from pyreg.core.errors import InputError
from pyreg.core.log import log
from pyreg.core.record import Record, source_name
from pyreg.io.reference.genes import read_genes
from pyreg.io.samples.priors import Priors
from pyreg.io.samples.sheet import read_sample_sheet
from pyreg.io.store.checkpoints import checkpoints
from pyreg.io.store.result import save
from pyreg.model.intervals import Intervals
from pyreg.networks.infer.panel import MIN_PANEL_SAMPLES, learn_priors
from pyreg.networks.infer.samples import (
    OpenPeaks,
    check_scheduler,
    highest_over,
    read_files,
    sheet_samples,
    with_openness,
)
from pyreg.options.networks import Priors as PriorsOptions

# Of the usually expressed genes; a table of coding genes alone has half of them or more.
_LEAST_SHARED_GENES = 1 / 3


@stage(PriorsOptions)
def priors(options: PriorsOptions, record: Record) -> Stage[Priors]:
    """The tables `expression`, `median_expression`, `median_openness` and `element_gene`, on the
    merged peaks of all samples. `network` and `elements` take them, or their folder, as `priors`.
    """
    check_scheduler(options.scheduler)
    sheet = read_sample_sheet(options.samples, record)
    if len(sheet) < MIN_PANEL_SAMPLES:
        cause = (
            f"too few samples to learn priors from: {len(sheet)}, where at least "
            f"{MIN_PANEL_SAMPLES} are needed. Networks can also be inferred without priors"
        )
        raise InputError(cause, source_name(options.samples))
    genes = read_genes(options.genes, record)
    panel = sheet_samples(sheet, genes, record, options.expression_scale)
    expression = pd.DataFrame({each.name: each.expression for each in panel})
    expression = _shared_genes(expression, source_name(options.samples), record)
    if expression.T.drop_duplicates().shape[0] == 1:
        cause = "all samples have the same expression, so there is nothing to learn from"
        raise InputError(cause, source_name(options.samples))
    yield

    calls, reads = [each.peaks for each in panel], [row.reads for row in sheet]
    merged = Intervals.concat(each.elements for each in calls).merged()
    on_merged = [OpenPeaks(merged, highest_over(merged, c.elements, c.openness)) for c in calls]
    threads, scheduler = options.threads, options.scheduler
    with checkpoints(options.output, merged, read_files(reads)) as pieces:
        measured = with_openness(on_merged, reads, record, threads, scheduler, pieces)
        openness = np.column_stack([peaks.openness for peaks in measured])
        learned = learn_priors(merged, openness, expression, genes, options.reach, threads)
        record.parameters["samples"] = [row.name for row in sheet]
        record.checks["openness"] = "reads" if any(reads) else "signal"
        save(learned, record, options.output)
    sizes = f"{len(merged):,} merged peaks, {len(expression):,} genes"
    log.info("Learned from %d samples: %s.", len(sheet), sizes)
    return learned


def _shared_genes(expression: pd.DataFrame, source: str, record: Record) -> pd.DataFrame:
    """The genes that every sample measured, from a table with NaN where a sample lacks one.

    A table without zeros lists only the genes that were seen, so the others are silent. One with
    zeros lists all that its annotation has, so the others are unmeasured.
    """
    absent = expression.isna()
    unmeasured = absent.loc[:, (expression == 0).any()].any(axis=1)
    usual = (expression > 0).mean(axis=1) >= 0.5
    least = _LEAST_SHARED_GENES * usual.sum()
    listed = (~absent[usual]).sum()
    if (shared := min(listed.min(), (usual & ~unmeasured).sum())) <= least:
        raise InputError(
            f"the expression tables share only {shared:,} of the {usual.sum():,} genes that most "
            f"samples express, and that of {listed.idxmin()!r} has the fewest. Quantify all "
            "samples on one annotation, or leave that one out",
            source,
        )
    lost, reason = expression.index[unmeasured], "not measured in every sample"
    remedy = "Quantify all samples on one annotation."
    record.leave_out("genes", len(lost), reason, lost, of=len(expression), remedy=remedy)
    expression = expression[~unmeasured].fillna(0.0)
    if unmeasured.any():
        # Genes that only some tables have took their share of those tables' million.
        expression *= expression.sum().median() / expression.sum()
    silent = int(absent[~unmeasured].any(axis=1).sum())
    record.checks["genes_absent_from_some_tables"] = silent
    if silent:
        log.info("%s genes count as 0 in tables that list only expressed genes.", f"{silent:,}")
    # The stored table's first column is called gene.
    return expression.rename(columns={"gene": "gene (sample)"})
