import numpy as np
import pandas as pd
import pytest
from reference.motif import random_bases, word_motif

import pyreg
from pyreg.command import load
from pyreg.core.errors import InputError
from pyreg.core.reuse import reusing
from pyreg.io.reference.motifs import Motifs

WORD = "AGATAAGGTC"
BASES = random_bases(np.random.default_rng(0), 100) + WORD + "ACGT" * 2000
NETWORK = pd.DataFrame({"TF": ["GATA1"], "TG": "HBB", "Score": 1.0, "REs": "chr1_50_200"})


@pytest.fixture
def genome(tmp_path):
    (tmp_path / "g.fa").write_text(f">chr1\n{BASES}\n")
    return tmp_path / "g.fa"


def variants(positions, shift=0):
    refs = ["ACGT"[("ACGT".index(BASES[(at - 1) % len(BASES)]) + shift) % 4] for at in positions]
    alts = ["ACGT"["ACGT".index(ref) - 1] for ref in refs]
    return pd.DataFrame({"chrom": "chr1", "pos": positions, "ref": refs, "alt": alts})


@pytest.mark.parametrize(
    ("function", "table", "further", "message"),
    [
        ("annotate", variants(range(1, 50), shift=2), {}, "another genome build"),
        ("annotate", variants([5]).assign(chrom="2L"), {}, "no contig is shared"),
        ("annotate", variants([5]), {"max_p": 0.1}, "`p_column`"),
        ("enrich", variants([*range(1, 7000), 9000]), {}, "runs past the end"),
        ("enrich", variants([5]), {"thresholds": [0.1]}, "`p_column`"),
    ],
)
def test_a_study_finds_bad_variants_before_its_network_exists(
    tmp_path, genome, function, table, further, message
):
    table.to_csv(path := tmp_path / "v.tsv", sep="\t", index=False)
    keys = ("network", "genome") if function == "annotate" else ("elements", "sizes")
    given = {keys[0]: tmp_path / "later.txt", keys[1]: genome, "variants": path}
    with reusing(), pytest.raises(InputError, match=message):
        load(getattr(pyreg, function), given | further, [tmp_path / "later.txt"])


def test_a_study_checks_a_variants_file_once(tmp_path, genome):
    variants([103]).to_csv(path := tmp_path / "v.tsv", sep="\t", index=False)
    with reusing():
        load(pyreg.annotate, {"network": NETWORK, "variants": path, "genome": genome})
        path.write_text("would be refused if it were read\n")
        second = load(pyreg.enrich, {"elements": NETWORK, "variants": path, "sizes": genome})
        variants([103]).to_csv(path, sep="\t", index=False)
        assert second.compute()["observed"].tolist() == [1]


def test_expression_may_come_later_and_is_averaged(tmp_path, genome):
    path, motifs = tmp_path / "e.tsv", Motifs(["GATA1", "TAL1"], [word_motif(WORD)] * 2, [12, 12])
    given = {"network": NETWORK, "variants": variants([103]), "genome": genome, "motifs": motifs}
    given |= {"expression": path, "min_expression": 2e5}
    loaded = load(pyreg.explain, given | {"sample": ["a", "b"]}, [path])
    path.write_text("gene\ta\tb\tc\nGata1\t0\t50\t0\nTAL1\t30\t0\t90\nHBB\t70\t50\t10\n")
    effects = loaded.compute().effects
    assert effects[["TF", "in_network"]].to_numpy().tolist() == [["Gata1", True]]
    assert pyreg.explain(**given, sample="a").effects["TF"].tolist() == ["TAL1"]
