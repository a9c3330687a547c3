"""What single cells add to their sums: peak-gene tests, and how TFs and their targets covary."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtr

from pyreg._native.pairs import products, transpose
from pyreg.core.errors import LimitError
from pyreg.core.log import log
from pyreg.core.parallel import batches, ordered_map
from pyreg.core.record import Record
from pyreg.core.stats import benjamini_hochberg
from pyreg.io.cells.any_order import in_any_order
from pyreg.links.fit.covariates import model_basis
from pyreg.links.genes.cell_rna import library_sizes, normalised, rna_depths
from pyreg.links.genes.pair_scores import residual_squares
from pyreg.links.genes.pair_tests import WITHIN, pair_tests
from pyreg.links.genes.paired import MIN_CELLS, PairedCells, Pairs, are_paired
from pyreg.model.cells import CELLS_PER_BLOCK, Assay, Cells
from pyreg.model.genes import GeneNames, Genes
from pyreg.model.pair_values import PairValues
from pyreg.options.link_genes import REACH, STATES
from pyreg.options.networks import Elements, Network

# A test counts in full at q = 0, and from this q on not at all.
_USELESS_Q = 0.5
_SIGN_Q = 0.05


class _Unsaid(Record):
    """What the tests leave out is still in the result; it only goes without their evidence."""

    def leave_out(self, what: str, count: int, reason: str, *_: Any, **__: Any) -> None:
        if count:
            self.checks.setdefault("untested", {})[f"{what}: {reason}"] = int(count)


def peak_gene_evidence(
    cells: Cells | None, genes: Genes, options: Elements | Network, record: Record
) -> PairValues | None:
    """From 0 to 1, by the tests within groups. Those across them would repeat the panel's say.

    All groups share it: one group is seldom deep enough, and its openness is already its own.
    """
    if cells is None or not options.peak_gene_tests or not are_paired(cells):
        return None
    own, donor = _Unsaid(record.command), getattr(options, "donor", None)
    record.checks["peak_gene_tests"] = own.checks
    donors = {donor: cells.labels(donor).to_numpy()} if donor else {}
    try:
        paired = PairedCells.of(cells, options.groupby, donors, own)
        pairs = Pairs.of(cells, genes, min(options.reach, REACH), own)
        if not paired.groups or not len(pairs):
            return None
        wanted = WITHIN if len(paired.groups) > 1 else next(iter(paired.groups))
        paired = replace(paired, cells=in_any_order(cells))
        found = pair_tests(paired, pairs, STATES, options.threads, own)
        tests = next(each for each in found if each.group == wanted)
    except LimitError as error:
        log.warning("The paired cells give no peak-gene evidence: %s", error)
        return None
    kept = np.flatnonzero((tests.z > 0) & (tests.q < _USELESS_Q))
    own.checks["supported_pairs"] = len(kept)
    log.info(
        "The paired cells support %s of %s peak-gene pairs.", f"{len(kept):,}", f"{len(pairs):,}"
    )
    entries = 1 - tests.q[kept] / _USELESS_Q, (pairs.order[pairs.place[kept]], pairs.gene[kept])
    matrix = sparse.csr_array(entries, (len(pairs.peaks), len(pairs.genes)))
    return PairValues(pairs.genes.names, pairs.peaks, matrix)


def cell_covariation(
    pairs: pd.DataFrame, cells: Cells, genes: GeneNames, groups: Mapping[str, Any], options: Network
) -> np.ndarray:
    """For rows of `sample TF TG`, the correlation over the RNA cells of the sample's group.

    Depth and donors are regressed out. It is NaN where chance could give it.
    """
    rna = in_any_order(cells, "rna").assays["rna"]
    labels = pd.DataFrame(
        {
            "group": cells.labels(options.groupby).to_numpy() if options.groupby else "all",
            "donor": cells.labels(options.donor).to_numpy() if options.donor else "",
        },
        range(len(cells)),
    )
    labels = labels.iloc[rna.rows].reset_index(drop=True)[np.diff(rna.matrix.indptr) > 0].dropna()
    gene, names = pd.factorize(genes.spelled(*cells.genes.T.to_numpy(), distinct=True))
    columns = sparse.eye(len(names), dtype=np.float32, format="csr")[gene]
    tf, target = (names.get_indexer(pairs[end]) for end in ("TF", "TG"))
    sample, samples = pd.factorize(pairs["sample"])
    group, found = samples.map(groups), np.full(len(pairs), np.nan)

    def fill(members: tuple[str, pd.DataFrame]) -> None:
        name, own = members
        asked = np.flatnonzero((group == name)[sample] & (tf >= 0) & (target >= 0))
        if len(asked) and len(own) - 2 * (own["donor"].nunique() - 1) >= MIN_CELLS:
            found[asked] = _correlations(rna, own[["donor"]], columns, tf[asked], target[asked])

    list(ordered_map(fill, labels.groupby("group"), threads=options.threads))
    return found


def _correlations(
    rna: Assay, donors: pd.DataFrame, columns: sparse.csr_array, tf: np.ndarray, target: np.ndarray
) -> np.ndarray:
    """`donors` is indexed by the rows of the RNA to use."""
    rows, spans = donors.index.to_numpy(), batches(len(donors), CELLS_PER_BLOCK)
    library = np.concatenate([library_sizes(rna.matrix[rows[span]]) for span in spans])
    depths = rna_depths(rna.scale == "counts", library, np.diff(rna.matrix.indptr)[rows])
    basis, factors = model_basis(depths, donors), library / np.median(library)
    fit, squares = np.zeros((columns.shape[1], basis.shape[1])), np.zeros(columns.shape[1])
    sums = np.zeros((2, len(tf)))
    for span in spans:
        block = sparse.csr_array(normalised(rna.matrix[rows[span]], columns, factors[span]))
        by_gene = transpose((block.indptr, block.indices, block.data), block.shape[1])
        sums += products(by_gene, block.shape[0], tf, target)
        fit += block.T @ basis[span]
        squares += np.bincount(block.indices, block.data**2, len(squares))
    product, squared_product = sums
    left = residual_squares(squares, fit).astype(float)
    score = product - sum(column[tf] * column[target] for column in fit.T)
    both = left[tf] * left[target]
    both[both == 0] = np.nan
    # One cell that has two rare genes makes a large score, and as large a variance by this count.
    observed = squared_product * both / (squares[tf] * squares[target])
    z = score / np.sqrt(np.maximum(observed, both / (len(rows) - basis.shape[1])))
    is_sure = benjamini_hochberg(2 * ndtr(-np.abs(z))) <= _SIGN_Q
    return np.where(is_sure, score / np.sqrt(both), np.nan)
