"""Where a result's record is stored, and reading it back."""

import json
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pyreg.core.errors import InputError
from pyreg.core.record import PathLike, Record, is_annotated, is_path, source_name
from pyreg.core.version import FORMAT_VERSION
from pyreg.io.text import reading

PARQUET_KEY = b"pyreg"
FOLDER_RECORD = "record.json"


def sidecar_path(path: PathLike) -> Path:
    """Text tables have one header row and nothing else, so their record lies beside them."""
    return Path(f"{path}.record.json")


def record_json(record: Record) -> bytes:
    return (json.dumps(record.to_dict(), indent=2) + "\n").encode()


def read_record(path: Any) -> dict[str, Any]:
    """The record of a result: a stored table, h5ad file or folder, or what a function returned.

    Its keys are `format_version`, `pyreg_version`, `command`, `inputs`, `parameters`, `checks` and
    `left_out`. A result returned as a DataFrame has the same in `.attrs["pyreg"]`.
    """
    if not (found := record_of(path)):
        raise InputError("no pyreg record is stored with this", source_name(path))
    return found


def record_of(source: Any) -> dict[str, Any]:
    """`read_record`, or empty if there is none."""
    if is_path(source):
        return (_h5ad_record if is_h5ad(source) else stored_record)(source) or {}
    if isinstance(source, pd.DataFrame):
        return source.attrs.get("pyreg", {})
    if is_annotated(source):
        return json.loads(text) if isinstance(text := source.uns.get("pyreg"), str) else {}
    return found if isinstance(found := getattr(source, "record", None), dict) else {}


def stored_record(path: PathLike) -> dict[str, Any] | None:
    """The record that goes with `path`, if any. Refuses one from a newer format version."""
    path = Path(path)
    if path.suffix.lower() == ".parquet" and path.is_file():
        with reading(path, pa.ArrowException):
            text = (pq.read_metadata(path).metadata or {}).get(PARQUET_KEY)
        if text is not None:
            return _parse(text, path)
    own = path / FOLDER_RECORD if path.is_dir() else sidecar_path(path)
    if own.is_file():
        with reading(own):
            return _parse(own.read_bytes(), own)
    shared = record_in(path.parent / FOLDER_RECORD)
    return shared if path.name in shared.get("files", ()) else None


def is_h5ad(path: PathLike | None) -> bool:
    return path is not None and Path(path).suffix.lower() == ".h5ad"


def _h5ad_record(path: PathLike) -> dict[str, Any] | None:
    import h5py  # slow to import

    with reading(path), h5py.File(path) as file:
        return _parse(file["uns/pyreg"][()], Path(path)) if "uns/pyreg" in file else None


def record_in(file: Path) -> dict[str, Any]:
    """The record in a JSON file; empty if there is no such file, or it is another program's."""
    try:
        text = file.read_bytes()
        is_record = {"pyreg_version", "command"} <= json.loads(text).keys()
    except (OSError, ValueError, AttributeError):
        return {}
    return _parse(text, file) if is_record else {}


def _parse(text: bytes, path: Path) -> dict[str, Any]:
    with reading(path, ValueError, KeyError, TypeError):
        record = json.loads(text)
        is_newer = record["format_version"] > FORMAT_VERSION
    if is_newer:
        raise InputError(
            f"written by a newer pyreg in format version {record['format_version']}; this one "
            f"reads up to version {FORMAT_VERSION}. Upgrade pyreg to open it",
            path,
        )
    return record
