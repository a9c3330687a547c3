import csv

import numpy as np
import pandas as pd
import pytest
from reference.results import save_folder

import pyreg
from pyreg.core.record import Record
from pyreg.io.store import table_files as output
from pyreg.io.store.atomic import safe_file_name
from pyreg.io.store.result import save
from pyreg.io.tables import Column, read_table

NAMES = ["NA", "=SUM(A1)", "-2+3", "@x", "'=kept", 'say "so"', "a,b;c", "+", "é", "#1"]
TABLE = pd.DataFrame({"name": NAMES, "value": [-0.1, np.nan, 1e-300, *range(7)]})


@pytest.mark.parametrize("suffix", output.SUFFIXES)
def test_tables_read_back_with_their_record(tmp_path, record, suffix):
    record.leave_out("cells", 3, "empty", ["c1"])
    first, second = tmp_path / f"a{suffix}", tmp_path / "new" / f"b{suffix}"
    for path in (first, second):
        save(TABLE.copy(), record, path)
    assert first.read_bytes() == second.read_bytes()
    columns = [Column("name"), Column("value", "number", blank_ok=True)]
    assert read_table(first, columns, Record("x")).reset_index(drop=True).equals(TABLE)
    assert pyreg.read_record(first)["left_out"][0]["count"] == 3


def test_long_text_is_the_same_on_any_threads_and_opens_elsewhere(tmp_path, record):
    table = pd.DataFrame({"name": "peak", "value": np.arange(450_000) / 8})
    for record.threads in (1, 3):
        path = tmp_path / f"{record.threads}.tsv.gz"
        save(table if record.threads == 1 else iter([table[:7], table[7:]]), record, path)
        read = read_table(path, [Column("name"), Column("value", "number")], record)
        assert read.reset_index(drop=True).equals(table) and read.index[-1] == len(table) + 1
    assert path.read_bytes() == (tmp_path / "1.tsv.gz").read_bytes()
    assert pd.read_csv(path, sep="\t").equals(table)


def test_csv_names_are_not_formulas(tmp_path, record):
    save(TABLE.copy(), record, tmp_path / "t.csv")
    rows = list(csv.reader((tmp_path / "t.csv").read_text().splitlines()))
    assert [row[0] for row in rows[2:5]] == ["'=SUM(A1)", "'-2+3", "'@x"]
    assert (rows[1][1], rows[8][0]) == ("-0.1", "+")


@pytest.mark.parametrize("name", ["t.tsv", "t.parquet"])
def test_a_failed_write_leaves_the_earlier_result(tmp_path, record, name):
    save(TABLE.copy(), record, tmp_path / name)
    before = {file.name: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(KeyboardInterrupt), output.table_writer(tmp_path / name, record) as write:
        write(TABLE[:2])
        raise KeyboardInterrupt
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_an_input_is_never_overwritten(tmp_path):
    source = tmp_path / "tfs.tsv"
    source.write_text("precious")
    (tmp_path / "alias.tsv").symlink_to(source)
    record = Record("test", {"network": source})
    for path in (source, tmp_path / "alias.tsv"):
        with pytest.raises(pyreg.InputError, match="overwrite an input"):
            output.check_output(path, record)
    with pytest.raises(pyreg.InputError, match="overwrite an input"):
        save_folder({"genes": TABLE.copy(), "tfs": TABLE.copy()}, record, tmp_path)
    assert source.read_text() == "precious"
    assert {file.name for file in tmp_path.iterdir()} == {"tfs.tsv", "alias.tsv"}


def test_a_folder_loses_its_own_stale_files_and_nothing_else(tmp_path, record):
    save_folder({"old": TABLE.copy()}, record, tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    save_folder({"new": TABLE.copy()}, record, tmp_path)
    assert {file.name for file in tmp_path.iterdir()} == {"new.tsv", "notes.txt", "record.json"}
    assert pyreg.read_record(tmp_path / "new.tsv")["files"] == ["new.tsv"]


def test_unusable_destinations_are_refused_at_once(tmp_path, record):
    (tmp_path / "file").touch()
    for name, message in [
        ("t.xlsx", "must end in"),
        (".", "regular file"),
        ("file/t.tsv", "folder"),
    ]:
        with pytest.raises(pyreg.InputError, match=message):
            output.check_output(tmp_path / name, record)


def test_names_cannot_leave_the_folder(tmp_path):
    names = ["NK/T", "NK%2FT", "../up", "..", "/etc/x", "a\\b", "-rf", "CD4+ T"]
    safe = [safe_file_name(name) for name in names]
    assert len(set(safe)) == len(names)
    assert {(tmp_path / name).resolve().parent for name in safe} == {tmp_path.resolve()}
    assert safe[-1] == "CD4+ T"


def test_a_small_loss_of_every_group_is_on_screen_once(caplog):
    record = Record("test")
    for group, count in {"A": 1, "B": 2, "C": 30}.items():
        record.leave_out("peaks", count, "closed", of=100, group=group)
    assert [entry["reason"] for entry in record.left_out] == [f"closed in {g}" for g in "ABC"]
    assert ["in A" in line or "in C" in line for line in caplog.messages] == [True, True]
