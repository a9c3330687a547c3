"""A small made-up study on disk, single-cell and bulk, with the truth behind it."""

from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase

import numpy as np
import pandas as pd
import pysam
from anndata import AnnData
from scipy import sparse

from pyreg.core.errors import require
from pyreg.core.record import PathLike
from pyreg.model.intervals import Intervals
from pyreg.simulate.cells import Hub, simulate_cells
from pyreg.simulate.regulation import Landscape, random_landscape
from pyreg.simulate.sequence import random_sequence, random_variants

_RNA_PER_CELL = 1_000
_BULK_READS = 2_000_000
_HUB_STRENGTH = 1.0
_RESPONSE_FOLD = 2
CONDITIONS = ("control", "treated")


@dataclass(frozen=True)
class Truth:
    """What was planted; also written as `truth/NAME.tsv`."""

    links: pd.DataFrame  # peak1 peak2 group
    elements: pd.DataFrame  # group chrom start end gene: the enhancers that are open in each group
    edges: pd.DataFrame  # group TF TG RE
    tfs: pd.DataFrame  # TF tier group; a tier is upstream, core, downstream (of one group) or idle
    variants: pd.DataFrame  # rsid TF TG RE: those that break a planted site
    response: pd.DataFrame  # group TF chrom start end: the peaks that a treatment opens
    drivers: pd.DataFrame  # peak gene: a gene's promoter and enhancers
    trait: pd.DataFrame  # group: where most of the variants act


@dataclass(frozen=True)
class SimulatedStudy:
    """The files. Cells have `celltype` and `donor`; the sheet has a sample for each pair."""

    genome: Path
    genes: Path
    motifs: Path
    atac: Path
    rna: Path
    samples: Path
    variants: Path
    gene_sets: Path
    truth: Truth


def simulate_study(
    folder: PathLike,
    *,
    groups: int = 5,
    donors: int = 3,
    cells: int = 900,
    genes: int = 200,
    drive: float = 0,
    treated: bool = False,
    bound_bystanders: bool = False,
    seed: int = 0,
) -> SimulatedStudy:
    """Write a study into `folder`, replacing files of the same names.

    Each of the `groups` has `cells`, divided among the `donors`. The `genes` include the TFs, and
    there are ten peaks for each. In a cell, each open promoter or enhancer adds `drive` to the log
    of its gene's expression. If `treated`, half of each donor's cells have the `condition` treated,
    which opens the first TF's peaks further. The variants act mostly in the first group.
    With `bound_bystanders`, TFs also bind the peaks that regulate nothing.
    """
    require(1 <= groups <= len(ascii_uppercase), "a study has 1 to 26 groups")
    require(1 <= donors <= cells, "a study needs a donor, and a cell for each")
    names = [f"type{c}" for c in ascii_uppercase[:groups]]
    landscape = random_landscape(names, genes, bound_bystanders, seed)
    root = Path(folder)
    for part in ("bulk", "truth"):
        (root / part).mkdir(parents=True, exist_ok=True)
    sequence = random_sequence(landscape, seed)
    own_tfs = landscape.tfs["TF"][landscape.tfs["group"] == landscape.groups[0]]
    variants = random_variants(sequence, own_tfs, causal=genes // 8, neutral=genes * 20, seed=seed)
    rng = np.random.default_rng([seed, 13])
    expression = landscape.expression[:, None] * rng.lognormal(0, 0.2, (groups, donors, genes))
    expression /= expression.sum(axis=2, keepdims=True)
    atac, links = _atac(landscape, cells, donors, seed)
    response = landscape.where_open(landscape.drivers()).merge(landscape.sites, on="peak")
    response = response[treated & (response["TF"] == landscape.tfs["TF"][0])]
    if treated:
        _treat(atac, landscape, response, seed)

    study = SimulatedStudy(
        genome=root / "genome.fa",
        genes=root / "genes.gtf",
        motifs=root / "motifs.jaspar",
        atac=root / "atac.h5ad",
        rna=root / "rna.h5ad",
        samples=root / "samples.tsv",
        variants=root / "variants.tsv",
        gene_sets=root / "gene_sets.gmt",
        truth=_truth(landscape, links, variants, response),
    )
    study.genome.write_bytes(sequence.fasta())
    pysam.faidx(str(study.genome.absolute()))
    study.genes.write_text(_gtf(landscape.genes))
    study.motifs.write_text(sequence.jaspar())
    atac.write_h5ad(study.atac, compression="lzf")
    _rna(atac, landscape, expression, drive, rng).write_h5ad(study.rna, compression="lzf")
    _write(_bulk(root, landscape, expression, rng), study.samples)
    _write(variants.drop(columns=["peak", "TF"]), study.variants)
    study.gene_sets.write_text(_gene_sets(study.truth, landscape, rng))
    for name, table in vars(study.truth).items():
        _write(table, root / "truth" / f"{name}.tsv")
    return study


def _atac(landscape: Landscape, cells: int, donors: int, seed: int) -> tuple[AnnData, pd.DataFrame]:
    promoter, active = landscape.genes["promoter"], landscape.where_open(landscape.enhancers)
    hubs = [
        Hub([promoter[gene], *own], [group], _HUB_STRENGTH)
        for (group, gene), own in active.groupby(["group", "gene"])["peak"]
    ]
    drawn = simulate_cells(
        dict.fromkeys(landscape.groups, cells),
        landscape.peaks,
        hubs,
        accessibility=landscape.accessibility,
        batches=donors,
        seed=seed,
    )
    labels = drawn.cells.obs
    donor = labels["batch"].cat.rename_categories(_donors(donors))
    drawn.cells.obs = pd.DataFrame({"celltype": labels["group"], "donor": donor})
    return drawn.cells, drawn.truth


def _treat(atac: AnnData, landscape: Landscape, response: pd.DataFrame, seed: int) -> None:
    rng = np.random.default_rng([seed, 14])
    is_treated, depth = rng.integers(2, size=len(atac)), np.asarray(atac.X.sum(axis=1))
    atac.obs["condition"] = pd.Categorical.from_codes(is_treated, CONDITIONS)
    place = pd.Index(landscape.groups).get_indexer(response["group"]), response["peak"]
    gain = np.zeros_like(landscape.accessibility)
    gain[place] = (_RESPONSE_FOLD - 1) * landscape.accessibility[place]
    rates = gain[atac.obs["celltype"].cat.codes] * is_treated[:, None] * depth / depth.mean()
    atac.X = atac.X + sparse.csr_matrix(rng.poisson(rates), dtype=atac.X.dtype)


def _rna(
    atac: AnnData, landscape: Landscape, means: np.ndarray, drive: float, rng: np.random.Generator
) -> AnnData:
    obs, drivers = atac.obs, landscape.drivers()
    is_open = pd.DataFrame((atac.X[:, drivers["peak"]] > 0).T.toarray())
    opened = is_open.groupby(drivers["gene"]).sum().to_numpy().T
    shares = means[obs["celltype"].cat.codes, obs["donor"].cat.codes]
    shares = shares * np.exp(drive * (opened - opened.mean(axis=0)))
    counts = rng.poisson(shares * _RNA_PER_CELL * rng.lognormal(0, 0.4, (len(obs), 1)))
    var = landscape.genes.set_index("gene")[["gene_id"]].rename_axis(None)
    return AnnData(sparse.csr_matrix(counts.astype(np.int32)), obs=obs.copy(), var=var)


def _bulk(
    root: Path, landscape: Landscape, expression: np.ndarray, rng: np.random.Generator
) -> pd.DataFrame:
    """Writes each sample's peaks and one table of counts, and returns the sheet."""
    counts, sheet = landscape.genes[["gene"]].copy(), []
    for number, group in enumerate(landscape.groups):
        for donor, shares in zip(_donors(expression.shape[1]), expression[number], strict=True):
            sample = f"{group}_{donor}"
            counts[sample] = rng.poisson(shares * _BULK_READS)
            signal = 30 * landscape.accessibility[number]
            signal *= rng.lognormal(0, 0.4, len(signal))
            calls = landscape.peaks.assign(
                name=".", score=0, strand=".", signal=signal.round(2), p=-1, q=-1, summit=250
            )
            _write(calls[signal > 3], root / "bulk" / f"{sample}.narrowPeak", header=False)
            sheet.append((sample, group, f"bulk/{sample}.narrowPeak", "bulk/counts.tsv"))
    _write(counts, root / "bulk" / "counts.tsv")
    return pd.DataFrame(sheet, columns=["sample", "group", "peaks", "expression"])


def _truth(
    landscape: Landscape, links: pd.DataFrame, variants: pd.DataFrame, response: pd.DataFrame
) -> Truth:
    peaks = Intervals.of(landscape.peaks)
    place = landscape.peaks.assign(RE=peaks.spelled(), name=peaks.names)

    def named(table: pd.DataFrame) -> pd.DataFrame:
        return table.join(place, on="peak").assign(TG=table["gene"].map(landscape.genes["gene"]))

    active = named(landscape.where_open(landscape.enhancers))
    causal = variants.dropna(subset="TF").astype({"peak": np.int64})
    drivers = named(landscape.drivers())
    causal = causal.merge(drivers, on="peak")
    edges = landscape.where_open(drivers).merge(landscape.sites, on="peak")
    return Truth(
        links=links,
        elements=active.assign(gene=active["TG"])[["group", "chrom", "start", "end", "gene"]],
        edges=edges[["group", "TF", "TG", "RE"]],
        tfs=landscape.tfs,
        variants=causal[["rsid", "TF", "TG", "RE"]],
        response=named(response)[["group", "TF", "chrom", "start", "end"]],
        drivers=drivers[["name", "TG"]].set_axis(["peak", "gene"], axis=1),
        trait=pd.DataFrame({"group": landscape.groups[:1]}),
    )


def _gtf(genes: pd.DataFrame) -> str:
    lines = []
    for gene in genes.itertuples():
        first, last = gene.start + 1, gene.end
        about = f'gene_id "{gene.gene_id}"; gene_name "{gene.gene}";'
        part = f'{about} transcript_id "{gene.gene_id}.1";'
        for kind, low, high, attributes in [
            ("gene", first, last, about),
            ("exon", first, first + 1_199, part),
            ("CDS", first + 600, first + 1_199, part),
            ("exon", last - 1_199, last, part),
            ("CDS", last - 1_199, last - 600, part),
        ]:
            fields = (gene.chrom, "pyreg", kind, low, high, ".", gene.strand, ".", attributes)
            lines.append("\t".join(map(str, fields)) + "\n")
    return "".join(lines)


def _gene_sets(truth: Truth, landscape: Landscape, rng: np.random.Generator) -> str:
    """The targets of each group's own TFs, the genes of no such TF, and random sets."""
    names = landscape.genes["gene"]
    own = truth.edges.merge(truth.tfs, on=["TF", "group"])
    sets = {f"{group}_programme": genes.unique() for group, genes in own.groupby("group")["TG"]}
    sets["housekeeping"] = names[~names.isin(own["TG"]) & ~names.isin(truth.tfs["TF"])]
    sets |= {f"random_{n + 1}": rng.choice(names, 25, replace=False) for n in range(10)}
    return "".join("\t".join([name, "simulated", *genes]) + "\n" for name, genes in sets.items())


def _donors(count: int) -> list[str]:
    return [f"donor{number + 1}" for number in range(count)]


def _write(table: pd.DataFrame, path: Path, header: bool = True) -> None:
    table.to_csv(path, sep="\t", index=False, header=header)
