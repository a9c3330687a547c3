"""The figures across groups: leading TFs, a contrast, and traits' cell types."""

import pandas as pd
from matplotlib.figure import Figure

from pyreg.command import command
from pyreg.core.errors import InputError
from pyreg.core.record import Record
from pyreg.core.thresholds import CONFIDENT_Q
from pyreg.io.store.network_folder import read_leading_tfs
from pyreg.io.store.result import OpenResult
from pyreg.io.tables import optional
from pyreg.options.plots import Contrast, Regulators, Traits
from pyreg.plot import style
from pyreg.plot.heat_maps import draw_values, top_names
from pyreg.plot.results import chosen_groups, numbers, require_rows, texts, unknown, wide


@command(Regulators)
@style.styled
def regulators(options: Regulators, record: Record) -> Figure:
    tfs = read_leading_tfs(options.networks, record)
    require_rows(tfs, "TFs", options.networks)
    groups = chosen_groups(options.groups, tfs["group"])
    tfs = tfs.set_index("group").loc[groups].reset_index()
    values = wide(tfs, "group", "TF", "score")
    for name in options.tfs or ():
        if name not in values:
            raise InputError(unknown("TF", name, values))
    values = values[list(options.tfs or top_names(tfs["TF"], tfs["rank"], options.top))]
    axes = draw_values(options.ax, _by_peak(values), tfs["measure"].iloc[0].capitalize())
    return style.finish(axes, options, record)


@command(Contrast)
@style.styled
def contrast(options: Contrast, record: Record) -> Figure:
    result = OpenResult(options.contrast)
    columns = [*texts("group", "TF"), optional("within"), *numbers("effect", "q", "rank")]
    tfs = result.table("tfs", columns, record)
    require_rows(tfs, "TFs", options.contrast)
    tfs = tfs.set_index("group").loc[chosen_groups(options.groups, tfs["group"])].reset_index()
    if "within" in tfs:
        tfs["group"] += " in " + tfs["within"]
    reference = result.record.get("parameters", {}).get("reference")
    sides = [tfs[tfs["effect"] > 0]]
    # Against the rest, what is lower in one group is drawn as higher in another.
    if reference is not None or tfs["group"].nunique() == 1:
        last = tfs.groupby("group")["rank"].transform("max")
        sides.append(tfs.assign(rank=last + 1 - tfs["rank"])[tfs["effect"] < 0])
    ends = pd.concat(sides)
    require_rows(ends, "TFs that change", options.contrast)
    shown = top_names(ends["TF"], ends["rank"], options.top)
    effect, q = (wide(tfs, "group", "TF", name)[shown] for name in ("effect", "q"))
    effect = effect if len(sides) > 1 else _by_peak(effect)
    against = "the rest" if reference is None else style.label(reference)
    passes = q[effect.columns] <= CONFIDENT_Q
    axes = draw_values(options.ax, effect, "Effect (z)", passes, f"Against {against}")
    return style.finish(axes, options, record)


@command(Traits)
@style.styled
def traits(options: Traits, record: Record) -> Figure:
    result = OpenResult(options.traits)
    tests = result.table("cell_types", texts("trait", "group") + numbers("z", "q"), record)
    require_rows(tests, "traits", options.traits)
    # The table has each trait's surest group first, so the user's order is in the record.
    known = [*result.record.get("checks", {}).get("groups", ()), *tests["group"]]
    known = pd.Series(known)[lambda names: names.isin(tests["group"])]
    groups = chosen_groups(options.groups, known)
    z, q = (wide(tests, "trait", "group", name)[groups] for name in ("z", "q"))
    axes = draw_values(options.ax, z, "Enrichment (z)", q <= CONFIDENT_Q)
    return style.finish(axes, options, record)


def _by_peak(values: pd.DataFrame) -> pd.DataFrame:
    """Each column goes with the row in which it is highest, which makes a diagonal."""
    highest = values.fillna(float("-inf")).to_numpy().argmax(axis=0)
    return values.iloc[:, highest.argsort(kind="stable")]
