"""A subnetwork seen from each query item and from each element."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from pyreg.core.arrays import Indices
from pyreg.model.intervals import Intervals


def joined(
    groups: ArrayLike, values: pd.Series | pd.Categorical, count: int, separator: str = ";"
) -> tuple[np.ndarray, Indices]:
    """For each of `count` groups, its distinct non-empty values in order, joined, and how many."""
    codes, names = pd.factorize(values)
    texts = pa.array(np.asarray(names, dtype=object), pa.large_string())
    pairs = pd.unique(np.asarray(groups, dtype=np.int64) * max(len(names), 1) + codes)
    group, code = np.divmod(pairs, max(len(names), 1))
    order = np.argsort(group, kind="stable")
    order = order[np.asarray(names != "")[code[order]]]
    counts = np.bincount(group[order], minlength=count)
    lists = pa.LargeListArray.from_arrays(np.append(0, np.cumsum(counts)), texts.take(code[order]))
    text = pc.binary_join(lists, pa.scalar(separator, pa.large_string()))
    return text.to_numpy(zero_copy_only=False), counts


def summarise(
    rows: pd.DataFrame, items: pd.DataFrame, elements: Intervals
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The summaries by item and by element, of the triplets `rows`, which are strongest first.

    Elements that overlap count as one, since a consensus gives each edge its own slightly
    different ends of the same peak.
    """
    codes = rows["element"].to_numpy()
    used = np.flatnonzero(np.bincount(codes + 1)[1:])
    spans = elements[used].widened(0, elements[used].lengths == 0)
    merged = spans.merged()
    union = np.full(len(elements) + 1, len(merged))  # the last stands for an edge with no element
    union[used] = spans.overlap_pairs(merged)[1]
    spelled = merged.spelled()
    names = pd.Categorical([*spelled, ""])
    rows = rows.assign(element=union[codes])

    by_item = items.assign(**_reach(rows["item"], rows, len(items)))
    by_item["REs"], _ = joined(rows["item"], names[rows["element"]], len(items))
    inside = rows[rows["element"] < len(merged)]
    element, queries = inside["element"], pd.Categorical(items["query"])[inside["item"]]
    by_element = pd.DataFrame({"RE": spelled, "queries": joined(element, queries, len(merged))[0]})
    by_element["query_count"] = _distinct(element, inside["item"], len(merged))
    by_element = by_element.assign(**_reach(element, inside, len(merged)))
    return _ranked(by_item, rows, "item"), _ranked(by_element, inside, "element")


def _reach(groups: pd.Series, rows: pd.DataFrame, count: int) -> dict[str, np.ndarray]:
    genes, gene_count = joined(groups, rows["TG"], count)
    edge_count = _distinct(groups, rows["edge"], count)
    return {"TGs": genes, "gene_count": gene_count, "edge_count": edge_count}


def _distinct(groups: ArrayLike, members: pd.Series, count: int) -> Indices:
    pairs = pd.unique(members.to_numpy(np.int64) * count + np.asarray(groups))
    return np.bincount(pairs % max(count, 1), minlength=count)


def _ranked(summary: pd.DataFrame, rows: pd.DataFrame, key: str) -> pd.DataFrame:
    """The rows of `summary` that have a triplet, with and in the order of their strongest."""
    best = rows.drop_duplicates(key)
    ranked = summary.iloc[best[key]].reset_index(drop=True)
    return ranked.assign(top_TF=best["TF"].to_numpy(object), top_score=best["Score"].to_numpy())
