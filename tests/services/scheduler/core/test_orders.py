"""What nodes are told when one decision both starts and stops an allocation."""

from rota_replay.explore.run import run_and_check
from rota_replay.scenario.reader import parse_scenario

PREEMPTED_AS_IT_STARTS = """
config: {queues: {default: {preempt_after: 0, preempt_lower_priority: true}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 2}}
  - {at: 0, type: node.join, node: n2, capacity: {cpu: 2}}
  - {at: 1, type: job.submit, name: gang, resources: {cpu: 2}, count: 2, start_delay: 4}
  - {at: 5, type: job.submit, name: urgent, priority: 9}
"""


def test_a_placeholder_does_not_linger_when_its_replacement_is_never_started():
    assert run_and_check(parse_scenario(PREEMPTED_AS_IT_STARTS)).rejection is None
