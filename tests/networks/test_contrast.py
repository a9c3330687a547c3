"""Contrasts on made-up cells and samples. `pytest -s` prints the figures of docs/validation.md."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.sparse import csr_array, vstack

import pyreg
from pyreg import InputError

PEAKS, WIDTH, STEP, MOTIFS = 2000, 200, 2000, 40
# TF0 has two relatives with the same motif.
TFS = [f"TF{i}" for i in range(MOTIFS)] + ["SILENT", "WEAK"]
GENES = [f"G{i}" for i in range(100)]


class World:
    def __init__(self, folder):
        rng = np.random.default_rng(0)
        self.folder, self.gc = folder, rng.uniform(0.3, 0.7, PEAKS)
        self.has_site = rng.random((PEAKS, MOTIFS)) < 0.06
        words = ["".join(rng.choice(list("ACGT"), 10)) for _ in range(MOTIFS)]
        genome = []
        for gc, sites in zip(self.gc, self.has_site, strict=True):
            bases = rng.choice(list("ACGT"), WIDTH, p=np.array([1 - gc, gc, gc, 1 - gc]) / 2)
            for slot, tf in enumerate(np.flatnonzero(sites)):
                bases[30 + 12 * slot : 40 + 12 * slot] = list(words[tf])
            genome.append("".join(bases).ljust(STEP, "N"))
        (folder / "genome.fa").write_text(">chr1\n" + "".join(genome) + "\n")
        with open(folder / "motifs.jaspar", "w") as out:
            for i, (tf, word) in enumerate(zip(TFS, words + words[:1] * 2, strict=True)):
                print(f">MA{i:04}.1 {tf}", file=out)
                for base in "ACGT":
                    print(base, "[", *(97 if b == base else 1 for b in word), "]", file=out)
        start = np.arange(PEAKS) * STEP
        self.peaks = pd.DataFrame({"chrom": "chr1", "start": start, "end": start + WIDTH})
        self.level = rng.lognormal(-2.3, 0.8, PEAKS)
        # The first 20 genes start in a peak with TF0's site.
        bound, free = (np.flatnonzero(self.has_site[:, 0] == has) for has in (True, False))
        promoters = self.peaks.iloc[np.r_[bound[::4][:20], free[::20][:80]]]
        genes = promoters.assign(name=GENES, score=0, strand="+")
        genes.to_csv(folder / "genes.bed", sep="\t", header=False, index=False)

    def contrast(self, *cells, **options):
        files = {"genome": self.folder / "genome.fa", "motifs": self.folder / "motifs.jaspar"}
        return pyreg.contrast(*cells, **files, **{"threads": 1} | options)

    def planted(self, tfs):
        """The log fold of each peak: the last of the TFs closes its peaks, the others open them."""
        return self.has_site[:, tfs] @ np.array([0.9] * (len(tfs) - 1) + [-0.9] * bool(tfs))

    def rates(self, rng, donors, tfs=(), paired=False, depth=1, gc=0):
        """The group, donor and rates of each sample. Donors differ in peaks, TFs and GC bias."""

        def donor():
            of_tfs = rng.normal(0, 0.4, MOTIFS) * (np.arange(MOTIFS) % 4 == 0)
            of_gc = rng.normal(0, 1) * (self.gc - 0.5)
            return rng.normal(0, 0.2, PEAKS) + self.has_site @ of_tfs + of_gc

        for i in range(donors):
            first = donor()
            yield (
                "treated",
                f"d{i}",
                depth * self.level * np.exp(first + self.planted(list(tfs)) + gc * (self.gc - 0.5)),
            )
            second = first + rng.normal(0, 0.1, PEAKS) if paired else donor()
            yield "control", f"d{i}" if paired else f"e{i}", self.level * np.exp(second)

    def cells(self, seeds, donors=4, cells=12, **design):
        """Each seed's study is a value of `seed`. A cell is as deep as ten, to keep this quick."""
        counts, labels = [], []
        for seed in seeds:
            rng = np.random.default_rng(seed)
            for group, donor, rate in self.rates(rng, donors, **design):
                counts.append(csr_array(rng.poisson(10 * rng.lognormal(0, 0.4, (cells, 1)) * rate)))
                labels += [(group, donor, f"s{seed}")] * cells
        obs = pd.DataFrame(
            labels, [f"c{i}" for i in range(len(labels))], ["group", "donor", "seed"]
        )
        var = pd.DataFrame(index=[f"chr1:{s}-{s + WIDTH}" for s in self.peaks["start"]])
        return AnnData(vstack(counts, format="csr"), obs=obs, var=var)

    def sheet(self, folder, seed, donors, **design):
        """Peak calls: each sample has its own bounds and units, and lacks its weakest peaks."""
        rng, rows = np.random.default_rng(seed), []
        for group, donor, rate in self.rates(rng, donors, **design):
            reads, name = rng.poisson(300 * rate), f"{group}_{donor}"
            calls = self.peaks.assign(signal=reads * rng.uniform(0.1, 3))
            calls["start"] += rng.integers(0, 20, PEAKS)
            calls[reads >= 8].to_csv(folder / f"{name}.tsv", sep="\t", index=False)
            rows.append((name, group, donor, str(folder / f"{name}.tsv")))
        return pd.DataFrame(rows, columns=["sample", "group", "donor", "peaks"])

    def false_shares(self, result, tfs):
        """The mean over seeds of the false share and of the number found, for TFs and elements."""
        true_tfs = [TFS[i] for i in tfs] + TFS[-2:] * (0 in tfs)
        changed = self.planted(list(tfs))[result.elements["start"] // STEP]
        for table, is_true in [
            (result.tfs, result.tfs["TF"].isin(true_tfs)),
            (result.elements, changed * result.elements["effect"] > 0),
        ]:
            passing = table["q"] <= 0.1
            false, found = (
                (passing & each).groupby(table["within"]).sum() for each in (~is_true, is_true)
            )
            yield (false / (false + found).clip(lower=1)).mean(), found.mean(), false.mean()


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    return World(tmp_path_factory.mktemp("contrast"))


BY_SEED = {"groupby": "group", "donor": "donor", "within": "seed", "reference": "control"}


@pytest.mark.parametrize("design", [{}, {"paired": True}, {"depth": 0.25, "gc": 3}], ids=str)
@pytest.mark.slow
def test_the_false_share_over_ten_seeds(world, design):
    planted = (1, 2, 3, 5)
    result = world.contrast(world.cells(range(10), tfs=planted, **design), **BY_SEED)
    tfs, elements = world.false_shares(result, planted)
    print(design, "false share, true and false calls:", np.round([tfs, elements], 3).tolist())
    assert tfs[0] <= 0.1 and tfs[1] >= 3.5
    assert elements[0] <= 0.1 and elements[1] >= 30
    assert (result.groups["paired"] == ("paired" in design)).all()
    assert (result.tfs.groupby("within")["TF"].last() == "TF5").all()


@pytest.mark.parametrize(
    "design", [{}, {"donors": 2}, {"paired": True}, {"depth": 0.1}, {"gc": 4}], ids=str
)
def test_donors_depth_and_gc_alone_pass_next_to_nothing(world, design):
    result = world.contrast(world.cells(range(10), cells=10, **design), **BY_SEED)
    tfs, elements = world.false_shares(result, ())
    print(design, "TFs and elements a run:", tfs[2], elements[2])
    assert tfs[2] <= 0.5 and elements[2] <= 1


def test_without_donors_the_test_is_said_to_be_about_the_cells(world, caplog):
    result = world.contrast(world.cells([0]), groupby="group")
    assert "about these cells" in caplog.text
    assert "about these cells" in result.tfs.attrs["pyreg"]["checks"]["test"]
    assert list(result.groups["group"]) == ["control", "treated"]


def test_the_order_of_cells_and_the_threads_change_nothing(world):
    cells = world.cells([1], tfs=(1, 2))
    cells.obs["group"] = pd.Categorical(cells.obs["group"], ["control", "treated"])
    first = world.contrast(cells, groupby="group")
    second = world.contrast(cells[::-1].copy(), groupby="group", threads=2)
    assert list(first.groups["group"]) == ["control", "treated"]
    pd.testing.assert_frame_equal(first.tfs, second.tfs)
    pd.testing.assert_frame_equal(first.elements, second.elements)


@pytest.mark.parametrize("donors", [1, 3])
@pytest.mark.slow
def test_peak_calls_over_ten_seeds(world, tmp_path, donors):
    def run(seed, **design):
        sheet = world.sheet(tmp_path, seed, donors, paired=donors == 1, **design)
        result = world.contrast(samples=sheet, reference="control")
        return result.tfs.assign(within=seed), result.elements.assign(within=seed)

    for planted, design in [((1, 2, 3, 5), {}), ((), {"depth": 0.3, "gc": 3})]:
        tables = zip(*(run(seed, tfs=planted, **design) for seed in range(10)), strict=True)
        tfs, elements = (pd.concat(each, ignore_index=True) for each in tables)
        tfs, elements = world.false_shares(SimpleNamespace(tfs=tfs, elements=elements), planted)
        print(donors, planted, design, np.round([tfs, elements], 3).tolist())
        if planted:
            assert tfs[0] <= 0.1 and tfs[1] >= 3.5 and elements[0] <= 0.1
        else:
            assert tfs[2] <= 0.5 and elements[2] <= 1


def rna_of(cells):
    """TF0's targets rise, and so does TF1's RNA, while TF0's own stays as it is."""
    rng, names = np.random.default_rng(0), TFS + GENES
    rate = pd.DataFrame(5.0, cells.obs_names, names).assign(SILENT=0, WEAK=0.3)
    rate.loc[cells.obs["group"] == "treated", ["TF1", *GENES[:20]]] *= 4
    return AnnData(csr_array(rng.poisson(rate)), obs=cells.obs[[]], var=pd.DataFrame(index=names))


def test_expression_picks_within_a_family_and_gives_the_edges(world):
    cells = world.cells([0], tfs=(0, 0, 1, 2), paired=True)
    options = {"groupby": "group", "donor": "donor", "genes": world.folder / "genes.bed"}
    result = world.contrast(cells, rna=rna_of(cells), **options)
    tfs = result.tfs.query("group == 'treated'").set_index("TF")
    assert tfs.loc["TF0", "rank"] == 1
    assert tfs.loc["TF0", "rank"] < tfs.loc["WEAK", "rank"] < tfs.loc["SILENT", "rank"]
    assert tfs.loc["SILENT", "q"] == 1
    assert result.tfs.query("group == 'control'")["TF"].iloc[-1] == "TF0"
    edges = result.edges.query("group == 'treated' and TF == 'TF0' and q <= 0.1")
    assert set(edges["TG"]) == set(GENES[:20]) and (edges["effect"] > 0).all()
    assert "SILENT" not in set(result.edges["TF"])
    assert world.contrast(cells, **options).edges is None


def test_bulk_expression_beside_cells(world):
    bulk = pd.DataFrame({"gene": TFS, "drug": 50, "control": 50})
    bulk.loc[bulk["gene"].isin(["TF0", "SILENT"]), ["drug", "control"]] = 0
    cells = world.cells([0], tfs=(0, 1), paired=True)
    result = world.contrast(cells, groupby="group", expression=bulk, columns={"treated": ["drug"]})
    assert list(result.tfs.query("rank == 1")["TF"]) == ["TF1", "WEAK"]


def test_reads_measure_the_peaks_that_a_sample_did_not_call(world, tmp_path):
    rng, rows = np.random.default_rng(0), []
    for i, (group, _, rate) in enumerate(world.rates(rng, 1, tfs=(1, 2), paired=True)):
        reads = world.peaks.loc[world.peaks.index.repeat(rng.poisson(100 * rate))]
        files = tmp_path / f"{group}.bed", tmp_path / f"{group}.fragments.tsv"
        for table, path in zip(
            [world.peaks[i::2], reads.assign(cell="A", n=1)], files, strict=True
        ):
            table.to_csv(path, sep="\t", header=False, index=False)
        rows.append([group, *map(str, files)])
    result = world.contrast(samples=pd.DataFrame(rows, columns=["sample", "peaks", "reads"]))
    assert list(result.tfs.query("rank == 1 and q <= 0.1")["TF"]) == ["TF1", "TF2"]


def test_no_edges_without_a_difference(world):
    cells = world.cells([0])
    options = {"groupby": "group", "donor": "donor", "genes": world.folder / "genes.bed"}
    edges = world.contrast(cells, rna=rna_of(cells), **options).edges
    assert edges.empty and list(edges)[:5] == ["group", "TF", "TG", "effect", "q"]


def test_a_sheet_without_groups_from_the_command_line(world, tmp_path, cli):
    sheet = world.sheet(tmp_path, 0, 1, tfs=(1, 2), paired=True)
    sheet[["sample", "peaks"]].to_csv(tmp_path / "sheet.csv", index=False)
    files = "--genome", world.folder / "genome.fa", "--motifs", world.folder / "motifs.jaspar"
    shown = cli("contrast", "--samples", tmp_path / "sheet.csv", *files, "-o", tmp_path / "out")
    tfs, elements = (pd.read_table(tmp_path / f"out/{name}.tsv") for name in ("tfs", "elements"))
    assert list(tfs)[:5] == ["group", "TF", "effect", "q", "rank"]
    assert list(elements)[:6] == ["group", "chrom", "start", "end", "effect", "q"]
    leading = tfs.query("rank == 1")
    assert list(leading["group"]) == list(sheet["sample"]) and list(leading["TF"]) == ["TF1", "TF2"]
    said = json.loads((tmp_path / "out/record.json").read_text())["checks"]["test"]
    assert "Without replicates" in said and said in shown.output


def test_a_type_that_lacks_a_side_is_counted(world):
    cells = world.cells([0, 1])
    cells = cells[(cells.obs["seed"] == "s0") | (cells.obs["group"] == "treated")].copy()
    result = world.contrast(cells, **BY_SEED)
    assert list(result.groups["within"]) == ["s0"]
    assert ["treated in s1"] in [each["examples"] for each in result.tfs.attrs["pyreg"]["left_out"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "groupby"),
        ({"groupby": "seed"}, "needs two groups"),
        ({"groupby": "group", "reference": "ctrl"}, "none of the groups: control, treated"),
        ({"groupby": "group", "within": "donor"}, "no value of `within`"),
        ({"groupby": "group", "donor": "donor", "min_cells": 13}, "lower `min_cells`"),
    ],
)
def test_refusals(world, options, message):
    with pytest.raises(InputError, match=message):
        world.contrast(world.cells([0]), **options)
