from typing import Any

import click

from pyreg.cli import link_options, options


def _subsets(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, list[str]]:
    if not all("=" in text for text in texts):
        raise click.BadParameter("give a name and its groups, such as myeloid=Mono,DC")
    subsets: dict[str, list[str]] = {}
    for name, _equals, groups in (text.partition("=") for text in texts):
        subsets.setdefault(name.strip(), []).extend(group.strip() for group in groups.split(","))
    return subsets


@click.command("compare")
@click.argument("links", type=options.PATH)
@options.file("--genes", "GTF, GFF3 or stranded BED. Features, genes, motifs and signals need it.")
@options.file("--peaks", "All peaks: a BED file or the cells' matrix.  [default: the linked ones]")
@link_options.confidence
@link_options.min_score(0.0)
@click.option(
    "--subset",
    "subsets",
    multiple=True,
    metavar="NAME=GROUP,...",
    callback=_subsets,
    help="Related groups; repeatable.  [default: the clustering's branches]",
)
@options.file(
    "--gene-sets", "A .gmt file, or a list of one set's genes; repeatable.", multiple=True
)
@options.file("--genome", "FASTA, to look for --motifs in group-specific functional peaks.")
@click.option("--motifs", metavar="PATH", help="A HOMER, JASPAR or MEME file, or 'jaspar'.")
@options.file("--gene-signal", "Genes with a column per group or measure, or single-cell RNA.")
@click.option("--groupby", help="The column of groups in single-cell --gene-signal.")
@options.file("--obs", "A table of barcodes that holds that column.")
@options.file("--peak-signal", "Peaks with a column per group or measure; bedGraph or narrowPeak.")
@link_options.upstream
@link_options.downstream
@click.option(
    "--min-z",
    type=float,
    help="Call genes differential above this z-score, as JRIM does.  [default: by a test]",
)
@click.option(
    "--cluster-by",
    type=click.Choice(["correlation", "jaccard"]),
    default="correlation",
    show_default=True,
    help="The correlation of the groups' scores, or the overlap of their links.",
)
@link_options.count("--top-genes", 200, "A group's most specific genes to test in gene sets.", 1)
@options.threads
@options.seed
@options.output_folder
def command(**settings: Any) -> None:
    """Find what groups' links share, and what sets them apart."""
    from pyreg.links.compare import compare

    compare(**settings)
