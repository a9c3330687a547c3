"""How many motif effects a random SNP gets: `python bench/variant_effects.py DATA`."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import pyreg
from pyreg.io.reference.genome import open_genome
from pyreg.model.intervals import Intervals


def erythroid_effects(data: Path, variants: Any, library: str) -> pd.DataFrame:
    """In the peaks of Ery on chr20, for the TFs that it expresses."""
    network = pd.DataFrame({"TF": "GATA1", "Score": 1.0, "REs": _peaks(data).spelled()})
    motifs: dict[str, Any] = {"motifs": library}
    if library == "peca":
        motifs["motifs"] = data / "motifs/peca.motifs"
        motifs["motif_tfs"] = data / "motifs/motif_tf_human.tsv"
    effects = pyreg.explain(
        network.assign(TG=network["REs"]),
        variants=variants,
        genome=data / "hg19/chr20.fa.gz",
        expression=data / "blood/rna_counts.tsv.gz",
        sample="Ery",
        **motifs,
    ).effects
    assert effects is not None
    return effects


def random_snps(data: Path, count: int) -> pd.DataFrame:
    """One in each of `count` peaks."""
    random, peaks = np.random.default_rng(0), _peaks(data)
    peaks = peaks[random.choice(len(peaks), count, replace=False)]
    at = random.integers(peaks.start, peaks.end)
    ref = open_genome(data / "hg19/chr20.fa.gz").sequences(Intervals.at(peaks.chrom, at, at + 1))
    alt = [random.choice(sorted(set("ACGT") - {base})) for base in ref]
    return pd.DataFrame({"chrom": "chr20", "pos": at + 1, "ref": ref, "alt": alt})


def _peaks(data: Path) -> Intervals:
    table = pd.read_csv(data / "blood/peaks/Ery.narrowPeak.gz", sep="\t", header=None)
    table = table.drop_duplicates([0, 1, 2])
    return Intervals.at(table[0], table[1], table[2])


if __name__ == "__main__":
    snps = random_snps(folder := Path(sys.argv[1]), 1000)
    for name in ("jaspar", "peca"):
        found = erythroid_effects(folder, snps, name)
        size = found["probability_change"].abs()
        counts = {"rows": len(found), "hits": found["effect"].isin(["created", "destroyed"]).sum()}
        counts |= {f"from {least}": (size >= least).sum() for least in (0.01, 0.05, 0.1, 0.2)}
        print(name, {what: round(float(count / len(snps)), 2) for what, count in counts.items()})
