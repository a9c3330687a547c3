"""A group's accessibility along the genome, for the locus view and for bigWig files.

It is per million of the group's depth. A group's cells are summed, and its samples averaged.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyreg.core.arrays import Indices
from pyreg.core.errors import InputError, first_names, require
from pyreg.core.parallel import progress
from pyreg.core.per_sample import samples_of
from pyreg.core.record import PathLike, Record, source_name
from pyreg.core.spill import Spill
from pyreg.core.thresholds import MAX_COORDINATE
from pyreg.io.cells.listed import list_fragments
from pyreg.io.cells.read import is_matrix, stream_cells
from pyreg.io.samples.peaks import read_peak_calls
from pyreg.io.samples.read_tracks import ReadFile, depth, is_fragments
from pyreg.io.samples.reads import contig_lengths, holds_track
from pyreg.io.samples.sheet import read_sample_sheet
from pyreg.io.samples.tracks import bigwig_total, read_steps, steps_near
from pyreg.model.cells import Cells
from pyreg.model.contigs import contig_key, require_shared_contigs
from pyreg.model.intervals import Intervals
from pyreg.networks.contrast.units import cell_units, sheet_labels
from pyreg.networks.infer.samples import highest_over

# A read counts in every bin of so many bases that it reaches into.
BIN = 50
ALL_CELLS = "all"

_POSITION_BITS = MAX_COORDINATE.bit_length() + 1


class Accessibility:
    """Where each unit's signal changes, kept on disk. A unit is a sample, or a sum of cells.

    Attributes:
        groups: In the user's order.
        measure: What the values are.
        has_peaks: Whether the values are those of whole peaks, and not of reads.
        ends: By contig, where its last signal ends; 0 for one that is out of view.
        lengths: Those of the contigs, where an alignment file states them.
    """

    def __init__(self, group_of_unit: Sequence[str], counted: str, view: Intervals | None) -> None:
        self._group, groups = pd.factorize(pd.Series(group_of_unit))
        self.groups, self.measure = list(groups), f"{counted} per million"
        self.has_peaks = counted not in ("reads", "fragments", "signal")
        self.ends: dict[str, int] = {}
        self.lengths: dict[str, int] = {}
        self._view = None if view is None else view.widened(BIN, BIN)
        self._depth, self._spill = np.zeros(len(self._group)), Spill()
        self._spellings: dict[str, str] = {}
        self._rows: list[dict[str, list[tuple[int, int]]]] = [{} for _ in groups]

    def steps(self, group: str) -> Iterator[tuple[str, Indices, Indices, np.ndarray]]:
        """For each contig by name, the starts, ends and values of the stretches with a signal."""
        scale = 1e6 / np.maximum(self._depth, 1e-300) / np.bincount(self._group)[self._group]
        for contig, spans in sorted(self._rows[self.groups.index(group)].items()):
            rows = self._spill.read(spans)
            edges, at = np.unique(rows["position"], return_inverse=True)
            value = np.bincount(at, rows["change"] * scale[rows["unit"]]).cumsum()
            # Whole numbers tell where there is nothing, which the rounded sums above cannot.
            is_covered = np.bincount(at, rows["opened"]).cumsum()[:-1] > 0
            values = value[:-1][is_covered].astype(np.float32)
            yield contig, edges[:-1][is_covered], edges[1:][is_covered], values

    def add_peaks(self, unit: int, peaks: Intervals, signal: np.ndarray) -> None:
        """Where peaks overlap, the highest stands for all."""
        self._depth[unit] = signal.sum()
        self._learn(peaks.contigs)
        kept = (signal > 0) & (peaks.lengths > 0 if self._view is None else self._in_view(peaks))
        peaks, signal = peaks[kept], signal[kept]
        merged = peaks.merged()
        self._add(merged, np.full(len(merged), unit), highest_over(merged, peaks, signal))

    def add_reads(self, file: ReadFile, unit_of_cell: Indices, record: Record) -> None:
        cells, others = len(unit_of_cell), 0
        is_sampled = self._view is not None and file.is_worth_sampling
        depths = file.sampled(cells) if is_sampled else np.zeros(cells)
        if self._view is not None and is_sampled:
            self._learn(file.contigs)
            batches = file.near(self._view)
        else:
            batches = iter(progress("Reading", iterable=file.batches(), unit=" batches"))
        for reads, cell in batches:
            if not is_sampled:
                depths += depth(reads, cell, cells)
                self._learn(reads.contigs)
            others += (cell < 0).sum()
            kept = (cell >= 0) & (reads.lengths > 0 if self._view is None else self._in_view(reads))
            reads = reads[kept]
            bins = replace(reads, start=reads.start // BIN * BIN, end=-(-reads.end // BIN) * BIN)
            self._add(bins, unit_of_cell[cell[kept]], np.ones(len(bins)))
        for name, length in (file.lengths or {}).items():
            self.lengths[self._spellings.get(contig_key(name), name)] = length
        if not depths.any():
            whose = " of a barcode in `obs`; compare their prefixes and suffixes (-1)"
            raise InputError("there is no read" + whose * bool(others or cells > 1), file.path)
        record.leave_out(
            "fragments", others, "in view, " * is_sampled + "of barcodes without a group"
        )
        self._depth += np.bincount(unit_of_cell, depths, len(self._depth))

    def add_track(self, unit: int, path: PathLike) -> None:
        """A track's depth is its signal summed over bins."""
        lengths = contig_lengths(path) or {}
        self._learn(lengths)
        is_indexed = self._view is not None and bool(lengths)
        total = bigwig_total(path) if is_indexed else 0
        steps = steps_near(path, self._view) if self._view and is_indexed else read_steps(path)
        for places, values in steps:
            self._learn(places.contigs)
            is_nuclear = np.array([contig_key(name) != "m" for name in places.contigs])
            total += 0 if is_indexed else (values * places.lengths) @ is_nuclear[places.contig]
            kept = places.lengths > 0 if self._view is None else self._in_view(places)
            kept &= values > 0
            self._add(places[kept], np.full(kept.sum(), unit), values[kept])
        self.lengths |= {self._spellings[contig_key(name)]: size for name, size in lengths.items()}
        self._depth[unit] = total / BIN

    def check(self, source: object, record: Record) -> None:
        if self._view is not None:
            require_shared_contigs("the view", self._view.contigs, source_name(source), self.ends)
        empty = [self.groups[number] for number in self._group[self._depth == 0]]
        require(not empty, f"there is no signal at all in {', '.join(first_names(empty))}")

    def _in_view(self, places: Intervals) -> np.ndarray:
        return places.overlaps(self._view)

    def _learn(self, contigs: Any) -> None:
        """Files may spell a contig differently. The first spelling stands."""
        for name in contigs:
            self.ends.setdefault(self._spellings.setdefault(contig_key(name), name), 0)

    def _add(self, places: Intervals, unit: Indices, value: np.ndarray) -> None:
        if not len(places):
            return
        track = (unit.astype(np.int64) * len(places.contigs) + places.contig) << _POSITION_BITS
        both = np.concatenate([track + places.start, track + places.end])
        keys, at = np.unique(both, return_inverse=True)
        track, position = np.divmod(keys, 1 << _POSITION_BITS)
        rows = {
            "position": position,
            "unit": (track // len(places.contigs)).astype(np.int32),
            "change": np.bincount(at, np.concatenate([value, -value])),
            "opened": np.bincount(at, np.repeat([1, -1], len(places))).astype(np.int32),
        }
        tracks, starts = np.unique(track, return_index=True)
        before = self._spill.rows
        for own, start, stop in zip(tracks, starts, [*starts[1:], len(keys)], strict=True):
            number, contig = divmod(own, len(places.contigs))
            name = self._spellings[contig_key(places.contigs[contig])]
            spans = self._rows[self._group[number]].setdefault(name, [])
            spans.append((before + start, before + stop))
            self.ends[name] = max(self.ends[name], int(position[stop - 1]))
        self._spill.append(pd.DataFrame(rows))


def of_samples(source: Any, record: Record, view: Intervals | None = None) -> Accessibility:
    """From a sheet's reads or, without those, its peaks. With `view`, only there."""
    sheet = read_sample_sheet(source, record, needs_expression=False)
    paths = [row.reads for row in sheet if row.reads is not None]
    files = [ReadFile(path) for path in paths if not holds_track(path)]
    if 0 < len(files) < len(paths):
        cause = (
            "the heights of tracks and of reads cannot be compared; give one kind for all samples"
        )
        raise InputError(cause, source_name(source))
    counted = "signal" if paths else "peak signal"
    if files:
        counted = "reads" if files[0].is_aligned else "fragments"
    tracks = Accessibility(list(sheet_labels(sheet)["group"]), counted, view)
    for unit, row in enumerate(sheet):
        if files:
            tracks.add_reads(files[unit], np.array([unit]), record)
        elif paths:
            tracks.add_track(unit, paths[unit])
        else:
            tracks.add_peaks(unit, *read_peak_calls(row.peaks, record))
    tracks.check(source, record)
    return tracks


def of_cells(source: Any, how: Any, record: Record, view: Intervals | None = None) -> Accessibility:
    """From a matrix or a fragments file, by the options `groupby`, `obs` and `layer` of `how`."""
    if not is_matrix(source) and all(map(is_fragments, samples_of(source).values())):
        tracks = _of_fragments(source, how, record, view)
    else:
        cells = stream_cells(source, record, obs=how.obs, layer=how.layer)
        cells.require_counts()
        units = cell_units(cells, record, how.groupby)
        groups = [name or ALL_CELLS for name in units.labels["group"]]
        tracks = Accessibility(groups, "counts in peaks", view)
        for unit in range(len(groups)):
            tracks.add_peaks(unit, units.features, units.values[[unit]].toarray()[0].astype(float))
    tracks.check(source, record)
    return tracks


def _of_fragments(source: Any, how: Any, record: Record, view: Intervals | None) -> Accessibility:
    require(how.layer is None, "fragments have no `layer`")
    listed = list_fragments(source, how.obs, record, by_sample=True)
    table = listed.table
    labels = Cells(table, {}).ordered_labels(how.groupby)
    has_label = labels.codes >= 0
    require(has_label.any(), f"no cell has a label in {how.groupby!r}")
    record.leave_out("cells", int((~has_label).sum()), "no label", table.index[~has_label])
    tracks = Accessibility([name or ALL_CELLS for name in labels.categories], "fragments", view)
    for path, rows, barcodes in listed.files.values():
        if (kept := has_label[rows]).any():
            tracks.add_reads(ReadFile(path, barcodes[kept]), labels.codes[rows[kept]], record)
    return tracks
