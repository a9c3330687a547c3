"""A column of the cells' table as numbers, read as in any other table."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from pyreg.core.errors import InputError
from pyreg.io.tables import Column, Place, convert


@dataclass(frozen=True)
class _AmongCells(Place):
    """Rows are known by barcode, since they may come from a matrix or a reordered table."""

    barcodes: pd.Index

    def refuse(self, bad: pa.Array, values: pa.Array, column: Column, cause: str) -> None:
        for row in np.flatnonzero(bad.fill_null(False))[:1]:
            value = str(values[row].as_py())[:80]
            raise InputError(f"{value!r} of the cell {self.barcodes[row]} {cause}", self.source)


def cell_numbers(values: pd.Series, source: str) -> np.ndarray:
    """NaN where a value is missing. `values` is indexed by barcode, and errors name `source`."""
    if not pd.api.types.is_numeric_dtype(values):
        values = values.astype("string[python]")
    place = _AmongCells(source, np.arange(len(values)), values.index)
    column = Column(str(values.name), "number", blank_ok=True)
    numbers = convert(pa.array(values, from_pandas=True), column, place)
    return np.asarray(numbers.to_numpy(zero_copy_only=False))
