"""A study's output folder: which files are the run's own, and putting outdated ones aside."""

import os
from collections.abc import Collection
from functools import cached_property
from itertools import count
from pathlib import Path

from pyreg.core.errors import first_names
from pyreg.core.log import log
from pyreg.core.record import Record
from pyreg.io.store.atomic import listed_files, not_ours
from pyreg.io.store.records import FOLDER_RECORD, is_h5ad, record_in, sidecar_path
from pyreg.pipeline.ledger import Ledger

OUTDATED = "outdated"
REPORT = "report.html"
# What `annotate` writes beside its edges.tsv.
_WITH_EDGES = ("queries.tsv", "genes.tsv", "elements.tsv", "effects.tsv")


class StudyFolder:
    """A stage goes by its first output's name within the folder."""

    def __init__(self, path: Path, ledger: Ledger, record: Record) -> None:
        self._path, self._ledger, self._record = path, ledger, record
        self._own = ledger.stages() - {"checks"}
        if earlier := record_in(path / FOLDER_RECORD):  # enough where the ledger was not copied
            self._own |= {REPORT, *(stage["output"] for stage in earlier["parameters"]["stages"])}
        self._own.discard("")

    def name(self, output: Path) -> str:
        return output.relative_to(self._path).as_posix()

    def check(self, *outputs: Path) -> None:
        """Refuse a stage's outputs if they are taken, and no earlier run made them."""
        if self.name(outputs[0]) in self._own:
            return
        for output in outputs:
            taken = output / FOLDER_RECORD if output.is_dir() else output
            if os.path.lexists(taken):
                raise not_ours(taken, self._record)

    def retire_other_samples(self, networks: Path, samples: Collection[str]) -> None:
        """Put earlier networks aside if they hold a sample that has left the study."""
        earlier = record_in(networks / FOLDER_RECORD).get("checks", {}).get("samples", {})
        if self.name(networks) in self._own and earlier.keys() - set(samples):
            self._retire([self.name(networks)])

    def retire_all_but(self, current: Collection[str]) -> None:
        self._retire(sorted(self._own - set(current)))

    def _retire(self, stages: list[str]) -> None:
        moved = []
        for stage in stages:
            for file in self._files(self._path / stage):
                # Also makes the new folders, and removes those that become empty.
                os.renames(file, self._outdated / self.name(file))
                moved.append(stage)
            self._ledger.forget(stage)
        if moved:
            listed = ", ".join(first_names(moved, 8)) + (", ..." if len(set(moved)) > 8 else "")
            log.warning("Out of date, and moved to %s: %s", self._outdated, listed)

    def _files(self, output: Path) -> list[Path]:
        if output.is_dir():
            files = [output / name for name in (*sorted(listed_files(output)), FOLDER_RECORD)]
        elif is_h5ad(output):
            files = [output]
        else:
            beside = _WITH_EDGES if output.name == "edges.tsv" else ()
            tables = [output, *map(output.with_name, beside)]
            files = [f for t in tables if sidecar_path(t).exists() for f in (t, sidecar_path(t))]
        inside = self._path.resolve()
        return [f for f in files if f.is_file() and f.parent.resolve().is_relative_to(inside)]

    @cached_property
    def _outdated(self) -> Path:
        places = (self._path / OUTDATED / str(number) for number in count(1))
        return next(place for place in places if not place.exists())
