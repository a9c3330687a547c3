"""Writes commands.md and api.md from the commands' help and the functions' docstrings."""

import dataclasses
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

import pyreg
from pyreg.cli import main
from pyreg.options.studies import TABLE_KEYS, TOP_KEYS

_NOTICE = "Written by `make docs` from the source; change it there."
_SECTION = re.compile(r"^(Args|Returns|Attributes|Raises):$", re.M)


def pages() -> dict[str, str]:
    commands = ["# Commands", _NOTICE, *_commands(main, None, "pyreg")]
    tables = {"the top": TOP_KEYS} | {f"`[{name}]`": keys for name, keys in TABLE_KEYS.items()}
    rows = [f"| {place} | `{' '.join(keys)}` |" for place, keys in tables.items()]
    commands += ["## The keys of a study", "\n".join(["| where | keys |", "|---|---|", *rows])]
    api = [
        "# Python API",
        _NOTICE,
        "Tables are paths or DataFrames, and keywords are named as the commands' options. Each "
        'result has its [record](formats.md#records) in `.attrs["pyreg"]`. Messages go to the '
        "logger `pyreg`: what was left out at `WARNING`, and summaries at `INFO`.",
    ]
    for name in sorted(pyreg.__all__, key=lambda name: (name[0].isupper(), name)):
        api += _entry(f"pyreg.{name}", getattr(pyreg, name))
    for name in pyreg.plot.__all__:
        api += _entry(f"pyreg.plot.{name}", getattr(pyreg.plot, name))
    return {"commands.md": "\n\n".join(commands) + "\n", "api.md": "\n\n".join(api) + "\n"}


def _commands(command: click.Command, parent: click.Context | None, name: str) -> Iterator[str]:
    context = click.Context(command, parent, name, terminal_width=100, **command.context_settings)
    yield f"## {context.command_path}"
    # Some releases of click keep the spelling of --help from an earlier call.
    text = re.sub(r"\n.*--help +Show this message.*", "", command.get_help(context))
    yield f"```text\n{text}\n```"
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            yield from _commands(command.get_command(context, child), context, child)


def _entry(name: str, member: Any) -> Iterator[str]:
    yield f"## {name}"
    if inspect.isclass(member):
        yield _prose(member)
        return
    parameters = inspect.signature(member).parameters.values()
    plain = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    yield f"```python\n{name}{plain}\n```"
    yield _prose(member)
    result = inspect.signature(member).return_annotation
    if dataclasses.is_dataclass(result):
        yield f"### {result.__name__}"
        yield _prose(result)


def _prose(member: Any) -> str:
    """A docstring as Markdown: its sections in bold, and their entries as a list."""
    text = _SECTION.sub(r"**\1**\n", inspect.getdoc(member) or "")
    text = re.sub(r"^(?:    )?(\*{0,2}\w+(?:, \w+)*): ", r"- `\1`: ", text, flags=re.M)
    return re.sub(r"^ {4,}", "  ", text, flags=re.M)


if __name__ == "__main__":
    for file, content in pages().items():
        (Path(__file__).parent / file).write_text(content)
