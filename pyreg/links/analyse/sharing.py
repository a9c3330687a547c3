"""Which groups have each link, and how alike the groups are."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from pyreg.core.arrays import Indices
from pyreg.core.errors import first_names, require
from pyreg.core.parallel import batches, one_thread
from pyreg.core.spill import Spill
from pyreg.core.thresholds import CONFIDENT_Q
from pyreg.model.links import credence, pair_keys

CLASSES = ("common", "shared", "specific", "undecided")
SIMILARITIES = ("correlation", "jaccard")

# Where groups differ in a pair, those with this share of its best score still have it.
_LIKE_SCORE = 0.5
_OTHER_SUBSETS = 1000
_PATTERNS_PER_PRODUCT = 1000
# Clusters are the branches below this share of the tree's height, as SciPy colours them.
_CLUSTER_HEIGHT = 0.7


class Sharing:
    """Gathers the selected pairs, each with its pattern: the groups that have it."""

    def __init__(self, groups: pd.Index, max_q: float, untested: bool) -> None:
        """`untested` links have a q throughout, and no test of differences to ask for."""
        self.groups, self._max_q, self._untested = groups, max_q, untested
        self.members = np.zeros((0, len(groups)), bool)  # patterns x groups
        self.decided = np.zeros(0, bool)  # whether the other groups count as lacking a pattern
        self.counts, self._differing = np.zeros((2, 0), np.int64)  # pairs per pattern
        self.selected = np.zeros(len(groups), np.int64)  # links per group
        self._has_q_diff = False
        self._numbers: dict[bytes, int] = defaultdict(itertools.count().__next__)
        self._pairs = Spill()

    def add(self, links: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Take all rows of some pairs, with a column `selected`.

        Returns the links with their `pattern` and `in_few_groups` (their own group has them, alone
        or among fewer than half), which hold for the selected ones; and the selected pairs.
        """
        pair, keys = pd.factorize(pair_keys(links))
        has, decided = self._having(links, pair)
        group, rows = links["group"].to_numpy(), np.flatnonzero(has)
        kept, first, own = np.unique(pair[rows], return_index=True, return_inverse=True)
        members = np.zeros((len(kept), len(self.groups)), bool)
        members[own, group[rows]] = True
        pattern, sizes = np.zeros((2, len(keys)), np.int32)
        pattern[kept], sizes[kept] = self._patterns(members, decided[rows[first]]), members.sum(1)

        pairs = links[["row1", "row2", "q_any", "q_diff"]].iloc[rows[first]]
        pairs = pairs.assign(pattern=pattern[kept])
        self._pairs.append(pairs)
        np.add.at(self.counts, pattern[kept], 1)
        np.add.at(self._differing, pattern[kept][pairs["q_diff"] <= CONFIDENT_Q], 1)
        self._has_q_diff |= pairs["q_diff"].notna().any()
        self.selected += np.bincount(group[links["selected"]], minlength=len(self.groups))
        few = has & (sizes[pair] <= max((len(self.groups) - 1) // 2, 1))
        links = links.assign(pattern=pattern[pair], in_few_groups=few)
        return links, pairs.assign(group_count=sizes[kept])

    def _having(self, links: pd.DataFrame, pair: Indices) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the groups that have a selected pair, and whether the rest lack it.

        Missing the limit on q mostly means fewer cells, so any score counts unless q_diff passes.
        """
        selected, score = links["selected"].to_numpy(), links["score"].to_numpy()
        if self._max_q == 1:
            return selected, np.ones(len(links), bool)
        best = np.full(len(links), -np.inf)
        np.maximum.at(best, pair[selected], score[selected])
        best, differs = best[pair], links["q_diff"].to_numpy() <= CONFIDENT_Q
        alike = score >= np.minimum(_LIKE_SCORE * best, best)
        has = ~differs | alike | (links["q"].to_numpy() <= self._max_q)
        return has & (best > -np.inf), differs | self._untested

    def _patterns(self, members: NDArray[np.bool_], decided: NDArray[np.bool_]) -> Indices:
        """The patterns of these pairs, numbered in the order in which they first came."""
        keys = _keys(members, decided)
        numbers = np.fromiter(map(self._numbers.__getitem__, keys), np.int64, len(keys))
        highest = np.maximum.accumulate(np.append(len(self.counts) - 1, numbers))
        new = np.flatnonzero(np.diff(highest))
        self.members = np.concatenate([self.members, members[new]])
        self.decided = np.concatenate([self.decided, decided[new]])
        self.counts = np.pad(self.counts, (0, len(new)))
        self._differing = np.pad(self._differing, (0, len(new)))
        return numbers

    @property
    def classes(self) -> NDArray[np.int64]:
        """Per pattern, its position in CLASSES."""
        sizes = self.members.sum(axis=1)
        return np.select([sizes == len(self.groups), sizes > 1, self.decided], [0, 1, 2], 3)

    def exactly(self, groups: Sequence[str]) -> NDArray[np.bool_]:
        """The patterns that each of these groups has, and that the others lack."""
        chosen = self.groups.isin(groups)
        keys = _keys(np.array([chosen, chosen]), np.array([True, not chosen.all()]))
        found = np.zeros(len(self.counts), bool)
        found[[self._numbers[key] for key in keys if key in self._numbers]] = True
        return found

    def pair_tables(self, peak_names: np.ndarray) -> Iterator[pd.DataFrame]:
        names = pd.CategoricalDtype(peak_names)
        patterns = self.pattern_table.drop(columns="links")
        for pairs in self._pairs.batches():
            ends = {
                f"peak{s}": pd.Categorical.from_codes(pairs[f"row{s}"], dtype=names) for s in "12"
            }
            classes = patterns.iloc[pairs["pattern"]].reset_index(drop=True)
            yield pd.concat([pd.DataFrame(ends), classes, pairs[["q_any", "q_diff"]]], axis=1)

    def group_table(self) -> pd.DataFrame:
        pattern, group = np.nonzero(self.members)
        classes = self.classes[pattern]

        def by_class(counts: Indices) -> Indices:
            sums = np.zeros((len(CLASSES), len(self.groups)), np.int64)
            np.add.at(sums.ravel(), classes * len(self.groups) + group, counts[pattern])
            return sums

        links, confirmed = by_class(self.counts), by_class(self._differing)
        table = pd.DataFrame({"group": self.groups, "links": links.sum(axis=0)})
        for code, name in enumerate(CLASSES):
            table[name] = links[code]
            if name == "specific":
                table["specific_confirmed"] = confirmed[code] if self._has_q_diff else np.nan
        return table.assign(selected=self.selected)

    @cached_property
    def pattern_table(self) -> pd.DataFrame:
        """Once all links are added."""
        sizes = self.members.sum(axis=1)
        names = pa.array(list(self.groups), pa.large_string()).take(np.nonzero(self.members)[1])
        lists = pa.LargeListArray.from_arrays(np.append(0, sizes.cumsum()), names)
        joined = pc.binary_join(lists, pa.scalar(";", pa.large_string()))
        distinct = pc.unique(joined).sort()
        codes = pc.index_in(joined, distinct).to_numpy()
        return pd.DataFrame(
            {
                "class": pd.Categorical.from_codes(self.classes, CLASSES[: 4 - self.decided.all()]),
                "group_count": sizes,
                "groups": pd.Categorical.from_codes(codes, distinct.to_pylist()),
                "links": self.counts,
            }
        )

    def shared_counts(self) -> NDArray[np.int64]:
        """Groups x groups: the pairs that both have."""
        shared = np.zeros((len(self.groups),) * 2)
        with one_thread():
            for span in batches(len(self.counts), _PATTERNS_PER_PRODUCT):
                members = self.members[span].astype(float)  # for BLAS; the sums are still exact
                shared += (members.T * self.counts[span]) @ members
        return shared.astype(np.int64)


def _keys(members: NDArray[np.bool_], decided: NDArray[np.bool_]) -> list[bytes]:
    packed = np.packbits(np.column_stack([members, decided]), axis=1)
    return packed.view(f"V{packed.shape[1]}").ravel().tolist()


class ScoreCorrelation:
    """Gathers Pearson's r of the groups' root scores, each pair weighted by its best q.

    A group's size decides which of its links pass a limit, but hardly which ones score high.
    """

    def __init__(self, groups: int) -> None:
        # Sums of products, with a last row for the sums and the total weight.
        self._weighted, self._unweighted = np.zeros((2, groups + 1, groups + 1))

    def add(self, links: pd.DataFrame) -> None:
        """Take all rows of some pairs."""
        pair, keys = pd.factorize(pair_keys(links))
        weights, best_q = np.zeros(len(keys)), np.fmin(links["q"], links["q_any"]).fillna(1)
        np.maximum.at(weights, pair, credence(best_q.to_numpy()))
        products = self._weighted if weights.any() else self._unweighted
        weights = weights if weights.any() else np.ones(len(keys))
        score, group, groups = links["score"].to_numpy(), links["group"], len(products) - 1
        roots = np.sign(score) * np.sqrt(np.abs(score))
        scaled = sparse.csr_array(
            (roots * np.sqrt(weights)[pair], (pair, group)), (len(keys), groups)
        )
        products[:-1, :-1] += (scaled.T @ scaled).toarray()
        products[-1] += np.append(np.bincount(group, roots * weights[pair], groups), weights.sum())

    def matrix(self) -> np.ndarray:
        moments = self._weighted if self._weighted.any() else self._unweighted
        sums, total = moments[-1, :-1], moments[-1, -1]
        # One more pair, which no group has, gives a spread to a group that scores all pairs alike.
        products = moments[:-1, :-1] - np.outer(sums, sums) / (total + 1)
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
    # Noise keeps even identical groups far apart, so heights count from the first merge.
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


def overlap_table(shared: np.ndarray, correlations: np.ndarray, groups: pd.Index) -> pd.DataFrame:
    table = pd.MultiIndex.from_product([groups, groups]).to_frame(False, ["group1", "group2"])
    measures = {"shared": shared, "jaccard": jaccard(shared), "correlation": correlations}
    return table.assign(**{name: matrix.ravel() for name, matrix in measures.items()})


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
    having = np.ascontiguousarray(sharing.members.T)
    links_by_size = np.bincount(having.sum(axis=0), sharing.counts)

    def in_all(columns: Sequence[int] | np.ndarray) -> Indices:
        return np.flatnonzero(having[np.asarray(columns)].all(axis=0))

    def p_value(own: Indices) -> float:
        """By the decided links: large groups share the rest by their size alone."""
        decided = sharing.counts * sharing.decided
        if math.comb(count, len(own)) <= _OTHER_SUBSETS:
            others: list[Any] = list(itertools.combinations(range(count), len(own)))
        else:
            others = [rng.choice(count, len(own), replace=False) for _ in range(_OTHER_SUBSETS)]
            others.append(own)
        null = np.array([decided[in_all(each)].sum() for each in others])
        return float(np.mean(null >= decided[in_all(own)].sum()))

    for name, members in subsets.items():
        own = np.flatnonzero(sharing.groups.isin(members))
        ways = (int(links) * math.comb(size, len(own)) for size, links in enumerate(links_by_size))
        expected = sum(ways) / math.comb(count, len(own))
        links, p = int(sharing.counts[in_all(own)].sum()), p_value(own) if tested else np.nan
        only = int(sharing.counts[sharing.exactly(members)].sum())
        rows.append((name, ";".join(sharing.groups[own]), only, links, expected, p))
    return pd.DataFrame(rows, columns=["subset", "groups", "exclusive", "links", "expected", "p"])
