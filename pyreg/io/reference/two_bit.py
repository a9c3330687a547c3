"""UCSC's 2bit genomes, read by py2bit."""

from importlib.util import find_spec
from pathlib import Path

from pyreg.core.errors import InputError, MissingExtraError


class TwoBitFile:
    """What `Genome` uses of pysam's FastaFile."""

    def __init__(self, path: Path) -> None:
        if find_spec("py2bit") is None:
            raise MissingExtraError(
                "2bit files need py2bit, which has no wheel for Python 3.14; run pip install "
                "py2bit, which builds it with a C compiler"
            )
        import py2bit

        try:
            self._file = py2bit.open(str(path))
            sizes = self._file.chroms()
            for contig, size in list(sizes.items())[-1:]:
                self.fetch(contig, max(size - 1, 0), size)
        except RuntimeError as error:
            cause = "the 2bit file is truncated, damaged, or from a big-endian machine"
            raise InputError(cause, path) from error
        self.references, self.lengths = list(sizes), list(sizes.values())

    def fetch(self, contig: str, start: int, end: int) -> str:
        # To py2bit, an empty stretch at 0 is the whole contig.
        return self._file.sequence(contig, start, end) if end > start else ""
