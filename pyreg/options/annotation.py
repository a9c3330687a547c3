"""The commands that explain variants, regions and genes."""

from collections.abc import Mapping, Sequence

from pyreg.options import common, kinds
from pyreg.options.kinds import REQUIRED, Destination, Options, Source, file, number, whole
from pyreg.options.networks import NETWORK

QUERY_KINDS = ("variants", "regions", "targets")


class Annotate(Options, command="annotate"):
    """Find the edges whose elements hold variants or overlap regions, or that reach some genes.

    Variants are ranked by their PIP, their element's probability for the gene and the TF's binding.
    With `genome` and `motifs`, also find the TFs whose binding each variant changes.
    """

    network: Source = NETWORK.but(
        help="A network (pyreg's, PECA's or hReg-CNCC's), or the result of network or elements."
    )
    variants: Source = common.VARIANTS
    regions: Source = file("A BED file of regions, in place of `variants`.")
    targets: Source = file("A list of target genes, in place of `variants`.")
    elements: Source = file(
        "The elements' probabilities, for a network: the result of elements or of network.",
        unset="those in the network's folder",
        needs="variants",
    )
    group: str | Sequence[str] | None = kinds.names(
        "The groups or samples whose elements to use. With a network, several are averaged.",
        unset="all",
    )
    min_probability: float = number(
        "Keep the genes for which the element has at least this probability.", 0.0, least=0
    )
    min_pip: float | None = kinds.share(
        "Use only variants with at least this fine-mapping probability.", needs="variants"
    )
    min_z: float | None = number(
        "Keep the edges with at least this z-score among their gene's matching edges.", unset="all"
    )
    max_p: float | None = kinds.share(
        "Use only variants with at most this p-value.", needs="variants"
    )
    p_column: str | int | None = common.P_COLUMN
    pip_column: str | int | None = common.PIP_COLUMN
    variant_columns: Mapping[str, Sequence[str]] | None = common.VARIANT_COLUMNS
    chain: Source = common.CHAIN
    genome: Source = file("The network's genome, to check the alleles against.", needs="variants")
    motifs: Source = common.MOTIFS.but(needs="genome")
    motif_tfs: Source = common.MOTIF_TFS
    motif_p_value: float = common.P_VALUE
    min_odds_ratio: float = number(
        "Also list a TF whose odds of binding change by this factor; 1 lists all.", 2.0, least=1
    )
    expression: Source = file(
        "Says which TFs are expressed.", unset="the network's TFs", needs="motifs"
    )
    sample: str | Sequence[str] | None = kinds.names(
        "The column to take from a table of many; several are averaged.", needs="expression"
    )
    expression_scale: str | None = common.EXPRESSION_SCALE.but(needs="expression")
    min_expression: float = number("The least per million of an expressed TF.", 1.0, least=0)
    output: Destination = common.TABLE
    effects: Destination = kinds.destination(
        "table", "Table of the motif sites changed.", unset="NAME.effects.tsv", needs="motifs"
    )
    query_summary: Destination = kinds.destination("table", "Table with a row per query item.")
    gene_summary: Destination = kinds.destination(
        "table", "Table with a row per credible set (or else query item) and gene."
    )
    element_summary: Destination = kinds.destination("table", "Table with a row per element.")
    threads: int | None = common.THREADS

    def check(self) -> None:
        self.require_one(*QUERY_KINDS)


class Enrich(Options, command="enrich"):
    """Test a set of elements for an excess of regions or variants.

    Chance is taken within each contig, or part of one, that the regions or variants cover. Where
    the whole genome gives nearly the same expectation, that is used, as in the paper.
    """

    elements: Source = kinds.main_file("A BED file or a network. Overlapping elements are merged.")
    sizes: Source = file("Contig lengths: a chrom.sizes, .fai or FASTA file.", REQUIRED)
    regions: Source = file("A BED file of regions, in place of `variants`.")
    variants: Source = common.VARIANTS
    controls: Source = file(
        "Further sets of elements to test alike. In Python they may be given by name.",
        (),
        many=True,
    )
    shuffles: int = whole("The shuffles or shifts behind p.", 10_000, 1, limit=10_000_000)
    thresholds: Sequence[float] | None = kinds.numbers_of(
        kinds.share("P-value thresholds for the variants."),
        unset="1, 0.1, ..., 1e-9",
        needs="variants",
        metavar="P,P,...",
    )
    p_column: str | int | None = common.P_COLUMN
    variant_columns: Mapping[str, Sequence[str]] | None = common.VARIANT_COLUMNS
    chain: Source = common.CHAIN
    seed: int = common.SEED
    output: Destination = common.TABLE
    threads: int | None = common.THREADS

    def check(self) -> None:
        self.require_one("regions", "variants")
