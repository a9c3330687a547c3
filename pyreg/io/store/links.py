"""Tables of links: pyreg's own, and the connections of Cicero and CIRCE."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pyreg.core.errors import InputError, first_names, no_match, require
from pyreg.core.log import log
from pyreg.core.record import Record, is_path, source_name
from pyreg.core.thresholds import CONFIDENT_Q, LONGEST_FRAGMENT
from pyreg.io.cells.peak_names import refuse_repeats
from pyreg.io.cells.read import CellSource, read_peak_set
from pyreg.io.reference.regions import check_coordinates, parse_region_names
from pyreg.io.store.records import stored_record
from pyreg.io.tables import LINE, Column, TableSource, read_batches
from pyreg.model.contigs import contig_codes
from pyreg.model.intervals import Intervals

Q_COLUMNS = ("q", "q_any", "q_diff")
ONLY_GROUP = "all"

_PLACE = ("chrom", "start", "end")
_COLUMNS = [
    Column("peak1"),
    Column("peak2"),
    Column("group", required=False),
    Column("score", "number", aliases=("coaccess",), blank_ok=True),
    *(Column(name, "number", required=False, blank_ok=True) for name in Q_COLUMNS),
    *(Column(f"chrom{side}", required=False) for side in "12"),
    *(Column(name + side, "integer", required=False) for name in _PLACE[1:] for side in "12"),
]


def read_links(source: TableSource, record: Record) -> pd.DataFrame:
    """A row per unordered pair and group with a non-zero score, `peak1` on the left.

    The columns are `peak1 peak2 group score q q_any q_diff chrom1 start1 end1 chrom2 start2 end2
    unresolved`. A q that the file lacks is missing. Text columns are categorical: `peak1` and
    `peak2` share their categories, which run along the genome, and those of `group` keep the
    file's order. A link is `unresolved` if one fragment could join its peaks, and no q rules
    that out.
    """
    name = source_name(source)
    table = _read_compactly(source, record)
    codes, peaks = _peaks(table, name)
    codes.sort(axis=0)
    groups = table["group"] if "group" in table else pd.Series(ONLY_GROUP, table.index)
    group_codes, group_names = pd.factorize(groups)
    scores = table["score"].to_numpy()

    kept = np.ones(len(table), dtype=bool)
    for dropped, reason in [
        (np.isnan(scores), "no score"),
        (scores == 0, "a score of zero"),
        (codes[0] == codes[1], "a peak with itself"),
    ]:
        record.leave_out("links", int((dropped & kept).sum()), reason)
        kept &= ~dropped
    rows = _once_each(np.flatnonzero(kept), codes, group_codes, table, name)

    links = pd.DataFrame(
        {
            "peak1": pd.Categorical.from_codes(codes[0, rows], peaks.index),
            "peak2": pd.Categorical.from_codes(codes[1, rows], peaks.index),
            "group": pd.Categorical.from_codes(group_codes[rows], list(group_names)),
            "score": scores[rows],
        }
    )
    for column in Q_COLUMNS:
        links[column] = table[column].to_numpy()[rows] if column in table else np.nan
    for side, at in zip("12", codes[:, rows], strict=True):
        for column in _PLACE:
            links[column + side] = peaks[column].array[at]
    links["unresolved"] = _unresolved(links, source_record(source))
    return links


def source_record(source: TableSource) -> dict[str, Any]:
    """The record that came with a stored or returned table, or an empty one."""
    return (stored_record(source) if is_path(source) else source.attrs.get("pyreg")) or {}


def link_peaks(links: pd.DataFrame) -> pd.DataFrame:
    """`name chrom start end` of the peaks in `read_links`' table, indexed by category code."""
    sides = []
    for side in "12":
        rows = np.full(len(links["peak1"].cat.categories), -1)
        rows[links[f"peak{side}"].cat.codes] = np.arange(len(links))  # any of a peak's rows will do
        own = links.iloc[rows[rows >= 0]][[name + side for name in ("peak", *_PLACE)]]
        sides.append(own.set_axis(["name", *_PLACE], axis=1).set_axis(np.flatnonzero(rows >= 0)))
    peaks = pd.concat(sides)
    return peaks[~peaks.index.duplicated()].astype({"name": str, "chrom": str}).sort_index()


def place_links(links: pd.DataFrame, peaks: pd.DataFrame, source: str) -> pd.DataFrame:
    """The links with `row1` and `row2`, their peaks' rows in `peaks`, matched by coordinates."""
    own = link_peaks(links)
    found = Intervals.of(own).rows_in(peaks)
    if len(own) and (found < 0).all():
        raise no_match("peak", "the table of links", own["name"], source, peaks["name"])
    if (found < 0).any():
        absent = own["name"][found < 0]
        listed = ", ".join(first_names(absent))
        raise InputError(f"{len(absent):,} peaks of the links are not in it: {listed}", source)
    rows = np.zeros(len(links["peak1"].cat.categories), np.int32)
    rows[own.index] = found
    placed = links.copy(deep=False)
    placed["row1"], placed["row2"] = (rows[links[f"peak{side}"].cat.codes] for side in "12")
    return placed


def pair_keys(links: pd.DataFrame) -> np.ndarray:
    """A number for each pair of `place_links`' table: `row1` above the 32 bits of `row2`."""
    return links["row1"].to_numpy(np.int64) << 32 | links["row2"].to_numpy()


def links_with_peaks(
    source: TableSource, peaks: CellSource | None, record: Record
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`place_links` among all `peaks` (a BED file or a matrix), or else the links' own."""
    links = read_links(source, record)
    table = link_peaks(links).reset_index(drop=True)
    if peaks is not None:
        found = read_peak_set(peaks, record)
        table = found.frame().assign(name=found.names)[["name", *_PLACE]]
    return place_links(links, table, source_name(peaks)), table


def select_links(
    links: pd.DataFrame,
    record: Record,
    *,
    group: str | None = None,
    max_q: float | None = None,
    q_column: str = "q",
    min_score: float | None = None,
) -> pd.DataFrame:
    """The links of `group` with `q_column` at most `max_q` and a score above `min_score`.

    Every command's default is set here: the confident links, or all of a table without q. The
    limit that applied becomes the record's `max_q`.
    """
    require(q_column in Q_COLUMNS, f"q_column must be one of {', '.join(Q_COLUMNS)}")
    limit = default_max_q(links) if max_q is None else max_q
    require(0 <= limit <= 1, f"max_q must be from 0 to 1, not {limit}")
    require(
        limit == 1 or links.empty or links[q_column].notna().any(),
        f"the links have no {q_column}; --max-q 1 takes them all",
    )
    record.parameters["max_q"] = limit
    if group is not None:
        group, known = str(group), links["group"].cat.categories
        require(
            group in known, f"no group {group!r}; there are {', '.join(first_names(known, 20))}"
        )
        links = links[links["group"] == group]
        links = links.assign(group=links["group"].cat.set_categories([group]))
    if min_score is not None:
        passed = links["score"] > min_score
        record.leave_out("links", int((~passed).sum()), f"a score of at most {min_score:g}")
        links = links[passed]
    if limit == 1:
        return links
    q = links[q_column]
    untested = links["group"][q.isna()]
    reason = f"no {q_column}, as in a group of too few cells"
    record.leave_out("links", len(untested), reason, untested.unique())
    record.leave_out("links", int((q > limit).sum()), f"{q_column} above {limit:g}")
    links = resolved_links(links[q <= limit], record)
    if links.empty:
        log.warning(
            "No link has %s <= %g. More cells would help; --max-q 1 takes all, noise included",
            q_column,
            limit,
        )
    return links


def default_max_q(links: pd.DataFrame) -> float:
    return CONFIDENT_Q if any(links[column].notna().any() for column in Q_COLUMNS) else 1.0


def credence(q: np.ndarray) -> np.ndarray:
    """A weight from 0 to 1.

    q is the false share of all better links, so a link's own chance of being false is far higher.
    """
    return (1 - np.clip(q, 0, 1)) ** 4


def resolved_links(links: pd.DataFrame, record: Record) -> pd.DataFrame:
    """The links that can serve as evidence."""
    unresolved = links["unresolved"]
    reason = f"peaks under {LONGEST_FRAGMENT:,} bases apart, which one fragment could join"
    record.leave_out("links", int(unresolved.sum()), reason)
    return links[~unresolved] if unresolved.any() else links


def _unresolved(links: pd.DataFrame, made: dict[str, Any]) -> pd.Series:
    gap = links["start2"] - links["end1"]
    close = (links["chrom1"] == links["chrom2"]) & (gap < LONGEST_FRAGMENT)
    # The q of version 0.1.0 took a fragment in both peaks for evidence.
    if made.get("command") == "coaccess" and "unresolved_pairs" not in made.get("checks", {}):
        return close
    return close & ~((links["q"] < 1) | (links["q_any"] < 1))


def _read_compactly(source: TableSource, record: Record) -> pd.DataFrame:
    """The table with its text as categories: an atlas has tens of millions of links."""

    def encoded(batch: pa.Table) -> pa.Table:
        columns = [c.dictionary_encode() if pa.types.is_large_string(c.type) else c for c in batch]
        return pa.table(columns, batch.column_names)

    table = pa.concat_tables(map(encoded, read_batches(source, _COLUMNS, record)))
    return table.to_pandas(self_destruct=True, split_blocks=True).set_index(LINE)


def _peaks(table: pd.DataFrame, source: str) -> tuple[np.ndarray, pd.DataFrame]:
    """Each row's two peak numbers, and the peaks by name in the genome's order."""
    ends = pd.api.types.union_categoricals([table["peak1"], table["peak2"]])
    if all(column + side in table for column in _PLACE for side in "12"):
        row = np.unique(ends.codes, return_index=True)[1]
        peaks = pd.DataFrame(
            {c: np.concatenate([table[c + side] for side in "12"])[row] for c in _PLACE}
        )
        check_coordinates(peaks, source)
    else:
        peaks = parse_region_names(ends.categories, source)
    peaks.index = ends.categories
    refuse_repeats(Intervals.of(peaks, peaks.index), source)
    order = np.lexsort((peaks["end"], peaks["start"], contig_codes(peaks["chrom"])[0]))
    codes = np.argsort(order).astype(np.int32)[ends.codes].reshape(2, len(table))
    return codes, peaks.iloc[order].astype({"chrom": "category"})


def _once_each(
    rows: np.ndarray, codes: np.ndarray, groups: np.ndarray, table: pd.DataFrame, source: str
) -> np.ndarray:
    """The first row of each link. Cicero lists both directions, which must then agree."""
    pairs = pd.factorize(codes[0, rows].astype(np.int64) << 32 | codes[1, rows])[0]
    keys = pairs * (groups.max(initial=0) + 1) + groups[rows]
    order = np.argsort(keys, kind="stable")
    again = np.flatnonzero(np.diff(keys[order]) == 0)
    earlier, later = rows[order[again]], rows[order[again + 1]]
    scores = table["score"].to_numpy()
    differs = ~np.isclose(scores[earlier], scores[later], rtol=1e-4)
    if differs.any():
        first, second = table.index[[earlier[differs][0], later[differs][0]]]
        cause = f"this link has another score on line {first}; do the rows lack a group column?"
        raise InputError(cause, source, int(second))
    return np.delete(rows, order[again + 1])
