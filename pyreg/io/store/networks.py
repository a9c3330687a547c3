"""Networks in PECA's, hReg-CNCC's or pyreg's columns, with or without a header."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pyreg.core.errors import InputError
from pyreg.core.record import Record, source_name
from pyreg.io.store.edge_names import EdgeNames
from pyreg.io.store.result import is_whole
from pyreg.io.tables import LINE, NUMBER, Column, Place, TableSource, is_text_file, read_batches
from pyreg.io.tables.layout import find_layout, split_fields
from pyreg.io.tables.read import Shortcut
from pyreg.io.text import read_lines
from pyreg.model.network import Network

NetworkSource: TypeAlias = TableSource | Network

TF = Column("TF", aliases=("source", "regulator"))
TG = Column("TG", aliases=("target", "gene", "target_gene"))
SCORE = Column("Score", "number", aliases=("weight",))
ELEMENTS = Column("REs", aliases=("CRM", "elements", "RE"), blank_ok=True)
_OPTIONAL = [
    Column("FDR", "number", required=False, blank_ok=True),
    Column("Support", "integer", required=False),
    Column("RESupport", required=False, blank_ok=True),
]


def load_network(
    source: NetworkSource,
    record: Record,
    *,
    need_elements: bool = True,
    columns: Sequence[Column] = _OPTIONAL,
) -> Network:
    """The network, with the further `columns`. An inferred one comes as its file would."""
    if is_whole(source):
        from pyreg.io.store.network_folder import only_network  # which imports this module

        source = only_network(source, record)
    if isinstance(source, Network):
        network = source if source.bound is None else source[:]
        is_as_read = network.score.dtype == np.float64
        return network if is_as_read else replace(network, score=network.score.astype(np.float64))
    names = EdgeNames(source_name(source))
    wanted = [replace(ELEMENTS, required=need_elements), *columns]
    table = pa.concat_tables(map(names.take, _batches(source, record, wanted, names.shortcut)))
    network = Network(
        names.distinct("TF"),
        names.distinct("TG"),
        names.parser.elements(),
        names.numbers("TF"),
        names.numbers("TG"),
        table["Score"].to_numpy(),
        names.first_listed(),
        names.numbers("REs"),
        {c.name: table[c.name] for c in columns if c.name in table.column_names},
    )
    _refuse_repeated_edges(network, table[LINE], source)
    return network


def _batches(
    source: TableSource, record: Record, columns: Sequence[Column], shortcut: Shortcut
) -> Iterator[pa.Table]:
    name, wanted = source_name(source), [TF, TG, SCORE, *columns]
    fields = _headerless_fields(source)
    # The field after the elements holds more of them if their list was split with the row.
    spill = Column("after REs", required=False, blank_ok=True)
    if "FDR" in fields or (fields and "Support" not in (column.name for column in columns)):
        fields, wanted = (*fields[: fields.index("REs") + 1], spill.name), [*wanted, spill]
    for batch in read_batches(source, wanted, record, positional=fields, shortcut=shortcut):
        lines, scores = batch[LINE].to_numpy(), batch["Score"]
        if spill.name in batch.column_names:
            split = pc.match_substring_regex(batch[spill.name], r"[:_-]\d+[_:-]\d+$")
            cause = "is an element outside its column; put each list of elements in quotes"
            Place(name, lines).refuse(split, batch[spill.name], spill, cause)
            batch = batch.drop_columns(spill.name)
        Place(name, lines).refuse(pc.less(scores, 0), scores, SCORE, "is negative")
        yield batch


def _refuse_repeated_edges(network: Network, lines: pa.ChunkedArray, source: TableSource) -> None:
    keys = network.tf.astype(np.int64) * len(network.genes) + network.gene
    ordered = np.sort(keys)
    if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
        first, again = lines.to_numpy()[keys == repeated[0]][:2]
        cause = f"this TF and target also stand on line {first}; a network has each edge once"
        raise InputError(cause, source_name(source), int(again))


def _headerless_fields(source: TableSource) -> tuple[str, ...]:
    """Without a header, a number in the fourth field is PECA's FDR."""
    fields = ("TF", "TG", "Score", "REs", "Support", "RESupport")
    peca = ("TF", "TG", "Score", "FDR", "REs")
    if not is_text_file(source):
        numbers = (
            isinstance(source, pd.DataFrame) and source.iloc[:, 3:4].select_dtypes("number").size
        )
        return peca if numbers else fields
    layout = find_layout(source, [TF, TG, SCORE], fields)
    if layout.has_header:
        return ()
    _, line = next(islice(read_lines(source, size=1 << 16), layout.first_line - 1, None))
    fourth = "".join(split_fields(line, layout.separator)[3:4])
    is_peca = NUMBER.fullmatch(fourth) or fourth.lower() in ("na", "nan")
    return peca if is_peca else fields
