"""How often the gene that `annotate` puts first is a fine-mapped eQTL's, beside the nearest gene.

python bench/variant_genes.py
"""

import pandas as pd
from common import DATA
from elements import GENES, TISSUES

import pyreg

FAR = 5000


def first_genes(tissue: str, population: str, known: pd.DataFrame) -> pd.DataFrame:
    """A row per eQTL in a peak of its cell type."""
    own = known[known["tissue"] == tissue]
    table = pyreg.elements(DATA / f"blood/genome/{population}.tsv.gz", DATA / "hg19/genes.bed.gz")
    found = pyreg.annotate(table, variants=own[["chrom", "pos"]]).drop_duplicates("query")
    truth = own.groupby(["chrom", "pos"])["gene"].agg(set)
    starts = pd.DataFrame({"chrom": GENES.bodies.chrom, "tss": GENES.tss}).set_axis(GENES.names)
    by_contig = dict(iter(starts.groupby("chrom", observed=True)["tss"]))
    rows = []
    for chrom, pos, first in found[["chrom", "pos", "TG"]].itertuples(index=False):
        distance, genes = (by_contig[chrom] - pos).abs(), truth[chrom, pos]
        rows.append((first in genes, distance.idxmin() in genes, distance.min() > FAR))
    return pd.DataFrame(rows, columns=["first", "nearest", "far"])


if __name__ == "__main__":
    known = pd.read_csv(DATA / "blood/eqtl.tsv.gz", sep="\t").query("gene in @GENES.names")
    hits = pd.concat(first_genes(*pair, known) for pair in TISSUES.items())
    for name, own in [("all", hits), (f"over {FAR} bp from any gene start", hits[hits["far"]])]:
        first, nearest = own["first"], own["nearest"]
        print(
            f"{name}: {len(own)} variants; first gene {first.mean():.3f}, nearest "
            f"{nearest.mean():.3f}; only first {sum(first & ~nearest)}, only nearest "
            f"{sum(nearest & ~first)}"
        )
