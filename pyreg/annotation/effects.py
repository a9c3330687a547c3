"""The motifs that variants create or destroy, and the TFs that bind them."""

import numpy as np
import pandas as pd

from pyreg.annotation.variant_checks import MAX_ALLELE_LENGTH
from pyreg.core.errors import require
from pyreg.core.record import Record
from pyreg.io.reference.genome import Genome
from pyreg.io.reference.motifs import Motifs
from pyreg.model.genes import GeneNames
from pyreg.motifs.alleles import REPEAT_REACH, Change, motif_changes
from pyreg.motifs.scoring import prepare
from pyreg.motifs.tfs import motif_tf_pairs
from pyreg.options.annotation import Annotate

COLUMNS = [
    *("query", "chrom", "pos", "ref", "alt", "motif", "TF", "effect", "change", "ref_score"),
    *("alt_score", "threshold", "strand", "offset", "ref_site", "alt_site", "motif_index"),
]
_UNUSABLE = {
    "mismatch": "from the motif effects, as no allele matches the genome",
    "unknown": "from the motif effects, for want of known bases in the genome there or of two "
    f"alleles spelled in up to {MAX_ALLELE_LENGTH:,} bases",
}
_REMEDY = "Give a file with both alleles of each variant, such as a VCF, on the genome's build."


def allele_effects(
    variants: pd.DataFrame,
    genome: Genome,
    motifs: Motifs,
    tfs: pd.Index,
    expressed: pd.Series | None,
    options: Annotate,
    record: Record,
) -> pd.DataFrame:
    """`COLUMNS` and `item` for oriented `variants`, the largest changes first.

    The sites are those of `tfs`, or given `expressed`, of the genes for which that is true. The
    record's `variants_tested` says how many variants could be scored.
    """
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
    usable = usable.drop_duplicates(["item", "ref", "alt"]).reset_index(drop=True)

    if expressed is None:
        pairs = motif_tf_pairs(motifs, options.motif_tfs, GeneNames(tfs), record, only_tfs=True)
    else:
        pairs = motif_tf_pairs(motifs, options.motif_tfs, GeneNames(expressed.index), record)
        is_on = pairs["TF"].isin(expressed.index[expressed])
        require(is_on.any(), "no TF of the motifs is expressed; lower `min_expression`")
        silent = pairs["TF"][~is_on].unique()
        record.leave_out("TFs", len(silent), "not expressed", silent)
        pairs = pairs[is_on]
    bound = pairs["motif"].unique()
    scoring = prepare(motifs.take(bound), options.motif_p_value, record)
    changes = _in_context(usable, genome, scoring.longest + REPEAT_REACH)
    found = motif_changes(changes, scoring, options.threads)

    effects = usable.iloc[found.pop("change")].reset_index(drop=True)
    effects = effects.assign(query=effects["name"], pos=effects["start"] + 1, **found)
    effects["motif"] = effects["motif_index"] = bound[found["motif"]]
    effects["change"] = effects["alt_score"] - effects["ref_score"]
    effects = effects.merge(pairs, on="motif")
    effects["motif"] = np.array(motifs.names, dtype=object)[effects["motif_index"]]
    # A site gained or lost outranks one that only changed in strength.
    is_graded = effects["effect"].isin(["strengthened", "weakened"])
    order = np.lexsort([-effects["change"].abs(), is_graded])
    return effects.iloc[order][[*COLUMNS, "item"]].reset_index(drop=True)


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
