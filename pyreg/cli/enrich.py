"""pyreg enrich"""

from typing import Any

import click

from pyreg.cli import options
from pyreg.cli.annotate import chain, p_column, variants


def _numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


@click.command("enrich")
@click.argument("elements", type=options.PATH)
@options.file("--regions", "BED file of regions to test by shuffling, in place of --variants.")
@variants
@options.file("--sizes", "Contig lengths: a chrom.sizes, .fai or FASTA file.", required=True)
@options.file("--controls", "Another set of elements to test alike. Repeatable.", multiple=True)
@click.option(
    "--shuffles", type=int, default=10_000, show_default=True, help="Shuffles or shifts behind p."
)
@click.option(
    "--thresholds",
    type=_numbers,
    metavar="P,P,...",
    help="P-value thresholds for the variants.  [default: 1,0.1,...,1e-9]",
)
@p_column
@chain
@options.seed
@options.output_table
@options.threads
def command(**arguments: Any) -> None:
    """Test elements for an excess of regions or variants.

    ELEMENTS is a BED file or a network. Writes observed, expected, fold and p: one row for
    regions, or one per p-value threshold for variants, and the same for each control.
    """
    from pyreg.annotation.enrich import enrich

    enrich(**arguments)
