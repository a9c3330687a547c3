"""The report's first screen as a few lines of text, for the terminal."""

import logging
import re
from collections.abc import Iterator, Sequence

from markupsafe import Markup

from pyreg.core.log import log
from pyreg.pipeline.report.blocks import FINDINGS_ON_A_SCREEN, GROUPS_ON_A_SCREEN, Section

_HEADING = re.compile("<b>(.*?):?</b>")


def show_summary(sections: Sequence[Section], doubts: Sequence[Markup]) -> None:
    log.info("\n%s\n", "\n".join(_lines(sections, doubts)), extra={"is_summary": True})


def is_summary(message: logging.LogRecord) -> bool:
    return hasattr(message, "is_summary")


def _lines(sections: Sequence[Section], doubts: Sequence[Markup]) -> Iterator[str]:
    for section in (each for each in sections if each.by_group or each.answers):
        yield section.question
        groups = [f"{group}: {_plain(tfs)}" for group, tfs in section.by_group.items()]
        yield from _first(groups, GROUPS_ON_A_SCREEN)
        yield from _first([text.striptags() for text in section.answers], FINDINGS_ON_A_SCREEN)
    if any("<b>" in tfs for each in sections for tfs in each.by_group.values()):
        yield "A TF with a * passes the test of its sites."
    headings = (Markup(found[1]).striptags() for found in map(_HEADING.match, doubts) if found)
    if reasons := "; ".join(dict.fromkeys(headings)):
        yield f"Reasons for doubt: {reasons}."


def _plain(tfs: Markup) -> str:
    return Markup(str(tfs).replace("</b>", "*").replace("°", "")).striptags()


def _first(lines: list[str], most: int) -> Iterator[str]:
    yield from (f"  {line}" for line in lines[:most])
    if len(lines) > most:
        yield f"  and {len(lines) - most} more"
