"""Links and networks in the layouts that other tools take."""

from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from pyreg.annotation.summaries import joined
from pyreg.command import command
from pyreg.core.errors import InputError, first_names, require
from pyreg.core.log import log
from pyreg.core.record import Record, source_name
from pyreg.io.export.browser_tracks import (
    TRACK_LINE,
    Tracks,
    Write,
    indexed_track_writer,
    track_writer,
    written_through,
)
from pyreg.io.export.graphml import require_few_edges, write_graphml, write_link_graph
from pyreg.io.export.ldsc import UNNAMED, element_groups, write_ldsc
from pyreg.io.export.pair_matrices import connections, write_varp
from pyreg.io.links.read import on_all_peaks, read_links
from pyreg.io.reference.regions import PLACE_COLUMNS
from pyreg.io.store.h5ad import check_h5ad
from pyreg.io.store.network_folder import (
    REGULON_COLUMNS,
    holds_networks,
    read_network,
    read_regulons,
)
from pyreg.io.store.networks import NetworkSource, load_network
from pyreg.io.store.result import OpenResult, save
from pyreg.io.store.table_files import check_output, table_writer
from pyreg.io.tables import Column, column_names, locate, read_table
from pyreg.model.intervals import Intervals
from pyreg.model.links import Links
from pyreg.model.network import Network
from pyreg.options.common import Q_COLUMNS
from pyreg.options.links import LINK_FORMATS, NETWORK_FORMATS, Export
from pyreg.pipeline.export_groups import export_bigwigs, export_igvf

_ONE_GROUP = ("cicero", "signac", "longrange")
_PEAK_COLUMNS = [Column("peak1"), Column("peak2")]
_QUERY = Column("query")
_ANNOTATION = [
    Column("TF"),
    Column("TG"),
    Column("Score", "number"),
    Column("RE", blank_ok=True),
    _QUERY,
]


@command(Export)
def export(options: Export, record: Record) -> pd.DataFrame:
    """The rows written; for `h5ad` and `graphml`, the links or edges; for `bigwig`, the files."""
    exports = {"bigwig": export_bigwigs, "igvf": export_igvf}
    rows, written = exports.get(options.format, _export_edges)(options, record)
    what = "files" if options.format == "bigwig" else "rows"
    log.info("Wrote %s %s to %s", f"{written:,}", what, options.output)
    return save(rows if options.collect else rows[:0], record, None)


def _export_edges(options: Export, record: Record) -> tuple[pd.DataFrame, int]:
    source, format, output = options.source, options.format, options.output
    if format in ("cicero", "signac", "decoupler"):
        check_output(output, record)
    elif format == "h5ad":
        check_h5ad(output, record)
    elif format == "celloracle" and Path(output).suffix.lower() != ".parquet":
        raise InputError("the name must end in .parquet", output)
    if OpenResult(source).command == "annotate":
        options = replace(options, source=(source := OpenResult(source).find("triplets")))
    is_links = isinstance(source, Links) or _has_columns(source, _PEAK_COLUMNS)
    if format not in (LINK_FORMATS if is_links else NETWORK_FORMATS):
        needed = "a network, not links" if is_links else "links, with the columns peak1 and peak2"
        raise InputError(f"the format {format} takes {needed}", source_name(source))
    made = OpenResult(source).record
    record.parameters["source"] = made.get("parameters", {})
    if format == "ldsc":
        rows = write_ldsc(_elements_by_group(options, record), output, record)
        return rows, len(rows)
    return (_export_links if is_links else _export_network)(options, record)


def _has_columns(source: NetworkSource, columns: list[Column]) -> bool:
    if isinstance(source, Network) or holds_networks(source):
        return False
    return len(locate(columns, column_names(source, columns))) == len(columns)


def _export_links(options: Export, record: Record) -> tuple[pd.DataFrame, int]:
    format, output = options.format, options.output
    require(options.sample is None, "`sample` goes with regulons or a result of network")
    links = on_all_peaks(read_links(options.source, record), options.peaks, record).select(
        record,
        group=options.group,
        max_q=options.max_q,
        q_column=options.q_column,
        min_score=options.min_score,
    )
    require(
        format not in _ONE_GROUP or len(links.groups) <= 1,
        f"the format {format} holds one group; choose with `group` among "
        + ", ".join(first_names(links.groups, 20)),
    )
    if format in ("h5ad", "graphml"):
        columns = ["peak1", "peak2", "group", "score"]
        if format == "h5ad":
            written = write_varp(links, output, record)
        else:
            written = write_link_graph(links, output, record)
        kept = links if options.collect else links.among(np.zeros(len(links.peaks), bool))
        return kept.to_frame()[[*columns, *Q_COLUMNS]], written

    writer: AbstractContextManager[Write]
    if format in ("cicero", "signac"):
        batches = connections(links, "_" if format == "cicero" else "-")
        writer = table_writer(output, record)
    elif format == "longrange":
        batches = Tracks(links).longrange()
        writer = indexed_track_writer(output, record, int(links.peaks.end.max(initial=0)))
    else:
        batches = Tracks(links).bedpe() if format == "bedpe" else Tracks(links).interact()
        writer = track_writer(output, record, TRACK_LINE * options.track_line)
    return written_through(writer, batches, options.collect)


def _export_network(options: Export, record: Record) -> tuple[pd.DataFrame, int]:
    require(options.group is None and options.max_q is None, "`group` and `max_q` go with links")
    source = options.source
    has_samples = holds_networks(source) or options.sample is not None
    if options.format == "decoupler" and (has_samples or _has_columns(source, REGULON_COLUMNS)):
        rows = _signed_weights(options, record)
        return save(rows, record, options.output), len(rows)
    if has_samples:
        source = read_network(source, options.sample)
    network = _read_edges(source, options.format == "celloracle", record)
    network = _above(network, options.min_score, record)
    if options.format == "graphml":
        require_few_edges(len(network))
        names = network.tfs.append(network.genes).unique()
        kinds = np.where(names.isin(network.tfs), "TF", "gene")
        nodes = pa.table({"name": list(names), "kind": kinds})
        write_graphml(nodes, network.batches(), True, options.output, record)
        return (network if options.collect else network[:0]).to_frame(), len(network)
    if options.format == "celloracle":
        rows = _base_grn(network, record)
    else:
        ends = {"source": network.tfs[network.tf], "target": network.genes[network.gene]}
        rows = pd.DataFrame(ends | {"weight": network.score})
    return save(rows, record, options.output), len(rows)


def _above(network: Network, min_score: float | None, record: Record) -> Network:
    if min_score is None:
        return network
    passed = network.score > min_score
    record.leave_out("edges", int((~passed).sum()), f"a score of at most {min_score:g}")
    return network[passed]


def _elements_by_group(options: Export, record: Record) -> dict[str, Intervals]:
    source, sample = options.source, options.sample
    require(options.max_q is None, "`max_q` goes with links")
    if not _has_columns(source, _ANNOTATION) and _has_columns(source, list(PLACE_COLUMNS)):
        require(sample is None, "`sample` goes with a result of network; give `group`")
        return element_groups(source, options.group, options.min_score, record)
    require(options.group is None, "`group` goes with links or elements")
    if sample is not None:
        samples = [sample]
    elif holds_networks(source):
        samples = list(OpenResult(source).table("networks", [Column("sample")], record)["sample"])
    else:
        return {
            UNNAMED: _above(_read_edges(source, True, record), options.min_score, record).elements
        }
    # An inferred network names all the elements that were scored, and a slice only its edges'.
    return {
        name: _above(read_network(source, name)[:], options.min_score, record).elements
        for name in samples
    }


def _signed_weights(options: Export, record: Record) -> pd.DataFrame:
    """decoupler needs a sign for every target, and most TFs activate most of theirs."""
    regulons = read_regulons(options.source, options.sample, record)
    if options.min_score is not None:
        passed = regulons["probability"] > options.min_score
        reason = f"a probability of at most {options.min_score:g}"
        record.leave_out("edges", int((~passed).sum()), reason)
        regulons = regulons[passed]
    record.checks["unsigned"] = unsigned = int(regulons["sign"].isna().sum())
    if unsigned:
        log.warning("%s targets have no sign, and are written as activated.", f"{unsigned:,}")
    weight = regulons["sign"].fillna(1) * regulons["probability"]
    rows = pd.DataFrame({"source": regulons["TF"], "target": regulons["TG"], "weight": weight})
    return rows.reset_index(drop=True)


def _read_edges(source: NetworkSource, need_elements: bool, record: Record) -> Network:
    if not _has_columns(source, _ANNOTATION):
        return load_network(source, record, need_elements=need_elements)

    rows = read_table(source, _ANNOTATION, record)
    edge = rows.groupby(["TF", "TG"], sort=False).ngroup()
    edges = rows.loc[~edge.duplicated(), ["TF", "TG", "Score"]]
    for name, column in [("REs", "RE"), ("query", "query")]:
        edges[name] = joined(edge, rows[column], len(edges))[0]
    return load_network(edges, record, columns=[_QUERY])


def _base_grn(network: Network, record: Record) -> pd.DataFrame:
    """A row per element and gene, with a 1 for each TF that reaches the gene through it."""
    edge, element = network.element_pairs()
    record.leave_out("edges", len(network) - len(np.unique(edge)), "no element")
    keys = ["peak_id", "gene_short_name"]
    require(not network.tfs.isin(keys).any(), "a TF has the name of a key column")
    (tf, tfs), (gene, genes) = (pd.factorize(n, sort=True) for n in (network.tfs, network.genes))
    pairs, row = np.unique(gene[network.gene[edge]] << 32 | element, return_inverse=True)
    binds = np.zeros((len(pairs), len(tfs)), np.int8, order="F")
    binds[row, tf[network.tf[edge]]] = 1
    table = pd.DataFrame(binds, columns=tfs)
    table.insert(0, keys[0], network.elements.spelled()[pairs & 0xFFFFFFFF])
    table.insert(1, keys[1], genes[pairs >> 32])
    return table
