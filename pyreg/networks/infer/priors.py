"""Learning priors from a user's own panel of samples."""

import numpy as np
import pandas as pd

from pyreg.core.errors import InputError
from pyreg.core.log import log
from pyreg.core.record import PathLike, Record, source_name
from pyreg.io.reference.genes import read_genes
from pyreg.io.samples.peaks import read_peaks
from pyreg.io.samples.priors import Priors
from pyreg.io.samples.scales import check_scale
from pyreg.io.samples.sheet import read_sample_sheet
from pyreg.io.store.result import save
from pyreg.io.store.table_files import check_output
from pyreg.io.tables import TableSource
from pyreg.model.intervals import Intervals
from pyreg.networks.infer.contacts import REACH
from pyreg.networks.infer.panel import MIN_PANEL_SAMPLES, learn_priors
from pyreg.networks.infer.samples import (
    check_scheduler,
    on_gene_contigs,
    sheet_expression,
    with_openness,
)
from pyreg.networks.infer.weights import check_reach


def priors(
    samples: TableSource,
    genes: TableSource,
    *,
    expression_scale: str | None = None,
    reach: int = REACH,
    output: PathLike | None = None,
    threads: int | None = None,
    scheduler: object = None,
) -> Priors:
    """Learn TF-gene correlations, element-gene evidence and medians from a panel.

    Args:
        samples: A sample sheet (`sample peaks expression`, optionally `reads`) of at least five
            samples; the more they differ, the better.
        genes: GTF, GFF3 or stranded BED.
        expression_scale: `"linear"`, or `"log"`, `"log2"` or `"log10"` of 1 + x, for expression
            that is not counts, TPM or FPKM. A sheet's column `scale` overrides it.
        reach: How far from a TSS an element may lie, in bases.
        output: A folder to write, which `network` and `elements` take as `priors`.
        threads: Threads to use; by default the allowed cores.
        scheduler: A Dask scheduler's address or a Client, to go through the reads there.

    Returns:
        The tables `expression`, `median_expression`, `median_openness` and `element_gene`, on
        the merged peaks of all samples.
    """
    record = Record(
        "priors",
        {"samples": samples, "genes": genes},
        {"reach": reach, "expression_scale": expression_scale},
    )
    check_scale(expression_scale)
    check_reach(reach)
    check_scheduler(scheduler)
    sheet = read_sample_sheet(samples, record)
    check_output(output, record, folder=True)
    if len(sheet) < MIN_PANEL_SAMPLES:
        cause = (
            f"too few samples to learn priors from: {len(sheet)}, where at least "
            f"{MIN_PANEL_SAMPLES} are needed. `pyreg network` also runs without priors"
        )
        raise InputError(cause, source_name(samples))
    annotation = read_genes(genes, record).table
    levels = sheet_expression(sheet, annotation, record, expression_scale)
    expression = _all_genes(pd.DataFrame(levels), record)
    if expression.T.drop_duplicates().shape[0] == 1:
        cause = "all samples have the same expression, so there is nothing to learn from"
        raise InputError(cause, source_name(samples))
    calls = [read_peaks(row.peaks, record) for row in sheet]
    for row, peaks in zip(sheet, calls, strict=True):
        on_gene_contigs(annotation, row.peaks, peaks, record)

    merged = Intervals.of(pd.concat(calls, ignore_index=True)).merged().frame()
    on_merged = [merged.assign(signal=_highest_signal(merged, peaks)) for peaks in calls]
    measured = with_openness(on_merged, [row.reads for row in sheet], record, threads, scheduler)
    openness = np.column_stack([peaks["openness"] for peaks in measured])
    learned = learn_priors(merged, openness, expression, annotation, reach, threads)
    record.parameters["samples"] = [row.name for row in sheet]
    save(learned, record, output)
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


def _highest_signal(merged: pd.DataFrame, peaks: pd.DataFrame) -> np.ndarray:
    region, peak = Intervals.of(merged).overlap_pairs(peaks)
    signal = np.zeros(len(merged))
    np.maximum.at(signal, region, peaks["signal"].to_numpy()[peak])
    return signal
