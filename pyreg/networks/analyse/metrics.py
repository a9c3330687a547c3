"""How one network measures up to each kind of reference. Gene names are in upper case here."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import hypergeom

from pyreg.core.errors import no_match
from pyreg.core.record import Record
from pyreg.core.stats import average_precision
from pyreg.io.store.networks import explode_elements
from pyreg.model.contigs import match_contigs, on_shared_contigs, require_shared_contigs
from pyreg.model.intervals import Intervals

Row = dict[str, Any]
Pairs = set[tuple[str, str]]
_PLACE = ["chrom", "start", "end"]


@dataclass
class Prediction:
    """A named network, with the views of it that the measures need."""

    name: str
    edges: pd.DataFrame

    def __post_init__(self) -> None:
        self.edges = self.edges.assign(**{c: self.edges[c].str.upper() for c in ("TF", "TG")})

    @cached_property
    def bindings(self) -> pd.DataFrame:
        """A row per edge and element."""
        return explode_elements(self.edges)

    @cached_property
    def elements(self) -> pd.DataFrame:
        return self.bindings.drop_duplicates("RE")[_PLACE]

    def pairs(self, among: set[str] | None = None) -> Pairs:
        edges = self.edges
        if among is not None:
            edges = edges[edges["TF"].isin(among) & edges["TG"].isin(among)]
        return set(zip(edges["TF"], edges["TG"], strict=True))

    def element_weights(self) -> pd.DataFrame:
        """Per element and gene, the summed score of the edges that use the element."""
        edge = self.bindings["edge"].to_numpy()
        rows = self.bindings.assign(
            gene=self.edges["TG"].to_numpy()[edge], weight=self.edges["Score"].to_numpy()[edge]
        )
        return rows.groupby([*_PLACE, "gene"], observed=True, as_index=False)["weight"].sum()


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
    network: Prediction, chip: pd.DataFrame, background: pd.DataFrame | None, record: Record
) -> list[Row]:
    """Per TF, the share of its elements under its ChIP peaks, and the share of all elements."""
    contigs = chip["chrom"].unique()
    own = network.elements["chrom"]
    on_shared_contigs(
        f"elements of {network.name}", network.name, own, "the ChIP file", contigs, record
    )

    def assayed(regions: pd.DataFrame) -> pd.DataFrame:
        return regions[match_contigs(regions["chrom"], contigs).notna()]

    everywhere = assayed(network.elements if background is None else background)
    bindings = assayed(network.bindings)
    by_tf = bindings.groupby(network.edges["TF"].to_numpy()[bindings["edge"]])
    rows, absent = [], []
    for tf, peaks in chip.groupby(chip["TF"].str.upper()):
        if tf not in by_tf.indices:
            absent.append(tf)
            continue
        bound = Intervals.of(by_tf.get_group(tf).drop_duplicates("RE")).overlaps(peaks)
        base_rate = Intervals.of(everywhere).overlaps(peaks).mean()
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
        raise no_match("TF", network.name, network.edges["TF"], "the ChIP file", absent)
    record.leave_out("ChIP factors", len(absent), f"they have no element in {network.name}", absent)
    return rows


def crispr_accuracy(name: str, weights: pd.DataFrame, tests: pd.DataFrame, record: Record) -> Row:
    """A test scores the summed weight, for its gene, of the elements that it overlaps."""
    on_contig = on_shared_contigs(
        "CRISPR tests", "the CRISPR file", tests["chrom"], name, weights["chrom"], record
    )
    tests = tests[on_contig]
    tested, predicted = (table["gene"].str.upper().to_numpy() for table in (tests, weights))
    if not set(tested) & set(predicted):
        raise no_match("gene", name, predicted, "the CRISPR file", tested)
    test, element = Intervals.of(tests).overlap_pairs(weights)
    same = tested[test] == predicted[element]
    scores = np.bincount(test[same], weights["weight"].to_numpy()[element[same]], len(tests))
    return {
        "tests": len(tests),
        "scored": np.count_nonzero(scores),
        "positives": tests["regulated"].sum(),
        "average_precision": average_precision(tests["regulated"], scores),
        "base_rate": tests["regulated"].mean(),
    }


def target_enrichment(
    network: Prediction,
    expected: set[str],
    regions: pd.DataFrame | None,
    background: set[str] | None,
) -> Row:
    """Eq. 14: how much more often the targets of `regions` are expected genes than others are."""
    targets = network.edges["TG"]
    universe = background or set(targets)
    if not expected & universe:
        raise no_match("gene", "the background", sorted(universe), "the list", sorted(expected))
    if regions is not None:
        require_shared_contigs(
            network.name, network.elements["chrom"], "the regions", regions["chrom"]
        )
        targets = targets.iloc[
            network.bindings["edge"][Intervals.of(network.bindings).overlaps(regions)]
        ]
    predicted, expected = set(targets) & universe, expected & universe
    found = len(predicted & expected)
    return {
        "predicted": len(predicted),
        "expected": len(expected),
        "found": found,
        "background": len(universe),
        "fold": found * len(universe) / (len(expected) * (len(predicted) or np.nan)),
        "p": hypergeom.sf(found - 1, len(universe), len(expected), len(predicted)),
    }


def network_overlap(
    first: Prediction, second: Prediction, background: set[str] | None
) -> list[Row]:
    """What two networks share (Fig. 3e). Elements count as shared where they overlap."""
    names = [set(each.edges["TF"]) | set(each.edges["TG"]) for each in (first, second)]
    if not names[0] & names[1]:
        raise no_match("gene", first.name, sorted(names[0]), second.name, sorted(names[1]))

    def row(item: str, sizes: tuple[int, int], shared: int, p: float = np.nan) -> Row:
        share = shared / (sizes[0] or np.nan)
        return {"item": item, "first": sizes[0], "second": sizes[1], "shared": shared} | {
            "share_of_first": share,
            "p": p,
        }

    rows = []
    for item, column in [("TFs", "TF"), ("targets", "TG")]:
        a, b = set(first.edges[column]), set(second.edges[column])
        p = np.nan
        if background:
            counts = (len(a & background), len(b & background))
            p = hypergeom.sf(len(a & b & background) - 1, len(background), *counts)
        rows.append(row(item, (len(a), len(b)), len(a & b), p))
    shared = int(Intervals.of(first.elements).overlaps(second.elements).sum())
    rows.append(row("elements", (len(first.elements), len(second.elements)), shared))
    shared = len(first.pairs() & second.pairs())
    return [*rows, row("edges", (len(first.edges), len(second.edges)), shared)]
