"""Outputs that appear whole or not at all, and never in place of a file that is not theirs."""

import fcntl
import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pyreg.core.errors import InputError, PyregError, first_names
from pyreg.core.log import log
from pyreg.core.record import PathLike, Record
from pyreg.io.store.records import FOLDER_RECORD, record_in, sidecar_path, stored_record

MAX_NAME_BYTES = 180


def safe_file_name(name: str) -> str:
    """A user's name as part of a file name: `NK/T` becomes `NK%2FT`. Distinct names stay so."""
    escaped = re.sub(r'[\x00-\x1f\x7f/\\:*?"<>|%]', lambda m: quote(m[0], safe=""), name)
    escaped = re.sub(r"^[.-]", lambda m: f"%{ord(m[0]):X}", escaped)
    if not 0 < len(escaped.encode()) <= MAX_NAME_BYTES:
        raise InputError(
            f"the name {name[:60]!r} is used in a file name, so it needs 1 to "
            f"{MAX_NAME_BYTES} bytes"
        )
    return escaped


def check_destination(path: PathLike, record: Record, *, folder: bool = False) -> None:
    """Refuse, before long work, a destination that cannot be written or is not ours to write.

    A file that the user names may be replaced, unless it is an input.
    """
    path = Path(path)
    if path.exists():
        if not (path.is_dir() if folder else path.is_file()):
            raise InputError(f"the output must be a {'folder' if folder else 'regular file'}", path)
        for source in record.input_paths:
            if source.exists() and path.samefile(source):
                raise InputError("the output would overwrite an input; choose another name", path)
    parents = path.absolute().parents
    nearest = next(p for p in ([path, *parents] if folder else parents) if p.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"cannot be written, since {nearest} is not a writable folder", path)
    own = path / FOLDER_RECORD if folder else sidecar_path(path)
    if own.exists():
        command = record_in(own).get("command")
        if command is None:
            raise not_ours(own, record)
        if folder and command != record.command:
            raise InputError(f"this holds a result of pyreg {command}; choose another folder", path)


def check_members(path: PathLike, names: Iterable[str], record: Record) -> None:
    """Refuse to replace a file of the folder that this command's earlier result does not list."""
    path = Path(path)
    own = listed_files(path)
    for name in names:
        check_destination(path / name, record)
        if os.path.lexists(path / name) and name not in own:
            raise not_ours(path / name, record)


def check_companion(path: PathLike, record: Record) -> None:
    """Refuse to replace a table that the user did not name, unless this command wrote it."""
    if os.path.lexists(path) and (stored_record(path) or {}).get("command") != record.command:
        raise not_ours(path, record)


def not_ours(path: PathLike, record: Record) -> InputError:
    cause = f"pyreg {record.command} would overwrite this file, which it did not write"
    return InputError(f"{cause}; move the file, or choose another output", path)


def listed_files(folder: Path) -> set[str]:
    """The files of the result in `folder`. One with a record of its own was written over since."""
    return {
        name
        for name in record_in(folder / FOLDER_RECORD).get("files", ())
        if (folder / name).is_file()
        and (folder / name).parent.resolve().is_relative_to(folder.resolve())
        and not sidecar_path(folder / name).exists()
    }


@contextmanager
def atomic_file(path: PathLike, record: Record) -> Iterator[Path]:
    """A temporary path that replaces `path` when the block ends well. It keeps the suffix."""
    check_destination(path, record)
    path = Path(path)
    with _staging(path, lambda: path.with_name(f".partial-{path.name}")) as temporary:
        yield temporary
        _flush(temporary)
        temporary.replace(path)


@contextmanager
def atomic_directory(
    path: PathLike, record: Record, kept: dict[str, Any] | None = None
) -> Iterator[Path]:
    """A staging folder whose files, and the record, move into `path` when the block ends well.

    Files that the earlier result listed, and this one lacks, are removed, but for the `files` of
    `kept`, whose entries by then join the record. Anything else in the folder is left alone.
    """
    path = Path(path).absolute()

    def place() -> Path:
        return path / ".partial" if path.exists() else path.with_name(f".partial-{path.name}")

    check_destination(path, record, folder=True)
    with _staging(path, place) as staging:
        staging.mkdir()
        yield staging
        _publish_directory(staging, path, record, kept or {})


def _publish_directory(staging: Path, path: Path, record: Record, kept: dict[str, Any]) -> None:
    for file in list(staging.iterdir()):
        sidecar_path(file).unlink(missing_ok=True)  # the folder's record stands for all
    names = sorted(f.relative_to(staging).as_posix() for f in staging.rglob("*") if f.is_file())
    stored = record.to_dict() | kept | {"files": sorted([*names, *kept.get("files", ())])}
    (staging / FOLDER_RECORD).write_text(json.dumps(stored, indent=2) + "\n")
    for name in [*names, FOLDER_RECORD]:
        _flush(staging / name)
    if not path.exists():
        staging.rename(path)
        return
    check_destination(path, record, folder=True)
    check_members(path, names, record)
    inputs = {source.resolve() for source in record.input_paths}
    stale = sorted(listed_files(path) - set(stored["files"]))
    stale = [name for name in stale if (path / name).resolve() not in inputs]
    for name in [*names, FOLDER_RECORD]:
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (staging / name).replace(path / name)
    for name in stale:
        (path / name).unlink()
    if stale:
        listed = ", ".join(first_names(stale, 20))
        log.warning("Removed from %s what only the earlier result had: %s", path, listed)


def _flush(file: Path) -> None:
    with file.open("rb") as written:
        os.fsync(written.fileno())


@contextmanager
def _staging(path: Path, place: Callable[[], Path]) -> Iterator[Path]:
    """A free name in the hidden folder `place()`, which one writer of `path` holds at a time.

    As the folder's name is fixed, the next writer clears what a killed one left.
    """
    try:
        while True:
            folder = place()
            if os.path.islink(folder) or os.path.isfile(folder):
                raise InputError("this is in the way of writing the output; remove it", folder)
            try:
                with suppress(FileExistsError):  # even if it is gone again
                    folder.mkdir(parents=True)
                with _locked(folder, wait=True) as is_held:
                    if is_held and place() == folder:
                        shutil.rmtree(folder / "new", ignore_errors=True)
                        (folder / "new").mkdir()
                        yield folder / "new" / (path.name or "root")
                        return
            finally:
                # Unless the next writer has it by now.
                with suppress(OSError), _locked(folder, wait=False) as is_held:
                    if is_held:
                        shutil.rmtree(folder / "new", ignore_errors=True)
                        (folder / "lock").unlink()
                        folder.rmdir()
    except OSError as error:
        raise PyregError(f"{path}: cannot be written: {error.strerror or error}") from error


@contextmanager
def _locked(folder: Path, wait: bool) -> Iterator[bool]:
    """Whether this writer holds the folder; not if another has it, or has just removed it."""
    with ExitStack() as stack:
        try:
            lock = stack.enter_context((folder / "lock").open("w"))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except BlockingIOError:
                raise
            except OSError:
                pass  # some cluster file systems have no locks
            is_held = os.path.samestat(os.fstat(lock.fileno()), (folder / "lock").stat())
        except (FileNotFoundError, BlockingIOError):
            is_held = False
        yield is_held
