"""What a study shows while it runs: a line for each command, and each kind of warning once."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pyreg.core.log import filtered, log
from pyreg.core.parallel import progress
from pyreg.pipeline.report.summary import is_summary
from pyreg.pipeline.stages import Step


class Screen:
    """All that the stages themselves say shows only with the details, at the level DEBUG."""

    def __init__(self) -> None:
        self._kinds: set[Any] = set()
        self._unshown = 0

    @contextmanager
    def sparing(self, place: str = "") -> Iterator[None]:
        """Meanwhile, only the first warning of each kind shows, and no small loss."""

        def is_shown(message: logging.LogRecord) -> bool:
            if log.isEnabledFor(logging.DEBUG) or message.levelno < logging.WARNING:
                return log.isEnabledFor(logging.DEBUG) or is_summary(message)
            loss = getattr(message, "loss", {"what": "", "large": True})
            kind = message.pathname, message.lineno, loss["what"]
            if kind in self._kinds or "large" not in loss:
                self._unshown += 1
                return False
            self._kinds.add(kind)
            text = f"{place}: {message.getMessage()}" if place else message.getMessage()
            message.msg, message.args = "  " + text.replace("\n", "\n  "), ()
            return True

        with filtered(is_shown):
            yield

    def follow(self, steps: Sequence[Step], do: Callable[[Step], Any]) -> list[Any]:
        """`do` these steps of one command."""
        done = []
        with progress(steps[0].command if len(steps) > 1 else None, len(steps)) as bar:
            for step in steps:
                place = ", ".join(filter(None, (step.group, step.query)))
                log.debug("== %s %s", step.command, place)
                with self.sparing(place):
                    done.append(do(step))
                bar.update()
        return done

    def close(self) -> None:
        if self._unshown:
            log.info("Smaller losses are in the report; `pyreg -v run` shows every message.")
