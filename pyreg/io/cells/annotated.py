"""AnnData and MuData, in memory, lazy, or as h5ad, h5mu and zarr.

An h5mu is h5ad groups under `mod`, so reading one does not need the mudata package.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from pyreg.core.errors import InputError
from pyreg.io.cells.matrix import StoredMatrix, attribute, is_group, stored_values
from pyreg.io.cells.plain_tables import plain_table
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
        table = annotation(holder, "obs", source)
        if not table.index.is_unique:
            continue
        for column in table.columns:
            if f"{prefix}{column}" not in obs:
                obs[f"{prefix}{column}"] = table[column].reindex(obs.index).array
        rows = table.index.get_indexer(obs.index)
        if (rows >= 0).all():
            shared = {
                prefix + name: array[rows] for name, array in _embeddings(holder, source).items()
            }
            embeddings = shared | embeddings
    return replace(own, obs=obs, embeddings=embeddings)


def find_modality(names: Iterable[str], kind: str) -> str | None:
    return next((name for name in names if name.lower() in _MODALITIES[kind]), None)


def _one_modality(holder: Any, layer: str | None, source: str) -> StoredMatrix:
    is_unfilled = part(holder, "var") is None and part(holder, "X") is None
    obs = annotation(holder, "obs", source)
    var = pd.DataFrame() if is_unfilled else annotation(holder, "var", source)
    if "fragment_paired" in (part(holder, "obsm") or {}) and len(var) == 0:
        raise InputError(
            "it holds SnapATAC2's import and no matrix. Give the result of its make_peak_matrix, "
            "or the fragments file with `peaks` and this file as `obs`",
            source,
        )
    layers, raw = part(holder, "layers") or {}, part(holder, "raw")
    names = [name for name in layers if name]
    # anndata writes an empty element for a `raw` of None.
    if "raw" not in names and part(raw, "X") is not None:
        names.append("raw")
    plain = StoredMatrix(None, obs, var, _embeddings(holder, source), layers=tuple(names))

    def named(name: str) -> StoredMatrix:
        if name in layers:
            return replace(plain, values=stored_values(layers[name]))
        values, own = stored_values(part(raw, "X")), annotation(raw, "var", source)
        return replace(plain, values=values, var=own, log_base=_log_base(holder, source))

    if layer is None:
        stand_ins = {name: partial(named, name) for name in ("counts", "raw") if name in names}
        values, base = stored_values(part(holder, "X")), _log_base(holder, source)
        return replace(plain, values=values, stand_ins=stand_ins, log_base=base)
    if layer not in names:
        raise InputError(
            f"no layer {layer!r}; the layers are: {', '.join(names) or 'none'}", source
        )
    return named(layer)


def _log_base(holder: Any, source: str) -> float | None:
    """From scanpy's `uns["log1p"]`. A base of None, which older files omit, is e."""
    entry = in_memory((part(holder, "uns") or {}).get("log1p"), source)
    if not isinstance(entry, Mapping):
        return None
    base = math.e if entry.get("base") is None else entry["base"]
    return float(base) if isinstance(base, Real) and float(base) > 1 else None


def part(holder: Any, name: str) -> Any:
    return holder.get(name) if is_group(holder) else getattr(holder, name, None)


def annotation(holder: Any, name: str, source: str) -> pd.DataFrame:
    table = in_memory(part(holder, name), source)
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"it has no {name} table that anndata can read", source)
    return table.set_axis(table.index.astype(str))


def in_memory(element: Any, source: str) -> Any:
    """A stored group or a lazy table, read."""
    if not is_group(element):
        return element.to_memory() if hasattr(type(element), "to_memory") else element
    # For an encoding that it does not know, anndata raises a private kind of Exception.
    with reading(source, Exception):
        if (table := plain_table(element)) is not None:
            return table
        from anndata.io import read_elem  # slow to import

        return read_elem(element)


def _embeddings(holder: Any, source: str) -> dict[str, np.ndarray]:
    found, stored = {}, part(holder, "obsm") or {}
    for name in stored:
        values = stored[name]
        if not is_group(values) or attribute(values, "encoding-type") == "dataframe":
            values = in_memory(values, source)
        is_sparse = issparse(getattr(values, "_meta", values))  # Dask's sample of a chunk
        if len(getattr(values, "shape", ())) == 2 and not is_sparse:
            array = np.array(values)
            if array.dtype.kind in "iuf":
                found[name] = array
    return found
