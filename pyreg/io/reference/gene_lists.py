"""Lists of genes, and gene sets in GMT files."""

from collections.abc import Iterable
from itertools import zip_longest

import pandas as pd

from pyreg.core.errors import InputError
from pyreg.core.log import log
from pyreg.core.record import PathLike, Record, is_annotated, is_path, source_name
from pyreg.core.reuse import reusable
from pyreg.io.store.result import one_table
from pyreg.io.tables import MISSING, NUMBER, Column, column_names, is_text_file, locate, read_table
from pyreg.io.tables.layout import COMMENT, SPACES, find_layout, is_filler, split_fields
from pyreg.io.tables.spreadsheet import count_dates
from pyreg.io.text import ROWS_TO_SHOW_A_HABIT, read_lines
from pyreg.io.workbook import count_other_sheets
from pyreg.model.gene_sets import genes_of

GENE = Column(
    "gene",
    aliases=(
        *("genes", "symbol", "gene_symbol", "gene_name", "TG", "target"),
        *("hgnc_symbol", "mgi_symbol", "external_gene_name"),
    ),
    blank_ok=True,
)
# What R and pandas write above a vector, and above row names.
_NO_HEADING = ("x", "0", "")


@reusable
def read_gene_list(source: PathLike | pd.DataFrame | Iterable[str], record: Record) -> list[str]:
    """The distinct genes of a list, of lines of genes, or of a table's `gene` or first column."""
    source = one_table(source, "genes")
    if is_annotated(source):
        raise InputError("give the names of its genes, as var_names", source_name(source))
    if isinstance(source, pd.DataFrame) and not locate([GENE], column_names(source)):
        is_headerless = all(isinstance(name, int) for name in source.columns) and source.size
        source = source if is_headerless else genes_of(source)
    if is_text_file(source) and not _has_gene_column(source):
        count_other_sheets(source, record)
        genes = _unheaded_genes(source, record)
    elif is_path(source) or isinstance(source, pd.DataFrame):
        column = read_table(source, [GENE], record, positional=["gene"])["gene"]
        record.leave_out("rows", int((column == "").sum()), f"no gene in {source_name(source)}")
        genes = column[column != ""].tolist()
    else:
        genes = [str(gene).strip() for gene in source]
    if len(genes) == 0:
        raise InputError("the list holds no genes", source_name(source))
    count_dates(genes, source_name(source), record)
    return list(dict.fromkeys(genes))


def _has_gene_column(path: PathLike) -> bool:
    layout = find_layout(path, [GENE], ["gene"])
    is_alone = len(layout.names) == 1
    if not layout.has_header or (is_alone and not layout.named_header):
        return False
    heading = layout.names[locate([GENE], layout.names)["gene"]]
    if heading.upper() != "TG":
        return True
    # TG is also thyroglobulin. It is a heading beside TF, or on top with no gene beside it.
    if not is_alone:
        others = [name for name in layout.names if name != heading]
        are_words = all(name[:1].isalpha() and " " not in name for name in others if name)
        is_top = heading == "TG" and not layout.titles and are_words
        return "TF" in map(str.upper, others) or (is_top and not all(map(str.isupper, others)))
    below = (line for number, line in read_lines(path) if number >= layout.first_line)
    is_heading = heading != "Tg" and not layout.titles and not all(map(is_filler, below))
    if is_heading:
        log.info("Reading %s at the top of %s as a heading, not as a gene", heading, path)
    return is_heading


def _unheaded_genes(path: PathLike, record: Record) -> list[str]:
    """Every field, unless the columns hold different things; then the first column of names."""
    lines = [line for _, line in read_lines(path) if not (is_filler(line) or COMMENT.match(line))]
    separator = max("\t;,", key=lambda mark: sum(mark in line for line in lines))
    if not any(separator in line for line in lines):
        separator = SPACES
    rows = [split_fields(line, separator) for line in lines]
    if len(rows) > 1 and _is_header(rows[0], rows[1]):
        rows = rows[1:]
    elif len(rows) == 1:
        return [field for field in rows[0] if field]
    columns = [[field for field in column if field] for column in zip_longest(*rows)]
    columns = [column for column in columns if column]
    in_lower_case = any(gene.islower() for column in columns[:1] for gene in column)
    is_numbered = len(columns) > 1 and all(map(NUMBER.fullmatch, columns[0]))
    if not is_numbered and all(_could_be_genes(column, in_lower_case) for column in columns[1:]):
        return [field for row in rows for field in row if field]
    named = (c for c in columns[:2] if not all(map(NUMBER.fullmatch, c)) and _varies(c))
    genes = next(named, columns[0])
    beside = [field for column in columns if column is not genes for field in column]
    record.leave_out("fields", len(beside), f"beside the column of genes in {path}", beside)
    return genes


def _is_header(first: list[str], second: list[str]) -> bool:
    if first[0] in _NO_HEADING and (len(first) == 1 or not first[0]):
        return True
    # R leaves the row names out of its header, so the two rows are set side by side from the right.
    pairs = list(zip(first[::-1], second[:0:-1], strict=False))
    return any(_is_value(below) for _, below in pairs) and not any(_is_value(f) for f in first)


def _is_value(field: str) -> bool:
    return bool(field) and (field in MISSING or bool(NUMBER.fullmatch(field)))


def _varies(column: list[str]) -> bool:
    return 2 * len(set(column)) > len(column)


def _could_be_genes(column: list[str], in_lower_case: bool) -> bool:
    """Numbers, descriptions and labels are not."""
    odd = [
        f for f in column if NUMBER.fullmatch(f) or " " in f or (f.islower() and not in_lower_case)
    ]
    return 2 * len(odd) <= len(column) and _varies(column)


def _is_cut_set(earlier: list[tuple[int, str]], last: str) -> bool:
    """Sets differ in size, so a cut shows only before the genes, or where lines end in a tab."""
    end_in_tabs = len(earlier) >= ROWS_TO_SHOW_A_HABIT and all(s[-1] == "\t" for _, s in earlier)
    has_no_genes = bool(earlier) and not any(last.split("\t")[2:])
    return has_no_genes or (end_in_tabs and not last.endswith("\t"))


@reusable
def read_gmt(path: PathLike) -> dict[str, list[str]]:
    """Gene sets by name, from a GMT file: per line a name, a description and the genes."""
    gene_sets: dict[str, list[str]] = {}
    for number, line in read_lines(path, is_cut=_is_cut_set):
        if is_filler(line) or line.startswith("#"):
            continue
        name, *rest = split_fields(line, "\t")
        if not rest:
            expected = "expected a name, a description and genes, separated by tabs"
            raise InputError(expected, path, number)
        if name in gene_sets:
            raise InputError(f"the gene set {name!r} stands twice", path, number)
        # Enrichr writes a weight after each gene: TP53,1.0
        gene_sets[name] = [gene.partition(",")[0] for gene in rest[1:] if gene]
    if not gene_sets:
        raise InputError("the file holds no gene sets", path)
    return gene_sets
