"""Positions and alleles in IDs such as `20:123_T_C`, `chr20:123:A:G` and `chr20_123_A_G_b38`."""

import pyarrow as pa
import pyarrow.compute as pc

_POS = r"(?P<pos>\d{1,12})"
# Without a colon or alleles, only a usual chromosome tells a place from a probe such as AX-1108.
_PLACES = (
    rf"^(?P<chrom>[^:]+):{_POS}(?:$|[:_/ACGT]|-\D)",
    rf"^(?P<chrom>.+?)[-_]{_POS}[-_:][ACGTacgt]+[-_:/][ACGTacgt]+",
    rf"(?i)^(?P<chrom>(?:chr)?(?:\d\d?|[XY]|MT?))[-_]{_POS}(?:$|[-_:]\D)",
)
_ALLELES = r"\w[-:_]\d+[-:_]?(?P<ref>[ACGT]+)[-:_/>](?P<alt>[ACGT]+)(?:[:_;].*)?$"


def places_in(*columns: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The chromosome and position in each row's first ID that holds them, or nulls."""
    chrom = pos = pa.nulls(len(columns[0]), pa.large_string())
    for ids in columns:
        for pattern in _PLACES:
            if chrom.null_count:
                found = pc.extract_regex(pc.if_else(pc.is_null(chrom), ids, None), pattern)
                # Imputation panels write rs123:1000:A:G.
                found = pc.if_else(pc.starts_with(ids, "rs"), None, found)
                chrom = pc.coalesce(chrom, pc.struct_field(found, "chrom"))
                pos = pc.coalesce(pos, pc.struct_field(found, "pos"))
    return chrom, pos.cast(pa.int64())


def with_id_alleles(
    ids: pa.Array, ref: pa.Array, alt: pa.Array, ref_stated: pa.Array
) -> tuple[pa.Array, pa.Array, pa.Array]:
    """`ref alt ref_stated`, from the IDs where the columns lack them or an indel's order."""

    def is_indel(first: pa.Array, second: pa.Array) -> pa.Array:
        return pc.not_equal(pc.binary_length(first), pc.binary_length(second))

    unspelled = pa.array(["", "I", "D", "R"], ref.type)
    lacking = pc.or_(pc.is_in(ref, unspelled), pc.is_in(alt, unspelled))
    wanted = pc.or_(lacking, pc.and_not(is_indel(ref, alt), ref_stated))
    if not wanted.true_count:
        return ref, alt, ref_stated
    found = pc.extract_regex(pc.ascii_upper(pc.if_else(wanted, ids, None)), _ALLELES)
    first, second = (pc.struct_field(found, allele) for allele in ("ref", "alt"))
    is_same = pc.or_(
        pc.and_(pc.equal(first, ref), pc.equal(second, alt)),
        pc.and_(pc.equal(first, alt), pc.equal(second, ref)),
    )
    used = pc.and_kleene(pc.is_valid(found), pc.or_kleene(lacking, is_same))
    # The genome tells a SNP's reference allele, but only the order an insertion from a deletion.
    filled = zip((first, second, is_indel(first, second)), (ref, alt, ref_stated), strict=True)
    return tuple(pc.if_else(used, new, old) for new, old in filled)
