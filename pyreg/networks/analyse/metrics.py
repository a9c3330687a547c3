"""How one network measures up to each kind of reference."""

from collections.abc import Sized
from typing import Any

import numpy as np
import pandas as pd

from pyreg.core.errors import no_match
from pyreg.core.record import Record
from pyreg.core.stats import average_precision, overlap_p
from pyreg.model.contigs import match_contigs, on_shared_contigs, require_shared_contigs
from pyreg.model.genes import GeneNames
from pyreg.model.intervals import Intervals
from pyreg.model.network import Network

Row = dict[str, Any]
Pairs = set[tuple[int, int]]


def pairs_among(network: Network, tfs: GeneNames, genes: GeneNames) -> Pairs:
    """The edges from `tfs` to `genes`, as positions in these."""
    tf = tfs.find(network.tfs, distinct=True)[network.tf]
    gene = genes.find(network.genes, distinct=True)[network.gene]
    known = (tf >= 0) & (gene >= 0)
    return set(zip(tf[known].tolist(), gene[known].tolist(), strict=True))


def element_weights(network: Network) -> pd.DataFrame:
    """`chrom start end gene weight`: the summed score of the gene's edges through the element."""
    edge, element = network.element_pairs()
    sums = pd.Series(network.score[edge]).groupby([element, network.gene[edge]]).sum()
    element, gene = (sums.index.get_level_values(level) for level in (0, 1))
    return network.elements[element].frame().assign(gene=network.genes[gene], weight=sums.array)


def edge_accuracy(predicted: Pairs, known: Pairs) -> Row:
    correct = len(predicted & known)
    return {
        "predicted": len(predicted),
        "known": len(known),
        "correct": correct,
        "precision": correct / (len(predicted) or np.nan),
        "recall": correct / len(known),
        "f1": 2 * correct / (len(predicted) + len(known)),
    }


def binding_precision(
    name: str, network: Network, chip: pd.DataFrame, background: Intervals | None, record: Record
) -> list[Row]:
    """Per TF, the share of its elements under its ChIP peaks, and the share of all elements."""
    contigs, elements = chip["chrom"].unique(), network.elements
    assayed = on_shared_contigs(
        f"elements of {name}", name, elements.chrom, "the ChIP file", contigs, record
    )
    everywhere = elements if background is None else background
    everywhere = everywhere[match_contigs(everywhere.chrom, contigs).notna().to_numpy()]
    edge, element = network.element_pairs()
    bindings = pd.DataFrame({"tf": network.tf[edge], "element": element})[assayed[element]]
    by_tf = {network.tfs[tf]: own for tf, own in bindings.groupby("tf")["element"].unique().items()}
    factor, factors = pd.factorize(chip["TF"])
    rows, absent = [], []
    for tf, peaks in chip.groupby(GeneNames(network.tfs).spelled(factors).to_numpy()[factor]):
        if tf not in by_tf:
            absent.append(tf)
            continue
        bound = elements[by_tf[tf]].overlaps(peaks)
        base_rate = everywhere.overlaps(peaks).mean()
        rows.append(
            {
                "TF": tf,
                "elements": len(bound),
                "bound": bound.sum(),
                "precision": bound.mean(),
                "base_rate": base_rate,
                "fold": bound.mean() / (base_rate or np.nan),
            }
        )
    if not rows:
        raise no_match("TF", name, network.tfs, "the ChIP file", absent)
    record.leave_out("ChIP factors", len(absent), f"they have no element in {name}", absent)
    return rows


def crispr_accuracy(name: str, weights: pd.DataFrame, tests: pd.DataFrame, record: Record) -> Row:
    """A test scores the highest probability, or else the summed weight, of its gene's elements."""
    on_contig = on_shared_contigs(
        "CRISPR tests", "the CRISPR file", tests["chrom"], name, weights["chrom"], record
    )
    tests = tests[on_contig]
    predicted, names = pd.factorize(weights["gene"])
    genes = GeneNames.listed(names)
    tested, predicted = genes.find(tests["gene"]), genes.find(names)[predicted]
    if (tested < 0).all():
        raise no_match("gene", name, names, "the CRISPR file", tests["gene"])
    test, element = Intervals.of(tests).overlap_pairs(weights)
    same = tested[test] == predicted[element]
    column, gather = ("probability", np.maximum) if "probability" in weights else ("weight", np.add)
    scores = np.zeros(len(tests))
    gather.at(scores, test[same], weights[column].to_numpy()[element[same]])
    return {
        "tests": len(tests),
        "scored": np.count_nonzero(scores),
        "positives": tests["regulated"].sum(),
        "average_precision": average_precision(tests["regulated"], scores),
        "base_rate": tests["regulated"].mean(),
    }


def target_enrichment(
    name: str,
    network: Network,
    listed: list[str],
    regions: Intervals | None,
    background: GeneNames | None,
) -> Row:
    """Eq. 14: how much more often the targets of `regions` are expected genes than others are."""
    universe, targets = background or GeneNames(network.genes), network.genes
    expected = set(universe.find(listed)) - {-1}
    if not expected:
        raise no_match("gene", "the background", universe.names, "the list", listed)
    if regions is not None:
        require_shared_contigs(name, network.elements.chrom, "the regions", regions.chrom)
        edge, element = network.element_pairs()
        inside = network.elements.overlaps(regions)[element]
        targets = targets[np.unique(network.gene[edge[inside]])]
    predicted = set(universe.find(targets)) - {-1}
    found = len(predicted & expected)
    return {
        "predicted": len(predicted),
        "expected": len(expected),
        "found": found,
        "background": len(universe),
        "fold": found * len(universe) / (len(expected) * (len(predicted) or np.nan)),
        "p": overlap_p(found, len(universe), len(expected), len(predicted)),
    }


def network_overlap(
    names: tuple[str, str], first: Network, second: Network, background: GeneNames | None
) -> list[Row]:
    """What two networks share (Fig. 3e). Elements count as shared where they overlap."""
    own, others = (each.tfs.union(each.genes) for each in (first, second))
    if (GeneNames.listed(own).find(others) < 0).all():
        raise no_match("gene", names[0], own, names[1], others)

    def row(item: str, a: Sized, b: Sized, shared: int, p: float = np.nan) -> Row:
        sizes = {"item": item, "first": len(a), "second": len(b), "shared": shared}
        return sizes | {"share_of_first": shared / (len(a) or np.nan), "p": p}

    rows = []
    for item, a, b in [("TFs", first.tfs, second.tfs), ("targets", first.genes, second.genes)]:
        shared, p = a.intersection(GeneNames(a).spelled(b, distinct=True)), np.nan
        if background:
            both, *counts = (len(set(background.find(each)) - {-1}) for each in (shared, a, b))
            p = overlap_p(both, len(background), *counts)
        rows.append(row(item, a, b, len(shared), p))
    shared = int(first.elements.overlaps(second.elements).sum())
    rows.append(row("elements", first.elements, second.elements, shared))
    tfs, genes = GeneNames(first.tfs), GeneNames(first.genes)
    shared = len(pairs_among(first, tfs, genes) & pairs_among(second, tfs, genes))
    return [*rows, row("edges", first, second, shared)]
