"""What is regressed out of each peak: depth, and the user's batch columns."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from pyreg.core.errors import LimitError, require
from pyreg.core.log import log
from pyreg.core.record import Record
from pyreg.io.cells.obs import cell_numbers
from pyreg.io.tables import NUMBER

MAX_COVARIATE_LEVELS = 500
_FEW_VALUES = 20
_LEAST_CELLS_PER_LABEL = 30
_MOST_CELLS_PER_MEASURED_VALUE = 5
# Of a column of length 1. Less than this is rounding.
_LEAST_NEW_LENGTH = 1e-6


def as_covariate(labels: pd.Series, name: str, record: Record) -> np.ndarray:
    """Numbers if the column measures something, else text; says which."""
    if _is_measurement(labels, name):
        values, reading = cell_numbers(labels, f"the covariate {name}"), "a measurement"
    else:
        count = labels.nunique()
        values, reading = labels.to_numpy(), f"{count:,} label{'s' * (count != 1)}"
    log.info("The covariate %s is read as %s", name, reading)
    record.checks.setdefault("covariates", {})[name] = reading
    return values


def _is_measurement(labels: pd.Series, name: str) -> bool:
    """Judged by the values that look like numbers, so that a stray word cannot change the answer.

    Batches are often numbered, and subclusters named 3.1 or 3,1. Labels that many cells share are
    safe in any case: they remove all that a measurement would.
    """
    cells = labels.value_counts()
    text = cells.index.astype(object).str.strip().str.rstrip("% ")
    # With two points it is a date.
    numeric = np.array([bool(NUMBER.fullmatch(t)) and t.count(".") < 2 for t in text], bool)
    values = int(numeric.sum())
    if 2 * values <= len(cells):
        return False
    cells_per_value = cells[numeric].mean()
    shared = cells_per_value >= _LEAST_CELLS_PER_LABEL
    fractions = text[numeric].str.contains(r"[.,]\d*[1-9]|[eE]-").sum()
    if values > MAX_COVARIATE_LEVELS or fractions > (_FEW_VALUES if shared else 0):
        return True
    if shared or values <= _FEW_VALUES:
        return False
    require(
        cells_per_value < _MOST_CELLS_PER_MEASURED_VALUE,
        f"the covariate {name} has {values:,} different whole numbers in {cells.sum():,} cells, "
        "and could be labels or a measurement. For labels, put a letter before each number; "
        "for a measurement, add 0.5 to each",
    )
    return True


class LabelBasis(NamedTuple):
    """Orthonormal columns for a covariate's labels, alone and times depth. A cell is in two."""

    columns: np.ndarray  # cells x 2
    values: np.ndarray  # cells x 2
    width: int

    @classmethod
    def of(cls, codes: np.ndarray, depth: np.ndarray) -> Self:
        sizes = np.bincount(codes)
        centred = depth - (np.bincount(codes, depth) / sizes)[codes]
        lengths = np.sqrt(np.bincount(codes, centred**2))
        varies = lengths > _LEAST_NEW_LENGTH * np.sqrt(np.bincount(codes, depth**2))
        # Where a label's cells have one depth, their second entry adds 0 to its only column.
        last = np.cumsum(1 + varies) - 1
        columns = np.column_stack([last - varies, last]).astype(np.int32)[codes]
        values = [sizes[codes] ** -0.5, centred / np.where(varies, lengths, np.inf)[codes]]
        return cls(columns, np.column_stack(values), int(last[-1]) + 1)

    def matrix(self) -> sparse.csr_array:
        starts = np.arange(0, self.columns.size + 1, 2, dtype=np.int32)
        entries = self.values.flatten(), self.columns.flatten(), starts
        return sparse.csr_array(entries, (len(self.columns), self.width))


def model_basis(depth: np.ndarray, covariates: pd.DataFrame) -> np.ndarray:
    """Both parts of `split_basis` as one dense matrix."""
    basis, labels = split_basis(depth, covariates)
    return basis if labels is None else np.hstack([basis, labels.matrix().toarray()])


def split_basis(
    depth: np.ndarray, covariates: pd.DataFrame
) -> tuple[np.ndarray, LabelBasis | None]:
    """Orthonormal columns for depth and its curve, and each covariate alone and times depth.

    A batch multiplies a peak's rate, so its effect on a cell grows with the cell's depth. The
    covariate with the most labels comes apart, and is sparse.
    """
    log_depth = np.log(depth) - np.log(depth).mean()
    terms, labelled = [], []
    for name, values in covariates.items():
        if pd.api.types.is_float_dtype(values):
            terms.append((values - values.mean()).to_numpy()[:, None])
            continue
        codes, levels = pd.factorize(values, sort=True)
        if len(levels) > MAX_COVARIATE_LEVELS:
            raise LimitError(
                f"the covariate {name} has {len(levels):,} different labels in one group, "
                f"and the limit is {MAX_COVARIATE_LEVELS}"
            )
        if len(levels) > 1:
            labelled.append(codes)
    labelled.sort(key=np.max)
    labels = LabelBasis.of(labelled.pop(), depth) if labelled else None
    terms += [np.eye(codes.max() + 1)[codes] for codes in labelled]
    columns = [np.ones_like(log_depth), log_depth, log_depth**2, depth]
    columns += [each for own in terms for each in (own, own * depth[:, None])]
    return extend_basis(np.empty((len(depth), 0)), np.column_stack(columns), labels), labels


def extend_basis(
    basis: np.ndarray, columns: np.ndarray, labels: LabelBasis | None = None
) -> np.ndarray:
    """`basis`, followed by orthonormal columns for whatever `columns` add to it and to `labels`."""
    columns = columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-12)
    vectors, lengths, _ = np.linalg.svd(without(basis, columns, labels), full_matrices=False)
    return np.ascontiguousarray(np.hstack([basis, vectors[:, lengths > _LEAST_NEW_LENGTH]]))


def without(basis: np.ndarray, columns: np.ndarray, labels: LabelBasis | None) -> np.ndarray:
    """The residuals of `columns` on both parts of an orthonormal basis."""
    residuals = columns - basis @ (basis.T @ columns)
    if labels is not None:
        by_label = labels.matrix()
        residuals -= by_label @ (by_label.T @ columns)
    return residuals
