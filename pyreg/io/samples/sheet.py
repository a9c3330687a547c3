"""Sample sheets: which files make up each bulk sample."""

from dataclasses import dataclass
from pathlib import Path

from pyreg.core.errors import InputError, first_names
from pyreg.core.record import Record, is_path, source_name
from pyreg.core.reuse import reusable
from pyreg.io.samples.scales import SCALES
from pyreg.io.tables import Column, TableSource, column_names, locate, optional, read_table

_COLUMNS = [
    Column("sample", aliases=("sample_id", "sample_name")),
    Column("peaks", aliases=("peak",)),
    optional("reads", "bam"),
    optional("group"),
    optional("donor"),
    optional("columns", "column"),
    optional("scale", "expression_scale"),
]
# In the folder that Salmon or kallisto writes.
_QUANTIFIED = ("quant.sf", "quant.sf.gz", "abundance.tsv", "abundance.tsv.gz")
_UNSET = ("", ".", "NA")


@dataclass(frozen=True)
class SampleFiles:
    """One row of a sheet. `columns` name the sample's own in its expression table."""

    name: str
    group: str | None
    peaks: Path
    expression: Path | None
    reads: Path | None
    columns: tuple[str, ...]
    scale: str | None = None
    donor: str | None = None


def is_sheet(source: TableSource) -> bool:
    needed = _COLUMNS[:2]
    return len(locate(needed, column_names(source, needed))) == len(needed)


@reusable
def read_sample_sheet(
    source: TableSource, record: Record, needs_expression: bool = True
) -> list[SampleFiles]:
    """The sheet's samples. Their files must exist, and join the record's inputs.

    Paths are relative to the sheet, or for a DataFrame to the working directory.
    """
    name = source_name(source)
    expression = Column("expression") if needs_expression else optional("expression")
    sheet = read_table(source, [*_COLUMNS[:2], expression, *_COLUMNS[2:]], record)
    if sheet.empty:
        raise InputError("the sheet lists no samples", name)
    # Their files would be one file on macOS and Windows.
    for line, sample in sheet["sample"][sheet["sample"].str.casefold().duplicated()].items():
        raise InputError(f"the sample {sample!r} is listed twice", name, line)
    folder = Path(source).parent if is_path(source) else Path()
    listed: set[Path] = set()

    def file(line: int, role: str) -> Path:
        path = folder / Path(sheet.at[line, role]).expanduser()
        if role == "expression" and path.is_dir():
            path = next(filter(Path.is_file, (path / name for name in _QUANTIFIED)), path)
        if path.is_dir():
            raise InputError(f"the {role} file {path} is a folder", name, line)
        if not path.is_file():
            raise InputError(f"the {role} file {path} does not exist", name, line)
        if path not in listed:
            listed.add(path)
            record.add_input(role, path)
        return path

    def scale(line: int, stated: str) -> str:
        if stated not in SCALES:
            cause = f"the scale must be one of {', '.join(SCALES)}, not {stated!r}"
            raise InputError(cause, name, line)
        return stated

    samples = [
        SampleFiles(
            name=row["sample"],
            group=row.get("group") or None,
            peaks=file(line, "peaks"),
            expression=file(line, "expression")
            if needs_expression or row.get("expression", "") not in _UNSET
            else None,
            reads=file(line, "reads") if row.get("reads", "") not in _UNSET else None,
            columns=tuple(filter(None, map(str.strip, row.get("columns", "").split(",")))),
            scale=scale(line, row["scale"].lower()) if row.get("scale", "") not in _UNSET else None,
            donor=row["donor"] if row.get("donor", "") not in _UNSET else None,
        )
        for line, row in sheet.iterrows()
    ]
    without = [sample.name for sample in samples if sample.reads is None]
    if 0 < len(without) < len(samples):
        raise InputError(
            f"some samples have reads and others none ({', '.join(first_names(without))}), but "
            "openness from reads cannot be compared with the peaks' signal. Give reads for all "
            "samples, or for none",
            name,
        )
    return samples
