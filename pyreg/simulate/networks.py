"""Made-up networks: noisy replicates of a known one, and one with planted tiers."""

import numpy as np
import pandas as pd

from pyreg.core.arrays import Indices
from pyreg.io.store.element_lists import format_elements
from pyreg.model.intervals import Intervals

_ELEMENTS_PER_GENE = 8
_LEAST_SCORE = 760
_CONTIGS = pd.Index([f"chr{number}" for number in range(1, 23)])


def simulate_replicates(
    *,
    tfs: int = 30,
    genes: int = 200,
    edges: int = 600,
    replicates: int = 6,
    dropout: float = 0.25,
    false_edges: float = 0.5,
    span: int = 220_000,
    seed: int = 0,
) -> tuple[pd.DataFrame, list[pd.DataFrame]]:
    """The true `TF TG` pairs, and replicate networks in PECA's columns.

    Each replicate misses a share `dropout` of the true edges and adds `false_edges` times as many
    of its own. These score as the edges that `network` finds in only one of three blood samples
    do, and the true ones as those that it finds in all: both lie above one cut-off. A gene's
    elements lie within `span` bases, their ends differ between replicates, and an edge uses about
    half of them.
    """
    rng = np.random.default_rng(seed)
    truth, others = np.split(rng.permutation(tfs * genes), [edges])
    excess = rng.gamma(2, 180, tfs * genes)
    excess[others] = rng.exponential(100, len(others))
    uses = rng.random((tfs * genes, _ELEMENTS_PER_GENE)) < 0.5
    uses[:, [0, -1]] |= rng.random((tfs * genes, 2)) < 0.8
    slots = (
        np.arange(_ELEMENTS_PER_GENE) + rng.random((genes, _ELEMENTS_PER_GENE)) * 0.8
    ) / _ELEMENTS_PER_GENE
    starts = (rng.integers(10**6, 10**8, (genes, 1)) + slots * span).astype(np.int64)
    ends = starts + rng.integers(300, 1200, starts.shape)

    def names(pairs: Indices) -> pd.DataFrame:
        tf, gene = np.divmod(pairs, genes)
        return pd.DataFrame({"TF": _labels("TF", tfs)[tf], "TG": _labels("G", genes)[gene]})

    networks = []
    for _ in range(replicates):
        added = rng.choice(others, int(false_edges * edges), replace=False)
        pairs = np.concatenate([truth[rng.random(edges) >= dropout], added])
        scores = _LEAST_SCORE + excess[pairs] * rng.lognormal(0, 0.3, len(pairs))
        pairs, scores = pairs[np.argsort(-scores)], np.sort(scores)[::-1]
        seen = uses[pairs] & (rng.random((len(pairs), _ELEMENTS_PER_GENE)) < 0.9)
        row, slot = np.nonzero(seen)
        gene = pairs[row] % genes
        start, end = (side + rng.integers(-80, 80, side.shape) for side in (starts, ends))
        listed = Intervals(_CONTIGS, gene % len(_CONTIGS), start[gene, slot], end[gene, slot])
        rank = np.arange(len(pairs)) / len(pairs)
        elements = format_elements(np.append(0, np.cumsum(seen.sum(axis=1))), listed).to_pandas()
        networks.append(names(pairs).assign(Score=scores.round(2), FDR=rank.round(5), REs=elements))
    return names(truth), networks


def simulate_tiers(
    *, per_tier: int = 8, bystanders: int = 40, genes: int = 300, seed: int = 0
) -> tuple[pd.Series, pd.DataFrame]:
    """Each TF's planted tier, and a `TF TG Score` network in which weak edges lie everywhere.

    Upstream and core TFs regulate the core, the downstream TFs and most genes; the other TFs
    regulate a fifth of the genes.
    """
    rng = np.random.default_rng(seed)
    tier = np.repeat(["upstream", "core", "downstream", "none"], [per_tier] * 3 + [bystanders])
    tfs = _labels("TF", len(tier))
    drives, is_driven = np.isin(tier, ["upstream", "core"]), np.isin(tier, ["core", "downstream"])
    is_specific = np.arange(genes) < genes // 5
    strong = np.hstack([np.outer(drives, is_driven), drives[:, None] ^ is_specific])
    strong &= rng.random(strong.shape) < 0.8
    scores = np.where(strong, 1000, 100 * (rng.random(strong.shape) < 0.2))
    row, column = np.nonzero(scores)
    targets = np.concatenate([tfs, _labels("G", genes)])
    noisy = scores[row, column] * rng.lognormal(0, 0.3, len(row))
    return pd.Series(tier, tfs), pd.DataFrame(
        {"TF": tfs[row], "TG": targets[column], "Score": noisy}
    )


def _labels(prefix: str, count: int) -> np.ndarray:
    return np.array([f"{prefix}{number}" for number in range(count)], dtype=object)
