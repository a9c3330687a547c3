"""Running a whole study."""

import os
from pathlib import Path

import pandas as pd

from pyreg.command import command
from pyreg.core.cluster import connect
from pyreg.core.errors import InputError
from pyreg.core.log import log
from pyreg.core.record import Record
from pyreg.core.reuse import reusing
from pyreg.io.store.atomic import atomic_file
from pyreg.io.store.records import FOLDER_RECORD, record_json
from pyreg.io.store.result import save
from pyreg.io.store.table_files import check_output
from pyreg.options.studies import Run
from pyreg.pipeline.config import Config, files_in, read_config
from pyreg.pipeline.report.page import report
from pyreg.pipeline.runner import DONE, SKIPPED, Runner
from pyreg.pipeline.screen import Screen
from pyreg.pipeline.stages import COMMANDS, OUTPUT_NAMES, Stage, Step, listed_files, plan
from pyreg.pipeline.study_folder import REPORT


@command(Run)
def run(options: Run, record: Record) -> pd.DataFrame:
    """A row per stage: `command group query status output reason`. The status is `done`, `up to
    date` or `skipped`, and `output` is relative to the study's output folder.
    """
    config = read_config(options.study)
    files = files_in([config.inputs, config.tables])
    record.add_input("input", files)
    record.parameters |= config.given("seed")
    _check_output_folder(config, [config.path, *files], record)
    with connect(options.scheduler) as client:
        means = {"threads": options.threads, "scheduler": client, "collect": False}
        runner, screen = Runner(config.output, record, means, options.force), Screen()
        runner.folder.check(config.output / REPORT)
        log.info("Checking the inputs")
        with reusing(), screen.sparing():
            steps = list(map(runner.load, plan(config, runner.found)))
        rows = _do(steps, runner, screen)
    runner.folder.retire_all_but({REPORT, *(row["output"] for row in rows)})

    # The report reads this record, and finds the files for its figures from the output folder.
    record.parameters["stages"] = [{k: row[k] for k in row if k != "status"} for row in rows]
    references = record.parameters["references"] = config.given("genes", "motifs")
    for key, value in references.items():
        if isinstance(value, Path):
            references[key] = os.path.relpath(value.resolve(), config.output.resolve())
    with atomic_file(config.output / FOLDER_RECORD, record) as temporary:
        temporary.write_bytes(record_json(record))

    made = [config.output / row["output"] for row in rows if row["output"]]
    made_from = [config.output / FOLDER_RECORD, *made, *files]
    results = {"results": str(config.output)}  # as a Path it would count the report itself
    last = Stage(report, results, {"output": config.output / REPORT}, hidden_inputs=made_from)
    runner.force |= any(row["status"] == DONE for row in rows)
    rows += _do([last], runner, screen)
    screen.close()
    log.info("The report is %s", config.output / REPORT)
    return save(pd.DataFrame(rows), record, None)


def _do(steps: list[Step], runner: Runner, screen: Screen) -> list[dict[str, str]]:
    """The steps' rows. Those of one command are done together, under one line on the screen."""
    rows: dict[int, dict[str, str]] = {}
    skipped: dict[str, list[str]] = {}
    for name in sorted({step.command for step in steps}, key=COMMANDS.index):
        own = {number: step for number, step in enumerate(steps) if step.command == name}
        due = sum(map(runner.is_due, own.values()))
        if due:
            log.info("%s%s", name, f", {due} times" * (due > 1))
        made = screen.follow(list(own.values()), runner.do)
        rows |= dict(zip(own, made, strict=True))
        reasons = [row["reason"] for row in made if row["status"] == SKIPPED]
        if reasons:
            times = f" ({len(reasons)} of {len(own)})" * (len(own) > len(reasons))
            skipped.setdefault(reasons[0], []).append(name + times)
        elif not due:
            log.info("%s: up to date", name)
    for reason, names in skipped.items():
        log.info("Skipped %s: %s", ", ".join(names), reason)
    return [rows[number] for number in sorted(rows)]


def _check_output_folder(config: Config, inputs: list[Path], record: Record) -> None:
    check_output(config.output, record, folder=True)
    for sheet in config.given("samples", "panel").values():
        inputs = [*inputs, *listed_files(sheet)]
    for name in (*OUTPUT_NAMES, REPORT, FOLDER_RECORD):
        for file in inputs:
            if file.resolve().is_relative_to((config.output / name).resolve()):
                cause = f"the run would overwrite this input; set another output in {config.path}"
                raise InputError(cause, file)
