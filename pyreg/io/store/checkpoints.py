"""Finished pieces of a long run, kept beside its output so that the same command can resume."""

import hashlib
import io
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from pyreg.core.cluster import cluster_map
from pyreg.core.digests import digest, file_stamp
from pyreg.core.errors import PyregError
from pyreg.core.log import log
from pyreg.core.parallel import ordered_map
from pyreg.core.record import PathLike, Record
from pyreg.core.version import VERSION
from pyreg.io.store.atomic import atomic_file, safe_file_name

Piece = dict[str, np.ndarray]

_CHECKSUM_BYTES = 32


class Checkpoints:
    """Named pieces, each a dict of arrays. Without a folder they are held in memory."""

    def __init__(self, folder: Path | None) -> None:
        self._folder, self.is_on_disk = folder, folder is not None
        self._held: dict[str, Piece] = {}

    def __contains__(self, name: str | int) -> bool:
        """Whether the piece is there and passes its checksum. A damaged one counts as not done."""
        if self._folder is None:
            return str(name) in self._held
        return _intact_content(_path(self._folder, name)) is not None

    def __setitem__(self, name: str | int, piece: Mapping[str, Any]) -> None:
        arrays = {key: np.asarray(value) for key, value in piece.items()}
        if any(array.dtype.hasobject for array in arrays.values()):
            raise TypeError("a piece cannot hold Python objects, which would need unpickling")
        if self._folder is None:
            self._held[str(name)] = arrays
            return
        content = io.BytesIO()
        np.savez(content, **arrays)  # type: ignore[arg-type]
        path = _path(self._folder, name)
        with atomic_file(path, Record("checkpoint")) as temporary, temporary.open("wb") as stream:
            stream.write(hashlib.sha256(content.getbuffer()).digest())
            stream.write(content.getbuffer())

    def __getitem__(self, name: str | int) -> Piece:
        if self._folder is None:
            return self._held[str(name)]
        path = _path(self._folder, name)
        content = _intact_content(path)
        if content is None:
            raise PyregError(f"{path}: missing or damaged; run the same command again")
        return dict(np.load(io.BytesIO(content)))

    def reader(self, name: str | int) -> Callable[[], Piece] | None:
        """What reads the piece again, if it is on disk."""
        is_kept = self._folder is not None and _path(self._folder, name).exists()
        return (lambda: self[name]) if is_kept else None

    def each(
        self, kind: str, function: Callable[[Any], Piece], items: Iterable[Any], **how: Any
    ) -> list[Piece]:
        """`ordered_map`, with each result kept as a piece and none made twice."""
        named = {f"{kind}-{number}": item for number, item in enumerate(items)}
        missing = {name: item for name, item in named.items() if name not in self}
        for name, piece in zip(
            missing, ordered_map(function, missing.values(), **how), strict=True
        ):
            self[name] = piece
        return [self[name] for name in named]


def _path(folder: Path, name: str | int) -> Path:
    return folder / f"{safe_file_name(str(name))}.piece"


def _intact_content(path: Path) -> bytes | None:
    try:
        with path.open("rb") as stream:
            checksum, content = stream.read(_CHECKSUM_BYTES), stream.read()
    except OSError:
        return None
    return content if hashlib.sha256(content).digest() == checksum else None


@contextmanager
def checkpoints(
    output: PathLike | None, *depends_on: object, share: object = None
) -> Iterator[Checkpoints]:
    """The pieces of the run that writes `output`. Write the output inside the block.

    `depends_on` is all that decides the pieces, as values that `digest` takes: the data itself or
    the paths of its files, and the parameters. Pieces made from anything else are deleted.
    The rest are deleted when the block ends well, and kept otherwise. Runs that each add their
    own `share` to one output leave each other's pieces alone.
    """
    name = "" if output is None else digest(VERSION, *depends_on, of_path=file_stamp)
    del depends_on  # or the data could not be freed during the block
    if output is None:
        yield Checkpoints(None)
        return
    output = Path(output).resolve()
    label = f".{output.name}{'' if share is None else '-' + digest(share)[:8]}.pieces"
    root = output.parent / label
    if output.is_dir() and not root.exists():  # the folder above need not be the user's
        root = output / label
    folder = root / name
    if folder.is_dir():
        log.info("Resuming from the pieces in %s", root)
    elif root.is_dir():
        log.info("Starting afresh: the unfinished run had other inputs or parameters")
        shutil.rmtree(root, ignore_errors=True)
    try:
        yield Checkpoints(folder)
    except BaseException:
        with suppress(OSError):  # only empty folders go
            folder.rmdir()
            root.rmdir()
        raise
    shutil.rmtree(root, ignore_errors=True)


def resumed(
    make: Callable[[list[Any]], Iterator[Piece]],
    items: Sequence[Any],
    pieces: Checkpoints,
    kind: str = "",
) -> Iterator[Piece]:
    """Each item's piece. `make` is asked for those that no earlier run has left.

    A piece comes once, so it is kept only if there is a folder, and other pieces to wait for.
    """
    names = [f"{kind}-{number}" if kind else number for number in range(len(items))]
    finished = {name for name in names if name in pieces}
    if finished:
        log.info("%d of %d batches were already finished", len(finished), len(items))
    results = make([item for name, item in zip(names, items, strict=True) if name not in finished])
    with closing(results):  # type: ignore[type-var]
        for name in names:
            piece = pieces[name] if name in finished else next(results)
            if name not in finished and pieces.is_on_disk and len(items) > 1:
                pieces[name] = piece
            yield piece


def resumed_map(
    function: Callable[[Any], Piece],
    make_task: Callable[[Any], Any],
    items: Sequence[Any],
    pieces: Checkpoints,
    kind: str = "",
    **how: Any,
) -> Iterator[Piece]:
    """`resumed`, by `cluster_map` over the items' tasks."""

    def make(missing: list[Any]) -> Iterator[Piece]:
        return cluster_map(function, map(make_task, missing), total=len(missing), **how)

    return resumed(make, items, pieces, kind)
