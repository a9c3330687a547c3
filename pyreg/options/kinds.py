"""The kinds of option, and the base class that turns declared options into a checked dataclass.

In help and in messages a keyword stands in backticks, as in `max_q` or `max_q=1`. The command line
shows these as its own flags.
"""

import math
import numbers
import operator
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, dataclass, field, replace
from typing import Any, ClassVar, TypeAlias, dataclass_transform

from pyreg.core.errors import InputError, LimitError, require
from pyreg.core.per_sample import are_cells, per_sample, per_sample_if_cells

# A path, or the same thing in memory.
Source: TypeAlias = Any
Destination: TypeAlias = str | os.PathLike[str] | None
REQUIRED: Any = MISSING
DESTINATIONS = ("table", "folder", "output")


@dataclass(frozen=True)
class Option:
    """One keyword.

    Attributes:
        kind: Tells the command line how to parse it, and the record where to keep it.
        expected: What `convert` accepts, in words.
        convert: Gives the value to use, or raises TypeError or ValueError.
        unset: What the default, None, means.
        needs: Another keyword, without which this one has no meaning.
        positional: In Python it may be given without its keyword.
        argument: On the command line it has no flag.
        flag: Its flag, where that is not the keyword with dashes.
        many: It takes several files.
        by_sample: They are one file, or a mapping of samples to theirs.
        role: What the record calls its files, where that is not the keyword.
        limit: The stated limit on its value.
    """

    kind: str
    help: str
    default: Any = None
    expected: str = ""
    convert: Callable[[Any], Any] = lambda value: value
    choices: tuple[str, ...] = ()
    unset: str = ""
    needs: str = ""
    positional: bool = False
    argument: bool = False
    flag: str = ""
    metavar: str = ""
    many: bool = False
    by_sample: bool = False
    role: str = ""
    limit: int | None = None

    def but(self, **changes: Any) -> Any:
        return replace(self, **changes)

    def checked(self, keyword: str, value: Any) -> Any:
        if value is None:
            require(self.default is not REQUIRED, f"`{keyword}` is needed")
            if self.default is None:
                return None
        try:
            value = self.convert(value)
        except InputError as error:
            raise InputError(f"`{keyword}`: {error}") from None
        except (TypeError, ValueError):
            raise InputError(f"`{keyword}` must be {self.expected}, not {value!r}") from None
        if self.limit is not None and value > self.limit:
            raise LimitError(f"`{keyword}` is {value:,}, past the limit of {self.limit:,}")
        return value


@dataclass_transform()
class Options:
    """A command's options. The docstring is its help."""

    COMMAND: ClassVar[str]
    DECLARED: ClassVar[dict[str, Option]]

    def __init_subclass__(cls, command: str) -> None:
        cls.COMMAND = command
        cls.DECLARED = {name: each for name, each in vars(cls).items() if isinstance(each, Option)}
        for name, option in cls.DECLARED.items():
            by_keyword = not (option.positional or option.argument)
            setattr(cls, name, field(default=option.default, kw_only=by_keyword))
        dataclass(cls, frozen=True, eq=False)

    def __post_init__(self) -> None:
        given, first = vars(self), next(iter(self.DECLARED))
        # Cells may always stand first, also where bulk input does.
        if "cells" in given and given["cells"] is None and are_cells(given[first]):
            given["cells"], given[first] = given[first], None
        for name, option in self.DECLARED.items():
            vars(self)[name] = option.checked(name, getattr(self, name))
        for name, option in self.DECLARED.items():
            if option.needs and self.is_given(name):
                require(self.is_given(option.needs), f"`{name}` needs `{option.needs}`")
        self.check()

    def check(self) -> None:
        """Refuse options that do not go together."""

    def is_given(self, name: str) -> bool:
        value = getattr(self, name)
        return value is not None and not (isinstance(value, list | tuple | dict) and not value)

    def require_one(self, *names: str) -> None:
        listed = ", ".join(f"`{name}`" for name in names)
        require(sum(map(self.is_given, names)) == 1, f"give exactly one of {listed}")


def file(help: str, default: Any = None, **details: Any) -> Any:
    return Option("file", help, default, **details)


def sample_files(help: str, default: Any = None, or_else: bool = False, **details: Any) -> Any:
    """A file, or one per sample. With `or_else`, it takes other things than cells too."""
    convert = per_sample_if_cells if or_else else per_sample
    details = {"metavar": "[NAME=]PATH"} | details
    return file(help, default, convert=convert, many=True, by_sample=True, **details)


def main_file(help: str, **details: Any) -> Any:
    """What a command works on, given first and without a flag."""
    return file(help, REQUIRED, argument=True, **details)


def destination(form: str, help: str, default: Any = None, **details: Any) -> Any:
    """`form` is one of `DESTINATIONS`."""
    return Option(form, help, default, "a path", _path, **details)


def whole(
    help: str, default: Any = None, least: int = 0, most: float = math.inf, **details: Any
) -> Any:
    def convert(value: Any) -> int:
        return int(_valid(value, _is_number(value) and value % 1 == 0 and least <= value <= most))

    bounds = f"from {least} " + (f"to {most:,}" if most < math.inf else "up")
    return Option("whole", help, default, f"a whole number {bounds}", convert, **details)


_BOUNDS = {
    "above": ("above", operator.gt),
    "least": ("at least", operator.ge),
    "below": ("below", operator.lt),
    "most": ("at most", operator.le),
}


def number(help: str, default: Any = None, **details: Any) -> Any:
    """Bounds are given as `above`, `least`, `below` and `most`."""
    bounds = [(*_BOUNDS[name], details.pop(name)) for name in _BOUNDS if name in details]

    def convert(value: Any) -> float:
        fits = _is_number(value) and all(holds(value, bound) for _, holds, bound in bounds)
        return float(_valid(value, fits and (math.isfinite(value) or not bounds)))

    words = " and ".join(f"{word} {bound:g}" for word, _, bound in bounds)
    return Option("number", help, default, f"a number {words}".strip(), convert, **details)


def share(help: str, default: Any = None, **details: Any) -> Any:
    return number(help, default, above=0, most=1, **details)


def choice(help: str, choices: Iterable[str], default: Any = None, **details: Any) -> Any:
    allowed = tuple(choices)
    expected = "one of " + ", ".join(map(repr, allowed))
    return Option(
        "choice", help, default, expected, lambda v: _valid(v, v in allowed), allowed, **details
    )


def switch(help: str, default: bool, **details: Any) -> Any:
    def convert(value: Any) -> bool:
        return bool(_valid(value, value in (True, False)))

    return Option("switch", help, default, "true or false", convert, **details)


def text(help: str, **details: Any) -> Any:
    """A name. Groups and columns are sometimes numbers."""
    return Option("text", help, None, "a name", _name, **details)


def names(help: str, **details: Any) -> Any:
    return Option("names", help, None, "a name or a list of names", _names, **details)


def named_lists(help: str, **details: Any) -> Any:
    def convert(value: Any) -> dict[str, list[str]]:
        lists = _valid(value, isinstance(value, Mapping))
        return {_name(name): _names(members) for name, members in lists.items()}

    expected = "lists of names, each under a name"
    return Option("named lists", help, None, expected, convert, **details)


def numbers_of(each: Option, **details: Any) -> Any:
    def convert(values: Any) -> list[float]:
        return list(map(each.convert, values))

    return Option("numbers", each.help, None, f"a list, each {each.expected}", convert, **details)


def jaspar_group(source: object) -> str | None:
    """The taxonomic group, if `source` names the built-in motif library and not a file."""
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else ""
    found = re.fullmatch(r"jaspar(?::(\w+))?", name.lower())
    return (found[1] or "vertebrates") if found else None


def _valid(value: Any, condition: object) -> Any:
    if not condition:
        raise ValueError
    return value


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and value == value


def _path(value: Any) -> Any:
    return _valid(value, os.fspath(value))


def _name(value: Any) -> str:
    return str(_valid(value, isinstance(value, str) or _is_number(value)))


def _names(value: Any) -> list[str]:
    is_list = isinstance(value, Iterable) and not isinstance(value, str)
    return list(map(_name, value if is_list else [value]))
