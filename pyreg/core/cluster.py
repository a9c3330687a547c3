"""The ordered map of `parallel`, on threads or on a Dask cluster."""

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from operator import length_hint
from typing import Any

from pyreg.core.errors import InputError, PyregError, require, require_extra
from pyreg.core.log import log
from pyreg.core.parallel import Item, Result, one_thread, ordered_map, progress
from pyreg.core.version import VERSION

# The scheduler holds the data of every queued task, so the queue is short.
_QUEUED_PER_THREAD = 3


@contextmanager
def connect(scheduler: Any) -> Iterator[Any]:
    """A Dask client for an address, or the given client (which stays open), or None for None.

    Enter this before long work, so that a wrong address shows at once.
    """
    if scheduler is None:
        yield None
        return
    distributed = require_extra("distributed", "dask")
    if isinstance(scheduler, distributed.Client):
        yield scheduler
        return
    require(
        isinstance(scheduler, str) and scheduler.strip(),
        "scheduler must be an address, such as tcp://HOST:8786, or a dask.distributed.Client",
    )
    try:
        client = distributed.Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {scheduler}: {error}") from error
    with client:
        yield client


def cluster_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    scheduler: Any = None,
    threads: int | None = None,
    description: str | None = None,
    total: int | None = None,
    bulky: bool = False,
) -> Iterator[Result]:
    """Yield `function(item)` in order: on `threads`, or on the cluster if there is a `scheduler`.

    The function is sent with every item, so bulky data belongs in the items, each holding its own
    slice. Items are taken only as they are needed. One may run twice if a worker dies.
    """
    with connect(scheduler) as client:
        if client is None:
            yield from ordered_map(
                function, items, threads=threads, description=description, total=total, bulky=bulky
            )
            return
        # Making the items is local work, and must give the same bits as in a local run.
        with one_thread(), progress(description, total or length_hint(items)) as bar:
            for result in _submitted(client, function, items, 1 if bulky else _QUEUED_PER_THREAD):
                bar.update()
                yield result


def _submitted(
    client: Any, function: Callable[[Item], Result], items: Iterable[Item], per_thread: int
) -> Iterator[Result]:
    queued: deque[Any] = deque()
    capacity = _worker_threads(client)
    if capacity == 0:
        log.warning("The Dask cluster has no workers yet; waiting for some")
    try:
        for item in items:
            with _while_connected(client), warnings.catch_warnings():
                # Dask suggests scattering large arguments, but scattered data dies with its worker.
                warnings.filterwarnings("ignore", "Sending large graph")
                # The partial keeps Dask from searching the item for keys.
                task = partial(_run, VERSION, function, item)
                queued.append(client.submit(task, pure=False))
            while len(queued) >= per_thread * max(capacity, 1):
                yield _oldest_result(client, queued)
                capacity = _worker_threads(client)  # queued jobs start, and others expire
        while queued:
            yield _oldest_result(client, queued)
    finally:
        for future in queued:
            future.release()


def _worker_threads(client: Any) -> int:
    with _while_connected(client):
        return sum(client.nthreads().values())


def _oldest_result(client: Any, queued: deque[Any]) -> Any:
    from distributed import KilledWorker

    with _while_connected(client):
        error = queued[0].exception()
        result = queued[0].result() if error is None else None
    queued.popleft().release()
    if isinstance(error, KilledWorker):
        raise PyregError("every Dask worker that took one batch died; they may need more memory")
    if error is not None:
        raise error
    return result


@contextmanager
def _while_connected(client: Any) -> Iterator[None]:
    lost = PyregError("the connection to the Dask scheduler was lost")
    if client.status != "running":
        raise lost
    try:
        yield
    except (CancelledError, OSError) as error:
        raise lost from error


def _run(version: str, function: Callable[[Item], Result], item: Item) -> Result:
    if version != VERSION:
        raise PyregError(f"a Dask worker has pyreg {VERSION}, but this is {version}")
    # Not undone afterwards, since the worker's other threads share the setting.
    one_thread()
    return function(item)
