"""Peak memory and time of every command that reads links, on simulated tables of an atlas's size.

    python bench/links_memory.py FOLDER [--rows 6 60] [--forms own pandas] [--only locus export]

The tables are made in FOLDER unless they are there. Each has 13 groups and the same 400,000 peaks.
"""

import argparse
import shlex
import tempfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from common import PYREG, print_table, run_measured
from scipy import sparse

from pyreg.core.record import Record
from pyreg.io.store.result import save
from pyreg.model.intervals import Intervals

PEAKS, GROUPS, CELLS = 400_000, [f"type{number}" for number in range(13)], 500
CONFIDENT = 0.03
FORMS = {
    "own": "own.parquet",  # as coaccess writes it
    "pandas": "pandas.parquet",  # row groups of a million, an index, and chr10 before chr2
    "categorical": "categorical.parquet",  # the same with categories
    "text": "own.tsv.gz",
}
# `@` is the table, `#` the folder of inputs, and `%` that of outputs.
COMMANDS = {
    "locus --region": "plot locus @ --region chr1:50000000-50300000 --genes #/genes.bed -o %/a.png",
    "locus --gene": "plot locus @ --gene gene9000 --genes #/genes.bed -o %/a.png",
    "locus": "plot locus @ -o %/a.png",
    **{
        f"export {layout}{every}": f"export @ --format {layout}{every}{group} -o %/a.{suffix}"
        for layout, group, suffix in [
            ("bedpe", "", "bedpe"),
            ("interact", "", "bed"),
            ("h5ad", "", "h5ad"),
            ("cicero", " --group type0", "csv"),
            ("longrange", " --group type0", "gz"),
        ]
        for every in ("", " --max-q 1")
    },
    "export graphml": "export @ --format graphml -o %/a.graphml",
    "elements": "elements --peaks #/peaks.bed --genes #/genes.bed --links @ --group type0 "
    "--reach 100000 -o %/a.parquet",
    **{
        name + every: f"{name} {arguments}{every}"
        for name, arguments in [
            ("compare", "@ --genes #/genes.bed -o %/compared"),
            ("ccans", "@ -o %/a.tsv"),
            ("activity", "#/cells.h5ad --links @ --genes #/genes.bed -o %/a.h5ad"),
        ]
        for every in ("", " --max-q 1")
    },
    "report": "report @ -o %/a.html",
}


def made_up_peaks() -> Intervals:
    """On 22 chromosomes, the first five times as long as the last."""
    shares = np.linspace(5, 1, 22)
    counts = np.round(PEAKS * shares / shares.sum()).astype(int)
    rng = np.random.default_rng(0)
    start = np.concatenate([np.cumsum(rng.integers(1000, 14_000, count)) for count in counts])
    return Intervals.at(np.repeat([f"chr{i + 1}" for i in range(22)], counts), start, start + 500)


def link_rows(peaks: Intervals, rows: int, contigs: list[str]) -> Iterator[pa.Table]:
    """Each peak with its next 40, in a random share of the groups; about 100,000 rows at a time."""
    names, share = pa.array(peaks.names, pa.string()), rows / (len(peaks) * 40 * len(GROUPS))
    for contig in contigs:
        own = np.flatnonzero(peaks.chrom == contig)
        rng = np.random.default_rng(own[0])
        for part in np.array_split(own, len(own) * rows // len(peaks) // 100_000 + 1):
            drawn = rng.random((len(part), 40, len(GROUPS))) < share
            drawn &= (part[:, None] + np.arange(40) < own[-1])[:, :, None]
            left, step, group = np.nonzero(drawn)
            is_true = (rng.random(drawn.shape[:2]) < CONFIDENT)[left, step]
            q = rng.random((3, len(left)))
            q = np.where([is_true, is_true, is_true & (step % 4 == 0)], q / 10, 0.2 + 0.8 * q)
            columns = {
                "peak1": names.take(part[left]),
                "peak2": names.take(part[left] + step + 1),
                "group": pa.array(GROUPS).take(group),
                "score": rng.normal(0.1 * is_true, 0.03).round(6),
            }
            yield pa.table(columns | dict(zip(["q", "q_any", "q_diff"], q.round(4), strict=True)))


def write_links(peaks: Intervals, rows: int, form: str, path: Path) -> None:
    if form in ("own", "text"):
        record = Record("coaccess")
        record.checks["unresolved_pairs"] = 0
        save(link_rows(peaks, rows, list(peaks.contigs)), record, path)
        return
    kinds = {"peak1": peaks.names, "peak2": peaks.names, "group": GROUPS}
    kinds = {name: pd.CategoricalDtype(sorted(values)) for name, values in kinds.items()}
    partial, writer, held, done = path.with_suffix(".partial"), None, [], 0
    for table in chain(link_rows(peaks, rows, sorted(peaks.contigs)), [None]):
        held += [] if table is None else [table]
        while (whole := pa.concat_tables(held)) and (table is None or len(whole) >= 1 << 20):
            frame, held = whole[: 1 << 20].to_pandas(), [whole[1 << 20 :]]
            frame.index, done = np.arange(len(frame)) + done, done + len(frame)
            saved = pa.Table.from_pandas(frame.astype(kinds) if form == "categorical" else frame)
            writer = writer or pq.ParquetWriter(partial, saved.schema)
            writer.write_table(saved)
    writer.close()
    partial.rename(path)


def write_others(peaks: Intervals, folder: Path) -> None:
    plain = {"sep": "\t", "header": False, "index": False}
    peaks.frame().to_csv(folder / "peaks.bed", **plain)
    genes = peaks[::20].widened(-250, 20_000).frame()
    genes = genes.assign(gene=genes.index.map("gene{}".format), score=0, strand="+")
    genes.to_csv(folder / "genes.bed", **plain)
    counts = sparse.random(CELLS, len(peaks), 0.02, "csr", np.float32, np.random.default_rng(0))
    cells = anndata.AnnData(counts.ceil(), var=pd.DataFrame(index=peaks.names))
    cells.write_h5ad(folder / "cells.h5ad")


def measure(line: str, table: Path) -> str:
    with tempfile.TemporaryDirectory(dir=table.parent) as output:
        places = {"@": table, "#": table.parent, "%": output}
        words = [f"{places[w[0]]}{w[1:]}" if w[0] in places else w for w in shlex.split(line)]
        seconds, memory = run_measured([*PYREG, "-q", *words])
    return f"{seconds:.1f} s, {memory:.2f} GB"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=float, nargs="+", default=[6, 60], help="in millions")
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=list(FORMS))
    parser.add_argument("--only", nargs="*", default=[""], help="how the commands' names start")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    all_peaks, found = made_up_peaks(), []
    if not (given.folder / "cells.h5ad").exists():
        write_others(all_peaks, given.folder)
    for form in given.forms:
        tables = {size: given.folder / f"links_{size:g}M_{FORMS[form]}" for size in given.rows}
        for size, path in tables.items():
            if not path.exists():
                write_links(all_peaks, int(size * 1e6), form, path)
        for name, line in COMMANDS.items():
            if name.startswith(tuple(given.only)):
                found.append([name, form, *(measure(line, path) for path in tables.values())])
    print_table(["command", "table", *(f"{size:g} million rows" for size in given.rows)], found)
