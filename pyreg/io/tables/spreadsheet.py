"""Keeping names as text in CSV files, which spreadsheets open and would run as formulas."""

import pyarrow as pa
import pyarrow.compute as pc

# A lone sign, such as a strand, is no formula. Apostrophes are included so that this reverses.
_FORMULA = r"'*(?:[=@\t\r]|[-+](?s:.))"


def protect(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, f"^({_FORMULA})", r"'\1", max_replacements=1)


def unprotect(text: pa.Array) -> pa.Array:
    if not pc.any(pc.starts_with(text, "'")).as_py():
        return text
    return pc.replace_substring_regex(text, f"^'({_FORMULA})", r"\1", max_replacements=1)
