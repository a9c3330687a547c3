import gzip
from xml.etree import ElementTree

import anndata
import bioframe
import networkx as nx
import numpy as np
import pandas as pd
import pysam
import pytest

from pyreg.core.errors import InputError, LimitError
from pyreg.pipeline.export import LINK_FORMATS, export

ODD = 'NK/T <b>"&\x01'
LINKS = pd.DataFrame(
    [
        ("chr2:0-100", "chr2:900-1000", ODD, 0.25, 0.01),
        ("chr10_x:500-600", "chr10_x:7000-7100", ODD, -0.1234, 0.05),
        ("chr2:0-100", "chr2:900-1000", "B", 0.5, 0.08),
    ],
    columns=["peak1", "peak2", "group", "score", "q"],
)
LINKS.attrs["pyreg"] = {"parameters": {"l1": 0.3, "preset": None}}
NETWORK = pd.DataFrame(
    [
        ("GATA1", "NA", 3.5, "chr1_10_20;chr1_50_60"),
        ("TAL1", "NA", 2.0, "chr1_50_60"),
        ("TAL1", "GATA1", 1.0, "chr1_50_60"),
        ("TAL1", "=SUM(A1)", 0.5, "*"),
    ],
    columns=["TF", "TG", "Score", "REs"],
)


@pytest.mark.parametrize(("layout", "between"), [("cicero", "_"), ("signac", "-")])
def test_connections_run_both_ways(layout, between, tmp_path):
    export(LINKS, layout, tmp_path / "out.csv", group="B")
    left, right = f"chr2{between}0{between}100", f"chr2{between}900{between}1000"
    expected = f"Peak1,Peak2,coaccess\n{left},{right},0.5\n{right},{left},0.5\n"
    assert (tmp_path / "out.csv").read_text() == expected
    with pytest.raises(InputError, match="choose with `group` among NK/T"):
        export(LINKS, layout, tmp_path / "out.csv")


def test_bedpe(tmp_path, cli):
    LINKS.to_parquet(tmp_path / "links.parquet")
    cli("export", tmp_path / "links.parquet", "--format", "bedpe", "-o", tmp_path / "a.bedpe.gz")
    table = bioframe.read_table(tmp_path / "a.bedpe.gz", schema="bedpe", schema_is_strict=True)
    assert list(table["score"]) == [-0.1234, 0.25, 0.5]
    assert table.iloc[2].tolist() == ["chr2", 0, 100, "chr2", 900, 1000, "B", 0.5, ".", "."]


def test_interact(tmp_path):
    export(LINKS, "interact", tmp_path / "a.bed", track_line=True)
    track, *lines = (tmp_path / "a.bed").read_text().splitlines()
    # UCSC ignores the colour, and so the sign, of a track that it shades by score.
    assert track.startswith("track type=interact ") and "useScore" not in track
    assert [line.split("\t")[7] for line in lines] == ["#D55E00", "#0072B2", "#0072B2"]
    assert [len(line.split()) for line in lines] == [18] * 3
    assert lines[0].split("\t") == [
        *("chr10_x", "500", "7100", ".", "123", "-0.1234", "NK/T_<b>_&_", "#D55E00"),
        *("chr10_x", "500", "600", "chr10_x:500-600", "."),
        *("chr10_x", "7000", "7100", "chr10_x:7000-7100", "."),
    ]


@pytest.mark.parametrize(("base", "suffix"), [(0, "tbi"), (3_000_000_000, "csi")])
def test_longrange(base, suffix, tmp_path):
    far = f"chr2:{base + 900}-{base + 1000}"
    path = tmp_path / "a.txt.gz"
    export(LINKS.replace("chr2:900-1000", far), "longrange", path, group=ODD)
    with pysam.TabixFile(str(path), index=f"{path}.{suffix}") as track:
        assert list(track.fetch("chr2", 0, 1)) == [f"chr2\t0\t100\t{far},0.25"]
        assert [row.split("\t")[3] for row in track.fetch("chr2", 100)] == ["chr2:0-100,0.25"]
    assert gzip.decompress(path.read_bytes()).count(b"\n") == 4
    assert len(list(tmp_path.iterdir())) == 3


def test_h5ad_follows_the_users_peaks(tmp_path):
    names = ["chr2-900-1000", "chr9-1-2", "chr10_x-7000-7100", "chr10_x-500-600", "chr2-0-100"]
    export(LINKS, "h5ad", tmp_path / "a.h5ad", peaks=anndata.AnnData(var=pd.DataFrame(index=names)))
    stored = anndata.read_h5ad(tmp_path / "a.h5ad")
    matrices = {group: stored.varp[key] for key, group in stored.uns["groups"].items()}
    assert list(stored.var_names) == names
    assert dict(matrices["B"].todok()) == {(0, 4): 0.5, (4, 0): 0.5}
    assert (matrices[ODD][2, 3], matrices[ODD].nnz) == (-0.1234, 4)
    assert stored.uns["parameters"] == {"l1": 0.3}


def test_graphml(tmp_path):
    export(LINKS, "graphml", tmp_path / "links.graphml")
    graph = nx.read_graphml(tmp_path / "links.graphml")
    edges = list(graph["chr2:0-100"]["chr2:900-1000"].values())
    assert edges[0] == {"group": 'NK/T <b>"&%01', "score": 0.25, "q": 0.01}
    assert graph.nodes["chr2:900-1000"]["start"] == 900
    ids = [e.get("id") for e in ElementTree.parse(tmp_path / "links.graphml").findall(".//{*}edge")]
    assert len(set(ids)) == 3

    export(NETWORK, "graphml", tmp_path / "network.graphml", min_score=0.5)
    graph = nx.read_graphml(tmp_path / "network.graphml")
    assert dict(graph.nodes(data="kind")) == {"GATA1": "TF", "TAL1": "TF", "NA": "gene"}
    assert graph["GATA1"]["NA"]["Score"] == 3.5
    assert not graph.has_edge("NA", "GATA1")


def test_graphml_spells_numbers_as_python_does(tmp_path):
    rng = np.random.default_rng(0)
    scores = [1e-4, 1e-5, 1.0, 1e9 - 0.5, 1e15, 1e16, *10 ** rng.uniform(-12, 20, 3000)]
    network = pd.DataFrame({"TF": "é<", "TG": map(str, range(len(scores))), "Score": scores})
    export(network.assign(FDR=[None, *rng.random(len(scores) - 1)]), "graphml", tmp_path / "a.xml")
    edges = ElementTree.parse(tmp_path / "a.xml").findall(".//{*}edge")
    assert [edge[0].text for edge in edges] == [repr(float(score)) for score in scores]
    assert [data.get("key") for data in edges[0]] == ["Score", "REs"]
    assert (edges[1][1].get("key"), edges[1].get("source")) == ("FDR", "é<")


def test_decoupler_has_each_pair_once(tmp_path):
    annotation = (
        NETWORK.iloc[[0, 0, 3]].drop(columns="REs").assign(RE="chr1_1_2", query=list("abc"))
    )
    export(annotation, "decoupler", tmp_path / "a.csv")
    expected = "source,target,weight\nGATA1,NA,3.5\nTAL1,'=SUM(A1),0.5\n"
    assert (tmp_path / "a.csv").read_text() == expected


def test_celloracle(tmp_path):
    rows = export(NETWORK, "celloracle", tmp_path / "a.parquet")
    assert pd.read_parquet(tmp_path / "a.parquet").to_dict("list") == {
        "peak_id": ["chr1_50_60", "chr1_10_20", "chr1_50_60"],
        "gene_short_name": ["GATA1", "NA", "NA"],
        "GATA1": [0, 1, 1],
        "TAL1": [1, 0, 1],
    }
    assert rows.attrs["pyreg"]["left_out"][0]["count"] == 1


@pytest.mark.parametrize("layout", LINK_FORMATS)
def test_equal_runs_give_equal_bytes_and_no_link_is_no_error(layout, tmp_path):
    name = {"h5ad": "a.h5ad", "graphml": "a.graphml"}.get(layout, "a.txt.gz")
    for folder in ("first", "second"):
        export(LINKS, layout, tmp_path / folder / name, group="B")
    assert (tmp_path / "first" / name).read_bytes() == (tmp_path / "second" / name).read_bytes()
    assert export(LINKS, layout, tmp_path / name, group="B", max_q=0.01).empty


def test_refusals_leave_nothing_behind(tmp_path):
    LINKS.to_csv(path := tmp_path / "links.csv", index=False)
    for source, layout, name, message in [
        (path, "decoupler", "a.csv", "takes a network"),
        (NETWORK, "bedpe", "a.bedpe", "takes links"),
        (path, "bedpe", "links.csv", "overwrite an input"),
        (LINKS[2:], "longrange", "a.txt", r"must end in \.gz"),
    ]:
        with pytest.raises(InputError, match=message):
            export(source, layout, tmp_path / name)
    assert list(tmp_path.iterdir()) == [path]


def test_the_limit_on_graphml(tmp_path, monkeypatch):
    monkeypatch.setattr("pyreg.io.export.graphml.MAX_EDGES", 2)
    with pytest.raises(LimitError, match="3 edges"):
        export(LINKS, "graphml", tmp_path / "a.graphml")


def test_interact_has_a_row_on_each_contig_of_a_link(tmp_path):
    links = pd.DataFrame({"peak1": ["chr1:0-5"], "peak2": ["chr2:7-9"], "score": [0.5]})
    rows = export(links, "interact", tmp_path / "a.bed")
    places = rows[["chrom", "chromStart", "chromEnd", "sourceName", "targetName"]]
    assert places.to_numpy().tolist() == [
        ["chr1", 0, 5, "chr1:0-5", "chr2:7-9"],
        ["chr2", 7, 9, "chr2:7-9", "chr1:0-5"],
    ]
