from typing import Any

import click

from pyreg.cli import options


@click.command("architecture")
@click.argument("network", type=options.PATH)
@options.file("--tfs", "List of further genes that are TFs, though they have no targets.")
@click.option("--modules", type=int, help="Number of TF modules.  [default: by silhouette]")
@click.option("--min-u", default=0.1, show_default=True, help="Least u of upstream and core TFs.")
@click.option(
    "--min-v", default=0.05, show_default=True, help="Least v of core and downstream TFs."
)
@options.file("--gene-sets", "GMT file to test each module's TFs in.")
@click.option("--permutations", default=1000, show_default=True, help="Most permutations behind p.")
@options.seed
@options.output_folder
def command(**settings: Any) -> None:
    """Find a network's TF modules and tiers."""
    from pyreg.networks.architecture import architecture

    architecture(**settings)
