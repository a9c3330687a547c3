"""Where peaks lie relative to genes, and their links counted by that."""

import numpy as np
import pandas as pd

from pyreg.links.analyse.sharing import Sharing
from pyreg.model.intervals import Intervals

UPSTREAM, DOWNSTREAM = 200, 100
INTERGENIC_DISTANCE = 1000


def promoter_peaks(
    peaks: pd.DataFrame, genes: pd.DataFrame, upstream: int, downstream: int
) -> pd.DataFrame:
    """`row gene` for each peak and each promoter that it overlaps, as rows of the two tables."""
    forward = genes["strand"] == "+"
    promoters = genes.assign(
        start=genes["tss"] - np.where(forward, upstream, downstream),
        end=genes["tss"] + np.where(forward, downstream, upstream) + 1,
    )
    rows, gene_rows = Intervals.of(peaks).overlap_pairs(promoters)
    return pd.DataFrame({"row": rows, "gene": gene_rows})


def feature_tables(
    links: pd.DataFrame,
    sharing: Sharing,
    peaks: pd.DataFrame,
    genes: pd.DataFrame,
    parts: pd.DataFrame,
    promoters: pd.DataFrame,
) -> dict[str, pd.DataFrame]:
    located = _peak_features(peaks, genes, parts, promoters)
    return {
        "peaks": peaks.rename(columns={"name": "peak"}).join(located),
        "features": _feature_table(located, links),
        "conservation": _conservation_table(located, sharing),
    }


def _peak_features(
    peaks: pd.DataFrame, genes: pd.DataFrame, parts: pd.DataFrame, promoters: pd.DataFrame
) -> pd.DataFrame:
    """A boolean column per feature. A peak has every feature that it overlaps, and at least one."""
    found = {"promoter": np.isin(np.arange(len(peaks)), promoters["row"])}
    if parts.empty:
        found["gene_body"] = Intervals.of(peaks).overlaps(genes)
    else:
        for name in ("utr5", "utr3", "exon"):
            found[name] = Intervals.of(peaks).overlaps(parts[parts["feature"] == name])
        found["intron"] = Intervals.of(peaks).overlaps(_introns(parts[parts["feature"] == "exon"]))
    surroundings = genes.assign(
        start=genes["start"] - INTERGENIC_DISTANCE, end=genes["end"] + INTERGENIC_DISTANCE
    )
    found["intergenic"] = ~Intervals.of(peaks).overlaps(surroundings)
    table = pd.DataFrame(found)
    return table.assign(flank=~table.any(axis=1))


def _feature_table(features: pd.DataFrame, links: pd.DataFrame) -> pd.DataFrame:
    groups, group = links["group"].cat.categories, links["group"].cat.codes.to_numpy()
    tables = []
    for name, column in features.items():
        left, right = (column.to_numpy()[links[row]] for row in ("row1", "row2"))
        ends = np.bincount(group, left.astype(int) + right, len(groups))
        table = {
            "feature": name,
            "group": groups,
            "peaks": column.sum(),
            "links": np.bincount(group[left | right], minlength=len(groups)),
            "links_per_peak": ends / (column.sum() or np.nan),
        }
        tables.append(pd.DataFrame(table))
    return pd.concat(tables, ignore_index=True)


def _conservation_table(features: pd.DataFrame, sharing: Sharing) -> pd.DataFrame:
    group_count, groups = sharing.members.sum(axis=1)[sharing.pattern], len(sharing.groups)
    tables = []
    for name, column in features.items():
        touches = column.to_numpy()[sharing.pairs[["row1", "row2"]].to_numpy()].any(axis=1)
        links = np.bincount(group_count[touches], minlength=groups + 1)[1:]
        table = {"feature": name, "group_count": np.arange(groups) + 1, "links": links}
        tables.append(pd.DataFrame(table).assign(share=links / (links.sum() or np.nan)))
    return pd.concat(tables, ignore_index=True)


def _introns(exons: pd.DataFrame) -> pd.DataFrame:
    """The gaps between a gene's exons, over all its transcripts."""
    locus = exons.groupby(["gene", "chrom"], sort=False).ngroup()
    chrom = exons["chrom"].groupby(locus).first()
    blocks = Intervals.of(exons.assign(chrom=locus)).merged().frame()
    gaps = pd.DataFrame(
        {
            "chrom": blocks["chrom"].map(chrom),
            "start": blocks["end"],
            "end": blocks.groupby("chrom")["start"].shift(-1),
        }
    )
    return gaps.dropna().astype({"end": np.int64})
