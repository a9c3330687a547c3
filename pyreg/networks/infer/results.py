"""The tables that `network` makes of its samples' results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import csr_array

from pyreg.core.record import Record
from pyreg.io.samples.priors import Priors
from pyreg.io.store.checkpoints import Piece
from pyreg.io.store.network_folder import Networks, NetworkTables, compared, network_file
from pyreg.model.intervals import Intervals
from pyreg.model.network import Network
from pyreg.model.regulators import GENE_SAMPLE, Covariation, beyond_chance, over_panel, signed
from pyreg.networks.infer.inference import Inference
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


@dataclass(frozen=True)
class SampleNetwork:
    network: Network
    regulators: pd.DataFrame  # TF strength activity enrichment family direct
    regulons: pd.DataFrame  # TF TG probability family
    elements: pd.DataFrame
    checks: dict[str, int]
    left_out: dict[tuple[str, str], pd.Index]  # names, by what they are and the reason
    unused: dict[str, Intervals]  # peaks, by the reason

    @classmethod
    def of(cls, piece: Piece, sample: Sample, inference: Inference) -> "SampleNetwork":
        """Gives names to what the `inference` found."""
        genes, tfs, peaks = inference.weights.genes.names, inference.tf_motifs.tfs, sample.peaks
        shape, families = (len(genes), len(peaks.elements)), piece["family"].astype(object)
        weights = csr_array((piece["weights"], piece["weighed"], piece["first_weighed"]), shape)
        arrays = (piece[name] for name in ("tf", "gene", "score", "first", "listed"))
        further = {"FDR": pa.array(piece["FDR"])}
        network = Network(tfs, genes, peaks.elements, *arrays, further, weights, piece["bound"])

        regulators = {
            name: piece[name] for name in ("strength", "activity", "enrichment", "direct")
        }
        tf, gene = network.tf[piece["regulons"]], network.gene[piece["regulons"]]
        regulons = {"TF": tfs[tf], "TG": genes[gene], "probability": piece["regulon_probability"]}
        listed = csr_array((piece["listed_weight"], network.listed, network.first), shape)
        elements = inference.weights.table(listed, peaks)

        reached, closed = np.diff(weights.indptr) > 0, peaks.openness == 0
        used = np.bincount(weights.indices, minlength=shape[1]) > 0
        checks = {
            "elements": int(used.sum()),
            "closed_elements": int(closed.sum()),
            "distant_elements": int((~used & ~closed).sum()),
            "scored_pairs": int(piece["scored_pairs"]),
            "edges": len(network),
        }
        if "shuffled" in piece:
            checks["shuffled_background_sequences"] = int(piece["shuffled"])
        return cls(
            network,
            pd.DataFrame(regulators | {"TF": tfs, "family": families}),
            pd.DataFrame(regulons | {"family": families[tf]}),
            elements.assign(probability=piece["listed_probability"]),
            checks,
            left_out={
                ("genes", "no open element"): genes[~reached],
                ("genes", "not expressed or not measured"): genes[reached & piece["silent_genes"]],
                ("TFs", "not expressed"): tfs[piece["silent_tfs"]],
            },
            unused={
                "no signal or reads": peaks.elements[closed],
                "no gene to weigh them for": peaks.elements[~used & ~closed],
            },
        )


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
    stacked = pd.concat(tables.values(), ignore_index=True)
    sizes = list(map(len, tables.values()))
    stacked.insert(0, "sample", pd.Index(list(tables)).repeat(sizes))
    return stacked
