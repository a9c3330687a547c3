"""Single cells summed into a sample per group and donor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyreg.core.errors import InputError, first_names, no_match, require
from pyreg.core.parallel import batches
from pyreg.core.record import Record, is_path, source_name
from pyreg.io.cells.read import Cells, RnaCells, has_rna, read_cells, read_rna, require_counts
from pyreg.io.samples.expression import (
    ExpressionSource,
    expression_columns,
    find_column,
    gene_names,
    own_column,
    per_million,
)
from pyreg.io.tables import TableSource
from pyreg.model.genes import GeneNames
from pyreg.model.intervals import Intervals
from pyreg.networks.infer.pairing import are_row_numbers, rna_labels
from pyreg.networks.infer.panel import MIN_PANEL_SAMPLES
from pyreg.networks.infer.samples import OpenPeaks, Sample, mean_expression

MIN_CELLS = 20
# A peak matrix holds no reads between its peaks, so its average peak is put at the fold
# enrichment that is usual for a called peak.
MEAN_OPENNESS = 5.0

_CELLS_PER_SUM = 2_000


@dataclass(frozen=True)
class CellInput:
    """`network`'s arguments for single cells."""

    cells: Any
    groupby: str | None
    donor: str | None
    obs: TableSource | None
    peaks: TableSource | None
    layer: str | None
    rna: Any
    rna_layer: str | None
    expression: ExpressionSource | None
    columns: Mapping[str, Sequence[str]] | None
    min_cells: int
    expression_scale: str | None = None


def pseudobulk(
    given: CellInput, genes: GeneNames, record: Record
) -> tuple[list[Sample], list[Sample]]:
    """The samples, and the panel to learn priors from, which is empty if too small."""
    require(given.rna is None or given.expression is None, "give rna or expression, not both")
    require(
        not given.columns or given.expression is not None, "columns need a bulk expression table"
    )
    require(given.min_cells >= 1, "min_cells must be at least 1")
    cells = read_cells(given.cells, record, obs=given.obs, peaks=given.peaks, layer=given.layer)
    require_counts(cells, given.cells)
    labels = _labels(cells, given)
    members = _members(labels, given.min_cells, "cells", record)
    if given.expression is None:
        expression = _single_cell_expression(given, labels, list(members), genes, record)
    else:
        expression = _bulk_expression(given, given.expression, list(members), genes, record)

    place = cells.peaks[["chrom", "start", "end"]].astype({"chrom": object})
    order = place[place["end"] > place["start"]].sort_values(list(place)).index
    record.leave_out("peaks", len(place) - len(order), "length 0")
    place = place.loc[order].reset_index(drop=True)
    counts = {key: _column_sums(cells.matrix, members[key])[order] for key in expression}
    names = _sample_names(list(counts))
    record.checks["cells"] = {names[key]: len(members[key]) for key in counts}

    def sample(name: str, keys: list[tuple[str, str]]) -> Sample:
        density = sum(counts[key] for key in keys) / (place["end"] - place["start"])
        require(density.any(), f"the cells of {name!r} have no counts in any peak")
        openness = (MEAN_OPENNESS * density / density.mean()).to_numpy()
        sizes = [len(members[key]) for key in keys]
        pooled = sum(n / sum(sizes) * expression[key] for n, key in zip(sizes, keys, strict=True))
        elements = OpenPeaks(Intervals.of(place), openness, openness >= MEAN_OPENNESS)
        return Sample(name, keys[0][0], elements, pooled)

    samples = [sample(names[key], [key]) for key in counts]
    groups = list(dict.fromkeys(group for group, _ in counts))
    if len(groups) >= MIN_PANEL_SAMPLES:
        return samples, [sample(g, [key for key in counts if key[0] == g]) for g in groups]
    if len(groups) > 1 and len(samples) >= MIN_PANEL_SAMPLES:
        return samples, samples
    return samples, []


def _labels(cells: Cells | RnaCells, given: CellInput, required: bool = True) -> pd.DataFrame:
    """`group donor` by cell. Unless `required`, one that the cells lack is left out."""
    wanted = {"group": (given.groupby, "all"), "donor": (given.donor, "")}
    labels = {
        role: cells.labels(column) if column else default
        for role, (column, default) in wanted.items()
        if required or not column or cells.has_column(column)
    }
    return pd.DataFrame(labels, index=cells.obs.index)


def _members(
    labels: pd.DataFrame, least: int, what: str, record: Record
) -> dict[tuple[str, str], NDArray[np.int64]]:
    """The rows of each group and donor that has enough of them."""
    unlabelled = labels.isna().any(axis=1)
    record.leave_out(what, int(unlabelled.sum()), "no group or donor", labels.index[unlabelled])
    members = {
        key: rows.index.to_numpy()
        for key, rows in labels.reset_index(drop=True).dropna().groupby(["group", "donor"])
    }
    small = {key: len(rows) for key, rows in members.items() if len(rows) < least}
    require(len(small) < len(members), f"no group and donor has {least} {what}; see --min-cells")
    reason = f"their group and donor has fewer than {least}"
    record.leave_out(
        what,
        sum(small.values()),
        reason,
        map(_name, small),
        of=len(labels),
        remedy="Give coarser groups, or lower --min-cells.",
    )
    return {key: rows for key, rows in members.items() if key not in small}


def _single_cell_expression(
    given: CellInput,
    labels: pd.DataFrame,
    keys: list[tuple[str, str]],
    genes: GeneNames,
    record: Record,
) -> dict[tuple[str, str], pd.Series]:
    source = given.cells if given.rna is None else given.rna
    name = source_name(source)
    if given.rna is None and not has_rna(source):
        raise InputError("holds no RNA; give --rna, or bulk RNA per group as --expression", name)
    rna = read_rna(
        source,
        record,
        layer=given.rna_layer,
        signed=True,
        linear=True,
        scale=given.expression_scale,
    )
    # One file vouches for its own pairing, unless its modalities merely number their cells.
    is_one_file = source is given.cells or (is_path(source) and name == source_name(given.cells))
    is_labelled = all(rna.has_column(c) for c in (given.groupby, given.donor) if c)
    is_doubtful = is_labelled and given.obs is None and are_row_numbers(labels.index)
    if is_one_file and not is_doubtful and labels.index.isin(rna.obs.index).mean() > 0.5:
        of_rna = labels.reindex(rna.obs.index)
    else:
        own = _labels(rna, given, required=False)
        of_rna = rna_labels(labels, own, source_name(given.cells), name)
    members = _members(of_rna, given.min_cells, "RNA cells", record)
    found = _with_expression(
        keys, [key for key in keys if key in members], name, list(map(_name, members)), record
    )

    index = gene_names([rna.genes["gene"], rna.genes["gene_id"]], genes, name, record)
    sums = pd.DataFrame(
        {_name(key): _column_sums(rna.matrix, members[key]) for key in found}, index
    )
    scaled = per_million(sums.clip(lower=0), name)
    return {key: scaled[_name(key)] for key in found}


def _bulk_expression(
    given: CellInput,
    table: ExpressionSource,
    keys: list[tuple[str, str]],
    genes: GeneNames,
    record: Record,
) -> dict[tuple[str, str], pd.Series]:
    present, stated = expression_columns(table), dict(given.columns or {})
    if not given.groupby:
        stated = stated or {"all": [own_column(present, None, table)]}
    if unknown := stated.keys() - {name for key in keys for name in (_name(key), key[0])}:
        raise no_match(
            "group",
            "the choice of columns",
            sorted(unknown),
            "the cells' side",
            [g for g, _ in keys],
        )

    def columns(key: tuple[str, str]) -> Sequence[str]:
        names = (_name(key), key[0])
        options = [*map(stated.get, names), *(find_column(present, name) for name in names)]
        chosen = next(filter(None, options), [])
        return [chosen] if isinstance(chosen, str) else chosen

    found = _with_expression(keys, list(filter(columns, keys)), source_name(table), present, record)
    chosen = {_name(key): columns(key) for key in found}
    means = mean_expression(table, chosen, genes, record, given.expression_scale)
    return {key: means[_name(key)] for key in found}


def _with_expression(
    keys: list[tuple[str, str]],
    found: list[tuple[str, str]],
    source: str,
    offered: Sequence[str],
    record: Record,
) -> list[tuple[str, str]]:
    if not found:
        raise no_match("group", "the ATAC", map(_name, keys), source, offered)
    lacking = [_name(key) for key in keys if key not in found]
    record.leave_out(
        "samples",
        len(lacking),
        f"no expression under their name in {source}",
        lacking,
        of=len(keys),
        remedy=f"It has {', '.join(first_names(offered, 20))}. Name the groups alike in both.",
    )
    return found


def _column_sums(matrix: sparse.csr_array, rows: NDArray[np.int64]) -> NDArray[np.float64]:
    sums = np.zeros(matrix.shape[1])
    for part in batches(len(rows), _CELLS_PER_SUM):
        block = matrix[rows[part]]
        sums += np.bincount(block.indices, block.data, len(sums))
    return sums


def _name(key: tuple[str, str]) -> str:
    return "_".join(filter(None, key))


def _sample_names(keys: list[tuple[str, str]]) -> dict[tuple[str, str], str]:
    names = pd.Index(map(_name, keys))
    clashing = names[names.str.casefold().duplicated()]
    require(
        clashing.empty, f"two samples would be called {', '.join(clashing[:1])}; rename a group"
    )
    return dict(zip(keys, names, strict=True))
