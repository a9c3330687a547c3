"""Variants from VCF, BED and the tables of association programs, read as a stream."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pyreg.core.errors import InputError, first_names
from pyreg.core.record import Record, source_name
from pyreg.io.reference.regions import check_coordinates
from pyreg.io.tables import LINE, Column, Place, TableSource, convert, read_batches
from pyreg.io.variants.evidence import parse_evidence
from pyreg.io.variants.ids import places_in, with_id_alleles
from pyreg.io.variants.layouts import VariantLayout, find_variant_layout, no_positions
from pyreg.io.variants.p_values import null_if_missing, parse_logged, parse_p_values
from pyreg.model.contigs import contig_key
from pyreg.model.intervals import Intervals

Fields = dict[str, pa.Array]

_TEXT = pa.large_string()
_GENETIC_TESTS = ("ADD", "ALLELIC", "DOM", "REC", "HET")
_NUMBERED = {"23": "X", "24": "Y", "26": "MT", "XY": "X", "PAR1": "X", "PAR2": "X"}
_LIST_SEPARATOR = r"\s*;\s*|\s+x\s+"


@dataclass
class Losses:
    """Rows dropped over many batches, reported once."""

    counts: dict[str, int] = field(default_factory=dict)
    examples: dict[str, list[str]] = field(default_factory=dict)

    def keep(self, table: pa.Table, kept: pa.Array, reason: str, shown: str = "name") -> pa.Table:
        kept = kept if isinstance(kept, pa.ChunkedArray) else pa.array(kept)
        lost = table[shown].filter(pc.invert(kept))
        if len(lost) == 0:
            return table
        self.counts[reason] = self.counts.get(reason, 0) + len(lost)
        self.examples.setdefault(reason, first_names(lost[:100].to_pylist()))
        return table.filter(kept)

    def report(self, record: Record, of: int | None = None, remedy: str = "") -> None:
        for reason, count in self.counts.items():
            record.leave_out("variants", count, reason, self.examples[reason], of=of, remedy=remedy)


def variant_batches(
    source: TableSource,
    record: Record,
    *,
    contigs: Iterable[str] = (),
    **named: Any,
) -> Iterator[pa.Table]:
    """Tables of `chrom start end name ref alt ref_stated line`, a row per variant and trait.

    `start` is the position less 1; `end` covers the reference allele where the file states which
    that is. Otherwise `ref` and `alt` are the other and the effect allele. Unknown alleles are
    empty, and several alternates are joined by commas. A file without both alleles may have them
    in its IDs. Where the file has them, there follow `p mlog10p`, `trait`, a QTL's
    `molecular_trait`, `value` (a score that is neither p nor PIP), `pip credible_set` and `beta se
    effect_allele`. If `contigs` are those of a human genome, 23 to 26 are taken for X, Y and MT.
    Names need not be unique. `named` is for `find_variant_layout`.
    """
    name, losses = source_name(source), Losses()
    layout = find_variant_layout(source, **named)
    numbered = _NUMBERED | {"25": layout.contig_25} if is_human(contigs) else {}
    main_test, rows = None, 0
    for fields in _fields(source, layout, record):
        table = _standardise(fields, layout, name)
        if "test" in fields:
            # PLINK and REGENIE also write rows with the p-values of covariates.
            tests = pc.ascii_upper(fields["test"])
            present = tests.unique().to_pylist()
            main_test = main_test or next((t for t in _GENETIC_TESTS if t in present), None)
            if main_test:
                reason = f"rows of other tests than {main_test}"
                table = losses.keep(table, pc.equal(tests, main_test), reason)
        table = losses.keep(table, pc.is_valid(table["start"]), f"no position in {name}")
        spans = places(table)
        check_coordinates(spans, name, table["line"].to_numpy())
        if (names := _renamed(spans.contigs, numbered)) != list(spans.contigs):
            table = table.set_column(0, "chrom", pa.array(names, _TEXT).take(spans.contig))
        rows += len(table)
        if len(table):
            yield table
    losses.report(record)
    if rows == 0 and losses.counts and "chrom" not in layout.roles:
        raise no_positions(source, layout.headers)
    if rows == 0:
        raise InputError("the table holds no variants with a position", name)


def places(table: pa.Table) -> Intervals:
    chrom = table["chrom"].combine_chunks().dictionary_encode()
    contigs = pd.Index(chrom.dictionary.to_pylist(), dtype=object)
    start, end = table["start"].to_numpy(), table["end"].to_numpy()
    return Intervals(contigs, chrom.indices.to_numpy(), start, end)


def require_p_values(table: pa.Table, source: TableSource) -> None:
    if "p" not in table.column_names:
        raise InputError(
            "a p-value threshold was given, but no column is known to hold p-values; if one does "
            "(and not, say, posterior probabilities), name or number it with `p_column`, "
            "or for -log10 p say `variant_columns` mlog10p=NAME",
            source_name(source),
        )


def require_pips(table: pa.Table, source: TableSource) -> None:
    if "pip" not in table.column_names:
        raise InputError(
            "no column is known to hold fine-mapping probabilities; if one does, name or number "
            "it with `pip_column`",
            source_name(source),
        )


def is_human(contigs: Iterable[str]) -> bool:
    """Whether a genome with these contigs leaves the numbers from 23 to X, Y and MT."""
    keys = set(map(contig_key, contigs))
    return "x" in keys and not any(key.isdigit() and int(key) > 22 for key in keys)


def _renamed(contigs: Iterable[str], numbered: dict[str, str]) -> list[str]:
    """Also mends `1.0`, which is how a numeric column with gaps gets saved."""
    whole = (re.sub(r"^(\d+)\.0+$", r"\1", name) for name in contigs)
    return [numbered.get(name, name) for name in whole]


def _fields(source: TableSource, layout: VariantLayout, record: Record) -> Iterator[Fields]:
    """Batches of columns under their roles, with a row for each variant and trait."""
    name, traits = source_name(source), _vcf_traits(source, layout)
    columns = [*layout.columns, *(Column(trait, blank_ok=True) for trait in traits)]
    for batch in filter(len, read_batches(source, columns, record, positional=layout.positional)):
        cells = {header: batch[header].combine_chunks() for header in batch.column_names}
        for trait, own in (layout.by_trait or {"": {}}).items():
            roles = layout.roles | own | {LINE: LINE}
            fields = {role: cells[header] for role, header in roles.items() if header in cells}
            if trait:
                fields["trait"] = pa.repeat(pa.scalar(trait, _TEXT), len(batch))
            if "pos" in fields and fields["pos"].type == _TEXT:
                fields = _split_haplotypes(fields, name)
            if "info" in fields:
                is_flagged = pc.match_substring_regex(fields.pop("info"), "(^|;)PR(;|$)")
                fields["provisional"] = pc.if_else(is_flagged, "Y", "N")
            if traits:
                fields = _gwas_vcf_rows(fields, {trait: cells[trait] for trait in traits}, name)
            yield fields


def _vcf_traits(source: TableSource, layout: VariantLayout) -> tuple[str, ...]:
    """A VCF's samples, if they are traits: genotypes are not read."""
    probe = read_batches(source, layout.columns, Record("probe")) if layout.samples else ()
    formats = (batch[layout.roles["format"]] for batch in probe if len(batch))
    has_results = pc.match_substring_regex(next(formats, pa.array([], _TEXT)), "(^|:)LP(:|$)")
    return layout.samples if pc.any(has_results).as_py() else ()


def _split_haplotypes(fields: Fields, source: str) -> Fields:
    """A row for each variant of the Catalog's `rs1; rs2` and `rs1 x rs2`."""
    positions = pc.split_pattern_regex(fields["pos"], _LIST_SEPARATOR)
    rows, counts = pc.list_parent_indices(positions), pc.list_value_length(positions)
    split = {column: values.take(rows) for column, values in fields.items()}
    for column in {"chrom", "rsid", "risk"} & fields.keys():
        # Where the Catalog could not place every variant, the lists do not line up.
        lists = pc.split_pattern_regex(fields[column], _LIST_SEPARATOR)
        aligned = pc.equal(pc.list_value_length(lists), counts)
        items = lists.filter(aligned).flatten()
        split[column] = pc.replace_with_mask(split[column], aligned.take(rows), items)
    place = Place(source, split[LINE].to_numpy())
    return split | {
        "pos": convert(positions.flatten(), Column("pos", "integer", blank_ok=True), place)
    }


def _gwas_vcf_rows(fields: Fields, traits: Fields, source: str) -> Fields:
    """A row per variant and trait that has a result, with the strongest of its alleles' LP.

    A row with one alternate allele also has its ES and SE.
    """
    count, lines, formats = len(fields[LINE]), fields[LINE].to_numpy(), fields.pop("format")

    def entries(cells: pa.Array, key: str) -> pa.Array:
        found = pa.nulls(count, _TEXT)
        for keys in formats.unique().to_pylist():
            if key in keys.split(":"):
                pattern = rf"^(?:[^:]*:){{{keys.split(':').index(key)}}}(?P<own>[^:]*)"
                own = pc.struct_field(pc.extract_regex(cells, pattern), "own")
                found = pc.if_else(pc.equal(formats, keys), own, found)
        return found

    strongest = np.full((count, len(traits)), np.nan)
    for column, cells in enumerate(traits.values()):
        lists = pc.split_pattern(entries(cells, "LP"), ",")
        owners = pc.list_parent_indices(lists).to_numpy()
        values = parse_logged(lists.flatten(), Place(source, lines[owners]))
        np.fmax.at(strongest[:, column], owners, values)
    reported = ~np.isnan(strongest)
    reported[~reported.any(axis=1), 0] = True
    rows, columns = np.nonzero(reported)
    found = {role: values.take(rows) for role, values in fields.items()}
    for role, key in (("beta", "ES"), ("se", "SE")):
        values = pa.concat_arrays([entries(cells, key) for cells in traits.values()])
        values = values.take(columns * count + rows)
        found[role] = pc.if_else(pc.match_substring(values, ","), None, values)
    return found | {
        "mlog10p": pa.array(strongest[rows, columns], from_pandas=True),
        "trait": pa.array(list(traits), _TEXT).take(columns),
    }


def _reference_first(
    other: pa.Array, tested: pa.Array, reference: pa.Array
) -> tuple[pa.Array, pa.Array, pa.Array]:
    """`ref alt ref_stated`. GWAS-SSF's `reference` is EA, OA or missing; others spell it out."""
    is_other, is_tested = (
        pc.and_(
            pc.not_equal(allele, ""), pc.or_(pc.equal(reference, code), pc.equal(reference, allele))
        )
        for code, allele in (("OA", other), ("EA", tested))
    )
    ref, alt = pc.if_else(is_tested, tested, other), pc.if_else(is_tested, other, tested)
    return ref, alt, pc.or_(is_other, is_tested)


def _standardise(fields: Fields, layout: VariantLayout, source: str) -> pa.Table:
    """`start` is null where a row has no position."""
    count = len(fields[LINE])

    def first_known(*columns: str) -> pa.Array:
        known = [null_if_missing(fields[column]) for column in columns if column in fields]
        return known[0] if len(known) == 1 else pc.coalesce(*known, pa.nulls(count, _TEXT))

    if "risk" in fields:
        risk = pc.extract_regex(fields["risk"], r"-(?P<allele>[ACGT]+)$")
        fields = fields | {"effect_allele": pc.struct_field(risk, "allele")}
    if "alleles" in fields:  # Hail's ["C","G"]
        pair = pc.extract_regex(fields["alleles"], r"^\W*(?P<ref>[ACGT]+)\W+(?P<alt>[ACGT]+)\W*$")
        fields = {allele: pc.struct_field(pair, allele) for allele in ("ref", "alt")} | fields
    ref = pc.fill_null(pc.ascii_upper(first_known("ref", "other_allele")), "")
    alt = pc.fill_null(pc.ascii_upper(first_known("alt", "effect_allele", "second_allele")), "")
    # Harmonising a GWAS makes the other allele the reference.
    always_stated = ("ref" in fields and "alt" in fields) or "hm_code" in fields
    ref_stated = pa.repeat(always_stated, count)
    if "ref_allele" in fields and not always_stated:
        ref, alt, ref_stated = _reference_first(ref, alt, pc.ascii_upper(fields["ref_allele"]))
    ids = [fields[column] for column in ("id", "rsid") if column in fields]
    for each in ids:
        ref, alt, ref_stated = with_id_alleles(each, ref, alt, ref_stated)
    if "provisional" in fields:  # PLINK's REF may be only the commoner allele
        ref_stated = pc.and_not(ref_stated, pc.equal(fields["provisional"], "Y"))

    if "chrom" not in fields or not fields.keys() & {"pos", "start"}:
        fields = dict(zip(("chrom", "pos"), places_in(*ids), strict=True)) | fields
    chrom = null_if_missing(fields["chrom"])
    if "pos" in fields:
        # For what they could not place, PLINK writes 0 and GEMMA -9.
        placed = pc.and_(pc.not_equal(chrom, "0"), pc.not_equal(chrom, "-9"))
        placed = pc.and_(placed, pc.not_equal(fields["pos"], 0))
        start = pc.if_else(placed, pc.subtract(fields["pos"], 1), None)
        end = fields["pos"]
    else:
        end = fields["end"]
        start = pc.if_else(pc.equal(fields["start"], end), pc.subtract(end, 1), fields["start"])
        start = pc.if_else(pc.and_(pc.is_valid(chrom), pc.not_equal(end, 0)), start, None)
    if pc.any(ref_stated).as_py():
        length = pc.if_else(pc.and_(ref_stated, pc.ascii_is_alpha(ref)), pc.binary_length(ref), 1)
        covering = pc.max_element_wise(end, pc.add(start, length))
        end = pc.if_else(pc.greater(start, end), end, covering)

    name = first_known("rsid", "id")
    if name.null_count:
        parts = chrom, pc.add(start, 1).cast(_TEXT)
        spelled = pc.binary_join_element_wise(*parts, pa.scalar(":", _TEXT))
        unplaced = pc.binary_replace_slice(fields[LINE].cast(_TEXT), 0, 0, "line ")
        name = pc.coalesce(name, spelled, unplaced)
    columns = {"chrom": chrom, "start": start, "end": end, "name": name, "ref": ref, "alt": alt}
    columns |= {"ref_stated": ref_stated, "line": fields[LINE]}
    place = Place(source, fields[LINE].to_numpy())
    columns |= parse_p_values(fields, layout, place) | parse_evidence(fields, alt, place)
    carried = ("trait", "molecular_trait", "value")
    return pa.table(columns | {role: fields[role] for role in carried if role in fields})
