"""Every function takes what the others return, and `attach` puts it into an AnnData."""

import io
import json
import pickle
from pathlib import Path

import anndata
import mudata
import numpy as np
import pandas as pd
import pytest

import pyreg
from pyreg import InputError
from pyreg.io.store.result import Result

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning:mudata")

# Each is returned as NAME, and stored as its file.
PRODUCERS = {
    "links.tsv": "coaccess(atac, **by)",
    "z.h5ad": "tf_activity(atac, **dna)",
    "activity.h5ad": "gene_activity(atac, links=links, max_q=1, **G)",
    "pairs.tsv": "link_genes(both, **G, **by)",
    "comparison": "compare(links, max_q=1, **G)",
    "modules.tsv": "ccans(links, max_q=1, cutoff=0.15)",
    "differing": "contrast(both, donor='donor', **dna, **G, **by)",
    "nets": "network(both, **dna, **G, **by)",
    "one": "network(sheet[:1], **dna, **G)",
    "two": "network(sheet[:2], **dna, **G)",
    "panel": "priors(sheet, **G)",
    "weights.tsv": "elements(atac, **G, **by, reach=50_000)",
    "agreed.txt": "consensus(two)",
    "tiers": "architecture(agreed, permutations=5)",
    "judged": "evaluate(agreed, known=one)",
    "tested": "traits(atac, variants=variants, **G, **by)",
    "hit.tsv": "explain(agreed, variants=variants, **dna)",
    "bound.tsv": "binding(modules, **dna)",
    "folds.tsv": "enrich(one, regions=modules, **sizes)",
    "sites.tsv": "scan(regions=pairs, gene=pairs.gene[pairs.q.idxmin()], **dna)",
}
CELLS = ["atac", "backed", "both", "both_backed", "atac[:, :]", "dense"]
PEAKS = [
    "atac",
    "backed",
    "both",
    "atac.var",
    "atac.var[[]]",
    "atac.var_names",
    "[*atac.var_names]",
]
NETWORK = ["one", "'one'", "read_network(one)", "one.networks['typeA_donor1']"]
ONE = "'one/typeA_donor1_network.txt'"
REPLICATES = ["two", "two.networks", "nets_of_two", "[one, two.networks['typeA_donor2']]"]
TWO = "sorted(Path('two').glob('*_network.txt'))"
EXPRESSION = ["nets", "'nets'", "nets.expression", "nets.expression.set_index('gene')"]
LINKS = ["links", "read_links(links)", "read_links(links).to_frame()", "links[links.score > 0]"]
# A consumer with a gap, the file to fill it with, and the objects that must give the same.
PAIRS = [
    ("tf_activity({}, **dna)", "study.atac", CELLS),
    (
        "tf_activity({}, **dna)",
        "study.atac, obs='half.tsv'",
        [
            *("atac[half]", "backed[half]", "both[half]", "atac, obs=rna[half]"),
            *("atac, obs=rna.obs.donor[half]", "atac, obs=rna.obs_names[half]"),
        ],
    ),
    ("link_genes({}, **G, reach=20_000)", "study.atac, rna=study.rna", ["both", "both_backed"]),
    ("elements({}, **G, reach=20_000)", "cells=study.atac", ["atac", "cells=backed"]),
    ("elements(atac, **G, **by, reach=9_000, expression={})", "'nets/' + LEVELS", EXPRESSION),
    ("elements(atac, **G, reach=9_000, priors={})", "'panel'", ["panel"]),
    ("traits(samples={}, variants=variants)", "study.samples", ["sheet"]),
    ("traits(atac, variants={{'a': {}}}, **by)", "'variants.tsv'", ["variants"]),
    ("ccans({}, max_q=1, cutoff=0.15)", "'links.tsv'", LINKS),
    ("compare(links, **G, peaks={}).features", "study.atac", PEAKS),
    ("compare(links, **G, gene_signal={}).gene_signal", "'nets/' + LEVELS", EXPRESSION[::2]),
    ("compare(links, **G, **by, gene_signal={}).gene_signal", "'activity.h5ad'", ["activity"]),
    ("compare(links, **G, max_q=1, gene_sets={}).enrichment", "'tiers/genes.tsv'", ["tiers.genes"]),
    ("scan(regions={}, **dna)", "'comparison/peak_genes.tsv'", ["comparison", "'comparison'"]),
    ("scan(regions={}, **dna)", "'pairs.tsv'", ["pairs", "pairs[pairs.q <= 0.1]"]),
    ("scan(regions={}, gene='TF10', **dna)", "'weights.tsv'", ["weights"]),
    ("scan(regions={}, gene='TF10', group='typeA', **dna)", "'nets'", ["nets", "nets.elements"]),
    ("scan(regions={}, **dna)", "'differing/elements.tsv'", ["differing", "differing.elements"]),
    ("binding({}, **dna)", "'comparison'", ["comparison", "comparison.peak_genes.peak"]),
    ("scan(regions={}, **dna)", "'agreed.txt'", ["agreed", "read_network(agreed)"]),
    ("annotate(agreed, regions={})", "'differing'", ["differing"]),
    ("annotate(agreed, regions={})", "'pairs.tsv'", ["pairs"]),
    ("annotate(agreed, targets={})", "'tiers/genes.tsv'", ["tiers", "'tiers'", "tiers.genes.gene"]),
    ("annotate({}, variants=variants)", ONE, NETWORK[:2]),
    ("annotate({}, variants=variants, group='typeA')", "'weights.tsv'", ["weights"]),
    ("annotate(weights, variants={})", "'tested/genes.tsv'", ["tested.genes"]),
    ("architecture({}, permutations=5).tfs", ONE, NETWORK),
    ("architecture(agreed, permutations=5, tfs={}).tfs", "[*differing.tfs.TF]", ["differing.tfs"]),
    ("consensus({})", TWO, REPLICATES),
    ("evaluate(replicates={}, known=agreed).edges.f1", TWO, ["two"]),
    ("evaluate(agreed, known={}).edges", ONE, NETWORK),
    ("evaluate(agreed, other={}).overlap", ONE, NETWORK[:1]),
    ("evaluate(agreed, chip={}, peaks=atac).binding", "'bound.tsv'", ["bound"]),
    ("evaluate(one, targets=tiers, background={}).targets", "rna.var_names", ["rna.var"]),
    ("enrich({}, regions=modules, **sizes)", ONE, NETWORK),
    ("enrich(agreed, regions=modules, controls={}, **sizes).fold", ONE, NETWORK[:1]),
    ("enrich({}, regions=modules, **sizes)", "'pairs.tsv'", ["pairs"]),
    ("gene_set_enrichment({}, sets, rna.var)", "tiers.genes.gene[:9]", ["tiers.genes[:9]"]),
    ("export({}, 'bedpe', 'out.bedpe', max_q=1, min_score=0)", "'links.tsv'", LINKS),
    ("export({}, 'celloracle', 'out.parquet')", ONE, NETWORK),
    ("export({}, 'graphml', 'out.graphml')", "'hit.tsv'", ["hit", "hit.triplets"]),
]


@pytest.fixture(scope="module")
def session(small_study, tmp_path_factory):
    """The names that the tables above use."""
    study, folder = small_study, tmp_path_factory.mktemp("session")
    atac, rna = anndata.read_h5ad(study.atac), anndata.read_h5ad(study.rna)
    sheet = pd.read_csv(study.samples, sep="\t")
    for column in ("peaks", "expression"):
        sheet[column] = [study.samples.parent / path for path in sheet[column]]
    both = mudata.MuData({"atac": atac.copy(), "rna": rna.copy()})
    both.copy().write(folder / "both.h5mu")
    half = (atac.obs["donor"] == "donor1").to_numpy()
    atac.obs[half].to_csv(folder / "half.tsv", sep="\t")
    names = {name: getattr(pyreg, name) for name in pyreg.__all__} | {
        "study": study,
        "atac": atac,
        "rna": rna,
        "both": both,
        "half": half,
        "sheet": sheet,
        "backed": anndata.read_h5ad(study.atac, backed="r"),
        "both_backed": mudata.read_h5mu(folder / "both.h5mu", backed=True),
        "dense": anndata.AnnData(atac.X.toarray(), atac.obs, atac.var),
        "variants": pd.read_csv(study.variants, sep="\t").nsmallest(300, "p"),
        "sets": pyreg.read_gmt(study.gene_sets),
        "dna": {"genome": study.genome, "motifs": pyreg.read_motifs(study.motifs)},
        "sizes": {"sizes": study.genome, "shuffles": 20},
        "G": {"genes": study.genes},
        "by": {"groupby": "celltype"},
        "Path": Path,
        "LEVELS": "sample_expression.tsv.gz",
        "folder": folder,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        names["variants"].to_csv("variants.tsv", sep="\t", index=False)
        for file, call in PRODUCERS.items():
            names[Path(file).stem] = eval(f"{call[:-1]}, output={file!r})", names)
        names["nets_of_two"] = names["two"].replicates("typeA")
        yield names
    assert list(atac.obs) == ["celltype", "donor"] and not (atac.uns or atac.obsm or atac.layers)
    assert (atac.X != anndata.read_h5ad(study.atac).X).nnz == 0


def tables(result):
    found = result.tables() if isinstance(result, Result) else {"table": result}
    found = {k: t.to_df() if isinstance(t, anndata.AnnData) else t for k, t in found.items()}
    return {k: pd.DataFrame(t) for k, t in found.items() if isinstance(t, pd.DataFrame | pd.Series)}


def assert_same(one, other):
    one, other = (
        t.astype(dict.fromkeys(t.select_dtypes(exclude="number"), object)) for t in (one, other)
    )
    pd.testing.assert_frame_equal(one, other, check_dtype=False, check_index_type=False, rtol=1e-4)


@pytest.mark.parametrize(("call", "file", "objects"), PAIRS, ids=[f"{c} {f}" for c, f, _ in PAIRS])
def test_objects_give_what_their_files_give(session, call, file, objects):
    expected = tables(eval(call.format(file), session))
    assert expected and all(len(table) for table in expected.values())
    for source in objects:
        for name, table in tables(eval(call.format(source), session)).items():
            assert_same(table, expected[name])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            "architecture(nets)",
            r"3 samples' networks; give one, such as read_network\(result, 'typeA'",
        ),
        ("architecture('nets')", "such as its typeA_network.txt"),
        ("consensus(nets)", r"groups are typeA, typeB, typeC.*replicates\('typeA'\)"),
        ("ccans(comparison)", r"give one of its tables \(links, groups"),
        ("annotate(agreed, regions=tiers)", "no table 'elements' or 'peak_genes'"),
        ("annotate(agreed, targets=rna)", "var_names"),
        ("scan(regions=modules, gene='TF10', **dna)", "`gene` needs a table with a column 'gene'"),
        ("scan(regions=pairs, gene='NONE', **dna)", "no gene is shared"),
        ("scan(regions=pairs[pairs.q > 0.5], **dna)", "`max_q=1` takes them"),
        ("attach(rna.copy(), links)", "not a region name"),
        ("attach(atac.copy(), z, z)", "two results would be called 'tf_activity'"),
        ("attach(atac.copy(), activity[half])", "would pass for 0"),
        ("attach(atac[~half].copy(), z[half])", "no barcode is shared"),
        ("attach(atac.copy(), variants)", "give it by keyword"),
        ("attach(atac.copy(), 'links.tsv')", "open a stored result first"),
        ("attach(backed[half], z)", "to_memory"),
    ],
)
def test_what_cannot_be_taken_is_refused_with_a_remedy(session, call, message):
    with pytest.raises(InputError, match=message):
        eval(call, session)


@pytest.mark.parametrize("file", PRODUCERS)
def test_results_can_be_kept(session, file):
    result = session[Path(file).stem]
    assert pyreg.read_record(result)["command"] == pyreg.read_record(file)["command"]
    assert pyreg.read_record(pickle.loads(pickle.dumps(result))) == pyreg.read_record(result)
    for table in tables(result).values():
        assert len(pd.read_parquet(io.BytesIO(pd.concat([table, table]).to_parquet()))) == 2 * len(
            table
        )
    if isinstance(result, Result):
        assert repr(result).startswith(type(result).__name__) and repr(result).count("\n") < 10


def test_a_whole_contrast_stands_for_the_elements_that_differ(session):
    elements = session["differing"].elements
    differing = elements[elements["q"] <= 0.1]
    assert 0 < len(differing) < len(elements)
    whole, chosen = (
        pyreg.binding(each, **session["dna"]) for each in (session["differing"], differing)
    )
    assert_same(whole, chosen)


def test_presets_take_what_scanpy_holds(session):
    cells = session["atac"][:200, :60]
    points = np.random.default_rng(0).random((len(cells), 2))
    members = pd.Series(np.arange(len(cells)) // 10, cells.obs_names)
    for keyword, held, table in [
        ("embedding", points, pd.DataFrame(points, cells.obs_names)),
        ("metacells", members, members.rename_axis("cell").reset_index(name="metacell")),
    ]:
        assert_same(
            *(pyreg.coaccess(cells, preset="cicero", **{keyword: x}) for x in (held, table))
        )


def test_reprs_give_the_headline(session):
    leader = session["nets"].regulators.query("sample == 'typeB'")["TF"].iloc[0]
    assert f"\n  typeB: led by {leader}, " in repr(session["nets"])
    assert f"elements ({len(session['differing'].elements):,})" in repr(session["differing"])
    assert "in 3 groups (typeA, typeB, typeC)" in repr(pyreg.read_links(session["links"]))


def written(cells, form, folder):
    if form == "zarr":
        pytest.importorskip("zarr")
    getattr(cells, f"write_{form}")(folder / f"cells.{form}")
    return getattr(anndata, f"read_{form}")(folder / f"cells.{form}")


def test_every_result_is_attached_and_written(session, tmp_path):
    cells = session["atac"].copy()
    pyreg.attach(cells, **{Path(file).stem: session[Path(file).stem] for file in PRODUCERS})
    read = written(cells, "h5ad", tmp_path)
    assert len(read.uns) == len(PRODUCERS)
    assert json.loads(read.uns["links"]["record"]) == session["links"].attrs["pyreg"]
    assert_same(read.uns["differing"]["tfs"], session["differing"].tfs)
    assert_same(pyreg.architecture(read.uns["agreed"]["table"]).tfs, session["tiers"].tfs)
    assert (read.obsm["activity"] != session["activity"].X).nnz == 0
    assert list(read.uns["activity"]["var"].iloc[:, 0]) == list(session["activity"].var_names)


@pytest.mark.parametrize("form", ["h5ad", "zarr"])
def test_attach_aligns_by_name(session, tmp_path, form):
    z, links = session["z"][session["half"], :2].copy(), session["links"].replace("typeA", "T/NK")
    z.var_names = ["Gata1(Zf)/K562/Homer", "TF2"]
    cells = session["atac"][::-2, :40:-1].copy()
    names = cells.var_names
    cells.var_names = names.str.replace(":", "-")
    odd = pd.DataFrame({"text": ["a", None, 1], "none": None, "n": pd.array([1, None, 3])})
    pyreg.attach(cells, z, links, max_q=1, odd=odd, empty=session["agreed"][:0])
    read = written(cells, form, tmp_path)

    scores = read.obsm["tf_activity"]
    assert list(scores) == ["Gata1(Zf)%2FK562%2FHomer", "TF2"]
    np.testing.assert_array_equal(scores, z.to_df().reindex(cells.obs_names))
    own = links[
        (links["group"] == "T/NK") & links["peak1"].isin(names) & links["peak2"].isin(names)
    ]
    matrix, ends = read.varp["coaccess_T%2FNK"], [names.get_indexer(own[f"peak{s}"]) for s in "12"]
    assert matrix.nnz == 2 * len(own) > 0
    np.testing.assert_array_equal(matrix.toarray()[ends[1], ends[0]], own["score"])
    assert list(read.uns["odd"]["table"]["text"].dropna()) == ["a", "1"]
    lost = {
        name: [entry["count"] for entry in json.loads(read.uns[name]["attach_record"])["left_out"]]
        for name in ("tf_activity", "coaccess")
    }
    assert lost["coaccess"] == [(~(links["peak1"].isin(names) & links["peak2"].isin(names))).sum()]
    shared = z.obs_names.isin(cells.obs_names).sum()
    assert lost["tf_activity"] == [len(z) - shared, len(cells) - shared]


def test_returned_cells_can_be_written(session, tmp_path):
    cells = session["atac"].copy()
    cells.obs["T/NK"] = pd.array(["10", "2", None] * (len(cells) // 3), "string")
    z = pyreg.tf_activity(cells, **session["dna"])
    assert list(z.obs["T%2FNK"].cat.categories) == ["2", "10"]
    for result, form in [(session["activity"].copy(), "h5ad"), (z, "zarr")]:
        assert pyreg.read_record(written(result, form, tmp_path)) == pyreg.read_record(result)


def test_attach_replaces_only_its_own(session, tmp_path):
    both, links = session["both"].copy(), session["links"]
    pyreg.attach(both, links, max_q=1)
    pyreg.attach(both, links[links["group"] == "typeB"], session["z"])
    both.write(tmp_path / "both.h5mu")
    atac = mudata.read_h5mu(tmp_path / "both.h5mu")["atac"]
    assert list(atac.varp) == ["coaccess_typeB"] and "tf_activity" in atac.obsm
    assert atac.varp["coaccess_typeB"].nnz == 2 * len(links.query("group == 'typeB' and q <= 0.1"))
    atac.uns["contrast"] = "mine"
    with pytest.raises(InputError, match="is taken"):
        pyreg.attach(atac, session["pairs"], session["differing"])
    assert atac.uns["contrast"] == "mine" and "link_genes" not in atac.uns


@pytest.mark.filterwarnings("ignore::anndata.ImplicitModificationWarning")
def test_attaching_to_a_view_leaves_its_parent(session):
    view = session["atac"][session["half"]]
    pyreg.attach(view, session["z"], session["links"])
    assert view.obsm["tf_activity"].index.equals(view.obs_names) and not session["atac"].obsm
