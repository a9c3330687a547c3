"""Running a whole study."""

import inspect
import os
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from pyreg.core.cluster import connect
from pyreg.core.errors import InputError
from pyreg.core.log import log
from pyreg.core.parallel import resolve_threads
from pyreg.core.record import PathLike, Record
from pyreg.io.store.atomic import atomic_file
from pyreg.io.store.records import FOLDER_RECORD, record_json
from pyreg.io.store.result import save
from pyreg.io.store.table_files import check_output
from pyreg.pipeline.config import Config, files_in, read_config
from pyreg.pipeline.ledger import Ledger
from pyreg.pipeline.preflight import Findings, preflight
from pyreg.pipeline.report import report
from pyreg.pipeline.stages import OUTPUT_NAMES, Skipped, Stage, listed_files, plan
from pyreg.pipeline.study_folder import REPORT, StudyFolder


def run(
    study: PathLike, *, threads: int | None = None, scheduler: Any = None, force: bool = False
) -> pd.DataFrame:
    """Do every stage that a study's inputs allow, and write its report.

    `study` is a TOML file; its paths are relative to it. The whole file and every input are checked
    first. A stage is done again only if its inputs' content or its parameters changed, or its
    output did, or with `force`. `scheduler` is a Dask scheduler's address or a Client.

    Returns a row per stage: `command group query status output reason`. The status is `done`,
    `up to date` or `skipped`, and `output` is relative to the study's output folder.
    """
    config = read_config(study)
    listed = [
        file for sheet in config.given("samples", "panel").values() for file in listed_files(sheet)
    ]
    files = files_in([config.inputs, config.tables])
    record = Record("run", {"study": config.path, "input": files}, {"seed": config.seed})
    _check_output_folder(config, [config.path, *files, *listed], record)
    ledger = Ledger(config.output, record)
    folder = StudyFolder(config.output, ledger, record)
    folder.check(config.output / REPORT)

    with connect(scheduler) as client:
        key = ledger.key(config.inputs, config.tables, listed)
        if force or not ledger.is_current("checks", key):
            log.info("Checking the inputs")
            ledger.finish("checks", key, note=asdict(preflight(config)))
        means = {"threads": resolve_threads(threads), "scheduler": client}
        findings = Findings(**ledger.note("checks"))
        rows, statuses = [], []
        for step in plan(config, findings):
            row = {"command": step.command, "group": step.group, "query": step.query}
            if isinstance(step, Skipped):
                log.info("== %s: skipped; %s", _title(step), step.reason)
                rows.append(row | {"output": "", "reason": step.reason})
                statuses.append("skipped")
            else:
                if step.command == "network":
                    folder.retire_other_samples(step.outputs["output"], findings.samples)
                statuses.append(_make(step, folder, ledger, means, force))
                output = step.outputs["output"].relative_to(config.output).as_posix()
                rows.append(row | {"output": output, "reason": ""})

    folder.retire_all_but({REPORT, *(row["output"] for row in rows)})
    # The report reads this record, and finds the files for its figures from the output folder.
    record.parameters["stages"] = rows
    record.parameters["references"] = {
        key: os.path.relpath(value.resolve(), config.output.resolve())
        if isinstance(value, Path)
        else value
        for key, value in config.given("genes", "motifs").items()
    }
    with atomic_file(config.output / FOLDER_RECORD, record) as temporary:
        temporary.write_bytes(record_json(record))
    made = [config.output / row["output"] for row in rows if row["output"]]
    made_from = [config.output / FOLDER_RECORD, *made, *files]
    outputs = {"output": config.output / REPORT}
    last = Stage("report", partial(report, config.output), {}, outputs, hidden_inputs=made_from)
    statuses.append(_make(last, folder, ledger, means, force or "done" in statuses))
    rows = [*rows, {"command": "report", "group": "", "query": "", "output": REPORT, "reason": ""}]
    table = pd.DataFrame(rows)
    table.insert(3, "status", statuses)
    return save(table, record, None)


def _check_output_folder(config: Config, inputs: list[Path], record: Record) -> None:
    check_output(config.output, record, folder=True)
    for name in (*OUTPUT_NAMES, REPORT, FOLDER_RECORD):
        for file in inputs:
            if file.resolve().is_relative_to((config.output / name).resolve()):
                cause = f"the run would overwrite this input; set another output in {config.path}"
                raise InputError(cause, file)


def _make(
    stage: Stage, folder: StudyFolder, ledger: Ledger, means: dict[str, Any], force: bool
) -> str:
    outputs = list(stage.outputs.values())
    name = folder.name(outputs[0])
    key = ledger.key(stage.arguments, stage.hidden_inputs, _library_release(stage.arguments))
    if not force and ledger.is_current(name, key, outputs):
        log.info("== %s: up to date", _title(stage))
        return "up to date"
    log.info("== %s", _title(stage))
    folder.check(*outputs)
    ledger.start(name)
    accepted = inspect.signature(stage.function).parameters
    usable = {keyword: value for keyword, value in means.items() if keyword in accepted}
    stage.function(**stage.arguments, **stage.outputs, **usable)
    ledger.finish(name, key, outputs)
    return "done"


def _library_release(arguments: dict[str, Any]) -> str:
    """`jaspar` names no file, and its motifs change with the package that holds them."""
    return version("pyjaspar") if isinstance(arguments.get("motifs"), str) else ""


def _title(step: Stage | Skipped) -> str:
    return ", ".join(filter(None, [step.command, step.group, step.query]))
