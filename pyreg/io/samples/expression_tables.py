"""Where the genes and the values stand in an expression table, by the program that wrote it."""

import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from typing import TypeAlias

import pandas as pd

from pyreg.core.errors import InputError
from pyreg.core.log import log
from pyreg.core.record import PathLike, Record, source_name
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
from pyreg.io.tables.layout import Layout, find_layout, is_filler
from pyreg.io.text import read_lines
from pyreg.model.genes import GeneNames

ExpressionSource: TypeAlias = TableSource | pd.Series

# STAR's three counts, as the Genomic Data Commons heads them.
STRANDS = ["unstranded", "stranded_first", "stranded_second"]
UNITS = ("tpm", "fpkm", "rpkm", "cpm", "counts", "count")

_SYMBOL = Column("gene_name", aliases=("gene_symbol", "symbol", "gene_short_name", "hgnc_symbol"))
_ID = Column(
    "gene_id", aliases=("gene", "genes", "ensembl_id", "ensembl_gene_id", "name", "id", "target_id")
)
# Beside their values, featureCounts, RSEM, Salmon and kallisto describe each gene.
_DESCRIPTIONS = {
    *("chr", "start", "end", "strand", "length", "effectivelength", "efflength"),
    *("transcriptid", "transcriptids", "description", "genetype", "biotype"),
}
_STAR_TOTALS = "N_(?:unmapped|multimapping|noFeature|ambiguous)"
# HTSeq and STAR list the reads of no gene among the genes, and spreadsheets add totals.
_NOT_A_GENE = rf"__|(?:{_STAR_TOTALS}|(?i:(?:grand )?total|sum))$"
_GCT_VERSION = re.compile(r'"?#1\.[23]\W*')


@dataclass(frozen=True)
class ExpressionTable:
    """`labels` are the columns that name a row's gene, the symbol first; `columns` hold values."""

    source: TableSource
    labels: list[str]
    columns: list[str]
    has_header: bool = True
    layout: Layout | None = None
    stated_rows: int | None = None

    def read(self, columns: Sequence[Column], record: Record) -> pd.DataFrame:
        """The labels and `columns` of the rows that are genes."""
        columns = [replace(c, kind="integer") if c.name in STRANDS else c for c in columns]
        wanted = [*(Column(label, blank_ok=True) for label in self.labels), *columns]
        fields = () if self.has_header else (*self.labels, *self.columns)
        rows = read_table(self.source, wanted, record, positional=fields, layout=self.layout)
        if self.stated_rows is not None:
            if len(rows) != self.stated_rows:
                cause = f"{len(rows):,} rows, where the second line states {self.stated_rows:,}"
                raise InputError(f"{cause}; if the file is whole, correct that line", self.source)
            for label in filter(lambda name: name_key(name) == "description", self.labels):
                rows[label] = rows[label].mask(rows[label].isin(MISSING), "")
        name = rows[self.labels[0]].where(rows[self.labels[0]] != "", rows[self.labels[-1]])
        is_gene = ~name.str.match(_NOT_A_GENE) & (name != "")
        record.leave_out("expression rows", int((~is_gene).sum()), "not a gene", name[~is_gene])
        return rows[is_gene]

    def check_header(self, genes: GeneNames | None) -> None:
        """In two bare columns, a first value that is no number makes its row look a header."""
        if not is_text_file(self.source) or not self.has_header or self.layout:
            return
        names = column_names(self.source)
        if len(names) != 2 or not names[0] or locate([_SYMBOL, _ID], names):
            return
        is_listed = genes is not None and genes.find(names[:1])[0] >= 0
        if is_listed or re.match(r"ENS[A-Z]*\d", names[0]) or re.match(r"[#<>?-]", names[1]):
            cause = f"the value {names[1]!r} of {names[0]} is not a number"
            remedy = "if this row is a header, call its first column 'gene'"
            raise InputError(f"{cause}; {remedy}", self.source)
        log.warning("The row '%s' of %s is read as the header.", " ".join(names), self.source)


def open_expression(source: ExpressionSource) -> ExpressionTable:
    table = _as_table(source)
    if is_text_file(table) and (gct := _gct(table)):
        return gct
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
        if len(filled) == 1:
            return ExpressionTable(table, ["gene"], ["value"], has_header=False)
        if len(filled) == len(STRANDS) and re.fullmatch(_STAR_TOTALS, names[0]):
            return ExpressionTable(table, ["gene"], STRANDS, has_header=False)
        cause = "several columns of values need a header whose first field is 'gene'"
        raise InputError(cause, source_name(table))
    labels = [names[labelled[c.name]] for c in (_SYMBOL, _ID) if c.name in labelled] or names[:1]
    # The first column is an index or a second name, unless the genes stand last or it is a unit.
    has_values = names[0] and (names[-1] in labels or name_key(names[0]) in UNITS)
    named = [*names[:1], *filled] if has_values else filled
    values = [n for n in named if n not in labels and name_key(n) not in _DESCRIPTIONS]
    return ExpressionTable(table, labels, values)


def _as_table(source: ExpressionSource) -> TableSource:
    source = one_table(source, "expression")
    if isinstance(source, pd.Series):
        return pd.DataFrame({"gene": source.index, "value": source.to_numpy()})
    if isinstance(source, pd.DataFrame) and not pd.api.types.is_numeric_dtype(source.index):
        return source.reset_index()
    return source


def _gct(path: PathLike) -> ExpressionTable | None:
    """The second line counts the genes and samples; in version 1.3 also the columns that describe
    a gene, and the rows under the header that describe a sample.
    """
    with closing(read_lines(path, size=1 << 16)) as every:
        lines = (line for line in every if not is_filler(line[1]))
        if not _GCT_VERSION.fullmatch(next(lines, (0, ""))[1].strip()):
            return None
        number, text = next(lines, (2, ""))
        sizes = [int(size) for size in re.findall(r"\d{1,9}", text)]
        if len(sizes) not in (2, 4) or re.search("[A-Za-z]", text):
            raise InputError("a GCT file counts its genes and samples here", path, number)
        genes, samples, gene_notes, sample_notes = (*sizes, 1, 0)[:4]
        head = list(islice(lines, sample_notes + 2))
    if len(head) < sample_notes + 2:
        raise InputError("the file holds no rows", path)
    key = re.findall(r"\w+", head[0][1])[:1]
    layout = find_layout(path, list(map(Column, key)), ())
    notes, columns = layout.names[: 1 + gene_notes], [*filter(None, layout.names[1 + gene_notes :])]
    if len(columns) != samples:
        cause = f"{len(columns):,} samples, where the second line states {samples:,}"
        raise InputError(f"{cause}; if the file is whole, correct that line", path, head[0][0])
    # GTEx has the symbol as the description of an ID. Elsewhere that may be any text.
    symbol = replace(_SYMBOL, aliases=(*_SYMBOL.aliases, "pr_gene_symbol", "description"))
    labels = [notes[0], *(notes[1 + i] for i in locate([symbol], notes[1:]).values())]
    labels = labels[::-1] if re.match(r'"?ENS[A-Z]*\d', head[-1][1]) else labels
    layout = replace(layout, first_line=head[-1][0], titles=[])
    return ExpressionTable(path, labels, columns, layout=layout, stated_rows=genes)
