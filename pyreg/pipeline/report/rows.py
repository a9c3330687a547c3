"""Working on tables that come in batches."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc


def conformed(batch: pa.Table, texts: str, numbers: str) -> pa.Table:
    """With just these columns, so that the tables of all results and versions can be joined."""
    blanks = dict.fromkeys(texts.split(), pa.scalar("", pa.large_string()))
    blanks |= dict.fromkeys(numbers.split(), pa.scalar(None, pa.float64()))
    return pa.table(
        {
            name: batch[name].cast(blank.type)
            if name in batch.column_names
            else pa.repeat(blank, len(batch))
            for name, blank in blanks.items()
        }
    )


def assigned(batch: pa.Table, **columns: Any) -> pa.Table:
    """A text stands for a column that repeats it."""
    own = dict(zip(batch.column_names, batch.columns, strict=True))
    for name, values in columns.items():
        is_text = isinstance(values, str)
        own[name] = (
            pa.repeat(pa.scalar(values, pa.large_string()), len(batch)) if is_text else values
        )
    return pa.table(own)


def renamed(batch: pa.Table, **names: str) -> pa.Table:
    return batch.rename_columns([names.get(name, name) for name in batch.column_names])


def joined(*parts: Any) -> pa.Array:
    """Columns and texts, as one column of text."""
    typed = [pa.scalar(part) if isinstance(part, str) else part for part in (*parts, "")]
    return pc.binary_join_element_wise(*(part.cast(pa.large_string()) for part in typed))


def top(
    batches: Iterable[pa.Table], order: Sequence[str], count: int, distinct: Sequence[str] = ()
) -> pd.DataFrame:
    """The first rows by `order` (`-` for descending), in bounded memory."""
    keys = [(key.lstrip("-"), "descending" if key[0] == "-" else "ascending") for key in order]
    best = None
    for batch in batches:
        best = batch if best is None else pa.concat_tables([best, batch])
        ranked = pc.sort_indices(best, keys).to_numpy()
        if distinct:
            ranked = ranked[~best.select(distinct).take(ranked).to_pandas().duplicated()]
        best = best.take(ranked[:count])
    return pd.DataFrame() if best is None else best.to_pandas()


def with_element(batch: pa.Table) -> pa.Table:
    start, end = (batch[side].cast(pa.int64()) for side in ("start", "end"))
    return assigned(batch, element=joined(batch["chrom"], ":", start, "-", end))


def in_kilobases(batch: pa.Table) -> pa.Table:
    return assigned(batch, distance=pc.round(pc.divide(pc.abs(batch["distance"]), 1000), 1))
