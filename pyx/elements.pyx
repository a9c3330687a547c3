# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""A network's rows and element lists, such as `chr1_100_200;chr1_500_900`, to numbers and back.

Pieces of a text are passed as spans: an array with the start and end of each.
"""

import numpy as np

from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memchr, memcmp, memcpy

cdef extern from *:
    int lowest_bit "__builtin_ctzll" (uint64_t) nogil
    void prefetch "__builtin_prefetch" (const void*) nogil

ctypedef const uint8_t* Cursor

# More digits than this could overflow; the caller applies the real limit on coordinates.
cdef enum:
    MAX_DIGITS = 18
    NUMBER_BYTES = 20
    KEY_BYTES = 32
    AHEAD = 128  # look-ups whose slots are fetched together
    STRETCH = 4096  # bytes that are searched for marks at once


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


def bound_elements(
    const int32_t[::1] tf,
    const int64_t[::1] first,
    const int64_t[::1] last,
    const int32_t[::1] listed,
    const uint8_t[:, ::1] bound,
):
    """Of each edge's span of `listed`, the elements that its TF binds, and how many they are.

    `bound` is elements x TFs, as `np.packbits` makes it.
    """
    cdef Py_ssize_t edge, at, count = 0, before, room = np.sum(np.subtract(last, first)) + 1
    cdef int32_t[::1] found = np.empty(room, np.int32)
    cdef int64_t[::1] counts = np.empty(tf.shape[0], np.int64)
    with nogil:
        for edge in range(tf.shape[0]):
            before = count
            for at in range(first[edge], last[edge]):
                found[count] = listed[at]
                count += (bound[listed[at], tf[edge] >> 3] >> (7 - (tf[edge] & 7))) & 1
            counts[edge] = count - before
    return np.array(found[:count]), np.asarray(counts)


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


cdef check_spans(const int64_t[:, :] spans, Py_ssize_t size):
    cdef Py_ssize_t i
    if spans.shape[1] != 2:
        raise ValueError("a span is a start and an end")
    for i in range(spans.shape[0]):
        if not 0 <= spans[i, 0] <= spans[i, 1] <= size:
            raise ValueError("a span reaches outside its text")


def gather(const uint8_t[::1] text, const int64_t[:, :] spans):
    """The spans' bytes end to end, and their offsets."""
    cdef Py_ssize_t count = spans.shape[0], i, length
    cdef int64_t[::1] offsets = np.zeros(count + 1, np.int64)
    check_spans(spans, text.shape[0])
    for i in range(count):
        offsets[i + 1] = offsets[i] + spans[i, 1] - spans[i, 0]
    cdef uint8_t[::1] joined = np.empty(offsets[count] + 16, np.uint8)
    for i in range(count):
        length = spans[i, 1] - spans[i, 0]
        if length <= 16 and spans[i, 0] + 16 <= text.shape[0]:
            memcpy(&joined[offsets[i]], &text[spans[i, 0]], 16)  # quicker, as in write_number
        else:
            memcpy(&joined[offsets[i]], &text[spans[i, 0]], length)
    return np.asarray(joined)[: offsets[count]], np.asarray(offsets)


def parse_elements(const uint8_t[::1] text, const int64_t[::1] offsets):
    """Per name, the length of its contig (0 if it is malformed), its start and its end."""
    check_offsets(offsets, text.shape[0])
    cdef int64_t[:, ::1] parts = np.zeros((3, offsets.shape[0] - 1), np.int64)
    cdef Cursor first, joint
    cdef Py_ssize_t i
    for i in range(parts.shape[1]):
        first = &text[offsets[i]]
        joint = read_last_number(first, &text[offsets[i + 1]], &parts[2, i])
        if joint != NULL:
            joint = read_last_number(first, joint, &parts[1, i])
        if joint != NULL:
            parts[0, i] = joint - first
    return np.asarray(parts)


cdef inline bint is_element(Cursor first, Py_ssize_t length) noexcept nogil:
    return length > 1 or (length == 1 and first[0] != c'*')


def split_lists(const uint8_t[::1] text, const int64_t[::1] offsets):
    """Split the lists `text[offsets[i]:offsets[i + 1]]` at `;`.

    Return where each row's elements start (and one past the last row), and their spans.
    """
    cdef Py_ssize_t rows = offsets.shape[0] - 1, row, listed = 0, at, first, last
    check_offsets(offsets, text.shape[0])
    cdef int64_t[::1] first_listed = np.zeros(rows + 1, np.int64)
    most = rows + np.count_nonzero(np.asarray(text[offsets[0] : offsets[rows]]) == c';')
    cdef int64_t[:, ::1] spans = np.empty((most, 2), np.int64)
    cdef Cursor joint
    with nogil:
        for row in range(rows):
            at = offsets[row]
            while at < offsets[row + 1]:
                joint = <Cursor>memchr(&text[at], c';', offsets[row + 1] - at)
                first, last = at, offsets[row + 1] if joint == NULL else joint - &text[0]
                at = last + 1
                while first < last and text[first] == c' ':
                    first += 1
                while first < last and text[last - 1] == c' ':
                    last -= 1
                spans[listed, 0], spans[listed, 1] = first, last
                listed += is_element(&text[first], last - first)
            first_listed[row + 1] = listed
    return np.asarray(first_listed), np.asarray(spans)[:listed]


cdef Py_ssize_t find_marks(Cursor text, Py_ssize_t size, uint32_t* marks) noexcept nogil:
    """Where a stretch has a separator, or a byte that needs care: a blank, quote or non-ASCII."""
    cdef uint64_t flags[STRETCH >> 3]
    cdef uint8_t* flag = <uint8_t*>flags
    cdef uint64_t bits
    cdef Py_ssize_t i, word, count = 0
    for i in range(size):
        flag[i] = (<int8_t>text[i] <= c'#') | (text[i] == c',') | (text[i] == c';')
    for i in range(size, (size + 63) // 64 * 64):
        flag[i] = 0
    for word in range((size + 63) // 64):
        bits = 0
        for i in range(8):  # the product gathers eight flags in the highest byte
            bits |= flags[8 * word + i] * 0x0102040810204080ULL >> 56 << 8 * i
        while True:
            for i in range(8):  # whether or not there are that many, to spare branches
                marks[count] = 64 * word + lowest_bit(bits | 1ULL << 63)
                count += bits != 0
                bits &= bits - 1
            if bits == 0:
                break
    return count


cdef class PlainRows:
    """Splits tab-separated text. Each call overwrites the spans that the last one returned."""

    cdef object room

    def __cinit__(self):
        self.room = np.empty(0, np.int64)

    def split(self, const uint8_t[::1] text, Py_ssize_t width, Py_ssize_t list_column):
        """Split lines of `width` fields, and in the same pass the lists in one column.

        Return the fields' spans by column, and what `split_lists` does. Return None unless every
        line is that wide, starts with a field and has no byte that needs care.
        """
        cdef Py_ssize_t size = text.shape[0]
        cdef Py_ssize_t row = 0, column = 0, listed = 0, field = 0, element = 0
        if not 0 <= list_column < width or size == 0 or text[size - 1] != c'\n':
            return None
        # Room for ordinary rows, whose fields and elements take four bytes or more on average.
        cdef Py_ssize_t most_rows = size // (4 * width) + 1, most_listed = size // 4 + 1
        if len(self.room) < (needed := 2 * (width * most_rows + most_listed)):
            self.room = np.empty(needed + needed // 8, np.int64)
        cdef int64_t[:, ::1] spans = self.room[: 2 * most_listed].reshape(-1, 2)
        cdef int64_t[:, :, ::1] fields = self.room[2 * most_listed : needed].reshape(width, -1, 2)
        cdef int64_t[::1] first_listed = np.empty(most_rows + 1, np.int64)
        cdef uint32_t marks[STRETCH + 1]
        cdef Py_ssize_t start = 0, i, at
        cdef uint8_t mark
        cdef bint is_plain = True
        first_listed[0] = 0
        with nogil:
            while start < size and is_plain:
                for i in range(find_marks(&text[start], min(STRETCH, size - start), marks)):
                    at = start + marks[i]
                    mark = text[at]
                    if row == most_rows or listed == most_listed or (column == 0 and at == field):
                        is_plain = False
                        break
                    if column == list_column:
                        spans[listed, 0], spans[listed, 1] = element, at
                        listed += is_element(&text[element], at - element)
                    element = at + 1
                    if mark == c';':
                        continue
                    if mark != (c'\n' if column == width - 1 else c'\t'):
                        is_plain = False
                        break
                    fields[column, row, 0], fields[column, row, 1] = field, at
                    field, column = at + 1, column + 1
                    if column == width:
                        row, column = row + 1, 0
                        first_listed[row] = listed
                start += STRETCH
        if not is_plain:
            return None
        lists = np.asarray(first_listed)[: row + 1], np.asarray(spans)[:listed]
        return np.asarray(fields)[:, :row], *lists


cdef struct Slot:
    uint64_t words[4]  # with the length, these tell apart any names of up to KEY_BYTES
    uint32_t length
    int32_t number  # -1 in a free slot


cdef inline uint64_t word_at(Cursor at, size_t size) noexcept nogil:
    cdef uint64_t word = 0
    memcpy(&word, at, size)
    return word


cdef inline uint64_t make_key(Cursor first, Py_ssize_t length, Slot* key) noexcept nogil:
    """Fill in the words and the length, and return a hash."""
    cdef Py_ssize_t i
    cdef uint64_t mixed = length
    key.length = length
    key.words[0] = key.words[1] = key.words[2] = key.words[3] = 0
    if length >= 8:
        for i in range(4):
            key.words[i] = word_at(first + min(8 * i, length - 8), 8)
    elif length >= 4:
        key.words[0] = word_at(first, 4) | word_at(first + length - 4, 4) << 32
    elif length > 0:
        key.words[0] = first[0] | first[length // 2] << 8 | first[length - 1] << 16
    if length > KEY_BYTES:
        for i in range(KEY_BYTES, length):
            mixed = 31 * mixed + first[i]
    mixed += key.words[0] * 0xC2B2AE3D27D4EB4FULL + (key.words[3] * 0x165667B19E3779F9ULL >> 13)
    mixed += (key.words[1] * 0xD6E8FEB86659FD93ULL >> 7) + key.words[2] * 0xFF51AFD7ED558CCDULL
    return (mixed ^ mixed >> 32) * 0x9E3779B97F4A7C15ULL >> 32


cdef class NameNumbers:
    """Numbers distinct names as they first appear."""

    cdef readonly Py_ssize_t count
    cdef uint8_t[::1] names, table
    cdef int64_t[::1] offsets
    cdef Slot* slots  # in `table`, and at most half full
    cdef uint64_t mask

    def __cinit__(self):
        self.names, self.offsets = np.zeros(64, np.uint8), np.zeros(64, np.int64)
        self.grow(0)

    def number(self, const uint8_t[::1] text, const int64_t[:, :] spans):
        check_spans(spans, text.shape[0])
        cdef int32_t[::1] numbers = np.empty(spans.shape[0], np.int32)
        cdef Slot keys[AHEAD]
        cdef uint64_t hashes[AHEAD]
        cdef Py_ssize_t done = 0, batch, i
        cdef Cursor first
        cdef int32_t number
        with nogil:
            while done < numbers.shape[0]:
                batch = min(AHEAD, numbers.shape[0] - done)
                for i in range(batch):
                    first = &text[spans[done + i, 0]]
                    hashes[i] = make_key(first, spans[done + i, 1] - spans[done + i, 0], &keys[i])
                    prefetch(&self.slots[hashes[i] & self.mask].words)
                    prefetch(&self.slots[hashes[i] & self.mask].number)
                for i in range(batch):
                    first = &text[spans[done + i, 0]]
                    number = self.slot_of(first, &keys[i], hashes[i]).number
                    numbers[done + i] = number if number >= 0 else self.add(first, keys[i].length)
                done += batch
        return np.asarray(numbers)

    def distinct(self):
        """The names by number, as bytes and offsets."""
        return np.asarray(self.names), np.asarray(self.offsets[: self.count + 1])

    cdef inline Slot* slot_of(self, Cursor first, const Slot* key, uint64_t at) noexcept nogil:
        """The name's slot, or the free slot for it."""
        cdef Slot* slot
        cdef uint64_t differences
        cdef Py_ssize_t i
        while True:
            slot = &self.slots[at & self.mask]
            differences = slot.length ^ key.length
            for i in range(4):
                differences |= slot.words[i] ^ key.words[i]
            if differences == 0 and key.length > KEY_BYTES:
                differences = memcmp(&self.names[self.offsets[slot.number]], first, key.length)
            if differences == 0 or slot.number < 0:
                return slot
            at += 1

    cdef int32_t add(self, Cursor first, Py_ssize_t length) except -1 nogil:
        cdef Py_ssize_t new = self.count, used = self.offsets[new] + length
        if new + 1 == self.offsets.shape[0] or used > self.names.shape[0]:
            with gil:
                self.grow(used)
        memcpy(&self.names[self.offsets[new]], first, length)
        self.offsets[new + 1] = used
        self.enter(new)
        self.count += 1
        return new

    cdef void enter(self, Py_ssize_t number) noexcept nogil:
        cdef Cursor first = &self.names[self.offsets[number]]
        cdef Slot key
        cdef uint64_t at = make_key(first, self.offsets[number + 1] - self.offsets[number], &key)
        key.number = number
        self.slot_of(first, &key, at)[0] = key

    cdef grow(self, Py_ssize_t name_bytes):
        # Small tables are roomier, since a collision costs more than their memory.
        cdef Py_ssize_t room = 1 << max(10, int(self.count).bit_length()), number
        self.names = np.resize(self.names, 32 * room + 2 * name_bytes)
        self.offsets = np.resize(self.offsets, room + 1)
        self.mask = (8 if room <= 4096 else 2) * room - 1
        self.table = np.full((self.mask + 1) * sizeof(Slot), 255, np.uint8)
        self.slots = <Slot*>&self.table[0]
        for number in range(self.count):
            self.enter(number)
