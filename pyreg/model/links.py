"""Co-accessibility links: all their peaks in memory, and their rows read as they are needed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyreg.core.errors import InputError, counted, first_names, no_match, require
from pyreg.core.log import log
from pyreg.core.record import Record
from pyreg.core.thresholds import CONFIDENT_Q, LONGEST_FRAGMENT
from pyreg.model.intervals import Intervals, Located
from pyreg.options.common import Q_COLUMNS

Batches: TypeAlias = Iterator[pd.DataFrame]
Mask: TypeAlias = NDArray[np.bool_]


@dataclass(frozen=True, eq=False, repr=False)
class Links:
    """A row per pair of peaks and group with a non-zero score, in genomic order.

    A selection is a `Links` too, and reads nothing until its rows are asked for.

    Attributes:
        peaks: The peaks, with their names: in genomic order, contigs as in the file.
        groups: The groups' names, in the order of the cells' groups, or else in the file's.
        q_columns: Those of `q`, `q_any` and `q_diff` that hold a value.
        name: What messages call the source.
        record: The record that came with the table, or an empty one.
    """

    peaks: Intervals
    groups: pd.Index
    q_columns: tuple[str, ...]
    name: str
    record: dict[str, Any]
    # What reading it left out.
    notes: Record
    # Given a mask of the peaks, it may pass over the links that are not among them.
    _read: Callable[[Mask | None], Batches]
    # The reader's parser of regions' names.
    _parse: Callable[[list[str], None], Located]

    def __repr__(self) -> str:
        return f"<links among {len(self.peaks):,} peaks in {counted(self.groups, 'groups')}>"

    @property
    def has_q(self) -> bool:
        return bool(self.q_columns)

    def batches(self) -> Batches:
        """One or more tables, some perhaps empty, that hold each `row1`'s links together.

        `row1` (the left peak) and `row2` are rows of `peaks`, and `group` is a position in
        `groups`. `score q q_any q_diff unresolved` are as in `to_frame`.
        """
        return self._read(None)

    def to_frame(self) -> pd.DataFrame:
        """All rows, in memory.

        The columns are `peak1 peak2 group score q q_any q_diff chrom1 start1 end1 chrom2 start2
        end2 unresolved`, with text as categories. A link is `unresolved` if one fragment could
        join its peaks, and no q rules that out.
        """
        return self.named(pd.concat(self.batches()))

    def fetch(self, region: "str | Located") -> pd.DataFrame:
        """`to_frame` for the links with both peaks in a region such as `chr1:100000-300000`."""
        place = self._parse([region], None) if isinstance(region, str) else region
        return self.among(self.peaks.overlaps(place)).to_frame()

    def named(self, batch: pd.DataFrame) -> pd.DataFrame:
        """A batch in the columns of `to_frame`."""
        rows = {side: batch[f"row{side}"].to_numpy() for side in "12"}
        columns = {f"peak{s}": pd.Categorical.from_codes(rows[s], dtype=self._names) for s in rows}
        columns["group"] = pd.Categorical.from_codes(batch["group"], self.groups)
        columns |= {name: batch[name].to_numpy() for name in ("score", *Q_COLUMNS)}
        for side, at in rows.items():
            columns["chrom" + side] = pd.Categorical.from_codes(
                self.peaks.contig[at], self.peaks.contigs
            )
            columns |= {"start" + side: self.peaks.start[at], "end" + side: self.peaks.end[at]}
        table = pd.DataFrame(columns | {"unresolved": batch["unresolved"].to_numpy()}, copy=False)
        table.attrs = {"pyreg": self.record} if self.record else {}
        return table

    @cached_property
    def _names(self) -> pd.CategoricalDtype:
        return pd.CategoricalDtype(self.peaks.names)

    def on(self, peaks: Intervals, source: str = "the given peaks") -> Self:
        """The same links in the same order, as rows of `peaks`, which must hold all of theirs."""
        rows, shift = self.peaks.same_peaks_in(peaks)
        found, peaks = rows.astype(np.int32), peaks.widened(1, 0) if shift > 0 else peaks
        if len(found) and (found < 0).all():
            raise no_match("peak", "the table of links", self.peaks.names, source, peaks.names)
        if (found < 0).any():
            absent = self.peaks.names[found < 0]
            listed = ", ".join(first_names(absent))
            raise InputError(f"{len(absent):,} peaks of the links are not in it: {listed}", source)

        def read(among: Mask | None) -> Batches:
            for batch in self._read(None if among is None else among[found]):
                yield batch.assign(row1=found[batch["row1"]], row2=found[batch["row2"]])

        return replace(self, peaks=peaks, _read=read)

    def among(self, peaks: Mask) -> Self:
        """The links with both ends under this mask of the peaks. Only their part is read."""
        part = replace(self, _read=lambda also: self._read(peaks if also is None else peaks & also))
        return part.where(lambda batch: peaks[batch["row1"]] & peaks[batch["row2"]])

    def select(
        self,
        record: Record | None = None,
        *,
        group: str | None = None,
        max_q: float | None = None,
        q_column: str = "q",
        min_score: float | None = None,
    ) -> Self:
        """The links of `group` with `q_column` at most `max_q` and a score above `min_score`.

        By default, as in every command, these are the confident links, or all of a table without
        q. A `record` gets the limit that applied as its `max_q`, and the counts as for `where`.
        """
        require(q_column in Q_COLUMNS, f"`q_column` must be one of {', '.join(Q_COLUMNS)}")
        limit = self.default_max_q if max_q is None else max_q
        require(0 <= limit <= 1, f"`max_q` must be from 0 to 1, not {limit}")
        require(
            limit == 1 or not len(self.peaks) or q_column in self.q_columns,
            f"the links have no {q_column}; `max_q=1` takes them all",
        )
        if record is not None:
            record.parameters["max_q"] = limit
        links = self if group is None else self.of_groups([str(group)])
        if min_score is not None:
            reason = f"a score of at most {min_score:g}"
            links = links.where(lambda batch: batch["score"] > min_score, record, reason)
        if limit == 1:
            return links
        reason = f"no {q_column}, as in a group of too few cells"
        links = links.where(lambda batch: batch[q_column].notna(), record, reason, name_groups=True)
        reason = f"{q_column} above {limit:g}"
        links = links.where(lambda batch: batch[q_column] <= limit, record, reason).resolved(record)

        def warn(kept: int, _: np.ndarray) -> None:
            if record is not None and not kept:
                remedy = "More cells would help; `max_q=1` takes all, noise included"
                log.warning("No link has %s <= %g in %s. %s", q_column, limit, self.name, remedy)

        return links._filtered(lambda batch: np.ones(len(batch), bool), warn)

    @property
    def default_max_q(self) -> float:
        return CONFIDENT_Q if self.has_q else 1.0

    def of_groups(self, groups: list[str]) -> Self:
        """The links of these distinct groups, which become the `groups`."""
        for group in groups:
            listed = ", ".join(first_names(self.groups, 20))
            require(group in self.groups, f"no group {group!r}; there are {listed}")
        code = pd.Index(groups).get_indexer(self.groups).astype(np.int32)
        own = self.where(lambda batch: code[batch["group"]] >= 0)

        def read(among: Mask | None) -> Batches:
            return (batch.assign(group=code[batch["group"]]) for batch in own._read(among))

        return replace(self, groups=pd.Index(groups), _read=read)

    def resolved(self, record: Record | None = None) -> Self:
        """The links that can serve as evidence."""
        reason = f"peaks under {LONGEST_FRAGMENT:,} bases apart, which one fragment could join"
        return self.where(lambda batch: ~batch["unresolved"], record, reason)

    def where(
        self,
        keep: Callable[[pd.DataFrame], Any],
        record: Record | None = None,
        reason: str = "",
        name_groups: bool = False,
    ) -> Self:
        """The rows under the mask that `keep` gives for each batch.

        A `record` counts the others once, when the rows have first been read to their end.
        """

        def count(_: int, lost: np.ndarray) -> None:
            if record is not None:
                examples = self.groups[lost > 0] if name_groups else ()
                record.leave_out("links", int(lost.sum()), reason, examples)

        return self._filtered(keep, count)

    def marked(self, choose: Callable[[Self], Self]) -> Batches:
        """All `batches`, with a column `selected` for the rows that `choose` keeps, in one pass."""
        current: list[pd.DataFrame] = []

        def read(among: Mask | None) -> Batches:
            for batch in self._read(among):
                current.append(batch.reset_index(drop=True))
                yield current[0]

        for kept in choose(replace(self, _read=read)).batches():
            selected = np.zeros(len(current[0]), bool)
            selected[kept.index] = True
            yield current.pop().assign(selected=selected)

    def _filtered(
        self, keep: Callable[[pd.DataFrame], Any], report: Callable[[int, np.ndarray], None]
    ) -> Self:
        reports = [report]

        def read(among: Mask | None) -> Batches:
            kept, lost = 0, np.zeros(len(self.groups), np.int64)
            for batch in self._read(among):
                passed = np.asarray(keep(batch))
                if not passed.all():
                    lost += np.bincount(batch["group"].to_numpy()[~passed], minlength=len(lost))
                    batch = batch[passed]
                kept += len(batch)
                yield batch
            if among is None and reports:
                reports.pop()(kept, lost)

        return replace(self, _read=read)


def credence(q: np.ndarray) -> np.ndarray:
    """A weight from 0 to 1.

    q is the false share of all better links, so a link's own chance of being false is far higher.
    """
    return (1 - np.clip(q, 0, 1)) ** 4


def turned(batch: pd.DataFrame) -> pd.DataFrame:
    """The same links, from right to left."""
    return batch.assign(row1=batch["row2"], row2=batch["row1"])


def pair_keys(batch: pd.DataFrame) -> np.ndarray:
    """A number for each row's pair: `row1` above the 32 bits of `row2`."""
    return batch["row1"].to_numpy(np.int64) << 32 | batch["row2"].to_numpy()
