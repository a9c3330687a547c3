"""Taking one table from a result, however it was handed over."""

from collections.abc import Iterable
from difflib import get_close_matches

import pandas as pd

from pyreg.core.errors import InputError, first_names
from pyreg.core.record import source_name
from pyreg.io.tables import Column


def texts(*names: str) -> list[Column]:
    return [Column(name) for name in names]


def numbers(*names: str) -> list[Column]:
    return [Column(name, "number", blank_ok=True) for name in names]


def require_rows(table: pd.DataFrame, what: str, source: object) -> None:
    if table.empty:
        raise InputError(f"there are no {what} to draw", source_name(source))


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    known = list(known)
    alike = get_close_matches(name, known) or first_names(known, 20)
    return f"no {what} {name!r}; there are {', '.join(alike)}"


def chosen_groups(wanted: Iterable[str] | None, known: Iterable[str]) -> list[str]:
    """In the order in which they are asked for, or else all in their own."""
    known = list(dict.fromkeys(known))
    for name in wanted or ():
        if name not in known:
            raise InputError(unknown("group", name, known))
    return list(dict.fromkeys(wanted or known))


def wide(table: pd.DataFrame, rows: str, columns: str, values: str) -> pd.DataFrame:
    """Rows and columns stay in the table's order."""
    spread = table.groupby([rows, columns])[values].mean().unstack()
    return spread.loc[table[rows].unique(), table[columns].unique()]
