"""Traits x groups, and each trait's likely genes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pyreg.annotation.traits.cell_types import MatchedPeaks
from pyreg.annotation.traits.genes import likely_genes
from pyreg.annotation.traits.variants import variants_in
from pyreg.command import Stage, stage
from pyreg.core.errors import first_names, require
from pyreg.core.log import log
from pyreg.core.record import Record, source_name
from pyreg.core.stats import benjamini_hochberg
from pyreg.core.thresholds import CONFIDENT_Q
from pyreg.io.cells.read import read_cells
from pyreg.io.reference.genes import read_genes
from pyreg.io.samples.sheet import SampleFiles, read_sample_sheet
from pyreg.io.store.result import Result, save
from pyreg.model.genes import Genes
from pyreg.model.intervals import Intervals
from pyreg.networks.contrast.units import Units, cell_units, sheet_units, with_reads
from pyreg.networks.infer.pseudobulk import pooled_peaks
from pyreg.networks.infer.samples import OpenPeaks, on_gene_contigs, sheet_expression
from pyreg.options.traits import Traits

_GENE_COLUMNS = "trait group query pip gene distance probability chrom pos ref alt"


@dataclass(frozen=True)
class TraitTables(Result):
    """Each trait's `cell_types` and, if genes were given, its `genes`."""

    cell_types: pd.DataFrame
    genes: pd.DataFrame | None = None


@stage(Traits)
def traits(options: Traits, record: Record) -> Stage[TraitTables]:
    """`TraitTables`, with `cell_types` (`trait group z q p`) and, given genes, `genes` (`trait
    group query pip gene distance probability`). Within a trait the surest group comes first.
    """
    genes = None if options.genes is None else read_genes(options.genes, record)
    expression: dict[str, pd.Series] = {}
    if options.cells is None:
        sheet = read_sample_sheet(options.samples, record, needs_expression=False)
        units = sheet_units(sheet, record)
        if genes is not None:
            expression = _expression(sheet, genes, options, record)
    else:
        cells = read_cells(
            options.cells, record, obs=options.obs, peaks=options.peaks, layer=options.layer
        )
        cells.require_counts()
        units = cell_units(cells, record, str(options.groupby), min_cells=options.min_cells)
        del cells
    groups = list(units.labels["group"].unique())
    cause = f"groups are set against each other, and there is only {groups[0]}"
    require(len(groups) > 1, f"{cause}; for one set of peaks, use enrich")
    if genes is not None:
        source = source_name(options.samples if options.cells is None else options.cells)
        on_gene_contigs(genes, source, units.features, record)
    variants, bases = {}, {}
    for trait, table in options.variants.items():
        variants[trait], bases[trait] = variants_in(units.features, trait, table, options, record)
    record.checks |= {"probabilities_from": bases, "groups": groups}
    yield groups

    if options.cells is None:
        units = with_reads(units, sheet, record, options.threads)
    peaks, openness = _by_group(units, groups, record)
    matched, tests, found = MatchedPeaks.of(peaks, openness), [], []
    for trait, table in variants.items():
        if bases[trait] == "positions":
            log.warning(
                "%s has no probabilities or p-values, so the variants of a locus count alike. If "
                "a column holds them, name it with `pip_column` or `p_column`.",
                trait,
            )
        row, peak = Intervals.of(table).overlap_pairs(peaks)
        shares = table["pip"].to_numpy()[row] / np.bincount(row)[row]
        weights = np.bincount(peak, shares, len(peaks))
        z, p = matched.test(weights, options.seed)
        counts = {"peaks": np.count_nonzero(weights), "pip_in_peaks": shares.sum()}
        test = pd.DataFrame({"trait": trait, "group": groups, "z": z, "p": p} | counts)
        tests.append(test.sort_values(["p", "z"], ascending=[True, False]))
        found.append(table.iloc[row].assign(trait=trait, peak=peak))
    cell_types = pd.concat(tests, ignore_index=True)
    # Within the trait too, or other traits' findings would lower the bar for one that has none.
    own = cell_types.groupby("trait")["p"].transform(benjamini_hochberg)
    cell_types.insert(3, "q", np.maximum(own, benjamini_hochberg(cell_types["p"])))

    listed = None
    if genes is not None:
        by_group = dict(zip(groups, openness.T, strict=True))
        listed = _genes(pd.concat(found), peaks, by_group, expression, genes, options, record)
        listed = cell_types[["trait", "group"]].merge(listed)
    result = save(TraitTables(cell_types, listed), record, options.output)
    for trait, rows in cell_types.groupby("trait", sort=False):
        passing = ", ".join(first_names(rows["group"][rows["q"] <= CONFIDENT_Q], 10)) or "no group"
        held = f"{rows['peaks'].iloc[0]:,}"
        log.info("%s, with variants in %s peaks, at q <= %s: %s", trait, held, CONFIDENT_Q, passing)
    return result


def _expression(
    sheet: list[SampleFiles], genes: Genes, options: Traits, record: Record
) -> dict[str, pd.Series]:
    """The mean of each group's samples that have some."""
    rows = [row for row in sheet if row.expression is not None]
    found = sheet_expression(rows, genes, record, options.expression_scale)
    means = pd.DataFrame(found).T.groupby(np.array([row.group or row.name for row in rows])).mean()
    return {str(group): mean for group, mean in means.iterrows()}


def _by_group(units: Units, groups: list[str], record: Record) -> tuple[Intervals, np.ndarray]:
    """The open peaks in genomic order, and peaks x groups: per million, averaged over samples."""
    totals = units.values.sum(axis=1, dtype=np.float64)
    empty = ", ".join(first_names(units.labels["donor"][totals == 0]))
    require(totals.all(), f"there is no signal in any peak of {empty}")
    members = units.labels["group"].to_numpy(object) == np.array(groups, object)[:, None]
    scale = 1e6 * members / totals / members.sum(axis=1, keepdims=True)
    openness, peaks = (scale.astype(np.float32) @ units.values).T, units.features
    order = peaks.genomic_order()
    order = order[(openness.any(axis=1) & (peaks.lengths > 0))[order]]
    record.leave_out("peaks", len(peaks) - len(order), "empty, or open in no group")
    return peaks[order], openness[order]


def _genes(
    hits: pd.DataFrame,
    peaks: Intervals,
    openness: dict[str, np.ndarray],
    expression: dict[str, pd.Series],
    genes: Genes,
    options: Traits,
    record: Record,
) -> pd.DataFrame:
    """By falling product of the variant's and the gene's probability."""
    variant = hits.reset_index().groupby(["trait", "index"]).ngroup().to_numpy()
    hits = hits.assign(variant=variant, query=hits["name"], pos=hits["start"] + 1)
    weak = hits["pip"].to_numpy() < options.min_pip
    record.leave_out("variants' genes", len(set(variant[weak])), "below `min_pip`")
    tables = []
    for group, own in openness.items():
        opened = OpenPeaks(peaks, own) if options.cells is None else pooled_peaks(peaks, own)
        pairs = likely_genes(hits[~weak], opened, expression.get(group), genes, options.reach)
        tables.append(pairs.assign(group=group))
    table = pd.concat(tables, ignore_index=True)
    lost = len(set(variant[~weak]) - set(table["variant"]))
    record.leave_out("variants' genes", lost, "no expressed gene within `reach`")
    order = np.lexsort((table["distance"], -table["pip"] * table["probability"]))
    return table.iloc[order][_GENE_COLUMNS.split()]
