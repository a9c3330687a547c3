import os
import signal
import socket
from itertools import count, islice

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from pyreg.core import cluster
from pyreg.core.cluster import cluster_map
from pyreg.core.errors import InputError, PyregError

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")


def local_cluster(**settings):
    return distributed.LocalCluster(
        host="127.0.0.1",
        protocol="tcp://",
        threads_per_worker=1,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        **settings,
    )


@pytest.fixture(scope="module")
def client():
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        local_cluster(n_workers=2) as servers,
        distributed.Client(servers, set_as_default=False) as connected,
    ):
        yield connected


def test_threads_clients_and_addresses_agree(client):
    items = [np.random.default_rng(seed).random((20, 20)) for seed in range(15)]
    with threadpool_limits(1):  # on more, some BLAS sum in another order
        expected = [np.linalg.inv(item) for item in items]
    for scheduler in (None, client, client.scheduler.address):
        found = cluster_map(np.linalg.inv, items, scheduler=scheduler, threads=2)
        assert np.array_equal(list(found), expected)
    assert client.status == "running"


def test_items_are_taken_as_needed_and_arrive_unchanged(client):
    taken = count()
    items = ((len, ["a", n]) for n in taken)  # what Dask would take for a task
    found = list(islice(cluster_map(repr, items, scheduler=client), 3))
    assert found == [repr((len, ["a", n])) for n in range(3)]
    assert next(taken) < 12


def test_errors_keep_their_kind_and_message(client):
    def refuse(line):
        raise InputError("no good", "cells.tsv", line)

    with pytest.raises(InputError, match=r"^cells\.tsv, line 7: no good$"):
        list(cluster_map(refuse, [7], scheduler=client))


def test_workers_of_another_version_are_refused(client, monkeypatch):
    monkeypatch.setattr(cluster, "VERSION", "0.0.0")
    with pytest.raises(PyregError, match=r"but this is 0\.0\.0"):
        list(cluster_map(abs, [1], scheduler=client))


def test_a_killed_worker_changes_nothing(client, tmp_path):
    marker = tmp_path / "killed"

    def total(values):
        if values[0] == 9 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return values.sum()

    items = (np.full(1000, n) for n in range(25))
    assert list(cluster_map(total, items, scheduler=client)) == list(range(0, 25_000, 1000))
    assert marker.exists()


def test_a_batch_that_kills_every_worker_is_an_error(client):
    with pytest.raises(PyregError, match="more memory"):
        list(cluster_map(lambda _: os.kill(os.getpid(), signal.SIGKILL), [0], scheduler=client))


def test_a_lost_scheduler_is_an_error():
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "1s"}),
        local_cluster(n_workers=1, processes=False) as servers,
    ):
        results = cluster_map(abs, range(100), scheduler=servers.scheduler_address)
        next(results)
        servers.close()
        with pytest.raises(PyregError, match="connection to the Dask scheduler was lost"):
            list(results)


def test_a_wrong_scheduler_is_named():
    with socket.socket() as silent, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(InputError, match=f"no Dask scheduler answers at {address}"):
            list(cluster_map(abs, [1], scheduler=address))
    for scheduler in ("", 4):
        with pytest.raises(InputError, match="must be an address"):
            list(cluster_map(abs, [1], scheduler=scheduler))
