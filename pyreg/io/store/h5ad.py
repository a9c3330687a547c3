"""Writing results as h5ad files."""

import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pandas as pd

from pyreg.core.errors import InputError
from pyreg.core.record import PathLike, Record
from pyreg.io.store.atomic import atomic_file, check_destination
from pyreg.io.store.records import is_h5ad
from pyreg.model.cells import Cells


def is_annotated(source: object) -> bool:
    """Whether it is an AnnData or a MuData, without importing either."""
    return hasattr(source, "uns") and not isinstance(source, pd.DataFrame)  # it may be a column


def check_h5ad(path: PathLike, record: Record) -> None:
    check_destination(path, record)
    if not is_h5ad(path):
        raise InputError("the name must end in .h5ad", path)


def cell_scores(matrix: Any, cells: Cells, var: pd.DataFrame) -> Any:
    """An AnnData with the cells' labels and embeddings, in a form that can be written."""
    from anndata import AnnData  # slow to import

    # An h5ad holds no missing text outside categories, and no slash in a key.
    text = cells.obs.select_dtypes(["object", "string"]).map(str, na_action="ignore")
    labels = {name: pd.Categorical(text[name].astype(object)) for name in text}
    columns = {name: labels.get(name, cells.obs[name].array) for name in cells.obs}
    obs = pd.DataFrame(_plain_keys(columns), cells.obs.index.astype(object))
    return AnnData(matrix, obs=obs, var=var, obsm=_plain_keys(cells.embeddings))


def _plain_keys(entries: Mapping) -> dict:
    return {str(key).replace("/", "%2F"): value for key, value in entries.items()}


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
