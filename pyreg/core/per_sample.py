"""Inputs that may come as a file per sample, and the samples' names."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pyreg.core.errors import InputError, require
from pyreg.core.names import name_key

# What Cell Ranger and its users put in a file's name, besides the sample's.
_KIND_OF_FILE = re.compile(
    r"(?:(?:^|[._-])(?:atac|rna|gex|fragments|(?:filtered|raw)_(?:feature|peak)_bc_matrix|matrix"
    r"|peaks?|counts|multiome|outs|singlecell|per_barcode_metrics|barcodes|cells|tsv|csv|txt|bed"
    r"|parquet|mtx|h5|hdf5|h5ad|h5mu|zarr|zip|gz|bgz|bz2|xz|zst))+$",
    re.IGNORECASE,
)
_MOST_FOLDERS_UP = 10


def per_sample(value: Any) -> Any:
    """One source as it is. A mapping, a list or `NAME=PATH` becomes a dict by sample."""
    if isinstance(value, Mapping):
        pairs = [(str(name), source) for name, source in value.items()]
    else:
        pairs = list(map(_named, value if isinstance(value, list | tuple) else [value]))
        if len(pairs) == 1 and not pairs[0][0]:
            return pairs[0][1]
    require(pairs, "the list of samples is empty")
    places = [os.path.realpath(s) if _is_path(s) else id(s) for _, s in pairs]
    for (_, source), place in zip(pairs, places, strict=True):
        given = source if _is_path(source) else "one object"
        require(places.count(place) == 1, f"{given} is given for two samples")
    for depth in range(_MOST_FOLDERS_UP):
        names = [name or _name(source, n, depth) for n, (name, source) in enumerate(pairs, 1)]
        if len(set(map(name_key, names))) == len(names):
            return dict(zip(names, (source for _, source in pairs), strict=True))
    twice = next(name for name in names if [*map(name_key, names)].count(name_key(name)) > 1)
    raise InputError(f"two samples are called {twice!r}; give each its own name, as in NAME=PATH")


def per_sample_if_cells(value: Any) -> Any:
    """`per_sample` for files and for cells, where another list or mapping has its own meaning."""
    is_several = isinstance(value, list | tuple | dict)
    items = list(value.values() if isinstance(value, dict) else value) if is_several else [value]
    are_files = all(isinstance(each, os.PathLike) for each in items)
    are_files |= any(_is_path(each) and os.path.exists(_named(each)[1]) for each in items)
    return per_sample(value) if are_files or are_cells(value) else value


def are_cells(value: Any) -> bool:
    """Whether it is an AnnData or a MuData, or a list or mapping of them."""
    items = list(value.values()) if isinstance(value, dict) else value
    return hasattr(type(items[0] if isinstance(items, list | tuple) and items else value), "obsm")


def samples_of(value: Any) -> dict[str, Any]:
    """`per_sample`, with one source as a sample too."""
    value = per_sample(value)
    return value if isinstance(value, dict) else {_name(value, 1, 0): value}


def _is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _named(source: Any) -> tuple[str, Any]:
    if not _is_path(source) or os.path.exists(source):
        return "", source
    name, _, path = os.fspath(source).partition("=")
    return (name, Path(path)) if name and path and os.sep not in name else ("", source)


def _name(source: Any, number: int, depth: int) -> str:
    """The file's name without its kind, or else a folder's; `depth` of them are passed over."""
    parts = Path(os.path.abspath(source)).parts[:0:-1] if _is_path(source) else ()
    names = [name for part in parts if (name := _KIND_OF_FILE.sub("", part))]
    return names[min(depth, len(names) - 1)] if names else f"sample{number}"
