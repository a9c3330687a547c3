"""Options of the command that predicts binding."""

from pyreg.options import common
from pyreg.options.kinds import REQUIRED, Destination, Options, Source, file, number


class Binding(Options, command="binding"):
    """Give the probability that each TF binds each peak, and its best site there."""

    peaks: Source = file(
        "narrowPeak, BED or bedGraph. Its signal and summits are used where it has them.",
        default=REQUIRED,
        positional=True,
    )
    genome: Source = common.GENOME.but(default=REQUIRED, positional=True)
    motifs: Source = common.MOTIFS.but(default=REQUIRED, positional=True)
    motif_tfs: Source = common.MOTIF_TFS
    min_probability: float = number(
        "List only the pairs with at least this probability; 0 lists all.", 0.2, least=0, most=1
    )
    output: Destination = common.TABLE
    collect: bool = common.COLLECT
    threads: int | None = common.THREADS
