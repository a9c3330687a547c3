from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from pyreg.links.analyse.ccans import ccans


def peak(number):
    return f"chr1_{number * 1000}_{number * 1000 + 500}"


def as_links(edges, group="a"):
    rows = [(peak(left), peak(right), group, score) for left, right, score in edges]
    return pd.DataFrame(rows, columns=["peak1", "peak2", "group", "score"])


def modules(result):
    return [set(own["start"] // 1000) for _, own in result.groupby("ccan")]


def planted(count, rng, scale=1.0):
    """Cliques of four, chained by weaker links into one component."""
    cliques = [set(range(4 * i, 4 * i + 4)) for i in range(count)]
    inside = [(*pair, rng.uniform(0.3, 0.5)) for each in cliques for pair in combinations(each, 2)]
    between = [(i, i + step, rng.uniform(0, 0.2)) for i in range(4 * count - 9) for step in (4, 9)]
    return cliques, [(left, right, score * scale) for left, right, score in inside + between]


def test_each_group_gets_its_own_cutoff_and_its_planted_modules(tmp_path, cli):
    rng = np.random.default_rng(0)
    (cliques, strong), (_, weak) = planted(80, rng), planted(80, rng, scale=0.1)
    links = pd.concat([as_links(strong), as_links(weak, "NK/T")])
    result = ccans(links)
    assert (
        modules(result[result["group"] == "a"])
        == modules(result[result["group"] == "NK/T"])
        == cliques
    )
    cutoffs = result.attrs["pyreg"]["parameters"]["cutoffs"]
    assert cutoffs["NK/T"] < 0.05 < cutoffs["a"]
    links.sample(frac=1, random_state=0).to_parquet(tmp_path / "links.parquet")
    cli("ccans", tmp_path / "links.parquet", "--group", "a", "-o", tmp_path / "ccans.tsv")
    assert modules(pd.read_csv(tmp_path / "ccans.tsv", sep="\t")) == cliques


@pytest.mark.parametrize("seed", range(5))
def test_clustering_by_component_reaches_the_whole_graphs_modularity(seed):
    rng = np.random.default_rng(seed)
    edges = [
        (i, i + d, rng.uniform(0.1, 1)) for i in range(600) for d in (1, 2, 3) if rng.random() < 0.5
    ]
    graph = nx.Graph()
    graph.add_weighted_edges_from(edges)
    found = modules(ccans(as_links(edges), cutoff=0, min_peaks=2))
    whole = nx.community.louvain_communities(graph, seed=0)
    assert len(found) > nx.number_connected_components(graph)
    assert nx.community.modularity(graph, found) > nx.community.modularity(graph, whole) - 0.002


def test_confidence_and_empty_results():
    links = as_links([(1, 2, 0.3), (2, 3, 0.3), (7, 8, 0.3), (8, 9, -0.3)]).assign(
        q=[0.01, 0.5, 0.01, 0.01]
    )
    result = ccans(links, max_q=1)
    assert result[["links", "confident_links"]].to_numpy().tolist() == [[1, 1], [2, 1], [1, 0]]
    for settings in [{}, {"cutoff": 0.9, "max_q": 1}, {"max_q": 0}]:
        assert ccans(links, **settings).shape == (0, len(result.columns))
