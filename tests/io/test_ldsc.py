import pandas as pd
import pytest

import pyreg

PAIRS = pd.DataFrame(
    [
        ("10", 5, 50, "A", 0.9, "NK/T"),
        ("2", 100, 200, "A", 0.1, "NK/T"),
        ("2", 150, 300, "B", 0.5, "NK/T"),
        ("2", 150, 300, "C", 0.1, "NK/T"),
        ("X", 0, 10, "D", 0.5, "B"),
    ],
    columns=["chrom", "start", "end", "gene", "probability", "group"],
)
NK = "chr2\t100\t300\nchr10\t5\t50\n"


def beds(source, folder, **options):
    pyreg.export(source, "ldsc", folder, **options)
    return {path.stem: path.read_text() for path in folder.glob("*.bed")}


def test_each_group_is_a_merged_ucsc_bed_beside_their_union(tmp_path):
    PAIRS.to_csv(path := tmp_path / "pairs.tsv", sep="\t", index=False)
    b = "chrX\t0\t10\n"
    assert beds(path, tmp_path / "out") == {"NK%2FT": NK, "B": b, "all_groups": NK + b}
    likely = beds(PAIRS, tmp_path / "out", group="NK/T", min_score=0.25)
    assert likely == {"NK%2FT": NK.replace("100", "150")}


def test_the_list_of_groups_splits_as_ldsc_splits_it(tmp_path):
    names = beds(PAIRS.replace({"B": "B, naive"}), tmp_path)
    lines = [line.split() for line in (tmp_path / "groups.ldcts").read_text().splitlines()]
    assert [prefixes.split(",") for _, prefixes in lines] == [
        [f"{name}.", "all_groups."] for name in ("NK%2FT", "B%2C%20naive")
    ]
    assert set(names) == {"all_groups", *dict(lines)}


def test_a_network_gives_the_elements_of_its_edges(tmp_path):
    elements = ["chr10_5_50;chr2_100_200", "chr2_150_300"]
    network = pd.DataFrame({"TF": "T", "TG": ["A", "B"], "Score": [2.0, 1.0], "REs": elements})
    assert beds(network, tmp_path / "a") == {"elements": NK}
    assert beds(network, tmp_path / "b", min_score=1) == {"elements": NK.replace("300", "200")}


@pytest.mark.parametrize(
    ("options", "message"), [({"group": "T"}, "one of NK/T, B"), ({"min_score": 0.95}, "no elem")]
)
def test_an_empty_choice_is_refused(tmp_path, options, message):
    with pytest.raises(pyreg.InputError, match=message):
        beds(PAIRS, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
