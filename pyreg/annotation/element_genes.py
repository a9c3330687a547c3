"""What `annotate` looks into: a network's edges, the genes of elements, or both."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pyreg.core.errors import InputError, first_names, no_match, require
from pyreg.core.log import log
from pyreg.core.record import Record, is_path, source_name
from pyreg.io.reference.regions import PLACE_COLUMNS, check_coordinates
from pyreg.io.store.element_pairs import groups_in
from pyreg.io.store.network_folder import holds_networks, listed_sample, read_network
from pyreg.io.store.networks import TF, TG, load_network
from pyreg.io.store.result import OpenResult
from pyreg.io.tables import LINE, Column, column_names, optional, read_batches
from pyreg.io.tables.delimited import Rows
from pyreg.io.tables.layout import Layout, locate
from pyreg.model.intervals import PLACE, Intervals
from pyreg.model.network import Network
from pyreg.options.annotation import Annotate

_MEASURES = ("probability", "weight", "distance", "openness")
_COLUMNS = [
    *PLACE_COLUMNS,
    TG,
    optional("group", "sample"),
    *(Column(name, "number", required=False) for name in _MEASURES),
]


@dataclass(frozen=True)
class ElementGenes:
    """`pairs` has `element TG group distance` and `measure`: `probability`, or else `weight`."""

    elements: Intervals
    openness: np.ndarray | None
    pairs: pd.DataFrame
    measure: str

    @property
    def genes(self) -> pd.Index:
        return self.pairs["TG"].cat.categories

    def at(self, elements: Intervals, asked: pd.DataFrame) -> pd.DataFrame:
        """`distance` and `measure` for each row `element TG`, whose `elements` are another set.

        In each group the likeliest overlapping element counts, and the groups are averaged.
        """
        used = np.unique(asked["element"])
        own, other = elements[used].overlap_pairs(self.elements)
        near = self.pairs[np.isin(self.pairs["element"], other, kind="table")]
        found = pd.DataFrame({"asked": used[own], "element": other}).merge(near)
        found = found.astype({"TG": object}).sort_values(self.measure, ascending=False)
        by_pair = found.drop_duplicates(["asked", "TG", "group"]).groupby(["asked", "TG"])
        known = by_pair.agg({"distance": "first", self.measure: "sum"})
        known[self.measure] /= self.pairs["group"].nunique()
        keys = pd.MultiIndex.from_arrays([asked["element"], asked["TG"].astype(object)])
        return known.reindex(keys).set_axis(asked.index).fillna({self.measure: 0})


def load_sources(options: Annotate, record: Record) -> tuple[Network | None, ElementGenes | None]:
    """Variants in a network of a result of `network` are ranked by that result's elements."""
    source, table, groups = options.network, options.elements, options.group
    if _is_element_table(source):
        require(table is None, "`elements` goes with a network, not with a table of elements")
        require(options.min_z is None, "`min_z` needs a network's edges; try `min_probability`")
        return None, _read(source, groups, record)

    if holds_networks(source):
        require(len(groups or ()) <= 1, "choose one sample's network with `group`")
        network = load_network(read_network(source, groups[0] if groups else None), record)
        table = source if table is None else table
    else:
        network = load_network(source, record, columns=())
        require(table is not None or not groups, "`group` needs `elements` or a result of network")
        if table is None and is_path(source) and (sample := listed_sample(Path(source))):
            table, groups = Path(source).parent, [sample]
    if table is None or options.variants is None:
        if options.min_probability:
            raise InputError("`min_probability` needs `variants` and the network's `elements`")
        return network, None
    genes = _read(table, groups, record)
    if not groups and len(present := genes.pairs["group"].unique()) > 1:
        cause = f"say with `group` which are the network's: {', '.join(first_names(present, 20))}"
        raise InputError(cause, source_name(table))
    if not network.genes.isin(names := genes.pairs["TG"].unique()).any():
        raise no_match("gene", source_name(table), names, source_name(source), network.genes)
    log.info("Ranking by the elements' %s in %s", genes.measure, source_name(table))
    return network, genes


def _is_element_table(source: Any) -> bool:
    if isinstance(source, Network) or holds_networks(source):
        return False
    found = locate([*PLACE_COLUMNS, TG, TF], column_names(source, [*PLACE_COLUMNS, TG]))
    return found.keys() == {*PLACE, "TG"}


def _read(source: Any, groups: Sequence[str] | None, record: Record) -> ElementGenes:
    name, whole = source_name(source), OpenResult(source).find("elements")
    if whole is None:
        raise InputError("this result has no table 'elements'", name)
    skip = partial(_other_samples, groups) if groups and holds_networks(source) else None
    parts = read_batches(whole, _COLUMNS, record, shortcut=skip)
    table = pa.concat_tables(_of_groups(part, groups) for part in parts).to_pandas()
    measures = table.columns.intersection(_MEASURES[:2])
    if "group" not in table:
        table["group"] = groups[0] if groups else ""
    elif absent := set(groups or ()) - set(table["group"].unique()):
        raise no_match("group", "`group`", sorted(absent), name, groups_in(whole))
    if table.empty or measures.empty:
        raise InputError("expected rows with a `probability`, as `elements` writes them", name)
    measure = "probability" if "probability" in measures else "weight"
    check_coordinates(table, name, table[LINE].to_numpy())

    element = table.groupby(PLACE, sort=False).ngroup().to_numpy()
    elements = Intervals.of(table.iloc[np.unique(element, return_index=True)[1]])
    openness = table["openness"].groupby(element).max().to_numpy() if "openness" in table else None
    pairs = table.reindex(columns=["TG", "group", "distance", measure]).assign(element=element)
    pairs = pairs.astype({"TG": "category", "group": "category"}).reset_index(drop=True)
    return ElementGenes(elements, openness, pairs, measure)


def _of_groups(rows: pa.Table, groups: Sequence[str] | None) -> pa.Table:
    is_chosen = groups and "group" in rows.column_names
    return rows.filter(pc.field("group").isin(groups)) if is_chosen else rows


def _other_samples(
    samples: Sequence[str], layout: Layout, wanted: dict[int, Column], block: bytes, _: int
) -> Rows | None:
    """No rows, for a block of `network`'s table in which none of these samples opens a line."""
    if layout.names[0] != "sample" or layout.separator != "\t" or b'"' in block:
        return None
    starts = [f"{sample}\t".encode() for sample in samples]
    if any(block.startswith(start) or b"\n" + start in block for start in starts):
        return None
    return [pa.array([], pa.large_string())] * len(wanted), np.arange(0)
