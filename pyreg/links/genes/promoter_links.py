"""Links at promoters: the genes that peaks reach, and each gene's activity in each group."""

import numpy as np
import pandas as pd

from pyreg.core.log import log
from pyreg.core.record import Record
from pyreg.core.thresholds import CONFIDENT_Q
from pyreg.links.analyse.sharing import Sharing
from pyreg.links.genes.differential import excess_q, gene_level_q


def at_promoters(links: pd.DataFrame, promoters: pd.DataFrame) -> pd.DataFrame:
    """`link gene promoter other`: a row per link, and gene with a promoter at one of its ends.

    `link` is the position in `links`; `promoter` and `other` are the two peaks' rows.
    """
    sides = []
    for near, far in [("row1", "row2"), ("row2", "row1")]:
        link = np.flatnonzero(links[near].isin(promoters["row"]))
        ends = {
            "link": link,
            "row": links[near].to_numpy()[link],
            "other": links[far].to_numpy()[link],
        }
        sides.append(pd.DataFrame(ends).merge(promoters, on="row"))
    found = pd.concat(sides).rename(columns={"row": "promoter"})
    return found.drop_duplicates(["link", "gene"]).sort_values(["gene", "link"], ignore_index=True)


def gene_tables(
    links: pd.DataFrame,
    evidence: pd.DataFrame,
    shared: Sharing,
    peaks: pd.DataFrame,
    genes: pd.DataFrame,
    promoters: pd.DataFrame,
    min_z: float | None,
    record: Record,
) -> dict[str, pd.DataFrame]:
    """`links` are the selected ones, and `evidence` all that can serve as such."""
    scored = genes["gene"].iloc[np.unique(promoters["gene"])]
    record.leave_out("genes", len(genes) - len(scored), "no peak at the promoter")
    if scored.empty:
        log.warning("No peak lies at a promoter; are the genes of the same genome build?")
    found = at_promoters(links, promoters)
    counts = _counts(found, links, scored)
    q = excess_q(_counts(at_promoters(evidence, promoters), evidence, scored), counts > 0)
    if len(shared.groups) > 1:
        own = found[(shared.in_few_groups(links) & ~links["unresolved"].to_numpy())[found["link"]]]
        cells, q_diff = _cells(own, links, scored), links["q_diff"].to_numpy()[own["link"]]
        np.fmin.at(q, cells, gene_level_q(q_diff, np.ravel_multi_index(cells, q.shape)))
    return {
        "peak_genes": _peak_gene_table(found, links, peaks, genes),
        "activity": _activity_table(counts, q, links, scored, min_z),
    }


def _peak_gene_table(
    found: pd.DataFrame, links: pd.DataFrame, peaks: pd.DataFrame, genes: pd.DataFrame
) -> pd.DataFrame:
    centre = ((peaks["start"] + peaks["end"]) // 2).to_numpy()[found["other"]]
    sign = np.where(genes["strand"] == "+", 1, -1)[found["gene"]]
    table = pd.DataFrame(
        {
            "peak": pd.Categorical.from_codes(found["other"], peaks["name"]),
            "gene": pd.Categorical.from_codes(found["gene"], genes["gene"]),
            "promoter": pd.Categorical.from_codes(found["promoter"], peaks["name"]),
            "distance": (centre - genes["tss"].to_numpy()[found["gene"]]) * sign,
        }
    )
    columns = ["group", "score", "q", "q_any", "q_diff"]
    return table.join(links[columns].iloc[found["link"]].reset_index(drop=True))


def _cells(found: pd.DataFrame, links: pd.DataFrame, genes: pd.Series) -> tuple[np.ndarray, ...]:
    """The place of each row of `found` in a matrix of genes x groups."""
    group = links["group"].cat.codes.to_numpy()[found["link"]]
    return genes.index.get_indexer(found["gene"]), group


def _counts(found: pd.DataFrame, links: pd.DataFrame, genes: pd.Series) -> np.ndarray:
    counts = np.zeros((len(genes), len(links["group"].cat.categories)), np.int64)
    np.add.at(counts, _cells(found, links, genes), 1)
    return counts


def _activity_table(
    counts: np.ndarray, q: np.ndarray, links: pd.DataFrame, genes: pd.Series, min_z: float | None
) -> pd.DataFrame:
    """A row per group and gene of `genes` (names by row), each group's most specific first."""
    groups, group = links["group"].cat.categories, links["group"].cat.codes.to_numpy()
    totals = np.bincount(group, minlength=len(groups))
    activity = pd.DataFrame(counts / np.where(totals, totals, np.nan))
    # Rounding alone would give equal activities a spread, and so any z-score.
    varies = activity.max(axis=1) > activity.min(axis=1)
    z = activity.sub(activity.mean(axis=1), axis=0).div(activity.std(axis=1).where(varies), axis=0)
    z = z.fillna(0).where(activity.notna()).round(10).to_numpy()
    table = pd.DataFrame(
        {
            "gene": genes.to_numpy().repeat(len(groups)),
            "group": pd.Categorical(np.tile(groups, len(genes)), groups),
            "links": counts.ravel(),
            "activity": activity.to_numpy().ravel(),
            "z": z.ravel(),
            "differential": q.ravel() <= CONFIDENT_Q if min_z is None else z.ravel() > min_z,
            "q": q.ravel(),
        }
    )
    rising = {"group": True} | ({"q": True} if min_z is None else {})
    rising |= {"z": False, "links": False, "gene": True}
    return table.sort_values(list(rising), ascending=list(rising.values()), ignore_index=True)
