"""Remembering what each stage was made from, so that a second run redoes only what changed."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from pyreg.core.digests import digest, file_stamp
from pyreg.core.record import Record
from pyreg.core.version import VERSION
from pyreg.io.cells.containers import files_read
from pyreg.io.reference.motifs import library_files
from pyreg.io.store.atomic import atomic_file
from pyreg.io.text import reading

LEDGER_FILE = ".ledger.json"
# An mtx file has its names beside it.
_MTX_NAMES = re.compile(r"(barcodes|features|peaks|genes)\.(tsv|txt|bed)(\.gz)?$")


class Ledger:
    """Files count by their content: one that is touched or moved, but the same, changes nothing."""

    def __init__(self, folder: Path, record: Record) -> None:
        self._path, self._record = folder / LEDGER_FILE, record
        try:
            stored = json.loads(self._path.read_bytes())
            self._stages, self._known = dict(stored["stages"]), dict(stored["digests"])
            self._skips = dict(stored.get("skips", {}))
        except (OSError, ValueError, KeyError, TypeError):
            # Without it, everything is simply made again.
            self._stages, self._known, self._skips = {}, {}, {}

    def key(self, *ingredients: Any) -> str:
        """A digest of parameters in which each Path stands for its content."""
        return digest(VERSION, *ingredients, of_path=self._digest)

    def is_current(self, stage: str, key: str, outputs: list[Path]) -> bool:
        """Whether the stage last ran with this key, and its outputs are as it left them."""
        return self._stages.get(stage, {}).get("state") == self.key(key, outputs)

    def stages(self) -> set[str]:
        return set(self._stages)

    def start(self, stage: str) -> None:
        """Claim the stage's output, so that it is known as the run's even after a kill."""
        self._stages[stage] = {}
        self._save()

    def forget(self, stage: str) -> None:
        self._stages.pop(stage, None)
        self._save()

    def note(self, stage: str) -> Any:
        return self._stages[stage]["note"]

    def finish(self, stage: str, key: str, outputs: list[Path], note: Any) -> None:
        self._stages[stage] = {"state": self.key(key, outputs), "note": note}
        self._save()

    def skip(self, key: str, reason: str) -> None:
        """Note why a stage cannot use the inputs of this key. It is stored with the next change."""
        self._skips[key] = reason

    def why_skipped(self, key: str) -> str:
        return self._skips.get(key, "")

    def _save(self) -> None:
        content = {"stages": self._stages, "digests": self._known, "skips": self._skips}
        with atomic_file(self._path, self._record) as temporary:
            temporary.write_text(json.dumps(content))

    def _digest(self, path: Path) -> Any:
        if path.is_dir():
            files = files_read(path) or sorted({*_visible_files(path), *library_files(path)})
            return {file.relative_to(path).as_posix(): file for file in files}
        if not path.exists():
            return None
        is_mtx = path.name.lower().endswith((".mtx", ".mtx.gz"))
        beside = _visible_files(path.parent) if is_mtx else []
        names = [file for file in beside if _MTX_NAMES.search(file.name)]
        return [self._content(file) for file in (path, *names)]

    def _content(self, path: Path) -> str:
        # Reading a BAM takes minutes, so it is read again only if the file system says it changed.
        inode, stamp = str(path.stat().st_ino), file_stamp(path)
        entry = self._known.get(inode)
        if entry is None or entry[0] != stamp:
            with reading(path), path.open("rb") as stream:
                entry = [stamp, hashlib.file_digest(stream, "sha256").hexdigest()]
            self._known[inode] = entry
        return entry[1]


def _visible_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.iterdir() if file.is_file() and file.name[0] != ".")
