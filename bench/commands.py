"""Time and memory of every command, and of the function behind it.

python bench/commands.py FOLDER table [COMMAND ...]    both sizes; `small` or `large` for one
python bench/commands.py FOLDER atlas                  `run`, stage by stage (Linux)

The inputs are made once and stay in FOLDER. A command reads what the earlier ones wrote.
"""

import os
import re
import resource
import shutil
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path

from common import PYREG, print_table, run_measured

START, SCRIPT = Path.cwd(), Path(__file__).absolute()
MARK = "The timing starts."
SIZES = {
    "small": "1 3000 2000 300 20000",
    "large": "50 150000 100000 1000 10000000",
    "atlas": "56 436000 80000 6600 10000000",
}
CELLS = "atac.h5ad --groupby celltype"
SPECIES = "--genome genome.fa --motifs jaspar"
REPLICATES = " ".join(f"networks/g0r{k}_network.txt" for k in range(3))
LINES = {
    "coaccess": f"coaccess {CELLS} -o links.parquet",
    "compare": "compare links.parquet --genes genes.bed -o comparison",
    "ccans": "ccans links.parquet -o ccans.tsv",
    "activity": "activity atac.h5ad --links links.parquet --genes genes.bed -o activity.h5ad",
    "link-genes": f"link-genes {CELLS} --rna rna.h5ad --genes genes.bed -o pairs.parquet",
    "tf-activity": f"tf-activity atac.h5ad {SPECIES} -o z.h5ad",
    "contrast": f"contrast {CELLS} --donor donor --rna rna.h5ad --genes genes.bed {SPECIES} "
    "-o contrast",
    "traits": f"traits {CELLS} --variants gwas=gwas.tsv --variants mapped=trait.tsv "
    "--genes genes.bed -o traits",
    "scan": f"scan {SPECIES} --regions g0r0.tsv -o hits.parquet",
    "binding": f"binding {SPECIES} --peaks g0r0.tsv -o binding.parquet",
    "priors": "priors --samples samples.tsv --genes genes.bed -o priors",
    "elements": "elements --peaks g0r0.tsv --genes genes.bed -o elements.tsv",
    "network": f"network --samples samples.tsv --genes genes.bed {SPECIES} -o networks",
    "consensus": f"consensus {REPLICATES} -o consensus.txt",
    "architecture": "architecture consensus.txt -o architecture",
    "annotate": f"annotate consensus.txt --variants trait.tsv {SPECIES} -o annotation.tsv "
    "--effects effects.tsv",
    "enrich": "enrich consensus.txt --sizes genome.fa.fai --variants gwas.tsv -o enrichment.tsv",
    "evaluate": "evaluate consensus.txt --other networks/g1r0_network.txt -o evaluation",
    "export bedpe": "export links.parquet --format bedpe --max-q 1 -o links.bedpe",
    "export graphml": "export links.parquet --format graphml --max-q 1 -o links.graphml",
    "export igvf": "export elements.tsv --format igvf -o igvf.tsv.gz",
    "export bigwig": f"export {CELLS} --format bigwig -o tracks",
    "plot locus": f"plot locus links.parquet --cells {CELLS} --genes genes.bed --gene G1 -o a.png",
    "plot groups": "plot groups comparison -o a.png",
    "plot features": "plot features comparison -o a.png",
    "plot regulators": "plot regulators networks -o a.png",
    "plot regulon": "plot regulon networks CTCF -o a.png",
    "plot contrast": "plot contrast contrast -o a.png",
    "plot traits": "plot traits traits -o a.png",
    "plot modules": "plot modules consensus.txt architecture -o a.png",
    "plot tiers": "plot tiers architecture -o a.png",
    "plot variants": "plot variants annotation.tsv -o a.png",
    "plot logos": "plot logos effects.tsv --motifs jaspar -o a.png",
    "plot enrichment": "plot enrichment enrichment.tsv -o a.png",
    "report": "report links.parquet comparison contrast traits networks annotation.tsv -o a.html",
    "run": "run study.toml --force",
    "demo": "demo demo",
}
ONLY_SMALL = ("run", "demo")  # the atlas is the large study


def call_function(words: list[str]) -> None:
    """Print the seconds until the function has returned its result in memory, imports included."""
    print(MARK, file=sys.stderr)
    start = time.perf_counter()
    import pyreg
    from pyreg import cli

    is_plot = words[0] == "plot"
    command = (cli.main.commands["plot"] if is_plot else cli.main).commands[words[is_plot]]
    keywords = command.make_context("", words[1 + is_plot :]).params
    declared = next(each for each in cli.COMMANDS if each.COMMAND.split() == words[: 1 + is_plot])
    function = getattr(pyreg.plot if is_plot else pyreg, cli.COMMANDS[declared])
    if words[0] not in ("export", "plot", "report"):
        keywords = {key: keywords[key] for key in keywords.keys() - {"output", "effects"}}
    function(**keywords)
    print(time.perf_counter() - start)


def measured(name: str, size: str) -> list[object]:
    if size == "large" and name in ONLY_SMALL:
        return [""] * 3
    words = LINES[name].split()
    shutil.rmtree("demo", ignore_errors=True)
    seconds, memory = run_measured([*PYREG, "-q", *words])
    shutil.rmtree("demo", ignore_errors=True)
    calling = [sys.executable, "-X", "importtime", SCRIPT, "--function", *words]
    called = subprocess.run(calling, capture_output=True, text=True, check=True)
    # A function imports some libraries only when it needs them.
    each = re.findall(r"import time: +(\d+)", called.stderr.partition(MARK)[2])
    imports = sum(map(int, each)) / 1e6
    function = float(called.stdout) - imports
    print(size, name, f"{seconds:.2f} {function:.2f} {imports:.2f} {memory:.2f}", file=sys.stderr)
    return [seconds, function, imports if size == "small" else memory]


def every_command(folder: Path, sizes: list[str], names: list[str]) -> None:
    for size in sizes:  # all inputs first
        enter_study(folder, size)
    header, rows = ["command"], [[f"`{name}`"] for name in names]
    for size in sizes:
        enter_study(folder, size)
        header += [f"{size}, s", "function, s", "imports, s" if size == "small" else "GB"]
        rows = [row + measured(name, size) for row, name in zip(rows, names, strict=True)]
    print_table(header, rows)


def whole_study() -> None:
    """A stage lasts from its line on the screen to the next stage's."""
    names, times, peaks = ["imports"], [time.perf_counter()], []
    command = [*PYREG, *LINES["run"].split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        for line in run.stderr:
            print(line, end="", file=sys.stderr)
            name = line.split(",")[0].strip()
            if name == "Checking the inputs" or (name in LINES and line[0] != " "):
                names.append(line.strip())
                times.append(time.perf_counter())
                status = Path(f"/proc/{run.pid}/status").read_text()
                peaks.append(int(re.search(r"VmHWM:\s*(\d+)", status)[1]))
                Path(f"/proc/{run.pid}/clear_refs").write_text("5")  # the peak starts anew
    assert run.returncode == 0
    times.append(time.perf_counter())
    peaks.append(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
    seconds = [end - start for start, end in pairwise(times)]
    rows = [*zip(names, seconds, peaks, strict=True), ("all", sum(seconds), max(peaks))]
    print_table(["stage", "seconds", "peak GB"], [[*row, kb * 1024 / 1e9] for *row, kb in rows])


def enter_study(folder: Path, size: str) -> None:
    if not (folder / size / "study.toml").exists():
        from large_study import Size, write_study

        write_study(folder / size, Size(*map(int, SIZES[size].split())))
        os.chdir(START)
        os.execv(sys.executable, [sys.executable, *sys.argv])  # its memory must not count
    os.chdir(folder / size)


if __name__ == "__main__":
    place, asked, *chosen = sys.argv[1:]
    if place == "--function":
        call_function(sys.argv[2:])
    elif asked == "atlas":
        enter_study(START / place, asked)
        whole_study()
    else:
        both = ["small", "large"]
        every_command(START / place, both if asked == "table" else [asked], chosen or list(LINES))
