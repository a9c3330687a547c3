"""The part of a network that a set of variants, regions or genes touches."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pyreg.annotation import queries, ranking
from pyreg.annotation.effects import active_tfs, allele_effects, by_family, element_binding
from pyreg.annotation.element_genes import load_sources
from pyreg.annotation.summaries import set_genes, summarise
from pyreg.annotation.variant_checks import check_variants
from pyreg.command import Stage, stage
from pyreg.core.errors import InputError, require
from pyreg.core.log import log
from pyreg.core.record import PathLike, Record, source_name
from pyreg.io.reference.gene_lists import read_gene_list
from pyreg.io.reference.genome import open_genome
from pyreg.io.reference.motifs import load_motifs
from pyreg.io.samples.expression import expression_columns, own_column, read_expression_table
from pyreg.io.store.atomic import check_companion
from pyreg.io.store.records import sidecar_path, stored_record
from pyreg.io.store.result import Result, save
from pyreg.io.store.table_files import SUFFIXES, check_output
from pyreg.io.variants.evidence import EVIDENCE
from pyreg.model.genes import GeneNames
from pyreg.model.intervals import Intervals
from pyreg.options.annotation import QUERY_KINDS, Annotate

_ITEM_COLUMNS = ["chrom", "pos", "start", "end", "trait", "p", "mlog10p", "value", *EVIDENCE]


@dataclass(frozen=True)
class Annotation(Result):
    """A subnetwork and its summaries, each with the strongest first.

    Attributes:
        triplets: What `annotate` returns.
        queries: A row per variant, region or gene in the subnetwork: `query` and its details, the
            genes that it reaches (`TGs gene_count`), `edge_count REs top_TF top_score`. Variants
            have `ref alt`, and `trait trait_count` where the file names traits.
        elements: A row per element, overlapping ones joined: `RE`, the items that share it
            (`queries query_count`), `TGs gene_count edge_count top_TF top_score`.
        genes: A row per credible set and gene: `credible_set TG rank evidence query_count`, and
            the variant that gives most of the evidence.
        effects: Given a genome and motifs, a row per alternate allele and family of expressed TFs:
            `query chrom pos ref alt`; `family`, its changed `members`, and the `TF` and `motif`
            that stand for it; `ref_probability alt_probability`, that the TF binds the element;
            `probability_change`, what `effect_allele` adds to that; `enrichment`, the motif's z in
            the elements; and the variant's `trait pip beta`.
            From `ref` to `alt`: `effect` (created, destroyed, strengthened or weakened);
            `change`, which is `alt_score - ref_score`, the best site on each allele; the motif's
            `threshold`; `ref_site alt_site`, both alleles at the better site, read along the motif
            on `strand`, with the change starting at the 0-based column `offset`; `motif_index` in
            the library; and `in_network`, whether the TF has an edge through the variant.
    """

    triplets: pd.DataFrame
    queries: pd.DataFrame
    elements: pd.DataFrame
    effects: pd.DataFrame | None
    genes: pd.DataFrame

    def headline(self) -> list[str]:
        best = self.triplets.drop_duplicates("query").head(3)
        return [" > ".join(filter(None, row)) for row in best[["query", "TF", "TG"]].to_numpy()]


@stage(Annotate)
def annotate(options: Annotate, record: Record) -> Stage[pd.DataFrame]:
    """`TF TG Score RE query z rank`, a row per edge, element and query item, with the strongest
    first. The item's place follows; a variant's `trait p mlog10p value pip credible_set beta se
    effect_allele`, where its file has them; and `distance probability binding evidence`, where
    they are known. `TF` is empty where an element reaches a gene without an edge. Given a genome
    and motifs, `binding_probability` is the TF's in the variant's own element, and `motif effect
    change` tell the largest change that the variant makes to a motif of the edge's TF.
    """
    return (yield from _annotation(options, record)).triplets


@stage(Annotate)
def explain(options: Annotate, record: Record) -> Stage[Annotation]:
    """What `annotate` returns, with the summaries and the variants' effects on motifs."""
    return (yield from _annotation(options, record))


def _annotation(options: Annotate, record: Record) -> Stage[Annotation]:
    paths, outdated = _destinations(options, record)
    library = None if options.motifs is None else load_motifs(options.motifs, record)
    genome = None if options.genome is None else open_genome(options.genome)
    kind = next(filter(options.is_given, QUERY_KINDS))
    query: Any = None
    if kind == "variants":
        check_variants(options)
    else:
        read = read_gene_list if kind == "targets" else queries.read_query_regions
        query = read(getattr(options, kind), record)
    yield None

    # In a study, the stage that makes the networks also writes their expression.
    expressed = None if options.expression is None else _expressed(options, record)
    network, genes = load_sources(options, record)
    elements = ranking.all_elements(network, genes)
    if kind == "targets":
        targets = (genes if network is None else network).genes  # type: ignore[union-attr]
        matches = queries.match_targets(query, targets, options, record)
    elif not len(elements):
        raise InputError("the network has no elements", source_name(options.network))
    elif kind == "variants":
        matches = queries.match_variants(genome, elements, options, record)
    else:
        matches = queries.match_regions(query, elements, options, record)
    rows = ranking.ranked_rows(network, genes, matches, options, record)

    effects = None
    if library is not None and genome is not None and matches.alleles is not None:
        alleles = matches.alleles[matches.alleles["item"].isin(rows["item"])]
        tfs = active_tfs(
            library, None if network is None else network.tfs, expressed, options, record
        )
        binding = None
        if not np.isnan(genome.lengths(alleles["chrom"])).all():
            binding = element_binding(genome, elements, genes, tfs, options.threads)
            rows = ranking.with_own_binding(rows, binding)
        effects = allele_effects(alleles, genome, binding, options, record)
    elif genome is not None:
        log.info("The alleles were checked; give `motifs` as well for their effects on motifs")

    result = _tables(rows, matches, elements, effects, expressed)
    _log_summary(result, kind, record)
    save(result, record, paths)
    if outdated is not None:
        for file in (outdated, sidecar_path(outdated)):
            file.unlink(missing_ok=True)
        log.warning("Removed %s, which went with the table just replaced", outdated)
    return result


def _destinations(options: Annotate, record: Record) -> tuple[dict[str, Any], Path | None]:
    """Each table's path, and an earlier table of effects that would pass for this run's."""
    output, effects, outdated = options.output, options.effects, None
    if effects is None and output is not None:
        beside = _beside(output, ".effects")
        if options.motifs is not None:
            check_companion(effects := beside, record)
            check_output(effects, record)
        elif beside.is_file() and stored_record(beside) == (stored_record(output) or False):
            outdated = beside
    paths = {"triplets": output, "effects": effects}
    paths |= {"queries": options.query_summary, "elements": options.element_summary}
    paths["genes"] = options.gene_summary
    given = [Path(path).resolve() for path in paths.values() if path is not None]
    require(len(set(given)) == len(given), "each output needs a name of its own")
    return paths, outdated


def _expressed(options: Annotate, record: Record) -> pd.Series:
    """By gene, its mean over the chosen columns, per million."""
    source = options.expression
    samples: Iterable[str | None] = dict.fromkeys(options.sample) if options.sample else [None]
    present = expression_columns(source)
    columns = [own_column(present, sample, source, "with `sample`") for sample in samples]
    if len(set(columns)) < len(columns):
        raise InputError("each `sample` needs a column of its own", source_name(source))
    levels = read_expression_table(source, record, columns, scale=options.expression_scale)
    return levels.mean(axis=1)


def _beside(output: PathLike, tag: str) -> Path:
    path = Path(output)
    length = next((len(s) for s in SUFFIXES if path.name.lower().endswith(s)), 0)
    stem = path.name[: len(path.name) - length]
    return path.with_name(stem + tag + path.name[len(stem) :])


def _tables(
    rows: pd.DataFrame,
    matches: queries.Matches,
    elements: Intervals,
    effects: pd.DataFrame | None,
    expressed: pd.Series | None,
) -> Annotation:
    items = matches.items
    details = items.iloc[rows["item"]].reset_index(drop=True)
    triplets = rows[["TF", "TG", "Score"]].astype({"TF": object, "TG": object})
    names = np.append(elements.names, "*")[rows["element"]]
    triplets["RE"] = pd.Series(names, dtype=object)
    parts = [triplets, details["query"], rows[["z", "rank"]], details.filter(_ITEM_COLUMNS)]
    triplets = pd.concat([*parts, rows.filter(ranking.MEASURES)], axis=1)
    if effects is not None:
        # The expression table may spell a TF otherwise than the network.
        tf, spellings = pd.factorize(effects["TF"])
        own, tfs = pd.factorize(triplets["TF"])
        tf = GeneNames(tfs).find(spellings)[tf]
        in_rows = pd.MultiIndex.from_arrays([rows["item"], own])
        in_effects = pd.MultiIndex.from_arrays([effects["item"], tf])
        largest = effects.set_axis(in_effects)[~in_effects.duplicated()].reindex(in_rows)
        for column in ("motif", "effect"):
            triplets[column] = largest[column].to_numpy(object, na_value="")
        triplets["change"] = largest["change"].to_numpy()
        effects = by_family(effects.assign(in_network=in_effects.isin(in_rows)), expressed)
        effects = effects.drop(columns="item").reset_index(drop=True)
    genes = set_genes(rows, items, matches.sets)
    return Annotation(triplets, *summarise(rows, items, elements), effects, genes)


def _log_summary(result: Annotation, kind: str, record: Record) -> None:
    triplets, items = result.triplets, result.queries
    if triplets.empty:
        log.warning("No edge of the network is left for these %s", kind)
        return
    edges = triplets[triplets["TF"] != ""].drop_duplicates(["TF", "TG"])
    through = f"touch {len(edges):,} edges from {edges['TF'].nunique():,} TFs to"
    reach = f"{through if len(edges) else 'reach'} {triplets['TG'].nunique():,} genes"
    log.info(f"{len(items):,} {kind} {reach}")
    if "value" in triplets and "pip" not in triplets:
        log.info("If the variants' `value` is a fine-mapping probability, say so with `pip_column`")
    if kind == "variants":
        traits = items.get("trait_count", pd.Series())
        log.info(
            f"{(items['gene_count'] > 1).sum():,} variants reach several genes and "
            f"{(traits > 1).sum():,} have several traits; "
            f"{(result.elements['query_count'] > 1).sum():,} elements hold several variants"
        )
    if result.effects is None:
        return
    if tested := record.checks["variants_tested"]:
        sites = result.effects.drop_duplicates(["query", "pos", "alt", "motif_index"])["effect"]
        created, destroyed = (sites == "created").sum(), (sites == "destroyed").sum()
        log.info(
            f"{tested:,} of the {len(items):,} variants could be tested against the motifs; they "
            f"create {created:,} and destroy {destroyed:,} sites of expressed TFs"
        )
    else:
        log.warning(
            f"WARNING: none of the {len(items):,} variants could be tested against the motifs, "
            "so their effects are unknown"
        )
