"""Digests of content, so that work is reused only where nothing changed."""

import dataclasses
import hashlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse


def digest(*values: object, of_path: Callable[[Path], object] | None = None) -> str:
    """A digest of numbers, text, arrays, tables, sparse matrices, lists, dicts and dataclasses.

    A path's name says nothing of what it holds, so it counts as `of_path` of it.
    """
    hasher = hashlib.sha256()
    for chunk in _chunks(values, of_path):
        hasher.update(chunk)
    return hasher.hexdigest()[:32]


def file_stamp(path: Path) -> list[int]:
    """What the file system changes whenever the file is written."""
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _chunks(value: Any, of_path: Callable[[Path], object] | None) -> Iterator[Any]:
    """Bytes that say each value's kind and size, so that no two values give the same run."""
    if value is None or isinstance(value, str | bytes | int | float | np.generic):
        yield f"{value!r};".encode()
    elif isinstance(value, list | tuple):
        yield f"list {len(value)};".encode()
        for item in value:
            yield from _chunks(item, of_path)
    elif isinstance(value, Mapping):
        yield from _chunks(("mapping", *value.items()), of_path)
    elif dataclasses.is_dataclass(value):
        fields = dataclasses.fields(value)
        yield from _chunks({field.name: getattr(value, field.name) for field in fields}, of_path)
    elif sparse.issparse(value):
        parts = value.format, value.shape, value.indptr, value.indices, value.data
        yield from _chunks(parts, of_path)
    elif isinstance(value, frozenset):
        yield from _chunks(sorted(value), of_path)
    elif isinstance(value, pd.DataFrame | pd.Series | pd.Index):
        rows = pd.util.hash_pandas_object(value).to_numpy()
        yield from _chunks((list(getattr(value, "columns", [])), rows), of_path)
    elif hasattr(value, "digests"):  # what stands for it, as for a matrix on disk
        yield from _chunks(value.digests, of_path)
    elif hasattr(value, "__array__"):
        array = np.asarray(value)
        yield f"array {array.dtype.str} {array.shape};".encode()
        if pd.api.types.infer_dtype(array.ravel(), skipna=False) == "string":
            yield repr(array.tolist()).encode()  # at once, as there may be a name for every peak
        elif array.dtype.hasobject:
            yield from _chunks(array.ravel().tolist(), of_path)
        else:
            yield np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    elif isinstance(value, Path) and of_path:
        yield from _chunks(of_path(value), of_path)
    else:
        raise TypeError(f"cannot digest a {type(value).__name__}")
