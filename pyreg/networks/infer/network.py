"""TF-element-gene networks (PECA2) of bulk samples or of groups of single cells."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from pyreg.core.cluster import cluster_map
from pyreg.core.errors import no_match, require
from pyreg.core.log import log
from pyreg.core.parallel import resolve_threads
from pyreg.core.record import PathLike, Record, source_name
from pyreg.io.reference.genes import read_genes
from pyreg.io.reference.genome import Genome, GenomeSource, open_genome
from pyreg.io.reference.known import read_pairs
from pyreg.io.reference.motifs import MotifSource, load_motifs
from pyreg.io.samples.expression import ExpressionSource
from pyreg.io.samples.peaks import read_peaks
from pyreg.io.samples.priors import PriorsSource, read_priors
from pyreg.io.samples.scales import check_scale
from pyreg.io.samples.sheet import read_sample_sheet
from pyreg.io.store.table_files import check_output
from pyreg.io.tables import TableSource
from pyreg.motifs.scoring import P_VALUE, prepare
from pyreg.motifs.tfs import motif_tf_pairs
from pyreg.networks.infer.binding import BINDING_FORMS, BindingModel
from pyreg.networks.infer.contacts import REACH
from pyreg.networks.infer.inference import Inference
from pyreg.networks.infer.link_evidence import link_evidence
from pyreg.networks.infer.panel import check_panel_genes, panel_priors
from pyreg.networks.infer.pseudobulk import MIN_CELLS, CellInput, pseudobulk
from pyreg.networks.infer.results import Networks, check_files, gather
from pyreg.networks.infer.samples import (
    Sample,
    check_scheduler,
    on_gene_contigs,
    sheet_expression,
    with_openness,
)
from pyreg.networks.infer.weights import check_reach, weight_model


def network(
    samples: TableSource | None = None,
    *,
    genome: GenomeSource,
    genes: TableSource,
    motifs: MotifSource,
    motif_tfs: TableSource | None = None,
    priors: PriorsSource | None = None,
    links: TableSource | None = None,
    group: str | None = None,
    cells: Any = None,
    groupby: str | None = None,
    donor: str | None = None,
    obs: TableSource | None = None,
    peaks: TableSource | None = None,
    layer: str | None = None,
    rna: Any = None,
    rna_layer: str | None = None,
    expression: ExpressionSource | None = None,
    expression_scale: str | None = None,
    columns: Mapping[str, Sequence[str]] | None = None,
    min_cells: int = MIN_CELLS,
    top: float = 0.1,
    controls: TableSource | None = None,
    binding: Literal["log", "sum"] = "log",
    p_value: float = P_VALUE,
    reach: int = REACH,
    competition: bool = True,
    output: PathLike | None = None,
    threads: int | None = None,
    seed: int = 0,
    scheduler: Any = None,
) -> Networks:
    """Infer which TFs regulate which genes, through which elements, in each sample.

    Args:
        samples: A sheet of `sample peaks expression`, and optionally `reads`, `group`,
            `columns` and `scale`. Give this or `cells`.
        genome: A FASTA file. Peaks on contigs that it lacks are left out.
        genes: GTF, GFF3 or stranded BED.
        motifs: A HOMER, JASPAR or MEME file, `"jaspar"`, or the result of `read_motifs`.
        motif_tfs: A motif and a TF per row; by default TFs are read from the motifs' names.
        priors: The result of `priors`, PECA's published priors, or a list of these. For single
            cells they are by default learned from the groups.
        links: Co-accessibility links. Each sample uses those of its group.
        group: Use this group's links for all samples.
        cells: Single-cell ATAC, as `coaccess` takes it. It is summed per group and donor.
        groupby: The column of the cells' groups.
        donor: The column of the cells' donors, who become a group's replicates.
        obs: A table of barcodes and labels.
        peaks: The peaks to count in, where `cells` is a fragments file.
        layer: The ATAC counts' layer.
        rna: Single-cell RNA; by default it is taken from `cells` (h5mu, 10x multiome).
        rna_layer: The RNA counts' layer.
        expression: A bulk table with a column per group, in place of single-cell RNA.
        expression_scale: `"linear"`, or `"log"`, `"log2"` or `"log10"` of 1 + x, for bulk
            tables that are not counts, TPM or FPKM, and for single-cell RNA that is not counts
            and does not record its logarithm. A sheet's column `scale` overrides it.
        columns: The bulk columns that stand for a group, as in `{"GMP": ["GMP-A", "GMP-B"]}`.
        min_cells: The fewest cells that make a sample.
        top: The share of non-zero scores to keep as edges.
        controls: `TF TG` pairs known not to regulate. Edges are then the scores above their 99th
            percentile.
        binding: `"log"` compares a motif's summed scores with the background, as PECA's program
            does; `"sum"` is the paper's plain sum.
        p_value: Sets the threshold of motifs that have none of their own.
        reach: How far from a TSS an element may lie, in bases.
        competition: Whether the open promoters around an element compete for it.
        output: A folder to write, with `SAMPLE_network.txt` and `regulators.tsv`.
        threads: Threads to use; by default the allowed cores.
        seed: Seeds the choice of background regions.
        scheduler: A Dask scheduler's address or a Client, to run the samples there. The workers
            must see the genome and the reads under the same paths.

    Returns:
        `Networks`, with `networks` (by sample), `regulators`, `samples`, `elements` and
        `expression`.
    """
    given = CellInput(
        cells,
        groupby,
        donor,
        obs,
        peaks,
        layer,
        rna,
        rna_layer,
        expression,
        columns,
        min_cells,
        expression_scale,
    )
    _check_arguments(samples, given, top, binding, seed)
    check_reach(reach)
    check_scale(expression_scale)
    inputs = {"samples": samples, "cells": cells, "obs": obs, "peaks": peaks, "rna": rna}
    inputs |= {"expression": expression, "genome": genome, "genes": genes}
    inputs |= {"motif_tfs": motif_tfs, "links": links, "controls": controls}
    parameters: dict[str, object] = {"top": top, "binding": binding, "reach": reach}
    parameters |= {"competition": competition, "group": group, "seed": seed}
    parameters["expression_scale"] = expression_scale
    if cells is not None:
        parameters |= {"groupby": groupby, "donor": donor, "layer": layer}
        parameters |= {"rna_layer": rna_layer, "columns": columns, "min_cells": min_cells}
    record = Record("network", inputs, parameters)
    threads = resolve_threads(threads)
    check_scheduler(scheduler)
    library, known = load_motifs(motifs, record), read_priors(priors, record)
    check_output(output, record, folder=True)
    annotation, sequence = read_genes(genes, record).table, open_genome(genome)

    if samples is not None:
        study, reads = _bulk_samples(samples, annotation, sequence, record, expression_scale)
    else:
        study, panel = pseudobulk(given, annotation, record)
        on_genome = sequence.covers(study[0].elements, record, "peaks", source_name(cells))
        study, panel = ([s.keeping(on_genome) for s in part] for part in (study, panel))
        on_gene_contigs(annotation, source_name(cells), study[0].elements, record)
        if priors is None:
            known = panel_priors(panel, annotation, reach, record, threads)
    check_files([sample.name for sample in study], record, output)

    measured = pd.Index(pd.unique(np.concatenate([sample.expression.index for sample in study])))
    unplaced = measured[~measured.isin(annotation["gene"])]
    record.leave_out("targets", len(unplaced), "measured, but not in the annotation", unplaced)
    pairs = motif_tf_pairs(library, motif_tfs, measured, record)
    used, position = np.unique(pairs["motif"], return_inverse=True)
    library = library.take(used)
    prepare(library, p_value, record)
    own = pairs.groupby("TF").indices
    tfs = pd.Index(sorted(own))
    check_panel_genes(known, measured, tfs, record)
    contigs = pd.concat([sample.elements["chrom"].drop_duplicates() for sample in study])
    inference = Inference(
        BindingModel(
            sequence, library, tfs, [position[own[tf]] for tf in tfs], binding, p_value, seed
        ),
        weight_model(annotation, known, contigs, reach, competition, record),
        replace(known, median_openness=None, element_gene=None, weights=None),
        top,
        None if controls is None else _control_pairs(controls, annotation, tfs, record),
        threads if scheduler is None else 1,
    )
    groups = [sample.group or sample.name for sample in study]
    linked = link_evidence(links, groups, annotation, record, group)

    if samples is not None:
        elements = with_openness([s.elements for s in study], reads, record, threads, scheduler)
        study = [replace(s, elements=e) for s, e in zip(study, elements, strict=True)]
    jobs = list(zip(study, linked, strict=True))
    # Pseudobulk samples share their peaks, so on one machine a single scan serves them all.
    work = [jobs] if samples is None and scheduler is None else [[job] for job in jobs]
    label = "Samples" if len(work) > 1 else None
    done = cluster_map(inference, work, scheduler=scheduler, threads=1, description=label)
    result = gather(study, [one for batch in done for one in batch], record, output, threads)
    _summarise(result)
    return result


def _check_arguments(
    samples: TableSource | None, given: CellInput, top: float, binding: str, seed: int
) -> None:
    require((samples is None) != (given.cells is None), "give either samples or cells")
    for name, value in vars(given).items():
        is_unset = value is None or name in ("min_cells", "expression_scale")
        require(samples is None or is_unset, f"{name} goes with cells, not with a sample sheet")
    require(0 < top <= 1, f"top must be above 0 and at most 1, not {top}")
    require(binding in BINDING_FORMS, f"binding must be log or sum, not {binding!r}")
    require(seed >= 0, "the seed cannot be negative")


def _bulk_samples(
    source: TableSource, genes: pd.DataFrame, genome: Genome, record: Record, scale: str | None
) -> tuple[list[Sample], list[PathLike | None]]:
    """The samples, with their peaks' `signal` until the reads are gone through; and the reads."""
    sheet = read_sample_sheet(source, record)
    expression = sheet_expression(sheet, genes, record, scale)
    study = []
    for row in sheet:
        calls = read_peaks(row.peaks, record)
        sample = Sample(row.name, row.group, calls, expression[row.name])
        study.append(sample.keeping(genome.covers(calls, record, "peaks", row.peaks)))
        on_gene_contigs(genes, row.peaks, study[-1].elements, record)
    return study, [row.reads for row in sheet]


def _control_pairs(
    source: TableSource, genes: pd.DataFrame, tfs: pd.Index, record: Record
) -> tuple[np.ndarray, np.ndarray]:
    pairs = read_pairs(source, record).drop_duplicates()
    gene, tf = pd.Index(genes["gene"]).get_indexer(pairs["TG"]), tfs.get_indexer(pairs["TF"])
    known, names = (gene >= 0) & (tf >= 0), pairs["TF"] + " > " + pairs["TG"]
    if not known.any():
        own = (f"{a} > {b}" for a, b in zip(tfs, genes["gene"], strict=False))
        raise no_match("TF-gene pair", source_name(source), names, "the network", own)
    record.leave_out("control pairs", int((~known).sum()), "unknown TF or gene", names[~known])
    return gene[known], tf[known]


def _summarise(result: Networks) -> None:
    leading = result.regulators.query("rank <= 5 and strength > 0").groupby("sample")["TF"]
    for sample, edges in zip(result.samples["sample"], result.samples["edges"], strict=True):
        tfs = ", ".join(leading.get_group(sample))
        log.info("%s: %s edges; strongest regulators %s", sample, f"{edges:,}", tfs)
