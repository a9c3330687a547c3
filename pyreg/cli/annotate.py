"""pyreg annotate"""

from typing import Any

import click

from pyreg.cli import options, weight_options
from pyreg.cli.scan import p_value

variants = options.file("--variants", "VCF, GWAS-VCF, GWAS Catalog, GWAS-SSF, PLINK or BED file.")
p_column = click.option(
    "--p-column",
    metavar="NAME|N",
    help="The variants' p-value column, by name or number, where it is not recognised.",
)
chain = options.file("--chain", "UCSC chain file that lifts the variants to the elements' build.")


@click.command("annotate")
@click.argument("network", type=options.PATH)
@variants
@options.file("--regions", "BED file of regions, in place of --variants.")
@options.file("--targets", "List of target genes, in place of --variants.")
@click.option(
    "--min-z",
    type=float,
    help="Keep edges with at least this z-score among their gene's matching edges.  [default: all]",
)
@click.option("--max-p", type=float, help="Use only variants with at most this p-value.")
@p_column
@chain
@options.file("--genome", "The network's genome, to check the variants' alleles against.")
@options.file("--motifs", "With --genome: HOMER, JASPAR or MEME file, or 'jaspar'.")
@options.file("--motif-tfs", "Table of motifs and their TFs.  [default: from the motifs' names]")
@p_value("--motif-p-value")
@options.file("--expression", "Says which TFs are expressed.  [default: the network's TFs]")
@click.option("--sample", help="The column to take from an expression table of many.")
@weight_options.expression_scale
@click.option(
    "--min-expression",
    type=float,
    default=1.0,
    show_default=True,
    help="The least expression, per million, of an expressed TF.",
)
@options.output_table
@options.file("--effects", "Table of the motif sites changed.  [default: NAME.effects.tsv]")
@options.file("--query-summary", "Table to write with a row per variant, region or gene.")
@options.file("--element-summary", "Table to write with a row per element.")
@options.threads
def command(**arguments: Any) -> None:
    """Find the subnetwork of variants, regions or genes.

    Writes TF, TG, Score, RE and query: a row per edge, element and query item, strongest first.
    With --genome and --motifs, also finds the motif sites that each variant creates or destroys.
    """
    from pyreg.annotation.annotate import annotate

    annotate(**arguments)
