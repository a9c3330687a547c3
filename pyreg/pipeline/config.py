"""A study's TOML file: its keys, and checking them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pyreg.core.errors import InputError
from pyreg.core.record import PathLike
from pyreg.io.toml import read_toml
from pyreg.options.annotation import Enrich
from pyreg.options.kinds import jaspar_group
from pyreg.options.networks import Architecture


@dataclass(frozen=True)
class Key:
    expected: str
    accepts: Callable[[Any], bool]
    is_file: bool = False


def _number(low: float = -math.inf, high: float = math.inf, *, above: bool = False) -> Key:
    bounds = [f"{'above' if above else 'at least'} {low:g}"] * (low > -math.inf)
    bounds += [f"at most {high:g}"] * (high < math.inf)
    return Key(
        f"a number {' and '.join(bounds)}".strip(),
        lambda v: (
            type(v) in (int, float)
            and math.isfinite(v)
            and low <= v <= high
            and not (above and v == low)
        ),
    )


def _whole(low: int, high: float = math.inf) -> Key:
    bounds = f"from {low} " + (f"to {high:,}" if high < math.inf else "up")
    return Key(f"a whole number {bounds}", lambda v: type(v) is int and low <= v <= high)


def _choice(*choices: str) -> Key:
    return Key(" or ".join(f'"{choice}"' for choice in choices), lambda v: v in choices)


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value)


def _are_texts(value: Any) -> bool:
    return isinstance(value, list) and all(map(_is_text, value))


def _is_table(value: Any, each: Callable[[Any], bool]) -> bool:
    return isinstance(value, dict) and all(map(each, value.values()))


_TEXT = Key("text in quotes", _is_text)
_TEXTS = Key('a list of names, such as ["a", "b"]', _are_texts)
_LISTS = Key('named lists, such as { x = ["a", "b"] }', lambda v: _is_table(v, _are_texts))
_FLAG = Key("true or false", lambda v: isinstance(v, bool))
_SHARE = _number(0, 1, above=True)
_FILE = Key("a path in quotes", _is_text, is_file=True)
_FILES = Key("a path or a list of paths", lambda v: _is_text(v) or _are_texts(v), is_file=True)
_NAMED_FILES = Key(
    'a path, a list of paths, or named paths such as { height = "a.tsv" }',
    lambda v: _FILES.accepts(v) or _is_table(v, _is_text),
    is_file=True,
)

QUERY_KINDS = ("variants", "regions", "targets")
TOP_KEYS = {
    "output": _TEXT,
    "seed": _whole(0),
    **dict.fromkeys(["genome", "genes", "motifs", "motif_tfs", "sizes", "gene_sets"], _FILE),
    **dict.fromkeys(["cells", "obs", "peaks", "rna", "expression"], _FILE),
    **dict.fromkeys(["groupby", "donor", "layer", "rna_layer"], _TEXT),
    "columns": _LISTS,
    "expression_scale": _choice("linear", "log", "log2", "log10"),
    "samples": _FILE,
    "panel": _FILE,
    "priors": _FILES,
    **dict.fromkeys(QUERY_KINDS, _NAMED_FILES),
    "chain": _FILE,
    "p_column": Key("a column's name or number", lambda v: _is_text(v) or type(v) is int),
}
# Each table holds options of the command of its name.
TABLE_KEYS = {
    "coaccess": {
        "preset": _choice("jrim", "cicero"),
        "covariates": _TEXTS,
        "metacells": _FILE,
        "embedding": _TEXT,
        "l1": _number(0),
        "l2": _number(0),
        "window": _whole(1),
        "step": _whole(1),
        "exponent": _number(0, above=True),
        "states": _whole(0),
    },
    "compare": {
        "max_q": _SHARE,
        "q_column": _choice("q", "q_any", "q_diff"),
        "min_score": _number(),
        "subsets": _LISTS,
        "gene_signal": _FILE,
        "peak_signal": _FILE,
        "upstream": _whole(0),
        "downstream": _whole(0),
        "min_z": _number(),
        "cluster_by": _choice("correlation", "jaccard"),
        "top_genes": _whole(1),
    },
    "network": {
        "top": _SHARE,
        "controls": _FILE,
        "binding": _choice("log", "sum"),
        "p_value": _SHARE,
        "reach": _whole(1),
        "competition": _FLAG,
        "min_cells": _whole(1),
        "group": _TEXT,
    },
    "consensus": {
        "preset": _choice("hreg-cncc"),
        "update": _choice("rescale", "clip"),
        "min_support": _whole(1),
        "weights": Key(
            "a weight above 0 per sample, such as { rep1 = 0.5 }",
            lambda v: _is_table(v, _number(0, above=True).accepts),
        ),
        **dict.fromkeys(["alpha", "beta", "theta", "continuity", "cutoff"], _number()),
    },
    "architecture": {
        "tfs": _FILE,
        "modules": _whole(1),
        "min_u": _SHARE,
        "min_v": _SHARE,
        "permutations": _whole(1, Architecture.DECLARED["permutations"].limit or 0),
    },
    "annotate": {"min_z": _number(), "max_p": _SHARE, "min_expression": _number(0)},
    "enrich": {"shuffles": _whole(1, Enrich.DECLARED["shuffles"].limit or 0), "controls": _FILES},
}
_NEEDS = {
    **dict.fromkeys(["obs", "peaks", "layer", "groupby", "donor", "rna", "expression"], "cells"),
    "rna_layer": "cells",
    "columns": "expression",
    "motif_tfs": "motifs",
    "chain": "variants",
    "p_column": "variants",
}


@dataclass(frozen=True)
class Config:
    """A checked study. Files are Paths that exist; queries are mappings of names to Paths."""

    path: Path
    output: Path
    seed: int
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

    def checked(table: Any, keys: dict[str, Key], name: str = "") -> dict[str, Any]:
        if not isinstance(table, dict):
            problems.append(f"{name} must be a table, written [{name}]")
            return {}
        values = {}
        for key, value in table.items():
            full = f"{name}.{key}" if name else key
            if key not in keys:
                problems.append(f"unknown key {full!r}{_suggestion(key, name)}")
            elif not keys[key].accepts(value):
                problems.append(f"{full} must be {keys[key].expected}, not {value!r}")
            elif keys[key].is_file and not (key == "motifs" and jaspar_group(value)):
                values[key] = _paths(value, path.parent)
                absent = [file for file in files_in(values[key]) if not file.exists()]
                problems.extend(f"{full}: no such file or folder: {file}" for file in absent)
            else:
                values[key] = value
        return values

    tables = {name: checked(content.pop(name, {}), keys, name) for name, keys in TABLE_KEYS.items()}
    inputs = checked(content, TOP_KEYS)
    problems += [f"{a} needs {b}" for a, b in _NEEDS.items() if a in inputs and b not in content]
    for a, b in [
        ("rna", "expression"),
        ("panel", "priors"),
        ("samples", "rna"),
        ("samples", "expression"),
    ]:
        if a in inputs and b in inputs:
            problems.append(f"give {a} or {b}, not both")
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
        problems.append(
            'two query files have one name; name them, as in variants = { a = "x.tsv" }'
        )
    if problems:
        raise InputError("\n  ".join(problems if len(problems) == 1 else ["", *problems]), path)

    embedding = tables["coaccess"].get("embedding")
    if embedding and (path.parent / embedding).is_file():
        tables["coaccess"]["embedding"] = path.parent / embedding
    output = _paths(inputs.pop("output", "results"), path.parent)
    return Config(path, output, inputs.pop("seed", 0), inputs, tables)


def files_in(value: Any) -> list[Path]:
    """The Paths in a value, at any depth."""
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return [file for item in items for file in files_in(item)]
    return [value] if isinstance(value, Path) else []


def _paths(value: Any, folder: Path) -> Any:
    if isinstance(value, dict):
        return {name: _paths(item, folder) for name, item in value.items()}
    if isinstance(value, list):
        return [_paths(item, folder) for item in value]
    return folder / Path(value).expanduser()


def _suggestion(key: str, table: str) -> str:
    homes = [f"under [{name}]" for name, keys in TABLE_KEYS.items() if key in keys]
    if key in TOP_KEYS:
        return "; it belongs at the top, above the first [table]"
    if homes:
        return f"; it belongs {' or '.join(homes)}"
    known = list(TABLE_KEYS[table]) if table else [*TOP_KEYS, *TABLE_KEYS]
    close = get_close_matches(key.lower().replace("-", "_"), known, n=1)
    return f"; did you mean {close[0]!r}?" if close else f"; the keys are {', '.join(known)}"
