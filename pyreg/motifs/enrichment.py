"""Whether a motif has hits in more of some regions than of others of like GC content and length.

Regions are sorted into strata by both, and each is expected to have a hit as often as the
background of its stratum does.
"""

from collections.abc import Iterable
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from pyreg.core.arrays import Indices
from pyreg.core.errors import require
from pyreg.core.stats import overlap_p
from pyreg.model.dna import gc_count

Floats = NDArray[np.float64]


def composition(sequences: Iterable[str]) -> Floats:
    """A row per sequence: its GC share and its length."""
    return np.array([(gc_count(bases) / max(len(bases), 1), len(bases)) for bases in sequences])


def strata(
    regions: Floats, background: Floats, classes: tuple[int, int], ties: Literal["left", "right"]
) -> Indices:
    """Each region's stratum, among so many quantile classes of the background's `composition`."""
    gc, length = (
        np.searchsorted(np.quantile(scale, np.arange(1, count) / count), values, ties)
        for values, scale, count in zip(regions.T, background.T, classes, strict=True)
    )
    return gc * classes[1] + length


def expected_hits(
    regions: np.ndarray, background: np.ndarray, background_hits: np.ndarray
) -> Floats:
    """Per motif, the regions with a hit by chance, from counts that have a row per stratum."""
    return ((regions / background)[:, None] * background_hits).sum(axis=0)


def fisher_enrichment(
    hits: np.ndarray, regions: int, background_hits: np.ndarray, background: int
) -> tuple[Floats, Floats]:
    """Per motif, the fold and Fisher's one-sided p against a background of other sequences."""
    require(regions and background, "motif enrichment needs two sets of regions")
    p = overlap_p(hits, regions + background, hits + background_hits, regions)
    # A motif absent from the background counts as seen once there, so the fold is finite.
    return hits / regions / (np.maximum(background_hits, 1) / background), p
