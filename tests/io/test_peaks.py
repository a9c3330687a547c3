import pytest

from pyreg.core.errors import InputError
from pyreg.io.samples.peaks import read_peak_calls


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
