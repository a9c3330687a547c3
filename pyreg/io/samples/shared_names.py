"""Joins by name in which either side may be a deliberate part of the other."""

import pandas as pd

from pyreg.core.errors import InputError, first_names


def require_overlap(
    what: str, sides: list[tuple[str, pd.Index]], least: float, remedy: str
) -> tuple[int, pd.Index]:
    """Which of two named sides is the smaller, and its names that the other lacks.

    Only the smaller side's losses point to a mistake. Under `least` of it shared is an error.
    """
    smaller = int(len(sides[1][1]) < len(sides[0][1]))
    (name, own), (other_name, other) = sides[smaller], sides[1 - smaller]
    lost = own[~own.isin(other)]
    if len(own) - len(lost) < least * len(own):
        raise InputError(
            f"only {len(own) - len(lost):,} of the {len(own):,} {what} of {name} are in "
            f"{other_name}: the one has {', '.join(first_names(lost))}; the other has "
            f"{', '.join(first_names(other[~other.isin(own)]))}. {remedy}"
        )
    return smaller, lost
