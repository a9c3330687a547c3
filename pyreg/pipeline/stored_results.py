"""The results that a report is about, with their records."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pyreg.io.store.records import read_record
from pyreg.options.kinds import jaspar_group


def title(*parts: str) -> str:
    return ", ".join(filter(None, parts))


@dataclass(frozen=True)
class Shown:
    """A stored result, with its place in the study."""

    path: Path
    record: dict[str, Any]
    group: str = ""
    query: str = ""

    @property
    def title(self) -> str:
        return title(self.record["command"], self.group, self.query)

    def source(self, role: str) -> Path | None:
        """The input of this role, if it is still where it was."""
        paths = (each.get("path") for each in self.record["inputs"] if each["role"] == role)
        return next((Path(path) for path in paths if path and Path(path).exists()), None)


@dataclass
class Results:
    items: list[Shown] = field(default_factory=list)
    skipped: list[dict[str, str]] = field(default_factory=list)
    references: dict[str, Any] = field(default_factory=dict)  # genes and motifs, for figures

    def of(self, command: str) -> list[Shown]:
        return [result for result in self.items if result.record["command"] == command]

    def reference(self, role: str) -> Any:
        found = (result.source(role) for result in self.items)
        return self.references.get(role) or next(filter(None, found), None)

    def network_of(self, architecture: Shown) -> Path | None:
        """In a study's folder, which may have moved, the network is found by its name."""
        named = Path(architecture.record["inputs"][0].get("path", "")).name
        nearby = [architecture.path.parent / named, *(r.path / named for r in self.of("network"))]
        return next((path for path in nearby if path.is_file()), architecture.source("network"))


def open_results(paths: list[Path]) -> Results:
    results = Results()
    for path in paths:
        record = read_record(path)
        if record["command"] != "run":
            # A file from a result folder stands for the folder.
            whole = path.parent if "files" in record and path.is_file() else path
            results.items.append(Shown(whole, record, group=whole.resolve().name))
            continue
        for stage in record["parameters"]["stages"]:
            if stage["output"]:
                own = path / stage["output"]
                results.items.append(Shown(own, read_record(own), stage["group"], stage["query"]))
            else:
                results.skipped.append(stage)
        for role, place in record["parameters"]["references"].items():
            if jaspar_group(place) or (path / place).exists():
                results.references[role] = place if jaspar_group(place) else path / place
    return results
