import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from pyreg.core.digests import digest
from pyreg.core.errors import PyregError
from pyreg.io.store.checkpoints import checkpoints

# Prints the pieces that it computes. With a fault, it meets it while writing piece 3.
RUN = """
import os, resource, signal, sys
import numpy as np
from pyreg.core.record import Record
from pyreg.io.store.atomic import atomic_file
from pyreg.io.store.checkpoints import checkpoints

output, fault = sys.argv[1:]
with checkpoints(output, "inputs") as pieces, atomic_file(output, Record("test")) as temporary:
    temporary.touch()
    for n in range(6):
        if n in pieces:
            continue
        if n == 3 and fault == "kill":
            os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
        if n == 3 and fault == "full":
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        pieces[n] = {"values": np.full(1000, n)}
        print(n, flush=True)
    temporary.write_text(str(sum(pieces[n]["values"].sum() for n in range(6))))
"""


@pytest.mark.parametrize(("fault", "exit_code"), [("kill", -signal.SIGKILL), ("full", 1)])
def test_resumes_after(fault, exit_code, tmp_path):
    output = tmp_path / "sum[1].txt"
    output.write_text("earlier result")

    def run(fault):
        command = [sys.executable, "-B", "-c", RUN, output, fault]
        return subprocess.run(command, capture_output=True, text=True)

    first = run(fault)
    assert (first.returncode, first.stdout.split()) == (exit_code, ["0", "1", "2"])
    assert ("cannot be written" in first.stderr) == (fault == "full")
    assert output.read_text() == "earlier result"
    assert run("none").stdout.split() == ["3", "4", "5"]
    assert output.read_text() == "15000"
    assert list(tmp_path.iterdir()) == [output]


def interrupted(output, *depends_on):
    with pytest.raises(KeyboardInterrupt), checkpoints(output, *depends_on) as pieces:
        pieces["NK/T"] = {"values": np.arange(50), "penalty": 0.25}
        raise KeyboardInterrupt


def test_pieces_of_other_inputs_are_never_used(tmp_path):
    for depends_on, reused in [((1, "a"), True), ((2, "a"), False)]:
        interrupted(tmp_path / "out.tsv", 1, "a")
        with checkpoints(tmp_path / "out.tsv", *depends_on) as pieces:
            assert ("NK/T" in pieces) == reused


def test_a_damaged_piece_counts_as_not_done(tmp_path):
    interrupted(tmp_path / "out.tsv")
    (path,) = tmp_path.rglob("*.piece")
    whole = path.read_bytes()
    places = range(0, len(whole), 37)
    truncated = [whole[:end] for end in places]
    flipped = [whole[:n] + bytes([whole[n] ^ 1]) + whole[n + 1 :] for n in places]
    with checkpoints(tmp_path / "out.tsv") as pieces:
        assert pieces["NK/T"]["penalty"] == 0.25
        for damaged in truncated + flipped:
            path.write_bytes(damaged)
            assert "NK/T" not in pieces
        path.unlink()
        with pytest.raises(PyregError, match="run the same command again"):
            pieces["NK/T"]


def test_without_an_output_pieces_stay_in_memory():
    with checkpoints(None) as pieces:
        assert 0 not in pieces
        pieces[0] = {"values": [1, 2]}
        assert 0 in pieces
        assert pieces[0]["values"].tolist() == [1, 2]
        with pytest.raises(TypeError, match="Python objects"):
            pieces[1] = {"values": [None]}


def test_a_run_that_finished_nothing_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), checkpoints(tmp_path / "out.tsv"):
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


@dataclass
class Settings:
    window: int


def test_digests_tell_values_apart():
    def values():
        return [
            *(None, "None", 1, 1.5, "1", ["a", "b"], ["ab"], [["a"], "b"], {"a": 1}, {"b": 1}),
            *(Settings(1), Settings(2), np.zeros(0), np.zeros(4), np.zeros((2, 2))),
            *(np.zeros(4, int), np.eye(4)[:, 1], pd.Series(["a", "b"]), pd.Series(["a", "c"])),
            *(sparse.csr_array(m) for m in (np.eye(2), 2 * np.eye(2), np.eye(2)[::-1])),
        ]

    digests = [digest(value) for value in values()]
    assert len(set(digests)) == len(digests)
    assert digests == [digest(value) for value in values()]
    with pytest.raises(TypeError, match="cannot digest"):
        digest(Path("cells.h5ad"))
