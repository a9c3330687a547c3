"""The figures."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pyreg.core.errors import InputError, require
from pyreg.options import common, kinds
from pyreg.options.kinds import REQUIRED, Destination, Options, Source, file, whole


def figure_format(path: Any) -> str:
    suffix = Path(path).suffix.lower().removeprefix(".")
    if suffix not in ("png", "svg", "pdf"):
        raise InputError("the name must end in .png, .svg or .pdf", path)
    return suffix


_FIGURE = kinds.destination("output", "Figure to write: .png, .svg or .pdf.").but(
    expected="a name that ends in .png, .svg or .pdf",
    convert=lambda path: figure_format(path) and path,
)
_COMPARISON = kinds.main_file("The result of compare, or its folder.")
_ARCHITECTURE = kinds.main_file("The result of architecture, or its folder.")
_QUERIES = kinds.names("Show only these variants or regions.", flag="query")


class Locus(Options, command="plot locus"):
    """Draw each group's links as arcs, over peaks, variants and genes.

    An arc's height shows its score, and its shade its q. Negative links hang downwards.
    """

    links: Source = common.MAIN_LINKS
    region: str | None = kinds.text("The stretch to show.", metavar="CHR:START-END")
    gene: str | None = kinds.text(
        "A gene to mark and, without `region`, to centre on.",
        unset="a long, strong link",
        needs="genes",
    )
    flank: int = whole("Without `region`, the bases to show on each side.", 100_000, 1)
    genes: Source = common.GENES
    variants: Source = common.VARIANTS
    peaks: Source = common.ALL_PEAKS
    groups: Sequence[str] | None = kinds.names("The groups to show.", unset="all", flag="group")
    promoter_only: bool = kinds.switch("Show only the links at the promoter of `gene`.", False)
    max_q: float | None = common.MAX_Q
    q_column: str = common.Q_COLUMN
    min_score: float = common.MIN_SCORE
    output: Destination = _FIGURE

    def check(self) -> None:
        require(self.gene is not None or not self.promoter_only, "`promoter_only` needs `gene`")


class Groups(Options, command="plot groups"):
    """Draw the groups' clustering, their likeness, and how many links they share."""

    comparison: Source = _COMPARISON
    output: Destination = _FIGURE


class Features(Options, command="plot features"):
    """Draw the links per peak of each genomic feature, and in how many groups they are found."""

    comparison: Source = _COMPARISON
    output: Destination = _FIGURE


class Modules(Options, command="plot modules"):
    """Draw the TF x gene scores with their modules. Of many TFs, the strongest are named."""

    network: Source = kinds.main_file("The network that architecture was run on.")
    architecture: Source = _ARCHITECTURE
    output: Destination = _FIGURE


class Tiers(Options, command="plot tiers"):
    """Draw the upstream, core and downstream TFs, with the strongest edges among them."""

    architecture: Source = _ARCHITECTURE
    top: int = whole("The most TFs to show in a tier.", 10, 1, 50)
    edges: int = whole("The most edges to show, besides each TF's strongest.", 60, 0, 2000)
    output: Destination = _FIGURE


class Variants(Options, command="plot variants"):
    """Draw variants, the elements that hold them with their TFs, and the genes that they reach.

    A TF whose site a variant changes is in bold, with an arrow for the direction.
    """

    annotation: Source = kinds.main_file("The result of annotate.")
    queries: str | Sequence[str] | None = _QUERIES
    targets: str | Sequence[str] | None = kinds.names("Show only these genes.", flag="target")
    top: int = whole("The most elements to show, the strongest first.", 8, 1, 50)
    output: Destination = _FIGURE


class Logos(Options, command="plot logos"):
    """Draw the motifs that the likeliest variants change most, each over the two alleles."""

    effects: Source = kinds.main_file(
        "The table of effects from annotate, or the result of explain."
    )
    motifs: Source = file("The library that annotate used.", REQUIRED, positional=True)
    queries: str | Sequence[str] | None = _QUERIES
    top: int = whole("The most logos to show.", 4, 1, 50)
    output: Destination = _FIGURE


class Enrichment(Options, command="plot enrichment"):
    """Draw a curve of fold enrichment per set of elements or, without thresholds, a bar."""

    table: Source = kinds.main_file("The result of enrich.")
    output: Destination = _FIGURE
