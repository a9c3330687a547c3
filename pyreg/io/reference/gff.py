"""GTF and GFF3 files as flat tables of genes and of the parts of their transcripts."""

import re
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pyreg.core.errors import InputError
from pyreg.core.record import PathLike
from pyreg.io.reference.regions import CHROM, END, START, check_coordinates
from pyreg.io.tables import Place, convert
from pyreg.io.text import ROWS_TO_SHOW_A_HABIT, decoded, read_blocks, read_lines

_ROW = re.compile(r"([^\t]*\t){3}\d+\t\d+\t[^\t]*\t[-+.?]\t[.012]\t")
_NOT_A_ROW = r"\s*(?:#|$)|track |browser "
_GTF_ATTRIBUTE = r'(?:^|;)\s*"?{}\s+"*(?P<value>[^";]*)'
_GFF3_ATTRIBUTE = r'(?:^|;)\s*"?{}=(?P<value>[^";]*)'
_GENE_TYPES = r"^(?:.*_)?(?:pseudo)?gene$"
_TRANSCRIPT_TYPES = r"^.*(?:rna|transcript)$"
# The tags of a gene's principal transcript, the most trusted first.
_PRINCIPAL = (
    *("MANE[_ ]Select", "Ensembl_canonical", "RefSeq[_ ]Select"),
    *("appris_principal_1", "appris_principal_2", "appris_principal"),
)
UNTAGGED = len(_PRINCIPAL)
_LINES_INSPECTED = 20
_DEEPEST_PARENT = 4


def is_gff(path: PathLike) -> bool:
    rows = 0
    for _, line in read_lines(path, size=1 << 16):
        if line.startswith("##gff-version") or _ROW.match(line):
            return True
        rows += not line.startswith("#")
        if rows == _LINES_INSPECTED:
            break
    return False


def read_gff(path: PathLike, parts: bool) -> pd.DataFrame:
    """Rows that belong to a gene, 0-based: `chrom start end strand type transcript gene gene_id`.

    `transcript` groups rows, and `transcript_id` is what other files call it, or missing.
    `type` is in lower case, and is `gene` or `transcript` for every kind of these. `rank` is lower
    for a transcript that is tagged as principal. Without `parts`, rows that cannot add to a gene's
    extent, which are most of a file, may be passed over.
    """
    rows = _read_rows(path, parts)
    is_nested = rows["ID"].notna().any()
    rows = _follow_parents(rows) if is_nested else rows.assign(transcript=rows["transcript_id"])
    rows = rows[rows["gene_id"].notna()]
    if rows.empty:
        raise InputError("no row names a gene (gene_id in GTF, a gene's ID in GFF3)", path)
    rows = rows.assign(
        gene=rows["gene"].fillna(rows["gene_id"]),
        transcript=rows["transcript"].fillna(rows["gene_id"]),
    )
    return rows.drop(columns=["ID", "Parent"])


def _read_rows(path: PathLike, parts: bool) -> pd.DataFrame:
    tables = []
    for first, block in read_blocks(path, is_cut=_is_cut):
        annotation, sequences, _ = block.partition(b"##FASTA")
        text = pa.array(decoded(annotation, path, first).split("\n"), pa.large_string())
        ignored = _NOT_A_ROW
        if not parts and b"\texon\t" in annotation:
            # Exons cover the other parts. Only in GTF can they be all that there is of a gene.
            kinds = r"CDS|\w*(?:UTR|utr)|\w*_codon" + "|exon" * (b"Parent=" in annotation)
            ignored += rf"|(?:[^\t]*\t){{2}}(?:{kinds})(?:\t[^\t]*){{5}}\t"
        is_row = ~pc.match_substring_regex(text, f"^(?:{ignored})").to_numpy(zero_copy_only=False)
        place = Place(str(path), np.flatnonzero(is_row) + first)
        tables.append(_parse(text.filter(is_row), place, parts))
        if sequences:
            break
    rows = pa.concat_tables(tables).to_pandas().set_index("line")
    check_coordinates(rows, path, rows.index.to_numpy())
    return rows


def _is_cut(earlier: list[tuple[int, str]], last: str) -> bool:
    """Whether the attributes stop short. A row that is cut before them lacks its nine fields."""
    if not _ROW.match(last):
        return False
    rows = [line.rstrip() for _, line in earlier if _ROW.match(line)]
    kind = last.split("\t")[2]
    alike = [row.rstrip(";").count(";") for row in rows if row.split("\t")[2] == kind]
    return (
        last.count('"') % 2 == 1
        or last.endswith(("\t", "="))
        or ({row[-1] for row in rows} == {";"} and not last.rstrip().endswith(";"))
        or (len(alike) >= ROWS_TO_SHOW_A_HABIT and last.rstrip("; ").count(";") < min(alike))
    )


def _parse(text: pa.Array, place: Place, parts: bool) -> pa.Table:
    fields = pc.split_pattern(text, "\t", max_splits=8)
    short = pc.index(pc.less(pc.list_value_length(fields), 9), True).as_py()
    if short >= 0:
        cause = "a GTF or GFF3 row needs nine tab-separated fields"
        raise InputError(cause, place.source, int(place.lines[short]))
    attributes = pc.list_element(fields, 8)
    is_gff3 = pc.any(pc.match_substring_regex(attributes, r'^"?\w+=')).as_py()
    pattern = _GFF3_ATTRIBUTE if is_gff3 else _GTF_ATTRIBUTE

    def attribute(*names: str) -> pa.Array:
        """The first of `names` that a row has."""
        found = pa.nulls(len(attributes), attributes.type)
        for name in names:
            if found.null_count:
                match = pc.extract_regex(attributes, pattern.format(name))
                value = pc.utf8_trim_whitespace(pc.struct_field(match, "value"))
                found = pc.coalesce(found, pc.if_else(pc.equal(value, ""), None, value))
        return found

    kind = pc.utf8_lower(pc.list_element(fields, 2))
    kind = pc.replace_substring_regex(kind, _GENE_TYPES, "gene")
    kind = pc.replace_substring_regex(kind, _TRANSCRIPT_TYPES, "transcript")
    transcript = attribute("transcript_id")
    table = pa.table(
        {
            "line": place.lines,
            "chrom": convert(pc.list_element(fields, 0), CHROM, place),
            "start": pc.subtract(convert(pc.list_element(fields, 3), START, place), 1),
            "end": convert(pc.list_element(fields, 4), END, place),
            "strand": pc.list_element(fields, 6),
            "type": kind,
            "rank": _ranks(attributes, kind),
            "transcript_id": transcript,
        }
    )
    if not parts:  # a transcript's own row says all that its exons would
        whole = transcript.filter(pc.equal(kind, "transcript")).drop_null()
        is_new = pc.invert(pc.and_(pc.equal(kind, "exon"), pc.is_in(transcript, whole)))
        table, attributes = table.filter(is_new), attributes.filter(is_new)
    return pa.table(
        {name: table[name] for name in table.column_names}
        | {
            "gene": attribute("gene_name", "gene_symbol", "gene", *["Name"] * bool(is_gff3)),
            "gene_id": attribute("gene_id"),
            "ID": attribute("ID") if is_gff3 else attribute(),
            "Parent": attribute("Parent") if is_gff3 else attribute(),
        }
    )


def _ranks(attributes: pa.Array, kind: pa.Array) -> np.ndarray:
    """Exons repeat their transcript's tags, so they are searched only where it has no row."""
    rows = np.flatnonzero(pc.equal(kind, "transcript"))
    rows = rows if len(rows) else np.arange(len(kind))
    ranks, text = np.full(len(kind), UNTAGGED, np.int8), attributes.take(rows)
    for rank, tag in reversed(list(enumerate(_PRINCIPAL))):
        ranks[rows[np.flatnonzero(pc.match_substring_regex(text, tag))]] = rank
    return ranks


def _follow_parents(rows: pd.DataFrame) -> pd.DataFrame:
    """GFF3 names a gene once; its transcripts and exons reach it through `Parent`."""
    if rows["Parent"].str.contains(",", na=False).any():
        rows = rows.assign(Parent=rows["Parent"].str.split(",")).explode("Parent")
    parent_of = rows.dropna(subset=["ID", "Parent"]).drop_duplicates("ID").set_index("ID")["Parent"]
    top = rows["Parent"].fillna(rows["ID"])
    for _ in range(_DEEPEST_PARENT):
        top = top.map(parent_of).fillna(top)

    # A transcript whose gene has no row of its own stands for that gene.
    is_transcript = rows["type"] == "transcript"
    is_orphan = is_transcript & ~rows["Parent"].isin(rows["ID"].dropna())
    is_head = (rows["type"] == "gene") | is_orphan
    heads = rows[is_head].assign(top=top[is_head]).dropna(subset="top").drop_duplicates("top")
    heads = heads.set_index("top", drop=False)
    gene_id = heads["gene_id"].fillna(heads["top"].str.replace(r"^gene[:-]", "", regex=True))
    return rows.assign(
        transcript_id=rows["transcript_id"].fillna(rows["ID"].where(is_transcript)),
        gene=top.map(heads["gene"].fillna(gene_id).map(unquote)),
        gene_id=top.map(gene_id.map(unquote)),
        transcript=rows["ID"].where(is_transcript, rows["Parent"]),
    )
