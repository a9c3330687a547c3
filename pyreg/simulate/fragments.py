"""The fragments behind simulated counts. A long one can reach into the next peak."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from pyreg.model.intervals import Intervals

# Fragments over 0, 1, 2 and more nucleosomes: their share, least length, and mean length beyond.
# As in 10x's PBMCs, about 3% are longer than 500 bases and 0.3% longer than 1,000.
_SHARES = (0.45, 0.38, 0.14, 0.03)
_LEAST = np.array([35, 160, 330, 500])
_BEYOND = np.array([40, 50, 45, 220])


def simulate_fragments(cells: AnnData, seed: int = 0) -> pd.DataFrame:
    """`chrom start end barcode` for each count: one end lies in its peak, the other either way.

    Saved with tabs and no header, it is a fragments file.
    """
    rng = np.random.default_rng([seed, 5])
    counts = sparse.coo_array(cells.X)
    cell, peak = (np.repeat(index, counts.data) for index in (counts.row, counts.col))
    cut = rng.integers(cells.var["start"].to_numpy()[peak], cells.var["end"].to_numpy()[peak])
    kind = rng.choice(len(_SHARES), len(cut), p=_SHARES)
    length = _LEAST[kind] + rng.exponential(_BEYOND[kind]).astype(np.int64)
    start = np.where(rng.random(len(cut)) < 0.5, cut, np.maximum(cut + 1 - length, 0))
    chrom = pd.Categorical(cells.var["chrom"])[peak]
    barcode = pd.Categorical.from_codes(cell, cells.obs_names)
    return pd.DataFrame({"chrom": chrom, "start": start, "end": start + length, "barcode": barcode})


def count_overlaps(fragments: pd.DataFrame, obs: pd.DataFrame, peaks: pd.DataFrame) -> AnnData:
    """The matrix as most tools make it: a fragment counts in every peak that it overlaps."""
    fragment, peak = Intervals.of(fragments).overlap_pairs(peaks)
    cell = obs.index.get_indexer(fragments["barcode"])[fragment]
    counts = sparse.csr_matrix((np.ones(len(cell), np.int32), (cell, peak)), (len(obs), len(peaks)))
    return AnnData(counts, obs=obs.copy(), var=peaks.copy())
