"""The tables that `network` makes of its samples' results."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from operator import itemgetter

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import csr_array

from pyreg.core.record import Record
from pyreg.io.cells.sparse import from_arrays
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


class SampleNetwork:
    """Gives names to what the `inference` found. The bulky parts are made when they are asked for.

    With `reload`, the piece is not held meanwhile.
    """

    def __init__(
        self, piece: Piece, reload: Callable[[], Piece] | None, sample: Sample, inference: Inference
    ) -> None:
        self.sample, self._inference = sample, inference
        self._piece = reload or partial(dict, piece)
        genes, tfs, peaks = inference.weights.genes.names, inference.tf_motifs.tfs, sample.peaks
        families = piece["family"].astype(object)
        measures = {key: piece[key] for key in ("strength", "activity", "enrichment", "direct")}
        self.regulators = pd.DataFrame(measures | {"TF": tfs, "family": families})
        tf, gene = (piece[end][piece["regulons"]] for end in ("tf", "gene"))
        regulons = {"TF": tfs[tf], "TG": genes[gene], "probability": piece["regulon_probability"]}
        self.regulons = pd.DataFrame(regulons | {"family": families[tf]})

        reached, closed = np.diff(piece["first_weighed"]) > 0, peaks.openness == 0
        used = np.bincount(piece["weighed"], minlength=len(closed)) > 0
        self.checks = {
            "elements": int(used.sum()),
            "closed_elements": int(closed.sum()),
            "distant_elements": int((~used & ~closed).sum()),
            "scored_pairs": int(piece["scored_pairs"]),
            "edges": len(piece["score"]),
        }
        if "shuffled" in piece:
            self.checks["shuffled_background_sequences"] = int(piece["shuffled"])
        self.left_out = {  # names, by what they are and the reason
            ("genes", "no open element"): genes[~reached],
            ("genes", "not expressed or not measured"): genes[reached & piece["silent_genes"]],
            ("TFs", "not expressed"): tfs[piece["silent_tfs"]],
        }
        self.unused = {  # peaks, by the reason
            "no signal or reads": peaks.elements[closed],
            "no gene to weigh them for": peaks.elements[~used & ~closed],
        }

    def network(self) -> Network:
        piece, elements = self._piece(), self.sample.peaks.elements
        genes, tfs = self._inference.weights.genes.names, self._inference.tf_motifs.tfs
        tf, gene, score, first, listed = itemgetter("tf", "gene", "score", "first", "listed")(piece)
        weights = self._pairs(piece["weights"], piece["weighed"], piece["first_weighed"])
        further = {"FDR": pa.array(piece["FDR"])}, weights, piece["bound"]
        return Network(tfs, genes, elements, tf, gene, score, first, listed, *further)

    def elements(self) -> Iterator[pa.Table]:
        piece, model = self._piece(), self._inference.weights
        listed = self._pairs(piece["listed_weight"], piece["listed"], piece["first"])
        for table in model.tables(listed, piece["listed_probability"], self.sample.peaks):
            yield table.add_column(0, "sample", pa.repeat(self.sample.name, len(table)))

    def _pairs(self, values: np.ndarray, elements: np.ndarray, first: np.ndarray) -> csr_array:
        shape = len(first) - 1, len(self.sample.peaks.elements)
        return from_arrays(values, elements, first, shape)


class _OneAtATime(Mapping[str, Network]):
    def __init__(self, results: dict[str, SampleNetwork]) -> None:
        self._results = results

    def __getitem__(self, sample: str) -> Network:
        return self._results[sample].network()

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)


def gather(
    results: Sequence[SampleNetwork],
    priors: Priors,
    signs: Mapping[str, Covariation],
    record: Record,
    threads: int | None,
    collect: bool,
) -> Networks:
    """Account for what was left out, and assemble the tables. `signs` are asked in their order.

    Without `collect`, the networks and their elements are only fit to be saved.
    """
    by_name = {result.sample.name: result for result in results}
    samples = [result.sample for result in results]
    _account(by_name, record)
    expression = pd.DataFrame({sample.name: sample.expression for sample in samples})
    expression = expression.fillna(0).astype(np.float32).rename(columns={"gene": GENE_SAMPLE})
    listed = {
        "sample": list(by_name),
        "group": [sample.group or "" for sample in samples],
        "file": list(map(network_file, by_name)),
        "edges": [result.checks["edges"] for result in results],
    }
    tables = {
        table: _stacked({name: getattr(result, table) for name, result in by_name.items()})
        for table in ("regulators", "regulons")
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
    elements = (table for result in results for table in result.elements())
    tables["elements"] = pa.concat_tables(elements).to_pandas() if collect else elements
    networks = dict(_OneAtATime(by_name)) if collect else _OneAtATime(by_name)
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
