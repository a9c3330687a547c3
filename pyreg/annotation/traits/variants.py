"""A trait's variants that lie in peaks, each with the probability that it is causal."""

from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa

from pyreg.annotation.traits.fine_mapping import Loci, has_statistics, log_bayes_factors
from pyreg.core.log import log
from pyreg.core.record import Record, source_name
from pyreg.io.tables import TableSource
from pyreg.io.variants.liftover import lifted_batches
from pyreg.io.variants.read import Losses, places
from pyreg.model.contigs import on_shared_contigs
from pyreg.model.intervals import Intervals
from pyreg.options.traits import Traits

_IDENTITY = ["chrom", "start", "end", "name", "ref", "alt"]


def variants_in(
    peaks: Intervals, trait: str, source: TableSource, options: Traits, record: Record
) -> tuple[pd.DataFrame, str]:
    """`chrom start end name ref alt pip`, and what `pip` is from. Other variants are not held."""
    contigs, losses, rows = peaks.chrom.unique(), Losses(), 0
    by_contig: Counter[str] = Counter()
    kept, loci, basis = [], None, ""
    columns = {"p_column": options.p_column, "pip_column": options.pip_column}
    for batch in lifted_batches(source, record, chain=options.chain, contigs=contigs, **columns):
        by_contig.update(dict.fromkeys(batch["chrom"].unique().to_pylist(), 0))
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
        batch = losses.keep(batch, known, f"no result for {trait}")
        batch = losses.keep(batch, usable[known], f"{reason} for {trait}")
        spans = places(batch)
        by_contig.update(spans.chrom.value_counts().to_dict())
        if loci:
            loci.add(spans, evidence[usable])
        kept.append(batch.filter(spans.overlaps(peaks)))

    losses.report(record)
    names, counts = pd.Series(list(by_contig)), np.array(list(by_contig.values()))
    name, other = source_name(source), "the peak set"
    shared = on_shared_contigs("variants", name, names, other, contigs, record, counts)
    found = pa.concat_tables(kept).to_pandas()
    record.leave_out("variants", counts[shared].sum() - len(found), f"of {trait}, in no open peak")
    if loci:
        found["pip"], count = loci.probabilities(Intervals.of(found), found["pip"].to_numpy())
        lone = found["name"][found["pip"] == 0]
        record.leave_out("variants", len(lone), f"no chance in any locus of {trait}", lone)
        log.info("%s: %s rows without probabilities, in %s loci.", trait, f"{rows:,}", f"{count:,}")
    # A repeated row took its share of a locus, but a stated probability is the variant's whole.
    found = found[found["pip"] > 0]
    distinct = found.groupby(_IDENTITY, as_index=False)["pip"].agg("sum" if loci else "max")
    record.leave_out("variants", len(found) - len(distinct), f"repeated in {trait}")
    return distinct, basis
