"""`pyreg network`."""

from typing import Any

import click

from pyreg.cli import options, weight_options


def _columns(
    _context: click.Context, _option: click.Parameter, values: tuple[str, ...]
) -> dict[str, list[str]] | None:
    columns: dict[str, list[str]] = {}
    for value in values:
        group, _, listed = value.partition("=")
        if not listed:
            raise click.BadParameter(f"expected GROUP=COLUMN,COLUMN, not {value!r}")
        columns.setdefault(group.strip(), []).extend(name.strip() for name in listed.split(","))
    return columns or None


@click.command("network")
@options.file("--samples", "Sheet of bulk samples: sample, peaks, expression[, reads, group].")
@options.file("--genome", "FASTA, plain or bgzip.", required=True)
@weight_options.genes
@click.option(
    "--motifs", metavar="PATH", required=True, help="HOMER, JASPAR or MEME file, or `jaspar`."
)
@options.file("--motif-tfs", "A motif and a TF per row.  [default: from the motifs' names]")
@weight_options.priors
@options.file("--links", "Co-accessibility links; each sample uses those of its group.")
@click.option("--group", help="Use this group's links for all samples.")
@options.file("--cells", "Single-cell ATAC or multiome, in place of --samples.")
@click.option("--groupby", metavar="COLUMN", help="The cells' groups.")
@click.option("--donor", metavar="COLUMN", help="The cells' donors: a sample per group and donor.")
@options.file("--obs", "Table of barcodes and labels.")
@options.file("--peaks", "Peaks to count in, where --cells is a fragments file.")
@click.option("--layer", help="The layer of the ATAC counts.")
@options.file("--rna", "Single-cell RNA.  [default: from --cells]")
@click.option("--rna-layer", help="The layer of the RNA counts.")
@options.file("--expression", "Bulk RNA with a column per group, in place of single-cell RNA.")
@weight_options.expression_scale
@click.option(
    "--columns",
    metavar="GROUP=A,B",
    multiple=True,
    callback=_columns,
    help="Bulk columns whose mean stands for a group. Repeat for more groups.",
)
@click.option(
    "--min-cells",
    type=click.IntRange(min=1),
    default=20,
    show_default=True,
    help="The fewest cells that make a sample.",
)
@click.option(
    "--top",
    type=click.FloatRange(0, 1, min_open=True),
    default=0.1,
    show_default=True,
    help="The share of non-zero scores to keep.",
)
@options.file("--controls", "TF-gene pairs known not to regulate; keep scores above 99% of them.")
@click.option(
    "--binding",
    type=click.Choice(["log", "sum"]),
    default="log",
    show_default=True,
    help="Motif scores against the background, as PECA does, or the paper's plain sum.",
)
@click.option(
    "--p-value",
    type=float,
    default=1e-4,
    show_default=True,
    help="Sets the threshold of motifs that have none of their own.",
)
@weight_options.reach
@weight_options.competition
@options.output_folder
@options.threads
@options.seed
@options.scheduler
def command(**arguments: Any) -> None:
    """Infer a TF-element-gene network for each sample."""
    from pyreg.networks.network import network

    network(**arguments)
