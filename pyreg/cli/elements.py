"""`pyreg elements`."""

from typing import Any

import click

from pyreg.cli import options, weight_options


@click.command("elements")
@options.file("--peaks", "Peaks: BED, narrowPeak or bedGraph.", required=True)
@weight_options.genes
@options.file("--reads", "BAM, CRAM or fragments, for openness.  [default: the peaks' signal]")
@weight_options.priors
@options.file("--links", "Co-accessibility links, as further evidence.")
@click.option("--group", help="Whose links to use, where there are several groups.")
@weight_options.reach
@weight_options.competition
@options.output_table
@options.threads
def command(**arguments: Any) -> None:
    """Weigh how much each peak matters to each nearby gene."""
    from pyreg.networks.elements import elements

    elements(**arguments)
