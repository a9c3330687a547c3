import pytest

from pyreg.core.errors import InputError
from pyreg.io.samples.sheet import read_sample_sheet


@pytest.fixture
def sheet(tmp_path):
    for name in ("a.bed", "rna.tsv", "a.bam"):
        (tmp_path / name).touch()
    return tmp_path / "sheet.csv"


def test_paths_are_relative_to_the_sheet(sheet, record):
    sheet.write_text(
        "\ufeffSample,Peaks,Expression,Reads,Columns\r\n"
        'NA,a.bed,rna.tsv,a.bam,"x, y"\r\n007,a.bed,rna.tsv,a.bam,\r\n'
    )
    first, second = read_sample_sheet(sheet, record)
    assert (first.name, first.reads, first.columns) == ("NA", second.reads, ("x", "y"))
    assert (second.name, second.reads, second.columns) == ("007", sheet.parent / "a.bam", ())
    assert [path.name for path in record.input_paths] == ["a.bed", "rna.tsv", "a.bam"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("", "no samples"),
        ("a,a.bed,rna.tsv\nA,a.bed,rna.tsv\n", "line 3: the sample 'A' is listed twice"),
        ("a,b.bed,rna.tsv\n", "line 2: the peaks file .*b.bed does not exist"),
        ("a,a.bed,\n", "line 2: expression is empty"),
    ],
)
def test_bad_sheets(sheet, record, rows, message):
    sheet.write_text("sample,peaks,expression\n" + rows)
    with pytest.raises(InputError, match=message):
        read_sample_sheet(sheet, record)
