"""Cells or bulk samples as units x peaks, on one set of peaks and with their labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from pyreg.core.errors import InputError, first_names, require
from pyreg.core.parallel import batches
from pyreg.core.record import Record
from pyreg.io.cells.sparse import stack_rows
from pyreg.io.samples.peaks import read_peak_calls
from pyreg.io.samples.sheet import SampleFiles
from pyreg.model.cells import Cells
from pyreg.model.contigs import require_shared_contigs
from pyreg.model.intervals import Intervals
from pyreg.networks.infer.openness import check_reads
from pyreg.networks.infer.samples import OpenPeaks, highest_over, with_openness

LABELS = ["within", "group", "donor"]
_SUMS_AT_ONCE = 50_000_000


@dataclass(frozen=True, eq=False)
class Units:
    """Samples, or sums of cells.

    Attributes:
        labels: `within group donor`, in the user's order. What was not given is "".
        values: Units x features. In a sample's peak calls, 0 is a peak that was not called.
        features: The peaks as `Intervals`, or the genes' names.
        are_pools: Whether `donor` only numbers arbitrary pools of a group's cells.
    """

    labels: pd.DataFrame
    values: csr_array
    features: Any
    are_counts: bool
    are_pools: bool = False


def cell_units(
    cells: Cells,
    record: Record,
    groupby: str | None,
    donor: str | None = None,
    within: str | None = None,
    *,
    min_cells: int = 1,
    pools: int = 1,
    assay: str = "atac",
) -> Units:
    """The sum of each group's cells by donor. Without donors they are dealt into `pools`."""
    measured, what = cells.assays[assay], "cells" if assay == "atac" else "RNA cells"
    columns = zip(LABELS, (within, groupby, donor), strict=True)
    labels = pd.DataFrame({name: cells.ordered_labels(column) for name, column in columns})
    labels = labels.iloc[measured.rows].reset_index(drop=True)
    barcodes = cells.obs.index[measured.rows]
    remedy = "Give coarser groups, or lower `min_cells`."
    for lost, reason in [
        (labels.isna().any(axis=1).to_numpy(), "no label"),
        (np.diff(measured.matrix.indptr) == 0, "no counts"),
    ]:
        lost = labels.index[lost[labels.index]]
        record.leave_out(what, len(lost), reason, barcodes[lost])
        labels = labels.drop(lost)
    few = labels.groupby(LABELS, observed=True)["group"].transform("size") < min_cells
    unit = "donor in a group" if donor else "group"
    require(not few.all(), f"no {unit} has {min_cells} {what}. {remedy}")
    names = (" ".join(filter(None, row)) for row in labels[few].drop_duplicates().to_numpy())
    reason = f"fewer than {min_cells} of their {unit}"
    record.leave_out(what, few.sum(), reason, names, of=len(labels), remedy=remedy)
    labels = labels[~few]
    if not donor:
        # By a hash of the barcode, so that the order of the cells changes nothing.
        hashes = pd.util.hash_array(barcodes[labels.index].to_numpy(object))
        labels = labels.iloc[np.argsort(hashes, kind="stable")]
        labels = labels.assign(donor=labels.groupby(LABELS, observed=True).cumcount() % pools)
    members = labels.groupby(LABELS, observed=True)
    unit_of = np.full(len(cells), -1)
    unit_of[measured.rows[labels.index]] = members.ngroup()
    waves = batches(members.ngroups, _SUMS_AT_ONCE // measured.matrix.shape[1] + 1)
    totals = (total for wave in waves for total in cells.sums(unit_of, wave, assay))
    rows = (csr_array(total[None].astype(np.float32)) for total in totals)
    values = stack_rows(rows, measured.matrix.shape[1])
    table = members.size().index.to_frame(index=False).astype(str)
    return Units(table, values, measured.features, measured.scale == "counts", not donor)


def sheet_labels(sheet: Sequence[SampleFiles]) -> pd.DataFrame:
    """Without those columns, each sample is its own group and its own donor."""
    for column in ("group", "donor"):
        lacking = [row.name for row in sheet if getattr(row, column) is None]
        if 0 < len(lacking) < len(sheet):
            names = ", ".join(first_names(lacking))
            raise InputError(f"some samples have no {column} ({names}); give one to all or to none")
    rows = [("", row.group or row.name, row.donor or row.name) for row in sheet]
    return pd.DataFrame(rows, columns=LABELS)


def sheet_units(sheet: Sequence[SampleFiles], record: Record) -> Units:
    """The samples' signal on the union of their peaks; `with_reads` measures it from reads."""
    labels = sheet_labels(sheet)
    calls = [read_peak_calls(row.peaks, record) for row in sheet]
    for row, (own, _) in zip(sheet, calls, strict=True):
        require_shared_contigs(sheet[0].peaks, calls[0][0].chrom, row.peaks, own.chrom)
    peaks = Intervals.concat(own for own, _ in calls)
    peaks = peaks.merged()
    # Files may spell a contig differently.
    spelling = peaks.chrom.astype(str).groupby(peaks.contig_ranks()).transform("first")
    peaks = Intervals.at(spelling, peaks.start, peaks.end)[peaks.genomic_order()]
    for row in sheet:
        if row.reads is not None:
            check_reads(row.reads, peaks)
    values = np.array([highest_over(peaks, own, signal) for own, signal in calls], np.float32)
    # A table of counts in shared peaks is whole numbers, with the same peaks for every sample.
    are_counts = all(len(own) == len(calls[0][0]) for own, _ in calls) and bool(
        (values == np.rint(values)).all() and values.max() > 1
    )
    return Units(labels, csr_array(values), peaks, are_counts)


def with_reads(
    units: Units, sheet: Sequence[SampleFiles], record: Record, threads: int | None
) -> Units:
    """Where the sheet has reads, every sample's openness in every peak."""
    if sheet[0].reads is None:
        return units
    blank = [OpenPeaks(units.features, np.zeros(len(units.features)))] * len(sheet)
    measured = with_openness(blank, [row.reads for row in sheet], record, threads)
    values = np.array([each.openness for each in measured], np.float32)
    return Units(units.labels, csr_array(values), units.features, are_counts=False)
