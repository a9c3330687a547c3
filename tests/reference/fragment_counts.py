"""Counts fragments by comparing each with every peak."""

import numpy as np


def count_fragments(fragments, peaks, barcodes):
    counts = np.zeros((len(barcodes), len(peaks)), dtype=int)
    for chrom, start, end, barcode in fragments:
        overlaps = [
            (max(start, peak_start) - min(end, peak_end), peak_start, peak_end, column)
            for column, (peak_chrom, peak_start, peak_end) in enumerate(peaks)
            if chrom == peak_chrom and start < peak_end and peak_start < end
        ]
        if overlaps and barcode in barcodes:
            counts[barcodes.index(barcode), min(overlaps)[-1]] += 1
    return counts
