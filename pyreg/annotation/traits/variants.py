"""A file's variants that lie in peaks, each with the probability that it is causal."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pyreg.annotation.builds import BuildHints
from pyreg.annotation.traits.fine_mapping import Loci, has_statistics, log_bayes_factors
from pyreg.annotation.variant_checks import BuildCheck
from pyreg.core.log import log
from pyreg.core.record import Record, source_name
from pyreg.io.reference.genome import open_genome
from pyreg.io.tables import TableSource
from pyreg.io.variants.layouts import named_columns
from pyreg.io.variants.liftover import lifted_batches
from pyreg.io.variants.read import Losses, places
from pyreg.model.contigs import on_shared_contigs, require_shared_contigs
from pyreg.model.intervals import Intervals
from pyreg.options.traits import Traits

_IDENTITY = ["trait", "chrom", "start", "end", "name", "ref", "alt"]
_PEAKS = "the peak set"
# Variants of the right build lie in peaks more often than when they are moved so far.
_SHIFTS = (0, -20_000, -10_000, 10_000, 20_000)
_ENOUGH_TO_TELL = 5


@dataclass(frozen=True)
class TraitVariants:
    """`rows` has `trait chrom start end name ref alt pip`; `basis` says what `pip` is from.

    `traits` are all that the file names, with "" for rows that name none.
    """

    rows: pd.DataFrame
    traits: list[str]
    basis: str


def variants_in(
    peaks: Intervals, label: str, source: TableSource, options: Traits, record: Record
) -> TraitVariants:
    """Variants outside the peaks are not held."""
    contigs, losses, rows, name = peaks.chrom.unique(), Losses(), 0, source_name(source)
    by_contig: Counter[str] = Counter()
    traits: dict[str, None] = {}
    kept, loci, basis, hints = [], None, "", BuildHints()
    in_peaks = np.zeros(len(_SHIFTS))
    check = options.genome and BuildCheck(open_genome(options.genome), name)
    columns = named_columns(options)
    for batch in lifted_batches(source, record, chain=options.chain, contigs=contigs, **columns):
        by_contig.update(dict.fromkeys(batch["chrom"].unique().to_pylist(), 0))
        hints.add(batch)
        if check:
            check.add(batch)
        if "trait" not in batch.column_names:
            batch = batch.append_column("trait", pa.repeat(_text(""), len(batch)))
        traits |= dict.fromkeys(batch["trait"].unique().to_pylist())
        if "pip" in batch.column_names:
            basis, evidence = "pip", batch["pip"].to_numpy()
            usable, reason = evidence > 0, "a probability of 0"
        else:
            basis = "statistics" if has_statistics(batch) else "positions"
            loci = loci or Loci(options.lead_p if basis == "statistics" else 1)
            evidence = log_bayes_factors(batch) if basis == "statistics" else np.ones(len(batch))
            usable, reason = evidence >= loci.least, "too weak to be causal"
        rows, known = rows + len(batch), ~np.isnan(evidence)
        batch = batch.select(_IDENTITY).append_column("pip", pa.array(evidence))
        batch = losses.keep(batch, known, f"no result for {label}")
        batch = losses.keep(batch, usable[known], f"{reason} for {label}")
        spans = places(batch)
        by_contig.update(spans.chrom.value_counts().to_dict())
        if loci:
            loci.add(_by_trait(batch), evidence[usable])
        else:
            in_peaks += [
                evidence[usable] @ spans.widened(-by, by).overlaps(peaks) for by in _SHIFTS
            ]
        kept.append(batch.filter(spans.overlaps(peaks)))

    losses.report(record)
    names, counts = pd.Series(list(by_contig)), np.array(list(by_contig.values()))
    shared = on_shared_contigs("variants", name, names, _PEAKS, contigs, record, counts)
    hints.check(name, peaks, _PEAKS)
    if check:
        require_shared_contigs(name, names, check.genome.path, check.genome.sizes)
        check.verdict()
    elif (chance := in_peaks[1:].mean()) >= _ENOUGH_TO_TELL and in_peaks[0] < chance + chance**0.5:
        record.checks.setdefault("not_favouring_peaks", []).append(label)
        log.warning(
            f"The variants of {label} lie in peaks no more than beside them (probabilities of "
            f"{in_peaks[0]:.1f} against {chance:.1f}), as they would on another genome build. "
            "Check their alleles with `genome`, and if so lift them with `chain`."
        )
    found = (table := pa.concat_tables(kept)).to_pandas()
    record.leave_out("variants", counts[shared].sum() - len(found), f"of {label}, in no open peak")
    if loci:
        found["pip"], count = loci.probabilities(_by_trait(table), found["pip"].to_numpy())
        lone = found["name"][found["pip"] == 0]
        record.leave_out("variants", len(lone), f"no chance in any locus of {label}", lone)
        log.info("%s: %s rows without probabilities, in %s loci.", label, f"{rows:,}", f"{count:,}")
    # A repeated row took its share of a locus, but a stated probability is the variant's whole.
    found = found[found["pip"] > 0]
    distinct = found.groupby(_IDENTITY, as_index=False)["pip"].agg("sum" if loci else "max")
    record.leave_out("variants", len(found) - len(distinct), f"repeated in {label}")
    return TraitVariants(distinct, sorted(traits), basis)


def _text(value: str) -> pa.Scalar:
    return pa.scalar(value, pa.large_string())


def _by_trait(table: pa.Table) -> Intervals:
    """The variants, on contigs that no two traits share."""
    chrom = pc.binary_join_element_wise(table["trait"], table["chrom"], _text("\t"))
    return places(pa.table({"chrom": chrom, "start": table["start"], "end": table["end"]}))
