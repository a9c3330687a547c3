"""A simulated study, analysed and held against its truth."""

from importlib.resources import files
from pathlib import Path

import pandas as pd

from pyreg import plot
from pyreg.command import command
from pyreg.core.errors import InputError
from pyreg.core.log import log, silenced
from pyreg.core.record import Record
from pyreg.core.thresholds import CONFIDENT_Q
from pyreg.io.store.atomic import atomic_directory, atomic_file
from pyreg.io.store.records import stored_record
from pyreg.io.store.result import save
from pyreg.io.store.table_files import check_output
from pyreg.io.tables import Column, read_table
from pyreg.links.genes.pair_tests import WITHIN
from pyreg.motifs.scan import scan
from pyreg.options.studies import Demo
from pyreg.pipeline.run import run
from pyreg.pipeline.stages import LINKS, PEAK_GENES
from pyreg.simulate.study import Truth, simulate_study

_GROUPS, _DRIVE = 4, 0.2


@command(Demo)
def demo(options: Demo, record: Record) -> pd.DataFrame:
    """A row per kind of finding: `what planted called correct recall precision`."""
    folder, seed, threads = Path(options.folder), options.seed, options.threads
    data, results, study = folder / "data", folder / "results", folder / "study.toml"
    template = (files("pyreg.pipeline") / "templates" / "study.toml").read_text()
    template = template.replace("seed = 0", f"seed = {seed}")
    _check_folder(folder, template, record)

    log.info("Simulating a study in %s", data)
    with atomic_directory(data, record) as staging:
        made = simulate_study(staging, groups=_GROUPS, drive=_DRIVE, treated=True, seed=seed)
    with atomic_file(study, record) as temporary:
        temporary.write_text(template)
    stages = run(study, threads=threads)

    truth = made.truth
    enhancers = truth.elements[["chrom", "start", "end"]].drop_duplicates()
    genome, motifs, genes = (data / file.name for file in (made.genome, made.motifs, made.genes))
    scan(motifs, genome=genome, regions=enhancers, output=results / "hits.tsv", threads=threads)
    shown = truth.variants.iloc[0]
    with silenced():
        plot.locus(results / LINKS, gene=shown["TG"], genes=genes, output=folder / "locus.png")
    return save(_recovery(truth, results, stages), record, folder / "recovery.tsv")


def _check_folder(folder: Path, template: str, record: Record) -> None:
    """The demo replaces an earlier demo, and nothing of the user's."""
    check_output(folder, record, folder=True)
    if (stored_record(folder / "data") or {}).get("command") == "demo":
        study = folder / "study.toml"
        text = study.read_text() if study.exists() else template
        if text.partition("\n\n")[2] != template.partition("\n\n")[2]:
            cause = "this was edited; use `pyreg run` on it, or give another folder"
            raise InputError(cause, study)
        return
    for name in ("data", "results", "study.toml", "locus.png", "recovery.tsv"):
        if (folder / name).exists():
            raise InputError("the demo would overwrite this; give a new folder", folder / name)


def _recovery(truth: Truth, results: Path, stages: pd.DataFrame) -> pd.DataFrame:
    def stored(command: str, names: list[str], file: str = "") -> pd.DataFrame:
        own = stages[stages["command"] == command]
        columns = [Column(name, blank_ok=True) for name in names]
        return pd.concat(
            read_table(results / output / file, columns, Record("demo")).assign(group=group)
            for group, output in zip(own["group"], own["output"], strict=True)
        )

    def confident(file: str, names: str) -> pd.DataFrame:
        columns = [*map(Column, names.split()), Column("q", "number", blank_ok=True)]
        return read_table(results / file, columns, Record("demo")).query(f"q <= {CONFIDENT_Q}")

    links = confident(LINKS, "peak1 peak2 group")
    driving = confident(PEAK_GENES, "peak gene group").query(f"group == {WITHIN!r}")
    responding, opened = (
        confident(f"conditions/{file}.tsv", f"within {names}").rename(columns={"within": "group"})
        for file, names in (("tfs", "TF"), ("elements", "chrom start"))
    )
    of_trait = confident("traits/cell_types.tsv", "group")
    edges = stored("consensus", ["TF", "TG"])
    tiers = stored("architecture", ["TF", "tier"], "tfs.tsv")
    effects = stored("annotate", ["query", "TF", "TG", "effect"]).rename(columns={"query": "rsid"})
    response = truth.response.astype(str)
    drivers = [table[table["tier"].isin(["upstream", "core"])] for table in (truth.tfs, tiers)]
    harmed = effects[effects["effect"].isin(["destroyed", "weakened"])]
    comparisons = {
        f"links at q <= {CONFIDENT_Q}": (truth.links, links, ["peak1", "peak2", "group"]),
        "peaks that drive a gene": (truth.drivers, driving, ["peak", "gene"]),
        "the treatment's TF, by cell type": (response, responding, ["group", "TF"]),
        "peaks that the treatment opens": (response, opened, ["group", "chrom", "start"]),
        "TF-gene edges in the consensus": (truth.edges, edges, ["group", "TF", "TG"]),
        "upstream and core TFs": (*drivers, ["TF"]),
        "variants, with the TF whose site they harm": (truth.variants, harmed, ["rsid", "TF"]),
        "the trait's cell type": (truth.trait, of_trait, ["group"]),
    }
    rows = []
    for what, (planted, called, keys) in comparisons.items():
        planted, called = (table[keys].drop_duplicates() for table in (planted, called))
        rows.append((what, len(planted), len(called), len(planted.merge(called))))
    table = pd.DataFrame(rows, columns=["what", "planted", "called", "correct"])
    return table.assign(
        recall=table["correct"] / table["planted"], precision=table["correct"] / table["called"]
    )
