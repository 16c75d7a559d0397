"""The ```console blocks of the docs are run, and must print what they show.

A page opts in with `<!-- transcripts: FOLDER -->`. Its commands run in order, in one shell, in a
copy of that folder of the repository. `pytest --regenerate` writes their output into the page.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.system.docs.manual import PAGES, REPOSITORY, TRANSCRIPTS, blocks_in

BLOCK = re.compile(r"(?<=^```console\n).*?(?=^```$)", re.MULTILINE | re.DOTALL)
SEPARATOR = "--- end of one command ---\n"

OPTED_IN = [page for page in PAGES if TRANSCRIPTS.search(page.read_text())]


def commands_in(block):
    return [line[2:] for line in block.splitlines() if line.startswith("$ ")]


def outputs_of(commands, folder):
    script = [f'rota() {{ {shlex.quote(sys.executable)} -m rota "$@"; }}']
    for command in commands:
        script += [command, f"status=$?; printf -- '{SEPARATOR}'; (exit $status)"]
    env = {name: text for name, text in os.environ.items() if not name.startswith("ROTA_")}
    env |= {"PYTHONUNBUFFERED": "1", "ROTA_DIR": str(folder / ".rota")}
    shell = subprocess.run(
        ["bash", "-c", "\n".join(script)],
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return shell.stdout.split(SEPARATOR)


def rerun(text, tmp_path):
    """The page as it should read."""
    folder = shutil.copytree(REPOSITORY / TRANSCRIPTS.search(text)[1], tmp_path / "page")
    for block in blocks_in(text):
        if block.file_name:
            (folder / block.file_name).write_text(block.text)
    commands = [command for block in BLOCK.findall(text) for command in commands_in(block)]
    assert commands, "the page opts in, and has no transcript"
    outputs = iter(outputs_of(commands, folder))
    return BLOCK.sub(
        lambda block: "".join(f"$ {each}\n{next(outputs)}" for each in commands_in(block[0])), text
    )


@pytest.mark.parametrize("page", OPTED_IN, ids=lambda page: page.stem)
def test_the_transcripts_are_true(page, tmp_path, request):
    true = rerun(page.read_text(), tmp_path)
    assert "Traceback" not in true
    if request.config.getoption("--regenerate"):
        page.write_text(true)
    assert true == page.read_text()


def test_a_stale_transcript_is_noticed(tmp_path):
    page = "<!-- transcripts: examples/incidents -->\n```console\n$ false\n$ echo $?\n{}\n```\n"
    assert rerun(page.format(0), tmp_path) == page.format(1)


def test_each_incident_is_walked_through():
    page = REPOSITORY / "docs/how-to/five-incidents.md"
    assert page in OPTED_IN
    for log in (REPOSITORY / "examples/incidents").glob("*.jsonl"):
        assert f"$ rota check {log.name}" in page.read_text()
