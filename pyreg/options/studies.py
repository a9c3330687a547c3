"""The commands that work on a whole study."""

from typing import Any

from pyreg.options import common
from pyreg.options.activity import TfActivity
from pyreg.options.annotation import QUERY_KINDS, Annotate, Enrich
from pyreg.options.contrast import Contrast
from pyreg.options.kinds import REQUIRED, Option, Options, Source, destination, main_file, switch
from pyreg.options.link_genes import LinkGenes
from pyreg.options.links import Coaccess, Compare
from pyreg.options.networks import Architecture, Consensus, Network, Priors
from pyreg.options.traits import Traits


class Demo(Options, command="demo"):
    """Simulate a small study, analyse it, and say how much of the truth was found."""

    folder: Any = destination(
        "output",
        "Gets data/, results/, locus.png, and study.toml, a template for studies of your own.",
        REQUIRED,
        argument=True,
        metavar="DIR",
    )
    seed: int = common.SEED
    threads: int | None = common.THREADS


class Run(Options, command="run"):
    """Do every stage that a study's inputs allow, and report on it.

    The whole file and every input are checked first. A stage is done again only if its inputs'
    content, its parameters or its output changed.
    """

    study: Source = main_file("A TOML file; its paths are relative to it.", metavar="STUDY.toml")
    threads: int | None = common.THREADS
    scheduler: Any = common.SCHEDULER
    force: bool = switch("Redo the stages that are up to date, too.", False)


class Report(Options, command="report"):
    """Write one offline HTML page on a study, or on any results.

    Its first screen says what was found and what makes that doubtful. Figures, tables, checks and
    a look-up of genes, TFs and variants follow.
    """

    results: Source = main_file(
        "The output folder of run, or other commands' results: stored, or as they were returned.",
        many=True,
        role="result",
        metavar="RESULT...",
    )
    genes: Source = common.GENES.but(unset="those that the results were made with")
    output: Any = destination("output", "HTML file to write.", REQUIRED)
    threads: int | None = common.THREADS


def _taken(declared: type[Options], keys: str) -> dict[str, Option]:
    return {key: declared.DECLARED[key] for key in keys.split()}


def _weights_by_sample(weights: Any) -> dict[str, float]:
    weights = dict(weights)
    return dict(zip(weights, Consensus.DECLARED["weights"].convert(weights.values()), strict=True))


# The keys at the top of a study's TOML file, which go to every stage that takes them.
TOP_KEYS: dict[str, Option] = {
    "output": common.FOLDER.but(default="results"),
    **_taken(Network, "seed genome genes motifs motif_tfs samples priors cells obs peaks layer"),
    **_taken(Network, "groupby donor rna rna_layer expression expression_scale columns"),
    "condition": Contrast.DECLARED["groupby"].but(
        help="The cells' column of conditions, which are contrasted within each group."
    ),
    "panel": Priors.DECLARED["samples"],
    **_taken(Architecture, "gene_sets"),
    **{kind: Annotate.DECLARED[kind].but(many=True) for kind in QUERY_KINDS},
    **_taken(Enrich, "sizes chain p_column variant_columns"),
    **_taken(Traits, "pip_column"),
}
# What a study itself sets to join its stages.
_WIRING = (
    *("links", "network", "networks", "elements", "sample", "motif_p_value", "effects"),
    *("query_summary", "element_summary", "within", "collect", "threads", "scheduler"),
)
# Each table holds the other options of its command.
TABLE_KEYS = {
    each.COMMAND.replace("-", "_"): {
        k: v for k, v in each.DECLARED.items() if k not in (*TOP_KEYS, *_WIRING)
    }
    for each in (
        *(Coaccess, Compare, LinkGenes, TfActivity, Contrast, Traits),
        *(Network, Consensus, Architecture, Annotate, Enrich),
    )
}
TABLE_KEYS["consensus"]["weights"] = TABLE_KEYS["consensus"]["weights"].but(
    expected="a weight above 0 per sample, such as { rep1 = 0.5 }", convert=_weights_by_sample
)
