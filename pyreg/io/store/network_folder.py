"""The networks of a set of samples, in memory and as a folder."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pyreg.core.errors import InputError, counted, first_names, require
from pyreg.core.log import log
from pyreg.core.record import PathLike, Record, is_path, source_name
from pyreg.io.store.atomic import check_members, listed_files, safe_file_name
from pyreg.io.store.networks import TF, TG, load_network
from pyreg.io.store.records import FOLDER_RECORD, record_in
from pyreg.io.store.result import NETWORK_FILES, OpenResult, Result, Rows, save
from pyreg.io.tables import Column, optional, read_batches, read_table
from pyreg.model.network import Network
from pyreg.model.regulators import group_names, leading_tfs, ranked, signed_by_samples

REGULON_COLUMNS = [TF, TG, Column("sign", "number", blank_ok=True), Column("probability", "number")]


@dataclass(frozen=True, eq=False, repr=False)
class NetworkTables(Mapping[str, pd.DataFrame]):
    """Spells a network out when it is asked for, as all of a study's may not fit in memory."""

    by_sample: Mapping[str, Network]
    record: Record
    threads: int | None

    def __getitem__(self, sample: str) -> pd.DataFrame:
        return save(self.by_sample[sample].to_frame(), self.record, None)

    def batches(self, sample: str) -> Iterator[pa.Table]:
        yield from self.by_sample[sample].batches(self.threads)  # not looked up until it is written

    def __iter__(self) -> Iterator[str]:
        return iter(self.by_sample)

    def __len__(self) -> int:
        return len(self.by_sample)

    def __repr__(self) -> str:
        return f"<networks of {counted(list(self), 'samples')}>"


@dataclass(frozen=True)
class Networks(Result):
    """The networks of a set of samples.

    Attributes:
        networks: By sample, `TF TG Score FDR REs`, strongest first. `FDR` is the share of
            false edges to be expected down to that one.
        samples: `sample group file edges`; `group` is '' for a sample without one.
        regulators: `sample TF strength rank specificity activity enrichment family panel_median
            direct`. The strength is a TF's summed score; the rank follows the specificity, if any.
        elements: `sample chrom start end gene weight distance openness probability`, for the
            elements that matter to each gene.
        expression: `gene` and a column per sample, per million.
        regulons: `sample TF TG sign probability family sign_from`: the edges to act on. The sign is
            1, -1, or missing where there is no evidence.
    """

    networks: NetworkTables
    samples: pd.DataFrame
    regulators: pd.DataFrame
    elements: pd.DataFrame
    expression: pd.DataFrame
    regulons: pd.DataFrame

    def replicates(self, group: str | None = None) -> list[Network]:
        """The networks of one group's samples, for `consensus`."""
        groups = list(self.samples["group"].unique())
        if group not in groups and (group is not None or len(groups) > 1):
            listed = ", ".join(first_names(groups, 20))
            cause = f"its groups are {listed}; take one's networks with .replicates({groups[0]!r})"
            raise InputError(cause, source_name(self))
        own = self.samples["group"] == (groups[0] if group is None else group)
        return [self.networks.by_sample[sample] for sample in self.samples["sample"][own]]

    def headline(self) -> list[str]:
        tfs = leading_tfs(self.regulators, self.samples, lambda: self.expression)
        by_group = tfs.groupby("group", sort=False)["TF"]
        return [f"{group}: led by {', '.join(first_names(own))}" for group, own in by_group]

    def files(self, folder: Path, record: Record) -> tuple[dict[str, Rows], dict[str, Any]]:
        own = {name: getattr(self, name) for name in NETWORK_FILES}
        tables, entries = _with_other_samples(own, folder, record)
        files = {network_file(sample): self.networks.batches(sample) for sample in self.networks}
        return files | {NETWORK_FILES[name]: table for name, table in tables.items()}, entries


def check_files(samples: Sequence[str], record: Record, output: PathLike | None) -> None:
    names = [*NETWORK_FILES.values(), *map(network_file, samples)]
    if output is not None:
        check_members(output, names, record)


def network_file(sample: str) -> str:
    return f"{safe_file_name(sample)}_network.txt"


def read_network(source: Any, sample: str | None = None) -> Network:
    """Open a network, to look into it or to hand it to several commands.

    Args:
        source: A file or DataFrame in pyreg's, PECA's or hReg-CNCC's columns; or what `network`
            returned, or its folder.
        sample: Whose network, where there are several.

    Returns:
        A `Network`, with `tfs`, `genes` and `elements`; the edges' `tf`, `gene` (positions in
        those) and `score`; `element_pairs()` and `to_frame()`.
    """
    record = Record("read_network", {"network": source})
    if isinstance(source, Networks):
        return source.networks.by_sample[_chosen(sample, source.samples, source)]
    if holds_networks(source):
        samples = OpenResult(source).table("samples", [Column("sample")], record)
        return load_network(Path(source) / network_file(_chosen(sample, samples, source)), record)
    require(sample is None, "`sample` goes with a result of network, or its folder")
    return load_network(source, record, need_elements=False)


def only_network(source: Any, record: Record) -> Any:
    """What `load_network` takes in place of a result of network, or its folder."""
    samples = list(_samples(source, record)["sample"])
    if len(samples) > 1:
        one = f"its {network_file(samples[0])}"
        one = one if is_path(source) else f"read_network(result, {samples[0]!r})"
        cause = f"holds {len(samples)} samples' networks; give one, such as {one}"
        raise InputError(cause, source_name(source))
    if is_path(source):
        return Path(source) / network_file(samples[0])
    return source.networks.by_sample[samples[0]]


def read_regulons(source: Any, sample: str | None, record: Record) -> pd.DataFrame:
    """One sample's `TF TG sign probability`, from a table, a result of network or its folder."""
    columns = [*REGULON_COLUMNS, Column("sample", required=False)]
    table = OpenResult(source).table("regulons", columns, record)
    if isinstance(source, Networks):
        samples = source.samples
    elif holds_networks(source):
        samples = OpenResult(source).table("samples", [Column("sample")], record)
    elif "sample" in table:
        samples = table.drop_duplicates("sample")
        # Retyped by hand, a sample's name would silently take its rows out of the regulons.
        spelled = samples["sample"].str.normalize("NFKC").str.casefold().str.rstrip(".")
        if len(twins := samples["sample"][spelled.duplicated(keep=False)]):
            cause = f"the samples {', '.join(first_names(twins))} are spelled almost alike"
            raise InputError(f"{cause}; spell each sample one way", source_name(source))
    else:
        require(sample is None, "`sample` needs regulons with a column of samples")
        samples = table[:0]
    if len(samples):
        table = table[table["sample"] == _chosen(sample, samples, source)]
    if table.empty:
        cause = "there are no regulons (the preset peca2 makes none); give a network's file instead"
        raise InputError(cause, source_name(source))
    for bad, cause in [
        (table["sign"].notna() & (table["sign"].abs() != 1), "a sign that is not 1, -1 or missing"),
        (table.duplicated(["TF", "TG"]), "more than one row"),
    ]:
        if bad.any():
            tf, gene = table.loc[bad.idxmax(), ["TF", "TG"]]
            raise InputError(f"{tf} > {gene} has {cause}", source_name(source))
    return table


def read_leading_tfs(source: Any, record: Record) -> pd.DataFrame:
    """`leading_tfs` of a result of network, or of its folder."""
    columns = [Column("sample"), TF, Column("strength", "number"), optional("family")]
    columns += [
        Column(name, "number", required=False, blank_ok=True)
        for name in ("specificity", "enrichment", "direct")
    ]
    samples = _samples(source, record)

    def expression() -> pd.DataFrame:
        others = Column("", "number")
        return OpenResult(source).table("expression", [Column("gene")], record, others=others)

    return leading_tfs(OpenResult(source).table("regulators", columns, record), samples, expression)


def sample_groups(source: Any, record: Record) -> pd.Series:
    """The group of each sample of a result of network, or of its folder."""
    return group_names(_samples(source, record))


def _samples(source: Any, record: Record) -> pd.DataFrame:
    if not holds_networks(source):
        raise InputError("expected the result of network, or its folder", source_name(source))
    columns = [Column("sample"), Column("group", blank_ok=True)]
    return OpenResult(source).table("samples", columns, record)


def holds_networks(source: Any) -> bool:
    return isinstance(source, Networks) or (is_path(source) and Path(source).is_dir())


def listed_sample(file: Path) -> str | None:
    """Whose network this is, if it lies in the folder that `network` wrote."""
    if not (file.parent / NETWORK_FILES["elements"]).is_file():
        return None
    samples = record_in(file.parent / FOLDER_RECORD).get("checks", {}).get("samples", {})
    return next((sample for sample in samples if network_file(sample) == file.name), None)


def _chosen(sample: str | None, samples: pd.DataFrame, source: object) -> str:
    names = list(samples["sample"])
    if sample not in names and (sample is not None or len(names) > 1):
        cause = f"`sample` must be one of {', '.join(first_names(names, 20))}, not {sample!r}"
        raise InputError(cause, source_name(source))
    return sample or names[0]


def compared(tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """The tables of `Networks`, with the ranks and signs that all their samples together give."""
    samples, expression = tables["samples"], tables["expression"]
    return tables | {
        "regulators": ranked(tables["regulators"], samples, expression),
        "regulons": signed_by_samples(tables["regulons"], samples, expression),
    }


def _with_other_samples(
    tables: dict[str, pd.DataFrame], folder: Path, record: Record
) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
    """The tables with the rows of earlier runs' other samples, and the record's entries on those.

    A cluster often runs one sample a job into one folder.
    """
    earlier, present = record_in(folder / FOLDER_RECORD), listed_files(folder)
    checks = earlier.get("checks", {}).get("samples", {})
    own = set(tables["samples"]["sample"])
    others = [name for name in checks if name not in own and network_file(name) in present]
    if not others:
        return tables, {}
    joined = dict(tables)
    for name, new in tables.items():
        if NETWORK_FILES[name] not in present:
            continue
        file = folder / NETWORK_FILES[name]
        if name == "expression":
            old = read_table(file, [Column("gene")], record, others=Column("", "number"))
            old = old.set_index("gene").drop(columns=new.columns, errors="ignore")
            both = pd.concat([old.astype(np.float32), new.set_index("gene")], axis=1)
            joined[name] = both.fillna(0).reset_index()
        elif isinstance(new, pd.DataFrame):
            old = pd.concat(_earlier_rows(file, others, new, record))
            joined[name] = pd.concat([old, new], ignore_index=True)
        else:
            first = next(new)
            old = _earlier_rows(file, others, first.to_pandas(), record)
            joined[name] = chain(old, [first], new)
    joined = compared(joined)
    runs = earlier.get("earlier_runs", [])
    latest = [name for name in checks if all(name not in run["samples"] for run in runs)]
    described = ("pyreg_version", "inputs", "parameters", "left_out")
    runs = [*runs, {key: earlier[key] for key in described} | {"samples": latest}]
    runs = [run | {"samples": [name for name in run["samples"] if name in others]} for run in runs]
    log.info("%s also keeps the earlier samples %s", folder, ", ".join(first_names(others, 20)))
    now = record.to_dict()["checks"]
    return joined, {
        "checks": now | {"samples": {name: checks[name] for name in others} | now["samples"]},
        "earlier_runs": [run for run in runs if run["samples"]],
        "files": list(map(network_file, others)),
    }


def _earlier_rows(
    file: Path, samples: list[str], like: pd.DataFrame, record: Record
) -> Iterator[pd.DataFrame]:
    kinds = {"f": "number", "i": "integer"}
    columns = [
        Column(column, kinds.get(kind.kind, "text"), required=False, blank_ok=True)  # type: ignore[arg-type]
        for column, kind in like.dtypes.items()
    ]
    for batch in read_batches(file, columns, record):
        rows = batch.to_pandas()
        # An earlier version wrote fewer columns.
        yield rows[rows["sample"].isin(samples)].reindex(columns=like.columns).astype(like.dtypes)
