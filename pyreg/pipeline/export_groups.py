"""The exports that go by group: accessibility as bigWig files, and elements' genes for IGVF."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pyreg.core.errors import InputError, first_names, require
from pyreg.core.log import log
from pyreg.core.record import Record, source_name
from pyreg.io.cells.read import is_matrix
from pyreg.io.export import igvf
from pyreg.io.export.bigwig import require_pybigtools, write_bigwig
from pyreg.io.export.browser_tracks import track_writer, written_through
from pyreg.io.reference.genes import read_genes
from pyreg.io.reference.genome import read_sizes
from pyreg.io.samples.sheet import is_sheet
from pyreg.io.store.atomic import atomic_directory, safe_file_name
from pyreg.io.store.element_pairs import pair_batches, pair_groups
from pyreg.io.store.network_folder import holds_networks, sample_groups
from pyreg.io.store.result import OpenResult
from pyreg.model.contigs import match_contigs, on_shared_contigs
from pyreg.options.links import Export

_UNNAMED = "sample"


def export_bigwigs(options: Export, record: Record) -> tuple[pd.DataFrame, int]:
    from pyreg.networks import accessibility  # slow to import

    require_pybigtools()
    source = options.source
    stated = None if options.sizes is None else read_sizes(options.sizes, record)
    if not (isinstance(source, dict) or is_matrix(source)) and is_sheet(source):
        is_plain = not any(map(options.is_given, ("groupby", "obs", "layer")))
        require(is_plain, "`groupby`, `obs` and `layer` go with cells, not with a sample sheet")
        tracks = accessibility.of_samples(source, record)
    else:
        tracks = accessibility.of_cells(source, options, record)
    record.checks["measure"] = tracks.measure
    files = {name: f"{safe_file_name(name)}.bw" for name in _chosen(options.group, tracks.groups)}

    contigs = pd.Series([name for name, end in tracks.ends.items() if end])
    sizes = stated or {name: tracks.ends[name] for name in contigs} | tracks.lengths
    on_shared_contigs("contigs", source_name(source), contigs, "`sizes`", sizes, record)
    spelling = match_contigs(contigs, sizes).set_axis(contigs).dropna()
    for own, name in spelling.items():
        if tracks.ends[own] > sizes[name] + accessibility.BIN:
            cause = f"there is a signal past the end of {name}; is the build that of `sizes`?"
            raise InputError(cause, source_name(source))

    def steps(group: str) -> Iterator[tuple[Any, ...]]:
        for contig, start, end, value in tracks.steps(group):
            if name := spelling.get(contig):
                kept = start < sizes[name]
                yield name, start[kept], np.minimum(end[kept], sizes[name]), value[kept]

    with atomic_directory(options.output, record) as staging:
        bases = [write_bigwig(staging / files[group], sizes, steps(group)) for group in files]
    return pd.DataFrame({"group": list(files), "file": files.values(), "bases": bases}), len(files)


def export_igvf(options: Export, record: Record) -> tuple[pd.DataFrame, int]:
    source, min_score = options.source, options.min_score
    if Path(options.output).suffix != ".gz":
        raise InputError("the name must end in .gz", options.output)
    if holds_networks(source):
        groups = sample_groups(source, record)
        groups = groups[groups.isin(_chosen(options.group, list(groups.unique())))]
        units = _chosen(options.sample, list(groups.index), "sample")
    else:
        require(options.sample is None, "`sample` goes with a result of network; give `group`")
        units = _chosen(options.group, pair_groups(source))
    genes = read_genes(_annotation(options, record), record)
    given = {key: ", ".join(values) for key, values in (options.header or {}).items()}
    summary = next((given[key] for key in igvf.SAMPLE_KEYS if key in given), None)
    names = {unit: (summary if len(units) == 1 else None) or unit or _UNNAMED for unit in units}

    def pairs() -> Iterator[pd.DataFrame]:
        weak = 0
        for rows in pair_batches(source, record):
            rows = rows[rows["group"].isin(units)]
            passes = rows["probability"] > (-1 if min_score is None else min_score)
            weak += (~passes).sum()
            group = rows["group"].cat.set_categories(units).cat.rename_categories(names)
            yield rows.assign(group=group)[passes]
        record.leave_out("pairs", weak, f"a probability of at most {min_score or 0:g}")

    writer = track_writer(options.output, record, igvf.header(names.values(), min_score, given))
    result = written_through(writer, igvf.prediction_rows(pairs(), genes, record), options.collect)
    if blank := [key for key in igvf.USERS_KEYS if key not in given]:
        log.info("To submit the file to IGVF, give these with `header`: %s", ", ".join(blank))
    return result


def _annotation(options: Export, record: Record) -> Any:
    """The given genes, or else the file that the source was made with, if it is still there."""
    if options.genes is not None:
        return options.genes
    for entry in OpenResult(options.source).record.get("inputs", ()):
        path = Path(entry.get("path", ""))
        if entry["role"] == "genes" and path.is_file() and path.stat().st_size == entry["bytes"]:
            record.add_input("genes", path)
            return path
    raise InputError("the format igvf needs the `genes` that the elements were found with")


def _chosen(name: str | None, known: list[str], keyword: str = "group") -> list[str]:
    listed = ", ".join(first_names(filter(None, known), 20))
    hint = f"must be one of {listed}" if listed else "needs a source that has groups"
    require(name is None or name in known, f"`{keyword}` {hint}")
    return known if name is None else [name]
