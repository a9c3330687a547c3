"""bigWig files, written by pybigtools."""

from collections.abc import Iterable, Iterator, Mapping
from importlib.util import find_spec
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np

from pyreg.core.errors import LimitError, MissingExtraError, PyregError, require
from pyreg.core.parallel import batches
from pyreg.core.spill import BATCH_ROWS

MAX_LENGTH = 2**32 - 1


def require_pybigtools() -> None:
    if find_spec("pybigtools") is None:
        raise MissingExtraError(
            "bigWig files need pybigtools, which has no wheel for Python 3.14; use Python 3.13, "
            "or run pip install pybigtools, which builds it with Rust"
        )


def write_bigwig(
    path: Path, sizes: Mapping[str, int], steps: Iterable[tuple[str, np.ndarray, np.ndarray, Any]]
) -> int:
    """From each contig's sorted starts, ends and values. Gives the number of bases with a value."""
    import pybigtools

    if (longest := max(sizes.values())) > MAX_LENGTH:
        raise LimitError(f"a contig of {longest:,} bases is past bigWig's limit of {MAX_LENGTH:,}")
    bases, failures = [], []

    def parts() -> Iterator[Iterable[tuple[Any, ...]]]:
        try:
            for contig, *columns in steps:
                bases.append(int((columns[1] - columns[0]).sum()))
                for rows in batches(len(columns[0]), BATCH_ROWS):
                    yield zip(repeat(contig), *(column[rows].tolist() for column in columns))
        except BaseException as error:  # the library would print it, and carry on
            failures.append(error)

    # The library's own failures, such as on a full disk, are silent or a Rust panic.
    try:
        pybigtools.open(str(path.absolute()), "w").write(dict(sizes), chain.from_iterable(parts()))
        with pybigtools.open(str(path.absolute())) as file:
            is_whole = file.info()["summary"]["basesCovered"] == sum(bases)
    except KeyboardInterrupt:
        raise
    except BaseException:
        is_whole = False
    if failures:
        raise failures[0]
    require(is_whole or any(bases), f"{path.name} would be empty on the given contigs")
    if not is_whole:
        raise PyregError(f"{path.name} could not be written whole; is the disk full?")
    return sum(bases)
