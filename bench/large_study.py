"""A study of any size on copies of chr20: real sequence, peaks and genes, and simulated signal."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA
from million import write_cells
from network import write_genome

import pyreg
from pyreg.model.intervals import Intervals

GENES_PER_CONTIG, GROUPS, REPLICATES = 400, 2, 3


@dataclass(frozen=True)
class Size:
    contigs: int
    peaks: int
    cells: int
    counts: int  # in a cell
    variants: int


def write_study(folder: Path, size: Size) -> None:
    """Multiome cells of 13 types, six bulk samples, and summary statistics."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, contigs = np.random.default_rng(1), write_genome(folder, size.contigs)

    def copies(table: pd.DataFrame, count: int) -> pd.DataFrame:
        each = (table.sample(count, random_state=rng).sort_values("start") for _ in contigs)
        return pd.concat(own.assign(chrom=name) for own, name in zip(each, contigs, strict=True))

    def write(table: pd.DataFrame, name: str, **settings: object) -> None:
        table.to_csv(folder / name, sep="\t", index=False, float_format="%.4g", **settings)

    calls = (pd.read_csv(path, sep="\t") for path in sorted((DATA / "blood/genome").iterdir()))
    real = Intervals.of(pd.concat(each.query("chrom == 'chr20'") for each in calls)).merged()
    peaks = copies(real.frame(), size.peaks // size.contigs)
    genes = pd.read_csv(DATA / "hg19/genes.bed.gz", sep="\t").rename(columns={"#chr": "chrom"})
    human = set(genes["name"])
    genes = copies(genes.query("chrom == 'chr20'").iloc[:, :6], GENES_PER_CONTIG)
    # Up to half of the genes are named after JASPAR's TFs.
    named = {name.split()[-1].upper() for name in pyreg.read_motifs("jaspar").names}
    tfs = sorted(named & human)[: len(genes) // 2]
    genes["name"] = rng.permutation([*tfs, *(f"G{k}" for k in range(len(genes) - len(tfs)))])
    write(genes, "genes.bed")
    names = list(genes["name"])
    write_cells(folder / "atac.h5ad", folder / "rna.h5ad", size.cells, peaks, names, size.counts)

    sheet, expression = [], {"gene": names}
    for group in range(GROUPS):
        signal, level = rng.lognormal(1, 1, len(peaks)), rng.lognormal(3, 2, len(genes))
        for replicate in range(REPLICATES):
            name = f"g{group}r{replicate}"
            write(peaks.assign(signal=signal * rng.lognormal(0, 0.2, len(peaks))), f"{name}.tsv")
            expression[name] = rng.poisson(10 * level)
            sheet.append((name, f"g{group}", f"{name}.tsv", "counts.tsv"))
    write(pd.DataFrame(expression), "counts.tsv")
    write(pd.DataFrame(sheet, columns=["sample", "group", "peaks", "expression"]), "samples.tsv")

    # Every contig has the same variants, of which one in a thousand is a hit.
    count = size.variants // size.contigs
    position = np.sort(rng.choice(62_000_000, count, replace=False)) + 100_000
    p = rng.random(count) * np.where(rng.random(count) < 1e-3, 1e-9, 1)
    block = "".join(f"@\t{at}\t@_{at}\t{own:.4g}\n" for at, own in zip(position, p, strict=True))
    with (folder / "gwas.tsv").open("w") as file:
        file.write("chrom\tpos\trsid\tp\n")
        file.writelines(block.replace("@", contig) for contig in contigs)
    # Fine-mapped variants in peaks, with the genome's own alleles.
    mapped = peaks.sample(max(size.variants // 1000, 200), random_state=rng)
    mapped = mapped.assign(pos=(mapped["start"] + mapped["end"]) // 2)
    bases = (folder / "genome.fa").read_text().split("\n")[1]
    mapped["ref"] = [bases[at - 1].upper() for at in mapped["pos"]]
    mapped["alt"] = mapped["ref"].map(dict(zip("ACGT", "GTAC", strict=True)))
    mapped["pip"] = rng.random(len(mapped))
    write(mapped[["chrom", "pos", "ref", "alt", "pip"]], "trait.tsv")
    (folder / "study.toml").write_text(
        'genome = "genome.fa"\ngenes = "genes.bed"\nmotifs = "jaspar"\ncells = "atac.h5ad"\n'
        'rna = "rna.h5ad"\ngroupby = "celltype"\nvariants = "trait.tsv"\n'
    )
