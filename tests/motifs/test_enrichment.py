from collections import Counter

import numpy as np
import pandas as pd
import pytest
from reference.motif import random_bases, word_motif
from scipy.stats import fisher_exact

from pyreg.io.reference.genome import Genome
from pyreg.io.reference.motifs import Motifs
from pyreg.model.intervals import Intervals
from pyreg.motifs.background import matched_background
from pyreg.motifs.enrichment import expected_hits, fisher_enrichment
from pyreg.motifs.scan import motif_scores

PLANTED = "AGATAAGGTC"
MOTIFS = Motifs(["planted", "gc_rich"], [word_motif(PLANTED), word_motif("GCGGCC")], [12, 7])


def gc_share(sequences):
    return np.array([(s.count("G") + s.count("C")) / len(s) for s in sequences])


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Peaks with a planted word in GC-rich islands, which are a fifth of the genome."""
    random = np.random.default_rng(0)
    parts, peaks = [], []
    for i in range(150):
        island = random_bases(random, 2000, "ATGGCC")
        parts += [
            island[:100] + PLANTED + island[110:],
            random_bases(random, 7900, "AATTGC"),
            "N" * 100,
        ]
        peaks.append(("1", i * 10_000, i * 10_000 + random.integers(200, 500)))
    path = tmp_path_factory.mktemp("genome") / "g.fa"
    path.write_text(">chr1\n" + "".join(parts) + "\n")
    return Genome(path), Intervals.of(pd.DataFrame(peaks, columns=["chrom", "start", "end"]))


def test_background_matches_gc_and_length_and_avoids_the_peaks(study, record):
    genome, peaks = study
    background = matched_background(genome, peaks, record)
    foreground = genome.sequences(peaks)
    drawn = Counter(map(len, background))  # each of the 150 peaks is matched 13 or 14 times
    assert drawn.total() == 2000
    assert Counter(peaks.lengths.tolist() * 13) <= drawn <= Counter(peaks.lengths.tolist() * 14)
    assert abs(gc_share(background).mean() - gc_share(foreground).mean()) < 0.01
    assert not any("N" in bases for bases in background)
    assert record.checks["motif_background"]["shuffled"] < 15
    assert background == matched_background(genome, peaks, record)
    assert background != matched_background(genome, peaks, record, seed=1)

    hits, usual = (
        (motif_scores(each, MOTIFS) > 0).sum(axis=0) for each in (foreground, background)
    )
    _, p = fisher_enrichment(hits, len(foreground), usual, len(background))
    assert hits[0] == len(peaks) and usual[0] < 0.005 * len(background) and p[0] < 1e-100
    assert p[1] > 0.01


def test_letters_are_shuffled_where_the_genome_has_no_room(tmp_path, record):
    (tmp_path / "g.fa").write_text(">1\n" + "AACG" * 25 + "\n")
    peaks = Intervals.at(["1"], [0], [100])
    background = matched_background(Genome(tmp_path / "g.fa"), peaks, record)
    assert len(set(background)) == record.checks["motif_background"]["shuffled"] == 2000
    assert all(sorted(bases) == sorted("AACG" * 25) for bases in background)


def test_enrichment_is_fishers_test():
    fold, p = fisher_enrichment(np.array([12, 3]), 20, np.array([10, 0]), 80)
    assert p[0] == pytest.approx(fisher_exact([[12, 8], [10, 70]], "greater").pvalue)
    assert fold.tolist() == pytest.approx([0.6 / 0.125, 0.15 / (1 / 80)])


def test_each_region_is_expected_to_be_like_its_stratum():
    hits = np.array([[50, 0], [10, 20]])
    assert expected_hits(np.array([10, 2]), np.array([100, 20]), hits).tolist() == [6, 2]
