"""What only several samples together can say: TFs' ranks in a group, and the signs of regulons.

Both follow from the tables that `network` writes, so a folder that was filled a sample at a time
is the same as one that was made at once.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtr

from pyreg.core.parallel import batches
from pyreg.core.thresholds import MIN_PANEL_SAMPLES

# For rows of `sample TF TG`, the TF-gene correlation; NaN where it is no evidence.
Covariation: TypeAlias = Callable[[pd.DataFrame], NDArray[np.floating]]

GENE_SAMPLE = "gene (sample)"

_SIGN_P = 0.05
_DIGITS = 4
_PAIRS_PER_BATCH = 20_000


def ranked(
    regulators: pd.DataFrame, samples: pd.DataFrame, expression: pd.DataFrame
) -> pd.DataFrame:
    """With `specificity` and `rank`, and in the order of the ranks.

    A TF's prominence is its log expression times 1 + its sites' enrichment. Its specificity is that
    less the mean of the other groups, each counting once, so that replicates do not cancel. A lone
    group is held against the panel's median, if any. PECA2 ranks by strength.
    """
    group = group_names(samples)
    level, boost = _prominence(regulators, group, expression)
    own = level * boost
    if several := group.nunique() > 1:
        # A difference in enrichment is less sure than one in expression, so half of it counts.
        own -= (_of_others(own, group) + _of_others(level, group) * boost) / 2
    sample = group.index.get_indexer(regulators["sample"])
    value = own.to_numpy()[own.index.get_indexer(regulators["TF"]), sample]
    measured, strength = regulators["enrichment"].notna(), regulators["strength"]
    usual = regulators["panel_median"].to_numpy(np.float64) * _boost(regulators).to_numpy()
    if not several and (has_usual := ~np.isnan(usual)).any():
        # As in the scores, a TF that the panel lacks is its own median.
        in_panel = np.isin(sample, sample[has_usual])
        value, several = np.where(in_panel, np.nan_to_num(value - usual), value), in_panel
    value = value.round(_DIGITS)
    table = regulators.assign(specificity=np.where(measured & several, value, np.nan))
    # A TF without a target comes last, however it is expressed.
    keys = (table["TF"], -np.where(measured, value, strength), strength == 0, sample)
    table = table.iloc[np.lexsort(keys)].reset_index(drop=True)
    return table.assign(rank=table.groupby("sample").cumcount() + 1)


def leading_tfs(
    regulators: pd.DataFrame, samples: pd.DataFrame, expression: Callable[[], pd.DataFrame]
) -> pd.DataFrame:
    """`group TF rank score family measure`: every TF by its rank, groups in the samples' order.

    The score is what the samples' own ranks follow, averaged over a group's replicates. `measure`
    names it: the specificity, for a lone group the prominence, or for PECA2 the strength.
    """
    tfs = regulators.reindex(columns=["sample", "TF", "strength", "specificity", "enrichment"])
    measure = "specificity" if tfs["specificity"].notna().any() else "strength"
    group = group_names(samples)
    if measure == "strength" and tfs["enrichment"].notna().any():
        level, boost = _prominence(regulators, group, expression())
        own, measure = level * boost, "prominence"
        at = own.index.get_indexer(tfs["TF"]), group.index.get_indexer(tfs["sample"])
        tfs[measure] = own.to_numpy()[at]
    tfs = tfs.assign(
        group=pd.Categorical(tfs["sample"].map(group), group.unique()),
        family=regulators.get("family", tfs["TF"]),
    )
    pooled = tfs.groupby(["group", "TF"], observed=True, as_index=False).agg(
        score=(measure, "mean"), strength=("strength", "sum"), family=("family", "first")
    )
    keys = (-pooled["score"], pooled["strength"] == 0, pooled["group"].cat.codes)
    pooled = pooled.iloc[np.lexsort(keys)].astype({"group": str}).reset_index(drop=True)
    pooled = pooled.assign(rank=pooled.groupby("group").cumcount() + 1, measure=measure)
    return pooled[["group", "TF", "rank", "score", "family", "measure"]]


def group_names(samples: pd.DataFrame) -> pd.Series:
    """By sample. A sample without a group is its own."""
    names = samples["sample"].mask(
        samples["sample"].isin(samples["group"]), samples["sample"] + " (sample)"
    )
    return samples["group"].where(samples["group"] != "", names).set_axis(samples["sample"])


def signed(regulons: pd.DataFrame, source: str, covariation: Covariation) -> pd.DataFrame:
    """Fills the signs that are missing, and notes their `source`."""
    sign = regulons["sign"].to_numpy(np.float64, copy=True)
    missing = np.isnan(sign)
    asked = missing & (regulons["TF"] != regulons["TG"]).to_numpy()  # any gene follows itself
    sign[asked] = np.sign(covariation(regulons[asked]))
    sources = regulons["sign_from"].mask(missing & ~np.isnan(sign), source)
    return regulons.assign(sign=sign, sign_from=sources)


def signed_by_samples(
    regulons: pd.DataFrame, samples: pd.DataFrame, expression: pd.DataFrame
) -> pd.DataFrame:
    """Signs from the samples' own `expression`, in place of any that fewer samples gave.

    The panel is the groups if there are enough, and else the samples of two or more groups.
    """
    stale = regulons["sign_from"] == "samples"
    regulons = regulons.assign(
        sign=regulons["sign"].mask(stale), sign_from=regulons["sign_from"].mask(stale, "")
    )
    group = group_names(samples)
    level = _level(expression, group)
    if group.nunique() >= MIN_PANEL_SAMPLES:
        level = level.T.groupby(group).mean().T
    elif group.nunique() == 1 or len(group) < MIN_PANEL_SAMPLES:
        return regulons
    return signed(regulons, "samples", over_panel(level))


def over_panel(level: pd.DataFrame) -> Covariation:
    """From genes x samples, logged."""

    def covariation(pairs: pd.DataFrame) -> NDArray[np.float64]:
        centred = level.sub(level.mean(axis=1), axis=0)
        length = np.sqrt((centred**2).sum(axis=1))
        unit = centred.div(length.where(length > 1e-9), axis=0)
        correlation = np.empty(len(pairs))
        for rows in batches(len(pairs), _PAIRS_PER_BATCH):
            tf, gene = (unit.reindex(pairs[end].iloc[rows]).to_numpy() for end in ("TF", "TG"))
            correlation[rows] = (tf * gene).sum(axis=1)
        return beyond_chance(correlation, level.shape[1])

    return covariation


def beyond_chance(correlation: NDArray[np.floating], samples: int) -> NDArray[np.float64]:
    """The correlations, with NaN for those that so many unrelated samples could give."""
    freedom = samples - 2
    t = np.abs(correlation) * np.sqrt(max(freedom, 0) / np.maximum(1 - correlation**2, 1e-12))
    return np.where(2 * stdtr(freedom, -t) <= _SIGN_P, correlation, np.nan)


def _prominence(
    regulators: pd.DataFrame, group: pd.Series, expression: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Its two factors, each TFs x samples."""
    boost = regulators.assign(boost=_boost(regulators))
    boost = boost.pivot(index="TF", columns="sample", values="boost").reindex(columns=group.index)
    return _level(expression, group).reindex(boost.index, fill_value=0), boost.fillna(1)


def _boost(regulators: pd.DataFrame) -> pd.Series:
    given = regulators.reindex(columns=["enrichment", "direct"]).astype(np.float64)
    return (1 + given["enrichment"]) * given["direct"].fillna(1)


def _of_others(values: pd.DataFrame, group: pd.Series) -> np.ndarray:
    """For each sample, the mean of the other groups' means."""
    means = values.T.groupby(group).mean().T
    return means.rsub(means.sum(axis=1), axis=0)[group].to_numpy() / (means.shape[1] - 1)


def _level(expression: pd.DataFrame, group: pd.Series) -> pd.DataFrame:
    """Genes x samples, logged. A sample called `gene` has its column under another name."""
    table = expression.set_index("gene").rename(columns={GENE_SAMPLE: "gene"})
    return np.log2(1 + table.reindex(columns=group.index, fill_value=0).astype(np.float64))
