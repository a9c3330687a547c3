"""P-values as GWAS files spell them, down to those too small for a double."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyreg.io.tables import MISSING, Column, Place, convert
from pyreg.io.variants.layouts import VariantLayout

_MISSING = pa.array(MISSING, pa.large_string())
_INFINITE = pa.array(
    [sign + word for sign in ("", "-") for word in ("inf", "Inf", "INF", "Infinity")]
)
_P_VALUE = Column("p-value", "number", blank_ok=True)
_LOGGED = Column("-log10 p", "number", blank_ok=True)


def significance(p: float | np.ndarray) -> np.ndarray:
    """The least `mlog10p` that passes the threshold `p`, allowing for rounding."""
    return -np.log10(p) - 1e-12


def null_if_missing(text: pa.Array) -> pa.Array:
    is_missing = pc.is_in(text, _MISSING)
    return pc.if_else(is_missing, None, text) if is_missing.true_count else text


def estimates(text: pa.Array, name: str, place: Place) -> pa.Array:
    """Missing where a word stands: tools spell a failed fit in many ways."""
    try:
        numbers = null_if_missing(text).cast(pa.float64())
    except pa.ArrowInvalid:
        is_word = pc.match_substring_regex(text, "(?i)[a-df-z]|^[^0-9]*$")
        column = Column(name, "number", blank_ok=True)
        numbers = convert(pc.if_else(is_word, None, text), column, place)
    return pc.if_else(pc.is_finite(numbers), numbers, None)


def parse_p_values(
    fields: dict[str, pa.Array], layout: VariantLayout, place: Place
) -> dict[str, pa.Array]:
    """`p`, which is 0 below about 1e-308, and `mlog10p`, which is not bounded."""
    stated = _stated_logarithms(fields, place)
    if "p" not in fields and stated is None:
        return {}
    text = null_if_missing(fields.get("p", pa.nulls(len(place.lines), pa.large_string())))
    numbers = convert(text, _P_VALUE, place)
    if "p" in fields:
        header = layout.roles["p"]
        column = header if layout.has_header else layout.headers.index(header) + 1
        cause = (
            "is not between 0 and 1. For logarithms to base 10 say `variant_columns` "
            f"mlog10p={column}, and for natural ones lnp={column}, in place of any `p_column`"
        )
        place.refuse(pc.or_(pc.less(numbers, 0), pc.greater(numbers, 1)), text, _P_VALUE, cause)

    p = numbers.to_numpy(zero_copy_only=False)
    with np.errstate(divide="ignore"):
        mlog10p = 0 - np.log10(p)
    for row in np.flatnonzero(p < np.finfo(float).tiny):
        mantissa, *exponent = re.split("[eE]", text[row].as_py().replace(",", "."))
        if exponent and float(mantissa) > 0:
            mlog10p[row] = -np.log10(float(mantissa)) - int(exponent[0])
    if stated is not None:
        mlog10p = np.where(np.isfinite(mlog10p) | np.isnan(stated), mlog10p, stated)
        p = np.where(np.isnan(p), 10.0**-mlog10p, p)
    return {"p": pa.array(p, from_pandas=True), "mlog10p": pa.array(mlog10p, from_pandas=True)}


def _stated_logarithms(fields: dict[str, pa.Array], place: Place) -> np.ndarray | None:
    """-log10 p, from a logarithm of either sign or from a z-score."""
    if "mlog10p" in fields:
        return np.abs(parse_logged(fields["mlog10p"], place))
    if "lnp" in fields:
        return np.abs(parse_logged(fields["lnp"], place)) / np.log(10)
    if "z" not in fields:
        return None
    from scipy.special import log_ndtr

    z = estimates(fields["z"], "z", place).to_numpy(zero_copy_only=False)
    return np.abs(log_ndtr(-np.abs(z)) + np.log(2)) / np.log(10)


def parse_logged(values: pa.Array, place: Place) -> np.ndarray:
    """-log10 p, which tools write as `inf` where p underflowed."""
    is_infinite = pc.is_in(values.cast(pa.large_string()), _INFINITE)
    finite = convert(pc.if_else(is_infinite, None, values), _LOGGED, place)
    return np.where(is_infinite, np.inf, finite.to_numpy(zero_copy_only=False))
