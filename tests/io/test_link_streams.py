"""However a table of links is ordered and stored, its batches are the whole table."""

import anndata
import numpy as np
import pandas as pd
import pytest

import pyreg
from pyreg.core.errors import InputError
from pyreg.io.links.chunks import ParquetLinks
from pyreg.io.links.near import read_links_near
from pyreg.io.reference.genes import read_genes
from pyreg.model.intervals import Intervals
from pyreg.networks.infer.link_evidence import link_evidence
from pyreg.options.links import LINK_FORMATS

KEY = ["peak1", "peak2", "group"]


def made_up():
    rng, rows = np.random.default_rng(0), []
    for chrom in ("chr1", "chr10", "chr2"):
        starts = np.sort(rng.choice(4000, 40, replace=False)) * 3000
        names = [f"{chrom}:{start}-{start + 500}" for start in starts]
        rows += [
            (names[i], names[j], group, *rng.integers(-9, 20, 2) / 20)
            for i in range(40)
            for j in range(i + 1, min(i + 5, 40))
            for group in ("T", "B", "NK")
            if rng.random() < 0.7
        ]
    table = pd.DataFrame(rows, columns=[*KEY, "score", "q"])
    return table.assign(q=table["q"].abs())


TABLE = made_up()
LINKS = TABLE[TABLE["score"] != 0]
TURNED = TABLE.rename(columns={"peak1": "peak2", "peak2": "peak1"})[TABLE["score"] != 0]
ORDERS = {
    "genomic": TABLE,
    "by score": TABLE.sort_values("score"),
    "by group": TABLE.sort_values("group", kind="stable"),
    "both directions": pd.concat([TABLE, TURNED]).sort_index(kind="stable"),
    "one direction after the other": pd.concat([TABLE, TURNED]),
}


def stored(table, container, folder):
    if container == "frame":
        return table
    if container == "text":
        table.to_csv(path := folder / "links.tsv.gz", sep="\t", index=False)
        return path
    if container == "categorical":
        table = table.astype(dict.fromkeys(KEY, "category"))
    if container == "coordinates":
        for side in "12":
            place = table[f"peak{side}"].str.split("[:-]", expand=True).astype({1: int, 2: int})
            names = [name + side for name in ("chrom", "start", "end")]
            table = table.assign(**{name: place[i].to_numpy() for i, name in enumerate(names)})
    table.to_parquet(path := folder / "links.parquet", row_group_size=70)
    return path


def rows(table):
    return sorted(table[[*KEY, "score", "q"]].itertuples(index=False, name=None))


@pytest.fixture(params=[25, 10**6])
def batch_rows(request, monkeypatch):
    monkeypatch.setattr("pyreg.core.spill.BATCH_ROWS", request.param)
    return request.param


@pytest.fixture(params=["frame", "text", "parquet", "categorical", "coordinates"])
def container(request):
    return request.param


@pytest.mark.parametrize("order", ORDERS)
def test_batches_and_regions(order, container, batch_rows, tmp_path, record):
    links = pyreg.read_links(stored(ORDERS[order], container, tmp_path), record)
    assert list(links.groups) == list(ORDERS[order]["group"].unique())
    assert list(links.peaks.chrom.unique()) == list(
        ORDERS[order]["peak1"].str.split(":").str[0].unique()
    )
    batches, whole = list(links.batches()), links.to_frame()
    assert rows(whole) == rows(LINKS)
    assert max(map(len, batches)) <= 5 * batch_rows
    assert pd.concat(batches).set_index(["row1", "row2"]).index.is_monotonic_increasing
    assert sum(batch["row1"].nunique() for batch in batches) == whole["peak1"].nunique()
    assert [entry["count"] for entry in record.left_out] == [len(TABLE) - len(LINKS)]
    for chrom, start, end in [("chr10", 2_000_000, 7_000_000), ("chr2", 0, 10**8), ("chr7", 0, 9)]:
        inside = whole.query("chrom1 == @chrom and end1 > @start and start2 < @end")
        assert rows(links.fetch(f"{chrom[3:]}:{start}-{end}")) == rows(inside)


def test_a_selection_is_counted_once(batch_rows, record):
    links = pyreg.read_links(LINKS).select(record, group="B", min_score=0)
    links.fetch("chr1:0-5,000,000")
    own = LINKS.query("group == 'B'")
    for _ in range(2):
        assert rows(links.to_frame()) == rows(own.query("score > 0 and q <= 0.1"))
    lost = [len(own.query("score <= 0")), len(own.query("score > 0 and q > 0.1"))]
    assert [entry["count"] for entry in record.left_out] == lost


def test_links_on_other_peaks(batch_rows):
    links = pyreg.read_links(LINKS)
    peaks = Intervals.concat([Intervals.at(["chr9"], [1], [2]), links.peaks[::-1]])
    assert rows(links.on(peaks).fetch("chr2:0-6000000")) == rows(links.fetch("chr2:0-6000000"))
    with pytest.raises(InputError, match="1 peaks of the links are not in it"):
        links.on(peaks[:-1])


def test_a_conflict_is_found_however_far_apart(container, batch_rows, tmp_path):
    source = stored(pd.concat([LINKS, TURNED[:1].assign(score=7)]), container, tmp_path)
    first = 1 + (container == "text")
    with pytest.raises(InputError, match=f"line {len(LINKS) + first}: .* on line {first};"):
        pyreg.read_links(source).to_frame()


@pytest.mark.parametrize(("column", "value"), [("peak2", ""), ("group", None), ("q", np.inf)])
def test_a_bad_cell_is_refused_with_its_line(column, value, tmp_path):
    table = TABLE.copy()
    table.loc[200, column] = value
    with pytest.raises(InputError, match=f"line 201: {column}"):
        pyreg.read_links(stored(table, "parquet", tmp_path))


def test_a_replaced_file_gives_no_mixed_result(tmp_path, monkeypatch):
    monkeypatch.setattr("pyreg.core.spill.BATCH_ROWS", 100)
    text, parquet = (pyreg.read_links(stored(TABLE, c, tmp_path)) for c in ("text", "parquet"))
    for container in ("text", "parquet"):
        stored(TABLE[::2], container, tmp_path)
    assert rows(text.to_frame()) == rows(LINKS)
    with pytest.raises(InputError, match="has changed since it was opened"):
        parquet.to_frame()
    assert len(pyreg.read_links(stored(TABLE[::2], "parquet", tmp_path)).to_frame())


@pytest.mark.parametrize("container", ["frame", "text", "parquet"])
@pytest.mark.parametrize("table", [TABLE[:0], TABLE.assign(score=0.0)])
def test_no_links(table, container, batch_rows, tmp_path):
    links = pyreg.read_links(stored(table, container, tmp_path))
    assert links.select().to_frame().empty
    assert links.fetch("chr1:0-9000000").empty


@pytest.mark.parametrize("order", ["genomic", "by score", "by group", "both directions"])
@pytest.mark.parametrize("container", ["parquet", "categorical", "coordinates"])
def test_the_search_for_a_locus_misses_nothing(order, container, tmp_path, record):
    path = stored(ORDERS[order], container, tmp_path)
    whole, rng = pyreg.read_links(path), np.random.default_rng(1)
    table = whole.to_frame()
    for chrom in ("1", "Chr10", "chr2", "chr7"):
        for start in (0, 9_900_000, rng.integers(10**7)):
            locus = Intervals.at([chrom], [start], [start + 1_500_000])
            near = read_links_near(path, locus, record)
            names = whole.peaks.names[whole.peaks.overlaps(locus)]
            touching = table[table["peak1"].isin(names) | table["peak2"].isin(names)]
            assert rows(near.to_frame()) == rows(touching)
            assert (list(near.groups), near.q_columns) == (list(whole.groups), ("q",))
    assert set(near.peaks.contigs) == set(whole.peaks.contigs)


def test_a_locus_reads_only_its_row_groups(tmp_path, monkeypatch):
    path, chunks, read = stored(TABLE, "parquet", tmp_path), ParquetLinks.chunks, []

    def noting(self, row_groups=None, names=None):
        for chunk in chunks(self, row_groups, names):
            read.extend(chunk.place.lines if names is None else [])
            yield chunk

    monkeypatch.setattr(ParquetLinks, "chunks", noting)
    pyreg.plot.locus(path, region="chr2:5000000-6000000")
    assert min(read) > (~TABLE["peak1"].str.startswith("chr2")).sum() - 70


@pytest.mark.parametrize(
    ("hidden", "chrom", "start"),
    [
        ("chr1_3e+06_3000500", "1", 3_000_000),
        ("chr1_Ab_5_9", "CHR1_AB", 0),
        ("c_1,000_1,500", "c", 0),
    ],
)
def test_a_locus_with_odd_names(hidden, chrom, start, tmp_path, record):
    names = ["chr1_39000000_39000500", hidden, "chr2_1_2"]
    table = pd.DataFrame({"peak1": names, "peak2": "chr3_1_2", "score": 0.5})
    locus = Intervals.at([chrom], [start], [start + 2000])
    near = read_links_near(stored(table, "parquet", tmp_path), locus, record)
    assert hidden in set(near.to_frame()["peak1"])


@pytest.mark.parametrize("layout", LINK_FORMATS)
def test_exports_do_not_depend_on_the_batches(layout, tmp_path, monkeypatch):
    path = stored(TABLE, "parquet", tmp_path)
    settings = {"max_q": 1, "group": "B" if layout in ("cicero", "signac", "longrange") else None}
    output = tmp_path / {"h5ad": "a.h5ad", "graphml": "a.graphml"}.get(layout, "a.tsv.gz")
    returned = pyreg.export(path, layout, output, **settings)
    whole = output.read_bytes()
    monkeypatch.setattr("pyreg.core.spill.BATCH_ROWS", 25)
    pd.testing.assert_frame_equal(pyreg.export(path, layout, output, **settings), returned)
    none = pyreg.export(path, layout, output, collect=False, **settings)
    assert none.empty and list(none) == list(returned)
    if layout != "h5ad":
        assert output.read_bytes() == whole
        return
    matrices = anndata.read_h5ad(output)
    for group, own in LINKS.groupby("group"):
        at = [matrices.var_names.get_indexer(own[name]) for name in ("peak1", "peak2")]
        expected = np.zeros((matrices.n_vars,) * 2)
        expected[at[0], at[1]] = expected[at[1], at[0]] = own["score"]
        np.testing.assert_array_equal(matrices.varp[group].toarray(), expected)


def test_without_q_evidence_follows_the_rank_among_all_of_a_groups_links(batch_rows, record):
    own = LINKS.query("group == 'B' and score > 0")
    rank, promoter = own["score"].rank(pct=True), own["peak1"].iloc[50]
    chrom, start, _ = promoter.replace("-", ":").split(":")
    gene = {
        "chrom": [chrom],
        "start": int(start),
        "end": int(start) + 9,
        "gene": "G",
        "strand": "+",
    }
    genes = read_genes(pd.DataFrame(gene), record)
    _, pairs = link_evidence(LINKS.drop(columns="q"), ["T", "B"], genes, record)
    at = (own["peak1"] == promoter) | (own["peak2"] == promoter)
    np.testing.assert_allclose(pairs.matrix.data, 20 * rank[at] ** 4)
