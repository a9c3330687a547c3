import shutil

import numpy as np
import pandas as pd
import pytest

import pyreg
from pyreg.core.record import Record
from pyreg.io.store.result import save
from pyreg.simulate.networks import simulate_tiers

HOSTILE = '</td><script>document.title = "run"</script><img src=x onerror=alert(1)>'


def stored_links(path, groups, scores):
    start = np.arange(len(scores)) * 2000
    links = pd.DataFrame(
        {
            "peak1": [f"chr1:{s}-{s + 500}" for s in start],
            "peak2": [f"chr1:{s + 1000}-{s + 1500}" for s in start],
            "group": groups,
            "score": scores,
            "q": np.linspace(0.01, 0.5, len(scores)),
            "q_any": 0.1,
            "q_diff": np.nan,
        }
    )
    record = Record("coaccess")
    record.checks["unresolved_pairs"] = 0
    record.leave_out("cells", 7, "no label", [HOSTILE])
    save(links, record, path)
    return path


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    browser = shutil.which("chromium")
    if browser is None:
        pytest.skip("chromium is not installed")
    from playwright.sync_api import sync_playwright

    folder = tmp_path_factory.mktemp("report")
    links = stored_links(folder / "links.tsv", ["B", "T", HOSTILE, "T"], [0.5, -0.25, 2e-5, 0.07])
    simulate_tiers()[1].to_csv(folder / "network.csv", index=False)
    pyreg.architecture(folder / "network.csv", output=folder / "architecture")
    report = pyreg.report([links, folder / "architecture"], output=folder / "report.html")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser).new_page(offline=True)
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(report.as_uri())
        assert (requests, errors) == ([report.as_uri()], [])
        yield page


def column(table, number):
    return table.locator(f"tbody tr:visible td:nth-child({number})").all_text_contents()


def test_search_and_sorting(page):
    table = page.locator("section", has_text="Top links")
    table.get_by_role("button", name="score").click()
    assert column(table, 4) == ["-0.25", "2e-05", "0.07", "0.5"]
    table.get_by_role("button", name="score").click()
    assert column(table, 4) == ["0.5", "0.07", "2e-05", "-0.25"]
    table.locator("input").fill("CHR1:6000 t")
    assert column(table, 4) == ["0.07"]
    assert table.locator("output").text_content() == "1 of 4 rows"
    table.locator("input").fill("")
    assert len(column(table, 4)) == 4


def test_names_stay_text_and_figures_load(page):
    assert page.title() == "pyreg report"
    assert page.locator("td", has_text=HOSTILE).count() == 2
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3


def test_size_is_bounded_and_what_does_not_fit_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("pyreg.pipeline.report_figures.FIGURE_BUDGET_BYTES", -1)
    links = stored_links(tmp_path / "links.parquet", "<" * 500, np.full(30_000, 0.1))
    report = pyreg.report(links, output=tmp_path / "report.html")
    assert report.stat().st_size < 600_000
    assert "the page is full" in report.read_text()
    assert "more rows are in the stored results" in report.read_text()


def test_a_file_without_a_record_is_refused(tmp_path):
    (tmp_path / "links.tsv").write_text("peak1\tpeak2\n")
    with pytest.raises(pyreg.InputError, match="no pyreg record"):
        pyreg.report(tmp_path / "links.tsv", output=tmp_path / "report.html")
