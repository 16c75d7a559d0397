"""Processes that outlive an upgrade: a supervisor, a node-manager, and a pending Slurm job."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

from rota.pytest_plugin.live import Cluster, eventually

from . import stored

LINES = json.loads((stored.FIXTURES / "protocol.json").read_text())
DIFFER_BETWEEN_RUNS = {"env", "output", "start_by_us", "lease_until_us"}


def recorded(name):
    [message] = [each for each in json.loads(LINES[name]) if each.get("type", name) == name]
    return message


def say(peer, line):
    peer.write(line.encode())
    peer.flush()


def hear(peer, wanted):
    """Return the next message of the peer's that satisfies `wanted`."""
    return next(message for line in peer for message in json.loads(line) if wanted(message))


def assert_hears_as_recorded(manager, kind):
    today, released = hear(manager, lambda each: each["type"] == kind), recorded(kind)
    for field, value in released.items():
        assert type(today[field]) is type(value), field
        assert field in DIFFER_BETWEEN_RUNS or today[field] == value, field


@contextmanager
def accepted(listener):
    with listener.accept()[0] as connection, connection.makefile("rwb") as manager:
        connection.settimeout(stored.PATIENCE)
        yield manager


def test_a_node_manager_works_with_a_released_supervisor(tmp_path):
    with (
        Cluster(tmp_path / "cluster") as cluster,
        stored.supervisor_socket(cluster.folder / "nodes/n1/supervisor") as (listener, _),
    ):
        stored.start_workers(cluster)
        eventually(lambda: not cluster.rota("doctor", "--quick", status=None).returncode, "workers")
        first = cluster.worker(*stored.NODE_MANAGER)
        with accepted(listener) as manager:
            say(manager, LINES["hello"])
            cluster.rota(*stored.SUBMIT_WITH_LEASE)
            assert_hears_as_recorded(manager, "Plan")
            say(manager, LINES["started"])
            eventually(lambda: cluster.facts("allocation.started"), "the start")
            assert_hears_as_recorded(manager, "Renew")
            first.kill()
            first.wait()
        cluster.worker(*stored.NODE_MANAGER)
        with accepted(listener) as manager:
            say(manager, LINES["hello again"])
            cluster.rota("cancel", "j1")
            assert_hears_as_recorded(manager, "Terminate")
            say(manager, LINES["ended"])
            assert_hears_as_recorded(manager, "Forget")
        [released] = cluster.facts("allocation.released")
        assert (released.reason, released.exit_code) == ("cancelled", 143)
        assert not any(each.takes_ahead for each in cluster.facts("node.joined", "node.restarted"))


def test_a_supervisor_works_with_a_released_node_manager(tmp_path):
    """The job is short, so that a failure leaves nothing behind for long."""
    never = {"start_by_us": 2**62, "lease_until_us": 2**62}
    plan = recorded("Plan") | never | {"output": str(tmp_path / "out"), "argv": ["sleep", "60"]}
    with (
        stored.real_supervisor(tmp_path / "supervisor") as connection,
        connection.makefile("rwb") as supervisor,
    ):
        hello = json.loads(supervisor.readline())
        assert (hello["version"], hello["kept"]) == (json.loads(LINES["hello"])["version"], [])
        say(supervisor, json.dumps([plan]) + "\n")
        assert recorded("started").items() <= hear(supervisor, bool).items()
        say(supervisor, LINES["Renew"] + LINES["Terminate"])
        end = hear(supervisor, lambda report: "end" in report)["end"]
        assert end.keys() >= recorded("ended")["end"].keys() - {"cpu_us"}
        assert (end["how"], end["exit_code"]) == ("stopped", 143)
        say(supervisor, LINES["Forget"])
        ledger = tmp_path / "supervisor/ledger"
        eventually(lambda: b'"Forget"' in ledger.read_bytes(), "the job to be forgotten")


def test_the_command_in_a_pending_slurm_job_starts_a_node_manager(tmp_path):
    """The node-manager is given an amount that it refuses, which shows that it ran."""
    env = {name: text for name, text in os.environ.items() if not name.startswith("ROTA_")}
    env |= {"ROTA_DIR": str(tmp_path), "ROTA_NODE_CPU": "plenty"}
    command = [sys.executable, "-P", "-m", "rota_services.providers.allocation", tmp_path / "n1"]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=stored.PATIENCE)
    assert done.returncode == 2
    assert "plenty" in done.stderr
