import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import pyreg
from pyreg._native.elements import parse_element_lists
from pyreg.io.reference.regions import parse_region_names, read_regions
from pyreg.io.store.element_lists import format_elements, parse_elements
from pyreg.io.store.networks import explode_elements, read_network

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
def test_network_layouts(tmp_path, record, content):
    (tmp_path / "network").write_text(content)
    network = read_network(tmp_path / "network", record)
    assert network[["TF", "TG", "Score", "REs"]].values.tolist() == ROWS
    assert explode_elements(network).values.tolist() == [
        [0, "chr1_1_5", "chr1", 1, 5],
        [0, "chr1_7_9", "chr1", 7, 9],
    ]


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
                parse_elements(pa.array(["", text]), "file", np.array([7, 8]))
        else:
            accepted.append(text)
    assert 300 < len(accepted) < 1200
    parsed = parse_elements(pa.array(accepted)[1:], "file", np.arange(len(accepted)))
    assert format_elements(parsed).to_pylist() == [slow_parse(text) for text in accepted[1:]]


@pytest.mark.parametrize("offsets", [[], [-1, 2], [0, 9], [3, 1, 4]])
def test_element_parser_refuses_bad_offsets(offsets):
    with pytest.raises(ValueError, match="offsets"):
        parse_element_lists(np.zeros(4, np.uint8), np.array(offsets, np.int64))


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
    network = read_network(pd.DataFrame([["A", "B", 2.0, 0.01, "chr1_1_5"]]), record)
    assert network[["FDR", "REs"]].to_numpy().tolist() == [[0.01, "chr1_1_5"]]
