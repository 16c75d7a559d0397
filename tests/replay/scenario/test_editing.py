import pytest

from rota_events.errors import BadInput
from rota_replay.explore.run import run_and_check
from rota_replay.scenario.editing import with_expectation, without_steps
from rota_replay.scenario.reader import parse_scenario

HELD = parse_scenario("""
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 1}}
  - at: 1
    type: together
    steps: [{type: node.hold, node: n1}, {type: job.submit, name: a, duration: 1}]
""")


def test_an_expectation_fails_until_the_step_in_its_way_is_left_out():
    test = with_expectation(HELD, ["job.submitted job=a", "job.finished job=a"])
    assert run_and_check(test).rejection.judge == "expectation"
    assert run_and_check(without_steps(test, ["node.hold"])).rejection is None


def test_a_type_that_no_step_has_is_refused():
    with pytest.raises(BadInput, match=r"there are job\.submit, node\.hold, node\.join"):
        without_steps(HELD, ["config.set"])
