"""What networks hold: each gene's TFs and elements, and the TFs' tiers."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from markupsafe import Markup

from pyreg import plot
from pyreg.core.record import Record
from pyreg.io.store.network_folder import Networks, read_network, sample_groups
from pyreg.pipeline.report.blocks import Listing, Picture, Table
from pyreg.pipeline.report.results import Results, Shown
from pyreg.pipeline.report.rows import (
    assigned,
    conformed,
    in_kilobases,
    renamed,
    with_element,
)
from pyreg.pipeline.report.words import count, names, say

_LIKELY = 0.25  # from this probability, most pairs are confirmed by CRISPR tests
_IS_LIKELY_AND_DISTAL = (pc.field("probability") >= _LIKELY) & (pc.field("probability") < 1)
_TIERS_P = 0.05
_MOST_DRAWN_NETWORKS = 2


@dataclass(frozen=True)
class Regulation:
    """A network without regulons or probabilities, as PECA2's, gives its scores and weights."""

    regulons: Listing
    edges: Listing
    elements: Listing
    weights: Listing

    @classmethod
    def of(cls, results: Results) -> "Regulation":
        networks, both = results.of("network"), results.of("network", "elements")
        scored = [each for each in networks if not _has_regulons(each)]
        scored += results.of("consensus", "edges") if not networks else []
        probable = [each for each in both if "probability" in each.columns("elements")]
        weighed = [each for each in both if each not in probable]
        headings = {"gene": "Its regulators", "TF": "Its targets"}
        return cls(
            Listing(headings, chain(*map(_regulons, networks)), "targets"),
            Listing(headings, chain(*map(_edges, scored)), "Score"),
            Listing(
                {"gene": f"Its elements outside the promoter, from a probability of {_LIKELY}"},
                chain(*(_elements(each, "probability") for each in probable)),
                "regulates",
            ),
            Listing(
                {"gene": "Its elements"},
                chain(*(_elements(each, "weight") for each in weighed)),
                "weight",
            ),
        )

    @property
    def listings(self) -> list[Listing]:
        return [self.elements, self.weights, self.regulons, self.edges]


def edge_blocks(network: Shown) -> tuple[Markup, Table]:
    """For a network alone."""
    edges = read_network(network.source).edge_table()
    tfs = edges.groupby("TF", observed=True)["Score"].agg(strength="sum", genes="size")
    tfs = (
        tfs.sort_values("strength", ascending=False, kind="stable")
        .reset_index()
        .astype({"TF": str})
    )
    text = "{} has {}. By their summed scores, which are no test, its leading TFs are {}."
    label = network.group or "The network"
    answer = say(
        text if len(tfs) else "{} has {}.", label, count(len(edges), "edge"), names(tfs["TF"], 6)
    )
    return answer, Table(f"The TFs of {network.group or 'the network'}", tfs)


def architecture_blocks(architecture: Shown, results: Results) -> list[Any]:
    """A sentence and, in a study of few networks, figures."""
    tfs = architecture.frame("tfs", "TF tier", "strength").sort_values("strength", ascending=False)
    p = architecture.frame("density", "", "p")["p"].max()
    drivers = tfs["TF"][tfs["tier"].isin(["upstream", "core"])]
    if p <= _TIERS_P and len(drivers):
        text = "The TFs regulate one another more densely than by chance (p = {}), led by {}."
        blocks: list[Any] = [say(text, p, names(drivers, 6))]
    else:
        text = "The TFs regulate one another no more densely than by chance{}."
        blocks = [say(text, "" if pd.isna(p) else f" (p = {p:.2g})")]
    if len(results.of("architecture")) <= _MOST_DRAWN_NETWORKS:
        caption = (
            "TF tiers: upstream TFs regulate the others, downstream TFs are regulated by them, and "
            "core TFs do both."
        )
        blocks.append(Picture(caption, partial(plot.tiers, architecture.source)))
        if network := _network_of(architecture, results):
            caption = "TF modules: the TFs with a like pattern of targets."
            blocks.append(Picture(caption, partial(plot.modules, network, architecture.source)))
    return blocks


def tiers_listing(architecture: Shown) -> Listing:
    batches = architecture.batches("tfs", "TF tier module", "strength")
    rows = (assigned(batch, group=architecture.group) for batch in batches)
    return Listing({"TF": "Its tier and module"}, rows, "strength")


def _network_of(architecture: Shown, results: Results) -> Path | None:
    """In a study's folder, which may have moved, the network is found by its name."""
    folders = [each.source for each in results.of("network") if isinstance(each.source, Path)]
    folders += [architecture.source.parent] if isinstance(architecture.source, Path) else []
    nearby = (folder / path.name for path in architecture.paths("network") for folder in folders)
    return next(filter(Path.is_file, nearby), architecture.input("network"))


def _has_regulons(networks: Shown) -> bool:
    return any(map(len, networks.batches("regulons", "TF")))


def _by_group(networks: Shown, batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
    groups = sample_groups(networks.source, Record("report"))
    samples, labels = (pa.array(list(each), pa.large_string()) for each in (groups.index, groups))
    for batch in batches:
        group = labels.take(pc.index_in(batch["sample"], samples))
        yield assigned(batch, group=group).drop_columns("sample")


def _regulons(networks: Shown) -> Iterator[pa.Table]:
    for batch in _by_group(
        networks, networks.batches("regulons", "sample TF TG", "probability sign")
    ):
        yield renamed(batch, TG="gene", probability="targets")


def _edges(result: Shown) -> Iterator[pa.Table]:
    is_folder = result.command == "network"
    groups = sample_groups(result.source, Record("report")) if is_folder else {None: result.group}
    for sample, group in groups.items():
        if isinstance(result.source, Networks) and sample not in result.source.networks:
            continue  # an AnnData holds no whole networks
        edges = pa.Table.from_pandas(read_network(result.source, sample).edge_table())
        yield assigned(renamed(conformed(edges, "TF TG", "Score"), TG="gene"), group=group)


def _elements(result: Shown, measure: str) -> Iterator[pa.Table]:
    batches = result.batches("elements", "gene chrom sample group", f"start end distance {measure}")
    if measure == "probability":
        batches = (batch.filter(_IS_LIKELY_AND_DISTAL) for batch in batches)
    for batch in _by_group(result, batches) if result.command == "network" else batches:
        batch = in_kilobases(with_element(batch)).select(
            ["gene", "element", "distance", measure, "group"]
        )
        yield renamed(batch, probability="regulates")
