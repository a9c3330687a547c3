"""What fine-mapping and association say of a variant, besides its p-value."""

import pyarrow as pa
import pyarrow.compute as pc

from pyreg.io.tables import Column, Place
from pyreg.io.variants.p_values import estimates, null_if_missing

EVIDENCE = ("pip", "credible_set", "beta", "se", "effect_allele")


def parse_evidence(fields: dict[str, pa.Array], alt: pa.Array, place: Place) -> dict[str, pa.Array]:
    """Those of `EVIDENCE` that the file has. Unless it says otherwise, `beta` is that of `alt`."""
    columns = {}
    if "pip" in fields:
        pip = columns["pip"] = fields["pip"]
        # Sums over single effects may round to a little more than 1.
        outside = pc.or_(pc.less(pip, 0), pc.greater(pip, 1 + 1e-6))
        place.refuse(outside, pip, Column("pip"), "is not between 0 and 1")
        if parts := [null_if_missing(fields[c]) for c in ("locus", "credible_set") if c in fields]:
            columns["credible_set"] = _set_names(parts)
    columns |= {c: estimates(fields[c], c, place) for c in ("beta", "se") if c in fields}
    if "odds_ratio" in fields:
        ratio = estimates(fields["odds_ratio"], "odds ratio", place)
        logged = pc.ln(pc.if_else(pc.greater(ratio, 0), ratio, None))
        columns["beta"] = pc.coalesce(columns.get("beta", logged), logged)
    if "effect_allele" in fields:
        tested = pc.ascii_upper(null_if_missing(fields["effect_allele"]))
        columns["effect_allele"] = pc.fill_null(tested, "")
    elif "beta" in columns:
        is_unknown = pc.or_(pc.match_substring(alt, ","), "second_allele" in fields)
        columns["effect_allele"] = pc.if_else(is_unknown, "", alt)
    return columns


def _set_names(parts: list[pa.Array]) -> pa.Array:
    """SuSiE numbers the sets within each locus, and writes -1 for a variant in none."""
    names = pc.binary_join_element_wise(*parts, pa.scalar("/", pa.large_string()))
    return pc.fill_null(pc.if_else(pc.equal(parts[-1], "-1"), None, names), "")
