import numpy as np
import pandas as pd
import pytest

from pyreg.simulate.cells import Hub, count_calls, simulate_cells


def test_rates_depths_and_hubs_are_as_asked():
    plain = {"programs": 0, "depth_variation": 0, "group_depths": {"b": 2}}
    rates, hubs = np.full((2, 30), 0.4), [Hub([3, 1], ["a"])]
    simulated = simulate_cells({"a": 4000, "b": 4000}, 30, hubs, accessibility=rates, **plain)
    a, b = np.split(simulated.cells.X.toarray(), 2)
    assert (a.mean(), b.mean()) == pytest.approx((0.4, 0.8), rel=0.02)
    assert np.argwhere(np.triu(np.corrcoef(a.T), 1) > 0.1).tolist() == [[1, 3]]
    assert np.triu(np.corrcoef(b.T), 1).max() < 0.1
    assert simulated.truth.to_numpy().tolist() == [[*simulated.cells.var_names[[1, 3]], "a"]]


def test_threads_change_nothing(monkeypatch):
    monkeypatch.setattr("pyreg.simulate.cells.ENTRIES_PER_DRAW", 1000)
    one, two = (simulate_cells({"a": 50}, 200, threads=n).cells.X for n in (1, 2))
    assert one.nnz > 0 and (one != two).nnz == 0


def test_calls_are_judged_per_column():
    truth = pd.DataFrame({"peak1": list("AAC"), "peak2": list("BBD"), "group": list("xyx")})
    links = truth.assign(group=list("xyy"), q=0.05, q_any=0.1, q_diff=[0.01, 0.01, 0.5])
    assert count_calls(links, truth, 2).to_numpy().tolist() == [[3, 1, 3], [2, 0, 2], [1, 1, 1]]
