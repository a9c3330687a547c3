"""The figures across groups, the arcs to genes, and drawing into the user's axes."""

from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import pyreg
from pyreg import InputError, plot
from pyreg.core.record import Record
from pyreg.io.store.network_folder import Networks, read_leading_tfs
from pyreg.io.store.result import NETWORK_FILES
from pyreg.plot import style
from pyreg.simulate.networks import simulate_tiers

ODD = r"$\no{<b>$"
GENES = pd.DataFrame(
    {"chrom": "1", "start": [1000, 8000], "end": [2000, 9000], "gene": ["A", "B"], "strand": "+"}
)


def table(columns, *rows):
    return pd.DataFrame(rows, columns=columns.split())


NETWORKS = Networks(
    networks=None,
    samples=table("sample group", ("r1", "late"), ("r2", "late"), (ODD, "")),
    regulators=table(
        "sample TF strength specificity enrichment",
        *[("r1", "X", 1, 4, 0), ("r1", "Y", 1, 3, 1), ("r1", "Z", 0, 9, 0)],
        *[("r2", "X", 1, 0, 0), ("r2", "Y", 1, 3, 1), ("r2", "Z", 0, 9, 0)],
        *[(ODD, "X", 1, 5, 0), (ODD, "Y", 1, -3, 0)],
    ),
    elements=table(
        "sample chrom start end gene probability",
        *[("r1", "chr1", 4000, 4400, "A", 0.9), ("r2", "chr1", 4200, 4600, "A", 0.5)],
        *[("r1", "chr1", 6000, 6200, "A", 0.4), ("r1", "chr1", 900, 1100, "A", 1)],
        *[(ODD, "chr1", 6000, 6200, "B", 0.4), (ODD, "chr2", 6000, 6200, "B", 0.8)],
    ),
    expression=table("gene r1 r2", ("X", 7, 7), ("Y", 3, 3)),
    regulons=table(
        "sample TF TG sign probability",
        *[("r1", "X", "A", -1, 0.8), ("r2", "X", "A", -1, 0.6), ("r1", "X", "B", None, 0.9)],
        (ODD, "X", "B", 1, 0.2),
    ),
)
VARIANTS = table("chrom pos pip", ("1", 3000, 0.1), ("1", 4100, 0.9))
CONTRAST = table(
    "group TF effect q rank",
    *[("t3", "X", 4, 0.01, 1), ("t3", "Y", 1, 0.5, 2), ("t3", "Z", -5, 0.01, 3)],
    *[(ODD, "Y", 3, 0.2, 1), (ODD, "X", 0.5, 0.9, 2), (ODD, "Z", -1, 0.9, 3)],
)
TRAITS = table(
    "trait group z q",
    *[("rbc", ODD, 5, 0.01), ("rbc", "B", -1, 1), ("lym", "B", 1, 0.5), ("lym", ODD, 0, 1)],
)


def names(axis):
    return [text.get_text() for text in axis.get_ticklabels()]


def cells(figure):
    """The heat map as a table, and its marked cells."""
    (axes,) = figure.axes
    mesh, dots = axes.collections
    shown = pd.DataFrame(mesh.get_array(), names(axes.yaxis), names(axes.xaxis))
    return shown, [(shown.index[int(y)], shown.columns[int(x)]) for x, y in dots.get_offsets()]


def bars(figure):
    (axes,) = figure.axes
    return dict(zip(names(axes.yaxis), (bar.get_width() for bar in axes.patches), strict=True))


@pytest.fixture
def folder(tmp_path):
    for name, file in NETWORK_FILES.items():
        getattr(NETWORKS, name).to_csv(tmp_path / file, sep="\t", index=False)
    return tmp_path


def test_leading_tfs_pool_replicates_and_keep_the_order(folder, cli):
    leading = read_leading_tfs(NETWORKS, Record("test"))
    assert leading[["group", "TF", "rank", "score"]].to_numpy().tolist() == [
        *[["late", "Y", 1, 3], ["late", "X", 2, 2], ["late", "Z", 3, 9]],
        *[[ODD, "X", 1, 5], [ODD, "Y", 2, -3]],
    ]
    shown, _ = cells(plot.regulators(folder, top=1))
    assert shown.to_dict("split") == {
        "index": ["late", ODD],
        "columns": ["Y", "X"],
        "data": [[3, 2], [-3, 5]],
    }
    cli("plot", "regulators", folder, "--top", 1, "-o", folder / "a.svg")
    assert (folder / "a.svg").read_bytes() == plot.figure_bytes(
        plot.regulators(NETWORKS, top=1), "svg"
    )


def test_a_lone_group_shows_the_prominence():
    own = NETWORKS.regulators[:6].assign(specificity=np.nan)
    lone = Networks(**vars(NETWORKS) | {"regulators": own, "samples": NETWORKS.samples[:2]})
    figure = plot.regulators(lone, top=2)
    assert list(bars(figure).items()) == [("Y", 4), ("X", 3)]
    assert figure.axes[0].get_xlabel() == "Prominence"


def test_contrast():
    shown, marked = cells(plot.contrast(CONTRAST, top=1))
    assert (shown.to_numpy().tolist(), marked) == ([[4, 1], [0.5, 3]], [("t3", "X")])
    against = CONTRAST.assign(within="NK")
    against.attrs["pyreg"] = {"parameters": {"reference": "t0"}}
    assert cells(plot.contrast(against, top=1))[1] == [("t3 in NK", "X"), ("t3 in NK", "Z")]
    alone = plot.contrast(CONTRAST, top=1, groups=ODD)
    assert bars(alone) == {"Y": 3, "Z": -1}
    assert alone.axes[0].texts[0].get_text() == "Against the rest. None has q ≤ 0.1"


def test_traits_keep_the_order_of_the_sheet(tmp_path):
    start = np.arange(300) * 10_000
    peaks = pd.DataFrame({"chrom": "chr1", "start": start, "end": start + 500})
    for name, first in [("z", 1), ("a", 50), ("m", 2)]:
        signal = np.where(start < 200_000, first, np.random.default_rng(first).integers(1, 35, 300))
        peaks.assign(signal=signal).to_csv(tmp_path / f"{name}.csv", index=False)
    sheet = pd.DataFrame({"sample": list("zam"), "peaks": [tmp_path / f"{n}.csv" for n in "zam"]})
    variants = pd.DataFrame({"chrom": "chr1", "pos": start[:20] + 9, "pip": 0.9})
    result = pyreg.traits(samples=sheet, variants={"t": variants})
    assert result.cell_types["group"][0] == "a"
    assert list(bars(plot.traits(result))) == list("zam")
    assert cells(plot.traits(TRAITS))[1] == [("rbc", ODD)]


def test_regulon(folder, cli):
    figure = plot.regulon(folder, "x", "late")
    assert bars(figure) == pytest.approx({"A": 0.7, "B": 0.45})
    assert to_hex(figure.axes[0].patches[0].get_facecolor()).upper() == style.BLUE
    dots = plot.regulon(NETWORKS, "X").axes[0].collections[0]
    assert dots.get_offsets().tolist() == [[0, 0], [1, 0], [1, 1]]
    assert dots.get_sizes() / dots.get_sizes()[0] == pytest.approx([1, 0.45 / 0.7, 0.2 / 0.7])
    refused = cli("plot", "regulon", folder, "Y", "-o", folder / "a.png", exit_code=1)
    assert "no regulon of 'Y'; there are X" in refused.output


def ties(axes):
    arcs = axes.collections[-1].get_segments()
    return [(*arc[[0, -1], 0].round(), arc[:, 1].min()) for arc in arcs]


def test_arcs_from_elements_to_genes_need_no_links(folder):
    late, odd, _ = plot.locus(region="1:0-10000", elements=folder, genes=GENES).axes
    ((*first, deep),), ((*second, shallow),) = ties(late), ties(odd)
    assert (first, second) == ([4300, 1000], [6100, 8000])
    assert deep / shallow == pytest.approx(0.7 / 0.4)
    figure = plot.locus(gene="A", elements=NETWORKS, genes=GENES, min_probability=0.1)
    assert [len(ties(axes)) for axes in figure.axes[:2]] == [2, 0]
    figure = plot.locus(region="1:0-10000", elements=folder, genes=GENES, variants=VARIANTS)
    hollow, filled = figure.axes[2].lines
    assert (hollow.get_xdata().tolist(), filled.get_xdata().tolist()) == ([2999], [4099])
    assert filled.get_ydata()[0] > hollow.get_ydata()[0]
    with pytest.raises(InputError, match="no contig is shared"):
        plot.locus(region="1:0-10000", elements=NETWORKS.elements[5:], genes=GENES)
    with pytest.raises(InputError, match="without links, give `region` or `gene`"):
        plot.locus(elements=folder, genes=GENES)


def test_sixty_groups_with_long_names_fit_a_page():
    groups = [f"CD8 effector memory T cell, cluster {number}" for number in range(60)]
    rows = pd.MultiIndex.from_product([groups, range(70)], names=["group", "TF"]).to_frame()
    rank = (rows["TF"] - rows.index.codes[0]) % 70 + 1
    figure = plot.contrast(rows.assign(rank=rank, effect=9 - rank / 5, q=1).reset_index(drop=True))
    (axes,) = figure.axes
    assert cells(figure)[0].shape == (60, 60) and len(set(names(axes.yaxis))) == 60
    assert figure.get_figwidth() < 1.15 * style.PAGE
    for labels in (axes.get_xticklabels(), axes.get_yticklabels()):
        boxes = [text.get_window_extent().padded(-1) for text in labels]
        assert max(box.count_overlaps(boxes) for box in boxes) == 1
        assert labels[0].get_fontsize() >= 5


def test_panels_leave_the_users_figure_and_settings_alone():
    network = simulate_tiers()[1]
    tiers = pyreg.architecture(network, permutations=1)
    annotation = table("TF TG Score RE query", ("X", "A", 1, "chr1_1_9", ODD))
    enrichment = table("set observed expected fold p", (ODD, 9, 3, 3, 0.01))
    calls = [(plot.regulators, NETWORKS), (plot.regulon, NETWORKS, "X"), (plot.traits, TRAITS)]
    calls += [(plot.contrast, CONTRAST), (plot.variants, annotation), (plot.tiers, tiers)]
    calls += [(plot.enrichment, enrichment), (plot.modules, network, tiers)]
    with mpl.rc_context({"font.size": 14, "axes.grid": True}):
        figure, settings = Figure((12, 9), layout="tight"), dict(mpl.rcParams.copy())
        panels = list(figure.subplots(3, 3).flat)
        places = [axes.get_position().bounds for axes in panels]
        for axes, (draw, *given) in zip(panels, calls, strict=False):
            assert draw(*given, ax=axes) is figure and axes.has_data() | bool(axes.texts)
        assert dict(mpl.rcParams.copy()) == settings
    assert figure.axes == panels and [axes.get_position().bounds for axes in panels] == places
    assert figure.get_layout_engine().adjust_compatible and not panels[-1].has_data()
    figure.draw_without_rendering()  # a name taken for mathtext would fail here


def test_text_stays_text_under_any_theme():
    plain = plot.figure_bytes(plot.traits(TRAITS), "svg")
    assert ODD in [text.text for text in ElementTree.fromstring(plain).findall(".//{*}text")]
    with mpl.rc_context({"axes.labelsize": 20, "axes.grid": True, "savefig.bbox": "tight"}):
        assert plot.figure_bytes(plot.traits(TRAITS), "svg") == plain
    assert b"/FontFile2" in plot.figure_bytes(plot.traits(TRAITS), "pdf")
