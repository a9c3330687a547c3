"""Chooses the cells and peaks that take part, and accounts for the others."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pyreg.core.errors import LimitError, first_names, require
from pyreg.core.log import log
from pyreg.core.record import Record
from pyreg.io.reference.regions import MAX_COORDINATE, parse_region_names
from pyreg.links.fit.covariates import as_covariate
from pyreg.links.fit.presets import Preset
from pyreg.links.fit.windows import find_windows
from pyreg.model.cells import Cells
from pyreg.model.intervals import Intervals
from pyreg.options.links import Coaccess

MAX_GROUPS = 200
MIN_CELLS_PER_GROUP = 10


@dataclass(frozen=True)
class FitPlan:
    # Each group's cells, in order of barcode. By name, so that no number depends on `order`.
    rows: dict[str, np.ndarray]
    covariates: pd.DataFrame  # a row for each cell
    columns: np.ndarray  # the peaks' numbers among those of the cells
    peaks: Intervals  # in genomic order
    copies: np.ndarray  # which of `peaks` repeat another
    windows: list[np.ndarray]  # rows of `peaks`
    shown: np.ndarray  # which of `peaks` lie in the region asked for
    order: list[str]  # the groups, as the user has them


def plan_fit(cells: Cells, options: Coaccess, preset: Preset, record: Record) -> FitPlan:
    groupby, window, step = options.groupby, options.window, options.stride
    barcodes = cells.obs.index
    kept = np.ones(len(barcodes), bool)

    def leave_out(unfit: np.ndarray, reason: str) -> None:
        lost = barcodes[kept & unfit]
        record.leave_out("cells", len(lost), reason, lost, of=len(barcodes))
        kept[unfit] = False

    labels = cells.ordered_labels(groupby, "all")
    leave_out(labels.isna(), f"no label in {groupby}")
    table = pd.DataFrame(
        {name: as_covariate(cells.labels(name), name, record) for name in options.covariates or ()},
        index=pd.RangeIndex(len(barcodes)),
    )
    for name, values in table.items():
        leave_out(values.isna().to_numpy(), f"no value in {name}")
    leave_out(cells.depths() == 0, "no counts")
    order = cells.barcode_order()
    rows = _large_groups(np.asarray(labels), order[kept[order]], record)

    used = np.concatenate(list(rows.values()))
    columns = cells.peaks.genomic_order()
    peaks, is_open = cells.peaks[columns], _open_somewhere(cells, used)[columns]
    copies = np.zeros(len(peaks), bool)
    if len(peaks.merged()) < len(peaks):
        find_windows(peaks[is_open], window, step)  # refuses a pile of peaks
        copies = find_copies(peaks, cells.open_cells(used)[columns], record)
    repeated = copies & (not preset.on_metacells)  # the presets keep them, as published
    closed = ~is_open & ~repeated
    reason = "copies of a more open peak that they overlap"
    record.leave_out("peaks", int(repeated.sum()), reason, peaks.names[repeated])
    record.leave_out("peaks", int(closed.sum()), "closed in every cell", peaks.names[closed])
    fitted = ~repeated & ~closed
    peaks = peaks[fitted]
    windows = find_windows(peaks, window, step)
    require(windows, f"no two open peaks share a window of {window:,} bases, so none can be linked")
    alone = np.delete(peaks.names, np.concatenate(windows))
    record.leave_out("peaks", len(alone), "alone in their windows", alone)
    shown = _in_region(peaks, options.region)
    groups = [name for name in labels.categories if name in rows]
    return FitPlan(rows, table, columns[fitted], peaks, copies[fitted], windows, shown, groups)


def _in_region(peaks: Intervals, region: str | None) -> np.ndarray:
    if region is None:
        return np.ones(len(peaks), bool)
    inside = peaks.overlaps(Intervals.at([region.strip()], [0], [MAX_COORDINATE]))
    if not inside.any() and re.search(r"\d[-_][\d,]+\s*$", region):
        inside = peaks.overlaps(parse_region_names([region], "`region`"))
    require(
        inside.sum() > 1,
        f"`region` {region!r} holds fewer than two open peaks; give a contig or a stretch, such "
        f"as {peaks.chrom.iloc[0]} or {peaks.chrom.iloc[0]}:{peaks.start[0]}-{peaks.end[1]}",
    )
    return inside


def _large_groups(labels: np.ndarray, kept: np.ndarray, record: Record) -> dict[str, np.ndarray]:
    members = pd.Series(kept).groupby(labels[kept]).indices
    large = sorted(name for name, found in members.items() if len(found) >= MIN_CELLS_PER_GROUP)
    if len(large) > MAX_GROUPS:
        raise LimitError(f"there are {len(large):,} groups, and the limit is {MAX_GROUPS}")
    require(large, f"no group has {MIN_CELLS_PER_GROUP} labelled cells with counts")
    rows = {name: kept[members[name]] for name in large}
    small = [name for name in members if name not in rows]
    reason = f"in groups of fewer than {MIN_CELLS_PER_GROUP} cells"
    record.leave_out("cells", sum(len(members[name]) for name in small), reason, small, large=True)
    return rows


def _open_somewhere(cells: Cells, rows: np.ndarray) -> np.ndarray:
    is_open = np.zeros(len(cells.peaks), bool)
    for _, block in cells.blocks(among=rows):
        is_open[block.indices] = True
        if is_open.all():
            break
    return is_open


def find_copies(peaks: Intervals, open_cells: np.ndarray, record: Record) -> np.ndarray:
    """Which peaks repeat a more open one: the two share half of the shorter, or more.

    A copy would double each link of its original, false ones too. `peaks` is in genomic order.
    """
    left, right = peaks.overlap_pairs(peaks)
    left, right = left[left < right], right[left < right]
    overlapping = peaks.names[np.union1d(left, right)]
    if len(overlapping):
        record.checks["overlapping_peaks"] = len(overlapping)
        log.warning(
            "%s peaks overlap another (such as %s), and no such pair can pass as a link. "
            "Merge overlapping peaks and count again to use all of their fragments",
            f"{len(overlapping):,}",
            ", ".join(first_names(overlapping)),
        )
    shared = np.minimum(peaks.end[left], peaks.end[right]) - peaks.start[right]
    alike = 2 * shared >= np.minimum(peaks.lengths[left], peaks.lengths[right])
    pairs = np.column_stack([left, right])[alike]
    pairs = np.where(np.diff(open_cells[pairs]) > 0, pairs[:, ::-1], pairs)
    copies = np.zeros(len(peaks), bool)
    # Most open first, so that a peak is settled before it can displace another.
    for original, copy in pairs[np.argsort(-open_cells[pairs[:, 0]], kind="stable")].tolist():
        copies[copy] |= not copies[original]
    return copies
