"""Turns finished pieces into rows of the links table, and keeps the tally."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa

from pyreg.core.log import log
from pyreg.core.parallel import ordered_map
from pyreg.core.record import Record
from pyreg.core.thresholds import CONFIDENT_Q
from pyreg.io.store.checkpoints import Piece
from pyreg.links.confidence.q_values import rates_by_slot
from pyreg.links.confidence.rates import Confidence
from pyreg.links.fit.groups import MIN_CELLS_FOR_Q, Group
from pyreg.links.fit.selection import FitPlan
from pyreg.model.intervals import PLACE
from pyreg.options.common import Q_COLUMNS

MIN_DISTINCT_DECOYS = 1_000
_FOR_Q = ("link_counts", "decoy_counts", "pairs_per_band", "decoys_per_band")
_SUMMED = ("pairs", "unresolved", "conflicts", *_FOR_Q)


class LinkTable:
    """Needs every piece first, since a q depends on the whole genome; then gives rows by piece."""

    def __init__(
        self,
        pieces: Callable[[], Iterable[Piece]],
        decoy_pool: int | None,
        groups: list[Group],
        plan: FitPlan,
        with_coordinates: bool,
        record: Record,
    ) -> None:
        """Without a `decoy_pool`, no q is asked for."""
        self._record, self._pieces = record, pieces
        self._names = [group.name for group in groups]
        self._order = [self._names.index(name) for name in plan.order]
        self._testable = np.array([group.testable for group in groups])
        self._peaks = pa.Table.from_pandas(plan.peaks.frame().assign(name=plan.peaks.names))
        self._shown, self._outside = plan.shown, 0
        self._with_coordinates = with_coordinates
        self._links, self._passing = np.zeros((2, len(groups)), np.int64)
        totals: Piece = {}
        for piece in pieces():
            totals |= {key: totals.get(key, 0) + piece[key] for key in _SUMMED if key in piece}
        self._pairs = int(totals["pairs"])
        record.checks |= {"pairs": self._pairs, "sign_conflicts": int(totals["conflicts"])}
        record.checks["unresolved_pairs"] = int(totals["unresolved"])
        self._q = None if decoy_pool is None else self._estimate_q(totals, decoy_pool - self._pairs)

    def _estimate_q(self, totals: Piece, distinct_decoys: int) -> Confidence | None:
        too_few_cells = f"fewer than {MIN_CELLS_FOR_Q} cells beyond the number of covariates"
        if not self._testable.any():
            self._explain("q, q_any and q_diff are missing", f"each group has {too_few_cells}")
            return None
        decoys = int(totals["decoys_per_band"].sum())
        self._record.checks["decoys"] = decoys
        if distinct_decoys < MIN_DISTINCT_DECOYS or decoys < totals["pairs_per_band"].sum():
            why = "too few peaks lie more than a window apart to make decoys from"
            self._explain("q, q_any and q_diff are missing", why)
            return None
        if not self._testable.all():
            small = ", ".join(np.array(self._names)[~self._testable])
            self._explain(f"q is missing for {small}", too_few_cells)
        if self._testable.sum() < 2:
            self._explain("q_diff is missing", "it needs two groups with a q")
        links, false, pairs, drawn = (totals[key] for key in _FOR_Q)
        rates = rates_by_slot(links, false, pairs, drawn, distinct_decoys, self._testable.sum())
        return Confidence(self._pieces, *rates, links, self._testable)

    def _explain(self, what: str, why: str) -> None:
        log.warning("%s: %s", what, why)
        self._record.checks.setdefault("missing_q", []).append(f"{what}: {why}")

    def batches(self, count: int, threads: int | None) -> Iterator[pa.Table]:
        """Each piece's rows. After the last, the tally is shown and recorded."""
        made = ordered_map(
            self._rows,
            self._pieces(),
            threads=threads,
            description="Writing",
            total=count,
            bulky=True,
        )
        for rows, outside, links, passing in made:
            self._outside += outside
            self._links += links
            self._passing += passing
            yield rows
        self._summarise()

    def _rows(self, piece: Piece) -> tuple[pa.Table, int, np.ndarray, np.ndarray]:
        """Also how many links lie outside the region, and each group's links and confident ones."""
        left, right, groups = piece["left"], piece["right"], len(self._names)
        rows = np.flatnonzero(self._shown[left] & self._shown[right])
        if self._order != sorted(self._order):
            pair = np.cumsum(np.diff(left, prepend=0) | np.diff(right, prepend=0) != 0)
            rank = pair * groups + np.argsort(self._order)[piece["group"]]
            rows = rows[rank[rows].argsort(kind="stable")]
        q = np.full((3, len(rows)), np.nan)
        if self._q is not None and len(rows):
            q = self._q.of(piece).take(rows, axis=1)
        piece = {key: piece[key].take(rows) for key in ("left", "right", "group", "score")}
        group = piece["group"]
        links = np.bincount(group[~np.isnan(piece["score"])], minlength=groups)
        passing = np.bincount(group[q[0] <= CONFIDENT_Q], minlength=groups)
        columns = {
            "peak1": self._peaks["name"].take(piece["left"]),
            "peak2": self._peaks["name"].take(piece["right"]),
            "group": pa.array(self._names).take(group),
        }
        for name, values in zip(["score", *Q_COLUMNS], [piece["score"], *q], strict=True):
            columns[name] = pa.array(values, from_pandas=True)
        if self._with_coordinates:
            for number, side in enumerate(["left", "right"], 1):
                for name in PLACE:
                    columns[f"{name}{number}"] = self._peaks[name].take(piece[side])
        return pa.table(columns), len(left) - len(rows), links, passing

    def _summarise(self) -> None:
        self._record.leave_out("links", self._outside, "a peak outside `region`")
        has_q = self._testable & (self._q is not None)
        links = {self._names[k]: int(self._links[k]) for k in self._order}
        passing = {self._names[k]: self._passing[k] if has_q[k] else None for k in self._order}
        self._record.checks |= {
            "links_per_group": links,
            f"links_at_q_{CONFIDENT_Q}": passing,
            "density": (self._links.sum() + self._outside) / len(self._names) / self._pairs,
        }
        width = max(map(len, [*self._names, "group"]))
        log.info("%-*s %12s %12s", width, "group", "links", f"q <= {CONFIDENT_Q}")
        for name, count in passing.items():
            shown = "no q" if count is None else f"{count:,}"
            log.info("%-*s %12s %12s", width, name, f"{links[name]:,}", shown)
