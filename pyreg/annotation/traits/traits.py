"""Traits x groups, and each trait's likely genes."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pyreg.annotation.traits.cell_types import MatchedPeaks
from pyreg.annotation.traits.genes import likely_genes
from pyreg.annotation.traits.variants import TraitVariants, variants_in
from pyreg.command import Stage, stage
from pyreg.core.errors import first_names, require
from pyreg.core.log import log
from pyreg.core.record import Record, source_name
from pyreg.core.stats import benjamini_hochberg
from pyreg.core.thresholds import CONFIDENT_Q
from pyreg.io.cells.read import cell_options, stream_cells
from pyreg.io.reference.genes import read_genes
from pyreg.io.samples.sheet import read_sample_sheet
from pyreg.io.store.result import Result, save
from pyreg.model.genes import Genes
from pyreg.model.intervals import Intervals
from pyreg.networks.contrast import inputs
from pyreg.networks.contrast.units import Units, cell_units, sheet_units, with_reads
from pyreg.networks.infer.pseudobulk import pooled_peaks
from pyreg.networks.infer.samples import OpenPeaks, on_gene_contigs
from pyreg.options.traits import Traits

_TRAITS_SHOWN = 50
_GENE_COLUMNS = "trait group query pip gene distance probability chrom pos ref alt"


@dataclass(frozen=True)
class TraitTables(Result):
    """Each trait's `cell_types` and, if genes were given, its `genes`."""

    cell_types: pd.DataFrame
    genes: pd.DataFrame | None = None

    def headline(self) -> list[str]:
        return [
            f"{trait}, with variants in {rows['peaks'].iloc[0]:,} peaks, at q <= {CONFIDENT_Q}: "
            + (", ".join(first_names(rows["group"][rows["q"] <= CONFIDENT_Q], 10)) or "no group")
            for trait, rows in self.cell_types.groupby("trait", sort=False)
        ]


@stage(Traits)
def traits(options: Traits, record: Record) -> Stage[TraitTables]:
    """`TraitTables`, with `cell_types` (`trait group z q p`) and, given genes, `genes` (`trait
    group query pip gene distance probability`). Within a trait the surest group comes first.
    """
    genes = None if options.genes is None else read_genes(options.genes, record)
    if options.cells is None:
        sheet = read_sample_sheet(options.samples, record, needs_expression=False)
        if genes is None:
            units, rna = sheet_units(sheet, record), None
        else:
            units, rna = inputs.of_sheet(sheet, options, genes, record)
    else:
        units, rna = _of_cells(options, genes, record)
    groups = list(units.labels["group"].unique())
    cause = f"groups are set against each other, and there is only {groups[0]}"
    require(len(groups) > 1, f"{cause}; for one set of peaks, use enrich")
    if genes is not None:
        source = source_name(options.samples if options.cells is None else options.cells)
        on_gene_contigs(genes, source, units.features, record)
    files = {
        label: variants_in(units.features, label, table, options, record)
        for label, table in options.variants.items()
    }
    bases = {label: each.basis for label, each in files.items()}
    record.checks |= {"probabilities_from": bases, "groups": groups}
    yield groups

    if options.cells is None:
        units = with_reads(units, sheet, record, options.threads)
    peaks, openness = _by_group(units, groups, record)
    for label in (label for label, basis in bases.items() if basis == "positions"):
        log.warning(
            "%s has no probabilities or p-values, so the variants of a locus count alike. If "
            "a column holds them, name it with `pip_column` or `p_column`.",
            label,
        )
    names, variants = _named(files)
    row, peak = Intervals.of(variants).overlap_pairs(peaks)
    hits = variants.iloc[row].assign(variant=row, peak=peak)
    shares = hits["pip"].to_numpy() / np.bincount(row)[row]
    matched, tests, of_trait = MatchedPeaks.of(peaks, openness), [], hits.groupby("trait").indices
    for trait in names:
        own = of_trait.get(trait, row[:0])
        weights = np.bincount(peak[own], shares[own], len(peaks))
        z, p = matched.test(weights, options.seed)
        counts = {"peaks": np.count_nonzero(weights), "pip_in_peaks": shares[own].sum()}
        test = pd.DataFrame({"trait": trait, "group": groups, "z": z, "p": p} | counts)
        tests.append(test.sort_values(["p", "z"], ascending=[True, False]))
    cell_types = pd.concat(tests, ignore_index=True)
    # Within the trait too, or other traits' findings would lower the bar for one that has none.
    own = cell_types.groupby("trait")["p"].transform(benjamini_hochberg)
    cell_types.insert(3, "q", np.maximum(own, benjamini_hochberg(cell_types["p"])))

    listed = None
    if genes is not None:
        by_group = dict(zip(groups, openness.T, strict=True))
        listed = _genes(hits, peaks, by_group, _expression(rna), genes, options, record)
        listed = cell_types[["trait", "group"]].merge(listed)
    result = save(TraitTables(cell_types, listed), record, options.output)
    for line in result.headline()[:_TRAITS_SHOWN]:
        log.info("%s", line)
    return result


def _of_cells(options: Traits, genes: Genes | None, record: Record) -> tuple[Units, Units | None]:
    cells = stream_cells(options.cells, record, **cell_options(options))
    cells.require_counts()
    columns = str(options.groupby), None, None
    atac = cell_units(cells, record, *columns, min_cells=options.min_cells)
    if genes is None:
        return atac, None
    return atac, inputs.rna_of_cells(cells, atac, columns, options, genes, record)


def _expression(rna: Units | None) -> dict[str, pd.Series]:
    """Per million, for the groups that have some."""
    if rna is None:
        return {}
    table = pd.DataFrame(rna.values.toarray(), columns=rna.features, dtype=float)
    means = table.groupby(rna.labels["group"].to_numpy()).mean()
    if rna.are_pools:
        means = 1e6 * means.div(means.sum(axis=1), axis=0)
    return {str(group): mean for group, mean in means.iterrows()}


def _named(files: dict[str, TraitVariants]) -> tuple[list[str], pd.DataFrame]:
    """The traits, and all their variants.

    A file's only trait has the file's name. Of several each keeps its own, unless that is taken.
    """
    uses = Counter(name for each in files.values() if each.traits[1:] for name in each.traits)
    names: list[str] = []
    tables = []
    for label, each in files.items():
        own = dict.fromkeys(each.traits, label)
        for name in filter(None, own if len(own) > 1 else ()):
            own[name] = name if uses[name] == 1 and name not in files else f"{label}/{name}"
        names += own.values()
        tables.append(each.rows.assign(trait=each.rows["trait"].map(own).astype(object)))
    return names, pd.concat([table for table in tables if len(table)] or tables, ignore_index=True)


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
    variant = hits["variant"].to_numpy()
    hits = hits.assign(query=hits["name"], pos=hits["start"] + 1)
    weak = hits["pip"].to_numpy() < options.min_pip
    record.leave_out("variants' genes", len(set(variant[weak])), "below `min_pip`")
    tables = []
    for group, own in openness.items():
        opened = OpenPeaks(peaks, own) if options.cells is None else pooled_peaks(peaks, own)
        pairs = likely_genes(hits[~weak], opened, expression.get(group), genes, options)
        tables.append(pairs.assign(group=group))
    table = pd.concat(tables, ignore_index=True)
    lost = len(set(variant[~weak]) - set(table["variant"]))
    record.leave_out("variants' genes", lost, "no expressed gene within `reach`")
    order = np.lexsort((table["distance"], -table["pip"] * table["probability"]))
    return table.iloc[order][_GENE_COLUMNS.split()]
