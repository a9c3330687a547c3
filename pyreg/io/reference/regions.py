"""BED and narrowPeak files, and regions spelled as names."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pyreg.core.errors import InputError, LimitError
from pyreg.core.record import Record, source_name
from pyreg.core.thresholds import MAX_COORDINATE
from pyreg.io.tables import Column, TableSource, optional, read_table
from pyreg.model.intervals import Intervals, Located

CHROM = Column("chrom", aliases=("chr", "chromosome", "seqnames", "seqname", "contig"))
START = Column("start", "integer", aliases=("chromStart", "begin"))
END = Column("end", "integer", aliases=("chromEnd", "stop"))
PLACE_COLUMNS = (CHROM, START, END)
NAME = optional("name")
BED_FIELDS = ("chrom", "start", "end", "name", "score", "strand", "signal")

# The last two numbers are the coordinates, whatever the contig's name holds.
_REGION_NAME = (
    r"^(?P<chrom>.+)[:_-](?P<start>\d[\d,]*(?:e\+\d+)?)[_:-](?P<end>\d[\d,]*(?:e\+\d+)?)$"
)


def read_regions(
    source: TableSource,
    record: Record,
    extra: Sequence[Column] = (NAME,),
    positional: Sequence[str] | None = None,
) -> pd.DataFrame:
    """`chrom start end` and the `extra` columns that exist, row for row, indexed by line.

    Without a header they stand in that order, unless `positional` names the fields.
    """
    columns = [*PLACE_COLUMNS, *extra]
    fields = [column.name for column in columns] if positional is None else positional
    regions = read_table(source, columns, record, positional=fields)
    if regions.empty:
        raise InputError("the table holds no regions", source_name(source))
    check_coordinates(regions, source_name(source), lines=regions.index.to_numpy())
    return regions


def read_intervals(source: TableSource, record: Record) -> Intervals:
    return Intervals.of(read_regions(source, record, ()))


def parse_region_names(names: Sequence[str] | pd.Index | pd.Series, source: object) -> pd.DataFrame:
    """`chrom start end` of names such as `chr1:1-2`, `chr1-1-2` and `chr4_GL456216_random_1_2`."""
    text = pc.utf8_trim_whitespace(pa.array(map(str, names), pa.large_string()))
    parts = pc.extract_regex(text, _REGION_NAME)
    if parts.null_count:
        name = text[pc.index(pc.is_null(parts), True).as_py()].as_py()
        raise InputError(f"{name[:80]!r} is not a region name such as chr1:100-200", source)
    regions = pd.DataFrame({"chrom": pc.struct_field(parts, "chrom").to_pandas()})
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
