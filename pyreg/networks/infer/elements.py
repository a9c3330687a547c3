"""Element-gene weights alone, without a genome or motifs."""

import numpy as np
import pandas as pd

from pyreg.core.errors import InputError
from pyreg.core.log import log
from pyreg.core.record import PathLike, Record, source_name
from pyreg.io.reference.genes import read_genes
from pyreg.io.samples.peaks import read_peaks
from pyreg.io.samples.priors import PriorsSource, read_priors
from pyreg.io.store.result import save
from pyreg.io.store.table_files import check_output
from pyreg.io.tables import TableSource
from pyreg.networks.infer.contacts import REACH
from pyreg.networks.infer.link_evidence import link_evidence
from pyreg.networks.infer.samples import on_gene_contigs, with_openness
from pyreg.networks.infer.weights import weight_model


def elements(
    peaks: TableSource,
    genes: TableSource,
    *,
    reads: PathLike | None = None,
    priors: PriorsSource | None = None,
    links: TableSource | None = None,
    group: str | None = None,
    reach: int = REACH,
    competition: bool = True,
    output: PathLike | None = None,
    threads: int | None = None,
) -> pd.DataFrame:
    """Weigh how much each open element matters to each nearby gene.

    Args:
        peaks: BED, narrowPeak or bedGraph.
        genes: GTF, GFF3 or stranded BED.
        reads: BAM, CRAM or fragments to measure openness from; else the peaks' signal is used.
        priors: The result of `priors`, PECA's published priors, or a list of these.
        links: Co-accessibility links, as further evidence.
        group: Whose links to use, where `links` has several groups.
        reach: How far from a TSS an element may lie, in bases.
        competition: Whether the open promoters around an element compete for it.
        output: A table to write.
        threads: Threads to use; by default the allowed cores.

    Returns:
        `chrom start end gene weight distance openness`. The weight is RE * I of the paper's
        eq. 1, and sums to 1 over a gene's elements unless I comes from a published table.
    """
    record = Record(
        "elements",
        {"peaks": peaks, "genes": genes, "reads": reads, "links": links},
        {"group": group, "reach": reach, "competition": competition},
    )
    known = read_priors(priors, record)
    check_output(output, record)
    annotation, calls = read_genes(genes, record).table, read_peaks(peaks, record)
    placed = on_gene_contigs(annotation, source_name(peaks), calls, record)
    model = weight_model(annotation, known, calls["chrom"], reach, competition, record)
    (linked,) = link_evidence(links, [None], annotation, record, group)
    (regions,) = with_openness([calls], [reads], record, threads)
    weights = model.weights(regions, linked)
    if not weights.nnz:
        raise InputError("no open peak is within reach of a gene; are they of one genome build?")

    closed = (regions["openness"] == 0).to_numpy()
    unused = np.bincount(weights.indices, minlength=len(regions)) == 0
    alone = annotation["gene"][np.diff(weights.indptr) == 0]
    record.leave_out("peaks", int((closed & placed).sum()), "no signal or reads")
    record.leave_out("peaks", int((unused & ~closed & placed).sum()), "no gene to weigh them for")
    record.leave_out("genes", len(alone), "no open element", alone)
    table = save(model.table(weights, regions), record, output)
    log.info(
        "Weighed %s pairs for %s genes.", f"{len(table):,}", f"{len(annotation) - len(alone):,}"
    )
    return table
