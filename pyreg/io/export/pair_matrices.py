"""Links as symmetric peak x peak matrices: Cicero's connections, and the `varp` of an h5ad file."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from pyreg.core.record import PathLike, Record
from pyreg.core.spill import SortedSpill, sorted_by
from pyreg.io.store.h5ad import storable_key, write_h5ad
from pyreg.io.store.result import save
from pyreg.model.links import Links, pair_keys, turned


class _Matrices:
    """Each group's links in both directions, sorted on disk."""

    def __init__(self, links: Links) -> None:
        self._size = size = len(links.peaks)
        self.entries = np.zeros(len(links.groups), np.int64)

        def both(batch: pd.DataFrame) -> pd.DataFrame:
            rows = batch[["row1", "row2", "group", "score"]]
            rows = pd.concat([rows, turned(rows)])
            self.entries += np.bincount(rows["group"], minlength=len(self.entries))
            return rows.assign(key=rows.pop("group").to_numpy(np.int64) * size + rows["row1"])

        self._sorted = SortedSpill(map(both, links.batches()), "key", len(links.groups) * size)

    def batches(self, group: int) -> Iterator[pd.DataFrame]:
        first, last = group * self._size, (group + 1) * self._size - 1
        for rows in self._sorted.batches(first, max(last, 0)):
            rows = rows[rows["key"].between(first, last)]
            yield sorted_by(rows, pair_keys(rows))


def connections(links: Links, between: str) -> Iterator[pa.Table]:
    """One group's links in both directions, since CellOracle joins on the first peak alone."""
    names = pa.array(links.peaks.spelled(between * 2), pa.string())
    for rows in _Matrices(links).batches(0):
        ends = {f"Peak{side}": names.take(rows[f"row{side}"].to_numpy()) for side in "12"}
        yield pa.table(ends | {"coaccess": rows["score"]})


def group_keys(groups: pd.Index) -> list[str]:
    """Distinct groups get distinct keys."""
    return [storable_key(str(group).replace("%", "%25")) for group in groups]


def group_matrices(links: Links, place: np.ndarray, size: int) -> list[sparse.csr_matrix]:
    """Each group's matrix in memory, with the peaks at their `place` among `size` features."""
    rows = pd.concat(batch[["row1", "row2", "group", "score"]] for batch in links.batches())
    matrices = [sparse.csr_matrix((size, size)) for _ in links.groups]
    for group, own in rows.groupby("group"):
        ends = place[own["row1"]], place[own["row2"]]
        half = sparse.csr_matrix((own["score"].to_numpy(), ends), (size, size))
        matrices[group] = half + half.T
    return matrices


def write_varp(links: Links, output: PathLike, record: Record) -> int:
    """An h5ad file with a matrix per group. Gives the number of links."""
    from anndata import AnnData  # slow to import

    matrices, size = _Matrices(links), len(links.peaks)
    result = AnnData(var=links.peaks.frame().set_axis(links.peaks.names))
    keys = group_keys(links.groups)
    result.uns["groups"] = dict(zip(keys, links.groups, strict=True))
    made_with = record.to_dict()["parameters"]["source"].items()
    result.uns["parameters"] = {k: v for k, v in made_with if isinstance(v, str | int | float)}

    def add_matrices(root: Any) -> None:
        for group, (key, entries) in enumerate(zip(keys, matrices.entries, strict=True)):
            matrix, index = (
                root["varp"].create_group(key),
                np.int32 if entries < 2**31 else np.int64,
            )
            matrix.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0"})
            matrix.attrs["shape"] = size, size
            data = matrix.create_dataset("data", (entries,), np.float64)
            indices = matrix.create_dataset("indices", (entries,), index)
            counts, done = np.zeros(size + 1, np.int64), 0
            for rows in matrices.batches(group):
                span = slice(done, done := done + len(rows))
                data[span], indices[span] = rows["score"].to_numpy(), rows["row2"].to_numpy()
                counts[1:] += np.bincount(rows["row1"], minlength=size)
            matrix["indptr"] = np.cumsum(counts).astype(index)

    write_h5ad(save(result, record, None), output, record, add_matrices)
    return int(matrices.entries.sum()) // 2
