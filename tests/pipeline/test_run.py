import shutil
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.io

import pyreg
from pyreg.io.cells.matrix import RowsOnDisk, StoredMatrix
from pyreg.simulate.study import simulate_study

REFERENCE = 'genome = "genome.fa"\ngenes = "genes.gtf"\nmotifs = "motifs.jaspar"\n'
CELLS = 'cells = "atac.h5ad"\ngroupby = "celltype"\n'
STUDY = REFERENCE + CELLS + 'donor = "donor"\nrna = "rna.h5ad"\nvariants = "variants.tsv"\n'
CONTRASTS = {"link-genes", "tf-activity", "contrast"}


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    simulate_study(folder, groups=2, donors=3, cells=240, genes=60, treated=True)
    return folder


@pytest.fixture
def folder(simulated, tmp_path, no_figures):
    return shutil.copytree(simulated, tmp_path / "study")


def run(folder, text, **options):
    (folder / "study.toml").write_text(text)
    return pyreg.run(folder / "study.toml", **options)


def done(stages):
    return set(stages.command[stages.status == "done"])


@pytest.mark.slow
def test_a_second_run_redoes_only_what_changed(folder, tmp_path):
    after_network = {"consensus", "architecture", "annotate", "enrich", "report"}
    first = {"coaccess", "compare", "traits", "network"} | CONTRASTS
    assert done(run(folder, STUDY)) == first | after_network
    assert "do the traits point to?" in (folder / "results/report.html").read_text()
    assert pyreg.read_record(folder / "results/links.tsv.gz")["parameters"]["covariates"] == [
        "donor"
    ]
    (folder / "atac.h5ad").touch()
    assert done(run(folder, STUDY + "# a comment\n", threads=1)) <= {"report"}
    assert done(run(folder, STUDY + "[consensus]\ntheta = 500\n")) == after_network
    run(folder, STUDY)

    rows = (folder / "variants.tsv").read_text().splitlines(keepends=True)
    (folder / "variants.tsv").write_text("".join(rows[:-1]))
    assert done(run(folder, STUDY)) == {"traits", "annotate", "enrich", "report"}

    (folder / "results/comparison/groups.tsv").write_text("damaged")
    (folder / "results/groups/typeA/consensus.txt").unlink()
    assert done(run(folder, STUDY)) == {"compare", "consensus", "report"}
    assert done(run(shutil.move(folder, tmp_path / "moved"), STUDY)) <= {"report"}


def test_bulk_study_learns_priors_and_follows_the_files_of_its_sheet(folder):
    text = REFERENCE + 'samples = "samples.tsv"\ntargets = "targets.txt"\n'
    (folder / "targets.txt").write_text("GENE001\nGENE002\n")
    stages = run(folder, text)
    assert done(stages) == set(stages.command) - {
        "coaccess",
        "compare",
        "link-genes",
        "tf-activity",
        "traits",
    }
    assert {"contrast", "priors", "network", "consensus", "architecture", "annotate"} < done(stages)
    peaks = folder / pd.read_csv(folder / "samples.tsv", sep="\t").peaks[0]
    pd.read_csv(peaks, sep="\t", header=None)[1:].to_csv(peaks, sep="\t", header=False, index=False)
    assert {"priors", "network"} <= done(run(folder, text))


def test_atac_alone_gives_links_and_says_what_it_lacks(folder):
    stages = run(folder, REFERENCE + CELLS).set_index("command")
    assert done(stages.reset_index()) == {
        "coaccess",
        "compare",
        "tf-activity",
        "contrast",
        "report",
    }
    assert "RNA" in stages.reason["link-genes"]
    assert stages.reason["network"] == "the study has no rna or expression"
    assert stages.reason["network"] in (folder / "results/report.html").read_text()


def test_a_study_without_links_goes_on_to_its_networks(folder):
    stages = run(folder, REFERENCE + CELLS + 'rna = "rna.h5ad"\n[coaccess]\nl1 = 50\nl2 = 50\n')
    assert done(stages) == {"coaccess", "network", "architecture", "report"} | CONTRASTS


def test_conditions_are_contrasted_within_each_group(folder):
    text = REFERENCE + CELLS + 'donor = "donor"\n'
    run(folder, text + 'condition = "condition"\n[contrast]\nreference = "control"\n')
    results = folder / "results"
    leading = pd.read_csv(results / "conditions/tfs.tsv", sep="\t").query("rank == 1")
    assert leading[["group", "within", "TF"]].to_numpy().tolist() == [
        ["treated", "typeA", "TF01"],
        ["treated", "typeB", "TF01"],
    ]
    assert set(pd.read_csv(results / "contrast/tfs.tsv", sep="\t").group) == {"typeA", "typeB"}
    covariates = pyreg.read_record(results / "links.tsv.gz")["parameters"]["covariates"]
    assert covariates == ["donor", "condition"]
    assert "TF01</a> (in 2 of 2 groups) are more open" in (results / "report.html").read_text()

    run(folder, CELLS)
    assert pyreg.read_record(results / "outdated/1/tf_activity.h5ad")["command"] == "tf-activity"


@pytest.mark.slow
def test_a_run_of_many_samples_says_little(folder, caplog):
    sheet = pd.read_csv(folder / "samples.tsv", sep="\t").drop(columns="group")
    for peaks in sheet.peaks:
        with (folder / peaks).open("a") as file:
            file.write("chrUn\t100\t600\t.\t0\t.\t5\t-1\t-1\t250\n")
    sheet = sheet.iloc[np.arange(14) % 6].rename(columns={"sample": "column"})
    sheet.assign(sample=[f"s{n}" for n in range(14)]).to_csv(folder / "many.csv", index=False)
    with caplog.at_level("INFO", "pyreg"):
        run(folder, REFERENCE + 'samples = "many.csv"\nvariants = "variants.tsv"\n')
    assert len(caplog.text.splitlines()) <= 50 and "architecture, 14 times" in caplog.text
    summary = caplog.text.partition("Which TFs mark each group?")[2]
    assert "  s13: TF" in summary and "Reasons for doubt: No replicates" in summary
    losses = pyreg.read_record(folder / "results/networks")["left_out"]
    assert [loss["count"] for loss in losses if loss["examples"] == ["chrUn"]] == [1]
    assert "chrUn" not in caplog.text


def test_a_skipped_stage_is_not_loaded_again(folder, monkeypatch):
    first = run(folder, REFERENCE + CELLS).set_index("command")
    monkeypatch.setattr("pyreg.pipeline.runner.load", None)
    again = run(folder, REFERENCE + CELLS).set_index("command")
    assert again.reason["link-genes"] == first.reason["link-genes"] != ""


def test_all_variants_share_one_table_of_traits(folder):
    variants = 'variants = { one = "variants.tsv", two = "variants.tsv" }\n'
    variants += 'variant_columns = { trait = "none" }\n'
    assert "traits" in done(run(folder, REFERENCE + 'samples = "samples.tsv"\n' + variants))
    table = pd.read_csv(folder / "results/traits/cell_types.tsv", sep="\t")
    assert sorted(table.trait + table.group) == ["onetypeA", "onetypeB", "twotypeA", "twotypeB"]
    assert len(pd.read_csv(folder / "results/traits/genes.tsv", sep="\t"))
    # The second trait of a group reuses the first's binding, and the next group makes its own.
    (a, again), (b, _) = (
        [file.read_text() for file in folder.glob(f"results/groups/{group}/queries/*/effects.tsv")]
        for group in ("typeA", "typeB")
    )
    assert a == again != b


def test_a_study_names_its_variants_columns(folder):
    table = pd.read_csv(folder / "variants.tsv", sep="\t")
    table = table.rename(columns={"chrom": "k", "pos": "at"})
    table.to_csv(folder / "renamed.tsv", sep="\t", index=False)
    keys = 'variants = "renamed.tsv"\nvariant_columns = { chrom = "k", pos = "at" }\n'
    stages = done(run(folder, REFERENCE + 'samples = "samples.tsv"\n' + keys))
    assert {"traits", "annotate", "enrich"} <= stages


def test_group_names_cannot_leave_the_output_folder(folder):
    sheet = pd.read_csv(folder / "samples.tsv", sep="\t")[:2]
    sheet.assign(group="../../NK/T").to_csv(folder / "two.tsv", sep="\t", index=False)
    before = set(folder.parent.rglob("*"))
    run(folder, REFERENCE + 'samples = "two.tsv"\nvariants = { "../up" = "variants.tsv" }\n')
    new = set(folder.parent.rglob("*")) - before - {folder / "study.toml"}
    assert all(path.is_relative_to(folder / "results") for path in new)
    assert len(list(folder.glob("results/groups/*/queries/*/edges.tsv"))) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (STUDY.replace("groupby", "group_by"), "unknown key 'group_by'; did you mean 'groupby'"),
        (STUDY + "[concensus]\n", "did you mean 'consensus'"),
        (STUDY + "[consensus]\nthetta = 1\n", "'consensus.thetta'; did you mean 'theta'"),
        (STUDY + '[network]\ngene_sets = "x"\n', "belongs at the top"),
        (STUDY + "min_u = 0.2\n", r"belongs under \[architecture\]"),
        (STUDY + '[annotate]\nmax_p = "low"\n', "annotate.max_p must be a number above 0"),
        (
            STUDY + "[consensus]\ncutoff = 2\n",
            "consensus.cutoff must be a number above 0 and below 1",
        ),
        (STUDY + "[consensus]\nweights = { nobody = 1 }\n", "no sample is shared"),
        (STUDY.replace("rna.h5ad", "x.h5ad") + "seed = -1\n", "(?s)x.h5ad.*seed must be"),
        (STUDY.replace('= "donor"', '= "patient"'), "no column 'patient'"),
        (STUDY + 'condition = "drug"\n', "no column 'drug'"),
        (STUDY + '[contrast]\nreference = "typeZ"\n', "'typeZ' is none of the groups"),
        (STUDY.replace("variants.tsv", "genes.gtf"), "genes.gtf"),
        (STUDY.replace("motifs.jaspar", "samples.tsv"), "samples.tsv"),
        (STUDY + 'targets = "truth/links.tsv"\n', "no gene is shared"),
        (STUDY + "seed = \n", "study.toml.*line 9"),
        (REFERENCE, "needs cells"),
    ],
)
def test_mistakes_are_named_before_any_work(folder, text, message):
    with pytest.raises(pyreg.InputError, match=message):
        run(folder, text)
    assert not (folder / "results").exists()


def test_the_run_never_overwrites_an_input(folder):
    (folder / "networks").mkdir()
    shutil.move(folder / "variants.tsv", folder / "networks")
    with pytest.raises(pyreg.InputError, match="would overwrite this input"):
        run(folder, STUDY.replace("variants.tsv", "networks/variants.tsv") + 'output = "."\n')


def test_every_value_that_a_command_takes_is_a_value_in_a_study(folder):
    text = CELLS + '[coaccess]\npreset = "default"\nwindow = 5e5\n[compare]\nmax_q = 0\n'
    assert done(run(folder, text)) == {"coaccess", "compare", "report"}


@pytest.mark.slow
def test_a_run_reads_the_cells_once(folder, monkeypatch):
    loaded, load = [], StoredMatrix.load

    def counting(matrix, cells, features, source, *rest, **keywords):
        loaded.append(Path(source).name)
        return load(matrix, cells, features, source, *rest, **keywords)

    monkeypatch.setattr(StoredMatrix, "load", counting)
    run(folder, STUDY)
    assert "annotate" in done(run(folder, STUDY + "[annotate]\nmax_p = 1e-6\n"))
    assert loaded == ["atac.h5ad", "rna.h5ad"]


@pytest.mark.slow
def test_a_study_streams_large_matrices_to_the_same_results(folder, monkeypatch):
    def tables(name):
        run(folder, f'output = "{name}"\n' + STUDY)
        files = (file for file in (folder / name).glob("**/*") if "tsv" in file.name)
        return {f.relative_to(folder / name): f.read_bytes() for f in files if f.suffix != ".json"}

    held, read, asked = tables("held"), RowsOnDisk.__getitem__, set()
    monkeypatch.setattr("pyreg.io.cells.matrix.MOST_VALUES_HELD", 1_000)
    monkeypatch.setattr(RowsOnDisk, "__getitem__", lambda m, rows: asked.add(m) or read(m, rows))
    assert tables("streamed") == held
    assert len(asked) == 2  # all stages share one of the ATAC and one of the RNA


@pytest.mark.slow
def test_networks_use_the_priors_of_this_run(folder):
    write_sheet(folder, lambda sheet: sheet)
    run(folder, BULK)
    write_sheet(folder, lambda sheet: sheet[:5])
    run(folder, BULK)
    run(folder, BULK + 'output = "fresh"\n')
    again, fresh = (folder / name / "networks/regulators.tsv" for name in ("results", "fresh"))
    assert again.read_text() == fresh.read_text()


BULK = REFERENCE + 'samples = "sheet.tsv"\n'


def write_sheet(folder, change):
    sheet = change(pd.read_csv(folder / "samples.tsv", sep="\t"))
    sheet.to_csv(folder / "sheet.tsv", sep="\t", index=False)
    return sheet


def test_samples_without_a_group_are_not_replicates(folder):
    sheet = write_sheet(folder, lambda sheet: sheet.drop(columns="group"))
    stages = run(folder, BULK)
    assert done(stages) == {"contrast", "priors", "network", "architecture", "report"}
    assert list(stages.group[stages.command == "architecture"]) == list(sheet["sample"])


@pytest.mark.slow
def test_results_that_left_the_study_are_put_aside(folder, caplog):
    write_sheet(folder, lambda sheet: sheet)
    run(folder, BULK + 'variants = "variants.tsv"\n')
    results = folder / "results"
    (results / "groups/typeB/notes.txt").write_text("mine")
    earlier = (results / "networks/typeB_donor1_network.txt").read_bytes()
    write_sheet(folder, lambda sheet: sheet[:1])
    run(folder, BULK)
    left = {f.relative_to(results / "groups").as_posix() for f in results.glob("groups/*/*")}
    assert left == {"typeA/architecture", "typeB/notes.txt"}
    assert [f.name for f in results.glob("networks/*_network.txt")] == ["typeA_donor1_network.txt"]
    assert not (results / "priors").exists()
    assert (results / "outdated/1/networks/typeB_donor1_network.txt").read_bytes() == earlier
    assert pyreg.read_record(results / "outdated/1/groups/typeA/consensus.txt")
    assert "groups/typeA/consensus.txt" in caplog.text
    assert done(run(folder, BULK)) == set()


@pytest.mark.parametrize(
    "name",
    [
        "report.html",
        "record.json",
        "links.tsv.gz",
        "comparison/genes.tsv",
        "networks/regulators.tsv",
        "groups/typeA/consensus.txt",
    ],
)
def test_the_run_never_replaces_a_users_file(folder, name):
    mine = folder / "results" / name
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    for _ in range(2):  # a refused attempt must not make the file the run's own
        with pytest.raises(pyreg.InputError, match="did not write"):
            run(folder, STUDY, force=True)
    assert mine.read_text() == "mine"


def test_another_command_cannot_take_the_studys_folder(folder):
    run(folder, CELLS)
    with pytest.raises(pyreg.InputError, match="holds a result of pyreg run"):
        pyreg.compare(folder / "results/links.tsv.gz", output=folder / "results")


def test_a_change_beside_an_mtx_file_is_seen(folder):
    cells = anndata.read_h5ad(folder / "atac.h5ad")
    scipy.io.mmwrite(folder / "matrix.mtx", cells.X.T.astype(int))
    (folder / "barcodes.tsv").write_text("\n".join(cells.obs_names))
    for shift in (0, 1_000_000):
        peaks = cells.var.assign(start=cells.var.start + shift, end=cells.var.end + shift)
        peaks.to_csv(folder / "peaks.bed", sep="\t", header=False, index=False)
        assert "coaccess" in done(run(folder, 'cells = "matrix.mtx"\n'))
    assert done(run(folder, 'cells = "matrix.mtx"\n')) == set()


@pytest.mark.slow
def test_a_study_can_state_the_scale_of_its_rna(folder):
    rna = anndata.read_h5ad(folder / "rna.h5ad")
    rna.X = rna.X.log1p() / np.log(2)
    rna.write_h5ad(folder / "logged.h5ad")
    text = REFERENCE + CELLS + 'rna = "logged.h5ad"\n'
    with pytest.raises(pyreg.InputError, match=r"expression.scale"):
        run(folder, text)
    run(folder, text + 'expression_scale = "log2"\n')
    run(folder, REFERENCE + CELLS + 'rna = "rna.h5ad"\noutput = "counts"\n')
    logged, counts = (
        pd.read_csv(folder / name / "networks/sample_expression.tsv.gz", sep="\t")
        for name in ("results", "counts")
    )
    pd.testing.assert_frame_equal(logged, counts, rtol=1e-3)
