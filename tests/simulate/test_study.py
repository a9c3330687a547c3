import pandas as pd
from anndata import read_h5ad

from pyreg.io.reference.genome import Genome
from pyreg.motifs.scan import scan
from pyreg.simulate.study import simulate_study

SMALL = {"groups": 2, "donors": 2, "cells": 40, "genes": 50}


def test_a_seed_fixes_every_file(tmp_path):
    def contents(name, seed):
        simulate_study(tmp_path / name, seed=seed, **SMALL)
        return [file.read_bytes() for file in sorted((tmp_path / name).rglob("*.*"))]

    assert contents("a", 1) == contents("b", 1) != contents("c", 2)


def test_sites_and_variants_are_in_the_genome(tmp_path):
    study = simulate_study(tmp_path, **SMALL)
    hits = scan(study.motifs, genome=study.genome, regions=read_h5ad(study.atac).var)
    hits = hits.assign(RE=hits["region"], TF=hits["motif"].str.split().str[-1])
    edges = study.truth.edges
    assert set(edges["TF"] + edges["RE"]) <= set(hits["TF"] + hits["RE"])

    variants = pd.read_csv(study.variants, sep="\t")
    bases = variants.assign(start=variants["pos"] - 1, end=variants["pos"])
    assert Genome(study.genome).sequences(bases) == variants["ref"].tolist()
    assert (variants["ref"] != variants["alt"]).all()
    causal = study.truth.variants.merge(variants).merge(hits, on=["RE", "TF"])
    offset = causal["pos"] - 1 - causal["RE"].str.split("_").str[1].astype(int) - causal["start"]
    assert set(causal["rsid"][offset.between(0, 11)]) == set(study.truth.variants["rsid"])
    assert len(causal) and (causal["p"] < 5e-8).all()
