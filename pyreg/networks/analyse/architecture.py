"""A network's TF modules, and its dense TF network in three tiers (hReg-CNCC, eq. 10)."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from pyreg.command import Stage, stage
from pyreg.core.errors import InputError, LimitError, counted
from pyreg.core.log import log
from pyreg.core.parallel import one_thread, progress
from pyreg.core.record import Record, is_path, source_name
from pyreg.io.reference.gene_lists import read_gene_list, read_gmt
from pyreg.io.store.networks import load_network
from pyreg.io.store.result import Result, save
from pyreg.model.gene_sets import gene_set_enrichment
from pyreg.model.genes import GeneNames
from pyreg.networks.analyse.modules import cluster_tfs, gene_modules, target_profiles
from pyreg.options import networks as declared

MAX_TFS = 6000
TIERS = ("upstream", "core", "downstream")
_ENOUGH_AS_DENSE = 50
_MOST_POWER_STEPS = 100


@dataclass(frozen=True)
class Architecture(Result):
    """The tables of `architecture`, stored as NAME.tsv.

    tfs: `TF module tier u v strength targets`, in the clustering's order. `tier` is `upstream`,
        `core`, `downstream` or `none`; module 0 holds the TFs that have no targets.
    genes: `gene module strength`; a gene belongs to the module that favours it most.
    dense: `TF TG Score`, the edges among the TFs that have a tier.
    density: `tfs observed expected fold p`; the dense network's mean score per pair of TFs
        against that of the tiers found after the targets' names are permuted.
    enrichment: `module` and the columns of `gene_set_enrichment`, given gene sets.
    """

    tfs: pd.DataFrame
    genes: pd.DataFrame
    dense: pd.DataFrame
    density: pd.DataFrame
    enrichment: pd.DataFrame | None

    def headline(self) -> list[str]:
        tfs = self.tfs.sort_values("strength", ascending=False)
        return [f"{tier}: {counted(list(tfs['TF'][tfs['tier'] == tier]), 'TFs')}" for tier in TIERS]


@stage(declared.Architecture)
def architecture(options: declared.Architecture, record: Record) -> Stage[Architecture]:
    """The tables `tfs`, `genes`, `dense`, `density` and, given gene sets, `enrichment`."""
    sets = read_gmt(options.gene_sets) if is_path(options.gene_sets) else options.gene_sets
    listed = [] if options.tfs is None else read_gene_list(options.tfs, record)
    yield None

    name = source_name(options.network)
    edges = load_network(options.network, record, need_elements=False, columns=()).edge_table()
    record.leave_out("edges", (edges["Score"] == 0).sum(), "their score is 0")
    edges = edges[edges["Score"] > 0]
    if edges.empty:
        raise InputError("the network holds no edges", name)

    (rows, regulators), (columns, genes) = (pd.factorize(edges[c], sort=True) for c in ("TF", "TG"))
    regulators, genes = regulators.astype(str), genes.astype(str)
    further = GeneNames(genes).find(listed)
    names = regulators.append(genes[further[further >= 0]].difference(regulators))
    if len(names) > MAX_TFS:
        raise LimitError(f"{len(names):,} TFs are past the limit of {MAX_TFS:,}", name)
    scores = sparse.csr_array((edges["Score"], (rows, columns)), (len(names), len(genes)))
    among = np.zeros((len(names), len(names)))
    is_target = names.isin(genes)
    among[:, is_target] = scores[:, genes.get_indexer(names[is_target])].toarray()

    strength = scores.sum(axis=1)
    profiles = target_profiles(scores[: len(regulators)])
    with one_thread():
        module, order, silhouette = cluster_tfs(profiles, strength, options.modules)
        u, v = _leading_vectors(among)
    record.parameters["modules"] = module.max()
    record.checks["silhouette"] = silhouette

    # By default a TF needs the weight that each would have if all had the same.
    min_u = options.min_u or (1 - 1e-9) / len(regulators) ** 0.5
    min_v = options.min_v or (1 - 1e-9) / max(is_target.sum(), 1) ** 0.5
    record.parameters |= {"min_u": min_u, "min_v": min_v}
    record.checks["tfs_that_are_targets"] = is_target.sum()
    is_source, is_sink = u >= min_u, v >= min_v
    table = pd.DataFrame(
        {
            "TF": names,
            "module": np.pad(module, (0, len(names) - len(module))),
            "tier": np.select([is_source & ~is_sink, is_source, is_sink], TIERS, "none"),
            "u": u,
            "v": v,
            "strength": strength,
            "targets": np.diff(scores.indptr),
        }
    ).iloc[[*order, *range(len(order), len(names))]]
    in_tier = np.flatnonzero(is_source | is_sink)
    dense = edges[edges["TF"].isin(names[in_tier]) & edges["TG"].isin(names[in_tier])]
    dense = dense.astype({"TF": str, "TG": str})
    null = _null_densities(scores, genes.get_indexer(names), min_u, min_v, options)
    with one_thread():
        density = _density(among, in_tier, null)
    result = Architecture(
        table.reset_index(drop=True),
        gene_modules(profiles, module, genes, scores.sum(axis=0)),
        dense.sort_values(["Score", "TF", "TG"], ascending=[False, True, True], ignore_index=True),
        density,
        None if sets is None else _module_enrichment(table, sets, record),
    )
    sizes = ", ".join(f"{(table['tier'] == tier).sum()} {tier}" for tier in TIERS)
    log.info(
        "%d TFs in %d modules (silhouette %.2f); %s", len(names), module.max(), silhouette, sizes
    )
    fold, p = density.loc[0, ["fold", "p"]]
    if 2 * is_target.sum() < len(names):
        log.warning(
            "Most TFs' own genes lie outside the data: %d of the %d are targets in this network. "
            "The others cannot be core or downstream; tiers need the whole genome",
            is_target.sum(),
            len(names),
        )
    if not among.any():
        log.warning("No TF is a target in this network, so it has no tiers")
    elif p > 0.05:
        log.warning("Chance gives tiers as dense as these (p = %.2g): they only rank the TFs", p)
    elif len(in_tier):
        log.info("The tiers are %.2g times as dense as chance makes them (p = %.2g)", fold, p)
    return save(result, record, options.output)


def _leading_vectors(among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The unit vectors u, v >= 0 that maximise u'Sv: by Perron-Frobenius, S's leading pair."""
    if not among.any():
        return np.zeros(len(among)), np.zeros(len(among))
    scaled, last = among / among.max(), len(among) - 1
    _, leading = linalg.eigh(scaled.T @ scaled, subset_by_index=[last, last])
    u = scaled @ np.abs(leading[:, 0])
    v = scaled.T @ u
    return u / np.linalg.norm(u), v / np.linalg.norm(v)


def _density(among: np.ndarray, members: np.ndarray, null: Iterable[float]) -> pd.DataFrame:
    """The draws stop once p is plainly large (Besag and Clifford's sequential test)."""
    columns = ["tfs", "observed", "expected", "fold", "p"]
    if len(members) == 0:
        return pd.DataFrame([[0, *[np.nan] * 4]], columns=columns)
    observed, drawn, as_dense = among[np.ix_(members, members)].mean(), [], 0
    for density in null:
        drawn.append(density)
        as_dense += density >= observed * (1 - 1e-9)
        if as_dense == _ENOUGH_AS_DENSE:
            break
    expected = pd.Series(drawn).mean()
    row = [len(members), observed, expected, observed / (expected or np.nan)]
    return pd.DataFrame([[*row, (1 + as_dense) / (1 + len(drawn))]], columns=columns)


def _null_densities(
    scores: sparse.csr_array,
    own_column: np.ndarray,
    min_u: float,
    min_v: float,
    options: declared.Architecture,
) -> Iterator[float]:
    """The density of the tiers (NaN without any) once the targets' names are permuted.

    Each TF that is a target takes the regulators of a random target. `own_column` is -1 for the
    other TFs. Every TF's and every target's scores stay whole, however unequal they are. The
    total among TFs is scaled to the real one, so the test is of how far the tiers concentrate it.
    """
    rng, tfs = np.random.default_rng(options.seed), np.flatnonzero(own_column >= 0)
    by_target = scores.T.tocsr()
    # Where no TF may regulate itself, none does in the null: that edge goes to the TF whose place
    # was taken, which leaves the number of edges among TFs as it was.
    has_loops = scores[tfs, own_column[tfs]].sum() > 0
    total = scores[:, own_column[tfs]].sum()
    owner = np.full(scores.shape[1], -1)
    owner[own_column[tfs]] = tfs
    for _ in progress("Permuted networks", iterable=range(options.permutations)):
        drawn = rng.choice(scores.shape[1], len(tfs), replace=False)
        inputs = by_target[drawn]
        if not has_loops:
            loops = np.flatnonzero(inputs.indices == np.repeat(tfs, np.diff(inputs.indptr)))
            heirs = owner[drawn[np.searchsorted(inputs.indptr, loops, "right") - 1]]
            inputs.data[loops[heirs < 0]] = 0
            inputs.indices[loops[heirs >= 0]] = heirs[heirs >= 0]
        u, v = _power_iteration(inputs)
        members = u >= min_u
        members[tfs] |= v >= min_v
        share = members[tfs] @ (inputs @ members) / (inputs.data.sum() or np.nan)
        yield total * share / (members.sum() ** 2 or np.nan)


def _power_iteration(inputs: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """`_leading_vectors` of a targets x TFs matrix, quickly and to a few digits."""
    outputs, v = inputs.T, np.ones(inputs.shape[0])
    for _ in range(_MOST_POWER_STEPS):
        u = outputs @ v
        u /= np.linalg.norm(u) or 1
        v, last = inputs @ u, v
        v /= np.linalg.norm(v) or 1
        if np.abs(v - last).max() < 1e-4:
            break
    return u, v


def _module_enrichment(
    tfs: pd.DataFrame, gene_sets: Mapping[str, Iterable[str]], record: Record
) -> pd.DataFrame:
    record.parameters["enrichment_background"] = "the network's TFs"
    parts = {
        module: gene_set_enrichment(members["TF"], gene_sets, tfs["TF"], record)
        for module, members in tfs[tfs["module"] > 0].groupby("module")
    }
    return pd.concat(parts, names=["module"]).reset_index(0).reset_index(drop=True)
