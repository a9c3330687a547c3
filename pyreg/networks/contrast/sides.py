"""The two sides of each comparison, with a row for each replicate."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from pyreg.networks.contrast.units import Units


@dataclass(frozen=True, eq=False)
class Sides:
    """Replicates x features. The group's rows come first; if paired, both sides in one order.

    Attributes:
        size: How many rows are the group's.
        unpaired: The donors that pairing leaves out.
    """

    values: NDArray[np.float32]
    size: int
    paired: bool
    are_counts: bool
    unpaired: list[str]

    @property
    def df(self) -> int:
        """The degrees of freedom that the replicates leave."""
        return self.size - 1 if self.paired else len(self.values) - 2

    @property
    def both(self) -> tuple[slice, slice]:
        return slice(self.size), slice(self.size, None)


def comparisons(labels: pd.DataFrame, reference: str | None) -> Iterator[tuple[str, str, bool]]:
    """Each `within` and group but the reference, and whether it has something to be set against."""
    for within, own in labels.groupby("within", sort=False):
        groups = list(own["group"].unique())
        for group in groups:
            if group != reference:
                yield within, group, len(groups) > 1 if reference is None else reference in groups


def sides(units: Units, within: str, group: str, reference: str | None) -> Sides | None:
    """None if a side is empty. All that a donor has on one side makes one replicate."""
    labels = units.labels[units.labels["within"] == within]
    own = labels[labels["group"] == group]
    others = labels[labels["group"] == reference] if reference else labels.drop(own.index)
    if own.empty or others.empty:
        return None
    parts, unpaired = [own, others], []
    donors = [pd.Index(part["donor"].unique()) for part in parts]
    shared = donors[0].intersection(donors[1])
    # With few pairs it is better to keep all donors; ignoring the pairs is cautious.
    paired = not units.are_pools and len(shared) >= max(2, min(map(len, donors)) / 2)
    if paired:
        unpaired, donors = list(donors[0].symmetric_difference(donors[1])), [shared, shared]
    elif pd.concat(parts).groupby("group")["donor"].nunique().max() == 1:
        # Other groups are no replicates of each other.
        parts, donors = [part.assign(donor="") for part in parts], [pd.Index([""])] * 2
    rows = [
        _combined(units.values[part.index[part["donor"] == donor].to_numpy()], units.are_counts)
        for part, names in zip(parts, donors, strict=True)
        for donor in names
    ]
    return Sides(np.array(rows, np.float32), len(donors[0]), paired, units.are_counts, unpaired)


def _combined(rows: csr_array, are_counts: bool) -> np.ndarray:
    if are_counts:
        return rows.sum(axis=0)
    signals = rows.toarray()
    return (signals / signals.mean(axis=1, keepdims=True)).mean(axis=0)
