"""Which TFs mark each group: by the networks' ranks, by the contrast's test, or by both."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa
from markupsafe import Markup

from pyreg import plot
from pyreg.core.record import Record
from pyreg.io.cells.containers import read_part
from pyreg.io.store.network_folder import read_leading_tfs, sample_groups
from pyreg.io.store.result import Result
from pyreg.networks.infer.network import LEAST_ENRICHMENT
from pyreg.pipeline.report.blocks import GROUPS_ON_A_SCREEN, Fold, Listing, Picture, Section, Table
from pyreg.pipeline.report.differences import (
    NO_RNA,
    contrast_picture,
    is_between_conditions,
    tested_tfs,
)
from pyreg.pipeline.report.regulation import architecture_blocks, edge_blocks, tiers_listing
from pyreg.pipeline.report.results import Results, Shown, holds_cells
from pyreg.pipeline.report.words import PASSES, TERMS, count, listing, name, say

_NAMED, _CANDIDATES, _TABLED, _DRAWN = 6, 10, 20, 26
# Below this log2 enrichment, a TF's sites add under a tenth to its prominence.
_NO_ENRICHMENT = 0.1
# An untested TF is named from this share of its group's best score, and from a twofold expression.
_LEAST_SHARE, _LEAST_SCORE = 0.2, 1
_COLUMNS = "TF group rank specificity prominence strength enrichment sites q family"
_RANKED_BY = {
    "specificity": "Transcription factors, ranked by expression and sites against other groups.",
    "prominence": "Transcription factors, ranked by their expression and sites.",
    "strength": "Transcription factors, ranked by the sum of their scores over all genes.",
}


def markers(results: Results) -> tuple[Section, pd.DataFrame]:
    """The section, and the rows of the TFs that it names."""
    section = Section("tfs", "Which TFs mark each group?")
    networks = results.of("network")
    contrasts = [each for each in results.of("contrast") if not is_between_conditions(each)]
    ranked = _together([_ranked(each) for each in networks], networks)
    tested = _together([tested_tfs(each) for each in contrasts], contrasts)
    tfs, leaders = _joined(ranked, tested), pd.DataFrame()
    details: dict[str, list[Any]] = {}
    if len(tfs):
        leaders = _leaders(tfs)
        _answer(section, tfs, leaders)
        _draw(section, networks, contrasts, leaders)
        shown = tfs.filter(_COLUMNS.split())
        rows = pa.Table.from_pandas(shown, preserve_index=False)
        merit = "sites" if ranked.empty else ranked["measure"].iloc[0]
        section.listings.append(Listing({"TF": "In each group"}, [rows], merit, is_pooled=False))
        is_tabled = (tfs["rank"] <= _TABLED) | (tfs["test_rank"] <= _TABLED) & tfs["passes"]
        for group, own in shown[is_tabled].groupby("group", sort=False):
            details[group] = [Table("", own.drop(columns="group"), is_open=True)]
    for each in results.of("tf-activity"):
        _add_variable_motifs(section, each)
    for each in results.of("consensus", "edges") if not networks else ():
        answer, table = edge_blocks(each)
        section.answers.append(answer)
        section.blocks.append(table)
    for each in results.of("architecture"):
        answer, *pictures = architecture_blocks(each, results)
        details.setdefault(each.group or "The network", []).extend([answer, *pictures])
        if tfs.empty:
            section.answers.append(answer)
            section.listings.append(tiers_listing(each))
            section.picture = section.picture or next(iter(pictures), None)
    if details:
        folds = [Fold(group, blocks) for group, blocks in details.items()]
        section.blocks += folds if len(folds) == 1 else [Fold("Each group in detail", folds)]
    if tfs["group"].nunique() < 2:
        section.question = "Which TFs lead?"
    return section, leaders


def _ranked(networks: Shown) -> pd.DataFrame:
    tfs = read_leading_tfs(networks.source, Record("report"))
    own = networks.frame("regulators", "sample TF", "enrichment")
    group = own["sample"].map(sample_groups(networks.source, Record("report"))).rename("group")
    tfs = tfs.join(own.groupby([group, "TF"])["enrichment"].mean(), on=["group", "TF"])
    if "family" not in networks.columns("regulators"):
        tfs["family"] = None
    return tfs.rename(columns={"score": tfs["measure"].iloc[0]}) if len(tfs) else tfs


def _together(tables: list[pd.DataFrame], sources: list[Shown]) -> pd.DataFrame:
    """Where several results have a group of one name, the later ones are told apart."""
    seen: set[str] = set()
    for number, (table, source) in enumerate(zip(tables, sources, strict=True), 1):
        again = table["group"] + f" ({source.group or number})"
        table["group"] = table["group"].mask(table["group"].isin(seen), again)
        seen.update(table["group"].unique())
    return pd.concat(tables or [pd.DataFrame(columns=["group", "TF"])], ignore_index=True)


def _joined(ranked: pd.DataFrame, tested: pd.DataFrame) -> pd.DataFrame:
    """A row per group and TF: in the groups' order, and then by rank."""
    tested = tested.reindex(
        columns=["group", "TF", "rank", "sites", "q", "family", "is_higher", "has_rna"]
    )
    tfs = ranked.merge(
        tested.rename(columns={"rank": "test_rank"}), "outer", ["group", "TF"], suffixes=("", "_")
    )
    if "family_" in tfs:
        tfs["family"] = tfs["family"].astype("string").fillna(tfs["family_"].astype("string"))
    tfs = tfs.reindex(columns=tfs.columns.union(["rank", "enrichment"], sort=False))
    tfs["passes"] = tfs["is_higher"].eq(True)
    lists = sorted((table["group"].unique().tolist() for table in (ranked, tested)), key=len)
    place = pd.Index(dict.fromkeys(lists[1] + lists[0])).get_indexer(tfs["group"])
    return tfs.assign(place=place).sort_values(["place", "rank", "test_rank"], ignore_index=True)


def _leaders(tfs: pd.DataFrame) -> pd.DataFrame:
    """Of a group's first ranks, those that also pass the test; without ranks, only such."""
    is_ranked = tfs["group"].isin(tfs["group"][tfs["rank"].notna()])
    score = tfs.filter(_RANKED_BY).max(axis=1)
    least = (score.groupby(tfs["group"]).transform("max") * _LEAST_SHARE).clip(lower=_LEAST_SCORE)
    is_first = (tfs["rank"] <= _CANDIDATES) & (score >= least.mask(tfs["passes"], 0))
    by_expression = ~tfs["passes"] & (tfs["enrichment"] < _NO_ENRICHMENT)
    tfs = tfs.assign(by_expression=by_expression, score=score)
    tfs = tfs[is_first | (~is_ranked & tfs["passes"])]
    tfs = tfs.sort_values(["place", "passes"], ascending=[True, False], kind="stable")
    return tfs.groupby("group").head(_NAMED)


def _answer(section: Section, tfs: pd.DataFrame, leaders: pd.DataFrame) -> None:
    groups, measures = tfs["group"].unique(), [m for m in _RANKED_BY if m in tfs]
    section.by_group = dict.fromkeys(groups, say("<i>none stands out</i>"))
    for group, own in leaders.groupby("group", sort=False):
        section.by_group[group] = Markup(", ").join(
            say("<b>{}</b>" if tf.passes else "{}°" if tf.by_expression else "{}", name(tf.TF))
            for tf in own.itertuples()
        )
    test = f"({PASSES}, the false discovery rate)"
    if leaders["passes"].any():
        lead = say("<b>Bold</b>: its sites are more open than in the rest, by test {}.", test)
    elif tfs["q"].isna().all():
        lead = say("A rank is no test.")
    elif measures:
        lead = say("<b>None of these passes</b> the test of its sites {}.", test)
    else:
        lead = say("<b>No TF passes:</b> none has more open sites in one group {}.", test)
    section.lead = say("{} {}", _RANKED_BY[measures[0]], lead) if measures else lead
    section.doubts += _doubts(tfs, leaders)


def _doubts(tfs: pd.DataFrame, leaders: pd.DataFrame) -> Iterator[Markup]:
    best = tfs.groupby("group", sort=False)["enrichment"].max()
    if len(flat := best.index[best < LEAST_ENRICHMENT]):
        text = "<b>No motif is enriched</b> in the peaks of {}: is the genome of their build?"
        yield say(text, listing(flat, 3))
    if alone := leaders["by_expression"].sum():
        text = "<b>Expression alone</b> ranks the TFs with a ° ({} of {}): no enriched sites."
        yield say(text, alone, len(leaders))
    if tfs["rank"].isna().all():
        yield from [say(NO_RNA)] * bool(leaders["has_rna"].eq(False).any())
    elif "specificity" not in tfs:
        yield say("<b>Not set against other groups:</b> the ranks favour TFs at work everywhere.")


def _draw(
    section: Section, networks: list[Shown], contrasts: list[Shown], leaders: pd.DataFrame
) -> None:
    """The first screen's figure has the first TFs of the groups that are named there."""
    groups = list(section.by_group)
    for each in networks:
        own = list(sample_groups(each.source, Record("report")).unique())
        own = [group for group in groups if group in own]
        measure = next((m for m in _RANKED_BY if m in leaders), "strength")
        caption = f"{measure.capitalize()}: {TERMS[measure].meaning}."
        draw = partial(plot.regulators, each.source)
        section.blocks.append(
            Picture(f"Each group's first ranks. {caption}", partial(draw, groups=own))
        )
        first = leaders[leaders["group"].isin(own[:GROUPS_ON_A_SCREEN]) & leaders["rank"].notna()]
        tops = (first.groupby("group").head(n)["TF"].unique() for n in range(_NAMED, 0, -1))
        tfs = list(next(top for top in tops if len(top) <= _DRAWN))
        if len(tfs) > 1 and section.picture is None:
            draw = partial(draw, groups=own[:GROUPS_ON_A_SCREEN], tfs=tfs)
            section.picture = Picture(f"Each group's first TFs. {caption}", draw)
    for each in contrasts:
        section.blocks.append(contrast_picture(each))
        section.picture = section.picture or contrast_picture(each, GROUPS_ON_A_SCREEN, _DRAWN)


def _add_variable_motifs(section: Section, activity: Shown) -> None:
    motifs = _motifs(activity).sort_values("variability", ascending=False, kind="stable")
    note = "This is no test. TFs with like motifs get like scores."
    section.blocks.append(
        Table("The motifs that vary most between cells", motifs, note, not section.has_answer)
    )
    if not section.has_answer:
        text = (
            "Of {}, these vary most in accessibility between cells: {}. Their z spreads up to {} "
            "times as far as by chance."
        )
        first = listing(motifs["motif"][:5], 5)
        section.answers.append(
            say(text, count(len(motifs), "motif"), first, motifs["variability"].max())
        )


def _motifs(activity: Shown) -> pd.DataFrame:
    """`motif variability`, from an AnnData, its file, or the table of `cell motif z`."""
    if holds_cells(activity.source):
        var = read_part(activity.source, "var")
    elif isinstance(activity.source, Result):
        var = (table := activity.source.tables()["var"]).set_index(table.columns[0])
    else:
        batches = (batch.to_pandas() for batch in activity.batches("", "motif", "z"))
        sums = pd.concat(b.assign(n=1, square=b["z"] ** 2).groupby("motif").sum() for b in batches)
        sums = sums.groupby("motif").sum()
        var = (
            ((sums["square"] - sums["z"] ** 2 / sums["n"]) / (sums["n"] - 1))
            .pow(0.5)
            .to_frame("variability")
        )
    return var[["variability"]].rename_axis("motif").reset_index()
