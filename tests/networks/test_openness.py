import gzip
import socket

import numpy as np
import pandas as pd
import pysam
import pytest

from pyreg.core.errors import InputError
from pyreg.model.intervals import Intervals
from pyreg.networks.infer.elements import elements
from pyreg.networks.infer.openness import measure_openness

LENGTH = 1_500_000
PEAKS = pd.DataFrame(
    [("1", s, s + 400) for s in (0, 300, 600_000, 900_000, LENGTH - 400)] + [("2", 10, 90)],
    columns=["chrom", "start", "end"],
)


def bedcov(bam, regions, folder):
    regions.to_csv(folder / "regions.bed", sep="\t", header=False, index=False)
    lines = pysam.bedcov(str(folder / "regions.bed"), str(bam)).splitlines()
    summed = np.array([int(line.split("\t")[-1]) for line in lines])
    return summed / (regions["end"] - regions["start"]).to_numpy()


def samtools_openness(bam, peaks, length, folder):
    centre = (peaks["start"] + peaks["end"]) // 2
    around = peaks.assign(start=(centre - 500_000).clip(0), end=(centre + 500_000).clip(0, length))
    return bedcov(bam, peaks, folder) / bedcov(bam, around, folder)


@pytest.fixture(scope="module")
def bam(tmp_path_factory):
    """Reads with clips, deletions and skips, some of them flagged; and the genome beside them."""
    folder, rng = tmp_path_factory.mktemp("reads"), np.random.default_rng(0)
    (folder / "genome.fa").write_text(">chr1\n" + "ACGT" * (LENGTH // 4) + "\n")
    piles = rng.choice(PEAKS["start"][:5], 600) + rng.integers(300, size=600)
    starts = np.sort(np.concatenate([piles, rng.integers(LENGTH - 100, size=4000)]))
    header = {"HD": {"VN": "1.6", "SO": "coordinate"}, "SQ": [{"SN": "chr1", "LN": LENGTH}]}
    with pysam.AlignmentFile(folder / "reads.bam", "wb", header=header) as file:
        for number, start in enumerate(starts):
            cigar = rng.choice(["50M", "10S40M", "20M5D30M", "20M2I28M", "25M30N25M"])
            flag = rng.choice([0, 0, 16, 256, 512, 1024, 2048])
            line = f"r{number}\t{flag}\tchr1\t{start + 1}\t60\t{cigar}\t*\t0\t0\t{'A' * 50}\t*"
            file.write(pysam.AlignedSegment.fromstring(line, file.header))
    pysam.index(str(folder / "reads.bam"))
    return folder / "reads.bam"


@pytest.fixture
def cram(bam, tmp_path):
    """A CRAM whose reference is gone."""
    genome, path = tmp_path / "genome.fa", tmp_path / "reads.cram"
    genome.write_bytes((bam.parent / "genome.fa").read_bytes())
    pysam.view("-C", "-T", str(genome), "-o", str(path), str(bam), catch_stdout=False)
    pysam.index(str(path))
    genome.unlink()
    return path


def test_equals_samtools_coverage(bam, tmp_path):
    found = measure_openness(bam, Intervals.of(PEAKS))
    expected = samtools_openness(bam, PEAKS[:5].assign(chrom="chr1"), LENGTH, tmp_path)
    np.testing.assert_allclose(found.values, [*expected, 0], rtol=1e-12)
    assert found.skipped_reads == int(pysam.view("-c", "--rf", "0x704", str(bam)))


def test_rad4_equals_samtools_coverage(data, tmp_path):
    bam = data / "rad4/RAd4.bam"
    with pysam.AlignmentFile(bam) as file:
        starts = np.unique([read.reference_start for read in file])[::1500]
        length = file.get_reference_length("chr19")
    peaks = pd.DataFrame({"chrom": "chr19", "start": starts - 200, "end": starts + 300})
    genes = pd.DataFrame([["chr19", 4_000_000, 4_001_000, "A", "+"]])
    genes.columns = ["chrom", "start", "end", "name", "strand"]
    found = elements(peaks, genes, reads=bam, reach=2_000_000)["openness"]
    assert len(found) > 20
    np.testing.assert_allclose(found, samtools_openness(bam, peaks, length, tmp_path), rtol=1e-12)


def test_cram_needs_no_reference_and_asks_no_server(bam, cram, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setenv("REF_PATH", f"http://127.0.0.1:{server.getsockname()[1]}/%s")
        monkeypatch.setenv("REF_CACHE", str(tmp_path / "%s"))
        found = measure_openness(cram, Intervals.of(PEAKS))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    np.testing.assert_array_equal(found.values, measure_openness(bam, Intervals.of(PEAKS)).values)


def test_fragments_in_any_order(tmp_path):
    rows = ["# id=x", "chr1\t900\t1000\tA\t3", "chr9\t5\t50\tA\t1", "chr1\t100\t300\tB\t1"]
    (tmp_path / "f.tsv.gz").write_bytes(gzip.compress("\n".join(rows).encode()))
    peaks = pd.DataFrame({"chrom": "1", "start": [200, 500], "end": [400, 600]})
    np.testing.assert_allclose(
        measure_openness(tmp_path / "f.tsv.gz", Intervals.of(peaks)).values, [0.5 / 0.3, 0]
    )


def test_bad_reads(bam, cram, tmp_path):
    copy = tmp_path / "copy.bam"
    copy.write_bytes(bam.read_bytes())
    with pytest.raises(InputError, match=r"no index.*samtools index .*copy\.bam"):
        measure_openness(copy, Intervals.of(PEAKS))
    pysam.index(str(copy))
    whole = bam.read_bytes()
    copy.write_bytes(whole[:-3000] + bytes(100) + whole[-2900:])
    for threads in (1, 2):
        with pytest.raises(InputError, match="cannot be read"):
            measure_openness(copy, Intervals.of(PEAKS), threads)
    for path in (copy, cram):
        path.write_bytes(path.read_bytes()[:-40])
        with pytest.raises(InputError, match="truncated"):
            measure_openness(path, Intervals.of(PEAKS))
    with pytest.raises(InputError, match="no contig is shared"):
        measure_openness(bam, Intervals.of(PEAKS.assign(chrom="2L")))
    with pytest.raises(InputError, match="different genome builds"):
        measure_openness(bam, Intervals.of(PEAKS.assign(end=PEAKS["end"] + 1)))
