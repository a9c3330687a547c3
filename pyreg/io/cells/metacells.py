"""Reading the user's own metacells: a table with a row for each cell of each metacell."""

import numpy as np
import pandas as pd
from scipy import sparse

from pyreg.core.errors import no_match
from pyreg.core.record import Record, source_name
from pyreg.io.tables import Column, TableSource, read_table

_COLUMNS = (
    Column("cell", aliases=("barcode", "cell_id", "cell_barcode", "index")),
    Column("metacell", aliases=("bag", "agg_cell", "seacell", "metacell_id")),
)


def read_metacells(source: TableSource, barcodes: pd.Index, record: Record) -> sparse.csr_array:
    """Metacells x `barcodes`, with a 1 for each member. A cell may be in several metacells."""
    table = read_table(source, _COLUMNS, record, positional=("cell", "metacell"))
    repeated = table.duplicated()
    record.leave_out(
        "rows of the metacell table", repeated.sum(), "repeated", table["cell"][repeated]
    )
    table = table[~repeated]

    cells = barcodes.get_indexer(table["cell"])
    known = cells >= 0
    if not known.any():
        raise no_match("barcode", source_name(source), table["cell"], "the matrix", barcodes)
    unknown = table["cell"][~known].unique()
    record.leave_out("cells of the metacell table", len(unknown), "not in the matrix", unknown)

    metacells, names = pd.factorize(table["metacell"][known], sort=True)
    members = (np.ones(len(metacells)), (metacells, cells[known]))
    return sparse.csr_array(members, shape=(len(names), len(barcodes)))
