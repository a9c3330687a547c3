"""One HTML page on stored results, which needs no network."""

import base64
import hashlib
from importlib.resources import files
from pathlib import Path

import jinja2

from pyreg.command import Stage, stage
from pyreg.core.errors import require
from pyreg.core.log import log, silenced
from pyreg.core.record import Record, is_path
from pyreg.core.reuse import reusing
from pyreg.core.version import VERSION
from pyreg.io.store.atomic import atomic_file
from pyreg.options.studies import Report
from pyreg.pipeline import report_tables as tables
from pyreg.pipeline.report_figures import draw_figures
from pyreg.pipeline.stored_results import open_results


@stage(Report)
def report(options: Report, record: Record) -> Stage[Path]:
    """The page's path."""
    results, output = options.results, Path(options.output)
    paths = [Path(results)] if is_path(results) else [Path(each) for each in results]
    require(output.suffix.lower() in (".html", ".htm"), f"{output}: the name must end in .html")
    yield
    study = open_results(paths)
    # What the page does not show is not lost. A figure and a table share one opening of the links.
    with silenced(), reusing():
        figures, undrawn = draw_figures(study)
        findings = tables.findings(study)

    folder = files("pyreg.pipeline") / "templates"
    script = (folder / "report.js").read_text()
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    page = environment.from_string((folder / "report.html.j2").read_text("utf-8")).render(
        version=VERSION,
        style=(folder / "report.css").read_text("utf-8"),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        sections={
            "Results": findings,
            "Quality checks": tables.quality(study),
            "What was left out": tables.left_out(study, undrawn),
            "What was run": tables.provenance(study),
        },
        figures=figures,
    )
    with atomic_file(output, record) as temporary:
        temporary.write_text(page, "utf-8")
    log.info("The report is %s", output)
    return output
