"""How a signal differs between a set of genes or peaks and the rest (JRIM Figs. 4 and 5a)."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from pyreg.core.record import Record
from pyreg.core.stats import benjamini_hochberg
from pyreg.io.samples.expression import find_column
from pyreg.links.analyse.linked_sets import SetKey

_COLUMNS = ["kind", "set", "signal", "size", "mean", "rest_mean", "auc", "p"]
_COLUMNS += ["elsewhere_mean", "p_elsewhere"]


def signal_table(
    signal: pd.DataFrame,
    sets: Mapping[SetKey, np.ndarray],
    groups: pd.Index,
    what: str,
    record: Record,
) -> pd.DataFrame:
    """Test each set, given as labels of the rows of `signal`.

    Where columns are named as groups, a group's set is tested in its own column, and against the
    other groups' columns. Every other set is tested in every column.
    """
    unmeasured = signal.isna().all(axis=1)
    remedy = f"Unless the signal is meant to cover only some {what}, check its names and build."
    reason = "no signal, so not in its tests"
    record.leave_out(what, int(unmeasured.sum()), reason, of=len(signal), remedy=remedy)
    named = {g: column for g in groups if (column := find_column(list(signal.columns), g))}
    if named:
        unused = signal.columns.difference(list(named.values()))
        record.leave_out("signal columns", len(unused), "not named as a group", unused)
        absent = groups.difference(list(named))
        record.leave_out("groups", len(absent), f"no column in the signal of {what}", absent)
        signal = signal[list(dict.fromkeys(named.values()))]

    rows = []
    for (kind, name), members in sets.items():
        inside = signal.index.isin(members)
        if kind != "group" or not named:
            for column, values in signal.items():
                rows.append((kind, name, column, *_against_rest(values, inside), np.nan, np.nan))
        elif own := named.get(name):
            tests = *_against_rest(signal[own], inside), *_against_groups(signal, own, inside)
            rows.append((kind, name, own, *tests))
    table = pd.DataFrame(rows, columns=_COLUMNS)
    return table.assign(
        q=benjamini_hochberg(table["p"]), q_elsewhere=benjamini_hochberg(table["p_elsewhere"])
    )


def _against_rest(values: pd.Series, inside: np.ndarray) -> tuple[float, ...]:
    from scipy.stats import mannwhitneyu  # scipy.stats is slow to import

    members, rest = values[inside].dropna(), values[~inside].dropna()
    if members.empty or rest.empty:
        return len(members), members.mean(), rest.mean(), np.nan, np.nan
    test = mannwhitneyu(members, rest, method="asymptotic")
    auc = test.statistic / (len(members) * len(rest))
    return len(members), members.mean(), rest.mean(), auc, test.pvalue


def _against_groups(signal: pd.DataFrame, own: str, inside: np.ndarray) -> tuple[float, float]:
    from scipy.stats import wilcoxon

    others = signal.drop(columns=own)
    if not (signal < 0).any(axis=None):  # amounts, whose scale follows the depth of sequencing
        others *= signal[own].mean() / others.mean()
    elsewhere = others[inside].mean(axis=1)
    differences = (signal.loc[inside, own] - elsewhere).dropna()
    differences = differences[differences.abs() > 1e-9 * elsewhere[differences.index].abs()]
    return elsewhere.mean(), wilcoxon(differences).pvalue if len(differences) else np.nan
