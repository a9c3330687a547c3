# distutils: language = c++
"""Finds the cell and the peak of each line of a fragments file."""

import numpy as np

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memchr, memcpy
from libcpp.string cimport string
from libcpp.unordered_map cimport unordered_map
from libcpp.vector cimport vector
from cython.operator cimport dereference

cdef enum:
    FIELDS = 4  # chrom, start, end, barcode; what follows is not read
    MAX_DIGITS = 18  # cannot overflow 64 bits
    MAX_EXAMPLES = 5
    MAX_CACHED_CONTIGS = 100_000


cdef struct Field:
    const char* text
    Py_ssize_t size


cdef struct Peak:
    int64_t start
    int64_t end
    int64_t reach  # the largest end so far on the contig, which finds nested peaks too
    int32_t column


cdef int split_fields(const char* at, const char* end, Field* fields) noexcept:
    """Fills up to FIELDS tab-separated fields and returns how many there are."""
    cdef const char* tab
    cdef int count
    for count in range(FIELDS):
        tab = <const char*> memchr(at, c'\t', end - at)
        fields[count].text = at
        fields[count].size = (end if tab == NULL else tab) - at
        if tab == NULL:
            return count + 1
        at = tab + 1
    return FIELDS


cdef int64_t position(Field field) noexcept:
    """The field's value, or -1 unless it is a plain whole number."""
    cdef int64_t value = 0
    cdef Py_ssize_t i
    if not 0 < field.size <= MAX_DIGITS:
        return -1
    for i in range(field.size):
        if not c'0' <= field.text[i] <= c'9':
            return -1
        value = 10 * value + (field.text[i] - c'0')
    return value


cdef str decode(Field field):
    return field.text[:field.size].decode("utf-8", "replace")


cdef object to_array(const vector[int32_t]& values):
    array = np.empty(values.size(), np.int32)
    cdef int32_t[::1] view = array
    if values.size():
        memcpy(&view[0], values.data(), values.size() * sizeof(int32_t))
    return array


cdef class FragmentMatcher:
    cdef unordered_map[string, int32_t] rows
    cdef unordered_map[string, int32_t] contigs
    cdef vector[vector[Peak]] peaks
    cdef object contig_code
    cdef string key
    cdef readonly int64_t line, fragments, other_barcodes, other_contigs, outside_peaks
    cdef readonly list barcode_examples, contig_examples

    def __init__(self, barcodes, contig_code, peaks):
        cdef Peak peak
        cdef size_t code
        self.contig_code = contig_code
        self.barcode_examples = []
        self.contig_examples = []
        for row, barcode in enumerate(barcodes):
            self.rows[barcode.encode()] = row
        for code, start, end, column in sorted((*span, i) for i, span in enumerate(peaks)):
            if code >= self.peaks.size():
                self.peaks.resize(code + 1)
            peak.start = start
            peak.end = end
            peak.column = column
            peak.reach = peak.end
            if not self.peaks[code].empty():
                peak.reach = max(peak.end, self.peaks[code].back().reach)
            self.peaks[code].push_back(peak)

    def match(self, bytes block not None):
        cdef vector[int32_t] rows, columns
        cdef const char* at = block
        cdef const char* stop = at + len(block)
        cdef const char* newline
        cdef const char* end
        while at < stop:
            newline = <const char*> memchr(at, c'\n', stop - at)
            end = stop if newline == NULL else newline
            while end > at and (end[-1] == c' ' or end[-1] == c'\t'):
                end -= 1
            self.line += 1
            if end > at and at[0] != c'#':
                self.match_line(at, end, rows, columns)
            at = stop if newline == NULL else newline + 1
        return to_array(rows), to_array(columns)

    cdef int match_line(
        self, const char* at, const char* stop, vector[int32_t]& rows, vector[int32_t]& columns
    ) except -1:
        cdef Field fields[FIELDS]
        if split_fields(at, stop, fields) < FIELDS:
            raise ValueError("expected four tab-separated fields: chrom, start, end and barcode")
        cdef int64_t start = position(fields[1])
        cdef int64_t end = position(fields[2])
        if start < 0 or end < 0:
            raise ValueError(
                "start and end must be whole numbers, "
                f"not {decode(fields[1])[:30]!r} and {decode(fields[2])[:30]!r}"
            )
        if start > end:
            raise ValueError(f"start {start} is after end {end}")

        self.fragments += 1
        self.key.assign(fields[3].text, fields[3].size)
        cell = self.rows.find(self.key)
        if cell == self.rows.end():
            self.other_barcodes += 1
            note_example(self.barcode_examples, fields[3])
            return 0
        cdef int32_t code = self.find_contig(fields[0])
        if code < 0:
            self.other_contigs += 1
            note_example(self.contig_examples, fields[0])
            return 0
        cdef int32_t column = most_overlapped(self.peaks[code], start, end)
        if column < 0:
            self.outside_peaks += 1
            return 0
        rows.push_back(dereference(cell).second)
        columns.push_back(column)
        return 0

    cdef int32_t find_contig(self, Field name) except -2:
        self.key.assign(name.text, name.size)
        known = self.contigs.find(self.key)
        if known != self.contigs.end():
            return dereference(known).second
        cdef int32_t code = self.contig_code(decode(name))
        if code < 0 or <size_t> code >= self.peaks.size():
            code = -1
        if self.contigs.size() < MAX_CACHED_CONTIGS:
            self.contigs[string(name.text, name.size)] = code
        return code


cdef int note_example(list examples, Field name) except -1:
    if len(examples) < MAX_EXAMPLES and decode(name) not in examples:
        examples.append(decode(name))
    return 0


cdef int32_t most_overlapped(const vector[Peak]& peaks, int64_t start, int64_t end) noexcept:
    """The column of the peak that shares most bases, the leftmost of equals; -1 if none."""
    cdef size_t low = 0, high = peaks.size(), middle
    cdef int64_t shared, most = -1
    cdef int32_t column = -1
    while low < high:
        middle = (low + high) // 2
        if peaks[middle].reach > start:
            high = middle
        else:
            low = middle + 1
    while low < peaks.size() and peaks[low].start < end:
        shared = min(end, peaks[low].end) - max(start, peaks[low].start)
        if peaks[low].end > start and shared > most:
            most, column = shared, peaks[low].column
        low += 1
    return column
