"""Taking one table from a result, however it was handed over."""

import pandas as pd

from pyreg.core.errors import InputError
from pyreg.core.record import source_name
from pyreg.io.tables import Column


def texts(*names: str) -> list[Column]:
    return [Column(name) for name in names]


def numbers(*names: str) -> list[Column]:
    return [Column(name, "number", blank_ok=True) for name in names]


def require_rows(table: pd.DataFrame, what: str, source: object) -> None:
    if table.empty:
        raise InputError(f"there are no {what} to draw", source_name(source))
