"""Each trait's cell types and genes, and what variants, regions or genes touch in the networks."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from markupsafe import Markup

from pyreg import plot
from pyreg.core.thresholds import CONFIDENT_Q
from pyreg.io.store.result import Result
from pyreg.pipeline.report.blocks import (
    ROWS_TO_READ,
    Fold,
    Listing,
    Locus,
    Picture,
    Section,
    Table,
    stacked,
)
from pyreg.pipeline.report.results import Results, Shown
from pyreg.pipeline.report.rows import (
    assigned,
    in_kilobases,
    joined,
    renamed,
    top,
)
from pyreg.pipeline.report.words import PASSES, TERMS, listing, name, names, say

# A gene is named from this product of its variant's PIP and its probability.
_NAMED_EVIDENCE = 0.1
# A site is drawn from this PIP and this change in binding; any variant has smaller ones.
_DRAWN_PIP, _DRAWN_CHANGE = 0.1, 0.1
_MOST_DRAWN_SETS = 3
_OVERLAP_P, _ENOUGH_VARIANTS = 0.05, 20
_ITEM_AND_GENE = ["variant", "query", "position", "gene"]
_GENES = ["variant", "position", "pip", "gene", "distance", "regulates"]
_TOUCHED = "variant query position pip gwas_p element gene distance regulates TF Score group"


def variants(results: Results) -> Section:
    section = Section("traits", "Which cell types and genes do the traits point to?")
    details: dict[str, list[Any]] = {}
    best_group: dict[str, str] = {}
    for each in results.of("traits"):
        best_group |= _add_traits(section, each, details, results.groups)
    annotations = [e for e in results.of("annotate") if {"RE", "rank"} <= {*e.columns("triplets")}]
    for number, (query, own) in enumerate(_by_query(annotations).items()):
        own = [each for each in own if each.group == best_group.get(query)] or own
        rows = top(chain(*map(_touched, own)), ["-evidence", "rank"], ROWS_TO_READ, _ITEM_AND_GENE)
        note = "Each with the genes that it reaches, and the leading TF of each."
        table = Table(
            "What they touch in the networks",
            rows.filter(_TOUCHED.split()),
            note,
            query not in best_group,
        )
        blocks = details.setdefault(query, [])
        blocks.append(table)
        shown = next((each for each in own if each.group in list(rows["group"][:1])), own[0])
        pictures = _pictures(shown, results) if number < _MOST_DRAWN_SETS and len(rows) else []
        blocks += pictures
        if query not in best_group:
            section.answers.append(_touching(query, rows))
            section.picture = section.picture or next(iter(pictures), None)
    for number, (query, own) in enumerate(_by_query(results.of("enrich")).items()):
        answer, *blocks = _enrichment(query, own, best_group.get(query), number < _MOST_DRAWN_SETS)
        details.setdefault(query, []).extend([answer, *blocks])
        if query not in best_group:
            section.answers.append(answer)
    section.blocks += [Fold(f"{query} in detail", blocks) for query, blocks in details.items()]
    if not best_group:
        section.question = "What do the variants, regions or genes touch?"
    touched = (batch.select(_TOUCHED.split()) for each in annotations for batch in _leading(each))
    headings = {"variant": "Its genes and TFs in the networks", "query": "In the networks"}
    headings |= {"gene": "What reaches it in the networks", "TF": "What its elements hold"}
    has_probability = any("probability" in each.columns("triplets") for each in annotations[:1])
    section.listings.append(Listing(headings, touched, "regulates" if has_probability else "Score"))
    headings = {"variant": "The sites that it changes", "TF": "Variants that change its sites"}
    section.listings.append(Listing(headings, chain(*map(_effects, annotations)), "pip"))
    return section


def _add_traits(
    section: Section, traits: Shown, details: dict[str, list[Any]], order: list[str]
) -> dict[str, str]:
    """Gives each trait's surest group."""
    tests = traits.frame("cell_types", "trait group", "z q peaks").rename(columns={"z": "trait_z"})
    best = tests.drop_duplicates("trait")
    kept = [each.to_pandas() for each in _in_best_groups(traits, best)]
    genes = pd.concat(kept or [pd.DataFrame(columns=[*_GENES, "trait", "chrom", "pos"])])
    genes = genes.assign(evidence=genes["pip"] * genes["regulates"])
    section.lead = (
        f"A trait points to a group if its variants' peaks are more open there ({PASSES}). Genes "
        "go by how likely a variant is to be causal and to act on them."
    )
    for trait, own in tests.groupby("trait", sort=False):
        rows, group = genes[genes["trait"] == trait], own["group"].iloc[0]
        likely = rows[rows["evidence"] >= _NAMED_EVIDENCE]
        section.answers.append(_pointing(trait, own, likely))
        note = (
            "By the variant's PIP times the gene's probability. One variant may have several genes."
        )
        details[trait] = [Table(f"Variants and their genes in {group}", rows[_GENES], note, True)]
        distal = likely[likely["regulates"] < 1]
        if len(distal) and len(section.loci) < _MOST_DRAWN_SETS:
            section.loci.append(_locus(traits, trait, group, distal.iloc[0]))
    caption = f"Enrichment (z): {TERMS['trait_z'].meaning}. Related groups pass together."
    groups = pd.Index(order).union(tests["group"].unique(), sort=False)
    groups = list(groups[groups.isin(tests["group"])])
    section.picture = Picture(caption, partial(plot.traits, traits.source, groups=groups))
    section.blocks += [section.picture, Table("Every trait and group", tests)]
    headings = {"variant": "Its likely genes", "gene": "Traits' variants that may act on it"}
    rows = (batch.select([*_GENES, "trait", "group"]) for batch in _genes(traits))
    section.listings.append(Listing(headings, rows, "regulates"))
    for trait, basis in traits.checks.get("probabilities_from", {}).items():
        if basis == "positions":
            text = "<b>{} has no PIPs or p-values</b>, so all variants of a locus count alike."
            section.doubts.append(say(text, trait))
    if scattered := traits.checks.get("not_favouring_peaks"):
        text = "<b>Variants miss the peaks:</b> are those of {} of another genome build?"
        section.doubts.append(say(text, listing(scattered)))
    return dict(zip(best["trait"], best["group"], strict=True))


def _pointing(trait: str, tests: pd.DataFrame, genes: pd.DataFrame) -> Markup:
    first, passing = tests.iloc[0], tests["group"][tests["q"] <= CONFIDENT_Q]
    if not first["peaks"]:
        return say("<b>{}</b> has no variant in a peak.", trait)
    if passing.empty:
        text = say(
            "<b>{}</b> points to no group: the nearest, {}, has q = {}.",
            trait,
            first["group"],
            f"{first['q']:.2g}",
        )
    else:
        others = say(", then {}", listing(passing[1:], 2)) if len(passing) > 1 else ""
        text = say("<b>{}</b> points to <b>{}</b>{}.", trait, passing.iloc[0], others)
    likeliest = names(genes.drop_duplicates("variant")["gene"])
    return text + say(" Likeliest genes: {}.", likeliest) if likeliest else text


def _positions(batch: pa.Table) -> pa.Table:
    position = joined(batch["chrom"], ":", batch["pos"].cast(pa.int64()))
    return assigned(batch, position=pc.fill_null(position, ""))


def _genes(traits: Shown) -> Iterator[pa.Table]:
    for batch in traits.batches(
        "genes", "trait group query gene chrom", "pos pip distance probability"
    ):
        yield renamed(in_kilobases(_positions(batch)), query="variant", probability="regulates")


def _in_best_groups(traits: Shown, best: pd.DataFrame) -> Iterator[pa.Table]:
    wanted = pa.array(list(best["trait"] + "\t" + best["group"]), pa.large_string())
    for batch in _genes(traits):
        yield batch.filter(pc.is_in(joined(batch["trait"], "\t", batch["group"]), wanted))


def _locus(traits: Shown, trait: str, group: str, row: pd.Series) -> Locus:
    """The arcs start at the trait's variants, whose genes are known on every contig."""
    batches = (batch.filter(pc.field("gene") == row["gene"]) for batch in _genes(traits))
    own = pa.concat_tables(batches).to_pandas().astype({"pos": int})
    own = own[own["trait"] == trait]
    arcs = own.assign(start=own["pos"] - 1, end=own["pos"], probability=own["regulates"])
    sites = own.drop_duplicates("variant").rename(columns={"variant": "rsid"})
    reason = say(
        "Chosen as the likeliest variant and gene of {} in {}, outside promoters. {} is causal "
        "with a probability (PIP) of {}. It lies {} kb from the start of {}, which its element "
        "regulates with a probability of {}. Only the arcs from variants are drawn.",
        *(
            trait,
            group,
            name(row["variant"]),
            f"{row['pip']:.2f}",
            row["distance"],
            name(row["gene"]),
            f"{row['regulates']:.2f}",
        ),
    )
    shown = {
        "gene": row["gene"],
        "flank": max(int(1300 * row["distance"]), 25_000),
        "elements": arcs[["chrom", "start", "end", "gene", "probability", "group"]],
        "variants": sites[["chrom", "pos", "rsid", "pip"]],
    }
    return Locus(f"{row['gene']}, for {trait}", reason, shown, group)


def _by_query(results: list[Shown]) -> dict[str, list[Shown]]:
    """Outside a study, each result is a set of its own, named for its input."""
    sets: dict[str, list[Shown]] = {}
    for each in results:
        files = each.paths("variants", "regions", "targets")
        sets.setdefault(each.query or (files[0].name if files else "The query"), []).append(each)
    return sets


def _touched(annotation: Shown) -> Iterator[pa.Table]:
    numbers = "pos pip p distance probability Score evidence rank"
    asked = "variant" if "pos" in annotation.columns("triplets") else "query"
    for batch in annotation.batches("triplets", "query chrom RE TG TF", numbers):
        element = pc.replace_substring_regex(batch["RE"], r"_(\d+)_(\d+)$", r":\1-\2")
        labels = {"variant": "", "query": ""} | {asked: batch["query"], "group": annotation.group}
        batch = assigned(in_kilobases(_positions(batch)), element=element, **labels)
        batch = renamed(batch, TG="gene", probability="regulates", p="gwas_p")
        yield batch.select([*_TOUCHED.split(), "evidence", "rank"])


def _leading(annotation: Shown) -> Iterator[pa.Table]:
    """The first row of each item and gene, which is that of the leading TF."""
    for batch in _touched(annotation):
        keys = batch.select(_ITEM_AND_GENE).to_pandas()
        yield batch.filter(~keys.duplicated().to_numpy())


def _touching(query: str, rows: pd.DataFrame) -> Markup:
    if rows.empty:
        return say("Nothing of <b>{}</b> touches the networks.", query)
    answer = say("<b>{}</b> reaches {} first", query, names(rows["gene"]))
    if sites := names(filter(None, rows["variant"]), 3):
        answer += say(", from {}", sites)
    if tfs := names(filter(None, rows["TF"]), 3):
        answer += say(", with the TFs {}", tfs)
    return answer + ". That is a ranking, not a test."


def _effects_of(annotation: Shown) -> Any:
    """The table of effects, which is stored beside the annotation, or None."""
    if not isinstance(path := annotation.source, Path):
        return path.tables().get("effects") if isinstance(path, Result) else None
    stem, _, suffix = path.name.partition(".")
    files = [f"{stem}.effects.{suffix}", *["effects.tsv"] * bool(annotation.query)]
    return next((file for each in files if (file := path.with_name(each)).exists()), None)


def _effects(annotation: Shown) -> Iterator[pa.Table]:
    if (table := _effects_of(annotation)) is not None:
        effects = Shown(table, "annotate", {})
        for batch in effects.batches("effects", "query TF effect", "probability_change pip"):
            yield assigned(renamed(batch, query="variant"), group=annotation.group)


def _pictures(annotation: Shown, results: Results) -> list[Picture]:
    where = f" in {annotation.group}" if annotation.query else ""
    caption = f"The best ranked elements{where}, with their TFs and genes."
    pictures = [Picture(caption, partial(plot.variants, annotation.source))]
    if (effects := _effects_of(annotation)) is None:
        return pictures
    rows = Shown(effects, "annotate", {}).frame("", "query", "probability_change pip")
    is_slight = (rows["pip"] < _DRAWN_PIP) | (rows["probability_change"].abs() < _DRAWN_CHANGE)
    if (queries := list(rows["query"][~is_slight].unique())) and (
        motifs := results.reference("motifs")
    ):
        caption = (
            f"The sites that likely variants change most{where}: each motif over the two alleles. "
            "P is the probability of binding. Any variant changes a few sites, so this is no proof."
        )
        draw = partial(plot.logos, effects, motifs, queries=queries, top=2)
        pictures.append(Picture(caption, draw))
    return pictures


def _enrichment(query: str, results: list[Shown], group: str | None, may_draw: bool) -> list[Any]:
    """A sentence on the trait's group, or else on the most enriched; then the detail."""
    numbers = "threshold variants observed expected fold p"
    tables = {each: each.frame("", "set", numbers).assign(group=each.group) for each in results}
    told = {each: _told_row(table) for each, table in tables.items()}
    shown = max(results, key=lambda each: (each.group == group, told[each]["fold"]))
    row, tried = told[shown], 1 if shown.group == group else len(results)
    text = "The regions of <b>{}</b> overlap {} elements"
    if pd.notna(row["threshold"]):
        limit = f" at p ≤ {row['threshold']:g}" * int(row["threshold"] < 1)
        text = f"Of the variants of <b>{{}}</b>{limit}, {{}} lie in elements"
    where = f" of {shown.group}" * (len(results) > 1) + f" (the best of {tried})" * (tried > 1)
    verdict = "" if row["p"] * tried <= _OVERLAP_P else ", which is not significant"
    text += "{}, {} times as many as by chance"
    answer = say(text, query, row["observed"], where, round(row["fold"], 1))
    blocks: list[Any] = [say("{} (p = {}){}.", answer, f"{row['p']:.2g}", verdict)]
    if may_draw and tables[shown]["threshold"].nunique() > 1:
        caption = "The fold enrichment in the elements, of the variants up to each p-value."
        blocks.append(Picture(caption, partial(plot.enrichment, shown.source)))
    if len(rows := stacked(tables.values())) > 1:
        note = "Traits' variants favour open chromatin of any cell type, so compare the rows."
        labels = [
            name
            for name in ("group", "set", "threshold")
            if name in rows and rows[name].nunique() > 1
        ]
        blocks.append(
            Table("Overlap with the elements", rows.filter([*labels, *numbers.split()[1:]]), note)
        )
    return blocks


def _told_row(table: pd.DataFrame) -> pd.Series:
    """Of the elements that were asked about, the strictest threshold with enough variants."""
    own = table[table["set"] == table["set"].iloc[0]].fillna({"fold": 0})
    enough = own[own["variants"] >= _ENOUGH_VARIANTS]
    return enough.loc[enough["threshold"].idxmin()] if len(enough) else own.iloc[0]
