"""Random input is not enriched, whatever part of the genome it covers and however it is linked."""

import numpy as np
import pandas as pd
import pytest

from pyreg.annotation.enrich import enrich

MB = 1_000_000
SIZES = {f"chr{number}": 30 * MB for number in range(1, 11)}
GENOME = [(contig, 0, size) for contig, size in SIZES.items()]
WINDOW = [("chr1", 10 * MB, 12 * MB)]
LOCI = [(contig, start * MB, start * MB + 200_000) for contig in SIZES for start in (3, 14, 25)]


def scatter(rng, places, count, length=1):
    chrom, low, high = (np.array(side) for side in zip(*places, strict=True))
    place = rng.integers(len(places), size=count)
    start = rng.integers(low[place], high[place] - length)
    return pd.DataFrame({"chrom": chrom[place], "start": start, "end": start + length})


def peaks(rng, places):
    """A twentieth of the places, and more where chr1 and its window are among them."""
    parts = [places, *(part for part in (GENOME[:1], WINDOW) if places == GENOME)]
    return pd.concat(scatter(rng, p, sum(b - a for _, a, b in p) // 10_000, 500) for p in parts)


def as_variants(places):
    return pd.DataFrame({"chrom": places.chrom, "pos": places.start + 1})


@pytest.mark.parametrize("kind", ["regions", "variants"])
@pytest.mark.parametrize(
    ("elements_on", "query_on"),
    [
        (GENOME[:1], GENOME[:1]),
        (GENOME[:1], GENOME),
        (GENOME, GENOME[:1]),
        (GENOME[:8], GENOME[:8]),
        (GENOME[:5], GENOME[3:]),
        (WINDOW, WINDOW),
        (GENOME, WINDOW),
        (WINDOW, GENOME[:1]),
        (LOCI, LOCI),
        (GENOME, GENOME[:1] * 500 + GENOME),
    ],
)
@pytest.mark.slow
def test_partial_genomes_give_a_fold_near_one(kind, elements_on, query_on):
    rng = np.random.default_rng(0)
    count = min(30_000, sum(b - a for _, a, b in query_on) // 1000)
    query = scatter(rng, query_on, count, 20)
    found = enrich(
        peaks(rng, elements_on),
        sizes=SIZES,
        controls={"control": peaks(rng, GENOME[:4])},
        shuffles=300,
        **{kind: query if kind == "regions" else as_variants(query)},
    )
    assert (abs(found.observed - found.expected) < 3.5 * np.sqrt(found.expected)).all()
    assert (found.expected > 40).all() and (found.p > 0.005).all()


def test_a_few_regions_in_the_only_window_that_has_elements():
    rng = np.random.default_rng(0)
    found = enrich(peaks(rng, WINDOW), regions=scatter(rng, WINDOW, 4), sizes=SIZES)
    assert found.expected[0] == pytest.approx(4 * 0.05, rel=0.35)  # its contig would give 0.013


def test_a_sparse_list_that_misses_a_contig_is_judged_on_the_whole_genome():
    rng = np.random.default_rng(0)
    sizes, elements = SIZES | {"chrY": 3 * MB}, scatter(rng, GENOME, 3000, 500)
    found = enrich(elements, regions=scatter(rng, GENOME, 200, 200), sizes=sizes)
    assert found.attrs["pyreg"]["checks"]["background"]["bases"] == sum(sizes.values())


def linked(rng, loci, spread):
    """Each locus as a block of variants with one p-value. A few blocks are very large."""
    blocks = loci.assign(p=rng.random(len(loci)))
    blocks = blocks.iloc[
        np.repeat(np.arange(len(loci)), rng.lognormal(2, 1, len(loci)).astype(int))
    ]
    start = np.minimum(blocks.start + rng.integers(spread, size=len(blocks)), 30 * MB - 1)
    return as_variants(blocks.assign(start=start)).assign(p=blocks.p.to_numpy())


@pytest.mark.parametrize("places", [GENOME, GENOME[:1]])
@pytest.mark.slow
def test_p_is_calibrated_under_strong_linkage(places):
    rng = np.random.default_rng(0)
    elements = scatter(rng, places, 600, 2000 * len(places))
    options = {"sizes": SIZES, "thresholds": [1, 0.05], "shuffles": 500}
    p = np.array(
        [
            enrich(elements, variants=linked(rng, scatter(rng, places, 800), 1000), **options).p
            for _ in range(100)
        ]
    )
    assert ((p <= 0.05).mean(axis=0) <= 0.11).all()
    assert 0.4 < p[:, 0].mean() < 0.62


@pytest.mark.parametrize("places", [GENOME, GENOME[:1]])
def test_linked_variants_in_elements_are_enriched(places):
    rng = np.random.default_rng(0)
    elements = scatter(rng, places, 1000, 1000)
    loci = pd.concat([elements[:60], scatter(rng, places, 100)])
    options = {"variants": linked(rng, loci, 1000), "sizes": SIZES, "thresholds": [1, 0.5]}
    found = enrich(elements, threads=1, **options)
    assert (found.fold > 5).all() and (found.p < 1e-3).all()
    assert found.equals(enrich(elements, threads=2, **options))


@pytest.mark.parametrize("count", [5, 40])  # the variants move, or else the elements
def test_shifts_approach_the_exact_null(count):
    positions = np.random.default_rng(1).choice(100, count, replace=False)
    elements = pd.DataFrame({"chrom": "1", "start": [0, 40, 85], "end": [12, 60, 100]})
    inside = np.zeros(100, bool)
    for row in elements.itertuples():
        inside[row.start : row.end] = True
    null = np.array([inside[(positions + shift) % 100].sum() for shift in range(100)])
    variants = pd.DataFrame({"chrom": "1", "pos": positions + 1})
    p = [
        enrich(elements, variants=variants, sizes={"1": 100}, seed=seed).p[0] for seed in range(30)
    ]
    assert np.mean(p) == pytest.approx((null >= null[0]).mean(), abs=0.05)


def test_red_cell_variants_are_enriched_in_erythroid_peaks(data):
    found = enrich(
        data / "blood/genome/Ery.tsv.gz",
        variants=data / "blood/traits/rbc.tsv.gz",
        sizes=data / "hg19/chrom.sizes",
    )
    assert found.fold[0] > 2 and found.p[0] < 1e-3
