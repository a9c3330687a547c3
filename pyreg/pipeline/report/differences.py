"""What differs between conditions."""

from collections.abc import Iterator
from functools import partial

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from markupsafe import Markup

from pyreg import plot
from pyreg.core.thresholds import CONFIDENT_Q
from pyreg.pipeline.report.blocks import ROWS_TO_READ, Fold, Listing, Locus, Picture, Section, Table
from pyreg.pipeline.report.results import Results, Shown
from pyreg.pipeline.report.rows import (
    assigned,
    joined,
    renamed,
    top,
    with_element,
)
from pyreg.pipeline.report.words import PASSES, TERMS, count, listing, name, say

NO_RNA = "<b>No RNA:</b> each TF stands for its family, whose members have a like motif."
_FLANK = 50_000


def is_between_conditions(contrast: Shown) -> bool:
    """Otherwise it sets each group against the rest, and so finds its markers."""
    return any([contrast.query, *map(contrast.parameters.get, ("reference", "within"))])


def tested_tfs(contrast: Shown) -> pd.DataFrame:
    tfs = contrast.frame("tfs", "TF group within family", "rank effect q expression")
    passes = tfs["q"] <= CONFIDENT_Q
    return tfs.rename(columns={"effect": "sites"}).assign(
        group=_comparisons(tfs),
        is_higher=passes & (tfs["effect"] > 0),
        is_lower=passes & (tfs["effect"] < 0),
        has_rna=tfs["expression"].notna().any(),
    )


def contrast_picture(contrast: Shown, most_groups: int | None = None, most_tfs: int = 0) -> Picture:
    rows = contrast.frame("groups", "group")["group"]
    groups = list(rows.unique()[:most_groups])
    each = min(max(most_tfs // rows.isin(groups).sum(), 1), 5) if most_tfs else None
    caption = f"The TFs that differ most. Effect (z): {TERMS['sites'].meaning}."
    return Picture(caption, partial(plot.contrast, contrast.source, top=each, groups=groups))


def differences(results: Results) -> Section:
    section = Section("conditions", "What differs between conditions?")
    for each in results.of("contrast"):
        if is_between_conditions(each):
            _add(section, each)
        headings = {"gene": "TFs that change with it", "TF": "Targets that change with it"}
        section.listings.append(Listing(headings, _edges(each), "targets"))
    return section


def _add(section: Section, contrast: Shown) -> None:
    tfs, other = tested_tfs(contrast), contrast.parameters.get("reference") or "the rest"
    tests = contrast.frame("groups", "group within", "elements_higher elements_lower")
    tests = tests.set_axis(list(_comparisons(tests)))
    passing = tfs[tfs["is_higher"] | tfs["is_lower"]]
    told, against = tests, other
    if not contrast.parameters.get("reference") and tests["group"].nunique() == 2:
        against = tests["group"].iloc[0]  # each mirrors the other
        told = tests[tests["group"] != against]

    def answer(label: str, own: pd.DataFrame) -> Markup:
        return _answer(label, against, passing[passing["group"].isin(own.index)], own)

    section.lead = f"What passes the test ({PASSES}, the false discovery rate)."
    for condition, own in told.groupby("group", sort=False):
        section.answers.append(answer(condition if len(own) > 1 else own.index[0], own))
    section.blocks.append(contrast_picture(contrast))
    if tests["group"].duplicated().any():
        each = [answer(label, tests.loc[[label]]) for label in told.index]
        section.blocks.append(Fold("Each group in detail", each))
    if len(passing):
        section.picture = section.picture or contrast_picture(contrast, 16, 13)
        section.doubts += [say(NO_RNA)] * (not tfs["has_rna"].any())
    columns = ["TF", "group", "sites", "q", "family"]
    best = passing.sort_values("q", kind="stable")[columns]
    section.blocks.append(Table("The TFs that pass", best, is_open=True))
    rows = pa.Table.from_pandas(tfs[columns], preserve_index=False)
    section.listings.append(Listing({"TF": f"Against {other}"}, [rows], "sites", is_pooled=False))
    edges = top(_edges(contrast), ["-targets"], ROWS_TO_READ)
    note = (
        "The TF, the element and the gene all pass, and change alike. That does not prove the edge."
    )
    section.blocks.append(Table("Targets that change with their TF", edges, note))
    if tests[["elements_higher", "elements_lower"]].any(axis=None):
        elements = top(_elements(contrast), ["q"], ROWS_TO_READ)
        shown = elements[["element", "group", "fold_change", "q"]]
        section.blocks.append(Table("The surest peaks that change", shown))
        section.loci.append(_locus(contrast, elements.iloc[0], other))


def _answer(label: str, other: str, tfs: pd.DataFrame, tests: pd.DataFrame) -> Markup:
    """Of one comparison, or of a condition in all groups."""
    parts = []
    for side, own in {"more": tfs[tfs["is_higher"]], "less": tfs[tfs["is_lower"]][::-1]}.items():
        met = own.groupby("TF", sort=False).size().sort_values(ascending=False, kind="stable")[:3]
        text = "{} (in {} of {} groups)" if len(tests) > 1 else "{}"
        named = [
            say(
                text if tf == met.index[0] or len(tests) == 1 else "{} (in {})",
                name(tf),
                n,
                len(tests),
            )
            for tf, n in met.items()
        ]
        parts += [say("the sites of {} are {} open", listing(named), side)] if named else []
    changed = tests["elements_higher"] + tests["elements_lower"]
    most = tests.loc[changed.idxmax()]
    peaks = (
        f"{count(most['elements_higher'], 'peak')} opened and {most['elements_lower']:,.0f} closed"
    )
    if not changed.any():
        peaks = "No single peak passes"
    elif len(tests) > 1:
        peaks = f"Peaks change most in {most['within']}: {peaks}"
    found = Markup("; ").join(parts) or "no TF passes"
    return say("<b>{}</b> against {}: {}. {}.", label, other, found, peaks)


def _locus(contrast: Shown, peak: pd.Series, other: str) -> Locus:
    region = f"{peak['chrom']}:{max(peak['start'] - _FLANK, 0):.0f}-{peak['end'] + _FLANK:.0f}"
    reason = say(
        "Chosen because the peak at the centre changes most surely of all: {} against {}, with a "
        "log2 fold change of {} (q = {}). Each track has all of a condition.",
        *(peak["group"], other, peak["fold_change"], peak["q"]),
    )
    shown = {"region": region, "groupby": contrast.parameters.get("groupby")}
    return Locus(f"The surest change, at {peak['element']}", reason, shown)


def _comparisons(table: pd.DataFrame) -> pd.Series:
    return table["group"].where(table["within"] == "", table["group"] + " in " + table["within"])


def _passing(contrast: Shown, name: str, texts: str, numbers: str) -> Iterator[pa.Table]:
    for batch in contrast.batches(name, f"{texts} group within", f"{numbers} effect q"):
        batch = renamed(batch.filter(pc.field("q") <= CONFIDENT_Q), effect="fold_change")
        if contrast.parameters.get("within"):
            batch = assigned(batch, group=joined(batch["group"], " in ", batch["within"]))
        yield batch.drop_columns("within")


def _edges(contrast: Shown) -> Iterator[pa.Table]:
    for batch in _passing(contrast, "edges", "TF TG element", "probability expression_effect"):
        yield renamed(batch, TG="gene", probability="targets", expression_effect="gene_change")


def _elements(contrast: Shown) -> Iterator[pa.Table]:
    return map(with_element, _passing(contrast, "elements", "chrom", "start end"))
