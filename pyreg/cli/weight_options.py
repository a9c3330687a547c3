"""Options that `network`, `elements` and `priors` share."""

import click

from pyreg.cli import options

genes = options.file("--genes", "Genes: GTF, GFF3 or stranded BED.", required=True)
priors = options.file(
    "--priors",
    "A folder from `pyreg priors`, or a folder or file of PECA's priors. Repeat to combine.",
    multiple=True,
    callback=lambda _context, _option, paths: list(paths) or None,
)
expression_scale = click.option(
    "--expression-scale",
    type=click.Choice(["linear", "log", "log2", "log10"]),
    help="The scale of expression that is not counts; a logarithm is of 1 + x.",
)
reach = click.option(
    "--reach",
    type=click.IntRange(min=1),
    default=1_000_000,
    show_default=True,
    help="How far from a gene's start an element may lie, in bases.",
)
competition = click.option(
    "--competition/--no-competition",
    default=True,
    show_default=True,
    help="Whether the open promoters around an element compete for it.",
)
