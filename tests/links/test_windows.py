import numpy as np
import pandas as pd
import pytest
from reference.coaccess import window_members

from pyreg import LimitError
from pyreg.links.confidence.decoys import MAX_MATCHES, MatchedPeaks
from pyreg.links.fit.windows import (
    MAX_PEAKS_PER_WINDOW,
    find_windows,
    places_of,
    plan_batches,
)
from pyreg.model.intervals import Intervals
from pyreg.simulate.cells import random_peaks


def ordered(chrom, start, end):
    peaks = Intervals.of(pd.DataFrame({"chrom": chrom, "start": start, "end": end}))
    return peaks[peaks.genomic_order()]


@pytest.mark.parametrize(("window", "step"), [(20, 10), (20, 20), (21, 4)])
def test_windows_follow_the_definition_and_batches_settle_each_peak_once(window, step, monkeypatch):
    rng = np.random.default_rng(step)
    start = rng.integers(0, 200, 120)
    peaks = ordered(rng.choice(["1", "2"], 120), start, start + rng.choice([1, 3, 70], 120))
    windows = find_windows(peaks, window, step)
    expected = window_members(peaks.frame(), window, step)
    assert [members.tolist() for members in windows] == list(expected)

    monkeypatch.setattr("pyreg.links.fit.windows._BATCH_COST", 1)
    batches = plan_batches(windows)
    owned = np.concatenate([batch.peaks[batch.owned] for batch in batches])
    assert len(batches) > 2
    assert owned.tolist() == np.unique(np.concatenate(windows)).tolist()
    for batch in batches:
        for peak in np.flatnonzero(batch.owned):
            held = sum(peak in members for members in batch.windows)
            assert held == sum(batch.peaks[peak] in members for members in windows)


def test_contigs_sort_naturally_and_coordinates_pass_32_bits():
    start = np.array([5, 2**33 + 9, 2**33, 7])
    peaks = ordered(["chr10", "2", "chr2", "chrX"], start, start + 5)
    assert peaks.chrom.tolist() == ["chr2", "2", "chr10", "chrX"]
    assert [w.tolist() for w in find_windows(peaks, 500_000, 250_000)] == [[0, 1], [0, 1]]


def test_an_overfull_window_is_refused():
    start = 10 + 10 * np.arange(MAX_PEAKS_PER_WINDOW + 1)
    with pytest.raises(LimitError, match="3,001 peaks"):
        find_windows(ordered("chr1", start, start + 5), 500_000, 250_000)


def test_matches_are_alike_distinct_and_on_the_same_long_contig():
    places = places_of(ordered(**random_peaks(4000, contigs=3)[["chrom", "start", "end"]]))
    rng = np.random.default_rng(0)
    open_cells = rng.lognormal(4, 1, (4000, 1)) * rng.lognormal(0, 0.3, (4000, 2))
    matches, peaks = MatchedPeaks(open_cells, places, 500_000), np.arange(4000)
    found = np.array([matches.of(peaks, shift) for shift in range(MAX_MATCHES + 1)])
    assert (np.sort(found, axis=1) == peaks).all()
    assert (np.diff(np.sort(found, axis=0), axis=0) > 0).all()
    assert (places.contig[found] == places.contig).all()
    assert np.corrcoef(np.log(open_cells[:, 0]), np.log(open_cells[found[1], 0]))[0, 1] > 0.9
