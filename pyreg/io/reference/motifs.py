"""Motif libraries: a file, a folder of files, or the JASPAR database in pyjaspar."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyreg.core.errors import InputError, require, require_extra
from pyreg.core.record import PathLike, Record, is_path, source_name
from pyreg.core.reuse import reusable
from pyreg.io.reference.motif_files import (
    Entry,
    check_matrix,
    file_stem,
    from_counts,
    read_motif_file,
)
from pyreg.options.kinds import jaspar_group

# Where the motifs are in a download from CIS-BP or cisTarget, and in the MEME Suite's results.
_IN_A_FOLDER = (
    *("pwms_all_motifs", "pwms", "singletons"),
    *("combined.meme", "meme.txt", "streme.txt", "dreme.txt"),
)

# The latest version of each of a group's motifs.
_JASPAR_CORE = """
    SELECT ID, BASE_ID || '.' || VERSION || ' ' || NAME
    FROM MATRIX_ANNOTATION AS note JOIN MATRIX USING (ID)
    WHERE COLLECTION = 'CORE' AND TAG = 'tax_group' AND VAL = ? COLLATE NOCASE
    AND (BASE_ID, VERSION) IN (SELECT BASE_ID, max(VERSION) FROM MATRIX GROUP BY BASE_ID)
    GROUP BY ID ORDER BY min(note.rowid)
"""
_JASPAR_COUNTS = "SELECT val FROM MATRIX_DATA WHERE ID = ? ORDER BY row, col"


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Motifs:
    """A motif library, usually from `read_motifs`.

    Attributes:
        names: One per motif. Names may repeat.
        probabilities: Per motif, a read-only array of positions by A, C, G and T.
        thresholds: The least score of a hit; NaN where it is to come from a p-value.
        origin: The file or database release that the motifs came from.
    """

    names: tuple[str, ...]
    probabilities: tuple[NDArray[np.float64], ...]
    thresholds: NDArray[np.float64]
    origin: str

    def __init__(
        self,
        names: Sequence[str],
        probabilities: Sequence[ArrayLike],
        thresholds: ArrayLike | None = None,
        origin: str = "the given motifs",
    ) -> None:
        limits = _frozen(np.full(len(names), np.nan) if thresholds is None else thresholds)
        require(
            limits.shape == (len(names),) == (len(probabilities),) and not np.isinf(limits).any(),
            "each motif needs a name, a matrix and a threshold that is finite or NaN",
        )
        matrices = tuple(map(_frozen, probabilities))
        for name, matrix in zip(names, matrices, strict=True):
            check_matrix(name, matrix)
        vars(self).update(
            names=tuple(map(str, names)), probabilities=matrices, thresholds=limits, origin=origin
        )

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"<{len(self):,} motifs from {self.origin}>"

    def take(self, positions: Sequence[int] | NDArray[np.integer]) -> "Motifs":
        """The motifs at `positions`, in that order."""
        return Motifs(
            [self.names[i] for i in positions],
            [self.probabilities[i] for i in positions],
            [self.thresholds[i] for i in positions],
            self.origin,
        )


MotifSource: TypeAlias = Motifs | PathLike


def read_motifs(path: MotifSource) -> Motifs:
    """Read a motif library.

    Args:
        path: A HOMER, JASPAR, MEME, TRANSFAC or CIS-BP text file, or one of counts, which may be
            gzipped; or a folder of such files. With the `jaspar` extra, `"jaspar"` is JASPAR's
            CORE vertebrate collection, and `"jaspar:plants"` (or `insects`, `nematodes`, `fungi`,
            `urochordates`) that of another group. Nothing is downloaded.

    Returns:
        The motifs in the file's order, named by identifier and name, as in `MA0004.1 Arnt`. Only
        HOMER's have a threshold of their own.
    """
    return load_motifs(path, Record("read_motifs"))


@reusable
def load_motifs(source: MotifSource, record: Record) -> Motifs:
    """`read_motifs`, noting the library in `record`."""
    motifs = source if isinstance(source, Motifs) else _read(source, record)
    record.parameters["motif_library"] = motifs.origin
    return motifs


def _read(path: PathLike, record: Record) -> Motifs:
    require(is_path(path), f"motifs must be a path or from read_motifs, not {source_name(path)}")
    if group := jaspar_group(path):
        return _jaspar_library(group)
    listed = [entry for file in library_files(Path(path)) for entry in _entries(file)]
    entries = [entry for entry in listed if len(entry.probabilities)]
    if not entries:
        raise InputError(f"the {'folder' if Path(path).is_dir() else 'file'} holds no motifs", path)
    bare = [entry.name for entry in listed if not len(entry.probabilities)]
    record.leave_out("motifs", len(bare), f"no matrix in {source_name(path)}", bare)
    names, matrices, thresholds = zip(*entries, strict=True)
    return Motifs(names, matrices, thresholds, source_name(path))


def library_files(path: Path) -> list[Path]:
    """The files that are read for `path` as a motif library."""
    path = next((path / name for name in _IN_A_FOLDER if (path / name).exists()), path)
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.iterdir() if file.is_file() and file.name[0] != ".")


def _entries(path: Path) -> list[Entry]:
    entries, stem = read_motif_file(path), file_stem(path)
    if path.suffix == ".cb":  # cisTarget's table names a cluster of motifs by its file
        entries = [e if e.name == stem else e._replace(name=f"{stem} {e.name}") for e in entries]
    return entries or [Entry(stem, np.zeros((0, 4)))]


def _frozen(values: ArrayLike) -> NDArray[np.float64]:
    array = np.array(values, dtype=np.float64)
    array.setflags(write=False)
    return array


def _jaspar_library(group: str) -> Motifs:
    database = require_extra("pyjaspar", "jaspar").jaspardb()
    with closing(database.conn):
        # pyjaspar's own search takes seconds: it scans unindexed tables for every motif.
        found = database.conn.execute(_JASPAR_CORE, [group]).fetchall()
        counts = [database.conn.execute(_JASPAR_COUNTS, [key]).fetchall() for key, _ in found]
    require(found, f"JASPAR has no group {group!r}; try vertebrates, plants, insects or fungi")
    return Motifs(
        [name for _, name in found],
        [from_counts(np.array(values, np.float64).reshape(4, -1).T) for values in counts],
        origin=f"{database.release} CORE {group}",
    )
