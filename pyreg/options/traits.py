"""The command that leads from traits to cell types and genes."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pyreg.core.errors import require
from pyreg.options import common
from pyreg.options.contrast import Contrast
from pyreg.options.kinds import REQUIRED, Destination, Options, Source, file, number, share
from pyreg.options.networks import Elements


def _by_trait(given: Any) -> dict[str, Source]:
    named = []
    for each in given if isinstance(given, list | tuple) else [given]:
        if isinstance(each, Mapping):
            named += [(str(name), source) for name, source in each.items()]
        elif not isinstance(each, str | os.PathLike):
            named.append(("trait", each))
        elif "=" in os.fspath(each) and not os.path.exists(each):
            name, _, path = os.fspath(each).partition("=")
            named.append((name, os.path.expanduser(path)))
        else:
            named.append((Path(Path(each).name.removesuffix(".gz")).stem, each))
    if not 0 < len(named) == len(dict(named)) or any(not name for name, _ in named):
        raise ValueError
    return dict(named)


class Traits(Options, command="traits"):
    """Find the groups of cells or samples in whose open peaks each trait's variants lie.

    Variants count by their fine-mapping probability, which is estimated from plain summary
    statistics where there is none. With `genes`, also list the variants' likely genes by group.
    """

    cells: Source = Contrast.DECLARED["cells"]
    samples: Source = file(
        "In place of `cells`, a sheet of bulk samples: sample and peaks, and optionally group, "
        "reads, and for `genes` expression, columns and scale."
    )
    variants: Source = file(
        "Fine-mapped variants or summary statistics, of one trait or with a column `trait`. "
        "In Python, a dict of them by name.",
        REQUIRED,
        many=True,
        metavar="NAME=FILE",
        expected="one or more tables, each under a name of its own",
        convert=_by_trait,
    )
    genes: Source = common.GENES
    groupby: str | None = Contrast.DECLARED["groupby"].but()
    obs: Source = common.OBS.but(needs="cells")
    peaks: Source = common.COUNTED_PEAKS.but(needs="cells")
    layer: str | None = common.LAYER.but(needs="cells")
    min_cells: int = Contrast.DECLARED["min_cells"].but(help="The fewest cells of a group.")
    rna: Source = common.RNA.but(help="Single-cell RNA, so that `genes` lists only expressed ones.")
    rna_layer: str | None = common.RNA_LAYER
    expression: Source = common.GROUP_EXPRESSION
    columns: Mapping[str, Sequence[str]] | None = common.GROUP_COLUMNS
    expression_scale: str | None = common.EXPRESSION_SCALE
    pip_column: str | int | None = common.PIP_COLUMN
    p_column: str | int | None = common.P_COLUMN
    variant_columns: Mapping[str, Sequence[str]] | None = common.VARIANT_COLUMNS
    chain: Source = common.CHAIN
    genome: Source = file("The peaks' genome, to check the variants' build by their alleles.")
    lead_p: float = share("In summary statistics, the p-value that makes a locus.", 5e-8)
    min_pip: float = number("List genes for the variants that reach this.", 0.01, least=0, most=1)
    min_probability: float = number(
        "Besides a variant's likeliest gene, list those that reach this.", 0.02, least=0, most=1
    )
    reach: int = Elements.DECLARED["reach"].but()
    output: Destination = common.FOLDER
    seed: int = common.SEED
    threads: int | None = common.THREADS

    def check(self) -> None:
        self.require_one("cells", "samples")
        require(self.cells is None or self.groupby, "name the cells' groups with `groupby`")
        require(self.rna is None or self.expression is None, "give `rna` or `expression`, not both")
        for name in ("rna", "expression"):
            require(self.is_given("genes") or not self.is_given(name), f"`{name}` needs `genes`")
