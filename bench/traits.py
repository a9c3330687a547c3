"""The null and the memory of `traits`.

python bench/traits.py null SHEET FINE_MAPPED [scattered|few|many]   traits that belong to no group
python bench/traits.py memory SHEET FOLDER   ten million rows of summary statistics
"""

import logging
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv
from scipy.sparse import csr_array
from scipy.stats import norm

import pyreg
from pyreg.core.log import log
from pyreg.core.record import Record
from pyreg.io.samples.sheet import read_sample_sheet
from pyreg.model.intervals import Intervals
from pyreg.motifs.deviations import deviations
from pyreg.networks.contrast.units import sheet_units

SETS = 500


def null(sheet: str, fine_mapped: str, *chosen: str) -> None:
    random, record = np.random.default_rng(0), Record("bench")
    units = sheet_units(read_sample_sheet(sheet, record, needs_expression=False), record)
    peaks = units.features
    pips, chrom = pd.read_csv(fine_mapped, sep="\t")["pip"].to_numpy(), peaks.chrom.to_numpy()

    def scattered(count: int) -> pd.DataFrame:
        rows = random.integers(0, len(peaks), count)
        pip = random.choice(pips, count)
        return pd.DataFrame({"chrom": chrom[rows], "pos": peaks.centres[rows], "pip": pip})

    def linked(blocks: int) -> pd.DataFrame:
        rows = np.repeat(random.integers(0, len(peaks), blocks), 200)
        z = np.repeat(random.normal(0, 6, blocks), 200) + random.normal(0, 0.1, len(rows))
        pos = peaks.centres[rows] + random.integers(0, 100_000, len(rows))
        return pd.DataFrame({"chrom": chrom[rows], "pos": pos, "beta": z, "se": 1.0})

    kinds = {"scattered": (scattered, 10), "few": (linked, 10), "many": (linked, 100)}
    for make, count in [kinds[kind] for kind in chosen or kinds]:
        given = {str(number): make(count) for number in range(SETS)}
        table = pyreg.traits(samples=sheet, variants=given).cell_types
        plain = deviations(units.values.sqrt(), _weights(given, peaks))
        rivals = {"normal p": norm.sf(table["z"]), "plain deviations": norm.sf(plain)}
        for name, p in ({"p": table["p"]} | rivals).items():
            shares = [f"{(p <= level).mean():.2%} <= {level}" for level in (0.05, 0.01, 0.001)]
            print(make.__name__, count, name, *shares, sep="\t")
        print("mean z", table.groupby("group")["z"].mean().round(2).to_dict())
        print("at q <= 0.1:", (table["q"] <= 0.1).sum(), "of", len(table), flush=True)


def _weights(given: dict[str, pd.DataFrame], peaks: Intervals) -> csr_array:
    """Peaks x traits. Of summary statistics, each variant that passes 5e-8 counts alike."""
    table = pd.concat(given.values(), keys=range(len(given)))
    weight = (table["pip"] if "pip" in table else table["beta"].abs() > 5.45).to_numpy(float)
    pos = table["pos"].to_numpy()
    row, peak = Intervals.at(table["chrom"], pos - 1, pos).overlap_pairs(peaks)
    return csr_array((weight[row], (peak, table.index.codes[0][row])), (len(peaks), len(given)))


def memory(sheet: str, folder: str) -> None:
    random, path, rows = np.random.default_rng(0), Path(folder) / "statistics.tsv", 500_000
    with path.open("wb") as file:
        for chrom in range(1, 21):
            z = np.repeat(random.normal(0, 2, rows // 500), 500) + random.normal(0, 0.3, rows)
            names = np.char.add("rs", (chrom * rows + np.arange(rows)).astype(str))
            columns = {"chrom": np.full(rows, chrom), "pos": 1 + 200 * np.arange(rows)}
            columns |= {"rsid": names, "p": (2 * norm.sf(np.abs(z))).astype(np.float32)}
            how = csv.WriteOptions(include_header=chrom == 1, delimiter="\t", quoting_style="none")
            csv.write_csv(pa.table(columns), file, how)
    command = "traits", "--samples", sheet, "--variants", path, "-o", Path(folder) / "traits"
    subprocess.run([sys.executable, "-m", "pyreg", *command], check=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{used.ru_maxrss / 1024:.0f} MB, {used.ru_utime + used.ru_stime:.0f} s of CPU")


if __name__ == "__main__":
    log.setLevel(logging.ERROR)
    {"null": null, "memory": memory}[sys.argv[1]](*sys.argv[2:])
