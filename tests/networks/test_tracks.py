"""bigWig and bedGraph in the place of reads."""

import numpy as np
import pandas as pd
import pytest

from pyreg.core.errors import InputError
from pyreg.io.export.bigwig import write_bigwig
from pyreg.model.intervals import Intervals
from pyreg.networks.accessibility import of_samples
from pyreg.networks.infer.elements import elements
from pyreg.networks.infer.openness import measure_openness

LENGTH = 3_000_000
STARTS = np.array([0, 1_003, 400_000, 2_700_000, LENGTH - 700])
PEAKS = Intervals.at(["1"] * len(STARTS), STARTS, STARTS + 650)


@pytest.fixture(params=["bedGraph", "bigWig"])
def write(request, tmp_path):
    def written(start, end, value):
        path = tmp_path / "track"
        if request.param == "bigWig":
            pytest.importorskip("pybigtools")
            write_bigwig(tmp_path / "t.bw", {"chr1": LENGTH}, [("chr1", start, end, value)])
            return (tmp_path / "t.bw").rename(path)
        rows = pd.DataFrame({"chrom": "chr1", "start": start, "end": end, "value": value})
        rows.to_csv(path, sep="\t", header=False, index=False, na_rep="nan")
        return path

    return written


def steps():
    """Uneven steps with gaps, and then nothing for over a megabase."""
    random = np.random.default_rng(0)
    edges = np.cumsum(random.integers(1, 300, 6_000))
    start, end = np.append(edges[:-1], 1_500_000), np.append(edges[1:], LENGTH)
    value = np.append(random.gamma(1, 3, len(edges) - 1).astype(np.float32), 0)
    kept = np.append(random.random(len(edges) - 1) < 0.8, True)
    return start[kept], end[kept], value[kept]


def test_openness_is_the_mean_in_a_peak_over_the_mean_around_it(write):
    bases = np.zeros(LENGTH)
    for start, end, value in zip(*steps(), strict=True):
        bases[start:end] = value
    around = [bases[max(at - 500_000, 0) : at + 500_000].mean() or 1 for at in PEAKS.centres]
    expected = np.array([bases[at : at + 650].mean() for at in STARTS]) / around
    assert (expected > 0).tolist() == [True] * 3 + [False] * 2
    np.testing.assert_allclose(measure_openness(write(*steps()), PEAKS).values, expected, 1e-9)


def test_a_higher_peak_is_more_open(write):
    peaks = pd.DataFrame({"chrom": "chr1", "start": [10_000, 30_000], "end": [10_500, 30_500]})
    genes = pd.DataFrame([["chr1", 20_250, 21_000, "G", 0, "+"]])
    track = write(*peaks[["start", "end"]].to_numpy().T, np.array([50.0, 5.0]))
    first, second = elements(peaks, genes, reads=track).sort_values("start")["openness"]
    assert first == pytest.approx(10 * second, rel=0.05)  # their surroundings differ a little


def test_a_log_ratio_is_refused(write):
    start, end, value = steps()
    with pytest.raises(InputError, match="negative, as a log ratio is; give coverage"):
        measure_openness(write(start, end, value - 1), PEAKS)


@pytest.mark.parametrize("kept", [64, 0.1, 0.5])
def test_a_cut_bigwig_is_named(tmp_path, kept):
    pytest.importorskip("pybigtools")
    write_bigwig(path := tmp_path / "t.bw", {"chr1": LENGTH}, [("chr1", *steps())])
    whole = path.read_bytes()
    path.write_bytes(whole[: kept if kept > 1 else int(kept * len(whole))])
    with pytest.raises(InputError, match="bigWig file is truncated"):
        measure_openness(path, PEAKS)


@pytest.mark.parametrize("view", [None, Intervals.at(["1"], [0], [1_000])])
def test_a_track_is_drawn_per_million(write, tmp_path, record, view):
    track = write(np.array([100, 200, 9_000]), np.array([200, 250, 9_050]), np.array([1.0, 6, 2]))
    sheet = pd.DataFrame({"sample": ["a"], "peaks": str(track), "reads": str(track)})
    ((_, start, _, values),) = of_samples(sheet, record, view).steps("a")
    assert start.tolist()[:2] == [100, 200] and len(start) == 2 + (view is None)
    np.testing.assert_allclose(values[:2], [1e5, 6e5])
    (tmp_path / "reads").write_text("chr1\t1\t90\n")
    sheet.loc[1] = ["b", str(track), str(tmp_path / "reads")]
    with pytest.raises(InputError, match="one kind for all samples"):
        of_samples(sheet, record, view)


def test_an_untidy_bedgraph_does_not_pass_for_fragments(tmp_path):
    rows = "1\t0\t650\t8\n1\t1003\t1653\t2\n1\t2000\t2100\t0\n"
    (path := tmp_path / "track").write_text(rows.replace("\n", "\t\n"))
    first, second = measure_openness(path, PEAKS[:2]).values
    assert first == pytest.approx(4 * second)
    path.write_text(rows.replace("\t8", "\tinf"))
    with pytest.raises(InputError, match="line 1: value 'inf'"):
        measure_openness(path, PEAKS)
