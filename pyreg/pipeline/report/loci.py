"""The strongest loci, each with the reason for its choice."""

from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.compute as pc

from pyreg import plot
from pyreg.io.cells.containers import files_read
from pyreg.io.cells.read import is_matrix
from pyreg.io.reference.regions import parse_region_names
from pyreg.pipeline.report.blocks import Fold, Locus, Picture, Section
from pyreg.pipeline.report.lookup import Index
from pyreg.pipeline.report.regulation import Regulation
from pyreg.pipeline.report.results import Results
from pyreg.pipeline.report.words import name, say

# Accessibility is read from the study's inputs, which must not take longer than all else.
_MOST_INPUT_BYTES = 100_000_000
_MOST_TRACKS = 16
_CAPTIONS = {
    ("cells", "samples"): "Bars are accessibility, on one scale for all groups.",
    ("elements",): "An arc below a track joins an element to the gene that it may regulate.",
    ("links",): "A link's arc joins two peaks that open in the same cells.",
}


def loci(
    results: Results,
    chosen: list[Locus],
    leaders: pd.DataFrame,
    regulation: Regulation,
    index: Index,
) -> Section:
    section, genes = Section("loci", "Which loci stand out?"), results.reference("genes")
    if (edge := _leading_edge(leaders, regulation, index)) is not None:
        chosen = [*chosen, _target_locus(edge, regulation, index)]
    tracks, groups = _tracks(results), results.groups
    for locus in chosen:
        shown = tracks | locus.shown
        if "cells" not in tracks:
            shown.pop("groupby", None)
        if ("gene" in shown and genes is None) or not shown.keys() & {"links", "elements", *tracks}:
            continue
        if len(groups) > _MOST_TRACKS and locus.group:
            kept = {locus.group, *groups[: _MOST_TRACKS - 1]}
            shown["groups"] = [group for group in groups if group in kept]
        caption = " ".join(text for keys, text in _CAPTIONS.items() if shown.keys() & keys)
        picture = Picture(f"{locus.title}. {caption}", partial(plot.locus, genes=genes, **shown))
        section.picture = section.picture or picture
        section.blocks.append(Fold(locus.title, [locus.reason, picture], not section.blocks))
    if section.blocks and not tracks:
        text = (
            "Accessibility is not drawn: the cells or samples are large, or not at hand as files. "
            "<code>pyreg plot locus</code> draws it."
        )
        section.blocks.append(say(text))
    return section


def _leading_edge(leaders: pd.DataFrame, regulation: Regulation, index: Index) -> pd.Series | None:
    """The likeliest target of the first TF of the group whose TFs stand out most."""
    edges = index.selection(regulation.regulons).rows
    if leaders.empty or not len(edges):
        return None
    score = leaders.groupby("group")["score"].transform("max")
    for leader in leaders.loc[score.sort_values(ascending=False, kind="stable").index].itertuples():
        own = edges.filter((pc.field("TF") == leader.TF) & (pc.field("group") == leader.group))
        if len(own):
            return own.to_pandas().nlargest(1, "targets").iloc[0]
    return None


def _target_locus(edge: pd.Series, regulation: Regulation, index: Index) -> Locus:
    index.featured.add(edge["gene"])
    reason = say(
        "Chosen because the TFs of {} stand out most, and {} is the likeliest target of their "
        "leader, {} (probability {}).",
        *(edge["group"], name(edge["gene"]), name(edge["TF"]), f"{edge['targets']:.2f}"),
    )
    shown: dict[str, Any] = {"gene": edge["gene"]}
    rows = index.selection(regulation.elements).rows
    if len(rows) and len(rows := rows.filter(pc.field("gene") == edge["gene"]).to_pandas()):
        places = parse_region_names(list(rows["element"]), None).reset_index(drop=True)
        shown["elements"] = places.assign(
            gene=rows["gene"], probability=rows["regulates"], group=rows["group"]
        )
        shown["flank"] = max(int(1300 * rows["distance"].max()), 25_000)
    return Locus(
        f"{edge['gene']}, a target of {edge['TF']} in {edge['group']}", reason, shown, edge["group"]
    )


def _files_of(path: Path) -> list[Path]:
    return (files_read(path) or list(path.iterdir())) if path.is_dir() else [path]


def _tracks(results: Results) -> dict[str, Any]:
    """The keywords for accessibility, from the first result whose inputs are at hand and small."""
    for each in results.of("network", "contrast", "traits", "coaccess"):
        if sheet := each.input("samples"):
            tracks: dict[str, Any] = {"samples": sheet}
            # Of indexed alignments, only a part is read.
            files = [f for f in each.paths("peaks", "reads") if f.suffix not in (".bam", ".cram")]
        elif (cells := each.by_sample("cells")) and is_matrix(cells) and not each.query:
            files = [file for path in each.paths("cells", "obs") for file in _files_of(path)]
            tracks = {"cells": cells, "obs": each.by_sample("obs")}
            tracks |= {key: each.parameters.get(key) for key in ("groupby", "layer")}
        else:
            continue
        if (
            all(map(Path.exists, files))
            and sum(f.stat().st_size for f in files) <= _MOST_INPUT_BYTES
        ):
            return tracks
    return {}
