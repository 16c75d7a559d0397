"""What all commands share: help, errors, exit statuses and start-up."""

import os
import subprocess
import sys
from importlib.metadata import version

import pytest
from typer.main import get_command

from rota.cli.main import COMMANDS, build
from tests.support.cluster import ROTA
from tests.support.commands import submit


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("submit", "give a command"),
        ("submit --memory lots x", "--memory: expected memory"),
        ("submit --count 0 x", "--count: expected at least 1"),
        ("submit --env NOT_SET_HERE x", "not set here"),
        ("submit --queue defualt x", "did you mean 'default'"),
        ("submit --after nobody x", "no job is called 'nobody'"),
        ("submit --cpu 2 -f jobs.yaml", "--cpu cannot go with it"),
        ("submit -f jobs.yaml", "jobs.yaml: No such file"),
        ("cancel", "name some jobs"),
        ("cancel \x1b[2J", r"\x1b[2J"),
        ("priority j1 high", "expected a whole number"),
        ("logs nobody", "no job 'nobody'"),
        ("retry nobody", "no job 'nobody'"),
        ("node drain local-2", "did you mean 'local-1'"),
    ],
    ids=ascii,
)
def test_bad_usage_is_refused_with_the_cause(rota, words, cause):
    assert cause in rota(*words.split(), status=2).err


def test_output_that_cannot_be_written_is_not_taken_for_a_no(cluster):
    def status_into(output):
        command = [*ROTA, "nodes", "--json"]
        result = subprocess.run(command, env=cluster.env, stdout=output, stderr=subprocess.PIPE)
        assert b"Traceback" not in result.stderr
        return result.returncode

    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as closed:
        assert status_into(closed) == 141
    if os.path.exists("/dev/full"):
        with open("/dev/full", "wb") as full:
            assert status_into(full) == 2


def test_the_version_is_the_distributions(rota):
    assert rota("--version").out == f"rota {version('rota')}\n"


def test_the_version_loads_no_command():
    command = [sys.executable, "-X", "importtime", *ROTA[1:], "--version"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "rota.cli.main" in loaded
    assert "rota.client" not in loaded


def test_help_names_the_value_of_every_option():
    def unnamed(command):
        for option in command.params:
            is_flag, has_choices = (
                getattr(option, "is_flag", False),
                hasattr(option.type, "choices"),
            )
            if not (option.metavar or is_flag or has_choices):
                yield command.name, option.name
        for each in getattr(command, "commands", {}).values():
            yield from unnamed(each)

    assert list(unnamed(get_command(build(list(COMMANDS))))) == []


def test_a_name_cannot_steer_the_terminal(rota):
    job = submit(rota, "--wait", "--name", "\x1b[31m[red]\n", "true")
    assert r"\x1b[31m[red]\n" in rota("jobs", job).out


def test_submit_loads_nothing_that_it_does_not_use(cluster, here):
    command = [sys.executable, "-X", "importtime", *ROTA[1:], "submit", "--wait", "true"]
    result = subprocess.run(command, env=cluster.env, capture_output=True, text=True, check=True)
    modules = {line.rpartition("|")[2].strip() for line in result.stderr.split("\n")}
    assert "nats.errors" in modules and "nats.js.api" not in modules
    assert not {each.partition(".")[0] for each in modules} & {
        "aiohttp",
        "yaml",
        "rich",
        "pydantic",
        "structlog",
        "sqlite3",
        "psutil",
        "rota_services",
    }


def test_help_is_whole_under_either_flag(rota):
    assert "Debugging" in rota("-h").out
    assert "name[7]" in rota("logs", "-h").out
    assert rota("submit", "-h").out == rota("submit", "--help").out
    assert "and then remove it." in " ".join(rota("node", "-h").out.split())
