"""Opening a table of links, and reading its rows in genomic order."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from pyreg.core import spill
from pyreg.core.errors import InputError
from pyreg.core.record import Record, is_path, source_name
from pyreg.core.reuse import reusable
from pyreg.core.spill import SortedSpill, Spill, gathered, sorted_by
from pyreg.core.thresholds import LONGEST_FRAGMENT
from pyreg.io.links.chunks import COORDINATES, Chunk, Numbering, ParquetLinks, table_chunks
from pyreg.io.links.survey import Survey
from pyreg.io.reference.regions import parse_region_names
from pyreg.io.store.result import OpenResult
from pyreg.io.tables import TableSource, is_text_file
from pyreg.model.intervals import Intervals
from pyreg.model.links import Batches, Links, Mask, pair_keys
from pyreg.options.common import Q_COLUMNS

LinkSource: TypeAlias = TableSource | Links
# Gives, in the table's order, at least the coded rows from one line to another.
_Reread: TypeAlias = Callable[[int, int], Batches]

# A table is sorted on disk if more batches than this would have to wait for their peaks' last rows.
_MOST_WAITING = 3


@reusable
def read_links(source: LinkSource, record: Record | None = None) -> Links:
    """Open the result of `coaccess`, or Cicero's connections, whole and without holding its rows.

    `source` is a path or a DataFrame. Rows with no score, a score of zero, or a peak with itself
    are left out, and a link that is listed in both directions counts once.
    """
    if not isinstance(source, Links):
        notes = Record("read_links", threads=record.threads if record else 1)
        if is_path(source) and not is_text_file(source):
            file = ParquetLinks(source, notes)
            source = open_chunks(chain([file.no_rows], file.chunks()), source, notes, file)
        else:
            source = open_chunks(table_chunks(source, notes), source, notes)
    if record is not None:
        record.absorb(source.notes)
    return source


def on_all_peaks(links: Links, peaks: Any, record: Record) -> Links:
    """The links among all `peaks`, of a BED file or a matrix, if these are given."""
    if peaks is None:
        return links
    from pyreg.io.cells.read import read_peak_set  # slow to import

    return links.on(read_peak_set(peaks, record), source_name(peaks))


def open_chunks(
    chunks: Iterable[Chunk],
    source: TableSource,
    notes: Record,
    file: ParquetLinks | None = None,
    groups: Numbering | None = None,
) -> Links:
    """The links in one or more chunks. Unless they are all of a `file`, their numbers are kept."""
    name, survey = source_name(source), Survey(source_name(source), groups or Numbering())
    if file is None:
        reread = _kept(map(survey.add, chunks))
    else:
        for chunk in chunks:
            survey.add(chunk)
        reread = _from_file(file, survey)
    for reason, count in survey.dropped.items():
        notes.leave_out("links", count, reason)
    notes.input_paths += [Path(source).absolute()] if is_path(source) else []
    peaks, row = survey.finish()
    made, in_order = OpenResult(source).record, _ordered(reread, survey, row)
    names = _in_users_order(list(survey.groups.known), source, made)
    code = names.get_indexer(list(survey.groups.known)).astype(np.int32)

    def read(among: Mask | None) -> Batches:
        rows = np.arange(len(peaks)) if among is None else np.flatnonzero(among)
        for batch in in_order(rows):
            yield _completed(_once_each(batch, len(names), name), peaks, code, made)

    # A short table is checked at once, and held.
    held = list(read(None)) if survey.rows <= spill.BATCH_ROWS else None
    return Links(
        peaks,
        names,
        tuple(q for q in Q_COLUMNS if q in survey.q_columns),
        name,
        made,
        notes,
        read if held is None else lambda _: (batch.copy() for batch in held),
        parse_region_names,
    )


def _in_users_order(groups: list[str], source: TableSource, made: dict[str, Any]) -> pd.Index:
    """Rows in genomic order do not show it: the first pairs may be missing from some groups."""
    column = source.get("group") if isinstance(source, pd.DataFrame) else None
    stated = made.get("checks", {}).get("cells_per_group", ())
    if column is not None and isinstance(column.dtype, pd.CategoricalDtype):
        stated = map(str, column.cat.categories)
    return pd.Index(list(dict.fromkeys([*(name for name in stated if name in groups), *groups])))


def _kept(tables: Batches) -> _Reread:
    """Text is slow to parse and a DataFrame may change, so their numbers go to a temporary file."""
    store, bounds, last_lines = Spill(), [0], [0]
    for table in gathered(tables):
        store.append(table)
        bounds.append(store.rows)
        last_lines.append(table["line"].to_numpy().max(initial=last_lines[-1]))

    def reread(first: int, last: int) -> Batches:
        low, high = np.searchsorted(last_lines[1:], [first, last])
        yield store.read([])
        yield from (store.read([span]) for span in pairwise(bounds[low : high + 2]))

    return reread


def _from_file(file: ParquetLinks, survey: Survey) -> _Reread:
    def reread(first: int, last: int) -> Batches:
        row_groups = np.flatnonzero((file.bounds[1:] >= first) & (file.bounds[:-1] < last))
        names = [name for name in file.stored if name not in COORDINATES]
        return map(survey.coded, chain([file.no_rows], file.chunks(row_groups.tolist(), names)))

    return reread


def _ordered(reread: _Reread, survey: Survey, row: np.ndarray) -> Callable[[np.ndarray], Batches]:
    """For sorted rows of the peaks: batches, in order, with all links that these are left in."""

    def placed(peaks: np.ndarray) -> Batches:
        lines = (survey.first[peaks].min(), survey.last[peaks].max()) if len(peaks) else (2**62, 0)
        for table in gathered(reread(*lines)):
            one, other = row[table["row1"]], row[table["row2"]]
            yield table.assign(row1=np.minimum(one, other), row2=np.maximum(one, other))

    # Once this line is read, no more links can come for a peak or for any before it.
    settled = np.maximum.accumulate(survey.last)
    waiting = np.searchsorted(np.sort(survey.first), settled)
    ends_read = np.append(0, np.cumsum(survey.ends[np.argsort(survey.first)]))[waiting]
    ends_done = np.cumsum(survey.ends) - survey.ends
    if (ends_read - ends_done).max(initial=0) > 2 * _MOST_WAITING * spill.BATCH_ROWS:
        on_disk = SortedSpill(placed(np.arange(len(row))), "row1", len(row))
        return lambda peaks: on_disk.batches(*(peaks[[0, -1]] if len(peaks) else (0, 0)))

    def streamed(peaks: np.ndarray) -> Iterator[pd.DataFrame]:
        rest = None
        for table in placed(peaks):
            line = table["line"].to_numpy().max(initial=0)
            table = table if rest is None else pd.concat([rest, table])
            is_done = table["row1"].to_numpy() < np.searchsorted(settled, line, "right")
            rest = table[~is_done]
            yield table[is_done]
        if rest is not None and len(rest):
            yield rest

    return streamed


def _once_each(batch: pd.DataFrame, groups: int, source: str) -> pd.DataFrame:
    """The first row of each link, by pair. Cicero lists both directions, which must then agree."""
    batch = sorted_by(batch, pair_keys(batch))
    keys = np.cumsum(np.diff(pair_keys(batch), prepend=-1) > 0) * groups + batch["group"].to_numpy()
    if np.diff(np.sort(keys)).all():
        return batch
    order = np.argsort(keys, kind="stable")
    again = np.flatnonzero(np.diff(keys[order]) == 0)
    earlier, later, scores = order[again], order[again + 1], batch["score"].to_numpy()
    differs = ~np.isclose(scores[earlier], scores[later], rtol=1e-4)
    if differs.any():
        first, second = batch["line"].iloc[[earlier[differs][0], later[differs][0]]]
        cause = f"this link has another score on line {first}; do the rows lack a group column?"
        raise InputError(cause, source, int(second))
    return batch.take(np.delete(np.arange(len(batch)), later))


def _completed(
    batch: pd.DataFrame, peaks: Intervals, code: np.ndarray, made: dict[str, Any]
) -> pd.DataFrame:
    """In the columns of `Links.batches`."""
    columns = {name: batch[name].to_numpy() for name in ("row1", "row2", "group", "score")}
    columns["group"] = code[columns["group"]]
    columns |= {
        q: batch[q].to_numpy() if q in batch else np.full(len(batch), np.nan) for q in Q_COLUMNS
    }
    left, right = columns["row1"], columns["row2"]
    unresolved = peaks.start[right] - peaks.end[left] < LONGEST_FRAGMENT
    unresolved &= peaks.contig[left] == peaks.contig[right]
    # The q of version 0.1.0 took a fragment in both peaks for evidence.
    if made.get("command") != "coaccess" or "unresolved_pairs" in made.get("checks", {}):
        unresolved &= ~((columns["q"] < 1) | (columns["q_any"] < 1))
    return pd.DataFrame(columns | {"unresolved": unresolved}, copy=False)
