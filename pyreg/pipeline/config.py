"""A study's TOML file. Its keys are the commands' declared options."""

from dataclasses import dataclass
from difflib import get_close_matches
from itertools import combinations
from pathlib import Path
from typing import Any

from pyreg.core.errors import InputError
from pyreg.core.record import PathLike
from pyreg.io.toml import read_toml
from pyreg.options.annotation import QUERY_KINDS
from pyreg.options.kinds import Option, jaspar_group
from pyreg.options.studies import TABLE_KEYS, TOP_KEYS

_EXCLUSIVE = [*combinations(("samples", "rna", "expression"), 2), ("panel", "priors")]


@dataclass(frozen=True)
class Config:
    """A checked study. Files are Paths that exist; queries are mappings of names to Paths."""

    path: Path
    output: Path
    inputs: dict[str, Any]
    tables: dict[str, dict[str, Any]]

    def given(self, *keys: str) -> dict[str, Any]:
        return {key: self.inputs[key] for key in keys if key in self.inputs}

    def lacking(self, *keys: str) -> list[str]:
        return [key for key in keys if key not in self.inputs]


def read_config(path: PathLike) -> Config:
    """Read a study, and report all that is wrong with its keys at once."""
    path, content = Path(path), read_toml(path)
    problems: list[str] = []

    def checked(table: Any, keys: dict[str, Option], name: str = "") -> dict[str, Any]:
        if not isinstance(table, dict):
            problems.append(f"{name} must be a table, written [{name}]")
            return {}
        values = {}
        for key, value in table.items():
            full = f"{name}.{key}" if name else key
            try:
                if key not in keys:
                    raise InputError(f"unknown key {full!r}{_suggestion(key, name)}")
                values[key] = keys[key].checked(full, value)
                if keys[key].kind == "file" and not (key == "motifs" and jaspar_group(value)):
                    values[key] = _paths(full, keys[key], value, path.parent)
            except InputError as error:
                problems.append(str(error).replace("`", ""))
        return values

    tables = {name: checked(content.pop(name, {}), keys, name) for name, keys in TABLE_KEYS.items()}
    inputs = checked(content, TOP_KEYS)
    for key in inputs:
        if TOP_KEYS[key].needs not in ("", *content):
            problems.append(f"{key} needs {TOP_KEYS[key].needs}")
    problems += [f"give {a} or {b}, not both" for a, b in _EXCLUSIVE if {a, b} <= inputs.keys()]
    if not problems and not inputs.keys() & {"cells", "samples"}:
        problems.append("a study needs cells (single-cell ATAC) or samples (a sample sheet)")

    names = []
    for kind in filter(inputs.__contains__, QUERY_KINDS):
        named = inputs[kind] if isinstance(inputs[kind], dict) else None
        files = files_in(inputs[kind])
        labels = list(named or (file.name.lstrip(".").split(".")[0] for file in files))
        inputs[kind] = dict(zip(labels, files, strict=True))
        names += [label.casefold() for label in labels]
    if len(set(names)) < len(names):
        example = 'variants = { a = "x.tsv" }'
        problems.append(f"two query files have one name; name them, as in {example}")
    if problems:
        raise InputError("\n  ".join(problems if len(problems) == 1 else ["", *problems]), path)

    embedding = str(tables["coaccess"].get("embedding", ""))
    if (path.parent / embedding).is_file():
        tables["coaccess"]["embedding"] = path.parent / embedding
    output = path.parent / Path(inputs.pop("output", TOP_KEYS["output"].default)).expanduser()
    return Config(path, output, {"seed": TOP_KEYS["seed"].default} | inputs, tables)


def files_in(value: Any) -> list[Path]:
    """The Paths in a value, at any depth."""
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return [file for item in items for file in files_in(item)]
    return [value] if isinstance(value, Path) else []


def _paths(key: str, option: Option, value: Any, folder: Path) -> Any:
    def path(name: Any) -> Path | str:
        if not isinstance(name, str) or not name:
            raise InputError(f"{key} must be a path in quotes, not {name!r}")
        if not (file := folder / Path(name).expanduser()).exists():
            sample, _, rest = name.partition("=")
            if option.by_sample and rest:
                return f"{sample}={path(rest)}"
            raise InputError(f"{key}: no such file or folder: {file}")
        return file

    if isinstance(value, dict) and (option.by_sample or key in (*QUERY_KINDS, "enrich.controls")):
        return {name: path(item) for name, item in value.items()}
    return list(map(path, value)) if option.many and isinstance(value, list) else path(value)


def _suggestion(key: str, table: str) -> str:
    homes = [f"under [{name}]" for name, keys in TABLE_KEYS.items() if key in keys]
    if key in TOP_KEYS:
        return "; it belongs at the top, above the first [table]"
    if homes:
        return f"; it belongs {' or '.join(homes)}"
    known = list(TABLE_KEYS[table]) if table else [*TOP_KEYS, *TABLE_KEYS]
    close = get_close_matches(key.lower().replace("-", "_"), known, n=1)
    return f"; did you mean {close[0]!r}?" if close else f"; the keys are {', '.join(known)}"
