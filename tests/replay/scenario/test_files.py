"""Reading and writing scenarios."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from rota_events.errors import BadInput
from rota_events.inputs import DrainNode
from rota_events.model.spec import Fake
from rota_replay.scenario.model import Together
from rota_replay.scenario.reader import STEP_FORMATS, parse_scenario, read_scenario
from rota_replay.scenario.writer import write_scenario
from tests.support.paths import REPOSITORY

STORIES = sorted((Path(__file__).parents[1] / "simulator" / "scenarios").glob("*.yaml"))
STEPS = [
    {"at": 0, "type": "node.join", "node": "n1", "capacity": {"cpu": 8}},
    {"at": "1m", "type": "job.submit", "name": "007", "duration": 1.5, "user": "ann"},
    {"type": "node.drain", "node": "n1", "deadline": "10s", "when": "allocation.started"},
]


def placeless(steps):
    return [
        replace(
            step,
            place="",
            action=Together(steps=placeless(step.action.steps))
            if isinstance(step.action, Together)
            else step.action,
        )
        for step in steps
    ]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"steps": STEPS}, indent="\t"),
        json.dumps(STEPS),
        "\n\n".join(map(json.dumps, STEPS)),
        "steps:\n" + "".join(f"  - {json.dumps(step)}\n" for step in STEPS),
    ],
)
def test_yaml_json_and_json_lines_mean_the_same(text):
    join, submit, drain = parse_scenario(text).steps
    assert join.action.capacity == {"cpu_milli": 8000}
    assert (submit.at_us, submit.action.user) == (60_000_000, "ann")
    assert [(job.name, job.fake) for job in submit.action.jobs] == [
        ("007", Fake(duration_us=1_500_000))
    ]
    assert drain.action == DrainNode(node="n1", within_us=10_000_000)
    assert (drain.at_us, drain.when) == (None, {"type": "allocation.started"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no steps"),
        ("step: []", r"1:1: unknown field 'step' \(did you mean 'steps'"),
        ("jobs: [{command: x}]", "a jobs file"),
        ("- {type: node.jion}", r"1:10: no step is called 'node.jion' \(did you mean 'node.join'"),
        ("- {at: 1}", "with a `type`"),
        ("- hello", "with a `type`"),
        ("- {type: node.join, node: n1}", "`capacity` is missing"),
        ("- {type: job.submit, durration: 1}", "did you mean 'duration'"),
        ("- {type: wait, at: -1}", "1:20: expected a duration"),
        ("- {type: wait, when: job.lockd}", "did you mean 'job.locked'"),
        ("- {type: wait, when: {type: job.locked, jbo: a}}", "did you mean 'job'"),
        ("- {type: expect}", "say what to expect"),
        ("- {type: together, steps: [{at: 1, type: node.hold, node: n}]}", "share the timing"),
        ("- {type: together, steps: [{type: wait}]}", "cannot be one of"),
        ("- {type: message.drop, message: ordr}", "did you mean 'order'"),
        ("config: {policy: eazy}\nsteps: [{type: wait}]", "1:18: .*did you mean 'easy'"),
        ('{"type": "wait"}\n{"type": "wait"}\n{"type": "wait", "at": "soon"}', "scenario:3:24:"),
        ('{"type": "wait"}\n{"type": "wait"', "scenario:[23]:.*not valid"),
    ],
)
def test_a_bad_scenario_gets_the_place_and_the_cause(text, message):
    with pytest.raises(BadInput, match=message):
        parse_scenario(text)


AWKWARD = """
config:
  queues: {a: {max: {cpu: 0.001, memory: 1500}, preempt_after: 0}}
  pools: {p: {provider: simulated, capacity: {gpu: 2, memory: 3Gi}, price: 0.07}}
steps:
  - {at: 2999999999.000001, type: job.submit, name: 'null', array: '1-9:2,20', env: {A: 'x: y'}}
  - {type: job.submit, name: 'no', resources: {cpu: 0, licence: 1}, array: {lines: [a, '1']}}
  - {type: job.cancel, name: ['no', "two\\nlines"], user: bob, delay: 0.000001}
"""


@pytest.mark.parametrize("text", [AWKWARD, *(path.read_text() for path in STORIES)])
def test_a_written_scenario_reads_back_the_same(text):
    scenario = parse_scenario(text)
    again = parse_scenario(write_scenario(scenario))
    assert again.config == scenario.config
    assert placeless(again.steps) == placeless(scenario.steps)


def test_every_step_is_played_by_a_story_and_documented():
    played = {action.type for path in STORIES for action in read_scenario(path).actions()}
    assert set(STEP_FORMATS) - played == {"together"}
    manual = (REPOSITORY / "docs/reference/scenarios.md").read_text()
    assert [name for name in STEP_FORMATS if f"`{name}`" not in manual] == []
