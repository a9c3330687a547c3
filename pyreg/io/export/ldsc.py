"""Elements as the BED files from which LDSC's `make_annot.py` makes annotations."""

import re
from collections.abc import Mapping
from urllib.parse import quote

import pandas as pd

from pyreg.core.errors import first_names, require
from pyreg.core.record import PathLike, Record, source_name
from pyreg.io.reference.regions import PLACE_COLUMNS, check_coordinates
from pyreg.io.store.atomic import atomic_directory, safe_file_name
from pyreg.io.tables import LINE, Column, TableSource, read_batches
from pyreg.model.contigs import ucsc_name
from pyreg.model.intervals import Intervals

UNNAMED, CONTROL = "elements", "all_groups"


def element_groups(
    source: TableSource, group: str | None, min_score: float | None, record: Record
) -> dict[str, Intervals]:
    """Each group's elements in a table of `elements`; with `min_score`, those of likelier pairs."""
    columns = [*PLACE_COLUMNS, Column("group", required=False)]
    columns += [] if min_score is None else [Column("probability", "number")]
    parts, name = [], source_name(source)
    weak = 0
    for batch in read_batches(source, columns, record):
        rows = batch.to_pandas()
        check_coordinates(rows, name, lines=rows.pop(LINE).to_numpy())
        if min_score is not None:
            rows = rows[rows.pop("probability") > min_score]
            weak += len(batch) - len(rows)
        parts.append(rows.drop_duplicates())
    record.leave_out("pairs", weak, f"a probability of at most {min_score or 0:g}")
    table = pd.concat(parts)
    table["group"] = table.get("group", UNNAMED)
    groups = {str(key): Intervals.of(rows) for key, rows in table.groupby("group", sort=False)}
    if group is None:
        return groups
    require(group in groups, f"`group` must be one of {', '.join(first_names(groups, 20))}")
    return {group: groups[group]}


def write_ldsc(groups: Mapping[str, Intervals], folder: PathLike, record: Record) -> pd.DataFrame:
    """`GROUP.bed` for each. Several also get their union, and a list with that as their control."""
    require(any(map(len, groups.values())), "there are no elements to write")
    if len(groups) > 1:
        require(CONTROL not in groups, f"rename the group {CONTROL}, which is the control's name")
        groups = {**groups, CONTROL: Intervals.concat(groups.values())}
    tables = []
    with atomic_directory(folder, record) as staging:
        for group, elements in groups.items():
            merged = elements.merged()
            rows = merged[merged.genomic_order()].frame()
            rows["chrom"] = rows["chrom"].map({name: ucsc_name(name) for name in merged.contigs})
            path = staging / f"{_stem(group)}.bed"
            rows.to_csv(path, sep="\t", header=False, index=False, lineterminator="\n")
            tables.append(rows.assign(group=group))
        if len(groups) > 1:
            stems = [_stem(group) for group in groups if group != CONTROL]
            listed = "".join(f"{stem}\t{stem}.,{CONTROL}.\n" for stem in stems)
            (staging / "groups.ldcts").write_text(listed, encoding="utf-8")
    return pd.concat(tables, ignore_index=True)


def _stem(group: str) -> str:
    """LDSC splits its list at spaces and commas, and fills in @ and $."""
    return re.sub(r"[\s,@$]", lambda found: quote(found[0]), safe_file_name(group))
