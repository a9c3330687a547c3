"""Whether variants or regions fall in a set of elements more often than by chance."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from pyreg.annotation.axis import Axis, Spans
from pyreg.annotation.shuffles import shuffle_test
from pyreg.annotation.subnetwork import distinct_elements
from pyreg.annotation.variant_counts import count_variants, variant_test
from pyreg.core.errors import InputError, LimitError, first_names, require
from pyreg.core.log import log
from pyreg.core.record import PathLike, Record, is_path, source_name
from pyreg.io.reference.genome import SizesSource, on_contigs, read_sizes
from pyreg.io.reference.regions import START, read_regions
from pyreg.io.store.networks import TF, TG, explode_elements, read_network
from pyreg.io.store.result import save
from pyreg.io.store.table_files import check_output
from pyreg.io.tables import NUMBER, TableSource, column_names, locate
from pyreg.model.contigs import match_contigs, require_shared_contigs
from pyreg.model.intervals import Intervals

MAX_SHUFFLES = 10_000_000


def enrich(
    elements: TableSource,
    *,
    sizes: SizesSource,
    regions: TableSource | None = None,
    variants: TableSource | None = None,
    controls: Mapping[str, TableSource] | Sequence[TableSource] = (),
    shuffles: int = 10_000,
    thresholds: Sequence[float] | None = None,
    p_column: str | int | None = None,
    chain: PathLike | None = None,
    seed: int = 0,
    output: PathLike | None = None,
    threads: int | None = None,
) -> pd.DataFrame:
    """Test a set of elements for an excess of regions or variants.

    Chance is taken within each contig, or part of one, that the regions or variants cover. Where
    the whole genome gives nearly the same expectation, that is used, as in the paper.

    Args:
        elements: A BED file or table, or a network. Overlapping elements are merged.
        sizes: Contig lengths: a chrom.sizes, .fai or FASTA file, a table or a mapping.
        regions: Regions to test by shuffling them. Overlapping ones are merged.
        variants: In place of `regions`, variants in any layout that `annotate` takes.
        controls: Further sets of elements to test alike, as a list or by name.
        shuffles: How many times to shuffle the regions, or shift the variants.
        thresholds: P-value thresholds for the variants. By default 1, 0.1, ... 1e-9.
        p_column: The name, or number from 1, of the p-value column, where it is not recognised.
        chain: A UCSC chain file that lifts the variants to the elements' genome build.
        seed: Seed of the shuffles.
        output: A table to write as well.
        threads: By default, the cores allowed to the process.

    Returns:
        `observed expected fold p set`, where `set` is `elements` or a control's name.

        For regions, a row per set. `observed` counts the elements that overlap a region and
        `expected` is its mean over the shuffles. `p` is (1 + shuffles with at least the observed
        count) / (1 + shuffles).

        For variants, a row per set and `threshold`. Of the `variants` that pass it, `observed` lie
        in elements, and `expected` would by chance. `p` is as for regions, but the variants of a
        contig are shifted together, so that linked ones do not count as independent.
    """
    require((regions is None) != (variants is None), "give either regions or variants")
    for_variants = (thresholds, p_column, chain)
    require(
        variants is not None or all(option is None for option in for_variants),
        "--thresholds, --p-column and --chain need --variants",
    )
    require(shuffles >= 1 and seed >= 0, "shuffles must be at least 1, and the seed at least 0")
    if shuffles > MAX_SHUFFLES:
        raise LimitError(f"{shuffles:,} shuffles are past the limit of {MAX_SHUFFLES:,}")
    inputs = {"elements": elements, "sizes": sizes, "regions": regions, "variants": variants}
    record = Record("enrich", inputs | {"chain": chain})
    named = _named_controls(controls)
    for source in named.values():
        record.add_input("controls", source)
    check_output(output, record)

    genome = Axis(read_sizes(sizes, record), source_name(sizes))
    sources = {"elements": elements} | named
    tables = {name: _read_intervals(s, "elements", genome, record) for name, s in sources.items()}
    sets = {name: Spans(table, genome) for name, table in tables.items()}
    record.parameters |= {"shuffles": shuffles, "seed": seed}

    def check_contigs(source: TableSource | None, contigs: pd.Series) -> None:
        require_shared_contigs(
            source_name(source), contigs, source_name(elements), tables["elements"]["chrom"]
        )
        for name, table in tables.items():
            bare = contigs[match_contigs(contigs, table["chrom"].unique()).isna()].unique()
            if len(bare):
                log.info(
                    "%s has no element on %d of the contigs of %s (%s)",
                    *(source_name(sources[name]), len(bare), source_name(source)),
                    ", ".join(first_names(bare)),
                )

    if regions is not None:
        query = _read_intervals(regions, "regions", genome, record)
        check_contigs(regions, query["chrom"])
        table = shuffle_test(genome, sets, Spans(query, genome), shuffles, seed, threads, record)
    else:
        counted = count_variants(genome, sets, variants, thresholds, p_column, chain, record)
        check_contigs(variants, pd.Series(counted.contigs))
        table = variant_test(genome, sets, counted, shuffles, seed, threads, record)

    table.insert(2, "fold", table["observed"] / table["expected"])
    log.info("%s", table.to_string(index=False, float_format="{:.3g}".format))
    return save(table, record, output)


def _read_intervals(source: TableSource, what: str, genome: Axis, record: Record) -> pd.DataFrame:
    """The merged intervals of a BED file or of a network's elements."""
    name = source_name(source)
    if _is_network(source):
        table = distinct_elements(explode_elements(read_network(source, record)))
    else:
        table = read_regions(source, record, extra=())
    empty = table["start"] == table["end"]
    if empty.all():
        raise InputError(f"no {what} have a length; for positions use --variants", name)
    record.leave_out(what, int(empty.sum()), f"of no length in {name}")
    table = table[~empty]
    table = table[on_contigs(table, genome.lengths, genome.name, record, what, name)]
    merged = Intervals.of(table).merged().frame()
    record.leave_out(what, len(table) - len(merged), f"merged with overlapping ones in {name}")
    return merged


def _is_network(source: TableSource) -> bool:
    names = column_names(source, [TF, TG])
    if len(locate([TF, TG], names)) == 2:
        return True
    is_bed = len(names) < 4 or NUMBER.fullmatch(names[1]) or locate([START], names)
    return not is_bed and bool(NUMBER.fullmatch(names[2]))


def _named_controls(
    controls: Mapping[str, TableSource] | Sequence[TableSource],
) -> dict[str, TableSource]:
    if isinstance(controls, Mapping):
        require("elements" not in controls, "a control cannot be called 'elements'")
        return dict(controls)
    sources = [controls] if is_path(controls) or isinstance(controls, pd.DataFrame) else controls
    names = [Path(s).name if is_path(s) else f"control{i + 1}" for i, s in enumerate(sources)]
    if len({"elements", *names}) <= len(names):
        names = [f"{i + 1}: {source_name(source)}" for i, source in enumerate(sources)]
    return dict(zip(names, sources, strict=True))
