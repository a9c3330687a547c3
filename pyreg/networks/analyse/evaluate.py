"""Checking a network against independent evidence, and against simpler ways to combine."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from pyreg.core.errors import InputError, no_match, require
from pyreg.core.log import log
from pyreg.core.record import PathLike, Record, is_path, source_name
from pyreg.io.reference import known as references
from pyreg.io.reference.gene_lists import read_gene_list
from pyreg.io.reference.regions import read_regions
from pyreg.io.store.networks import read_network
from pyreg.io.store.result import Result, save
from pyreg.io.store.table_files import check_output
from pyreg.io.tables import TableSource
from pyreg.networks.analyse import metrics
from pyreg.networks.analyse.metrics import Pairs, Prediction, Row
from pyreg.networks.consensus.combine import (
    Settings,
    as_sources,
    combine,
    consensus,
    replicate_shares,
    with_support,
)
from pyreg.networks.consensus.replicates import load_replicates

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


def evaluate(
    network: TableSource | None = None,
    *,
    replicates: Sequence[TableSource] = (),
    known: TableSource | None = None,
    chip: TableSource | None = None,
    peaks: TableSource | None = None,
    crispr: TableSource | None = None,
    elements: TableSource | None = None,
    targets: PathLike | Iterable[str] | None = None,
    regions: TableSource | None = None,
    background: PathLike | Iterable[str] | None = None,
    other: TableSource | None = None,
    tune: bool = False,
    threads: int | None = None,
    output: PathLike | None = None,
) -> Evaluation:
    """Measure a network against each reference that is given. Genes match in any letter case.

    `known` lists TF-gene pairs; only edges between genes that it names are judged. `chip` is a BED
    file whose name is the factor; its base rate is over `peaks`, or else the network's elements.
    `crispr` has `chrom start end gene regulated`, and also judges an `elements` table. `targets`
    lists genes expected among those that `regions` regulate, out of `background` (by default the
    network's targets). `other` is a second network to overlap.

    `replicates` are measured too, and for `known` so are their union and intersection; without
    `network`, their consensus takes its place. `tune` tries `theta` and `beta` on the edges that
    most of them have, and ranks these by F1. `output` is a folder.
    """
    sources = as_sources(replicates)
    given = {"known": known, "chip": chip, "crispr": crispr, "targets": targets, "other": other}
    record = Record(
        "evaluate",
        {"network": network, "replicate": sources, "elements": elements}
        | given
        | {"peaks": peaks, "regions": regions, "background": background},
        {"tune": tune},
    )
    check_output(output, record, folder=True)
    asked = [name for name, source in given.items() if source is not None]
    require(asked, f"give something to check against: {', '.join(given)}")
    has_network = network is not None or bool(sources)
    require(has_network or (elements is not None and asked == ["crispr"]), "give a network")
    require(elements is None or crispr is not None, "elements are judged by crispr; give that too")
    require(not tune or (sources and known is not None), "tune needs replicates and known")
    needs_contrast = targets is not None and regions is None and background is None
    require(not needs_contrast, "targets needs regions or a background, or the fold is always 1")

    def gene_set(source: PathLike | Iterable[str] | None) -> set[str] | None:
        return None if source is None else {g.upper() for g in read_gene_list(source, record)}

    truth = None if known is None else references.read_known_edges(known, record)
    true_pairs = set() if truth is None else set(zip(truth["TF"], truth["TG"], strict=True))
    covered = {gene for pair in true_pairs for gene in pair}
    chip_peaks = None if chip is None else references.read_chip_peaks(chip, record)
    tests = None if crispr is None else references.read_crispr_tests(crispr, record)
    all_peaks, query = (s if s is None else read_regions(s, record, ()) for s in (peaks, regions))
    expected, universe = gene_set(targets), gene_set(background)

    rows: dict[str, list[Row]] = defaultdict(list)
    judged: list[Pairs] = []
    for each in _predictions(network, sources, record, threads, bool(set(asked) - {"known"})):
        label = {"network": each.name}
        if each.edges.empty and asked != ["known"]:
            raise InputError("the network holds no edges", each.name)
        if covered:
            genes = {*each.edges["TF"], *each.edges["TG"]}
            if genes and not any(judged) and not covered & genes:
                raise no_match(
                    "gene", each.name, each.edges["TG"], source_name(known), sorted(covered)
                )
            judged.append(each.pairs(covered))
            rows["edges"].append(label | metrics.edge_accuracy(judged[-1], true_pairs))
        if chip_peaks is not None:
            found = metrics.binding_precision(each, chip_peaks, all_peaks, record)
            rows["binding"] += [label | row for row in found]
        if tests is not None:
            weights = each.element_weights()
            rows["crispr"].append(
                label | metrics.crispr_accuracy(each.name, weights, tests, record)
            )
        if expected is not None:
            rows["targets"].append(
                label | metrics.target_enrichment(each, expected, query, universe)
            )
        if other is not None and "overlap" not in rows:
            second = Prediction(source_name(other), read_network(other, record))
            rows["overlap"] = metrics.network_overlap(each, second, universe)

    if covered and sources:
        naive = {"union": set.union(*judged[1:]), "intersection": set.intersection(*judged[1:])}
        for name, pairs in naive.items():
            rows["edges"].append({"network": name} | metrics.edge_accuracy(pairs, true_pairs))
    if elements is not None:
        weights = references.read_element_weights(elements, record)
        accuracy = metrics.crispr_accuracy(source_name(elements), weights, tests, record)
        rows["crispr"].append({"network": "elements"} | accuracy)
    if tune:
        rows["tuning"] = _tune(sources, true_pairs, covered, threads)
        record.parameters["chosen"] = {key: rows["tuning"][0][key] for key in ("theta", "beta")}
        log.info("Best F1 with --theta %(theta)g --beta %(beta)g", record.parameters["chosen"])

    result = Evaluation(**{name: pd.DataFrame(found) for name, found in rows.items()})
    for name in rows:
        table = getattr(result, name).to_string(index=False, max_rows=20, float_format="%.3g")
        log.info("%s\n%s", name, table)
    return save(result, record, output)


def _predictions(
    network: TableSource | None,
    replicates: list[TableSource],
    record: Record,
    threads: int | None,
    need_elements: bool,
) -> Iterator[Prediction]:
    """The network and then each replicate, one in memory at a time."""
    if network is not None:
        name = source_name(network) if is_path(network) else "network"
        yield Prediction(name, read_network(network, record, need_elements=need_elements))
    elif replicates:
        yield Prediction("consensus", consensus(replicates, threads=threads))
    for number, source in enumerate(replicates, 1):
        name = source_name(source) if is_path(source) else f"replicate {number}"
        yield Prediction(name, read_network(source, record, need_elements=need_elements))


def _tune(
    sources: list[TableSource], known: Pairs, covered: set[str], threads: int | None
) -> list[Row]:
    shares = replicate_shares(None, len(sources))
    loaded = with_support(load_replicates(sources, Record("tune"), threads), shares, Settings())
    tf_covered, target_covered = (n.str.upper().isin(covered) for n in (loaded.tfs, loaded.targets))
    edges = np.flatnonzero(tf_covered[loaded.edge_tf] & target_covered[loaded.edge_target])
    require(len(edges) > 0, "no edge between genes of the known list is in most replicates")
    judged = loaded.select(edges)
    rows = []
    for theta, beta in product(_THETAS, _BETAS):
        table, _, _ = combine(judged, shares, Settings(theta=theta, beta=beta), threads)
        pairs = Prediction("consensus", table.select(["TF", "TG"]).to_pandas()).pairs()
        rows.append({"theta": theta, "beta": beta} | metrics.edge_accuracy(pairs, known))
    return sorted(rows, key=lambda row: -row["f1"])
