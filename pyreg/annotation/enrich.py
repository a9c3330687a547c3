"""Whether variants or regions fall in a set of elements more often than by chance."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd

from pyreg.annotation.axis import Axis, AxisSpans
from pyreg.annotation.shuffles import shuffle_test
from pyreg.annotation.variant_checks import check_variants
from pyreg.annotation.variant_counts import count_variants, threshold_levels, variant_test
from pyreg.command import Stage, stage
from pyreg.core.errors import InputError, first_names, require
from pyreg.core.log import log
from pyreg.core.record import Record, is_path, source_name
from pyreg.io.reference.genome import on_contigs, read_sizes
from pyreg.io.reference.regions import START, read_regions
from pyreg.io.store.networks import TF, TG, NetworkSource, load_network
from pyreg.io.store.result import OpenResult, is_whole, save
from pyreg.io.tables import NUMBER, TableSource, column_names, locate
from pyreg.model.contigs import match_contigs, require_shared_contigs
from pyreg.model.intervals import Intervals
from pyreg.model.network import Network
from pyreg.options.annotation import Enrich
from pyreg.options.kinds import Source


@stage(Enrich)
def enrich(options: Enrich, record: Record) -> Stage[pd.DataFrame]:
    """`observed expected fold p set`, where `set` is `elements` or a control's name.

    For regions, a row per set. `observed` counts the elements that overlap a region and
    `expected` is its mean over the shuffles. `p` is (1 + shuffles with at least the observed
    count) / (1 + shuffles).

    For variants, a row per set and `threshold`. Of the `variants` that pass it, `observed` lie
    in elements, and `expected` would by chance. `p` is as for regions, but the variants of a
    contig are shifted together, so that linked ones do not count as independent.
    """
    genome = Axis(read_sizes(options.sizes, record), source_name(options.sizes))
    controls = _named_controls(options.controls)
    merged = {name: _read_merged(s, "elements", genome, record) for name, s in controls.items()}
    regions = None
    if options.regions is not None:
        regions = _read_merged(options.regions, "regions", genome, record)
    else:
        threshold_levels(options.thresholds)
        check_variants(options)
    yield None

    sources = {"elements": options.elements} | controls
    merged = {"elements": _read_merged(options.elements, "elements", genome, record)} | merged
    sets = {name: AxisSpans(intervals, genome) for name, intervals in merged.items()}

    def check_contigs(source: TableSource, contigs: pd.Series) -> None:
        query, elements = source_name(source), source_name(options.elements)
        require_shared_contigs(query, contigs, elements, merged["elements"].chrom)
        for name, intervals in merged.items():
            bare = contigs[match_contigs(contigs, intervals.chrom.unique()).isna()].unique()
            if len(bare):
                lack = f"has no element on {len(bare)} of the contigs of {query}"
                log.info(f"{source_name(sources[name])} {lack} ({', '.join(first_names(bare))})")

    if regions is not None:
        check_contigs(options.regions, regions.chrom)
        table = shuffle_test(genome, sets, AxisSpans(regions, genome), options, record)
    else:
        counted = count_variants(genome, sets, options, record)
        check_contigs(options.variants, pd.Series(counted.contigs))
        table = variant_test(genome, sets, counted, options, record)

    table.insert(2, "fold", table["observed"] / table["expected"])
    log.info("%s", table.to_string(index=False, float_format="{:.3g}".format))
    return save(table, record, options.output)


def _read_merged(source: NetworkSource, what: str, genome: Axis, record: Record) -> Intervals:
    """The merged intervals of a BED file or of a network's elements."""
    name = source_name(source)
    if _is_network(source):
        table = load_network(source, record, columns=()).elements.frame()
    else:
        table = read_regions(source, record, extra=())
    empty = table["start"] == table["end"]
    if empty.all():
        raise InputError(f"no {what} have a length; for positions use `variants`", name)
    record.leave_out(what, int(empty.sum()), f"of no length in {name}")
    table = table[~empty]
    table = table[on_contigs(table, genome.lengths, genome.name, record, what, name)]
    merged = Intervals.of(table).merged()
    record.leave_out(what, len(table) - len(merged), f"merged with overlapping ones in {name}")
    return merged


def _is_network(source: Source) -> bool:
    if (not is_path(source) and not isinstance(source, pd.DataFrame)) or is_whole(source):
        return isinstance(source, Network) or OpenResult(source).command == "network"
    names = column_names(source, [TF, TG])
    if len(locate([TF, TG], names)) == 2:
        return True
    is_bed = len(names) < 4 or NUMBER.fullmatch(names[1]) or locate([START], names)
    return not is_bed and bool(NUMBER.fullmatch(names[2]))


def _named_controls(controls: Source) -> dict[str, TableSource]:
    if isinstance(controls, Mapping):
        require("elements" not in controls, "a control cannot be called 'elements'")
        return dict(controls)
    sources = controls if isinstance(controls, list | tuple | Iterator) else [controls]
    sources = list(sources)
    names = [Path(s).name if is_path(s) else f"control{i + 1}" for i, s in enumerate(sources)]
    if len({"elements", *names}) <= len(names):
        names = [f"{i + 1}: {source_name(source)}" for i, source in enumerate(sources)]
    return dict(zip(names, sources, strict=True))
