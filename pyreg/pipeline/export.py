"""Links and networks in the layouts that other tools take."""

from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from pyreg.core.errors import InputError, first_names, require
from pyreg.core.log import log
from pyreg.core.record import PathLike, Record, source_name
from pyreg.io.cells.read import CellSource
from pyreg.io.export import browser_tracks
from pyreg.io.export.graphml import write_graphml
from pyreg.io.store.atomic import check_destination
from pyreg.io.store.h5ad import check_h5ad
from pyreg.io.store.links import (
    Q_COLUMNS,
    link_peaks,
    links_with_peaks,
    select_links,
    source_record,
)
from pyreg.io.store.networks import explode_elements, read_network
from pyreg.io.store.result import save
from pyreg.io.store.table_files import check_output
from pyreg.io.tables import Column, TableSource, column_names, locate, read_table
from pyreg.model.intervals import Intervals

LINK_FORMATS = ("cicero", "signac", "bedpe", "interact", "longrange", "h5ad", "graphml")
NETWORK_FORMATS = ("graphml", "decoupler", "celloracle")

_ONE_GROUP = ("cicero", "signac", "longrange")
_PEAK_COLUMNS = [Column("peak1"), Column("peak2")]
_ANNOTATION = [
    Column("TF"),
    Column("TG"),
    Column("Score", "number"),
    Column("RE", blank_ok=True),
    Column("query"),
]


def export(
    source: TableSource,
    format: str,
    output: PathLike,
    *,
    group: str | None = None,
    max_q: float | None = None,
    q_column: str = "q",
    min_score: float | None = None,
    peaks: CellSource | None = None,
    track_line: bool = False,
    collect: bool = True,
) -> pd.DataFrame:
    """Write links or a network for another tool.

    Args:
        source: Links, a network, or the result of `annotate`.
        format: For links `cicero`, `signac`, `bedpe`, `interact`, `longrange`, `h5ad` or `graphml`;
            for networks `graphml`, `decoupler` or `celloracle`.
        output: The file to write.
        group: Export only this group's links. `cicero`, `signac` and `longrange` hold one group.
        max_q: Export only the links whose `q_column` is at most this. By default 0.1 if the
            links have a q; 1 takes all.
        q_column: `q`, `q_any` or `q_diff`.
        min_score: Export only what scores above this.
        peaks: For `h5ad`, the cells' matrix or a BED file, to keep all its peaks in order.
        track_line: For `interact`, start with the line that a custom track needs.

    Returns:
        The rows written; for `h5ad` and `graphml`, the links or edges.
    """
    formats = dict.fromkeys(LINK_FORMATS + NETWORK_FORMATS)
    require(format in formats, f"no format {format!r}; there are {', '.join(formats)}")
    require(peaks is None or format == "h5ad", "--peaks goes with the format h5ad")
    require(not track_line or format == "interact", "--track-line goes with the format interact")
    parameters = {"format": format, "group": group, "max_q": max_q, "q_column": q_column}
    record = Record(
        "export", {"source": source, "peaks": peaks}, parameters | {"min_score": min_score}
    )
    _check_name(format, output, record)
    is_links = bool(locate(_PEAK_COLUMNS, column_names(source, _PEAK_COLUMNS)))
    if format not in (LINK_FORMATS if is_links else NETWORK_FORMATS):
        needed = "a network, not links" if is_links else "links, with the columns peak1 and peak2"
        raise InputError(f"the format {format} takes {needed}", source_name(source))
    record.parameters["source"] = source_record(source).get("parameters", {})

    if is_links:
        links, peak_table = links_with_peaks(source, peaks, record)
        links = select_links(
            links, record, group=group, max_q=max_q, q_column=q_column, min_score=min_score
        )
        rows = _export_links(links, peak_table, format, output, track_line, record)
    else:
        require(group is None and max_q is None, "--group and --max-q go with links")
        network = _read_edges(source, format == "celloracle", record)
        if min_score is not None:
            passed = network["Score"] > min_score
            record.leave_out("edges", int((~passed).sum()), f"a score of at most {min_score:g}")
            network = network[passed].reset_index(drop=True)
        rows = _export_network(network, format, output, record)
    log.info("Wrote %s rows to %s", f"{len(rows):,}", output)
    return save(rows, record, None)


def _check_name(format: str, output: PathLike, record: Record) -> None:
    check_destination(output, record)
    if format in ("cicero", "signac", "decoupler"):
        check_output(output, record)
    elif format == "h5ad":
        check_h5ad(output, record)
    elif format == "celloracle" and Path(output).suffix.lower() != ".parquet":
        raise InputError("the name must end in .parquet", output)


def _export_links(
    links: pd.DataFrame,
    peaks: pd.DataFrame,
    format: str,
    output: PathLike,
    track_line: bool,
    record: Record,
) -> pd.DataFrame:
    groups = links["group"].cat.categories
    require(
        format not in _ONE_GROUP or len(groups) <= 1,
        f"the format {format} holds one group; choose with --group among "
        + ", ".join(first_names(groups, 20)),
    )
    rows = links[["peak1", "peak2", "group", "score", *Q_COLUMNS]].reset_index(drop=True)
    if format in ("cicero", "signac"):
        rows = save(_connections(links, peaks, "_" if format == "cicero" else "-"), record, output)
    elif format == "bedpe":
        browser_tracks.write_track(rows := browser_tracks.bedpe_rows(links), output, record)
    elif format == "interact":
        rows = browser_tracks.interact_rows(links)
        browser_tracks.write_track(rows, output, record, browser_tracks.TRACK_LINE * track_line)
    elif format == "longrange":
        browser_tracks.write_indexed_track(
            rows := browser_tracks.longrange_rows(links), output, record
        )
    elif format == "h5ad":
        save(_pairwise(links, peaks, record), record, output)
    else:
        write_graphml(link_peaks(links), rows, False, output, record)
    return rows


def _connections(links: pd.DataFrame, peaks: pd.DataFrame, between: str) -> pd.DataFrame:
    """Both directions, since CellOracle joins on the first peak alone."""
    chrom, start, end = (peaks[column].astype(str) for column in ("chrom", "start", "end"))
    names = chrom + between + start + between + end
    first = np.concatenate([links["row1"], links["row2"]])
    second = np.concatenate([links["row2"], links["row1"]])
    order = np.lexsort((second, first))
    return pd.DataFrame(
        {
            "Peak1": pd.Categorical.from_codes(first[order], names),
            "Peak2": pd.Categorical.from_codes(second[order], names),
            "coaccess": np.tile(links["score"], 2)[order],
        }
    )


def _pairwise(links: pd.DataFrame, peaks: pd.DataFrame, record: Record) -> AnnData:
    result = AnnData(var=peaks.set_index("name").rename_axis(None))
    groups = links["group"].cat.categories
    # In HDF5 a slash in a key opens a subgroup, and a lone dot is the group itself.
    keys = groups.astype(str).str.replace(r"[%/\0]|^\.$", lambda m: f"%{ord(m[0]):02X}", regex=True)
    for key, (_, own) in zip(keys, links.groupby("group", observed=False), strict=True):
        half = sparse.csr_matrix((own["score"], (own["row1"], own["row2"])), (len(peaks),) * 2)
        result.varp[key] = half + half.T
    result.uns["groups"] = dict(zip(keys, groups, strict=True))
    made_with = record.to_dict()["parameters"]["source"]
    result.uns["parameters"] = {
        k: v for k, v in made_with.items() if isinstance(v, str | int | float)
    }
    return result


def _read_edges(source: TableSource, need_elements: bool, record: Record) -> pd.DataFrame:
    if len(locate(_ANNOTATION, column_names(source, _ANNOTATION))) < len(_ANNOTATION):
        return read_network(source, record, need_elements=need_elements)

    def joined(names: pd.Series) -> str:
        return ";".join(names.unique())

    edges = read_table(source, _ANNOTATION, record).groupby(
        ["TF", "TG"], sort=False, as_index=False
    )
    return edges.agg(Score=("Score", "first"), REs=("RE", joined), query=("query", joined))


def _export_network(
    network: pd.DataFrame, format: str, output: PathLike, record: Record
) -> pd.DataFrame:
    if format == "decoupler":
        rows = network[["TF", "TG", "Score"]].set_axis(["source", "target", "weight"], axis=1)
        return save(rows, record, output)
    if format == "celloracle":
        return save(_base_grn(network, record), record, output)
    nodes = pd.DataFrame({"name": pd.concat([network["TF"], network["TG"]]).unique()})
    nodes["kind"] = np.where(nodes["name"].isin(network["TF"]), "TF", "gene")
    write_graphml(nodes, network, True, output, record)
    return network


def _base_grn(network: pd.DataFrame, record: Record) -> pd.DataFrame:
    """A row per element and gene, with a 1 for each TF that reaches the gene through it."""
    elements = explode_elements(network)
    record.leave_out("edges", len(network) - elements["edge"].nunique(), "no element")
    tf, tfs = pd.factorize(network["TF"], sort=True)
    require(not tfs.isin(["peak_id", "gene_short_name"]).any(), "a TF has the name of a key column")
    gene, genes = pd.factorize(network["TG"], sort=True)
    element = elements["RE"].cat.codes.to_numpy(np.int64)
    _, first, row = np.unique(
        gene[elements["edge"]] << 32 | element, return_index=True, return_inverse=True
    )
    binds = np.zeros((len(first), len(tfs)), np.int8, order="F")
    binds[row, tf[elements["edge"]]] = 1
    table = pd.DataFrame(binds, columns=tfs)
    table.insert(
        0,
        "peak_id",
        pd.Series(
            Intervals.of(elements.iloc[first]).spelled(), elements.iloc[first].index
        ).to_numpy(),
    )
    table.insert(1, "gene_short_name", genes[gene[elements["edge"].iloc[first]]])
    return table
