"""The rows of an annotation, ranked by each variant's own evidence."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pyreg.annotation import subnetwork
from pyreg.annotation.element_genes import ElementGenes
from pyreg.annotation.queries import Matches
from pyreg.core.record import Record
from pyreg.model.intervals import Intervals
from pyreg.model.network import Network
from pyreg.motifs.allele_binding import AlleleBinding
from pyreg.options.annotation import Annotate

MEASURES = [
    "group",
    "distance",
    "probability",
    "weight",
    "binding",
    "evidence",
    "binding_probability",
]

_NO_EDGE = {"TF": "", "Score": np.nan, "z": np.nan, "edge": -1}


def all_elements(network: Network | None, genes: ElementGenes | None) -> Intervals:
    """Those of the network, and then those of the table."""
    if genes is None:
        assert network is not None
        return network.elements
    own = replace(genes.elements, labels=genes.elements.spelled())
    if network is None:
        return own
    both = Intervals.concat([network.elements, own])
    return replace(both, labels=np.append(network.elements.names, own.names))


def ranked_rows(
    network: Network | None,
    genes: ElementGenes | None,
    matches: Matches,
    options: Annotate,
    record: Record,
) -> pd.DataFrame:
    """`item element edge TF TG Score z rank` and the `MEASURES` that are known, the best first.

    `element` is a row of `all_elements`. `edge` is -1 where no TF is known to take part.
    """
    if network is None:
        assert genes is not None
        rows = _pair_rows(genes, matches, 0, by_gene=options.targets is not None)
        if not any(genes.pairs["group"].unique()):
            rows = rows.drop(columns="group")
    else:
        pick = subnetwork.rows_by_element if options.targets is None else subnetwork.rows_by_gene
        rows = subnetwork.triplets(network, pick(network, matches), options.min_z, record)
        if genes is not None:
            rows = _with_genes(rows, network, genes, matches, options.min_z is None)
    factors = [] if genes is None else [rows[genes.measure].to_numpy()]
    if "pip" in matches.items:
        factors.append(matches.items["pip"].to_numpy()[rows["item"]])
    if not factors:
        return rows
    rows = rows.assign(evidence=np.prod(factors, axis=0))
    if genes is not None:
        rows = rows.assign(distance=rows["distance"].round().astype("Int64"))
        passes = rows[genes.measure] >= options.min_probability
        lost = rows[~passes].drop_duplicates(["item", "TG"])
        record.leave_out("pairs of a query and a gene", len(lost), "below `min_probability`")
        rows = rows[passes]
        lost = matches.items["query"].drop(index=rows["item"].unique())
        record.leave_out("queries", len(lost), "no gene or edge passes the filters", lost)
    return _ranked(rows)


def with_own_binding(rows: pd.DataFrame, bound: AlleleBinding) -> pd.DataFrame:
    """`rows` ranked anew, with the TFs' binding in each row's own element.

    The edge's share stays a factor, since only it knows whether the TF is at work in these cells.
    """
    if "binding" not in rows:
        return rows
    tf, names = pd.factorize(rows["TF"])
    own = pd.Series(bound.at(rows["element"].to_numpy(), tf, names))
    both = own * rows["binding"]
    best = both.groupby([rows["item"], rows["TG"]]).transform("max")
    share = (both / best).where(best.notna(), rows["binding"])
    return _ranked(rows.assign(binding=share, binding_probability=own))


def _ranked(rows: pd.DataFrame) -> pd.DataFrame:
    keys = {"evidence": False}
    for measure in rows.columns.intersection(["probability", "weight"]):
        keys |= {measure: False, "distance": True, "item": True, "TG": True}
    keys |= {"binding": False} if "binding" in rows else {}
    rows = rows.sort_values(list(keys), ascending=list(keys.values()), kind="stable")
    return rows.reset_index(drop=True).assign(rank=np.arange(len(rows)) + 1)


def _pair_rows(
    genes: ElementGenes, matches: Matches, first: int, by_gene: bool = False
) -> pd.DataFrame:
    """The pairs that the items touch. The table's elements are numbered from `first`."""
    pairs = genes.pairs.assign(element=genes.pairs["element"] + first)
    partner = pairs["TG"].cat.codes if by_gene else pairs["element"]
    touching = pd.DataFrame({"item": matches.item, "partner": matches.partner})
    rows = touching.merge(pairs.assign(partner=partner)).drop(columns="partner")
    return rows.astype({"TG": object, "group": object}).assign(**_NO_EDGE)


def _with_genes(
    rows: pd.DataFrame, network: Network, genes: ElementGenes, matches: Matches, bare: bool
) -> pd.DataFrame:
    """The edges' `rows` with their measures and, if `bare`, the items' genes that have no edge."""
    rows = rows.astype({"TF": object, "TG": object})
    rows = rows.join(genes.at(network.elements, rows))
    rows["binding"] = _binding(rows, network, genes)
    if not bare:
        return rows
    first, pair = len(network.elements), ["item", "TG"]
    more = _pair_rows(genes, matches, first).sort_values(
        genes.measure, ascending=False, kind="stable"
    )
    more = more.drop_duplicates(pair).set_index(pair)
    more = more[~more.index.isin(pd.MultiIndex.from_frame(rows[pair]))].reset_index()
    more = more.assign(**genes.at(genes.elements, more.assign(element=more["element"] - first)))
    columns = rows.columns
    parts = [part for part in (rows, more.drop(columns=["group", "Score", "z"])) if len(part)] or [
        rows
    ]
    return pd.concat(parts, ignore_index=True).reindex(columns=columns)


def _binding(rows: pd.DataFrame, network: Network, genes: ElementGenes) -> pd.Series:
    """Without a genome, a TF's binding as a share of the best TF's for that gene.

    A score sums binding over the edge's elements, each weighed for the gene. Less those weights it
    is the mean binding, times the TF's activity and a factor that the gene's edges share.
    """
    edges, position = np.unique(rows["edge"], return_inverse=True)
    edge, element = network.element_pairs(edges)
    listed = pd.DataFrame({"element": element, "TG": network.genes[network.gene[edges][edge]]})
    total = np.bincount(edge, genes.at(network.elements, listed)[genes.measure], len(edges))
    mean = rows["Score"] / np.where(total > 0, total, np.nan)[position]
    return mean / mean.groupby([rows["item"], rows["TG"]]).transform("max")
