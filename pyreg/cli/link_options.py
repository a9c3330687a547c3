"""Options of the commands that read links."""

from collections.abc import Callable
from typing import Any

import click

group = click.option("--group", help="Use only this group's links.")


def confidence(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds --max-q and --q-column."""
    column = click.option(
        "--q-column",
        type=click.Choice(["q", "q_any", "q_diff"]),
        default="q",
        show_default=True,
        help="The q that --max-q applies to.",
    )
    limit = click.option(
        "--max-q",
        type=click.FloatRange(0, 1),
        help="Use only the links with a q of at most this; 1 takes all.  "
        "[default: 0.1 if the links have a q]",
    )
    return limit(column(command))


def min_score(default: float | None) -> Callable[[Any], Any]:
    text = "Use only what scores above this."
    return click.option("--min-score", type=float, default=default, show_default=True, help=text)


def count(name: str, default: int, text: str, least: int = 0) -> Callable[[Any], Any]:
    kind = click.IntRange(min=least)
    return click.option(name, type=kind, default=default, show_default=True, help=text)


upstream = count("--upstream", 200, "A promoter's bases before the gene's start.")
downstream = count("--downstream", 100, "A promoter's bases after the gene's start.")
