"""A made-up genome with planted motif sites, and variants that break some of them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyreg.simulate.regulation import Landscape

MOTIF_LENGTH = 12
COPIES_PER_SITE = 2

_LETTERS = np.array(list("ACGT"))
_SLOT = 16
# How much likelier a causal variant is in a site of the trait's own TFs than in another.
_TRAIT_ODDS = 30
_TRAITS = ("trait_one", "trait_two")


@dataclass(frozen=True)
class SimulatedGenome:
    """`bases` holds 0-3 for A, C, G, T by contig; `sites` has `peak TF chrom start`."""

    bases: dict[str, NDArray[np.uint8]]
    motifs: dict[str, NDArray[np.int64]]  # counts, positions x letters
    sites: pd.DataFrame

    def fasta(self) -> bytes:
        parts = []
        for contig, bases in self.bases.items():
            lines = np.frombuffer(b"ACGT", np.uint8)[bases].reshape(-1, 100)
            text = np.pad(lines, ((0, 0), (0, 1)), constant_values=ord("\n")).tobytes()
            parts += [f">{contig}\n".encode(), text]
        return b"".join(parts)

    def jaspar(self) -> str:
        lines = []
        for number, (tf, counts) in enumerate(self.motifs.items(), 1):
            lines.append(f">SIM{number:04}.1 {tf}\n")
            for letter, row in zip(_LETTERS, counts.T, strict=True):
                lines.append(f"{letter} [ {' '.join(map(str, row))} ]\n")
        return "".join(lines)


def random_sequence(landscape: Landscape, seed: int) -> SimulatedGenome:
    rng = np.random.default_rng([seed, 11])
    peaks = landscape.peaks
    sizes = (peaks.groupby("chrom")["end"].max() // 100 + 200) * 100
    bases = {contig: rng.integers(4, size=size, dtype=np.uint8) for contig, size in sizes.items()}
    motifs = {tf: _random_motif(rng) for tf in landscape.tfs["TF"]}
    sites = landscape.sites.loc[landscape.sites.index.repeat(COPIES_PER_SITE)]
    sites = sites.reset_index(drop=True)
    sites["chrom"] = peaks["chrom"].to_numpy()[sites["peak"]]
    by_peak = sites.groupby("peak")["TF"]
    slot = by_peak.cumcount() - by_peak.transform("size") // 2  # around the summit
    sites["start"] = peaks["start"].to_numpy()[sites["peak"]] + 250 + _SLOT * slot
    for tf, contig, start in sites[["TF", "chrom", "start"]].to_numpy():
        bases[contig][start : start + MOTIF_LENGTH] = motifs[tf].argmax(axis=1)
    return SimulatedGenome(bases, motifs, sites)


def random_variants(
    sequence: SimulatedGenome, tfs: pd.Series, causal: int, neutral: int, seed: int
) -> pd.DataFrame:
    """`rsid chrom pos ref alt p trait`, and for causal variants the site's `peak` and `TF`.

    Most causal variants lie in sites of the `tfs`. Each has two significant neighbours that are
    only inherited with it.
    """
    rng = np.random.default_rng([seed, 12])
    sites = sequence.sites.drop_duplicates("peak")
    odds = np.where(sites["TF"].isin(tfs), _TRAIT_ODDS, 1)
    sites = sites.iloc[rng.choice(len(sites), causal, replace=False, p=odds / odds.sum())]
    column = np.array([sequence.motifs[tf].max(axis=1).argmax() for tf in sites["TF"]])
    breaking = sites.assign(
        pos=sites["start"] + column + 1,
        p=10 ** -rng.uniform(10, 30, len(sites)),
        trait=_TRAITS[0],
    )
    linked = breaking.loc[breaking.index.repeat(2), ["chrom", "pos", "p", "trait"]]
    linked["pos"] += rng.integers(500, 5_000, len(linked)) * rng.choice([-1, 1], len(linked))
    linked["p"] **= rng.uniform(0.6, 0.95, len(linked))
    contigs = rng.choice(list(sequence.bases), neutral)
    positions = rng.integers(1, [len(sequence.bases[contig]) for contig in contigs])
    scattered = pd.DataFrame({"chrom": contigs, "pos": positions, "p": 1 - rng.random(neutral)})
    scattered["trait"] = rng.choice(_TRAITS, neutral)
    variants = pd.concat([breaking, linked, scattered]).drop_duplicates(["chrom", "pos"])
    variants = variants.sort_values(["chrom", "pos"], ignore_index=True)
    base = np.array(
        [sequence.bases[c][pos - 1] for c, pos in variants[["chrom", "pos"]].to_numpy()]
    )
    return variants.assign(
        rsid=[f"sim{number + 1}" for number in variants.index],
        ref=_LETTERS[base],
        alt=_LETTERS[(base + rng.integers(1, 4, len(base))) % 4],
    )[["rsid", "chrom", "pos", "ref", "alt", "p", "trait", "peak", "TF"]]


def _random_motif(rng: np.random.Generator) -> NDArray[np.int64]:
    """Counts of 1,000 sites, strictest in the middle."""
    strictness = 0.99 - 0.4 * np.linspace(-1, 1, MOTIF_LENGTH) ** 2
    counts = np.repeat((1000 * (1 - strictness) / 3).astype(np.int64)[:, None], 4, axis=1)
    counts[np.arange(MOTIF_LENGTH), rng.integers(4, size=MOTIF_LENGTH)] += 1000 - counts.sum(axis=1)
    return counts
