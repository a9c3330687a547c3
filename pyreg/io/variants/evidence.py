"""What fine-mapping and association say of a variant, besides its p-value."""

import pyarrow as pa
import pyarrow.compute as pc

from pyreg.io.tables import LINE, Column, Place, convert
from pyreg.io.variants.layouts import PIP
from pyreg.io.variants.p_values import null_if_missing

EVIDENCE = ("pip", "credible_set", "beta", "se", "effect_allele")


def parse_evidence(fields: dict[str, pa.Array], alt: pa.Array, source: str) -> dict[str, pa.Array]:
    """Those of `EVIDENCE` that the file has. Unless it says otherwise, `beta` is that of `alt`."""
    place, columns = Place(source, fields[LINE].to_numpy()), {}
    if "pip" in fields:
        pip = columns["pip"] = fields["pip"]
        # Sums over single effects may round to a little more than 1.
        outside = pc.or_(pc.less(pip, 0), pc.greater(pip, 1 + 1e-6))
        place.refuse(outside, pip, PIP, "is not between 0 and 1")
        if parts := [null_if_missing(fields[c]) for c in ("locus", "credible_set") if c in fields]:
            columns["credible_set"] = _set_names(parts)
    columns |= {c: _estimates(fields[c], c, place) for c in ("beta", "se") if c in fields}
    if "tested" in fields:
        columns["effect_allele"] = pc.fill_null(
            pc.ascii_upper(null_if_missing(fields["tested"])), ""
        )
    elif "beta" in fields:
        columns["effect_allele"] = pc.if_else(pc.match_substring(alt, ","), "", alt)
    return columns


def _set_names(parts: list[pa.Array]) -> pa.Array:
    """SuSiE numbers the sets within each locus, and writes -1 for a variant in none."""
    names = pc.binary_join_element_wise(*parts, pa.scalar("/", pa.large_string()))
    return pc.fill_null(pc.if_else(pc.equal(parts[-1], "-1"), None, names), "")


def _estimates(text: pa.Array, name: str, place: Place) -> pa.Array:
    """Missing where a word stands: tools spell a failed fit in many ways."""
    try:
        numbers = null_if_missing(text).cast(pa.float64())
    except pa.ArrowInvalid:
        is_word = pc.match_substring_regex(text, "(?i)[a-df-z]|^[^0-9]*$")
        column = Column(name, "number", blank_ok=True)
        numbers = convert(pc.if_else(is_word, None, text), column, place)
    return pc.if_else(pc.is_finite(numbers), numbers, None)
