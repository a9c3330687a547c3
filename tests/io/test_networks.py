import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import pyreg
from pyreg._native.elements import split_lists
from pyreg.core.errors import InputError
from pyreg.io.reference.regions import parse_region_names, read_regions
from pyreg.io.store.edge_names import EdgeNames
from pyreg.io.store.element_lists import ElementParser, format_elements

ROWS = [["NA", "B", 2.5, "chr1_1_5;chr1_7_9"], ["C", "B", 1.0, "*"]]
PECA = "NA\tB\t2.5\t0.01\tchr1_1_5;chr1_7_9\nC\tB\t1\t0.2\t*\n"


@pytest.mark.parametrize(
    "content",
    [
        PECA,
        "TF\tTG\tScore\tFDR\tREs\n" + PECA,
        PECA.replace("\t", ","),
        PECA.replace("\t", " "),
        re.sub(r"\t0\.\d+", "", PECA),
        'tf;tg;score;res\nNA;B;2,5;"chr1_1_5;chr1_7_9"\nC;B;1;*\n',
    ],
)
def test_network_layouts(tmp_path, content):
    (tmp_path / "network").write_text(content)
    network = pyreg.read_network(tmp_path / "network")
    assert network.to_frame()[["TF", "TG", "Score", "REs"]].values.tolist() == ROWS
    assert network.elements.frame().values.tolist() == [["chr1", 1, 5], ["chr1", 7, 9]]
    assert np.array_equal(network.element_pairs(), [[0, 0], [0, 1]])


def outcome(path):
    try:
        network = pyreg.read_network(path)
    except InputError as error:
        return str(error)
    return network.to_frame().to_csv(), list(network.tfs), list(network.elements.labels)


def test_plain_rows_read_as_the_general_reader_reads_them(tmp_path, monkeypatch):
    rng, path = np.random.default_rng(0), tmp_path / "network.tsv"
    header, long = "TF\tTG\tScore\tREs\tSupport\n", "scaffold_with_a_rather_long_name_"
    lists = ["chr1_1_5;chr1_7_9", "*", "", f"{long}a_1_2;;{long}b_1_2;", "chr2:5-9"]
    rows = "".join(f"TF{i % 3}\tGENE{i}\t{i}.5\t{lists[i % 5]}\t2\n" for i in range(8))
    odd = ["", *'\t\n;," #*é9x-', header]
    taken, shortcut = [], EdgeNames.shortcut

    def counted(*arguments):
        taken.append(shortcut(*arguments))
        return taken[-1]

    for at in rng.integers(0, len(rows) - 1, 100):
        path.write_text(header + rows[:at] + rng.choice(odd) + rows[at + rng.integers(2) :], "utf8")
        monkeypatch.setattr(EdgeNames, "shortcut", lambda *_: None)
        expected = outcome(path)
        monkeypatch.setattr(EdgeNames, "shortcut", counted)
        assert outcome(path) == expected
    assert 10 < taken.count(None) < len(taken) - 10


def test_a_network_of_plain_and_quoted_blocks(tmp_path):
    edges = np.arange(120_000)
    frame = pd.DataFrame({"TF": edges % 300, "TG": edges // 300, "Score": edges + 0.5})
    frame = frame.astype({"TF": str, "TG": str})
    frame["REs"] = [f"chr1_{i % 9973}_1000000;chr2_{i // 7}_1000000;chr3_1_{i + 1}" for i in edges]
    frame.loc[119_000, "TF"] = 'a "b"'
    frame.to_csv(tmp_path / "network.tsv", sep="\t", index=False)
    found = pyreg.read_network(tmp_path / "network.tsv").to_frame()
    assert found.values.tolist() == frame.values.tolist()


def slow_parse(text):
    """The twin of the Cython parser: the elements in standard spelling, or None if malformed."""
    items = [item.strip(" ") for item in re.split("[;,]", text)]
    pattern = r"(.+)[:_-]([0-9]{1,18})[:_-]([0-9]{1,18})"
    found = [re.fullmatch(pattern, item) for item in items if item not in ("", "*")]
    if not all(m and int(m[2]) <= int(m[3]) < 2**38 for m in found):
        return None
    return ";".join(f"{m[1]}_{int(m[2])}_{int(m[3])}" for m in found)


def test_element_parser_matches_its_twin():
    rng = np.random.default_rng(0)
    pieces = ["chr1_5_90", "NC_01.1:0-7", "1-1-2", ";", ";", ",", " ", "*", "_", "7", "é", "9" * 12]
    accepted = []
    for _ in range(1500):
        text = "".join(rng.choice(pieces, rng.integers(6)))
        if slow_parse(text) is None:
            with pytest.raises(pyreg.InputError, match="line 8"):
                ElementParser("file").parse(pa.array(["", text]), np.array([7, 8]))
        else:
            accepted.append(text)
    assert 300 < len(accepted) < 1200
    parser = ElementParser("file")
    first, listed = parser.parse(pa.array(accepted)[1:], np.arange(len(accepted)))
    formatted = format_elements(first, parser.elements()[listed])
    assert formatted.to_pylist() == [slow_parse(text) for text in accepted[1:]]


def test_elements_keep_their_numbers_from_batch_to_batch():
    rng, parser = np.random.default_rng(0), ElementParser("file")
    names = np.array([f"{'c' * rng.integers(1, 300)}:{i}-{i + 5}" for i in range(5000)], object)
    given = rng.choice(names, (4, 3000, 3))
    listed = [parser.parse(pa.array(map(";".join, b)), np.arange(3000))[1] for b in given]
    numbers, distinct = pd.factorize(given.ravel())
    assert np.array_equal(np.concatenate(listed), numbers)
    assert np.array_equal(parser.elements().spelled(":-"), distinct)
    assert np.array_equal(parser.elements().labels, distinct)
    with pytest.raises(pyreg.InputError, match="line 8: an element starts after its end"):
        parser.parse(pa.array([names[0], f"{names[1]};c_9_2"]), np.array([7, 8]))


def test_a_network_keeps_its_spelling_and_columns_and_any_number_of_elements():
    many = ";".join(f"1:{i}-{i + 9}" for i in range(300))
    table = pd.DataFrame({"TF": ["A", "B"], "TG": "G", "Score": [2.0, 1.0], "FDR": [0.1, np.nan]})
    table = table.assign(REs=[many, "chr1_7_16;1:7-16"], Support=[3, 2], RESupport=["3", "2;1"])
    network = pyreg.read_network(table)
    pd.testing.assert_frame_equal(network.to_frame(), table)
    pd.testing.assert_frame_equal(network[1:].to_frame(), table[1:].reset_index(drop=True))
    assert (list(network[1:].tfs), len(network[1:].elements)) == (["B"], 2)
    assert list(network[:0].to_frame()) == list(table)
    pd.testing.assert_frame_equal(pyreg.consensus([network]), pyreg.consensus([table]))


@pytest.mark.parametrize("offsets", [[], [-1, 2], [0, 9], [3, 1, 4]])
def test_element_parser_refuses_bad_offsets(offsets):
    with pytest.raises(ValueError, match="offsets"):
        split_lists(np.zeros(4, np.uint8), np.array(offsets, np.int64))


def test_region_names_split_at_the_last_two_numbers():
    expected = {
        "chr1:1-2": ["chr1", 1, 2],
        "1-0-2": ["1", 0, 2],
        "chr4_GL456216_random_1_2": ["chr4_GL456216_random", 1, 2],
        "NC_000001.11:1,000-5,000,000,000": ["NC_000001.11", 1000, 5_000_000_000],
        "scaffold-12_99000_1e+05": ["scaffold-12", 99000, 100000],
    }
    assert parse_region_names(list(expected), "peaks").values.tolist() == list(expected.values())
    for name, message in [("GATA1", "not a region name"), ("chr1:9-2", "chr1:9-2 starts after")]:
        with pytest.raises(pyreg.InputError, match=message):
            parse_region_names([name], "peaks")


def test_bed_errors_name_the_line(tmp_path, record):
    (tmp_path / "a.bed").write_text("track name=x\nchr1\t1\t2\nchr1\t9\t2\n")
    with pytest.raises(pyreg.InputError, match="line 3: chr1:9-2 starts after its end"):
        read_regions(tmp_path / "a.bed", record)


@pytest.mark.parametrize("start", ["A;B;2;0.01", "A;B;2"])
def test_a_list_split_with_its_row_is_refused(start, tmp_path):
    (path := tmp_path / "n.csv").write_text(f"{start};chr1_1_5;chr1_7_9\n")
    with pytest.raises(pyreg.InputError, match=r"line 1.*chr1_7_9"):
        pyreg.consensus([path])


def test_a_frame_read_without_a_header_is_taken_by_position(record):
    regions = read_regions(pd.DataFrame([["chr1", 5, 9, "a"]]), record)
    assert regions.to_dict("records") == [{"chrom": "chr1", "start": 5, "end": 9, "name": "a"}]
    network = pyreg.read_network(pd.DataFrame([["A", "B", 2.0, 0.01, "chr1_1_5"]])).to_frame()
    assert network[["FDR", "REs"]].to_numpy().tolist() == [[0.01, "chr1_1_5"]]
