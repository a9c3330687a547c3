"""Links for genome browsers: BEDPE, UCSC's interact and WashU's longrange. None has a header."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pysam
from pyarrow import csv
from xopen import xopen

from pyreg.core.errors import InputError
from pyreg.core.record import PathLike, Record
from pyreg.io.store.atomic import atomic_file
from pyreg.io.store.records import record_json, sidecar_path

TRACK_LINE = 'track type=interact name="pyreg links" useScore=on visibility=full\n'

_ENDS = ["chrom1", "start1", "end1", "chrom2", "start2", "end2"]
_POSITIVE, _NEGATIVE = "#0072B2", "#D55E00"
_TBI_LIMIT = 2**29  # past this, tabix needs a CSI index


def bedpe_rows(links: pd.DataFrame) -> pd.DataFrame:
    rows = _with_plain_contigs(links)[_ENDS]
    rows = rows.assign(name=_word(links["group"]), score=links["score"], strand1=".", strand2=".")
    return rows.sort_values(_ENDS, kind="stable", ignore_index=True)


def interact_rows(links: pd.DataFrame) -> pd.DataFrame:
    links = _with_plain_contigs(links)
    # UCSC wants a link between contigs once on each, with that contig's peak as the source.
    between = links[links["chrom1"] != links["chrom2"]]
    turned = {c + a: c + b for c in ("peak", "chrom", "start", "end") for a, b in ("12", "21")}
    links = pd.concat([links, between.rename(columns=turned)], ignore_index=True)
    is_cis = links["chrom1"] == links["chrom2"]
    columns = {
        "chrom": links["chrom1"],
        "chromStart": links["start1"],
        "chromEnd": np.maximum(links["end1"], links["end2"].where(is_cis, 0)),
        "name": ".",
        "score": (links["score"].abs() * 1000).round().clip(0, 1000).astype(np.int64),
        "value": links["score"],
        "exp": _word(links["group"]),
        "color": pd.Categorical.from_codes(
            (links["score"] < 0).astype(int), [_POSITIVE, _NEGATIVE]
        ),
    }
    for role, side in [("source", "1"), ("target", "2")]:
        columns |= {role + c.title(): links[c + side] for c in ("chrom", "start", "end")}
        columns |= {f"{role}Name": _word(links[f"peak{side}"]), f"{role}Strand": "."}
    order = ["chrom", "chromStart", "chromEnd"]
    return pd.DataFrame(columns).sort_values(order, kind="stable", ignore_index=True)


def longrange_rows(links: pd.DataFrame) -> pd.DataFrame:
    links, halves = _with_plain_contigs(links), []
    for near, far in [("1", "2"), ("2", "1")]:
        chrom, start, end = (
            links[column + far].astype(str) for column in ("chrom", "start", "end")
        )
        half = pd.DataFrame({column: links[column + near] for column in ("chrom", "start", "end")})
        halves.append(
            half.assign(
                partner=chrom
                + ":"
                + start
                + "-"
                + end
                + ","
                + links["score"].map("{:.6g}".format).astype(str)
            )
        )
    return pd.concat(halves).sort_values(
        ["chrom", "start", "end"], kind="stable", ignore_index=True
    )


def write_track(rows: pd.DataFrame, path: PathLike, record: Record, first_line: str = "") -> None:
    with atomic_file(sidecar_path(path), record) as sidecar, atomic_file(path, record) as temporary:
        with xopen(temporary, "wb", threads=0) as stream:
            stream.write(first_line.encode())
            _write_rows(rows, stream)
        sidecar.write_bytes(record_json(record))


def write_indexed_track(rows: pd.DataFrame, path: PathLike, record: Record) -> None:
    """Write with bgzip, and a tabix index beside it."""
    if Path(path).suffix not in (".gz", ".bgz"):
        raise InputError("the name must end in .gz", path)
    is_long = bool((rows["end"] >= _TBI_LIMIT).any())
    suffix, other = (".csi", ".tbi") if is_long else (".tbi", ".csi")
    with (
        atomic_file(sidecar_path(path), record) as sidecar,
        atomic_file(f"{path}{suffix}", record) as index,
        atomic_file(path, record) as temporary,
    ):
        packed = str(temporary.absolute())  # htslib takes some relative names for URLs
        with index.open("wb") as plain:  # its place is free until the index is made
            _write_rows(rows, plain)
        pysam.tabix_compress(str(index.absolute()), packed)
        pysam.tabix_index(
            packed, preset="bed", index=str(index.absolute()), force=True, csi=is_long
        )
        sidecar.write_bytes(record_json(record))
    Path(f"{path}{other}").unlink(missing_ok=True)  # it would describe the file just replaced


def _write_rows(rows: pd.DataFrame, stream: object) -> None:
    options = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    csv.write_csv(pa.Table.from_pandas(rows, preserve_index=False), stream, options)


def _with_plain_contigs(links: pd.DataFrame) -> pd.DataFrame:
    """Contigs as single words that sort by their bytes, as `bedToBigBed` wants."""
    return links.assign(chrom1=_word(links["chrom1"]), chrom2=_word(links["chrom2"]))


def _word(names: pd.Series) -> pd.Categorical:
    """Browsers split fields at any white space, and know no quotes."""
    words = names.cat.categories.astype(str).str.replace(r'[\s"\x00-\x1f]', "_", regex=True)
    codes, distinct = pd.factorize(words, sort=True)
    return pd.Categorical.from_codes(codes[names.cat.codes], distinct)
