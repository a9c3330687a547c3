"""What `network` returns and writes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pyreg.core.errors import first_names
from pyreg.core.log import log
from pyreg.core.record import PathLike, Record
from pyreg.io.store.atomic import atomic_directory, check_members, listed_files, safe_file_name
from pyreg.io.store.records import FOLDER_RECORD, record_in
from pyreg.io.store.result import save
from pyreg.io.store.table_files import table_writer
from pyreg.io.tables import Column, read_table
from pyreg.networks.infer.edges import Edges
from pyreg.networks.infer.inference import SampleNetwork
from pyreg.networks.infer.samples import Sample

_TABLE_FILES = {
    "samples": "networks.tsv",
    "regulators": "regulators.tsv",
    "elements": "element_weights.tsv.gz",
    "expression": "sample_expression.tsv.gz",
}


class _NetworkTables(Mapping[str, pd.DataFrame]):
    """Spells a network out when it is asked for, as all of a study's may not fit in memory."""

    def __init__(self, edges: dict[str, Edges], record: dict[str, Any]) -> None:
        self._edges, self._record = edges, record

    def __getitem__(self, sample: str) -> pd.DataFrame:
        table = pa.concat_tables(self._edges[sample].tables()).to_pandas()
        table.attrs["pyreg"] = self._record
        return table

    def __iter__(self) -> Iterator[str]:
        return iter(self._edges)

    def __len__(self) -> int:
        return len(self._edges)


@dataclass(frozen=True)
class Networks:
    """The networks of a set of samples.

    Attributes:
        networks: By sample, `TF TG Score FDR REs`, strongest first. `FDR` is PECA's name for the
            share of control pairs (else of all scored pairs) that score higher.
        samples: `sample group file edges`; `group` is '' for a sample without one.
        regulators: `sample TF strength rank`; the strength is a TF's summed score over all genes.
        elements: `sample chrom start end gene weight distance openness`, for the ten heaviest
            elements of each gene.
        expression: `gene` and a column per sample, per million.
    """

    networks: Mapping[str, pd.DataFrame]
    samples: pd.DataFrame
    regulators: pd.DataFrame
    elements: pd.DataFrame
    expression: pd.DataFrame


def network_file(sample: str) -> str:
    return f"{safe_file_name(sample)}_network.txt"


def check_files(samples: Sequence[str], record: Record, output: PathLike | None) -> None:
    names = [*_TABLE_FILES.values(), *map(network_file, samples)]
    if output is not None:
        check_members(output, names, record)


def gather(
    samples: Sequence[Sample],
    results: Sequence[SampleNetwork],
    record: Record,
    output: PathLike | None,
    threads: int | None,
) -> Networks:
    """Account for what was left out, assemble the tables, and write them if asked."""
    by_name = dict(zip((sample.name for sample in samples), results, strict=True))
    _account(by_name, record)
    expression = pd.DataFrame({sample.name: sample.expression for sample in samples})
    expression = expression.fillna(0).astype(np.float32).rename(columns={"gene": "gene (sample)"})
    tables = {
        "samples": pd.DataFrame(
            {
                "sample": list(by_name),
                "group": [sample.group or "" for sample in samples],
                "file": list(map(network_file, by_name)),
                "edges": [len(result.edges.score) for result in results],
            }
        ),
        "regulators": _stacked({name: _regulators(result) for name, result in by_name.items()}),
        "elements": _stacked({name: result.elements for name, result in by_name.items()}),
        "expression": expression.rename_axis("gene").reset_index(),
    }
    edges = {name: result.edges for name, result in by_name.items()}
    if output is not None:
        kept: dict[str, Any] = {}
        with atomic_directory(output, record, kept) as folder:
            for name, network in edges.items():
                with table_writer(folder / network_file(name), record) as write:
                    for table in network.tables(threads):
                        write(table)
            stored, entries = _with_other_samples(tables, Path(output), record)
            kept |= entries
            for name, file in _TABLE_FILES.items():
                save(stored[name], record, folder / file)
    delivered = {name: save(table, record, None) for name, table in tables.items()}
    return Networks(_NetworkTables(edges, record.to_dict()), **delivered)


def _with_other_samples(
    tables: dict[str, pd.DataFrame], folder: Path, record: Record
) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
    """The tables with the rows of earlier runs' other samples, and the record's entries on those.

    A cluster often runs one sample a job into one folder.
    """
    earlier, present = record_in(folder / FOLDER_RECORD), listed_files(folder)
    checks = earlier.get("checks", {}).get("samples", {})
    own = set(tables["samples"]["sample"])
    others = [name for name in checks if name not in own and network_file(name) in present]
    if not others:
        return tables, {}
    joined = dict(tables)
    for name, new in tables.items():
        if _TABLE_FILES[name] not in present:
            continue
        file, kinds = folder / _TABLE_FILES[name], {"f": "number", "i": "integer"}
        if name == "expression":
            old = read_table(file, [Column("gene")], record, others=Column("", "number"))
            old = old.set_index("gene").drop(columns=new.columns, errors="ignore")
            both = pd.concat([old.astype(np.float32), new.set_index("gene")], axis=1)
            joined[name] = both.fillna(0).reset_index()
        else:
            columns = [
                Column(column, kinds.get(kind.kind, "text"), blank_ok=True)  # type: ignore[arg-type]
                for column, kind in new.dtypes.items()
            ]
            old = read_table(file, columns, record)
            joined[name] = pd.concat([old[old["sample"].isin(others)], new], ignore_index=True)
    runs = earlier.get("earlier_runs", [])
    latest = [name for name in checks if all(name not in run["samples"] for run in runs)]
    described = ("pyreg_version", "inputs", "parameters", "left_out")
    runs = [*runs, {key: earlier[key] for key in described} | {"samples": latest}]
    runs = [run | {"samples": [name for name in run["samples"] if name in others]} for run in runs]
    log.info("%s also keeps the earlier samples %s", folder, ", ".join(first_names(others, 20)))
    now = record.to_dict()["checks"]
    return joined, {
        "checks": now | {"samples": {name: checks[name] for name in others} | now["samples"]},
        "earlier_runs": [run for run in runs if run["samples"]],
        "files": list(map(network_file, others)),
    }


def _account(results: dict[str, SampleNetwork], record: Record) -> None:
    record.checks["samples"] = {name: result.checks for name, result in results.items()}
    summed = f", summed over {len(results)} samples" if len(results) > 1 else ""
    for check, reason in [
        ("closed_elements", "no signal or reads"),
        ("distant_elements", "no gene to weigh them for"),
    ]:
        record.leave_out("peaks", sum(r.checks[check] for r in results.values()), reason + summed)
    for what, reason in next(iter(results.values())).left_out:
        names = np.concatenate([result.left_out[what, reason] for result in results.values()])
        record.leave_out(what, len(names), reason + summed, names)


def _regulators(result: SampleNetwork) -> pd.DataFrame:
    table = pd.DataFrame({"TF": result.edges.tfs, "strength": result.strength})
    table = table.sort_values("strength", ascending=False, kind="stable")
    return table.assign(rank=np.arange(len(table)) + 1)


def _stacked(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["sample"]).reset_index("sample").reset_index(drop=True)
