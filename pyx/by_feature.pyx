# distutils: language = c++
# cython: boundscheck=False, wraparound=False
"""Moves a matrix that was stored by feature into rows of cells, without the GIL."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libcpp.vector cimport vector

ctypedef fused Value:
    uint8_t
    uint16_t
    uint32_t
    float
    double

cdef enum:
    CELLS_AT_ONCE = 4096  # the ends of their rows stay in the cache


def append_features(
    const int32_t[::1] starts,
    const int32_t[::1] cells,
    Value[::1] values,
    int32_t first_feature,
    int64_t[::1] next_free,
    int32_t[::1] indices,
    Value[::1] data,
):
    cdef Py_ssize_t features = len(starts) - 1, count = len(next_free), feature
    cdef Py_ssize_t entries = min(len(cells), len(values)), room = min(len(indices), len(data))
    cdef vector[int32_t] reached = list(starts)
    cdef Py_ssize_t limit = 0, at, end, cell, place, moved = 0
    with nogil:
        while limit < count:
            limit = min(limit + CELLS_AT_ONCE, count)
            for feature in range(features):
                at, end = max(reached[feature], 0), min(starts[feature + 1], entries)
                while at < end and 0 <= cells[at] < limit:
                    cell = cells[at]
                    place = next_free[cell]
                    if not 0 <= place < room:
                        break
                    indices[place], data[place] = first_feature + feature, values[at]
                    next_free[cell] = place + 1
                    at += 1
                moved += at - reached[feature]
                reached[feature] = at
    if moved != entries:
        raise ValueError("the entries do not fit the rows")
