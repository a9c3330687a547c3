"""The look-up's data: every name's best rows, chosen in bounded memory and packed to a budget."""

import base64
import gzip
import json
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pyreg.pipeline.report.blocks import Listing
from pyreg.pipeline.report.words import cell, terms_of

BUDGET_BYTES = 9_000_000
MAX_ROWS = 500_000  # of one listing
# A name on the page keeps so many times the rows of another, and a TF of a gene.
_FEATURED_SHARE, _TF_SHARE = 20, 5


class Selection:
    """A listing's best rows, and for each name the number of its rows that were left out."""

    def __init__(self, listing: Listing, featured: Iterable[str]) -> None:
        self.listing, self.rows = listing, pa.table({})
        self.cut: dict[str, Counter[str]] = {key: Counter() for key in listing.headings}
        self.cut_rows = 0
        self._featured = pa.array(sorted(featured), pa.large_string())
        held: list[pa.Table] = []
        for batch in filter(len, listing.batches):
            held.append(batch)
            if sum(map(len, held)) > 3 * MAX_ROWS:
                held = [self._best(pa.concat_tables(held), MAX_ROWS)]
        if held:
            self.rows = self._best(pa.concat_tables(held), MAX_ROWS)

    def packed(self, budget: int) -> str:
        """Gzipped JSON in base64, of as many rows as fit."""
        while True:
            text = json.dumps(self._described(), separators=(",", ":")).encode()
            packed = base64.b64encode(gzip.compress(text, 4, mtime=0)).decode()
            if len(packed) <= budget:
                return packed
            if not len(self.rows):
                return ""
            self.rows = self._best(self.rows, int(0.8 * len(self.rows) * budget / len(packed)))

    def _best(self, rows: pa.Table, count: int) -> pa.Table:
        """Each name's best row first; then, rank by rank, its best in each group."""
        order = np.argsort(-rows[self.listing.merit].to_numpy(), kind="stable")
        coded = {name: _coded(rows[name]) for name in _texts(rows)}
        codes = pd.DataFrame({name: each.indices.to_numpy()[order] for name, each in coded.items()})
        is_new = ~codes.duplicated().to_numpy()  # of a group's replicates, the best stands
        order, codes = order[is_new], codes[is_new]
        if len(order) <= count:
            return rows.take(np.sort(order))
        turn = np.full(len(order), np.inf)
        for key in self.cut:
            names = coded[key].dictionary
            share = np.where(pc.is_in(names, self._featured), _FEATURED_SHARE, 1)[codes[key]]
            rank = (codes.groupby([key, "group"]).cumcount() + 1) * codes[key].duplicated()
            turn = np.minimum(
                turn, (rank.to_numpy() + 0.01) / share / (_TF_SHARE if key == "TF" else 1)
            )
        is_kept = np.zeros(len(order), bool)
        is_kept[np.argsort(turn, kind="stable")[:count]] = True
        self.cut_rows += len(order) - count
        for key, cut in self.cut.items():
            lost = codes[key][~is_kept].value_counts()
            cut.update(
                dict(
                    zip(
                        coded[key].dictionary.take(lost.index.to_numpy()).to_pylist(),
                        lost,
                        strict=True,
                    )
                )
            )
        return rows.take(np.sort(order[is_kept]))

    def _described(self) -> dict[str, Any]:
        """A column is its distinct values and each row's position among them."""
        rows, texts, columns = self.rows, _texts(self.rows), []
        coded = {name: _coded(rows[name]) for name in texts}
        # Like rows side by side compress best.
        first = next(iter(self.cut))
        keys = [first, *(name for name in texts if name not in (first, "group")), "group"]
        keys = keys if self.listing.is_pooled else [first]  # groups then keep their order
        order = np.lexsort([coded[name].indices.to_numpy() for name in keys[::-1]])
        numeric = set(rows.column_names) - set(texts)
        for name, term in zip(rows.column_names, terms_of(rows.column_names, numeric), strict=True):
            if name in texts:
                codes, values = coded[name].indices.to_numpy(), coded[name].dictionary.to_pylist()
            else:
                distinct, codes = np.unique(_rounded(rows[name].to_numpy()), return_inverse=True)
                values = list(map(cell, distinct))
            if any(values):
                column = {"key": name, "values": values, "codes": codes[order].tolist()}
                if name in self.cut:
                    column["heading"] = self.listing.headings[name]
                    column["cut"] = [self.cut[name][value] for value in values]
                columns.append(column | term._asdict())
        return {"columns": columns, "merit": self.listing.merit, "pooled": self.listing.is_pooled}


class Index:
    """Selects each listing once. Add to `featured` the names that are to keep most rows."""

    def __init__(self, listings: list[Listing], featured: set[str]) -> None:
        self.featured, self._listings = featured, listings
        self._selections: dict[Listing, Selection] = {}

    def selection(self, listing: Listing) -> Selection:
        if listing not in self._selections:
            self._selections[listing] = Selection(listing, self.featured)
        return self._selections[listing]

    def packed(self) -> tuple[list[str], int]:
        """The listings that have rows, and the number of rows left out."""
        filled = [each for each in map(self.selection, self._listings) if len(each.rows)]
        room, packed = BUDGET_BYTES, {}
        for done, each in enumerate(sorted(filled, key=lambda each: len(each.rows))):
            packed[each] = each.packed(room // (len(filled) - done))
            room -= len(packed[each])
        return [packed[each] for each in filled if packed[each]], sum(e.cut_rows for e in filled)


def _texts(rows: pa.Table) -> list[str]:
    return [field.name for field in rows.schema if not pa.types.is_floating(field.type)]


def _coded(column: pa.ChunkedArray) -> pa.DictionaryArray:
    return column.combine_chunks().cast(pa.large_string()).fill_null("").dictionary_encode()


def _rounded(values: np.ndarray) -> np.ndarray:
    """To two digits, but for whole numbers: few distinct values take little room."""
    with np.errstate(all="ignore"):
        unit = np.minimum(10 ** (np.floor(np.log10(np.abs(values))) - 1), 1)
        return np.where(unit > 0, np.round(values / unit) * unit, values)
