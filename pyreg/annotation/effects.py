"""How variants change the binding of a cell type's TFs."""

from string import digits

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from pyreg.annotation.element_genes import ElementGenes
from pyreg.annotation.summaries import joined
from pyreg.annotation.variant_checks import MAX_ALLELE_LENGTH
from pyreg.core.errors import require
from pyreg.core.log import log
from pyreg.core.parallel import batches, ordered_map
from pyreg.core.record import Record
from pyreg.core.reuse import made_once
from pyreg.io.reference.genome import Genome
from pyreg.io.reference.motifs import Motifs
from pyreg.model.genes import GeneNames
from pyreg.model.intervals import Intervals
from pyreg.motifs.allele_binding import AlleleBinding
from pyreg.motifs.alleles import REPEAT_REACH, Change, motif_changes
from pyreg.motifs.binding import openness_quantiles
from pyreg.motifs.scoring import prepare
from pyreg.motifs.tf_motifs import TfMotifs
from pyreg.motifs.tfs import motif_tf_pairs, remoteness
from pyreg.options.annotation import Annotate

COLUMNS = [
    *("query", "chrom", "pos", "ref", "alt", "motif", "TF", "effect", "change", "ref_score"),
    *("alt_score", "threshold", "strand", "offset", "ref_site", "alt_site", "motif_index"),
    *("family", "ref_probability", "alt_probability", "effect_allele", "probability_change"),
    "enrichment",
]
_OF_VARIANT = ["trait", "pip", "beta"]
_ALLELES_PER_BATCH = 128
_SITE_CHANGE = np.log(10)
# Weak sites abound, so they count only for motifs that are enriched in the elements to this z.
_ENRICHED = 2
# A TF may stand for its family if its change is at least this share of the family's largest.
_LEAST_SHARE = 0.5
_UNUSABLE = {
    "mismatch": "from the motif effects, as no allele matches the genome",
    "unknown": "from the motif effects, for want of known bases in the genome there or of two "
    f"alleles spelled in up to {MAX_ALLELE_LENGTH:,} bases",
}
_REMEDY = "Give a file with both alleles of each variant, such as a VCF, on the genome's build."


def active_tfs(
    motifs: Motifs,
    tfs: pd.Index | None,
    expression: pd.Series | None,
    options: Annotate,
    record: Record,
) -> TfMotifs:
    """The genes that `expression` shows to be on; else a network's `tfs`; else all with a motif."""
    if expression is None:
        if tfs is None:
            log.warning("Without `expression`, effects are also given for TFs that are silent here")
        genes = None if tfs is None else GeneNames(tfs)
        return TfMotifs.of(motifs, options.motif_tfs, genes, record, only_tfs=tfs is not None)
    genes = GeneNames(expression.index)
    pairs = motif_tf_pairs(motifs, options.motif_tfs, genes, record)
    is_on = pairs["TF"].isin(expression.index[expression >= options.min_expression])
    require(is_on.any(), "no TF of the motifs is expressed; lower `min_expression`")
    silent = pairs["TF"][~is_on].unique()
    record.leave_out("TFs", len(silent), "not expressed", silent)
    return TfMotifs.from_pairs(motifs, pairs[is_on], genes)


def element_binding(
    genome: Genome,
    elements: Intervals,
    genes: ElementGenes | None,
    tf_motifs: TfMotifs,
    threads: int | None,
) -> AlleleBinding:
    """The `elements` take their openness from `genes`; a half where there is none to go by."""
    quantiles = np.full(len(elements), np.nan)
    if genes is not None and genes.openness is not None:
        element, peak = elements.overlap_pairs(genes.elements)
        np.fmax.at(quantiles, element, openness_quantiles(genes.openness)[peak])
    made_from = elements, np.nan_to_num(quantiles, nan=0.5), tf_motifs
    return made_once(lambda: AlleleBinding.of(genome, *made_from, threads), genome, *made_from)


def allele_effects(
    variants: pd.DataFrame,
    genome: Genome,
    binding: AlleleBinding | None,
    options: Annotate,
    record: Record,
) -> pd.DataFrame:
    """`COLUMNS` and `item` for oriented `variants`, by allele and TF, the strongest first.

    There is no `binding` if no variant lies on the genome. The record's `variants_tested` says how
    many could be scored.
    """
    usable = _usable(variants, genome, record)
    columns = [*COLUMNS, *usable.columns.intersection(_OF_VARIANT), "item"]
    if binding is None or usable.empty:
        return pd.DataFrame(columns=columns).astype({"change": float, "probability_change": float})
    usable["home"] = binding.homes(Intervals.of(usable))
    chosen, bound = binding.tf_motifs, binding.distinct.first
    scoring, enrichment = prepare(binding.motifs, options.motif_p_value, record), binding.enrichment
    scoring = scoring.with_weak_sites(np.isnan(enrichment) | (enrichment >= _ENRICHED))

    def changed_sites(rows: slice) -> pd.DataFrame:
        ref, alt = binding.probabilities(usable[rows])
        shift = logit(alt.clip(max=1 - 1e-7)) - logit(ref.clip(max=1 - 1e-7))
        is_large = np.abs(shift) >= np.log(options.min_odds_ratio)
        changes = _in_context(usable[rows], genome, scoring.longest + REPEAT_REACH)
        found = motif_changes(changes, scoring, is_large)
        at = found["change"].to_numpy(), found["motif"].to_numpy()
        found = found.assign(
            allele=at[0] + rows.start,
            motif_index=bound[at[1]],
            change=found["alt_score"] - found["ref_score"],
            enrichment=enrichment[at[1]],
            ref_probability=ref[at],
            alt_probability=alt[at],
        )
        # An element's other sites may buffer the probability, so a site's own change counts too.
        is_listed = is_large[at] | (found["change"].abs() >= _SITE_CHANGE)
        is_listed |= found["effect"].isin(["created", "destroyed"])
        # Lesser sites over the variant may together outweigh the best one.
        return found[is_listed & (shift[at] * found["change"] >= 0)]

    work = batches(len(usable), _ALLELES_PER_BATCH)
    parts = ordered_map(changed_sites, work, threads=options.threads, description="Scoring alleles")
    tfs = pd.DataFrame({"motif_index": chosen.first, "TF": chosen.tfs, "family": chosen.families})
    effects = pd.concat(parts).merge(tfs, on="motif_index")
    effects["motif"] = np.array(chosen.motifs.names, dtype=object)[effects["motif_index"]]
    alleles = _with_effect_allele(usable).assign(query=usable["name"], pos=usable["start"] + 1)
    effects = effects.join(alleles[alleles.columns.difference(effects.columns)], on="allele")
    gain = effects["alt_probability"] - effects["ref_probability"]
    effects["probability_change"] = gain.where(effects["effect_allele"] == effects["alt"], -gain)
    return strongest_first(effects[columns]).reset_index(drop=True)


def by_family(effects: pd.DataFrame, expression: pd.Series | None) -> pd.DataFrame:
    """A row per allele and family, with all its changed TFs in `members`.

    Sequence cannot tell them apart, so of those that change about as much as any, the one
    whose motif is most its own stands for the rest; then the most expressed, or without
    `expression` one that is `in_network`. Members that change the opposite way have their own row.
    """
    keys = [*(effects[key] for key in ("item", "ref", "alt", "family")), effects["change"] > 0]
    family = effects.groupby(keys, sort=False).ngroup()
    size = effects["probability_change"].abs()
    is_minor = size < _LEAST_SHARE * size.groupby(family).transform("max")
    level = effects["in_network"] if expression is None else effects["TF"].map(expression)
    own = effects.drop_duplicates("TF")
    genes = GeneNames(pd.Index(own["TF"]))
    # A paralogue's motif comes before an unrelated TF's: GATA1 before HDAC2 on that of GATA2.
    far = {
        tf: 2 * remoteness(motif, tf, genes) + (tf.rstrip(digits).upper() not in motif.upper())
        for motif, tf in zip(own["motif"], own["TF"], strict=True)
    }
    order = np.lexsort([-level.to_numpy(float), effects["TF"].map(far), is_minor, family])
    effects, family = effects.iloc[order], family.iloc[order]
    members, _ = joined(family, effects["TF"], family.nunique())
    return strongest_first(effects[~family.duplicated()].assign(members=members))


def strongest_first(effects: pd.DataFrame) -> pd.DataFrame:
    """By the size of `probability_change`, times the variant's `pip` and the TF's activity.

    An expressed TF whose motif is no commoner in the elements than beside them is hardly active.
    """
    size = effects["probability_change"].abs().to_numpy(float)
    if "enrichment" in effects:
        size = size * np.nan_to_num(expit(effects["enrichment"].to_numpy(float) - _ENRICHED), nan=1)
    pip = effects["pip"].fillna(0).to_numpy(float) if "pip" in effects else 1
    return effects.iloc[np.lexsort([-size, -size * pip])]


def _with_effect_allele(alleles: pd.DataFrame) -> pd.DataFrame:
    """Where the file names neither of a row's alleles, `alt` stands in, and has no `beta`."""
    named = alleles.get("effect_allele", pd.Series("", alleles.index))
    is_ref = named == alleles["ref"]
    alleles = alleles.assign(effect_allele=alleles["ref"].where(is_ref, alleles["alt"]))
    if "beta" in alleles:
        alleles["beta"] = alleles["beta"].where(named == alleles["effect_allele"])
    return alleles


def _usable(variants: pd.DataFrame, genome: Genome, record: Record) -> pd.DataFrame:
    """A row per alternate allele that can be put into the genome."""
    count = variants["item"].nunique()
    absent = np.isnan(genome.lengths(variants["chrom"]))
    reason = f"from the motif effects, on contigs that {genome.path} lacks"
    lost = variants[absent].drop_duplicates("item")["chrom"]
    record.leave_out("variants", len(lost), reason, lost, of=count, remedy="Give the whole genome.")
    for kind, reason in _UNUSABLE.items():
        names = variants[~absent & (variants["alleles"] == kind)].drop_duplicates("item")["name"]
        record.leave_out("variants", len(names), reason, names, of=count, remedy=_REMEDY)
    usable = variants[~variants["alleles"].isin(list(_UNUSABLE))]
    record.checks["variants_tested"] = usable["item"].nunique()
    usable = usable.assign(alt=[alt.split(",") for alt in usable["alt"]]).explode("alt")
    # In order, a compressed genome's blocks are each unpacked once.
    usable = usable.drop_duplicates(["item", "ref", "alt"])
    return usable.sort_values(["chrom", "start"], kind="stable", ignore_index=True)


def _in_context(variants: pd.DataFrame, genome: Genome, flank: int) -> list[Change]:
    """Each variant between its flanks, which are N beyond the contig's ends."""
    sizes = genome.lengths(variants["chrom"]).astype(np.int64)
    start = variants["start"].to_numpy(np.int64)
    end = start + np.array([len(ref) for ref in variants["ref"]], dtype=np.int64)
    low, high = np.maximum(start - flank, 0), np.minimum(end + flank, sizes)
    windows = genome.sequences(variants.assign(start=low, end=high))
    rows = zip(windows, start - low, end - low, variants["ref"], variants["alt"], strict=True)
    return [
        Change(bases[:first].rjust(flank, "N"), ref, alt, bases[last:].ljust(flank, "N"))
        for bases, first, last, ref, alt in rows
    ]
