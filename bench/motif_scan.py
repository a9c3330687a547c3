"""motif_scores against lightmotif and MOODS, on 500 bp pieces of chr20.

The peers get their best case: all pieces as one sequence, matrices prepared beforehand, and only
the search timed. pyreg's time includes the sums per piece. Rounds alternate; the best one counts.
"""

import os
import time
from collections.abc import Callable
from functools import partial

import lightmotif
import MOODS.scan
import numpy as np
import pandas as pd
from common import DATA, print_table

from pyreg._native import simd
from pyreg.io.reference.genome import Genome
from pyreg.io.reference.motifs import Motifs, read_motifs
from pyreg.motifs.scan import motif_scores
from pyreg.motifs.scoring import prepare

PIECE = 500
PIECES = 2000

Hits = list[list]


def pieces(count: int) -> list[str]:
    starts = 1_000_000 + PIECE * np.arange(count)
    regions = pd.DataFrame({"chrom": "chr20", "start": starts, "end": starts + PIECE})
    return Genome(DATA / "hg19/chr20.fa.gz").sequences(regions)


def both_strands(motifs: Motifs) -> tuple[list[np.ndarray], list[float]]:
    scoring = prepare(motifs)
    matrices = [strand.T for scores in scoring.scores for strand in (scores, scores[::-1, ::-1])]
    # A motif that keeps only its best site has a threshold finer than float32 resolves.
    return matrices, np.repeat(scoring.thresholds - 1e-5, 2).tolist()


def with_lightmotif(motifs: Motifs, text: str) -> Callable[[], Hits]:
    matrices, thresholds = both_strands(motifs)
    rows = [dict(zip("ACGT", m.tolist(), strict=True), N=[-np.inf] * m.shape[1]) for m in matrices]
    pairs = list(zip(map(lightmotif.ScoringMatrix, rows), thresholds, strict=True))

    def search() -> Hits:
        striped = lightmotif.stripe(text)
        return [list(lightmotif.scan(matrix, striped, threshold=limit)) for matrix, limit in pairs]

    return search


def with_moods(motifs: Motifs, text: str) -> Callable[[], Hits]:
    matrices, thresholds = both_strands(motifs)
    scanner = MOODS.scan.Scanner(7)
    scanner.set_motifs([matrix.tolist() for matrix in matrices], [0.25] * 4, thresholds)
    return partial(scanner.scan, text)


def agreement(hits: Hits, position: str, sums: np.ndarray) -> str:
    """The share of the non-zero sums, per piece and motif, that a peer's hits reproduce."""
    theirs = np.zeros(sums.shape)
    for matrix, found in enumerate(hits):
        for hit in found:
            theirs[getattr(hit, position) // (PIECE + 1), matrix // 2] += hit.score
    close = np.isclose(theirs, sums, rtol=1e-4, atol=1e-4)
    return f"{close[(theirs != 0) | (sums != 0)].mean():.3%}"


def on_path(path: str, sequences: list[str], motifs: Motifs, threads: int = 1) -> np.ndarray:
    os.environ["PYREG_SIMD"] = path
    return motif_scores(sequences, motifs, threads=threads)


def best_times(works: list[Callable[[], object]], rounds: int = 3) -> list[float]:
    times = np.empty((rounds, len(works)))
    for row, column in np.ndindex(times.shape):
        start = time.perf_counter()
        result = works[column]()
        times[row, column] = time.perf_counter() - start
        del result  # freeing a million hit objects is not part of a peer's search
    return times.min(axis=0).tolist()


def main() -> None:
    paths = [path for path in simd.available_paths() if path != "avx512"]  # it runs AVX2's code
    many = pieces(10 * PIECES)
    few, libraries = many[:PIECES], {"PECA": DATA / "motifs/peca.motifs", "JASPAR": "jaspar"}
    speed, scaling = [], []
    for name, source in libraries.items():
        motifs = read_motifs(source)
        (setup,) = best_times([partial(prepare, motifs)], rounds=1)
        label, sums = f"{name}, {len(motifs):,} motifs", motif_scores(few, motifs)
        light, moods = (peer(motifs, "N".join(few)) for peer in (with_lightmotif, with_moods))
        ours = [partial(on_path, path, few, motifs) for path in paths]
        times = best_times([light, moods, *ours])
        same = [agreement(light(), "position", sums), agreement(moods(), "pos", sums)]
        tools = ["lightmotif", "MOODS", *(f"pyreg, {path}" for path in paths)]
        for row, (tool, seconds) in enumerate(zip(tools, times, strict=True)):
            agrees = same[row] if row < 2 else ""
            speed.append([label, tool, seconds, f"{min(times[:2]) / seconds:.1f}×", agrees])

        tenth = motifs.take(range(0, len(motifs), 10))
        runs = [(many, motifs, 1), (many, motifs, 2), (few, motifs, 1), (many, tenth, 1)]
        one, two, fewer, lesser = best_times([partial(on_path, paths[-1], *run) for run in runs], 6)
        ratios = (f"{one / other:.2f}×" for other in (two, fewer, lesser))
        scaling.append([label, setup, one, *ratios])

    print_table(["library", "tool", "s per Mb", "against the faster peer", "equal sums"], speed)
    print()
    ratios = ["two threads", "10× the bases", "10× the motifs"]
    print_table(["library", "set-up, s", "10 Mb, s", *ratios], scaling)


if __name__ == "__main__":
    main()
