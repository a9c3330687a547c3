"""A file per sample gives what the merged file gives, in every command."""

import anndata
import pandas as pd
import pytest

import pyreg
from pyreg.io.cells.matrix import StoredMatrix
from pyreg.pipeline.report.loci import _tracks
from pyreg.pipeline.report.results import open_results


@pytest.fixture(scope="module")
def folder(small_study, tmp_path_factory):
    """Each donor's cells have the same barcodes."""
    folder = tmp_path_factory.mktemp("samples")
    for kind in ("atac", "rna"):
        adata, parts = anndata.read_h5ad(getattr(small_study, kind)), []
        for donor in ("donor1", "donor2"):
            own = adata[adata.obs["donor"] == donor].copy()
            own.obs = own.obs[["celltype"]].set_axis([f"cell{n}" for n in range(len(own))])
            own.write_h5ad(folder / f"{donor}_{kind}.h5ad")
            own.obs = own.obs.assign(sample=donor).set_axis(f"{donor}#" + own.obs_names)
            parts.append(own)
        anndata.concat(parts).write_h5ad(folder / f"{kind}.h5ad")
    return folder


def test_a_study(folder, small_study, no_figures, monkeypatch):
    keys = {key: getattr(small_study, key) for key in ("genome", "genes", "motifs")}
    common = "".join(f'{key} = "{path}"\n' for key, path in keys.items())
    common += 'groupby = "celltype"\ndonor = "sample"\n'
    studies = {
        "merged": 'cells = "atac.h5ad"\nrna = "rna.h5ad"\n',
        "apart": 'cells = ["donor1_atac.h5ad", "donor2=donor2_atac.h5ad"]\n'
        'rna = { donor1 = "donor1_rna.h5ad", donor2 = "donor2_rna.h5ad" }\n',
    }
    loads, load, stages = [], StoredMatrix.load, []
    monkeypatch.setattr(StoredMatrix, "load", lambda *a, **k: loads.append(a[3]) or load(*a, **k))
    for name, text in studies.items():
        (folder / "study.toml").write_text(f'output = "{name}"\n{common}{text}')
        stages.append(pyreg.run(folder / "study.toml")[["command", "status"]])
    pd.testing.assert_frame_equal(*stages)
    assert len(loads) == len(set(loads)) == 6
    tables = [*(folder / "merged").rglob("*.tsv*"), *(folder / "merged").rglob("*.txt")]
    tables = [file.relative_to(folder / "merged") for file in tables if file.suffix != ".json"]
    assert len(tables) > 20
    assert list(_tracks(open_results([folder / "apart"]))["cells"]) == ["donor1", "donor2"]
    for file in tables:
        pd.testing.assert_frame_equal(*(pd.read_table(folder / name / file) for name in studies))


def test_the_commands_outside_a_study(folder, small_study, cli):
    files = [folder / f"donor{number}_atac.h5ad" for number in (1, 2)]
    links = pd.DataFrame(
        [[*anndata.read_h5ad(files[0]).var_names[[0, 3]], 0.5]], columns=["peak1", "peak2", "score"]
    )
    sums = [
        pyreg.gene_activity(each, links=links, genes=small_study.genes).X
        for each in (files, folder / "atac.h5ad")
    ]
    assert (sums[0] != sums[1]).nnz == 0
    found = [
        pyreg.elements(each, genes=small_study.genes, groupby="sample")
        for each in ([*map(anndata.read_h5ad, files)], anndata.read_h5ad(folder / "atac.h5ad"))
    ]
    assert list(found[0]["weight"]) == list(found[1]["weight"])
    ranked = [
        pyreg.traits(variants=small_study.variants, cells=each, groupby="celltype").cell_types
        for each in (files, folder / "atac.h5ad")
    ]
    pd.testing.assert_frame_equal(*ranked)
    pytest.importorskip("pybigtools")
    cli("export", *files, "--format", "bigwig", "--groupby", "sample", "-o", folder / "tracks")
    assert {file.stem for file in (folder / "tracks").glob("*.bw")} == {"donor1", "donor2"}
