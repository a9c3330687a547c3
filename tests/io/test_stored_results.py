"""Results as each released format version wrote them. Add files here; never rewrite them."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import pyreg
from pyreg.core.version import FORMAT_VERSION
from pyreg.io.links.read import read_links
from pyreg.io.store.network_folder import read_network

STORED = Path(__file__).parents[1] / "stored"
RESULTS = {
    "links.parquet": "coaccess",
    "links.tsv": "coaccess",
    "comparison": "compare",
    "priors": "priors",
    "networks": "network",
    "consensus.txt": "consensus",
    "architecture": "architecture",
    "annotation.csv": "annotate",
    "enrichment.tsv": "enrich",
}


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored(request):
    return STORED / f"v{request.param}"


def test_links_and_networks_open_whole(stored, record):
    written = pd.read_csv(stored / "links.tsv", sep="\t")
    for name in ("links.tsv", "links.parquet"):
        links = read_links(stored / name, record).to_frame()[written.columns]
        pd.testing.assert_frame_equal(links.astype(written.dtypes), written)
    for path in [stored / "consensus.txt", *stored.glob("networks/*_network.txt")]:
        written = pd.read_csv(path, sep="\t", dtype={"RESupport": str})
        pd.testing.assert_frame_equal(read_network(path).to_frame()[written.columns], written)
    assert record.left_out == []


def test_every_result_has_its_record_and_makes_a_report(stored, tmp_path):
    assert {name: pyreg.read_record(stored / name)["command"] for name in RESULTS} == RESULTS
    page = pyreg.report([stored / name for name in RESULTS], output=tmp_path / "r.html").read_text()
    assert all(text in page for text in (">TF06<", "The strongest links", ">sim836<", "TF tiers"))
    assert "Not drawn" not in page


def test_a_newer_version_is_refused(stored, tmp_path, cli):
    folder = shutil.copytree(stored / "networks", tmp_path / "networks")
    newer = pyreg.read_record(folder) | {"format_version": FORMAT_VERSION + 1}
    (folder / "record.json").write_text(json.dumps(newer))
    result = cli("consensus", *folder.glob("*_network.txt"), "-o", tmp_path / "c.txt", exit_code=1)
    assert "Upgrade pyreg" in result.output
