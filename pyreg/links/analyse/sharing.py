"""Which groups have each link, and how alike the groups are."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from pyreg.core.errors import first_names, require
from pyreg.core.thresholds import CONFIDENT_Q
from pyreg.io.store.links import credence, pair_keys

CLASSES = ("common", "shared", "specific", "undecided")
SIMILARITIES = ("correlation", "jaccard")

# Where groups differ in a pair, those with this share of its best score still have it.
_LIKE_SCORE = 0.5
_OTHER_SUBSETS = 1000
# Clusters are the branches below this share of the tree's height, as SciPy colours them.
_CLUSTER_HEIGHT = 0.7


@dataclass(frozen=True)
class Sharing:
    """The selected pairs of a links table, each with its pattern: the groups that have it."""

    groups: pd.Index
    pairs: pd.DataFrame  # peak1 peak2 row1 row2 q_any q_diff
    pattern: NDArray[np.int64]  # per pair
    members: NDArray[np.bool_]  # patterns x groups
    decided: NDArray[np.bool_]  # per pattern: whether the other groups count as lacking it
    counts: NDArray[np.int64]  # pairs per pattern

    @classmethod
    def of(cls, selected: pd.DataFrame, every: pd.DataFrame, max_q: float) -> "Sharing":
        """`selected` holds the rows of `every` that pass `max_q`."""
        links, decided = selected, np.ones(len(selected), dtype=bool)
        if max_q < 1:
            links, decided = _with_other_groups(selected, every, max_q)
        groups, group = links["group"].cat.categories, links["group"].cat.codes.to_numpy()
        _, first, pair = np.unique(pair_keys(links), return_index=True, return_inverse=True)
        # Each group in turn splits the patterns of its pairs off from those of the others.
        pattern = decided[first].astype(np.int64)
        for code in range(len(groups)):
            own = pair[group == code]
            pattern[own] = pattern.max(initial=0) + 1 + pd.factorize(pattern[own])[0]
        pattern, distinct = pd.factorize(pattern)
        members = np.zeros((len(distinct), len(groups)), dtype=bool)
        members[pattern[pair], group] = True
        pairs = links[["peak1", "peak2", "row1", "row2", "q_any", "q_diff"]].iloc[first]
        by_pattern = np.zeros(len(distinct), dtype=bool)
        by_pattern[pattern] = decided[first]
        pairs = pairs.reset_index(drop=True)
        return cls(groups, pairs, pattern, members, by_pattern, np.bincount(pattern))

    @property
    def classes(self) -> NDArray[np.int64]:
        """Per pattern, its position in CLASSES."""
        sizes = self.members.sum(axis=1)
        return np.select([sizes == len(self.groups), sizes > 1, self.decided], [0, 1, 2], 3)

    def exactly(self, groups: Sequence[str]) -> NDArray[np.bool_]:
        """The pairs that each of these groups has, and that the others lack."""
        chosen = self.groups.isin(groups)
        return ((self.members == chosen).all(axis=1) & (self.decided | chosen.all()))[self.pattern]

    def in_few_groups(self, links: pd.DataFrame) -> NDArray[np.bool_]:
        """Which selected links their own group has, either alone or among fewer than half."""
        pattern = self.pattern[np.searchsorted(pair_keys(self.pairs), pair_keys(links))]
        few = self.members.sum(axis=1) <= max((len(self.groups) - 1) // 2, 1)
        return few[pattern] & self.members[pattern, links["group"].cat.codes]

    def pattern_table(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "class": pd.Categorical.from_codes(self.classes, CLASSES[: 4 - self.decided.all()]),
                "group_count": self.members.sum(axis=1),
                "groups": pd.Categorical([";".join(self.groups[row]) for row in self.members]),
                "links": self.counts,
            }
        )

    def shared_counts(self) -> NDArray[np.int64]:
        """Groups x groups: the pairs that both have."""
        return (self.members.T * self.counts) @ self.members


def _with_other_groups(
    selected: pd.DataFrame, every: pd.DataFrame, max_q: float
) -> tuple[pd.DataFrame, NDArray[np.bool_]]:
    """The rows of the groups that have a selected pair, and whether the rest count as lacking it.

    Missing the limit on q mostly means fewer cells, so any score counts unless `q_diff` passes.
    """
    best = selected["score"].groupby(pair_keys(selected)).max()
    at = best.index.get_indexer(pair_keys(every))
    links, best_score = every[at >= 0], best.to_numpy()[at[at >= 0]]
    differs = links["q_diff"] <= CONFIDENT_Q
    alike = links["score"] >= np.minimum(_LIKE_SCORE * best_score, best_score)
    has = ~differs | alike | (links["q"] <= max_q)
    # Another tool's table may have a q throughout and no test of differences to ask for.
    untested = every["q_diff"].isna().all() and every["q"].notna().all()
    return links[has], (differs[has] | untested).to_numpy()


def correlation(links: pd.DataFrame) -> np.ndarray:
    """Groups x groups: Pearson's r of the root scores, each pair weighted by its best q.

    A group's size decides which of its links pass a limit, but hardly which ones score high.
    """
    groups, group = len(links["group"].cat.categories), links["group"].cat.codes.to_numpy()
    pair, keys = pd.factorize(pair_keys(links))
    weights = np.zeros(len(keys))
    np.maximum.at(weights, pair, credence(np.fmin(links["q"], links["q_any"]).fillna(1).to_numpy()))
    if not weights.any():
        weights[:] = 1
    roots = (np.sign(links["score"]) * np.sqrt(links["score"].abs())).to_numpy()
    scaled = sparse.csr_array((roots * np.sqrt(weights)[pair], (pair, group)), (len(keys), groups))
    sums = np.bincount(group, roots * weights[pair], groups)
    # One more pair, which no group has, gives a spread to a group that scores all pairs alike.
    products = (scaled.T @ scaled).toarray() - np.outer(sums, sums) / (weights.sum() + 1)
    spread = np.sqrt(np.diag(products).clip(min=1e-300))
    return (products / np.outer(spread, spread)).round(10)


def jaccard(shared: np.ndarray) -> np.ndarray:
    either = np.diag(shared)[:, None] + np.diag(shared) - shared
    return shared / np.maximum(either, 1)


def cluster_groups(similarity: np.ndarray) -> np.ndarray:
    """SciPy's linkage matrix for average linkage on one minus the similarity."""
    distances = squareform(1 - similarity, checks=False)
    return hierarchy.linkage(distances, "average", optimal_ordering=True)


def clusters(tree: np.ndarray, groups: pd.Index) -> dict[str, list[str]]:
    """The branches of two or more groups, short of all."""
    # Noise keeps even twin groups far apart, so heights count from the first merge.
    low, high = tree[0, 2], tree[-1, 2]
    labels = hierarchy.fcluster(tree, low + _CLUSTER_HEIGHT * (high - low), "distance")
    branches = [list(groups[labels == label]) for label in pd.unique(labels)]
    kept = [branch for branch in branches if 1 < len(branch) < len(groups)]
    return {f"cluster{number}": branch for number, branch in enumerate(kept, 1)}


def check_subsets(subsets: Mapping[str, Sequence[str]], groups: pd.Index) -> None:
    for name, members in subsets.items():
        unknown = [member for member in members if member not in groups]
        known = ", ".join(first_names(groups, 20))
        require(not unknown, f"the subset {name!r} names {unknown}; the groups are {known}")
        require(len(set(members)) > 1, f"the subset {name!r} needs two groups or more")


def group_table(sharing: Sharing, selected: pd.DataFrame) -> pd.DataFrame:
    table = pd.DataFrame({"group": sharing.groups, "links": sharing.counts @ sharing.members})
    of_class = {
        name: (sharing.counts * (sharing.classes == code)) @ sharing.members
        for code, name in enumerate(CLASSES)
    }
    undecided, q_diff = of_class.pop("undecided"), sharing.pairs["q_diff"]
    differing = np.bincount(sharing.pattern[q_diff <= CONFIDENT_Q], minlength=len(sharing.counts))
    confirmed = (differing * (sharing.classes == CLASSES.index("specific"))) @ sharing.members
    return table.assign(
        **of_class,
        specific_confirmed=confirmed if q_diff.notna().any() else np.nan,
        undecided=undecided,
        selected=np.bincount(selected["group"].cat.codes, minlength=len(table)),
    )


def overlap_table(shared: np.ndarray, correlations: np.ndarray, groups: pd.Index) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "group1": groups.repeat(len(groups)),
            "group2": np.tile(groups, len(groups)),
            "shared": shared.ravel(),
            "jaccard": jaccard(shared).ravel(),
            "correlation": correlations.ravel(),
        }
    )


def tree_table(tree: np.ndarray, groups: pd.Index) -> pd.DataFrame:
    branches = list(groups)
    for left, right in tree[:, :2].astype(int):
        branches.append(f"{branches[left]};{branches[right]}")
    return pd.DataFrame({"groups": branches[len(groups) :], "distance": tree[:, 2]})


def subset_table(
    sharing: Sharing, subsets: Mapping[str, Sequence[str]], seed: int, tested: bool
) -> pd.DataFrame:
    """Each subset's common links, against those of other subsets of its size (JRIM Fig. 2e)."""
    rng, count, rows = np.random.default_rng(seed), len(sharing.groups), []

    def in_all(columns: Sequence[int] | np.ndarray) -> tuple[int, int]:
        """All such links, and the decided ones: large groups share the rest by their size alone."""
        counts = sharing.counts * sharing.members[:, columns].all(axis=1)
        return int(counts.sum()), int(counts[sharing.decided].sum())

    for name, members in subsets.items():
        own = np.flatnonzero(sharing.groups.isin(members))
        if math.comb(count, len(own)) <= _OTHER_SUBSETS:
            null = [in_all(list(each)) for each in combinations(range(count), len(own))]
        else:
            drawn = (rng.choice(count, len(own), replace=False) for _ in range(_OTHER_SUBSETS))
            null = [in_all(each) for each in (own, *drawn)]
        (links, decided), (null_links, null_decided) = in_all(own), np.array(null).T
        p = np.mean(null_decided >= decided) if tested else np.nan
        only = int(sharing.exactly(members).sum())
        rows.append((name, ";".join(sharing.groups[own]), only, links, null_links.mean(), p))
    return pd.DataFrame(rows, columns=["subset", "groups", "exclusive", "links", "expected", "p"])
