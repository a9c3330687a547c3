"""What a covariate's, an embedding's or an option's values mean."""

import numpy as np
import pandas as pd
import pytest

from pyreg import InputError, coaccess
from pyreg.links.fit.covariates import as_covariate
from pyreg.simulate.cells import simulate_cells

RNG = np.random.default_rng(0)
FRIP = RNG.normal(0.6, 0.08, 900).round(3)


@pytest.fixture
def cells():
    return simulate_cells({"a": 900}, 100, accessibility=0.3).cells


def column(values, fifth=None):
    text = pd.Series(values).astype(str).rename(index="cell{}".format)
    return text if fifth is None else text.mask(text.index == "cell5", fifth)


def test_decimal_commas_give_the_same_links_and_the_reading_is_said(cells, tmp_path, caplog):
    table = cells.obs.assign(frip=FRIP, plate=np.arange(900) % 3).rename_axis("barcode")
    table.to_csv(tmp_path / "point.csv")
    table.to_csv(tmp_path / "comma.csv", sep=";", decimal=",")
    caplog.set_level("INFO", "pyreg")
    point, comma = (
        coaccess(cells, obs=tmp_path / name, covariates=["frip", "plate"], l1=0.05)
        for name in ("point.csv", "comma.csv")
    )
    assert len(point) > 100 and point.equals(comma)
    read = comma.attrs["pyreg"]["checks"]["covariates"]
    assert read == {"frip": "a measurement", "plate": "3 labels"}
    assert "The covariate frip is read as a measurement" in caplog.text


@pytest.mark.parametrize("missing", ["n/a", "NULL", ".", "None"])
def test_a_missing_measurement_is_missing(missing, record):
    expected = np.where(np.arange(900) == 5, np.nan, FRIP)
    np.testing.assert_array_equal(as_covariate(column(FRIP, missing), "frip", record), expected)


@pytest.mark.parametrize("junk", ["inf", "-Inf", "#DIV/0!", "<0.1", "61%"])
@pytest.mark.parametrize("values", [FRIP, RNG.integers(1000, 9000, 900)])
def test_junk_among_measurements_is_named(values, junk, record):
    with pytest.raises(InputError, match=f"covariate frip: '{junk}' of the cell cell5 is not a"):
        as_covariate(column(values, junk), "frip", record)


@pytest.mark.parametrize(
    ("values", "reading"),
    [
        (RNG.integers(1000, 1400, 900), "a measurement"),
        (np.arange(90_000) % 600, "a measurement"),
        (FRIP.round(2), "a measurement"),
        (np.arange(9000) % 96, "96 labels"),
        (np.arange(100) % 16, "16 labels"),
        (["1", "2", "3,0", "3,1"] * 200, "4 labels"),
        (["1", "2", "None", "pool"] * 200, "4 labels"),
        ([f"{day}.01.2020" for day in range(1, 31)] * 30, "30 labels"),
    ],
)
def test_numbers_that_many_cells_share_are_labels(values, reading, record):
    as_covariate(column(values), "x", record)
    assert record.checks["covariates"] == {"x": reading}


def test_whole_numbers_that_could_be_either_are_refused_with_remedies_that_work(record):
    age = 20 + np.arange(900) % 60
    with pytest.raises(InputError, match="age has 60 different whole numbers in 900 cells"):
        as_covariate(column(age), "age", record)
    as_covariate(column(age + 0.5), "half", record)
    as_covariate("a" + column(age), "letter", record)
    assert record.checks["covariates"] == {"half": "a measurement", "letter": "60 labels"}


def test_an_embedding_may_have_decimal_commas_but_no_junk(cells, tmp_path):
    points = np.random.default_rng(0).normal(size=(900, 2)).round(3)
    table = pd.DataFrame(points, cells.obs_names.rename("cell"), ["x", "y"])
    table.to_csv(path := tmp_path / "map.csv", sep=";", decimal=",")
    settings = {"preset": "jrim", "l1": 0.02}
    links = coaccess(cells, embedding=table, **settings)
    assert len(links) > 50 and links.equals(coaccess(cells, embedding=path, **settings))
    table = table.astype(object)
    table.loc["cell7", "y"] = "#NUM!"
    with pytest.raises(InputError, match="column y: '#NUM!' of the cell cell7 is not a number"):
        coaccess(cells, embedding=table, **settings)


def test_whole_numbers_may_be_given_as_floats(cells):
    whole = {"window": 100_000, "step": 50_000, "states": 2, "seed": 1, "threads": 1}
    ints, floats = (
        coaccess(cells, **{k: kind(v) for k, v in whole.items()}) for kind in (int, float)
    )
    assert ints.equals(floats) and str(ints.attrs) == str(floats.attrs)
    for bad in (1000.5, float("inf"), "5e5"):
        with pytest.raises(InputError, match="`window` must be a whole number"):
            coaccess(cells, window=bad)


def test_the_cicero_preset_sums_values_and_so_needs_counts(cells):
    cells.X = cells.X.astype(float).log1p()
    with pytest.raises(InputError, match="counts"):
        coaccess(cells, preset="cicero")
