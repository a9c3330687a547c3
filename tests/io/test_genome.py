import gzip
import os
import pickle

import pandas as pd
import pysam
import pytest
from reference.two_bit import packed_sequence, write_two_bit

from pyreg.core.errors import InputError, LimitError
from pyreg.io.reference.genome import Genome, read_fasta, read_sizes

FASTA = ">chr1 first\nACGTac\ngtNNAC\nGG\n>chrM\nTTTT\n"
REGIONS = pd.DataFrame({"chrom": ["MT", "1", "chr1"], "start": [0, 4, 3], "end": [4, 13, 3]})
SEQUENCES = ["TTTT", "ACGTNNACG", ""]


def write(folder, form):
    path = folder / "g.fa"
    path.write_bytes((FASTA.replace("\n", "\r\n") if form == "crlf" else FASTA).encode())
    if form == "gzip":
        path.write_bytes(gzip.compress(FASTA.encode()))
    if form == "bgzip":
        pysam.tabix_compress(str(path), str(path := folder / "g.fa.gz"))
    if form == "indexed":
        pysam.faidx(str(path))
    return path


@pytest.mark.parametrize("form", ["plain", "crlf", "gzip", "bgzip", "indexed"])
def test_every_form_is_read_and_nothing_is_written_beside_it(tmp_path, form):
    path = write(tmp_path, form)
    before = set(tmp_path.iterdir())
    genome = Genome(path)
    assert genome.sizes == {"chr1": 14, "chrM": 4}
    assert genome.sequences(REGIONS) == SEQUENCES
    assert pickle.loads(pickle.dumps(genome)).sequences(REGIONS) == SEQUENCES
    assert set(tmp_path.iterdir()) == before


def test_an_outdated_index_is_not_used(tmp_path):
    path = write(tmp_path, "indexed")
    os.utime(f"{path}.fai", (0, 0))
    path.write_text(">chr2\nAC\n" + FASTA)
    assert Genome(path).sequences(REGIONS) == SEQUENCES


@pytest.mark.parametrize(("form", "cut"), [("bgzip", 28), ("gzip", 10), ("indexed", 4)])
def test_truncation_is_an_error(tmp_path, form, cut):
    path = write(tmp_path, form)
    os.truncate(path, path.stat().st_size - cut)
    os.utime(path, (0, 0))
    with pytest.raises(InputError, match=r"g\.fa"):
        Genome(path).sequences(REGIONS)


@pytest.mark.parametrize(
    ("text", "message"), [("chr1\t100\n", "not a FASTA"), (">a\nAC\nACGT\nAC\n", "one length")]
)
def test_a_malformed_genome_is_named(tmp_path, text, message):
    (tmp_path / "g.fa").write_text(text)
    with pytest.raises(InputError, match=message):
        Genome(tmp_path / "g.fa")


def test_regions_off_the_genome_are_counted_or_refused(tmp_path, record):
    genome = Genome(write(tmp_path, "plain"))
    assert genome.covers(REGIONS.replace("MT", "7"), record).tolist() == [False, True, True]
    assert record.left_out[0]["examples"] == ["7"]
    with pytest.raises(InputError, match=r"no contig is shared.*2L.*chr1"):
        genome.covers(REGIONS.assign(chrom="2L"), record)
    with pytest.raises(InputError, match="genome build"):
        genome.covers(REGIONS.assign(end=14), record)


def test_sizes_come_from_tables_indexes_genomes_and_mappings(tmp_path, record):
    path, sizes = write(tmp_path, "indexed"), {"chr1": 14, "chrM": 4}
    (tmp_path / "sizes.csv").write_text("Chrom,Length\nchr1,14\nchrM,4")
    for source in (path, f"{path}.fai", tmp_path / "sizes.csv", sizes):
        assert read_sizes(source, record) == sizes
    with pytest.raises(InputError, match="stands twice"):
        read_sizes({"chr1": 5, "1": 6}, record)
    with pytest.raises(InputError, match="is a total"):
        read_sizes(sizes | {"Total": 18}, record)
    with pytest.raises(LimitError):
        read_sizes({"chr1": 2**40}, record)


def test_sequences_are_read_whole(tmp_path):
    path = write(tmp_path, "crlf")
    assert dict(read_fasta(path)) == {"chr1": "ACGTacgtNNACGG", "chrM": "TTTT"}
    for text, message in [(FASTA * 2, "line 7: .*twice"), (">p\nMKLE\n", "line 2: 'L'")]:
        path.write_text(text)
        with pytest.raises(InputError, match=message):
            list(read_fasta(path))


def test_a_2bit_genome_gives_the_same_sequences(tmp_path, record):
    pytest.importorskip("py2bit")
    contigs = {"chr1": "ACGTNNnnacgtTTGACCA" * 3, "chr2": "GATTACA" * 9}
    path = tmp_path / "g.2bit"
    write_two_bit(path, {name: packed_sequence(bases) for name, bases in contigs.items()})
    places = [(n, start, end) for n in "12" for end in range(58) for start in range(end + 1)]
    genome = pickle.loads(pickle.dumps(Genome(path)))
    found = genome.sequences(pd.DataFrame(places, columns=["chrom", "start", "end"]))
    assert found == [contigs[f"chr{n}"][start:end].upper() for n, start, end in places]
    assert read_sizes(path, record) == {"chr1": 57, "chr2": 63}
    whole = path.read_bytes()
    cuts = [(whole[:size], "truncated") for size in range(4, len(whole), 7)]
    for damaged, cause in [*cuts, (whole[:-1], "truncated"), (gzip.compress(whole), "unpack it")]:
        (tmp_path / "bad.2bit").write_bytes(damaged)
        with pytest.raises(InputError, match=cause):
            Genome(tmp_path / "bad.2bit")
