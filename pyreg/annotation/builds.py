"""Telling GRCh37 from GRCh38 by positions alone: each has chromosomes that are longer."""

import pandas as pd
import pyarrow as pa

from pyreg.core.errors import InputError
from pyreg.model.contigs import contig_key
from pyreg.model.intervals import Intervals

GRCH37, GRCH38 = "GRCh37 (hg19)", "GRCh38 (hg38)"
AUTOSOMES = pd.DataFrame({
    GRCH37: [
        249250621, 243199373, 198022430, 191154276, 180915260, 171115067, 159138663, 146364022,
        141213431, 135534747, 135006516, 133851895, 115169878, 107349540, 102531392, 90354753,
        81195210, 78077248, 59128983, 63025520, 48129895, 51304566,
    ],
    GRCH38: [
        248956422, 242193529, 198295559, 190214555, 181538259, 170805979, 159345973, 145138636,
        138394717, 133797422, 135086622, 133275309, 114364328, 107043718, 101991189, 90338345,
        83257441, 80373285, 58617616, 64444167, 46709983, 50818468,
    ],
}, index=[str(number) for number in range(1, 23)])  # fmt: skip
# A window or a simulated block may run a little over a chromosome's end.
_WELL_PAST = 500_000


class BuildHints:
    """How far along each contig a file's variants reach, to set against the elements'."""

    def __init__(self) -> None:
        self._furthest: list[pa.Table] = []

    def add(self, batch: pa.Table) -> None:
        self._furthest.append(batch.group_by("chrom").aggregate([("start", "max")]))

    def check(self, source: str, elements: Intervals, other: str) -> None:
        """Raises if the variants fit only one of the builds, and the `elements` only the other."""
        found = pa.concat_tables(self._furthest).to_pandas()
        own, place = _only_build(found.set_index("chrom")["start_max"])
        furthest = pd.Series(elements.start).groupby(elements.contig).max()
        theirs, their_place = _only_build(furthest.set_axis(elements.contigs[furthest.index]))
        if own and theirs and own != theirs:
            raise InputError(
                f"the variants seem to be of another genome build: {place} exists only in {own}, "
                f"but {other} has {their_place}, which exists only in {theirs}. Lift the variants "
                "with `chain`",
                source,
            )


def _only_build(furthest: pd.Series) -> tuple[str, str]:
    """The one build that has all these positions, and one that the other lacks; or empty."""
    lengths = AUTOSOMES.reindex(furthest.index.map(contig_key)).set_axis(furthest.index)
    past = lengths.le(furthest, axis=0)
    is_telling = lengths.le(furthest - _WELL_PAST, axis=0).any(axis=1).to_numpy()
    if past.any().all() or not is_telling.any():
        return "", ""
    row = is_telling.argmax()
    return str(past.any().idxmin()), f"{furthest.index[row]}:{furthest.iloc[row] + 1:,}"
