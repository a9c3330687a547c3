"""P-values as GWAS files spell them, down to those too small for a double."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyreg.io.tables import MISSING, Column, Place, convert

_MISSING = pa.array(MISSING, pa.large_string())
_P_VALUE = Column("p-value", "number", blank_ok=True)
_LOGGED = Column("-log10 p", "number", blank_ok=True)


def significance(p: float | np.ndarray) -> np.ndarray:
    """The least `mlog10p` that passes the threshold `p`, allowing for rounding."""
    return -np.log10(p) - 1e-12


def null_if_missing(text: pa.Array) -> pa.Array:
    is_missing = pc.is_in(text, _MISSING)
    return pc.if_else(is_missing, None, text) if is_missing.true_count else text


def parse_p_values(
    text: pa.Array | None, logged: pa.Array | None, lines: pa.Array, source: str
) -> dict[str, pa.Array]:
    """`p`, which is 0 below about 1e-308, and `mlog10p`, which is not bounded."""
    if text is None and logged is None:
        return {}
    place = Place(source, lines.to_numpy())
    text = pa.nulls(len(lines), pa.large_string()) if text is None else null_if_missing(text)
    numbers = convert(text, _P_VALUE, place)
    outside = pc.or_(pc.less(numbers, 0), pc.greater(numbers, 1))
    place.refuse(outside, text, _P_VALUE, "is not between 0 and 1")

    p = numbers.to_numpy(zero_copy_only=False)
    with np.errstate(divide="ignore"):
        mlog10p = 0 - np.log10(p)
    for row in np.flatnonzero(p < np.finfo(float).tiny):
        mantissa, *exponent = re.split("[eE]", text[row].as_py().replace(",", "."))
        if exponent and float(mantissa) > 0:
            mlog10p[row] = -np.log10(float(mantissa)) - int(exponent[0])
    if logged is not None:
        stated = np.abs(parse_logged(logged, place))
        mlog10p = np.where(np.isfinite(mlog10p) | np.isnan(stated), mlog10p, stated)
        p = np.where(np.isnan(p), 10.0**-mlog10p, p)
    return {"p": pa.array(p, from_pandas=True), "mlog10p": pa.array(mlog10p, from_pandas=True)}


def parse_logged(values: pa.Array, place: Place) -> np.ndarray:
    """-log10 p, which tools write as `inf` where p underflowed."""
    is_infinite = pc.is_in(values.cast(pa.large_string()), pa.array(["inf", "Inf", "INF"]))
    finite = convert(pc.if_else(is_infinite, None, values), _LOGGED, place)
    return np.where(is_infinite, np.inf, finite.to_numpy(zero_copy_only=False))
