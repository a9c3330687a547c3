"""Cis-co-accessibility networks (CCANs): modules of peaks that are linked among themselves."""

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pyreg.core.errors import require
from pyreg.core.log import log
from pyreg.core.parallel import progress
from pyreg.core.record import PathLike, Record
from pyreg.core.thresholds import CONFIDENT_Q
from pyreg.io.store.links import links_with_peaks, select_links
from pyreg.io.store.result import save
from pyreg.io.store.table_files import check_output
from pyreg.io.tables import TableSource

_LINKS_PER_STEP = 1.2
# The search ends once this many modules have been seen, and a fifth of them have merged away.
_ENOUGH_MODULES, _FALL = 50, 0.8
_COLUMNS = ["group", "ccan", "peak", "chrom", "start", "end", "links", "confident_links"]


def ccans(
    links: TableSource,
    *,
    group: str | None = None,
    cutoff: float | None = None,
    max_q: float | None = None,
    q_column: str = "q",
    min_peaks: int = 3,
    output: PathLike | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Find each group's modules of co-accessible peaks, by Louvain clustering.

    Args:
        links: The result of `coaccess`, or Cicero's connections.
        group: Use only this group's links.
        cutoff: The least score of a link. By default, per group, the one giving the most modules.
        max_q: Use only the links whose `q_column` is at most this. By default 0.1 if the
            links have a q; 1 takes all.
        q_column: `q`, `q_any` or `q_diff`.
        min_peaks: The fewest peaks of a module.
        output: A table to write.
        seed: Seeds the clustering.

    Returns:
        `group ccan peak chrom start end links confident_links`, a row per peak in a module.
        Modules are numbered along the genome within each group. `links` counts the peak's links
        inside its module, and `confident_links` those of them with `q_column` <= 0.1.
    """
    parameters = {"group": group, "cutoff": cutoff, "max_q": max_q, "q_column": q_column}
    record = Record("ccans", {"links": links}, parameters | {"min_peaks": min_peaks, "seed": seed})
    check_output(output, record)
    require(cutoff is None or 0 <= cutoff <= 1, f"cutoff must be from 0 to 1, not {cutoff}")
    require(min_peaks >= 2, f"min_peaks must be at least 2, not {min_peaks}")
    table, peaks = links_with_peaks(links, None, record)
    table = select_links(table, record, group=group, max_q=max_q, q_column=q_column, min_score=0)

    found, record.parameters["cutoffs"] = [], {}
    for name, own in progress("Modules", iterable=table.groupby("group", observed=True)):
        own = own.sort_values(["row1", "row2"])
        chosen = _best_cutoff(own, min_peaks, seed) if cutoff is None else cutoff
        record.parameters["cutoffs"][name] = chosen
        strong = own[own["score"] >= chosen]
        record.leave_out("links", len(own) - len(strong), f"below the cut-off of {name}")
        members = _members(strong, _modules(strong, min_peaks, seed), q_column)
        found.append(members.join(peaks.rename(columns={"name": "peak"})).assign(group=name))
        modules = members["ccan"].nunique()
        log.info(
            "%s: %d modules of %d peaks at a cut-off of %.3g", name, modules, len(members), chosen
        )
    result = pd.concat(found, ignore_index=True) if found else pd.DataFrame(columns=_COLUMNS)
    return save(result[_COLUMNS], record, output)


def _best_cutoff(links: pd.DataFrame, min_peaks: int, seed: int) -> float:
    """Lower the cut-off in steps; of those with the most modules, the lowest wins."""
    scores = np.sort(links["score"].to_numpy())[::-1]
    steps = int(np.log(len(scores)) / np.log(_LINKS_PER_STEP)) + 2
    counts = np.geomspace(1, len(scores), steps).round().astype(int)
    best, most = scores[0], 0
    for cutoff in pd.unique(scores[counts - 1]):
        modules = _modules(links[links["score"] >= cutoff], min_peaks, seed).nunique()
        if modules >= most:
            best, most = cutoff, modules
        elif most >= _ENOUGH_MODULES and modules < _FALL * most:
            break
    return float(best)


def _modules(links: pd.DataFrame, min_peaks: int, seed: int) -> pd.Series:
    """The module of each peak (by row) that lies in a large enough one."""
    rows, ends = np.unique(links[["row1", "row2"]].to_numpy(), return_inverse=True)
    (left, right), weights = ends.reshape(-1, 2).T, links["score"].to_numpy()
    graph = sparse.coo_array((weights, (left, right)), shape=(len(rows), len(rows)))
    count, labels = connected_components(graph, directed=False)
    component, total = labels[left], weights.sum()
    # Splitting a component of weight w gains at most w^2 / (2 total) of modularity, and loses at
    # least one link. That leaves few components for the slow clustering.
    sums = np.bincount(component, weights, count)
    may_split = np.flatnonzero((sums**2 > 2 * total * weights.min(initial=1))[component])
    for number, edges in pd.Series(may_split).groupby(component[may_split]):
        part = nx.Graph()
        part.add_weighted_edges_from(
            zip(*(a[edges].tolist() for a in (left, right, weights)), strict=True)
        )
        # At this resolution the part's modularity is its term in that of the whole graph.
        for community in nx.community.louvain_communities(
            part, resolution=sums[number] / total, seed=seed
        ):
            labels[list(community)], count = count, count + 1
    large = np.bincount(labels)[labels] >= min_peaks
    return pd.Series(pd.factorize(labels[large])[0] + 1, rows[large])


def _members(links: pd.DataFrame, modules: pd.Series, q_column: str) -> pd.DataFrame:
    inside = links[links["row1"].map(modules) == links["row2"].map(modules)]
    table = modules.sort_values(kind="stable").to_frame("ccan")
    confident = inside[inside[q_column] <= CONFIDENT_Q]
    for column, counted in [("links", inside), ("confident_links", confident)]:
        degrees = pd.concat([counted["row1"], counted["row2"]]).value_counts()
        table[column] = degrees.reindex(table.index, fill_value=0)
    return table if links[q_column].notna().any() else table.assign(confident_links=np.nan)
