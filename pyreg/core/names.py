"""Columns' names, which match in any case and punctuation."""

import re


def name_key(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name)).casefold()
