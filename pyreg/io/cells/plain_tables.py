"""The usual `obs` and `var` of an h5ad, read without anndata.

Importing anndata also imports Dask, xarray and zarr, which takes longer than a small run.
"""

from typing import Any

import h5py
import pandas as pd

from pyreg.io.cells.matrix import attribute


def plain_table(group: Any) -> pd.DataFrame | None:
    """None unless it is a table of numbers, categories and text with nothing missing."""
    if not isinstance(group, h5py.Group) or _encoding(group) != ("dataframe", "0.2.0"):
        return None
    key = attribute(group, "_index")
    columns = {name: _column(group[name]) for name in group.attrs["column-order"]}
    index = _column(group[key])
    if index is None or any(values is None for values in columns.values()):
        return None
    return pd.DataFrame(columns, pd.Index(index, name=None if key == "_index" else key))


def _column(node: Any) -> Any:
    match _encoding(node):
        case ("array", "0.2.0") if node.ndim == 1 and node.dtype.kind in "biuf":
            return node[()]
        case ("string-array", "0.2.0") if node.ndim == 1:
            return node.asstr()[()]
        case ("nullable-string-array", "0.1.0") if not node["mask"][()].any():
            return _column(node["values"])
        case ("categorical", "0.2.0") if (labels := _column(node["categories"])) is not None:
            return pd.Categorical.from_codes(node["codes"][()], labels, bool(node.attrs["ordered"]))
    return None


def _encoding(node: Any) -> tuple[Any, Any]:
    return attribute(node, "encoding-type"), attribute(node, "encoding-version")
