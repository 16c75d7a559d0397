"""Logs for the tests of the log itself: a busy simulated hour, and ways to damage a file."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import cache

from rota_events.log.chain import seal
from rota_events.log.maintenance.copying import rebuild
from tests.support.scenarios import play

BUSY = """
config:
  queues:
    default: {preempt_lower_priority: true, preempt_after: 0}
    secretlab: {guaranteed: {cpu: 4}, max: {cpu: 8}, preempt_after: 5s}
    secretlab.secretteam: {max: {cpu: 6}}
    asecret: {max: {cpu: 2}}
  pools:
    secretpool: {provider: simulated, capacity: {cpu: 16}, max_nodes: 1, boot_time: 10s}
steps:
  - {at: 0, type: node.join, node: zsecret, capacity: {cpu: 8, secretlicence: 2},
     labels: {secretkey: secretvalue}}
  - {at: 0, type: node.join, node: bsecret, capacity: {cpu: 8}}
  - {at: 1, type: job.submit, name: secret-low, resources: {cpu: 6}, duration: 60, stop_delay: 2}
  - {at: 2, type: job.submit, name: secret-many, array: 0-19, duration: 7, queue: asecret}
  - {at: 3, type: job.submit, name: secret-gang, count: 2, resources: {cpu: 5}, duration: 9,
     priority: 5}
  - {at: 4, type: job.submit, name: secret-next, after: [secret-gang], duration: 3,
     labels: {secretkey: secretvalue}}
  - {at: 5, type: job.submit, name: secret-bad, duration: 1, exit_code: 3, retries: 1,
     queue: secretlab.secretteam, resources: {cpu: 1, secretlicence: 1}}
  - {at: 6, type: job.submit, name: secret-doomed, after: [secret-bad], duration: 1}
  - {at: 20, type: job.submit, name: secret-big, resources: {cpu: 12}, duration: 20}
  - {at: 30, type: node.remove, node: bsecret}
  - {at: 40, type: job.submit, name: secret-low, resources: {cpu: 2}, duration: 500}
  - {at: 45, type: job.cancel, name: secret-low}
  - {at: 50, type: job.submit, name: secret-lost, queue: secretnowhere, duration: 1}
  - {at: 200, type: job.submit, name: secret-huge, resources: {cpu: 99}, duration: 1}
"""
SNAPSHOT_EVERY_BYTES = 3000


@cache
def busy_links():
    return [seal(record) for record in play(BUSY).world.store.records]


def busy_entries():
    return [entry for link in busy_links() for entry in link.record.entries()]


def write_busy(path):
    """With several snapshots, and a tail after the last."""
    rebuild(busy_links(), path, SNAPSHOT_EVERY_BYTES)
    return path


def sql(path, statement, *parameters):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement, parameters).fetchall()


def rota(*arguments, status=0, **options):
    command = [sys.executable, "-m", "rota", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, timeout=120, **options)
    assert result.returncode == status, result.stderr
    assert b"Traceback" not in result.stderr
    return result
