"""TF-element-gene networks of bulk samples or of groups of single cells."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from pyreg.command import Stage, stage
from pyreg.core.errors import first_names, no_match
from pyreg.core.log import log
from pyreg.core.parallel import resolve_threads
from pyreg.core.record import Record, is_path, source_name
from pyreg.io.cells.any_order import in_any_order
from pyreg.io.reference.genes import read_genes
from pyreg.io.reference.genome import Genome, open_genome
from pyreg.io.reference.known import read_pairs
from pyreg.io.reference.motifs import Motifs, load_motifs
from pyreg.io.samples.peaks import read_summits
from pyreg.io.samples.priors import Priors, prior_sources, read_priors
from pyreg.io.samples.sheet import read_sample_sheet
from pyreg.io.store.checkpoints import checkpoints, resumed
from pyreg.io.store.network_folder import Networks, check_files
from pyreg.io.store.result import save
from pyreg.io.tables import TableSource
from pyreg.model.cells import Cells
from pyreg.model.genes import GeneNames, Genes
from pyreg.motifs.scoring import prepare
from pyreg.motifs.tf_motifs import TfMotifs
from pyreg.motifs.tfs import motif_tf_pairs
from pyreg.networks.infer.binding import HitModel
from pyreg.networks.infer.cell_evidence import cell_covariation, peak_gene_evidence
from pyreg.networks.infer.inference import Inference, Job
from pyreg.networks.infer.link_evidence import link_evidence
from pyreg.networks.infer.panel import annotated_panel, check_panel_genes, panel_priors
from pyreg.networks.infer.pseudobulk import pseudobulk
from pyreg.networks.infer.results import SampleNetwork, gather, over_priors
from pyreg.networks.infer.samples import (
    Sample,
    check_scheduler,
    on_gene_contigs,
    read_files,
    sheet_samples,
    with_openness,
)
from pyreg.networks.infer.weights import WeightModel, weight_model
from pyreg.options.common import MOTIF_P_VALUE
from pyreg.options.networks import Network as NetworkOptions

# As log2. Real peaks have a motif far above this.
LEAST_ENRICHMENT = 0.2


@stage(NetworkOptions)
def network(options: NetworkOptions, record: Record) -> Stage[Networks]:
    """`Networks`, with `networks` (by sample), `regulators`, `regulons`, `samples`, `elements`
    and `expression`. `read_network` gives one sample's `Network`.
    """
    threads, scheduler = resolve_threads(options.threads), options.scheduler
    check_scheduler(scheduler)
    library = load_motifs(options.motifs, record)
    # A study learns its priors between this stage's two halves.
    is_made = not any(
        is_path(each) and each in record.later for each in prior_sources(options.priors)
    )
    known = read_priors(options.priors, record) if options.priors and is_made else None
    genes, genome = read_genes(options.genes, record), open_genome(options.genome)
    cells = None
    if options.cells is None:
        sheet = read_sample_sheet(options.samples, record)
        study = sheet_samples(sheet, genes, record, options.expression_scale, genome)
    else:
        study, panel, cells = _cell_samples(options, genes, genome, record)
    check_files([sample.name for sample in study], record, options.output)

    measured = pd.Index(pd.unique(np.concatenate([sample.expression.index for sample in study])))
    unplaced = measured[~measured.isin(genes.names)]
    record.leave_out("targets", len(unplaced), "measured, but not in the annotation", unplaced)
    pairs = motif_tf_pairs(library, options.motif_tfs, named := genes.among(measured), record)
    tf_motifs = TfMotifs.from_pairs(library, pairs, named)
    hits = _hit_model(options, genome, library, pairs, record)
    summits: list[np.ndarray | None] = [None] * len(study)
    if options.cells is None and options.preset is None:
        summits = [
            read_summits(r.peaks, s.peaks.elements) for r, s in zip(sheet, study, strict=True)
        ]
    controls = None
    if options.controls is not None:
        controls = _control_pairs(options.controls, genes, tf_motifs.tfs, record)

    def checked(priors: Priors) -> tuple[WeightModel, Priors]:
        if options.cells is None:
            priors.require_openness(has_reads=sheet[0].reads is not None)
        of_genes, elements = annotated_panel(priors, genes), [s.peaks.elements for s in study]
        check_panel_genes(of_genes, measured, tf_motifs.tfs, record)
        weights = weight_model(genes, priors, elements, options.reach, options.competition, record)
        return weights, of_genes

    models = known and checked(known)
    yield {sample.name: sample.group for sample in study}

    if options.cells is not None and options.priors is None:
        models = checked(panel_priors(panel, genes, options.reach, record, threads))
    models = models or checked(read_priors(options.priors, record))
    inference = Inference(
        genome,
        tf_motifs,
        hits,
        options.preset is not None,
        options.binding is not None,
        *models,
        options.top,
        controls,
        1 if scheduler else threads,
    )
    groups = [sample.group or sample.name for sample in study]
    linked = link_evidence(options.links, groups, genes, record, options.group)
    if cells is not None:
        cells = in_any_order(cells, "rna")  # once, for the tests and for the signs
    tested = None if options.preset else peak_gene_evidence(cells, genes, options, record)
    reads = [row.reads for row in sheet] if options.cells is None else [None] * len(study)
    made_from = replace(inference, threads=None), study, linked, summits, tested, read_files(reads)
    beside = options.output if len(study) > 1 else None  # a lone sample has nothing to resume
    with checkpoints(beside, *made_from, share=[sample.name for sample in study]) as pieces:
        calls = [sample.peaks for sample in study]
        peaks = with_openness(calls, reads, record, threads, scheduler, pieces)
        study = [replace(sample, peaks=own) for sample, own in zip(study, peaks, strict=True)]
        jobs = [Job(*own, tested) for own in zip(study, linked, summits, strict=True)]
        done = resumed(partial(inference.each, scheduler=scheduler), jobs, pieces)
        found = [
            SampleNetwork(piece, None if options.collect else pieces.reader(k), study[k], inference)
            for k, piece in enumerate(done)
        ]
        # The first source with evidence gives a target its sign; the samples' own RNA comes last.
        signs = {"priors": over_priors(models[1])}
        if cells is not None:
            group_of = {sample.name: sample.group for sample in study}
            signs["cells"] = lambda pairs: cell_covariation(pairs, cells, genes, group_of, options)
        result = gather(found, models[1], signs, record, threads, options.collect)
        result = save(result, record, options.output)
    if not options.collect:
        result = replace(result, networks=replace(result.networks, by_sample={}))
    _summarise(result)
    return result


def _cell_samples(
    options: NetworkOptions, genes: Genes, genome: Genome, record: Record
) -> tuple[list[Sample], list[Sample], Cells | None]:
    """As `pseudobulk`, with the samples and the panel on the peaks that the genome has."""
    study, panel, cells = pseudobulk(options, genes, record)
    name = source_name(options.cells)
    kept = genome.covers(study[0].peaks.elements, record, "peaks", name)
    study, panel = ([replace(s, peaks=s.peaks[kept]) for s in part] for part in (study, panel))
    on_gene_contigs(genes, name, study[0].peaks.elements, record)
    return study, panel, cells


def _hit_model(
    options: NetworkOptions, genome: Genome, library: Motifs, pairs: pd.DataFrame, record: Record
) -> HitModel | None:
    """None unless the options ask for hits above a threshold."""
    if not any(map(options.is_given, ("preset", "binding", "p_value"))):
        return None
    used, position = np.unique(pairs["motif"], return_inverse=True)
    library, p_value = library.take(used), options.p_value or MOTIF_P_VALUE
    prepare(library, p_value, record)
    own = pairs.groupby("TF").indices
    tfs = pd.Index(sorted(own))
    motifs_of = [position[own[tf]] for tf in tfs]
    return HitModel(
        genome, library, tfs, motifs_of, options.binding or "sum", p_value, options.seed
    )


def _control_pairs(
    source: TableSource, genes: GeneNames, tfs: pd.Index, record: Record
) -> tuple[np.ndarray, np.ndarray]:
    """Positions in `genes` and in `tfs`."""
    pairs = read_pairs(source, record).drop_duplicates()
    gene, tf = genes.find(pairs["TG"]), genes.among(tfs).find(pairs["TF"])
    known, names = (gene >= 0) & (tf >= 0), pairs["TF"] + " > " + pairs["TG"]
    if not known.any():
        own = (f"{a} > {b}" for a, b in zip(tfs, genes.names, strict=False))
        raise no_match("TF-gene pair", source_name(source), names, "the network", own)
    record.leave_out("control pairs", int((~known).sum()), "unknown TF or gene", names[~known])
    return np.divmod(pd.unique((gene * len(tfs) + tf)[known]), len(tfs))


def _summarise(result: Networks) -> None:
    leading = result.regulators.query("rank <= 5 and strength > 0")
    for sample, edges in zip(result.samples["sample"], result.samples["edges"], strict=True):
        tfs = ", ".join(leading["TF"][leading["sample"] == sample])
        log.info("%s: %s edges; leading regulators %s", sample, f"{edges:,}", tfs)
    in_use = result.regulators.groupby("sample")["enrichment"].max()
    if len(flat := in_use.index[in_use < LEAST_ENRICHMENT]):
        log.warning(
            "WARNING: no motif is enriched in the peaks of %s, so few edges are likely. "
            "Are the peaks and the genome of one build?",
            ", ".join(first_names(flat)),
        )
