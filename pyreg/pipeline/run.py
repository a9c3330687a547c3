"""Running a whole study."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from pyreg.command import Loaded, command, load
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
from pyreg.pipeline.ledger import Ledger
from pyreg.pipeline.report import report
from pyreg.pipeline.stages import OUTPUT_NAMES, Skipped, Stage, Step, listed_files, plan
from pyreg.pipeline.stored_results import title
from pyreg.pipeline.study_folder import REPORT, StudyFolder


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
        runner = _Runner(config.output, record, means, options.force)
        runner.folder.check(config.output / REPORT)
        with reusing():
            steps = list(map(runner.load, plan(config, runner.found)))
        rows = list(map(runner.do, steps))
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
    runner.force |= any(row["status"] == "done" for row in rows)
    return save(pd.DataFrame([*rows, runner.do(last)]), record, None)


def _check_output_folder(config: Config, inputs: list[Path], record: Record) -> None:
    check_output(config.output, record, folder=True)
    for sheet in config.given("samples", "panel").values():
        inputs = [*inputs, *listed_files(sheet)]
    for name in (*OUTPUT_NAMES, REPORT, FOLDER_RECORD):
        for file in inputs:
            if file.resolve().is_relative_to((config.output / name).resolve()):
                cause = f"the run would overwrite this input; set another output in {config.path}"
                raise InputError(cause, file)


class _Runner:
    """Loads every stage that may have to run, so that no mistake waits for the end of long work."""

    def __init__(self, output: Path, record: Record, means: dict[str, Any], force: bool) -> None:
        self.force, self._means, self._ledger = force, means, Ledger(output, record)
        self.folder = StudyFolder(output, self._ledger, record)
        self._loaded: dict[str, Loaded] = {}
        self._coming: set[Path] = set()

    def load(self, step: Step) -> Step:
        if isinstance(step, Skipped):
            return step
        later = [f for f in files_in(step.arguments) if self._coming & {f, f.parent}]
        if later or not self._is_current(step):
            if not self._loaded:
                log.info("Checking the inputs")
            self.folder.check(*step.outputs.values())
            try:
                self._loaded[self._name(step)] = load(step.function, self._keywords(step), later)
            except InputError as error:
                if not step.is_extra:
                    raise
                reason = str(error).replace("`", "")
                for file in files_in([step.arguments, step.hidden_inputs]):  # it goes in the report
                    reason = reason.replace(str(file), file.name)
                return Skipped(step.command, reason, step.group, step.query)
            self._coming |= set(step.outputs.values())
        return step

    def found(self, stage: Stage) -> Any:
        name = self._name(stage)
        return self._loaded[name].found if name in self._loaded else self._ledger.note(name)

    def do(self, step: Step) -> dict[str, str]:
        row = {"command": step.command, "group": step.group, "query": step.query}
        shown = title(*row.values())
        reason = step.reason if isinstance(step, Skipped) else step.why_not()
        if isinstance(step, Skipped) or reason:
            log.info("== %s: skipped; %s", shown, reason)
            return row | {"status": "skipped", "output": "", "reason": reason}
        name = self._name(step)
        loaded, status = self._loaded.pop(name, None), "up to date"
        if self._is_current(step):
            log.info("== %s: up to date", shown)
        else:
            log.info("== %s", shown)
            loaded, status = loaded or load(step.function, self._keywords(step)), "done"
            if step.command == "network":
                self.folder.retire_other_samples(step.outputs["output"], loaded.found)
            self._ledger.start(name)
            loaded.compute()
            self._ledger.finish(name, self._key(step), list(step.outputs.values()), loaded.found)
        return row | {"status": status, "output": name, "reason": ""}

    def _name(self, stage: Stage) -> str:
        return self.folder.name(stage.outputs["output"])

    def _key(self, stage: Stage) -> str:
        return self._ledger.key(sorted(stage.arguments.items()), stage.hidden_inputs)

    def _is_current(self, stage: Stage) -> bool:
        name, outputs = self._name(stage), list(stage.outputs.values())
        return not self.force and self._ledger.is_current(name, self._key(stage), outputs)

    def _keywords(self, stage: Stage) -> dict[str, Any]:
        means = {k: v for k, v in self._means.items() if k in stage.function.options.DECLARED}
        return stage.arguments | stage.outputs | means
