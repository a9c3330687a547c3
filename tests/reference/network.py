"""Element weights and eq. 1, one pair at a time."""

import math


def element_weights(peaks, genes, competition=True, factor=lambda peak, gene: 1):
    """By gene and peak, for peaks (chrom, start, end, openness) and genes (name, chrom, tss)."""

    def contact(peak, gene):
        distance = abs((peak[1] + peak[2]) // 2 - gene[2])
        return 1 / max(distance, 5000) if peak[0] == gene[1] and distance <= 1_000_000 else 0

    open_genes = [
        g for g in genes if any(p[0] == g[1] and p[1] - 1000 <= g[2] < p[2] + 1000 for p in peaks)
    ]
    demand = {
        p: 1 / 30_000 + sum(contact(p, g) for g in open_genes) if competition else 1 for p in peaks
    }
    weights = {}
    for gene in genes:
        raw = {
            p[:3]: math.log2(1 + p[3]) * contact(p, gene) / demand[p] * factor(p, gene)
            for p in peaks
        }
        total = sum(raw.values())
        weights[gene[0]] = {peak: value / total for peak, value in raw.items() if value}
    return weights


def edge(weights, binding, correlation, tf_level, enrichment, gene_level):
    """The score and module of one TF and gene; `weights` and `binding` are by peak."""
    bound = sum(weight * binding[peak] for peak, weight in weights.items())
    score = bound * 2 ** abs(correlation) * math.sqrt(math.sqrt(tf_level * enrichment) * gene_level)
    heaviest = sorted(weights, key=weights.get, reverse=True)[:10]
    module = ";".join("{}_{}_{}".format(*peak) for peak in sorted(heaviest) if binding[peak] > 0)
    return score, module or "*"
