"""The command that tests peaks against genes in paired cells."""

from collections.abc import Sequence
from typing import Any

from pyreg.core.thresholds import MAX_COORDINATE
from pyreg.options import common, kinds
from pyreg.options.kinds import Destination, Options, Source, whole
from pyreg.options.links import Coaccess

REACH, STATES = 500_000, 12


class LinkGenes(Options, command="link-genes"):
    """Test which peaks open in the cells that express a nearby gene, in paired ATAC and RNA.

    Each group is tested on its own cells. With several, the group 'within groups' pools those
    tests, and with three or more 'across groups' compares the groups' averages. A single group is
    followed by 'across states', which does so for the cell states that were regressed out.
    """

    cells: Source = Coaccess.DECLARED["cells"].but(
        help="Single-cell ATAC or multiome, in any form that coaccess takes."
    )
    rna: Source = kinds.sample_files(
        "RNA of the same cells, or a file per sample.", unset="from `cells`"
    )
    genes: Source = common.REQUIRED_GENES
    groupby: str | None = common.GROUPBY.but(unset="one group, 'all'")
    covariates: str | Sequence[str] | None = kinds.names(
        "Columns such as donor or batch, whose effects are not links.", metavar="COLUMN,..."
    )
    obs: Source = common.OBS
    peaks: Source = common.COUNTED_PEAKS
    layer: str | None = common.LAYER
    rna_layer: str | None = common.RNA_LAYER
    expression_scale: str | None = common.EXPRESSION_SCALE
    reach: int = whole(
        "How far from a gene's start a peak may lie, in bases.", REACH, 1, MAX_COORDINATE
    )
    states: int = whole(
        "The most genome-wide cell states to regress out, in each group and modality.", STATES
    )
    output: Destination = common.TABLE
    collect: bool = common.COLLECT
    threads: int | None = common.THREADS
    scheduler: Any = common.SCHEDULER
