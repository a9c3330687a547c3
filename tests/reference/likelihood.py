"""The likelihood kernel's twin: one site at a time."""

import numpy as np

from pyreg.model.dna import reverse_complement


def weighted_ratios(ratios, sequence, weights):
    """Bases by strands: the ratio of the site that stands at each, times the base's weight."""
    found = np.zeros((len(sequence), 2))
    for minus, strand in enumerate([sequence.upper(), reverse_complement(sequence.upper())]):
        for start in range(len(strand) - len(ratios) + 1):
            site = strand[start : start + len(ratios)]
            if set(site) <= set("ACGT"):
                base = start + len(ratios) // 2
                base = len(strand) - 1 - base if minus else base
                ratio = np.prod([ratios[i]["ACGT".index(letter)] for i, letter in enumerate(site)])
                found[base, minus] = ratio * weights[base]
    return found
