"""Finding what is wrong with a variants file before the network that it is to meet exists."""

from collections import Counter

import pyarrow as pa

from pyreg.annotation.reference import SAMPLE_SIZE, BuildCheck, refuse_catalog_on_grch37
from pyreg.core.log import silenced
from pyreg.core.record import PathLike, Record, source_name
from pyreg.core.reuse import is_reusing, reusable
from pyreg.io.reference.genome import SizesSource, check_ends, open_genome, read_sizes
from pyreg.io.tables import TableSource
from pyreg.io.variants.liftover import lifted_batches
from pyreg.io.variants.read import is_human, places, require_p_values, variant_batches
from pyreg.model.contigs import match_contigs, require_shared_contigs
from pyreg.options.annotation import Annotate, Enrich


def check_variants(options: Annotate | Enrich) -> None:
    """A study checks the whole file, once. A lone command is about to, so one batch is enough."""
    variants, chain, p_column = options.variants, options.chain, options.p_column
    if isinstance(options, Annotate):
        genome, sizes, needs_p = options.genome, None, options.max_p is not None
    else:
        genome, sizes, needs_p = None, options.sizes, options.thresholds is not None
    if genome is not None and chain is None:
        refuse_catalog_on_grch37(variants, open_genome(genome))
    with silenced():  # the reading that counts says what is left out
        if is_reusing():
            first = _checked_sample(variants, chain, p_column, genome, sizes)
        else:
            first = next(variant_batches(variants, Record("check"), p_column=p_column))
    if needs_p:
        require_p_values(first, variants)


@reusable
def _checked_sample(
    source: TableSource,
    chain: PathLike | None,
    p_column: str | int | None,
    genome: PathLike | None,
    sizes: SizesSource | None,
) -> pa.Table:
    name, record = source_name(source), Record("check")
    lengths = {} if genome is None else open_genome(genome).sizes
    lengths = lengths if sizes is None else read_sizes(sizes, record)
    sample = _sample(source, chain, p_column, is_human(lengths))
    spans, reference = places(sample), source_name(genome or sizes)
    if lengths:
        require_shared_contigs(name, spans.chrom, reference, lengths)
    if genome is not None:
        check = BuildCheck(open_genome(genome), name)
        check.add(sample)
        check.finish(record)
    else:
        ends = match_contigs(spans.chrom, lengths).map(lengths).to_numpy(float)
        check_ends(spans, ends, reference, name, sample["line"].to_numpy())
    return sample


@reusable
def _sample(
    source: TableSource, chain: PathLike | None, p_column: str | int | None, human: bool
) -> pa.Table:
    """Of each contig, the rows that `BuildCheck` would take and those that reach furthest."""
    seen: Counter[str] = Counter()
    kept, record, contigs = [], Record("check"), ["X"] if human else []
    for batch in lifted_batches(source, record, chain=chain, p_column=p_column, contigs=contigs):
        spans = batch.select(["chrom", "end"]).to_pandas(strings_to_categorical=True)
        by_contig = spans.groupby("chrom", observed=True)["end"]
        number = by_contig.cumcount() + spans["chrom"].map(seen.__getitem__).to_numpy(int)
        is_kept = (number < SAMPLE_SIZE) | (spans["end"] == by_contig.transform("max"))
        kept.append(batch.filter(is_kept.to_numpy()))
        seen.update(by_contig.size().to_dict())
    return pa.concat_tables(kept)
