"""A measurement per gene or per peak, such as expression or a histone mark."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pyreg.core.errors import InputError, no_match
from pyreg.core.record import Record, source_name
from pyreg.io.cells.read import is_matrix, read_rna
from pyreg.io.reference.gene_lists import GENE
from pyreg.io.reference.regions import BED_FIELDS, PLACE_COLUMNS, parse_region_names, read_regions
from pyreg.io.samples.expression import gene_names
from pyreg.io.samples.expression_tables import open_expression
from pyreg.io.store.result import one_table
from pyreg.io.tables import (
    NUMBER,
    Column,
    TableSource,
    column_names,
    is_text_file,
    locate,
    read_table,
)
from pyreg.model.contigs import contig_codes, match_contigs, require_shared_contigs
from pyreg.model.genes import GeneNames
from pyreg.model.intervals import PLACE, Intervals

_PEAK = Column("peak", aliases=("name", "region"))
_GENE_LABELS = [GENE, Column("gene_id", aliases=("ensembl_id", "ensembl_gene_id"))]
_NOT_SIGNAL = ("name", "strand", "peak", "width", "")
# By the number of fields: bedGraph, BED5, BED6, broadPeak and narrowPeak.
_HEADERLESS_VALUE = {4: "value", 5: "score", 6: "score", 9: "signal", 10: "signal"}


def read_gene_signal(
    source: Any,
    genes: GeneNames,
    record: Record,
    groupby: str | None = None,
    obs: TableSource | None = None,
) -> pd.DataFrame:
    """Values by gene, as `genes` spells it. Single cells give the mean of each of `groupby`."""
    if isinstance(source, dict) or is_matrix(source := one_table(source, "expression")):
        values, labels = _group_means(source, record, groupby, obs)
    else:
        values, labels = _gene_rows(source, genes, record)
    names = gene_names(labels, genes, source_name(source), record).to_numpy()
    are_transcripts = 2 * (genes.find(*labels) >= 0).sum() < pd.Index(names).isin(genes.names).sum()
    return (
        values.groupby(names).sum(min_count=1) if are_transcripts else values.groupby(names).mean()
    )


def _gene_rows(
    source: Any, genes: GeneNames, record: Record
) -> tuple[pd.DataFrame, list[pd.Series]]:
    table = open_expression(source)
    table.check_header(genes)
    if table.has_header and table.layout is None:
        names = column_names(table.source)
        keys = [names[i] for i in locate(_GENE_LABELS, names).values()] or names[:1]
        table = replace(table, labels=keys)
    values = table.read(_numbers([c for c in table.columns if c not in table.labels]), record)
    return values, [values.pop(label) for label in table.labels]


@dataclass(frozen=True)
class PeakSignal:
    """Values at distinct places: named peaks, or the intervals of a track."""

    source: str
    places: Intervals
    values: pd.DataFrame
    is_track: bool

    def at(self, peaks: Intervals) -> pd.DataFrame:
        """A peak takes the row with its own coordinates. Failing that, in a track it takes the mean
        over its bases, with zero where nothing covers it.
        """
        require_shared_contigs(self.source, self.places.contigs, "the table of peaks", peaks.chrom)
        own = peaks.same_peaks_in(self.places)[0]
        values = self.values.reindex(own).reset_index(drop=True)
        if self.is_track:
            covered = (own < 0) & match_contigs(peaks.chrom, self.places.contigs).notna().to_numpy()
            values[covered] = self._mean_over_bases(peaks[covered])
        elif (own < 0).all():
            names = self.places.names
            raise no_match("peak", self.source, names, "the table of peaks", peaks.names)
        return values

    def _mean_over_bases(self, peaks: Intervals) -> np.ndarray:
        peak, row = peaks.overlap_pairs(self.places)
        start = np.maximum(peaks.start[peak], self.places.start[row])
        bases = np.minimum(peaks.end[peak], self.places.end[row]) - start
        sums = np.zeros((len(peaks), len(self.values.columns)))
        np.add.at(sums, peak, self.values.to_numpy()[row] * bases[:, None])
        return sums / np.maximum(peaks.lengths[:, None], 1)


def read_peak_signal(source: TableSource, record: Record) -> PeakSignal:
    """From a table of peak names or of intervals. The rows of one place are averaged."""
    name, names = source_name(source), column_names(source, PLACE_COLUMNS)
    place = locate(PLACE_COLUMNS, names)
    is_headerless = is_text_file(source) and all(NUMBER.fullmatch(n) for n in names[1:3])
    is_headerless &= bool(names[0]) and not locate([_PEAK], names[:1])
    is_track = len(place) == len(PLACE) or (is_headerless and len(names) > 2)
    if not is_track:
        rows = _read_named(source, names, is_headerless, record)
    elif is_headerless:
        if len(names) not in _HEADERLESS_VALUE:
            cause = "without a header, it must be a bedGraph, BED or narrowPeak file"
            raise InputError(cause, name)
        value = Column(_HEADERLESS_VALUE[len(names)], "number", blank_ok=True)
        rows = read_regions(source, record, [value], None if len(names) == 4 else BED_FIELDS)
    else:
        others = [n for i, n in enumerate(names) if i not in place.values()]
        rows = read_regions(source, record, _numbers(others), positional=())
    if len(rows.columns) == len(PLACE):
        raise InputError("the table has no column of values", name)
    same = rows.groupby([*contig_codes(rows["chrom"]), "start", "end"])
    values = same[[column for column in rows if column not in PLACE]].mean()
    places = Intervals.of(rows.iloc[np.unique(same.ngroup(), return_index=True)[1]])
    return PeakSignal(name, places, values.reset_index(drop=True), is_track)


def _read_named(
    source: TableSource, names: list[str], is_headerless: bool, record: Record
) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame) and source.index.dtype.kind not in "iu":
        source, names = source.reset_index(names=_PEAK.name), [_PEAK.name, *names]
    names = [_PEAK.name, "value"] if is_headerless else names
    key = names[locate([_PEAK], names).get(_PEAK.name, 0)]
    wanted = [Column(key), *_numbers([name for name in names if name != key])]
    values = read_table(source, wanted, record, positional=names if is_headerless else ())
    places = parse_region_names(values.pop(key), source_name(source))
    return places.join(values.reset_index(drop=True))


def _numbers(names: list[str]) -> list[Column]:
    return [Column(n, "number", blank_ok=True) for n in names if n.lower() not in _NOT_SIGNAL]


def _group_means(
    source: Any, record: Record, groupby: str | None, obs: TableSource | None
) -> tuple[pd.DataFrame, list[pd.Series]]:
    if groupby is None:
        raise InputError("single cells need `groupby`, to be averaged by", source_name(source))
    rna = read_rna(source, record, obs=obs, signed=True)
    labels = rna.labels(groupby)
    record.leave_out("RNA cells", int(labels.isna().sum()), "no group", labels.index[labels.isna()])
    means = rna.aggregate(labels, assay="rna", mean=True)[rna.ordered_labels(groupby).categories]
    return means, [rna.genes["gene"], rna.genes["gene_id"]]
