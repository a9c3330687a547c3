import subprocess
import sys

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from anndata.io import read_elem, write_elem

from pyreg.io.cells.annotated import in_memory
from pyreg.io.cells.plain_tables import plain_table

PLAIN = pd.DataFrame(
    {
        "type": pd.Categorical(["T", None, "é"], ["é", "T", "unused"], ordered=True),
        "cluster": pd.Categorical([10, 2, 2]),
        "donor": ["a", "", "NA"],
        "depth": np.array([1, 2, 3], np.uint16),
        "share": [0.5, np.nan, 1],
        "kept": [True, False, True],
    },
    ["AAC-1", "AAG-1", "7"],
)


@pytest.mark.parametrize(
    ("table", "is_plain"),
    [
        (PLAIN, True),
        (PLAIN.rename_axis("barcode"), True),
        (PLAIN[["depth"]], True),
        (PLAIN[[]], True),
        (PLAIN.assign(count=pd.array([1, None, 3], "Int64")), False),
        (PLAIN.assign(name=pd.array(["a", None, "b"], "string")), False),
    ],
)
def test_tables_are_as_anndata_reads_them(tmp_path, table, is_plain):
    allowed = anndata.settings.override(allow_write_nullable_strings=True)
    with allowed, h5py.File(tmp_path / "a.h5", "w") as file:
        write_elem(file, "obs", table)
        assert (plain_table(file["obs"]) is not None) == is_plain
        found, expected = in_memory(file["obs"], "a.h5"), read_elem(file["obs"])
    pd.testing.assert_frame_equal(found, expected, check_column_type=False)


def test_reading_cells_does_not_import_anndata(tmp_path):
    peaks = pd.DataFrame(index=["chr1:1-9", "chr1:20-29"])
    anndata.AnnData(np.eye(3, 2), PLAIN.copy(), peaks).write_h5ad(tmp_path / "a.h5ad")
    program = """
import sys
from pyreg.core.record import Record
from pyreg.io.cells.read import read_cells
print(len(read_cells(sys.argv[1], Record(""))), "anndata" in sys.modules)
"""
    answer = subprocess.check_output([sys.executable, "-c", program, tmp_path / "a.h5ad"])
    assert answer.split() == [b"3", b"False"]
