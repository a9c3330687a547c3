"""Whether a motif has hits in more of one set of regions than of another."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyreg.core.errors import require
from pyreg.core.stats import benjamini_hochberg
from pyreg.io.reference.motifs import Motifs
from pyreg.motifs.batches import score_batches
from pyreg.motifs.scoring import P_VALUE, prepare


@dataclass
class Tally:
    """What enrichment needs of a regions by motifs array of summed scores, added block by block."""

    regions: int
    with_hit: NDArray[np.int64]
    score: NDArray[np.float64]

    @classmethod
    def of(cls, sums: NDArray[np.floating]) -> "Tally":
        return cls(len(sums), np.count_nonzero(sums, axis=0), sums.sum(axis=0, dtype=np.float64))

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.regions + other.regions, self.with_hit + other.with_hit, self.score + other.score
        )

    def __sub__(self, other: "Tally") -> "Tally":
        return self + Tally(-other.regions, -other.with_hit, -other.score)

    @property
    def mean_score(self) -> NDArray[np.float64]:
        return self.score / max(self.regions, 1)


def tally(
    sequences: Iterable[str],
    motifs: Motifs,
    *,
    p_value: float = P_VALUE,
    threads: int | None = None,
) -> Tally:
    """Scan `sequences` without holding their scores."""
    blocks = score_batches(sequences, prepare(motifs, p_value), threads)
    return sum((Tally.of(sums) for _, sums in blocks), Tally.of(np.zeros((0, len(motifs)))))


def motif_enrichment(motifs: Motifs, foreground: Tally, background: Tally) -> pd.DataFrame:
    """`motif foreground background fold p q`, a row per motif in the library's order.

    `foreground` and `background` are the shares of regions with a hit. The two sets must be
    disjoint, as `p` is Fisher's one-sided exact test: for a subset, pass `everything - subset`.
    """
    from scipy.stats import hypergeom  # scipy.stats is slow to import

    require(foreground.regions and background.regions, "motif enrichment needs two sets of regions")
    regions = foreground.regions + background.regions
    with_hit = foreground.with_hit + background.with_hit
    p = hypergeom.sf(foreground.with_hit - 1, regions, with_hit, foreground.regions)
    share = foreground.with_hit / foreground.regions
    return pd.DataFrame(
        {
            "motif": motifs.names,
            "foreground": share,
            "background": background.with_hit / background.regions,
            # A motif absent from the background counts as seen once there, so the fold is finite.
            "fold": share / (np.maximum(background.with_hit, 1) / background.regions),
            "p": p,
            "q": benjamini_hochberg(p),
        }
    )
