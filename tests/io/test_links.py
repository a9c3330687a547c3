import pandas as pd
import pytest

from pyreg.core.errors import InputError
from pyreg.io.links.read import read_links

CICERO = """"","Peak1","Peak2","coaccess"
"1","chr1_900_950","chr1_1000_1100",0.5
"2","chr1_1000_1100","chr1_900_950",0.5
"3","chr1_1000_1100","chr1_5_9",-0.25
"4","chr1_5_9","chr1_900_950",NA
"5","chr1_5_9","chr1_20_30",0
"""


def test_ciceros_connections_become_one_row_a_pair(tmp_path, record):
    (path := tmp_path / "conns.csv").write_text(CICERO)
    links = read_links(path, record)
    assert links.to_frame()[
        ["peak1", "peak2", "group", "score", "start1", "end2"]
    ].to_numpy().tolist() == [
        ["chr1_5_9", "chr1_1000_1100", "all", -0.25, 5, 1100],
        ["chr1_900_950", "chr1_1000_1100", "all", 0.5, 900, 1100],
    ]
    assert [entry["count"] for entry in record.left_out] == [1, 1]
    assert list(links.peaks.start) == [5, 20, 900, 1000]
    with pytest.raises(InputError, match="have no q"):
        links.select(max_q=0.1)


def test_a_link_with_two_scores_is_refused(tmp_path, record):
    (path := tmp_path / "conns.csv").write_text(CICERO.replace("0.5", "0.7", 1))
    with pytest.raises(InputError, match="line 3: this link has another score on line 2"):
        read_links(path, record)


def test_coordinates_in_columns_and_selection(record):
    table = pd.DataFrame(
        {"peak1": "p2", "peak2": "p1", "group": ["NA", "B", "T"], "score": [0.3, 0.2, -0.1]}
    ).assign(q=[0.01, None, 0.01], chrom1="1", start1=50, end1=60, chrom2="1", start2=5, end2=9)
    links = read_links(table, record)
    assert links.to_frame().loc[0, ["peak1", "start1", "group"]].tolist() == ["p1", 5, "NA"]
    assert list(links.select(max_q=0.1, min_score=0).to_frame()["group"]) == ["NA"]
    assert list(links.select(group="T").to_frame()["score"]) == [-0.1]
    with pytest.raises(InputError, match="no group 'b'; there are NA, B, T"):
        links.select(group="b")
    pd.testing.assert_frame_equal(read_links(links.to_frame()).to_frame(), links.to_frame())


def test_a_table_without_rows(tmp_path, record):
    (path := tmp_path / "links.tsv").write_text("peak1\tpeak2\tgroup\tscore\n")
    assert not len(read_links(path, record).peaks)
