"""Networks in PECA's, hReg-CNCC's or pyreg's columns, with or without a header."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pyreg.core.arrays import Indices
from pyreg.core.errors import InputError
from pyreg.core.record import Record, source_name
from pyreg.io.store.element_lists import ElementLists, parse_elements
from pyreg.io.tables import LINE, NUMBER, Column, Place, TableSource, is_text_file, read_batches
from pyreg.io.tables.layout import find_layout, split_fields
from pyreg.io.text import read_lines

TF = Column("TF", aliases=("source", "regulator"))
TG = Column("TG", aliases=("target", "gene", "target_gene"))
SCORE = Column("Score", "number", aliases=("weight",))
ELEMENTS = Column("REs", aliases=("CRM", "elements", "RE"), blank_ok=True)
_OPTIONAL = [
    Column("FDR", "number", required=False, blank_ok=True),
    Column("Support", "integer", required=False),
    Column("RESupport", required=False, blank_ok=True),
]


def read_network(
    source: TableSource, record: Record, *, need_elements: bool = True
) -> pd.DataFrame:
    """`TF TG Score REs`, and `FDR`, `Support` and `RESupport` where present; a row per edge."""
    columns = [replace(ELEMENTS, required=need_elements), *_OPTIONAL]
    table = pa.concat_tables(batch for batch, _ in network_batches(source, record, columns))
    if "REs" not in table.column_names:
        table = table.append_column("REs", pa.repeat("*", len(table)))
    network = table.to_pandas()
    keys = network.groupby(["TF", "TG"], sort=False).ngroup().to_numpy()
    lines = network.pop(LINE).to_numpy()
    order = np.argsort(keys, kind="stable")
    refuse_repeated_edges(keys[order], order, lines, source)
    return network


def network_batches(
    source: TableSource, record: Record, columns: Sequence[Column] = (ELEMENTS,)
) -> Iterator[tuple[pa.Table, ElementLists | None]]:
    """Checked batches of rows, each with its parsed elements."""
    name, wanted = source_name(source), [TF, TG, SCORE, *columns]
    fields = _headerless_fields(source)
    # The field after the elements holds more of them if their list was split with the row.
    spill = Column("after REs", required=False, blank_ok=True)
    if "FDR" in fields or (fields and "Support" not in (column.name for column in columns)):
        fields, wanted = (*fields[: fields.index("REs") + 1], spill.name), [*wanted, spill]
    for batch in read_batches(source, wanted, record, positional=fields):
        lines, scores = batch[LINE].to_numpy(), batch["Score"]
        if spill.name in batch.column_names:
            split = pc.match_substring_regex(batch[spill.name], r"[:_-]\d+[_:-]\d+$")
            cause = "is an element outside its column; put each list of elements in quotes"
            Place(name, lines).refuse(split, batch[spill.name], spill, cause)
            batch = batch.drop_columns(spill.name)
        Place(name, lines).refuse(pc.less(scores, 0), scores, SCORE, "is negative")
        has_elements = "REs" in batch.column_names
        lists = batch["REs"].combine_chunks() if has_elements else None
        yield batch, parse_elements(lists, name, lines) if has_elements else None


def refuse_repeated_edges(
    sorted_keys: Indices, order: Indices, lines: Indices, source: TableSource
) -> None:
    repeats = np.flatnonzero(sorted_keys[1:] == sorted_keys[:-1])
    if len(repeats):
        first, again = sorted(lines[order[repeats[0] : repeats[0] + 2]])
        cause = f"this TF and target also stand on line {first}; a network has each edge once"
        raise InputError(cause, source_name(source), int(again))


def explode_elements(network: pd.DataFrame) -> pd.DataFrame:
    """A row per edge and element of `read_network`'s table.

    `edge` is the row's position in `network`; `RE` (as spelled there) and `chrom` are categorical;
    `start` and `end` are the name's two numbers.
    """
    text = pa.chunked_array([pa.array(network["REs"].to_numpy(object), pa.large_string())])
    lists = pc.split_pattern(pc.replace_substring(text.combine_chunks(), ",", ";"), ";")
    names = pc.utf8_trim(lists.flatten(), " ")
    is_element = pc.invert(pc.is_in(names, pa.array(["", "*"], names.type)))
    distinct = names.filter(is_element).dictionary_encode()
    which, spelled = distinct.indices.to_numpy(), distinct.dictionary
    parsed = parse_elements(spelled, "the network", np.arange(len(spelled)))
    return pd.DataFrame(
        {
            "edge": pc.list_parent_indices(lists).filter(is_element).to_numpy(),
            "RE": pd.Categorical.from_codes(which, spelled.to_pylist()),
            "chrom": pd.Categorical.from_codes(parsed.contig[which], parsed.contig_names),
            "start": parsed.start[which],
            "end": parsed.end[which],
        }
    )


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
