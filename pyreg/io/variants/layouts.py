"""Telling which columns of a variant file hold what."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from pyreg.core.errors import InputError, first_names, require
from pyreg.core.log import log
from pyreg.core.record import source_name
from pyreg.io.tables import MISSING, NUMBER, Column, TableSource, column_names, locate, name_key
from pyreg.io.variants import columns
from pyreg.io.variants.columns import Roles
from pyreg.io.variants.ids import places_in

# For a role, the names or numbers that the user gave; the first that the file has counts.
Named = Mapping[str, Sequence[str]]

_NONE = "none"
_PLACE = ("chrom", "pos", "start", "end")
_WAYS_TO_PLACE = (("chrom", "pos"), ("chrom", "start", "end"), ("id",), ("rsid",))
_SIGNIFICANCE = ("p", "mlog10p", "lnp", "z")
_KINDS: dict[str, Any] = dict.fromkeys(_PLACE[1:], "integer") | {"pip": "number", "value": "number"}
_PAIRS = {"ref": "alt", "effect_allele": "other_allele", "second_allele": "other_allele"}
_TWINS = _PAIRS | {"alt": "ref", "other_allele": "effect_allele"}
_VCF = ["chrom", "pos", "id", "ref", "alt", "qual", "filter", "info"]
_BIM = ["chrom", "rsid", "centimorgans", "pos", "effect_allele", "other_allele"]
_ALLELE = re.compile(r"[ACGTNacgtn,]+|[IDR]|<.+>")


@dataclass(frozen=True)
class VariantLayout:
    headers: list[str]
    roles: Roles
    has_header: bool = True
    by_trait: dict[str, Roles] = field(default_factory=dict)  # in place of some of the `roles`
    samples: tuple[str, ...] = ()  # of a VCF; in GWAS-VCF each is a trait

    @property
    def positional(self) -> list[str]:
        return [] if self.has_header else self.headers

    @property
    def contig_25(self) -> str:
        """PLINK's pseudo-autosomal region, but GWAS-SSF's mitochondrion."""
        return "MT" if "basepairlocation" in map(name_key, self.headers) else "X"

    @property
    def columns(self) -> list[Column]:
        """To read, under their headers."""
        kinds = {header: _KINDS.get(role, "text") for role, header in self.roles.items()}
        kinds |= {header: "text" for own in self.by_trait.values() for header in own.values()}
        # The GWAS Catalog lists the positions of a haplotype's variants in one cell.
        kinds |= {header: "text" for header in kinds if name_key(header) == "chrpos"}
        needed = [self.roles[role] for role in _way_to_place(self.roles)]
        return [Column(name, kind, (), name in needed, True) for name, kind in kinds.items()]


def named_columns(options: object) -> dict[str, Any]:
    """The keywords of `find_variant_layout`, from a command's options."""
    return {
        key: getattr(options, key, None) for key in ("p_column", "pip_column", "variant_columns")
    }


def find_variant_layout(
    source: TableSource,
    p_column: str | int | None = None,
    pip_column: str | int | None = None,
    variant_columns: Named | None = None,
) -> VariantLayout:
    """The options name (or number, from 1) columns that the file leaves unclear."""
    named = dict(variant_columns or {})
    for role, given in (("p", p_column), ("pip", pip_column)):
        require(given is None or role not in named, f"the column of {role} is named twice")
        named |= {} if given is None else {role: [str(given)]}
    row = _header(source, named)
    stated = {role: _position(source, row, role, names) for role, names in named.items()}
    layout = _headerless(source, row, stated) or _with_header(source, row, stated)
    roles = _with_stated(source, layout, stated)

    way = _way_to_place(roles)
    if not way:
        raise no_positions(source, row)
    unused = {"start", "end"} if "pos" in roles or "id" in way or "rsid" in way else set()
    roles = {role: header for role, header in roles.items() if role not in unused}
    tests = [role for role in _SIGNIFICANCE if role in roles]
    if tests[1:] and tests[-1] == "z":
        del roles["z"]
    by_trait = {} if tests or not layout.has_header else columns.results_by_trait(row)
    if tests or len(by_trait) == 1:
        own = columns.estimates_beside(roles[tests[0]], row) if tests else by_trait.popitem()[1]
        roles |= {role: header for role, header in own.items() if role not in stated}
    if "effect_allele" in roles:
        roles.pop("second_allele", None)
    return replace(layout, roles=roles, by_trait=by_trait)


def no_positions(source: TableSource, headers: Sequence[str]) -> InputError:
    return InputError(
        "variants need a chromosome and a position (such as CHR and BP), an ID that holds them "
        f"(such as 20:1000100:C:G), or BED's three columns; found {_listed(headers)}. If they are "
        "there, say `variant_columns` chrom=NAME and `variant_columns` pos=NAME, or else "
        "`variant_columns` id=NAME",
        source_name(source),
    )


def is_association_catalog(source: TableSource) -> bool:
    return "chrpos" in map(name_key, _header(source, {}))


def _way_to_place(roles: Roles) -> tuple[str, ...]:
    return next((way for way in _WAYS_TO_PLACE if roles.keys() >= set(way)), ())


def _listed(headers: Sequence[str]) -> str:
    return ", ".join(first_names(headers, 20))


def _header(source: TableSource, named: Named) -> list[str]:
    """The row that names the variants' places, or else the first full row, which may be data."""
    for way in _WAYS_TO_PLACE:
        wanted = [columns.column(role) for role in way]
        wanted = [replace(c, aliases=(*named.get(c.name, ()), *c.aliases)) for c in wanted]
        row = column_names(source, wanted)
        # A word among a BED file's names or comments must not pass for the header of an ID.
        if len(locate(wanted, row)) == len(way) or ("start" in way and _has_numbers(row, 1, 2)):
            break
    return row


def _has_numbers(row: list[str], *positions: int) -> bool:
    return all(
        at < len(row) and (NUMBER.fullmatch(row[at]) or row[at] in MISSING) for at in positions
    )


def _is_placed(cell: str) -> bool:
    return places_in(pa.array([cell]))[0].null_count == 0


def _position(source: TableSource, row: list[str], role: str, names: Sequence[str]) -> int | None:
    for name in names:
        if name.isdigit() and 1 <= int(name) <= len(row):
            return int(name) - 1
        if found := locate([Column(name)], row):
            return found[name]
        if name.lower() == _NONE:
            return None
    cause = f"no column {' or '.join(map(repr, names))} for the variants' {role}"
    cause += f"; give a number from 1 to {len(row)}, or a name of the header: {_listed(row)}"
    raise InputError(cause, source_name(source))


def _with_header(source: TableSource, row: list[str], stated: Mapping[str, Any]) -> VariantLayout:
    keys, name = list(map(name_key, row)), source_name(source)
    if keys[:8] == _VCF:
        if any(stated.get(role) is not None for role in _SIGNIFICANCE):
            raise InputError("a VCF's p-values are read from its LP field", name)
        roles = dict(zip([*_VCF, "format"], row, strict=False))
        del roles["qual"], roles["filter"]
        return VariantLayout(row, roles, samples=tuple(row[9:]))
    if {"chrpos", "hmcode"} & set(keys):
        log.info("%s is from the GWAS Catalog, whose positions are on GRCh38", name)
    roles = columns.recognised(row)
    if "second_allele" in roles and "effect_allele" not in stated:
        remedy = f"`variant_columns` effect_allele={roles['second_allele']}, or the other"
        log.info("%s does not say which allele its beta is of. If you know, say %s", name, remedy)
    return VariantLayout(row, roles)


def _headerless(
    source: TableSource, row: list[str], stated: Mapping[str, int | None]
) -> VariantLayout | None:
    """Its columns are called by their roles."""
    given = {at: role for role, at in stated.items() if at is not None}
    numeric = [at for at, role in given.items() if role in _PLACE[1:]]
    if source_name(source).lower().removesuffix(".gz").endswith(".bim"):
        require(not stated.keys() & _SIGNIFICANCE, "a .bim file has no p-values")
        fields = dict(enumerate(_BIM))
    elif "chrom" in _way_to_place(columns.recognised(row)):
        return None
    elif numeric:
        fields = given if _has_numbers(row, *numeric) else {}
    elif _has_numbers(row, 1, 2) and not _is_placed(row[0]):
        fields = _bed_fields(source, row, bool(stated.keys() & {"pip", *_SIGNIFICANCE}))
    else:
        at = stated.get("id") or 0
        fields = {at: "id"} if _is_placed(row[at]) else {}
    if not fields:
        return None
    headers = [fields.get(at, f"column{at + 1}") for at in range(len(row))]
    roles = {role: role for role in headers if role in columns.NAMES}
    return VariantLayout(headers, roles, has_header=False)


def _bed_fields(source: TableSource, row: list[str], is_told: bool) -> dict[int, str]:
    """The fifth field is a p-value only where two alleles follow it.

    Alone it is as often a posterior probability or a BED score.
    """
    fields = ["chrom", "start", "end", "rsid"]
    if _has_numbers(row, 4):
        fields.append("value")
    alleles = row[len(fields) : len(fields) + 2]
    if len(alleles) == 2 and all(map(_ALLELE.fullmatch, alleles)):
        if "value" in fields and not is_told and _could_be_p(row[4]):
            log.info("Reading column 5 of %s as p-values", source_name(source))
            fields[4] = "p"
        fields += ["other_allele", "effect_allele"]
    return dict(enumerate(fields))


def _could_be_p(cell: str) -> bool:
    return cell in MISSING or bool(re.fullmatch(r"0?[.,]\d+|[01]|1[.,]0*|[\d.,]+[eE]-\d+", cell))


def _with_stated(
    source: TableSource, layout: VariantLayout, stated: Mapping[str, int | None]
) -> Roles:
    """What the user says of a column overrules what its name says."""
    found = layout.roles
    given = {role: layout.headers[at] for role, at in stated.items() if at is not None}
    if "p" in given and columns.is_logged(given["p"]):
        given["mlog10p"] = given.pop("p")
    dropped = set(stated)
    for rivals in (_SIGNIFICANCE, ("beta", "odds_ratio"), ("id", "rsid")):
        dropped |= set(rivals) if given.keys() & rivals else set()
    dropped |= {"pos"} if "start" in given else set()
    # An allele's column may serve twice, as when the reference is the effect allele.
    taken = {header for role, header in given.items() if role not in _TWINS}
    dropped |= {role for role, header in found.items() if header in taken and role not in _PLACE}
    roles = {role: header for role, header in found.items() if role not in dropped} | given

    pairs = [(found[a], found[b]) for a, b in _PAIRS.items() if a in found and b in found]
    twins = {a: b for pair in pairs for a, b in (pair, pair[::-1])}
    for role, header in given.items():
        if role in _TWINS and _TWINS[role] not in stated and header in twins:
            roles[_TWINS[role]] = twins[header]
        if role not in _PLACE and header in map(roles.get, _PLACE):
            cause = f"the column named for {role} holds coordinates"
            raise InputError(cause, source_name(source))
    return roles
