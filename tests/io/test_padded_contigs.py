"""A genome with both `01` and `1` has two contigs in every method."""

import pandas as pd

import pyreg
from pyreg.annotation.axis import Axis
from pyreg.io.cells.read import read_cells
from pyreg.links.fit.windows import places_of
from pyreg.model.intervals import Intervals
from pyreg.networks.infer.openness import measure_openness

PEAKS = pd.DataFrame({"chrom": ["01", "1"], "start": 100, "end": 200})


def test_fragments_count_on_their_own_contig(tmp_path, record):
    (path := tmp_path / "fragments.tsv").write_text("01\t120\t180\ta\t1\n")
    cells = read_cells(path, record, peaks=PEAKS, obs=pd.DataFrame(index=["a"]))
    assert cells.matrix.toarray().tolist() == [[1, 0]]
    assert (measure_openness(path, Intervals.of(PEAKS)).values > 0).tolist() == [True, False]


def test_windows_and_shuffles_keep_them_apart():
    assert len(set(places_of(Intervals.of(PEAKS)).contig)) == 2
    assert Axis({"01": 500, "1": 900}, "sizes").locate(Intervals.of(PEAKS))[1].tolist() == [
        500,
        900,
    ]


def test_a_consensus_keeps_them_apart():
    edges = {"TF": "T", "TG": ["A", "B"], "Score": 5.0, "REs": ["01_100_200", "1_100_200"]}
    found = pyreg.consensus([pd.DataFrame(edges), pd.DataFrame(edges | {"Score": 4.0})])
    assert sorted(found["REs"]) == edges["REs"]
