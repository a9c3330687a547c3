"""Errors that users can act on. The command line shows these without a traceback."""

from collections.abc import Iterable, Sequence
from importlib import import_module
from types import ModuleType


class PyregError(Exception):
    """Base of every error that pyreg raises on purpose."""


class InputError(PyregError, ValueError):
    """A file or argument cannot be used as given."""

    def __init__(self, message: str, path: object = None, line: int | None = None) -> None:
        place = "" if path is None else f"{path}: " if line is None else f"{path}, line {line}: "
        super().__init__(place + message)


class LimitError(InputError):
    """An input is past a stated limit."""


class ConvergenceError(PyregError, ArithmeticError):
    """A fit did not reach its tolerance."""


class MissingExtraError(PyregError, ImportError):
    """An optional dependency is not installed."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def require_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"this needs the optional package {module.split('.')[0]}; install it by running "
            f'pip install ".[{extra}]" in your clone of pyreg'
        ) from error


def first_names(names: Iterable[object], count: int = 4) -> list[str]:
    """The first few distinct names, cut to a length that suits a message."""
    found: dict[str, None] = {}
    for name in names:
        found[str(name)[:80]] = None
        if len(found) == count:
            break
    return list(found)


def counted(names: Sequence[object], what: str) -> str:
    """As in `5 groups (B, T, NK, Mono, ...)`."""
    shown = first_names(names)
    listed = ", ".join(shown + ["..."] * (len(names) > len(shown)))
    return f"{len(names):,} {what.removesuffix('s') if len(names) == 1 else what}" + (
        listed and f" ({listed})"
    )


def no_match(
    what: str,
    left_name: object,
    left: Iterable[object],
    right_name: object,
    right: Iterable[object],
) -> InputError:
    """The error for a join that matched nothing, with a few names from each side."""
    return InputError(
        f"no {what} is shared: {left_name} has {', '.join(first_names(left)) or 'none'}; "
        f"{right_name} has {', '.join(first_names(right)) or 'none'}"
    )
