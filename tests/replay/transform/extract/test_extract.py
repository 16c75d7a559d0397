"""A stretch of a log, written as a scenario and simulated, does the same again."""

import json
from random import Random

import pytest

from rota_events.errors import BadInput
from rota_events.log.formats.jsonl import fact_lines
from rota_events.times import SECOND
from rota_replay.transform.extract import extract, stretch_of
from tests.support.paths import REPOSITORY
from tests.support.scenarios import entries, play
from tests.support.simulated_logs import export, record, replayer_of

NIGHT = REPOSITORY / "examples/night.yaml"


def extracted(log, start=None, upto=None):
    with replayer_of(log) as replayer:
        stretch = stretch_of(replayer, replayer.position(start), replayer.position(upto))
        made = extract(stretch)
        return made.scenario, made.fidelity


def busy_day(seed):
    rng = Random(seed)
    queue = {"preempt_lower_priority": True, "preempt_after": 0}
    config = {"queues": {"a": {**queue, "guaranteed": {"cpu": 4}}, "b": {"max": {"cpu": 6}}}}
    steps = [{"at": 0, "type": "node.join", "node": n, "capacity": {"cpu": 4}} for n in "xyz"]
    for number in range(25):
        job = {"name": f"w{number}", "queue": rng.choice("ab"), "priority": rng.choice([0, 0, 3])}
        job |= {"resources": {"cpu": rng.randint(1, 3)}, "duration": rng.randint(5, 60)}
        job |= rng.choice(
            [
                {},
                {"array": "0-2"},
                {"count": 2},
                {"stop_delay": 3, "start_delay": 2},
                {"exit_code": 1, "retries": 1},
                {"time_limit": 20},
                {"after": [f"w{rng.randrange(number)}"]} if number else {},
            ]
        )
        at = number * 8 + rng.random()
        steps.append({"at": round(at, 3), "type": "job.submit", **job})
        name, node = f"w{rng.randint(0, number)}", rng.choice("xyz")
        for after, request in rng.choice(
            [
                *[[]] * 4,
                [(1, {"type": "job.cancel", "name": name})],
                [(1, {"type": "job.reprioritize", "name": name, "priority": 5})],
                [
                    (1, {"type": "job.hold", "name": name}),
                    (9, {"type": "job.resume", "name": name}),
                ],
                [
                    (1, {"type": "node.drain", "node": node}),
                    (9, {"type": "node.resume", "node": node}),
                ],
            ]
        ):
            steps.append({"at": round(at + after, 3), **request})
    return json.dumps({"config": config, "steps": steps})


def timed_facts(outcome):
    return [(entry.at_us, entry.fact.type) for entry in entries(outcome)]


@pytest.mark.parametrize("seed", range(12))
def test_a_whole_log_comes_back_fact_for_fact(seed, tmp_path):
    scenario, fidelity = extracted(export(record(busy_day(seed), tmp_path / "day.db")))
    assert fidelity.same == fidelity.decisions > 50, fidelity
    assert sorted(timed_facts(play(scenario))) == sorted(timed_facts(play(busy_day(seed))))


@pytest.mark.parametrize(
    "name", ["pool", "restarts", "lost-and-back", "stale-poll", "requests", "as-pods", "evictions"]
)
def test_mishaps_recur(name, tmp_path):
    original = REPOSITORY / f"tests/replay/simulator/scenarios/{name}.yaml"
    scenario, fidelity = extracted(record(original, tmp_path / "log.db"))
    assert fidelity.same == fidelity.decisions > 0, fidelity
    play(scenario)


@pytest.mark.parametrize("start", ["+15m", "+55m", "+62m", "+70m", "+2h", "30"])
def test_a_stretch_starts_from_the_state_then(start, tmp_path):
    scenario, fidelity = extracted(record(NIGHT, tmp_path / "night.db"), start, "+170m")
    assert fidelity.same == fidelity.decisions > 0, fidelity
    play(scenario)


def test_order_and_batching_within_an_instant_are_kept(tmp_path):
    node = "{at: 0, type: node.join, node: n1, capacity: {cpu: 1}}"
    low = "{at: 1, type: job.submit, name: low, duration: 5}"
    high = "{%s type: job.submit, name: high, duration: 5, priority: 1}"
    firsts = []
    for number, timing in enumerate(["at: 1,", ""]):
        log = record(f"[{node}, {low}, {high % timing}]", tmp_path / f"{number}.db")
        locks = [
            e.fact.job for e in entries(play(extracted(log)[0])) if e.fact.type == "job.locked"
        ]
        firsts.append(locks[0])
    assert firsts == ["j2", "j1"]


@pytest.mark.parametrize(
    "log", sorted((REPOSITORY / "examples/incidents").glob("*.jsonl")), ids=lambda log: log.stem
)
@pytest.mark.parametrize("timed", [True, False])
def test_rota_does_not_repeat_a_foreign_incident(log, timed, tmp_path):
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    copy = tmp_path / log.name
    copy.write_text(
        "".join(json.dumps(each if timed else each | {"at": None}) + "\n" for each in lines)
    )
    scenario, fidelity = extracted(copy)
    assert fidelity.seq is not None
    outcome = play(scenario)
    assert not outcome.world.refusals
    assert outcome.metrics.figures().jobs == sum(e["type"] == "job.submitted" for e in lines)


def test_an_empty_stretch_is_refused(tmp_path):
    with pytest.raises(BadInput, match="no facts between"):
        extracted(record(NIGHT, tmp_path / "night.db"), "+2h", "+1h")


TYPO = """
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 2}}
  - {at: 1, type: job.submit, name: good, duration: 10, start_delay: 2}
  - {at: 1, type: job.submit, name: typo, array: 0-1, bad_command: true, start_delay: 1}
"""


def test_a_bad_command_fails_again_and_spoils_no_other_start(tmp_path):
    scenario, fidelity = extracted(export(record(TYPO, tmp_path / "typo.db")))
    assert fidelity.same == fidelity.decisions
    ends = [each.fact for each in entries(play(scenario)) if each.fact.type == "job.finished"]
    assert [(each.job, each.exit_code) for each in ends] == [
        ("j2.0", 127),
        ("j2.1", 127),
        ("j1", 0),
    ]


@pytest.mark.parametrize("fake", ["duration: 1", "bad_command: true"])
def test_tasks_end_when_they_did_however_long_each_took_to_start(fake, tmp_path):
    story = f"""
    steps:
      - {{at: 0, type: node.join, node: n1, capacity: {{cpu: 1}}}}
      - {{at: 0, type: job.submit, name: a, array: 0-1, start_delay: 2, {fake}}}
    """
    quick = entries(play(story))
    last_made = max(each.seq for each in quick if each.fact.type == "allocation.made")
    slow = [each._replace(at_us=each.at_us + 5 * SECOND * (each.seq > last_made)) for each in quick]
    log = tmp_path / "slow.jsonl"
    log.write_bytes(b"".join(fact_lines(slow)))

    def ends(told):
        return [(each.at_us, each.fact) for each in told if each.fact.type == "job.finished"]

    assert ends(entries(play(extracted(log)[0]))) == ends(slow)


def test_a_jobs_script_and_files_stay_out_of_the_scenario(tmp_path):
    private = "script: private, output: private, error: private, env_file: private"
    story = f"steps:\n  - {{type: job.submit, name: kept, duration: 1, {private}}}\n"
    scenario, _ = extracted(export(record(story, tmp_path / "private.db")))
    assert "kept" in repr(scenario) and "private" not in repr(scenario)


SHORT_TASKS = """
- {at: 0, type: node.join, node: n1, capacity: {cpu: 2}, takes_ahead: true}
- {at: 0, type: node.join, node: n2, capacity: {cpu: 1}, takes_ahead: true}
- {at: 1, type: job.submit, name: t, array: 1-90, duration: 0.2}
- {at: 4.1, type: job.update, name: t, retries: 1}
"""


def test_tasks_that_were_sent_ahead_are_sent_ahead_again(tmp_path):
    scenario, fidelity = extracted(record(SHORT_TASKS, tmp_path / "log.db"))
    assert fidelity.same == fidelity.decisions and len(scenario.steps) == 4
    assert "job.recalled" in {entry.fact.type for entry in entries(play(scenario))}


def test_tasks_that_were_sent_ahead_and_ran_unevenly_all_end(tmp_path):
    uneven = SHORT_TASKS + "- {at: 3.55, type: job.exit, name: t}\n"
    scenario, _ = extracted(record(uneven, tmp_path / "log.db"))
    assert "job.exit" not in {step.action.type for step in scenario.steps}
    assert entries(play(scenario))[-1].fact.type == "array.finished"


def test_a_change_of_labels_recurs(tmp_path):
    (tmp_path / "s.yaml").write_text("""
steps:
  - {at: 0, type: node.join, node: n, capacity: {cpu: 1}, labels: {rota/taints: ml}}
  - {at: 1, type: job.submit, name: a, duration: 1}
  - {at: 5, type: node.resize, node: n, capacity: {cpu: 1}, labels: {}}
""")
    _, fidelity = extracted(record(tmp_path / "s.yaml", tmp_path / "log.db"))
    assert fidelity.same == fidelity.decisions == 4, fidelity
