"""What spreadsheets do to names: they run some as formulas, and turn others into dates."""

import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from pyreg.core.record import Record

# A lone sign, such as a strand, is no formula. Apostrophes are included so that this reverses.
_FORMULA = r"'*(?:[=@\t\r]|[-+](?s:.))"
# MARCH1 as 1-Mar, Mar-01, 1. Mrz, 3/1/2020 or 2020-03-01. The worm's apr-1 is a gene.
_MONTH = "(?:Jan|Feb|Mar|Mrz|Mär|Apr|Sept?|Oct|Okt|Nov|Dec|Dez)"
_DATE = re.compile(
    rf"\d\d?(?:[-/ ]|\. ?)(?i:{_MONTH})\.?(?:[-/ ]\d{{2,4}})?|{_MONTH}[- ]\d\d"
    r"|(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?/\d\d?/\d{2,4}|\d\d?\.\d\d?\.\d{4})(?:[ T][\d:]+)?"
)
# A date without its format is the number of a day, here from 1995 to 2036.
_DAY = re.compile(r"(?:3[5-9]|4\d)\d{3}")


def protect(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, f"^({_FORMULA})", r"'\1", max_replacements=1)


def unprotect(text: pa.Array) -> pa.Array:
    if not pc.any(pc.starts_with(text, "'")).as_py():
        return text
    return pc.replace_substring_regex(text, f"^'({_FORMULA})", r"\1", max_replacements=1)


def count_dates(names: Iterable[str], source: str, record: Record) -> None:
    """Name the gene symbols that have become dates. None is mended: 1-Mar is MARC1 or MARCH1."""
    names = list(names)
    numbers = [name for name in names if name.isdigit()]
    dates = [*filter(_DATE.fullmatch, names)]
    # Entrez IDs are numbers too, but then most names are.
    if 2 * len(numbers) < len(names) and all(map(_DAY.fullmatch, numbers)):
        dates += numbers
    reason = f"in {source}, a spreadsheet has turned their symbols into dates; give their IDs"
    record.leave_out("genes", len(dates), reason + " or the original file", dates, large=True)
