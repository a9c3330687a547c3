"""Writing result tables. The suffix picks the format."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from zlib_ng import zlib_ng

from pyreg.core.errors import InputError
from pyreg.core.parallel import ordered_sink
from pyreg.core.record import PathLike, Record
from pyreg.io.store.atomic import atomic_file, check_destination
from pyreg.io.store.records import PARQUET_KEY, record_json, sidecar_path
from pyreg.io.tables import text_buffers
from pyreg.io.tables.spreadsheet import protect

Write = Callable[[pd.DataFrame | pa.Table], None]

SUFFIXES = (".parquet", ".tsv", ".tsv.gz", ".txt", ".txt.gz", ".csv", ".csv.gz")
_ROWS_PER_WRITE = 100_000
_GZIP_LEVEL = 2


def check_output(path: PathLike | None, record: Record, *, folder: bool = False) -> None:
    """Refuse, before long work, a table (or folder) that could not be written afterwards."""
    if path is None:
        return
    check_destination(path, record, folder=folder)
    if not folder and not Path(path).name.lower().endswith(SUFFIXES):
        raise InputError(f"the name must end in one of {', '.join(SUFFIXES)}", path)


@contextmanager
def table_writer(path: PathLike, record: Record) -> Iterator[Write]:
    """A function that appends rows; call it at least once, with no rows if there are none.

    The file appears when the block ends well, with the record as it stands then.
    """
    check_output(path, record)
    name = Path(path).name.lower()
    if name.endswith(".parquet"):
        with atomic_file(path, record) as temporary, _parquet_writer(temporary, record) as write:
            yield write
        return
    with atomic_file(sidecar_path(path), record) as sidecar, atomic_file(path, record) as temporary:
        with _text_writer(temporary, name, record.threads) as write:
            yield write
        sidecar.write_bytes(record_json(record))


def _as_arrow(rows: pd.DataFrame | pa.Table) -> pa.Table:
    if isinstance(rows, pd.DataFrame):
        rows = pa.Table.from_pandas(rows, preserve_index=False, nthreads=1)
    # Categories and empty columns would otherwise give each batch its own types.
    fields = []
    for field in rows.schema:
        kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        is_text = pa.types.is_null(kind) or pa.types.is_string(kind)
        fields.append((field.name, pa.large_string() if is_text else kind))
    return rows.cast(pa.schema(fields))


@contextmanager
def _parquet_writer(path: Path, record: Record) -> Iterator[Write]:
    with ExitStack() as stack:
        writer = None

        def write(rows: pd.DataFrame | pa.Table) -> None:
            nonlocal writer
            table = _as_arrow(rows)
            if writer is None:
                # Trying a dictionary on floats doubles the time, and adds to the size.
                coded = [f.name for f in table.schema if not pa.types.is_floating(f.type)]
                writer = pq.ParquetWriter(path, table.schema, use_dictionary=coded)
                stack.enter_context(writer)
            writer.write_table(table.cast(writer.schema))

        yield write
        assert writer is not None, "nothing was written"
        writer.add_key_value_metadata({PARQUET_KEY: record_json(record)})


@contextmanager
def _text_writer(path: Path, name: str, threads: int | None) -> Iterator[Write]:
    separator = "," if name.removesuffix(".gz").endswith(".csv") else "\t"

    def encoded(parts: list[list[pa.Array]]) -> bytes:
        text = b"".join(_lines(columns, separator) for columns in parts)
        # A gzip file may be a series of members (RFC 1952). These have no name or time.
        return zlib_ng.compress(text, _GZIP_LEVEL, wbits=31) if name.endswith(".gz") else text

    with path.open("wb") as stream, ordered_sink(encoded, stream.write, threads) as put:
        # Members hold equally many rows however those came, so equal results are equal files.
        held: list[list[pa.Array]] = []
        written, has_header = 0, False

        def write(rows: pd.DataFrame | pa.Table) -> None:
            nonlocal held, written, has_header
            table = _as_arrow(rows)
            if not has_header:
                held.append([pa.array([name], pa.large_string()) for name in table.column_names])
                has_header = True
            while len(table):
                part = table[: _ROWS_PER_WRITE - written % _ROWS_PER_WRITE]
                held += [batch.columns for batch in part.to_batches() if len(batch)]
                table, written = table[len(part) :], written + len(part)
                if written % _ROWS_PER_WRITE == 0:
                    put(held)
                    held = []

        yield write
        if held:
            put(held)


def _lines(columns: list[pa.Array], separator: str) -> memoryview:
    *cells, last = (_cells(column, separator) for column in columns)
    lines = join_text(*cells, join_text(last, "\n"), between=separator)
    return memoryview(lines.buffers()[2])[: pc.sum(pc.binary_length(lines)).as_py()]


def _cells(column: pa.Array, separator: str) -> pa.Array:
    if not pa.types.is_large_string(column.type):
        return pc.fill_null(column.cast(pa.large_string()), "NA")
    text = pc.fill_null(column, "")
    if separator == "\t" and text_buffers(text)[0].min(initial=255) > ord("#"):
        return text  # quicker than the search below
    special = '["\n\r\t]|^#'
    if separator == ",":
        # Spreadsheets in many countries split at semicolons too.
        text, special = protect(text), '["\n\r,;]|^#'
    needs_quotes = pc.match_substring_regex(text, special)
    if not pc.any(needs_quotes).as_py():
        return text
    quoted = join_text('"', pc.replace_substring(text, '"', '""'), '"')
    return pc.if_else(needs_quotes, quoted, text)


def join_text(*parts: pa.Array | str, between: str = "") -> pa.Array:
    typed = (
        pa.scalar(p, pa.large_string()) if isinstance(p, str) else p for p in (*parts, between)
    )
    return pc.binary_join_element_wise(*typed)
