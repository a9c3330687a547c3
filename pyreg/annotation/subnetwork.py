"""Picking the edges that a query touches, and filtering them by z-score."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyreg.annotation.queries import Matches
from pyreg.core.arrays import Indices, expand_ranges
from pyreg.core.record import Record
from pyreg.model.network import Network

_ROUNDING = 1e-12


def rows_by_element(network: Network, matches: Matches) -> pd.DataFrame:
    """`edge element item` for each element of each edge that an item touches."""
    edge, element = network.element_pairs()
    return _rows(edge, element, element, matches)


def rows_by_gene(network: Network, matches: Matches) -> pd.DataFrame:
    """The same for every element of the edges to the items' genes; -1 where an edge has none."""
    edges = np.flatnonzero(np.isin(network.gene, matches.partner))
    which, element = network.element_pairs(edges)
    bare = np.delete(edges, which)
    edge, element = np.append(edges[which], bare), np.append(element, np.full(len(bare), -1))
    return _rows(edge, element, network.gene[edge], matches)


def triplets(
    network: Network, rows: pd.DataFrame, min_z: float | None, record: Record
) -> pd.DataFrame:
    """`rows` with their edges' `TF TG Score z rank`, strongest first, less those below `min_z`."""
    edges = network.edge_table().iloc[np.unique(rows["edge"])].copy()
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


def _rows(
    edge: Indices, element: np.ndarray, partners: np.ndarray, matches: Matches
) -> pd.DataFrame:
    """Every row with every item that touches its partner."""
    order = np.argsort(matches.partner, kind="stable")
    counts = np.bincount(matches.partner, minlength=int(partners.max(initial=0)) + 1)
    touched = np.flatnonzero(counts[partners])
    last = np.cumsum(counts)[partners[touched]]
    owner, match = expand_ranges(last - counts[partners[touched]], last)
    row, item = touched[owner], matches.item[order[match]]
    rows = pd.DataFrame({"edge": edge[row], "element": element[row], "item": item})
    return rows.drop_duplicates()
