"""TOML files."""

import tomllib
from pathlib import Path
from typing import Any

from pyreg.core.record import PathLike
from pyreg.io.text import decoded, reading


def read_toml(path: PathLike) -> dict[str, Any]:
    with reading(path, tomllib.TOMLDecodeError):
        return tomllib.loads(decoded(Path(path).read_bytes(), path, 1).removeprefix("\ufeff"))
