"""The figures."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pyreg.core.errors import InputError, require
from pyreg.core.thresholds import LIKELY
from pyreg.options import common, kinds
from pyreg.options.kinds import REQUIRED, Destination, Option, Options, Source, file, whole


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
_NETWORKS = kinds.main_file("The result of network, or its folder.")
_GROUPS = kinds.names("The groups to show, in this order.", unset="all", flag="group")
_TOP = whole("The TFs to show for each group.", None, 1, unset="5, or as many as fit a page")
_AX = Option("python", "The matplotlib Axes to draw in.", unset="a new figure").but()


class Locus(Options, command="plot locus"):
    """Draw each group's accessibility, elements' genes and links, over variants and genes.

    Give any of `cells` or `samples`, `elements` and links. All groups share each scale.
    """

    links: Source = common.LINKS.but(argument=True, metavar="[LINKS]")
    region: str | None = kinds.text("The stretch to show.", metavar="CHR:START-END")
    gene: str | None = kinds.text(
        "A gene to mark, to draw the elements of and, without `region`, to centre on.",
        unset="a long, strong link",
        needs="genes",
    )
    flank: int = whole("Without `region`, the bases to show on each side.", 100_000, 1)
    cells: Source = kinds.sample_files(
        "For accessibility: cells, as for coaccess, or fragments with `obs`."
    )
    groupby: str | None = common.GROUPBY.but(needs="cells")
    obs: Source = common.OBS.but(needs="cells")
    layer: str | None = common.LAYER.but(needs="cells")
    samples: Source = file("For accessibility: a sample sheet, by its reads or else its peaks.")
    elements: Source = file(
        "For arcs to genes: the table of elements, or the result of network.", needs="genes"
    )
    min_probability: float = kinds.number(
        "Draw the arcs to genes from this probability up.", LIKELY, least=0, most=1
    )
    genes: Source = common.GENES
    variants: Source = common.VARIANTS
    variant_columns: Mapping[str, Sequence[str]] | None = common.VARIANT_COLUMNS
    peaks: Source = common.ALL_PEAKS
    groups: Sequence[str] | None = _GROUPS
    promoter_only: bool = kinds.switch("Show only the links at the promoter of `gene`.", False)
    max_q: float | None = common.MAX_Q
    q_column: str = common.Q_COLUMN
    min_score: float = common.MIN_SCORE
    output: Destination = _FIGURE

    def check(self) -> None:
        require(self.gene is not None or not self.promoter_only, "`promoter_only` needs `gene`")
        require(self.cells is None or self.samples is None, "give `cells` or `samples`, not both")
        if self.links is None:
            has_tracks = any(map(self.is_given, ("cells", "samples", "elements")))
            require(has_tracks, "give links, `cells`, `samples` or `elements`")
            require(self.region or self.gene, "without links, give `region` or `gene`")


class Regulators(Options, command="plot regulators"):
    """Draw each group's leading TFs across all groups. Replicates are averaged."""

    networks: Source = _NETWORKS
    top: int | None = _TOP
    tfs: Sequence[str] | None = kinds.names("The TFs to show, in place of `top`.", flag="tf")
    groups: Sequence[str] | None = _GROUPS
    ax: Any = _AX
    output: Destination = _FIGURE


class Regulon(Options, command="plot regulon"):
    """Draw a TF's likeliest targets, with their signs, in each group in which it has a regulon."""

    networks: Source = _NETWORKS
    tf: str = kinds.text("The TF.", argument=True).but(default=REQUIRED)
    group: str | Sequence[str] | None = _GROUPS.but(positional=True)
    top: int = whole("The most targets to show.", 25, 1)
    ax: Any = _AX
    output: Destination = _FIGURE


class Contrast(Options, command="plot contrast"):
    """Draw the TFs that are most surely higher in each group and, against a reference, lower."""

    contrast: Source = kinds.main_file("The result of contrast, or its folder.")
    top: int | None = _TOP
    groups: Sequence[str] | None = _GROUPS
    ax: Any = _AX
    output: Destination = _FIGURE


class Traits(Options, command="plot traits"):
    """Draw how far each trait's variants lie in each group's open peaks."""

    traits: Source = kinds.main_file("The result of traits, or its folder.")
    groups: Sequence[str] | None = _GROUPS
    ax: Any = _AX
    output: Destination = _FIGURE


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
    ax: Any = _AX
    output: Destination = _FIGURE


class Tiers(Options, command="plot tiers"):
    """Draw the upstream, core and downstream TFs, with the strongest edges among them."""

    architecture: Source = _ARCHITECTURE
    top: int = whole("The most TFs to show in a tier.", 10, 1, 50)
    edges: int = whole("The most edges to show, besides each TF's strongest.", 60, 0, 2000)
    ax: Any = _AX
    output: Destination = _FIGURE


class Variants(Options, command="plot variants"):
    """Draw variants, the elements that hold them with their TFs, and the genes that they reach.

    A TF whose site a variant changes is in bold, with an arrow for the direction.
    """

    annotation: Source = kinds.main_file("The result of annotate.")
    queries: str | Sequence[str] | None = _QUERIES
    targets: str | Sequence[str] | None = kinds.names("Show only these genes.", flag="target")
    top: int = whole("The most elements to show, the strongest first.", 8, 1, 50)
    ax: Any = _AX
    output: Destination = _FIGURE


class Logos(Options, command="plot logos"):
    """Draw the motifs that the likeliest variants change most, each over the two alleles."""

    effects: Source = kinds.main_file(
        "The table of effects from annotate, or the result of explain."
    )
    motifs: Source = file("The library that annotate used.", REQUIRED, positional=True)
    queries: str | Sequence[str] | None = _QUERIES
    top: int = whole("The most logos to show.", 4, 1, 50)
    ax: Any = _AX.but(help="The matplotlib Axes to draw the first logo in.")
    output: Destination = _FIGURE


class Enrichment(Options, command="plot enrichment"):
    """Draw a curve of fold enrichment per set of elements or, without thresholds, a bar."""

    table: Source = kinds.main_file("The result of enrich.")
    ax: Any = _AX
    output: Destination = _FIGURE
