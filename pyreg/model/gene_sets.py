"""Over-representation of a list of genes in gene sets."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from pyreg.core.errors import no_match
from pyreg.core.record import Record
from pyreg.core.stats import benjamini_hochberg


def gene_set_enrichment(
    genes: Iterable[str],
    gene_sets: Mapping[str, Iterable[str]],
    background: Iterable[str],
    record: Record | None = None,
) -> pd.DataFrame:
    """Hypergeometric test of `genes` in each set, with Benjamini-Hochberg q-values.

    `background` holds the genes that could have been chosen; the list and every set are cut down
    to it. Names match in any letter case. `pyreg.read_gmt` reads `gene_sets` from a GMT file.

    Returns a row per set with a background gene, best first: `gene_set overlap set_size
    list_size background_size fold p q genes`.
    """
    from scipy.stats import hypergeom  # scipy.stats is slow to import

    record = record or Record("gene_set_enrichment")
    spelling = {gene.upper(): gene for gene in _names(background)}
    listed = {gene.upper() for gene in _names(genes)}
    outside = sorted(listed - spelling.keys())
    reason, remedy = "not in the enrichment background", "Name the genes alike in both."
    record.leave_out("genes", len(outside), reason, outside, of=len(listed), remedy=remedy)
    listed &= spelling.keys()

    members = {name: {gene.upper() for gene in _names(each)} for name, each in gene_sets.items()}
    tested = {name: known for name, each in members.items() if (known := each & spelling.keys())}
    if not tested:
        offered = (gene for each in members.values() for gene in sorted(each))
        raise no_match("gene", "the background", spelling.values(), "the gene sets", offered)

    shared = [sorted(spelling[gene] for gene in known & listed) for known in tested.values()]
    overlap = np.array([len(each) for each in shared])
    set_size = np.array([len(known) for known in tested.values()])
    p = hypergeom.sf(overlap - 1, len(spelling), set_size, len(listed))
    table = pd.DataFrame(
        {
            "gene_set": list(tested),
            "overlap": overlap,
            "set_size": set_size,
            "list_size": len(listed),
            "background_size": len(spelling),
            "fold": overlap * len(spelling) / (set_size * (len(listed) or np.nan)),
            "p": p,
            "q": benjamini_hochberg(p),
            "genes": [";".join(each) for each in shared],
        }
    )
    return table.sort_values(["p", "gene_set"], ignore_index=True)


def _names(genes: Iterable[str]) -> Iterable[str]:
    """A string is one gene, and not its letters."""
    return [genes] if isinstance(genes, str) else genes
