"""The commands that work on a whole study."""

from typing import Any

from pyreg.options import common
from pyreg.options.kinds import REQUIRED, Options, Source, destination, main_file, switch


class Demo(Options, command="demo"):
    """Simulate a small study, analyse it, and say how much of the truth was found."""

    folder: Any = destination(
        "output",
        "Gets data/, results/, locus.png, and study.toml, a template for studies of your own.",
        REQUIRED,
        argument=True,
        metavar="DIR",
    )
    seed: int = common.SEED
    threads: int | None = common.THREADS


class Run(Options, command="run"):
    """Do every stage that a study's inputs allow, and report on it.

    The whole file and every input are checked first. A stage is done again only if its inputs'
    content, its parameters or its output changed.
    """

    study: Source = main_file("A TOML file; its paths are relative to it.", metavar="STUDY.toml")
    threads: int | None = common.THREADS
    scheduler: Any = common.SCHEDULER
    force: bool = switch("Redo the stages that are up to date, too.", False)


class Report(Options, command="report"):
    """Write one offline HTML page on a study's folder, or on any stored results.

    The page says what was run and what was left out, and holds quality checks, figures, and the
    top rows of the tables.
    """

    results: Source = main_file(
        "The output folder of run, or stored links, networks, comparisons, annotations and so on.",
        many=True,
        role="result",
        metavar="RESULT...",
    )
    output: Any = destination("output", "HTML file to write.", REQUIRED)
