"""The `binding` command: a row for each TF and peak."""

import numpy as np
import pandas as pd
import pyarrow as pa

from pyreg.command import command
from pyreg.core.log import log
from pyreg.core.parallel import batches, ordered_map
from pyreg.core.record import Record, source_name
from pyreg.io.reference.genome import open_genome
from pyreg.io.reference.motifs import load_motifs
from pyreg.io.samples.peaks import read_peak_calls, read_summits
from pyreg.io.store.result import save_batches
from pyreg.motifs.binding import (
    ELEMENTS_PER_BATCH,
    SiteEvidence,
    binding_probability,
    choose_motifs,
    openness_quantiles,
)
from pyreg.motifs.likelihood import Windows, makeup
from pyreg.motifs.tf_motifs import TfMotifs
from pyreg.options.motifs import Binding


@command(Binding)
def binding(options: Binding, record: Record) -> pd.DataFrame:
    """`chrom start end TF probability`, by peak and TF, and the best site: `site_start site_end
    strand motif score`. The site is 0-based on the contig, and `score` its natural log-odds.
    """
    genome, library = open_genome(options.genome), load_motifs(options.motifs, record)
    tf_motifs = TfMotifs.of(library, options.motif_tfs, None, record)
    peaks, signal = read_peak_calls(options.peaks, record)
    kept = np.flatnonzero(genome.covers(peaks, record, "peaks", source_name(options.peaks)))
    kept = kept[peaks[kept].genomic_order()]
    peaks, openness = peaks[kept], openness_quantiles(signal)[kept]
    summits = read_summits(options.peaks, peaks)
    record.checks["peaks_with_summit"] = int((summits >= 0).sum())
    windows = Windows.around(genome, peaks, summits)
    chosen, model = choose_motifs(genome, windows, tf_motifs, options.threads)
    parts = batches(len(peaks), ELEMENTS_PER_BATCH)
    made_of = np.concatenate([makeup(genome.sequences(windows.spans[rows])) for rows in parts])
    usual = made_of.mean(axis=0, dtype=np.float64)
    contigs, tfs = (pa.array(list(names), pa.string()) for names in (peaks.contigs, chosen.tfs))
    motifs = pa.array([library.names[i] for i in chosen.first], pa.string())

    def table(rows: slice) -> pa.Table:
        sequences = genome.sequences(windows.spans[rows])
        gc = made_of[rows, 0]
        factors, start, minus, score = model.with_best_sites(sequences, windows[rows], gc)
        evidence = SiteEvidence(chosen, model, factors, made_of[rows], usual)
        probability = binding_probability(evidence, openness[rows])
        listed = row, tf = np.nonzero(probability >= np.float64(options.min_probability))
        own, no_site = peaks[rows][row], start[listed] < 0
        return pa.table(
            {
                "chrom": contigs.take(own.contig),
                "start": own.start,
                "end": own.end,
                "TF": tfs.take(tf),
                "probability": probability[listed],
                "site_start": pa.array(start[listed], mask=no_site),
                "site_end": pa.array(start[listed] + model.lengths[tf], mask=no_site),
                "strand": pa.array(["+", "-", "."]).take(np.where(no_site, 2, minus[listed])),
                "motif": motifs.take(tf),
                "score": pa.array(score[listed], mask=no_site),
            }
        )

    log.info(f"Weighing {len(chosen):,} TFs in {len(peaks):,} peaks")
    tables = ordered_map(table, parts, threads=options.threads, description="Scanning peaks")
    return save_batches(tables, record, options.output, options.collect)
