"""The genes that a variant's peak is likely to regulate in a group."""

import numpy as np
import pandas as pd

from pyreg.core.arrays import stored_pairs
from pyreg.model.genes import Genes
from pyreg.networks.infer.contacts import contacts
from pyreg.networks.infer.probability import Surroundings
from pyreg.networks.infer.samples import OpenPeaks
from pyreg.options.traits import Traits


def likely_genes(
    hits: pd.DataFrame,
    peaks: OpenPeaks,
    expression: pd.Series | None,
    genes: Genes,
    options: Traits,
) -> pd.DataFrame:
    """The `hits`, whose `peak` is a row of `peaks`, with `gene distance probability`."""
    is_open = peaks.openness > 0
    hits, peaks = hits[is_open[hits["peak"]]], peaks[is_open]
    own = (np.cumsum(is_open) - 1)[hits["peak"]]
    gene, hit = stored_pairs(contacts(genes, peaks.elements[own], options.reach))
    pairs = hits.iloc[hit].assign(
        gene=genes.names.to_numpy()[gene],
        distance=np.abs(hits["start"].to_numpy()[hit] - genes.tss[gene]),
        probability=Surroundings.of(genes, peaks, expression).probability(gene, own[hit]),
    )
    # A long deletion may touch two peaks.
    pairs = pairs.sort_values("probability", ascending=False, kind="stable")
    pairs = pairs[pairs["probability"] > 0].drop_duplicates(["variant", "gene"])
    return pairs[(pairs["probability"] >= options.min_probability) | ~pairs.duplicated("variant")]
