import pandas as pd
import pytest

from pyreg.simulate.networks import simulate_replicates


def test_network_then_consensus_then_annotate(data, cli, tmp_path):
    variants = data / "blood/finemapped_mono_count.bed"
    cli(
        *("network", "--samples", data / "blood/gmp.tsv", "--genome", data / "hg19/chr20.fa.gz"),
        *("--genes", data / "hg19/genes.bed.gz", "--motifs", data / "motifs/peca.motifs"),
        *("--motif-tfs", data / "motifs/motif_tf_human.tsv", "-o", tmp_path),
        *("--preset", "peca2", "--binding", "log"),  # the simulator below follows PECA's scores
    )
    replicates = [tmp_path / f"GMP-{letter}_network.txt" for letter in "ABC"]
    cli("consensus", *replicates, "-o", tmp_path / "gmp.parquet")
    cli("annotate", tmp_path / "gmp.parquet", "--variants", variants, "-o", tmp_path / "hits.csv")

    edges = pd.concat(pd.read_csv(file, sep="\t") for file in replicates).value_counts(["TF", "TG"])
    network = pd.read_parquet(tmp_path / "gmp.parquet")
    assert list(network.Support) == list(edges[list(zip(network.TF, network.TG, strict=True))])
    assert (network.Support == 3).sum() == (edges == 3).sum() > 1000
    assert network.Support.min() == 2 and len(network) == (edges >= 2).sum()

    # The simulator's false edges score as the real ones that no other sample repeats.
    def lone_scores(networks):
        rows = pd.concat(networks, ignore_index=True)
        lone = rows.Score[~rows.duplicated(["TF", "TG"], keep=False)]
        return list(lone.quantile([0.25, 0.5, 0.95]) / rows.Score.median())

    real = lone_scores(pd.read_csv(file, sep="\t") for file in replicates)
    _, simulated = simulate_replicates(replicates=3, dropout=0.1, false_edges=0.15)
    assert lone_scores(simulated) == pytest.approx(real, rel=0.15)

    bed = pd.read_csv(variants, sep="\t", names=["chrom", "start", "end", "name", "posterior"])
    expected = set()
    for element in set(network.REs.str.split(";").explode()):
        start, end = map(int, element.split("_")[1:])
        expected |= {(element, name) for name in bed.name[bed.start.between(start, end - 1)]}
    hits = pd.read_csv(tmp_path / "hits.csv")
    assert set(zip(hits.RE, hits["query"], strict=True)) == expected
    assert len(expected) > 3
