"""Tables that say which TFs bind each motif."""

import json
import os
import re
from collections.abc import Collection

import pandas as pd

from pyreg.core.errors import InputError
from pyreg.core.record import PathLike, Record, is_path, source_name
from pyreg.io.tables import Column, TableSource, optional, read_table
from pyreg.io.text import read_lines

_GENE_IDS = ("gene_id", "ensembl_id", "ensembl_gene_id", "DBID")
_SYMBOLS = ("TF_name", "factor", "transcription_factor", "gene", "gene_name", "gene_symbol")
_COLUMNS = [
    Column(
        "motif", aliases=("motif_id", "matrix_id", "model", "motif_name", "motifs"), blank_ok=True
    ),
    Column("TF", aliases=(*_SYMBOLS, "symbol", "TFs", *_GENE_IDS), blank_ok=True),
    optional("motif_name"),
    # CIS-BP has two columns DBID: the gene's, and further on the motif's.
    Column("gene_id", aliases=_GENE_IDS, required=False, blank_ok=True, may_repeat=True),
]


def read_motif_tfs(source: TableSource, known: Collection[str], record: Record) -> pd.DataFrame:
    """`motif TF gene_id`, a row for each TF; the ID may be empty.

    Where a table has both the motifs' identifiers and their names, `motif` is the one that `known`
    holds more of.
    """
    if is_path(source) and re.search(r"\.jsonl(\.gz)?$", os.fspath(source)):
        table = _hocomoco_annotation(source)
    else:
        table = read_table(source, _COLUMNS, record, positional=["motif", "TF"])
    keys = (table[name] for name in ("motif", "motif_name") if name in table)
    motif = max(keys, key=lambda names: names.drop_duplicates().isin(list(known)).sum())
    table = pd.DataFrame({"motif": motif, "TF": table["TF"], "gene_id": table.get("gene_id", "")})
    is_bare = table["motif"].isin(["", "."])
    reason = f"no motif in {source_name(source)}"
    record.leave_out("rows", int(is_bare.sum()), reason, table["TF"][is_bare])
    table = table[~is_bare].drop_duplicates()
    table = table.assign(TF=table["TF"].str.split(r"\s*(?:::|[;,])\s*", regex=True)).explode("TF")
    table.loc[table.index.duplicated(keep=False), "gene_id"] = ""  # it is not each partner's
    table["TF"] = table["TF"].where(table["TF"] != "", table["gene_id"])
    return table[table["TF"] != ""]


def _hocomoco_annotation(path: PathLike) -> pd.DataFrame:
    rows = []
    for number, line in read_lines(path):
        try:
            if line.strip():
                motif = json.loads(line)
                species = motif["masterlist_info"]["species"].values()
                rows += [(motif["name"], each["gene_symbol"] or "") for each in species]
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError("not a line of HOCOMOCO's annotation", path, number) from None
    if not rows:
        raise InputError("the file holds no rows", path)
    return pd.DataFrame(rows, columns=["motif", "TF"])
