"""A command's result: named tables and a record, with one way to save it and one to open it."""

import json
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, ClassVar, TypeAlias, TypeVar, cast

import pandas as pd
import pyarrow as pa

from pyreg.core.errors import InputError
from pyreg.core.record import PathLike, Record, is_annotated, is_path, source_name
from pyreg.io.store.atomic import atomic_directory
from pyreg.io.store.h5ad import write_h5ad
from pyreg.io.store.records import is_h5ad, record_of
from pyreg.io.store.table_files import table_writer
from pyreg.io.tables import Column, read_table

# A table, or one or more batches of a table that is too long to hold.
Rows: TypeAlias = pd.DataFrame | pa.Table | Iterator[pd.DataFrame | pa.Table]
Saved = TypeVar("Saved")
_HEADLINE_LINES = 6
# The tables of `network`, whose files are not all named after them.
NETWORK_FILES = {
    "samples": "networks.tsv",
    "regulators": "regulators.tsv",
    "elements": "element_weights.tsv.gz",
    "expression": "sample_expression.tsv.gz",
    "regulons": "regulons.tsv",
}


@dataclass(frozen=True)
class Result:
    """Several tables, as fields. One that was not made is None."""

    SUFFIX: ClassVar[str] = ".tsv"

    def __init_subclass__(cls) -> None:
        # Or `dataclass` would write one that prints every table.
        cls.__repr__ = Result.__repr__  # type: ignore[method-assign]

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}\xa0({len(table):,})" for name, table in self.tables().items())
        listed = textwrap.wrap(f"{type(self).__name__} with {sizes}", 96, subsequent_indent="  ")
        found = self.headline()
        if len(found) > _HEADLINE_LINES:
            found = [*found[: _HEADLINE_LINES - 1], f"and {len(found) - _HEADLINE_LINES + 1} more"]
        return "\n".join([*listed, *(f"  {line}" for line in found)]).replace("\xa0", " ")

    def headline(self) -> list[str]:
        """What was found, in a line for each group or finding."""
        return []

    @property
    def record(self) -> dict[str, Any]:
        return next(filter(None, map(record_of, self.tables().values())), {})

    def tables(self) -> dict[str, Any]:
        found = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: table for name, table in found.items() if table is not None}

    def files(self, folder: Path, record: Record) -> tuple[dict[str, Rows], dict[str, Any]]:
        """What to write into `folder`, and the record's entries on what is to stay there."""
        return {name + self.SUFFIX: table for name, table in self.tables().items()}, {}


def save(result: Saved, record: Record, output: PathLike | Mapping[str, Any] | None) -> Saved:
    """Write a `Result`, `Rows` or an AnnData if there is an `output`, and attach the record.

    A `Result` goes to a folder, or to a path for each table. Tables that came in batches are not
    kept, and the record is stored as it stands after the last batch.
    """
    if is_annotated(result):
        cast(Any, result).uns["pyreg"] = json.dumps(record.to_dict())
        if is_path(output) and is_h5ad(output):
            write_h5ad(result, output, record)
        return result
    if not isinstance(result, Result):
        _write([(result, output)], record)
        if isinstance(result, pd.DataFrame):
            result.attrs["pyreg"] = record.to_dict()
        return result
    tables = result.tables()
    if isinstance(output, Mapping):
        _write([(tables[name], path) for name, path in output.items() if name in tables], record)
    elif output is not None:
        kept: dict[str, Any] = {}
        with atomic_directory(output, record, kept) as staging:
            files, entries = result.files(Path(output), record)
            kept |= entries
            for name, rows in files.items():
                _write([(rows, staging / name)], record)
    for table in tables.values():
        save(table, record, None)
    return replace(result, **{k: None for k, v in tables.items() if isinstance(v, Iterator)})


def save_batches(
    batches: Iterator[pa.Table], record: Record, output: PathLike | None, collect: bool
) -> pd.DataFrame:
    """`save` for one or more batches; the table that is returned has rows only with `collect`."""
    kept = []

    def keeping() -> Iterator[pa.Table]:
        for batch in batches:
            kept.append(batch if collect else batch.schema.empty_table())
            yield batch

    save(batches_kept := keeping(), record, output)
    for _ in batches_kept:  # without an output, nothing has asked for them yet
        pass
    return save(pa.concat_tables(kept).to_pandas(), record, None)


def _write(tables: list[tuple[Any, Any]], record: Record) -> None:
    with ExitStack() as stack:  # no table appears until all are written
        for rows, path in tables:
            if path is not None:
                write = stack.enter_context(table_writer(path, record))
                for batch in rows if isinstance(rows, Iterator) else [rows]:
                    write(batch)


@dataclass(frozen=True)
class OpenResult:
    """A result however it is handed over: a folder, a file, or what a function returned.

    Its tables go by the names that they have in Python.
    """

    source: Any

    @property
    def record(self) -> dict[str, Any]:
        """Empty if it has none."""
        return record_of(self.source)

    @property
    def command(self) -> str:
        """The one that made it, or '' if it has no record."""
        return self.record.get("command", "")

    def find(self, name: str) -> Any:
        """The table `name` as a path or an object, or None. A lone table is found by any name."""
        source = self.source
        if isinstance(source, Result):
            return getattr(source, name, None)
        if not is_path(source) or not Path(source).is_dir():
            return source
        files = [f"{name}.tsv", f"{name}.tsv.gz"]
        if name in NETWORK_FILES and self.command in ("network", ""):
            files.insert(0, NETWORK_FILES[name])
        # A user's own file of the same stem may lie beside the result's.
        files = [file for file in files if file in self.record.get("files", ())] or files
        return next((path for file in files if (path := Path(source) / file).exists()), None)

    def table(
        self, name: str, columns: Sequence[Column], record: Record, **how: Any
    ) -> pd.DataFrame:
        """The table `name`, read as by `read_table`."""
        if (table := self.find(name)) is None:
            raise InputError(f"this result has no table {name!r}", source_name(self.source))
        return read_table(table, columns, record, **how).reset_index(drop=True)


def is_whole(source: Any) -> bool:
    """Whether it is a result of several tables, or the folder of one."""
    is_folder = is_path(source) and Path(source).is_dir()
    return isinstance(source, Result) or (is_folder and bool(record_of(source)))


def one_table(source: Any, *names: str) -> Any:
    """For a reader of one table: the first of these that a whole result has. Else `source`."""
    if not is_whole(source):
        return source
    for name in names:
        if (table := OpenResult(source).find(name)) is not None:
            return table
    cause = f"this result has no table {' or '.join(map(repr, names))}"
    raise InputError(cause, source_name(source))
