"""Binding probabilities against ChIP-seq on chr20, and the fit that gives their coefficients."""

import argparse
import logging
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from common import DATA, print_table
from sklearn.linear_model import LogisticRegression

import pyreg
from pyreg.core.record import Record
from pyreg.core.stats import average_precision
from pyreg.io.reference.genome import Genome
from pyreg.io.reference.motifs import Motifs
from pyreg.io.samples.peaks import read_peak_calls
from pyreg.model.intervals import Intervals
from pyreg.motifs import binding
from pyreg.motifs.background import matched_background
from pyreg.motifs.tfs import motif_tf_pairs, named_tfs

GENOME = DATA / "hg19/chr20.fa.gz"
LINES = {"K562": "k562/dnase.narrowPeak.gz", "HeLa": "hela/dnase_chr20.narrowPeak.gz"}
LIBRARIES = {
    "JASPAR": ("jaspar", None),
    "PECA": (DATA / "motifs/peca.motifs", DATA / "motifs/motif_tf_human.tsv"),
    "HOCOMOCO": (DATA / "motifs/hocomoco11.pcm", DATA / "motifs/hocomoco11_tfs.tsv"),
}
LEAST_BOUND = 20
FOLDS = 5


@dataclass(frozen=True)
class Trial:
    """A cell line's peaks, and the TFs that have both a motif and enough bound peaks."""

    peaks: Intervals
    openness: np.ndarray
    bound: pd.DataFrame
    evidence: binding.SiteEvidence

    def precisions(self, scores: np.ndarray) -> np.ndarray:
        columns = np.broadcast_to(scores, self.bound.shape).T
        return np.array(list(map(average_precision, self.bound.to_numpy().T, columns)))

    def probability(self) -> np.ndarray:
        return binding.binding_probability(self.evidence, self.openness)

    def terms(self) -> np.ndarray:
        terms = [each[:, None] for each in binding.element_terms(self.evidence, self.openness)]
        terms += binding.pair_terms(self.evidence, self.evidence.log_factors.astype(np.float32))
        return np.stack(np.broadcast_arrays(*terms), axis=-1).astype(float)


def trial(line: str, library: str = "JASPAR", shuffle: bool = False) -> Trial:
    record, (source, table) = Record("bench"), LIBRARIES[library]
    peaks, signal = read_peak_calls(DATA / LINES[line], record)
    kept = (peaks.chrom == "chr20").to_numpy()
    peaks, openness = peaks[kept], binding.openness_quantiles(signal)[kept]
    chip = (DATA / LINES[line]).with_name("chip_chr20.bed.gz")
    chip = pd.read_csv(chip, sep="\t", names=["chrom", "start", "end", "TF"])
    bound = pd.DataFrame({tf: peaks.overlaps(rows) for tf, rows in chip.groupby("TF")})
    motifs = pyreg.read_motifs(source)
    if shuffle:
        random = np.random.default_rng(0)
        motifs = Motifs(motifs.names, list(map(random.permutation, motifs.probabilities)))
    tfs = binding.TfMotifs.of(motifs, table, None, record)
    tfs = tfs.take(np.flatnonzero(tfs.tfs.isin(bound.columns[bound.sum() >= LEAST_BOUND])))
    evidence = binding.site_evidence(Genome(GENOME), peaks, None, tfs, threads=1)
    return Trial(peaks, openness, bound[tfs.tfs], evidence)


def hit_strengths(case: Trial, library: str) -> np.ndarray:
    """PECA2's B: the hits of a TF's best motif, against their mean in a matched background."""
    motifs, table = case.evidence.tf_motifs.motifs, LIBRARIES[library][1]
    genome, record = Genome(GENOME), Record("bench")
    pairs = motif_tf_pairs(motifs, table, named_tfs(motifs, table), record)
    pairs = pairs[pairs["TF"].isin(case.bound.columns)]
    used, position = np.unique(pairs["motif"], return_inverse=True)
    own, usual = (
        pyreg.motif_scores(sequences, motifs.take(used), threads=1).clip(0)
        for sequences in (
            genome.sequences(case.peaks),
            matched_background(genome, case.peaks, record),
        )
    )
    strengths = pd.DataFrame((own / (usual.mean(axis=0) + 0.1)).T[position])
    return np.log1p(strengths.groupby(pairs["TF"].to_numpy()).max().loc[case.bound.columns].T)


def accuracy() -> None:
    rows = []
    for library in LIBRARIES:
        for line in LINES:
            case = trial(line, library)
            scores = (
                case.openness[:, None],
                hit_strengths(case, library),
                trial(line, library, shuffle=True).probability(),
                case.probability(),
            )
            medians = [float(np.median(case.precisions(each))) for each in scores]
            rows.append([library, line, case.bound.shape[1], *medians])
    print_table(["library", "line", "TFs", "openness", "hits", "shuffled", "probability"], rows)


def calibration() -> None:
    columns = {}
    for line in LINES:
        case = trial(line)
        probability = pd.Series(case.probability().ravel(), dtype=float)
        bins = pd.cut(probability, [0, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1])
        bound = pd.Series(case.bound.to_numpy().ravel())
        for name, values in (("predicted", probability), ("bound", bound)):
            columns[f"{line} {name}"] = values.groupby(bins, observed=False).mean()
        for least in (0.2, 0.5):
            called = probability >= least
            recall = bound[called].sum() / bound.sum()
            print(f"{line} from {least}: precision {bound[called].mean():.2f}, recall {recall:.2f}")
    print_table(["probability", *columns], list(pd.DataFrame(columns).itertuples()))


def widths() -> None:
    """The same peaks and labels, called wider, and with the summit off the middle."""
    case, genome, rows = trial("HeLa"), Genome(GENOME), []
    centres, tfs = case.peaks.centres, case.evidence.tf_motifs
    share = np.random.default_rng(0).uniform(0.15, 0.85, len(centres))
    for name, width, before, summits in [
        ("500 bp, centred", 500, 0.5, None),
        ("1,000 bp, off centre", 1000, share, None),
        ("the same, with summits", 1000, share, centres),
    ]:
        start = centres - np.int64(width * before)
        peaks = replace(case.peaks, start=start, end=start + width)
        evidence = binding.site_evidence(genome, peaks, summits, tfs, threads=1)
        found = replace(case, evidence=evidence).probability()
        rows.append([name, float(np.median(case.precisions(found))), float(found.mean())])
    print_table(["peaks", "average precision", "mean probability"], rows)
    print(f"bound: {case.bound.to_numpy().mean():.3f}")


def fit() -> None:
    """Fit on K562; judge each family of TFs, in both lines, by a fit without it."""
    cases = {line: trial(line) for line in LINES}
    terms, bound = cases["K562"].terms(), cases["K562"].bound.to_numpy()

    def fitted(tfs: np.ndarray) -> LogisticRegression:
        model = LogisticRegression(C=1e6, solver="newton-cholesky")
        return model.fit(terms[:, tfs].reshape(-1, terms.shape[2]), bound[:, tfs].ravel())

    model = fitted(np.arange(bound.shape[1]))
    print("coefficients:", *model.intercept_.round(2), *model.coef_[0].round(2))
    used = [case.evidence.tf_motifs for case in cases.values()]
    both = replace(used[0], tfs=used[0].tfs.append(used[1].tfs), own=[*used[0].own, *used[1].own])
    family = pd.Series(both.families).groupby(both.tfs).transform("first")
    folds = np.split(pd.factorize(family)[0] % FOLDS, [len(used[0])])
    slopes = np.array([fitted(folds[0] != fold).coef_[0] for fold in range(FOLDS)])
    for (line, case), fold in zip(cases.items(), folds, strict=True):
        found = case.precisions((case.terms() * slopes[fold]).sum(axis=2))
        print(f"{line}, families left out: median {np.median(found):.3f}, mean {found.mean():.3f}")


if __name__ == "__main__":
    studies = {study.__name__: study for study in (accuracy, calibration, widths, fit)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    logging.getLogger("pyreg").setLevel(logging.ERROR)
    studies[parser.parse_args().study]()
