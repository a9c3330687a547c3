import pandas as pd

from pyreg.annotation.enrich import enrich


def test_variants_at_one_place_are_told_apart_by_every_letter_of_their_names():
    names = ["x" * before + letter + "x" * after for before in range(18) for after in (0, 9)
             for letter in "ab"]  # fmt: skip
    variants = pd.DataFrame({"chrom": "1", "pos": 150, "rsid": names + names[::-1]})
    elements = pd.DataFrame({"chrom": ["1"], "start": 100, "end": 200})
    found = enrich(elements, variants=variants, sizes={"1": 10_000}, shuffles=10)
    assert found[["observed", "variants"]].to_numpy().tolist() == [[len(names)] * 2]
