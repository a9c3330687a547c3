"""What a matrix's or a table's values mean. The one policy for values that are not counts.

A logarithm is undone where the user states it or the file records it, and its base is never
guessed. Otherwise single cells must be counts, and a bulk table counts, TPM or FPKM.
"""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from pyreg.core.errors import InputError
from pyreg.core.log import log
from pyreg.core.parallel import batches
from pyreg.core.record import Record
from pyreg.io.cells.matrix import RowsOnDisk, StoredMatrix, telling_values
from pyreg.model.cells import or_layer

# Each logarithm is of 1 + x.
SCALES = {"linear": None, "log": math.e, "log2": 2.0, "log10": 10.0}
_HOW_TO_STATE = "`expression_scale` log, log2 or log10 (each of 1 + x), or linear if they are not"
# log2 of 33 million reads of one gene.
_LARGEST_LOGARITHM = 25
# Smoothing leaves values a little below 0; z-scores go much further.
_LEAST_SMOOTHED = -0.5
# Among fewer expressed genes, linear values too are often all small.
_GENES_TO_TELL = 10
_VALUES_PER_CHECK = 1 << 20


def are_counts(values: np.ndarray) -> bool:
    parts = (values[span] for span in batches(len(values), _VALUES_PER_CHECK))
    return values.dtype.kind in "bu" or all(((p >= 0) & (p == np.floor(p))).all() for p in parts)


def prefer_counts(stored: StoredMatrix, kind: str, source: str, record: Record) -> StoredMatrix:
    """The layer `counts` or `.raw`, for an X that is not counts, nor RNA whose log is on record."""

    def is_usable(each: StoredMatrix) -> bool:
        values = each.first_values(source)
        is_recorded = kind == "genes" and each.log_base is not None and _may_be_logarithms(values)
        return each.values is not None and (are_counts(values) or is_recorded)

    if not stored.stand_ins or is_usable(stored):
        return stored
    for layer, open_layer in stored.stand_ins.items():
        other = open_layer()
        # Further peaks in `.raw` are those that the user chose to drop.
        is_fit = kind == "genes" or other.var.index.equals(stored.var.index)
        if layer == "counts" or (is_fit and is_usable(other)):
            log.warning(
                "X of the %s in %s is not counts, so the layer %r is used.", kind, source, layer
            )
            record.checks[f"layer_of_{kind}"] = layer
            return replace(other, obs=stored.obs, embeddings=stored.embeddings)
    return stored


def linear_cells(
    matrix: csr_array, scale: str | None, stored: StoredMatrix, source: str, record: Record
) -> csr_array:
    """RNA that can be summed over cells."""
    values, recorded_base = telling_values(matrix), stored.log_base
    remedy = "give its counts" + or_layer(stored.layers, "rna_layer")
    if values.min(initial=0) < _LEAST_SMOOTHED:
        raise InputError(f"the RNA is centred or scaled; {remedy}", source)
    if scale is not None:
        base = SCALES[scale]
    elif are_counts(values):
        # Scanpy's record stays when X is set back to the counts, or when only a layer is logged.
        base = None
    elif recorded_base is not None and _may_be_logarithms(values):
        base = recorded_base
        log.info("The RNA is read as log(1 + x) to the base %.4g, as uns['log1p'] says.", base)
    else:
        raise InputError(
            "the RNA is not counts, and the file does not record how these values were made; "
            f"{remedy}, or state if they are logarithms: {_HOW_TO_STATE}",
            source,
        )
    if base is None:
        return matrix
    record.checks["rna_log_base"] = base
    if isinstance(matrix, RowsOnDisk):
        matrix.convert(lambda logarithms: _unlogged(logarithms, base, source))
        return matrix
    return csr_array((_unlogged(values, base, source), matrix.indices, matrix.indptr), matrix.shape)


def linear_column(column: pd.Series, scale: str | None, source: str) -> pd.Series:
    """A bulk sample's values, none of them missing or negative, on a linear scale."""
    values = column.to_numpy()
    if scale is not None:
        base = SCALES[scale]
        return column if base is None else pd.Series(_unlogged(values, base, source), column.index)
    is_telling = np.count_nonzero(values) >= _GENES_TO_TELL
    if is_telling and _may_be_logarithms(values) and not are_counts(values):
        raise InputError(
            f"the values of {column.name!r} look like logarithms: they are fractional, and the "
            f"largest is {values.max():.3g}. Give counts, TPM or FPKM, or state the scale: "
            f"{_HOW_TO_STATE}. A sample sheet takes the same in a column 'scale'",
            source,
        )
    return column


def _may_be_logarithms(values: np.ndarray) -> bool:
    return values.min(initial=0) >= _LEAST_SMOOTHED and values.max(initial=0) <= _LARGEST_LOGARITHM


def _unlogged(values: np.ndarray, base: float, source: str) -> np.ndarray:
    if not _may_be_logarithms(values):
        cause = f"the scale is stated as a logarithm, but {values.max():g} is too large to be one"
        raise InputError(cause, source)
    exponents = values.astype(np.promote_types(values.dtype, np.float32))
    exponents *= math.log(base)
    return np.expm1(exponents, out=exponents)
