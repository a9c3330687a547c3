"""Telling which columns of a variant file hold what."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from pyreg.core.errors import InputError, first_names, require
from pyreg.core.log import log
from pyreg.core.record import source_name
from pyreg.io.reference import regions
from pyreg.io.tables import TableSource, column_names, name_key
from pyreg.io.tables.layout import MISSING, NUMBER, Column, locate, optional

CHROM = Column("chrom", aliases=("hm_chrom", "chr_id", *regions.CHROM.aliases), blank_ok=True)
_POS_NAMES = ("hm_pos", "base_pair_location", "chr_pos", "bp", "position", "genpos")
POS = Column("pos", "integer", _POS_NAMES, blank_ok=True)
P = optional("p", "p_value", "pval", "p_bolt_lmm", "p_wald")
MLOG10P = optional("mlog10p", "neg_log_10_p_value", "pvalue_mlog", "neg_log10_p", "log10_p", "lp")
VALUE = replace(optional("value", "pp", "posterior", "score"), kind="number")
PIP = replace(optional("pip", "posterior_prob", "posterior_probability"), kind="number")
_DETAILS = [
    optional("rsid", "hm_rsid", "rsids", "snps", "snp", "name"),
    optional("id", "hm_variant_id", "variant_id", "markername", "markerid", "snpid", "variant"),
    optional("ref"),
    optional("alt"),
    optional("other", "hm_other_allele", "other_allele", "a2", "nea", "allele0", "allele2"),
    optional("tested", "hm_effect_allele", "effect_allele", "a1", "ea", "allele1"),
    optional("trait", "disease_trait", "phenotype", "mapped_trait"),
    optional("test"),
    optional("hm_code"),
    optional("ref_allele"),
    optional("risk", "strongest_snp_risk_allele"),
    optional("beta", "hm_beta", "effect_size", "effect", "b"),
    optional("se", "standard_error", "stderr", "sebeta"),
    optional("locus", "region", "locus_id"),
    optional("credible_set", "credible_set_id", "cs_id", "cs"),
    MLOG10P,
    PIP,
    VALUE,
]
# The Catalog's files keep the submitter's other columns, which may be of another genome build.
_CATALOG_NAMES = {
    "chrom": ("hm_chrom", "chr_id", "chromosome"),
    "pos": ("hm_pos", "base_pair_location", "chr_pos"),
    "p": ("p_value",),
    "rsid": ("hm_rsid", "rsid", "snps"),
    "id": ("hm_variant_id", "variant_id"),
    "other": ("hm_other_allele", "other_allele"),
    "tested": ("hm_effect_allele", "effect_allele"),
    "beta": ("hm_beta",),
}
# In METAL, BOLT-LMM and REGENIE it is Allele1 that is tested.
_SAIGE_NAMES = {"other": ("allele1",), "tested": ("allele2",)}
_BIM_FIELDS = ("chrom", "rsid", "centimorgans", "pos", "tested", "other")
_ALLELE = re.compile(r"[ACGTNacgtn,]+|[IDR]|<.+>")


@dataclass(frozen=True)
class VariantLayout:
    columns: list[Column]
    positional: tuple[str, ...] = ()
    p_column: str = "p"
    samples: tuple[str, ...] = ()  # of a VCF; in GWAS-VCF each is a trait
    contig_25: str = "X"  # PLINK's pseudo-autosomal region, but GWAS-SSF's mitochondrion


def find_variant_layout(
    source: TableSource, p_column: str | int | None, pip_column: str | int | None = None
) -> VariantLayout:
    """`p_column` and `pip_column` name (or number, from 1) columns that the file leaves unclear."""
    layout = _layout(source, p_column, pip_column is not None)
    if pip_column is None:
        return layout
    if fields := list(layout.positional):
        number = _number(source, fields, pip_column, "pip_column")
        if fields[number - 1] in ("chrom", "pos", "start", "end"):
            raise InputError(f"column {number} holds coordinates", source_name(source))
        fields[number - 1] = "pip"
        return replace(layout, positional=tuple(fields))
    names = column_names(source, [c for c in layout.columns if c.required])
    header = _header(source, names, pip_column, "pip_column")
    rest = [c for c in layout.columns if c is not PIP and (c.required or not locate([c], [header]))]
    return replace(layout, columns=[*rest, replace(PIP, aliases=(header, "pip"), required=True)])


def _layout(source: TableSource, p_column: str | int | None, has_pip: bool) -> VariantLayout:
    if source_name(source).lower().removesuffix(".gz").endswith(".bim"):
        require(p_column is None, "a .bim file has no p-values")
        return VariantLayout([CHROM, POS, *_DETAILS], positional=_BIM_FIELDS)
    names = column_names(source, [CHROM, POS])
    if len(locate([CHROM, POS], names)) == 2:
        return _table_layout(source, names, p_column)
    place = [replace(c, blank_ok=True) for c in regions.PLACE_COLUMNS]
    names = column_names(source, place)
    if len(locate(place, names)) == 3:
        p, details = _details(source, names, p_column)
        return VariantLayout([*place, p, *details], p_column=p.name)
    if len(names) >= 3 and all(NUMBER.fullmatch(f) or f in MISSING for f in names[1:3]):
        return _bed_layout(source, place, names, p_column, has_pip)
    raise InputError(
        "variants need a chromosome and a position (such as CHR and BP), or BED's three columns; "
        f"found {', '.join(first_names(names, 12))}",
        source_name(source),
    )


def is_association_catalog(source: TableSource) -> bool:
    return "chrpos" in map(name_key, column_names(source, [CHROM, POS]))


def _table_layout(
    source: TableSource, names: list[str], p_column: str | int | None
) -> VariantLayout:
    keys = [name_key(name) for name in names]
    if keys[:8] == ["chrom", "pos", "id", "ref", "alt", "qual", "filter", "info"]:
        if p_column is not None:
            raise InputError("a VCF's p-values are read from its LP field", source_name(source))
        columns = [CHROM, POS, Column("id"), Column("ref"), Column("alt"), optional("FORMAT")]
        return VariantLayout(columns, samples=tuple(names[9:]))
    if {"chrpos", "hmcode"} & set(keys):
        log.info("%s is from the GWAS Catalog, whose positions are on GRCh38", source_name(source))
    # The GWAS Catalog lists the positions of a haplotype's variants in one cell.
    position = replace(POS, kind="text") if "chrpos" in keys else POS
    p, details = _details(source, names, p_column)
    columns = [CHROM, position, p, *details]
    if {"hmpos", "basepairlocation", "chrpos"} & set(keys):
        columns = [c if c is p and p is not P else _preferring(c, _CATALOG_NAMES) for c in columns]
    elif "allele2" in keys and {"markerid", "afallele2", "acallele2"} & set(keys):
        columns = [_preferring(column, _SAIGE_NAMES) for column in columns]
    if {"hmcode", "hmpos"} & set(keys):
        columns = [c for c in columns if c.name not in ("ref", "alt", "ref_allele")]
    contig_25 = "MT" if "basepairlocation" in keys else "X"
    return VariantLayout(columns, p_column=p.name, contig_25=contig_25)


def _preferring(column: Column, names: Mapping[str, tuple[str, ...]]) -> Column:
    if column.name not in names:
        return column
    return replace(column, aliases=(*names[column.name], column.name, *column.aliases))


def _details(
    source: TableSource, names: list[str], p_column: str | int | None
) -> tuple[Column, list[Column]]:
    if p_column is None:
        return P, _DETAILS
    header = _header(source, names, p_column, "p_column")
    unclaimed = [c for c in _DETAILS if c is not MLOG10P and not locate([c], [header])]
    return Column(header, blank_ok=True), unclaimed


def _header(source: TableSource, names: list[str], column: str | int, option: str) -> str:
    is_number = str(column).isdigit()
    header = names[_number(source, names, column, option) - 1] if is_number else str(column)
    if not locate([Column(header)], names):
        present = ", ".join(first_names(names, 12))
        raise InputError(f"no column {header!r}; the columns are {present}", source_name(source))
    return header


def _number(source: TableSource, names: list[str], column: str | int, option: str) -> int:
    if not str(column).isdigit() or not 1 <= int(column) <= len(names):
        cause = f"`{option}={column}` is not a column's number, from 1 to {len(names)}"
        raise InputError(cause, source_name(source))
    return int(column)


def _bed_layout(
    source: TableSource,
    place: list[Column],
    row: list[str],
    p_column: str | int | None,
    has_pip: bool,
) -> VariantLayout:
    """Without a header, the fifth field is a p-value only where two alleles follow it.

    Alone it is as often a posterior probability or a BED score.
    """
    fields = ["chrom", "start", "end", "rsid", *(f"column{i + 1}" for i in range(4, len(row)))]
    has_number = len(row) > 4 and (NUMBER.fullmatch(row[4]) or row[4] in MISSING)
    first_allele = 5 if has_number else 4
    alleles = row[first_allele : first_allele + 2]
    has_alleles = len(alleles) == 2 and all(map(_ALLELE.fullmatch, alleles))
    if has_alleles:
        fields[first_allele : first_allele + 2] = ["other", "tested"]
    if has_number:
        fields[4] = "value"
    if p_column is not None:
        number = _number(source, row, p_column, "p_column")
        if number <= 3:
            raise InputError("the first three columns are coordinates", source_name(source))
        fields[number - 1] = "p"
    elif has_alleles and has_number and not has_pip and _could_be_p(row[4]):
        log.info("Reading column 5 of %s as p-values", source_name(source))
        fields[4] = "p"
    return VariantLayout([*place, P, *_DETAILS], positional=tuple(fields))


def _could_be_p(field: str) -> bool:
    return field in MISSING or bool(re.fullmatch(r"0?[.,]\d+|[01]|1[.,]0*|[\d.,]+[eE]-\d+", field))
