"""Bulk expression: counts, TPM or FPKM, by gene symbol, gene ID or transcript."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from pyreg.core.errors import InputError, first_names, no_match
from pyreg.core.log import log, silenced
from pyreg.core.record import Record, source_name
from pyreg.io.samples.expression_tables import STRANDS, UNITS, ExpressionSource, open_expression
from pyreg.io.samples.scales import are_counts, linear_column
from pyreg.io.samples.shared_names import require_overlap
from pyreg.io.tables import Column, column_names, locate, name_key
from pyreg.io.tables.spreadsheet import count_dates
from pyreg.model.genes import GeneNames, Genes

# What RSEM, Salmon, kallisto, StringTie and Cufflinks write beside these for the same sample.
_OF_ONE_SAMPLE = re.compile(
    "(expected|est|raw|read|pme|posterior.*)?(counts?|[tc]pm|[fr]pkm)((ci|conf|coeff).*|status)?"
    "|numreads|coverage|reference|locus|classcode|isopct.*"
    "|(nearestref|tss|tracking|entrez|transcript|target)(id)?"
)
_LENGTH = Column("length", "number", blank_ok=True)
# A table of some genes and an annotation of one chromosome share a few percent.
_LEAST_SHARED_GENES = 0.02
# A library is stranded if one strand has this share of the reads; an unstranded one has half.
_STRANDED_SHARE = 0.8
_TRANSCRIPT = re.compile(r"ENS[A-Z]*T\d|[NX][MR]_\d")
# GENCODE's transcripts in FASTA: its ID, the gene's, three other names, and the gene's symbol.
_GENCODE_NAME = re.compile(r"(ENS[^|]*)\|(ENS[^|]*)\|(?:[^|]*\|){3}([^|]*)\|")


def expression_columns(source: ExpressionSource) -> list[str]:
    """The names of the columns that can hold a sample's values."""
    return open_expression(source).columns


def find_column(columns: Sequence[str], name: str) -> str | None:
    """The column called `name`, or else the only one that differs from it in case alone."""
    # R turns `GMP-A` into `GMP.A`, but other punctuation tells samples apart (CD4+ and CD4-).
    spellings = name.casefold(), name.casefold().replace("-", ".")
    alike = [column for column in columns if column.casefold() in spellings]
    return name if name in columns else alike[0] if len(alike) == 1 else None


def own_column(
    columns: Sequence[str],
    sample: str | None,
    source: ExpressionSource,
    how: str = "in the sheet, under 'columns'",
) -> str:
    """The sample's own column, else the table's only one, else its TPM, FPKM or counts.

    A unit is taken only where no other column could be a sample. Of STAR's three counts, it is
    the one that fits the library. `how` says where the user can name another.
    """
    named = None if sample is None else find_column(columns, sample)
    if named is None and set(STRANDS) <= set(columns):
        return find_column(columns, "tpm_unstranded") or _library_strand(source)
    units = [column for unit in UNITS for column in columns if name_key(column) == unit]
    is_one_sample = units and all(_OF_ONE_SAMPLE.fullmatch(name_key(c)) for c in columns)
    if named is None and len(columns) != 1 and not is_one_sample:
        unchosen = "several columns and no sample to choose by"
        wanted = unchosen if sample is None else f"no column {sample!r}"
        cause = f"{wanted}; the columns are {', '.join(first_names(columns, 20))}"
        raise InputError(f"{cause}. Name the right one {how}", source_name(source))
    return named or (units or columns)[0]


def _library_strand(source: ExpressionSource) -> str:
    with silenced():  # its losses are counted when the chosen column is read
        rows = open_expression(source).read(
            [Column(name, "number") for name in STRANDS], Record("")
        )
    counts = rows[STRANDS[1:]].sum()
    is_stranded = counts.max() > _STRANDED_SHARE * counts.sum()
    chosen = counts.idxmax() if is_stranded else STRANDS[0]
    shown = source_name(source), chosen, *counts
    log.info("Of %s, the counts %r are used; its strands have %d and %d reads.", *shown)
    return chosen


def read_expression_table(
    source: ExpressionSource,
    record: Record,
    columns: Sequence[str],
    genes: GeneNames | None = None,
    *,
    scale: str | None = None,
) -> pd.DataFrame:
    """`columns` of `expression_columns(source)`, per million. No `scale` refuses logarithms."""
    name, table = source_name(source), open_expression(source)
    columns = list(dict.fromkeys(columns))
    table.check_header(genes)
    wanted = [Column(column, "number", blank_ok=True) for column in columns]
    unitless = [c for c in columns if not re.search("[tc]pm|pkm", name_key(c))]
    has_lengths = unitless and table.has_header and locate([_LENGTH], column_names(table.source))
    rows = table.read([*wanted, _LENGTH] if has_lengths else wanted, record)
    values = rows[columns].astype(float)
    if (negative := (values < 0).any(axis=1)).any():
        cause = "negative expression; give counts, TPM or FPKM, not logarithms or z-scores"
        raise InputError(cause, name, int(negative.idxmax()))
    for column in values:
        _refuse_dotted_counts(values[column].dropna(), name)
    missing = values.isna()
    examples = rows.loc[missing.any(axis=1), table.labels[0]]
    record.leave_out("expression values", int(missing.sum().sum()), "missing", examples)
    values = values.fillna(0.0).apply(linear_column, args=(scale, name))
    if has_lengths and scale in (None, "linear"):
        values = _per_base(values, unitless, rows[_LENGTH.name], name, record)
    values.index = gene_names([rows[label] for label in table.labels], genes, name, record)
    return per_million(values, name)


def _per_base(
    values: pd.DataFrame, columns: list[str], lengths: pd.Series, source: str, record: Record
) -> pd.DataFrame:
    """Counts over their genes' lengths, which per million is TPM."""
    # featureCounts names a column after its BAM file, and with --fraction splits reads.
    named = re.compile(r"count|^numreads$|\.[bs]am$", re.IGNORECASE)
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
    lacks keeps its own label, since it may still be a TF. A transcript takes its gene's name.
    """
    names = _spelled(labels, genes or GeneNames([])).rename("gene")
    count_dates(names, source, record)
    are_transcripts = any(map(_TRANSCRIPT.match, names[:1]))
    if genes is None:
        if are_transcripts:
            remedy = "give a table of genes, or the folder that pyreg network wrote"
            log.warning("%s lists transcripts; %s.", source, remedy)
        return names
    if not names.isin(genes.names).any():
        if are_transcripts:
            cause = f"the gene annotation has none of these transcripts, such as {names[0]}"
            raise InputError(f"{cause}; give `genes` as the GTF or GFF3 that they are from", source)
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


def _spelled(labels: Sequence[pd.Series | pd.Index], genes: GeneNames) -> pd.Index:
    if any(_GENCODE_NAME.match(str(label)) for label in np.asarray(labels[-1][:1])):
        given = pd.Series(np.asarray(labels[-1], object))
        fields = given.str.extract(_GENCODE_NAME.pattern)
        labels = [fields[column].fillna(given) for column in (2, 1, 0)]
    names = genes.spelled(*labels, distinct=True)
    unknown = np.flatnonzero(~names.isin(genes.names))
    if not isinstance(genes, Genes) or not len(unknown):
        return names
    rows = np.full(len(names), -1)
    rows[unknown] = genes.owners(np.asarray(labels[-1], object)[unknown])
    return names.where(rows < 0, genes.names[rows])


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
