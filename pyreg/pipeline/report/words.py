"""The report's wording: sentences in which users' text stays text, numbers, and the terms."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import pandas as pd
from markupsafe import Markup

from pyreg.core.thresholds import CONFIDENT_Q

MAX_CHARACTERS = 300
PASSES = f"q ≤ {CONFIDENT_Q:g}"


class Term(NamedTuple):
    """A column's heading and meaning. A `name` can be looked up."""

    label: str
    meaning: str = ""
    kind: Literal["text", "name", "number"] = "number"


TERMS = {
    "TF": Term("TF", "transcription factor", "name"),
    "gene": Term("gene", "", "name"),
    "variant": Term("variant", "", "name"),
    "query": Term("asked about", "", "name"),
    "family": Term("family", "the TFs with a like motif, named for one of them", "text"),
    "element": Term("element", "a peak of open chromatin", "text"),
    "distance": Term("distance (kb)", "to the gene's start"),
    "apart": Term("apart (kb)", "between the centres of the two peaks"),
    "q": Term("q", f"the false discovery rate; {PASSES} passes"),
    "q_diff": Term("q of a difference", "the same, for the link's differing between groups"),
    "p": Term("p", "how often chance gives as much"),
    "gwas_p": Term("p", "of the variant's association with the trait"),
    "pip": Term("PIP", "the fine-mapped probability that the variant is the causal one"),
    "regulates": Term("probability", "that the element regulates the gene"),
    "weight": Term("weight", "the element's share of the gene's regulation"),
    "targets": Term("probability", "that the TF binds an element that regulates the gene"),
    "Score": Term("score", "the strength of the TF's edge to the gene; it only ranks edges"),
    "sign": Term("sign", "1 if TF and gene rise together, -1 if they move apart"),
    "rank": Term("rank", "among the group's TFs; a rank is no test"),
    "specificity": Term(
        "specificity",
        "the TF's log expression, weighted by its sites' enrichment, less that in other groups",
    ),
    "prominence": Term("prominence", "the TF's log expression, weighted by its sites' enrichment"),
    "strength": Term("strength", "the sum of the TF's scores over all genes"),
    "enrichment": Term("site enrichment", "log2 of the TF's sites in peaks over those beside them"),
    "sites": Term(
        "sites (z)", "how much more open the peaks with the TF's sites are than similar ones"
    ),
    "fold_change": Term("log2 fold change", "of the element's accessibility"),
    "gene_change": Term("gene's change", "log2 fold change of its expression"),
    "trait_z": Term("z", "how much more open the variants' peaks are than similar ones"),
    "fold": Term("fold", "the overlap with the elements, over that by chance"),
    "effect": Term("site", "what the alternate allele does to the TF's site", "text"),
    "probability_change": Term("change", "in the probability of binding, with the effect allele"),
    "score": Term("score", "the partial correlation of the two peaks over the cells"),
    "correlation": Term("correlation", "of the peak's accessibility with the gene's expression"),
    "variability": Term("variability", "the spread of the motif's z over cells; 1 by chance"),
}


def say(template: str, *values: Any) -> Markup:
    """The template is HTML; the values are text, unless they come from this module."""
    return Markup(template).format(*(v if isinstance(v, Markup) else cell(v) for v in values))


def name(text: str) -> Markup:
    """A gene, TF or variant that opens the look-up."""
    return say('<a href="#find">{}</a>', text)


def listing(items: Iterable[Any], most: int = 4) -> Markup:
    """As in "A, B and 3 more"."""
    parts = [say("{}", item) for item in items]
    if len(parts) > most + 1:
        parts[most:] = [say("{} more", len(parts) - most)]
    return Markup(" and ").join(filter(None, [Markup(", ").join(parts[:-1]), *parts[-1:]]))


def names(texts: Iterable[str], most: int = 4) -> Markup:
    """The first few that differ."""
    return Markup(", ").join(map(name, list(dict.fromkeys(texts))[:most]))


def count(number: float, noun: str) -> str:
    return f"{int(number):,} {noun}{'s' * int(number != 1)}"


def cell(value: Any) -> str:
    if isinstance(value, dict):
        text = ", ".join(f"{key}: {cell(item)}" for key, item in value.items())
    elif isinstance(value, list):
        text = ", ".join(map(cell, value))
    elif pd.isna(value):
        text = ""
    elif pd.api.types.is_number(value) and not pd.api.types.is_bool(value):
        text = f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"
    else:
        text = str(value)
    return text if len(text) <= MAX_CHARACTERS else text[: MAX_CHARACTERS - 1] + "…"


def terms_of(columns: Iterable[str], numeric: Iterable[str]) -> list[Term]:
    numeric = set(numeric)
    return [
        TERMS.get(column)
        or Term(column.replace("_", " "), "", "number" if column in numeric else "text")
        for column in columns
    ]
