"""Element-gene weights alone, without a genome or motifs."""

import numpy as np
import pandas as pd

from pyreg.command import command
from pyreg.core.errors import InputError
from pyreg.core.log import log
from pyreg.core.record import Record, source_name
from pyreg.io.reference.genes import read_genes
from pyreg.io.samples.peaks import read_peak_calls
from pyreg.io.samples.priors import read_priors
from pyreg.io.store.result import save
from pyreg.networks.infer.link_evidence import link_evidence
from pyreg.networks.infer.samples import OpenPeaks, on_gene_contigs, with_openness
from pyreg.networks.infer.weights import weight_model
from pyreg.options.networks import Elements


@command(Elements)
def elements(options: Elements, record: Record) -> pd.DataFrame:
    """`chrom start end gene weight distance openness`. The weight is RE * I of the paper's eq. 1,
    and sums to 1 over a gene's elements unless I comes from a published table.
    """
    known, genes = read_priors(options.priors, record), read_genes(options.genes, record)
    known.require_openness(has_reads=options.reads is not None)
    peaks = OpenPeaks(*read_peak_calls(options.peaks, record))
    placed = on_gene_contigs(genes, source_name(options.peaks), peaks.elements, record)
    model = weight_model(genes, known, [peaks.elements], options.reach, options.competition, record)
    (linked,) = link_evidence(options.links, [None], genes, record, options.group)
    (peaks,) = with_openness([peaks], [options.reads], record, options.threads)
    weights = model.weights(peaks, linked)
    if not weights.nnz:
        raise InputError("no open peak is within reach of a gene; are they of one genome build?")

    closed = peaks.openness == 0
    unused = np.bincount(weights.indices, minlength=len(closed)) == 0
    alone = genes.names[np.diff(weights.indptr) == 0]
    record.leave_out("peaks", int((closed & placed).sum()), "no signal or reads")
    record.leave_out("peaks", int((unused & ~closed & placed).sum()), "no gene to weigh them for")
    record.leave_out("genes", len(alone), "no open element", alone)
    table = save(model.table(weights, peaks), record, options.output)
    log.info("Weighed %s pairs for %s genes.", f"{len(table):,}", f"{len(genes) - len(alone):,}")
    return table
