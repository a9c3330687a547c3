"""Digests of inputs, so that work is reused only where nothing changed."""

import hashlib
import re
from pathlib import Path

from pyreg.io.text import reading


def folder_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.iterdir() if file.is_file() and file.name[0] != ".")


def fingerprint(path: Path) -> str:
    """A digest of a file's bytes."""
    with reading(path), path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def companion_files(path: Path) -> list[Path]:
    """The files that are read with this one: an mtx file has its names beside it."""
    if not path.name.lower().endswith((".mtx", ".mtx.gz")):
        return []
    names = re.compile(r"(barcodes|features|peaks|genes)\.(tsv|txt|bed)(\.gz)?$")
    return [file for file in folder_files(path.parent) if names.search(file.name)]
