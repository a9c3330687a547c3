"""Checking a network against independent evidence, and against simpler ways to combine."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from pyreg.command import command
from pyreg.core.errors import InputError, no_match, require
from pyreg.core.log import log
from pyreg.core.record import Record, is_path, source_name
from pyreg.io.reference import known as references
from pyreg.io.reference.gene_lists import read_gene_list
from pyreg.io.reference.regions import read_intervals
from pyreg.io.store.networks import load_network
from pyreg.io.store.result import Result, save
from pyreg.io.tables import TableSource
from pyreg.model.genes import GeneNames
from pyreg.model.network import Network
from pyreg.networks.analyse import metrics
from pyreg.networks.analyse.metrics import Pairs, Row
from pyreg.networks.consensus.combine import combine, consensus, with_support
from pyreg.networks.consensus.replicates import load_replicates
from pyreg.options.networks import Consensus, Evaluate

# The defaults come first, so that they win a tie.
_THETAS = (200.0, 0.0, 50.0, 100.0, 300.0, 400.0, 600.0, 800.0, 1200.0, 1600.0)
_BETAS = (0.05, 0.01, 0.25)


@dataclass(frozen=True)
class Evaluation(Result):
    """The tables of `evaluate`, stored as NAME.tsv; None where the reference was not given.

    edges: `network predicted known correct precision recall f1`.
    binding: `network TF elements bound precision base_rate fold`.
    crispr: `network tests scored positives average_precision base_rate`.
    targets: `network predicted expected found background fold p`.
    overlap: `item first second shared share_of_first p`; `p` needs a background.
    tuning: `theta beta` and the columns of `edges`, best F1 first.
    """

    edges: pd.DataFrame | None = None
    binding: pd.DataFrame | None = None
    crispr: pd.DataFrame | None = None
    targets: pd.DataFrame | None = None
    overlap: pd.DataFrame | None = None
    tuning: pd.DataFrame | None = None


@command(Evaluate)
def evaluate(options: Evaluate, record: Record) -> Evaluation:
    """A table for each reference that is given. Genes match in any letter case."""

    def read(reader: Callable[[Any, Record], Any], source: Any) -> Any:
        return None if source is None else reader(source, record)

    sources = list(Consensus(options.replicates).networks) if options.is_given("replicates") else []
    covered, true_pairs = read(references.read_known_edges, options.known) or (None, set())
    chip = read(references.read_chip_peaks, options.chip)
    tests = read(references.read_crispr_tests, options.crispr)
    peaks, regions = (read(read_intervals, each) for each in (options.peaks, options.regions))
    expected, listed = (read(read_gene_list, s) for s in (options.targets, options.background))
    universe = listed and GeneNames.listed(listed)

    rows: dict[str, list[Row]] = defaultdict(list)
    judged: list[Pairs] = []
    need_elements = options.references() != ["known"]
    for name, network in _networks(options, sources, record, need_elements):
        label = {"network": name}
        if need_elements and not len(network):
            raise InputError("the network holds no edges", name)
        if covered:
            genes = network.genes.append(network.tfs)
            if len(genes) and not any(judged) and (covered.find(genes) < 0).all():
                raise no_match("gene", name, genes, source_name(options.known), covered.names)
            judged.append(metrics.pairs_among(network, covered, covered))
            rows["edges"].append(label | metrics.edge_accuracy(judged[-1], true_pairs))
        if chip is not None:
            found = metrics.binding_precision(name, network, chip, peaks, record)
            rows["binding"] += [label | row for row in found]
        if tests is not None:
            weights = metrics.element_weights(network)
            rows["crispr"].append(label | metrics.crispr_accuracy(name, weights, tests, record))
        if expected is not None:
            fold = metrics.target_enrichment(name, network, expected, regions, universe)
            rows["targets"].append(label | fold)
        if options.other is not None and "overlap" not in rows:
            names, second = (name, source_name(options.other)), load_network(options.other, record)
            rows["overlap"] = metrics.network_overlap(names, network, second, universe)

    if covered and sources:
        naive = {"union": set.union(*judged[1:]), "intersection": set.intersection(*judged[1:])}
        for name, pairs in naive.items():
            rows["edges"].append({"network": name} | metrics.edge_accuracy(pairs, true_pairs))
    if options.elements is not None:
        weights = references.read_element_weights(options.elements, record)
        accuracy = metrics.crispr_accuracy(source_name(options.elements), weights, tests, record)
        rows["crispr"].append({"network": "elements"} | accuracy)
    if options.tune and covered:
        rows["tuning"] = _tune(sources, true_pairs, covered, options.threads)
        record.parameters["chosen"] = {key: rows["tuning"][0][key] for key in ("theta", "beta")}
        log.info("Best F1 with theta %(theta)g and beta %(beta)g", record.parameters["chosen"])

    result = Evaluation(**{name: pd.DataFrame(found) for name, found in rows.items()})
    for name in rows:
        table = getattr(result, name).to_string(index=False, max_rows=20, float_format="%.3g")
        log.info("%s\n%s", name, table)
    return save(result, record, options.output)


def _networks(
    options: Evaluate, replicates: list[Any], record: Record, need_elements: bool
) -> Iterator[tuple[str, Network]]:
    """The network and then each replicate, by name, one in memory at a time."""
    sources = {f"replicate {number}": source for number, source in enumerate(replicates, 1)}
    if options.network is not None:
        sources = {"network": options.network} | sources
    elif replicates:
        yield "consensus", load_network(consensus(replicates, threads=options.threads), record)
    for name, source in sources.items():
        network = load_network(source, record, need_elements=need_elements, columns=())
        yield source_name(source) if is_path(source) else name, network


def _tune(
    sources: list[TableSource], known: Pairs, covered: GeneNames, threads: int | None
) -> list[Row]:
    loaded = with_support(load_replicates(sources, Record("tune"), threads), Consensus(sources))
    tf_covered, target_covered = (covered.find(n) >= 0 for n in (loaded.tfs, loaded.targets))
    edges = np.flatnonzero(tf_covered[loaded.edge_tf] & target_covered[loaded.edge_target])
    require(len(edges) > 0, "no edge between genes of the known list is in most replicates")
    judged = loaded.select(edges)
    rows = []
    for theta, beta in product(_THETAS, _BETAS):
        table, _, _ = combine(judged, Consensus(sources, theta=theta, beta=beta, threads=threads))
        network = load_network(table.to_pandas(), Record("tune"), columns=())
        pairs = metrics.pairs_among(network, covered, covered)
        rows.append({"theta": theta, "beta": beta} | metrics.edge_accuracy(pairs, known))
    return sorted(rows, key=lambda row: -row["f1"])
