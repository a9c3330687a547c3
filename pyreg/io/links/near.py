"""The links at one locus of a Parquet file, found by its row groups' statistics.

A row group is passed over only if its least and greatest values rule the locus out, so the rows
may be in any order.
"""

import re
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from pyreg.core.record import Record, is_path
from pyreg.io.links.chunks import COLUMNS, COORDINATES, Chunk, Numbering, ParquetLinks, first_rows
from pyreg.io.links.read import LinkSource, open_chunks, read_links
from pyreg.io.tables import is_text_file
from pyreg.model.contigs import contig_key
from pyreg.model.intervals import Intervals
from pyreg.model.links import Links
from pyreg.options.common import Q_COLUMNS

# Names sort by their starts, so a peak is looked for this far before the locus.
_WIDEST_PEAK = 1_000_000
_PLAIN_NAME = re.compile(r"(\S.*)[:_-](0|[1-9]\d*)[_:-](\d+)")


def read_links_near(
    source: LinkSource, locus: Intervals, record: Record, every_contig: bool = False
) -> Links:
    """At least the links with a peak in `locus`, with the groups and q columns of the whole table.

    With `every_contig`, or if it lacks that of the locus, the peaks' `contigs` are all the table's.
    """
    if not is_path(source) or is_text_file(source):
        return read_links(source, record)
    file = ParquetLinks(source, record)
    try:
        contigs, spellings, chosen, mixed = _search(file, locus)
        q_columns = tuple(q for q in Q_COLUMNS if q in file.stored and _holds_values(file, q))
    except _UnknownError:
        return read_links(source, record)

    row_groups, notes = np.flatnonzero(chosen | mixed & every_contig).tolist(), Record("")
    touching = (chunk.take(_rows_at(chunk, locus, contigs)) for chunk in file.chunks(row_groups))
    links = open_chunks(chain([file.no_rows], touching), source, notes, groups=_groups(file))
    own = {name for name in contigs if contig_key(name) == contig_key(locus.contigs[0])}
    if not every_contig and not (own and own <= spellings):
        return read_links_near(source, locus, record, every_contig=True)
    record.absorb(notes)
    peaks = links.peaks
    peaks = replace(peaks, contigs=pd.Index(list(dict.fromkeys([*peaks.contigs, *contigs]))))
    return replace(links, peaks=peaks, q_columns=q_columns)


class _UnknownError(Exception):
    """The statistics are missing, or do not tell where the peaks lie."""


def _search(file: ParquetLinks, locus: Intervals) -> tuple[list[str], set[str], Any, Any]:
    """The contigs that the statistics name, and the spellings tried for that of `locus`.

    Then two masks of the row groups: those that may touch it, and those with several contigs.
    """
    chrom, start, end = locus.frame().iloc[0]
    has_places = file.stored.keys() >= COORDINATES
    names = _extremes(file, "chrom" if has_places else "peak")
    if has_places:
        on, starts = names, [("", "")]
    else:
        parts = [_PLAIN_NAME.fullmatch(name) for name in names.flat]
        if not all(parts):
            raise _UnknownError
        on = np.reshape([part[1] for part in parts if part], names.shape)
        widest = max(int(part[3]) - int(part[2]) for part in parts if part)
        starts = _as_text(max(start - _WIDEST_PEAK - 10 * widest, 0), end)
    contigs, key = pd.unique(on.ravel()).tolist(), contig_key(chrom)
    bodies = {key, key.upper(), re.sub("(?i)^chr", "", chrom), *["MT"] * (key == "m")}
    bodies |= {body.replace("_", "-") for body in bodies}  # as Seurat writes them
    spellings = {prefix + body for prefix in ("", "chr", "Chr") for body in bodies}
    spellings |= {name for name in contigs if contig_key(name) == key}
    found = np.zeros(on.shape[:2], bool)
    for head in {name + mark for name in spellings for mark in ([""] if has_places else ":_-")}:
        for low, high in starts:
            found |= (names[..., 0] <= head + high) & (names[..., 1] >= head + low)
    if has_places:
        found &= _extremes(file, "start")[..., 0] < end
        found &= _extremes(file, "end")[..., 1] > start
    return contigs, spellings, found.any(axis=0), (on[..., 0] != on[..., 1]).any(axis=0)


def _as_text(low: int, high: int) -> list[tuple[str, str]]:
    """Ranges of text that hold whatever starts with a number from `low` to `high`."""
    powers = [10**digits for digits in range(len(str(high)))]
    spans = [(max(low, power // 10 and power), min(high, 10 * power - 1)) for power in powers]
    texts = [(str(first), str(last)) for first, last in spans if first <= last]
    # R writes 300000 as 3e+05.
    texts += [(f"{d}e",) * 2 for d in range(1, 10) if any(low <= d * p <= high for p in powers)]
    return [(first, last + "~") for first, last in texts]


def _extremes(file: ParquetLinks, name: str) -> np.ndarray:
    """Sides x row groups x (least, greatest)."""
    found = [each for side in "12" for each in file.statistics(name + side)]
    known = [(each.min, each.max) for each in found if each is not None and each.has_min_max]
    kind = str if COLUMNS[name + "1"].kind == "text" else int | float
    if not found or len(known) < len(found) or not all(isinstance(k[0], kind) for k in known):
        raise _UnknownError
    return np.reshape(known, (2, -1, 2))


def _holds_values(file: ParquetLinks, name: str) -> bool:
    found = zip(file.statistics(name), np.diff(file.bounds), strict=True)
    unsure = (i for i, (each, rows) in enumerate(found) if each is None or each.null_count != rows)
    return any(not np.isnan(chunk.numbers(name)).all() for chunk in file.chunks(unsure, [name]))


def _groups(file: ParquetLinks) -> Numbering:
    groups = Numbering()
    for chunk in file.chunks(names=["group"]) if "group" in file.stored else ():
        listed = getattr(chunk.columns["group"], "dictionary", None)
        if listed is None or not groups.known.keys() >= set(listed.to_pylist()):
            groups(chunk.names("group")[1])
    return groups


def _rows_at(chunk: Chunk, locus: Intervals, contigs: list[str]) -> np.ndarray:
    """The rows with a peak in `locus`. Contigs that it meets are added to `contigs`."""
    found = np.zeros(len(chunk.place.lines), bool)
    for side in "12":
        codes, names = chunk.names("peak" + side)
        if chunk.columns.keys() >= COORDINATES:
            on, own = chunk.names("chrom" + side)
            on = on[first_rows(codes)]
        else:
            # Cutting the two numbers off is far quicker than parsing every name.
            heads = names
            for _ in range(2):
                heads = pc.utf8_slice_codeunits(pc.ascii_rtrim(heads, "0123456789,e+"), 0, -1)
            heads = heads.dictionary_encode()
            on, own = heads.indices.to_numpy(), heads.dictionary
        own = own.to_pylist()
        contigs += [name for name in own if name not in contigs]
        is_right = np.array(
            [contig_key(name) == contig_key(locus.contigs[0]) for name in own], bool
        )
        near = np.flatnonzero(is_right[on])
        if len(near):
            inside = np.zeros(len(names), bool)
            inside[near] = chunk.peaks(side, codes, names, near).overlaps(locus)
            found |= inside[codes]
    return np.flatnonzero(found)
