"""GraphML, as Cytoscape and Gephi read it."""

import json
import re

import networkx as nx
import pandas as pd

from pyreg.core.errors import LimitError
from pyreg.core.record import PathLike, Record
from pyreg.io.store.atomic import atomic_file

MAX_EDGES = 2_000_000

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_graphml(
    nodes: pd.DataFrame, edges: pd.DataFrame, directed: bool, path: PathLike, record: Record
) -> None:
    """The first column of `nodes` names them, and the first two of `edges` are their ends.

    The other columns become attributes, left off where they are missing.
    """
    if len(edges) > MAX_EDGES:
        raise LimitError(
            f"{len(edges):,} edges are past GraphML's limit here of {MAX_EDGES:,}; export fewer"
        )
    graph = nx.MultiDiGraph() if directed else nx.MultiGraph()
    graph.graph["pyreg"] = json.dumps(record.to_dict())
    for name, *values in nodes.itertuples(index=False):
        graph.add_node(_text(name), name=_text(name), **_attributes(nodes.columns[1:], values))
    for number, (source, target, *values) in enumerate(edges.itertuples(index=False)):
        graph.add_edge(
            _text(source), _text(target), f"e{number}", **_attributes(edges.columns[2:], values)
        )
    with atomic_file(path, record) as temporary:
        nx.write_graphml_xml(graph, temporary, named_key_ids=True)


def _text(value: str) -> str:
    return _NOT_IN_XML.sub(lambda match: f"%{ord(match[0]):02X}", value)


def _attributes(names: pd.Index, values: list) -> dict[str, object]:
    return {
        name: _text(value) if isinstance(value, str) else value
        for name, value in zip(names, values, strict=True)
        if not pd.isna(value)
    }
