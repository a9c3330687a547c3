"""What was run: the stages, their inputs and their parameters."""

from pathlib import Path

import pandas as pd
from markupsafe import Markup

from pyreg.pipeline.report.blocks import Section, Table
from pyreg.pipeline.report.results import Results, title
from pyreg.pipeline.report.words import cell, count, listing, say


def scope(results: Results) -> Markup:
    """What the page is about, in a few words."""
    cells = max(
        (sum(each.checks.get("cells_per_group", {}).values()) for each in results.items), default=0
    )
    samples = sum(len(each.checks["samples"]) for each in results.of("network"))
    parts = [count(cells, "cell")] if cells else [count(samples, "sample")] if samples else []
    parts += [count(len(groups), "group")] if (groups := results.groups) else []
    commands = dict.fromkeys(each.command for each in results.items)
    return say("{}", " in ".join(parts)) or say("The results of {}", listing(commands))


def records(results: Results) -> Section:
    inputs, parameters = [], []
    for each in results.items:
        for source in each.record.get("inputs", ()):
            name = Path(source["path"]).name if "path" in source else f"a {source['object']}"
            inputs.append((each.command, source["role"], name, source.get("bytes")))
        given = {"pyreg_version": each.record.get("pyreg_version")} | each.parameters
        parameters += [
            (each.command, key, results.without_folders(cell(value)))
            for key, value in given.items()
            if value is not None
        ]
    skipped = [
        (title(s["command"], s["query"]), results.without_folders(s["reason"]))
        for s in results.skipped
    ]
    tables = {
        "Stages that were skipped": pd.DataFrame(skipped, columns=["stage", "reason"]),
        "Inputs": pd.DataFrame(inputs, columns=["stage", "role", "file", "bytes"]),
        "Parameters": pd.DataFrame(parameters, columns=["stage", "name", "value"]),
    }
    commands = dict.fromkeys(each.command for each in results.items)
    blocks = [Table(label, table.drop_duplicates()) for label, table in tables.items()]
    return Section(
        "run", "What was run?", blocks=[say("The stages were {}.", listing(commands, 30)), *blocks]
    )
