import bioframe
import numpy as np
import pandas as pd
import pytest

from pyreg.model.intervals import Intervals


def random_intervals(rng, contigs, shortest=0):
    count = rng.integers(0, 40)
    start = rng.integers(0, 60, count)
    end = start + rng.integers(shortest, 12, count)
    return pd.DataFrame({"chrom": rng.choice(contigs, count), "start": start, "end": end})


@pytest.mark.parametrize("seed", range(15))
def test_overlaps_match_all_pairs(seed):
    rng = np.random.default_rng(seed)
    left, right = (
        random_intervals(rng, ["chr1", "chrM", "chr3"]),
        random_intervals(rng, ["1", "MT"]),
    )
    expected = [
        (a.Index, b.Index)
        for a in left.itertuples()
        for b in right.itertuples()
        if (a.chrom, b.chrom) in [("chr1", "1"), ("chrM", "MT")]
        and max(a.start, b.start) < min(a.end, b.end)
    ]
    assert list(zip(*Intervals.of(left).overlap_pairs(right), strict=True)) == expected
    assert set(np.flatnonzero(Intervals.of(left).overlaps(right))) == {a for a, _ in expected}


@pytest.mark.parametrize("seed", range(5))
def test_merge_matches_bioframe(seed):
    regions = random_intervals(np.random.default_rng(seed), ["chr1", "chr2"], shortest=1)
    expected = bioframe.merge(regions, min_dist=None)[["chrom", "start", "end"]]
    assert (
        sorted(Intervals.of(regions).merged().frame().values.tolist()) == expected.values.tolist()
    )
