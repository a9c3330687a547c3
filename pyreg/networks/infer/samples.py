"""Samples in memory: elements with their openness, and expression."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyreg.core.cluster import cluster_map, connect
from pyreg.core.errors import InputError, first_names
from pyreg.core.parallel import resolve_threads
from pyreg.core.record import PathLike, Record, source_name
from pyreg.io.samples.expression import (
    ExpressionSource,
    expression_columns,
    find_column,
    own_column,
    read_expression_table,
)
from pyreg.io.samples.sheet import SampleFiles
from pyreg.model.contigs import contig_key, on_shared_contigs
from pyreg.networks.infer.openness import Openness, check_reads, measure_openness

_LEAST_PLACED_PEAKS = 0.01


@dataclass(frozen=True)
class Sample:
    """`elements` has `chrom start end openness`; `expression` is per million, by gene.

    Pseudobulk samples share all their elements, so they mark the well open ones as `called`.
    """

    name: str
    group: str | None
    elements: pd.DataFrame
    expression: pd.Series

    def keeping(self, elements: NDArray[np.bool_]) -> Self:
        return replace(self, elements=self.elements[elements].reset_index(drop=True))


def sheet_expression(
    sheet: Sequence[SampleFiles], genes: pd.DataFrame, record: Record, scale: str | None = None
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
    genes: pd.DataFrame,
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
    values = read_expression_table(
        table, record, [c for cs in own.values() for c in cs], genes, scale=scale
    )
    return {name: values[listed].mean(axis=1) for name, listed in own.items()}


def on_contigs_of(
    other_name: object, other: Iterable[str], source: object, peaks: pd.DataFrame, record: Record
) -> NDArray[np.bool_]:
    """Which peaks lie on a contig of the genes or the reads, which may cover part of the genome."""
    contigs = list(other)
    placed = on_shared_contigs("peaks", source, peaks["chrom"], other_name, contigs, record)
    shared = peaks["chrom"][placed].unique()
    if placed.mean() < _LEAST_PLACED_PEAKS and 2 * len(shared) < len(set(map(contig_key, contigs))):
        raise InputError(
            f"only {placed.sum():,} of {len(peaks):,} peaks lie on a contig of {other_name} "
            f"({', '.join(first_names(shared))}). The peaks have "
            f"{', '.join(first_names(peaks['chrom'][~placed]))}, and the other file has "
            f"{', '.join(first_names(contigs))}; give files that name their contigs alike",
            source,
        )
    return placed


def on_gene_contigs(
    genes: pd.DataFrame, source: object, peaks: pd.DataFrame, record: Record
) -> NDArray[np.bool_]:
    return on_contigs_of("the gene annotation", genes["chrom"].unique(), source, peaks, record)


def check_scheduler(scheduler: Any) -> None:
    """Refuse a wrong address before long work."""
    with connect(scheduler):
        pass


def with_openness(
    peaks: Sequence[pd.DataFrame],
    reads: Sequence[PathLike | None],
    record: Record,
    threads: int | None,
    scheduler: Any = None,
) -> list[pd.DataFrame]:
    """The peaks with `openness`: from the reads where there are some, else their `signal`."""
    jobs = {i: (Path(r).absolute(), peaks[i]) for i, r in enumerate(reads) if r is not None}
    for path, regions in jobs.values():
        check_reads(path, regions)
    measure = partial(_measure, threads=resolve_threads(threads) if scheduler is None else 1)
    results = cluster_map(measure, jobs.values(), scheduler=scheduler, threads=1)
    measured = dict(zip(jobs, results, strict=True))
    for i, result in measured.items():
        on_contigs_of(reads[i], result.contigs, "the peak file", peaks[i], record)
    skipped = sum(result.skipped_reads for result in measured.values())
    record.leave_out("reads", skipped, "unmapped, secondary, failed or duplicate")
    return [
        regions[["chrom", "start", "end"]].assign(
            openness=measured[i].values if i in measured else regions["signal"].astype(np.float64)
        )
        for i, regions in enumerate(peaks)
    ]


def _measure(job: tuple[Path, pd.DataFrame], threads: int) -> Openness:
    return measure_openness(*job, threads)
