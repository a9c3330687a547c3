"""Which cells are the same in two lists, where merging samples has changed their barcodes.

Each list is cut into parts, a sample each: by file, by the text around the barcodes, or by a
column. Two parts are one sample if they have one name, or if they alone share most of their
barcodes. Order is never taken for evidence.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from pyreg.core.arrays import Indices
from pyreg.core.errors import InputError, first_names
from pyreg.core.log import log
from pyreg.core.names import name_key

SAMPLE = "sample"
BASES = "[ACGTN]{8,}"
# Two 10x runs share up to a few percent of their barcodes by chance.
LEAST_SHARED = 0.05
_FAR_ABOVE_CHANCE = 0.3

_BARCODE = f"{BASES}(?:[^A-Za-z0-9][ACGTN]{{6,}})*"
# As Seurat, ArchR, SnapATAC2, anndata and Cell Ranger's aggregation table call it.
_SAMPLE_COLUMNS = (
    *("library", "libraryid", "gemwell", "origident", "sample", "sampleid", "samplename"),
    *("batch", "dataset"),
)
_MOST_PARTS = 2_000
_BY_BASES = f"^(?P<prefix>.*?)(?P<core>{_BARCODE})(?P<suffix>.*)$"
# Fewer cells than this say nothing by being in another sample, or by not being there.
_TELLING_CELLS = 20


class UndecidedError(InputError):
    """The barcodes do not show which cells are the same."""


class AmbiguousError(UndecidedError):
    """They fit in more than one way."""


@dataclass(frozen=True, eq=False)
class Barcodes:
    """`samples` names the file that each is from, and `columns` has a row for each."""

    source: str
    names: pd.Index
    samples: pd.Categorical | None = None
    columns: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def files(self) -> list[str]:
        return [] if self.samples is None else list(self.samples.categories)

    @cached_property
    def text(self) -> pa.Array:
        return pa.array(self.names.to_numpy(object), pa.large_string())

    @cached_property
    def is_decorated(self) -> bool:
        """Whether some barcode has more around it than Cell Ranger's -1."""
        is_bare = pc.match_substring_regex(self.text, f"^{_BARCODE}(?:-1)?$")
        return bool(
            pc.any(pc.match_substring_regex(self.text.filter(pc.invert(is_bare)), BASES)).as_py()
        )

    @cached_property
    def with_repeats(self) -> "Barcodes":
        """As before `obs_names_make_unique` or R's `make.unique`, which number only the repeats."""
        for bare in (f"{_BARCODE}-1", _BARCODE) if self.is_decorated else ():
            found = pc.extract_regex(self.text, rf"^(?P<bare>{bare})(?P<number>[-.]\d+|)$")
            if not found.null_count and pc.any(pc.equal(found.field("number"), "")).as_py():
                return replace(self, names=pd.Index(found.field("bare").to_pandas()))
        return self


@dataclass(frozen=True)
class Found:
    """For each cell of a list, its place in another.

    Attributes:
        rows: Its row there, or -1.
        kin: The row of some cell of its sample there, or -1. None if the lists were joined by name.
        barcodes: How it is spelled there, or would be.
        labels: What its own list calls its sample.
    """

    rows: Indices
    barcodes: pd.Index
    kin: Indices | None = None
    labels: np.ndarray | None = None


def samples_in_turn(lengths: dict[str, int]) -> pd.Categorical:
    codes = np.repeat(np.arange(len(lengths)), list(lengths.values()))
    return pd.Categorical.from_codes(codes, list(lengths))


def with_sample(samples: Collection[str], barcodes: pd.Index) -> pd.Index:
    """As ArchR names cells."""
    return pd.Index(np.asarray(samples, object) + "#" + barcodes.to_numpy(object)).astype(str)


def sample_columns(table: pd.DataFrame, files: Collection[str]) -> list[pd.Series]:
    """The columns that may say which sample a cell is of, the likeliest first."""
    keys = list(map(name_key, table.columns))
    found = [keys.index(key) for key in _SAMPLE_COLUMNS if key in keys]
    # Clusters have numbers for names too.
    words = {key for key in map(name_key, files) if not key.isdigit()}
    for position in range(len(keys) if words else 0):
        values = table.iloc[:, position]
        if position not in found and not pd.api.types.is_numeric_dtype(values):
            labels = values.dropna().astype(str).unique()
            if len(labels) <= _MOST_PARTS and words <= set(map(name_key, labels)):
                found.append(position)
    return [table.iloc[:, position] for position in found]


def find_cells(
    own: Barcodes, other: Barcodes, least: float = LEAST_SHARED, every_file: bool = True
) -> Found:
    """Where the cells of `other` are in `own`.

    Samples of one name must share `least` of the smaller's barcodes. With `every_file`, each of
    the files of `own` must hold some of the cells.
    """
    plain = own.with_repeats, other.with_repeats
    were_numbered = plain != (own, other) and not own.names.equals(other.names)
    is_listed = own.names.isin(other.names)
    shared, fewer = own.names[is_listed], min(len(own.names), len(other.names))
    is_joinable = other.names.is_unique and shared.is_unique
    # The -1 of a sample's own file is not the -1 of several samples together.
    is_alike = own.is_decorated == other.is_decorated
    is_alike |= were_numbered and len(shared) == len(other.names)
    are_files = max(len(own.files), len(other.files)) > 1
    is_sound = were_numbered or len(shared) == fewer or _agree_on_samples(own, other)
    is_settled = is_joinable and is_alike and is_sound and 2 * len(shared) > fewer
    doubts = []
    if not is_settled or were_numbered or (are_files and not own.is_decorated):
        for ours, theirs in _cuts(*plain, is_sound):
            try:
                return _found(ours, theirs, _pair_parts(ours, theirs, least, every_file))
            except UndecidedError as doubt:
                doubts.append(doubt)
    if is_joinable and len(shared) and is_alike:
        is_trusted = not (every_file and len(own.files) > 1) or _all_listed(own, is_listed, other)
    else:  # the caller says that nothing is shared
        is_trusted = not len(shared) and not are_files and not any(map(_is_ambiguous, doubts))
    if not (is_trusted and (is_sound or not len(shared))):
        raise max(doubts or [_repeated(*plain)], key=_is_ambiguous)
    if were_numbered and len(shared):
        log.warning(
            "The cells of %s and %s are matched by name, but a repeated barcode was numbered by "
            "its order. Unless one was made from the other, give both a column %r.",
            *(own.source, other.source, SAMPLE),
        )
    rows = np.append(np.flatnonzero(is_listed), -1)
    return Found(rows[shared.get_indexer(other.names)], other.names)


def _agree_on_samples(own: Barcodes, other: Barcodes) -> bool:
    """Whether a prefix or suffix that both have is one sample's, as two merges' may not be."""
    if not (own.is_decorated and other.is_decorated):
        return True
    sides = []
    for side, rival in [(own, other), (other, own)]:
        is_shared = pd.Series(side.names.isin(rival.names))
        affixes = pc.replace_substring_regex(side.text, _BARCODE, " ", max_replacements=1)
        sides.append(is_shared.groupby(affixes.to_pandas()).agg(["sum", "size"]))
    ours, theirs = sides[0].align(sides[1], join="inner", axis=0)
    fewer = np.minimum(ours["size"], theirs["size"])
    return not ((fewer >= _TELLING_CELLS) & (ours["sum"] < LEAST_SHARED * fewer)).any()


@dataclass(frozen=True, eq=False)
class _Parts:
    """A list cut into samples. `split` has `prefix core suffix`; a `part` of -1 is none."""

    of: Barcodes
    split: pd.DataFrame
    part: Indices
    column: pd.Series | None = None

    @cached_property
    def first(self) -> Indices:
        parts, rows = np.unique(self.part, return_index=True)
        return rows[parts >= 0]

    @cached_property
    def names(self) -> list[tuple[str, set[str], set[str]]]:
        """Per part its label, and the names and the serial numbers that no other part has."""
        named = []
        for row in self.first:
            prefix, _, suffix = self.split.iloc[row]
            file = "" if self.of.samples is None else self.of.samples[row]
            suffix = name_key(re.sub(r"^[-.]1(?=[^A-Za-z0-9])", "", suffix))
            number, word = (suffix, "") if suffix.isdigit() else ("", suffix)
            if self.column is None:
                label = file if len(self.of.files) > 1 else prefix or suffix or file
                named.append((label, {name_key(file), name_key(prefix), word}, {number}))
            else:
                label = str(self.column.iloc[row])
                named.append((label, {name_key(label)}, set()))
        labels, words, numbers = zip(*named, strict=True)
        # Nothing follows from the -1 that Cell Ranger gives to every sample.
        if not self.of.is_decorated and self.split["suffix"].iloc[0] == "-1":
            numbers = (set(),) * len(labels)
        return list(zip(labels, _unshared(words), _unshared(numbers), strict=True))

    def described(self, part: int | np.integer) -> str:
        row, label = self.first[part], self.names[part][0]
        if self.column is not None:
            return f"the cells of {self.of.source} whose {self.column.name} is {label!r}"
        if len(self.of.files) > 1:
            return f"the cells of the sample {label!r} (such as {self.of.names[row]})"
        return f"the cells such as {self.of.names[row]} of {self.of.source}"


def _cuts(own: Barcodes, other: Barcodes, are_names_sound: bool) -> Iterator[tuple[_Parts, _Parts]]:
    """First with the barcodes known by their bases, and then by the samples' names around them."""
    patterns = []
    if all(pc.any(pc.match_substring_regex(side.text, BASES)).as_py() for side in (own, other)):
        patterns.append((_BY_BASES, _BY_BASES))
    if not patterns or (own.is_decorated and other.is_decorated and are_names_sound):
        patterns.append((_around(other.files, own), _around(own.files, other)))
    for ours, theirs in patterns:
        their_cuts = _cut(other, theirs, own.files)
        yield from ((one, two) for one in _cut(own, ours, other.files) for two in their_cuts)


def _around(files: list[str], side: Barcodes) -> str:
    if not files or len(side.files) > 1:
        return "^(?P<prefix>)(?P<core>.*)(?P<suffix>)$"
    names = "|".join(rf"\Q{name}\E" for name in sorted(files, key=len, reverse=True))
    prefix, suffix = f"(?:{names})[^A-Za-z0-9]+", f"[^A-Za-z0-9]+(?:{names})"
    return f"^(?P<prefix>{prefix}|)(?P<core>.+?)(?P<suffix>{suffix}|)$"


def _cut(side: Barcodes, pattern: str, other_files: list[str]) -> list[_Parts]:
    """The ways to cut a list so that no part has a barcode twice, the likeliest first."""
    found = pc.extract_regex(side.text, pattern)
    unsplit = {"prefix": "", "core": side.text, "suffix": ""}
    fields = {key: pc.coalesce(pc.struct_field(found, key), rest) for key, rest in unsplit.items()}
    split = pa.table(fields).to_pandas()
    keys = ["prefix", "suffix", *([] if side.samples is None else [side.samples.codes])]
    by_text = _Parts(side, split, split.groupby(keys, sort=False).ngroup().to_numpy())
    columns = [] if len(side.files) > 1 else sample_columns(side.columns, other_files)
    by_column = [_Parts(side, split, _sample_codes(column), column) for column in columns]
    cuts = [by_text, *by_column] if len(by_text.first) > 1 else [*by_column, by_text]
    core = pd.factorize(split["core"])[0]
    return [
        cut
        for cut in cuts
        if 0 < len(cut.first) <= _MOST_PARTS
        and pd.Index((cut.part.astype(np.int64) * len(core) + core)[cut.part >= 0]).is_unique
    ]


def _sample_codes(column: pd.Series) -> Indices:
    """Samples are one in any case and punctuation, as their files are."""
    codes, labels = pd.factorize(column)
    return np.append(pd.factorize(labels.astype(str).map(name_key))[0], -1)[codes]


def _pair_parts(ours: _Parts, theirs: _Parts, least: float, every_file: bool) -> Indices:
    """For each of their parts, ours or -1."""
    remedy = _remedy(*sorted((ours, theirs), key=lambda side: -max(len(side.of.files), 1)))
    members = _members(ours, theirs)
    share = _shares(*members)
    is_most = share > 0.5
    is_named = np.array(
        [[bool(w & (v | m) or v & n) for _, v, m in theirs.names] for _, w, n in ours.names]
    )
    is_named &= _is_alone(is_named)
    for one, two in np.argwhere(is_named & ~is_most):
        rivals = [ours.described(i) for i in np.flatnonzero(is_most[:, two])[:1]]
        rivals += [theirs.described(j) for j in np.flatnonzero(is_most[one])[:1]]
        if rivals:
            raise InputError(
                f"{ours.described(one)} and {theirs.described(two)} are named alike, but one of "
                f"them has the barcodes of {rivals[0]}. Are two samples' names swapped?"
            )
    is_open = is_most & ~is_named.any(axis=0) & ~is_named.any(axis=1, keepdims=True)
    for one, two in np.argwhere(is_open & ~_is_alone(is_most))[:1]:
        rivals = [ours.described(i) for i in np.flatnonzero(is_most[:, two]) if i != one]
        rivals += [theirs.described(j) for j in np.flatnonzero(is_most[one]) if j != two]
        raise AmbiguousError(
            f"the samples cannot be told apart: {ours.described(one)}, {theirs.described(two)} and "
            f"{rivals[0]} have the same barcodes. {remedy}"
        )
    # Plates share all their barcodes, so these do not outweigh two different names.
    if share.size == 1 and all(re.search("[A-Za-z]", _affixes(side)) for side in (ours, theirs)):
        is_open[:] = False
    for one, two in np.argwhere(is_open):
        _require_one_sample((ours, theirs), members, (one, two))
    pairs = is_open | (is_named & (share >= least))
    found = pairs.any(axis=1)
    # Either list may hold further samples, but some left over on both sides point to a mistake.
    is_lacking = ~found & ~pairs.any(axis=0).all()
    if every_file and ours.of.samples is not None:
        files = ours.of.samples.codes[ours.first]
        is_lacking |= ~np.isin(files, files[found])
    for one in np.flatnonzero(is_lacking)[:1]:
        raise UndecidedError(
            f"{ours.described(one)} match no sample of {theirs.of.source}, which has "
            f"{', '.join(first_names(theirs.of.names[theirs.first]))}. If they are not meant to "
            f"be used, leave their file out. {remedy}"
        )
    return np.where(pairs.any(axis=0), pairs.argmax(axis=0), -1)


def _is_ambiguous(doubt: InputError) -> bool:
    return isinstance(doubt, AmbiguousError)


def _unshared(sets: Collection[set[str]]) -> list[set[str]]:
    uses = Counter(name for each in sets for name in each if name)
    return [{name for name in each if uses[name] == 1} for each in sets]


def _affixes(parts: _Parts) -> str:
    return "".join(parts.split[["prefix", "suffix"]].iloc[0])


def _is_alone(pairs: np.ndarray) -> np.ndarray:
    return (pairs.sum(axis=0) == 1) & (pairs.sum(axis=1, keepdims=True) == 1)


def _members(ours: _Parts, theirs: _Parts) -> list[csr_array]:
    """For each side, its parts x the barcodes of both."""
    codes, cores = pd.factorize(pd.concat([ours.split["core"], theirs.split["core"]]))
    members = []
    for parts, core in zip((ours, theirs), np.split(codes, [len(ours.part)]), strict=True):
        at = parts.part[parts.part >= 0], core[parts.part >= 0]
        members.append(csr_array((np.ones(len(at[0])), at), (len(parts.first), len(cores))))
    return members


def _shares(ours: csr_array, theirs: csr_array) -> np.ndarray:
    """For each two parts, how much of the smaller the other has."""
    return (ours @ theirs.T).toarray() / np.minimum.outer(ours.sum(axis=1), theirs.sum(axis=1))


def _require_one_sample(
    sides: tuple[_Parts, _Parts], members: list[csr_array], pair: tuple[int, int]
) -> None:
    """A part may share most of its barcodes with one sample, and yet hold another as well."""
    for this, that in [(0, 1), (1, 0)]:
        own = members[this][[pair[this]]]
        rest = own - own * members[that][[pair[that]]]
        if rest.nnz < _TELLING_CELLS:
            continue
        is_large = members[that].sum(axis=1) >= _TELLING_CELLS
        is_inside = is_large & (_shares(rest, members[that])[0] > _FAR_ABOVE_CHANCE)
        for rival in np.flatnonzero(is_inside)[:1]:
            raise AmbiguousError(
                f"the samples cannot be told apart: {sides[this].described(pair[this])} include "
                f"both {sides[that].described(pair[that])} and {sides[that].described(rival)}. "
                + _remedy(sides[that], sides[this])
            )


def _found(ours: _Parts, theirs: _Parts, pairs: Indices) -> Found:
    for two in np.flatnonzero(pairs >= 0):
        log.debug("Matched %s with %s.", ours.described(pairs[two]), theirs.described(two))
    part = np.append(pairs, -1)[theirs.part]
    kin = np.append(ours.first, -1)[part]
    placed = np.flatnonzero(ours.part >= 0)
    known = pd.MultiIndex.from_arrays([ours.part[placed], ours.split["core"].iloc[placed]])
    at = known.get_indexer(pd.MultiIndex.from_arrays([part, theirs.split["core"]]))
    prefix, suffix = (ours.split[key].to_numpy(object)[kin] for key in ("prefix", "suffix"))
    barcodes = pd.Index(prefix + theirs.split["core"].to_numpy(object) + suffix)
    labels = np.array([label for label, _, _ in theirs.names], object)[theirs.part]
    return Found(np.append(placed, -1)[at], barcodes, kin, labels)


def _all_listed(own: Barcodes, is_listed: np.ndarray, other: Barcodes) -> bool:
    """Whether each file has more of the other list's names than chance would give it."""
    assert own.samples is not None
    sizes = np.minimum(np.bincount(own.samples.codes), len(other.names))
    return bool((np.bincount(own.samples.codes, is_listed) >= LEAST_SHARED * sizes).all())


def _remedy(named: _Parts, listed: _Parts) -> str:
    """How the cells of `listed` can take the names of the other side's samples."""
    own, labels = (
        first_names(label.strip("_#:.-") for label, _, _ in side.names) for side in (named, listed)
    )
    remedy = f"Give the cells of {listed.of.source} a column {SAMPLE!r} that names their samples"
    remedy += f" ({', '.join(own)})"
    if len(labels) > 1 and len(named.of.files) == len(named.first):
        remedy += f", or name each file as those cells' sample is named: {labels[0]}=PATH"
    return remedy + "."


def _repeated(own: Barcodes, other: Barcodes) -> AmbiguousError:
    side = max(own, other, key=lambda s: (not s.names.is_unique, not sample_columns(s.columns, ())))
    listed = ", ".join(first_names(side.names[side.names.duplicated()]))
    return AmbiguousError(
        f"barcodes repeat ({listed}), so its cells cannot be matched with those of "
        f"{(own if side is other else other).source}; give it a column {SAMPLE!r} that names "
        "each cell's sample",
        side.source,
    )
