"""The solver on one thread: against gglasso, against CIRCE's QUIC, and by groups and peaks.

Usage: python bench/solver.py [gglasso] [quic] [sizes]. An error is the largest difference of an
entry from a fit at a tolerance of 1e-10.
"""

import contextlib
import io
import os
import sys
from functools import partial
from unittest import mock

import numpy as np
from common import DATA, best_time, print_table
from threadpoolctl import threadpool_limits

from pyreg._native import simd
from pyreg.links.fit.solver import joint_graphical_lasso

GROUPS = (1, 4, 13, 40)
PEAKS = (30, 100, 300, 1_000)
SAMPLES = 500


def window(groups: int, peaks: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Covariances and penalties for hubs of ten peaks, 5 kb apart, shared by the groups."""
    rng = np.random.default_rng(0)
    hubs = rng.standard_normal((groups, SAMPLES, peaks // 10)).repeat(10, axis=2)
    values = rng.standard_normal(hubs.shape) + rng.uniform(0, 0.8, peaks) * hubs
    covariances = values.transpose(0, 2, 1) @ values / SAMPLES
    distances = 5 * np.abs(np.subtract.outer(np.arange(peaks), np.arange(peaks)))
    l1 = 1 - np.maximum(distances, 1) ** -0.75
    return (covariances, 0.1 * l1, 0.0) if groups == 1 else (covariances, 0.07 * l1, 0.06)


def repeats(entries: int) -> int:
    return int(np.clip(10_000_000 // entries, 1, 200))


def against_gglasso() -> None:
    from gglasso.solver.admm_solver import ADMM_MGL

    covariances = np.load(DATA / "jgl" / "k13_p100.npz")["covariances"]
    exact = joint_graphical_lasso(covariances, 0.12, 0.2, tolerance=1e-10).precisions

    def peer() -> np.ndarray:
        start = np.array([np.eye(100)] * 13)
        with contextlib.redirect_stdout(io.StringIO()):
            return ADMM_MGL(covariances, 0.12, 0.2, "GGL", start, tol=1e-9, rtol=1e-8)[0]["Theta"]

    error = np.abs(peer() - exact).max()  # this first call also compiles it
    peer_seconds = best_time(peer)
    rows = [["gglasso", 1e3 * peer_seconds, f"{error:.0e}", "1×"]]
    paths = [path for path in ("avx2", "portable") if path in simd.available_paths()]
    for path, tolerance in [(paths[0], 1e-3), *((path, 1e-6) for path in paths)]:
        solve = partial(joint_graphical_lasso, covariances, 0.12, 0.2, tolerance=tolerance)
        with mock.patch.dict(os.environ, PYREG_SIMD=path):
            seconds = best_time(solve, 500)
        error = np.abs(solve().precisions - exact).max()
        name = f"pyreg, {path}, tolerance {tolerance:.0e}"
        rows.append([name, 1e3 * seconds, f"{error:.0e}", f"{peer_seconds / seconds:,.0f}×"])
    print_table(["solver", "ms", "error", "speed"], rows)


def against_quic() -> None:
    from circe.quic_graph_lasso import quic

    rows = []
    for peaks in PEAKS:
        covariances, l1, _ = window(1, peaks)
        exact = joint_graphical_lasso(covariances, l1, 0, tolerance=1e-10).precisions[0]
        for tolerance in np.logspace(-1, -8, 8):  # the loosest that comes within 1e-4
            peer = partial(quic, covariances[0], l1, tol=tolerance)
            if (peer_error := np.abs(peer()[0] - exact).max()) < 1e-4:
                break
        solve = partial(joint_graphical_lasso, covariances, l1, 0)
        error = np.abs(solve().precisions[0] - exact).max()
        theirs, ours = (best_time(work, repeats(20 * peaks**2)) for work in (peer, solve))
        errors = f"{peer_error:.0e}, {error:.0e}"
        rows.append([peaks, 1e3 * theirs, 1e3 * ours, errors, f"{theirs / ours:.1f}×"])
    print_table(["peaks", "QUIC, ms", "pyreg, ms", "errors", "speed"], rows)


def time_and_density(groups: int, peaks: int) -> tuple[float, float]:
    problem, counts = window(groups, peaks), []

    def solve() -> None:
        counts.append(np.count_nonzero(joint_graphical_lasso(*problem).precisions[0]))

    seconds = best_time(solve, repeats(2 * groups * peaks**2))
    return 1e3 * seconds, (counts[0] / peaks - 1) / (peaks - 1)


def by_size() -> None:
    rows = []
    for groups in GROUPS:
        row: list[object] = [groups]
        for peaks in PEAKS:
            milliseconds, density = time_and_density(groups, peaks)
            digits = ",.0f" if milliseconds >= 100 else ".3g"
            row.append(f"{milliseconds:{digits}} ms ({density:.0%})")
            print(f"{groups} groups, {peaks} peaks: {row[-1]}", file=sys.stderr)
        rows.append(row)
    print_table(["groups", *(f"{peaks:,} peaks" for peaks in PEAKS)], rows)


if __name__ == "__main__":
    parts = {"gglasso": against_gglasso, "quic": against_quic, "sizes": by_size}
    with threadpool_limits(1):
        for part in sys.argv[1:] or parts:
            parts[part]()
            print(flush=True)
