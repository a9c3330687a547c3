"""A workbook's first sheet as tab-separated text, so that every reader of tables takes it."""

import csv
import io
import os
from functools import lru_cache
from typing import Any, NamedTuple

from pyreg.core.errors import InputError
from pyreg.core.log import log
from pyreg.core.record import PathLike, Record

# xlsx, xlsb and ods are zip archives, and xls a compound file. MACS's .xls is text.
_MAGIC = (b"PK\x03\x04", bytes.fromhex("d0cf11e0"))


class _Sheet(NamedTuple):
    text: bytes
    name: str
    others: list[str]


def is_workbook(path: PathLike) -> bool:
    with open(path, "rb") as raw:
        return raw.read(4) in _MAGIC


def sheet_text(path: PathLike) -> bytes:
    """The first visible sheet that is not empty. Each row keeps its number as a line."""
    return _sheet(path).text


def count_other_sheets(path: PathLike, record: Record) -> None:
    if is_workbook(path):
        _, name, others = _sheet(path)
        reason = f"only the first of {path}, {name!r}, is read; move another to the front to use it"
        record.leave_out("sheets", len(others), reason, others)


def _sheet(path: PathLike) -> _Sheet:
    status = os.stat(path)
    return _read(os.fspath(path), status.st_ino, status.st_size, status.st_ctime_ns)


# A table is opened several times: for its header, and then for its rows.
@lru_cache(maxsize=2)
def _read(path: str, *stamp: int) -> _Sheet:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        with open(path, "rb") as raw:
            book = CalamineWorkbook.from_filelike(raw)
        names = [
            sheet.name
            for sheet in book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
        ]
        for number, name in enumerate(names):
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            if rows := sheet.to_python(skip_empty_area=False):
                if len(names) > 1:  # said now, as the wrong sheet will soon be an error
                    log.info("Of the sheets of %s, the first is read: %r.", path, name)
                return _Sheet(_as_text(rows), name, names[number + 1 :])
    except CalamineError as error:
        cause = "not a workbook that can be read; if it is a zip archive, unpack it"
        raise InputError(f"{cause} ({error})", path) from error
    raise InputError("the workbook is empty", path)


def _as_text(rows: list[list[Any]]) -> bytes:
    first = min(next((i for i, cell in enumerate(row) if cell != ""), len(row)) for row in rows)
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerows(map(_cell, row[first:]) for row in rows)
    return text.getvalue().encode()


def _cell(value: Any) -> str:
    if isinstance(value, float):  # as whole numbers too are stored
        return repr(value).removesuffix(".0")
    return " ".join(str(value).splitlines()).replace("\t", " ")
