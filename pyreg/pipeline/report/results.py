"""The results that a report is about, stored or in memory, and reading their tables."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, make_dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from pyreg.core.errors import InputError
from pyreg.core.record import Record, is_annotated, is_path, source_name
from pyreg.io.cells.containers import read_part
from pyreg.io.store.network_folder import Networks, NetworkTables, sample_groups
from pyreg.io.store.records import is_h5ad, read_record, record_of
from pyreg.io.store.result import OpenResult, Result
from pyreg.io.tables import Column, column_names, read_batches
from pyreg.model.links import Links
from pyreg.model.network import Network
from pyreg.options.kinds import jaspar_group
from pyreg.pipeline.config import read_config
from pyreg.pipeline.report.rows import conformed

_OF_SEVERAL_TABLES = ("network", "contrast", "traits", "compare", "architecture")
_FOLDERS = re.compile(r"(?<![^\s(\[='\"])(?:[.~]{0,2}/[^/\s]+)+/")


def title(*parts: str) -> str:
    return ", ".join(filter(None, parts))


@dataclass(frozen=True, eq=False)
class Shown:
    """A result, with its place in the study. `command` says what kind of result it is."""

    source: Any
    command: str
    record: dict[str, Any]
    group: str = ""
    query: str = ""
    threads: int | None = 1

    def notes(self) -> Record:
        """For reading its tables; what the page does not show is not lost."""
        return Record("report", threads=self.threads)

    @property
    def title(self) -> str:
        return title(self.command, self.group, self.query)

    @property
    def checks(self) -> dict[str, Any]:
        return self.record.get("checks", {})

    @property
    def parameters(self) -> dict[str, Any]:
        return self.record.get("parameters", {})

    def paths(self, *roles: str) -> list[Path]:
        """The input files of these roles, or of all."""
        inputs = (each for each in self.record.get("inputs", ()) if "path" in each)
        return [Path(each["path"]) for each in inputs if each["role"] in roles or not roles]

    def input(self, role: str) -> Path | None:
        """The input of this role, if it is still where it was, and of the same size."""
        return next(filter(self._is_at_hand, self.paths(role)), None)

    def by_sample(self, role: str) -> Path | dict[str, Path] | None:
        """`input`, for what may be a file per sample. One that is gone makes it None."""
        paths, samples = self.paths(role), self.parameters.get(f"samples_of_{role}")
        if samples is None:
            return self.input(role)
        is_whole = len(paths) == len(samples) and all(map(self._is_at_hand, paths))
        return dict(zip(samples, paths, strict=True)) if is_whole else None

    def _is_at_hand(self, path: Path) -> bool:
        sizes = {
            Path(each.get("path", "")): each.get("bytes") for each in self.record.get("inputs", ())
        }
        return path.exists() and sizes[path] in (None, path.stat().st_size)

    def columns(self, name: str) -> list[str]:
        table = OpenResult(self.source).find(name)
        return [] if table is None else column_names(table)

    def batches(self, name: str, texts: str, numbers: str = "") -> Iterator[pa.Table]:
        """These columns of a table, if it is there. One that the table lacks is empty."""
        if (table := OpenResult(self.source).find(name)) is None:
            return
        columns = [Column(each, required=False, blank_ok=True) for each in texts.split()]
        columns += [Column(n, "number", required=False, blank_ok=True) for n in numbers.split()]
        for batch in read_batches(table, columns, self.notes()):
            yield conformed(batch, texts, numbers)

    def frame(self, name: str, texts: str, numbers: str = "") -> pd.DataFrame:
        none = conformed(pa.table({}), texts, numbers)
        return pa.concat_tables([none, *self.batches(name, texts, numbers)]).to_pandas()


@dataclass
class Results:
    items: list[Shown] = field(default_factory=list)
    skipped: list[dict[str, str]] = field(default_factory=list)
    references: dict[str, Any] = field(default_factory=dict)  # genes and motifs, for figures

    def of(self, *commands: str) -> list[Shown]:
        return [result for result in self.items if result.command in commands]

    def reference(self, role: str) -> Any:
        found = (result.input(role) for result in self.items)
        return self.references.get(role, next(filter(None, found), None))

    @cached_property
    def groups(self) -> list[str]:
        """In the user's order: that of the result with most of them."""
        lists: list[Any] = [[]]
        for each in self.items:
            if each.command == "network":
                lists.append(sample_groups(each.source, Record("report")))
            elif each.command in ("contrast", "traits") and not each.query:
                table = "groups" if each.command == "contrast" else "cell_types"
                lists.append([*each.checks.get("groups", ()), *each.frame(table, "group")["group"]])
            else:
                lists.append(each.checks.get("cells_per_group", {}))
        return max((list(dict.fromkeys(each)) for each in lists), key=len)

    def without_folders(self, text: str) -> str:
        """Reports get passed around, and the folders of a user's machine are no part of them."""
        if "/" not in text:
            return text
        for folder in self._folders:
            text = text.replace(folder, "")
        return _FOLDERS.sub("", text)

    @cached_property
    def _folders(self) -> list[str]:
        """Those known by name, which may be relative or hold spaces."""
        paths = [path for result in self.items for path in result.paths()]
        paths += [each.source for each in self.items if isinstance(each.source, Path)]
        paths += filter(is_path, self.references.values())
        folders = {f"{folder}/" for path in paths for folder in Path(path).parents if folder.name}
        return sorted(folders, key=lambda folder: (-len(folder), folder))


def open_results(sources: Iterable[Any]) -> Results:
    results = Results()
    for source in sources:
        record = record_of(source)
        if attached := list(_attached(source)):
            results.items += [*attached, *([_lone(source, record)] if record else [])]
            continue
        if record.get("command") != "run":
            shown = _lone(source, record)
            stored = [each.source for each in results.items if is_path(each.source)]
            if not is_path(source) or shown.source not in stored:
                results.items.append(shown)
            continue
        if not is_path(source):
            source = read_config(Shown(source, "run", record).paths("study")[0]).output
        for stage in record["parameters"]["stages"]:
            if stage["output"]:
                own = read_record(path := Path(source) / stage["output"])
                results.items.append(
                    Shown(path, own["command"], own, stage["group"], stage["query"])
                )
            else:
                results.skipped.append(stage)
        for role, place in record["parameters"]["references"].items():
            if jaspar_group(place) or Path(source, place).exists():
                results.references[role] = place if jaspar_group(place) else Path(source, place)
    return results


def holds_cells(source: Any) -> bool:
    return is_annotated(source) or (is_path(source) and is_h5ad(source))


def _attached(cells: Any) -> Iterator[Shown]:
    """The results that `attach` has put into an AnnData or a MuData."""
    holders = [cells, *getattr(cells, "mod", {}).values()] if holds_cells(cells) else []
    entries = (read_part(holder, "uns") or {} for holder in holders)
    for name, entry in (item for each in entries for item in each.items()):
        if not isinstance(entry, Mapping) or "attach_record" not in entry:
            continue
        record = json.loads(entry["record"])
        command = record.get("command", "")
        tables = {key: table for key, table in entry.items() if isinstance(table, pd.DataFrame)}
        if "table" in tables:
            is_network = command in ("network", "") and "REs" in tables["table"]
            yield Shown(tables["table"], "edges" if is_network else command or name, record, name)
        elif command == "network":
            yield Shown(
                Networks(NetworkTables({}, Record(command), None), **tables), command, record
            )
        elif command:
            held = make_dataclass("Attached", list(tables), bases=(Result,), frozen=True)
            yield Shown(held(**tables), command, record)


def _lone(source: Any, record: dict[str, Any]) -> Shown:
    command = record.get("command", "")
    if command and is_path(source):
        path = Path(source)
        # A file from a result folder stands for the folder.
        path = path.parent if "files" in record and path.is_file() else path
        return Shown(path, command, record, group=path.resolve().name)
    is_table = isinstance(source, pd.DataFrame)
    if isinstance(source, Links):
        command = "coaccess"
    elif isinstance(source, Network) or (is_table and command == "network" and "REs" in source):
        command = "edges"
    elif is_table and command in _OF_SEVERAL_TABLES:
        raise InputError(f"this is one table of a result; give all that {command} returned")
    elif not command:
        cause = "it has no pyreg record; give what a pyreg function returned, or its output"
        raise InputError(cause, source_name(source))
    return Shown(source, command, record)
