"""What makes the results doubtful: large losses, failed checks, few cells, no replicates."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from markupsafe import Markup

from pyreg.core.record import Record
from pyreg.core.thresholds import CONFIDENT_Q
from pyreg.io.store.network_folder import sample_groups
from pyreg.pipeline.report.blocks import Section, Table, stacked
from pyreg.pipeline.report.results import Results, Shown
from pyreg.pipeline.report.words import cell, listing, say

_FEW_CELLS = 100
_MOST_MISMATCHES = 0.05
_REPLICATES = {
    "none": "<b>No replicates:</b> differences may not recur in other samples.",
    "cells": "<b>No donors were given:</b> differences may be of donor or batch.",
}


def losses(results: Results) -> Iterator[Markup]:
    """One sentence for each kind of large loss, however many stages had it."""
    kinds: dict[tuple[str, str], list[tuple[str, dict[str, Any]]]] = {}
    for each in results.items:
        for entry in filter(_is_large, each.record.get("left_out", ())):
            is_partial = entry["reason"].startswith("on contigs that")
            kind = (
                ("", "")
                if is_partial
                else (entry["what"], results.without_folders(entry["reason"]))
            )
            kinds.setdefault(kind, []).append((each.command, entry))
    for (what, reason), found in sorted(kinds.items(), key=lambda item: bool(item[0][0])):
        stages = listing(dict.fromkeys(command for command, _ in found))
        entry = max(
            (entry for _, entry in found),
            key=lambda e: ("of" in e, e["what"] == "peaks", e["count"]),
        )
        amount = f"{entry['count'] * 100 // entry['of']}%" if "of" in entry else entry["count"]
        if what:
            examples = results.without_folders(", ".join(entry["examples"][:3]))
            examples = examples and f" ({examples}{', …' * (len(entry['examples']) > 3)})"
            text = "<b>{} of the {} left out</b> of {}: {}{}."
            yield say(text, amount, what, stages, reason, examples)
        else:
            text = "<b>Only part of the genome</b> was used in {}: {} of the {} are {}."
            yield say(text, stages, amount, entry["what"], results.without_folders(entry["reason"]))


def _is_large(entry: dict[str, Any]) -> bool:
    return "of" in entry or entry.get("large", False)


def failures(results: Results) -> list[Markup]:
    found = [text for each in results.items for text in _failures(each)]
    kinds = [
        kind
        for each in results.of("contrast")
        for kind in each.frame("groups", "replicates")["replicates"]
    ]
    if not kinds:
        networks = (sample_groups(each.source, Record("report")) for each in results.of("network"))
        kinds = ["none" for groups in networks if groups.is_unique and len(groups) > 1]
    found += [say(text) for kind, text in _REPLICATES.items() if kind in kinds]
    cells = _cells(results)
    if few := [group for group, number in cells.items() if number < _FEW_CELLS]:
        text = "<b>Few cells:</b> under {} in {}, so much is missed."
        found.append(say(text, _FEW_CELLS, listing(few, 3)))
    return list(dict.fromkeys(found))


def _failures(result: Shown) -> Iterator[Markup]:
    checks = result.checks
    for text in checks.get("missing_q", ()):
        if not text.startswith("q_diff"):  # as with any one group
            yield say("<b>Untested links:</b> {}.", text)
    alleles = checks.get("alleles_against_genome", {})
    if alleles.get("mismatch", 0) > _MOST_MISMATCHES * sum(alleles.values()):
        text = "<b>Alleles do not match the genome</b> for {} of the variants{}: check the build."
        share = f"{alleles['mismatch'] / sum(alleles.values()):.0%}"
        yield say(text, share, f" of {result.query}" if result.query else "")
    if empty := [name for name, own in checks.get("samples", {}).items() if not own["edges"]]:
        yield say("<b>No edges</b> in the network of {}.", listing(empty))
    if result.command == "consensus":
        table = _replicates(result)
        overlap = table["overlap"].fillna(0)
        if len(odd := table["replicate"][(overlap < overlap.median() / 2) | (overlap < 0.05)]):
            yield say(
                "<b>Replicates disagree:</b> few edges of {} are in the others.", listing(odd)
            )


def _cells(results: Results) -> dict[str, int]:
    """By group, or by sample where only networks were made."""
    found = [each.checks.get("cells_per_group") for each in results.items]
    found += [each.checks.get("cells") for each in results.of("network", "elements")]
    return next(filter(None, found), {})


def _replicates(consensus: Shown) -> pd.DataFrame:
    table = pd.DataFrame(consensus.checks["replicates"])
    table = table.rename(
        columns={"jaccard_with_others": "overlap", "rank_correlation_with_others": "agreement"}
    )
    table = table.astype({"overlap": float, "agreement": float})
    return table.assign(
        replicate=[Path(name).name for name in table["replicate"]], group=consensus.group
    )


def checks(results: Results, doubts: list[Markup]) -> Section:
    groups, samples, alleles, others = [], [], [], []
    for each in results.items:
        own = dict(each.checks)
        if each.command == "coaccess":
            names = {
                "cells_per_group": "cells",
                "links_per_group": "pairs with a score",
                f"links_at_q_{CONFIDENT_Q}": "links that pass",
            }
            table = pd.DataFrame(
                {label: own.pop(key) for key, label in names.items() if key in own}
            )
            groups.append(table.astype(float).reset_index(names="group"))
        if each.command == "network":
            table = pd.DataFrame.from_dict(own.pop("samples"), "index").filter(
                ["elements", "edges"]
            )
            samples.append(
                table.assign(cells=pd.Series(own.pop("cells", {}), dtype=float)).reset_index(
                    names="sample"
                )
            )
        if counts := own.pop("alleles_against_genome", None):
            alleles.append(
                pd.DataFrame([{"set": each.query or each.group} | counts]).drop_duplicates()
            )
        own.pop("replicates", None)
        others += [
            (each.title, key.replace("_", " "), results.without_folders(cell(value)))
            for key, value in own.items()
        ]
    on_replicates = (
        "Overlap is the mean share of edges that a replicate has in common with another, and "
        "agreement the rank correlation of their scores."
    )
    on_alleles = "Whether a variant's allele is the genome's. Many mismatches mean another build."
    blocks = [
        *(doubts or [say("No check failed, and the records mark no large loss of input.")]),
        Table(
            "Cells and links per group",
            stacked(groups),
            "Noise has scores too; only links that pass count.",
        ),
        Table(
            "Networks per sample",
            stacked(samples),
            "An element is an open peak; an edge joins a TF to a gene.",
        ),
        Table(
            "Agreement of replicates",
            stacked(map(_replicates, results.of("consensus"))),
            on_replicates,
        ),
        Table("Alleles against the genome", stacked(alleles).drop_duplicates(), on_alleles),
        _left_out(results),
        Table("Other checks", pd.DataFrame(others, columns=["stage", "check", "value"])),
    ]
    return Section("checks", "How far can it be trusted?", blocks=blocks)


def _left_out(results: Results) -> Table:
    rows = []
    for each in results.items:
        for entry in each.record.get("left_out", ()):
            texts = entry["reason"], ", ".join(entry["examples"]), entry.get("remedy", "")
            counts = entry["count"], entry.get("of"), entry["what"]
            rows.append(
                (_is_large(entry), each.title, *counts, *map(results.without_folders, texts))
            )
    columns = ["large", "stage", "count", "of", "what", "reason", "examples", "remedy"]
    table = pd.DataFrame(rows, columns=columns).sort_values("large", ascending=False, kind="stable")
    return Table(
        "All that was left out",
        table.drop(columns="large").astype({"of": float}),
        "The large losses come first.",
    )
