"""The matrices of several samples, as one."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from pyreg.core.arrays import Indices
from pyreg.core.errors import InputError
from pyreg.core.record import Record
from pyreg.io.cells.barcodes import samples_in_turn
from pyreg.io.cells.features import of_kind, shared_features
from pyreg.io.cells.matrix import StoredMatrix
from pyreg.io.cells.sparse import stack_rows
from pyreg.io.samples.scales import are_counts
from pyreg.io.text import reading


@dataclass(frozen=True)
class StackedMatrix(StoredMatrix):
    """Each of `parts` is a source's name, its matrix, and its columns that are those of `var`.

    There are no embeddings: those of separate samples have nothing to do with each other.
    """

    parts: list[tuple[str, StoredMatrix, Indices]] = field(default_factory=list)

    @classmethod
    def of(
        cls, samples: dict[str, tuple[str, StoredMatrix]], kind: str, record: Record
    ) -> "StackedMatrix":
        names, matrices = zip(*samples.values(), strict=True)
        columns = shared_features(
            [(name, each.var) for name, each in samples.values()], kind, record
        )
        if kind == "peaks":
            others = matrices[0].var.index[~of_kind(matrices[0].var, kind, names[0])]
            record.leave_out("features", len(others), "not peaks", others)
        kinds = {}
        for name, each in samples.values():
            if not len(each.obs):
                raise InputError("the matrix holds no cells", name)
            with reading(name, KeyError, RuntimeError):
                is_counts = are_counts(each.first_values(name))
            kinds[is_counts, None if is_counts else each.log_base] = name
        if len(kinds) > 1:
            one, other, *_ = kinds.values()
            cause = f"its values and those of {other} are not on one scale; give counts for both"
            raise InputError(cause, one)
        return cls(
            None,
            pd.concat([each.obs for each in matrices]),
            matrices[0].var.iloc[columns[0]],
            log_base=matrices[0].log_base,
            layers=tuple(n for n in matrices[0].layers if all(n in m.layers for m in matrices)),
            samples=samples_in_turn({key: len(each.obs) for key, (_, each) in samples.items()}),
            parts=list(zip(names, matrices, columns, strict=True)),
        )

    @property
    def values_by_cell(self) -> int:
        sizes = [each.values_by_cell for _, each, _ in self.parts]
        return sum(sizes) if all(sizes) else 0

    def with_index_held(self) -> Self:
        return replace(self, parts=[(n, each.with_index_held(), c) for n, each, c in self.parts])

    def load(
        self,
        cells: NDArray[np.bool_],
        features: NDArray[np.bool_],
        source: str,
        signed: bool,
        threads: int | None = 1,
    ) -> csr_array:
        def blocks() -> Iterator[csr_array]:
            bounds = np.cumsum([len(each.obs) for _, each, _ in self.parts])
            for (name, each, columns), own in zip(
                self.parts, np.split(cells, bounds), strict=False
            ):
                if not own.any():
                    continue
                wanted, chosen = columns[features], np.zeros(len(each.var), bool)
                chosen[wanted] = True
                with reading(name, KeyError, RuntimeError):
                    block = each.load(own, chosen, name, signed, threads)
                if (np.diff(wanted) < 0).any():
                    block = block[:, wanted.argsort().argsort()]
                    block.sort_indices()
                yield block

        return stack_rows(blocks(), int(features.sum()))
