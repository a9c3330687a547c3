"""The regions that `scan` is given, and of a table of peaks and genes, the linked ones."""

import pandas as pd

from pyreg.core.errors import InputError, no_match
from pyreg.core.record import Record, source_name
from pyreg.core.thresholds import CONFIDENT_Q, LIKELY
from pyreg.io.reference.regions import NAME, PLACE_COLUMNS, read_regions, region_table
from pyreg.io.store.result import one_table
from pyreg.io.tables import Column, column_names, locate, optional
from pyreg.model.genes import GeneNames
from pyreg.model.intervals import PLACE, Intervals
from pyreg.options.networks import Scan

_GENE, _GROUP = optional("gene"), optional("group", "sample")
_Q, _PROBABILITY = (
    Column(name, "number", required=False, blank_ok=True) for name in ("q", "probability")
)
# These mark the tables of link-genes and contrast, which list all that was tested.
_TESTED = {"correlation", "effect"}


def chosen_regions(options: Scan, record: Record) -> pd.DataFrame:
    """Distinct `chrom start end name`, and with `gene` the `genes` that each is linked to."""
    name = source_name(options.regions)
    source = region_table(one_table(options.regions, "elements", "peak_genes"), record)
    header = column_names(source, PLACE_COLUMNS)
    max_q, least = options.max_q, options.min_probability
    if max_q is None and "q" in header and _TESTED.intersection(header):
        max_q = CONFIDENT_Q
    if least is None and options.gene and "probability" in header:
        least = LIKELY
    record.parameters |= {"max_q": max_q, "min_probability": least}
    max_q = None if max_q == 1 else max_q

    needs = {
        "gene": (_GENE, options.gene),
        "group": (_GROUP, options.group),
        "max_q": (_Q, max_q),
        "min_probability": (_PROBABILITY, least),
    }
    columns = {keyword: column for keyword, (column, value) in needs.items() if value is not None}
    for keyword, column in columns.items():
        if not locate([column], header):
            raise InputError(f"`{keyword}` needs a table with a column {column.name!r}", name)
    # Beside a gene, `peak` is the peak's name, and not its summit as in narrowPeak.
    label = optional("name", "peak") if "gene" in header and "start" in header else NAME
    table = read_regions(source, record, [label, *columns.values()], [*PLACE, "name"])

    if options.group is not None:
        if absent := set(options.group) - set(present := table["group"].unique()):
            raise no_match("group", "`group`", sorted(absent), name, present)
        table = table[table["group"].isin(options.group)]
    if options.gene is not None:
        table = _of_genes(table, options.gene, name, record)
    if max_q is not None:
        table = _passing(table, table["q"] <= max_q, f"q above {max_q:g}", "max_q=1", name, record)
    if least is not None:
        passed, reason = table["probability"] >= least, f"a probability below {least:g}"
        table = _passing(table, passed, reason, "min_probability=0", name, record)

    repeated = Intervals.of(table).repeated()
    if "gene" not in header:  # where a peak rightly stands once for each gene
        record.leave_out("regions", int(repeated.sum()), "repeats of an earlier interval")
    regions = table[~repeated]
    if options.gene is not None:
        pairs = table.drop_duplicates([*PLACE, "gene"])
        regions = regions.join(pairs.groupby(PLACE)["gene"].agg(",".join).rename("genes"), on=PLACE)
    names = regions.get("name")
    if names is None or not names.is_unique or names.isin(["", "."]).any():
        regions = regions.assign(name=Intervals.of(regions).spelled())
    return regions


def _of_genes(table: pd.DataFrame, asked: list[str], name: str, record: Record) -> pd.DataFrame:
    listed = GeneNames(table["gene"].unique())
    rows = listed.find(asked)
    if (rows < 0).all():
        raise no_match("gene", "`gene`", asked, name, listed.names)
    absent = pd.Index(asked)[rows < 0]
    record.leave_out("genes", len(absent), f"no peak in {name}", absent)
    return table[table["gene"].isin(listed.names[rows[rows >= 0]])]


def _passing(
    table: pd.DataFrame, passed: pd.Series, reason: str, remedy: str, name: str, record: Record
) -> pd.DataFrame:
    if not passed.any():
        raise InputError(f"no region is left, as all have {reason}; `{remedy}` takes them", name)
    record.leave_out("rows of the regions", int((~passed).sum()), reason)
    return table[passed]
