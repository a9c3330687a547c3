"""Doing a study's stages, each only if what it is made from has changed."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

from pyreg.command import Loaded, load
from pyreg.core.errors import InputError
from pyreg.core.record import Record
from pyreg.core.reuse import reusing
from pyreg.pipeline.config import files_in
from pyreg.pipeline.ledger import Ledger
from pyreg.pipeline.stages import Skipped, Stage, Step
from pyreg.pipeline.study_folder import StudyFolder

DONE, UP_TO_DATE, SKIPPED = "done", "up to date", "skipped"


class Runner:
    """Loads every stage that may have to run, so that no mistake waits for the end of long work."""

    def __init__(self, output: Path, record: Record, means: dict[str, Any], force: bool) -> None:
        self.force, self._means, self._ledger = force, means, Ledger(output, record)
        self.folder = StudyFolder(output, self._ledger, record)
        self._loaded: dict[str, Loaded] = {}
        self._coming: set[Path] = set()
        self._group, self._kept = "", dict[Any, Any]()

    def load(self, step: Step) -> Step:
        if isinstance(step, Skipped):
            return step
        later = [f for f in files_in(step.arguments) if self._coming & {f, f.parent}]
        if not later and self._is_current(step):
            return step
        reason = self._ledger.why_skipped(self._key(step)) if step.is_extra else ""
        if self.force or not reason:
            self.folder.check(*step.outputs.values())
            try:
                self._loaded[self._name(step)] = load(step.function, self._keywords(step), later)
            except InputError as error:
                reason = self._skip(step, error)
            else:
                self._coming |= set(step.outputs.values())
                return step
        return Skipped(step.command, reason, step.group, step.query)

    def found(self, stage: Stage) -> Any:
        name = self._name(stage)
        return self._loaded[name].found if name in self._loaded else self._ledger.note(name)

    def is_due(self, step: Step) -> bool:
        return isinstance(step, Stage) and not self._is_current(step)

    def do(self, step: Step) -> dict[str, str]:
        """The step's row in the table of stages."""
        row = {"command": step.command, "group": step.group, "query": step.query}
        reason = step.reason if isinstance(step, Skipped) else step.why_not()
        if isinstance(step, Stage) and not reason:
            try:
                return row | {"status": self._make(step), "output": self._name(step), "reason": ""}
            except InputError as error:
                reason = self._skip(step, error)
        return row | {"status": SKIPPED, "output": "", "reason": reason}

    def _make(self, stage: Stage) -> str:
        name = self._name(stage)
        loaded = self._loaded.pop(name, None)
        if self._is_current(stage):
            return UP_TO_DATE
        loaded = loaded or load(stage.function, self._keywords(stage))
        if stage.keeps_samples:
            self.folder.retire_other_samples(stage.outputs["output"], loaded.found)
        self._ledger.start(name)
        if stage.group != self._group:
            self._group, self._kept = stage.group, {}
        with reusing(self._kept) if stage.group else nullcontext():  # a group's queries share much
            loaded.compute()
        self._ledger.finish(name, self._key(stage), list(stage.outputs.values()), loaded.found)
        return DONE

    def _skip(self, stage: Stage, error: InputError) -> str:
        """Why an extra stage is skipped. For any other, the error stands."""
        if not stage.is_extra:
            raise error
        reason = str(error).replace("`", "")
        for file in files_in([stage.arguments, stage.hidden_inputs]):  # it goes in the report
            reason = reason.replace(str(file), file.name)
        self._ledger.skip(self._key(stage), reason)
        return reason

    def _name(self, stage: Stage) -> str:
        return self.folder.name(stage.outputs["output"])

    def _key(self, stage: Stage) -> str:
        arguments = sorted(stage.arguments.items())
        return self._ledger.key(stage.command, arguments, stage.hidden_inputs)

    def _is_current(self, stage: Stage) -> bool:
        name, outputs = self._name(stage), list(stage.outputs.values())
        return not self.force and self._ledger.is_current(name, self._key(stage), outputs)

    def _keywords(self, stage: Stage) -> dict[str, Any]:
        means = {k: v for k, v in self._means.items() if k in stage.function.options.DECLARED}
        return stage.arguments | stage.outputs | means
