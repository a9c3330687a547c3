"""Fits the element-gene probability, and judges it on chromosomes left out of the fit.

python bench/elements.py fit      # the coefficients, accuracy, and docs/elements-calibration.png
python bench/elements.py robust   # how little other peak calls and annotations change it
python bench/elements.py facts    # what the simulated study takes from K562
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import DATA
from matplotlib.figure import Figure
from scipy.special import expit

from pyreg.core.record import Record
from pyreg.core.stats import average_precision
from pyreg.core.thresholds import LIKELY
from pyreg.io.reference.genes import read_genes
from pyreg.io.reference.known import read_chip_peaks, read_crispr_tests
from pyreg.io.samples.expression import expression_columns
from pyreg.io.samples.peaks import read_peak_calls
from pyreg.model.genes import Genes
from pyreg.model.intervals import Intervals
from pyreg.networks.infer.contacts import contacts
from pyreg.networks.infer.probability import COEFFICIENTS, Surroundings
from pyreg.networks.infer.samples import OpenPeaks, mean_expression

Coefficients = dict[str, float]

RECORD = Record("bench")
GENES = read_genes(DATA / "hg19/genes.bed.gz", RECORD)
K562 = OpenPeaks(*read_peak_calls(DATA / "k562/dnase.narrowPeak.gz", RECORD))
# The screens hold only expressed genes, and no element within its own gene.
FROM_CRISPR = [name for name in COEFFICIENTS if name not in ("within_gene", "maybe_silent")]
TISSUES = {"monocyte": "Mono", "T_CD4_pos": "CD4", "T_CD8_pos": "CD8", "NK": "NK", "B": "B"}


class Tests:
    """`chrom start end gene regulated`, with the peaks under each."""

    def __init__(
        self,
        table: pd.DataFrame,
        peaks: OpenPeaks,
        genes: Genes = GENES,
        expression: pd.Series | None = None,
    ) -> None:
        self.table, self.seen = table, Surroundings.of(genes, peaks, expression)
        self.chrom, self.truth = table["chrom"].to_numpy(), table["regulated"].to_numpy()
        places, gene = Intervals.of(table), genes.find(table["gene"])
        self.distance = np.abs(places.centres - genes.tss[gene])
        self.test, element = places.overlap_pairs(peaks.elements)
        self.pairs = gene[self.test], element

    def scores(self, coefficients: Coefficients = COEFFICIENTS) -> np.ndarray:
        scores = np.zeros(len(self.truth))
        chance = self.seen.probability(*self.pairs, coefficients=coefficients)
        np.maximum.at(scores, self.test, chance)
        return scores

    def rows(self, coefficients: Coefficients, without: str | None) -> pd.DataFrame:
        """The features of each test's likeliest peak; own promoters need no model."""
        chance = self.seen.probability(*self.pairs, coefficients=coefficients)
        best = pd.Series(chance).groupby(self.test).idxmax().to_numpy()
        best = best[(chance[best] < 1) & (self.chrom[self.test[best]] != without)]
        features = self.seen.features(*(side[best] for side in self.pairs)) | {"intercept": 1}
        return pd.DataFrame(features).astype(float).assign(truth=self.truth[self.test[best]])


def crispr(name: str, peaks: OpenPeaks = K562, **how: Any) -> Tests:
    return Tests(read_crispr_tests(DATA / f"k562/{name}.tsv", RECORD), peaks, **how)


def eqtls() -> Iterator[Tests]:
    """Each eQTL in a peak of its cell type, with every gene within 1 Mb as a candidate."""
    known = pd.read_csv(DATA / "blood/eqtl.tsv.gz", sep="\t").query("gene in @GENES.names")
    for tissue, population in TISSUES.items():
        peaks = OpenPeaks(*read_peak_calls(DATA / f"blood/genome/{population}.tsv.gz", RECORD))
        own = known[known["tissue"] == tissue]
        own = own.assign(start=own["pos"] - 1, end=own["pos"], regulated=True)
        variants = Intervals.of(own.drop_duplicates(["chrom", "pos"]))
        variants = variants[variants.overlaps(peaks.elements)]
        gene, variant = contacts(GENES, variants, 1_000_000).nonzero()
        table = variants[variant].frame().assign(gene=GENES.names[gene])
        table = table.merge(own.drop_duplicates(["chrom", "pos", "gene"]), how="left")
        yield Tests(table.assign(regulated=table["regulated"].notna()), peaks)


def logistic(rows: pd.DataFrame, names: list[str]) -> Coefficients:
    x, found = rows[names].to_numpy(), np.zeros(len(names))
    for _ in range(15):
        p = expit(x @ found)
        found += np.linalg.solve(x.T * (p * (1 - p)) @ x, x.T @ (rows["truth"] - p))
    return dict(zip(names, found, strict=True))


def fitted(
    screens: list[Tests], variants: list[Tests], tpm: pd.Series, without: str | None = None
) -> Coefficients:
    found = {"intercept": 10.0, "distance": -1.0}
    for _ in range(3):
        found = logistic(pd.concat(each.rows(found, without) for each in screens), FROM_CRISPR)
    rows = pd.concat(each.rows(found, without) for each in variants)
    # Halved, since an eQTL within its gene may act on the transcript and not on an enhancer.
    found["within_gene"] = logistic(rows, list(COEFFICIENTS))["within_gene"] / 2
    # The log share of genes with a closed promoter that are expressed all the same.
    contigs = set(K562.elements.contigs) - {without}
    closed = GENES.bodies.chrom.isin(contigs) & (screens[0].seen.promoter == 0)
    found["maybe_silent"] = np.log(tpm.reindex(GENES.names[closed]).clip(upper=1).mean())
    return found


def accuracy(truth: np.ndarray, scores: np.ndarray, distance: np.ndarray) -> dict[str, float]:
    called = scores >= LIKELY
    return {
        "tests": len(truth),
        "positive": truth.sum(),
        "distance": average_precision(truth, -distance),
        "probability": average_precision(truth, scores),
        "precision": truth[called].mean(),
        "recall": called[truth].mean(),
    }


def fit() -> None:
    table = DATA / "k562/tpm.tsv.gz"
    tpm = mean_expression(table, {"K562": expression_columns(table)}, GENES, RECORD, None)["K562"]
    names = ["crispr", "crispr_encode"]
    screens, variants = [crispr(name) for name in names], list(eqtls())
    print({name: round(float(b), 2) for name, b in fitted(screens, variants, tpm).items()})
    folds = {chrom: fitted(screens, variants, tpm, chrom) for chrom in K562.elements.contigs}

    def held_out(tests: Tests) -> np.ndarray:
        return sum(tests.scores(found) * (tests.chrom == chrom) for chrom, found in folds.items())

    judged = dict(zip(names, screens, strict=True))
    judged |= {f"{name} with RNA": crispr(name, expression=tpm) for name in names}
    results = {name: (each.truth, held_out(each), each.distance) for name, each in judged.items()}
    pooled = [(each.truth, held_out(each), each.distance) for each in variants]
    results["eQTLs"] = truth, scores, distance = np.hstack(pooled)[0] > 0, *np.hstack(pooled)[1:]
    results["eQTLs past 5 kb"] = [each[distance > 5000] for each in (truth, scores, distance)]
    results |= {f"eQTLs, {name}": each for name, each in zip(TISSUES, pooled, strict=True)}
    print(
        pd.DataFrame({name: accuracy(*each) for name, each in results.items()})
        .T.round(3)
        .to_string()
    )
    for name, each in zip(names, screens, strict=True):
        summed = np.bincount(each.test, each.seen.probability(*each.pairs), len(each.truth))
        print(name, f"summed over a test's peaks: {average_precision(each.truth, summed):.3f}")
    plot({name: results[name][:2] for name in names})


def plot(results: dict[str, Any]) -> None:
    figure = Figure(figsize=(4.6, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.7", linewidth=1)
    for name, (truth, scores) in results.items():
        bins = np.digitize(scores, [0.01, 0.05, 0.15, 0.3, 0.5, 0.7])
        grouped = pd.DataFrame({"predicted": scores, "observed": truth}).groupby(bins)
        means = grouped.mean()
        error = np.sqrt(means["observed"] * (1 - means["observed"]) / grouped.size())
        axes.errorbar(means["predicted"], means["observed"], error, marker="o", label=name)
        print(name, means.round(3).T, sep="\n")
    axes.set(xlabel="Probability, chromosome left out", ylabel="Share of tests positive (± SE)")
    axes.legend(frameon=False)
    figure.savefig(Path(__file__).parents[1] / "docs/elements-calibration.png", dpi=100)


def padded_annotation(rng: np.random.Generator) -> Genes:
    """Three times the genes, a tenth of the new ones on peaks, and five more starts in each."""
    extra = K562.elements[rng.integers(len(K562.elements), size=2 * len(GENES) * 55 // 100)]
    away = rng.integers(-200_000, 200_000, len(extra)) * (rng.random(len(extra)) > 0.1)
    start = np.abs(extra.centres + away)
    bodies = Intervals.concat([GENES.bodies, Intervals.at(extra.chrom, start, start + 5000)])
    gene = np.repeat(np.arange(len(bodies)), 5)
    tss, forward = np.append(GENES.tss, start), np.append(GENES.forward, start >= 0)
    inward = bodies.lengths[gene] * rng.random(len(gene)) ** 4 * np.where(forward[gene], 1, -1)
    starts = pd.DataFrame({"gene": gene, "position": tss[gene] + inward.astype(int)})
    names = [*GENES.names, *(f"new{i}" for i in range(len(extra)))]
    return Genes(names, [""] * len(names), bodies, forward, tss, starts)


def robust() -> None:
    rng, places, signal = np.random.default_rng(0), K562.elements, K562.openness
    wide = places.widened(175, 175).merged()
    own, merged = places.overlap_pairs(wide)
    changes = {
        "as given": (K562, GENES),
        "half the depth": (OpenPeaks(places, 1.0 * rng.binomial(signal.astype(int), 0.5)), GENES),
        "weakest half removed": (K562[signal > np.median(signal)], GENES),
        "500 bp, merged": (OpenPeaks(wide, np.bincount(merged, signal[own])), GENES),
        "chr19 alone": (K562[(places.chrom == "chr19").to_numpy()], GENES),
        "no signal": (OpenPeaks(places, np.ones(len(signal))), GENES),
        "signal shuffled": (OpenPeaks(places, rng.permutation(signal)), GENES),
        "padded annotation": (K562, padded_annotation(rng)),
    }
    before, rows = crispr("crispr").scores(), {}
    for name, (peaks, genes) in changes.items():
        tests = crispr("crispr", peaks, genes=genes)
        after = tests.scores()
        both = (after > 0) & (before > 0)
        rows[name] = {
            "correlation": np.corrcoef(before[both], after[both])[0, 1],
            "ratio of sums": after[both].sum() / before[both].sum(),
            "precision before": average_precision(tests.truth[both], before[both]),
            "after": average_precision(tests.truth[both], after[both]),
        }
    print(pd.DataFrame(rows).T.round(3).to_string())


def facts() -> None:
    tests = pd.concat(
        pd.DataFrame({"distance": each.distance, "positive": each.truth})[each.scores() < 1]
        for each in map(crispr, ["crispr", "crispr_encode"])
    )
    bands = pd.cut(tests["distance"], np.array([0, 5, 10, 20, 50, 100, 200]) * 1000)
    print(tests.groupby(bands, observed=True)["positive"].mean().round(2))
    wide = K562.elements.widened(175, 175).merged()
    gaps = np.diff(wide.centres)[np.diff(wide.contig) == 0]
    print(f"gaps between peaks of 500 bp: median {np.median(gaps):.0f}, mean {gaps.mean():.0f}")
    peak, gene = GENES.promoter_pairs(K562.elements)
    promoter = np.isin(np.arange(len(K562.elements)), peak)
    fold = pd.Series(K562.openness[peak]).groupby(gene).max() / K562.openness[~promoter].mean()
    print(f"a gene's most open promoter over other peaks: {fold.mean():.1f}")
    chip = read_chip_peaks(DATA / "k562/chip_chr20.bed.gz", RECORD).groupby("TF")
    bound = (K562.elements.overlaps(own) for _, own in chip)
    shares = [promoter[rows].mean() for rows in bound if rows.sum() >= 20]
    print(f"median share of a TF's peaks that are promoters: {np.median(shares):.2f}")


if __name__ == "__main__":
    {"fit": fit, "robust": robust, "facts": facts}[sys.argv[1]]()
