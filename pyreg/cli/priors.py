"""`pyreg priors`."""

from typing import Any

import click

from pyreg.cli import options, weight_options


@click.command("priors")
@options.file(
    "--samples", "Sheet of five or more samples: sample, peaks, expression[, reads].", required=True
)
@weight_options.genes
@weight_options.expression_scale
@weight_options.reach
@options.output_folder
@options.threads
@options.scheduler
def command(**arguments: Any) -> None:
    """Learn priors for `network` from a panel of samples."""
    from pyreg.networks.priors import priors

    priors(**arguments)
