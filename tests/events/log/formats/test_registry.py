"""A log format is one file and one line in the registry, and Rota's own are no different."""

import gzip
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from rota_events.log.formats import FactsOnly
from rota_events.log.formats.full_export import full_lines
from rota_events.log.formats.jsonl import fact_lines
from rota_events.log.formats.registry import FORMATS, format_named
from rota_events.log.source import Source
from tests.support.sample_logs import busy_entries, busy_links

TOY_FORMAT = """
from rota_events.facts import Entry, JobLocked, JobSubmitted, NodeJoined, QueueConfigured
from rota_events.log.formats import LogFormat


class ToyLog(LogFormat):
    @staticmethod
    def sniff(file):
        return next(file.lines(), None) == (1, "[toy log]")

    def read(self):
        words = (line.split() for number, line in self.file.lines() if number > 1)
        for seq, (second, verb, name) in enumerate(words, 1):
            yield Entry(seq, int(second) * 10**6, FACTS[verb](name))


FACTS = {
    "up": lambda name: NodeJoined(node=name, capacity={"cpu_milli": 1000}),
    "want": lambda name: JobSubmitted(job=name, queue="q", priority=0, resources={}),
    "take": lambda name: JobLocked(job=name, token=1),
    "queue": lambda name: QueueConfigured(queue=name),
}
"""
ROTA_WITH_THE_TOY = """
from rota_events.log.formats.registry import FORMATS
FORMATS["toy"] = "toy:ToyLog"
from rota.cli.main import main
main()
"""
TOY_LOG = "[toy log]\n1 queue q\n2 up alpha\n3 want j1\n4 take j1\n"


@pytest.fixture
def rota_with_toy(tmp_path):
    (tmp_path / "toy.py").write_text(TOY_FORMAT)

    def run(*arguments, log, status=0):
        (tmp_path / "log").write_bytes(log)
        command = [sys.executable, "-c", ROTA_WITH_THE_TOY, *arguments]
        done = subprocess.run(command, cwd=tmp_path, input=log, capture_output=True)
        assert done.returncode == status, done.stderr
        return (done.stdout + done.stderr).decode()

    return run


def test_a_new_format_is_checked(rota_with_toy):
    rota_with_toy("check", "log", log=TOY_LOG.encode())
    taken_twice = gzip.compress(f"{TOY_LOG}5 take j1\n".replace("\n", "\r\n").encode("utf-16"))
    found = json.loads(rota_with_toy("check", "-", "--json", log=taken_twice, status=1))
    assert {violation["seq"] for violation in found["violations"]} == {5}


def test_a_new_format_has_a_history_and_replays(rota_with_toy):
    history = rota_with_toy("history", "j1", "--log", "log", "--json", log=TOY_LOG.encode())
    assert "job.submitted" in history and "job.locked" in history and "node.joined" not in history
    state = json.loads(rota_with_toy("replay", "-", "--at", "3", "--json", log=TOY_LOG.encode()))
    assert [node["node"] for node in state["nodes"]] == ["alpha"]
    assert [(job["job"], job["state"]) for job in state["jobs"]] == [("j1", "queued")]


def test_a_new_format_with_no_facts_is_not_called_clean(rota_with_toy):
    assert "holds no facts" in rota_with_toy("check", "log", log=b"[toy log]\n", status=2)


def as_array(lines):
    return json.dumps([json.loads(line) for line in lines], indent=1).encode()


SAMPLES = [
    ("sqlite", lambda busy: busy.read_bytes()),
    ("full-export", lambda _: b"".join(full_lines(busy_links()))),
    ("full-export", lambda _: as_array(full_lines(busy_links()))),
    ("json-array", lambda _: as_array(fact_lines(busy_entries()))),
    ("jsonl", lambda _: b"".join(fact_lines(busy_entries()))),
]


def test_every_format_has_a_sample():
    assert {name for name, _ in SAMPLES} == set(FORMATS)


@pytest.mark.parametrize("make", ["file", "pipe"])
@pytest.mark.parametrize("wanted", ["facts", "records"])
@pytest.mark.parametrize(("name", "content"), SAMPLES, ids=[name for name, _ in SAMPLES])
def test_each_format_is_recognised_and_read_whole(busy, tmp_path, name, content, wanted, make):
    path = tmp_path / "sample"
    if make == "pipe":
        os.mkfifo(path)
    with ThreadPoolExecutor(1) as thread:
        writing = thread.submit(path.write_bytes, content(busy))
        if make == "file":
            writing.result()
        with Source(path, pytest.fail) as source:
            assert type(source.format) is format_named(name)
            if wanted == "facts":
                assert list(source.entries()) == busy_entries()
            elif name in ("sqlite", "full-export"):
                assert list(source.links()) == busy_links()
            else:
                with pytest.raises(FactsOnly):
                    list(source.links())


def test_a_pipe_is_followed_from_its_first_line(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(tmp_path / "pipe", "r+b", buffering=0) as pipe:
        pipe.write(next(fact_lines(busy_entries())))
        with Source(tmp_path / "pipe", pytest.fail) as source:
            assert list(next(source.format.follow())) == busy_entries()[:1]
