"""Groups keep the user's order, and neither that nor the order of the cells changes a number."""

import anndata
import numpy as np
import pandas as pd
import pytest

import pyreg
from pyreg.core.names import natural_order

DAYS = {"typeA": "3", "typeB": "10", "typeC": "0"}
NATURAL, OWN = ["0", "3", "10"], ["10", "0", "3"]


def groups_in(table, column="group"):
    return [name for name in table[column].unique() if name in OWN]


@pytest.fixture(scope="module")
def both(small_study):
    """Each command's groups and table: from categories, and from shuffled cells with plain text."""
    atac, rna = anndata.read_h5ad(small_study.atac), anndata.read_h5ad(small_study.rna)
    atac.obs["day"] = atac.obs["celltype"].map(DAYS).cat.reorder_categories(OWN)
    plain = atac[np.random.default_rng(0).permutation(len(atac))].copy()
    plain.obs["day"] = plain.obs["day"].astype(str)

    def results(cells):
        by, motifs = (
            {"groupby": "day"},
            {"genome": small_study.genome, "motifs": small_study.motifs},
        )
        paired = by | {"rna": rna, "genes": small_study.genes}
        links = pyreg.coaccess(cells, **by)
        traits = pyreg.traits(cells, variants=small_study.variants, **by)
        tables = {
            "compare": pyreg.compare(links, genes=small_study.genes, max_q=1).features,
            "ccans": pyreg.ccans(links, max_q=1, cutoff=0.1).drop(columns="ccan"),
            "link_genes": pyreg.link_genes(cells, **paired),
            "contrast": pyreg.contrast(cells, donor="donor", **paired, **motifs).elements,
            "elements": pyreg.elements(cells=cells, **paired),
            "network": pyreg.network(cells=cells, donor="donor", **paired, **motifs).samples,
        }
        return {name: (groups_in(table), table) for name, table in tables.items()} | {
            "coaccess": (list(pyreg.read_links(links).groups), links),
            "traits": (traits.cell_types.attrs["pyreg"]["checks"]["groups"], traits.cell_types),
        }

    return results(atac), results(plain)


@pytest.mark.parametrize(
    "command",
    ["coaccess", "compare", "ccans", "link_genes", "contrast", "elements", "network", "traits"],
)
def test_order_is_the_categories_or_natural(both, command):
    (own, one), (natural, other) = (each[command] for each in both)
    assert (own, natural) == (OWN, NATURAL)
    keys = list(one.select_dtypes(exclude="floating"))
    one, other = (t.astype(dict.fromkeys(keys, str)).set_index(keys) for t in (one, other))
    # Sums over groups round differently, which can move a q by one pair.
    pd.testing.assert_frame_equal(one.sort_index(), other.sort_index(), atol=2e-3)


def test_links_keep_the_order_within_a_pair_and_in_files(both, small_study, tmp_path):
    links = both[0]["coaccess"][1]
    ranks = links["group"].map(OWN.index).groupby([links["peak1"], links["peak2"]])
    assert ranks.diff().min() > 0
    atac = anndata.read_h5ad(small_study.atac)
    atac.obs["day"] = atac.obs["celltype"].map(DAYS).astype(str)
    pyreg.coaccess(atac, groupby="day", output=tmp_path / "links.tsv")
    assert list(pyreg.read_links(tmp_path / "links.tsv").groups) == NATURAL
    assert list(pyreg.read_links(links[links["group"] != "0"]).groups) == ["10", "3"]
    turned = links.assign(group=pd.Categorical(links["group"], OWN[::-1]))
    assert list(pyreg.read_links(turned).groups) == OWN[::-1]


def test_a_sheets_order_is_kept(small_study, monkeypatch):
    monkeypatch.chdir(small_study.samples.parent)
    sheet = pd.read_csv(small_study.samples, sep="\t").replace({"group": DAYS})
    motifs = {"genome": small_study.genome, "motifs": small_study.motifs}
    assert groups_in(pyreg.contrast(samples=sheet, **motifs).tfs) == list(DAYS.values())
    networks = pyreg.network(sheet[::2], genes=small_study.genes, **motifs)
    assert groups_in(networks.samples) == list(DAYS.values())
    assert list(networks.regulons["sample"].unique()) == list(sheet["sample"][::2])


def test_natural_order():
    labels = ["-1", "0", "2", "10", "E9.25", "E9.5", "E10", "day-2", "day-10", "x"]
    assert natural_order(labels[::-1]) == labels
