"""The q columns of a run's rows, from the evidence in all of its pieces.

A row is true if its pair is linked in some group, which the decoys judge, and if its group is then
one of those, which the mixture in `sharing` judges.
"""

from collections.abc import Callable, Iterable

import numpy as np

from pyreg.core.parallel import batches
from pyreg.io.store.checkpoints import Piece
from pyreg.links.confidence.q_values import false_share
from pyreg.links.confidence.sharing import Sharing

# The mixture is fitted to pairs below the first local rate, and asked about those below the second.
_LIKELY, _POSSIBLE = 0.5, 0.9
# In pairs x groups.
_MOST_FITTED = 20_000
_LEAST_FITTED_PAIRS = 500
# Local rates are tallied in steps, finest near 0. Each counts as its step's upper end.
RATES = np.linspace(0, 1, 2001) ** 2


class Confidence:
    """Reads the pieces twice: to learn how groups share links, and to tally the local rates."""

    def __init__(
        self,
        pieces: Callable[[], Iterable[Piece]],
        q: np.ndarray,
        rates: np.ndarray,
        links: np.ndarray,
        testable: np.ndarray,
    ) -> None:
        """`q`, the local `rates` and the counts of `links` are by slot. `testable` masks groups."""
        self._q, self._rates, self._testable = q, rates, testable
        self._column = np.cumsum(testable) - 1
        if testable.sum() < 2:
            return
        likely = links[0].ravel() @ (rates[:-1] < _LIKELY)
        self._sharing, self._uneven = self._learn(pieces(), likely)
        own, lacking = np.zeros((len(testable), len(RATES))), np.zeros(len(RATES))
        for piece in pieces():
            of_rows, of_pairs = self._steps(piece)
            np.add.at(own, (piece["group"], of_rows), 1.0)
            np.add.at(lacking, of_pairs, 1.0)
        self._own, self._lacking = q_by_step(own), q_by_step(lacking)

    def _learn(self, pieces: Iterable[Piece], likely: int) -> tuple[Sharing, float]:
        """The mixture, and the share of likely links whose groups are remarkably uneven."""
        stride = likely // max(_MOST_FITTED // self._testable.sum(), _LEAST_FITTED_PAIRS) + 1
        sample, seen, uneven = [], 0, 0
        for piece in pieces:
            rate = self._rates[piece["slots"][:, 0]]
            pairs = np.flatnonzero(rate < _LIKELY)
            uneven += piece["uneven"][pairs].sum()
            pairs, seen = pairs[-seen % stride :: stride], seen + len(pairs)
            sample.append((piece["z"][pairs], piece["reach"][pairs], 1 - rate[pairs]))
        sharing = Sharing.fit(*map(np.concatenate, zip(*sample, strict=True)))
        return sharing, (uneven + 1) / (seen + 1)

    def _steps(self, piece: Piece) -> tuple[np.ndarray, np.ndarray]:
        """The local rates of the rows, and of each pair's being a link that some group lacks."""
        rate = np.append(self._rates[piece["slots"][:, 0]], 1)  # the last for untested pairs
        # A pair that is so nearly sure to be false needs no finer answer than even odds.
        presence, lacking = np.full((len(rate), self._testable.sum()), 0.5), np.zeros(len(rate))
        possible = np.flatnonzero(rate < _POSSIBLE)
        for span in batches(len(possible), _MOST_FITTED // presence.shape[1]):
            at = possible[span]
            presence[at], lacking[at] = self._sharing.presence(piece["z"][at], piece["reach"][at])
        # A link must be more uneven than depth and accessibility explain, as all false ones may be.
        lacking[:-1] *= piece["uneven"] * np.maximum(1 - rate[:-1] / self._uneven, 0)
        pair = piece["pair"]
        true = (1 - rate[pair]) * presence[pair, self._column[piece["group"]]] * piece["supported"]
        return steps(1 - true), steps(1 - lacking)

    def of(self, piece: Piece) -> np.ndarray:
        """`q`, `q_any` and `q_diff` x the piece's rows."""
        q_any, q_diff = np.vstack([self._q[piece["slots"]], np.ones(2)])[piece["pair"]].T
        if self._testable.sum() < 2:
            q, q_diff = np.where(piece["supported"], q_any, 1), np.full(len(q_any), np.nan)
        else:
            of_rows, of_pairs = self._steps(piece)
            q = self._own[piece["group"], of_rows]
            q_diff = np.minimum(q_diff, self._lacking[of_pairs][piece["pair"]])
        return np.array([np.where(self._testable[piece["group"]], q, np.nan), q_any, q_diff])


def steps(rates: np.ndarray) -> np.ndarray:
    """Positions in RATES."""
    return np.ceil(np.sqrt(np.clip(rates, 0, 1)) * (len(RATES) - 1)).astype(np.int64)


def q_by_step(counts: np.ndarray) -> np.ndarray:
    """The mean local rate of the links that are as good, from their counts along RATES.

    Many sure links would leave room in the mean for some that are more likely false than true. The
    cube of the local rate is a floor that keeps those above 0.1.
    """
    share = false_share(np.cumsum(counts * RATES, axis=-1), np.cumsum(counts, axis=-1), margin=0.5)
    share = np.where(counts > 0, np.minimum(share, 1), 1)
    return np.maximum(np.minimum.accumulate(share[..., ::-1], axis=-1)[..., ::-1], RATES**3)
