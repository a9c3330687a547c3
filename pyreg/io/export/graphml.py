"""GraphML, as Cytoscape and Gephi read it."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any
from xml.sax.saxutils import escape

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pyreg.core.errors import LimitError
from pyreg.core.parallel import ordered_map
from pyreg.core.record import PathLike, Record
from pyreg.core.spill import Spill
from pyreg.io.store.atomic import atomic_file
from pyreg.io.store.table_files import join_text
from pyreg.io.tables import text_buffers
from pyreg.model.links import Links

MAX_EDGES = 10_000_000

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_ENTITIES = {'"': "&quot;", "\n": "&#10;", "\r": "&#13;", "\t": "&#09;"}
_PLAIN = bytes(sorted(set(range(32, 127)) - set(b'<>&"')))
_TEXT = pa.large_string()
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
        raise LimitError(f"{edges:,} edges or more are past {limit}; raise `min_score`")


def write_link_graph(links: Links, path: PathLike, record: Record) -> int:
    """An edge per link, with its group, its score and its q. Gives their number."""
    linked, measures = np.zeros(len(links.peaks), bool), ["score", *links.q_columns]
    spill = Spill()  # the nodes come first, and this is quicker than a second reading
    for batch in links.batches():
        require_few_edges(spill.rows + len(batch))
        spill.append(batch[["row1", "row2", "group", *measures]])
        linked[batch["row1"]] = linked[batch["row2"]] = True
    names, groups = (
        pa.array(np.asarray(n, object), _TEXT) for n in (links.peaks.names, links.groups)
    )
    nodes = pa.Table.from_pandas(links.peaks[linked].frame())
    nodes = nodes.add_column(0, "name", names.filter(linked))

    def table(batch: pd.DataFrame) -> pa.Table:
        own = {end: names.take(batch[end].to_numpy()) for end in ("row1", "row2")}
        own["group"] = groups.take(batch["group"].to_numpy())
        return pa.table(own | {name: pa.array(batch[name]) for name in measures})

    write_graphml(nodes, map(table, spill.batches()), False, path, record)
    return spill.rows


def write_graphml(
    nodes: pa.Table, edges: Iterable[pa.Table], directed: bool, path: PathLike, record: Record
) -> None:
    """The first column of `nodes` names them, and the first two of `edges` are their ends.

    The other columns become attributes, left off where they are missing. The edges come in one or
    more batches, and are written as they come.
    """
    first = next(edges := iter(edges))
    keys = [*_keys("edge", list(first.schema)[2:]), *_keys("node", list(nodes.schema))]
    keys += _keys("graph", [pa.field("pyreg", _TEXT)])
    graph = f'  <graph edgedefault="{"directed" if directed else "undirected"}">\n'

    def numbered() -> Iterator[tuple[int, pa.RecordBatch]]:
        done = 0
        for table in chain([first], edges):
            for rows in table.to_batches(_ROWS_PER_WRITE):
                yield done, rows
                done += len(rows)

    with atomic_file(path, record) as temporary, temporary.open("wb") as file:
        file.write("".join([_HEAD, *keys, graph]).encode())
        file.writelines(map(_node_text, nodes.to_batches(_ROWS_PER_WRITE)))
        file.writelines(ordered_map(lambda job: _edge_text(*job), numbered(), threads=None))
        stored = escape(json.dumps(record.to_dict()))
        file.write(f'    <data key="pyreg">{stored}</data>\n  </graph>\n</graphml>\n'.encode())


def _node_text(rows: pa.RecordBatch) -> memoryview:
    return _joined('    <node id="', _spelled(rows[0]), '">\n', *_data(rows, 0), "    </node>\n")


def _edge_text(before: int, rows: pa.RecordBatch) -> memoryview:
    ids = _spelled(pa.array(before + np.arange(len(rows))))
    ends = '    <edge source="', _spelled(rows[0]), '" target="', _spelled(rows[1])
    return _joined(*ends, '" id="e', ids, '">\n', *_data(rows, 2), "    </edge>\n")


def _keys(owner: str, fields: list[pa.Field]) -> Iterator[str]:
    for field in fields[::-1]:
        kind = "double" if pa.types.is_floating(field.type) else "string"
        kind, name = "long" if pa.types.is_integer(field.type) else kind, field.name
        yield f'  <key id="{name}" for="{owner}" attr.name="{name}" attr.type="{kind}" />\n'


def _data(rows: pa.RecordBatch, first: int) -> Iterator[pa.Array | str]:
    """The pieces of each row's attributes, from the column `first` on."""
    for name in rows.schema.names[first:]:
        pieces = f'      <data key="{name}">', _spelled(rows[name]), "</data>\n"
        if pieces[1].null_count:
            yield join_text(*pieces).fill_null("")
        else:
            yield from pieces


def _joined(*pieces: pa.Array | str) -> memoryview:
    characters, bounds = text_buffers(join_text(*pieces))
    return characters[: bounds[-1]].data


def _spelled(values: pa.Array) -> pa.Array:
    """As Python spells them. Arrow does the usual ones, and Python each distinct other."""
    if pa.types.is_floating(values.type):
        values = values.cast(pa.float64())
        size = np.abs(values.to_numpy(zero_copy_only=False))
        is_odd = (size < 1e-4) | (size >= 1e9) | (size == np.floor(size))
        values = pc.if_else(np.isnan(size), None, values)
    elif pa.types.is_integer(values.type):
        return values.cast(_TEXT)
    else:
        characters, bounds = text_buffers(values := values.cast(_TEXT))
        if not characters[bounds[0] : bounds[-1]].tobytes().translate(None, _PLAIN):
            return values
        is_odd = values.is_valid()
    spell: Any = _text if values.type == _TEXT else repr
    odd = values.filter(is_odd).dictionary_encode()
    spelled = pa.array(map(spell, odd.dictionary.to_pylist()), _TEXT).take(odd.indices)
    return pc.replace_with_mask(values.cast(_TEXT), is_odd, spelled)


def _text(value: str) -> str:
    return escape(_NOT_IN_XML.sub(lambda match: f"%{ord(match[0]):02X}", value), _ENTITIES)
