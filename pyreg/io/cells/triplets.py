"""Cicero's input: a line of peak, cell and count for each non-zero entry."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pyreg.core.errors import InputError
from pyreg.core.record import Record, source_name
from pyreg.io.cells.matrix import Compressed, StoredMatrix
from pyreg.io.cells.sparse import Entries, sum_entries
from pyreg.io.tables import LINE, Column, Place, TableSource, column_names, read_batches

_COUNT = Column("count", "number", aliases=("counts", "value", "reads"))
_COLUMNS = [
    Column("peak", aliases=("site_name", "site", "region")),
    Column("cell", aliases=("cell_name", "barcode")),
    _COUNT,
]


def triplet_matrix(source: TableSource, record: Record) -> StoredMatrix:
    """Cells and peaks come in the order of their first lines; repeated pairs are summed."""
    name, first_row = source_name(source), column_names(source)
    if len(first_row) >= 4 and first_row[1].isdigit() and first_row[2].isdigit():
        raise InputError("these look like fragments, which need `peaks` and `obs`", name)
    cells: dict[str, int] = {}
    peaks: dict[str, int] = {}

    def entries() -> Iterator[Entries]:
        for batch in read_batches(source, _COLUMNS, record, positional=("peak", "cell", "count")):
            counts, place = batch["count"], Place(name, batch[LINE].to_numpy())
            place.refuse(pc.less(counts, 0), counts, _COUNT, "is negative")
            yield _number(batch["cell"], cells), _number(batch["peak"], peaks), counts.to_numpy()

    matrix = Compressed.of(sum_entries(entries()))
    return StoredMatrix(matrix, pd.DataFrame(index=list(cells)), pd.DataFrame(index=list(peaks)))


def _number(names: pa.ChunkedArray, numbers: dict[str, int]) -> np.ndarray:
    distinct = names.combine_chunks().dictionary_encode()
    lookup = [numbers.setdefault(name, len(numbers)) for name in distinct.dictionary.to_pylist()]
    return np.array(lookup, dtype=np.int32)[distinct.indices.to_numpy()]
