"""What predictions are checked against: known edges, ChIP peaks and CRISPR tests."""

import pandas as pd

from pyreg.core.errors import InputError
from pyreg.core.record import Record, source_name
from pyreg.io.reference.regions import read_regions
from pyreg.io.store.networks import TF, TG
from pyreg.io.tables import Column, TableSource, read_table
from pyreg.model.genes import GeneNames

_GENE = Column("gene", aliases=("TargetGene", "measuredGeneSymbol", "TG", "target"))
_VERDICTS = dict.fromkeys(["true", "t", "yes", "1"], True) | dict.fromkeys(
    ["false", "f", "no", "0"], False
)


def read_pairs(source: TableSource, record: Record) -> pd.DataFrame:
    """`TF TG`, as the list spells them."""
    pairs = read_table(source, [TF, TG], record, positional=["TF", "TG"])
    if pairs.empty:
        raise InputError("the list holds no pairs", source_name(source))
    return pairs


def read_known_edges(source: TableSource, record: Record) -> tuple[GeneNames, set[tuple[int, int]]]:
    """The genes of a list such as TRRUST's, and its distinct pairs as positions among them."""
    table = read_pairs(source, record)
    genes = GeneNames.listed([*table["TF"], *table["TG"]])
    pairs = set(zip(genes.find(table["TF"]), genes.find(table["TG"]), strict=True))
    record.leave_out("known pairs", len(table) - len(pairs), "listed more than once")
    return genes, pairs


def read_chip_peaks(source: TableSource, record: Record) -> pd.DataFrame:
    """`chrom start end TF`, from a BED file whose name is the factor."""
    factor = Column("TF", aliases=("name", "factor"))
    return read_regions(source, record, [factor], positional=["chrom", "start", "end", "TF"])


def read_crispr_tests(source: TableSource, record: Record) -> pd.DataFrame:
    """`chrom start end gene regulated`, a row per tested element and gene."""
    verdict = Column("regulated", aliases=("significant", "positive", "label"))
    fields = ["chrom", "start", "end", "gene", "regulated"]
    tests = read_regions(source, record, [_GENE, verdict], positional=fields)
    regulated = tests["regulated"].str.lower().map(_VERDICTS)
    if regulated.isna().any():
        line = regulated.isna().idxmax()
        cause = f"regulated is {tests['regulated'][line]!r}; expected True or False"
        raise InputError(cause, source_name(source), line)
    return tests.assign(regulated=regulated.astype(bool))


def read_element_weights(source: TableSource, record: Record) -> pd.DataFrame:
    """`chrom start end gene weight`, as `pyreg elements` writes them."""
    fields = ["chrom", "start", "end", "gene", "weight"]
    return read_regions(source, record, [_GENE, Column("weight", "number")], positional=fields)
