"""Joins RNA to the cells of the ATAC: by barcode, or as further cells with labels of their own."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyreg.core.arrays import Indices
from pyreg.core.errors import InputError, no_match
from pyreg.core.log import log
from pyreg.core.record import Record, is_path, source_name
from pyreg.io.cells.barcodes import AmbiguousError, Barcodes, UndecidedError, find_cells
from pyreg.io.cells.read import read_rna
from pyreg.model.cells import Cells

# Of the way from chance to full agreement (Cohen's kappa).
_LEAST_AGREEMENT = 0.5


def read_paired_rna(options: Any, record: Record) -> tuple[Cells, bool]:
    """The RNA of a command that takes it by blocks, and whether it shares the ATAC's file."""
    source = options.cells if options.rna is None else options.rna
    how = {"layer": options.rna_layer, "scale": options.expression_scale}
    rna = read_rna(source, record, signed=True, linear=True, streamed=True, **how)
    is_same = is_path(source) and source_name(source) == source_name(options.cells)
    return rna, source is options.cells or is_same


def with_rna(
    cells: Cells, rna: Cells, columns: Sequence[str], *, one_file: bool, own_labels: bool
) -> Cells:
    """The cells of both, in one `obs`.

    Where they are the same cells, the ATAC's labels hold. Other cells keep their own in `columns`.
    `own_labels` says that the ATAC's came with its matrix, and not from a table of barcodes.
    """
    atac, barcodes = cells.obs.index, rna.obs.index
    is_labelled = all(rna.find_column(column) is not None for column in columns)
    # One file vouches for its own pairing, unless its modalities merely number their cells.
    is_vouched = one_file and not (is_labelled and own_labels and _are_row_numbers(atac))
    is_numbered = _are_row_numbers(atac) and _are_row_numbers(barcodes)
    names = cells.assays["atac"].source, rna.assays["rna"].source
    if is_vouched and (rows := _rows_in_one_file(cells, rna)) is not None:
        return _joined(cells, rna, rows)
    is_spelled_alike = 2 * barcodes.isin(atac).sum() > min(len(atac), len(barcodes))
    try:
        rows = None if is_numbered else _rows_by_barcode(cells, rna)
    except AmbiguousError as doubt:
        if is_spelled_alike or not is_labelled:
            raise
        log.warning("The RNA is not paired with the ATAC: %s", doubt)
        rows = None
    if rows is not None:
        both = _joined(cells, rna, rows)
        try:
            for column in (column for column in columns if rna.find_column(column) is not None):
                paired = both.labels(column).iloc[both.assays["rna"].rows].set_axis(barcodes)
                _require_agreement(paired, rna.labels(column), *names)
            return both
        except InputError:
            if is_spelled_alike or not is_labelled:  # else they only share their barcodes
                raise
    if is_labelled:
        cause = "has row numbers for barcodes" if is_numbered else "is of other cells"
        log.info("The RNA %s; grouping its cells by their own labels.", cause)
        both = _joined(cells, rna, np.full(len(rna), -1))
        for column in columns:
            sides = [each.ordered_labels(column) for each in (cells, rna)]
            order = dict.fromkeys([*sides[0].categories, *sides[1].categories])
            labels = pd.Categorical(np.concatenate(sides), list(order))
            both.obs.isetitem(both.find_column(column), labels)
        return both
    if is_numbered:
        raise InputError(
            f"its cells and those of {names[0]} are named by row numbers, which do not show that "
            "they are the same cells. Give both their barcodes, or give the RNA its own group and "
            "donor columns",
            names[1],
        )
    error = no_match("set of barcodes", names[0], atac, names[1], barcodes)
    raise InputError(f"{error}. RNA of other cells needs its own group and donor columns")


def _are_row_numbers(names: pd.Index) -> bool:
    """AnnData numbers the cells that have no names, and R does so from 1."""
    return bool(names.str.fullmatch(r"\d+").all())


def _rows_in_one_file(cells: Cells, rna: Cells) -> Indices | None:
    """By the file's own barcodes, whatever a table calls the cells."""
    atac, own = (
        pd.MultiIndex.from_arrays([each.samples.codes, each.barcodes]) for each in (cells, rna)
    )
    if own.equals(atac):
        return np.arange(len(atac))
    is_plain = atac.is_unique and own.is_unique and atac.isin(own).mean() > 0.5
    return atac.get_indexer(own) if is_plain else None


def _rows_by_barcode(cells: Cells, rna: Cells) -> Indices | None:
    """Separate experiments share a few barcodes by chance, so pairing takes most of them."""
    named, filed = [], []
    for each, assay in [(cells, "atac"), (rna, "rna")]:
        source, is_one = each.assays[assay].source, len(each.samples.categories) == 1
        named.append(Barcodes(source, each.obs.index, each.samples if is_one else None, each.obs))
        filed.append(named[-1] if is_one else Barcodes(source, each.barcodes, each.samples))
    if filed == named and cells.obs.index.equals(rna.obs.index):  # even if barcodes repeat
        return np.arange(len(cells))
    doubts = []
    for atac, own in [named] if filed == named else [filed, named]:
        try:
            rows = find_cells(atac, own, least=0.5, every_file=False).rows
        except UndecidedError as doubt:
            doubts += [doubt] if isinstance(doubt, AmbiguousError) else []
            continue
        if 2 * (rows >= 0).sum() > min(len(cells), len(rna)):
            return rows
    if doubts:
        raise doubts[0]
    return None


def _joined(cells: Cells, rna: Cells, rows: Indices) -> Cells:
    """`rows` are those of the RNA's cells in `cells`. Each -1 becomes a further, unlabelled row."""
    further = rna.obs.index[rows < 0]
    rows = np.where(rows < 0, len(cells) + np.cumsum(rows < 0) - 1, rows)
    obs = cells.obs.reset_index(drop=True).reindex(range(len(cells) + len(further)))
    return replace(
        cells,
        obs=obs.set_axis(cells.obs.index.append(further)),
        assays={**cells.assays, "rna": replace(rna.assays["rna"], rows=rows)},
        embeddings={
            key: np.vstack([points, np.full((len(further), points.shape[1]), np.nan, np.float32)])
            for key, points in cells.embeddings.items()
        },
    )


def _require_agreement(paired: pd.Series, own: pd.Series, atac_name: str, rna_name: str) -> None:
    # Labels that only one side uses, such as finer types, say nothing against the pairing.
    comparable = paired.isin(own.dropna()) & own.isin(paired.dropna())
    paired, own = paired[comparable], own[comparable]
    differing = int((paired != own).sum())
    if not differing:
        return
    chance = paired.value_counts(normalize=True).mul(own.value_counts(normalize=True)).sum()
    count = f"{differing:,} of {len(own):,} cells of the same name"
    if differing / len(own) > (1 - _LEAST_AGREEMENT) * (1 - chance):
        raise InputError(
            f"its labels in {own.name!r} and those of {atac_name} disagree for {count}. If they "
            "are other cells, give them other names; if they are the same, drop the RNA's column",
            rna_name,
        )
    log.warning("The RNA's own %r differs for %s; the ATAC's is used.", own.name, count)
