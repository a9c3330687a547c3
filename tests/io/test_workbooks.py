"""Files as spreadsheets save them."""

import zipfile
from datetime import date

import pytest
from reference.expression import read_expression
from reference.workbook import write_workbook

from pyreg.core.errors import InputError
from pyreg.io.reference.gene_lists import read_gene_list
from pyreg.io.reference.genes import read_genes
from pyreg.io.reference.motifs import load_motifs
from pyreg.io.reference.regions import read_regions

PEAKS = [["chrom", "start", "end", "name"], [1, 100000, 248956422, 'a "b",\nc'], ["X", 5, 9, None]]
EXPECTED = [["1", 100000, 248956422, 'a "b", c'], ["X", 5, 9, ""]]


def test_a_table_is_read_wherever_it_stands_on_the_first_sheet(tmp_path, record):
    placed = [[None, "Table S1"], [], *([None, *row] for row in PEAKS)]
    path = write_workbook(tmp_path / "peaks.xlsx", Empty=[], Peaks=placed, Notes=[["x"]])
    table = read_regions(path, record)
    assert table.to_numpy().tolist() == EXPECTED and table.index.tolist() == [4, 5]
    assert [entry["examples"] for entry in record.left_out] == [["Table S1\t\t\t"], ["Notes"]]
    write_workbook(path, Notes=[["x"]], Peaks=placed)
    assert read_gene_list(path, record) == ["x"]


def test_a_bad_cell_is_named_by_its_row(tmp_path, record):
    path = write_workbook(tmp_path / "peaks.xlsx", Peaks=[[], *PEAKS, ["X", 1.5, 9]])
    with pytest.raises(InputError, match=r"line 5: start '1\.5' is not a whole number"):
        read_regions(path, record)


def test_values_keep_their_digits_and_dates_are_named(tmp_path, record):
    rows = [["gene", "s"], ["NA", 1 / 3], [date(2020, 9, 2), 2 / 3]]
    found = read_expression(write_workbook(tmp_path / "rna.xlsx", A=rows), record, "s")
    assert found["NA"] == pytest.approx(1e6 / 3, rel=1e-14)
    assert record.left_out[0]["examples"] == ["2020-09-02"]


def test_what_is_no_workbook_is_named(tmp_path, record):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("peaks.bed", "chr1\t1\t2\n")
    whole = write_workbook(tmp_path / "cut.xlsx", Peaks=PEAKS).read_bytes()
    (tmp_path / "cut.xlsx").write_bytes(whole[:-40])
    write_workbook(tmp_path / "empty.xlsx", A=[])
    for name, cause in [
        ("a.zip", "unpack"),
        ("cut.xlsx", "not a work"),
        ("empty.xlsx", "is empty"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_regions(tmp_path / name, record)


@pytest.mark.parametrize(("encoding", "is_late"), [("cp1252", True), ("utf-16", False)])
@pytest.mark.parametrize(
    ("read", "row", "rows"),
    [
        (read_regions, "chr1\t1\t2\t{}\n", 10_000),
        (read_genes, '1\tx\tgene\t1\t2\t.\t+\t.\tgene_id "{}";\n', 3_000),
        (read_gene_list, "{}\n", 3),
        (load_motifs, ">{}\n1 0 0 0\n", 3),
    ],
)
def test_text_that_is_not_utf8_is_named_by_its_line(
    tmp_path, record, encoding, is_late, read, row, rows
):
    before, path = row.format("a") * rows, tmp_path / "file"
    path.write_text(before + row.format("naïve"), encoding)
    line = before.count("\n") * is_late + 1
    with pytest.raises(InputError, match=f"line {line}: not UTF-8 text; save it as UTF-8"):
        read(path, record)
    path.write_text(before + row.format("naïve"), "utf-8")
    assert len(read(path, record))
