"""What groups share and what sets them apart, read from their links (JRIM Figs. 2 to 5)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy

from pyreg.core.errors import InputError, require
from pyreg.core.log import log
from pyreg.core.record import PathLike, Record, is_path, source_name
from pyreg.core.thresholds import CONFIDENT_Q
from pyreg.io.cells.read import CellSource
from pyreg.io.reference.genes import read_gene_features, read_genes
from pyreg.io.reference.genome import GenomeSource, open_genome
from pyreg.io.reference.motifs import MotifSource, load_motifs
from pyreg.io.samples.signals import read_gene_signal, read_peak_signal
from pyreg.io.store.links import links_with_peaks, select_links
from pyreg.io.store.result import Result, save
from pyreg.io.store.table_files import check_output
from pyreg.io.tables import TableSource
from pyreg.links.analyse import sharing
from pyreg.links.analyse.linked_sets import GeneSets, LinkedSets, read_gene_sets
from pyreg.links.analyse.peak_motifs import motif_table
from pyreg.links.analyse.signal_tests import signal_table
from pyreg.links.genes import features, promoter_links
from pyreg.model.contigs import on_shared_contigs


@dataclass(frozen=True)
class Comparison(Result):
    """The tables of `compare`, stored as NAME.tsv. Those whose inputs were not given are None.

    links: `peak1 peak2 class group_count groups q_any q_diff`, a row per pair. `class` is `common`
        (in all groups), `shared` (in several), `specific` (in one, and differing by test) or
        `undecided` (seen in one, with no evidence that the others lack it).
    groups: `group links common shared specific specific_confirmed undecided selected`, in the
        clustering's order. Confirmed links have `q_diff` <= 0.1, and selected ones pass `max_q`
        in this group itself.
    patterns: `class group_count groups links`, a row per combination of groups.
    overlap: `group1 group2 shared jaccard correlation`.
    tree: `groups distance`, a row per merge of the clustering.
    subsets: `subset groups exclusive links expected p`. `links` are in all of the subset's groups,
        `exclusive` ones in no other; `expected` is for any subset of that size.
    peaks: `peak chrom start end` and a boolean column per genomic feature.
    features: `feature group peaks links links_per_peak`.
    conservation: `feature group_count links share`.
    peak_genes: `peak gene promoter distance group score q q_any q_diff`; the distance from the
        gene's start is negative upstream.
    activity: `gene group links activity z differential q`.
    genes: `kind set gene`: the genes of the common links, of each subset's exclusive links, and
        each group's differentially active ones. `kind` is `common`, `subset` or `group`.
    functional_peaks: `kind set peak`: the peaks of those sets' exclusive promoter links.
    enrichment: `kind set` and the columns of `gene_set_enrichment`.
    motifs: `group motif peaks with_motif expected fold p q`.
    gene_signal, peak_signal: `kind set signal size mean rest_mean auc p elsewhere_mean
        p_elsewhere`; elsewhere is the same genes or peaks in the other groups.
    """

    links: pd.DataFrame
    groups: pd.DataFrame
    patterns: pd.DataFrame
    overlap: pd.DataFrame
    tree: pd.DataFrame
    subsets: pd.DataFrame
    peaks: pd.DataFrame | None = None
    features: pd.DataFrame | None = None
    conservation: pd.DataFrame | None = None
    peak_genes: pd.DataFrame | None = None
    activity: pd.DataFrame | None = None
    genes: pd.DataFrame | None = None
    functional_peaks: pd.DataFrame | None = None
    enrichment: pd.DataFrame | None = None
    motifs: pd.DataFrame | None = None
    gene_signal: pd.DataFrame | None = None
    peak_signal: pd.DataFrame | None = None


def compare(
    links: TableSource,
    *,
    genes: TableSource | None = None,
    peaks: CellSource | None = None,
    max_q: float | None = None,
    q_column: str = "q",
    min_score: float = 0.0,
    subsets: Mapping[str, Sequence[str]] | None = None,
    gene_sets: GeneSets | Sequence[GeneSets] | None = None,
    genome: GenomeSource | None = None,
    motifs: MotifSource | None = None,
    gene_signal: Any = None,
    groupby: str | None = None,
    obs: TableSource | None = None,
    peak_signal: TableSource | None = None,
    upstream: int = features.UPSTREAM,
    downstream: int = features.DOWNSTREAM,
    min_z: float | None = None,
    cluster_by: str = "correlation",
    top_genes: int = 200,
    output: PathLike | None = None,
    collect: bool = True,
    threads: int | None = None,
    seed: int = 0,
) -> Comparison:
    """Compare the links of several groups.

    Args:
        links: The result of `coaccess`.
        genes: A GTF, GFF3 or stranded BED file. Every table from `peaks` on needs it.
        peaks: All peaks, as a BED file or the cells' matrix. By default, those with any link.
        max_q: Use only the links whose `q_column` is at most this. By default 0.1 if the
            links have a q; 1 takes all.
        q_column: `q`, `q_any` or `q_diff`.
        min_score: Use only the links that score above this.
        subsets: Named lists of related groups. By default, the clustering's branches.
        gene_sets: GMT files, files that list one set's genes, or mappings of names to genes.
        genome: A FASTA file, to look for `motifs` in the functional peaks.
        motifs: A motif library.
        gene_signal: A table of genes with a column per group or per measure, or single-cell RNA.
        groupby: The column of groups in single-cell `gene_signal`.
        obs: A table of barcodes that holds that column.
        peak_signal: A table of peaks with a column per group or per measure, or a bedGraph file.
        upstream: A promoter's bases before the gene's start.
        downstream: A promoter's bases after it.
        min_z: Call a gene differentially active above this z-score, as JRIM does (2 for its 13
            groups), and not by a test.
        cluster_by: The `correlation` of the groups' scores, or the `jaccard` index of their links.
        top_genes: How many of a group's differentially active genes are tested in `gene_sets`.
        output: A folder to write the tables to.
        threads: Threads for the motif scan.
        seed: Seeds the random subsets.
    """
    libraries = _as_list(gene_sets)
    inputs = {"links": links, "genes": genes, "peaks": peaks, "genome": genome, "obs": obs}
    inputs |= {"gene_signal": gene_signal, "peak_signal": peak_signal}
    parameters = {"max_q": max_q, "q_column": q_column, "min_score": min_score, "seed": seed}
    parameters |= {"upstream": upstream, "downstream": downstream, "top_genes": top_genes}
    parameters |= {"groupby": groupby, "min_z": min_z, "cluster_by": cluster_by}
    record = Record("compare", inputs, parameters)
    for library in libraries:
        record.add_input("gene_sets", library)
    check_output(output, record, folder=True)
    require((genome is None) == (motifs is None), "--genome and --motifs go together")
    about_genes = libraries or any(x is not None for x in (motifs, gene_signal, peak_signal))
    require(genes is not None or not about_genes, "gene sets, motifs and signals need --genes")
    require(min(upstream, downstream) >= 0, "upstream and downstream cannot be negative")
    require(top_genes >= 1, "top_genes must be at least 1")
    require(cluster_by in sharing.SIMILARITIES, "cluster_by must be correlation or jaccard")

    every, peak_table = links_with_peaks(links, peaks, record)
    if every.empty:
        raise InputError("the table holds no links", source_name(links))
    table = select_links(every, record, max_q=max_q, q_column=q_column, min_score=min_score)
    every = every[every["score"] > min_score]
    shared = sharing.Sharing.of(table, every, record.parameters["max_q"])
    evidence = every[~every["unresolved"]]
    correlation = sharing.correlation(evidence)
    tables, subsets = _sharing_tables(shared, table, correlation, cluster_by, subsets, seed)
    record.parameters["subsets"] = subsets

    if genes is not None:
        gene_table = read_genes(genes, record).table
        on_shared_contigs(
            "peaks",
            source_name(links),
            peak_table["chrom"],
            source_name(genes),
            gene_table["chrom"],
            record,
        )
        promoters = features.promoter_peaks(peak_table, gene_table, upstream, downstream)
        parts = read_gene_features(genes, record)
        tables |= features.feature_tables(table, shared, peak_table, gene_table, parts, promoters)
        tables |= promoter_links.gene_tables(
            table, evidence, shared, peak_table, gene_table, promoters, min_z, record
        )
        sets = LinkedSets.of(shared, subsets, promoters, gene_table["gene"], tables["activity"])
        tables |= sets.tables(peak_table["name"])
        if libraries:
            read = [read_gene_sets(each, record) for each in libraries]
            tables["enrichment"] = sets.enrichment(read, top_genes, record)
        if gene_signal is not None:
            signal = read_gene_signal(gene_signal, gene_table, record, groupby, obs)
            signal = sets.on_background(signal, source_name(gene_signal))
            tables["gene_signal"] = signal_table(signal, sets.genes, shared.groups, "genes", record)
        if peak_signal is not None:
            signal = read_peak_signal(peak_signal, peak_table, record)
            tables["peak_signal"] = signal_table(signal, sets.peaks, shared.groups, "peaks", record)
        if genome is not None and motifs is not None:
            sequence, matrices = open_genome(genome), load_motifs(motifs, record)
            own = {name: rows for (kind, name), rows in sets.peaks.items() if kind == "group"}
            tables["motifs"] = motif_table(own, peak_table, sequence, matrices, record, threads)

    classes = tables["links"]["class"].value_counts(sort=False)
    counts = ", ".join(f"{count:,} {name}" for name, count in classes.items())
    log.info("%s pairs in %d groups: %s", f"{classes.sum():,}", len(shared.groups), counts)
    confirmed = tables["groups"]["specific_confirmed"]
    if confirmed.sum() < classes["specific"]:
        log.info("%d of the specific pairs have q_diff <= %g", confirmed.sum(), CONFIDENT_Q)
    result = Comparison(**tables)
    return save(result, record, output)


def _as_list(gene_sets: GeneSets | Sequence[GeneSets] | None) -> list[GeneSets]:
    if is_path(gene_sets) or isinstance(gene_sets, Mapping):
        return [gene_sets]
    return list(gene_sets or [])


def _sharing_tables(
    shared: sharing.Sharing,
    selected: pd.DataFrame,
    correlation: np.ndarray,
    cluster_by: str,
    subsets: Mapping[str, Sequence[str]] | None,
    seed: int,
) -> tuple[dict[str, pd.DataFrame], Mapping[str, Sequence[str]]]:
    """The tables that need no genes, and the subsets: those given, or else the clusters."""
    groups, counts = shared.groups, shared.shared_counts()
    for group in groups[(np.diag(counts) == 0) & counts.any()]:
        log.warning("No link of %s is left, so none is common to all groups", group)
    tree, order, found = np.empty((0, 4)), np.arange(len(groups)), {}
    if len(groups) > 1 and counts.any():
        similarity = correlation if cluster_by == "correlation" else sharing.jaccard(counts)
        tree = sharing.cluster_groups(similarity)
        order, found = hierarchy.leaves_list(tree), sharing.clusters(tree, groups)
    sharing.check_subsets(subsets or {}, groups)
    patterns = shared.pattern_table()
    classes = patterns.drop(columns="links").iloc[shared.pattern].reset_index(drop=True)
    pairs = shared.pairs
    tables = {
        "links": pd.concat(
            [pairs[["peak1", "peak2"]], classes, pairs[["q_any", "q_diff"]]], axis=1
        ),
        "groups": sharing.group_table(shared, selected).iloc[order].reset_index(drop=True),
        "patterns": patterns.sort_values(
            ["links", "groups"], ascending=[False, True], ignore_index=True
        ),
        "overlap": sharing.overlap_table(counts, correlation, groups),
        "tree": sharing.tree_table(tree, groups),
        # Clusters were picked for sharing links, so a test of that would be circular.
        "subsets": sharing.subset_table(shared, subsets or found, seed, tested=bool(subsets)),
    }
    return tables, subsets or found
