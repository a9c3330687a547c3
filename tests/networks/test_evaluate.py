import pandas as pd
import pytest

import pyreg
from pyreg.simulate.networks import simulate_replicates

NETWORK = pd.DataFrame(
    [
        ("A", "X", 5.0, "chr1_100_200;chr1_300_400"),
        ("A", "Y", 3.0, "chr1_500_600"),
        ("B", "X", 2.0, "chr1_300_400;chr1_700_800"),
        ("B", "Z", 1.0, "chr2_100_200"),
    ],
    columns=["TF", "TG", "Score", "REs"],
)


def regions(*rows, extra=()):
    return pd.DataFrame(rows, columns=["chrom", "start", "end", *extra])


def test_edges_are_judged_on_the_genes_that_the_list_covers():
    known = pd.DataFrame({"TF": ["a", "B", "B", "B"], "target": ["x", "Y", "A", "A"]})
    row = pyreg.evaluate(NETWORK, known=known).edges.iloc[0]
    assert (row.predicted, row.known, row.correct) == (3, 3, 1)  # B -> Z is not judged
    assert (row.precision, row.recall, row.f1) == pytest.approx((1 / 3, 1 / 3, 1 / 3))


def test_binding_precision_stands_beside_its_base_rate():
    chip = regions(("1", 150, 350, "A"), ("1", 0, 900, "Q"), extra=["name"])
    binding = pyreg.evaluate(NETWORK, chip=chip).binding
    assert binding[["TF", "elements", "bound", "base_rate"]].values.tolist() == [["A", 3, 2, 0.5]]
    assert [entry["count"] for entry in binding.attrs["pyreg"]["left_out"]] == [1, 1]


def test_crispr_tests_judge_networks_and_element_tables():
    tests = regions(
        ("chr1", 310, 320, "X", False),
        ("chr1", 110, 120, "X", True),
        ("chr1", 110, 120, "Y", False),
        extra=["TargetGene", "Regulated"],
    )
    elements = regions(("chr1", 100, 200, "X", 0.5), extra=["gene", "weight"])
    table = pyreg.evaluate(NETWORK, elements=elements, crispr=tests).crispr
    assert list(table.average_precision) == [0.5, 1.0]
    assert list(table.scored) == [2, 1]


def test_the_fifth_field_of_elements_without_a_header_is_their_weight(tmp_path):
    (file := tmp_path / "elements.tsv").write_text(
        "chr1\t100\t200\tX\t0.3\t50\t1\nchr1\t200\t300\tX\t0.3\t90\t2\nchr1\t500\t600\tX\t0.4\t9\t3\n"
    )
    tests = regions(
        ("chr1", 100, 300, "X", True), ("chr1", 500, 600, "X", False), extra=["gene", "regulated"]
    )
    assert pyreg.evaluate(elements=file, crispr=tests).crispr.average_precision[0] == 1


def test_fold_enrichment_of_targets():
    query = regions(("chr1", 0, 150), ("chr2", 0, 150))
    row = pyreg.evaluate(NETWORK, targets=["X"], regions=query, background=list("WXYZ")).targets
    assert (row.predicted[0], row.found[0], row.fold[0], row.p[0]) == pytest.approx((2, 1, 2, 0.5))


def test_overlap_of_two_networks():
    other = NETWORK[:2].assign(TG=["X", "W"], REs="1_190_310")
    table = pyreg.evaluate(NETWORK, other=other).overlap.set_index("item")
    assert table.shared.to_dict() == {"TFs": 1, "targets": 1, "elements": 2, "edges": 1}


def test_consensus_is_compared_with_replicates_union_and_intersection(cli, tmp_path):
    truth, replicates = simulate_replicates()
    truth.to_csv(tmp_path / "known.csv", index=False)
    arguments = []
    for number, replicate in enumerate(replicates):
        replicate.to_parquet(tmp_path / f"{number}.parquet")
        arguments += ["--replicate", tmp_path / f"{number}.parquet"]
    cli("evaluate", *arguments, "--known", tmp_path / "known.csv", "--tune", "-o", tmp_path / "out")
    edges = pd.read_csv(tmp_path / "out/edges.tsv", sep="\t").set_index("network")
    assert len(edges) == 9
    assert edges.f1.idxmax() == "consensus"
    assert edges.recall.idxmax() == "union"
    assert edges.precision["intersection"] == edges.precision.max()

    best = pd.read_csv(tmp_path / "out/tuning.tsv", sep="\t").iloc[0]
    tuned = pyreg.consensus(replicates, theta=best.theta, beta=best.beta)
    assert pyreg.evaluate(tuned, known=truth).edges.f1[0] == pytest.approx(best.f1)
    assert best.f1 >= edges.f1["consensus"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give something"),
        ({"targets": ["X"]}, "needs `regions` or `background`"),
        ({"known": pd.DataFrame({"TF": ["p"], "TG": ["q"]})}, "no gene is shared.*X.*p"),
        ({"chip": regions(("chr9", 1, 2, "A"), extra=["TF"])}, "no contig is shared"),
        ({"chip": regions(("chr1", 1, 2, "Q"), extra=["TF"])}, "no TF is shared"),
        ({"crispr": regions(("1", 1, 2, "X", "maybe"), extra=["gene", "regulated"])}, "'maybe'"),
    ],
)
def test_unusable_requests_are_named(options, message):
    with pytest.raises(pyreg.InputError, match=message):
        pyreg.evaluate(NETWORK, **options)
