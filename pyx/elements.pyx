# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Element lists such as `chr1_100_200;chr1_500_900` to numbered elements, and back."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memchr, memcmp, memcpy

ctypedef const uint8_t* Cursor

# More digits than this could overflow; the caller applies the real limit on coordinates.
cdef enum:
    MAX_DIGITS = 18
    NUMBER_BYTES = 20


class MalformedElement(ValueError):
    """Its arguments are the row and the element's bytes."""


cdef inline bint is_joint(uint8_t byte) noexcept nogil:
    return byte == c'_' or byte == c'-' or byte == c':'


cdef inline const uint8_t* read_last_number(
    const uint8_t* first, const uint8_t* last, int64_t* number
) noexcept nogil:
    """Read the digits that end at `last`. Return the joint before them, or NULL."""
    cdef const uint8_t* at = last
    cdef int64_t value = 0, place = 1
    while at > first and <uint8_t>((at - 1)[0] - c'0') < 10 and last - at < MAX_DIGITS:
        at -= 1
        value += place * (at[0] - c'0')
        place *= 10
    number[0] = value
    if at == last or at == first or not is_joint((at - 1)[0]):
        return NULL
    return at - 1


cdef inline uint8_t* write_number(uint8_t* at, int64_t number) noexcept nogil:
    """Write an underscore and the digits; return the position after them."""
    cdef uint8_t digits[2 * NUMBER_BYTES]
    cdef int first = NUMBER_BYTES
    while True:
        first -= 1
        digits[first] = c'0' + <uint64_t>number % 10
        number = <uint64_t>number // 10
        if number == 0:
            break
    at[0] = c'_'
    memcpy(at + 1, &digits[first], NUMBER_BYTES)  # a fixed size is quicker; the excess is overwritten
    return at + 1 + NUMBER_BYTES - first


cdef check_offsets(const int64_t[::1] offsets, Py_ssize_t size):
    cdef Py_ssize_t last = offsets.shape[0] - 1, i
    if last < 0 or offsets[0] < 0 or offsets[last] > size:
        raise ValueError("the offsets reach outside their array")
    for i in range(last):
        if offsets[i] > offsets[i + 1]:
            raise ValueError("the offsets must not decrease")


def format_element_lists(
    const int64_t[::1] first_element,
    const int64_t[::1] contig,
    const int64_t[::1] start,
    const int64_t[::1] end,
    const uint8_t[::1] names,
    const int64_t[::1] name_offsets,
):
    """The lists' bytes and their offsets. Row i has the elements from `first_element[i]` on."""
    cdef Py_ssize_t rows = first_element.shape[0] - 1, size = 1, row, i, length
    check_offsets(first_element, min(contig.shape[0], start.shape[0], end.shape[0]))
    check_offsets(name_offsets, names.shape[0])
    for i in range(first_element[0], first_element[rows]):
        if not 0 <= contig[i] < name_offsets.shape[0] - 1 or start[i] < 0 or end[i] < 0:
            raise ValueError("an element is out of range")
        size += name_offsets[contig[i] + 1] - name_offsets[contig[i]] + 2 * NUMBER_BYTES + 3

    cdef uint8_t[::1] text = np.empty(size, np.uint8)
    cdef int64_t[::1] offsets = np.zeros(rows + 1, np.int64)
    cdef uint8_t* at = &text[0]
    with nogil:
        for row in range(rows):
            for i in range(first_element[row], first_element[row + 1]):
                if i > first_element[row]:
                    at[0] = c';'
                    at += 1
                length = name_offsets[contig[i] + 1] - name_offsets[contig[i]]
                memcpy(at, &names[name_offsets[contig[i]]], length)
                at = write_number(write_number(at + length, start[i]), end[i])
            offsets[row + 1] = at - &text[0]
    return np.array(text[: offsets[rows]]), np.asarray(offsets)


cdef inline uint64_t hash_of(Cursor first, Cursor last) noexcept nogil:
    cdef uint64_t mixed = 0, word = 0
    while last - first >= 8:
        last -= 8
        memcpy(&word, last, 8)
        mixed = (mixed ^ word ^ mixed >> 32) * 0x9E3779B97F4A7C15ULL
    while first < last:
        word = word << 8 | first[0]
        first += 1
    return (mixed ^ word ^ mixed >> 32) * 0x9E3779B97F4A7C15ULL >> 32


cdef class ElementNumbers:
    """Numbers the distinct names in element lists as they first appear, and parses each once."""

    cdef readonly Py_ssize_t count
    cdef int32_t[::1] slots  # a hash table of numbers, at most a quarter full; -1 is free
    cdef uint8_t[::1] names, contigs
    cdef int64_t[::1] name_offsets, contig_offsets, start, end

    def __cinit__(self):
        self.names = self.contigs = np.zeros(64, np.uint8)
        self.name_offsets = self.contig_offsets = self.start = self.end = np.zeros(64, np.int64)
        self.grow(0)

    def number(self, const uint8_t[::1] text, const int64_t[::1] offsets):
        """Split the lists `text[offsets[i]:offsets[i + 1]]` at `;`.

        Return where each row's numbers start (and one past the last row), and the numbers.
        """
        cdef Py_ssize_t rows = offsets.shape[0] - 1, row, listed = 0
        check_offsets(offsets, text.shape[0])
        cdef int64_t[::1] first_listed = np.zeros(rows + 1, np.int64)
        # The shortest element, 1_2_3, has five bytes. Pages that are never written cost nothing.
        cdef int32_t[::1] numbers = np.empty((offsets[rows] - offsets[0]) // 5 + 1, np.int32)
        cdef Cursor base = &text[0] if text.shape[0] else &self.names[0]
        cdef Cursor at, row_end, first, last
        cdef int32_t number
        with nogil:
            for row in range(rows):
                at, row_end = base + offsets[row], base + offsets[row + 1]
                while at < row_end:
                    first = at
                    last = <Cursor>memchr(at, c';', row_end - at)
                    if last == NULL:
                        at = last = row_end
                    else:
                        at = last + 1
                    while first < last and first[0] == c' ':
                        first += 1
                    while first < last and (last - 1)[0] == c' ':
                        last -= 1
                    if first == last or (last - first == 1 and first[0] == c'*'):
                        continue
                    number = self.slots[self.slot_of(first, last)]
                    numbers[listed] = number if number >= 0 else self.add(first, last, row)
                    listed += 1
                first_listed[row + 1] = listed
        return np.asarray(first_listed), np.array(numbers[:listed])

    def distinct(self):
        """By number: the names and the contigs, each as bytes and offsets; `start`; `end`."""
        return (
            (np.asarray(self.names), np.asarray(self.name_offsets[: self.count + 1])),
            (np.asarray(self.contigs), np.asarray(self.contig_offsets[: self.count + 1])),
            np.asarray(self.start[: self.count]),
            np.asarray(self.end[: self.count]),
        )

    cdef inline Py_ssize_t slot_of(self, Cursor first, Cursor last) noexcept nogil:
        """Where the name's number stands, or the free slot for it."""
        cdef Py_ssize_t mask = self.slots.shape[0] - 1, slot = hash_of(first, last) & mask
        cdef int64_t* own
        while self.slots[slot] >= 0:
            own = &self.name_offsets[self.slots[slot]]
            if own[1] - own[0] == last - first:
                if memcmp(&self.names[own[0]], first, last - first) == 0:
                    break
            slot = (slot + 1) & mask
        return slot

    cdef int32_t add(self, Cursor first, Cursor last, Py_ssize_t row) except -1 nogil:
        cdef Py_ssize_t new = self.count, used = self.name_offsets[new] + (last - first)
        if new == self.start.shape[0] or used > self.names.shape[0]:
            with gil:
                self.grow(used)
        cdef Cursor joint = read_last_number(first, last, &self.end[new])
        if joint != NULL:
            joint = read_last_number(first, joint, &self.start[new])
        if joint == NULL or joint == first:
            with gil:
                raise MalformedElement(row, first[: last - first])
        memcpy(&self.names[self.name_offsets[new]], first, last - first)
        memcpy(&self.contigs[self.contig_offsets[new]], first, joint - first)
        self.name_offsets[new + 1] = used
        self.contig_offsets[new + 1] = self.contig_offsets[new] + (joint - first)
        self.slots[self.slot_of(first, last)] = new
        self.count += 1
        return new

    cdef grow(self, Py_ssize_t name_bytes):
        cdef Py_ssize_t room = 1 << max(8, int(self.count).bit_length()), number
        cdef Cursor first, last
        self.names = np.resize(self.names, 32 * room + 2 * name_bytes)
        self.contigs = np.resize(self.contigs, self.names.shape[0])
        self.name_offsets = np.resize(self.name_offsets, room + 1)
        self.contig_offsets = np.resize(self.contig_offsets, room + 1)
        self.start, self.end = np.resize(self.start, room), np.resize(self.end, room)
        self.slots = np.full(4 * room, -1, np.int32)
        for number in range(self.count):
            first = &self.names[self.name_offsets[number]]
            last = first + (self.name_offsets[number + 1] - self.name_offsets[number])
            self.slots[self.slot_of(first, last)] = number
