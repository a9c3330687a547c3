import numpy as np
import pytest
from reference.motif import all_sites, random_bases, random_motifs, site_score, word_motif

from pyreg.io.reference.motifs import Motifs
from pyreg.motifs.alleles import Change, motif_changes
from pyreg.motifs.scoring import prepare


def effects(word, left, ref, alt, right):
    motifs = Motifs([word], [word_motif(word)], [1.3 * len(word)])
    change = Change(left.rjust(80, "C"), ref, alt, right.ljust(80, "C"))
    found = motif_changes([change], prepare(motifs))
    return found[["effect", "strand", "offset", "ref_site", "alt_site"]].to_numpy().tolist()


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (("AG", "A", "C", "TAAGT"), ["destroyed", "+", 2, "AGATAAGT", "AGCTAAGT"]),
        (("ACTTA", "G", "T", "CT"), ["created", "-", 2, "AGCTAAGT", "AGATAAGT"]),
        (("AG", "AT", "A", "AAGT"), ["destroyed", "+", 3, "AGATAAGT", "AGAAAGTC"]),
        (("AG", "A", "AT", "AAGT"), ["created", "+", 3, "AGAAAGTC", "AGATAAGT"]),
        (("AGA", "T", "TGG", "AAGT"), ["destroyed", "+", 4, "AGATAAGT", "AGATGGAA"]),
    ],
)
def test_snps_and_indels_make_and_break_sites(change, expected):
    assert effects("AGATAAGT", *change) == [expected]


def test_a_site_beside_the_variant_or_sliding_in_a_repeat_is_unchanged():
    assert effects("AGATAAGT", "AGATAAGT", "C", "A", "") == []
    assert effects("AAAAAG", "", "CA", "C", "AAAAAG") == []
    assert effects("TAAAAA", "TAAAA", "AA", "A", "G") == []


def test_every_spelling_of_an_indel_gives_one_result():
    spellings = [("GT", "GA", "G", "AAAGT"), ("GTGAA", "AA", "A", "GT"), ("GTGAAA", "AG", "G", "T")]
    results = [effects("TGAAAAGT", *spelling) for spelling in spellings]
    assert results[0][0][0] == "destroyed"
    assert results[0] == results[1] == results[2]


def test_snps_equal_the_twin(simd_path):
    random = np.random.default_rng(0)
    motifs = random_motifs(random, 12, longest=12)
    changes = [
        Change(
            random_bases(random, 70),
            *random.choice(list("ACGT"), 2, False),
            random_bases(random, 70),
        )
        for _ in range(40)
    ]
    expected = {}
    for row, (left, ref, alt, right) in enumerate(changes):
        for motif, matrix in enumerate(motifs.probabilities):
            flank = len(matrix) - 1
            windows = [left[70 - flank :] + allele + right[:flank] for allele in (ref, alt)]
            best = [max(score for *_, score in all_sites(matrix, bases)) for bases in windows]
            if max(best) >= motifs.thresholds[motif] and abs(best[0] - best[1]) > 1e-9:
                expected[row, motif] = best

    found = motif_changes(changes, prepare(motifs)).set_index(["change", "motif"])
    assert found.index.tolist() == list(expected) and found["effect"].nunique() == 4
    np.testing.assert_allclose(
        found[["ref_score", "alt_score"]], list(expected.values()), atol=1e-9
    )
    for (_, motif), row in found.iterrows():
        sites = row["ref_site"], row["alt_site"]
        shown = max(site_score(motifs.probabilities[motif], site) for site in sites)
        assert shown == pytest.approx(max(row["ref_score"], row["alt_score"]))
        differing = [i for i, (a, b) in enumerate(zip(*sites, strict=True)) if a != b]
        assert differing == [row["offset"]]
