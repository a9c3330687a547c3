import gzip
import json
from functools import partial

import numpy as np
import pandas as pd
import pysam
import pytest

import pyreg
from pyreg.io import text
from pyreg.io.reference.gene_lists import read_gene_list, read_gmt
from pyreg.io.tables import Column, read_table

COLUMNS = [Column("gene"), Column("start", "integer"), Column("value", "number")]
FIELDS = ["gene", "start", "value"]
CLEAN = "gene\tstart\tvalue\nNA\t100000\t0.5\nSEPT2\t2000\t12.25\nNAN\t3\t1e-3\n"
ROWS = [["NA", 100000, 0.5], ["SEPT2", 2000, 12.25], ["NAN", 3, 0.001]]
BODY = CLEAN.partition("\n")[2]

SAVED_FORMS = {
    "clean": CLEAN,
    "headerless": BODY,
    "commas": CLEAN.replace("\t", ","),
    "semicolons": CLEAN.replace("\t", ";"),
    "decimal commas": CLEAN.replace("\t", ";").replace(".", ","),
    "aligned by spaces": "  " + CLEAN.replace("\t", "    "),
    "spaces after commas": CLEAN.replace("\t", ", "),
    "CRLF and BOM": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "header case": "Gene\tSTART\t Value \n" + BODY,
    "commented header": "## made by a tool\n#" + CLEAN,
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "empty spreadsheet rows": (CLEAN + "\t\t\n").replace("\t", ","),
    "no final newline": CLEAN.rstrip(),
    "title": "Table 1, genes\n\n" + CLEAN,
    "padded title": ("Table 1\t\t\n" + CLEAN).replace("\t", ","),
    "title, no header": "My genes\n" + BODY,
    "track line": 'track name="x"\n' + BODY + "# the end\n",
    "trailing separators": CLEAN.replace("\n", "\t\n"),
    "quoted": "".join('"' + row.replace("\t", '","') + '"\n' for row in CLEAN.splitlines()),
    "R row names": "gene start value\n"
    + "".join(f'"1" {row}\n' for row in BODY.expandtabs().splitlines()),
    "R exponent": CLEAN.replace("100000", "1e+05"),
    "thousands": CLEAN.replace("100000", "100,000").replace("2000", "2,000"),
    "other order": "".join("\t".join(row.split("\t")[::-1]) + "\n" for row in CLEAN.splitlines()),
}


def read(path, record):
    return read_table(path, COLUMNS, record, positional=FIELDS)


@pytest.mark.parametrize("form", SAVED_FORMS)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_saved_forms_give_the_clean_result(tmp_path, record, form, pack):
    (tmp_path / "table").write_bytes(pack(SAVED_FORMS[form].encode()))
    assert read(tmp_path / "table", record).values.tolist() == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "\nX\tfive\t1\n", "line 6: start 'five' is not a number"),
        (CLEAN + "X\t1.5\t1\n", "line 5: start '1.5' is not a whole number"),
        (CLEAN + "X\t1.000\t1\n", "line 5: start '1.000' is ambiguous"),
        (CLEAN + "X\t1\n", "line 5: value is missing"),
        (CLEAN + "X\t1\tinf\n", "line 5: value 'inf' is not a finite"),
        (CLEAN + "\t1\t1\n", "line 5: gene is empty"),
        (CLEAN + "X\t1\t1\t1\n", "line 5: 4 fields"),
        (CLEAN + CLEAN, "line 5: .*header"),
        (CLEAN + 'X\t1\t"1\nY\t2\t2\n', "line 5: .*quote"),
        ("gene;start;value\nA;1;1,234\n", "line 2: value '1,234' is ambiguous"),
        ("value\tgene\tplace\n1\tA\t1\n", "line 1: the header has no column start"),
        ("gene\tstart\tvalue\tvalue\nA\t1\t1\t2\n", "more than once"),
        ("", "no rows"),
        ("just words\n", "expected the columns gene, start, value"),
    ],
)
def test_errors_name_the_file_the_line_and_the_cause(tmp_path, record, content, message):
    (tmp_path / "bad.tsv").write_text(content)
    with pytest.raises(pyreg.InputError, match=f"bad.tsv.*{message}"):
        read(tmp_path / "bad.tsv", record)


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_other_encodings_are_named(tmp_path, record, encoding):
    (tmp_path / "table").write_text(CLEAN + "é\t1\t1\n", encoding)
    with pytest.raises(pyreg.InputError, match="save it as UTF-8"):
        read(tmp_path / "table", record)


def test_damaged_gzip_is_never_a_smaller_table(tmp_path, record):
    path = tmp_path / "table.gz"
    rows = "".join(f"G{i}\t{i}\t1\n" for i in range(20_000)).encode()
    packed = gzip.compress(rows)
    for damaged in [packed[: len(packed) // 2], packed[:-4], packed[:50] + packed[90:]]:
        path.write_bytes(damaged)
        with pytest.raises(pyreg.InputError, match=r"table\.gz"):
            read(path, record)
    with pysam.BGZFile(str(path), "wb") as blocks:
        blocks.write(rows)
    path.write_bytes(path.read_bytes()[:-28])
    with pytest.raises(pyreg.InputError, match="truncated"):
        read(path, record)


@pytest.mark.parametrize("seed", range(20))
def test_random_tables_survive_any_block_size(tmp_path, record, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    names = ["".join(["g", *rng.choice(list('ab,; "é='), 4), "z"]) for _ in range(50)]
    table = pd.DataFrame(
        {"gene": names, "start": rng.integers(2**37, size=50), "value": rng.normal(size=50)}
    )
    lines = table.to_csv(index=False, sep=str(rng.choice(list("\t,;")))).splitlines()
    for _ in range(5):
        lines.insert(rng.integers(len(lines)), "")
    (tmp_path / "table").write_text("\n".join(lines))
    size = int(rng.integers(4, 400))
    monkeypatch.setattr(
        "pyreg.io.tables.delimited.read_blocks", partial(text.read_blocks, size=size)
    )
    found = read(tmp_path / "table", record)
    assert found.values.tolist() == table.values.tolist()
    assert list(found.index) == [n for n, line in enumerate(lines, 1) if line][1:]


def test_frames_and_parquet_are_checked_like_text(tmp_path, record):
    frame = pd.DataFrame(ROWS, columns=["GENE", "start", "value"]).astype({"GENE": "category"})
    frame.to_parquet(tmp_path / "t.parquet")
    assert read(frame, record).values.tolist() == ROWS
    assert read(tmp_path / "t.parquet", record).values.tolist() == ROWS
    with pytest.raises(pyreg.InputError, match="line 2: value"):
        read(frame.assign(value=[1, np.nan, 2]), record)


def test_titles_and_comments_are_counted(tmp_path, record):
    (tmp_path / "table").write_text("My genes\n" + CLEAN + "#N/A\t1\t1\n")
    read(tmp_path / "table", record)
    assert [entry["count"] for entry in record.left_out] == [1, 1]


def test_a_table_from_a_newer_version_is_refused(tmp_path, record):
    (tmp_path / "t.tsv").write_text(CLEAN)
    (tmp_path / "t.tsv.record.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(pyreg.InputError, match="newer pyreg"):
        read(tmp_path / "t.tsv", record)


@pytest.mark.parametrize(
    "content",
    ["NA\nSEPT2\nNA\n", "Gene\r\nNA\r\n\r\nSEPT2", "x,symbol\n1,NA\n2,SEPT2\n", "NA, SEPT2\n"],
)
def test_gene_lists(tmp_path, record, content):
    (tmp_path / "genes").write_text(content)
    assert read_gene_list(tmp_path / "genes", record) == ["NA", "SEPT2"]


def test_gmt(tmp_path):
    (tmp_path / "sets.gmt").write_text("a, b\t\tNA\tB,1.0\t\r\n\nc\tabout c\tD\n")
    assert read_gmt(tmp_path / "sets.gmt") == {"a, b": ["NA", "B"], "c": ["D"]}
    (tmp_path / "sets.gmt").write_text("a\t\tB\na\t\tC\n")
    with pytest.raises(pyreg.InputError, match=r"line 2.*twice"):
        read_gmt(tmp_path / "sets.gmt")


@pytest.mark.parametrize("top", ['"type"\n', "Cells\ncell type\n"])
def test_one_word_above_two_columns_is_rs_header_or_a_title(tmp_path, record, top):
    (tmp_path / "table").write_text(top + '"c1" "B"\n"c2" "T"\n"c3" "B"\n')
    table = read_table(tmp_path / "table", [], record, others=Column(""))
    assert list(table["type"]) == ["B", "T", "B"]
