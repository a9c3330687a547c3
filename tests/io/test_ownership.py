"""No command deletes or replaces a file that it did not write."""

import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from reference.results import save_folder

import pyreg
from pyreg.core.record import Record
from pyreg.io.store.result import save
from pyreg.simulate.study import simulate_study

TABLES = [
    "networks.tsv",
    "regulators.tsv",
    "element_weights.tsv.gz",
    "sample_expression.tsv.gz",
    "regulons.tsv",
]


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def tables(*names):
    return {name: pd.DataFrame({"x": [1]}) for name in names}


@pytest.mark.parametrize("name", ["genes.tsv", "record.json"])
@pytest.mark.parametrize("has_result", [False, True])
def test_a_users_file_in_the_folder_is_not_replaced(tmp_path, record, name, has_result):
    if has_result:
        save_folder(tables("links"), record, tmp_path)
    (tmp_path / name).write_text('{"MINE": 1}')
    before = contents(tmp_path)
    with pytest.raises(pyreg.InputError, match=f"{name}.*did not write"):
        save_folder(tables("links", "genes"), record, tmp_path)
    assert contents(tmp_path) == before


def test_the_folder_of_another_command_is_refused(tmp_path):
    save_folder(tables("genes"), Record("compare"), tmp_path)
    with pytest.raises(pyreg.InputError, match="holds a result of pyreg compare"):
        save_folder(tables("other"), Record("architecture"), tmp_path)


def test_a_table_that_another_command_put_in_the_folder_stays(tmp_path, record):
    save_folder(tables("links", "genes"), record, tmp_path)
    save(pd.DataFrame({"mine": [2]}), Record("export"), tmp_path / "genes.tsv")
    save_folder(tables("links"), record, tmp_path)
    assert (tmp_path / "genes.tsv").read_text() == "mine\n2\n"


def test_a_foreign_file_in_the_records_place_is_not_replaced(tmp_path, record):
    (tmp_path / "t.tsv.record.json").write_text("[1]")
    with pytest.raises(pyreg.InputError, match="did not write"):
        save(pd.DataFrame({"x": [1]}), record, tmp_path / "t.tsv")


def test_removed_files_are_named(tmp_path, record, caplog):
    save_folder(tables("links", "genes"), record, tmp_path)
    save_folder(tables("links"), record, tmp_path)
    assert "genes.tsv" in caplog.text


@pytest.mark.parametrize("exists", [False, True])
def test_what_a_killed_writer_left_is_cleared(tmp_path, record, exists):
    folder = tmp_path / "out"
    if exists:
        folder.mkdir()
    script = (
        "import os, sys; from pyreg.io.store.atomic import *\n"
        "with atomic_directory(sys.argv[1], Record('test')) as staging:\n"
        "    (staging / 'half.tsv').touch(); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, folder]).returncode == -signal.SIGKILL
    assert list(tmp_path.rglob("half.tsv"))
    save_folder(tables("links"), record, folder)
    assert {file.name for file in tmp_path.rglob("*")} == {"out", "links.tsv", "record.json"}


@pytest.mark.parametrize("limit", [100, 5_000, 100_000])
def test_a_full_disk_gives_one_line_for_an_h5ad(tmp_path, limit):
    peaks = [f"chr1:{i}0000-{i}0500" for i in range(1, 5000)]
    links = pd.DataFrame({"peak1": peaks[:-1], "peak2": peaks[1:], "score": 0.5})
    links.to_csv(tmp_path / "links.csv", index=False)
    python = [sys.executable, "-B"]  # the limit would cut its bytecode files short too
    result = subprocess.run(
        [*python, "-m", "pyreg", "export", "links.csv", "--format", "h5ad", "-o", "x.h5ad"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert result.stderr == "Error: x.h5ad: cannot be written: File too large\n"
    assert result.returncode == 1
    assert [file.name for file in tmp_path.iterdir()] == ["links.csv"]


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    study = simulate_study(tmp_path_factory.mktemp("study"), groups=2, donors=2, cells=20)
    sheet = pd.read_csv(study.samples, sep="\t")
    for column in ("peaks", "expression"):
        sheet[column] = [str(study.samples.parent / name) for name in sheet[column]]
    given = {"genome": study.genome, "genes": study.genes, "motifs": study.motifs}
    return lambda rows, output, **options: pyreg.network(
        sheet.iloc[rows], **given, output=output, **options
    )


def test_runs_add_up_to_one_run_of_all(network, tmp_path):
    network([0, 1, 2, 3], tmp_path / "once")
    network([0], tmp_path / "parts")
    network([1, 2], tmp_path / "parts", top=0.5)
    network([1], tmp_path / "parts")
    network([2, 3], tmp_path / "parts")
    record = pyreg.read_record(tmp_path / "parts")
    assert record["files"] == pyreg.read_record(tmp_path / "once")["files"]
    for name in record["files"]:
        once, parts = ((tmp_path / each / name).read_bytes() for each in ("once", "parts"))
        assert once == parts, name
    assert [run["samples"] for run in record["earlier_runs"]] == [
        ["typeA_donor1"],
        ["typeA_donor2"],
    ]


def test_jobs_may_finish_at_the_same_time(network, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda row: network([row], tmp_path / "out", threads=1), range(4)))
    assert len(pd.read_csv(tmp_path / "out/networks.tsv", sep="\t")) == 4
    assert len(list(tmp_path.rglob("*"))) == 1 + 4 + len(TABLES) + 1


def test_the_effects_beside_an_annotation_are_only_ever_its_own(tmp_path):
    (tmp_path / "g.fa").write_text(">chr1\n" + "C" * 100 + "AGATAA" + "C" * 100 + "\n")
    rows = ["\t".join("0.97" if b == base else "0.01" for b in "ACGT") for base in "AGATAA"]
    (tmp_path / "m.motif").write_text("\n".join([">AGATAA\tGATA1\t7", *rows, ""]))
    network = pd.DataFrame({"TF": ["GATA1"], "TG": "G", "Score": 1.0, "REs": "chr1_50_150"})
    variants = pd.DataFrame({"chrom": ["chr1"], "pos": 102, "ref": "G", "alt": "C"})
    given = {"variants": variants, "output": tmp_path / "a.tsv"}
    motifs = {"genome": tmp_path / "g.fa", "motifs": tmp_path / "m.motif"}
    effects = tmp_path / "a.effects.tsv"
    effects.write_text("mine")
    with pytest.raises(pyreg.InputError, match="did not write"):
        pyreg.annotate(network, **given, **motifs)
    pyreg.annotate(network, **given)
    assert effects.read_text() == "mine"
    effects.unlink()
    pyreg.annotate(network, **given, **motifs)
    assert "destroyed" in effects.read_text()
    pyreg.annotate(network, **given)
    assert not effects.exists()
