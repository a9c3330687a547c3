"""Which stages a study has, and what each is made from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from pyreg.annotation.annotate import explain
from pyreg.annotation.enrich import enrich
from pyreg.core.record import Record
from pyreg.io.cells.read import is_matrix
from pyreg.io.samples.sheet import read_sample_sheet
from pyreg.io.store.atomic import safe_file_name
from pyreg.io.store.records import read_record
from pyreg.io.tables import Column, read_table
from pyreg.links.analyse.compare import compare
from pyreg.links.fit.coaccess import coaccess
from pyreg.networks.analyse.architecture import architecture
from pyreg.networks.consensus.combine import consensus
from pyreg.networks.infer.network import network
from pyreg.networks.infer.priors import priors
from pyreg.pipeline.config import QUERY_KINDS, Config, files_in
from pyreg.pipeline.preflight import Findings

LINKS = "links.tsv.gz"
# All that the stages write lies under these names in the output folder.
OUTPUT_NAMES = (LINKS, "comparison", "priors", "networks", "groups")
_CELL_KEYS = ("cells", "groupby", "obs", "peaks", "layer")


@dataclass(frozen=True)
class Stage:
    """A call of `function(**arguments, **outputs)`; Paths among the arguments are its inputs."""

    command: str
    function: Callable[..., object]
    arguments: dict[str, Any]
    outputs: dict[str, Path]
    group: str = ""
    query: str = ""
    hidden_inputs: list[Path] = field(default_factory=list)  # those that a sample sheet lists


@dataclass(frozen=True)
class Skipped:
    command: str
    reason: str
    group: str = ""
    query: str = ""


Step = Stage | Skipped


def plan(config: Config, findings: Findings) -> Iterator[Step]:
    """The steps in order. Run each before asking for the next: later ones follow from results."""
    links = config.output / LINKS
    if "cells" in config.inputs:
        yield from _link_steps(config, links)
    else:
        yield from (Skipped(name, "the study has no cells") for name in ("coaccess", "compare"))

    lacking = config.lacking("genome", "genes", "motifs")
    if lacking or not findings.samples:
        reason = f"the study has no {' or '.join(lacking or ['rna', 'expression'])}"
        later = ("network", "consensus", "architecture", "annotate", "enrich")
        yield from (Skipped(name, reason) for name in later)
        return
    yield from _network_steps(config, findings, links)

    columns = [Column("sample"), Column("group", blank_ok=True), Column("file")]
    samples = read_table(config.output / "networks/networks.tsv", columns, Record("run"))
    # Only a shared group says that samples are replicates.
    groups = samples["group"].where(samples["group"] != "", samples["sample"])
    for group, members in samples.groupby(groups, sort=False):
        yield from _group_steps(config, group, members)
    if not config.given(*QUERY_KINDS):
        reason = "the study has no variants, regions or targets"
        yield from (Skipped(name, reason) for name in ("annotate", "enrich"))


def listed_files(sheet: Path | None) -> list[Path]:
    rows = [] if sheet is None else read_sample_sheet(sheet, Record("run"))
    return files_in([[row.peaks, row.expression, row.reads] for row in rows])


def _link_steps(config: Config, links: Path) -> Iterator[Step]:
    # Donors differ in many peaks at once, which would pass for links.
    options = {"covariates": list(config.given("donor").values())} | config.tables["coaccess"]
    options |= {"seed": config.seed, "collect": False}
    yield Stage("coaccess", coaccess, config.given(*_CELL_KEYS) | options, {"output": links})

    if "groupby" not in config.inputs:
        yield Skipped("compare", "the cells have no groupby, so there is one group")
        return
    if not any(read_record(links)["checks"]["links_per_group"].values()):
        yield Skipped("compare", "no links were found")
        return
    arguments = {"links": links, "seed": config.seed} | config.tables["compare"]
    if "genes" in config.inputs:
        cells = config.inputs["cells"]
        if is_matrix(cells):
            arguments["peaks"] = cells  # triplets do not list their peaks
        arguments |= config.given("peaks", "genes", "gene_sets")
        if not config.lacking("genome", "motifs"):
            arguments |= config.given("genome", "motifs")
        if "gene_signal" in arguments:
            arguments |= config.given("groupby", "obs")
    yield Stage("compare", compare, arguments, {"output": config.output / "comparison"})


def _network_steps(config: Config, findings: Findings, links: Path) -> Iterator[Step]:
    given, options = config.inputs, config.tables["network"]
    arguments = config.given("genome", "genes", "motifs", "motif_tfs", "priors") | options
    arguments |= config.given("expression_scale")
    panel = given.get("panel", given.get("samples") if findings.learns_priors else None)
    if panel is not None and "priors" not in given:
        arguments["priors"] = config.output / "priors"
        learning = {"samples": panel} | config.given("genes", "expression_scale")
        learning |= {key: options[key] for key in options.keys() & {"reach"}}
        outputs = {"output": arguments["priors"]}
        yield Stage("priors", priors, learning, outputs, hidden_inputs=listed_files(panel))
    elif "samples" in given and "priors" not in given:
        yield Skipped("priors", "there is no panel, and the sheet has too few samples or groups")

    if "samples" in given:
        arguments["samples"] = given["samples"]
    else:
        arguments |= config.given(*_CELL_KEYS, "donor", "rna", "rna_layer", "expression", "columns")
    if "cells" in given:
        arguments["links"] = links
    outputs, listed = {"output": config.output / "networks"}, listed_files(given.get("samples"))
    yield Stage(
        "network", network, arguments | {"seed": config.seed}, outputs, hidden_inputs=listed
    )


def _group_steps(config: Config, group: str, members: pd.DataFrame) -> Iterator[Step]:
    folder = config.output / "groups" / safe_file_name(group)
    samples = list(members["sample"])
    replicates = [config.output / "networks" / file for file in members["file"]]
    own = replicates[0]
    if len(replicates) == 1:
        yield Skipped("consensus", "it has one sample, whose network is used as it is", group)
    else:
        own, options = folder / "consensus.txt", config.tables["consensus"]
        weights = [options.get("weights", {}).get(sample, 1) for sample in samples]
        arguments = options | {"networks": replicates, "weights": weights}
        yield Stage("consensus", consensus, arguments, {"output": own}, group)

    arguments = {"network": own, "seed": config.seed} | config.tables["architecture"]
    outputs = {"output": folder / "architecture"}
    yield Stage("architecture", architecture, arguments | config.given("gene_sets"), outputs, group)

    for kind in QUERY_KINDS:
        for name, file in config.inputs.get(kind, {}).items():
            query = {kind: file} | (config.given("chain", "p_column") if kind == "variants" else {})
            place = folder / "queries" / safe_file_name(name)
            yield _annotation(config, own, samples, query, place, group, name)
            if kind != "targets":
                options = config.tables["enrich"]
                arguments = {"elements": own, "seed": config.seed} | query | options
                arguments["sizes"] = config.inputs.get("sizes", config.inputs["genome"])
                yield Stage(
                    "enrich", enrich, arguments, {"output": place / "enrichment.tsv"}, group, name
                )


def _annotation(
    config: Config,
    own: Path,
    samples: list[str],
    query: dict[str, Any],
    place: Path,
    group: str,
    name: str,
) -> Stage:
    options = config.tables["annotate"]
    arguments = {"network": own, "min_z": options.get("min_z")} | query
    files = {"output": "edges", "query_summary": "queries", "element_summary": "elements"}
    if "variants" in query:
        files["effects"] = "effects"
        arguments |= options | config.given("genome", "motifs", "motif_tfs")
        arguments["expression"] = config.output / "networks/sample_expression.tsv.gz"
        arguments |= {"sample": samples, "expression_scale": "linear"}
        if "p_value" in config.tables["network"]:
            arguments["motif_p_value"] = config.tables["network"]["p_value"]
    outputs = {keyword: place / f"{file}.tsv" for keyword, file in files.items()}
    return Stage("annotate", explain, arguments, outputs, group, name)
