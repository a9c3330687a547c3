"""BED and narrowPeak files, and regions spelled as names."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pyreg.core.errors import InputError, LimitError
from pyreg.core.record import Record, is_annotated, source_name
from pyreg.core.thresholds import CONFIDENT_Q, MAX_COORDINATE
from pyreg.io.store.result import OpenResult, is_whole, one_table
from pyreg.io.tables import Column, TableSource, column_names, locate, optional, read_table
from pyreg.model.intervals import PLACE, Intervals, Located
from pyreg.model.network import Network

CHROM = Column("chrom", aliases=("chr", "chromosome", "seqnames", "seqname", "contig"))
START = Column("start", "integer", aliases=("chromStart", "begin"))
END = Column("end", "integer", aliases=("chromEnd", "stop"))
PLACE_COLUMNS = (CHROM, START, END)
NAME = optional("name")
PEAK = Column("peak", aliases=("region", "RE", "element", "peak_id", "name"))
BED_FIELDS = ("chrom", "start", "end", "name", "score", "strand", "signal")
_LENGTH = Column("peak length", aliases=("length",), required=False, blank_ok=True, may_repeat=True)

# The last two numbers are the coordinates, whatever the contig's name holds.
_REGION_NAME = (
    r"^(?P<chrom>.+)[:_-](?P<start>\d[\d,]*(?:e\+\d+)?)[_:-](?P<end>\d[\d,]*(?:e\+\d+)?)"
    r"(?::[-+*])?$"  # the strand of a GRanges
)
# The usual names, which match several times as fast.
_PLAIN_NAME = r"^(?P<chrom>[^:_\n-]+)[:_-](?P<start>\d+)[_:-](?P<end>\d+)$"
# R's make.names turns every separator into a dot.
_DOTTED_NAME = r"^([^:-]+)\.(\d+)\.(\d+)$"
# UCSC's and RefSeq's names, once Seurat has turned their underscores into dashes.
_DASHED_CONTIG = r"^(?:chrUn-|N[CTWZ]-[A-Z]*\d)|^chr.*-(?:random|alt|fix)$"


def read_regions(
    source: TableSource,
    record: Record,
    extra: Sequence[Column] = (NAME,),
    positional: Sequence[str] | None = None,
) -> pd.DataFrame:
    """`chrom start end` and the `extra` columns that exist, row for row, indexed by line.

    Without a header they stand in that order, unless `positional` names the fields. A table
    without coordinates may spell them in its peaks' names, which then are their `name`. MACS's
    table is made 0-based.
    """
    table, columns = region_table(source, record), [*PLACE_COLUMNS, *extra]
    fields = [column.name for column in columns] if positional is None else positional
    try:
        regions = read_table(table, [*columns, _LENGTH], record, positional=fields)
    except InputError:
        if (named := _named_peaks(table, record)) is None:
            raise
        regions = _read_named(named, extra, record)
    if regions.empty:
        raise InputError("the table holds no regions", source_name(source))
    if _LENGTH.name in regions and _is_from_macs(table, regions, regions.pop(_LENGTH.name)):
        regions["start"] -= 1
    check_coordinates(regions, source_name(source), lines=regions.index.to_numpy())
    return regions


def _is_from_macs(table: TableSource, regions: pd.DataFrame, lengths: pd.Series) -> bool:
    """MACS's table counts from 1, as its lengths show unless someone has mended the starts."""
    stated = pd.to_numeric(lengths.str.replace(",", ""), errors="coerce")
    has_enrichment = locate([Column("fold_enrichment")], column_names(table, PLACE_COLUMNS))
    return bool(has_enrichment) and (stated == regions["end"] - regions["start"] + 1).mean() > 0.5


def region_table(source: Any, record: Record) -> TableSource:
    """The table of regions that a result or an object stands for."""
    if is_whole(source):
        table = one_table(source, "elements", "peak_genes")
        if OpenResult(source).command != "contrast":
            return table
        q = Column("q", "number", blank_ok=True)
        rows = read_table(table, [*PLACE_COLUMNS, q], record)
        differs = rows["q"] <= CONFIDENT_Q
        record.leave_out(
            "elements", int((~differs).sum()), f"q above {CONFIDENT_Q} in the contrast"
        )
        return rows[differs].drop_duplicates(PLACE)
    if is_annotated(source):
        from pyreg.io.cells.read import read_peak_set  # which imports this module

        source = read_peak_set(source, record)
    if isinstance(source, Network):
        source = source[:].elements  # an inferred one names all that were scored
    if isinstance(source, Intervals):
        return source.frame().assign(name=source.names)
    if isinstance(source, pd.DataFrame):
        is_indexed = any(_is_name(str(label)) for label in source.index[:1])
        return source.assign(peak=source.index) if is_indexed and "peak" not in source else source
    is_list = pd.api.types.is_list_like(source)
    return pd.DataFrame({"peak": list(source)}) if is_list else source


def _is_name(text: str) -> bool:
    return re.match(_REGION_NAME, text.strip()) is not None


def _named_peaks(table: TableSource, record: Record) -> TableSource | None:
    """The table if it has peaks' names in place of coordinates; of a network, its elements."""
    try:
        names = column_names(table, [PEAK])
    except InputError:
        return None
    if {"TF", "TG", "REs"} <= set(names):
        from pyreg.io.store.networks import load_network  # which imports this module

        return region_table(load_network(table, record, columns=()), record)
    is_list = len(names) == 1 and _is_name(names[0])
    is_named = locate([PEAK], names) and not locate([START, END], names)
    return table if is_list or is_named else None


def _read_named(table: TableSource, extra: Sequence[Column], record: Record) -> pd.DataFrame:
    # The `score` beside a peak's name is a link's, and not the signal that it is in a BED file.
    others = [column for column in extra if column.name not in ("name", "score", "summit")]
    rows = read_table(table, [PEAK, *others], record, positional=[PEAK.name])
    places = parse_region_names(names := rows.pop(PEAK.name), source_name(table))
    regions = places.set_axis(rows.index).join(rows)
    return regions.assign(name=names) if NAME in extra else regions


def read_intervals(source: TableSource, record: Record) -> Intervals:
    return Intervals.of(read_regions(source, record, ()))


def parse_region_names(names: Sequence[str] | pd.Index | pd.Series, source: object) -> pd.DataFrame:
    """`chrom start end` of names such as `chr1:1-2`, `chr1-1-2` and `chr4_GL456216_random_1_2`."""
    text = pc.utf8_trim_whitespace(pa.array(map(str, names), pa.large_string()))
    parts = pc.extract_regex(text, _PLAIN_NAME)
    if parts.null_count:
        parts = pc.extract_regex(text, _REGION_NAME)
    if parts.null_count:
        parts = pc.extract_regex(
            pc.replace_substring_regex(text, _DOTTED_NAME, r"\1:\2-\3"), _REGION_NAME
        )
    if parts.null_count:
        name = text[pc.index(pc.is_null(parts), True).as_py()].as_py()
        raise InputError(f"{name[:80]!r} is not a region name such as chr1:100-200", source)
    chrom = pc.struct_field(parts, "chrom")
    is_dashed = pc.match_substring_regex(chrom, _DASHED_CONTIG)
    chrom = pc.if_else(is_dashed, pc.replace_substring(chrom, "-", "_"), chrom)
    regions = pd.DataFrame({"chrom": chrom.to_pandas()})
    for side in ("start", "end"):
        digits = pc.replace_substring(pc.struct_field(parts, side), ",", "")
        regions[side] = digits.cast(pa.float64()).to_numpy()
    check_coordinates(regions, source)
    return regions.astype({"start": np.int64, "end": np.int64})


def check_coordinates(regions: Located, source: object, lines: np.ndarray | None = None) -> None:
    if isinstance(regions, Intervals):
        chrom, start, end = regions.chrom, regions.start, regions.end
    else:  # numbers that are too large are still floats here
        chrom, start, end = regions["chrom"], regions["start"].to_numpy(), regions["end"].to_numpy()
    for bad, error, cause in [
        (start < 0, InputError, "starts below 0"),
        (start > end, InputError, "starts after its end"),
        (end > MAX_COORDINATE, LimitError, f"ends past the limit of {MAX_COORDINATE:,}"),
    ]:
        if bad.any():
            row = int(bad.argmax())
            name = f"{chrom.iloc[row]}:{start[row]:.0f}-{end[row]:.0f}"
            raise error(f"{name} {cause}", source, None if lines is None else int(lines[row]))
