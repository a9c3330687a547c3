"""AnnData and MuData, in memory or as h5ad and h5mu files.

An h5mu is h5ad groups under `mod`, so reading one does not need the mudata package.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import h5py
import numpy as np
import pandas as pd

from pyreg.core.errors import InputError
from pyreg.io.cells.matrix import StoredMatrix, stored_values
from pyreg.io.text import reading

_MODALITIES = {
    "peaks": ("atac", "peaks", "scatac", "accessibility", "chromatin", "chromatin accessibility"),
    "genes": ("rna", "gex", "scrna", "expression", "gene expression"),
}


def annotated_matrix(root: Any, kind: str, layer: str | None, source: str) -> StoredMatrix:
    """The `peaks` or `genes` of an AnnData, a MuData or the root group of their files."""
    modalities = part(root, "mod")
    if modalities is None:
        return _one_modality(root, layer, source)
    chosen = find_modality(modalities, kind)
    if chosen is None:
        expected, found = _MODALITIES[kind][0], ", ".join(modalities)
        raise InputError(f"no modality is called {expected!r}; there are {found}", source)
    own = _one_modality(modalities[chosen], layer, source)
    obs, embeddings = own.obs.copy(), dict(own.embeddings)
    # Labels and embeddings are often made on the other modality, or on both.
    others = {f"{name}:": modalities[name] for name in modalities if name != chosen}
    for prefix, holder in ({"": root} | others).items():
        table = _table(holder, "obs", source)
        if not table.index.is_unique:
            continue
        for column in table.columns:
            if f"{prefix}{column}" not in obs:
                obs[f"{prefix}{column}"] = table[column].reindex(obs.index).array
        rows = table.index.get_indexer(obs.index)
        if (rows >= 0).all():
            shared = {prefix + name: array[rows] for name, array in _embeddings(holder).items()}
            embeddings = shared | embeddings
    return replace(own, obs=obs, embeddings=embeddings)


def find_modality(names: Iterable[str], kind: str) -> str | None:
    return next((name for name in names if name.lower() in _MODALITIES[kind]), None)


def _one_modality(holder: Any, layer: str | None, source: str) -> StoredMatrix:
    obs, var = _table(holder, "obs", source), _table(holder, "var", source)
    layers = part(holder, "layers") or {}
    values = part(holder, "X") if layer is None else layers.get(layer)
    if values is None and layer is not None:
        found = ", ".join(name for name in layers if name) or "none"
        raise InputError(f"no layer {layer!r}; the layers are: {found}", source)
    stored = StoredMatrix(stored_values(values), obs, var, _embeddings(holder))
    if layer is not None:
        return stored
    return replace(stored, counts=layers.get("counts"), log_base=_log_base(holder))


def _log_base(holder: Any) -> float | None:
    """From scanpy's `uns["log1p"]`. A base of None, which older files omit, is e."""
    entry = (part(holder, "uns") or {}).get("log1p")
    entry = _read_element(entry) if isinstance(entry, h5py.Group) else entry
    if not isinstance(entry, Mapping):
        return None
    base = math.e if entry.get("base") is None else entry["base"]
    return float(base) if isinstance(base, Real) and float(base) > 1 else None


def part(holder: Any, name: str) -> Any:
    return holder.get(name) if isinstance(holder, h5py.Group) else getattr(holder, name, None)


def _table(holder: Any, name: str, source: str) -> pd.DataFrame:
    table = part(holder, name)
    if isinstance(table, h5py.Group):
        table = _read_element(table)
    if not isinstance(table, pd.DataFrame):
        cause = f"no {name} table as anndata 0.7 and later write it; load and save it with anndata"
        raise InputError(cause, source)
    return table.set_axis(table.index.astype(str))


def _read_element(group: h5py.Group) -> Any:
    from anndata.io import read_elem  # slow to import

    # For an encoding that it does not know, anndata raises a private kind of Exception.
    with reading(group.file.filename, Exception):
        return read_elem(group)


def _embeddings(holder: Any) -> dict[str, np.ndarray]:
    found = {}
    for name, values in (part(holder, "obsm") or {}).items():
        if isinstance(values, h5py.Group) and values.attrs.get("encoding-type") == "dataframe":
            values = _read_element(values)
        if isinstance(values, np.ndarray | h5py.Dataset | pd.DataFrame):
            array = np.array(values)
            if array.ndim == 2 and array.dtype.kind in "iuf":
                found[name] = array
    return found
