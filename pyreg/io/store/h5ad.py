"""Writing results as h5ad files, and the forms that AnnData can write."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from pyreg.core.errors import InputError
from pyreg.core.names import natural_order
from pyreg.core.record import PathLike, Record
from pyreg.io.store.atomic import atomic_file, check_destination
from pyreg.io.store.records import is_h5ad
from pyreg.model.cells import Cells


def check_h5ad(path: PathLike, record: Record) -> None:
    check_destination(path, record)
    if not is_h5ad(path):
        raise InputError("the name must end in .h5ad", path)


def cell_scores(matrix: Any, cells: Cells, var: pd.DataFrame) -> Any:
    """An AnnData with the cells' labels and embeddings, in a form that can be written."""
    from anndata import AnnData  # slow to import

    obs = storable_table(cells.obs).set_axis(cells.obs.index.astype(object))
    obsm = {storable_key(key): points for key, points in cells.embeddings.items()}
    return AnnData(matrix, obs=obs, var=var, obsm=obsm)


def storable_key(name: object) -> str:
    """In HDF5 and zarr a slash opens a subgroup, and a lone dot is the group itself."""
    return re.sub(r"[/\\\0]|^\.(?=\.?$)", lambda found: f"%{ord(found[0]):02X}", str(name))


def storable_table(table: pd.DataFrame) -> pd.DataFrame:
    """A copy without its index that every anndata writes. Only categories can hold missing text."""

    def storable(column: pd.Series) -> Any:
        if isinstance(column.dtype, pd.CategoricalDtype):
            values = column.array.remove_unused_categories()
            if pd.api.types.is_string_dtype(values.categories):
                names = values.categories.astype(object)
                return pd.Categorical.from_codes(values.codes, names, values.ordered)
            return values
        if not pd.api.types.is_string_dtype(column.dtype):
            return column.array
        codes, names = pd.factorize(column)
        merged, names = pd.factorize(np.array(list(map(str, names)), object))  # 1 and "1"
        values = pd.Categorical.from_codes(
            np.append(merged, -1)[codes], pd.Index(names, dtype=object)
        )
        return values.reorder_categories(pd.Index(natural_order(names), dtype=object))

    columns = {storable_key(name): storable(column) for name, column in table.items()}
    return pd.DataFrame(columns, pd.RangeIndex(len(table)), copy=True)


class _PatientFile(io.FileIO):
    """Holds a write error back until HDF5 has closed: met earlier, it crashes the interpreter."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        with self._noting():
            while rest:
                rest = rest[super().write(rest) :]
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        with self._noting():
            super().truncate(size)
        return size or 0

    @contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.error = error


def write_h5ad(
    result: Any, output: PathLike, record: Record, add: Callable[[Any], None] | None = None
) -> None:
    """`add` gets the open HDF5 file, to write what is too large to hold."""
    import h5py  # these are slow to import
    from anndata.io import write_elem

    result.strings_to_categoricals()
    with atomic_file(output, record) as path, _PatientFile(path, "w+") as file:
        try:
            with h5py.File(file, "w") as root:
                root.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
                if result.X is not None:
                    write_elem(root, "X", result.X)
                for name in ("obs", "var"):
                    write_elem(root, name, getattr(result, name))
                for name in ("obsm", "varp", "uns"):
                    write_elem(root, name, dict(getattr(result, name)))
                if add is not None:
                    add(root)
        finally:
            if file.error:
                raise file.error
