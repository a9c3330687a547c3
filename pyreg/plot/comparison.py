"""Figures of `compare`: the clustering of groups, and links by genomic feature."""

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator
from scipy.cluster import hierarchy

from pyreg.command import command
from pyreg.core.errors import require
from pyreg.core.record import Record
from pyreg.io.store.result import OpenResult
from pyreg.io.tables import Column
from pyreg.links.analyse.sharing import CLASSES, SIMILARITIES, cluster_groups
from pyreg.options.plots import Features, Groups
from pyreg.plot import style
from pyreg.plot.results import numbers, require_rows, texts

_NUMBERED_CELL = 0.23  # in inches
_NO_LINKS = "no group has a link that counts, so there is nothing to compare"
_CLASS_COLOURS = dict(zip(CLASSES, (style.BLUE, style.SKY, style.ORANGE, style.GREY), strict=True))
_MEASURE_NAMES = {"correlation": "Correlation of scores", "jaccard": "Overlap of links (Jaccard)"}
_FEATURE_NAMES = {"utr5": "5′ UTR", "utr3": "3′ UTR", "gene_body": "gene body"}


@command(Groups)
@style.styled
def groups(options: Groups, record: Record) -> Figure:
    comparison = OpenResult(options.comparison)
    # Version 0.1.0 stored neither correlations nor undecided links.
    measures = [Column(name, "number", required=False) for name in SIMILARITIES]
    overlap = comparison.table("overlap", texts("group1", "group2") + measures, record)
    classes = [Column(name, "number", required=False) for name in CLASSES]
    counts = comparison.table("groups", texts("group") + classes, record)
    names = overlap["group1"].unique()
    require(len(names) > 1, "clustering needs two groups or more")
    require(counts.drop(columns="group").any(axis=None), _NO_LINKS)
    clustered_by = comparison.record.get("parameters", {}).get("cluster_by", "jaccard")
    measure = clustered_by if overlap["jaccard"].any() else "jaccard"
    similarity = overlap.pivot(index="group1", columns="group2", values=measure).loc[names, names]
    tree = hierarchy.dendrogram(cluster_groups(similarity.to_numpy()), no_plot=True)
    names = names[tree["leaves"]]
    values = np.ma.array(similarity.loc[names, names], mask=np.eye(len(names), dtype=bool))

    rows, labels = range(len(names)), style.labels(names)
    # Long names or many groups widen the figure, rather than crowd it.
    margin = style.text_width(labels)
    side = float(np.clip(4.6 - margin, 0.09 * len(names), max(0.28 * len(names), 1.5)))
    figure = style.new_figure(side + margin + 2.6, side + margin + 0.7)
    panels = figure.subplots(1, 3, sharey=True, width_ratios=[0.6, side, 1.6])
    branches, heat, bars = map(style.panel, panels)
    for places, heights in zip(tree["icoord"], tree["dcoord"], strict=True):
        branches.plot(heights, (np.array(places) - 5) / 10, color=style.INK, lw=0.7)
    # The stems below the first merge say nothing, and would take most of the room.
    merges = np.array(tree["dcoord"])[:, 1]
    spread = np.ptp(merges) or 1
    branches.set_xlim(merges.max() + 0.05 * spread, max(merges.min() - 0.25 * spread, -0.01))
    branches.axis("off")

    low, high = values.min(), values.max()
    low, high = (low, high) if low < high else (min(low, 0), 1)
    image = heat.imshow(values, cmap="cividis", aspect="auto", vmin=low, vmax=high)
    size = style.fitting(side / len(names))
    heat.set_xticks(rows, labels, rotation=90, size=size)
    heat.set_yticks(rows, labels)
    heat.tick_params(axis="y", labelleft=True, labelsize=size)
    heat.spines[:].set_visible(False)
    if side / len(names) >= _NUMBERED_CELL:
        for row, column in np.argwhere(~values.mask):
            value = values[row, column]
            colour = "black" if value > 0.45 * low + 0.55 * high else "white"
            heat.text(column, row, f"{value:.2f}", color=colour, size=5.5, **style.CENTRED)
    figure.colorbar(image, location="top", aspect=30, label=_MEASURE_NAMES[measure])

    counts, done = counts.set_index("group").loc[names], np.zeros(len(names))
    for name, colour in _CLASS_COLOURS.items():
        if name in counts:
            bars.barh(rows, counts[name], left=done, color=colour, label=name)
            done += counts[name].to_numpy()
    bars.set_xlabel("Links")
    bars.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    bars.xaxis.set_major_formatter(EngFormatter(sep="", useMathText=False))
    bars.tick_params(left=False)
    tight = {"handlelength": 0.8, "columnspacing": 0.8, "handletextpad": 0.4}
    bars.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, **tight)
    heat.set_ylim(len(names) - 0.5, -0.5)
    return style.finish(figure, options, record)


@command(Features)
@style.styled
def features(options: Features, record: Record) -> Figure:
    comparison = OpenResult(options.comparison)
    density = comparison.table("features", texts("feature") + numbers("links_per_peak"), record)
    density = density.dropna()
    columns = texts("feature") + numbers("group_count", "share")
    shares = comparison.table("conservation", columns, record)
    require_rows(density, "features", options.comparison)
    require(density["links_per_peak"].any(), _NO_LINKS)
    means = density.groupby("feature")["links_per_peak"].mean().sort_values()
    shares = shares.pivot(index="feature", columns="group_count", values="share")
    shares = shares.loc[means.index].fillna(0)

    figure = style.new_figure(style.PAGE, 0.8 + 0.22 * len(means))
    left, right = map(style.panel, figure.subplots(1, 2, sharey=True))
    rows = np.arange(len(means))
    left.barh(rows, means, color=style.PALE)
    row = means.index.get_indexer(density["feature"])
    left.plot(density["links_per_peak"], row, "o", ms=2, color=style.INK)
    left.set_yticks(rows, [style.label(_FEATURE_NAMES.get(name, name)) for name in means.index])
    left.set_xlabel("Links per peak (a dot per group)")

    count = len(shares.columns)
    scale = ScalarMappable(BoundaryNorm(np.arange(count + 1) + 0.5, 256), colormaps["cividis_r"])
    for groups_with, share in shares.items():
        before = shares.loc[:, :groups_with].sum(axis=1) - share
        right.barh(rows, share, left=before, color=scale.to_rgba(groups_with))
    right.set(xlabel="Share of links", xlim=(0, 1))
    ticks = MaxNLocator(integer=True, min_n_ticks=1)
    figure.colorbar(scale, ax=right, label="Groups with the link", ticks=ticks).minorticks_off()
    return style.finish(figure, options, record)
