"""The demo, and the manual's commands run on what it leaves."""

import re
import shlex
from pathlib import Path

import anndata
import pandas as pd
import pytest
from matplotlib import pyplot as plt

import pyreg

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def demo(tmp_path_factory, cli):
    folder = tmp_path_factory.mktemp("manual") / "demo"
    return folder, cli("demo", folder).stdout


def test_demo_finds_much_of_the_truth(demo):
    folder, printed = demo
    found = pd.read_csv(folder / "recovery.tsv", sep="\t")
    assert all(what in printed for what in found.what)
    assert (found.recall > 0.7).all() and (found.precision > 0.7).all()
    assert found.precision[0] > 0.9  # links at q <= 0.1
    assert (folder / "locus.png").read_bytes().startswith(b"\x89PNG")


def test_demo_has_links_that_are_specific_to_their_planted_group(demo):
    links = pd.read_csv(demo[0] / "results/comparison/links.tsv", sep="\t")
    specific = links[links["class"] == "specific"].rename(columns={"groups": "group"})
    planted = pd.read_csv(demo[0] / "data/truth/links.tsv", sep="\t")
    planted = planted.drop_duplicates(["peak1", "peak2"], keep=False)
    assert len(specific.merge(planted)) > max(20, 0.9 * len(specific))


def test_demo_study_is_up_to_date_for_run(demo):
    assert set(pyreg.run(demo[0] / "study.toml").status) == {"up to date"}


@pytest.mark.parametrize("page", ["docs/tutorial-single-cell.md", "docs/tutorial-bulk.md"])
@pytest.mark.slow
def test_tutorial_commands_run(demo, cli, monkeypatch, no_figures, page):
    monkeypatch.chdir(demo[0])
    text = (ROOT / page).read_text().replace("\\\n", "")
    for name, content in re.findall(r"```toml\n# (\S+)\n(.*?)```", text, re.S):
        Path(name).write_text(content)
    commands = [
        shlex.split(line, comments=True)
        for block in re.findall(r"```sh\n(.*?)```", text, re.S)
        for line in block.splitlines()
    ]
    assert commands[:2] == [["pyreg", "demo", "demo"], ["cd", "demo"]]
    for program, *arguments in commands[2:]:
        assert program == "pyreg"
        cli(*arguments)
        assert "-o" not in arguments or Path(arguments[arguments.index("-o") + 1]).exists()
    for block in re.findall(r"```python\n(.*?)```", text, re.S):
        exec(block, {})


def test_python_tutorial_runs(demo, monkeypatch):
    monkeypatch.chdir(demo[0])
    names = {}
    text = (ROOT / "docs/tutorial-python.md").read_text()
    for block in re.findall(r"```python\n(.*?)```", text, re.S):
        if not re.search(r"^sc\.", block, re.M):  # scanpy is no test dependency
            exec(block, names)
    plt.close(names["figure"])
    read = anndata.read_h5ad("analysed.h5ad")
    assert set(read.uns["treatment"]["tfs"].query("rank == 1")["TF"]) == {"TF01"}
    assert read.varp["coaccess_typeA"].nnz > 100 and len(names["sites"])


def test_readme_python_runs(demo, monkeypatch, no_figures):
    monkeypatch.chdir(demo[0].parent)
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1], names)
    assert "TF01" in set(names["result"].tfs.query("rank == 1 and group == 'treated'").TF)


def test_demo_overwrites_nothing_of_the_users(demo, cli, tmp_path):
    (tmp_path / "study.toml").write_text("mine")
    assert "would overwrite" in cli("demo", tmp_path, exit_code=1).output
    assert [file.name for file in tmp_path.iterdir()] == ["study.toml"]

    study = demo[0] / "study.toml"
    template = study.read_text()
    study.write_text(template.replace("1e-5", "1e-8"))
    assert "was edited" in cli("demo", demo[0], exit_code=1).output
    study.write_text(template)
