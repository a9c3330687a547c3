import io
import itertools
import os
import sys
import threading

import pytest

from pyreg.core import parallel
from pyreg.core.parallel import ordered_map


def test_results_keep_their_order_when_later_items_finish_first():
    second_is_done = threading.Event()

    def work(item):
        if item == 0:
            assert second_is_done.wait(30)
        second_is_done.set()
        return item

    assert list(ordered_map(work, range(50), threads=2)) == list(range(50))


def test_an_error_stops_an_endless_stream():
    items = itertools.count()
    with pytest.raises(ZeroDivisionError):
        list(ordered_map(lambda item: 1 / (item - 3), items, threads=2))
    assert next(items) < 20


def test_nested_maps_do_not_search_the_loaded_libraries(monkeypatch):
    """That search can deadlock with NumPy, which takes the same two locks in the other order."""
    list(ordered_map(abs, [1]))
    monkeypatch.setattr("threadpoolctl.ThreadpoolController._load_libraries", None)
    assert list(ordered_map(lambda n: sum(ordered_map(abs, range(n))), [3, 4], threads=2)) == [3, 6]


@pytest.mark.skipif(sys.platform != "linux", reason="quotas are Linux's")
def test_the_default_threads_respect_a_containers_quota(monkeypatch):
    quota, exists, real_open = "/sys/fs/cgroup/cpu.max", os.path.exists, open
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr("os.path.exists", lambda path: path == quota or exists(path))
    monkeypatch.setattr(
        "builtins.open",
        lambda f, *a, **k: io.StringIO("300000 100000") if f == quota else real_open(f, *a, **k),
    )
    monkeypatch.setattr(parallel, "_cores", parallel._cores.__wrapped__)
    assert parallel.resolve_threads(None) == 3
