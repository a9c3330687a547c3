"""GraphML, as Cytoscape and Gephi read it."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import count
from xml.sax.saxutils import escape

import numpy as np
import pandas as pd

from pyreg.core.errors import LimitError
from pyreg.core.record import PathLike, Record
from pyreg.io.store.atomic import atomic_file
from pyreg.model.links import Links

MAX_EDGES = 2_000_000

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_ENTITIES = {'"': "&quot;", "\n": "&#10;", "\r": "&#13;", "\t": "&#09;"}
_TYPES = {"i": "long", "u": "long", "f": "double"}
_SITE = "http://graphml.graphdrawing.org/xmlns"
_HEAD = (
    f"<?xml version='1.0' encoding='utf-8'?>\n<graphml xmlns=\"{_SITE}\" "
    'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" '
    f'xsi:schemaLocation="{_SITE} {_SITE}/1.0/graphml.xsd">\n'
)
_ROWS_PER_WRITE = 20_000


def require_few_edges(edges: int) -> None:
    if edges > MAX_EDGES:
        limit = f"GraphML's limit here of {MAX_EDGES:,}"
        raise LimitError(f"{edges:,} edges or more are past {limit}; export fewer")


def write_link_graph(links: Links, columns: list[str], path: PathLike, record: Record) -> int:
    """An edge per link, with the `columns` of `Links.to_frame`. Gives their number."""
    linked, edges = np.zeros(len(links.peaks), bool), 0
    for batch in links.batches():
        require_few_edges(edges := edges + len(batch))
        linked[batch["row1"]] = linked[batch["row2"]] = True
    nodes = links.peaks[linked].frame()
    nodes.insert(0, "name", links.peaks.names[linked])
    write_graphml(nodes, (links.named(b)[columns] for b in links.batches()), False, path, record)
    return edges


def write_graphml(
    nodes: pd.DataFrame,
    edges: Iterable[pd.DataFrame],
    directed: bool,
    path: PathLike,
    record: Record,
) -> None:
    """The first column of `nodes` names them, and the first two of `edges` are their ends.

    The other columns become attributes, left off where they are missing. The edges come in one or
    more batches, and are written as they come.
    """
    numbers, name = count(), cache(_text)
    with atomic_file(path, record) as temporary, temporary.open("w", encoding="utf-8") as file:
        for number, batch in enumerate(edges):
            if number == 0:
                file.writelines([_HEAD, *_keys("edge", batch.iloc[:, 2:]), *_keys("node", nodes)])
                file.writelines(_keys("graph", pd.DataFrame(columns=["pyreg"])))
                file.write(f'  <graph edgedefault="{"directed" if directed else "undirected"}">\n')
                for node, data in zip(nodes.iloc[:, 0], _data(nodes), strict=True):
                    file.write(f'    <node id="{name(node)}">\n{data}    </node>\n')
            rows = zip(batch.iloc[:, 0], batch.iloc[:, 1], _data(batch.iloc[:, 2:]), strict=True)
            for source, target, data in rows:
                ends = f'source="{name(source)}" target="{name(target)}"'
                file.write(f'    <edge {ends} id="e{next(numbers)}">\n{data}    </edge>\n')
        stored = escape(json.dumps(record.to_dict()))
        file.write(f'    <data key="pyreg">{stored}</data>\n  </graph>\n</graphml>\n')


def _keys(owner: str, table: pd.DataFrame) -> Iterator[str]:
    for name, dtype in table.dtypes[::-1].items():
        kind = _TYPES.get(dtype.kind, "string")
        yield f'  <key id="{name}" for="{owner}" attr.name="{name}" attr.type="{kind}" />\n'


def _data(table: pd.DataFrame) -> Iterator[str]:
    """Each row's attributes."""
    for at in range(0, len(table), _ROWS_PER_WRITE):
        cells = []
        for name, column in table.iloc[at : at + _ROWS_PER_WRITE].items():
            spell = str if column.dtype.kind in _TYPES else cache(_text)
            values = zip(column.tolist(), column.notna().tolist(), strict=True)
            cells.append(
                [
                    f'      <data key="{name}">{spell(v)}</data>\n' if has else ""
                    for v, has in values
                ]
            )
        yield from map("".join, zip(*cells, strict=True))


def _text(value: str) -> str:
    return escape(_NOT_IN_XML.sub(lambda match: f"%{ord(match[0]):02X}", value), _ENTITIES)
