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


def set_genes(rows: pd.DataFrame, items: pd.DataFrame, sets: pd.DataFrame | None) -> pd.DataFrame:
    """A row per credible set and gene, with the evidence summed over the set's variants.

    The variants of one name stand for a set where the file has none. Each set's best gene is first.
    """
    group = ["group"] if "group" in rows else []
    known = ["item", *group, "TG", "TF", "distance", "probability", "weight"]
    pairs = rows.drop_duplicates(["item", *group, "TG"]).filter(known)
    pairs = pairs.astype({"TG": object, "TF": object}).rename(columns={"TF": "top_TF"})
    pairs = pairs.join(items.filter(["query", "chrom", "pos"]), on="item")
    if sets is not None:
        pairs = pairs.merge(sets.drop_duplicates(list(sets.columns.drop("pip"))), on="item")
    names = pairs.get("credible_set", pairs["query"])
    pairs["credible_set"] = names.where(names != "", pairs["query"])
    factors = pairs.filter(["pip", "probability", "weight"])
    pairs["evidence"] = factors.prod(axis=1, skipna=False, min_count=1).astype(float)

    owner = [*pairs.columns.intersection(["trait"]), "credible_set", *group]
    pairs = pairs.sort_values("evidence", ascending=False, kind="stable")
    by_gene = pairs.groupby([*owner, "TG"], sort=False)["evidence"]
    sums = {
        "evidence": by_gene.transform("sum", min_count=1),
        "query_count": by_gene.transform("size"),
    }
    genes = pairs.assign(**sums).drop_duplicates([*owner, "TG"])
    genes = genes.sort_values("evidence", ascending=False, kind="stable")
    by_set = genes.groupby(owner, sort=False)
    genes = genes.assign(rank=by_set.cumcount() + 1).iloc[
        np.argsort(by_set.ngroup(), kind="stable")
    ]
    lead = ["query", "chrom", "pos", "pip", "distance", "probability", "weight", "top_TF"]
    return genes.filter([*owner, "TG", "rank", *sums, *lead]).reset_index(drop=True)


def _reach(groups: pd.Series, rows: pd.DataFrame, count: int) -> dict[str, np.ndarray]:
    genes, gene_count = joined(groups, rows["TG"], count)
    is_edge = rows["edge"] >= 0
    edge_count = _distinct(groups[is_edge], rows["edge"][is_edge], count)
    return {"TGs": genes, "gene_count": gene_count, "edge_count": edge_count}


def _distinct(groups: ArrayLike, members: pd.Series, count: int) -> Indices:
    pairs = pd.unique(members.to_numpy(np.int64) * count + np.asarray(groups))
    return np.bincount(pairs % max(count, 1), minlength=count)


def _ranked(summary: pd.DataFrame, rows: pd.DataFrame, key: str) -> pd.DataFrame:
    """The rows of `summary` that have a triplet, with and in the order of their strongest."""
    best = rows.drop_duplicates(key)
    ranked = summary.iloc[best[key]].reset_index(drop=True)
    ranked = ranked.assign(top_TF=best["TF"].to_numpy(object), top_score=best["Score"].to_numpy())
    if "evidence" not in rows:
        return ranked
    leading = best.filter(["TG", "distance", "probability", "evidence"]).reset_index(drop=True)
    return ranked.join(leading.rename(columns={"TG": "top_TG"}))
