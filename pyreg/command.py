"""Public functions, made from declared options and a body that takes them with a record."""

import inspect
import os
import textwrap
from collections.abc import Callable, Collection, Generator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ParamSpec, TypeAlias, TypeVar

from pyreg.core.errors import require
from pyreg.core.record import Record, is_path
from pyreg.io.store.atomic import check_destination
from pyreg.io.store.table_files import check_output
from pyreg.options.kinds import DESTINATIONS, Option, Options, jaspar_group

Keywords = ParamSpec("Keywords")
Declared = TypeVar("Declared", bound=Options)
Returned = TypeVar("Returned")

# A body that loads and checks the user's files, yields once, and then computes.
Stage: TypeAlias = Generator[Any, None, Returned]

# These do not change a result, and equal runs must have equal records.
_NOT_RECORDED = ("threads", "scheduler", "collect", "force")


def command(
    declared: Callable[Keywords, Declared],
) -> Callable[[Callable[[Declared, Record], Returned]], Callable[Keywords, Returned]]:
    """Turn `body(options, record)` into a function that takes the declared keywords.

    The options are checked, the record holds them, and the outputs are known to be writable. The
    body's docstring says what it returns.
    """
    return lambda body: _public(declared, body)


def stage(
    declared: Callable[Keywords, Declared],
) -> Callable[[Callable[[Declared, Record], Stage[Returned]]], Callable[Keywords, Returned]]:
    """`command` for a body with one `yield`, which a study uses to load all its stages first.

    Before it, the body reads and checks the user's files, and opens no result of another stage.
    """
    return lambda body: _public(declared, body)


@dataclass(frozen=True)
class Loaded:
    """A stage that has stopped at its `yield`, and what it yielded."""

    found: Any
    _rest: Stage[Any]
    _record: Record

    def compute(self) -> Any:
        self._record.measure_inputs()
        try:
            next(self._rest)
        except StopIteration as end:
            return end.value
        raise AssertionError("a stage yields once")


def load(function: Any, keywords: Mapping[str, Any], later: Collection[Path] = ()) -> Loaded:
    """Run the first half of a stage. The inputs in `later` need not exist until the second."""
    options = function.options(**keywords)
    record = _start(options, later)
    rest = function.body(options, record)
    return Loaded(next(rest), rest, record)


def _public(declared: Any, body: Any) -> Any:
    def function(*arguments: Any, **keywords: Any) -> Any:
        try:
            given = signature.bind(*arguments, **keywords).arguments
        except TypeError as error:
            raise TypeError(f"{body.__name__}() {error}") from None
        if inspect.isgeneratorfunction(body):
            return load(function, given).compute()
        options = declared(**given)
        return body(options, _start(options))

    returned = body.__annotations__["return"]
    returned = returned.__args__[-1] if inspect.isgeneratorfunction(body) else returned
    signature = inspect.signature(declared).replace(return_annotation=returned)
    arguments = "\n".join(_documented(*item) for item in declared.DECLARED.items())
    result = body.__doc__ and "Returns:\n" + textwrap.indent(inspect.getdoc(body) or "", " " * 4)
    parts = inspect.getdoc(declared), f"Args:\n{arguments}", result
    function.__doc__ = "\n\n".join(filter(None, parts))
    function.__module__, function.__name__ = body.__module__, body.__name__
    function.__qualname__ = body.__qualname__
    vars(function).update(__signature__=signature, options=declared, body=body)
    return function


def _documented(keyword: str, option: Option) -> str:
    text = f"{keyword}: {option.help}"
    if option.kind in ("whole", "number", "choice"):
        text += f" Takes {option.expected}."
    if option.unset:
        text += f" Default: {option.unset}."
    return textwrap.fill(text, 100, initial_indent=" " * 4, subsequent_indent=" " * 8)


def _start(options: Options, later: Collection[Path] = ()) -> Record:
    threads, outputs = getattr(options, "threads", 1), {}
    record = Record(options.COMMAND.split()[0], later=later, threads=threads)
    for keyword, option in options.DECLARED.items():
        value = getattr(options, keyword)
        if option.kind == "file":
            for source in _sources(option, value):
                if keyword != "motifs" or not jaspar_group(source):
                    record.add_input(option.role or keyword, source)
            if option.by_sample and isinstance(value, dict):
                record.parameters[f"samples_of_{keyword}"] = list(value)
        elif option.kind in DESTINATIONS:
            outputs[keyword] = value
        elif keyword not in _NOT_RECORDED:
            is_table = hasattr(value, "columns")  # an embedding may be one
            record.parameters[keyword] = type(value).__name__ if is_table else value
    for keyword, path in outputs.items():
        kind = options.DECLARED[keyword].kind
        if kind != "output":
            check_output(path, record, folder=kind == "folder")
        elif path is not None and keyword == "output":
            check_destination(path, record, folder=getattr(options, "writes_folder", False))
    is_kept = getattr(options, "collect", True) or outputs.get("output") is not None
    require(is_kept, "`collect=False` needs an `output` to write to")
    return record


def _sources(option: Option, value: Any) -> list[Any]:
    if option.by_sample:
        return list(value.values()) if isinstance(value, dict) else [value]
    if option.many and isinstance(value, Mapping):  # of files, or in memory of genes
        files = [Path(each) for each in value.values() if is_path(each) and os.path.exists(each)]
        return files if len(files) == len(value) else [*files, value]
    return list(value) if option.many and isinstance(value, list | tuple) else [value]
