"""Cis-co-accessibility networks (CCANs): modules of peaks that are linked among themselves."""

from collections import defaultdict
from collections.abc import Iterator

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pyreg.command import command
from pyreg.core.log import log
from pyreg.core.parallel import progress
from pyreg.core.record import Record
from pyreg.core.spill import Spill, gathered
from pyreg.core.thresholds import CONFIDENT_Q
from pyreg.io.links.read import read_links
from pyreg.io.store.result import save_batches
from pyreg.model.links import Links
from pyreg.options.links import Ccans

_LINKS_PER_STEP = 1.2
# The search ends once this many modules have been seen, and a fifth of them have merged away.
_ENOUGH_MODULES, _FALL = 50, 0.8
_SCHEMA = pa.schema(
    (name, pa.string() if name in ("group", "peak", "chrom") else pa.int64())
    for name in ("group", "ccan", "peak", "chrom", "start", "end", "links", "confident_links")
)


@command(Ccans)
def ccans(options: Ccans, record: Record) -> pd.DataFrame:
    """`group ccan peak chrom start end links confident_links`, a row per peak in a module.
    Modules are numbered along the genome within each group. `links` counts the peak's links
    inside its module, and `confident_links` those of them with `q_column` <= 0.1.
    """
    links = read_links(options.links, record).select(
        record, group=options.group, max_q=options.max_q, q_column=options.q_column, min_score=0
    )
    tables = _group_tables(links, options, record)
    return save_batches(tables, record, options.output, options.collect)


def _group_tables(links: Links, options: Ccans, record: Record) -> Iterator[pa.Table]:
    # Louvain needs a group's links at once, so the other groups wait on disk.
    waiting, has_q = defaultdict[int, Spill](Spill), np.zeros(len(links.groups), bool)
    for batch in gathered(links.batches()):
        q, group = batch[options.q_column], batch["group"].to_numpy()
        has_q[group[q.notna()]] = True
        rows = batch[["row1", "row2", "score"]].assign(confident=q <= CONFIDENT_Q)
        for code, own in rows.groupby(group):
            waiting[code].append(own)

    record.parameters["cutoffs"] = {}
    yield _SCHEMA.empty_table()
    for code in progress("Modules", iterable=sorted(waiting)):
        name = links.groups[code]
        members = _cluster(waiting.pop(code), name, options, record)
        peaks = links.peaks[members.index]
        table = peaks.frame().assign(group=name, peak=peaks.names, **members.reset_index(drop=True))
        table["confident_links"] = table["confident_links"] if has_q[code] else None
        yield pa.Table.from_pandas(table, _SCHEMA, nthreads=1).replace_schema_metadata()


def _cluster(stored: Spill, name: str, options: Ccans, record: Record) -> pd.DataFrame:
    links, cutoff = pd.concat(stored.batches(), ignore_index=True), options.cutoff
    if cutoff is None:
        cutoff = _best_cutoff(links, options.min_peaks, options.seed)
    record.parameters["cutoffs"][name] = cutoff
    strong = links[links["score"] >= cutoff]
    record.leave_out("links", len(links) - len(strong), f"below the cut-off of {name}")
    members = _members(strong, _modules(strong, options.min_peaks, options.seed))
    modules = members["ccan"].nunique()
    log.info("%s: %d modules of %d peaks at a cut-off of %.3g", name, modules, len(members), cutoff)
    return members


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
        part, columns = nx.Graph(), (a[edges].tolist() for a in (left, right, weights))
        part.add_weighted_edges_from(zip(*columns, strict=True))
        # At this resolution the part's modularity is its term in that of the whole graph.
        resolution = sums[number] / total
        for community in nx.community.louvain_communities(part, resolution=resolution, seed=seed):
            labels[list(community)], count = count, count + 1
    large = np.bincount(labels)[labels] >= min_peaks
    return pd.Series(pd.factorize(labels[large])[0] + 1, rows[large])


def _members(links: pd.DataFrame, modules: pd.Series) -> pd.DataFrame:
    inside = links[links["row1"].map(modules) == links["row2"].map(modules)]
    table = modules.sort_values(kind="stable").to_frame("ccan")
    for column, counted in [("links", inside), ("confident_links", inside[inside["confident"]])]:
        degrees = pd.concat([counted["row1"], counted["row2"]]).value_counts()
        table[column] = degrees.reindex(table.index, fill_value=0)
    return table
