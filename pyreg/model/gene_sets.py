"""Over-representation of a list of genes in gene sets."""

from collections.abc import Iterable, Mapping
from itertools import chain

import numpy as np
import pandas as pd

from pyreg.core.errors import no_match, require
from pyreg.core.record import Record
from pyreg.core.stats import benjamini_hochberg, overlap_p
from pyreg.model.genes import GeneNames


def gene_set_enrichment(
    genes: Iterable[str],
    gene_sets: Mapping[str, Iterable[str]],
    background: Iterable[str] | GeneNames,
    record: Record | None = None,
) -> pd.DataFrame:
    """Hypergeometric test of `genes` in each set, with Benjamini-Hochberg q-values.

    `background` holds the genes that could have been chosen; the list and every set are cut down
    to it. Names match in any letter case. `pyreg.read_gmt` reads `gene_sets` from a GMT file.

    Returns a row per set with a background gene, best first: `gene_set overlap set_size
    list_size background_size fold p q genes`.
    """
    require(hasattr(gene_sets, "items"), "`gene_sets` must be genes by name, as read_gmt gives")
    record = record or Record("gene_set_enrichment")
    if not isinstance(background, GeneNames):
        background = GeneNames(dict.fromkeys(_names(background)))
    asked, size = background.spelled(_names(genes)).unique(), len(background)
    outside = sorted(asked.difference(background.names))
    reason, remedy = "not in the enrichment background", "Name the genes alike in both."
    record.leave_out("genes", len(outside), reason, outside, of=len(asked), remedy=remedy)
    listed = set(asked).difference(outside)

    members = {name: list(_names(each)) for name, each in gene_sets.items()}
    offered = np.array(list(dict.fromkeys(chain(*members.values()))), object)
    rows = background.find(offered)
    symbol = dict(zip(offered[rows >= 0], background.names[rows[rows >= 0]], strict=True))
    if not symbol:
        raise no_match("gene", "the background", background.names, "the gene sets", offered)
    within = {name: {symbol[g] for g in each if g in symbol} for name, each in members.items()}
    tested = {name: known for name, known in within.items() if known}

    shared = [sorted(known & listed) for known in tested.values()]
    overlap = np.array([len(each) for each in shared])
    set_size = np.array([len(known) for known in tested.values()])
    p = overlap_p(overlap, size, set_size, len(listed))
    table = pd.DataFrame(
        {
            "gene_set": list(tested),
            "overlap": overlap,
            "set_size": set_size,
            "list_size": len(listed),
            "background_size": size,
            "fold": overlap * size / (set_size * (len(listed) or np.nan)),
            "p": p,
            "q": benjamini_hochberg(p),
            "genes": [";".join(each) for each in shared],
        }
    )
    return table.sort_values(["p", "gene_set"], ignore_index=True)


def genes_of(table: pd.DataFrame) -> pd.Series | pd.Index:
    """The genes of one of pyreg's tables, or of one that is indexed by them, as `var` is."""
    column = next((name for name in ("gene", "TG", "TF") if name in table), None)
    require(
        column or table.index.inferred_type == "string",
        "the table has no column 'gene'; give the one that holds its genes",
    )
    return table[column] if column else table.index


def _names(genes: Iterable[str]) -> Iterable[str]:
    """A string is one gene, and not its letters; a table is its genes, and not its columns."""
    if isinstance(genes, pd.DataFrame):
        return genes_of(genes)
    return [genes] if isinstance(genes, str) else genes
