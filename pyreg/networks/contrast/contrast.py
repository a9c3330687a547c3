"""The TFs, elements and edges that differ between groups."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pyreg.command import Stage, stage
from pyreg.core.errors import InputError, first_names, require
from pyreg.core.log import log
from pyreg.core.parallel import resolve_threads
from pyreg.core.record import Record, source_name
from pyreg.core.thresholds import CONFIDENT_Q
from pyreg.io.reference.genes import read_genes
from pyreg.io.reference.genome import open_genome
from pyreg.io.reference.motifs import load_motifs
from pyreg.io.samples.sheet import read_sample_sheet
from pyreg.io.store.checkpoints import checkpoints, resumed_map
from pyreg.io.store.result import Result, save
from pyreg.model.genes import GeneNames
from pyreg.networks.contrast import inputs
from pyreg.networks.contrast.changes import Tests
from pyreg.networks.contrast.comparison import Comparison, compare
from pyreg.networks.contrast.edges import EdgeModel
from pyreg.networks.contrast.sides import Sides, comparisons, sides
from pyreg.networks.contrast.sites import find_sites, tested_tfs
from pyreg.networks.contrast.tfs import ranked
from pyreg.networks.contrast.units import Units, with_reads
from pyreg.networks.infer.samples import on_gene_contigs
from pyreg.options.contrast import Contrast

_LEAST_PEAKS = 20
# Of replicates x peaks, in the comparisons that run side by side.
_VALUES_AT_ONCE = 30_000_000
_ABOUT = {
    "donors": "The donors are the replicates.",
    "samples": "The samples are the replicates.",
    "cells": "Without `donor`, the test is about these cells: q says that they differ, and not "
    "that the groups would differ in other donors.",
    "none": "Without replicates, the test is about these samples: q says that a change stands out "
    "from those of the other peaks or motifs, and not that it would recur in other donors.",
}


@dataclass(frozen=True)
class Contrasts(Result):
    """Every table has `within` after `group` if it was asked for."""

    groups: pd.DataFrame
    tfs: pd.DataFrame
    elements: pd.DataFrame
    edges: pd.DataFrame | None = None

    def headline(self) -> list[str]:
        lines, other = [], self.record["parameters"]["reference"] or "the rest"
        tables = self.tfs.groupby(
            [key for key in ("group", "within") if key in self.tfs], sort=False
        )
        for (labels, tfs), row in zip(tables, self.groups.itertuples(), strict=True):
            passing = tfs[tfs["q"] <= CONFIDENT_Q]
            higher, lower = (passing["TF"][sign * passing["effect"] > 0] for sign in (1, -1))
            lines.append(
                f"{' in '.join(labels)} against {other}, at q <= {CONFIDENT_Q}: "
                f"{row.elements_higher + row.elements_lower:,} elements; "
                f"TFs higher: {', '.join(higher.iloc[:5]) or 'none'}; "
                f"lower: {', '.join(lower.iloc[::-1].iloc[:5]) or 'none'}"
            )
        return lines


@stage(Contrast)
def contrast(options: Contrast, record: Record) -> Stage[Contrasts]:
    """`Contrasts`, with `tfs` (`group TF effect q rank`), `elements` (`group chrom start end effect
    q`), `groups` (each test's replicates and counts) and, given genes and RNA, `edges`.
    """
    library, genome = load_motifs(options.motifs, record), open_genome(options.genome)
    genes = None if options.genes is None else read_genes(options.genes, record)
    if options.cells is None:
        sheet = read_sample_sheet(options.samples, record, needs_expression=False)
        atac, rna = inputs.of_sheet(sheet, options, genes, record)
    else:
        atac, rna = inputs.of_cells(options, genes, record)
    planned, peaks = _planned(atac, options, record), atac.features
    source = source_name(options.samples if options.cells is None else options.cells)
    covered = genome.covers(peaks, record, "peaks for motifs and GC", source)
    if covered.sum() < _LEAST_PEAKS:
        cause = (
            f"a contrast needs {_LEAST_PEAKS} peaks on the genome, and there are {covered.sum()}"
        )
        raise InputError(cause, source)
    measured = None if rna is None else (genes or GeneNames([])).among(rna.features)
    tfs = tested_tfs(library, options.motif_tfs, measured, record)
    if genes is not None:
        on_gene_contigs(genes, source, peaks, record)
        if rna is None:
            log.warning("Edges need RNA as well as `genes`, so there will be none.")
    yield list(dict.fromkeys(group for _, group in planned))

    if options.cells is None:
        atac = with_reads(atac, sheet, record, options.threads)
    sites, evidence = find_sites(genome, peaks, covered, tfs, options.threads)
    model = None
    if genes and rna:
        model = EdgeModel.of(genes, rna.features, peaks, sites, evidence, record)
    covariates = np.column_stack([sites.gc, np.log(np.maximum(peaks.lengths, 1))])

    def both(plan: tuple[str, str]) -> tuple[Sides, Sides | None]:
        compared = sides(atac, *plan, options.reference)
        assert compared is not None
        return compared, sides(rna, *plan, options.reference) if rna else None

    def task(plan: tuple[str, str]) -> Comparison:
        compared, expressed = both(plan)
        return Comparison(compared, expressed if model else None, covariates, sites)

    sums = [(units.labels, units.values, units.are_counts) for units in (atac, rna) if units]
    made_from = sums, covariates, sites, model is None, record.parameters
    replicates = 2 * atac.labels["donor"].nunique()
    threads = min(
        resolve_threads(options.threads), _VALUES_AT_ONCE // (replicates * len(peaks)) + 1
    )
    with checkpoints(options.output, *made_from) as pieces:
        how = {"scheduler": options.scheduler, "threads": threads, "bulky": True}
        tested = resumed_map(compare, task, planned, pieces, description="Comparisons", **how)
        parts: dict[str, list[pd.DataFrame]] = {}
        for (within, group), piece in zip(planned, tested, strict=True):
            (compared, expressed), changed = both((within, group)), Tests(*piece["elements"])
            effect, p = piece["tfs"]
            table = pd.DataFrame({"TF": tfs.tfs, "effect": effect, "p": p, "family": tfs.families})
            if rna and expressed:
                table = table.assign(**_tf_expression(expressed, rna.features, tfs.tfs))
            elements = peaks.frame().assign(effect=changed.effect, q=changed.q, p=changed.p)
            found = {
                "tfs": _leading(ranked(table), "TF effect q rank p"),
                "elements": elements.dropna(),
            }
            if model and expressed:
                targets = Tests(*piece["genes"])
                found["edges"] = model.edges(compared, changed, expressed, targets, found["tfs"])
            found["groups"] = _summary(compared, _replicates(atac, compared, options), found)
            name = " in ".join(filter(None, [group, within]))
            _count_losses(name, compared, len(peaks) - len(found["elements"]), record)
            if rna and not expressed:
                record.leave_out("groups' expression", 1, "no RNA on one side", [name])
            labels = {"group": group} | ({"within": within} if options.within else {})
            for kind, rows in found.items():
                parts.setdefault(kind, []).append(_leading(rows.assign(**labels), " ".join(labels)))

        result = Contrasts(
            **{kind: pd.concat(each, ignore_index=True) for kind, each in parts.items()}
        )
        about = [_ABOUT[kind] for kind in result.groups["replicates"].unique()]
        record.checks["test"] = " ".join(about)
        result = save(result, record, options.output)
    _summarise(result)
    return result


def _planned(atac: Units, options: Contrast, record: Record) -> list[tuple[str, str]]:
    """Each `within` and group to test."""
    groups, reference = list(atac.labels["group"].unique()), options.reference
    listed = ", ".join(first_names(groups, 20))
    require(len(groups) > 1, f"a contrast needs two groups, and there is only {listed}")
    is_known = reference is None or reference in groups
    require(is_known, f"the `reference` {reference!r} is none of the groups: {listed}")
    every = list(comparisons(atac.labels, reference))
    alone = [f"{group} in {within}" for within, group, is_met in every if not is_met]
    require(len(alone) < len(every), "no value of `within` has two groups to compare")
    record.leave_out("contrasts", len(alone), "nothing to compare with", alone, large=True)
    return [(within, group) for within, group, is_met in every if is_met]


def _tf_expression(rna: Sides, genes: pd.Index, tfs: pd.Index) -> dict[str, np.ndarray]:
    """Per million on each side; NaN for a TF that was not measured."""
    rows, scaled = GeneNames(genes).find(tfs), rna.values / rna.values.sum(axis=1, keepdims=True)
    means = (np.append(1e6 * scaled[s].mean(axis=0, dtype=float), np.nan)[rows] for s in rna.both)
    return dict(zip(["expression", "other_expression"], means, strict=True))


def _leading(table: pd.DataFrame, columns: str) -> pd.DataFrame:
    return table[list(dict.fromkeys([*columns.split(), *table]))]


def _replicates(atac: Units, compared: Sides, options: Contrast) -> str:
    if not compared.df:
        return "none"
    return (
        "cells" if atac.are_pools else "donors" if options.donor or compared.paired else "samples"
    )


def _summary(compared: Sides, replicates: str, found: dict[str, pd.DataFrame]) -> pd.DataFrame:
    row = {"replicates": replicates, "paired": compared.paired, "n": compared.size}
    row["other_n"] = len(compared.values) - compared.size
    for kind in ("tfs", "elements"):
        effects = found[kind]["effect"][found[kind]["q"] <= CONFIDENT_Q]
        row |= {f"{kind}_higher": (effects > 0).sum(), f"{kind}_lower": (effects < 0).sum()}
    return pd.DataFrame([row])


def _count_losses(name: str, compared: Sides, closed: int, record: Record) -> None:
    record.leave_out("peaks", closed, "open on neither side of the comparison", group=name)
    reason = f"on one side only of {name}, where the others are paired"
    record.leave_out("donors", len(compared.unpaired), reason, compared.unpaired)


def _summarise(result: Contrasts) -> None:
    for kind in result.groups["replicates"].unique():
        (log.warning if kind in ("cells", "none") else log.info)(_ABOUT[kind])
    for line in result.headline():
        log.info("%s", line)
