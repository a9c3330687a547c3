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
from pyreg.io.store.result import save
from pyreg.model.intervals import Intervals
from pyreg.networks.infer.panel import MIN_PANEL_SAMPLES, learn_priors
from pyreg.networks.infer.samples import (
    OpenPeaks,
    check_scheduler,
    highest_over,
    sheet_samples,
    with_openness,
)
from pyreg.options.networks import Priors as PriorsOptions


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
    expression = _all_genes(pd.DataFrame({each.name: each.expression for each in panel}), record)
    if expression.T.drop_duplicates().shape[0] == 1:
        cause = "all samples have the same expression, so there is nothing to learn from"
        raise InputError(cause, source_name(options.samples))
    yield

    calls, reads = [each.peaks for each in panel], [row.reads for row in sheet]
    merged = Intervals.concat(each.elements for each in calls).merged()
    on_merged = [OpenPeaks(merged, highest_over(merged, c.elements, c.openness)) for c in calls]
    measured = with_openness(on_merged, reads, record, options.threads, options.scheduler)
    openness = np.column_stack([peaks.openness for peaks in measured])
    learned = learn_priors(merged, openness, expression, genes, options.reach, options.threads)
    record.parameters["samples"] = [row.name for row in sheet]
    save(learned, record, options.output)
    log.info(
        "Learned from %d samples: %s merged peaks, %s genes.",
        *(len(sheet), f"{len(merged):,}", f"{len(expression):,}"),
    )
    return learned


def _all_genes(expression: pd.DataFrame, record: Record) -> pd.DataFrame:
    """Some tools list only the genes that they saw, so an absent gene counts as silent."""
    partial = expression.index[expression.isna().any(axis=1)]
    record.checks["genes_absent_from_some_tables"] = len(partial)
    if len(partial):
        log.warning("%s genes are absent from some tables and count as 0 there.", len(partial))
    # The stored table's first column is called gene.
    return expression.fillna(0.0).rename(columns={"gene": "gene (sample)"})
