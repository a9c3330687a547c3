"""One HTML page on results, which needs no network."""

import base64
import hashlib
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from pyreg.command import Stage, stage
from pyreg.core.errors import require
from pyreg.core.log import log, silenced
from pyreg.core.record import Record
from pyreg.core.reuse import reusing
from pyreg.core.version import VERSION
from pyreg.io.store.atomic import atomic_file
from pyreg.options.studies import Report
from pyreg.pipeline.report import checks, pictures, records
from pyreg.pipeline.report.blocks import (
    FINDINGS_ON_A_SCREEN,
    GROUPS_ON_A_SCREEN,
    Picture,
    Table,
    within,
)
from pyreg.pipeline.report.differences import differences
from pyreg.pipeline.report.links import links
from pyreg.pipeline.report.loci import loci
from pyreg.pipeline.report.lookup import Index
from pyreg.pipeline.report.markers import markers
from pyreg.pipeline.report.regulation import Regulation
from pyreg.pipeline.report.results import Results, open_results
from pyreg.pipeline.report.summary import show_summary
from pyreg.pipeline.report.variants import variants

# With the budgets of the figures and the look-up, the page stays under 20 MB.
TABLE_BUDGET_BYTES = 4_000_000


@stage(Report)
def report(options: Report, record: Record) -> Stage[Path]:
    """The page's path."""
    given, output = options.results, Path(options.output)
    require(output.suffix.lower() in (".html", ".htm"), f"{output}: the name must end in .html")
    sources = given if isinstance(given, list | tuple) else [given]
    require(sources, "give one or more results")
    yield
    results = open_results(sources)
    results.items = [replace(each, threads=options.threads) for each in results.items]
    if options.genes is not None:
        results.references["genes"] = options.genes
    # What the page does not show is not lost. Figures and tables share one opening of a file.
    with silenced(), reusing():
        content = _content(results)

    folder = files("pyreg.pipeline") / "templates"
    script = (folder / "report.js").read_text("utf-8")
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"kind": lambda b: type(b).__name__, "private": results.without_folders}
    page = environment.from_string((folder / "report.html.j2").read_text("utf-8")).render(
        content,
        version=VERSION,
        style=(folder / "report.css").read_text("utf-8"),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with atomic_file(output, record) as temporary:
        temporary.write_text(page, "utf-8")
    show_summary(content["sections"], content["doubts"])
    log.info("The report is %s", output)
    return output


def _content(results: Results) -> dict[str, Any]:
    marking, leaders = markers(results)
    differing, regulation = differences(results), Regulation.of(results)
    questions = [marking, differing, variants(results), links(results)]
    tables = list(within((block for each in questions for block in each.blocks), Table))
    listings = [listing for each in questions for listing in each.listings]
    listings[len(marking.listings) : len(marking.listings)] = regulation.listings
    index = Index(listings, set().union(*(table.names() for table in tables)))
    chosen = [locus for each in questions for locus in each.loci]
    questions.append(loci(results, chosen, leaders, regulation, index))
    doubts = [*checks.losses(results), *checks.failures(results)]
    doubts += dict.fromkeys(doubt for each in questions for doubt in each.doubts)
    sections = [*questions, checks.checks(results, doubts), records.records(results)]
    blocks = [block for each in sections for block in each.blocks]
    picture = next(filter(None, (each.picture for each in (differing, *questions))), None)
    packed, cut_rows = index.packed()
    return {
        "scope": records.scope(results),
        "sections": [each for each in sections if each.blocks or each.has_answer],
        "doubts": doubts,
        "picture": picture,
        "drawn": pictures.draw(filter(None, [picture, *within(blocks, Picture)])),
        "most_groups": GROUPS_ON_A_SCREEN,
        "most_findings": FINDINGS_ON_A_SCREEN,
        "table_bytes": TABLE_BUDGET_BYTES // sum(1 for _ in within(blocks, Table)),
        "listings": packed,
        "cut_rows": cut_rows,
    }
