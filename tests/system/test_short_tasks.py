"""Short tasks are sent ahead on a real cluster, and each runs once whichever worker dies."""

import re

from rota_events.log.sqlite.reader import LogReader
from tests.support.cluster import Cluster, eventually

UNDER_WAY = ("locked", "running")
TASKS = 100_000
"""More than can have run by the end of the test."""


def test_tasks_run_once_although_the_workers_are_killed(tmp_path):
    ran = tmp_path / "ran"
    with Cluster(tmp_path / "c").up("--cpu", "4") as cluster:

        def successors():
            return sum(bool(made.predecessor) for made in cluster.facts("allocation.made"))

        def await_more_successors():
            before = successors()
            eventually(lambda: successors() >= before + 20)

        command = f"echo $ROTA_INDEX >> {ran}; sleep 0.02"
        cluster.rota("submit", "--array", f"1-{TASKS}", "--", "sh", "-c", command)
        for name, its_return in (("local", "node.restarted"), ("scheduler", "leader.elected")):
            await_more_successors()
            returns = len(cluster.facts(its_return))
            [worker] = [each for key, each in cluster.children().items() if key.startswith(name)]
            worker.kill()
            eventually(lambda kind=its_return, n=returns: len(cluster.facts(kind)) > n)
        await_more_successors()
        cluster.rota("hold", "j1")
        eventually(lambda: not any(map(cluster.json("jobs")[0]["tasks"].get, UNDER_WAY)))
        assert "held" in cluster.rota("jobs").stdout.splitlines()[1]
        never_ran = [each["job"] for each in cluster.json("jobs")[1:] if not each["attempt"]]
        assert set(never_ran).isdisjoint(cluster.rota("jobs").stdout.split())
        finished = cluster.facts("job.finished")
        assert {each.outcome for each in finished} == {"succeeded"}
        assert sorted(f"j1.{n}" for n in ran.read_text().split()) == sorted(e.job for e in finished)


def test_cancelling_short_tasks_has_nothing_refused_and_fills_no_table(tmp_path):
    with Cluster(tmp_path / "c").up("--cpu", "8") as cluster:
        array = cluster.rota("submit", "--array", f"1-{TASKS}", "--", "true").stdout.strip()
        eventually(lambda: len(cluster.facts("job.sent")) > 500)
        cluster.rota("cancel", array)
        cluster.rota("wait", array, status=None)
        cluster.rota("submit", "--wait", "--", "true")  # Its report follows any on the array.
        assert cluster.facts("input.refused") == []

        def rows(*command):
            return [e for e in cluster.rota(*command).stdout.splitlines() if e.startswith(array)]

        with LogReader(cluster.log) as log:
            sent = max(each.seq for each in log.entries() if each.fact.type == "job.sent")
        for flags, has_a_row in (((), False), (("--all",), True)):
            at_sending = rows("replay", "--at", str(sent), *flags)
            assert any("sent ahead" in row for row in at_sending) is has_a_row
        tasks = [each for each in cluster.json("jobs", array) if each["state"] == "cancelled"][1:]
        unstarted = {each["job"] for each in tasks if not each["attempt"]}
        whole, *stopped = rows("jobs", "--all")
        assert re.search(r"succeeded, \d+,\d{3} cancelled; cancelled by \w+$", whole)
        assert len(stopped) == len(tasks) - len(unstarted)
        assert len(rows("jobs", "--state", "cancelled")) == 1 + len(tasks)
        assert len(rows("jobs", "--all", "--name", "true[1]")) == 1
