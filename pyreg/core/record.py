"""What a result was made from, and what was left out of it."""

import math
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from typing_extensions import TypeIs

from pyreg.core.errors import InputError, first_names
from pyreg.core.log import log
from pyreg.core.version import FORMAT_VERSION, VERSION

PathLike = str | os.PathLike[str]


def is_path(source: object) -> TypeIs[PathLike]:
    return isinstance(source, str | os.PathLike)


def is_annotated(source: object) -> bool:
    """Whether it is an AnnData or a MuData, without importing either."""
    return hasattr(type(source), "obsm")


def source_name(source: object) -> str:
    """How messages refer to a path or an in-memory object, or to one of these per sample."""
    if isinstance(source, dict) and source and all(map(is_path, source.values())):
        first, *others = map(os.fspath, source.values())
        return first + f" and {len(others)} more" * bool(others)
    return os.fspath(source) if is_path(source) else f"the given {type(source).__name__}"


class Record:
    """Travels through one command and is stored with its result.

    It stores nothing that differs between equal runs, such as times or `threads`, on which
    tables are read and written. Use it from one thread.
    """

    def __init__(
        self,
        command: str,
        inputs: Mapping[str, object] | None = None,
        later: Collection[Path] = (),
        threads: int | None = 1,
    ) -> None:
        """The inputs in `later` are yet to be made."""
        self.command, self.later, self.threads = command, later, threads
        self.parameters: dict[str, Any] = {}
        self.checks: dict[str, Any] = {}
        self.inputs: list[dict[str, Any]] = []
        self.input_paths: list[Path] = []
        self.left_out: list[dict[str, Any]] = []
        self._by_group: set[tuple[str, str]] = set()
        for role, source in (inputs or {}).items():
            self.add_input(role, source)

    def add_input(self, role: str, source: object) -> None:
        """Note a path (which must exist), an in-memory object, or a list of these."""
        if source is None:
            return
        if isinstance(source, list | tuple) and not any(isinstance(s, str) for s in source):
            for item in source:
                self.add_input(role, item)
        elif is_path(source):
            path = Path(source)
            if not path.exists() and path not in self.later:
                raise InputError(f"no such file or folder (given as {role})", path)
            self.input_paths.append(path)
            self.inputs.append({"role": role, "path": str(path), "bytes": _size(path)})
        else:
            # A list of str is a list of names, such as genes; pass lists of files as Paths.
            self.inputs.append({"role": role, "object": type(source).__name__})

    def measure_inputs(self) -> None:
        for entry in self.inputs:
            if "path" in entry:
                entry["bytes"] = _size(Path(entry["path"]))

    def absorb(self, other: "Record") -> None:
        """Take over what was noted in `other`, without saying it again."""
        self.parameters |= other.parameters
        self.checks |= other.checks
        self.inputs += other.inputs
        self.input_paths += other.input_paths
        for entry in other.left_out:
            self._count(dict(entry))

    def leave_out(
        self,
        what: str,
        count: int,
        reason: str,
        examples: Iterable[object] = (),
        *,
        of: int | None = None,
        remedy: str = "",
        large: bool = False,
        group: str = "",
    ) -> None:
        """Count `count` of `what` (a plural) as dropped, and say so on screen.

        Give `of`, how many there were, wherever losing most of them points to a mistake. That
        case is then set apart from the usual messages, with its `remedy`. A loss is `large`, and
        reaches a study's summary, if it is a tenth of them or is said to be, as a whole group is.
        A loss that is counted for each `group` is on screen for the first only.
        """
        if count == 0:
            return
        is_repeated = (what, reason) in self._by_group
        if group:
            self._by_group.add((what, reason))
            reason += f" in {group}"
        shown = first_names(examples)
        cause = reason + (f" (such as {', '.join(shown)})" if shown else "")
        entry = {"what": what, "count": int(count), "reason": reason, "examples": shown}
        if large or (of is not None and 10 * count >= of):
            entry["large"] = True
        if of is not None and 2 * count > of:
            entry |= {"of": int(of), "remedy": remedy}
            lost = f"most of the {what} are left out, {count:,} of {of:,}"
            message = f"WARNING: {lost}: {cause}." + (f"\n  {remedy}" if remedy else "")
        else:
            message = f"Left out {count:,} {what}: {cause}"
            message += "; the record has each group's count" * bool(group)
        say = log.debug if is_repeated and "large" not in entry else log.warning
        say("%s", message, extra={"loss": entry}, stacklevel=2)
        self._count(entry)

    def _count(self, entry: dict[str, Any]) -> None:
        for earlier in self.left_out:
            if (earlier["what"], earlier["reason"]) == (entry["what"], entry["reason"]):
                earlier["count"] += entry["count"]
                if "of" in earlier:
                    earlier["of"] += entry.get("of", entry["count"])
                return
        self.left_out.append(entry)

    def to_dict(self) -> dict[str, Any]:
        return _plain(
            {
                "format_version": FORMAT_VERSION,
                "pyreg_version": VERSION,
                "command": self.command,
                "inputs": self.inputs,
                "parameters": self.parameters,
                "checks": self.checks,
                "left_out": self.left_out,
            }
        )


def _size(path: Path) -> int | None:
    return path.stat().st_size if path.is_file() else None


def _plain(value: Any) -> Any:
    """A copy made only of what strict JSON can hold."""
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if isinstance(value, str | int | float | None) else str(value)
