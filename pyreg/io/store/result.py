"""A command's result: named tables and a record, with one way to save it and one to open it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, ClassVar, TypeAlias, TypeVar

import pandas as pd
import pyarrow as pa

from pyreg.core.errors import InputError
from pyreg.core.record import PathLike, Record, is_path, source_name
from pyreg.io.store.atomic import atomic_directory
from pyreg.io.store.h5ad import write_h5ad
from pyreg.io.store.records import is_h5ad, stored_record
from pyreg.io.store.table_files import table_writer
from pyreg.io.tables import Column, read_table

# A table, or one or more batches of a table that is too long to hold.
Rows: TypeAlias = pd.DataFrame | pa.Table | Iterator[pd.DataFrame | pa.Table]
Saved = TypeVar("Saved")


@dataclass(frozen=True)
class Result:
    """Several tables, as fields. One that was not made is None."""

    SUFFIX: ClassVar[str] = ".tsv"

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
    if hasattr(result, "uns") and not isinstance(result, pd.DataFrame):  # it may be a column
        result.uns["pyreg"] = json.dumps(record.to_dict())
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
    """A result however it is handed over: a folder, a file, a DataFrame or a `Result`."""

    source: Any

    @property
    def record(self) -> dict[str, Any]:
        """Empty if it has none."""
        if is_path(self.source):
            return stored_record(self.source) or {}
        held = self.source.tables().values() if isinstance(self.source, Result) else [self.source]
        return next((t.attrs.get("pyreg", {}) for t in held if isinstance(t, pd.DataFrame)), {})

    def table(
        self, name: str, columns: Sequence[Column], record: Record, **how: Any
    ) -> pd.DataFrame:
        """The table `name`, read as by `read_table`; a result of one table is that table."""
        table = self.source
        if is_path(table) and Path(table).is_dir():
            # A user's own file of the same stem may lie beside the result's.
            files = [f"{name}.tsv", f"{name}.tsv.gz"]
            files = [file for file in files if file in self.record.get("files", ())] or files
            paths = (Path(table) / file for file in files)
            table = next((path for path in paths if path.exists()), None)
        elif not is_path(table) and not isinstance(table, pd.DataFrame):
            table = getattr(table, name, None)
        if table is None:
            raise InputError(f"this result has no table {name!r}", source_name(self.source))
        return read_table(table, columns, record, **how).reset_index(drop=True)
