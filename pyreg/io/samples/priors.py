"""Priors on disk: the folder that `pyreg priors` writes, and PECA's published files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from pyreg.core.errors import InputError
from pyreg.core.log import log
from pyreg.core.record import PathLike, Record, is_path, source_name
from pyreg.io.reference import regions
from pyreg.io.store.result import OpenResult, Result
from pyreg.io.tables import Column, is_text_file, read_table
from pyreg.io.tables.layout import find_layout
from pyreg.io.text import reading
from pyreg.model.intervals import PLACE

# PECA keeps its element-gene correlations in two files.
_JOINED = ("Enhancer_RE_gene_corr", "RE_gene_corr")


@dataclass(frozen=True)
class Priors(Result):
    """What a panel of samples says. Published priors may lack any part.

    Attributes:
        expression: `gene` and a column per panel sample, as log2(1 + per million). The TF-gene
            correlations are computed from it once the TFs are known.
        median_expression: `gene median`, on the same scale.
        median_openness: `chrom start end median`.
        element_gene: `chrom start end gene evidence`; the distance prior of a pair is multiplied
            by 1 + evidence. Learned priors also have eq. 2's `coefficient`.
        correlation: Published TF-gene correlations, TFs x genes.
        weights: Published `chrom start end gene weight`, used in place of the distance prior.
            With `correlation` for `weight`, the weight is that times exp(-distance / 500 kb).
    """

    SUFFIX = ".tsv.gz"

    expression: pd.DataFrame | None = None
    median_expression: pd.DataFrame | None = None
    median_openness: pd.DataFrame | None = None
    element_gene: pd.DataFrame | None = None
    correlation: pd.DataFrame | None = None
    weights: pd.DataFrame | None = None

    def require_openness(self, has_reads: bool) -> None:
        """Refuse samples that the panel's median openness cannot be compared with.

        Published priors and those of pyreg 0.1.0 do not say how theirs was measured.
        """
        if self.median_openness is None:
            return
        checks = OpenResult(self.median_openness).record.get("checks", {})
        if checks.get("openness") == "reads" and not has_reads:
            raise InputError(
                "the priors' openness is from reads, which the peaks' signal cannot be compared "
                "with. Give reads here too, or learn the priors from a sheet without reads"
            )
        if checks.get("openness") == "signal" and has_reads:
            raise InputError(
                "the priors' openness is the peaks' signal, which openness from reads cannot be "
                "compared with. Give no reads here, or learn the priors from a sheet with reads"
            )


PriorsSource: TypeAlias = PathLike | Priors | Sequence[PathLike | Priors]

# A correlation of 1 across a large panel multiplies the distance prior by 1 + this.
FULL_EVIDENCE = 10.0
# PECA gives no weight to an element that follows its gene less closely.
_LEAST_CORRELATION = 0.2


def prior_sources(source: PriorsSource | None) -> Sequence[PathLike | Priors]:
    return [source] if is_path(source) or isinstance(source, Priors) else source or []


def read_priors(source: PriorsSource | None, record: Record) -> Priors:
    """Combine folders, single files and `Priors`; a later source's parts replace an earlier's.

    PECA's two files of element-gene correlations are one part, and are joined.
    """
    combined = Priors()
    halves: dict[str, pd.DataFrame | None] = {}
    for item in prior_sources(source):
        for kind, part in _read_parts(item, record):
            given = part.tables()
            replaced = [name for name in given if getattr(combined, name) is not None]
            if kind in _JOINED:
                replaced = replaced if kind in halves or not halves else []
                halves[kind] = part.element_gene
                given["element_gene"] = pd.concat(halves.values())
            elif "element_gene" in given:
                halves = {}
            reason = f"replaced by those of {source_name(item)}"
            record.leave_out("parts of the priors", len(replaced), reason, replaced)
            combined = replace(combined, **given)
    return combined


def _read_parts(item: PathLike | Priors, record: Record) -> list[tuple[str, Priors]]:
    """Each with the pattern of its file's name, if it is one of PECA's."""
    if isinstance(item, Priors):
        return [("", item)]
    if not is_path(item):
        raise InputError(f"`priors` must be paths or Priors, not {source_name(item)}")
    path = Path(item)
    if not path.is_dir():
        return [_read_published(path, record)]
    if OpenResult(path).record.get("command") == "priors":
        return [("", _read_learned(path, record))]
    files = _published_files(path)
    record.add_input("priors", files)
    return [_read_published(file, record) for file in files]


def _read_learned(folder: Path, record: Record) -> Priors:
    stored = OpenResult(folder)
    record.add_input("priors", [folder / name for name in stored.record.get("files", ())])
    gene, median, place = Column("gene"), Column("median", "number"), regions.PLACE_COLUMNS
    openness = stored.table("median_openness", [*place, median], record)
    regions.check_coordinates(openness, folder)
    openness.attrs["pyreg"] = stored.record
    return Priors(
        stored.table("expression", [gene], record, others=median),
        stored.table("median_expression", [gene, median], record),
        openness,
        stored.table("element_gene", [*place, gene, Column("evidence", "number")], record),
    )


def _published_files(folder: Path) -> list[Path]:
    found = {p: sorted(f for f in folder.glob(f"{p}*") if f.is_file()) for p in _PUBLISHED}
    clashes = [files for files in found.values() if len(files) > 1]
    halves = [file for pattern in _JOINED for file in found[pattern]]
    if len({file.name.removeprefix("Enhancer_").partition(".")[0] for file in halves}) > 1:
        clashes.append(halves)
    if clashes:
        names = ", ".join(file.name for file in clashes[0])
        cause = f"holds {names}; give each file of your genome as `priors` instead"
        raise InputError(cause, folder)
    if not any(found.values()):
        names = ", ".join(f"{pattern}*" for pattern in _PUBLISHED)
        raise InputError(f"is not a result of pyreg priors, and holds none of {names}", folder)
    return [file for files in found.values() for file in files]


def _read_published(path: Path, record: Record) -> tuple[str, Priors]:
    kind = next((pattern for pattern in _PUBLISHED if pattern.strip("*") in path.name), "")
    by_suffix = _read_correlations if path.suffix == ".mat" else _read_weights
    return kind, _PUBLISHED.get(kind, by_suffix)(path, record)


def _read_element_correlations(path: Path, record: Record) -> Priors:
    columns = [Column("gene"), Column("correlation", "number", blank_ok=True)]
    table = regions.read_regions(path, record, columns, (*PLACE, "gene", "distance", "correlation"))
    _refuse(table["correlation"].abs() > 1.001, "a correlation lies between -1 and 1", path)
    table = _positive(table, "correlation", record)
    return Priors(element_gene=table.assign(evidence=FULL_EVIDENCE * table["correlation"] ** 2))


def _read_median_openness(path: Path, record: Record) -> Priors:
    table = regions.read_regions(path, record, [Column("median", "number")])
    _refuse(table["median"] < 0, "the median openness is negative", path)
    return Priors(median_openness=table)


def _read_weights(path: Path, record: Record) -> Priors:
    """A user's own weights, or PECA's correlations, which it also heads `Weight`."""
    value = Column("Weight", "number", aliases=("correlation", "corr"), blank_ok=True)
    columns = [Column("RE"), Column("TG"), value]
    positional: tuple[str, ...] = ("RE", "TG", "Weight")
    is_correlation = "RE_TG" in path.name
    if is_text_file(path):
        layout = find_layout(path, columns, positional)
        if layout.has_header:
            is_correlation |= "weight" not in map(str.casefold, layout.names)
        elif len(layout.names) == 4:
            positional, is_correlation = ("RE", "TG", "distance", "Weight"), True
            columns.append(Column("distance", "number"))
        elif len(layout.names) != 3:
            cause = "the columns must be RE TG Weight, or RE TG distance correlation"
            raise InputError(f"without a header, {cause}", path, layout.first_line)
    rows = read_table(path, columns, record, positional=positional)
    values = rows["Weight"]
    table = regions.parse_region_names(rows["RE"], path).assign(gene=rows["TG"].to_numpy())
    # A weight is never negative, so this is PECA's file under another name.
    if not is_correlation and not -1.001 <= values.min() < 0 <= 1.001 - values.max():
        return Priors(weights=_positive(table.assign(weight=values.to_numpy()), "weight", record))

    cause = (
        "a correlation lies between -1 and 1; weights of your own need the header RE TG Weight "
        "and a file name without RE_TG"
    )
    _refuse(values.abs() > 1.001, cause, path)
    log.info("Reading %s as correlations, to be weighted by distance as in PECA", path)
    strong = (values >= _LEAST_CORRELATION).to_numpy()
    reason = f"a correlation below {_LEAST_CORRELATION}, to which PECA gives no weight"
    record.leave_out("published element-gene pairs", int((~strong).sum()), reason)
    return Priors(weights=table.assign(correlation=values.to_numpy())[strong])


def _read_correlations(path: Path, record: Record) -> Priors:
    from scipy.io.matlab import MatReadError, loadmat  # slow to import

    names = ["TFName", "List", "R2", "Exp_median"]
    with reading(path, MatReadError, ValueError, TypeError, IndexError):
        try:
            stored = loadmat(path, variable_names=names, appendmat=False)
        except NotImplementedError as error:
            raise InputError("MATLAB's -v7.3 format is not read; save it as -v7", path) from error
        if missing := [name for name in names if name not in stored]:
            raise InputError(f"has no variable {', '.join(missing)}", path)
        tfs, genes = _matlab_names(stored["TFName"]), _matlab_names(stored["List"])
        correlation = np.nan_to_num(stored["R2"].astype(np.float32))
        median = stored["Exp_median"].astype(np.float64).ravel()
    if correlation.shape != (len(tfs), len(genes)) or len(median) != len(genes):
        cause = f"R2 must be {len(tfs)} TFs x {len(genes)} genes, and Exp_median one per gene"
        raise InputError(cause, path)
    if (np.abs(correlation) > 1.001).any() or (median < 0).any():
        raise InputError("R2 must lie between -1 and 1, and Exp_median cannot be negative", path)
    for what, labels in (("TFs", tfs), ("genes", genes)):
        again = labels[labels.duplicated()]
        record.leave_out(f"prior {what}", len(again), "listed a second time", again)
    first_tf, first_gene = ~tfs.duplicated(), ~genes.duplicated()
    return Priors(
        correlation=pd.DataFrame(correlation, tfs, genes).loc[first_tf, first_gene],
        median_expression=pd.DataFrame({"gene": genes, "median": median})[first_gene],
    )


def _matlab_names(stored: np.ndarray) -> pd.Index:
    """From a cell array of strings, or from a blank-padded character matrix."""
    return pd.Index(["".join(np.ravel(name)).strip() for name in stored.ravel()], dtype=object)


def _positive(table: pd.DataFrame, column: str, record: Record) -> pd.DataFrame:
    positive = table[column] > 0
    reason = f"no positive {column}, and elements are modelled as activating"
    record.leave_out("published element-gene pairs", int((~positive).sum()), reason)
    return table[positive]


def _refuse(bad: pd.Series, cause: str, path: Path) -> None:
    if bad.any():
        raise InputError(cause, path, int(bad.idxmax()))


_PUBLISHED: dict[str, Callable[[Path, Record], Priors]] = {
    **dict.fromkeys(_JOINED, _read_element_correlations),
    "Opn_median": _read_median_openness,
    "TFTG_corr": _read_correlations,
    "peak_gene_100k_corr": _read_weights,
    "*RE_TG": _read_weights,
}
