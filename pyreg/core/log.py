"""The package's logger: summaries at INFO, what was left out at WARNING."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

log = logging.getLogger("pyreg")


@contextmanager
def filtered(is_shown: Callable[[logging.LogRecord], bool]) -> Iterator[None]:
    """Meanwhile, messages must pass this, before any earlier filter. Progress bars still show."""
    log.filters.insert(0, is_shown)
    try:
        yield
    finally:
        log.removeFilter(is_shown)


def silenced() -> AbstractContextManager[None]:
    return filtered(lambda _: False)
