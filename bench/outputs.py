"""Holds a refactoring to unchanged output, on the demo and on the real data.

    python bench/outputs.py BEFORE                 # with the old code
    python bench/outputs.py AFTER --like BEFORE    # with the new: names the files that differ

Name some of the steps after the folder to redo only those, on the old code's earlier results.
"""

import argparse
import shlex
import shutil
from contextlib import chdir
from pathlib import Path

import anndata
import pandas as pd

from pyreg.cli import main

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

_HG19 = "--genome @hg19/chr20.fa.gz --genes @hg19/genes.bed.gz"
_PECA = "--motifs @motifs/peca.motifs --motif-tfs @motifs/motif_tf_human.tsv"
_PBMC = "--genes @pbmc/genes_hg38.bed.gz"
_DEMO = "--genes demo/data/genes.gtf"
_LINKS, _PBMC_LINKS = "demo/results/links.tsv.gz", "coaccess/pbmc.parquet"
_GMP = " ".join(f"network/gmp/GMP-{letter}_network.txt" for letter in "ABC")
_REPLICATES = " ".join(f"@consensus/rep{number}_network.txt" for number in range(1, 7))
_RBC = "--variants @blood/finemapped_rbc_count.bed"
_TYPE_A = "demo/results/groups/typeA"

# Each step writes into the folder of its name, which is `%`. `@` is the real data.
STEPS = {
    "demo": ["demo %"],
    "coaccess": [
        "coaccess @pbmc/atac.h5ad --groupby celltype -o %/pbmc.parquet",
        "coaccess @pbmc_chr10_11/atac.h5ad -o %/chr10_11.tsv",
        "coaccess @cicero/counts.tsv.gz --preset cicero --metacells @cicero/metacells.tsv "
        "--l1 2.030655 -o %/cicero.tsv",
    ],
    "compare": [
        f"compare {_PBMC_LINKS} {_PBMC} --q-column q_any --gene-sets @pbmc/go_bp_2021.gmt.gz "
        "--gene-signal @pbmc/rna.h5ad --groupby celltype -o %/pbmc",
        f"compare {_LINKS} {_DEMO} --max-q 1 --min-z 1 --cluster-by jaccard -o %/jrim",
    ],
    "ccans": [f"ccans {_LINKS} -o %/demo.tsv", "ccans @cicero/connections.tsv.gz -o %/cicero.tsv"],
    "activity": [f"activity @pbmc/atac.h5ad --links {_PBMC_LINKS} {_PBMC} -o %/pbmc.h5ad"],
    "export": [
        *(f"export {_LINKS} --format {f} -o %/x.{f}" for f in ("bedpe", "interact", "h5ad")),
        *(
            f"export {_LINKS} --group typeB --max-q 1 --format {f} -o %/{f}.tsv.gz"
            for f in ("cicero", "signac", "longrange")
        ),
        f"export {_LINKS} --format graphml -o %/links.graphml",
        f"export {_TYPE_A}/consensus.txt --format decoupler -o %/decoupler.tsv",
        f"export {_TYPE_A}/consensus.txt --format celloracle -o %/celloracle.parquet",
    ],
    "elements": [
        "elements --peaks @k562/dnase.narrowPeak.gz --genes @hg19/genes.bed.gz --reach 100000 "
        "-o %/k562.parquet",
        f"elements --peaks demo/data/bulk/typeA_donor1.narrowPeak {_DEMO} --links {_LINKS} "
        "--group typeA -o %/linked.tsv",
    ],
    "priors": ["priors --samples @blood/panel.tsv --genes @hg19/genes.bed.gz -o %/blood"],
    "network": [
        f"network --samples @blood/gmp.tsv {_HG19} {_PECA} --priors priors/blood -o %/gmp",
        f"network --cells @progenitors --obs @progenitors/cells.tsv --groupby celltype {_HG19} "
        "--expression @blood/rna_counts.tsv.gz --motifs jaspar -o %/progenitors",
    ],
    "consensus": [
        f"consensus {_GMP} -o %/gmp.txt",
        f"consensus {_REPLICATES} --preset hreg-cncc -o %/published.txt",
    ],
    "architecture": ["architecture consensus/gmp.txt --permutations 100 -o %/gmp"],
    "evaluate": [
        "evaluate consensus/gmp.txt --known @k562/trrust.tsv.gz --chip @k562/chip_chr20.bed.gz "
        "--other network/gmp/GMP-A_network.txt -o %/gmp",
        "evaluate --elements elements/k562.parquet --crispr @k562/crispr.tsv -o %/crispr",
    ],
    "annotate": [
        f"annotate consensus/gmp.txt {_RBC} --query-summary %/q.tsv -o %/rbc.tsv",
        "annotate @cncc/network_excerpt.txt --variants @cncc/face_gwas.bed --min-z 0 -o %/face.tsv",
    ],
    "enrich": [
        f"enrich @cncc/elements.bed --{kind} @cncc/{name}.bed --sizes @hg19/chrom.sizes "
        f"--shuffles 500 -o %/{name}.tsv"
        for kind, name in [("variants", "face_gwas"), ("regions", "ultraconserved")]
    ],
    "plot": [
        f"plot locus {_LINKS} {_DEMO} -o %/locus.png",
        f"plot locus {_PBMC_LINKS} {_PBMC} --gene CD79A --max-q 1 -o %/cd79a.png",
        "plot groups demo/results/comparison -o %/groups.png",
        f"plot modules {_TYPE_A}/consensus.txt {_TYPE_A}/architecture -o %/modules.png",
        f"plot variants {_TYPE_A}/queries/trait/edges.tsv -o %/variants.png",
    ],
}


def write(folder: Path, steps: list[str]) -> None:
    with chdir(folder):
        for step in steps:
            shutil.rmtree(step, ignore_errors=True)
            for line in STEPS[step]:
                words = (w.replace("@", f"{DATA}/").replace("%", step) for w in shlex.split(line))
                main(["-q", *words], standalone_mode=False)


def content(file: Path) -> object:
    """All but the record, whose wording may change."""
    if file.suffix == ".parquet":
        return pd.read_parquet(file).to_csv()
    if file.suffix == ".h5ad":
        data = anndata.read_h5ad(file)
        matrices = [] if data.X is None else [data.X]
        matrices += [data.varp[key] for key in sorted(data.varp)]
        return data.var.to_csv(), [(m.data.tobytes(), m.indices.tobytes()) for m in matrices]
    if file.suffix == ".graphml":
        return [line for line in file.read_bytes().splitlines() if b"pyreg" not in line]
    return (
        pd.read_csv(file, sep="\t").to_csv() if file.name.endswith(".tsv.gz") else file.read_bytes()
    )


def differences(folder: Path, before: Path, steps: list[str]) -> list[str]:
    def files(root: Path) -> set[Path]:
        found = (f for step in steps for f in (root / step).rglob("*") if f.is_file())
        return {f.relative_to(root) for f in found if f.suffix not in (".json", ".html")}

    new, old = files(folder), files(before)
    changed = {name for name in new & old if content(folder / name) != content(before / name)}
    print(f"{len(new & old) - len(changed)} of {len(new | old)} files are unchanged")
    return sorted(map(str, changed | (new ^ old)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("steps", nargs="*", metavar="STEP", help=", ".join(STEPS))
    parser.add_argument("--like", type=Path)
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    if given.like and given.steps:
        shutil.copytree(given.like, given.folder, dirs_exist_ok=True)
    write(given.folder, given.steps or list(STEPS))
    if given.like and (names := differences(given.folder, given.like, given.steps or list(STEPS))):
        raise SystemExit("\n".join(names))
