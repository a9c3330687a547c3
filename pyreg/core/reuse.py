"""Reading a file once for all the stages of a study."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from inspect import signature
from typing import Any, ParamSpec, TypeVar

from pyreg.core.digests import digest
from pyreg.core.parallel import ordered_map
from pyreg.core.record import Record

Arguments = ParamSpec("Arguments")
Read = TypeVar("Read")

_kept: ContextVar[dict[Any, Any] | None] = ContextVar("kept", default=None)
_NOT_READ = ("record", "threads")


@contextmanager
def reusing(kept: dict[Any, Any] | None = None) -> Iterator[None]:
    """Meanwhile, a `reusable` reader reads the same files only once. `kept` holds what was read."""
    token = _kept.set({} if kept is None else kept)
    try:
        yield
    finally:
        _kept.reset(token)


def is_reusing() -> bool:
    return _kept.get() is not None


def made_once(make: Callable[[], Read], *made_from: object) -> Read:
    """While `reusing`, what was made from equal values is not made again."""
    if (kept := _kept.get()) is None:
        return make()
    if (key := digest(make.__qualname__, *made_from, of_path=str)) not in kept:
        kept[key] = make()
    return kept[key]


def read_together(
    readers: list[Callable[[Record], Any]], record: Record, threads: int | None
) -> list[Any]:
    """What each reader gives. Side by side, unless they may share what they read."""
    if is_reusing():
        return [reader(record) for reader in readers]
    notes = [Record(record.command) for _ in readers]
    found = list(ordered_map(lambda k: readers[k](notes[k]), range(len(notes)), threads=threads))
    for own in notes:
        record.absorb(own)
    return found


def reusable(reader: Callable[Arguments, Read]) -> Callable[Arguments, Read]:
    """Marks a reader whose callers leave its result unchanged. Each `record` gets its entries."""
    parameters = signature(reader)

    @wraps(reader)
    def read(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Read:
        kept, given = _kept.get(), parameters.bind(*arguments, **keywords)
        given.apply_defaults()
        others = [value for name, value in given.arguments.items() if name not in _NOT_READ]
        if kept is None or not all(map(_is_plain, others)):
            return reader(*arguments, **keywords)
        key = reader, *(tuple(v.items()) if isinstance(v, dict) else v for v in others)
        record = given.arguments.get("record")
        if key not in kept:
            own = Record("", threads=record.threads if record else 1)
            given.arguments |= {"record": own} if record else {}
            kept[key] = reader(*given.args, **given.kwargs), own
        if record:
            record.absorb(kept[key][1])
        return kept[key][0]

    return read


def _is_plain(value: Any) -> bool:
    values = value.values() if isinstance(value, dict) else [value]
    return all(isinstance(each, os.PathLike | str | int | None) for each in values)
