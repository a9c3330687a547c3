from typing import Any

import click

from pyreg.cli import link_options, options


@click.command("ccans")
@click.argument("links", type=options.PATH)
@link_options.group
@click.option(
    "--cutoff",
    type=click.FloatRange(0, 1),
    help="The least score of a link.  [default: the one that gives the most modules]",
)
@link_options.confidence
@link_options.count("--min-peaks", 3, "The fewest peaks of a module.", 2)
@options.seed
@options.output_table
def command(**settings: Any) -> None:
    """Find modules of co-accessible peaks (CCANs)."""
    from pyreg.links.ccans import ccans

    ccans(**settings)
