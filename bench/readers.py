"""Tracks, a 2bit genome and transcripts at the size of a human genome, against bare readers.

The first run writes 5 GB of made-up files into FOLDER.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyBigWig
from common import ROOT, best_time, print_table

from pyreg.core.record import Record
from pyreg.io.reference.genes import read_genes
from pyreg.io.reference.genome import Genome
from pyreg.io.samples.expression import read_expression_table
from pyreg.model.intervals import Intervals
from pyreg.networks.infer.openness import measure_openness

CONTIGS, LENGTH, STEPS, PEAKS, GENES = (
    [f"chr{i}" for i in range(48)],
    63_000_000,
    700_000,
    200_000,
    62_500,
)


def write_genome(folder: Path, random: np.random.Generator) -> None:
    sys.path.insert(0, str(ROOT / "tests"))
    from reference.two_bit import packed_sequence, write_two_bit

    bases = random.choice(np.frombuffer(b"ACGT", np.uint8), LENGTH)
    packed = packed_sequence(bases.tobytes().decode())
    write_two_bit(folder / "genome.2bit", dict.fromkeys(CONTIGS, packed))
    lines = np.pad(bases.reshape(-1, 60), ((0, 0), (0, 1)), constant_values=10).tobytes()
    index = []
    with (folder / "genome.fa").open("wb") as fasta:
        for name in CONTIGS:
            fasta.write(f">{name}\n".encode())
            index.append(f"{name}\t{LENGTH}\t{fasta.tell()}\t60\t61\n")
            fasta.write(lines)
    (folder / "genome.fa.fai").write_text("".join(index))


def write_tracks(folder: Path, random: np.random.Generator) -> None:
    edges = (np.cumsum(random.integers(1, 16, STEPS + 1)) * 10).tolist()
    values = (random.poisson(1.5, STEPS) / 4).tolist()
    rows = "".join(f"@\t{a}\t{b}\t{v}\n" for a, b, v in zip(edges, edges[1:], values, strict=False))
    bigwig = pyBigWig.open(str(folder / "track.bw"), "w")
    bigwig.addHeader([(name, LENGTH) for name in CONTIGS], maxZooms=0)
    with (folder / "track.bdg").open("w") as text:
        for name in CONTIGS:
            bigwig.addEntries([name] * STEPS, edges[:-1], ends=edges[1:], values=values)
            text.write(rows.replace("@", name))
    bigwig.close()


def write_transcripts(folder: Path, random: np.random.Generator) -> None:
    with (folder / "genes.gtf").open("w") as gtf, (folder / "quant.sf").open("w") as salmon:
        salmon.write("Name\tLength\tEffectiveLength\tTPM\tNumReads\n")
        for number in range(4 * GENES):
            gene, name = number // 4, f"ENST{number:011}.2"
            at = gene % 2000 * 20_000 + number % 4 * 50 + 1
            about = f'gene_id "ENSG{gene:011}.3"; transcript_id "{name}"; gene_name "G{gene}";'
            exons = [("exon", start, start + 300) for start in range(at, at + 6000, 1000)]
            for kind, start, end in [("transcript", at, at + 5300), *exons]:
                gtf.write(f"chr{gene // 2000}\tx\t{kind}\t{start}\t{end}\t.\t+\t.\t{about}\n")
            salmon.write(f"{name}\t1500\t1320.5\t{random.gamma(0.3, 20):.6f}\t50.0\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--write-only", action="store_true")
    arguments = parser.parse_args()
    folder, random, record = arguments.folder, np.random.default_rng(0), Record("bench")
    starts = random.integers(0, 55_000_000, PEAKS)
    peaks = Intervals.at(random.choice(CONTIGS, PEAKS), starts, starts + 500)
    if not (folder / "quant.sf").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for write in (write_genome, write_tracks, write_transcripts):
            write(folder, random)
    if arguments.write_only:
        return

    def bare_text(name: str) -> int:
        options = {"sep": "\t", "header": None, "chunksize": 1_000_000, "low_memory": False}
        return sum(map(len, pd.read_csv(folder / name, **options)))

    def bare_bigwig(name: str) -> int:
        bigwig = pyBigWig.open(str(folder / name))
        return sum(len(bigwig.intervals(contig)) for contig in CONTIGS)

    def sequences(name: str) -> list[str]:
        return Genome(folder / name).sequences(peaks)

    genes = read_genes(folder / "genes.gtf", record)
    sequences("genome.fa"), sequences("genome.2bit")  # both are then in the page cache
    rows = []
    for name, own, peer, bare in [
        ("track.bw", lambda path: measure_openness(path, peaks), "pyBigWig", bare_bigwig),
        ("track.bdg", lambda path: measure_openness(path, peaks), "pandas", bare_text),
        (
            "genome.2bit",
            lambda path: sequences(path.name),
            "FASTA",
            lambda _: sequences("genome.fa"),
        ),
        ("genes.gtf", lambda path: read_genes(path, record), "pandas", bare_text),
        (
            "quant.sf",
            lambda path: read_expression_table(path, record, ["TPM"], genes),
            "pandas",
            bare_text,
        ),
    ]:
        seconds = best_time(lambda: own(folder / name), 1)  # noqa: B023
        rows.append([name, seconds, peer, best_time(lambda: bare(name), 1)])  # noqa: B023
    print_table(["file", "pyreg, s", "beside", "s"], rows)


if __name__ == "__main__":
    main()
