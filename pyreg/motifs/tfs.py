"""Which transcription factors bind which motifs."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain

import numpy as np
import pandas as pd

from pyreg.core.errors import InputError, first_names, no_match
from pyreg.core.log import silenced
from pyreg.core.record import Record, source_name
from pyreg.io.reference.motif_tfs import read_motif_tfs
from pyreg.io.reference.motifs import Motifs
from pyreg.io.tables import TableSource
from pyreg.model.genes import GeneNames

# HOMER's family in brackets, with remarks such as DR1, and a treatment such as +il21; ENCODE's
# counter of discovered motifs; nuclear factor I and two promoter elements. DR1, IL21, DISC1, NF1,
# GFY and MED1 are genes too, but other ones.
_NOT_A_TF = re.compile(r"\(.*?\)(,[^/]*)?|\+il\d+|_disc\d+|\b(NF1|GFY)\b|MED-1\b")
# JASPAR names a motif by its genes, which older releases follow with the number of a variant.
_JASPAR_NAME = re.compile(r"(?:MA|UN)\d+\.\d+ (.+)")
_VARIANT = re.compile(r"(\(var\.\d+\)|_Z?\d[\d-]*)$")
# In the fly's Su(H), E(z) and l(3)neo38, the brackets belong to the symbol.
_FLY_SYMBOL = re.compile(r"(?<![^\s:_])(?:[A-Za-z]|[A-Za-z][a-z])\(\w+\)[^\s:_]*")
# A hyphen joins two TFs, as in OCT4-SOX2, but not in ceh-22 or Abd-B.
_JOINING_HYPHEN = re.compile(r"-(?!\d|[A-Za-z]$)")
# What libraries append to a TF's name, and the accessions that some put before it.
_LIBRARY_SUFFIX = re.compile(r"(_(HUMAN|MOUSE)\b|\.H\d\d[A-Z]|_known\d|_disc\d).*")
_ACCESSION = re.compile(r"^[A-Z]{2}\d{4}\.\d+_")
# TRANSFAC puts the taxon before a name, as in V$MYOD_01.
_TAXON = re.compile(r"\b[A-Z]\$")
# MEME's copy of CIS-BP brackets the TF that an inferred motif was measured for, and its species.
_CIS_BP_SOURCE = re.compile(r"(?<= )\((\S+?)\)_\(\S+$")
# HOCOMOCO names a TF by its five letters in UniProt, which shorten whole families alike.
_UNIPROT_NAME = re.compile(r"(\w{1,5}?)(?:_HUMAN|_MOUSE)?\.H\d\d[A-Z]")
_UNIPROT_FAMILIES = {
    r"ZN?(?=\d{3})": "ZNF", r"ZBT(?=\d)": "ZBTB", r"ZSC(?=\d)": "ZSCAN", r"ZKSC(?=\d)": "ZKSCAN",
    r"HX(?=[A-D]\d)": "HOX", r"PO(?=\dF)": "POU", r"NKX(\d)(?=\d)": r"NKX\1-", r"NFAC": "NFATC",
    r"AP2(?=[A-E])": "TFAP2", r"STA5": "STAT5", r"PRD(?=\d)": "PRDM", r"BHE(?=\d)": "BHLHE",
}  # fmt: skip
# Pairs from CAP-SELEX, as in ETV7_TBX21_1/taiple.
_SELEX_PAIR = re.compile(r"[A-Z][A-Z\d-]+_[A-Z][A-Z\d-]+_\d+/")
# The `remoteness` of a motif that a table gives to a TF, but that is not named for it, and
# of one that was only found in its ChIP peaks.
BORROWED, DISCOVERED = 2, 4

# A run stops if it keeps less than this share both of its motifs and of the TFs to be expected.
_LEAST_SHARE = 0.05
# The expected TFs among any genes, set high: a library covers about one gene in twenty.
_TF_SHARE = 0.2

# Protein names that motif libraries use in place of the gene's symbol.
_SYMBOLS = {
    "pu.1": "spi1", "p53": "tp53", "p63": "tp63", "p73": "tp73", "p65": "rela", "p50": "nfkb1",
    "oct2": "pou2f2", "oct4": "pou5f1", "oct6": "pou3f1", "brn1": "pou3f3", "brn2": "pou3f2",
    "scl": "tal1", "e2a": "tcf3", "heb": "tcf12", "tbet": "tbx21", "hnf6": "onecut1",
    "fra1": "fosl1", "fra2": "fosl2", "chop": "ddit3", "bmal1": "arntl", "boris": "ctcfl",
    "cmyc": "myc", "n-myc": "mycn", "myod": "myod1", "eklf": "klf1", "pit1": "pou1f1",
}  # fmt: skip


def motif_tf_pairs(
    motifs: Motifs,
    table: TableSource | None,
    genes: GeneNames,
    record: Record,
    *,
    only_tfs: bool = False,
) -> pd.DataFrame:
    """Distinct pairs of `motif` (a position in `motifs`) and `TF` (spelled as in `genes`).

    `table` lists a motif and a TF per row. Without it the TFs are read from the motifs' names.
    IDs match, names in any case, and a gene's copies, so a human library serves mice, frogs and
    fish. `FOS::JUN` is two TFs.
    `only_tfs` says that `genes` are a choice of TFs, so that most motifs are expected to go unused.
    """
    symbols = genes.names
    if table is None:
        pairs = [(i, tf) for i, name in enumerate(motifs.names) for tf in _tfs_in_name(name, genes)]
        if not pairs:
            raise no_match("TF", motifs.origin, motifs.names, "the list of genes", symbols)
        offered = len(motifs)
    else:
        pairs, listed = _listed_pairs(motifs, table, genes, record)
        offered = min(len(motifs), listed)  # a short table is a choice of motifs
    frame = pd.DataFrame(sorted(set(pairs)), columns=["motif", "TF"])
    unused = [motifs.names[i] for i in np.setdiff1d(np.arange(len(motifs)), frame["motif"])]
    used, tfs = len(motifs) - len(unused), set(frame["TF"])

    remedy = (
        f"The genes are named like {', '.join(first_names(symbols))}. Give motifs of their "
        "species, or a `motif_tfs` table that names the motifs as the library does and the TFs as "
        "the genes are named; it may list as few as you mean to use."
    )
    fewest = (
        _LEAST_SHARE * len(symbols) if only_tfs else max(_LEAST_SHARE * _TF_SHARE * len(symbols), 2)
    )
    if used < _LEAST_SHARE * offered and len(tfs) < fewest:
        raise InputError(
            f"only {used:,} of the {len(motifs):,} motifs of {motifs.origin} can be used: "
            f"{len(tfs):,} of the {len(symbols):,} genes ({', '.join(first_names(sorted(tfs)))}) "
            f"are TFs of theirs. {remedy}"
        )
    reason = "none of their TFs is among the genes"
    if table is not None:
        reason = f"{source_name(table)} gives them no TF that is among the genes"
    of = None if only_tfs or 2 * used >= offered else len(motifs)
    record.leave_out("motifs", len(unused), reason, unused, of=of, remedy=remedy)
    if only_tfs:
        bare = [tf for tf in symbols if tf not in tfs]
        reason = f"from the motif effects, for want of a motif in {motifs.origin}"
        record.leave_out("TFs", len(bare), reason, bare, of=len(symbols), remedy=remedy)
    return frame


def named_tfs(motifs: Motifs, table: TableSource | None) -> GeneNames:
    """The TFs as `table` or else the motifs name them, for want of a list of genes."""
    if table is not None:
        with silenced():  # what its reading leaves out is counted when it is paired
            return GeneNames.listed(read_motif_tfs(table, _positions(motifs), Record(""))["TF"])
    names = [tf for name in motifs.names for tf in _written_tfs(name)]
    # A library of mostly human symbols spells the few that came from the mouse alike.
    is_upper = 2 * sum(map(str.isupper, names)) > len(names)
    return GeneNames.listed(map(str.upper, names) if is_upper else names)


def tfs_by_motif(motifs: Motifs, table: TableSource | None, record: Record) -> list[list[str]]:
    """Each motif's TFs, spelled as by `named_tfs`. A motif may have none."""
    genes = named_tfs(motifs, table)
    if table is None:
        pairs = [(i, tf) for i, name in enumerate(motifs.names) for tf in _tfs_in_name(name, genes)]
    else:
        pairs = _listed_pairs(motifs, table, genes, record)[0]
    found: list[list[str]] = [[] for _ in motifs.names]
    for motif, tf in dict.fromkeys(pairs):
        found[motif].append(tf)
    return found


def remoteness(name: str, tf: str, genes: GeneNames) -> int:
    """How far a motif of this name is from being the TF's own; 0 if it is named for it alone.

    Then come its composites, other motifs (`BORROWED`), other composites, and what was only found
    in its ChIP peaks.
    """
    named = set(_named_in(name, genes))
    title = _NOT_A_TF.sub(" ", name).partition("/")[0]
    is_composite = len(named) > 1 or ":" in title or bool(_SELEX_PAIR.match(name))
    # HOMER may name a TF's own motif for its family, as in CEBP(bZIP)/ThioMac-CEBPb-ChIP-Seq.
    if f"-{tf}-chip".casefold() in name.casefold() and symbol_root(name) == symbol_root(tf):
        named.add(tf)
    is_discovered = bool(re.search(r"_disc\d", name))
    return is_composite + BORROWED * (tf not in named) + DISCOVERED * is_discovered


# A table may give a motif dozens of TFs, which are asked about one after the other.
@lru_cache(maxsize=1)
def _named_in(name: str, genes: GeneNames) -> tuple[str, ...]:
    return tuple(_tfs_in_name(name, genes))


def share_named(motifs: Motifs, table: TableSource | None, genes: GeneNames) -> float:
    """The share of `named_tfs` that `genes` has."""
    names = named_tfs(motifs, table).names
    return float(np.mean([bool(_find(name, genes)) for name in names] or 0))


def symbol_root(name: str) -> str:
    """The first letters of a gene's or a motif's name, which paralogues mostly share."""
    return re.split(r"[^A-Z]", "".join(_written_tfs(name)[:1]).upper().replace("-", ""))[0][:3]


def _written_tfs(name: str) -> list[str]:
    if jaspar := _JASPAR_NAME.fullmatch(name):
        return [_VARIANT.sub("", partner) for partner in jaspar[1].split("::")]
    title, slash, _ = _LIBRARY_SUFFIX.sub("", _plain(name)).partition("/")
    if slash:
        title = _NOT_A_TF.sub("", _ACCESSION.sub("", title)).partition("_")[0].strip("-") or title
    words = re.split(r":+", title.split()[-1]) if title.strip() else [name]
    return [_SYMBOLS.get(word.casefold(), "").upper() or word for word in words if word]


def _plain(name: str) -> str:
    return _CIS_BP_SOURCE.sub(r"\1", _TAXON.sub("", name))


def _find(name: str, genes: GeneNames) -> list[str]:
    folded = name.casefold()
    symbol = _SYMBOLS.get(folded, folded)
    # Nkx2.5 is NKX2-5 and the reverse, HIF-1a is HIF1A, and the mouse's p53 is Trp53.
    forms = (folded.replace(".", "-"), folded.replace("-", ""), folded.replace("-", "."))
    return genes.copies(name, folded, symbol, *forms, re.sub(r"^tp(?=\d\d$)", "trp", symbol))


def _tfs_in_name(name: str, genes: GeneNames) -> Iterator[str]:
    """A whole name goes before its pieces, which may spell another gene."""

    def find(word: str) -> list[str]:
        return [] if word.isdigit() else _find(word, genes)  # a counter, and not an Entrez ID

    if jaspar := _JASPAR_NAME.fullmatch(name):
        for partner in jaspar[1].split("::"):
            yield from find(partner) or find(_VARIANT.sub("", partner))
        return
    if short := _UNIPROT_NAME.match(name):
        spelled = (re.sub(f"^{own}", full, short[1]) for own, full in _UNIPROT_FAMILIES.items())
        yield from find(short[1]) or next(filter(None, map(find, dict.fromkeys(spelled))), [])
        return
    name = _plain(name)
    whole = find(name) or find(name.partition("/")[0])
    if whole and not _NOT_A_TF.fullmatch(name.partition("/")[0]):
        yield from whole
        return
    if "/" not in name:
        yield from (tf for symbol in _FLY_SYMBOL.findall(name) for tf in find(symbol))
        name = _FLY_SYMBOL.sub(" ", name)
    title = _NOT_A_TF.sub(" ", name).partition("/")[0]  # HOMER puts the experiment after a slash
    for word in re.split(r"[\s:+_,;|]+", title):
        parts = (part for part in _JOINING_HYPHEN.split(word) if len(part) > 1)
        yield from find(word) or find(word.partition(".")[0]) or chain(*map(find, parts))


def _positions(motifs: Motifs) -> dict[str, list[int]]:
    """A table may name `MA0004.1 Arnt` in full, by its identifier or by its name."""
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(motifs.names):
        for key in {name, *name.split(" ", 1), *name.split(" ", 2)}:
            positions.setdefault(key, []).append(position)
    return positions


def _listed_pairs(
    motifs: Motifs, source: TableSource, genes: GeneNames, record: Record
) -> tuple[list[tuple[int, str]], int]:
    """The pairs, and how many motifs the table names."""
    positions = _positions(motifs)
    table = read_motif_tfs(source, positions, record)
    listed = table["motif"].nunique()
    known = table["motif"].isin(list(positions))
    if not known.any():
        raise no_match("motif", source_name(source), table["motif"], motifs.origin, motifs.names)
    absent = table["motif"][~known].unique()
    record.leave_out("motifs", len(absent), f"in {source_name(source)} but not the library", absent)
    table = table[known]
    tfs = list(zip(table["TF"], table["gene_id"], strict=True))
    found = {tf: genes.copies(tf[1]) or _find(tf[0], genes) for tf in dict.fromkeys(tfs)}
    unknown = [tf for (tf, _), own in found.items() if not own]
    if len(unknown) == len(found):
        raise no_match("TF", source_name(source), unknown, "the list of genes", genes.names)
    record.leave_out("TFs", len(unknown), "not among the genes", unknown)
    return [
        (position, gene)
        for motif, tf in zip(table["motif"], tfs, strict=True)
        for gene in found[tf]
        for position in positions[motif]
    ], listed
