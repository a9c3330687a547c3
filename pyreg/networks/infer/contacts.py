"""The distance prior: how likely an element is to touch a gene's promoter."""

import numpy as np
from scipy import sparse

from pyreg.core.arrays import Indices, expand_ranges
from pyreg.core.errors import LimitError
from pyreg.model.genes import Genes
from pyreg.model.intervals import Intervals

MAX_PAIRS = 200_000_000
NEAREST_DISTANCE = 5_000
# What else an element touches, worth one promoter at 30 kb. It keeps the fall with distance
# around a gene that has no competitor.
OTHER_CONTACTS = 1 / 30_000


def contacts(genes: Genes, elements: Intervals, reach: int) -> sparse.csr_array:
    """Genes x elements: 1 / max(distance, 5 kb) from the TSS to the centre, within `reach`."""
    gene_offset, element_offset = genes.bodies.offsets(elements)
    return contacts_between(gene_offset + genes.tss, element_offset + elements.centres, reach)


def contacts_between(tss: Indices, centre: Indices, reach: int) -> sparse.csr_array:
    """`contacts` for positions on one line."""
    order = np.argsort(centre, kind="stable")
    first = np.searchsorted(centre[order], tss - reach)
    last = np.searchsorted(centre[order], tss + reach, side="right")
    bounds = np.concatenate([[0], np.cumsum(last - first)])
    if bounds[-1] > MAX_PAIRS:
        raise LimitError(
            f"{bounds[-1]:,} element-gene pairs lie within {reach:,} bases, and the limit is "
            f"{MAX_PAIRS:,}; lower `reach`"
        )
    gene, rank = expand_ranges(first, last)
    element = order[rank]
    strength = 1 / np.maximum(np.abs(centre[element] - tss[gene]), NEAREST_DISTANCE)
    return sparse.csr_array((strength, element, bounds), (len(tss), len(centre)))
