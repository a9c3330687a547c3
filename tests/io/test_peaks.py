import pytest

from pyreg.core.errors import InputError
from pyreg.io.samples.peaks import read_peak_calls, read_summits


@pytest.mark.parametrize(
    ("first", "second", "signal"),
    [
        ("", "", 1),
        ("\ta\t30", "\tb\t70", 70),
        ("\ta\t30\t.\t4.5\t-1\t-1\t10", "\tb\t70\t.\t2.5\t-1\t-1\t60", 4.5),
        ("\ta\t30\t.\t-1\t-1\t-1\t10", "\tb\t70\t.\t-1\t-1\t-1\t60", 70),
        ("\ta\t0\t.\t120\t180\t255,0,0", "\tb\t0\t.\t100\t200\t255,0,0", 1),
        ("\ta\t.\t+\tGATA1", "\tb\t.\t+\tTAL1", 1),
    ],
    ids=["bed3", "bed5", "summits", "unset signal", "bed9", "text"],
)
def test_signal_of_a_repeated_interval(tmp_path, record, first, second, signal):
    path = tmp_path / "peaks.bed"
    path.write_text(f"track name=x\n# note\nchr1\t100\t200{first}\nchr1\t100\t200{second}\n")
    peaks, found = read_peak_calls(path, record)
    assert (list(peaks.names), list(found)) == (["chr1:100-200"], [signal])


@pytest.mark.parametrize("value", ["-2", "oops", ""])
def test_a_bad_signal_is_named(tmp_path, record, value):
    path = tmp_path / "peaks.bed"
    path.write_text(f"chr1\t100\t200\ta\t9\t.\t3\nchr1\t300\t400\ta\t9\t.\t{value}\n")
    with pytest.raises(InputError, match="line 2: signal"):
        read_peak_calls(path, record)


# The same two peaks as MACS 2.2 writes them.
MACS = (
    "# tag size is 36 bps\n\nchr\tstart\tend\tlength\tabs_summit\tpileup\tfold_enrichment\tname\n"
)
XLS = MACS + "chr1\t101\t500\t400\t301\t26\t40\tp1\nchr1\t901\t990\t90\t931\t13\t2\tp2\n"
GAPPED = (
    "chr1\t100\t500\tp1\t52\t.\t100\t500\t0\t3\t1,9,1\t0,9,399\t40\t7.5\t5.2\n"
    "chr1\t900\t990\tp2\t97\t.\t0\t0\t0\t1\t90,\t0,\t2\t-1\t-1\n"
)


@pytest.mark.parametrize(
    ("text", "summits"),
    [
        (XLS, [300, 930]),
        (XLS.replace("\t101", "\t100").replace("\t901", "\t900"), [300, 930]),
        (GAPPED, [-1, -1]),
        (GAPPED.replace("\n", "\t\n"), [-1, -1]),
    ],
    ids=["xls", "xls made 0-based", "gappedPeak", "with a last tab"],
)
def test_macs_other_files(tmp_path, record, text, summits):
    (path := tmp_path / "peaks.xls").write_text(text)
    peaks, signal = read_peak_calls(path, record)
    assert list(peaks.names) == ["chr1:100-500", "chr1:900-990"] and list(signal) == [40, 2]
    assert list(read_summits(path, peaks)) == summits
