"""The cells that a table lists, found in one or more samples' matrices or fragments."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pyreg.core.arrays import Indices
from pyreg.core.errors import InputError, no_match
from pyreg.core.names import name_key
from pyreg.core.per_sample import per_sample, samples_of
from pyreg.core.record import PathLike, Record, is_path, source_name
from pyreg.io.cells.barcodes import (
    LEAST_SHARED,
    SAMPLE,
    Barcodes,
    Found,
    UndecidedError,
    find_cells,
    samples_in_turn,
    with_sample,
)
from pyreg.io.cells.containers import format_of
from pyreg.io.cells.fragments import count_fragments, likely_cells
from pyreg.io.cells.matrix import Compressed, StoredMatrix
from pyreg.io.cells.obs import read_cell_table
from pyreg.io.cells.sparse import stack_rows
from pyreg.io.cells.tenx import called_cells, fragments_in
from pyreg.io.samples.shared_names import require_overlap
from pyreg.model.cells import Cells
from pyreg.model.intervals import Intervals


@dataclass(frozen=True)
class ListedFragments:
    """A table of cells, and by sample its file, its rows of the table and their barcodes there."""

    table: pd.DataFrame
    files: dict[str, tuple[PathLike, Indices, pd.Index]]


def choose_cells(
    stored: StoredMatrix, source: Any, obs: Any, record: Record
) -> tuple[np.ndarray, Cells]:
    """Which of a matrix's cells to load, and those cells without an assay."""
    name, barcodes = source_name(source), stored.obs.index
    if len(barcodes) == 0:
        raise InputError("the matrix holds no cells", name)
    samples = stored.samples
    if samples is None:
        samples = samples_in_turn(dict.fromkeys(samples_of(source), len(barcodes)))
    kept, table, labels = np.ones(len(barcodes), bool), stored.obs.copy(), None
    if obs is not None:
        listed = _read_listed(obs, barcodes, list(samples.categories), record)
        found = find_cells(Barcodes(name, barcodes, samples, stored.obs), listed)
        rows = np.flatnonzero(found.rows >= 0)
        rows = rows[found.rows[rows].argsort()]
        kept = np.isin(np.arange(len(barcodes)), found.rows)
        _count_unmatched(barcodes, kept, name, listed, found, record)
        own = table[kept].drop(columns=listed.columns.columns, errors="ignore")
        sides = [each.reset_index(drop=True) for each in (own, listed.columns.iloc[rows])]
        table = pd.concat(sides, axis=1).set_axis(listed.names[rows])
        labels = None if found.labels is None else found.labels[rows]
    table = _named(table, source, labels, samples[kept])
    embeddings = {key: array[kept] for key, array in stored.embeddings.items()}
    return kept, Cells(table, {}, embeddings, samples=samples[kept], barcodes=barcodes[kept])


def list_fragments(
    source: Any, obs: Any, record: Record, by_sample: bool = False
) -> ListedFragments:
    """Without `obs`, the cells are those that Cell Ranger called in each of its folders.

    If nothing says which sample a cell is of, it is listed in each; `by_sample` forbids that.
    """
    paths, cells = {}, {}
    for sample, each in samples_of(source).items():
        path = fragments_in(each)
        if path is None and (not is_path(each) or format_of(each) != "table"):
            cause = "`peaks` goes with a fragments file, or a Cell Ranger folder that holds one"
            raise InputError(cause, source_name(each))
        if path is None and obs is None:
            raise InputError("fragments need `obs`, a table of the barcodes that are cells", each)
        paths[sample] = path or each
        cells[sample] = called_cells(each) if obs is None else likely_cells(paths[sample])
    record.input_paths += map(Path, paths.values())
    samples = samples_in_turn({sample: len(each) for sample, each in cells.items()})
    barcodes = pd.Index(np.concatenate(list(cells.values()))).astype(str)
    table, found = pd.DataFrame(index=barcodes), Found(barcodes, barcodes, np.arange(len(barcodes)))
    if obs is not None:
        listed = _read_listed(obs, barcodes, list(paths), record)
        table, found = listed.columns, Found(barcodes, listed.names)
        if all(map(len, cells.values())):  # counting a file that has none says what is wrong
            found = find_cells(Barcodes(source_name(source), barcodes, samples), listed)
    if found.kin is None and len(paths) > 1:
        if by_sample:
            cause = f"nothing says which sample each cell is of. {_name_samples(paths)}"
            raise UndecidedError(cause, source_name(obs))
        every = np.arange(len(table))
        return ListedFragments(table, {s: (p, every, found.barcodes) for s, p in paths.items()})
    codes = (
        np.zeros(len(table), int)
        if found.kin is None
        else np.append(samples.codes.astype(int), -1)[found.kin]
    )
    others, kept = table.index[codes < 0], codes >= 0
    record.leave_out("cells", len(others), "of samples whose fragments are not given", others)
    labels = None if found.labels is None else found.labels[kept]
    table, names = (
        _named(table[kept], source, labels, pd.Categorical.from_codes(codes[kept], list(paths))),
        found.barcodes[kept],
    )
    rows = pd.Series(codes[kept]).groupby(codes[kept]).indices
    files = {s: (p, rows[code], names[rows[code]]) for code, (s, p) in enumerate(paths.items())}
    return ListedFragments(table, files)


def count_listed(
    source: Any, obs: Any, peaks: Intervals, peak_name: str, record: Record, threads: int | None
) -> tuple[StoredMatrix, Cells]:
    """The fragments of one or more samples, counted; and their cells, without an assay."""
    listed = list_fragments(source, obs, record)
    paths, rows, names = zip(*listed.files.values(), strict=True)
    parts = (
        count_fragments(p, n, peaks, peak_name, record, threads)
        for p, n in zip(paths, names, strict=True)
    )
    matrix = next(parts) if len(paths) == 1 else stack_rows(parts, len(peaks))
    samples = samples_in_turn(dict(zip(listed.files, map(len, rows), strict=True)))
    row, barcodes = np.concatenate(rows), names[0].append(list(names[1:]))
    if len(row) > len(listed.table):  # nothing says which sample a cell is of, but its fragments
        kept = np.diff(matrix.indptr) > 0
        matrix, row, barcodes, samples = matrix[kept], row[kept], barcodes[kept], samples[kept]
        for barcode in barcodes[barcodes.duplicated()][:1]:
            raise UndecidedError(
                f"{barcode} has fragments in {' and in '.join(samples[barcodes == barcode][:2])}, "
                f"and nothing says which it is a cell of. {_name_samples(listed.files)}",
                source_name(obs),
            )
        empty = listed.table.index.delete(row)
        record.leave_out("cells", len(empty), "no fragment in a peak, in any sample", empty)
    table = _named(listed.table.iloc[row], source, None, samples)
    stored = StoredMatrix(Compressed.of(matrix), table, pd.DataFrame(index=peaks.names))
    return stored, Cells(table, {}, samples=samples, barcodes=barcodes)


def _read_listed(obs: Any, barcodes: pd.Index, samples: list[str], record: Record) -> Barcodes:
    if not isinstance(obs := per_sample(obs), dict):
        table = read_cell_table(obs, record, barcodes, samples)
        return Barcodes(source_name(obs), table.index, None, table)
    tables = {name: read_cell_table(each, record, barcodes) for name, each in obs.items()}
    table, lengths = pd.concat(tables.values()), {name: len(t) for name, t in tables.items()}
    return Barcodes(source_name(obs), table.index, samples_in_turn(lengths), table)


def _count_unmatched(
    barcodes: pd.Index, kept: np.ndarray, name: str, listed: Barcodes, found: Found, record: Record
) -> None:
    remedy = "Give the table of these cells, with the same prefix and suffix (-1) on its barcodes."
    if not kept.any():
        raise no_match("barcode", "the matrix", barcodes, listed.source, listed.names)
    sides = [(name, barcodes), (listed.source, listed.names)]
    smaller = int(len(listed.names) < len(barcodes))
    if found.kin is None:
        require_overlap("barcodes", sides, LEAST_SHARED, remedy)
    losses = [
        (barcodes[~kept], f"not in {listed.source}"),
        (listed.names[found.rows < 0], f"in {listed.source} but not in the matrix"),
    ]
    for side, (lost, reason) in enumerate(losses):
        total = len(sides[side][1]) if side == smaller else None
        record.leave_out("cells", len(lost), reason, lost, of=total, remedy=remedy)


def _name_samples(samples: Iterable[str]) -> str:
    return f"Give it a column {SAMPLE!r} that names the cells' samples ({', '.join(samples)})"


def _named(
    table: pd.DataFrame, source: Any, labels: np.ndarray | None, samples: pd.Categorical
) -> pd.DataFrame:
    """With distinct names, and for named samples a column of them: its own, if that has several.

    `labels` are what a table calls the samples that one file holds together.
    """
    if len(samples.categories) == 1 and labels is not None and not table.index.is_unique:
        table = table.set_axis(with_sample(labels, table.index))
    if not isinstance(source, dict):
        return table
    if not table.index.is_unique:
        table = table.set_axis(with_sample(samples, table.index))
    own = next((column for column in table if name_key(column) == SAMPLE), SAMPLE)
    if own in table and table[own].nunique() >= min(len(samples.categories), 2):
        if table[own].notna().all():
            return table
        samples = table[own].astype(object).where(table[own].notna(), np.asarray(samples)).array
    return table.assign(**{own: samples})
