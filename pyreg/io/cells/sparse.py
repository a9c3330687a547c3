"""Assembles a CSR matrix from blocks, in little more memory than the result takes."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from scipy.sparse import csr_array

from pyreg._native.by_feature import append_features
from pyreg.core.parallel import ordered_map, resolve_threads

INT32_MAX = np.iinfo(np.int32).max
COUNTED_AT_ONCE = 4_000_000
# Rows, columns and values.
Entries = tuple[np.ndarray, np.ndarray, np.ndarray]


def compact(values: np.ndarray) -> np.ndarray:
    """Finite values in the smallest type that holds them exactly."""
    largest = values.max(initial=0)
    if values.min(initial=0) >= 0 and largest <= INT32_MAX:
        counts = values.astype(np.min_scalar_type(int(largest)))
        if values.dtype.kind != "f" or np.array_equal(counts, values):
            return counts
    return values.astype(np.float32 if values.dtype == np.float32 else np.float64)


def from_arrays(
    data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, shape: tuple[int, int]
) -> csr_array:
    """A matrix over these arrays; SciPy would widen the indices to match a 64-bit `indptr`."""
    index_type = np.int32 if len(data) <= INT32_MAX else np.int64
    indices, indptr = indices.astype(index_type, copy=False), indptr.astype(index_type)
    return csr_array((data, indices, indptr), shape=shape)


def nonzero_entries(dense: np.ndarray) -> csr_array:
    """`csr_array(dense)`, which is several times slower."""
    at, (rows, columns) = np.flatnonzero(dense), dense.shape
    starts = np.searchsorted(at, np.arange(rows + 1) * columns)
    return from_arrays(dense.ravel()[at], at % columns, starts, (rows, columns))


def stack_rows(blocks: Iterable[csr_array], columns: int, room: int = 0) -> csr_array:
    """The blocks one under the other. It is quicker with `room` for all their entries."""
    data, indices = np.empty(0, np.uint8), np.empty(room, np.int32)
    lengths, filled = [np.zeros(1, np.int64)], 0
    for block in blocks:
        data, end = _widened(data, block.dtype), filled + block.nnz
        # Resizing a large array remaps its pages, so there is never a second copy.
        data.resize(end, refcheck=False)
        if end > len(indices):
            indices.resize(end, refcheck=False)
        data[filled:], indices[filled:end] = block.data, block.indices
        lengths.append(np.diff(block.indptr))
        filled = end
    indices.resize(filled, refcheck=False)
    indptr = np.cumsum(np.concatenate(lengths))
    return from_arrays(data, indices, indptr, (len(indptr) - 1, columns))


def stack_transposed(blocks: Callable[[], Iterable[csr_array]], rows: int) -> csr_array:
    """The transpose of the stacked blocks, which are read twice: to count, then to fill."""
    indptr, dtype = np.zeros(rows + 1, np.int64), np.dtype(np.uint8)
    for block in blocks():
        indptr[1:] += np.bincount(block.indices, minlength=rows)
        dtype = np.promote_types(dtype, block.dtype)
    indptr = np.cumsum(indptr)
    data, indices = np.empty(indptr[-1], dtype), np.empty(indptr[-1], np.int32)
    next_free, columns = indptr[:-1].copy(), 0
    for block in blocks():
        starts, cells = (a.astype(np.int32, copy=False) for a in (block.indptr, block.indices))
        values = block.data.astype(dtype, copy=False)
        append_features(starts, cells, values, columns, next_free, indices, data)
        columns += block.shape[0]
    return from_arrays(data, indices, indptr, (rows, columns))


def sum_entries(entries: Iterable[Entries], shape: tuple[int, int] = (0, 0)) -> csr_array:
    """The sum of batches of entries; the shape grows to hold them."""

    def parts(shape: tuple[int, int]) -> Iterator[csr_array]:
        for rows, columns, values in entries:
            if len(values):
                shape = max(shape[0], int(rows.max()) + 1), max(shape[1], int(columns.max()) + 1)
                at = rows.astype(np.int32, copy=False), columns.astype(np.int32, copy=False)
                yield csr_array((values.astype(np.float64), at), shape=shape)

    return _total(parts(shape), shape)


def count_entries(
    entries: Iterable[tuple[np.ndarray, np.ndarray]], shape: tuple[int, int], threads: int | None
) -> csr_array:
    """How often each row stands with each column."""

    def counted(held: list[tuple[np.ndarray, np.ndarray]]) -> csr_array:
        rows, columns = map(np.concatenate, zip(*held, strict=True))
        held.clear()
        return csr_array((np.ones(len(rows), np.int32), (rows, columns)), shape=shape)

    def gathered() -> Iterator[list[tuple[np.ndarray, np.ndarray]]]:
        held, size = [], 0
        for batch in entries:
            held.append(batch)
            size += len(batch[0])
            if size >= COUNTED_AT_ONCE:
                yield held
                held, size = [], 0
        if held:
            yield held

    # Counting in this thread would hold up those that make the entries.
    workers = min(resolve_threads(threads), 2)
    return _total(ordered_map(counted, gathered(), threads=workers, bulky=True), shape)


def _total(parts: Iterable[csr_array], shape: tuple[int, int]) -> csr_array:
    """Partial sums of like size are added as soon as there are two, so that memory follows the
    result and not the number of entries.
    """
    sums = [csr_array(shape, dtype=np.uint8)]
    for part in parts:
        sums.append(part)
        sums[-1].data = compact(sums[-1].data)
        while len(sums) > 1 and sums[-2].nnz <= 2 * sums[-1].nnz:
            sums.append(_add(sums.pop(), sums.pop()))
    while len(sums) > 1:
        sums.append(_add(sums.pop(), sums.pop()))
    return sums[0]


def _add(later: csr_array, earlier: csr_array) -> csr_array:
    earlier.resize(later.shape)
    bound = float(later.data.max(initial=0)) + float(earlier.data.max(initial=0))
    later.data = _widened(later.data, compact(np.array([bound])).dtype)
    total = later + earlier
    total.data = compact(total.data)
    return total


def _widened(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return values.astype(np.promote_types(values.dtype, dtype), copy=False)
