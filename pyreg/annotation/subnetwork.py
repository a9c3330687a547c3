"""Picking the edges that a query touches, and filtering them by z-score."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyreg.annotation.queries import Matches
from pyreg.core.arrays import Indices, expand_ranges
from pyreg.core.record import Record

_ROUNDING = 1e-12


def distinct_elements(modules: pd.DataFrame) -> pd.DataFrame:
    """`chrom start end` of each category of `explode_elements`' RE, in the categories' order."""
    _, first = np.unique(modules["RE"].cat.codes, return_index=True)
    return modules.iloc[first][["chrom", "start", "end"]].reset_index(drop=True)


def rows_by_element(modules: pd.DataFrame, matches: Matches) -> pd.DataFrame:
    """`edge RE item` for each element of each edge that an item touches."""
    row, item = _join(modules["RE"].cat.codes.to_numpy(), matches)
    return modules.iloc[row][["edge", "RE"]].assign(item=item).drop_duplicates()


def rows_by_gene(modules: pd.DataFrame, genes: Indices, matches: Matches) -> pd.DataFrame:
    """The same for every element of the edges to the items' genes; `*` where an edge has none."""
    spelled = modules["RE"].cat.add_categories("*")
    bare = np.flatnonzero(np.bincount(modules["edge"], minlength=len(genes)) == 0)
    edges = np.append(modules["edge"], bare)
    codes = np.append(spelled.cat.codes, np.full(len(bare), len(spelled.cat.categories) - 1))
    row, item = _join(genes[edges], matches)
    elements = pd.Categorical.from_codes(codes[row], dtype=spelled.dtype)
    return pd.DataFrame({"edge": edges[row], "RE": elements, "item": item}).drop_duplicates()


def triplets(
    network: pd.DataFrame, rows: pd.DataFrame, min_z: float | None, record: Record
) -> pd.DataFrame:
    """`rows` with their edges' `TF TG Score z rank`, strongest first, less those below `min_z`."""
    edges = network.iloc[np.unique(rows["edge"])][["TF", "TG", "Score"]]
    edges = edges.astype({"TF": "category", "TG": "category"})
    edges["z"] = z_scores(edges["Score"], edges["TG"].cat.codes)
    if min_z is not None:
        passes = edges["z"] >= min_z - _ROUNDING
        record.leave_out("edges", int((~passes).sum()), f"z-score below {min_z:g}")
        edges = edges[passes]
    edges = edges.sort_values(["Score", "TG", "TF"], ascending=[False, True, True])
    edges["rank"] = np.arange(len(edges)) + 1

    ranks = np.zeros(len(network), dtype=np.int64)
    ranks[edges.index] = edges["rank"]
    rank = ranks[rows["edge"]]
    order = np.argsort(rank, kind="stable")[np.count_nonzero(rank == 0) :]
    parts = edges.iloc[rank[order] - 1], rows.iloc[order]
    return pd.concat([part.reset_index(drop=True) for part in parts], axis=1)


def z_scores(scores: pd.Series, genes: pd.Series) -> NDArray[np.float64]:
    """Each score against the mean and population standard deviation of its gene's scores."""
    by_gene = scores.groupby(genes)
    varies = by_gene.transform("max") > by_gene.transform("min")
    z = (scores - by_gene.transform("mean")) / by_gene.transform("std", ddof=0)
    return z.where(varies, 0.0).to_numpy()


def _join(partners: Indices, matches: Matches) -> tuple[Indices, Indices]:
    """Every position in `partners` with every item that touches the partner there."""
    order = np.argsort(matches.partner, kind="stable")
    counts = np.bincount(matches.partner, minlength=int(partners.max(initial=0)) + 1)
    touched = np.flatnonzero(counts[partners])
    last = np.cumsum(counts)[partners[touched]]
    owner, match = expand_ranges(last - counts[partners[touched]], last)
    return touched[owner], matches.item[order[match]]
