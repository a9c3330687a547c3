"""The tables that `network` makes of its samples' results."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pyreg.core.record import Record
from pyreg.io.samples.priors import Priors
from pyreg.io.store.network_folder import Networks, NetworkTables, compared, network_file
from pyreg.model.intervals import Intervals
from pyreg.model.regulators import GENE_SAMPLE, Covariation, beyond_chance, over_panel, signed
from pyreg.networks.infer.inference import SampleNetwork
from pyreg.networks.infer.samples import Sample

# PECA's files do not say how many samples their correlations are from; its panels have more.
_PUBLISHED_SAMPLES = 100
_REGULATORS = [
    "sample",
    "TF",
    "strength",
    "rank",
    "specificity",
    "activity",
    "enrichment",
    "family",
    "panel_median",
    "direct",
]
_REGULONS = ["sample", "TF", "TG", "sign", "probability", "family", "sign_from"]


def gather(
    samples: Sequence[Sample],
    results: Sequence[SampleNetwork],
    priors: Priors,
    signs: Mapping[str, Covariation],
    record: Record,
    threads: int | None,
) -> Networks:
    """Account for what was left out, and assemble the tables. `signs` are asked in their order."""
    by_name = dict(zip((sample.name for sample in samples), results, strict=True))
    _account(by_name, record)
    expression = pd.DataFrame({sample.name: sample.expression for sample in samples})
    expression = expression.fillna(0).astype(np.float32).rename(columns={"gene": GENE_SAMPLE})
    listed = {
        "sample": list(by_name),
        "group": [sample.group or "" for sample in samples],
        "file": list(map(network_file, by_name)),
        "edges": [len(result.network) for result in results],
    }
    tables = {
        table: _stacked({name: getattr(result, table) for name, result in by_name.items()})
        for table in ("regulators", "regulons", "elements")
    }
    tables["regulators"] = tables["regulators"].reindex(columns=_REGULATORS)
    if priors.median_expression is not None:
        median = priors.median_expression.set_index("gene")["median"]
        tables["regulators"]["panel_median"] = tables["regulators"]["TF"].map(median).astype(float)
    tables["regulons"] = tables["regulons"].assign(sign=np.nan, sign_from="")[_REGULONS]
    for source, covariation in signs.items():
        tables["regulons"] = signed(tables["regulons"], source, covariation)
    tables["samples"] = pd.DataFrame(listed)
    tables["expression"] = expression.rename_axis("gene").reset_index()
    networks = {name: result.network for name, result in by_name.items()}
    return Networks(NetworkTables(networks, record, threads), **compared(tables))


def over_priors(priors: Priors) -> Covariation:
    """The TF-gene correlations that the priors hold, if any."""
    if priors.correlation is None and priors.expression is not None:
        return over_panel(priors.expression.set_index("gene"))
    published = pd.DataFrame() if priors.correlation is None else priors.correlation

    def covariation(pairs: pd.DataFrame) -> np.ndarray:
        tf, gene = (
            published.index.get_indexer(pairs["TF"]),
            published.columns.get_indexer(pairs["TG"]),
        )
        known, found = (tf >= 0) & (gene >= 0), np.full(len(pairs), np.nan)
        found[known] = published.to_numpy()[tf[known], gene[known]]
        return beyond_chance(found, _PUBLISHED_SAMPLES)

    return covariation


def _account(results: dict[str, SampleNetwork], record: Record) -> None:
    record.checks["samples"] = {name: result.checks for name, result in results.items()}
    first, *others = every = list(results.values())
    where = f", in one or more of the {len(every)} samples" if others else ""
    for reason in first.unused:
        peaks = Intervals.distinct(result.unused[reason] for result in every)
        record.leave_out("peaks", len(peaks), reason + where)
    for what, reason in first.left_out:
        names = pd.unique(np.concatenate([result.left_out[what, reason] for result in every]))
        record.leave_out(what, len(names), reason + where, names)


def _stacked(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["sample"]).reset_index("sample").reset_index(drop=True)
