"""Sequences of bases."""

_COMPLEMENT = str.maketrans("ACGT", "TGCA")


def reverse_complement(bases: str) -> str:
    return bases.translate(_COMPLEMENT)[::-1]


def gc_count(bases: str) -> int:
    return bases.count("G") + bases.count("C")
