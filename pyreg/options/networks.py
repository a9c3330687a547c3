"""The commands that make and read TF-element-gene networks."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

from pyreg.core.errors import LimitError, require
from pyreg.core.thresholds import CONFIDENT_Q, LIKELY, MAX_COORDINATE
from pyreg.options import common, kinds
from pyreg.options.kinds import REQUIRED, Destination, Options, Source, file, number, whole

NETWORK = kinds.main_file("A network: pyreg's, PECA's or hReg-CNCC's.")

MAX_REPLICATES = 1000

_SHEET = "sample, peaks and expression, and optionally reads, group, columns and scale"
_PRIORS = file("Results of priors, or folders or files of PECA's priors.", many=True)
_REACH = whole(
    "How far from a gene's start an element may lie, in bases.", 1_000_000, 1, MAX_COORDINATE
)
_COMPETITION = kinds.switch("Whether the open promoters around an element compete for it.", True)
_PEAK_GENE_TESTS = kinds.switch(
    "Whether paired cells give evidence on element-gene pairs, as link-genes tests them.", True
)


class Scan(Options, command="scan"):
    """List every motif hit, on both strands, in sequences or in regions of a genome."""

    motifs: Source = common.MOTIFS.but(default=REQUIRED, positional=True)
    sequences: Source = file(
        "A FASTA file. In Python also a mapping of names to sequences, or a list (named from 0).",
        positional=True,
    )
    genome: Source = file(
        "FASTA or 2bit, given with `regions` in place of `sequences`.", needs="regions"
    )
    regions: Source = file(
        "BED, narrowPeak, peaks' names, or a result of compare, link-genes, elements, network or "
        "contrast. Regions keep their names if all differ, and are otherwise named like "
        "chr1_100_200.",
        needs="genome",
    )
    gene: list[str] | None = kinds.names(
        "Scan only the regions that are linked to these genes.", needs="regions", metavar="A,B"
    )
    group: list[str] | None = kinds.names(
        "Scan only the regions of these groups or samples.", needs="regions", metavar="A,B"
    )
    max_q: float | None = common.MAX_Q.but(
        help="Scan only the regions whose q is at most this; 1 takes all.",
        unset=f"{CONFIDENT_Q} for link-genes and contrast, which list all that they tested",
        needs="regions",
    )
    min_probability: float | None = number(
        "Scan only the elements with at least this probability for a gene.",
        least=0,
        most=1,
        unset=f"{LIKELY} with `gene`, else all",
        needs="regions",
    )
    p_value: float = common.P_VALUE
    output: Destination = common.TABLE
    collect: bool = common.COLLECT
    threads: int | None = common.THREADS

    def check(self) -> None:
        usage = "give either `sequences`, or `genome` and `regions`"
        require((self.sequences is None) != (self.genome is None), usage)


class Priors(Options, command="priors"):
    """Learn TF-gene correlations, element-gene evidence and medians from a panel of samples."""

    samples: Source = file(
        f"A sheet of five or more samples: {_SHEET}. The more they differ, the better.",
        REQUIRED,
        positional=True,
    )
    genes: Source = common.REQUIRED_GENES.but(positional=True)
    expression_scale: str | None = common.EXPRESSION_SCALE
    reach: int = _REACH
    output: Destination = common.FOLDER
    threads: int | None = common.THREADS
    scheduler: Any = common.SCHEDULER


class Elements(Options, command="elements"):
    """Find how likely each open peak is to regulate each nearby gene."""

    peaks: Source = file(
        "Peaks: BED, narrowPeak or bedGraph. With `cells`, those to count a fragments file in.",
        positional=True,
    )
    genes: Source = common.GENES.but(positional=True, help="Needed. " + common.GENES.help)
    reads: Source = file(
        "BAM, CRAM, fragments, bigWig or bedGraph, for openness.", unset="the peaks' signal"
    )
    cells: Source = kinds.sample_files(
        "Single-cell ATAC or multiome, or a file per sample, summed by group."
    )
    groupby: str | None = common.GROUPBY.but(needs="cells")
    obs: Source = common.OBS.but(needs="cells")
    layer: str | None = common.LAYER.but(needs="cells")
    min_cells: int = whole("The fewest cells that make a group.", 20, 1)
    rna: Source = common.RNA
    rna_layer: str | None = common.RNA_LAYER
    peak_gene_tests: bool = _PEAK_GENE_TESTS
    expression: Source = file("Bulk RNA, with a column per group. Silent genes get no enhancers.")
    expression_scale: str | None = common.EXPRESSION_SCALE
    columns: Mapping[str, Sequence[str]] | None = common.GROUP_COLUMNS.but(
        help="The bulk columns whose mean stands for a group. Without `groupby` the group is 'all'."
    )
    priors: Source = _PRIORS
    links: Source = file("Co-accessibility links, as further evidence.")
    group: str | None = kinds.text("Whose links to use.", unset="each group's own", needs="links")
    reach: int = _REACH
    competition: bool = _COMPETITION.but(
        help="Whether the open promoters around an element compete for it in `weight`."
    )
    min_probability: float = number("Write only the pairs that reach this.", 0.0, least=0, most=1)
    output: Destination = common.TABLE
    collect: bool = common.COLLECT
    threads: int | None = common.THREADS

    def check(self) -> None:
        require(self.is_given("peaks") or self.is_given("cells"), "give `peaks` or `cells`")
        require(self.is_given("genes"), "`genes` is needed")
        require(self.reads is None or self.cells is None, "give `reads` or `cells`, not both")
        require(self.rna is None or self.expression is None, "give `rna` or `expression`, not both")


class Network(Options, command="network"):
    """Infer which TFs regulate which genes, through which elements, in each sample.

    Samples that the output folder holds from earlier runs are kept.
    """

    samples: Source = file(f"A sheet of bulk samples: {_SHEET}.", positional=True)
    genome: Source = common.GENOME.but(default=REQUIRED)
    genes: Source = common.REQUIRED_GENES
    motifs: Source = common.MOTIFS.but(default=REQUIRED)
    motif_tfs: Source = common.MOTIF_TFS
    priors: Source = _PRIORS.but(unset="for single cells, learned from the groups")
    links: Source = file("Co-accessibility links; each sample uses those of its group.")
    group: str | None = kinds.text("Use this group's links for all samples.", needs="links")
    cells: Source = kinds.sample_files(
        "Single-cell ATAC or multiome, or a file per sample, in place of `samples`."
    )
    groupby: str | None = common.GROUPBY.but(needs="cells")
    donor: str | None = kinds.text(
        "The cells' column of donors: a sample per group and donor.",
        needs="cells",
        metavar="COLUMN",
    )
    obs: Source = common.OBS.but(needs="cells")
    peaks: Source = common.COUNTED_PEAKS.but(needs="cells")
    layer: str | None = common.LAYER.but(needs="cells")
    rna: Source = common.RNA
    rna_layer: str | None = common.RNA_LAYER
    peak_gene_tests: bool = _PEAK_GENE_TESTS
    expression: Source = common.GROUP_EXPRESSION
    expression_scale: str | None = common.EXPRESSION_SCALE
    columns: Mapping[str, Sequence[str]] | None = common.GROUP_COLUMNS.but(
        help="The bulk columns whose mean stands for a group."
    )
    min_cells: int = whole("The fewest cells that make a sample.", 20, 1)
    preset: str | None = kinds.choice(
        "PECA2 as published: motif hits, no probabilities and no regulons.", ["peca2"]
    )
    top: float | None = kinds.share(
        "The share of non-zero scores to keep as edges.",
        unset="edges are chosen by their probability; 0.1 with the preset",
    )
    controls: Source = file("TF-gene pairs known not to regulate; edges must beat 99% of them.")
    binding: str | None = kinds.choice(
        "Score edges by motif hits: against the background, as PECA does, or the paper's sum.",
        ("log", "sum"),
        unset="by the probability of binding; sum with the preset",
    )
    p_value: float | None = common.P_VALUE.but(
        help="Count only sites that are hits. " + common.P_VALUE.help,
        default=None,
        unset=f"no threshold; {common.MOTIF_P_VALUE:g} with `preset` or `binding`",
    )
    reach: int = _REACH
    competition: bool = _COMPETITION
    output: Destination = common.FOLDER
    threads: int | None = common.THREADS
    seed: int = common.SEED
    scheduler: Any = common.SCHEDULER
    collect: bool = common.COLLECT.but(
        help="Whether to return `networks` and `elements`. If false they only go to `output`, a "
        "sample at a time."
    )

    def check(self) -> None:
        self.require_one("samples", "cells")
        require(self.rna is None or self.expression is None, "give `rna` or `expression`, not both")


class Consensus(Options, command="consensus"):
    """Combine replicate networks into one.

    Scores may be on any scale: the parameters apply as if the median score were 700.
    """

    networks: Sequence[Source] = kinds.main_file(
        "The replicates. In Python also what network returned for one group.",
        many=True,
        role="network",
        metavar="NETWORK...",
    )
    weights: Sequence[float] | None = kinds.numbers_of(
        number("Each replicate's say.", above=0), unset="equal", metavar="W1,W2,..."
    )
    min_support: int | None = whole(
        "The replicates that must have an edge.",
        least=1,
        unset="more than half of the weight, and never one of several",
    )
    preset: str | None = kinds.choice(
        "As published: scores are not rescaled, and an edge needs no support.", ["hreg-cncc"]
    )
    update: str = kinds.choice(
        "The published script's update, or the one in the paper's text.",
        ("rescale", "clip"),
        "rescale",
    )
    alpha: float = number("Weighs the replicates' elements against their scores.", 3700.0, above=0)
    beta: float = number("Ties an edge's score to its elements' length.", 0.05, least=0)
    theta: float = number("The mean score that an edge must pass.", 200.0, least=0)
    continuity: float = number("Smooths along the genome.", 0.1, least=0, below=0.5)
    cutoff: float = number("The bases above this form the elements.", 0.3, above=0, below=1)
    threads: int | None = common.THREADS
    output: Destination = common.TABLE

    def check(self) -> None:
        given: Source = self.networks
        if hasattr(type(given), "replicates"):  # the result of network
            given = given.replicates()
        given = given.values() if isinstance(given, Mapping) else given
        is_single = isinstance(given, str | os.PathLike) or hasattr(given, "columns")
        require(not is_single, "give the replicate networks as a list")
        vars(self)["networks"] = list(given)  # it may be a glob's iterator
        count = len(self.networks)
        require(count > 0, "at least one network is needed")
        if count > MAX_REPLICATES:
            raise LimitError(f"{count:,} replicates are past the limit of {MAX_REPLICATES:,}")
        weights = count if self.weights is None else len(self.weights)
        require(weights == count, f"there are {count} networks but {weights} weights")
        require(sum(self.weights or ()) < math.inf, "`weights` are too large to add up")
        require(
            (self.min_support or 0) <= count,
            f"`min_support` is {self.min_support}, but there are only {count} networks",
        )


class Architecture(Options, command="architecture"):
    """Find a network's TF modules, and its upstream, core and downstream TFs.

    A TF is upstream by its weight u as a regulator of TFs, downstream by its weight v as their
    target, and core by both.
    """

    network: Source = NETWORK
    tfs: Source = file("A list of further genes that are TFs, though they have no targets.")
    modules: int | None = whole(
        "The number of TF modules.", least=1, unset="1 to 25, by the patterns of targets"
    )
    min_u: float | None = kinds.share(
        "The least u of upstream and core TFs.", unset="1 / sqrt(TFs)"
    )
    min_v: float | None = kinds.share(
        "The least v of core and downstream TFs.", unset="1 / sqrt(TFs that are targets)"
    )
    gene_sets: Source = file("A GMT file to test each module's TFs in, against all TFs.")
    permutations: int = whole("The most permutations behind p.", 1000, 1, limit=1_000_000)
    seed: int = common.SEED
    output: Destination = common.FOLDER


_REFERENCES = ("known", "chip", "crispr", "targets", "other")


class Evaluate(Options, command="evaluate"):
    """Measure a network against each reference that is given."""

    network: Source = NETWORK.but(default=None, unset="the replicates' consensus")
    replicates: Sequence[Source] = file(
        "Replicate networks to measure too, and for `known` their union and intersection.",
        (),
        many=True,
        flag="replicate",
        role="replicate",
    )
    known: Source = file("Known TF-gene pairs, for precision, recall and F1 among their genes.")
    chip: Source = file("ChIP peaks, as BED with the factor for a name, for precision per TF.")
    peaks: Source = file("All peaks, for the ChIP base rate.", unset="the network's elements")
    crispr: Source = file("CRISPR tests (chrom, start, end, gene, regulated).")
    elements: Source = file("A table of elements, to judge by the CRISPR tests.", needs="crispr")
    targets: Source = file("Genes expected among the targets, for their fold enrichment.")
    regions: Source = file("With `targets`: count only the targets of these regions.")
    background: Source = file("All genes that could be targets.", unset="the network's targets")
    other: Source = file("A second network, for what the two share.")
    tune: bool = kinds.switch(
        "Rank consensus parameters on the replicates by F1 on `known`.", False
    )
    threads: int | None = common.THREADS
    output: Destination = common.FOLDER

    def references(self) -> list[str]:
        return list(filter(self.is_given, _REFERENCES))

    def check(self) -> None:
        given, asked = self.is_given, self.references()
        require(asked, "give something to check against: `" + "`, `".join(_REFERENCES) + "`")
        only_elements = given("elements") and asked == ["crispr"]
        require(given("network") or given("replicates") or only_elements, "give a network")
        can_tune = given("replicates") and given("known")
        require(can_tune or not self.tune, "`tune` needs `replicates` and `known`")
        require(
            not given("targets") or given("regions") or given("background"),
            "`targets` needs `regions` or `background`, or the fold is always 1",
        )
