"""The tables that `network` makes of its samples' results."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pyreg.core.record import Record
from pyreg.io.store.network_folder import Networks, NetworkTables, network_file
from pyreg.networks.infer.inference import SampleNetwork
from pyreg.networks.infer.samples import Sample


def gather(
    samples: Sequence[Sample], results: Sequence[SampleNetwork], record: Record, threads: int | None
) -> Networks:
    """Account for what was left out, and assemble the tables."""
    by_name = dict(zip((sample.name for sample in samples), results, strict=True))
    _account(by_name, record)
    expression = pd.DataFrame({sample.name: sample.expression for sample in samples})
    expression = expression.fillna(0).astype(np.float32).rename(columns={"gene": "gene (sample)"})
    listed = {
        "sample": list(by_name),
        "group": [sample.group or "" for sample in samples],
        "file": list(map(network_file, by_name)),
        "edges": [len(result.network) for result in results],
    }
    return Networks(
        NetworkTables({name: result.network for name, result in by_name.items()}, record, threads),
        pd.DataFrame(listed),
        _stacked({name: _regulators(result) for name, result in by_name.items()}),
        _stacked({name: result.elements for name, result in by_name.items()}),
        expression.rename_axis("gene").reset_index(),
    )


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
    table = pd.DataFrame({"TF": result.network.tfs, "strength": result.strength})
    table = table.sort_values("strength", ascending=False, kind="stable")
    return table.assign(rank=np.arange(len(table)) + 1)


def _stacked(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["sample"]).reset_index("sample").reset_index(drop=True)
