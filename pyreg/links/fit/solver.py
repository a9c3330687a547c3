"""The group graphical lasso: sparse precision matrices of several groups, fitted together."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyreg._native import glasso
from pyreg.core.errors import ConvergenceError, InputError, LimitError

MAX_VARIABLES = 5_000
_MOST_SWEEPS = 2**31 - 1  # a C int


@dataclass(frozen=True, eq=False)
class GraphicalLassoFit:
    """The result of `joint_graphical_lasso`.

    Attributes:
        precisions: (K, p, p), symmetric and positive definite, with exact zeros.
        sweeps: passes over the columns, in the connected component that needed most.
        residual: the largest violation of the optimality conditions, as a correlation.
    """

    precisions: NDArray[np.float64]
    sweeps: int
    residual: float

    def __repr__(self) -> str:
        shape = " x ".join(map(str, self.precisions.shape))
        return f"<precisions of {shape} after {self.sweeps} sweeps, residual {self.residual:.2g}>"


def joint_graphical_lasso(
    covariances: ArrayLike,
    l1: ArrayLike,
    l2: float,
    weights: ArrayLike | None = None,
    *,
    tolerance: float = 1e-6,
    max_sweeps: int = 10_000,
    start: GraphicalLassoFit | None = None,
) -> GraphicalLassoFit:
    """Fit one sparse precision matrix Θ_k per group, drawing the groups towards shared zeros.

    Minimises Σ_k w_k [tr(S_k Θ_k) − log det Θ_k] + Σ_{i≠j} [l1_ij Σ_k |Θ_kij| + l2 √(Σ_k Θ_kij²)].
    Runs on one thread and releases the GIL.

    Args:
        covariances: the S_k, of shape (K, p, p): symmetric, positive semi-definite, and with a
            positive diagonal. p is at most 5,000.
        l1: the penalty on single entries; a number or a symmetric (p, p) matrix. The diagonal is
            never penalised.
        l2: the penalty on a pair across all groups. At 0 each group is fitted alone.
        weights: K positive numbers, used as given. By default all are 1.
        tolerance: the largest violation of an optimality (KKT) condition to accept, each divided
            by w_k √(S_kii S_kjj), so that units do not matter.
        max_sweeps: passes over the columns after which to give up.
        start: a fit of the same shape to start from, such as one with nearby penalties. It
            changes the result by no more than the tolerance allows.

    Raises:
        InputError: an argument has the wrong shape or values.
        ConvergenceError: the tolerance was not reached. No doubtful result is ever returned.
    """
    matrices = _real_array("covariances", covariances)
    shape = matrices.shape
    if len(shape) != 3 or shape[1] != shape[2] or 0 in shape:
        raise InputError(f"covariances must have the shape (groups, p, p), not {shape}")
    groups, size, _ = shape
    if size > MAX_VARIABLES:
        raise LimitError(f"{size:,} variables is more than the solver's {MAX_VARIABLES:,}")

    penalties = _real_array("l1", l1, (), (size, size))
    if penalties.ndim == 0:
        penalties = np.full((size, size), penalties)
    joint_penalty = float(_real_array("l2", l2, ()))
    weights = np.ones(groups) if weights is None else _real_array("weights", weights, (groups,))
    if not 0 < tolerance < 1:
        raise InputError(f"tolerance must lie between 0 and 1, not {tolerance}")
    if not 1 <= max_sweeps <= _MOST_SWEEPS:
        raise InputError(f"max_sweeps must be from 1 to {_MOST_SWEEPS:,}, not {max_sweeps}")
    if start is not None and not isinstance(start, GraphicalLassoFit):
        raise InputError("start must be an earlier result of joint_graphical_lasso")
    earlier = None if start is None else _real_array("start.precisions", start.precisions, shape)

    try:
        precisions, sweeps, residual = glasso.solve(
            matrices, penalties, joint_penalty, weights, tolerance, int(max_sweeps), earlier
        )
    except ValueError as error:
        raise InputError(str(error)) from None
    if not residual <= tolerance:
        raise ConvergenceError(
            f"the graphical lasso stopped after {sweeps:,} sweeps with a residual of "
            f"{residual:.2g}, above the tolerance of {tolerance:g}. This happens when covariances "
            "are singular or indefinite and the penalties too small to make up for it: raise the "
            "penalties, or add a small number to the diagonal"
        )
    return GraphicalLassoFit(precisions, sweeps, residual)


def _real_array(name: str, values: ArrayLike, *shapes: tuple[int, ...]) -> NDArray[np.float64]:
    """`values` as an array of real numbers with one of the shapes, if any are given."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} is not a rectangular array: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}")
    if shapes and array.shape not in shapes:
        wanted = " or ".join(f"of shape {shape}" if shape else "a number" for shape in shapes)
        raise InputError(f"{name} must be {wanted}, not of shape {array.shape}")
    # A misaligned view would be undefined behaviour in C++; other conversions happen there.
    return array if array.flags.aligned else array.copy()
