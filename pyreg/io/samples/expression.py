"""Bulk expression tables: counts, TPM or FPKM, by gene symbol or ID."""

import re
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from pyreg.core.errors import InputError, first_names, no_match
from pyreg.core.log import log
from pyreg.core.record import Record, source_name
from pyreg.io.samples.scales import are_counts, linear_column
from pyreg.io.samples.shared_names import require_overlap
from pyreg.io.store.result import one_table
from pyreg.io.tables import (
    MISSING,
    NUMBER,
    Column,
    TableSource,
    column_names,
    is_text_file,
    locate,
    name_key,
    read_table,
)
from pyreg.model.genes import GeneNames

ExpressionSource: TypeAlias = TableSource | pd.Series

_SYMBOL = Column("gene_name", aliases=("gene_symbol", "symbol", "gene_short_name", "hgnc_symbol"))
_ID = Column("gene_id", aliases=("gene", "genes", "ensembl_id", "ensembl_gene_id", "name", "id"))
# Beside their values, featureCounts, RSEM, Salmon and GCT files describe each gene.
_DESCRIPTIONS = {
    *("chr", "start", "end", "strand", "length", "effectivelength", "transcriptids"),
    *("description", "genetype", "biotype"),
}
_UNITS = ("tpm", "fpkm", "rpkm", "cpm", "counts", "count")
# What RSEM, Salmon, kallisto, StringTie and Cufflinks write beside these for the same sample.
_OF_ONE_SAMPLE = re.compile(
    "(expected|est|raw|read|pme|posterior.*)?(counts?|[tc]pm|[fr]pkm)((ci|conf|coeff).*|status)?"
    "|numreads|efflength|coverage|reference|locus|classcode|isopct.*"
    "|(nearestref|tss|tracking|entrez|transcript|target)(id)?"
)
_LENGTH = Column("length", "number", blank_ok=True)
# A table of some genes and an annotation of one chromosome share a few percent.
_LEAST_SHARED_GENES = 0.02
# HTSeq and STAR list the reads of no gene among the genes, and spreadsheets add totals.
_NOT_A_GENE = r"__|(?:N_(?:unmapped|multimapping|noFeature|ambiguous)|(?i:(?:grand )?total|sum))$"
_HEADERLESS = ("gene", "value")


def expression_columns(source: ExpressionSource) -> list[str]:
    """The names of the columns that can hold a sample's values."""
    return _header(_as_table(source))[1]


def find_column(columns: Sequence[str], name: str) -> str | None:
    """The column called `name`, or else the only one that differs from it in case alone."""
    # R turns `GMP-A` into `GMP.A`, but other punctuation tells samples apart (CD4+ and CD4-).
    spellings = name.casefold(), name.casefold().replace("-", ".")
    alike = [column for column in columns if column.casefold() in spellings]
    return name if name in columns else alike[0] if len(alike) == 1 else None


def own_column(columns: Sequence[str], sample: str | None, source: object) -> str:
    """The sample's own column, else the table's only one, else its TPM, FPKM or counts.

    A unit is taken only where no other column could be a sample.
    """
    named = None if sample is None else find_column(columns, sample)
    units = [column for unit in _UNITS for column in columns if name_key(column) == unit]
    is_one_sample = units and all(_OF_ONE_SAMPLE.fullmatch(name_key(c)) for c in columns)
    if named is None and len(columns) != 1 and not is_one_sample:
        unchosen = "several columns and no sample to choose by"
        wanted = unchosen if sample is None else f"no column {sample!r}"
        present = ", ".join(first_names(columns, 20))
        remedy = "Name the right one (in a sample sheet, under 'columns')"
        raise InputError(f"{wanted}; the columns are {present}. {remedy}", source_name(source))
    return named or (units or columns)[0]


def read_expression_table(
    source: ExpressionSource,
    record: Record,
    columns: Sequence[str],
    genes: GeneNames | None = None,
    *,
    scale: str | None = None,
) -> pd.DataFrame:
    """`columns` of `expression_columns(source)`, per million. No `scale` refuses logarithms."""
    name, table, columns = source_name(source), _as_table(source), list(dict.fromkeys(columns))
    labels, _, has_header = _header(table)
    check_header(table, genes)
    wanted = [Column(label, blank_ok=True) for label in labels]
    wanted += [Column(column, "number", blank_ok=True) for column in columns]
    unitless = [c for c in columns if not re.search("[tc]pm|pkm", name_key(c))]
    has_lengths = unitless and has_header and locate([_LENGTH], column_names(table))
    wanted += [_LENGTH] if has_lengths else []
    rows = read_table(table, wanted, record, positional=() if has_header else _HEADERLESS)

    is_gene = ~rows[labels[0]].str.match(_NOT_A_GENE) & (rows[labels] != "").any(axis=1)
    skipped = rows.loc[~is_gene, labels[0]]
    record.leave_out("expression rows", len(skipped), "not a gene", skipped)
    rows = rows[is_gene]
    values = rows[columns]
    if (negative := (values < 0).any(axis=1)).any():
        cause = "negative expression; give counts, TPM or FPKM, not logarithms or z-scores"
        raise InputError(cause, name, int(negative.idxmax()))
    for column in values:
        _refuse_dotted_counts(values[column].dropna(), name)
    missing = values.isna()
    examples = rows.loc[missing.any(axis=1), labels[0]]
    record.leave_out("expression values", int(missing.sum().sum()), "missing", examples)
    values = values.fillna(0.0).apply(linear_column, args=(scale, name))
    if has_lengths and scale in (None, "linear"):
        values = _per_base(values, unitless, rows[_LENGTH.name], name, record)
    values.index = gene_names([rows[label] for label in labels], genes, name, record)
    return per_million(values, name)


def check_header(table: TableSource, genes: GeneNames | None) -> None:
    """In two columns without a header, a first value that is no number makes its row look one."""
    names = column_names(table)
    if not is_text_file(table) or len(names) != 2 or not names[0] or not _header(table)[2]:
        return
    if locate([_SYMBOL, _ID], names):
        return
    is_listed = genes is not None and genes.find(names[:1])[0] >= 0
    if is_listed or re.match(r"ENS[A-Z]*\d", names[0]) or re.match(r"[#<>?-]", names[1]):
        cause = f"the value {names[1]!r} of {names[0]} is not a number"
        raise InputError(f"{cause}; if this row is a header, call its first column 'gene'", table)
    log.warning("The row '%s' of %s is read as the header.", " ".join(names), table)


def _per_base(
    values: pd.DataFrame, columns: list[str], lengths: pd.Series, source: str, record: Record
) -> pd.DataFrame:
    """Counts over their genes' lengths, which per million is TPM."""
    # featureCounts names a column after its BAM file, and with --fraction splits reads.
    named = re.compile(r"count|\.[bs]am$", re.IGNORECASE)
    counted = [c for c in columns if named.search(c) or are_counts(values[c].to_numpy())]
    if not counted:
        return values
    if (unknown := ~(lengths > 0) & values[counted].any(axis=1)).any():
        raise InputError("a gene with reads needs a length above 0", source, int(unknown.idxmax()))
    log.info("The counts of %s are turned into TPM by its gene lengths.", source)
    record.checks.setdefault("divided_by_gene_length", []).append(source)
    values = values.copy()
    values[counted] = values[counted].mul(lengths.max() / lengths.where(lengths > 0, 1), axis=0)
    return values


def per_million(values: pd.DataFrame, source: str) -> pd.DataFrame:
    """Sum the rows of a repeated gene, and scale each column to a total of a million."""
    summed = values.groupby(level=0, sort=False).sum()
    totals = summed.sum()
    if not (totals > 0).all():
        raise InputError(f"no gene is expressed in {totals.idxmin()!r}", source)
    return summed / totals * 1e6


def gene_names(
    labels: Sequence[pd.Series | pd.Index], genes: GeneNames | None, source: str, record: Record
) -> pd.Index:
    """Each row's name as `genes` spells it, found by symbol, by ID or in another case.

    `labels` holds the rows' symbols or IDs, or both with the symbols first. A row that `genes`
    lacks keeps its own label, since it may still be a TF.
    """
    names = (genes or GeneNames([])).spelled(*labels, distinct=True).rename("gene")
    if genes is None:
        return names
    if not names.isin(genes.names).any():
        raise no_match("gene", source, names, "the gene annotation", genes.names)
    if recased := in_other_case(labels[0], names).sum():
        log.warning("%s genes of %s match only in another case.", recased, source)
    sides = [(source, names.unique()), ("the gene annotation", genes.names)]
    remedy = "Give both for one species, with the same kind of names (symbols or IDs)."
    smaller, lost = require_overlap("genes", sides, _LEAST_SHARED_GENES, remedy)
    (own_name, total), (other_name, _) = sides[smaller], sides[1 - smaller]
    if 2 * len(lost) > len(total):
        what, reason = f"genes of {own_name}", f"not in {other_name}"
        record.leave_out(what, len(lost), reason, lost, of=len(total), remedy=remedy)
    return names


def in_other_case(given: Iterable[str], spelled: Iterable[str]) -> np.ndarray:
    pairs = zip(map(str, given), spelled, strict=True)
    return np.array([a != b and a.casefold() == b.casefold() for a, b in pairs], bool)


def _refuse_dotted_counts(values: pd.Series, source: str) -> None:
    """Counts saved as 1.115 look like whole numbers below 1,000 among thousandths above 1."""
    fractions, whole = values[values % 1 > 0], values[(values % 1 == 0) & (values > 0)]
    thousandths = fractions[fractions.round(2) != fractions]
    fits = ((fractions > 1) & (fractions.round(3) == fractions)).all() and values.max() < 1000
    if fits and min(len(thousandths), len(whole)) >= 3:
        cause = f"{thousandths.iloc[0]} is ambiguous; save counts without thousands marks"
        raise InputError(cause, source, int(thousandths.index[0]))


def _as_table(source: ExpressionSource) -> TableSource:
    source = one_table(source, "expression")
    if isinstance(source, pd.Series):
        return pd.DataFrame({"gene": source.index, "value": source.to_numpy()})
    if isinstance(source, pd.DataFrame) and not pd.api.types.is_numeric_dtype(source.index):
        return source.reset_index()
    return source


def _header(table: TableSource) -> tuple[list[str], list[str], bool]:
    """The columns that name the gene, those that hold values, and whether there is a header."""
    names = column_names(table)
    labelled = locate([_SYMBOL, _ID], names)
    filled = [name for name in names[1:] if name]
    is_data = all(NUMBER.fullmatch(name) or name in MISSING for name in filled)
    if not filled:
        raise InputError("expected a column of genes and one of values", source_name(table))
    # No sample is called n/a, whatever stands before it; pyreg's own tables start with gene.
    if len(filled) == 1 and filled[0] in MISSING and names[0] != "gene":
        labelled = {}
    if is_data and names[0] and not labelled and not isinstance(table, pd.DataFrame):
        if len(filled) > 1:
            cause = "several columns of values need a header whose first field is 'gene'"
            raise InputError(cause, source_name(table))
        return [_HEADERLESS[0]], [_HEADERLESS[1]], False
    labels = [names[labelled[c.name]] for c in (_SYMBOL, _ID) if c.name in labelled] or names[:1]
    # The first column is an index or a second name, unless the genes stand last.
    named = [*names[:1], *filled] if names[0] and names[-1] in labels else filled
    values = [n for n in named if n not in labels and name_key(n) not in _DESCRIPTIONS]
    return labels, values, True
