"""Finding the separator, the header and the first data row of a text table."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pyreg.core.errors import InputError
from pyreg.core.names import name_key
from pyreg.core.record import PathLike
from pyreg.io.text import not_text, read_lines

SPACES = " "
COMMENT = re.compile(r"\s*(#|(track|browser) )")
NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")
MISSING = ("", ".", "NA", "N/A", "#N/A", "#NA", "NaN", "nan", "na", "n/a", "null", "NULL", "None")

_SAMPLED_ROWS = 60


@dataclass(frozen=True)
class Column:
    """A column to read. Its name and aliases match in any case, ignoring punctuation.

    `required` means that the column must exist, `blank_ok` that its cells may be empty (or, for
    numbers, NA). Text such as `NA` is never taken for a missing value. Of several matches the name
    wins, unless it is listed among the aliases, and then the earliest alias. A heading that stands
    twice is an error, unless it `may_repeat`; then the first is read.
    """

    name: str
    kind: Literal["text", "integer", "number"] = "text"
    aliases: tuple[str, ...] = ()
    required: bool = True
    blank_ok: bool = False
    may_repeat: bool = False


def optional(name: str, *aliases: str) -> Column:
    """Text that may be absent, as a column or in a row."""
    return Column(name, aliases=aliases, required=False, blank_ok=True)


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]  # one per field
    has_header: bool
    first_line: int  # of the data
    titles: list[str]  # what stood above the table, comments aside
    named_header: str = ""  # the header's line, if it named the required columns


def locate(columns: Sequence[Column], names: Sequence[str]) -> dict[str, int]:
    """The position of each column that `names` holds. Earlier aliases win over later ones."""
    keys = [name_key(name) for name in names]
    # Names that differ only in case or punctuation, like samples CD4+ and CD4-, match exactly.
    found = {
        c.name: names.index(c.name) for c in columns if c.name in names and c.name not in c.aliases
    }
    for column in columns:
        own = () if column.name in column.aliases else (column.name,)
        for key in map(name_key, (*own, *column.aliases)):
            free = [i for i, k in enumerate(keys) if k == key and i not in found.values()]
            if free and column.name not in found:
                found[column.name] = free[0]
    return found


def split_fields(line: str, separator: str) -> list[str]:
    if separator == SPACES and '"' not in line:
        return line.split()
    if '"' in line and len(line) <= csv.field_size_limit():
        text = line.strip() if separator == SPACES else line
        fields = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    else:
        fields = line.split(separator)
    return [field.strip() for field in fields]


def is_filler(line: str) -> bool:
    """Whether a line is empty, or only the separators of a spreadsheet's empty row."""
    return not line.strip(' \t,;"\xa0')


def find_layout(path: PathLike, columns: Sequence[Column], positional: Sequence[str]) -> Layout:
    """Work out a table's layout from its first rows.

    The header is the first row that names every required column. Failing that, the table may be
    headerless with the fields `positional`; otherwise the header is the first full row.
    """
    head = _head(path)
    body = [line for _, line in head if not COMMENT.match(line)]
    separator = _choose_separator(body or [line for _, line in head])
    rows = [(number, split_fields(line, separator), line) for number, line in head]
    counts = Counter(len(fields) for _, fields, line in rows if not COMMENT.match(line))
    width = max(counts, key=lambda count: (counts[count], count), default=0)

    def layout(row: int, names: list[str], has_header: bool) -> Layout:
        titles = [line for _, _, line in rows[:row] if not COMMENT.match(line)]
        following = [f for _, f, line in rows[row + 1 :] if not COMMENT.match(line)]
        # R leaves the row names' column out of the header.
        if has_header and following and all(len(f) == len(names) + 1 and f[-1] for f in following):
            names = ["", *names]
        return Layout(separator, names, has_header, rows[row][0] + has_header, titles)

    required = {column.name for column in columns if column.required}
    for row, (_, fields, line) in enumerate(rows):
        if required and required <= locate(columns, fields).keys():
            named = "" if COMMENT.match(line) else line
            return replace(layout(row, fields, has_header=True), named_header=named)

    full = [
        row
        for row, (_, fields, line) in enumerate(rows)
        if not COMMENT.match(line) and len(fields) >= width - 1 and not _is_title(fields, width)
    ]
    if not positional:
        if not full:
            raise InputError("the file holds no table", path)
        first = full[0] - _follows_lone_header([fields for _, fields, _ in rows], full[0])
        return layout(first, rows[first][1], has_header=True)

    numeric = [positional.index(c.name) for c in columns if c.required and c.kind != "text"]
    needed = max((positional.index(name) + 1 for name in required), default=1)
    for row, (number, fields, line) in enumerate(rows):
        if COMMENT.match(line) or len(fields) < needed or _is_title(fields, width):
            continue
        is_data = any(NUMBER.fullmatch(fields[i]) or fields[i] in MISSING for i in numeric)
        if is_data or (not numeric and row in full):
            widest = max(width, len(fields))
            extra = [f"column{i + 1}" for i in range(len(positional), widest)]
            return layout(row, [*positional[:widest], *extra], has_header=False)
        if any(positional[i : i + 1] != [name] for name, i in _known(columns, fields, required)):
            missing = ", ".join(sorted(required - locate(columns, fields).keys()))
            raise InputError(f"the header has no column {missing}", path, number)
    if not body:
        raise InputError("the file holds no rows", path)
    number, line = next((n, line) for n, line in head if not COMMENT.match(line))
    expected = ", ".join(positional[:needed])
    raise InputError(f"expected the columns {expected}, found {line[:80]!r}", path, number)


def _known(
    columns: Sequence[Column], fields: Sequence[str], required: set[str]
) -> list[tuple[str, int]]:
    return [(name, i) for name, i in locate(columns, fields).items() if name in required]


def _follows_lone_header(rows: Sequence[Sequence[str]], row: int) -> bool:
    """R heads row names and one column with one word. Under a title, `row` would be a header, and
    its second field would not recur as a label."""
    if row == 0 or len(rows[row - 1]) != 1 or " " in rows[row - 1][0] or len(rows[row]) != 2:
        return False
    return rows[row - 1][0][:1] != "#" and any(r[1:] == rows[row][1:] for r in rows[row + 1 :])


def _is_title(fields: Sequence[str], width: int) -> bool:
    return width > 1 and bool(fields[0]) and not any(fields[1:])


def _head(path: PathLike) -> list[tuple[int, str]]:
    """The first rows that are not empty, with the last few comments before each."""
    head: list[tuple[int, str]] = []
    comments: list[tuple[int, str]] = []
    rows = 0
    for number, line in read_lines(path, size=1 << 16):
        if "\0" in line:
            raise not_text(path, number)
        if COMMENT.match(line):
            comments = [*comments[-4:], (number, line)]
        elif not is_filler(line):
            head += [*comments, (number, line)]
            comments, rows = [], rows + 1
            if rows == _SAMPLED_ROWS:
                break
    return head + comments


def _choose_separator(lines: Sequence[str]) -> str:
    """The separator that splits the most rows into one number of fields."""

    def agreement(separator: str) -> int:
        counts = Counter(len(split_fields(line, separator)) for line in lines)
        return max((rows for fields, rows in counts.items() if fields > 1), default=0)

    if sum("\t" in line.strip() for line in lines) * 2 >= len(lines):
        return "\t"
    # On a tie the semicolon wins, since its files hold decimal commas, but not where it only
    # joins the items of a list in the last field.
    listed = all(line.count(",") > 1 and "," not in line.partition(";")[2] for line in lines)
    best = max((",", ";") if listed else (";", ","), key=agreement)
    most = len(lines) / 2
    # A title, or a header with spaces in its names, may cost a true separator a row or two.
    if agreement(best) > most and agreement(best) >= agreement(SPACES) - 2:
        return best
    return SPACES if agreement(SPACES) > most else best if agreement(best) >= most else "\t"
