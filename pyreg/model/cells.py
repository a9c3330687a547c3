"""Single cells: one table of cells, and what was measured in them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from pyreg.core.arrays import Indices
from pyreg.core.errors import InputError, first_names
from pyreg.core.names import name_key, natural_order
from pyreg.core.parallel import batches
from pyreg.model.intervals import Intervals

# `linear` values can be summed, as counts can. `unknown` ones may be logarithms or TF-IDF.
Scale: TypeAlias = Literal["counts", "linear", "unknown"]

CELLS_PER_BLOCK = 2_000


@dataclass(frozen=True, eq=False)
class Assay:
    """ATAC or RNA.

    Attributes:
        matrix: Cells x features, sorted within rows and without stored zeros. The values have the
            smallest type that holds them, often uint8: cast before multiplying. From `stream_cells`
            it may be on disk, and then serves only `Cells.blocks` and the sums.
        rows: For each row of `matrix`, its cell's row of `Cells.obs`.
        source: How messages refer to it.
        layers: Those that its source has, for messages to offer.
    """

    matrix: csr_array
    rows: Indices
    features: Any
    scale: Scale
    source: str
    layers: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Cells:
    """Cells with their `atac`, their `rna`, or both. Readers share them, so change nothing.

    A cell that has both has one row of `obs`. The ATAC's cells come first, in its order.

    Attributes:
        obs: Indexed by barcode.
        named_by_position: Whether the peaks' names alone give their coordinates.
        samples: For each cell that was read, the name of its file's sample.
        barcodes: How that file spells it, which `obs` may not.
    """

    obs: pd.DataFrame
    assays: Mapping[str, Assay]
    embeddings: Mapping[str, np.ndarray] = field(default_factory=dict)
    named_by_position: bool = True
    samples: pd.Categorical = None
    barcodes: pd.Index = None

    def __len__(self) -> int:
        return len(self.obs)

    def __repr__(self) -> str:
        return f"<{len(self):,} cells with {' and '.join(self.assays).upper()}>"

    @property
    def peaks(self) -> Intervals:
        """Labelled, in the order of the ATAC's columns."""
        return self.assays["atac"].features

    @property
    def genes(self) -> pd.DataFrame:
        """`gene gene_id` of the RNA's columns. Either may repeat."""
        return self.assays["rna"].features

    @property
    def matrix(self) -> csr_array:
        """All the ATAC at once, for what `blocks` and `aggregate` cannot do."""
        return self.assays["atac"].matrix

    def require_counts(self) -> None:
        """For what sums the ATAC. What asks only whether a peak is open takes any scale."""
        if self.assays["atac"].scale != "counts":
            raise InputError(
                "the accessibility is not counts (it has fractions, as TF-IDF and normalised "
                "values do), so it cannot be summed; give raw counts"
                + or_layer(self.assays["atac"].layers),
                self.assays["atac"].source,
            )

    def find_column(self, column: str) -> int | None:
        """Its position in `obs`: by its exact name, else in another case or punctuation."""
        names = list(map(str, self.obs.columns))
        if column in names:
            return names.index(column)
        return next((i for i, name in enumerate(names) if name_key(name) == name_key(column)), None)

    def labels(self, column: str) -> pd.Series:
        """A column of `obs` as trimmed text; missing for an unlabelled cell."""
        position = self.find_column(column)
        if position is None:
            listed = ", ".join(first_names(self.obs.columns, 20))
            hint = f"they have {listed}" if listed else "give their labels with `obs`"
            raise InputError(f"the cells have no column {column!r}; {hint}")
        values = self.obs.iloc[:, position]
        codes, distinct = pd.factorize(values, use_na_sentinel=False)
        # One missing cluster number makes pandas hold the others as 1.0, 2.0.
        typed = pd.Series(distinct).astype(object).infer_objects().convert_dtypes()
        text = typed.astype(str).str.strip()
        text = text.where(typed.notna().to_numpy() & (text != "").to_numpy())
        _check_labels(pd.Series(text.dropna().unique(), dtype=object), column)
        return text.take(codes).set_axis(values.index).rename(values.name)

    def ordered_labels(self, column: str | None, absent: str = "") -> pd.Categorical:
        """`labels` in the user's order: that of the column's categories, or else the natural one.

        Without a column, every cell is labelled `absent`.
        """
        if not column:
            return pd.Categorical.from_codes(np.zeros(len(self), np.int8), [absent])
        labels, stored = self.labels(column), self.obs.iloc[:, self.find_column(column)]
        if isinstance(stored.dtype, pd.CategoricalDtype):
            order = labels.iloc[np.argsort(stored.cat.codes.to_numpy())].dropna().unique()
            return pd.Categorical(labels, order)
        return pd.Categorical(labels, natural_order(labels.dropna().unique()))

    def barcode_order(self) -> Indices:
        """cell2 before cell10, so that no sum or draw depends on the order of the input."""
        names = self.obs.index.to_numpy(str)
        return np.lexsort((names, np.char.str_len(names)))

    def blocks(
        self, size: int = CELLS_PER_BLOCK, *, assay: str = "atac", among: Indices | None = None
    ) -> Iterator[tuple[Indices, csr_array]]:
        """Copies of the matrix, `size` cells at a time in its order, each with its rows of `obs`.

        `among` are the rows of `obs` to keep to.
        """
        rows, matrix = self.assays[assay].rows, self.assays[assay].matrix
        if among is None:
            return ((rows[span], matrix[span]) for span in batches(len(rows), size))
        own = np.flatnonzero(np.isin(rows, among))
        return ((rows[own[span]], matrix[own[span]]) for span in batches(len(own), size))

    def aggregate(self, by: Any, *, assay: str = "atac", mean: bool = False) -> pd.DataFrame:
        """Features x groups, in order of name: the sum or mean of the cells that have the assay.

        `by` is a column's name, or a label for each row of `obs`. Unlabelled cells are in no group.
        """
        rows, group_of = self.assays[assay].rows, np.full(len(self), -1)
        labels = np.asarray(self.labels(by) if isinstance(by, str) else by)[rows]
        group_of[rows], groups = pd.factorize(labels, sort=True)
        values = self.sums(group_of, slice(0, len(groups)), assay)
        if mean:
            values /= np.bincount(group_of + 1)[1:, None]
        return pd.DataFrame(values.T, columns=list(groups), copy=False)

    def sums(self, unit_of: Indices, units: slice, assay: str) -> np.ndarray:
        """These units x features, in one pass. `unit_of` has a number for each row of `obs`."""
        width = self.assays[assay].matrix.shape[1]
        totals = np.zeros((units.stop - units.start, width))
        among = np.flatnonzero((unit_of >= units.start) & (unit_of < units.stop))
        for rows, block in self.blocks(assay=assay, among=among):
            starts = np.repeat((unit_of[rows] - units.start) * width, np.diff(block.indptr))
            np.add.at(totals.ravel(), starts + block.indices, block.data.astype(float))
        return totals

    def depths(self) -> np.ndarray:
        """Per cell of the ATAC, the number of open peaks."""
        return np.diff(self.matrix.indptr)

    def open_cells(self, among: Indices | None = None) -> Indices:
        """Per peak, the number of cells in which it is open."""
        counts = np.zeros(len(self.peaks), np.int64)
        for _, block in self.blocks(among=among):
            counts += np.bincount(block.indices, minlength=len(counts))
        return counts


def or_layer(layers: tuple[str, ...], keyword: str = "layer") -> str:
    """The end of a message that asks for counts."""
    return f", or name their layer ({', '.join(layers)}) with `{keyword}`" if layers else ""


def _check_labels(labels: pd.Series, column: str) -> None:
    for label in labels[labels.str.contains(r"[\t\r\n]")]:
        cause = "holds a tab or a line break, which a table cannot store; rename it"
        raise InputError(f"the label {label[:80]!r} in {column!r} {cause}")
    folded = labels.str.casefold()
    for key in folded[folded.duplicated()]:
        alike = " and ".join(map(repr, labels[folded == key]))
        raise InputError(
            f"the labels {alike} in {column!r} differ only in case; spell them alike if they "
            "mean the same, and otherwise rename one"
        )
