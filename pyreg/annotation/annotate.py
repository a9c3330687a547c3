"""The part of a network that a set of variants, regions or genes touches."""

import math
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from pyreg.annotation import subnetwork
from pyreg.annotation.effects import allele_effects
from pyreg.annotation.queries import match_regions, match_targets, match_variants
from pyreg.annotation.summaries import summarise
from pyreg.core.errors import InputError, require
from pyreg.core.log import log
from pyreg.core.record import PathLike, Record, source_name
from pyreg.io.reference.genome import GenomeSource, open_genome
from pyreg.io.reference.motifs import MotifSource, load_motifs
from pyreg.io.samples.expression import ExpressionSource, read_expression
from pyreg.io.samples.scales import check_scale
from pyreg.io.store.atomic import check_companion
from pyreg.io.store.networks import explode_elements, read_network
from pyreg.io.store.records import sidecar_path, stored_record
from pyreg.io.store.result import save
from pyreg.io.store.table_files import SUFFIXES, check_output, table_writer
from pyreg.io.tables import TableSource
from pyreg.motifs.scoring import P_VALUE

_ITEM_COLUMNS = ["chrom", "pos", "start", "end", "trait", "p", "mlog10p", "value"]


@dataclass(frozen=True)
class Annotation:
    """A subnetwork and its summaries, each with the strongest first.

    Attributes:
        triplets: What `annotate` returns.
        queries: A row per variant, region or gene in the subnetwork: `query` and its details, the
            genes that it reaches (`TGs gene_count`), `edge_count REs top_TF top_score`. Variants
            have `ref alt`, and `trait trait_count` where the file names traits.
        elements: A row per element, overlapping ones joined: `RE`, the items that share it
            (`queries query_count`), `TGs gene_count edge_count top_TF top_score`.
        effects: Given a genome and motifs, a row per alternate allele, motif and expressed TF:
            `query chrom pos ref alt motif TF`; `effect` (created, destroyed, strengthened or
            weakened); `change`, which is `alt_score - ref_score`, the best site on each allele;
            the motif's `threshold`; `ref_site alt_site`, both alleles at the better site, read
            along the motif on `strand`, with the change starting at the 0-based column `offset`;
            `motif_index` in the library; and `in_network`, whether the TF has an edge through the
            variant.
    """

    triplets: pd.DataFrame
    queries: pd.DataFrame
    elements: pd.DataFrame
    effects: pd.DataFrame | None


def annotate(
    network: TableSource,
    *,
    variants: TableSource | None = None,
    regions: TableSource | None = None,
    targets: TableSource | Iterable[str] | None = None,
    min_z: float | None = None,
    output: PathLike | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Find the edges whose elements hold variants or overlap regions, or that reach some genes.

    Args:
        network: A network from `network` or `consensus`, or one of PECA or hReg-CNCC.
        variants: VCF, GWAS-VCF, GWAS Catalog, GWAS-SSF, PLINK or BED, or such a DataFrame.
        regions: A BED file or table, in place of `variants`.
        targets: A list or file of genes, in place of `variants`.
        min_z: Keep the edges whose score has at least this z among the gene's matching edges.
        output: A table to write as well.
        **options: The other keywords of `explain`, such as `max_p`, `genome` and `motifs`.

    Returns:
        `TF TG Score RE query z rank`, a row per edge, element and query item, with the strongest
        edge first. The item's place follows, and a variant's `trait`, `p` and `mlog10p` (or other
        `value`) where its file has them. Given a genome and motifs, `motif effect change` tell the
        largest change that the variant makes to a motif of the edge's TF.
    """
    query: dict[str, Any] = {"variants": variants, "regions": regions, "targets": targets}
    return explain(network, **query, min_z=min_z, output=output, **options).triplets


def explain(
    network: TableSource,
    *,
    variants: TableSource | None = None,
    regions: TableSource | None = None,
    targets: TableSource | Iterable[str] | None = None,
    min_z: float | None = None,
    max_p: float | None = None,
    p_column: str | int | None = None,
    chain: PathLike | None = None,
    genome: GenomeSource | None = None,
    motifs: MotifSource | None = None,
    motif_tfs: TableSource | None = None,
    motif_p_value: float = P_VALUE,
    expression: ExpressionSource | None = None,
    sample: str | None = None,
    expression_scale: str | None = None,
    min_expression: float = 1.0,
    output: PathLike | None = None,
    effects: PathLike | None = None,
    query_summary: PathLike | None = None,
    element_summary: PathLike | None = None,
    threads: int | None = None,
) -> Annotation:
    """`annotate`, returning the summaries and the variants' effects on motifs as well.

    Args:
        network: As for `annotate`, and so are `variants`, `regions`, `targets` and `min_z`.
        max_p: Use only variants with at most this p-value.
        p_column: The name, or number from 1, of the p-value column, where it is not recognised.
        chain: A UCSC chain file that lifts the variants to the network's genome build.
        genome: The network's genome. Alleles are checked against it; a wrong build is an error.
        motifs: With `genome`, the library in which to find sites that variants change.
        motif_tfs: A table of motifs and their TFs. By default they come from the motifs' names.
        motif_p_value: Sets the threshold of motifs that have none of their own.
        expression: Says which TFs are expressed. By default, those that the network holds.
        sample: The column to take from an expression table of many.
        expression_scale: `"linear"`, or `"log"`, `"log2"` or `"log10"` of 1 + x, for expression
            that is not counts.
        min_expression: The least expression, per million, of an expressed TF.
        output: Where to write `triplets`.
        effects: Where to write `effects`. By default beside `output`, as `NAME.effects.tsv`.
        query_summary: Where to write `queries`.
        element_summary: Where to write `elements`.
        threads: By default, the cores allowed to the process.
    """
    query = {"variants": variants, "regions": regions, "targets": targets}
    require(sum(q is not None for q in query.values()) == 1, f"give one of {', '.join(query)}")
    _require_for("variants", variants, max_p=max_p, p_column=p_column, chain=chain, genome=genome)
    _require_for("genome", genome, motifs=motifs)
    _require_for("motifs", motifs, motif_tfs=motif_tfs, expression=expression, effects=effects)
    _require_for("expression", expression, sample=sample, expression_scale=expression_scale)
    check_scale(expression_scale)
    require(max_p is None or 0 < max_p <= 1, f"max_p must be above 0 and at most 1, not {max_p}")
    require(min_z is None or not math.isnan(min_z), "min_z must be a number")

    inputs = {"chain": chain, "genome": genome, "motif_tfs": motif_tfs, "expression": expression}
    parameters = {"min_z": min_z, "max_p": max_p, "p_column": p_column}
    record = Record("annotate", {"network": network} | query | inputs, parameters)
    library = None if motifs is None else load_motifs(motifs, record)
    outdated = None
    if effects is None and output is not None:
        beside = _beside(output, ".effects")
        if library is not None:
            check_companion(effects := beside, record)
        elif beside.is_file() and stored_record(beside) == (stored_record(output) or False):
            outdated = beside  # it would pass for the new table's
    paths = [output, query_summary, element_summary, effects]
    _check_outputs(paths, record)
    sequence = None if genome is None else open_genome(genome)

    name, edges = source_name(network), read_network(network, record)
    modules = explode_elements(edges)
    elements = subnetwork.distinct_elements(modules)
    if targets is not None:
        gene, genes = pd.factorize(edges["TG"])
        matches = match_targets(targets, genes, name, record)
        rows = subnetwork.rows_by_gene(modules, gene, matches)
    else:
        if modules.empty:
            raise InputError("the network has no elements", name)
        if variants is not None:
            matches = match_variants(
                variants, elements, name, record, max_p, p_column, chain, sequence
            )
        else:
            matches = match_regions(regions, elements, name, record)
        rows = subnetwork.rows_by_element(modules, matches)
    rows = subnetwork.triplets(edges, rows, min_z, record)

    changes = None
    if library is not None and sequence is not None and matches.alleles is not None:
        tfs, expressed = edges["TF"].unique(), None
        if expression is not None:
            record.parameters |= {"sample": sample, "min_expression": min_expression}
            record.parameters["expression_scale"] = expression_scale
            levels = read_expression(expression, record, sample, scale=expression_scale)
            expressed = levels >= min_expression
        alleles = matches.alleles[matches.alleles["item"].isin(rows["item"])]
        changes = allele_effects(
            alleles, sequence, library, motif_tfs, tfs, expressed, record, motif_p_value, threads
        )
    elif sequence is not None:
        log.info("The alleles were checked; give --motifs as well for their effects on motifs")

    result = _tables(rows, matches.items, elements, changes)
    _log_summary(result, next(kind for kind, source in query.items() if source is not None), record)
    _write([result.triplets, result.queries, result.elements, result.effects], paths, record)
    if outdated is not None:
        for file in (outdated, sidecar_path(outdated)):
            file.unlink(missing_ok=True)
        log.warning("Removed %s, which went with the table just replaced", outdated)
    return result


def _require_for(needed: str, value: object, **dependents: object) -> None:
    for name, given in dependents.items():
        option = name.replace("_", "-")
        require(given is None or value is not None, f"--{option} needs --{needed}")


def _beside(output: PathLike, tag: str) -> Path:
    path = Path(output)
    length = next((len(s) for s in SUFFIXES if path.name.lower().endswith(s)), 0)
    stem = path.name[: len(path.name) - length]
    return path.with_name(stem + tag + path.name[len(stem) :])


def _check_outputs(paths: list[PathLike | None], record: Record) -> None:
    given = [Path(path).resolve() for path in paths if path is not None]
    require(len(set(given)) == len(given), "each output needs a name of its own")
    for path in paths:
        check_output(path, record)


def _write(tables: list[pd.DataFrame | None], paths: list[PathLike | None], record: Record) -> None:
    with ExitStack() as stack:  # no table appears until all are written
        for table, path in zip(tables, paths, strict=True):
            if table is not None:
                save(table, record, None)
                if path is not None:
                    stack.enter_context(table_writer(path, record))(table)


def _tables(
    rows: pd.DataFrame, items: pd.DataFrame, elements: pd.DataFrame, effects: pd.DataFrame | None
) -> Annotation:
    details = items.iloc[rows["item"]].reset_index(drop=True)
    triplets = rows[["TF", "TG", "Score", "RE"]].astype({"TF": object, "TG": object, "RE": object})
    triplets = pd.concat(
        [triplets, details["query"], rows[["z", "rank"]], details.filter(_ITEM_COLUMNS)], axis=1
    )
    if effects is not None:
        # The expression table may spell a TF in another case than the network.
        in_rows, in_effects = (
            pd.MultiIndex.from_arrays([t["item"], t["TF"].map(str.casefold).astype(object)])
            for t in (rows, effects)
        )
        largest = effects.set_axis(in_effects)[~in_effects.duplicated()].reindex(in_rows)
        for column in ("motif", "effect"):
            triplets[column] = largest[column].to_numpy(object, na_value="")
        triplets["change"] = largest["change"].to_numpy()
        effects = effects.drop(columns="item").assign(in_network=in_effects.isin(in_rows))
    return Annotation(triplets, *summarise(rows, items, elements), effects)


def _log_summary(result: Annotation, kind: str, record: Record) -> None:
    triplets, queries = result.triplets, result.queries
    if triplets.empty:
        log.warning("No edge of the network is left for these %s", kind)
        return
    log.info(
        f"{len(queries):,} {kind} touch {triplets['rank'].iloc[-1]:,} edges from "
        f"{triplets['TF'].nunique():,} TFs to {triplets['TG'].nunique():,} genes"
    )
    if kind == "variants":
        traits = queries.get("trait_count", pd.Series())
        log.info(
            f"{(queries['gene_count'] > 1).sum():,} variants reach several genes and "
            f"{(traits > 1).sum():,} have several traits; "
            f"{(result.elements['query_count'] > 1).sum():,} elements hold several variants"
        )
    if result.effects is None:
        return
    if tested := record.checks["variants_tested"]:
        sites = result.effects.drop_duplicates(["query", "pos", "alt", "motif_index"])["effect"]
        created, destroyed = (sites == "created").sum(), (sites == "destroyed").sum()
        log.info(
            f"{tested:,} of the {len(queries):,} variants could be tested against the motifs; they "
            f"create {created:,} and destroy {destroyed:,} sites of expressed TFs"
        )
    else:
        log.warning(
            f"WARNING: none of the {len(queries):,} variants could be tested against the motifs, "
            "so their effects are unknown"
        )
