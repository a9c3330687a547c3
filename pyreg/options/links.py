"""The commands that make and read co-accessibility links."""

from collections.abc import Mapping, Sequence
from typing import Any

from pyreg.core.errors import LimitError, require
from pyreg.options import common, kinds
from pyreg.options.kinds import REQUIRED, Destination, Options, Source, file, number, whole

MAX_STEPS_PER_WINDOW = 50
LINK_FORMATS = ("cicero", "signac", "bedpe", "interact", "longrange", "h5ad", "graphml")
NETWORK_FORMATS = ("graphml", "decoupler", "celloracle", "ldsc")

_CELLS = kinds.sample_files(
    "Single cells: an h5ad, h5mu, zarr, 10x h5, mtx or Cell Ranger folder, a table of peak, cell "
    "and count, or fragments with `peaks` and `obs`. In Python also an AnnData or MuData, left "
    "unchanged. For several samples give one each: as PATH or NAME=PATH, or as a list or mapping.",
    REQUIRED,
    argument=True,
    metavar="CELLS...",
)


class Coaccess(Options, command="coaccess"):
    """Link peaks that open together, for all groups of cells in one joint fit.

    Each link has a score and three false discovery rates: q (in this group), q_any (in any group)
    and q_diff (differs between groups). After an interruption, the same call resumes.
    """

    cells: Source = _CELLS
    groupby: str | None = common.GROUPBY.but(unset="one group, 'all'")
    obs: Source = common.OBS
    peaks: Source = common.COUNTED_PEAKS
    layer: str | None = common.LAYER
    covariates: str | Sequence[str] | None = kinds.names(
        "Columns such as donor or batch, whose effects are not links.", metavar="COLUMN,..."
    )
    preset: str | None = kinds.choice(
        "Fit single cells, or metacells as JRIM or Cicero does. The q columns always come from "
        "single cells.",
        ("default", "jrim", "cicero"),
        unset="default",
    )
    metacells: Source = file("For a preset: a table of cell and metacell, to use as the metacells.")
    embedding: Source = kinds.Option(
        "text",
        "For a preset: where to find neighbours, as a key of obsm or a table of barcodes and "
        "coordinates.",
        unset="X_tsne, X_umap, else a t-SNE per group",
        metavar="KEY|TABLE",
    )
    l1: float | None = number("The distance penalty.", least=0, unset="calibrated")
    l2: float | None = number(
        "The group penalty. Several groups take both penalties or neither.",
        least=0,
        unset="calibrated",
        needs="l1",
    )
    window: int = whole("A window's length in bases, and so the longest link.", 500_000, 1)
    step: int | None = whole("The distance between windows.", least=1, unset="half a window")
    exponent: float = number("How fast the penalty grows with distance.", 0.75, above=0)
    states: int = whole("The most genome-wide cell states to regress out in each group.", 12)
    score: str | None = kinds.choice(
        "Score what two peaks share beyond the cell states, or through them. The second gives "
        "every pair in a window a row, and no q.",
        ("direct", "states"),
        unset="direct",
    )
    region: str | None = kinds.text(
        "Write only the links within this contig or stretch. Depth, states and q still use all "
        "peaks.",
        metavar="CHR[:START-END]",
    )
    output: Destination = common.TABLE
    collect: bool = common.COLLECT
    scheduler: Any = common.SCHEDULER
    threads: int | None = common.THREADS
    seed: int = common.SEED

    @property
    def stride(self) -> int:
        return self.step or max(self.window // 2, 1)

    def check(self) -> None:
        given = self.is_given("metacells"), self.is_given("embedding")
        require(
            self.preset in ("jrim", "cicero") or not any(given),
            "`metacells` and `embedding` are for the presets jrim and cicero",
        )
        require(not all(given), "give `metacells` or `embedding`, not both")
        require(
            self.preset != "cicero" or not self.l2,
            "the cicero preset fits each group alone, and so has no `l2`",
        )
        require(
            self.score != "states"
            or (self.preset in (None, "default") and self.l1 is None and self.states > 0),
            "a `score` of states has no fit, so it takes no `preset` or `l1`, and needs `states` "
            "above 0",
        )
        require(self.stride <= self.window, "`step` cannot be longer than `window`")
        if self.window > MAX_STEPS_PER_WINDOW * self.stride:
            raise LimitError(f"a window may be at most {MAX_STEPS_PER_WINDOW} steps long")


class Compare(Options, command="compare"):
    """Find what groups' links share, and what sets them apart."""

    links: Source = common.MAIN_LINKS
    genes: Source = file("GTF, GFF3 or stranded BED, for the tables on features and genes.")
    peaks: Source = common.ALL_PEAKS
    max_q: float | None = common.MAX_Q
    q_column: str = common.Q_COLUMN
    min_score: float = common.MIN_SCORE
    subsets: Mapping[str, Sequence[str]] | None = kinds.named_lists(
        "Related groups, under a name.",
        unset="the clustering's branches",
        flag="subset",
        metavar="NAME=GROUP,...",
    )
    gene_sets: Source = file(
        "GMT files, or files that list one set's genes. In Python also mappings of names to genes.",
        many=True,
        needs="genes",
    )
    genome: Source = file(
        "FASTA or 2bit, to look for `motifs` in the functional peaks.", needs="motifs"
    )
    motifs: Source = common.MOTIFS.but(needs="genome")
    gene_signal: Source = kinds.sample_files(
        "A table of genes with a column per group or measure, or single-cell RNA.",
        needs="genes",
        or_else=True,
    )
    groupby: str | None = common.GROUPBY.but(
        help="The column of groups in single-cell `gene_signal`."
    )
    obs: Source = common.OBS.but(help="A table of barcodes that holds that column.")
    peak_signal: Source = file(
        "A table of peaks with a column per group or measure; bedGraph or narrowPeak.",
        needs="genes",
    )
    upstream: int = common.UPSTREAM
    downstream: int = common.DOWNSTREAM
    min_z: float | None = number(
        "Call genes differential above this z-score, as JRIM does (2 for its 13 groups).",
        unset="by a test",
    )
    cluster_by: str = kinds.choice(
        "The correlation of the groups' scores, or the overlap of their links.",
        ("correlation", "jaccard"),
        "correlation",
    )
    top_genes: int = whole("A group's most specific genes to test in `gene_sets`.", 200, 1)
    output: Destination = common.FOLDER
    collect: bool = common.COLLECT
    threads: int | None = common.THREADS
    seed: int = common.SEED

    def check(self) -> None:
        require(self.is_given("genes") or not self.is_given("motifs"), "`motifs` needs `genes`")


class Ccans(Options, command="ccans"):
    """Find each group's modules of co-accessible peaks (CCANs), by Louvain clustering."""

    links: Source = common.MAIN_LINKS
    group: str | None = common.GROUP
    cutoff: float | None = number(
        "The least score of a link.",
        least=0,
        most=1,
        unset="per group, the one that gives the most modules",
    )
    max_q: float | None = common.MAX_Q
    q_column: str = common.Q_COLUMN
    min_peaks: int = whole("The fewest peaks of a module.", 3, 2)
    output: Destination = common.TABLE
    collect: bool = common.COLLECT
    seed: int = common.SEED


class Activity(Options, command="activity"):
    """Score each gene in each cell by its open promoter peaks and the open peaks linked to them.

    A promoter peak counts 1, and the peaks linked to it share another 1 in proportion to their
    scores. All cells get the same weights, so that groups can be compared.
    """

    cells: Source = _CELLS
    links: Source = common.LINKS.but(default=REQUIRED)
    genes: Source = common.REQUIRED_GENES
    obs: Source = common.OBS
    peaks: Source = common.COUNTED_PEAKS
    layer: str | None = common.LAYER
    group: str | None = common.GROUP.but(unset="the sum over all groups")
    max_q: float | None = common.MAX_Q.but(
        unset=f"{common.MAX_Q.unset}, and also the links whose peaks open together at least twice "
        "as often as by chance"
    )
    q_column: str = common.Q_COLUMN
    min_score: float = number(common.MIN_SCORE.help, 0.0, least=0)
    max_distance: int = whole("The longest link to use, in bases.", 250_000)
    upstream: int = common.UPSTREAM
    downstream: int = common.DOWNSTREAM
    normalise: bool = kinds.switch("Scale each cell to 10,000 open peaks.", True)
    output: Destination = kinds.destination(
        "output", "File to write: .h5ad, or a table of the non-zero scores."
    )
    threads: int | None = common.THREADS


class Export(Options, command="export"):
    """Write links, a network, elements or accessibility for another tool."""

    source: Source = kinds.sample_files(
        "Links, a network, regulons, or the result of network, elements or annotate; for bigwig, "
        "a sample sheet, or cells or fragments, which may be a file per sample.",
        REQUIRED,
        or_else=True,
        argument=True,
        metavar="SOURCE...",
    )
    format: str = kinds.choice(
        "The layout. decoupler takes regulons or a network, celloracle a network, graphml a "
        "network or links, ldsc elements or a network, igvf elements, bigwig cells or samples, and "
        "the rest links; cicero, signac and longrange hold one group.",
        dict.fromkeys([*LINK_FORMATS, *NETWORK_FORMATS, "igvf", "bigwig"]),
        REQUIRED,
        positional=True,
    )
    output: Any = kinds.destination(
        "output", "File to write; for ldsc and bigwig, a folder.", REQUIRED, positional=True
    )
    sample: str | None = kinds.text("Whose regulons or network, where there are several.")
    group: str | None = common.GROUP.but(help="Write only this group.")
    max_q: float | None = common.MAX_Q
    q_column: str = common.Q_COLUMN
    min_score: float | None = common.MIN_SCORE.but(default=None)
    peaks: Source = common.ALL_PEAKS.but(
        help="For links: the cells' matrix or a BED file. Its coordinates and contigs' names "
        "are written, and h5ad keeps all its peaks in order.",
        unset="",
    )
    track_line: bool = kinds.switch("For interact: start with the line of a custom track.", False)
    genes: Source = common.GENES.but(help="For igvf: the genes.", unset="those in the record")
    header: Mapping[str, str | Sequence[str]] | None = kinds.named_lists(
        "For igvf: a line of the header, such as SampleTermID=CL:0000623.", metavar="KEY=VALUE"
    )
    groupby: str | None = common.GROUPBY.but(help="For bigwig: the cells' column of groups.")
    obs: Source = common.OBS
    layer: str | None = common.LAYER
    sizes: Source = file(
        "For bigwig: contig lengths, in a chrom.sizes, .fai or FASTA file.",
        unset="a BAM's, or else as far as the signal reaches",
    )
    collect: bool = common.COLLECT

    @property
    def writes_folder(self) -> bool:
        return self.format in ("ldsc", "bigwig")

    def check(self) -> None:
        own = {"igvf": "genes header", "bigwig": "groupby obs layer sizes"}
        for format, names in own.items():
            for name in filter(self.is_given, names.split()):
                require(self.format == format, f"`{name}` goes with the format {format}")
        is_one = self.format == "bigwig" or not isinstance(self.source, dict)
        require(is_one, f"the format {self.format} takes one `source`")
        require(self.peaks is None or self.format in LINK_FORMATS, "`peaks` goes with links")
        foreign = {"igvf": "max_q", "bigwig": "max_q min_score sample"}.get(self.format, "")
        for name in foreign.split():
            require(not self.is_given(name), f"`{name}` does not go with the format {self.format}")
        require(
            not self.track_line or self.format == "interact",
            "`track_line` goes with the format interact",
        )
