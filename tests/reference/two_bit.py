"""A 2bit file, written from UCSC's description of the format."""

import re
import struct

import numpy as np

_CODES = bytes.maketrans(b"TCAGN", bytes([0, 1, 2, 3, 0]))


def packed_sequence(sequence):
    parts = [struct.pack("<I", len(sequence))]
    for pattern in ("[Nn]+", "[a-z]+"):
        blocks = [(m.start(), len(m[0])) for m in re.finditer(pattern, sequence)]
        parts += [struct.pack("<I", len(blocks)), np.array(blocks, "<u4").T.tobytes()]
    letters = (sequence.upper() + "T" * (-len(sequence) % 4)).encode()
    codes = np.frombuffer(letters.translate(_CODES), np.uint8).reshape(-1, 4)
    return b"".join([*parts, bytes(4), (codes @ np.array([64, 16, 4, 1], np.uint8)).tobytes()])


def write_two_bit(path, packed):
    """`packed` holds each contig's `packed_sequence`."""
    offset = 16 + sum(5 + len(name) for name in packed)
    with open(path, "wb") as file:
        file.write(struct.pack("<4I", 0x1A412743, 0, len(packed), 0))
        for name, record in packed.items():
            file.write(bytes([len(name)]) + name.encode() + struct.pack("<I", offset))
            offset += len(record)
        file.writelines(packed.values())
