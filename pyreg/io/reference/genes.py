"""Gene annotations: GTF, GFF3 or stranded BED."""

import re

import numpy as np
import pandas as pd

from pyreg.core.errors import InputError
from pyreg.core.record import Record, is_path, source_name
from pyreg.core.reuse import reusable
from pyreg.io.reference.gff import UNTAGGED, is_gff, read_gff
from pyreg.io.reference.regions import read_regions
from pyreg.io.tables import Column, TableSource, optional
from pyreg.model.genes import Genes, namesake
from pyreg.model.intervals import Intervals

_BED_FIELDS = (
    *("chrom", "start", "end", "gene", "score", "strand"),
    *("thickStart", "thickEnd", "itemRgb", "blockCount", "blockSizes", "blockStarts"),
)
_BED_COLUMNS = [
    Column("gene", aliases=("gene_name", "symbol", "gene_symbol", "name"), blank_ok=True),
    Column("strand", blank_ok=True),
    optional("gene_id", "ensembl_id", "ensembl_gene_id"),
    optional("transcript_id"),
    *map(optional, _BED_FIELDS[6:]),
]
_STRANDS = {"+": "+", "-": "-", "1": "+", "+1": "+", "-1": "-"}
_UTR_TYPES = {"five_prime_utr": "utr5", "5utr": "utr5", "three_prime_utr": "utr3", "3utr": "utr3"}
_FEATURE_COLUMNS = ["gene", "feature", "chrom", "start", "end", "strand"]


@reusable
def read_genes(source: TableSource, record: Record) -> Genes:
    """A gene per name, with the starts of all its transcripts.

    The principal start is that of the MANE, canonical or APPRIS transcript, else the outermost. Of
    one gene's separate loci (X and Y copies, alternative haplotypes), the longest on the contig
    with the most genes is kept. Loci with IDs of their own are genes of their own.
    """
    rows = _read_rows(source, record, parts=False)
    loci = _join_overlapping(_spans(rows))
    further = _ranked(loci, loci["chrom"].value_counts())["gene"].duplicated().sort_index()
    reason = "further places of a gene that is already listed"
    record.leave_out("gene loci", int(further.sum()), reason, loci.loc[further, "gene"])
    genes = loci[~further].reset_index(drop=True)
    starts, tss = _transcript_starts(rows, genes), _first_base(genes)
    tagged = starts[starts["rank"] < UNTAGGED].sort_values(["rank", "inward"])
    principal = tagged.drop_duplicates("gene")
    tss[principal["gene"]] = principal["position"]
    forward, bodies = (genes["strand"] == "+").to_numpy(), Intervals.of(genes)
    starts = starts[["gene", "position"]]
    return Genes(genes["gene"], genes["gene_id"], bodies, forward, tss, starts, _parts(rows))


def _spans(rows: pd.DataFrame) -> pd.DataFrame:
    """The extent of each gene that has a row, and of the other genes' transcripts."""
    described = rows["gene_id"].isin(rows.loc[rows["type"] == "gene", "gene_id"])
    return (
        rows[(rows["type"] == "gene") | ~described]
        .groupby(["gene", "gene_id", "transcript", "chrom", "strand"], sort=False, as_index=False)
        .agg(start=("start", "min"), end=("end", "max"))
    )


def _ranked(loci: pd.DataFrame, genes_per_contig: pd.Series) -> pd.DataFrame:
    sized = loci.assign(
        neighbours=loci["chrom"].map(genes_per_contig), length=loci["end"] - loci["start"]
    )
    return sized.sort_values(["neighbours", "length"], ascending=False, kind="stable")


def _with_namesakes(rows: pd.DataFrame) -> pd.DataFrame:
    """Of separate genes with one symbol, all but the first in rank add their ID to it."""
    listed = rows[["gene", "gene_id", "chrom"]].drop_duplicates()
    symbols = listed.drop_duplicates(["gene", "gene_id"])["gene"]
    is_shared = rows["gene"].isin(symbols[symbols.duplicated()]).to_numpy()
    if not is_shared.any():
        return rows
    spans = _spans(rows[is_shared])
    genes_per_contig = listed.drop_duplicates(["gene", "chrom"])["chrom"].value_counts()
    loci = _ranked(_join_overlapping(spans), genes_per_contig).reset_index(drop=True)
    place = pd.concat([spans, loci]).groupby(["gene", "chrom", "strand"]).ngroup().to_numpy()
    placed = Intervals.of(spans.assign(chrom=place[: len(spans)]))
    span, rank = placed.overlap_pairs(loci.assign(chrom=place[len(spans) :]))
    spans = spans.iloc[span].assign(rank=rank).sort_values("rank", kind="stable")
    names: dict[tuple[str, str], str] = {}
    of_locus, taken, ids = dict[int, str](), set[str](), set(spans["gene_id"])
    for symbol, gene_id, locus in zip(spans["gene"], spans["gene_id"], spans["rank"], strict=True):
        own = namesake(symbol, gene_id)
        # RefSeq's ID is the symbol, and it numbers the copies on other haplotypes: HLA-A_1.
        is_copy = not gene_id or (symbol in ids and re.sub(r"[-_]\d+$", "", gene_id) == symbol)
        name = names.get((symbol, own), own if symbol in taken and not is_copy else symbol)
        names.setdefault((symbol, own), of_locus.setdefault(locus, name))
        taken.add(symbol)
    shared = zip(rows["gene"][is_shared], rows["gene_id"][is_shared], strict=True)
    renamed = rows["gene"].to_numpy(object, copy=True)
    renamed[is_shared] = [names.get((each[0], namesake(*each)), each[0]) for each in shared]
    return rows.assign(gene=renamed)


def _parts(rows: pd.DataFrame) -> pd.Series:
    columns = [name for name in ("gene_id", "transcript_id") if name in rows]
    listed = [rows[[name, "gene"]].dropna().drop_duplicates().set_index(name) for name in columns]
    return pd.concat(listed)["gene"].drop("", errors="ignore")


def _first_base(spans: pd.DataFrame) -> np.ndarray:
    last = np.maximum(spans["end"] - 1, spans["start"])
    return np.where(spans["strand"] == "+", spans["start"], last)


def _transcript_starts(rows: pd.DataFrame, genes: pd.DataFrame) -> pd.DataFrame:
    """`gene position rank inward`, with the gene as its row, for the transcripts in its locus."""
    whole = rows["type"] == "transcript"
    bare_exons = (rows["type"] == "exon") & ~rows["transcript"].isin(rows.loc[whole, "transcript"])
    spans = (
        rows[whole | bare_exons]
        .groupby(["gene", "chrom", "strand", "transcript"], sort=False, as_index=False)
        .agg(start=("start", "min"), end=("end", "max"), rank=("rank", "min"))
    )
    loci = genes.assign(row=genes.index, outermost=_first_base(genes))
    spans = spans.merge(loci, on=["gene", "chrom", "strand"], suffixes=("", "_gene"))
    spans = spans[(spans["start"] <= spans["end_gene"]) & (spans["end"] >= spans["start_gene"])]
    position = _first_base(spans)
    columns = {"gene": spans["row"], "position": position, "rank": spans["rank"]}
    return pd.DataFrame(columns | {"inward": abs(position - spans["outermost"])})


def read_gene_features(source: TableSource, record: Record) -> pd.DataFrame:
    """Distinct `gene feature chrom start end strand`; a feature is `exon`, `utr5` or `utr3`.

    Exons include their UTRs. The table is empty where the file has only the genes' extents.
    """
    rows = _read_rows(source, record, parts=True)
    if "blockStarts" in rows:
        rows = _bed12_parts(rows, source_name(source))
    exons = rows[rows["type"] == "exon"].assign(feature="exon")
    coding = (
        rows[rows["type"].isin(["cds", "stop_codon"])]
        .groupby(["transcript", "chrom"], as_index=False)
        .agg(coding_start=("start", "min"), coding_end=("end", "max"))
    )
    spliced = exons.merge(coding, on=["transcript", "chrom"])
    left = spliced.assign(end=np.minimum(spliced["end"], spliced["coding_start"]))
    right = spliced.assign(start=np.maximum(spliced["start"], spliced["coding_end"]))
    left["feature"] = np.where(spliced["strand"] == "+", "utr5", "utr3")
    right["feature"] = np.where(spliced["strand"] == "+", "utr3", "utr5")
    stated = rows.assign(feature=rows["type"].map(_UTR_TYPES)).dropna(subset="feature")
    features = pd.concat(part[_FEATURE_COLUMNS] for part in (exons, stated, left, right))
    return features[features["end"] > features["start"]].drop_duplicates(ignore_index=True)


def _read_rows(source: TableSource, record: Record, parts: bool) -> pd.DataFrame:
    in_gff = is_path(source) and is_gff(source)
    rows = read_gff(source, parts) if in_gff else _read_bed(source, record)
    stranded = rows["strand"].isin(_STRANDS)
    named = ~rows["gene"].isin(["", "."])
    if not (stranded & named).any():
        cause = "genes need a name and a strand (+ or -); in a BED file, in columns 4 and 6"
        raise InputError(cause, source_name(source))
    if not parts:  # features are read beside the genes, so once is enough
        unstranded = rows.loc[named & ~stranded, "gene"].unique()
        record.leave_out("genes", len(unstranded), "no strand, so no known start", unstranded)
        record.leave_out("genes", int((~named).sum()), "no name")
    rows = rows[stranded & named]
    return _with_namesakes(rows.assign(strand=rows["strand"].map(_STRANDS)))


def _read_bed(source: TableSource, record: Record) -> pd.DataFrame:
    rows = read_regions(source, record, _BED_COLUMNS, positional=_BED_FIELDS)
    if "gene_id" not in rows:
        # A headerless BED6+1 can hold an ID where BED12 has a coordinate.
        seventh = rows.get("thickStart", pd.Series("", rows.index))
        rows["gene_id"] = seventh.where(seventh.str.match("ENS"), "")
    return rows.assign(type="transcript", transcript=rows.index, rank=UNTAGGED)


def _join_overlapping(spans: pd.DataFrame) -> pd.DataFrame:
    """One row for the overlapping transcripts of a name, in the file's order."""
    place = spans.groupby(["gene", "chrom", "strand"], sort=False).ngroup()
    loci = Intervals.of(spans.assign(chrom=place)).merged().frame().sort_values(["chrom", "start"])
    labels = spans.set_index(place)[["gene", "gene_id", "chrom", "strand"]]
    labels = labels[~labels.index.duplicated()].loc[loci["chrom"]].reset_index(drop=True)
    return labels.assign(start=loci["start"].to_numpy(), end=loci["end"].to_numpy())


def _bed12_parts(rows: pd.DataFrame, source: str) -> pd.DataFrame:
    """Each transcript's blocks as `exon` rows, and its thick part as a `cds` row."""
    lists = [rows[name].str.strip(",").str.split(",") for name in ("blockStarts", "blockSizes")]
    numeric = ["blockStarts", "blockSizes", "thickStart", "thickEnd"]
    valid = lists[0].str.len() == lists[1].str.len()
    for name in numeric:
        valid &= rows[name].str.fullmatch(r"\d{1,12}" + r"(,\d{1,12})*,?" * ("block" in name))
    if not valid.any():
        return rows  # twelve columns of some other kind
    if not valid.all():
        raise InputError("the BED12 blocks cannot be read", source, int(valid.idxmin()))
    offset, size = (items.explode().to_numpy(np.int64) for items in lists)
    exons = rows.loc[rows.index.repeat(lists[0].str.len())]
    exons = exons.assign(start=exons["start"] + offset, end=exons["start"] + offset + size)
    coding = rows.assign(start=rows["thickStart"].map(int), end=rows["thickEnd"].map(int))
    coding = coding[coding["end"] > coding["start"]]
    return pd.concat([exons.assign(type="exon"), coding.assign(type="cds")], ignore_index=True)
