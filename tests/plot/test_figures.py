import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.patches import FancyArrowPatch, PathPatch
from matplotlib.text import Text

from pyreg import plot
from pyreg.core.errors import InputError, LimitError
from pyreg.io.reference.motifs import Motifs
from pyreg.links.analyse.compare import compare
from pyreg.networks.analyse.architecture import architecture
from pyreg.simulate.networks import simulate_tiers

ODD = r"$\no{<b>$"  # as mathtext, this would fail to parse
GROUPS = [ODD, "NK/T", *(f"type {number}" for number in range(11))]
GENES = pd.DataFrame(
    {"chrom": "1", "start": [1100, 1500], "end": [9000, 1600], "gene": [ODD, "NA"], "strand": "+"}
)
LINKS = pd.DataFrame(
    [("chr1:1000-1200", "chr1:5000-5200", group, 0.04, 0.5) for group in GROUPS]
    + [("chr1:5000-5200", "chr1:8000-8400", group, 0.25, 0.001) for group in GROUPS[:2]]
    + [("chr1:1000-1200", "chr1:8000-8400", "NK/T", -0.09, 0.05)]
    + [("chr1:900000-900200", "chr1:905000-905200", "NK/T", 0.9, 0.5)],
    columns=["peak1", "peak2", "group", "score", "q"],
)
VARIANTS = pd.DataFrame({"chrom": "1", "pos": [5100, 7000, 800_000], "id": [ODD, "rs2", "rs3"]})
ANNOTATION = pd.DataFrame(
    [
        ("GATA1", "HBB", 9, "chr1_1_9", ODD, ""),
        ("TAL1", "HBB", 5, "chr1_1_9", ODD, "destroyed"),
        ("TAL1", "HBD", 3, "chr1_20_29", "rs2", ""),
    ],
    columns=["TF", "TG", "Score", "RE", "query", "effect"],
)
CURVES = pd.DataFrame(
    {"set": [ODD, ODD, "_x", "_x"], "threshold": [1, 1e-4] * 2, "fold": [1, 3, 1, None]}
).assign(observed=[50, 9, 20, 0], expected=3.0, p=0.01)


def words(figure):
    return {text.get_text() for text in figure.findobj(Text) if text.get_visible()}


def arcs(axes):
    """Each arc's two ends, its height and its colour."""
    return [
        (*arc[[0, -1], 0].round(), round(arc[len(arc) // 2, 1], 6), to_hex(lines.get_color()[0]))
        for lines in axes.collections
        for arc in lines.get_segments()
    ]


def assert_apart(texts):
    boxes = [text.get_window_extent() for text in texts]
    assert len(boxes) > 1
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * len(boxes)


def test_locus_with_thirteen_groups():
    figure = plot.locus(LINKS, flank=3000, genes=GENES, variants=VARIANTS, min_score=-1)
    assert [axes.get_ylabel() for axes in figure.axes] == [*GROUPS, "peaks", "variants", "genes"]
    assert figure.axes[0].get_xlim() == (2000, 11_400)
    assert arcs(figure.axes[0]) == [(5100, 8200, 0.5, "#003f6b")]
    assert [text.get_text() for text in figure.axes[-2].texts] == [ODD, "rs2"]
    assert_apart([axes.yaxis.label for axes in figure.axes])


def test_locus_of_one_promoter():
    settings = {"gene": ODD, "genes": GENES, "groups": ["NK/T"], "min_score": -1, "max_q": 1}
    figure = plot.locus(LINKS, promoter_only=True, region="1:0-10,000", **settings)
    assert arcs(figure.axes[0]) == [(1100, 5100, 0.2, "#999999"), (1100, 8200, -0.3, "#56b4e9")]
    assert_apart(figure.axes[-1].texts)
    empty = plot.locus(LINKS, region="chr1:400000-500000", variants=VARIANTS, **settings)
    assert "no links here" in words(empty)


@pytest.mark.parametrize("measure", ["correlation", "jaccard"])
def test_groups_follow_the_clustering(measure):
    comparison = compare(LINKS, genes=GENES, max_q=1, cluster_by=measure)
    heat = plot.groups(comparison).axes[1]
    order = [text.get_text() for text in heat.get_yticklabels()]
    assert order == list(comparison.groups["group"])
    expected = comparison.overlap.set_index(["group1", "group2"])[measure][ODD, "NK/T"]
    assert heat.images[0].get_array()[order.index(ODD), order.index("NK/T")] == expected
    assert_apart(heat.get_yticklabels())
    bars = plot.features(comparison).axes[0]
    widths = dict(zip((t.get_text() for t in bars.get_yticklabels()), bars.patches, strict=True))
    assert widths["promoter"].get_width() == pytest.approx(1)


def test_modules_and_tiers():
    truth, network = simulate_tiers()
    result = architecture(network, permutations=1)
    axes = plot.modules(network, result).axes[0]
    drawn = network.query("TF == @result.tfs.TF[0] and TG == @result.genes.gene[0]")["Score"].sum()
    assert axes.images[0].get_array()[0, 0] == pytest.approx(
        np.log1p(drawn / network["Score"].median())
    )
    assert_apart(axes.child_axes[0].get_yticklabels())
    nodes = plot.tiers(result).axes[0].texts
    levels = {text.get_text(): -text.get_position()[1] for text in nodes}
    assert levels == truth.map({"upstream": 0, "core": 1, "downstream": 2}).dropna().to_dict()
    assert_apart(nodes)


def test_variant_graph():
    figure = plot.variants(ANNOTATION)
    assert {ODD, "chr1_1_9", "HBB", "HBD", "TAL1↓", "GATA1"} <= words(figure)
    assert len(figure.findobj(FancyArrowPatch)) == 4
    assert "HBD" not in words(plot.variants(ANNOTATION, queries=ODD))
    assert "The strongest 1 of 2 elements." in " ".join(words(plot.variants(ANNOTATION, top=1)))


def test_logo_heights_are_information():
    motifs = Motifs([ODD], [[[1, 0, 0, 0], [0, 0.5, 0.5, 0], [0.25] * 4]])
    effects = pd.DataFrame(
        {"query": "rs1", "motif": ODD, "TF": ["A", "B"], "effect": "destroyed", "strand": "+"}
    ).assign(
        ref="A", alt="T", ref_site="ACG", alt_site="TCG", ref_score=2, alt_score=-3, motif_index=0
    )
    (axes,) = plot.logos(effects, motifs).axes
    tops = [letter.get_path().get_extents().y1 for letter in axes.findobj(PathPatch)]
    assert np.reshape(tops, (3, 4)).max(axis=1) == pytest.approx([2, 1, 0], abs=1e-6)
    assert [text.get_text() for text in axes.texts if text.get_weight() == "bold"] == ["A", "T"]
    assert axes.get_title("left") == "rs1 (A > T)\nA, B site destroyed"
    with pytest.raises(InputError, match="give the library that annotate used"):
        plot.logos(effects.assign(motif_index=1), motifs)


def test_enrichment_curves_and_bars():
    figure = plot.enrichment(CURVES)
    assert figure.axes[0].lines[0].get_xydata().tolist() == [[4, 3], [0, 1]]
    assert {ODD, "_x"} <= words(figure)
    bars = plot.enrichment(CURVES[1:3].drop(columns="threshold")).axes[0].patches
    assert [bar.get_width() for bar in bars] == [3, 1]


@pytest.mark.parametrize("suffix", ["png", "svg", "pdf"])
def test_equal_figures_are_equal_files(suffix, tmp_path, cli):
    CURVES.to_csv(tmp_path / "table.csv", index=False)
    cli("plot", "enrichment", tmp_path / "table.csv", "-o", tmp_path / f"a.{suffix}")
    content = plot.figure_bytes(plot.enrichment(CURVES), suffix)
    assert (tmp_path / f"a.{suffix}").read_bytes() == content
    if suffix == "svg":
        assert not ElementTree.fromstring(content).findall(".//{*}b")


def test_commands_read_stored_results(tmp_path, cli):
    LINKS.to_parquet(links := tmp_path / "links.parquet")
    compare(links, output=tmp_path / "comparison")
    cli("plot", "groups", tmp_path / "comparison", "-o", tmp_path / "groups.svg")
    cli("plot", "locus", links, "--group", "NK/T", "-o", tmp_path / "locus.svg")
    assert "NK/T" in (tmp_path / "locus.svg").read_text()
    for arguments, message in [
        (["features", tmp_path / "comparison"], "has no table 'features'"),
        (["locus", links, "--region", "chr7:1-500"], "no contig is shared"),
        (["locus", links, "--group", "B"], "no group 'B'"),
    ]:
        assert message in cli("plot", *arguments, "-o", tmp_path / "a.png", exit_code=1).output
    assert not (tmp_path / "a.png").exists()


def test_pyplot_is_not_imported():
    code = "import sys, pyreg.plot; sys.exit('matplotlib.pyplot' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("limit", ["locus_data.MAX_ARCS", "locus_view.MAX_GROUPS"])
def test_the_limits_of_a_locus(limit, monkeypatch):
    monkeypatch.setattr(f"pyreg.plot.{limit}", 12)
    with pytest.raises(LimitError, match="past the limit of 12"):
        plot.locus(LINKS, max_q=1)


def test_a_comparison_without_links_is_not_drawn():
    nothing = compare(LINKS, genes=GENES, max_q=1e-9)
    for draw in (plot.groups, plot.features):
        with pytest.raises(InputError, match="no group has a link"):
            draw(nothing)


def test_exons_are_drawn():
    genes = GENES[:1].assign(
        thickStart=1100, thickEnd=1100, blockSizes="100,400", blockStarts="0,7500"
    )
    blocks = plot.locus(LINKS, genes=genes, groups="NK/T").axes[-1].collections[0].get_paths()
    assert [tuple(block.get_extents().intervalx) for block in blocks] == [
        (1100, 1200),
        (8600, 9000),
    ]
