"""Results put into the user's AnnData, in forms that it can write."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pyreg.core.errors import InputError, first_names, no_match, require
from pyreg.core.log import log
from pyreg.core.record import Record, is_annotated, source_name
from pyreg.io.cells.annotated import find_modality
from pyreg.io.cells.barcodes import Barcodes, find_cells
from pyreg.io.cells.read import read_peak_set
from pyreg.io.export.pair_matrices import group_keys, group_matrices
from pyreg.io.links.read import read_links
from pyreg.io.store.h5ad import storable_key, storable_table
from pyreg.io.store.records import record_of
from pyreg.io.store.result import Result
from pyreg.model.links import Links
from pyreg.model.network import Network

_SLOTS = ("obsm", "varp", "uns")
_RECORDS = "record", "attach_record"


def attach(cells: Any, /, *results: Any, max_q: float | None = None, **named: Any) -> None:
    """Put results into an AnnData, in place and aligned by name. It can then still be written.

    Each goes under a NAME: its keyword, or else its command's, as `link_genes`. Scores per cell go
    to `obsm[NAME]`, a group's links to `varp[NAME_GROUP]`, and tables to `uns[NAME]`, beside the
    `record` as JSON. What an earlier call left under that name is replaced.

    Args:
        cells: An AnnData, or a MuData, whose ATAC then takes the results.
        results: What pyreg's functions return.
        max_q: Attach only the links whose q is at most this; 1 takes all. Default: 0.1 if the links
            have a q.
        named: Further results, under names of your own.
    """
    holder, by_name = _holder(cells), dict(named)
    for result in results:
        name = _default_name(result)
        require(name not in by_name, f"two results would be called {name!r}; name one by keyword")
        by_name[name] = result
    require(by_name, "give one or more results to attach")

    # Nothing changes until all of them are known to fit.
    new: dict[str, dict[str, Any]] = {slot: {} for slot in _SLOTS}
    for name, result in by_name.items():
        key, record = storable_key(name), Record("attach")
        if _is_links(result):
            links = read_links(result, record).select(record, max_q=max_q)
            keys = [f"{key}_{group}" for group in group_keys(links.groups)]
            new["varp"] |= dict(zip(keys, _link_matrices(links, holder, record), strict=True))
            tables = {"groups": pd.DataFrame({"group": links.groups, "varp": keys})}
        elif is_annotated(result):
            new["obsm"][key] = _scores(result, holder.obs, name, record)
            tables = {"var": result.var.reset_index(names=result.var.index.name or "name")}
        else:
            tables = _tables(result, name, record)
        records = map(json.dumps, (record_of(result), record.to_dict()))
        new["uns"][key] = {label: storable_table(table) for label, table in tables.items()}
        new["uns"][key] |= dict(zip(_RECORDS, records, strict=True))

    own = _attached_before(holder, list(new["uns"]))
    held = {(slot, key) for slot in _SLOTS for key in new[slot] if key in getattr(holder, slot)}
    for slot, key in sorted(held - own):
        cause = f"{slot}[{key!r}] is taken; attach the result under another name, by keyword"
        raise InputError(cause, source_name(cells))
    for slot, key in own:
        getattr(holder, slot).pop(key, None)
    for slot in _SLOTS:
        for key, value in new[slot].items():
            getattr(holder, slot)[key] = value
    listed = (f"{slot}: {', '.join(new[slot])}" for slot in _SLOTS if new[slot])
    log.info("Added %s", "; ".join(listed))


def _holder(cells: Any) -> Any:
    require(is_annotated(cells), f"attach needs an AnnData or a MuData, not {source_name(cells)}")
    is_fixed = cells.is_view and cells.isbacked
    require(not is_fixed, "a view of a backed file cannot take results; give its .to_memory()")
    if not hasattr(cells, "mod"):
        return cells
    chosen = find_modality(cells.mod, "peaks")
    require(chosen, f"no modality is called 'atac'; attach to one of {', '.join(cells.mod)}")
    return cells.mod[chosen]


def _is_links(result: Any) -> bool:
    is_table = isinstance(result, pd.DataFrame)
    columns = {str(column).lower() for column in result.columns} if is_table else set()
    is_scored = bool(columns & {"score", "coaccess"})
    return isinstance(result, Links) or (is_scored and columns >= {"peak1", "peak2"})


def _default_name(result: Any) -> str:
    name = "coaccess" if _is_links(result) else record_of(result).get("command", "")
    if not name:
        _tables(result, "", Record("attach"))  # refuses what no name would help
        cause = "has no record to be named by; give it by keyword, as in attach(cells, mine=...)"
        raise InputError(cause, source_name(result))
    return name.replace("-", "_")


def _tables(result: Any, name: str, record: Record) -> dict[str, pd.DataFrame]:
    result = result.to_frame() if isinstance(result, Network) else result
    if not isinstance(result, Result | pd.DataFrame):
        remedy = "open a stored result first, with read_links, read_network, anndata or pandas"
        raise InputError(f"attach takes what functions return; {remedy}", source_name(result))
    found = result.tables() if isinstance(result, Result) else {"table": result}
    if isinstance(found.get("networks"), Mapping):
        whole = found.pop("networks")
        reason = f"too large for uns; {name}'s regulons stand for them, or attach one by keyword"
        record.leave_out("whole networks", len(whole), reason)
    return {
        label: table if pd.api.types.is_integer_dtype(table.index) else table.reset_index()
        for label, table in found.items()
    }


def _scores(result: Any, obs: pd.DataFrame, name: str, record: Record) -> Any:
    """A DataFrame, with NaN for a cell that was not scored; or a sparse matrix."""
    scored, values, barcodes = result.obs_names, result.X, obs.index
    require(values is not None, f"{name} has no scores in X")
    if scored.equals(barcodes):
        rows = np.arange(len(barcodes))
    else:
        own = Barcodes(name, scored, None, result.obs)
        rows = find_cells(own, Barcodes("the cells", barcodes, None, obs)).rows
    if (rows < 0).all():
        raise no_match("barcode", name, scored, "the cells", barcodes)
    lacking, further = barcodes[rows < 0], scored.delete(rows[rows >= 0])
    record.leave_out("cells", len(further), f"in {name}, but not among these cells", further)
    if sparse.issparse(values):
        require(
            lacking.empty,
            f"{len(lacking):,} cells ({', '.join(first_names(lacking))}) are not in {name}, and "
            "in its sparse matrix they would pass for 0; attach it to the cells that were scored",
        )
        return sparse.csr_matrix(values)[rows]
    record.leave_out("cells", len(lacking), f"not in {name}, so their scores are NaN", lacking)
    values = np.asarray(values)[rows].astype(np.promote_types(values.dtype, np.float32), copy=False)
    values[rows < 0] = np.nan
    columns = pd.Index(list(map(storable_key, result.var_names)), dtype=object)
    return pd.DataFrame(values, barcodes, columns, copy=False)


def _link_matrices(links: Links, holder: Any, record: Record) -> list[sparse.csr_matrix]:
    """Peaks meet by their coordinates, however each side spells them."""
    peaks = read_peak_set(holder, record)
    rows = links.peaks.same_peaks_in(peaks)[0]
    if len(rows) and (rows < 0).all():
        raise no_match("peak", "the table of links", links.peaks.names, "the cells", peaks.names)
    # A multiome matrix has genes among its features.
    column = np.flatnonzero(holder.var_names.isin(peaks.names))[rows]
    known = links.where(
        lambda batch: (rows[batch["row1"]] >= 0) & (rows[batch["row2"]] >= 0),
        record,
        "a peak that these cells lack",
    )
    return group_matrices(known, column, holder.n_vars)


def _attached_before(holder: Any, keys: list[str]) -> set[tuple[str, str]]:
    """The slots and keys that an earlier call filled under these names."""
    found = set()
    for key in keys:
        entry = holder.uns.get(key)
        if isinstance(entry, Mapping) and entry.keys() >= set(_RECORDS):
            found |= {("uns", key)} | ({("obsm", key)} if "var" in entry else set())
            found |= {("varp", each) for each in entry.get("groups", {}).get("varp", ())}
    return found
