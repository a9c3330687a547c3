"""The command that sets groups against each other."""

from collections.abc import Mapping, Sequence
from typing import Any

from pyreg.core.errors import require
from pyreg.options import common
from pyreg.options.kinds import (
    REQUIRED,
    Destination,
    Options,
    Source,
    file,
    sample_files,
    text,
    whole,
)


class Contrast(Options, command="contrast"):
    """Find the TFs, elements and edges that differ between groups of cells or samples.

    A positive effect is higher in the group, and rank 1 is the TF most surely higher.
    """

    cells: Source = sample_files(
        "Single-cell ATAC or multiome, or a file per sample.",
        positional=True,
        argument=True,
        metavar="[CELLS]...",
    )
    samples: Source = file(
        "In place of `cells`, a sheet of bulk samples: sample and peaks, and optionally group, "
        "donor, reads, expression, columns and scale."
    )
    genome: Source = common.GENOME.but(default=REQUIRED)
    motifs: Source = common.MOTIFS.but(default=REQUIRED)
    motif_tfs: Source = common.MOTIF_TFS
    genes: Source = file("Genes: GTF, GFF3 or stranded BED. With RNA they give the edges.")
    groupby: str | None = text("The cells' column of groups.", needs="cells", metavar="COLUMN")
    reference: str | None = text(
        "The group to set each other group against.", unset="the rest", metavar="GROUP"
    )
    donor: str | None = text(
        "The cells' column of donors, who are the replicates.", needs="cells", metavar="COLUMN"
    )
    within: str | None = text(
        "The cells' column of types, in each of which the groups are compared.",
        needs="cells",
        metavar="COLUMN",
    )
    obs: Source = common.OBS.but(needs="cells")
    peaks: Source = common.COUNTED_PEAKS.but(needs="cells")
    layer: str | None = common.LAYER.but(needs="cells")
    rna: Source = common.RNA
    rna_layer: str | None = common.RNA_LAYER
    expression: Source = common.GROUP_EXPRESSION
    expression_scale: str | None = common.EXPRESSION_SCALE
    columns: Mapping[str, Sequence[str]] | None = common.GROUP_COLUMNS
    min_cells: int = whole("The fewest cells of a donor in a group, or else of a group.", 10, 1)
    output: Destination = common.FOLDER
    threads: int | None = common.THREADS
    scheduler: Any = common.SCHEDULER

    def check(self) -> None:
        self.require_one("cells", "samples")
        require(self.cells is None or self.groupby, "name the cells' groups with `groupby`")
        require(self.rna is None or self.expression is None, "give `rna` or `expression`, not both")
        columns = [column for column in (self.groupby, self.donor, self.within) if column]
        cause = "`groupby`, `donor` and `within` must be different columns"
        require(len(set(columns)) == len(columns), cause)
