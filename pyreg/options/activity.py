"""The command that scores motifs in single cells."""

from typing import Any

from pyreg.options import common, kinds
from pyreg.options.kinds import REQUIRED, Destination, Options, Source
from pyreg.options.links import Coaccess


class TfActivity(Options, command="tf-activity"):
    """Score each motif in each cell by how open its peaks are, as chromVAR's z-score.

    The peaks with a site are set against peaks of like GC content and mean accessibility, and the
    cell against the average cell.
    """

    cells: Source = Coaccess.DECLARED["cells"].but()
    genome: Source = common.GENOME.but(default=REQUIRED)
    motifs: Source = common.MOTIFS.but(default=REQUIRED)
    motif_tfs: Source = common.MOTIF_TFS
    obs: Source = common.OBS
    peaks: Source = common.COUNTED_PEAKS
    layer: str | None = common.LAYER
    p_value: float = common.P_VALUE
    output: Destination = kinds.destination(
        "output", "File to write: .h5ad, or a table of cell, motif and z."
    )
    collect: bool = common.COLLECT.but(
        help="Whether to return the scores. If false they only go to `output`, batch by batch."
    )
    threads: int | None = common.THREADS
    scheduler: Any = common.SCHEDULER
