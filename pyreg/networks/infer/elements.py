"""Which elements regulate which genes, without a genome or motifs."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from pyreg.command import Stage, stage
from pyreg.core.errors import require
from pyreg.core.log import log
from pyreg.core.record import Record, source_name
from pyreg.core.thresholds import LIKELY
from pyreg.io.reference.genes import read_genes
from pyreg.io.samples.peaks import read_peak_calls
from pyreg.io.samples.priors import read_priors
from pyreg.io.store.result import save_batches
from pyreg.model.cells import Cells
from pyreg.model.genes import Genes
from pyreg.model.pair_values import PairValues
from pyreg.networks.infer.cell_evidence import peak_gene_evidence
from pyreg.networks.infer.link_evidence import link_evidence
from pyreg.networks.infer.openness import check_reads
from pyreg.networks.infer.pseudobulk import ALL, bulk_expression, pseudobulk
from pyreg.networks.infer.samples import OpenPeaks, Sample, on_gene_contigs, with_openness
from pyreg.networks.infer.weights import WeightModel, weight_model
from pyreg.options.networks import Elements


@stage(Elements)
def elements(options: Elements, record: Record) -> Stage[pd.DataFrame]:
    """`chrom start end gene weight distance openness probability`, and for cells `group`.

    `probability` is the chance that silencing the element lowers the gene's expression. `weight`
    is RE * I of the paper's eq. 1, and sums to 1 over a gene's elements unless I comes from a
    published table.
    """
    genes = read_genes(options.genes, record)
    samples, cells = _samples(options, genes, record)
    places = samples[0].peaks.elements
    name = source_name(options.peaks if options.cells is None else options.cells)
    placed = on_gene_contigs(genes, name, places, record)
    if options.reads is not None:
        check_reads(options.reads, places)
    yield

    known = read_priors(options.priors, record)
    if options.cells is None:
        known.require_openness(has_reads=options.reads is not None)
    model = weight_model(genes, known, [places], options.reach, options.competition, record)
    groups = [sample.group if options.groupby else None for sample in samples]
    linked = link_evidence(options.links, groups, genes, record, options.group)
    tested = peak_gene_evidence(cells, genes, options, record)
    del cells

    def tables() -> Iterator[pa.Table]:
        for sample, links in zip(samples, linked, strict=True):
            yield from _pairs(sample, links, tested, model, placed, options, record)

    return save_batches(tables(), record, options.output, options.collect)


def _samples(options: Elements, genes: Genes, record: Record) -> tuple[list[Sample], Cells | None]:
    """They share their elements. Expression is empty where there is none."""
    if options.cells is not None:
        samples, _, cells = pseudobulk(options, genes, record)
        return samples, cells
    peaks, expression = OpenPeaks(*read_peak_calls(options.peaks, record)), pd.Series(dtype=float)
    if options.expression is not None:
        expression = bulk_expression(options, [ALL], genes, record)[ALL]
    return [Sample("", None, peaks, expression)], None


def _pairs(
    sample: Sample,
    links: PairValues | None,
    tested: PairValues | None,
    model: WeightModel,
    placed: np.ndarray,
    options: Elements,
    record: Record,
) -> Iterator[pa.Table]:
    (peaks,) = with_openness([sample.peaks], [options.reads], record, options.threads)
    weights = model.weights(peaks, links)
    require(weights.nnz, "no open peak is within reach of a gene; are they of one genome build?")
    chance = model.probabilities(peaks, links, sample.expression, tested, weights).data

    group = str(sample.group) if options.groupby else ""
    where, leave_out = group and f" in {group}", partial(record.leave_out, group=group)
    closed = peaks.openness == 0
    unused = np.bincount(weights.indices, minlength=len(closed)) == 0
    alone = model.genes.names[np.diff(weights.indptr) == 0]
    kept = chance >= options.min_probability
    leave_out("peaks", int((closed & placed).sum()), "no signal or reads")
    leave_out("peaks", int((unused & ~closed & placed).sum()), "no gene to weigh them for")
    leave_out("genes", len(alone), "no open element", alone)
    leave_out("pairs", int((~kept).sum()), "below `min_probability`")
    counts = f"{weights.nnz:,}", where, f"{(chance >= LIKELY).sum():,}", LIKELY
    log.info("Of %s pairs%s, %s have a probability of at least %g.", *counts)

    for table in model.tables(weights, chance, peaks):
        if options.cells is not None:
            table = table.append_column("group", pa.repeat(sample.group, len(table)))
        yield table.filter(table["probability"].to_numpy() >= options.min_probability)
