"""A cells x features matrix as its format stores it, and loading part of it block by block."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import h5py
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse

from pyreg.core.digests import digest
from pyreg.core.errors import InputError
from pyreg.core.parallel import batches, ordered_map
from pyreg.io.cells.sparse import compact, from_arrays, stack_rows, stack_transposed
from pyreg.io.text import reading
from pyreg.model.cells import CELLS_PER_BLOCK, or_layer

BLOCK_VALUES = 4_000_000
# Half a gigabyte once loaded. Streaming reads the file again for each pass.
MOST_VALUES_HELD = 100_000_000

# Some stored rows, and what reads a copy of them.
_Unread = tuple[slice, Callable[[], csr_array]]


@dataclass(frozen=True)
class Compressed:
    """CSR or CSC arrays, in memory or in an open store. Nothing about them is trusted."""

    data: Any
    indices: Any
    indptr: Any
    shape: tuple[int, int]
    by_cell: bool = True

    @classmethod
    def of(cls, matrix: Any) -> "Compressed":
        if matrix.format not in ("csr", "csc"):
            matrix = matrix.tocsr()
        return cls(matrix.data, matrix.indices, matrix.indptr, matrix.shape, matrix.format == "csr")


def is_group(node: Any) -> bool:
    """Whether it is a group of an HDF5 file or of a zarr store."""
    return hasattr(type(node), "require_group")


def attribute(node: Any, *names: str) -> Any:
    """The first of these that a group has. Writers other than anndata store text as bytes."""
    value = next((node.attrs[name] for name in names if name in node.attrs), None)
    value = value.item() if isinstance(value, np.ndarray) and value.size == 1 else value
    return value.decode() if isinstance(value, bytes) else value


def stored_values(values: Any) -> Any:
    """An AnnData's X or layer, in memory or in a file, as `StoredMatrix` holds it."""
    values = getattr(values, "group", values)  # the matrix of an AnnData in backed mode
    if is_group(values):
        arrays = values["data"], values["indices"], values["indptr"]
        by_cell = attribute(values, "encoding-type", "h5sparse_format") in ("csr_matrix", "csr")
        rows, columns = map(
            int, values.attrs["h5sparse_shape" if "h5sparse_shape" in values.attrs else "shape"]
        )
        return Compressed(*arrays, (rows, columns), by_cell)
    return Compressed.of(values) if issparse(values) else values


@dataclass(frozen=True)
class StoredMatrix:
    """What every format's reader gives. `values` is `Compressed`, a dense or Dask array, or None.

    Attributes:
        stand_ins: For an AnnData's X, opens the layer `counts` and `.raw`, where it has them.
        log_base: The base that scanpy's log1p recorded.
        layers: Those that the source has.
        samples: Each cell's, where the matrix is several samples' together.
    """

    values: Any
    obs: pd.DataFrame
    var: pd.DataFrame
    embeddings: dict[str, np.ndarray] = field(default_factory=dict)
    stand_ins: Mapping[str, Callable[[], "StoredMatrix"]] = field(default_factory=dict)
    log_base: float | None = None
    layers: tuple[str, ...] = ()
    samples: pd.Categorical | None = None

    @property
    def values_by_cell(self) -> int:
        """How many values there are, if any cell's can be read on their own, and otherwise 0."""
        is_by_cell = isinstance(self.values, Compressed) and self.values.by_cell
        return self.values.data.size if is_by_cell else 0

    @property
    def is_worth_streaming(self) -> bool:
        return self.values_by_cell > MOST_VALUES_HELD

    def with_index_held(self) -> Self:
        return replace(self, values=replace(self.values, indptr=np.asarray(self.values.indptr)))

    def first_values(self, source: str) -> np.ndarray:
        """Enough of the non-zero values to tell their kind, without loading the matrix."""
        blocks = () if self.values is None else (read() for _, read in _blocks(self.values, source))
        return next((block.data for block in blocks if block.nnz), np.zeros(0))

    def load(
        self,
        cells: NDArray[np.bool_],
        features: NDArray[np.bool_],
        source: str,
        signed: bool,
        threads: int | None = 1,
    ) -> csr_array:
        """The chosen rows and columns as a checked, canonical matrix in a compact type."""
        if self.values is None:
            remedy = or_layer(self.layers, "rna_layer" if signed else "layer")
            raise InputError(f"X is empty; give the counts{remedy}", source)
        if tuple(self.values.shape) != (len(cells), len(features)):
            found = " x ".join(map(str, self.values.shape))
            names = f"{len(cells)} cells and {len(features)} features"
            raise InputError(f"the matrix is {found}, but there are names for {names}", source)
        by_cell = not isinstance(self.values, Compressed) or self.values.by_cell
        step = 1 if by_cell else -1
        rows, columns = (cells, features)[::step]
        row_names, column_names = (self.obs.index, self.var.index)[::step]

        wanted = np.flatnonzero(rows)
        within = slice(wanted[0], wanted[-1] + 1) if len(wanted) else slice(0)

        def checked(unread: _Unread) -> csr_array:
            span, block = unread[0], unread[1]()
            block = block if rows[span].all() else block[rows[span]]
            block = block if columns.all() else block[:, columns]
            least, most = block.data.min(initial=1), block.data.max(initial=1)
            if not (np.isfinite(least) and np.isfinite(most) and (signed or least >= 0)):
                at = int((np.isfinite(block.data) & (signed or block.data >= 0)).argmin())
                row = np.searchsorted(block.indptr, at, side="right") - 1
                row_name = row_names[span][rows[span]][row]
                cell, feature = (row_name, column_names[columns][block.indices[at]])[::step]
                raise InputError(
                    f"cell {cell} has the value {block.data[at]:g} for {feature}, but counts "
                    "cannot be negative, infinite or NaN; give raw counts"
                    + or_layer(self.layers, "rna_layer" if signed else "layer"),
                    source,
                )
            return _canonical(block, may_hold_zeros=least <= 0)

        def blocks() -> Iterator[csr_array]:
            unread = _blocks(self.values, source, within)
            if threads == 1 or len(cells) * len(features) <= BLOCK_VALUES:
                return map(checked, unread)
            return ordered_map(checked, unread, threads=threads, bulky=True)

        if by_cell:
            is_whole = isinstance(self.values, Compressed) and cells.all()
            room = self.values.data.size if is_whole else 0
            return stack_rows(blocks(), int(features.sum()), room)
        return stack_transposed(blocks, int(cells.sum()))


class RowsOnDisk:
    """Stands for what `stored.load` would give, and reads the rows that it is asked for.

    Attributes:
        digests: Of its content, for `digest`.
        telling: A few of its values, which show their range and whether all are counts.
    """

    def __init__(
        self,
        stored: StoredMatrix,
        cells: NDArray[np.bool_],
        features: NDArray[np.bool_],
        source: str,
        signed: bool = False,
    ) -> None:
        self._stored, self._cells = stored.with_index_held(), np.flatnonzero(cells)
        self._how = features, source, signed
        self._convert: Callable[[np.ndarray], np.ndarray] = np.asarray
        self.shape, self.digests = (len(self._cells), int(features.sum())), []
        lengths, telling = [np.zeros(1, np.int64)], []
        for span in batches(len(self._cells), CELLS_PER_BLOCK):  # this also checks the values
            block = self[span]
            self.digests.append(digest(block))
            lengths.append(np.diff(block.indptr))
            telling += [block.data.min(initial=0), block.data.max(initial=0)]
            if block.dtype.kind == "f":
                telling.append(block.data[(block.data != np.floor(block.data)).argmax()])
        self.indptr, self.telling = np.cumsum(np.concatenate(lengths)), np.array(telling)
        self.nnz = int(self.indptr[-1])

    def __getitem__(self, rows: slice | np.ndarray) -> csr_array:
        """`rows` must ascend."""
        cells = np.zeros(len(self._stored.obs), bool)
        cells[self._cells[rows]] = True
        with reading(self._how[1], KeyError, RuntimeError):
            block = self._stored.load(cells, *self._how)
        block.data = self._convert(block.data)
        return block

    def convert(self, function: Callable[[np.ndarray], np.ndarray]) -> None:
        """From here on, values go through `function`, which must be monotonic."""
        self._convert, self.telling = function, function(self.telling)
        self.digests.append(digest(self.telling))


def telling_values(matrix: csr_array | RowsOnDisk) -> np.ndarray:
    return matrix.telling if isinstance(matrix, RowsOnDisk) else matrix.data


def _blocks(values: Any, source: str, within: slice = slice(None)) -> Iterator[_Unread]:
    """Consecutive stored rows, which cover at least those `within`."""
    if hasattr(values, "dask"):  # a row of its chunks at a time, which may be sparse
        start = 0
        for part in values.rechunk({1: -1}).blocks:
            held = part.compute()
            held = held.tocsr() if issparse(held) else held
            for span, read in _blocks(stored_values(held), source):
                yield slice(start + span.start, start + span.stop), read
            start += held.shape[0]
        return
    if not isinstance(values, Compressed):
        rows, columns = values.shape
        for span in batches(rows, max(BLOCK_VALUES // columns, 1)):
            yield span, partial(lambda span: csr_array(_numbers(values, span, source)), span)
        return

    rows, columns = values.shape if values.by_cell else values.shape[::-1]
    damaged = InputError("the sparse matrix is damaged: its indices do not fit its shape", source)
    indptr = np.asarray(values.indptr, dtype=np.int64)
    if (
        indptr.shape != (rows + 1,)
        or values.indices.dtype.kind not in "iu"
        or (values.indices.ndim, values.data.ndim) != (1, 1)
        or indptr[0] != 0
        or (np.diff(indptr) < 0).any()
        or indptr[-1] > min(values.data.size, values.indices.size)
    ):
        raise damaged

    def copied(first: int, last: int) -> csr_array:
        stored = slice(indptr[first], indptr[last])
        indices, data = _copy(values.indices, stored), _numbers(values.data, stored, source)
        if indices.min(initial=0) < 0 or indices.max(initial=0) >= columns:
            raise damaged
        starts = indptr[first : last + 1] - indptr[first]
        return from_arrays(data, indices, starts, (last - first, columns))

    first, end, _ = within.indices(rows)
    while first < end:
        fitting = int(np.searchsorted(indptr, indptr[first] + BLOCK_VALUES, "right")) - 1
        last = min(max(fitting, first + 1), end)
        yield slice(first, last), partial(copied, first, last)
        first = last


def _copy(stored: Any, span: slice) -> np.ndarray:
    """What comes from an HDF5 file is a copy already."""
    return stored[span] if isinstance(stored, h5py.Dataset) else np.array(stored[span])


def _numbers(stored: Any, span: slice, source: str) -> np.ndarray:
    """A copy in a type that SciPy takes."""
    values = _copy(stored, span)
    if values.dtype.kind not in "biuf":
        raise InputError(f"the matrix holds {values.dtype}, not real numbers", source)
    smallest = np.float32 if values.dtype.kind == "f" else np.uint8
    return values.astype(np.promote_types(values.dtype, smallest), copy=False)


def _canonical(block: csr_array, may_hold_zeros: bool) -> csr_array:
    if not block.has_canonical_format:
        block.data = block.data.astype(np.float64)  # repeated entries could overflow
        block.sum_duplicates()
    if may_hold_zeros and not block.data.all():
        block.eliminate_zeros()
    block.data = compact(block.data)
    return block
