"""The variants, regions or genes asked about, and the parts of a network that each one touches."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pyreg.annotation.builds import BuildHints
from pyreg.annotation.summaries import joined
from pyreg.annotation.variant_checks import BuildCheck, read_variants
from pyreg.core.arrays import Indices
from pyreg.core.errors import first_names, no_match
from pyreg.core.record import Record, source_name
from pyreg.io.reference.genome import Genome
from pyreg.io.reference.regions import BED_FIELDS, NAME, read_regions
from pyreg.io.tables import Column, TableSource
from pyreg.io.variants.evidence import EVIDENCE
from pyreg.io.variants.p_values import significance
from pyreg.io.variants.read import Losses, places
from pyreg.model.contigs import contig_codes, on_shared_contigs, require_shared_contigs
from pyreg.model.genes import GeneNames
from pyreg.model.intervals import Intervals
from pyreg.options.annotation import Annotate

_SUMMIT = Column("summit", required=False, blank_ok=True)
_NARROW_PEAK_FIELDS = (*BED_FIELDS, "p", "q", "summit")


@dataclass(frozen=True)
class Matches:
    """`items` has a row per query item, named in `query`; `item[i]` touches `partner[i]`."""

    items: pd.DataFrame
    item: Indices
    partner: Indices
    alleles: pd.DataFrame | None = None  # a row per item and pair of alleles, given a genome
    sets: pd.DataFrame | None = None  # `item pip`, a row per credible set or trait of an item


def match_targets(asked: list[str], genes: pd.Index, options: Annotate, record: Record) -> Matches:
    """Partners are positions in `genes`."""
    found, network = GeneNames(genes).find(asked), source_name(options.network)
    names = np.array(asked, dtype=object)
    if (found < 0).all():
        raise no_match("gene", source_name(options.targets), asked, network, genes)
    remedy = (
        f"{network} has {', '.join(first_names(genes))}. Unless it is meant to hold few of "
        "these genes, name them as it does."
    )
    lost, reason = names[found < 0], "no target in the network"
    record.leave_out("genes", len(lost), reason, lost, of=len(asked), remedy=remedy)
    items = pd.DataFrame({"query": names[found >= 0]})
    return Matches(items, np.arange(len(items)), found[found >= 0])


def read_query_regions(source: TableSource, record: Record) -> pd.DataFrame:
    return read_regions(source, record, (NAME, _SUMMIT), positional=_NARROW_PEAK_FIELDS)


def match_regions(
    regions: pd.DataFrame, elements: Intervals, options: Annotate, record: Record
) -> Matches:
    """Partners are rows of `elements`."""
    name, network = source_name(options.regions), source_name(options.network)
    chrom = regions["chrom"]
    regions = regions[on_shared_contigs("regions", name, chrom, network, elements.chrom, record)]
    spelled = pd.Series(Intervals.of(regions).spelled(), regions.index)
    names = regions.get("name", spelled)
    regions = regions.assign(query=names.where(~names.isin(["", "."]), spelled))
    # Two names for one interval are two items, but for narrowPeak's row per summit.
    names_count = [] if "summit" in regions else ["query"]
    repeated = regions.duplicated(["chrom", "start", "end", *names_count])
    record.leave_out("regions", int(repeated.sum()), "repeats of an earlier interval")
    regions = regions[~repeated]
    empty = regions["start"] == regions["end"]
    reason = "of no length; for single positions use `variants`"
    record.leave_out("regions", int(empty.sum()), reason, regions["query"][empty])
    inside = Intervals.of(regions).overlaps(elements)
    outside = regions["query"][~inside & ~empty]
    record.leave_out("regions", len(outside), "overlap no element of the network", outside)
    items = regions.loc[inside, ["query", "chrom", "start", "end"]].reset_index(drop=True)
    return Matches(items, *Intervals.of(items).overlap_pairs(elements))


def match_variants(
    genome: Genome | None, elements: Intervals, options: Annotate, record: Record
) -> Matches:
    """Partners are rows of `elements`. Only the variants that lie in one are held in memory."""
    max_p, losses = options.max_p, Losses()
    name, network = source_name(options.variants), source_name(options.network)
    check = genome and BuildCheck(genome, name)
    known = [*elements.chrom.unique(), *(genome.sizes if genome else ())]
    passing: Counter[str] = Counter()  # by contig
    kept, outside, hints = [], [], BuildHints()
    for batch in read_variants(options, known, record):
        passing.update(dict.fromkeys(batch["chrom"].unique().to_pylist(), 0))
        hints.add(batch)
        if check:
            check.add(batch)
        if max_p is not None:
            batch = losses.keep(batch, pc.is_valid(batch["p"]), "no p-value")
            passes = pc.greater_equal(batch["mlog10p"], significance(max_p))
            batch = losses.keep(batch, passes, f"p-value above {max_p:g}")
        if options.min_pip is not None:
            passes = pc.fill_null(pc.greater_equal(batch["pip"], options.min_pip), False)
            batch = losses.keep(batch, passes, f"no PIP of at least {options.min_pip:g}")
        spans = places(batch)
        passing.update(spans.chrom.value_counts().to_dict())
        inside = spans.overlaps(elements)
        kept.append(batch.filter(inside))
        contig = pd.Series(spans.contig)[~inside]
        first = contig.groupby(contig).head(4).index.to_numpy()
        outside.append(batch.select(["chrom", "name"]).take(first))

    losses.report(record)
    # Only the whole file shows whether `01` is `1` or a contig of its own.
    contigs, counts = pd.Series(list(passing)), np.array(list(passing.values()))
    shared = on_shared_contigs("variants", name, contigs, network, elements.chrom, record, counts)
    hints.check(name, elements, network)
    rows, examples = (pa.concat_tables(tables).to_pandas() for tables in (kept, outside))
    rows = rows[rows["chrom"].isin(contigs[shared])].reset_index(drop=True)
    if "trait" not in rows:
        rows = rows.rename(columns={"molecular_trait": "trait"})
    names = examples["name"][examples["chrom"].isin(contigs[shared])]
    reason = "in no element of the network"
    record.leave_out("variants", counts[shared].sum() - len(rows), reason, names)
    if check:
        require_shared_contigs(name, contigs, check.genome.path, check.genome.sizes)
        rows = check.oriented(rows, record)

    # A variant has a row for each of its traits, and may have one for each alternate allele.
    identity = [contig_codes(rows["chrom"])[0], rows["start"], rows["name"]]
    if "pip" in rows:  # each allele is fine-mapped for itself
        identity += [rows["ref"], rows["alt"]]
    rows["item"] = rows.groupby(identity, sort=False).ngroup()
    row, element = Intervals.of(rows).overlap_pairs(elements)
    item, element = np.unique([rows["item"].to_numpy()[row], element], axis=1)
    alleles = rows.drop_duplicates(["item", "ref", "alt"]) if genome else None
    sets = rows.filter(["item", "trait", "credible_set", "pip"]) if "pip" in rows else None
    return Matches(_variant_items(rows), item, element, alleles, sets)


def _variant_items(rows: pd.DataFrame) -> pd.DataFrame:
    """A row per item, taken from its likeliest or else most significant row."""
    keys = [key for key in ("pip", "mlog10p") if key in rows]
    ranked = rows.sort_values(keys, ascending=False, kind="stable")
    best = ranked.drop_duplicates("item").sort_values("item").reset_index(drop=True)
    items = pd.DataFrame({"query": best["name"], "chrom": best["chrom"], "pos": best["start"] + 1})
    items[["ref", "alt"]] = best[["ref", "alt"]]
    same_ref = rows[rows["ref"].to_numpy() == best["ref"].to_numpy()[rows["item"]]]
    items["alt"], _ = joined(same_ref["item"], same_ref["alt"], len(items), ",")
    items = items.join(best.filter(["alleles", "p", "mlog10p", "value", *EVIDENCE]))
    if "trait" in rows:
        items["trait"], items["trait_count"] = joined(rows["item"], rows["trait"], len(items))
    return items
