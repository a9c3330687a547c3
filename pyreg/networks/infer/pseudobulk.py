"""Single cells summed into a sample per group and donor."""

from collections.abc import Container, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from pyreg.core.arrays import Indices
from pyreg.core.errors import InputError, first_names, no_match, require
from pyreg.core.record import Record, source_name
from pyreg.io.cells.pairing import read_paired_rna, with_rna
from pyreg.io.cells.read import cell_options, has_rna, stream_cells
from pyreg.io.samples.expression import (
    expression_columns,
    find_column,
    gene_names,
    own_column,
    per_million,
)
from pyreg.model.cells import Cells
from pyreg.model.genes import GeneNames
from pyreg.model.intervals import Intervals
from pyreg.networks.infer.panel import MIN_PANEL_SAMPLES
from pyreg.networks.infer.samples import OpenPeaks, Sample, mean_expression
from pyreg.options.networks import Elements, Network

# A peak matrix holds no reads between its peaks, so its average peak is put at the fold
# enrichment that is usual for a called peak.
MEAN_OPENNESS = 5.0

# A group and a donor.
Key: TypeAlias = tuple[str, str]
CellOptions: TypeAlias = Network | Elements
ALL: Key = ("all", "")


def pseudobulk(
    options: CellOptions, genes: GeneNames, record: Record
) -> tuple[list[Sample], list[Sample], Cells | None]:
    """The samples; the panel to learn priors from, empty if too small; the cells if with RNA."""
    cells = stream_cells(options.cells, record, **cell_options(options))
    cells.require_counts()
    members = _members(cells, "atac", options, record)
    if options.expression is not None:
        expression = bulk_expression(options, list(members), genes, record)
    elif isinstance(options, Elements) and options.rna is None and not has_rna(options.cells):
        expression = dict.fromkeys(members, pd.Series(dtype=float))
    else:
        cells = _with_rna(cells, options, record)
        expression = _single_cell_expression(cells, options, list(members), genes, record)

    peaks = cells.peaks
    order = np.lexsort((peaks.end, peaks.start, peaks.contigs.argsort().argsort()[peaks.contig]))
    order = order[peaks.lengths[order] > 0]
    record.leave_out("peaks", len(peaks) - len(order), "length 0")
    peaks = Intervals.of(peaks[order].frame())  # networks name their elements by position
    sums = _sums(cells, "atac", {key: members[key] for key in expression})
    counts = {key: sums[_name(key)].to_numpy()[order] for key in expression}
    record.checks["cells"] = {_name(key): len(members[key]) for key in counts}

    def sample(name: str, keys: list[Key]) -> Sample:
        total = np.sum([counts[key] for key in keys], axis=0)
        require(total.any(), f"the cells of {name!r} have no counts in any peak")
        sizes = [len(members[key]) for key in keys]
        pooled = sum(n / sum(sizes) * expression[key] for n, key in zip(sizes, keys, strict=True))
        return Sample(name, keys[0][0], pooled_peaks(peaks, total), pooled)

    samples = [sample(_name(key), [key]) for key in counts]
    groups = list(dict.fromkeys(group for group, _ in counts))
    panel = samples if len(groups) > 1 and len(samples) >= MIN_PANEL_SAMPLES else []
    if len(groups) >= MIN_PANEL_SAMPLES:
        panel = [sample(g, [key for key in counts if key[0] == g]) for g in groups]
    return samples, panel, cells if "rna" in cells.assays else None


def pooled_peaks(peaks: Intervals, counts: np.ndarray) -> OpenPeaks:
    """`counts` are summed over cells, on any scale."""
    density = counts / peaks.lengths
    openness = MEAN_OPENNESS * density / density.mean()
    return OpenPeaks(peaks, openness, openness >= MEAN_OPENNESS)


def _members(cells: Cells, assay: str, options: CellOptions, record: Record) -> dict[Key, Indices]:
    """The cells of each group and donor that has enough of them in the assay."""
    least, what = options.min_cells, "cells" if assay == "atac" else "RNA cells"
    donor = _donor(options)
    labels = pd.DataFrame(
        {
            "group": cells.ordered_labels(options.groupby, "all"),
            "donor": cells.ordered_labels(donor),
        },
        range(len(cells)),
    ).iloc[cells.assays[assay].rows]
    unlabelled = cells.obs.index[labels.index[labels.isna().any(axis=1)]]
    record.leave_out(what, len(unlabelled), "no group or donor", unlabelled, of=len(labels))
    groups = labels.dropna().groupby(["group", "donor"], observed=True)
    members = {key: rows.index.to_numpy() for key, rows in groups}
    small = {key: len(rows) for key, rows in members.items() if len(rows) < least}
    require(len(small) < len(members), f"no group and donor has {least} {what}; see `min_cells`")
    reason = f"their group and donor has fewer than {least}"
    remedy = "Give coarser groups, or lower `min_cells`."
    lost, names = sum(small.values()), map(_name, small)
    record.leave_out(what, lost, reason, names, of=len(labels), remedy=remedy, large=True)
    return {key: rows for key, rows in members.items() if key not in small}


def _with_rna(cells: Cells, options: CellOptions, record: Record) -> Cells:
    if options.rna is None and not has_rna(options.cells):
        cause = "holds no RNA; give `rna`, or bulk RNA per group as `expression`"
        raise InputError(cause, source_name(options.cells))
    rna, one_file = read_paired_rna(options, record)
    columns = [column for column in (options.groupby, _donor(options)) if column]
    return with_rna(cells, rna, columns, one_file=one_file, own_labels=options.obs is None)


def _single_cell_expression(
    cells: Cells, options: CellOptions, keys: list[Key], genes: GeneNames, record: Record
) -> dict[Key, pd.Series]:
    name = cells.assays["rna"].source
    members = _members(cells, "rna", options, record)
    found = _with_expression(keys, members, name, list(map(_name, members)), record)

    index = gene_names([cells.genes["gene"], cells.genes["gene_id"]], genes, name, record)
    sums = _sums(cells, "rna", {key: members[key] for key in found}).set_axis(index)
    scaled = per_million(sums.clip(lower=0), name)
    return {key: scaled[_name(key)] for key in found}


def bulk_expression(
    options: CellOptions, keys: list[Key], genes: GeneNames, record: Record
) -> dict[Key, pd.Series]:
    table = options.expression
    present, stated = expression_columns(table), dict(options.columns or {})
    if not options.groupby:
        stated = stated or {"all": [own_column(present, None, table, "as `columns` all=NAME")]}
    if unknown := stated.keys() - {name for key in keys for name in (_name(key), key[0])}:
        groups = [group for group, _ in keys]
        raise no_match("group", "the choice of columns", sorted(unknown), "the cells' side", groups)

    def columns(key: Key) -> Sequence[str]:
        names = (_name(key), key[0])
        options = [*map(stated.get, names), *(find_column(present, name) for name in names)]
        chosen = next(filter(None, options), [])
        return [chosen] if isinstance(chosen, str) else chosen

    found = _with_expression(keys, list(filter(columns, keys)), source_name(table), present, record)
    chosen = {_name(key): columns(key) for key in found}
    means = mean_expression(table, chosen, genes, record, options.expression_scale)
    return {key: means[_name(key)] for key in found}


def _with_expression(
    keys: list[Key], have: Container[Key], source: str, offered: Sequence[str], record: Record
) -> list[Key]:
    found = [key for key in keys if key in have]
    if not found:
        raise no_match("group", "the ATAC", map(_name, keys), source, offered)
    lacking = [_name(key) for key in keys if key not in found]
    reason = f"no expression under their name in {source}"
    remedy = f"It has {', '.join(first_names(offered, 20))}. Name the groups alike in both."
    record.leave_out(
        "samples", len(lacking), reason, lacking, of=len(keys), remedy=remedy, large=True
    )
    return found


def _sums(cells: Cells, assay: str, members: Mapping[Key, Indices]) -> pd.DataFrame:
    """A column for each sample, under its name."""
    names = pd.Index(map(_name, members))
    clashing = names[names.str.casefold().duplicated()]
    require(
        clashing.empty, f"two samples would be called {', '.join(clashing[:1])}; rename a group"
    )
    samples = np.full(len(cells), None)
    for name, rows in zip(names, members.values(), strict=True):
        samples[rows] = name
    return cells.aggregate(samples, assay=assay)[names]


def _donor(options: CellOptions) -> str | None:
    return options.donor if isinstance(options, Network) else None


def _name(key: Key) -> str:
    return "_".join(filter(None, key))
