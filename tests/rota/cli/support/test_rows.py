"""The rows of the listings."""

from rota.cli.support.rows import QUEUE_COLUMNS, queue_row
from rota_events.protocol.views import view_queues
from tests.support.scenarios import play

TWO_USERS = """
config: {half_life: 1h, queues: {default: {fair_users: true}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 12}}
  - {at: 0, type: job.submit, user: bob, resources: {cpu: 4}, duration: 1h}
  - {at: 0, type: job.submit, user: ann, resources: {cpu: 8}, duration: 1h}
"""


def test_one_half_life_of_use_shows_as_half_of_what_was_held():
    (view,) = view_queues(play(TWO_USERS).world.leader.state)
    row = dict(zip(QUEUE_COLUMNS, queue_row(view), strict=True))
    assert row["PAST USAGE"] == "cpu 6 (ann: cpu 4; bob: cpu 2)"
