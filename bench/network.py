"""Time and memory of `pyreg network` at a study's size, and at a tenth of it."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pysam
from common import DATA, PYREG, print_table, run_measured

PEAKS_PER_CONTIG, GENES_PER_CONTIG = 3_000, 400
MOTIFS, MOTIF_TFS = DATA / "motifs/peca.motifs", DATA / "motifs/motif_tf_human.tsv"


def write_genome(folder: Path, contigs: int) -> list[str]:
    """Copies of chr20; their names."""
    bases = pysam.FastaFile(DATA / "hg19/chr20.fa.gz").fetch("chr20")
    names = [f"chr{number + 1}" for number in range(contigs)]
    (folder / "genome.fa").write_text(f">chr1\n{bases}\n")
    # The index points every contig at the one sequence, which saves writing 3 GB.
    index = (f"{name}\t{len(bases)}\t6\t{len(bases)}\t{len(bases) + 1}\n" for name in names)
    (folder / "genome.fa.fai").write_text("".join(index))
    return names


def write_study(folder: Path, contigs: int) -> pd.DataFrame:
    """Each copy of chr20 has its own draw of real peaks (cut to 500 bp) and genes."""
    rng, names = np.random.default_rng(0), write_genome(folder, contigs)

    def copies(table: pd.DataFrame, count: int) -> pd.DataFrame:
        return pd.concat(table.sample(count, random_state=rng).assign(chrom=n) for n in names)

    calls = pd.read_csv(DATA / "blood/peaks/MPP.narrowPeak.gz", sep="\t", header=None)
    start = calls[1] + calls[9] - 250
    calls = pd.DataFrame({"chrom": "", "start": start, "end": start + 500, "signal": calls[6]})
    peaks = copies(calls.drop_duplicates("start"), PEAKS_PER_CONTIG)
    peaks.to_csv(folder / "peaks.tsv", sep="\t", index=False)
    genes = pd.read_csv(DATA / "hg19/genes.bed.gz", sep="\t").rename(columns={"#chr": "chrom"})
    genes = copies(genes.query("chrom == 'chr20'"), GENES_PER_CONTIG)
    genes["name"] += "_" + genes["chrom"]
    genes.iloc[:, :6].to_csv(folder / "genes.bed", sep="\t", index=False)
    # With every gene and TF expressed, the network is as large as it can be.
    expressed = [*genes["name"], *pd.read_csv(MOTIF_TFS, sep="\t", header=None)[1].unique()]
    levels = pd.Series(rng.lognormal(3, 2, len(expressed)), expressed)
    levels.to_csv(folder / "rna.tsv", sep="\t", header=False)
    (folder / "samples.tsv").write_text("sample\tpeaks\texpression\ns\tpeaks.tsv\trna.tsv\n")
    return peaks


def measure(folder: Path, motifs: Path, threads: int) -> list[object]:
    inputs = {"samples": "samples.tsv", "genome": "genome.fa", "genes": "genes.bed"}
    options = [part for name, file in inputs.items() for part in (f"--{name}", folder / file)]
    options += ["--motifs", motifs, "--motif-tfs", MOTIF_TFS, "--threads", threads]
    seconds, memory = run_measured([*PYREG, "-q", "network", *options, "-o", folder / "out"])
    edges = pd.read_csv(folder / "out/networks.tsv", sep="\t")["edges"][0]
    return [threads, f"{edges:,}", seconds, memory]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--contigs", type=int, default=50, help="3,000 peaks and 400 genes each")
    full = parser.parse_args().contigs
    rows = []
    for contigs in (max(full // 10, 1), full):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            peaks = write_study(folder, contigs)
            size = [f"{len(peaks):,}", f"{contigs * GENES_PER_CONTIG:,}"]
            rows.append([*size, "1,466", *measure(folder, MOTIFS, 1)])
            if contigs == full:
                rows.append([*size, "1,466", *measure(folder, MOTIFS, 2)])
                tenth = MOTIFS.read_text().split(">")[1::10]
                (folder / "tenth.motifs").write_text(">" + ">".join(tenth))
                rows.append([*size, len(tenth), *measure(folder, folder / "tenth.motifs", 1)])
    header = ["peaks", "genes", "motifs", "threads", "edges", "seconds", "GB"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
