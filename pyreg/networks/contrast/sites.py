"""The TFs' sites in the peaks, found once for all the comparisons."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import expit, logit

from pyreg.core.arrays import stored_pairs
from pyreg.core.parallel import batches, ordered_map
from pyreg.core.record import Record
from pyreg.io.cells.sparse import nonzero_entries, stack_rows
from pyreg.io.reference.genome import Genome
from pyreg.io.reference.motifs import Motifs
from pyreg.io.tables import TableSource
from pyreg.model.genes import GeneNames
from pyreg.model.intervals import Intervals
from pyreg.motifs.binding import SiteEvidence, TfMotifs, site_evidence
from pyreg.motifs.tfs import share_named

# Before its sequence is seen, a peak has a site of a given TF with this chance.
SITE_SHARE = 0.1
# The log Bayes factor from which a peak counts as having a site at all.
LEAST_EVIDENCE = 0.5
_SITE_ODDS = float(logit(SITE_SHARE))
_PEAKS_PER_BATCH = 2048


@dataclass(frozen=True, eq=False)
class Sites:
    """`weights`, the chance of a site, is `covered` peaks x TFs. `gc` is NaN off the genome."""

    covered: NDArray[np.bool_]
    gc: NDArray[np.float64]
    weights: csr_array
    families: np.ndarray


def tested_tfs(
    library: Motifs, table: TableSource | None, measured: GeneNames | None, record: Record
) -> TfMotifs:
    """The measured genes name the TFs, unless they are a selection that lacks most of them."""
    is_whole = measured is not None and share_named(library, table, measured) > 0.5
    return TfMotifs.of(library, table, measured if is_whole else None, record)


def find_sites(
    genome: Genome, peaks: Intervals, covered: NDArray[np.bool_], tfs: TfMotifs, threads: int | None
) -> tuple[Sites, SiteEvidence]:
    evidence = site_evidence(genome, peaks[covered], None, tfs, threads)

    def chances(rows: slice) -> csr_array:
        factors = evidence.log_factors[rows]
        sites = nonzero_entries(factors > LEAST_EVIDENCE)
        sites.data = expit(factors[stored_pairs(sites)].astype(np.float32) + _SITE_ODDS)
        return sites

    blocks = ordered_map(chances, batches(len(evidence), _PEAKS_PER_BATCH), threads=threads)
    weights = stack_rows(blocks, len(tfs))
    gc = np.full(len(covered), np.nan)
    gc[covered] = evidence.gc
    return Sites(covered, gc, weights, np.asarray(evidence.tf_motifs.families)), evidence
