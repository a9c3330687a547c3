"""The declared options are the only source of keywords, flags, defaults and ranges."""

import inspect
import json
import re
from pathlib import Path

import pandas as pd
import pytest

import pyreg
from pyreg.cli import COMMANDS, main
from pyreg.options.kinds import REQUIRED

ROOT = Path(__file__).resolve().parents[2]
LINKS = pd.DataFrame({"peak1": ["chr1:0-100"], "peak2": "chr1:9000-9100", "score": 0.5})


def function_and_command(declared):
    *group, name = declared.COMMAND.split()
    owner, commands = (pyreg.plot, main.commands["plot"]) if group else (pyreg, main)
    return getattr(owner, COMMANDS[declared]), commands.commands[name]


@pytest.mark.parametrize("declared", COMMANDS, ids=lambda declared: declared.COMMAND)
def test_a_command_passes_on_the_defaults_of_its_function(declared):
    function, command = function_and_command(declared)
    assert function.options is declared
    words = []
    for parameter in command.params:
        if parameter.required:
            flag = [name for name in parameter.opts if name.startswith("--")]
            words += [*flag, getattr(parameter.type, "choices", ["x"])[0]]
    parsed = command.make_context("test", words).params
    for name, keyword in inspect.signature(function).parameters.items():
        if keyword.default is not keyword.empty and name not in ("output", "collect", "ax"):
            assert parsed[name] == keyword.default, name
        assert f"\n    {name}: " in function.__doc__


@pytest.mark.parametrize("declared", COMMANDS, ids=lambda declared: declared.COMMAND)
def test_each_default_is_in_its_own_range(declared):
    for name, option in declared.DECLARED.items():
        assert option.default is REQUIRED or option.checked(name, option.default) == option.default
        assert option.needs in ("", *declared.DECLARED)


def test_what_version_0_1_documented_is_still_there():
    released = json.loads((ROOT / "tests/stored/v1/interface.json").read_text())
    for declared in COMMANDS:
        _, command = function_and_command(declared)
        flags = {flag for p in command.params for flag in (*p.opts, *p.secondary_opts)}
        assert flags >= set(released["flags"].get(declared.COMMAND, ()))
    for name, (positional, keywords) in released["functions"].items():
        function = getattr(pyreg.plot if "." in name else pyreg, name.split(".")[-1])
        parameters = inspect.signature(function).parameters
        first = [p.name for p in parameters.values() if p.kind is p.POSITIONAL_OR_KEYWORD]
        assert first[: len(positional)] == positional, name
        assert set(keywords) <= parameters.keys(), name


def test_a_message_names_the_keyword_in_python_and_the_flag_in_a_shell(cli, tmp_path):
    with pytest.raises(
        pyreg.InputError, match="`min_peaks` must be a whole number from 2 up, not 1"
    ):
        pyreg.ccans(LINKS, min_peaks=1)
    with pytest.raises(pyreg.InputError, match="`max_q=1`"):
        pyreg.ccans(LINKS, max_q=0.1)
    LINKS.to_csv(tmp_path / "links.csv", index=False)
    given = ("ccans", tmp_path / "links.csv", "-o", tmp_path / "out.tsv")
    assert "--min-peaks must be" in cli(*given, "--min-peaks", 1, exit_code=1).output
    assert "--max-q 1 " in cli(*given, "--max-q", 0.1, exit_code=1).output


def test_no_message_of_the_library_names_a_flag():
    flags = {
        flag
        for declared in COMMANDS
        for parameter in function_and_command(declared)[1].params
        for flag in parameter.opts
    }
    named = [
        (file.name, flag)
        for file in (ROOT / "pyreg").glob("*/**/*.py")
        for flag in re.findall(r"--[a-z][a-z-]+", file.read_text())
        if flag in flags
    ]
    assert len(flags) > 80 and named == []


def test_the_record_holds_every_option_that_decides_the_result():
    record = pyreg.ccans(LINKS, min_peaks=2.0).attrs["pyreg"]
    assert record["parameters"].keys() >= {"group", "cutoff", "max_q", "q_column", "seed"}
    assert repr(record["parameters"]["min_peaks"]) == "2"
    assert record["inputs"] == [{"role": "links", "object": "DataFrame"}]


def test_a_misspelt_keyword_is_named():
    with pytest.raises(TypeError, match=r"ccans\(\) got an unexpected keyword argument 'maxq'"):
        pyreg.ccans(LINKS, maxq=1)
