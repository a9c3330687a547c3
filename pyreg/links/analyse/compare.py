"""What groups share and what sets them apart, read from their links (JRIM Figs. 2 to 5)."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy

from pyreg.command import Stage, stage
from pyreg.core.errors import InputError
from pyreg.core.log import log
from pyreg.core.record import Record, source_name
from pyreg.core.thresholds import CONFIDENT_Q
from pyreg.io.cells.read import read_peak_set
from pyreg.io.links.read import read_links
from pyreg.io.store.result import Result, save
from pyreg.links.analyse import sharing
from pyreg.links.analyse.gene_inputs import GeneInputs
from pyreg.links.analyse.linked_sets import LinkedSets
from pyreg.links.genes.features import FeatureCounts
from pyreg.links.genes.promoter_links import PromoterLinks
from pyreg.model.links import Links
from pyreg.options.links import Compare


@dataclass(frozen=True)
class Comparison(Result):
    """The tables of `compare`, stored as NAME.tsv. Those whose inputs were not given are None,
    as are `links` and `peak_genes` with `collect=False`.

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
        p_elsewhere q q_elsewhere`; elsewhere is the same genes or peaks in the other groups.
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

    def headline(self) -> list[str]:
        classes = self.patterns.groupby("class", observed=False)["links"].sum()
        counts = ", ".join(f"{count:,} {name}" for name, count in classes.items())
        return [f"{classes.sum():,} pairs in {len(self.groups)} groups: {counts}"]


@stage(Compare)
def compare(options: Compare, record: Record) -> Stage[Comparison]:
    peaks = None if options.peaks is None else read_peak_set(options.peaks, record)
    given = None if options.genes is None else GeneInputs(options, record)
    if given and peaks is not None:
        given.place(peaks, options.peaks)
    yield

    links = read_links(options.links, record)
    if not len(links.peaks):
        raise InputError("the table holds no links", links.name)
    sharing.check_subsets(options.subsets or {}, links.groups)
    names = links.peaks.names  # the table of pairs keeps the links' own spelling
    if peaks is not None:
        own, links = links.peaks, links.on(peaks, source_name(options.peaks))
        names = peaks.names.copy()
        names[own.same_peaks_in(peaks)[0]] = own.names
    elif given:
        given.place(links.peaks, links.name)

    max_q = links.default_max_q if options.max_q is None else options.max_q
    shared = sharing.Sharing(links.groups, max_q, _is_untested(links, options.min_score, max_q))
    correlation = sharing.ScoreCorrelation(len(links.groups))
    features = given and FeatureCounts(given.promoters, given.genes, given.parts, links.groups)

    def classed() -> Iterator[pd.DataFrame]:
        """The one pass over the links."""
        scoring = links.select(record, max_q=1, min_score=options.min_score)
        for batch in scoring.marked(
            lambda each: each.select(record, max_q=max_q, q_column=options.q_column)
        ):
            correlation.add(batch[~batch["unresolved"]])
            batch, pairs = shared.add(batch)
            if features:
                features.add(batch[batch["selected"]], pairs)
            yield batch

    batches = classed()
    at_promoters = given and PromoterLinks(batches, given.promoters, links.groups)
    for _ in batches:  # without genes, nothing has asked for them yet
        pass

    tables, subsets = _sharing_tables(shared, correlation.matrix(), options)
    record.parameters["subsets"] = subsets
    long = {"links": shared.pair_tables(names)}
    if given and features and at_promoters:
        long["peak_genes"] = at_promoters.peak_gene_tables()
        tables["activity"] = at_promoters.activity_table(shared.selected, options.min_z)
        sets = LinkedSets.of(shared, subsets, at_promoters, tables["activity"])
        tables |= features.tables() | sets.tables(links.peaks.names)
        tables |= given.tests(sets, links.groups)
    for name, rows in long.items():
        tables[name] = pd.concat(rows, ignore_index=True) if options.collect else rows
    _summarise(result := Comparison(**tables))
    return save(result, record, options.output)


def _is_untested(links: Links, min_score: float, max_q: float) -> bool:
    """Another tool's table may have a q throughout, and no test of differences to ask for."""
    if max_q == 1 or "q_diff" in links.q_columns:
        return False
    scoring = links.select(max_q=1, min_score=min_score)
    return all(batch["q"].notna().all() for batch in scoring.batches())


def _sharing_tables(
    shared: sharing.Sharing, correlation: np.ndarray, options: Compare
) -> tuple[dict[str, Any], Mapping[str, Sequence[str]]]:
    """The short tables that need no genes, and the subsets: those given, or else the clusters."""
    groups, counts = shared.groups, shared.shared_counts()
    for group in groups[(np.diag(counts) == 0) & counts.any()]:
        log.warning("No link of %s is left, so none is common to all groups", group)
    tree, order, found = np.empty((0, 4)), np.arange(len(groups)), {}
    if len(groups) > 1 and counts.any():
        similarity = correlation if options.cluster_by == "correlation" else sharing.jaccard(counts)
        tree = sharing.cluster_groups(similarity)
        order, found = hierarchy.leaves_list(tree), sharing.clusters(tree, groups)
    subsets = options.subsets or found
    tables = {
        "groups": shared.group_table().iloc[order].reset_index(drop=True),
        "patterns": shared.pattern_table.sort_values(
            ["links", "groups"], ascending=[False, True], ignore_index=True
        ),
        "overlap": sharing.overlap_table(counts, correlation, groups),
        "tree": sharing.tree_table(tree, groups),
        # Clusters were picked for sharing links, so a test of that would be circular.
        "subsets": sharing.subset_table(shared, subsets, options.seed, bool(options.subsets)),
    }
    return tables, subsets


def _summarise(result: Comparison) -> None:
    log.info("%s", *result.headline())
    confirmed = result.groups["specific_confirmed"].sum()
    if confirmed < result.groups["specific"].sum():
        log.info("%d of the specific pairs have q_diff <= %g", confirmed, CONFIDENT_Q)
