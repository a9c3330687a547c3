"""The report's tables."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pyreg.core.record import Record
from pyreg.io.links.read import read_links
from pyreg.io.tables import Column, read_batches
from pyreg.options.common import Q_COLUMNS
from pyreg.pipeline.stored_results import Results, Shown, title

MAX_ROWS = 2000
TABLE_BUDGET_BYTES = 550_000  # twelve such tables and the figures stay under 20 MB
MAX_CELL_CHARACTERS = 200
_TOP_REGULATORS = 25
_CALIBRATION = ("calibrated", "l1", "l2", "omega1", "omega2")
# Reports get passed around, and the folders of a user's machine are no part of them.
_FOLDERS = re.compile(r"(?<!\S)(?:\.{0,2}/[^/\s]+)+/")


class Table:
    """The `parts` one below the other. The page shows only the tables that have rows."""

    def __init__(self, title: str, parts: list[pd.DataFrame], note: str = "") -> None:
        filled = [part.dropna(axis=1, how="all") for part in parts if len(part)]
        self.frame = pd.concat(filled or [pd.DataFrame()], ignore_index=True)
        self.title, self.note = title, note

    @property
    def header(self) -> list[tuple[str, bool]]:
        """Each column's name, and whether it holds numbers."""
        return [(name, kind.kind in "iuf") for name, kind in self.frame.dtypes.items()]

    @cached_property
    def rows(self) -> list[list[str]]:
        rows, size = [], 0
        for values in self.frame[:MAX_ROWS].itertuples(index=False):
            row = [_cell(value) for value in values]
            size += len(escape("".join(row)).encode()) + len("<td class=number></td>") * len(row)
            if size > TABLE_BUDGET_BYTES:
                break
            rows.append(row)
        return rows

    @property
    def hidden_rows(self) -> int:
        return len(self.frame) - len(self.rows)


def findings(results: Results) -> list[Table]:
    regulators = []
    for each in results.of("network"):
        rows = _read(
            each.path / "regulators.tsv", ["sample", "TF"], ["rank", "specificity", "strength"]
        )
        regulators.append(_top(rows, ["rank"], MAX_ROWS).query(f"rank <= {_TOP_REGULATORS}"))
    links = [_top_links(each.path) for each in results.of("coaccess")]
    annotations = results.of("annotate")
    share = max(MAX_ROWS // max(len(annotations), 1), 1)
    texts = ["query", "pos", "trait", "RE", "TG", "TF", "effect"]
    variants = []
    for each in annotations:
        rows = _read(
            each.path, texts, ["pip", "distance", "probability", "Score", "p", "change", "rank"]
        )
        best = _top(rows, ["rank"], share, ["query", "pos", "TG"])
        variants.append(_labelled(best.drop(columns="rank"), each))
    on_links = (
        "The most confident links. q is the false discovery rate in this group, q_any in any "
        "group, and q_diff that of a difference between groups. A score alone proves little. "
        "Unresolved pairs, whose peaks one fragment could join, are left out."
    )
    on_variants = (
        "Each variant, region or gene asked about, with the leading TF of each gene that it "
        "reaches. Variants are ranked by their fine-mapping probability (pip), if any, times their "
        "element's probability for the gene. A variant in an element may only tag the causal one."
    )
    on_tfs = (
        "The TFs whose sites are most surely more open in a group than in the reference, or else "
        "than in the rest. q is the false discovery rate."
    )
    on_regulators = (
        "Specificity sets a TF's expression and the enrichment of its sites against the other "
        "groups. Its strength is the sum of its scores over all genes."
    )
    cell_types = [
        _top(_read(each.path / "cell_types.tsv", ["trait", "group"], ["z", "q"]), ["q"], MAX_ROWS)
        for each in results.of("traits")
    ]
    on_traits = (
        "z says how much more open the peaks with a trait's variants are in a group than matched "
        "peaks, relative to the other groups. q is the false discovery rate."
    )
    return [
        Table("Top regulators", regulators, on_regulators),
        Table("TFs that differ", [_leading_tfs(each) for each in results.of("contrast")], on_tfs),
        Table("Cell types of traits", cell_types, on_traits),
        Table("Top links", links, on_links),
        Table("Top variants", variants, on_variants),
    ]


def _leading_tfs(contrast: Shown) -> pd.DataFrame:
    rows = _read(contrast.path / "tfs.tsv", ["group", "within", "TF"], ["rank", "effect", "q"])
    return _top(rows, ["rank"], MAX_ROWS).query(f"rank <= {_TOP_REGULATORS} and effect > 0")


def quality(results: Results) -> list[Table]:
    fits, groups, samples, replicates = [], [], [], []
    for each in results.of("coaccess"):
        checks, parameters = each.record["checks"], each.record["parameters"]
        per_group = {key: value for key, value in checks.items() if isinstance(value, dict)}
        groups.append(pd.DataFrame(per_group).reset_index(names="group"))
        overall = {key: value for key, value in checks.items() if key not in per_group}
        overall |= {key: parameters.get(key) for key in _CALIBRATION}
        values = list(map(_cell, overall.values()))
        fits.append(pd.DataFrame({"check": list(overall), "value": values}))
    for each in results.of("network"):
        per_sample = pd.DataFrame.from_dict(each.record["checks"]["samples"], "index")
        samples.append(per_sample.reset_index(names="sample"))
    for each in results.of("consensus"):
        table = _labelled(pd.DataFrame(each.record["checks"]["replicates"]), each)
        replicates.append(table.assign(replicate=[Path(name).name for name in table["replicate"]]))
    alleles = [
        _labelled(pd.DataFrame([counts]), each)
        for each in results.of("annotate")
        if (counts := each.record["checks"].get("alleles_against_genome"))
    ]
    on_fits = "Every window reached the solver's tolerance; a run stops otherwise."
    on_replicates = (
        "The mean overlap of edges with the group's other replicates, and the mean correlation "
        "of the shared edges' scores. Look at a replicate that is well below the rest."
    )
    return [
        Table("Convergence and calibration", fits, on_fits),
        Table("Links per group", groups, "Few links at q ≤ 0.1 usually means few cells."),
        Table("Networks per sample", samples),
        Table("Agreement of replicates", replicates, on_replicates),
        Table("Alleles against the genome", alleles, "Many mismatches mean another genome build."),
    ]


def left_out(results: Results, undrawn: list[tuple[str, str]]) -> list[Table]:
    stages = [(title(s["command"], s["group"]), s["reason"]) for s in results.skipped]
    stages += [(f"figure, {name}", _FOLDERS.sub("", why)) for name, why in undrawn]
    items = []
    for each in results.items:
        for entry in each.record["left_out"]:
            texts = entry["what"], entry["reason"], ", ".join(entry["examples"])
            items.append((each.title, entry["count"], *(_FOLDERS.sub("", text) for text in texts)))
    columns = ["stage", "count", "what", "reason", "examples"]
    return [
        Table("Stages and figures", [pd.DataFrame(stages, columns=["what", "reason"])]),
        Table("Cells, peaks, genes, edges and variants", [pd.DataFrame(items, columns=columns)]),
    ]


def provenance(results: Results) -> list[Table]:
    inputs, parameters = [], []
    for each in results.items:
        for source in each.record["inputs"]:
            name = Path(source["path"]).name if "path" in source else f"a {source['object']}"
            inputs.append((each.title, source["role"], name, source.get("bytes")))
        given = {"pyreg_version": each.record["pyreg_version"]} | each.record["parameters"]
        parameters += [
            (each.title, key, _FOLDERS.sub("", _cell(value)))
            for key, value in given.items()
            if value is not None
        ]
    return [
        Table("Inputs", [pd.DataFrame(inputs, columns=["stage", "role", "file", "bytes"])]),
        Table("Parameters", [pd.DataFrame(parameters, columns=["stage", "name", "value"])]),
    ]


def _top_links(path: Path) -> pd.DataFrame:
    links = read_links(path).resolved()
    batches = (pa.Table.from_pandas(batch, preserve_index=False) for batch in links.batches())
    best = links.named(_top(batches, ["q", "q_any", "-score"], MAX_ROWS))
    return best[["peak1", "peak2", "group", "score", *Q_COLUMNS]]


def _read(path: Path, texts: list[str], numbers: list[str]) -> Iterator[pa.Table]:
    columns = [Column(name, required=False, blank_ok=True) for name in texts]
    columns += [Column(name, "number", required=False, blank_ok=True) for name in numbers]
    for batch in read_batches(path, columns, Record("report")):
        yield batch.select([c.name for c in columns if c.name in batch.column_names])


def _top(
    batches: Iterator[pa.Table], order: list[str], count: int, distinct: Sequence[str] = ()
) -> pd.DataFrame:
    """The first rows by `order` (`-` for descending), in bounded memory."""
    keys = [(key.lstrip("-"), "descending" if key[0] == "-" else "ascending") for key in order]
    best = None
    for batch in batches:
        best = batch if best is None else pa.concat_tables([best, batch])
        ranked = pc.sort_indices(best, keys).to_numpy()
        if distinct:
            present = [name for name in distinct if name in best.column_names]
            ranked = ranked[~best.select(present).take(ranked).to_pandas().duplicated()]
        best = best.take(ranked[:count])
    assert best is not None
    return best.to_pandas()


def _labelled(frame: pd.DataFrame, result: Shown) -> pd.DataFrame:
    labels = {"group": result.group} | ({"set": result.query} if result.query else {})
    return frame.assign(**labels)[[*labels, *frame.columns]]


def _cell(value: Any) -> str:
    if isinstance(value, dict):
        text = ", ".join(f"{key}: {_cell(item)}" for key, item in value.items())
    elif isinstance(value, list):
        text = ", ".join(map(_cell, value))
    elif pd.isna(value):
        text = ""
    elif isinstance(value, float):
        text = f"{value:.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
    else:
        text = str(value)
    return text if len(text) <= MAX_CELL_CHARACTERS else text[: MAX_CELL_CHARACTERS - 1] + "…"
