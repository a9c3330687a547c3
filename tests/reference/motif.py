"""Motif scanning, one site at a time."""

import math

import numpy as np

from pyreg.io.reference.motifs import Motifs


def reverse_complement(bases):
    return "".join({"A": "T", "C": "G", "G": "C", "T": "A"}.get(b, "N") for b in reversed(bases))


def site_score(probabilities, site):
    if set(site) - set("ACGT"):
        return -math.inf
    score = 0.0
    for row, base in zip(probabilities, site, strict=True):
        score += math.log(max(row["ACGT".index(base)], 0.001) / 0.25)
    return score


def all_sites(probabilities, sequence):
    """The start, strand and score of every window."""
    width = len(probabilities)
    for start in range(len(sequence) - width + 1):
        site = sequence[start : start + width].upper()
        yield start, "+", site_score(probabilities, site)
        yield start, "-", site_score(probabilities, reverse_complement(site))


def hits(sequences, motifs):
    """Sorted (sequence, start, motif, strand, score)."""
    return sorted(
        (row, start, motif, strand, score)
        for row, sequence in enumerate(sequences)
        for motif, probabilities in enumerate(motifs.probabilities)
        for start, strand, score in all_sites(probabilities.tolist(), sequence)
        if score >= motifs.thresholds[motif]
    )


def random_bases(random, length, letters="ACGT"):
    return "".join(random.choice(list(letters), length))


def random_motifs(random, count, longest):
    """Sharp and vague motifs, with thresholds from unreachable to very lax."""
    matrices, thresholds = [], []
    for _ in range(count):
        sharpness = random.choice([0.1, 0.5, 5])
        matrix = random.dirichlet([sharpness] * 4, random.integers(1, longest + 1))
        best = np.log(matrix.max(axis=1) / 0.25).sum()
        matrices.append(matrix)
        thresholds.append(best - random.uniform(-0.1, 1.5) * best)
    return Motifs([f"m{i}" for i in range(count)], matrices, thresholds)


def word_motif(word):
    """A matrix that prefers `word`: each match scores 1.36 and each mismatch -3.22."""
    return [[0.97 if base == letter else 0.01 for base in "ACGT"] for letter in word]
