"""What a section of the report is made of."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from typing import Any

import pandas as pd
import pyarrow as pa
from markupsafe import Markup
from matplotlib.figure import Figure

from pyreg.pipeline.report.words import Term, cell, terms_of

GROUPS_ON_A_SCREEN, FINDINGS_ON_A_SCREEN = 16, 4
MAX_ROWS = 300
ROWS_TO_READ = MAX_ROWS + 1  # one more tells that a table goes on
_BYTES_AROUND_A_CELL = len('<td class=number><a href="#find"></a></td>')


@dataclass(eq=False)
class Table:
    """The columns are named as in `TERMS`. An empty one, or one without rows, is not shown."""

    title: str
    frame: pd.DataFrame
    note: str = ""
    is_open: bool = False

    def __post_init__(self) -> None:
        self.frame = self.frame.loc[:, (self.frame.notna() & (self.frame != "")).any()]

    @cached_property
    def terms(self) -> list[Term]:
        return terms_of(self.frame.columns, self.frame.select_dtypes("number").columns)

    def rows(self, budget: int) -> list[list[str]]:
        """The first ones, as far as they fit in so many bytes."""
        rows = []
        for values in self.frame[:MAX_ROWS].itertuples(index=False):
            row = list(map(cell, values))
            budget -= len(escape("".join(row)).encode()) + _BYTES_AROUND_A_CELL * len(row)
            if budget < 0:
                break
            rows.append(row)
        return rows

    def names(self) -> set[str]:
        columns = (c for c, term in zip(self.frame, self.terms, strict=True) if term.kind == "name")
        return {name for column in columns for name in self.frame[column][:MAX_ROWS].dropna()}


@dataclass(eq=False)
class Picture:
    caption: str
    draw: Callable[[], Figure]


@dataclass
class Fold:
    title: str
    blocks: list[Any]
    is_open: bool = False


@dataclass(eq=False)
class Listing:
    """Rows for the look-up, with a column `group`.

    `headings` says under what a name finds its rows in each column. Rows with a high `merit` are
    the last to be left out. If `is_pooled`, rows that differ only in group and numbers show as one.
    """

    headings: dict[str, str]
    batches: Iterable[pa.Table]
    merit: str
    is_pooled: bool = True


@dataclass
class Locus:
    """A gene or region to draw, and why. `shown` are further keywords of `plot.locus`."""

    title: str
    reason: str
    shown: dict[str, Any]
    group: str = ""  # the one that must be among those drawn


@dataclass
class Section:
    """A question. `lead`, `answers`, `doubts` and perhaps `picture` stand on the first screen."""

    anchor: str
    question: str
    lead: str = ""
    answers: list[Markup] = field(default_factory=list)
    by_group: dict[str, Markup] = field(default_factory=dict)
    doubts: list[Markup] = field(default_factory=list)
    picture: Picture | None = None
    blocks: list[Any] = field(default_factory=list)  # sentences, tables, pictures and folds
    listings: list[Listing] = field(default_factory=list)
    loci: list[Locus] = field(default_factory=list)

    @property
    def has_answer(self) -> bool:
        return bool(self.lead or self.answers or self.by_group)


def within(blocks: Iterable[Any], kind: type) -> Iterator[Any]:
    """The blocks of a kind, in folds too."""
    for block in blocks:
        if isinstance(block, kind):
            yield block
        elif isinstance(block, Fold):
            yield from within(block.blocks, kind)


def stacked(parts: Iterable[pd.DataFrame]) -> pd.DataFrame:
    filled = [part.dropna(axis=1, how="all") for part in parts if len(part)]
    return pd.concat(filled or [pd.DataFrame()], ignore_index=True)
