"""Every released Python name, command and flag still exists, and takes all that it took."""

import inspect
import json
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import rota

from .describing import command_line, fields_of, is_required

HERE = Path(__file__).parent
NAMES = json.loads((HERE / "names.json").read_text())
COMMANDS = json.loads((HERE / "commands.json").read_text())


def refused_calls(released, function):
    """Return the ways in which `function` refuses a call that the released signature took."""
    problems = []
    if released.startswith("async") != inspect.iscoroutinefunction(function):
        problems.append("one is async and the other is not")
    old = inspect.signature(eval(f"lambda {released.removeprefix('async ')[1:-1]}: None"))
    new = inspect.signature(function)
    today = list(new.parameters.values())
    for place, was in enumerate(old.parameters.values()):
        if was.kind in (was.VAR_POSITIONAL, was.VAR_KEYWORD):
            if not any(each.kind == was.kind for each in today):
                problems.append(f"{was} is gone")
            if was.kind == was.VAR_POSITIONAL and today[place:] and today[place].kind < was.kind:
                problems.append(f"{today[place].name} takes the first of {was}")
        elif (now := new.parameters.get(was.name)) is None:
            problems.append(f"{was.name} is gone")
        elif now.kind not in (was.kind, now.POSITIONAL_OR_KEYWORD):
            problems.append(f"{was.name} is {now.kind.description}")
        elif was.kind != was.KEYWORD_ONLY and today.index(now) != place:
            problems.append(f"{was.name} has moved")
        elif is_required(now) and not is_required(was):
            problems.append(f"{was.name} has lost its default")
    for now in today:
        variadic = now.kind in (now.VAR_POSITIONAL, now.VAR_KEYWORD)
        if now.name not in old.parameters and is_required(now) and not variadic:
            problems.append(f"{now.name} is new and required")
    return problems


@pytest.mark.parametrize("path", NAMES)
def test_a_released_name_imports_and_takes_what_it_took(path):
    module, name = path.split(":")
    thing, released = getattr(import_module(module), name), NAMES[path]
    if "signature" in released:
        assert refused_calls(released["signature"], thing) == []
    for method, signature in released.get("methods", {}).items():
        assert refused_calls(signature, getattr(thing, method)) == [], method
    for attribute in released.get("attributes", "").split():
        assert hasattr(thing, attribute) or attribute in fields_of(thing), attribute


@pytest.mark.parametrize(
    ("today", "problems"),
    [
        (lambda a, b=1, *, c=2: 0, []),
        (lambda a=0, b=1, c=2, *, d=3: 0, []),
        (lambda a, b=1: 0, ["c is gone"]),
        (lambda a, *, b=1, c=2: 0, ["b is keyword-only"]),
        (lambda a, d=0, b=1, *, c=2: 0, ["b has moved"]),
        (lambda a, b, *, c=2: 0, ["b has lost its default"]),
        (lambda a, b=1, *, c=2, d: 0, ["d is new and required"]),
    ],
)
def test_a_narrower_signature_is_noticed(today, problems):
    assert refused_calls("(a, b=..., *, c=...)", today) == problems


@pytest.fixture(scope="module")
def commands():
    return command_line()


@pytest.mark.parametrize("command", COMMANDS)
def test_a_released_command_has_its_flags_and_variables(command, commands):
    released, today = COMMANDS[command], commands[command]
    for word, was in released.items():
        now = today[word]
        assert now.get("switch") == was.get("switch"), word
        assert now.get("repeatable") or not was.get("repeatable"), word
        assert was.get("variable") in (None, now.get("variable")), word
    for word, now in today.items():
        assert not now.get("required") or released.get(word, {}).get("required"), word


def test_dir_shows_the_api_and_each_name_loads():
    assert {path.split(":")[1] for path in NAMES if path.startswith("rota:")} <= set(rota.__all__)
    assert [name for name in dir(rota) if not name.startswith("_")] == sorted(rota.__all__)
    assert [getattr(rota, name).__name__ for name in rota.__all__] == rota.__all__


def test_importing_rota_loads_nothing_else():
    code = "import sys, rota; dir(rota); print(*[m for m in sys.modules if m.startswith('rota')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "rota\n"
