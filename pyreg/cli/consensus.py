from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from pyreg.cli import options


def _numbers(_: click.Context, __: click.Parameter, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(item) for item in text.split(",")]
    except ValueError:
        raise click.BadParameter("give numbers joined by commas, such as 1,1,0.5") from None


def _number(name: str, default: float, text: str) -> Callable[[Any], Any]:
    return click.option(name, type=float, default=default, show_default=True, help=text)


@click.command("consensus")
@click.argument("networks", nargs=-1, required=True, type=options.PATH, metavar="NETWORK...")
@click.option("--weights", metavar="W1,W2,...", callback=_numbers, help="A weight per network.")
@click.option(
    "--min-support", type=int, help="Replicates that must have an edge.  [default: more than half]"
)
@click.option(
    "--preset",
    type=click.Choice(["hreg-cncc"]),
    help="As published: no rescaling or majority.",
)
@click.option(
    "--update",
    type=click.Choice(["rescale", "clip"]),
    default="rescale",
    show_default=True,
    help="The published script's update, or the one in the paper's text.",
)
@_number("--theta", 200, "Mean score that an edge must pass, where the median score is 700.")
@_number("--alpha", 3700, "Weight of the replicates' elements against their scores.")
@_number("--beta", 0.05, "Tie between an edge's score and its elements' length.")
@_number("--continuity", 0.1, "Pull of neighbouring bases on each other.")
@_number("--cutoff", 0.3, "Bases above this form the elements.")
@options.threads
@options.output_table
def command(networks: tuple[Path, ...], **settings: Any) -> None:
    """Combine replicate networks into one."""
    from pyreg.networks.consensus import consensus

    consensus(networks, **settings)
