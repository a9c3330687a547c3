"""Regulators, regulons and edges on real data, under default settings."""

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pysam
from common import DATA, print_table

import pyreg
from pyreg.model.intervals import Intervals

CHR20 = {"genes": DATA / "hg19/genes.bed.gz", "genome": DATA / "hg19/chr20.fa.gz"}
LIBRARIES = {
    "jaspar": {"motifs": "jaspar"},
    "peca": {
        "motifs": DATA / "motifs/peca.motifs",
        "motif_tfs": DATA / "motifs/motif_tf_human.tsv",
    },
}
LINEAGES = {
    "Ery": "GATA1 TAL1 KLF1",
    "MEP": "GATA1 TAL1 KLF1",
    "B": "PAX5 SPIB",
    "CLP": "EBF1",
    "Mono": "SPI1 CEBPB CEBPD",
    "GMP": "SPI1 CEBPA CEBPD",
    "NK": "EOMES TBX21",
}


def one_sample(name: str, peaks: str, expression: str) -> pd.DataFrame:
    return pd.DataFrame([{"sample": name, "peaks": DATA / peaks, "expression": DATA / expression}])


def lineages(regulators: pd.DataFrame, regulons: pd.DataFrame) -> None:
    rank = regulators.set_index(["sample", "TF"])["rank"]
    rows = []
    for sample, own in regulons.groupby("sample", sort=False):
        members = pd.crosstab(own["TF"], own["TG"])
        family = own.groupby("TF")["family"].first().to_numpy()
        shared = (members @ members.T).to_numpy()
        jaccard = shared / (shared.diagonal() + shared.diagonal()[:, None] - shared)
        known = (
            f"{tf} {rank[sample, tf]} ({(own['TF'] == tf).sum()})"
            for tf in LINEAGES.get(sample, "").split()
        )
        medians = np.median(jaccard[family[:, None] != family]), members.sum().median()
        rows.append([sample, " ".join(rank[sample].index[:10]), ", ".join(known), *medians])
    print_table(["population", "top ten", "rank (targets)", "Jaccard", "regulators a gene"], rows)


def blood(inputs: dict) -> None:
    result = pyreg.network(DATA / "blood/panel.tsv", **inputs)
    lineages(result.regulators, result.regulons)


def study(inputs: dict) -> None:
    """Through `run`, which learns priors first."""
    keys = {key: value for key, value in inputs.items() if key != "threads"}
    keys |= {"samples": DATA / "blood/panel.tsv", "output": "results"}
    with tempfile.TemporaryDirectory() as name:
        (file := Path(name) / "study.toml").write_text(
            "".join(f"{key} = '{value}'\n" for key, value in keys.items())
        )
        pyreg.run(file, threads=1)
        read = (
            pd.read_csv(f"{name}/results/networks/{t}.tsv", sep="\t")
            for t in ("regulators", "regulons")
        )
        lineages(*read)


def progenitors(inputs: dict) -> None:
    cells = {"cells": DATA / "progenitors", "obs": DATA / "progenitors/cells.tsv"}
    rna = {"expression": DATA / "blood/rna_counts.tsv.gz"}
    columns = {"GMP": ["GMP-A", "GMP-B", "GMP-C"]}
    result = pyreg.network(**cells, groupby="celltype", **rna, columns=columns, **inputs)
    lineages(result.regulators, result.regulons)


def chip(inputs: dict) -> None:
    """An edge is true by ChIP as far as a bound element that it lists regulates its gene."""
    sheet = one_sample("K562", "k562/dnase.narrowPeak.gz", "k562/tpm.tsv.gz")
    file, rows = DATA / "k562/chip_chr20.bed.gz", []
    for name, options in {"PECA2": {"preset": "peca2", "binding": "log"}, "default": {}}.items():
        result = pyreg.network(sheet, **inputs, **options)
        table = pyreg.evaluate(result.networks["K562"], chip=file).binding
        pooled = table["bound"].sum() / table["elements"].sum()
        rows.append(
            [name, result.samples["edges"][0], len(table), table["precision"].median(), pooled]
        )
    print_table(["method", "edges", "TFs with ChIP", "median share bound", "pooled"], rows)

    peaks = pd.read_csv(file, sep="\t", usecols=range(4), names=["chrom", "start", "end", "TF"])
    edges = result.networks["K562"].query("TF in @peaks.TF")
    regulated = result.elements.assign(REs=Intervals.of(result.elements).spelled())
    pairs = edges.assign(REs=edges["REs"].str.split(";")).explode("REs").reset_index()
    pairs = pairs.merge(regulated.rename(columns={"gene": "TG"}))
    bound = pd.concat(
        own[Intervals.of(own).overlaps(peaks[peaks["TF"] == tf])] for tf, own in pairs.groupby("TF")
    )
    false = (1 - bound["probability"]).groupby(bound["index"]).prod()
    false = false.reindex(edges.index, fill_value=1)
    parts = {fdr: false[edges["FDR"] <= fdr] for fdr in (0.1, 0.2, 0.3, 0.5, 0.7, 0.9)}
    print_table(["FDR", "edges", "false"], [[k, len(v), v.mean()] for k, v in parts.items()])


def null(inputs: dict) -> None:
    """The bases are shuffled within each 200, which keeps the peaks' GC content."""
    sheet = one_sample("Mono", "blood/peaks/Mono.narrowPeak.gz", "blood/rna_counts.tsv.gz")
    bases = np.frombuffer(pysam.FastaFile(inputs["genome"]).fetch("chr20").encode(), np.uint8)
    bases = np.random.default_rng(0).permuted(
        np.resize(bases, (len(bases) // 200 + 1, 200)), axis=1
    )
    with tempfile.TemporaryDirectory() as folder:
        (shuffled := Path(folder) / "chr20.fa").write_bytes(b">chr20\n" + bases.tobytes() + b"\n")
        runs = {"real": {}, "another seed": {"seed": 2}, "shuffled": {"genome": shuffled}}
        found = {k: pyreg.network(sheet, **inputs | v).networks["Mono"] for k, v in runs.items()}
    real = found["real"][["TF", "TG"]]
    rows = [[name, len(edges), len(edges.merge(real))] for name, edges in found.items()]
    print_table(["run", "edges", "also in the real run"], rows)


if __name__ == "__main__":
    studies = {each.__name__: each for each in (blood, study, progenitors, chip, null)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--motifs", choices=LIBRARIES, default="jaspar")
    logging.getLogger("pyreg").setLevel(logging.ERROR)
    arguments = parser.parse_args()
    studies[arguments.study](CHR20 | LIBRARIES[arguments.motifs] | {"threads": 1})
