"""Genes: the one place where a name or ID is matched, and where a promoter is defined."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pyreg.core.arrays import Indices
from pyreg.model.intervals import Intervals, Located
from pyreg.options.common import PROMOTER_DOWNSTREAM, PROMOTER_UPSTREAM

_VERSIONED_ID = r"^(ENS[A-Z]*\d+)\.\d+(?:_\w+)?$"
# In GFF3, and in sequences made from it, a transcript's ID may follow its kind.
_VERSIONED_PART = r"^(?:transcript:|rna-)?(ENS[A-Z]*\d+|[NX][MR]_\d+|.*)(?:\.\d+(?:_\w+)?)?$"
# What a gene's copies add to its symbol: the L and S of Xenopus laevis, Ensembl's (1 of many), and
# the ID that tells two genes of one symbol apart.
_COPY = re.compile(r"(\.[LS]| \(\d+ of \w+\))?(_ENS[A-Z]*\d+)?$")
# Fish and frogs, whose symbols are in lower case, letter or number duplicates: gata1a, foxi4.1.
_DUPLICATE = re.compile(r"([a-z][a-z\d.-]{2,})(?:[ab]|\.\d+)")
# Genes in their own right, and no duplicates of FOS, JUN, MAF and REL.
_NO_DUPLICATES = ("fosb", "junb", "mafa", "mafb", "rela", "relb")


class GeneNames:
    """Distinct genes by symbol and, where known, by ID: an annotation's, a network's, a list's."""

    def __init__(self, names: Iterable[str], ids: Iterable[str] | None = None) -> None:
        self.names = pd.Index(list(names), dtype=object)
        self.ids = pd.Index([""] * len(self.names) if ids is None else list(ids), dtype=object)

    @staticmethod
    def listed(names: Iterable[str]) -> "GeneNames":
        """The genes of a list that may spell one in several ways, by its first spelling."""
        plain = unversioned(dict.fromkeys(names))
        return GeneNames(plain[~plain.map(str.casefold).duplicated()])

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"<{len(self):,} genes>"

    def find(self, *labels: Iterable[str], distinct: bool = False) -> Indices:
        """Each item's row, or -1: by symbol, else by ID, else by the symbol in another case.

        An Ensembl ID matches in any version. Further `labels` are other names of the same items.
        Of two genes with one symbol, the ID decides. With `distinct`, as for a table's rows,
        another case does not match a gene that is found.
        """
        plain = [unversioned(each) for each in labels]
        found = np.full(len(plain[0]), -1)
        lookups = self._namesakes, *self._lookups
        for lookup, folds in zip(lookups, (False, False, False, True), strict=True):
            for names in plain:
                open_ = np.flatnonzero(found < 0)
                keys = names[open_].map(str.casefold) if folds else names[open_]
                rows = lookup.reindex(keys, fill_value=-1).to_numpy()
                found[open_] = (
                    np.where(np.isin(rows, found), -1, rows) if folds and distinct else rows
                )
        return found

    def symbol(self, label: str) -> str | None:
        """The symbol of the gene that `find` gives for one label; quick enough for a loop."""
        plain = re.sub(_VERSIONED_ID, r"\1", label) if "." in label else label
        keys = zip(self._symbols, (plain, plain, plain.casefold()), strict=True)
        return next((symbols[key] for symbols, key in keys if key in symbols), None)

    def copies(self, *spellings: str) -> list[str]:
        """The genes that a TF of another species stands for, by the first spelling that finds any.

        They are its own gene and that gene's copies (`jun.L`, `jun.S`), or else its duplicates
        (`gata1a`, `gata1b`).
        """
        copies, duplicates = self._kin
        for label in filter(None, dict.fromkeys(spellings)):
            own = self.symbol(label)
            if found := [*filter(None, [own]), *copies.get(label.casefold(), ())]:
                return list(dict.fromkeys(found))
        # The fly's and the worm's symbols are in lower case too, but sna is no duplicate of sn.
        if spellings[0].islower() and spellings[0].isalpha():
            return []
        return next(filter(None, (duplicates.get(label.casefold()) for label in spellings)), [])

    def spelled(self, *labels: Iterable[str], distinct: bool = False) -> pd.Index:
        """Each item's symbol here, or else its first label that is not empty."""
        plain = [unversioned(each) for each in labels]
        rows = self.find(*plain, distinct=distinct)
        own = plain[0].where(plain[0] != "", plain[-1])
        return own.where(rows < 0, np.append(self.names, "")[rows])

    def among(self, names: Iterable[str]) -> "GeneNames":
        """The distinct `names`, with the IDs that are known here."""
        distinct = list(dict.fromkeys(names))
        return GeneNames(distinct, np.append(self.ids, "")[self.names.get_indexer(distinct)])

    @cached_property
    def _symbols(self) -> list[dict[str, str]]:
        return [dict(zip(rows.index, self.names[rows], strict=True)) for rows in self._lookups]

    @cached_property
    def _namesakes(self) -> pd.Series:
        """Rows by ID, of the genes that `namesake` has named."""
        ids = self._lookups[1]
        names = zip(self.names[ids], ids.index, strict=True)
        return ids[np.array([name.endswith(f"_{own}") for name, own in names], bool)]

    @cached_property
    def _kin(self) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
        """Copies and duplicates, each by the folded symbol that they add to."""
        copies: dict[str, list[str]] = {}
        duplicates: dict[str, list[str]] = {}
        ids = {row: own for own, row in self._namesakes.items()}
        for row, name in enumerate(map(str, self.names)):
            symbol = _COPY.sub("", name.removesuffix(f"_{ids[row]}") if row in ids else name)
            if symbol != name:
                copies.setdefault(symbol.casefold(), []).append(name)
            for stem in _stems(symbol):
                duplicates.setdefault(stem, []).append(name)
        return copies, duplicates

    @cached_property
    def _lookups(self) -> list[pd.Series]:
        """Rows by symbol, by ID and by folded symbol. A key that two genes share finds neither."""
        symbols = unversioned(self.names)
        keys = symbols, unversioned(self.ids), symbols.map(str.casefold)
        rows = np.arange(len(self))
        return [pd.Series(rows, key)[~key.duplicated(keep=False) & (key != "")] for key in keys]


class Genes(GeneNames):
    """An annotation: a row per gene name, and every annotated start.

    Attributes:
        bodies: Each gene's extent.
        forward: Whether it lies on the plus strand.
        tss: The first transcribed base of its principal transcript.
        starts: `gene position` of all distinct starts, the principal ones among them.
        parts: By the ID of a transcript, or of one of a gene's overlapping records, its name.
    """

    def __init__(
        self,
        names: Iterable[str],
        ids: Iterable[str],
        bodies: Intervals,
        forward: NDArray[np.bool_],
        tss: Indices,
        starts: pd.DataFrame | None = None,
        parts: pd.Series | None = None,
    ) -> None:
        super().__init__(names, ids)
        self.parts = pd.Series(dtype=object) if parts is None else parts
        self.bodies, self.forward, self.tss = bodies, forward, tss
        principal = pd.DataFrame({"gene": np.arange(len(tss)), "position": tss})
        self.starts = pd.concat([principal, starts]).drop_duplicates(ignore_index=True)

    def __getitem__(self, rows: Any) -> "Genes":
        """The genes at these distinct rows, or under this mask."""
        rows = np.arange(len(self))[rows]
        starts = self.starts.assign(gene=pd.Index(rows).get_indexer(self.starts["gene"]))
        own = self.bodies[rows], self.forward[rows], self.tss[rows], starts[starts["gene"] >= 0]
        return Genes(self.names[rows], self.ids[rows], *own, self.parts)

    @property
    def digests(self) -> tuple:
        return self.names, self.ids, self.bodies, self.forward, self.tss, self.starts

    def owners(self, labels: Iterable[str]) -> Indices:
        """The row of the gene that each label is one of the `parts` of, in any version, or -1."""
        return self._owners.reindex(unversioned(labels, _VERSIONED_PART), fill_value=-1).to_numpy()

    @cached_property
    def _owners(self) -> pd.Series:
        parts = unversioned(self.parts.index, _VERSIONED_PART)
        rows = pd.DataFrame({"part": parts, "row": self.names.get_indexer(self.parts)})
        return rows.drop_duplicates().drop_duplicates("part", keep=False).set_index("part")["row"]

    @property
    def table(self) -> pd.DataFrame:
        """`gene gene_id chrom start end strand tss`."""
        names = pd.DataFrame({"gene": self.names, "gene_id": self.ids})
        strand = np.where(self.forward, "+", "-").astype(object)
        return names.join(self.bodies.frame()).assign(strand=strand, tss=self.tss)

    def promoter_pairs(
        self,
        peaks: Located,
        upstream: int = PROMOTER_UPSTREAM,
        downstream: int = PROMOTER_DOWNSTREAM,
    ) -> tuple[Indices, Indices]:
        """The rows of each peak and of each gene that has a promoter under it, sorted by peak."""
        gene, position = self.starts.to_numpy().T
        forward = self.forward[gene]
        promoters = Intervals(self.bodies.contigs, self.bodies.contig[gene], position, position + 1)
        promoters = promoters.widened(
            np.where(forward, upstream, downstream), np.where(forward, downstream, upstream)
        )
        peak, promoter = Intervals.of(peaks).overlap_pairs(promoters)
        return np.divmod(np.unique(peak * len(self) + gene[promoter]), len(self))


def namesake(symbol: str, gene_id: str) -> str:
    """The name of a gene whose symbol another gene has."""
    return symbol + "_" + re.sub(_VERSIONED_ID, r"\1", gene_id)


def _stems(symbol: str) -> Iterator[str]:
    """What a symbol may be a duplicate of: fosaa of fosa and fos, sox17b.1 of sox17b and sox17."""
    for _ in range(3):
        shorter = _DUPLICATE.fullmatch(symbol)
        if symbol in _NO_DUPLICATES or not shorter:
            return
        yield (symbol := shorter[1])


def unversioned(names: Iterable[str], versioned: str = _VERSIONED_ID) -> pd.Index:
    """Ensembl IDs without their version, and other names as they are."""
    text = pa.array(list(map(str, names)), pa.large_string())
    plain = pc.replace_substring_regex(text, versioned, r"\1")
    return pd.Index(plain.to_numpy(zero_copy_only=False), dtype=object)
