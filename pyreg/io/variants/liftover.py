"""Moving variants to another genome build with a UCSC chain file."""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pyreg.core.errors import InputError, no_match, require_extra
from pyreg.core.record import PathLike, Record, source_name
from pyreg.io.tables import TableSource
from pyreg.io.text import read_blocks, reading
from pyreg.io.variants.read import Losses, variant_batches
from pyreg.model.contigs import match_contigs
from pyreg.model.dna import reverse_complement


def lifted_batches(
    source: TableSource,
    record: Record,
    *,
    chain: PathLike | None,
    contigs: Iterable[str],
    **named: Any,
) -> Iterator[pa.Table]:
    """`variant_batches`, moved through `chain` if there is one."""
    read = partial(variant_batches, source, record, **named)
    if chain is None:
        yield from read(contigs=contigs)
        return
    targets, losses = _read_chain(chain), Losses()
    seen: list[str] = []
    lifted = total = 0
    for table in read(contigs=targets):
        seen = seen or table["chrom"].unique().to_pylist()
        total += len(table)
        table = _lift(table, targets, losses)
        lifted += len(table)
        if len(table):
            yield table
    if lifted == 0:
        raise no_match("position", source_name(source), seen, chain, targets)
    remedy = f"Give the chain that starts from the variants' build, not {chain}."
    losses.report(record, total, remedy)


def _read_chain(path: PathLike) -> dict:
    liftover = require_extra("liftover", "liftover")
    # The library takes a truncated file for a shorter one. A chain's last line is a lone size.
    ending = b""
    for _, block in read_blocks(path, is_cut=None):
        ending = block.rstrip()[-200:] or ending
    if not ending.rpartition(b"\n")[2].isdigit():
        raise InputError("not a chain file, or a truncated one", path)
    with reading(path, ValueError, RuntimeError):
        return dict(liftover.ChainFile(os.fspath(path)).items())


def _lift(table: pa.Table, targets: dict, losses: Losses) -> pa.Table:
    contigs = match_contigs(table["chrom"].to_pandas(), targets)
    known = contigs.notna().to_numpy()
    table = losses.keep(table, known, "on contigs that the chain lacks", shown="chrom")
    if len(table) == 0:
        return table
    spans = zip(contigs[known], table["start"].to_pylist(), table["end"].to_pylist(), strict=True)
    moved = [_lift_span(targets[contig], start, end) for contig, start, end in spans]
    kept = [place is not None for place in moved]
    table = losses.keep(table, kept, "not lifted whole to one place by the chain")
    frame = table.to_pandas()
    new = pd.DataFrame([place for place in moved if place], columns=["chrom", "start", "minus"])
    frame["end"] += new["start"] - frame["start"]
    frame[["chrom", "start"]] = new[["chrom", "start"]]

    flipped = frame.loc[np.flatnonzero(new["minus"])]
    # An indel's leftmost base on the other strand depends on which allele is the reference.
    is_single = (flipped["ref"].str.len() <= 1) & (flipped["alt"].str.len() <= 1)
    usable = flipped["ref_stated"] | is_single
    for allele in frame.columns.intersection(["ref", "alt", "effect_allele"]):
        frame.loc[flipped.index, allele] = flipped[allele].map(reverse_complement).where(usable, "")
    return pa.Table.from_pandas(frame, table.schema, preserve_index=False, nthreads=1)


def _lift_span(target: dict, start: int, end: int) -> tuple[str, int, bool] | None:
    if len(first := target[start]) != 1:
        return None
    contig, position, strand = first[0]
    last = position + (end - 1 - start) * (1 if strand == "+" else -1)
    if end - start > 1 and target[end - 1] != [(contig, last, strand)]:
        return None
    return contig, min(position, last), strand == "-"
