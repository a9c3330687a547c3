"""Peak-gene links from paired cells, each with its false discovery rate."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pyreg.command import Stage, stage
from pyreg.core.cluster import connect
from pyreg.core.errors import InputError, first_names, require
from pyreg.core.log import log
from pyreg.core.parallel import batches
from pyreg.core.record import Record, source_name
from pyreg.core.reuse import read_together
from pyreg.core.spill import BATCH_ROWS
from pyreg.core.thresholds import CONFIDENT_Q
from pyreg.io.cells.any_order import in_any_order
from pyreg.io.cells.pairing import read_paired_rna, with_rna
from pyreg.io.cells.read import cell_options, has_rna, stream_cells
from pyreg.io.reference.genes import read_genes
from pyreg.io.store.checkpoints import checkpoints
from pyreg.io.store.result import save_batches
from pyreg.links.fit.covariates import as_covariate
from pyreg.links.genes.pair_scores import MIN_CELLS_PER_TEST
from pyreg.links.genes.pair_tests import ACROSS, ACROSS_STATES, WITHIN, Tests, pair_tests
from pyreg.links.genes.paired import MIN_CELLS, PairedCells, Pairs, are_paired
from pyreg.model.cells import Cells
from pyreg.model.contigs import on_shared_contigs
from pyreg.options.link_genes import LinkGenes


@stage(LinkGenes)
def link_genes(options: LinkGenes, record: Record) -> Stage[pd.DataFrame]:
    """`peak gene group distance correlation q z` for every pair tested, by group and then by gene.

    `distance` is from the peak's centre to the gene's principal start. `correlation` is over the
    group's cells, with depth, covariates and cell states regressed out; in the rows of 'across
    groups' or 'across states' it is over those. `z` is the statistic behind `q`. Where peaks'
    names are not their positions, `chrom start end` follow.
    """
    genes, cells = read_genes(options.genes, record), _read_paired(options, record)
    source, annotation = source_name(options.cells), source_name(options.genes)
    on_shared_contigs("peaks", source, cells.peaks.chrom, annotation, genes.bodies.chrom, record)
    covariates = {n: as_covariate(cells.labels(n), n, record) for n in options.covariates or ()}
    paired = PairedCells.of(cells, options.groupby, covariates, record)
    require(paired.groups, f"no group has {MIN_CELLS} labelled cells with both ATAC and RNA counts")
    for name in paired.groups.keys() & {WITHIN, ACROSS, ACROSS_STATES}:
        raise InputError(f"the result has rows of its own called {name!r}; rename that group")
    pairs = Pairs.of(cells, genes, options.reach, record)
    require(
        len(pairs),
        f"no peak lies within {options.reach:,} bases of a gene of the RNA; give genes of the "
        "peaks' genome build, or raise `reach`",
    )
    yield list(paired.groups)

    matrices = [assay.matrix for assay in cells.assays.values()]
    made_from = matrices, paired.rna_rows, paired.groups, cells.obs.index, covariates
    places = pairs.peaks, pairs.genes.bodies, pairs.genes.tss, pairs.columns
    with (
        connect(options.scheduler) as client,
        checkpoints(options.output, made_from, places, record.parameters) as pieces,
    ):
        paired = replace(paired, cells=in_any_order(cells))
        tests = pair_tests(paired, pairs, options.states, options.threads, record, pieces, client)
        rows = _rows(tests, pairs, not cells.named_by_position, record)
        return save_batches(rows, record, options.output, options.collect)


def _read_paired(options: LinkGenes, record: Record) -> Cells:
    if options.rna is None and not has_rna(options.cells):
        cause = "holds no RNA; give that of the same cells as `rna`"
        raise InputError(cause, source_name(options.cells))
    readers: list[Any] = [
        partial(stream_cells, options.cells, **cell_options(options)),
        partial(read_paired_rna, options),
    ]
    cells, (rna, one_file) = read_together(readers, record, options.threads)
    name, atac_name = rna.assays["rna"].source, source_name(options.cells)
    # Labels that the RNA has too can show that cells of the same name are not the same.
    column = options.groupby
    columns = [column] if column and rna.find_column(column) is not None else []
    both = with_rna(cells, rna, columns, one_file=one_file, own_labels=False)
    if not are_paired(both):
        own, other = (", ".join(first_names(each.obs.index)) for each in (rna, cells))
        raise InputError(
            f"its cells ({own}) are not paired with those of {atac_name} ({other}). The tests "
            "need ATAC and RNA of the same cells, under the same barcodes and not row numbers. "
            "For separate experiments, use the command elements",
            name,
        )
    return both


def _rows(
    tests: Iterator[Tests], pairs: Pairs, with_places: bool, record: Record
) -> Iterator[pa.Table]:
    peaks, genes = (pa.array(n, pa.large_string()) for n in (pairs.peaks.names, pairs.genes.names))
    places = pa.Table.from_pandas(pairs.peaks.frame()) if with_places else pa.table({})
    distance, untested, confident = pairs.distances(pairs.order), 0, {}
    for group in tests:
        tested = np.flatnonzero(~np.isnan(group.z))
        untested += len(pairs) - len(tested)
        confident[group.group] = int((group.q <= CONFIDENT_Q).sum())
        for span in batches(max(len(tested), 1), BATCH_ROWS):
            pair = tested[span]
            peak = pairs.order[pairs.place[pair]]
            yield pa.table(
                {
                    "peak": peaks.take(peak),
                    "gene": genes.take(pairs.gene[pair]),
                    "group": pa.repeat(pa.scalar(group.group, pa.large_string()), len(pair)),
                    "distance": distance[pair],
                    "correlation": group.correlation[pair],
                    "q": group.q[pair],
                    "z": group.z[pair],
                    **{name: places[name].take(peak) for name in places.column_names},
                }
            )
    reason = f"the peak or the gene varies in fewer than {MIN_CELLS_PER_TEST} of the group's cells"
    record.leave_out("tests", untested, reason)
    record.checks["confident_pairs"] = confident
    counts = ", ".join(f"{name} {count:,}" for name, count in confident.items())
    log.info("Of %s pairs, these have q <= %s: %s", f"{len(pairs):,}", CONFIDENT_Q, counts)
