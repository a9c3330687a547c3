"""A TF-element-gene network: its edges as arrays, and their elements by number."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from pyreg._native.elements import bound_elements
from pyreg.core.arrays import Indices, expand_ranges
from pyreg.core.parallel import batches, ordered_map
from pyreg.model.intervals import Intervals

_EDGES_PER_BATCH = 100_000


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """Scored edges from TFs to genes, each through any number of elements.

    A network that was read names just what its edges use, in order of first appearance. An inferred
    one names all that was scored, and works out an edge's elements when asked.

    Attributes:
        elements: In a network that was read, labelled as the file spells them.
        tf: Each edge's position in `tfs`.
        gene: Each edge's position in `genes`.
        first: List i is `listed[first[i]:first[i + 1]]`, as rows of `elements`. There is a list for
            each edge; or, with `bound`, for each gene, and an edge has those that its TF binds.
        columns: The edges' further columns, such as `FDR`, `Support` and `RESupport`.
        weights: From inference, genes x elements, uncut.
        bound: From inference, elements x TFs at one bit each; see `binds`.
    """

    tfs: pd.Index
    genes: pd.Index
    elements: Intervals
    tf: NDArray[np.int32]
    gene: NDArray[np.int32]
    score: NDArray[np.floating]
    first: Indices
    listed: NDArray[np.int32]
    columns: Mapping[str, pa.Array | pa.ChunkedArray] = field(default_factory=dict)
    weights: sparse.csr_array | None = None
    bound: NDArray[np.uint8] | None = None

    def __len__(self) -> int:
        return len(self.score)

    def __repr__(self) -> str:
        tfs, genes = (np.count_nonzero(np.bincount(end)) for end in (self.tf, self.gene))
        return f"<network of {len(self):,} edges from {tfs:,} TFs to {genes:,} genes>"

    def __getitem__(self, edges: Any) -> "Network":
        """These edges (positions, a slice or a mask), as if read from a file of them alone."""
        edges = np.arange(len(self))[edges]
        edge, element = self.element_pairs(edges)
        (tf, tfs), (gene, genes), (listed, used) = map(
            pd.factorize, (self.tf[edges], self.gene[edges], element)
        )
        return Network(
            self.tfs[tfs],
            self.genes[genes],
            _labelled(self.elements[used]),
            tf.astype(np.int32),
            gene.astype(np.int32),
            self.score[edges],
            np.searchsorted(edge, np.arange(len(edges) + 1)),
            listed.astype(np.int32),
            {name: column.take(edges) for name, column in self.columns.items()},
        )

    def element_pairs(self, edges: Indices | None = None) -> tuple[Indices, NDArray[np.int32]]:
        """Each edge (its position in `edges`, if given) with each of its rows of `elements`."""
        if edges is None and self.bound is None:
            return np.repeat(np.arange(len(self)), np.diff(self.first)), self.listed
        edges = np.arange(len(self)) if edges is None else edges
        if self.bound is None:
            edge, at = expand_ranges(self.first[edges], self.first[edges + 1])
            return edge, self.listed[at]
        first, last = (self.first[self.gene[edges] + end].astype(np.int64) for end in (0, 1))
        element, counts = bound_elements(self.tf[edges], first, last, self.listed, self.bound)
        return np.repeat(np.arange(len(edges)), counts), element

    def binds(self, element: Any, tf: Any) -> NDArray[np.bool_]:
        """Whether elements have a site of TFs, both by position; they broadcast."""
        if self.bound is None:
            raise ValueError("a network's file does not say what else its TFs bind")
        return self.bound[element, tf >> 3] & np.uint8(128) >> np.uint8(tf & 7) > 0

    def batches(self, threads: int | None = 1) -> Iterator[pa.Table]:
        """`to_frame` in one or more Arrow tables."""
        tfs, genes, names = (
            pa.array(np.asarray(each, object), pa.string())
            for each in (self.tfs, self.genes, _labelled(self.elements).labels)
        )

        def table(rows: slice) -> pa.Table:
            edges = np.arange(rows.start, rows.stop)
            edge, element = self.element_pairs(edges)
            first = np.searchsorted(edge, np.arange(len(edges) + 1))
            lists = pc.binary_join(pa.ListArray.from_arrays(first, names.take(element)), ";")
            further = {name: column[rows] for name, column in self.columns.items()}
            own = {"TF": tfs.take(self.tf[rows]), "TG": genes.take(self.gene[rows])}
            own["Score"] = self.score[rows]
            own |= {"FDR": further["FDR"]} if "FDR" in further else {}
            return pa.table(own | {"REs": pc.if_else(np.diff(first) > 0, lists, "*")} | further)

        parts = batches(len(self), _EDGES_PER_BATCH) or [slice(0, 0)]
        return ordered_map(table, parts, threads=threads)

    def edge_table(self) -> pd.DataFrame:
        """`TF TG Score`, with the names as categories in alphabetical order."""
        tfs, genes = pd.Categorical(self.tfs)[self.tf], pd.Categorical(self.genes)[self.gene]
        return pd.DataFrame({"TF": tfs, "TG": genes, "Score": self.score})

    def to_frame(self) -> pd.DataFrame:
        """`TF TG Score REs` and the further columns, as in a file."""
        return pa.concat_tables(self.batches()).to_pandas()


def _labelled(elements: Intervals) -> Intervals:
    return replace(elements, labels=elements.spelled()) if elements.labels is None else elements
