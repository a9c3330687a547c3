import shutil

import numpy as np
import pandas as pd
import pytest

import pyreg
from pyreg.annotation.traits.traits import TraitTables
from pyreg.core.record import Record
from pyreg.io.store.network_folder import Networks, NetworkTables
from pyreg.io.store.result import save

HOSTILE = '</td><script>document.title = "run"</script><img src=x onerror=alert(1)>'
GROUPS = [f"Type {n}" for n in (9, 1, *range(10, 22))]


def made_results():
    """Fourteen groups with six TFs each, and three traits."""
    samples = pd.DataFrame({"sample": GROUPS, "group": GROUPS})
    tfs = np.array([f"TF{n:03}" for n in range(84)])
    regulators = samples.merge(pd.DataFrame({"TF": tfs}), "cross")
    own = np.tile(np.arange(84) // 6, 14) == np.arange(14).repeat(84)
    regulators = regulators.assign(strength=1.0, specificity=own * 5.0, enrichment=1.0)
    regulons = pd.DataFrame(
        [
            ("Type 9", "TF000", "HBB", 0.5),
            ("Type 1", "TF000", "HBB", 0.9),
            ("Type 9", "TF001", "HBB", 0.002),
            ("Type 9", "TF000", HOSTILE, 0.3),
        ],
        columns=["sample", "TF", "TG", "probability"],
    ).assign(sign=1.0)
    place = {"chrom": "chr11", "start": 5000, "end": 5500, "gene": "HBB", "distance": 12_000}
    overlapping = {"sample": "Type 1", "probability": 0.3, "start": 5400, "end": 5900}
    elements = pd.DataFrame([place | {"sample": "Type 9", "probability": 0.8}, place | overlapping])
    record = Record("network")
    record.checks["samples"] = {group: {"edges": 1} for group in GROUPS}
    record.leave_out("cells", 70, "no label", [HOSTILE], of=100)
    tables = samples, regulators, elements, pd.DataFrame({"gene": tfs}), regulons
    networks = save(Networks(NetworkTables({}, record, 1), *tables), record, None)

    tests = pd.DataFrame({"trait": ["anaemia", "asthma", "height"]}).merge(samples, "cross")
    tests = tests.assign(z=np.linspace(5, -1, 42), q=np.geomspace(1e-9, 1, 42), peaks=1200)
    variant = {"trait": "anaemia", "group": "Type 9", "query": "rs1", "pos": 5100, "pip": 0.75}
    genes = pd.DataFrame([place | variant | {"probability": 0.8}])
    return [networks, save(TraitTables(tests, genes), Record("traits"), None)]


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    browser = shutil.which("chromium")
    if browser is None:
        pytest.skip("chromium is not installed")
    from playwright.sync_api import sync_playwright

    report = pyreg.report(made_results(), output=tmp_path_factory.mktemp("report") / "report.html")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser).new_page(offline=True)
        page.set_viewport_size({"width": 1366, "height": 768})
        requests, errors = [], []
        page.set_default_timeout(10_000)
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(report.as_uri())
        yield page
        assert (requests, errors, page.title()) == ([report.as_uri()], [], "pyreg report")


def found(page, name):
    """Each heading's rows, once the look-up shows `name`."""
    page.get_by_role("dialog").get_by_role("heading", name=name, exact=True).wait_for()
    return page.evaluate(
        """Object.fromEntries([...document.querySelectorAll("dialog h3")].map(h => [h.textContent,
        [...h.nextSibling.querySelector("tbody").rows]
        .map(row => [...row.cells].map(cell => cell.textContent))]))"""
    )


def test_the_findings_fit_the_first_screen(page):
    box = page.locator("#summary").bounding_box()
    assert box["y"] + box["height"] <= 768
    assert page.locator("#summary dt").all_text_contents() == GROUPS
    assert page.locator("#summary img").count() == 1
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert HOSTILE in page.locator("aside").text_content()


def test_looking_up_by_keyboard_and_by_link(page):
    page.get_by_label("Look up a gene").fill("hbb")
    page.keyboard.press("Enter")
    assert list(found(page, "HBB").values()) == [
        [["chr11:5000-5500", "12", "0.8", "Type 9, Type 1"]],
        [["TF000", "0.9", "1", "Type 1, Type 9"], ["TF001", "0.002", "1", "Type 9"]],
        [["rs1", "chr11:5100", "0.75", "12", "0.8", "anaemia", "Type 9"]],
    ]
    dialog = page.get_by_role("dialog")
    dialog.get_by_role("link", name="TF000").press("Enter")
    assert [row[0] for row in found(page, "TF000")["Its targets"]] == ["HBB", HOSTILE]
    dialog.get_by_role("link", name=HOSTILE).click()
    assert found(page, HOSTILE)["Its regulators"][0][0] == "TF000"
    for name in ("TF000", "HBB"):
        dialog.get_by_role("button", name="Back").click()
        found(page, name)
    dialog.get_by_role("link", name="rs1").click()
    assert "HBB" in found(page, "rs1")["Its likely genes"][0]
    page.keyboard.press("Escape")

    page.get_by_label("Look up a gene").fill("HB")
    page.keyboard.press("Enter")
    assert found(page, "HB") == {} and dialog.get_by_role("link").all_text_contents() == ["HBB"]
    page.keyboard.press("Escape")
    page.locator("#summary").get_by_role("link", name="TF006").click()
    assert [row[0] for row in found(page, "TF006")["In each group"]] == GROUPS
    page.keyboard.press("Escape")


def test_filtering_and_sorting(page):
    table = page.locator("details", has_text="Every trait and group")
    table.locator("summary").press("Enter")
    q = table.locator("tbody tr:visible td:nth-child(4)")
    for falls in (False, True):
        table.get_by_role("button", name="q").click()
        values = list(map(float, q.all_text_contents()))
        assert values == sorted(values, reverse=falls) and len(values) == 42
    table.locator("input").fill("ASTHMA type")
    assert (q.count(), table.locator("output").text_content()) == (14, "14 of 42 rows")


def test_a_narrow_screen_does_not_scroll_sideways(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.set_viewport_size({"width": 1366, "height": 768})
