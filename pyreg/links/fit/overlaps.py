"""Peaks that overlap, as after concatenating peak sets without merging them."""

import numpy as np
import pandas as pd

from pyreg.core.errors import first_names
from pyreg.core.log import log
from pyreg.core.record import Record
from pyreg.model.intervals import Intervals


def find_copies(peaks: pd.DataFrame, open_cells: np.ndarray, record: Record) -> np.ndarray:
    """Which peaks repeat a more open one: the two share half of the shorter, or more.

    A copy would double each link of its original, false ones too. `peaks` is in genomic order.
    """
    left, right = Intervals.of(peaks).overlap_pairs(peaks)
    left, right = left[left < right], right[left < right]
    overlapping = peaks["name"].iloc[np.union1d(left, right)]
    if len(overlapping):
        record.checks["overlapping_peaks"] = len(overlapping)
        log.warning(
            "%s peaks overlap another (such as %s), and no such pair can pass as a link. "
            "Merge overlapping peaks and count again to use all of their fragments",
            f"{len(overlapping):,}",
            ", ".join(first_names(overlapping)),
        )
    start, end = peaks["start"].to_numpy(), peaks["end"].to_numpy()
    shared = np.minimum(end[left], end[right]) - start[right]
    alike = 2 * shared >= np.minimum((end - start)[left], (end - start)[right])
    pairs = np.column_stack([left, right])[alike]
    pairs = np.where(np.diff(open_cells[pairs]) > 0, pairs[:, ::-1], pairs)
    copies = np.zeros(len(peaks), bool)
    # Most open first, so that a peak is settled before it can displace another.
    for original, copy in pairs[np.argsort(-open_cells[pairs[:, 0]], kind="stable")].tolist():
        copies[copy] |= not copies[original]
    return copies
