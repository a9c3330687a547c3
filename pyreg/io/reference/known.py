"""What predictions are checked against: known edges, ChIP peaks and CRISPR tests."""

import pandas as pd

from pyreg.core.errors import InputError
from pyreg.core.record import Record, source_name
from pyreg.io.reference.regions import read_regions
from pyreg.io.store.networks import TF, TG, load_network
from pyreg.io.store.result import is_whole
from pyreg.io.tables import Column, TableSource, optional, read_table
from pyreg.model.genes import GeneNames
from pyreg.model.intervals import PLACE
from pyreg.model.network import Network

_GENE = Column("gene", aliases=("TargetGene", "measuredGeneSymbol", "TG", "target"))
_TRUE, _FALSE = ("true", "t", "yes", "1"), ("false", "f", "no", "0")


def read_pairs(source: TableSource, record: Record) -> pd.DataFrame:
    """`TF TG`, as the list spells them."""
    if isinstance(source, Network) or is_whole(source):
        source = load_network(source, record, need_elements=False).edge_table()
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
    return read_regions(source, record, [Column("TF", aliases=("name", "factor"))])


def read_crispr_tests(source: TableSource, record: Record) -> pd.DataFrame:
    """`chrom start end gene regulated`, a row per tested element and gene."""
    verdict = Column("regulated", aliases=("significant", "positive", "label"))
    tests = read_regions(source, record, [_GENE, verdict])
    verdicts = tests["regulated"].str.lower()
    for line, text in tests["regulated"][~verdicts.isin(_TRUE + _FALSE)].items():
        cause = f"regulated is {text!r}; expected True or False"
        raise InputError(cause, source_name(source), line)
    return tests.assign(regulated=verdicts.isin(_TRUE))


def read_element_weights(source: TableSource, record: Record) -> pd.DataFrame:
    """`chrom start end gene`, and `probability` or else `weight`, of one group of `elements`."""
    scores = [Column(name, "number", required=False) for name in ("probability", "weight")]
    columns, fields = [_GENE, *scores, optional("group", "sample")], [*PLACE, "gene", "weight"]
    table = read_regions(source, record, columns, positional=fields)
    if not any(score.name in table for score in scores):
        raise InputError("no column 'probability' or 'weight'", source_name(source))
    if "group" in table and table["group"].nunique() > 1:
        cause = "holds several groups; give the rows of the one that the tests were made in"
        raise InputError(cause, source_name(source))
    return table
