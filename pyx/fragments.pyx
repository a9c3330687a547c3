# distutils: language = c++
"""Finds the cell and the peak of each line of a fragments file, without the GIL."""

import numpy as np

cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memchr, memcpy
from libcpp.string cimport string
from libcpp.unordered_map cimport unordered_map
from libcpp.vector cimport vector
from cython.operator cimport dereference

cdef enum:
    MAX_DIGITS = 18  # cannot overflow 64 bits
    MAX_EXAMPLES = 5
    STEPS_BEFORE_SEARCH = 4
    LINES_AT_ONCE = 64


cdef struct Field:
    const char* text
    Py_ssize_t size


cdef struct Fragment:
    Field contig
    Field barcode
    int64_t start
    int64_t end
    int32_t row


cdef struct Peak:
    int64_t start
    int64_t end
    int64_t reach  # the largest end so far on the contig, which finds nested peaks too
    int32_t column


cdef struct Slot:
    int32_t row  # -1 if the slot is empty
    int32_t check  # more bits of the hash, which spare most other barcodes a comparison


cdef inline uint64_t word_at(const char* at) noexcept nogil:
    """Eight bytes, of which the first is the lowest: every supported machine is little-endian."""
    cdef uint64_t word
    memcpy(&word, at, 8)
    return word


cdef inline const char* read_position(
    const char* at, const char* end, int64_t* value
) noexcept nogil:
    """Past a plain whole number and its tab, or else NULL."""
    cdef const char* first = at
    cdef uint64_t total = 0, digits
    if end - at >= 8:  # most positions have eight digits or more
        digits = word_at(at) ^ 0x3030303030303030ULL
        if not (digits | (digits + 0x0606060606060606ULL)) & 0xF0F0F0F0F0F0F0F0ULL:
            digits = (digits * 10 + (digits >> 8)) & 0x00FF00FF00FF00FFULL
            digits = (digits * 100 + (digits >> 16)) & 0x0000FFFF0000FFFFULL
            total, at = (digits * 10000 + (digits >> 32)) & 0xFFFFFFFFULL, at + 8
    while <unsigned char> (at[0] - c'0') < 10:
        total = 10 * total + (at[0] - c'0')
        at += 1
    value[0] = total
    return at + 1 if at[0] == c'\t' and 0 < at - first <= MAX_DIGITS else NULL


cdef inline bint parse(const char* at, const char* end, Fragment* found) noexcept nogil:
    """Whether the line is a fragment. A newline or the final zero ends any run of digits."""
    found.contig.text = at
    while at < end and at[0] != c'\t':
        at += 1
    found.contig.size = at - found.contig.text
    at = read_position(at + 1, end, &found.start) if at < end else NULL
    at = read_position(at, end, &found.end) if at != NULL and at < end else NULL
    if at == NULL or at >= end:
        return False
    cdef const char* tab = <const char*> memchr(at, c'\t', end - at)
    found.barcode = Field(at, (end if tab == NULL else tab) - at)
    return found.start <= found.end


cdef inline Field next_line(const char** at, const char* stop) noexcept nogil:
    """Without white space at its end; empty if it is a comment."""
    cdef const char* start = at[0]
    cdef const char* end = <const char*> memchr(start, c'\n', stop - start)
    at[0] = stop if end == NULL else end + 1
    end = stop if end == NULL else end
    while end > start and (end[-1] == c' ' or end[-1] == c'\t' or end[-1] == c'\r'):
        end -= 1
    return Field(start, 0 if start[0] == c'#' else end - start)


cdef inline bint same(Field one, Field other) noexcept nogil:
    """Not memcmp, whose call costs more than these few bytes."""
    cdef Py_ssize_t at = 0, last = one.size - 8
    if one.size != other.size:
        return False
    if last < 0:
        while at < one.size and one.text[at] == other.text[at]:
            at += 1
        return at == one.size
    while at < last and word_at(one.text + at) == word_at(other.text + at):
        at += 8
    return at >= last and word_at(one.text + last) == word_at(other.text + last)


cdef inline uint64_t hashed(Field name) noexcept nogil:
    cdef uint64_t total = name.size, word
    cdef Py_ssize_t at = 0
    while at < name.size:
        if name.size < 8:
            word, at = <unsigned char> name.text[at], at + 1
        else:
            word, at = word_at(name.text + min(at, name.size - 8)), at + 8
        total = (total ^ word) * 0x9E3779B97F4A7C15ULL
        total ^= total >> 32
    return total * 0x9E3779B97F4A7C15ULL


cdef str decode(Field field):
    return field.text[:field.size].decode("utf-8", "replace")


cdef str fault(Field line):
    fields = decode(line).split("\t")
    if len(fields) < 4:
        return "expected four tab-separated fields: chrom, start, end and barcode"
    start, end = fields[1:3]
    if all([n.isascii() and n.isdigit() and len(n) <= MAX_DIGITS for n in (start, end)]):
        return f"start {start} is after end {end}"
    return f"start and end must be whole numbers, not {start[:30]!r} and {end[:30]!r}"


cdef object to_array(const vector[int32_t]& values):
    array = np.empty(values.size(), np.int32)
    cdef int32_t[::1] view = array
    if values.size():
        memcpy(&view[0], values.data(), values.size() * sizeof(int32_t))
    return array


cdef inline int note_example(vector[Field]& examples, Field name) except -1 nogil:
    cdef size_t i
    if examples.size() < MAX_EXAMPLES:
        for i in range(examples.size()):
            if same(examples[i], name):
                return 0
        examples.push_back(name)
    return 0


@cython.final
cdef class Names:
    """Numbers distinct names in the order that they are added."""

    cdef string text  # end to end
    cdef vector[int64_t] offsets
    cdef vector[Slot] slots

    def __cinit__(self):
        self.offsets.push_back(0)
        self.slots.assign(16, Slot(-1, 0))

    cdef inline size_t size(self) noexcept nogil:
        return self.offsets.size() - 1

    cdef inline Field name(self, size_t row) noexcept nogil:
        cdef int64_t offset = self.offsets[row]
        return Field(self.text.data() + offset, self.offsets[row + 1] - offset)

    cdef inline Slot* find(self, Field name, uint64_t key) noexcept nogil:
        """The name's own slot, or else the empty one where it would go."""
        cdef size_t mask = self.slots.size() - 1, at = (key >> 32) & mask
        while self.slots[at].row >= 0:
            if self.slots[at].check == <int32_t> key and same(self.name(self.slots[at].row), name):
                break
            at = (at + 1) & mask
        return &self.slots[at]

    cdef int32_t add(self, Field name) except -1 nogil:
        cdef size_t row, first = self.size()
        cdef uint64_t key
        self.text.append(name.text, name.size)
        self.offsets.push_back(self.text.size())
        if 4 * self.size() > self.slots.size():
            self.slots.assign(2 * self.slots.size(), Slot(-1, 0))
            first = 0
        for row in range(first, self.size()):
            key = hashed(self.name(row))
            self.find(self.name(row), key)[0] = Slot(row, <int32_t> key)
        return self.size() - 1


cdef class BarcodeCounter:
    cdef Names barcodes
    cdef vector[int32_t] counted

    def __cinit__(self):
        self.barcodes = Names()

    def __len__(self):
        return self.counted.size()

    def add(self, bytes block not None):
        cdef const char* at = block
        cdef const char* stop = at + len(block)
        cdef Fragment fragment
        cdef Field line
        cdef int32_t row
        while at < stop:
            line = next_line(&at, stop)
            if parse(line.text, line.text + line.size, &fragment):
                row = self.barcodes.find(fragment.barcode, hashed(fragment.barcode)).row
                if row < 0:
                    row = self.barcodes.add(fragment.barcode)
                    self.counted.push_back(0)
                self.counted[row] += 1

    def counts(self):
        return to_array(self.counted)

    def with_at_least(self, int64_t least):
        cdef size_t row
        return [
            decode(self.barcodes.name(row))
            for row in range(self.counted.size())
            if self.counted[row] >= least
        ]


cdef class Matches:
    cdef readonly object cells, peaks
    cdef readonly int64_t lines, other_barcodes, other_contigs, outside_peaks
    cdef readonly list barcode_examples, contig_examples
    cdef readonly str fault


cdef class FragmentMatcher:
    cdef Names barcodes
    cdef vector[vector[Peak]] peaks
    cdef object contig_code

    def __init__(self, barcodes, contig_code, peaks):
        cdef Peak peak
        cdef size_t code
        cdef bytes name
        self.contig_code, self.barcodes = contig_code, Names()
        for name in map(str.encode, barcodes):
            self.barcodes.add(Field(name, len(name)))
        for code, start, end, column in sorted((*span, i) for i, span in enumerate(peaks)):
            if code >= self.peaks.size():
                self.peaks.resize(code + 1)
            peak = Peak(start, end, end, column)
            if not self.peaks[code].empty():
                peak.reach = max(peak.end, self.peaks[code].back().reach)
            self.peaks[code].push_back(peak)

    def match(self, bytes block not None, Py_ssize_t start, Py_ssize_t end):
        if not 0 <= start <= end <= len(block) or (start < end and block[end - 1] != c'\n'):
            raise ValueError("expected whole lines")
        cdef Matches found = Matches()
        cdef vector[int32_t] rows, columns
        cdef vector[Field] barcodes, contigs
        cdef unordered_map[string, int32_t] codes
        cdef const char* at = <const char*> block + start
        cdef const char* stop = <const char*> block + end
        cdef Field line, contig = Field(at, -1)
        cdef Fragment[LINES_AT_ONCE] held
        cdef uint64_t[LINES_AT_ONCE] keys
        cdef Fragment* fragment
        cdef int32_t column, code = -1
        cdef size_t near = 0, count, i
        cdef bint is_valid = True
        with nogil:
            # In three passes, so that the look-ups of several barcodes wait for memory together.
            while at < stop and is_valid:
                count = 0
                while at < stop and is_valid and count < LINES_AT_ONCE:
                    line = next_line(&at, stop)
                    found.lines += 1
                    is_valid = not line.size or parse(line.text, line.text + line.size, &held[count])
                    if line.size and is_valid:
                        keys[count] = hashed(held[count].barcode)
                        count += 1
                for i in range(count):
                    held[i].row = self.barcodes.find(held[i].barcode, keys[i]).row
                for i in range(count):
                    fragment = &held[i]
                    if fragment.row < 0:
                        found.other_barcodes += 1
                        note_example(barcodes, fragment.barcode)
                        continue
                    if not same(contig, fragment.contig):
                        contig, near = fragment.contig, 0
                        code = self.find_contig(contig, codes)
                    if code < 0:
                        found.other_contigs += 1
                        note_example(contigs, contig)
                        continue
                    near = first_reaching(self.peaks[code], fragment.start, near)
                    column = most_overlapped(self.peaks[code], near, fragment.start, fragment.end)
                    if column < 0:
                        found.outside_peaks += 1
                        continue
                    rows.push_back(fragment.row)
                    columns.push_back(column)
        found.cells, found.peaks = to_array(rows), to_array(columns)
        found.barcode_examples = [decode(barcodes[i]) for i in range(barcodes.size())]
        found.contig_examples = [decode(contigs[i]) for i in range(contigs.size())]
        found.fault = "" if is_valid else fault(line)
        return found

    cdef int32_t find_contig(
        self, Field name, unordered_map[string, int32_t]& codes
    ) except -2 nogil:
        cdef string key = string(name.text, name.size)
        cdef unordered_map[string, int32_t].iterator known = codes.find(key)
        cdef int32_t code
        if known != codes.end():
            return dereference(known).second
        with gil:
            code = self.contig_code(decode(name))
        if code < 0 or <size_t> code >= self.peaks.size():
            code = -1
        codes[key] = code
        return code


cdef inline size_t first_reaching(
    const vector[Peak]& peaks, int64_t start, size_t near
) noexcept nogil:
    """The first peak whose reach is past `start`. In a sorted file it is `near`, or just after."""
    cdef size_t low = 0, high = peaks.size(), middle
    if near == 0 or peaks[near - 1].reach <= start:
        low = near
        while low < min(high, near + STEPS_BEFORE_SEARCH):
            if peaks[low].reach > start:
                return low
            low += 1
    while low < high:
        middle = (low + high) // 2
        if peaks[middle].reach > start:
            high = middle
        else:
            low = middle + 1
    return low


cdef inline int32_t most_overlapped(
    const vector[Peak]& peaks, size_t first, int64_t start, int64_t end
) noexcept nogil:
    """The column of the peak that shares most bases, the leftmost of equals; -1 if none."""
    cdef int64_t shared, most = -1
    cdef int32_t column = -1
    while first < peaks.size() and peaks[first].start < end:
        shared = min(end, peaks[first].end) - max(start, peaks[first].start)
        if peaks[first].end > start and shared > most:
            most, column = shared, peaks[first].column
        first += 1
    return column
