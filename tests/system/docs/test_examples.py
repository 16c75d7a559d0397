"""The real parsers read every command and file of the manual, also those that no test runs."""

import re
import shlex
from itertools import takewhile

import pytest
import typer
import yaml

from rota_events.files.config import read_config
from rota_events.files.jobs import read_jobs
from rota_replay.scenario.reader import read_scenario
from rota_services.node_manager.backends.kubernetes.template import read_template
from tests.system.docs.manual import PAGES, blocks
from tests.system.docs.reference import command_line, leaves

ROTA = command_line()

# Behind variables, sudo or compose, or after a pipe.
INVOCATION = re.compile(
    r"(?:^|[;|&] )(?:sudo (?:-u \S+ )?|docker compose (?:run --rm|exec \S+) )?"
    r"(?:\w+=\S+ )*(?:\S*/)?rota (?=(.*))"
)


def invocations(script):
    for line in script.replace("\\\n", " ").splitlines():
        for rest in INVOCATION.findall(line):
            words = shlex.shlex(rest, posix=True, punctuation_chars=True)
            words.whitespace_split = True
            yield list(takewhile(lambda word: word.strip("|&;<>"), words))


def parse(words):
    command, words = ROTA, list(words)
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    command.make_context("rota", words)


SHOWN = [
    pytest.param(words, id=f"{page.stem}: {shlex.join(words)}")
    for page in PAGES
    for block in blocks(page, "sh")
    for words in invocations(block)
]
FILES = [pytest.param(block, id=page.stem) for page in PAGES for block in blocks(page, "yaml")]


@pytest.mark.parametrize("words", SHOWN)
def test_a_command_in_the_manual_parses(words):
    parse(words)


def test_commands_are_found_wherever_a_shell_would_run_them():
    script = """\
rota check && rota report -o 'a b' # note
ls | sudo -u rota A=b /opt/rota/bin/rota up &
docker compose run --rm rota nodes > /var/lib/rota list
docker build -t rota ."""
    assert list(invocations(script)) == [["check"], ["report", "-o", "a b"], ["up"], ["nodes"]]
    assert SHOWN and FILES


@pytest.mark.parametrize("line", ["up --no-such-flag", "up --nodes many", "node drain"])
def test_a_stale_command_is_noticed(line):
    with pytest.raises(typer.BadParameter.__base__):
        parse(line.split())


@pytest.mark.parametrize("text", FILES)
def test_a_file_in_the_manual_loads(text, tmp_path):
    readers = {"jobs": read_jobs, "steps": read_scenario, "spec": read_template}
    read = next((readers[each] for each in yaml.safe_load(text) if each in readers), read_config)
    path = tmp_path / "example.yaml"
    path.write_text(text)
    assert read(path)


def test_every_command_and_argument_has_help():
    commands = list(leaves(ROTA, "rota"))
    assert [path for path, command in commands if not command.help] == []
    arguments = [(path, each) for path, command in commands for each in command.params]
    assert [(path, each.name) for path, each in arguments if not (each.help or each.hidden)] == []
