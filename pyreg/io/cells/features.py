"""A matrix's peaks or genes, and those that the matrices of several samples share."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyreg.core.arrays import Indices
from pyreg.core.errors import InputError, first_names
from pyreg.core.record import Record, source_name
from pyreg.io.cells.containers import format_of, opened_matrix
from pyreg.io.cells.peak_names import locate_peaks
from pyreg.io.cells.tenx import folder_features, fragments_in, matrix_in
from pyreg.io.tables import Column, locate
from pyreg.model.intervals import Intervals

_FEATURE_TYPE = Column("feature_types", aliases=("feature_type", "modality"))
_FEATURE_TYPES = {"peaks": ("peaks", "atac"), "genes": ("gene expression", "gex", "rna")}
_SYMBOL = Column("symbol", aliases=("gene_symbols", "gene_symbol", "gene_name", "feature_name"))
_GENE_ID = Column("gene_ids", aliases=("gene_id", "ensembl_id"))
_REMEDIES = {
    "peaks": "Counts in different peaks cannot be joined. Give each sample's fragments with one "
    "set of `peaks` and `obs`, or each sample's whole Cell Ranger folder, with its fragments.",
    "genes": "Give each sample's matrix with all its genes, named alike.",
}


def read_features(source: Any, kind: str, record: Record) -> pd.DataFrame:
    """The `var` of the matrix that holds the `peaks` or the `genes`, which is not loaded."""
    if format_of(source) == "mtx":
        return folder_features(matrix_in(Path(source)), record)
    with opened_matrix(source, kind, None, record) as stored:
        return stored.var


def typed_as(var: pd.DataFrame, kind: str) -> NDArray[np.bool_]:
    found = locate([_FEATURE_TYPE], list(map(str, var.columns)))
    if not found:
        return np.zeros(len(var), bool)
    types = var.iloc[:, found[_FEATURE_TYPE.name]]
    return np.asarray(types.astype(str).str.lower().isin(_FEATURE_TYPES[kind]))


def of_kind(var: pd.DataFrame, kind: str, name: str) -> NDArray[np.bool_]:
    """Which features are peaks, or genes, where a multiome matrix holds both."""
    if len(var) == 0:
        raise InputError(f"the matrix holds no {kind}", name)
    if (wanted := typed_as(var, kind)).any():
        return wanted
    if typed_as(var, "peaks").any():
        raise InputError("the matrix holds peaks, and no genes", name)
    # Converters often call every feature a gene; the names then show whether they are peaks.
    return np.ones(len(var), dtype=bool)


def gene_table(var: pd.DataFrame) -> pd.DataFrame:
    """`gene gene_id`, either of which is the feature's name unless a column gives it."""
    found = locate([_SYMBOL, _GENE_ID], list(map(str, var.columns)))
    genes = pd.DataFrame(dict.fromkeys(["gene", "gene_id"], var.index.to_numpy(object)))
    for column, stored_as in [("gene", _SYMBOL.name), ("gene_id", _GENE_ID.name)]:
        if stored_as in found:
            values = var.iloc[:, found[stored_as]].astype(object).reset_index(drop=True)
            genes[column] = values.where(values.notna() & (values != ""), genes[column]).map(str)
    return genes


def shared_features(
    tables: list[tuple[str, pd.DataFrame]], kind: str, record: Record
) -> list[Indices]:
    """For each source's `var`, its rows of the features that all have, in the first one's order.

    A feature that a sample lacks was not counted there, so zeros cannot stand for it.
    """
    own = [np.flatnonzero(of_kind(var, kind, name)) for name, var in tables]
    parts = [(name, var.iloc[rows]) for (name, var), rows in zip(tables, own, strict=True)]
    (first_name, first), is_shared = parts[0], np.ones(len(own[0]), bool)
    peaks = locate_peaks(first, first_name, record)[0] if kind == "peaks" else None
    places = []
    for name, var in parts:
        if var.equals(first):
            places.append(np.arange(len(var)))
        elif peaks is None:
            places.append(_same_genes(first, var))
        else:
            places.append(peaks.same_peaks_in(locate_peaks(var, name, record)[0])[0])
        is_shared &= places[-1] >= 0
        if 2 * is_shared.sum() <= min(len(first), len(var)):
            listed = ", ".join(first_names(first.index[~is_shared]))
            raise InputError(
                f"only {is_shared.sum():,} of its {len(var):,} {kind} are in every sample before "
                f"it; {first_name} also has {listed}. {_REMEDIES[kind]}",
                name,
            )
    lost = [var.index.delete(at[is_shared]) for (_, var), at in zip(parts, places, strict=True)]
    names = lost[0].append(lost[1:]).unique()
    total, remedy = len(names) + int(is_shared.sum()), _REMEDIES[kind]
    record.leave_out(kind, len(names), "not in every sample", names, of=total, remedy=remedy)
    return [rows[at[is_shared]] for rows, at in zip(own, places, strict=True)]


def merged_peaks(samples: dict[str, Any], record: Record) -> Intervals | None:
    """For Cell Ranger's folders that each have their own peaks, the union, to count anew in."""
    if len(samples) == 1 or not all(map(fragments_in, samples.values())):
        return None
    sets = []
    for source in samples.values():
        var, name = read_features(source, "peaks", record), source_name(source)
        sets.append(locate_peaks(var[of_kind(var, "peaks", name)], name, record)[0])
    every = Intervals.distinct(sets)
    return None if all(len(each) == len(every) for each in sets) else every.merged()


def _same_genes(first: pd.DataFrame, var: pd.DataFrame) -> Indices:
    """The first's rows in `var`, by ID or by symbol. Repeated names match only in equal lists."""
    own, other, found = gene_table(first), gene_table(var), []
    for column in ("gene_id", "gene"):
        if own[column].equals(other[column]):
            return np.arange(len(var))
        single = other[column].drop_duplicates(keep=False)
        rows = np.append(single.index, -1)[pd.Index(single).get_indexer(own[column])]
        found.append(np.where(own[column].duplicated(keep=False), -1, rows))
    return max(found, key=lambda rows: int((rows >= 0).sum()))
