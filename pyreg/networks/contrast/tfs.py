"""The test of each TF, and the ranking in which expression decides within a family."""

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri, stdtr

from pyreg.core.stats import benjamini_hochberg
from pyreg.core.thresholds import CONFIDENT_Q
from pyreg.motifs.deviations import Deviations, peak_bins
from pyreg.networks.contrast.changes import Changes
from pyreg.networks.contrast.moderation import moderated
from pyreg.networks.contrast.sides import Sides
from pyreg.networks.contrast.sites import Sites

EXPRESSED = 1.0  # per million
# Fewer families than this do not show how far motifs spread by chance.
_LEAST_FAMILIES = 30
_MOST_LEADERS = 20
# The TF that expression picks takes its family's best score, up to this multiple of its own.
_MOST_GAIN = 1.5
# TFs whose sites correlate so much are not told apart, such as those of a composite motif.
_INSEPARABLE = 0.5


def tf_changes(sides: Sides, peaks: Changes, sites: Sites) -> tuple[np.ndarray, np.ndarray]:
    """Each TF's effect and p.

    A TF's peaks must change more than peaks like them do, and do so in all replicates alike.
    """
    score = peaks.score[sites.covered]
    bins = peak_bins(peaks.level[sites.covered], sites.gc[sites.covered])
    # A few peaks that change much must not make a TF.
    limit = np.quantile(np.abs(score), 0.98).clip(3)
    rows = np.vstack([score.clip(-limit, limit), peaks.residuals[:, sites.covered]])
    deviations = Deviations(sites.weights, bins)
    scores = deviations.z(rows - rows.min(axis=1, keepdims=True), 1).astype(np.float64)
    effect, spread = scores[0], 1.0
    typical = pd.Series(np.abs(effect)).groupby(sites.families).mean().loc[lambda z: z > 0]
    if not sides.df and len(typical) >= _LEAST_FAMILIES:
        spread = max(typical.median() / ndtri(0.75), 1)
    p = 2 * ndtr(-_unexplained(effect / spread, deviations, sites))
    if sides.df:
        p = np.maximum(p, _replicate_p(sides, scores[1:], effect))
    return effect, np.where(effect == 0, np.nan, p)


def _unexplained(z: np.ndarray, deviations: Deviations, sites: Sites) -> np.ndarray:
    """The size of each z, less what a TF owes to sharing peaks with stronger, unrelated ones.

    This is forward selection, on the correlations between the TFs' sites.
    """
    families = sites.families
    own, rest, variance = np.abs(z), z.copy(), np.ones(len(z))
    is_open, basis = z != 0, np.zeros((0, len(z)))
    for _ in range(_MOST_LEADERS):
        leader = np.argmax(own * is_open)
        if not is_open[leader] or 2 * ndtr(-own[leader]) > CONFIDENT_Q / len(z):
            break
        shared = deviations.z(sites.weights[:, [leader]].T, 1)[0].astype(np.float64)
        shared /= shared[leader]
        is_open &= (families != families[leader]) & (shared < _INSEPARABLE)
        step = (shared - basis[:, leader] @ basis) / np.sqrt(variance[leader])
        rest -= step * rest[leader] / np.sqrt(variance[leader])
        basis, variance = np.vstack([basis, step]), np.maximum(variance - step**2, 0.05)
        own[is_open] = (np.sign(z) * rest / np.sqrt(variance)).clip(0, np.abs(z))[is_open]
    return own


def _replicate_p(sides: Sides, z: np.ndarray, effect: np.ndarray) -> np.ndarray:
    """A moderated t of the replicates' deviations, for a difference with the sign of `effect`."""
    own, other = (z[side] for side in sides.both)
    parts = [own - other] if sides.paired else [own, other]
    variance = sum(part.var(axis=0) * len(part) for part in parts) / sides.df
    posterior, df = moderated(np.asarray(variance), sides.df)
    # Donors differ in a few TFs far more than in the rest, so no variance is lowered.
    error = np.maximum(posterior, variance) * sum(1 / len(part) for part in parts)
    if min(map(len, parts)) > 1:  # the smaller side may be the more varied
        error = np.maximum(error, sum(part.var(axis=0, ddof=1) / len(part) for part in parts))
    t = (own.mean(axis=0) - other.mean(axis=0)) * np.sign(effect) / np.sqrt(error + 1e-12)
    return np.minimum(2 * stdtr(df, -t), 1)


def ranked(tfs: pd.DataFrame) -> pd.DataFrame:
    """Adds `q` and `rank` to `TF effect p family`, given `expression other_expression` if known."""
    strength, p = tfs["effect"].abs(), tfs["p"]
    if "expression" in tfs:
        is_higher = tfs["effect"] > 0
        level = tfs["expression"].where(is_higher, tfs["other_expression"])
        opposite = tfs["other_expression"].where(is_higher, tfs["expression"])
        is_silent = tfs[["expression", "other_expression"]].max(axis=1) < EXPRESSED
        p = p.mask(is_silent & p.notna(), 1)
        # Expression only shares out what the family's motifs show. So a TF whose own RNA stays
        # as it is, such as a hormone receptor, loses nothing to the TFs of other families.
        fold = ((level + EXPRESSED) / (opposite + EXPRESSED)).clip(1 / 8, 8)
        merit = (strength**2 * np.sqrt(level * fold)).mask(is_silent, 0)
        kin = [tfs["family"], is_higher]
        share = (merit / merit.groupby(kin).transform("max")).mask(is_silent, 0)
        best = strength.groupby(kin).transform("max")
        backed = np.minimum(strength * np.where(share == 1, _MOST_GAIN, 1), best * share**0.25)
        # A TF that the RNA lacks may or may not be expressed.
        strength = backed.where(share.notna(), strength / 2)
    q = benjamini_hochberg(p)
    sign = np.sign(tfs["effect"])
    order = np.lexsort((-tfs["effect"], -sign * strength, -sign * (q <= CONFIDENT_Q)))
    return tfs.assign(p=p, q=np.nan_to_num(q, nan=1)).iloc[order].assign(rank=range(1, len(q) + 1))
