"""The accessibility and the expression that a contrast is given."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from pyreg.core.errors import no_match
from pyreg.core.record import Record, source_name
from pyreg.io.cells.pairing import read_paired_rna, with_rna
from pyreg.io.cells.read import cell_options, has_rna, stream_cells
from pyreg.io.samples.expression import expression_columns, find_column, gene_names
from pyreg.io.samples.sheet import SampleFiles
from pyreg.model.cells import Cells
from pyreg.model.genes import GeneNames
from pyreg.networks.contrast.units import LABELS, Units, cell_units, sheet_units
from pyreg.networks.infer.samples import mean_expression, sheet_expression
from pyreg.options.contrast import Contrast
from pyreg.options.traits import Traits

# Without donors, the spread among this many pools of a group's cells stands for that of its cells.
POOLS = 12


def of_sheet(
    sheet: list[SampleFiles], options: Contrast | Traits, genes: GeneNames | None, record: Record
) -> tuple[Units, Units | None]:
    """The ATAC, and the RNA of the samples that have some."""
    atac = sheet_units(sheet, record)
    rows = [i for i, row in enumerate(sheet) if row.expression is not None]
    if not rows:
        return atac, None
    found = sheet_expression([sheet[i] for i in rows], genes, record, options.expression_scale)
    return atac, _bulk(atac.labels.iloc[rows], found)


def of_cells(
    options: Contrast, genes: GeneNames | None, record: Record
) -> tuple[Units, Units | None]:
    """The ATAC, and the RNA if there is any."""
    cells = stream_cells(options.cells, record, **cell_options(options))
    cells.require_counts()
    columns = str(options.groupby), options.donor, options.within
    atac = cell_units(cells, record, *columns, min_cells=options.min_cells, pools=POOLS)
    return atac, rna_of_cells(cells, atac, columns, options, genes, record)


def rna_of_cells(
    cells: Cells,
    atac: Units,
    columns: tuple[str, str | None, str | None],
    options: Contrast | Traits,
    genes: GeneNames | None,
    record: Record,
) -> Units | None:
    """`columns` are those of the groups, the donors and `within`."""
    if options.expression is not None:
        return _by_group(atac.labels, options, genes, record)
    if options.rna is None and not has_rna(options.cells):
        return None

    rna, one_file = read_paired_rna(options, record)
    name = rna.assays["rna"].source
    given = list(filter(None, columns))
    cells = with_rna(cells, rna, given, one_file=one_file, own_labels=options.obs is None)
    sums = cell_units(
        cells, record, *columns, min_cells=options.min_cells, pools=POOLS, assay="rna"
    )
    if not sums.labels["group"].isin(atac.labels["group"]).any():
        raise no_match("group", "the ATAC", atac.labels["group"], name, sums.labels["group"])
    names = gene_names([rna.genes["gene"], rna.genes["gene_id"]], genes, name, record)
    gene, distinct = pd.factorize(names)
    merging = csr_array((np.ones(len(gene), np.float32), (np.arange(len(gene)), gene)))
    return replace(sums, values=(sums.values @ merging).maximum(0), features=distinct)


def _by_group(
    labels: pd.DataFrame, options: Contrast | Traits, genes: GeneNames | None, record: Record
) -> Units:
    """A bulk table's columns as replicates of their groups, alike in every `within`."""
    table, groups = options.expression, list(labels["group"].unique())
    present, stated = expression_columns(table), options.columns or {}
    if unknown := stated.keys() - groups:
        raise no_match("group", "the choice of columns", sorted(unknown), "the cells' side", groups)
    rows = [
        (within, group, column)
        for within, group in labels[["within", "group"]].drop_duplicates().to_numpy()
        for column in stated.get(group) or filter(None, [find_column(present, group)])
    ]
    if not rows:
        raise no_match("group", "the ATAC", groups, source_name(table), present)
    chosen = {str(i): [column] for i, (_, _, column) in enumerate(rows)}
    found = mean_expression(table, chosen, genes, record, options.expression_scale)
    return _bulk(pd.DataFrame(rows, columns=LABELS), found)


def _bulk(labels: pd.DataFrame, expression: dict[str, pd.Series]) -> Units:
    table = pd.DataFrame(expression).fillna(0)
    values = csr_array(table.to_numpy(np.float32).T)
    return Units(labels.reset_index(drop=True), values, table.index, are_counts=False)
