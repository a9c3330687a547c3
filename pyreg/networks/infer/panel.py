"""What a panel of samples says about genes, TFs and elements."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyreg.core.errors import InputError, no_match
from pyreg.core.log import log
from pyreg.core.parallel import batches, ordered_map
from pyreg.core.record import Record
from pyreg.core.thresholds import MIN_PANEL_SAMPLES
from pyreg.io.samples.expression import in_other_case
from pyreg.io.samples.priors import FULL_EVIDENCE, Priors
from pyreg.model.genes import GeneNames, Genes
from pyreg.model.intervals import Intervals
from pyreg.networks.infer.contacts import contacts
from pyreg.networks.infer.samples import Sample

_GENES_PER_BATCH = 32
# The step of 2/3 cuts the error to a third or less each time.
_STEPS = 16
_LEAST_EVIDENCE = 0.01
_DIGITS = 5


def learn_priors(
    elements: Intervals,
    openness: NDArray[np.float64],
    expression: pd.DataFrame,
    genes: Genes,
    reach: int,
    threads: int | None,
) -> Priors:
    """From `openness` (elements x samples) and `expression` per million (genes x samples)."""
    level = np.log2(1 + expression).round(_DIGITS).rename_axis("gene")
    targets = genes[genes.names.isin(level.index)]
    targets = targets[np.lexsort((targets.tss, np.asarray(targets.bodies.chrom, str)))]
    prior = contacts(targets, elements, reach)
    prior.data /= np.repeat(prior.sum(axis=1), np.diff(prior.indptr))
    predictors = standardised(np.log2(1 + openness))
    responses = standardised(level.loc[targets.names].to_numpy())

    def fit(rows: slice) -> NDArray[np.float64]:
        return regress(prior[rows], predictors, responses[rows])

    parts = batches(len(targets), _GENES_PER_BATCH)
    fitted = ordered_map(fit, parts, threads=threads, description="Fitting genes")
    agreement = np.concatenate([np.zeros(0), *fitted])
    # By chance alone agreement squared is about 1 / (samples - 1), so small panels count for less.
    evidence = min((level.shape[1] - 1) / 2, FULL_EVIDENCE) * agreement**2
    kept = evidence >= _LEAST_EVIDENCE
    gene = np.repeat(targets.names.to_numpy(), np.diff(prior.indptr))
    pairs = elements[prior.indices[kept]].frame()
    pairs["gene"], pairs["evidence"] = gene[kept], evidence[kept].round(_DIGITS)
    pairs["coefficient"] = (prior.data * agreement)[kept].astype(np.float32)
    return Priors(
        expression=level.reset_index(),
        median_expression=level.median(axis=1).round(_DIGITS).rename("median").reset_index(),
        median_openness=elements.frame().assign(median=np.median(openness, axis=1).round(_DIGITS)),
        element_gene=pairs,
    )


def panel_priors(
    panel: Sequence[Sample], genes: Genes, reach: int, record: Record, threads: int | None
) -> Priors:
    """The priors of pseudobulk samples, which share their elements; none for an empty panel."""
    record.parameters["panel"] = [sample.name for sample in panel]
    if not panel:
        log.warning(f"No priors: a panel takes {MIN_PANEL_SAMPLES} samples, of two or more groups.")
        return Priors()
    openness = np.column_stack([sample.peaks.openness for sample in panel])
    expression = pd.concat([sample.expression for sample in panel], axis=1, ignore_index=True)
    return learn_priors(panel[0].peaks.elements, openness, expression, genes, reach, threads)


def as_annotated(names: pd.Index, genes: GeneNames) -> pd.Index:
    """The priors' distinct names as the annotation spells them."""
    spelled = genes.spelled(names, distinct=True)
    # Human and mouse symbols differ in little but case, and their priors do not carry over.
    if 2 * in_other_case(names, spelled).sum() > spelled.isin(genes.names).sum():
        error = no_match("gene", "the priors", names, "the gene annotation", genes.names)
        raise InputError(f"{error}. Most match only in another case, as another species' do")
    return spelled


def annotated_panel(priors: Priors, genes: GeneNames) -> Priors:
    """What the priors say of genes and TFs alone, under the annotation's names."""

    def renamed(table: pd.DataFrame) -> pd.DataFrame:
        table = table.set_axis(as_annotated(table.index, genes).rename("gene"))
        return table[~table.index.duplicated()] if table.index.has_duplicates else table

    expression, median = (
        None if table is None else renamed(table.set_index("gene")).reset_index()
        for table in (priors.expression, priors.median_expression)
    )
    correlation = None if priors.correlation is None else renamed(renamed(priors.correlation).T).T
    return Priors(expression, median, correlation=correlation)


def check_panel_genes(priors: Priors, genes: pd.Index, tfs: pd.Index, record: Record) -> None:
    """Refuse a panel of other genes, such as another species', and count those it lacks."""
    if priors.median_expression is None:
        return
    listed = priors.median_expression["gene"]
    absent = genes[~genes.isin(listed)]
    if len(absent) == len(genes):
        raise no_match("gene", "the priors", listed, "the expression", genes)
    record.leave_out("genes' priors", len(absent), "not in the panel", absent)
    if priors.correlation is not None:
        absent = tfs[~tfs.isin(priors.correlation.index)]
        if len(absent) == len(tfs):
            raise no_match("TF", "the priors", priors.correlation.index, "the motifs' side", tfs)
        record.leave_out("TFs' correlations", len(absent), "not in the priors", absent)


def regress(
    prior: sparse.csr_array, predictors: NDArray[np.float64], responses: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Eq. 2 for each gene: minimise |y - Xb|^2 + sum(b_k^2 / prior_k) over b >= 0.

    Returns b / prior for each stored pair, which at the optimum is max(0, x_k . residual).
    Rows of `prior` sum to 1 and predictors have length 1 or 0, which bounds the curvature.
    """
    nearby, column = np.unique(prior.indices, return_inverse=True)
    row = np.repeat(np.arange(prior.shape[0]), np.diff(prior.indptr))
    variance = np.zeros((prior.shape[0], len(nearby)))
    variance[row, column] = prior.data
    x = predictors[nearby]
    residual = responses.copy()
    for _ in range(_STEPS):
        coefficients = variance * np.maximum(residual @ x.T, 0)
        residual += 2 / 3 * (responses - coefficients @ x - residual)
    return np.maximum(residual @ x.T, 0)[row, column]


def standardised(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Rows centred and scaled to length 1, so that their products are correlations."""
    centred = values - values.mean(axis=1, keepdims=True)
    length = np.linalg.norm(centred, axis=1, keepdims=True)
    return np.divide(centred, length, out=np.zeros_like(centred), where=length > 1e-9)


def correlations(priors: Priors, genes: pd.Index, tfs: pd.Index) -> NDArray[np.float32] | None:
    """Genes x TFs across the panel; 0 for those that it lacks."""
    if priors.correlation is not None:
        published = priors.correlation.reindex(index=tfs, columns=genes, fill_value=0)
        return published.to_numpy(np.float32).T
    if priors.expression is None:
        return None
    level = priors.expression.set_index("gene")
    left, right = (standardised(level.reindex(n, fill_value=0).to_numpy()) for n in (genes, tfs))
    # einsum's own loop, unlike BLAS, sums in an order that does not depend on the machine's cores.
    return np.einsum("gs,ts->gt", left.astype(np.float32), right.astype(np.float32))


def expression_level(per_million: pd.Series, priors: Priors) -> pd.Series:
    """x = log2(1 + per million), and with a panel x^2 / (its median + 0.5)."""
    level = np.log2(1 + per_million)
    if priors.median_expression is None:
        return level
    median = priors.median_expression.set_index("gene")["median"].reindex(level.index)
    return level**2 / (median.fillna(level) + 0.5)
