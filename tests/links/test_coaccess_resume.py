"""Runs that are killed, run out of disk, or lose a Dask worker."""

import os
import signal
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

from pyreg import coaccess
from pyreg.links.fit import genome_fit
from pyreg.links.fit.genome_fit import fit_batch
from pyreg.simulate.cells import simulate_cells

# The command, with small batches and a real fault once three of them are on disk.
FAULTY = """
import os, resource, signal, sys
from pyreg.cli import main
from pyreg.io.store.checkpoints import Checkpoints
from pyreg.links.fit import windows

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
windows._BATCH_COST = 1
fault, store = sys.argv.pop(1), Checkpoints.__setitem__

def store_then_fail(pieces, name, piece):
    store(pieces, name, piece)
    if name == 2 and fault == "full":
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    elif name == 2:
        os.kill(os.getpid(), getattr(signal, fault))

Checkpoints.__setitem__ = store_then_fail
main()
"""


@pytest.fixture
def cells(monkeypatch):
    monkeypatch.setattr("pyreg.links.fit.windows._BATCH_COST", 1)
    return simulate_cells({"a": 200, "b": 200}, 1000, accessibility=0.2).cells


@pytest.mark.parametrize(
    ("fault", "exit_code", "other_seed"),
    [("SIGKILL", -signal.SIGKILL, False), ("full", 1, False), ("SIGINT", 130, True)],
)
@pytest.mark.slow
def test_the_same_command_resumes(cells, cli, tmp_path, fault, exit_code, other_seed):
    cells.write_h5ad(tmp_path / "cells.h5ad")
    command = ["coaccess", str(tmp_path / "cells.h5ad"), "--groupby", "group"]
    output = tmp_path / "out" / "links.tsv"
    output.parent.mkdir()
    output.write_text("an earlier result")
    broken = subprocess.run(
        [sys.executable, "-B", "-c", FAULTY, fault, *command, "-o", output],
        capture_output=True,
        text=True,
    )
    assert broken.returncode == exit_code and "Traceback" not in broken.stderr
    assert output.read_text() == "an earlier result"

    command += ["--seed", "1"] * other_seed
    shown = cli(*command, "-o", output).output
    assert ("Starting afresh" if other_seed else "3 of 7 batches were already finished") in shown
    assert ("already finished" in shown) != other_seed
    cli(*command, "-o", tmp_path / "whole" / "links.tsv")
    resumed, whole = (
        {path.name: path.read_bytes() for path in (tmp_path / folder).iterdir()}
        for folder in ("out", "whole")
    )
    assert resumed == whole


@pytest.mark.parametrize("preset", ["default", "jrim"])
def test_a_resumed_run_repeats_no_finished_stage(cells, preset, tmp_path, monkeypatch):
    cells = cells[:, :300].copy()
    cells.obsm["X_umap"] = np.random.default_rng(0).normal(size=(len(cells), 2))
    fit = partial(coaccess, cells, groupby="group", preset=preset)
    whole, output = fit(), tmp_path / "links.parquet"

    def stop(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(genome_fit, "fit_batch", stop)
        fit(output=output)
    stages = "states.cell_states", "metacells.distinct_neighbourhoods", "coaccess.calibrate"
    for name in (*stages, "coaccess.variance_scale"):
        monkeypatch.setattr(f"pyreg.links.fit.{name}", lambda *_: pytest.fail("done again"))
    resumed = fit(output=output)
    assert resumed.equals(whole)
    assert resumed.attrs["pyreg"]["checks"] == whole.attrs["pyreg"]["checks"]


def test_a_cluster_gives_the_local_result_although_a_worker_dies(cells, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    local = coaccess(cells, groupby="group")
    marker = tmp_path / "killed"

    def dies_once(task):
        needed = np.union1d(np.arange(len(task.batch.peaks)), task.matches)
        assert len(task.groups[0].blocks[0].starts) - 1 == len(needed)  # its own slice alone
        if task.batch.peaks[0] > 400 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return fit_batch(task)

    monkeypatch.setattr(genome_fit, "fit_batch", dies_once)
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        remote = coaccess(cells, groupby="group", scheduler=cluster.scheduler_address)
    assert marker.exists()
    assert remote.equals(local) and remote.attrs == local.attrs
