import re
import resource
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import pyreg
from pyreg.cli import main
from pyreg.core.errors import require_extra

ROOT = Path(__file__).resolve().parents[2]
PYREG = [sys.executable, "-m", "pyreg"]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "pyreg", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\| +(\w+)", result.stderr))
    assert "click" in imported
    assert not imported & {"numpy", "pandas", "pyarrow", "scipy", "matplotlib", "anndata"}
    assert all(f"\n  {name} " in result.stdout for name in main.commands)


def test_every_public_name_is_documented():
    assert all(getattr(pyreg, name).__doc__ for name in pyreg.__all__)


def test_the_reference_pages_are_current():
    for name, text in runpy.run_path(str(ROOT / "docs/write_reference.py"))["pages"]().items():
        assert (ROOT / "docs" / name).read_text() == text, "run `make docs`"


def test_links_in_the_manual_lead_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    places = {str(file) for file in [*ROOT.glob("*"), *ROOT.glob("docs/**/*")]}
    links = []
    for page in pages:
        text = page.read_text()
        for heading in re.findall(r"^#+ (.+)", text, re.M):
            places.add(f"{page}#" + re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-"))
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)([^)]*)", text):
            links.append((page.name, f"{(page.parent / file).resolve() if file else page}{anchor}"))
    assert len(links) > 20 and [link for link in links if link[1] not in places] == []


def test_a_missing_extra_names_its_install_command():
    with pytest.raises(pyreg.PyregError, match=r'pip install "\.\[dask\]"'):
        require_extra("no_such_package", "dask")


def test_bad_input_gives_a_message_and_no_output(tmp_path):
    (tmp_path / "net.txt").write_text("A\tB\t1\tchr1_1_5\nA\tC\tmuch\tchr1_1_5\n")
    command = [*PYREG, "consensus", tmp_path / "net.txt", "-o", tmp_path / "out.tsv"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr == f"Error: {tmp_path}/net.txt, line 2: Score 'much' is not a number\n"
    assert [file.name for file in tmp_path.iterdir()] == ["net.txt"]


def test_ctrl_c_stops_a_run_and_leaves_nothing_half_written(tmp_path):
    with subprocess.Popen(
        [*PYREG, "demo", tmp_path],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert "Simulating" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.stderr.read().endswith("Interrupted.\n")
    assert process.returncode == 130
    assert not list(tmp_path.rglob(".partial*"))


@pytest.mark.skipif(sys.platform != "linux", reason="relies on Linux's limit on data")
@pytest.mark.parametrize(
    ("arguments", "content", "message"),
    [
        (["consensus"], None, "a line is longer than the limit"),
        (["consensus"], "A\tB\t1\tchr1_1_900000000000\n", "past the limit"),
        (
            ["coaccess"],
            "".join(f"chr1_{i}_{i + 5}\tc{i % 99}\t1\n" for i in range(1, 60_000)),
            "limit",
        ),
        (
            ["scan", "--sequences", "dna.fa", "--motifs"],
            ">A\tm\t5\n" + "1\t0\t0\t0\n" * 99_999,
            "limit",
        ),
    ],
    ids=["line length", "coordinate", "peaks in a window", "motif length"],
)
def test_input_past_a_limit_is_refused_under_a_cap(tmp_path, arguments, content, message):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    (tmp_path / "dna.fa").write_text(">a\nACGT\n")
    with (tmp_path / "input.txt").open("w") as file:
        file.write(content or "A")
        if content is None:
            file.truncate(8 << 30)  # sparse, so it takes no room
    command = [*PYREG, *arguments, "input.txt", "--threads", "1", "-o", "out.tsv"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, preexec_fn=cap)
    assert result.returncode == 1
    assert message in result.stderr
    assert "Traceback" not in result.stderr
