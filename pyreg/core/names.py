"""Names: those of columns match in any case and punctuation, and labels have an order."""

import re
from collections.abc import Iterable

_NUMBER = re.compile(r"((?:^-)?\d+(?:\.\d+)?)")


def name_key(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name)).casefold()


def natural_order(labels: Iterable[str]) -> list[str]:
    """Sorted with numbers by their value: day2 before day10, and 0.25h before 0.5h."""

    def key(label: str) -> tuple[list[str | float], str]:
        parts = _NUMBER.split(label)
        return [float(part) if i % 2 else part for i, part in enumerate(parts)], label

    return sorted(labels, key=key)
