"""network and priors take up an interrupted run, and network need not hold its samples."""

import shutil

import pandas as pd
import pytest

import pyreg
from pyreg.io.store.checkpoints import Checkpoints
from pyreg.networks.infer import inference


@pytest.fixture
def sheet(study, tmp_path):
    """Each sample has reads: a fragment on each of its peaks."""
    rows = pd.read_csv(study.samples, sep="\t")
    for column in ("peaks", "expression"):
        rows[column] = [str(study.samples.parent / name) for name in rows[column]]
    rows["reads"] = [str(tmp_path / f"{name}.bed") for name in rows["sample"]]
    for peaks, reads in zip(rows["peaks"], rows["reads"], strict=True):
        calls = pd.read_csv(peaks, sep="\t", header=None).iloc[:, :3]
        calls.to_csv(reads, sep="\t", header=False, index=False)
    return rows


@pytest.fixture
def saved(monkeypatch):
    """The pieces' names as they are saved. The run is interrupted at those in `saved.stops`."""

    class Names(list):
        stops = ()

    names, save = Names(), Checkpoints.__setitem__

    def saving(pieces, name, piece):
        if name in names.stops:
            names.clear()
            names.stops = ()
            raise KeyboardInterrupt
        names.append(name)
        save(pieces, name, piece)

    monkeypatch.setattr(Checkpoints, "__setitem__", saving)
    return names


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize("changed", [None, "reads", "expression"])
def test_network_resumes_unless_an_input_changed(sheet, annotation, tmp_path, saved, changed):
    sheet = sheet[:2].assign(expression=shutil.copy(sheet["expression"][0], tmp_path))
    saved.stops = [1]
    with pytest.raises(KeyboardInterrupt):
        pyreg.network(sheet, **annotation, output=tmp_path / "resumed")
    if changed:
        with open(sheet[changed][0], "r+") as file:
            file.truncate(len("".join(file.readlines()[:-1])))
    result = pyreg.network(sheet, **annotation, output=tmp_path / "resumed", collect=False)
    assert saved == (["openness-0", "openness-1", 0, 1] if changed else [1])
    assert result.elements is None and not result.networks and len(result.regulons)
    pyreg.network(sheet, **annotation, output=tmp_path / "whole")
    assert contents(tmp_path / "resumed") == contents(tmp_path / "whole")
    assert not list(tmp_path.glob(".*"))


def test_jobs_that_share_a_folder_leave_each_other_alone(sheet, annotation, tmp_path, saved):
    sheet, folder = sheet.drop(columns="reads"), tmp_path / "out" / "shared"
    folder.mkdir(parents=True)
    saved.stops = [1]
    with pytest.raises(KeyboardInterrupt):
        pyreg.network(sheet[2:4], **annotation, output=folder, collect=False)
    assert list(folder.parent.iterdir()) == [folder]
    for rows in (sheet[:2], sheet[2:4]):
        pyreg.network(rows, **annotation, output=folder, collect=False)
    assert saved == [0, 1, 1]
    pyreg.network(sheet[:4], **annotation, output=tmp_path / "whole")
    joined, whole = (contents(each) for each in (folder, tmp_path / "whole"))
    assert joined.keys() == whole.keys()
    assert joined["element_weights.tsv.gz"] == whole["element_weights.tsv.gz"]


def test_priors_keep_the_openness_of_finished_samples(sheet, study, tmp_path, saved):
    saved.stops = [f"openness-{len(sheet) - 1}"]
    with pytest.raises(KeyboardInterrupt):
        pyreg.priors(sheet, study.genes, output=tmp_path / "resumed")
    pyreg.priors(sheet, study.genes, output=tmp_path / "resumed")
    assert saved == [f"openness-{len(sheet) - 1}"]
    pyreg.priors(sheet, study.genes, output=tmp_path / "whole")
    assert contents(tmp_path / "resumed") == contents(tmp_path / "whole")


def test_samples_with_the_same_peaks_share_a_scan(sheet, annotation, monkeypatch):
    sheet, scans, scan = sheet[:3].drop(columns="reads"), [], inference.site_evidence
    sheet.loc[1, "peaks"] = sheet["peaks"][0]
    monkeypatch.setattr(inference, "site_evidence", lambda *given: scans.append(1) or scan(*given))
    together = pyreg.network(sheet, **annotation).networks
    assert len(scans) == 2
    alone = pyreg.network(sheet[1:2], **annotation).networks
    assert all(together[name].equals(edges) for name, edges in alone.items())
