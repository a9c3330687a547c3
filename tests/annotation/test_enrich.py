import itertools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chisquare

from pyreg.annotation.axis import Axis, Ranks
from pyreg.annotation.enrich import enrich
from pyreg.annotation.shuffles import random_starts
from pyreg.core.errors import InputError, LimitError


def bed(*rows):
    return pd.DataFrame(rows, columns=["chrom", "start", "end"])


def test_ultraconserved_elements(data, cli, tmp_path):
    elements, regions = data / "cncc/elements.bed", data / "cncc/ultraconserved.bed"
    sizes, output = data / "hg19/chrom.sizes", tmp_path / "out.tsv"
    cli("enrich", elements, "--regions", regions, "--sizes", sizes, "--threads", 1, "-o", output)
    found = pd.read_csv(output, sep="\t", float_precision="round_trip")
    assert found.columns[:4].tolist() == ["observed", "expected", "fold", "p"]
    assert found["observed"].tolist() == [5] and found["p"][0] == pytest.approx(0.03, abs=0.006)
    assert found.equals(enrich(elements, regions=regions, sizes=sizes, threads=2))


def test_face_variants(data):
    found = enrich(
        data / "cncc/elements.bed",
        variants=data / "cncc/face_gwas.bed",
        sizes=data / "hg19/chrom.sizes",
    ).set_index("threshold")
    assert found.loc[1e-6, "variants"] == 1762
    assert found.loc[1e-5, ["variants", "observed"]].tolist() == [8573, 22]
    assert found.loc[1e-5, "fold"] == pytest.approx(1.12, abs=0.005)


def test_ranks_equal_a_binary_search():
    random = np.random.default_rng(0)
    points = np.sort(np.append(random.integers(2**30, size=5000), [0, 4096, 8192, 8192, 2**30]))
    positions = np.concatenate([points, np.abs(points - 1), random.integers(2**30, size=10**5)])
    assert np.array_equal(Ranks(points, 2**30)(positions), points.searchsorted(positions, "right"))


def test_every_place_within_a_contig_is_equally_likely():
    axis, lengths = (
        Axis({"a": 3, "b": 12, "c": 7, "d": 6, "e": 6}, "sizes"),
        np.array([1, 6, 7, 12]),
    )
    starts = random_starts(axis, lengths, 20_000, np.random.default_rng(0))
    for column, length in zip(starts.T, lengths, strict=True):
        bounds = itertools.pairwise([0, 12, 19, 25, 31, 34])
        places, counts = np.unique(column, return_counts=True)
        assert places.tolist() == [s for a, b in bounds for s in range(a, b - length + 1)]
        assert len(counts) == 1 or chisquare(counts).pvalue > 1e-3


def test_shuffles_approach_the_exact_null():
    sizes, elements = {"1": 30, "2": 14}, [("1", 2, 5), ("1", 5, 7), ("1", 20, 22), ("2", 0, 3)]

    def hit(regions):
        return sum(any(c == k and s < b and a < e for k, a, b in regions) for c, s, e in elements)

    places = [[(c, s, s + n) for c in sizes for s in range(sizes[c] - n + 1)] for n in (3, 8)]
    null = np.array([hit(pair) for pair in itertools.product(*places)])
    regions = [("1", 4, 7), ("2", 2, 10)]
    found = enrich(bed(*elements), regions=bed(*regions), sizes=sizes, shuffles=100_000).iloc[0]
    assert found["observed"] == hit(regions) == 3
    assert found["expected"] == pytest.approx(null.mean(), abs=0.012)
    assert found["p"] == pytest.approx((null >= 3).mean(), abs=0.004)


def test_p_counts_the_observation_itself():
    found = enrich(bed(("1", 0, 5)), regions=bed(("1", 0, 5)), sizes={"1": 2**35}, shuffles=99)
    assert found.loc[0, ["observed", "expected", "p"]].tolist() == [1, 0, 0.01]


def test_variants_count_once_at_their_least_p_value_beside_controls():
    rows = [
        ("1", 5, "a", 0.5),
        ("1", 5, "a", 1e-3),
        ("1", 5, "other_allele", 0.5),
        ("1", 95, "b", 1e-9),
    ]
    rows += [("1", 50, "c", 0.01), ("1", 51, "no_p", None), ("7", 5, "off", 0.1)]
    found = enrich(
        bed(("chr1", 0, 8), ("chr1", 4, 10)),
        variants=pd.DataFrame(rows, columns=["chrom", "pos", "name", "p"]),
        sizes={"chr1": 100, "chr2": 100},
        controls={"far": bed(("1", 60, 100))},
        thresholds=[1e-3, 1, 1e-10],
    )
    assert found[["set", "threshold", "variants", "observed"]].to_numpy().tolist() == [
        [name, *counts]
        for name, inside in [("elements", 2), ("far", 1)]
        for counts in [(1, 4, inside), (1e-3, 2, 1), (1e-10, 0, 0)]
    ]
    np.testing.assert_allclose(found["fold"], [5, 5, np.nan, 0.625, 1.25, np.nan])
    assert [entry["examples"] for entry in found.attrs["pyreg"]["left_out"][1:]] == [
        ["no_p"],
        ["7"],
        [],
    ]


def test_a_network_and_variants_without_p_values(tmp_path):
    (tmp_path / "net.txt").write_text("A\tB\t1.5\tchr1_0_10;chr1_20_30\nA\tC\t2\tchr1_0_10\n")
    (tmp_path / "pip.bed").write_text("chr1\t4\t5\tlocus\t0.9\nchr1\t50\t51\tlocus\t0.001\n")
    inputs = {"variants": tmp_path / "pip.bed", "sizes": {"1": 100}}
    found = enrich(tmp_path / "net.txt", **inputs)
    assert found[["observed", "expected", "variants"]].to_numpy().tolist() == [[1, 0.4, 2]]
    with pytest.raises(InputError, match="`p_column`"):
        enrich(tmp_path / "net.txt", thresholds=[0.01], **inputs)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"regions": bed(("1", 90, 101))}, InputError, "genome build"),
        ({"regions": bed(("2", 0, 5))}, InputError, "no contig is shared"),
        ({"regions": bed(("1", 5, 5))}, InputError, "use `variants`"),
        ({"variants": bed(("1", 101, 101))}, InputError, "genome build"),
        ({"variants": bed(("9", 5, 5))}, InputError, "no contig is shared"),
        ({"regions": bed(("1", 0, 5)), "shuffles": 10**9}, LimitError, "10,000,000"),
        ({"variants": bed(("1", 0, 1)), "thresholds": np.linspace(0.1, 1, 256)}, LimitError, "255"),
    ],
)
def test_bad_input_is_explained(options, error, message):
    with pytest.raises(error, match=message):
        enrich(bed(("1", 0, 9)), sizes={"1": 100, "2": 100}, **options)


# A child's peak memory starts from its parent's, so a small process in between does the asking.
MEASURE = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "pyreg", *sys.argv[1:]], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in kB on Linux")
@pytest.mark.slow
def test_ten_million_rows_stream_in_under_a_gigabyte(tmp_path):
    p_values = [1e-9] * 70 + [0.5] * (10**5 - 70)
    block = "".join(f"@\t{10 * i + 1}\trs{i}\tA\tG\t{p}\n" for i, p in enumerate(p_values))
    with (tmp_path / "gwas.tsv").open("w") as file:
        file.write("CHR\tBP\tSNP\tA1\tA2\tP\n")
        file.writelines(block.replace("@", f"c{contig}") for contig in range(100))
    (tmp_path / "sizes").write_text("".join(f"c{contig}\t1000000\n" for contig in range(100)))
    (tmp_path / "elements.bed").write_text("c7\t0\t1000\n")
    inputs = ["--variants", tmp_path / "gwas.tsv", "--sizes", tmp_path / "sizes"]
    arguments = ["enrich", tmp_path / "elements.bed", *inputs, "-o", tmp_path / "out.tsv"]
    peak = subprocess.check_output([sys.executable, "-c", MEASURE, *arguments])
    (tmp_path / "gwas.tsv").unlink()
    found = pd.read_csv(tmp_path / "out.tsv", sep="\t").iloc[[0, -1]]
    assert found[["variants", "observed"]].to_numpy().tolist() == [[10**7, 100], [7000, 70]]
    assert int(peak) * 1024 < 1e9
