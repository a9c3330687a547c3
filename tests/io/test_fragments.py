import zlib

import anndata
import numpy as np
import pandas as pd
import pytest
from reference.fragment_counts import count_fragments

from pyreg._native.fragments import BarcodeCounter, FragmentMatcher
from pyreg.core.errors import InputError
from pyreg.io.cells import fragments, sparse
from pyreg.io.cells.read import read_cells
from pyreg.io.text import BGZF_END
from pyreg.model.intervals import Intervals

PEAKS = pd.DataFrame({"chrom": ["chr1"], "start": [10], "end": [20]})
CELLS = pd.DataFrame(index=["a", "b"])


def bgzip(path, size):
    """In blocks so small that lines span them."""
    text, blocks = path.read_bytes(), []
    for start in range(0, len(text), size):
        body = zlib.compress(text[start : start + size], wbits=31)[10:]
        blocks.append(BGZF_END[:16] + (len(body) + 17).to_bytes(2, "little") + body)
    (packed := path.with_suffix(".tsv.gz")).write_bytes(b"".join(blocks) + BGZF_END)
    return packed


def random_intervals(rng, count, contigs, base):
    starts = base + rng.integers(0, 200, count)
    ends = starts + rng.choice([1, 5, 20, 150], count)
    return list(zip(rng.choice(contigs, count), starts.tolist(), ends.tolist(), strict=True))


@pytest.mark.parametrize("seed", range(12))
def test_counts_equal_the_slow_twin(seed, tmp_path, record, monkeypatch):
    monkeypatch.setattr(fragments, "BLOCK_BYTES", [900, 1 << 20][seed % 2])
    monkeypatch.setattr(sparse, "COUNTED_AT_ONCE", 300)
    rng, base = np.random.default_rng(seed), [2**33, 0, 10**7 - 100][seed % 3]
    peaks = list(dict.fromkeys(random_intervals(rng, 25, ["1", "2_x"], base)))
    spans = random_intervals(rng, 2500, ["1", "2_x", "M"], base)
    lines = [(*span, rng.choice(["a", "a", "a", "ab", "other"])) for span in spans]
    lines = sorted(lines) if seed > 5 else lines
    ending = ["\n", "\t3\r\n", "\t1\t+\n\n"][seed % 3]
    text = "# id=sample\n" + ending.join("chr" + "\t".join(map(str, line)) for line in lines)
    (path := tmp_path / "fragments.tsv").write_text(text + ending.rstrip())
    if seed % 4 > 1:
        path = bgzip(path, [50, 3000][seed % 2])
    table = pd.DataFrame(peaks + peaks[:2], columns=["chrom", "start", "end"])
    cells = read_cells(path, record, peaks=table, obs=pd.DataFrame(index=["ab", "empty", "a"]))
    expected = count_fragments(lines, peaks, ["ab", "empty", "a"])
    np.testing.assert_array_equal(cells.matrix.toarray(), expected)
    counts = [entry["count"] for entry in record.left_out]
    assert counts[:2] == [2, sum(line[3] == "other" for line in lines)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("chr1\t5\t15", "line 2: expected four tab-separated fields"),
        ("chr1\t-5\t15\ta", "line 2: start and end must be whole numbers"),
        ("chr1\t5\t99999999999999999999\ta", "line 2: start and end must be whole numbers"),
        ("chr1\t15\t5\ta", "line 2: start 15 is after end 5"),
        ("chr1\t5\t15\ta-1", "no barcode is shared: .* has a-1; the cell table has a, b"),
        ("NC_1\t5\t15\ta", "no contig is shared: .* has NC_1; .* has chr1"),
        ("chr1\t20\t25\ta", "no fragment overlaps a peak"),
        ("", "holds no fragments"),
    ],
)
def test_bad_fragments(line, message, tmp_path, record):
    (path := tmp_path / "fragments.tsv").write_text(f"# comment\n{line}\n")
    with pytest.raises(InputError, match=message):
        read_cells(path, record, peaks=PEAKS, obs=CELLS)


def test_faults_in_bgzip_files_are_placed(tmp_path, record, monkeypatch):
    monkeypatch.setattr(fragments, "BLOCK_BYTES", 1)
    (path := tmp_path / "fragments.tsv").write_text("chr1\t5\t15\ta\n" * 40 + "chr1\t9\t5\ta\n")
    for size in (5, 13, 100):
        with pytest.raises(InputError, match="line 41: start 9 is after end 5"):
            read_cells(bgzip(path, size), record, peaks=PEAKS, obs=CELLS, threads=2)
    damaged = bytearray((packed := bgzip(path, 100)).read_bytes())
    damaged[-len(BGZF_END) - 6] ^= 1  # the checksum
    packed.write_bytes(damaged)
    with pytest.raises(InputError, match="cannot be read"):
        fragments.count_fragments(packed, CELLS.index, Intervals.of(PEAKS), "peaks", record, 2)


def test_what_fragments_need_is_named(tmp_path, record):
    (path := tmp_path / "fragments.tsv").write_text("chr1\t5\t15\ta\t1\n")
    with pytest.raises(InputError, match="need `peaks`"):
        read_cells(path, record)
    with pytest.raises(InputError, match="need `obs`"):
        read_cells(path, record, peaks=PEAKS)


def test_cell_rangers_barcode_table_gives_the_cells_alone(tmp_path, record):
    (path := tmp_path / "fragments.tsv").write_text("chr1\t5\t15\ta\t1\nchr1\t5\t15\tb\t1\n")
    (obs := tmp_path / "singlecell.csv").write_text("barcode,is__cell_barcode\na,0\nb,1\n")
    assert list(read_cells(path, record, peaks=PEAKS, obs=obs).obs.index) == ["b"]


def test_mutated_lines_give_valid_overlaps_or_an_error():
    rng, refused = np.random.default_rng(0), 0
    for _ in range(3000):
        block = bytearray(b"chr1\t5\t15\ta\t1\n#x\nchr1\t12\t30\tb\n")
        for at in rng.integers(0, len(block), rng.integers(1, 4)):
            block[at] = rng.choice(list(b"\t\n\0#-09a\xff "))
        matcher = FragmentMatcher(["a", "b"], lambda name: len(name) - 4, [(0, 10, 20)])
        found = matcher.match(text := bytes(block) + b"\n", 0, len(text))
        refused += bool(found.fault)
        dropped = found.other_barcodes + found.other_contigs + found.outside_peaks
        if not found.fault:
            (counter := BarcodeCounter()).add(text)
            assert len(found.cells) == len(found.peaks) == counter.counts().sum() - dropped
    assert 0 < refused < 3000


def test_pbmc_fragments_give_the_published_matrix_less_double_counts(data, record, tmp_path):
    adata = anndata.read_h5ad(data / "pbmc/atac.h5ad")
    path = data / "pbmc/fragments.tsv.gz"
    cells = read_cells(path, record, peaks=adata.var, obs=adata.obs)
    ours, theirs = cells.matrix.toarray(), adata.X.toarray()
    rows = pd.read_table(path, header=None, usecols=range(4), names=[*PEAKS, "barcode"])
    in_peaks = Intervals.of(rows).overlaps(adata.var) & rows["barcode"].isin(adata.obs_names)
    assert (ours <= theirs).all() and ours.sum() == in_peaks.sum() < theirs.sum()
    widened = adata.var.assign(start=adata.var["start"] - 5_000, end=adata.var["end"] + 5_000)
    alone = np.bincount(Intervals.of(widened).overlap_pairs(adata.var)[0]) == 1
    assert alone.sum() > 100 and (ours[:, alone] == theirs[:, alone]).all()
    assert list(cells.peaks.names) == list(adata.var_names)
    (cut := tmp_path / "cut.tsv.gz").write_bytes(path.read_bytes()[:300_000])
    with pytest.raises(InputError, match="truncated"):
        read_cells(cut, record, peaks=adata.var, obs=adata.obs)
