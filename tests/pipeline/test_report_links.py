import numpy as np
import pandas as pd
import pytest

from pyreg.core.record import Record
from pyreg.io.store.result import save
from pyreg.pipeline.report_tables import MAX_ROWS, findings
from pyreg.pipeline.stored_results import open_results


def made_links(gaps):
    random, start = np.random.default_rng(0), np.arange(len(gaps)) * 10_000
    return pd.DataFrame(
        {
            "peak1": [f"chr1:{s}-{s + 500}" for s in start],
            "peak2": [f"chr1:{s}-{s + 500}" for s in start + 500 + gaps],
            "group": random.choice(["B", "T"], len(gaps)),
            "score": random.uniform(0.1, 1, len(gaps)),
            "q": random.choice([0.01, 0.05, 1, np.nan], len(gaps), p=[0.1, 0.1, 0.1, 0.7]),
            "q_any": random.choice([0.01, 1], len(gaps)),
        }
    )


def top_links(links, path, **checks):
    record = Record("coaccess")
    record.checks |= checks
    save(links, record, path)
    return [table.frame for table in findings(open_results([path])) if table.rows]


@pytest.mark.parametrize("name", ["links.tsv.gz", "links.parquet"])
@pytest.mark.parametrize("checks", [{}, {"unresolved_pairs": 1}], ids=["0.1.0", "current"])
def test_top_links_are_the_best_resolved_ones_of_all_batches(tmp_path, monkeypatch, name, checks):
    monkeypatch.setattr("pyreg.core.spill.BATCH_ROWS", 500)
    gaps = np.tile([500, 5000], 3000)
    links = made_links(gaps)
    (shown,) = top_links(links, tmp_path / name, **checks)
    # The q of 0.1.0 does not rule out one fragment in both peaks.
    tested = ((links["q"] < 1) | (links["q_any"] < 1)) & bool(checks)
    best = links[(gaps > 2000) | tested].sort_values(
        ["q", "q_any", "score"], ascending=[True, True, False]
    )[:MAX_ROWS]
    assert list(shown) == list(links)
    assert shown[["peak1", "peak2", "group"]].to_numpy().tolist() == (
        best[["peak1", "peak2", "group"]].to_numpy().tolist()
    )
    np.testing.assert_allclose(shown["score"], best["score"], rtol=1e-4)


@pytest.mark.parametrize("name", ["links.tsv", "links.parquet"])
@pytest.mark.parametrize("rows", [0, 3])
def test_without_a_resolved_link_there_is_no_table(tmp_path, name, rows):
    assert top_links(made_links(np.full(3, 500))[:rows], tmp_path / name) == []
