"""link-genes, tf-activity and contrast give one result: held, streamed, resumed or on a cluster."""

import anndata
import numpy as np
import pytest

import pyreg
from pyreg.io.store.checkpoints import Checkpoints
from pyreg.simulate.multiome import simulate_multiome

OUTPUTS = {"link_genes": "pairs.parquet", "tf_activity": "z.h5ad", "contrast": "contrast"}


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("scale"), np.random.default_rng(0)
    made = simulate_multiome(700, 300, 100, 20, groups=3, contigs=1, accessibility=0.2)
    made.rna.X, made.rna.uns["log1p"] = made.rna.X.log1p(), {"base": None}
    made.atac.write_h5ad(folder / "atac.h5ad")
    made.rna[::-1].copy().write_h5ad(folder / "rna.h5ad")
    made.genes.to_csv(folder / "genes.bed", sep="\t", header=False, index=False)
    length = int(made.atac.var_names[-1].rsplit("-")[-1])
    bases = np.frombuffer(b"ACGT", np.uint8)[rng.integers(4, size=length)]
    (folder / "genome.fa").write_bytes(b">chr1\n" + bases.tobytes() + b"\n")
    with open(folder / "motifs.jaspar", "w") as out:
        for number, word in enumerate(rng.integers(4, size=(6, 6))):
            print(f">MA{number}.1 G{number}", file=out)
            for k, base in enumerate("ACGT"):
                print(base, "[", *np.where(word == k, 97, 1), "]", file=out)
    motifs = {"genome": folder / "genome.fa", "motifs": folder / "motifs.jaspar"}
    genes = {"rna": folder / "rna.h5ad", "genes": folder / "genes.bed", "groupby": "group"}
    options = {"link_genes": genes, "tf_activity": motifs, "contrast": motifs | genes}
    return {name: own | {"cells": folder / "atac.h5ad"} for name, own in options.items()}


def run(name, given, output, **more):
    """What the command wrote."""
    getattr(pyreg, name)(**given[name] | more, output=output)
    if name == "tf_activity":
        z = anndata.read_h5ad(output)
        return z.X.tobytes(), z.obs.to_csv(), z.var.to_csv(), z.uns
    return {path.name: path.read_bytes() for path in (output, *output.glob("*")) if path.is_file()}


@pytest.fixture(scope="module", params=OUTPUTS)
def plain(request, given, tmp_path_factory):
    name = request.param
    return name, run(name, given, tmp_path_factory.mktemp(name) / OUTPUTS[name], threads=1)


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=2, **local) as servers,
        distributed.Client(servers, set_as_default=False) as connected,
    ):
        yield connected


def test_streamed_to_a_cluster(plain, given, client, tmp_path, monkeypatch):
    name, expected = plain
    monkeypatch.setattr("pyreg.io.cells.matrix.MOST_VALUES_HELD", 1_000)
    monkeypatch.setattr("pyreg.networks.contrast.units._SUMS_AT_ONCE", 3_000)
    sent, submit = [], client.submit
    monkeypatch.setattr(client, "submit", lambda *a, **k: sent.append(1) or submit(*a, **k))
    more = {} if name == "contrast" else {"collect": False}
    assert run(name, given, tmp_path / OUTPUTS[name], scheduler=client, **more) == expected
    assert len(sent) == 3


@pytest.mark.parametrize("is_same", [True, False])
def test_only_the_same_counts_resume(plain, given, tmp_path, monkeypatch, is_same):
    (name, expected), saved, save = plain, [], Checkpoints.__setitem__
    output = tmp_path / "out" / OUTPUTS[name]
    output.parent.mkdir()

    def failing(pieces, number, piece):
        saved.append(number)
        if saved == [0, 1]:
            raise KeyboardInterrupt
        save(pieces, number, piece)

    monkeypatch.setattr(Checkpoints, "__setitem__", failing)
    monkeypatch.setattr("pyreg.io.cells.matrix.MOST_VALUES_HELD", 1_000)
    first = anndata.read_h5ad(given[name]["cells"])
    first.X.data[0] += not is_same
    first.write_h5ad(tmp_path / "first.h5ad")
    with pytest.raises(KeyboardInterrupt):
        run(name, given, output, cells=tmp_path / "first.h5ad")
    assert not output.exists()
    assert run(name, given, output, threads=3) == expected
    assert saved[2:] == ([1, 2] if is_same else [0, 1, 2])
    assert not list(output.parent.glob(".*"))
