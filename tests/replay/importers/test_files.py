"""Files as operators have them, bad ones, and a user's own reader. The lines are made up."""

import gzip
import json
import tracemalloc

import pytest

from rota_events.errors import BadInput
from rota_replay.importers.opening import open_source
from rota_replay.importers.yunikorn import partition
from tests.replay.importers import samples as s
from tests.replay.importers.samples import read
from tests.support.paths import REPOSITORY

EXAMPLES = REPOSITORY / "examples" / "foreign"
LINES = (EXAMPLES / "scheduler.log").read_text().splitlines()
CLEAN = read(EXAMPLES / "scheduler.log")
TRACE = ["example.org/core/pkg/scheduler.(*Scheduler).schedule", "\t/src/pkg/scheduler.go:82"]


def saved(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


@pytest.mark.parametrize(
    "dress",
    [
        lambda line: f"[pod/yunikorn-1/scheduler] 2026-03-01T09:00:00.123456789Z {line}",
        lambda line: f"2026-03-01T09:00:00.1+01:00 stdout F {line}",
        lambda line: f"Mar 01 09:00:00 host yunikorn[7]: {line}".replace("\t", " " * 8),
        lambda line: f"Mar  1 09:00:00 host yunikorn: {line}".replace("\t", "#011"),
        lambda line: json.dumps({"log": f"{line}\n", "stream": "stdout"}, separators=",:"),
        lambda line: json.dumps({"_PID": "7", "MESSAGE": line}),
        lambda line: f"{line}\r",
    ],
)
def test_prefixes_and_stack_traces_change_nothing(dress, tmp_path):
    result = read(saved(tmp_path / "log", map(dress, [*TRACE, *LINES, *TRACE])))
    assert (result.entries, result.warnings) == (CLEAN.entries, [])
    assert result.broken == [(rule, line + 2) for rule, line in CLEAN.broken] != []


@pytest.mark.parametrize("overlap", [0, 3])
def test_rotated_parts_are_joined_in_the_order_of_time(overlap, tmp_path):
    (tmp_path / "log.1.gz").write_bytes(gzip.compress("\n".join(LINES[: 6 + overlap]).encode()))
    result = read(saved(tmp_path / "log", LINES[6:]), tmp_path / "log.1.gz")
    assert result.entries == CLEAN.entries
    assert result.broken == [(rule, line - 6) for rule, line in CLEAN.broken]
    assert len(result.warnings) == bool(overlap)


def test_an_empty_part_is_passed_over_with_a_warning(tmp_path):
    result = read(saved(tmp_path / "log", []), EXAMPLES / "scheduler.log")
    assert (result.broken, result.warnings) == (CLEAN.broken, [f"{tmp_path / 'log'} is empty"])


def test_unknown_and_damaged_lines_are_counted(tmp_path):
    odd = [
        s.zap(99, ("a new message", {})),
        s.zap(99, (s.ask("a")[0], s.ask("a")[1] | {"ask": 7})),
        LINES[3][:-9],
    ]
    result = read(saved(tmp_path / "log", [*LINES, *odd, "noise"]))
    assert (result.entries, result.reading.unknown_lines) == (CLEAN.entries, 4)
    assert f"line {len(LINES) + 1} ('a new message')" in result.warnings[0]


@pytest.mark.parametrize(
    ("files", "options", "complaint"),
    [
        (["unknown"], {}, "says nothing about jobs or nodes: 1 of 1 lines"),
        (["unknown", "queues.yaml"], {}, "says nothing about jobs or nodes"),
        (["scheduler.log", "unknown"], {}, "unknown, read as yunikorn-log, says nothing"),
        (["scheduler.log"], {"format": "arvados"}, "read as arvados, says nothing"),
        (["scheduler.log"], {"format": "slurm"}, "read as slurm, says nothing"),
        (["scheduler.log"], {"format": "yunikorn-events"}, "says nothing"),
        (["scheduler.log"], {"format": "slurmm"}, "did you mean 'slurm'"),
        (["queues.yaml"], {}, "is a configuration, and not a log"),
        (["scheduler.log", "slurm"], {}, "different schedulers: slurm and yunikorn"),
        (["scheduler.log", "home-made.jsonl"], {}, "home-made.jsonl is not a log or"),
        (["scheduler.log", "absent"], {}, "cannot read"),
    ],
)
def test_what_cannot_be_read_is_never_called_clean(files, options, complaint, tmp_path):
    saved(tmp_path / "unknown", [s.zap(99, ("a new message", {}))])
    saved(tmp_path / "slurm", ["[2026-03-01T03:00:00.000] Requeuing JobId=1"])
    paths = [EXAMPLES / each if "." in each else tmp_path / each for each in files]
    with pytest.raises(BadInput, match=complaint):
        read(*paths, **options)


def test_a_log_of_rotas_that_quotes_another_scheduler_is_still_rotas(tmp_path):
    fact = {"name": LINES[0], "type": "job.submitted", "job": "a", "queue": "q", "priority": 0}
    path = saved(tmp_path / "log", [json.dumps({"resources": {}} | fact)])
    with open_source([path], print) as source:
        assert [each.fact.job for each in source.entries()] == ["a"]


def test_a_dispatchers_log_is_known_with_its_keys_in_any_order(tmp_path):
    line = {"time": "2026-03-01T03:00:00Z", "msg": "lock succeeded", "ContainerUUID": "a"}
    assert read(saved(tmp_path / "log", [json.dumps(line)])).reading.format == "arvados"


def test_memory_follows_what_is_live(tmp_path, monkeypatch):
    monkeypatch.setattr(partition, "_RELEASES_REMEMBERED", 50)

    def peak(pods):
        lives = [[s.pod(f"p{n}"), s.ended(f"p{n}")] for n in range(pods)]
        s.write(tmp_path / "log", [s.node_added(), s.APP, lives], s.zap)
        with open_source([tmp_path / "log"], print) as source:
            tracemalloc.start()
            try:
                assert sum(1 for _ in source.entries()) == 1 + 6 * pods
                return tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()

    short = peak(300)
    assert peak(1500) < short + 60_000


def own(tmp_path, body, lines):
    reader = saved(tmp_path / "reader.py", ["def read(line, log):", f"    {body}"])
    return read(saved(tmp_path / "log", lines), reader=reader)


def test_the_home_made_log_has_one_fault():
    result = read(EXAMPLES / "home-made.jsonl", reader=EXAMPLES / "reader.py")
    assert result.broken == [("drain-before-remove", 8)]
    made = result.facts("allocation.made")
    assert [(e.allocation, e.token) for e in made] == [("pod-a", 1), ("pod-b", 1), ("pod-a~2", 2)]
    assert made[0].resources == {"cpu_milli": 3000, "memory_bytes": 4 << 30}
    assert "1 allocation that it never introduces" in result.reading.limits[0]


@pytest.mark.parametrize(
    ("calls", "broken"),
    [
        (["allocated('a', 'n')", "released('a')", "released('a')"], [("one-fate", 3)]),
        (["allocated('a', 'n')", "allocated('a', 'n')"], [("one-live-attempt", 2)]),
        (["allocated('a', 'n')", "finished('a')"], [("final-is-final", 2)]),
        (["submitted('a')", "finished('a')", "allocated('a', 'n')"], [("final-is-final", 3)]),
        (["submitted('a')", "finished('a')", "submitted('a')", "allocated('a', 'n')"], []),
        (["node_removed('n')", "allocated('a', 'n')"], [("node-in-service", 2)]),
        (["stopping('a', 'timeout')", "released('a', 'preempted')"], [("one-fate", 2)]),
        (["submitted('a')", "submitted('b')", "allocated('b', 'n')"], []),
        (
            ["submitted('a', in_order=True)", "submitted('b', in_order=True)", "locked('b')"],
            [("first-seen-order", 3)],
        ),
    ],
)
def test_the_helpers_neither_hide_a_fault_nor_cause_one(calls, broken, tmp_path):
    assert own(tmp_path, "eval(f'log.{line.text}')", calls).broken == broken


def test_a_reader_may_yield_facts_and_meet_lines_that_are_not_json(tmp_path):
    body = "from rota_events import facts; yield facts.NodeRemoved(node=line.fields['n'])"
    result = own(tmp_path, body, ["starting up", 'prefix {"n": "x"}'])
    assert (result.broken, result.reading.unknown_lines) == ([("known-references", 2)], 1)


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("line.fields['b']", r"at line 1 of .*log: .*reader.py:2: KeyError: 'b'"),
        ("log.node_joined('n', {'cpu': 'many'})", "'many' is not an amount of cpu"),
        ("log.node_joined(7)", "Expected `str`, got `int`"),
        ("return ['text']", "which is not a fact"),
        ("pass", "says nothing about jobs or nodes"),
        ("(", "SyntaxError"),
        ("pass\ndel read", "defines no reader"),
    ],
)
def test_a_faulty_reader_gets_a_clear_error(body, complaint, tmp_path):
    with pytest.raises(BadInput, match=complaint):
        own(tmp_path, body, ['{"a": 1}'])
