"""Motif hits in sequences or in regions of a genome."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pyreg.command import command
from pyreg.core.errors import require
from pyreg.core.log import log
from pyreg.core.parallel import batches
from pyreg.core.record import Record, is_path, source_name
from pyreg.io.reference.genome import Genome, open_genome, read_fasta
from pyreg.io.reference.motifs import Motifs, MotifSource, load_motifs, read_motifs
from pyreg.io.store.result import save_batches
from pyreg.model.intervals import Intervals
from pyreg.motifs.batches import hit_batches, score_batches
from pyreg.motifs.scan_regions import chosen_regions
from pyreg.motifs.scoring import P_VALUE, Scoring, prepare
from pyreg.options.networks import Scan

_REGIONS_PER_READ = 1024


def motif_scores(
    sequences: Iterable[str],
    motifs: MotifSource,
    *,
    p_value: float = P_VALUE,
    threads: int | None = None,
) -> NDArray[np.float32]:
    """Sum each motif's hit scores, on both strands, in each sequence.

    Args:
        sequences: DNA in either case. A site holding any letter but A, C, G or T is skipped.
        motifs: From `read_motifs`, or what that function takes.
        p_value: Sets the threshold of motifs that have none of their own (JASPAR, MEME).
        threads: By default, the cores allowed to the process.

    Returns:
        A float32 array of sequences by motifs, 0 where there is no hit.
    """
    is_list = isinstance(sequences, Iterable) and not isinstance(sequences, str | pd.DataFrame)
    require(is_list, "sequences must be a list of strings; scan() reads FASTA files")
    library = read_motifs(motifs)
    listed = list(sequences.values() if isinstance(sequences, Mapping) else sequences)
    sums = np.empty((len(listed), len(library)), dtype=np.float32)
    for rows, block in score_batches(listed, prepare(library, p_value), threads):
        sums[rows] = block
    return sums


@command(Scan)
def scan(options: Scan, record: Record) -> pd.DataFrame:
    """`region motif start strand score`, ordered by region and start. `start` is the 0-based offset
    of the site's leftmost base in the region, and `score` a natural log-odds. A large library finds
    about one hit per base, so for many regions use `collect=False`, or `motif_scores`. With `gene`,
    a last column `genes` names those that the region is linked to.
    """
    library = load_motifs(options.motifs, record)
    if options.sequences is not None:
        named = _named_sequences(options.sequences)
    else:
        table, genome = chosen_regions(options, record), open_genome(options.genome)
        table = table[genome.covers(table, record, source=source_name(options.regions))]
        named = zip(table["name"], region_sequences(genome, Intervals.of(table)), strict=True)
    scoring = prepare(library, options.p_value, record)
    hits = _hit_tables(named, library, scoring, options.threads)
    if options.gene is not None:
        regions = pa.Table.from_pandas(table[["name", "genes"]])
        hits = (_with_genes(batch, regions) for batch in hits)
    return save_batches(hits, record, options.output, options.collect)


def region_sequences(genome: Genome, regions: Intervals) -> Iterator[str]:
    """The regions' sequences, read as they are needed."""
    for rows in batches(len(regions), _REGIONS_PER_READ):
        yield from genome.sequences(regions[rows])


def _hit_tables(
    named: Iterable[tuple[object, str]], library: Motifs, scoring: Scoring, threads: int | None
) -> Iterator[pa.Table]:
    motif_names, count = pa.array(library.names, pa.string()), 0
    names: list[str] = []

    def bases() -> Iterator[str]:
        for name, sequence in named:
            names.append(str(name))
            yield sequence

    for hits in hit_batches(bases(), scoring, threads):
        owners, owner = np.unique(hits["sequence"], return_inverse=True)
        count += len(owner)
        yield pa.table(
            {
                "region": pa.array([names[i] for i in owners], pa.string()).take(owner),
                "motif": motif_names.take(hits["motif"]),
                "start": hits["start"],
                "strand": pa.array(["+", "-"]).take(hits["minus"].view(np.uint8)),
                "score": hits["score"],
            }
        )
    require(names, "there are no sequences to scan")
    log.info(f"{count:,} hits of {len(library):,} motifs in {len(names):,} regions")


def _named_sequences(sequences: Any) -> Iterable[tuple[object, str]]:
    if is_path(sequences):
        return read_fasta(sequences)
    return sequences.items() if isinstance(sequences, Mapping | pd.Series) else enumerate(sequences)


def _with_genes(hits: pa.Table, regions: pa.Table) -> pa.Table:
    rows = pc.index_in(hits["region"], regions["name"].cast(pa.string()))
    return hits.append_column("genes", regions["genes"].take(rows))
