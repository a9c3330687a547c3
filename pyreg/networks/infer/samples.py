"""Samples in memory: elements with their openness, and expression."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyreg.core.arrays import Indices
from pyreg.core.cluster import connect
from pyreg.core.errors import InputError, first_names
from pyreg.core.log import log, silenced
from pyreg.core.parallel import resolve_threads
from pyreg.core.record import PathLike, Record, source_name
from pyreg.io.reference.genome import Genome
from pyreg.io.samples.expression import (
    expression_columns,
    find_column,
    own_column,
    read_expression_table,
)
from pyreg.io.samples.expression_tables import ExpressionSource
from pyreg.io.samples.peaks import read_peak_calls
from pyreg.io.samples.sheet import SampleFiles
from pyreg.io.store.checkpoints import Checkpoints, Piece, resumed_map
from pyreg.model.contigs import contig_key, on_shared_contigs
from pyreg.model.genes import GeneNames, Genes
from pyreg.model.intervals import Intervals
from pyreg.networks.infer.openness import check_reads, measure_openness

_LEAST_PLACED_PEAKS = 0.01


@dataclass(frozen=True, eq=False)
class OpenPeaks:
    """Pseudobulk samples share all their elements, so they mark the well open ones as `called`."""

    elements: Intervals
    openness: NDArray[np.float64]
    called: NDArray[np.bool_] | None = None

    def __getitem__(self, rows: NDArray[np.bool_]) -> "OpenPeaks":
        called = None if self.called is None else self.called[rows]
        return OpenPeaks(self.elements[rows], self.openness[rows], called)

    @property
    def presence(self) -> NDArray[np.float64]:
        """1 for an open peak. A pseudobulk sample's peak may be open only in other samples, so it
        counts in proportion while it is below the background, an openness of 1.
        """
        return np.sign(self.openness) if self.called is None else np.minimum(self.openness, 1)

    def quantiles(self, favoured: Indices | None = None) -> NDArray[np.float64]:
        """Each peak's rank among the open ones, from 0 to 1. The `favoured` rows win ties."""
        level = 2 * np.unique(self.openness, return_inverse=True)[1]
        if favoured is not None:
            level[favoured] += 1
        present = self.presence
        count = np.bincount(level, present)
        return (np.cumsum(count) - count / 2)[level] / (present.sum() or 1) * (present > 0)


@dataclass(frozen=True, eq=False)
class Sample:
    name: str
    group: str | None
    peaks: OpenPeaks
    expression: pd.Series  # per million, by gene


def sheet_samples(
    sheet: Sequence[SampleFiles],
    genes: Genes,
    record: Record,
    scale: str | None,
    genome: Genome | None = None,
) -> list[Sample]:
    """The checked samples. Their peaks' signal stands for the openness until `with_openness`."""
    expression, samples = sheet_expression(sheet, genes, record, scale), []
    calls = [OpenPeaks(*read_peak_calls(row.peaks, record)) for row in sheet]

    def placed(peaks: Intervals, source: object, notes: Record) -> NDArray[np.bool_]:
        kept = genome.covers(peaks, notes, "peaks", source) if genome else np.ones(len(peaks), bool)
        on_gene_contigs(genes, source, peaks[kept], notes)
        return kept

    mostly_lost = []
    for row, peaks in zip(sheet, calls, strict=True):
        with silenced():  # each file is checked, and a peak that several lose counts once
            peaks = peaks[placed(peaks.elements, row.peaks, notes := Record("check"))]
        mostly_lost += [row.name] * any("of" in entry for entry in notes.left_out)
        if row.reads is not None:
            check_reads(row.reads, peaks.elements)
        samples.append(Sample(row.name, row.group, peaks, expression[row.name]))
    placed(Intervals.distinct(each.elements for each in calls), "the peak files", record)
    if 0 < len(mostly_lost) < len(sheet):
        cause = "on contigs that the genome or the genes lack, unlike the other samples'"
        log.warning("WARNING: most peaks of %s are %s.", ", ".join(first_names(mostly_lost)), cause)
    return samples


def sheet_expression(
    sheet: Sequence[SampleFiles], genes: GeneNames | None, record: Record, scale: str | None = None
) -> dict[str, pd.Series]:
    """Each sample's expression; `scale` is for rows that state none. A table is read once."""
    found: dict[str, pd.Series] = {}
    for table, stated in dict.fromkeys((row.expression, row.scale) for row in sheet):
        present = expression_columns(table)
        columns = {
            row.name: row.columns or [own_column(present, row.name, table)]
            for row in sheet
            if (row.expression, row.scale) == (table, stated)
        }
        found |= mean_expression(table, columns, genes, record, stated or scale)
    return {row.name: found[row.name] for row in sheet}


def mean_expression(
    table: ExpressionSource,
    columns: Mapping[str, Sequence[str]],
    genes: GeneNames | None,
    record: Record,
    scale: str | None,
) -> dict[str, pd.Series]:
    """For each name, the mean of its columns, each of them per million."""
    present = expression_columns(table)

    def spelled(column: str) -> str:
        if (found := find_column(present, column)) is None:
            cause = f"no column {column!r}; the columns are {', '.join(first_names(present, 20))}"
            raise InputError(cause, source_name(table))
        return found

    own = {name: list(map(spelled, listed)) for name, listed in columns.items()}
    wanted = [column for listed in own.values() for column in listed]
    values = read_expression_table(table, record, wanted, genes, scale=scale)
    return {name: values[listed].mean(axis=1) for name, listed in own.items()}


def on_contigs_of(
    other_name: object, other: Iterable[str], source: object, peaks: Intervals, record: Record
) -> NDArray[np.bool_]:
    """Which peaks lie on a contig of the genes or the reads, which may cover part of the genome."""
    contigs = list(other)
    placed = on_shared_contigs("peaks", source, peaks.chrom, other_name, contigs, record)
    shared = peaks.chrom[placed].unique()
    if placed.mean() < _LEAST_PLACED_PEAKS and 2 * len(shared) < len(set(map(contig_key, contigs))):
        raise InputError(
            f"only {placed.sum():,} of {len(peaks):,} peaks lie on a contig of {other_name} "
            f"({', '.join(first_names(shared))}). The peaks have "
            f"{', '.join(first_names(peaks.chrom[~placed]))}, and the other file has "
            f"{', '.join(first_names(contigs))}; give files that name their contigs alike",
            source,
        )
    return placed


def on_gene_contigs(
    genes: Genes, source: object, peaks: Intervals, record: Record
) -> NDArray[np.bool_]:
    return on_contigs_of("the gene annotation", genes.bodies.chrom.unique(), source, peaks, record)


def check_scheduler(scheduler: Any) -> None:
    """Refuse a wrong address before long work."""
    with connect(scheduler):
        pass


def with_openness(
    peaks: Sequence[OpenPeaks],
    reads: Sequence[PathLike | None],
    record: Record,
    threads: int | None,
    scheduler: Any = None,
    pieces: Checkpoints | None = None,
) -> list[OpenPeaks]:
    """The peaks, with their openness measured anew where there are reads."""
    jobs = {i: (Path(r).absolute(), peaks[i].elements) for i, r in enumerate(reads) if r}
    measure = partial(_measure, threads=resolve_threads(threads) if scheduler is None else 1)
    how = {"kind": "openness", "scheduler": scheduler, "threads": 1}
    results = resumed_map(measure, jobs.get, list(jobs), pieces or Checkpoints(None), **how)
    measured = list(peaks)
    skipped = 0
    for i, result in zip(jobs, results, strict=True):
        on_contigs_of(
            reads[i], result["contigs"].tolist(), "the peak file", peaks[i].elements, record
        )
        measured[i] = replace(peaks[i], openness=result["values"])
        skipped += int(result["skipped_reads"])
    record.leave_out("reads", skipped, "unmapped, secondary, failed or duplicate")
    return measured


def read_files(reads: Sequence[PathLike | None]) -> list[Path | None]:
    """As `checkpoints` takes them."""
    return [Path(each) if each else None for each in reads]


def highest_over(elements: Intervals, regions: Intervals, values: np.ndarray) -> np.ndarray:
    """For each element, the highest value of the regions that it overlaps, or 0."""
    element, region = elements.overlap_pairs(regions)
    highest = np.zeros(len(elements))
    np.maximum.at(highest, element, values[region])
    return highest


def _measure(job: tuple[Path, Intervals], threads: int) -> Piece:
    return {name: np.asarray(own) for name, own in vars(measure_openness(*job, threads)).items()}
