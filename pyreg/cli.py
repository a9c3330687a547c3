"""The `pyreg` command. Its subcommands are built from the declared options."""

import atexit
import gc
import inspect
import logging
import os
import re
import signal
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

import pyreg
from pyreg.core.errors import PyregError
from pyreg.core.log import log
from pyreg.core.version import VERSION
from pyreg.options import (
    activity,
    annotation,
    contrast,
    link_genes,
    links,
    motifs,
    networks,
    plots,
    studies,
    traits,
)
from pyreg.options.kinds import DESTINATIONS, REQUIRED, Option, Options

_IN_HELP_ORDER: tuple[type[Options], ...] = (
    *(studies.Demo, studies.Run, links.Coaccess, links.Compare, links.Ccans, links.Activity),
    link_genes.LinkGenes,
    activity.TfActivity,
    *(networks.Scan, motifs.Binding),
    *(networks.Priors, networks.Elements, networks.Network, networks.Consensus),
    *(contrast.Contrast, traits.Traits),
    *(networks.Architecture, annotation.Annotate, annotation.Enrich, networks.Evaluate),
    *(studies.Report, links.Export, plots.Locus, plots.Groups, plots.Features, plots.Modules),
    *(plots.Regulators, plots.Regulon, plots.Contrast, plots.Traits),
    *(plots.Tiers, plots.Variants, plots.Logos, plots.Enrichment),
)
# Each with its public function.
COMMANDS = {each: each.COMMAND.split()[-1].replace("-", "_") for each in _IN_HELP_ORDER}
COMMANDS[links.Activity] = "gene_activity"

_INTERRUPTED = 128 + signal.SIGINT
# The library checks that inputs exist, so that both ways in give the same message.
_PATHS = dict.fromkeys(["file", *DESTINATIONS], click.Path(path_type=Path))
_TYPES = {"whole": int, "number": float} | _PATHS


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


class _Echo(logging.Handler):
    def __init__(self, spell: Callable[[str], str]) -> None:
        super().__init__()
        self._spell = spell

    def emit(self, record: logging.LogRecord) -> None:
        click.echo(self._spell(self.format(record)), err=True)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="pyreg")
@click.option("-q", "--quiet", is_flag=True, help="Show only errors and what was left out.")
@click.option("-v", "--verbose", is_flag=True, help="Also show details, such as stage times.")
@click.pass_context
def main(ctx: click.Context, quiet: bool, verbose: bool) -> None:
    """Gene regulatory networks from chromatin accessibility."""
    atexit.register(gc.freeze)  # or Python spends 0.3 s on the libraries' objects as it ends
    log.setLevel(logging.WARNING if quiet else logging.DEBUG if verbose else logging.INFO)
    ctx.call_on_close(lambda: log.setLevel(logging.NOTSET))


def _call(declared: type[Options], /, **keywords: Any) -> None:
    spell = partial(_as_flags, declared)
    log.addHandler(handler := _Echo(spell))
    try:
        owner = pyreg.plot if declared.COMMAND.startswith("plot ") else pyreg
        keywords |= {"collect": False} if "collect" in declared.DECLARED else {}
        result = getattr(owner, COMMANDS[declared])(**keywords)
    except (PyregError, OSError) as error:
        raise click.ClickException(spell(str(error))) from error
    except MemoryError as error:
        raise click.ClickException("out of memory; try fewer --threads") from error
    except KeyboardInterrupt:
        click.echo("Interrupted.", err=True)
        if any(not t.daemon for t in threading.enumerate() if t is not threading.main_thread()):
            os._exit(_INTERRUPTED)  # outputs are cleaned up; Python would wait for the kernels
        raise click.exceptions.Exit(_INTERRUPTED) from None
    finally:
        log.removeHandler(handler)
    if declared is studies.Demo:
        _show_recovery(result, keywords["folder"])


def _show_recovery(table: Any, folder: Path) -> None:
    percent = dict.fromkeys(["recall", "precision"], "{:.0%}".format)
    click.echo("\nHow much of the planted truth was found:\n")
    click.echo(table.to_string(index=False, formatters=percent))
    click.echo(f"\nOpen {folder / 'results' / 'report.html'} in a browser.")
    click.echo(f"For a study of your own, copy {folder / 'study.toml'} and use `pyreg run`.")


def _flag(keyword: str, option: Option) -> str:
    if option.argument:
        return option.metavar.strip("[.]") or keyword.upper()
    return "--" + (option.flag or keyword).replace("_", "-")


def _as_flags(declared: type[Options], text: str) -> str:
    """`max_q=1` becomes --max-q 1. A study's keys are the keywords themselves."""

    def flag(match: re.Match[str]) -> str:
        option = declared.DECLARED.get(match[1])
        if option is None:
            return match[0]
        value = (match[2] or "").strip("'\"")
        return f"{_flag(match[1], option)} {value}".strip()

    return re.sub(r"`(\w+)(?:=([^`]*))?`", flag, text)


def _parse(option: Option, _: click.Context, __: click.Parameter, value: Any) -> Any:
    """Lists, from repeated flags or from commas."""
    if not value:
        return option.default
    if option.kind == "numbers":
        return [click.FLOAT(part) for part in value.split(",")]
    if option.kind == "named lists":
        lists: dict[str, list[str]] = {}
        for name, _equals, members in (item.partition("=") for item in value):
            if not members:
                raise click.BadParameter(f"expected {option.metavar}, not {name!r}")
            lists.setdefault(name.strip(), []).extend(each.strip() for each in members.split(","))
        return lists
    if option.kind == "names" and "," in option.metavar:
        return [name.strip() for item in value for name in item.split(",") if name.strip()]
    return list(value)


def _parameter(declared: type[Options], keyword: str, option: Option) -> click.Parameter:
    is_repeated = option.many or option.kind in ("names", "named lists")
    settings: dict[str, Any] = {
        "type": click.Choice(option.choices) if option.choices else _TYPES.get(option.kind),
        "required": option.default is REQUIRED or keyword == "output",
        "metavar": option.metavar or None,
        "callback": partial(_parse, option) if is_repeated or option.kind == "numbers" else None,
    }
    if option.argument:
        return click.Argument([keyword], nargs=-1 if option.many else 1, **settings)
    flag, help = _flag(keyword, option), option.help + " Repeatable." * is_repeated
    if option.unset:
        help += f"  [default: {option.unset}]"
    if option.kind == "switch":
        flag += f"/--no-{flag[2:]}" * option.default
        settings["is_flag"] = True
    if not is_repeated and option.default not in (None, REQUIRED):
        settings |= {"default": option.default, "show_default": True}
    flags = ["-o"] * (keyword == "output") + [flag, keyword]
    return click.Option(flags, help=_as_flags(declared, help), multiple=is_repeated, **settings)


def _command(declared: type[Options]) -> click.Command:
    offered = {name: each for name, each in declared.DECLARED.items() if each.kind != "python"}
    arguments = [
        f"{_flag(name, each)}: {each.help}" for name, each in offered.items() if each.argument
    ]
    return click.Command(
        declared.COMMAND.split()[-1],
        callback=partial(_call, declared),
        params=[_parameter(declared, *item) for item in offered.items()],
        help=_as_flags(declared, "\n\n".join([inspect.getdoc(declared) or "", *arguments])),
    )


_plot = _Commands("plot", help="Draw a result.")
for _declared in COMMANDS:
    (_plot if _declared.COMMAND.startswith("plot ") else main).add_command(_command(_declared))
main.add_command(_plot)
