"""One pool that runs fixed batches and hands back their results in order."""

import logging
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from operator import length_hint
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from pyreg.core.errors import require
from pyreg.core.log import log

Item = TypeVar("Item")
Result = TypeVar("Result")

# Enough queued work to ride out one slow batch, little enough to bound memory.
_QUEUED_PER_THREAD = 4
# The one thread that reads or writes a file keeps no more than these busy.
_MOST_FOR_FILES = 8


def resolve_threads(threads: int | None) -> int:
    """The thread count to use; by default the cores that this process and its container may use."""
    if threads is None:
        return _cores()
    require(threads >= 1, f"threads must be at least 1, not {threads}")
    return int(threads)


@cache
def _cores() -> int:
    from joblib import cpu_count

    return cpu_count()


def one_thread(user_api: str | None = None) -> Any:
    """Holds BLAS and OpenMP to one thread, until the end of the block if it is used in one."""
    return _libraries("scipy.linalg" in sys.modules, "sklearn" in sys.modules).limit(
        limits=1, user_api=user_api
    )


@cache
def _libraries(*loaded: bool) -> ThreadpoolController:
    """Sought again only when another is loaded: the search can deadlock with NumPy in a thread."""
    return ThreadpoolController()


def batches(count: int, size: int) -> list[slice]:
    """Consecutive slices of `range(count)`. Keep `size` independent of the thread count."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def progress(description: str | None, total: int | None = None, **settings: Any) -> tqdm:
    """A bar on stderr that appears once work has lasted a while, and is sparing in log files."""
    interval = 0.2 if sys.stderr.isatty() else 60.0
    return tqdm(
        desc=description,
        total=total or None,
        delay=max(interval, 1.0),
        mininterval=interval,
        leave=False,
        disable=description is None or log.level >= logging.WARNING,
        **settings,
    )


def ordered_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    threads: int | None = None,
    description: str | None = None,
    total: int | None = None,
    bulky: bool = False,
) -> Iterator[Result]:
    """Yield `function(item)` in order, taking items only as they are needed.

    Ctrl-C drops the queued items and does not wait for the running ones. BLAS is held to one thread
    meanwhile: its sums then do not depend on the number of cores. Of `bulky` items or results,
    only one is held beyond those in work.
    """
    workers = resolve_threads(threads)
    with one_thread(), progress(description, total or length_hint(items)) as bar:
        held = workers + 1 if bulky else workers * _QUEUED_PER_THREAD
        for result in _pooled(function, items, workers, held):
            bar.update()
            yield result


def read_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None
) -> Iterator[Result]:
    """`ordered_map` for a reader. It leaves BLAS alone, so other work may go on between results."""
    workers = min(resolve_threads(threads), _MOST_FOR_FILES)
    return _pooled(function, items, workers, workers + 1)


@contextmanager
def ordered_sink(
    function: Callable[[Item], Result], take: Callable[[Result], object], threads: int | None
) -> Iterator[Callable[[Item], object]]:
    """For items that are handed over one by one: `take` gets each `function(item)`, in order."""
    workers = min(resolve_threads(threads), _MOST_FOR_FILES)
    if workers == 1:
        yield lambda item: take(function(item))
        return
    queued: deque[Future[Result]] = deque()

    def put(item: Item) -> None:
        queued.append(pool.submit(function, item))
        if len(queued) > workers:
            take(queued.popleft().result())

    with _pool(workers) as pool:
        yield put
        while queued:
            take(queued.popleft().result())


def _pooled(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int, held: int
) -> Iterator[Result]:
    if workers == 1:
        yield from map(function, items)
        return
    queued: deque[Future[Result]] = deque()
    with _pool(workers) as pool:
        for item in items:
            queued.append(pool.submit(function, item))
            if len(queued) >= held:
                yield queued.popleft().result()
        while queued:
            yield queued.popleft().result()


@contextmanager
def _pool(workers: int) -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(workers)
    try:
        yield pool
    finally:
        is_interrupted = isinstance(sys.exception(), KeyboardInterrupt)
        pool.shutdown(wait=not is_interrupted, cancel_futures=True)
