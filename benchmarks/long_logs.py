"""Makes long logs with the scheduler's core, and keeps them between runs.

The cluster is in a steady state: its nodes are full, a backlog waits, and each record takes in as
many new jobs as it finishes. A longer log therefore differs only in its history.
"""

import subprocess
import sys
from collections import deque
from contextlib import closing
from itertools import count

from benchmarks.measuring import CACHE, ROTA, say
from rota_events.inputs import End, Join, Lead, Progress, Report, Submit
from rota_events.log.chain import seal
from rota_events.log.record import FORMAT
from rota_events.log.sqlite.derived import SNAPSHOT_VERSION
from rota_events.log.sqlite.writer import LogWriter
from rota_events.model.resources import CPU, MILLI
from rota_events.model.spec import JobSpec
from rota_events.times import SECOND
from rota_services.scheduler.core import Scheduler

NODES = 50
CORES = 8
BACKLOG = 1000
JOBS_A_RECORD = 40
JOBS_A_SUBMISSION = 2000
EXITED = End(how="exited", exit_code=0)


def long_log(facts, folder=CACHE, nodes=NODES, backlog=BACKLOG):
    shape = "" if (nodes, backlog) == (NODES, BACKLOG) else f"-{nodes}-{backlog}"
    path = folder / f"log-{FORMAT}.{SNAPSHOT_VERSION}-{facts}{shape}.db"
    if not path.exists():
        say(f"building a log of {facts:,} facts, once")
        draft = folder / f"draft-{facts}.db"
        for stale in folder.glob(f"{draft.name}*"):
            stale.unlink()
        with closing(LogWriter(draft)) as log:
            SteadyCluster(log).run(facts, nodes, backlog)
        draft.rename(path)
    return path


def long_export(facts, folder=CACHE):
    log = long_log(facts, folder)
    path, draft = log.with_suffix(".jsonl"), log.with_suffix(".draft")
    if not path.exists():
        with draft.open("wb") as file:
            subprocess.run([*ROTA, "log", "export", log], stdout=file, check=True)
        draft.rename(path)
    return path


class SteadyCluster:
    def __init__(self, log):
        self._log = log
        self._core = Scheduler()
        self._numbers = count(1)
        self._ordered = []
        self._running = deque()

    def run(self, facts, nodes=NODES, backlog=BACKLOG):
        joins = [
            Join(node=f"n{number}", incarnation=1, home=f"h{number}", capacity={CPU: CORES * MILLI})
            for number in range(nodes)
        ]
        jobs = nodes * CORES + backlog
        first = min(jobs, JOBS_A_SUBMISSION)
        self.decide([Lead(cluster="bench"), *joins, self._submit(first)])
        for left in range(jobs - first, 0, -JOBS_A_SUBMISSION):
            self.decide([*self._progress(0), self._submit(min(left, JOBS_A_SUBMISSION))])
        while self._core.state.seq < facts:
            ending = min(JOBS_A_RECORD, len(self._running))
            self.decide([*self._progress(ending), self._submit(ending or 1)])
        self.decide(self._progress(0))

    def _submit(self, jobs):
        names = [f"step-{next(self._numbers)}" for _ in range(jobs)]
        specs = [JobSpec(name=name, command=["true"]) for name in names]
        return Submit(jobs=specs, key=names[0], user="ada")

    def _progress(self, ending):
        """Return reports that all ordered work has started, and the `ending` oldest has exited."""
        news = [(*self._running.popleft(), EXITED) for _ in range(ending)]
        news += [(node, order, None) for node, order in self._ordered]
        self._running += self._ordered
        self._ordered = []
        reports = {}
        for node, order, end in news:
            report = Report(allocation=order.allocation, token=order.token, started=True, end=end)
            reports.setdefault(node, []).append(report)
        return [
            Progress(node=node, incarnation=1, cluster="bench", reports=own)
            for node, own in reports.items()
        ]

    def decide(self, inputs):
        head = self._log.head
        decision = self._core.decide(inputs, head.at_us + SECOND)
        record = self._core.record(inputs, decision, head)
        self._log.append_all([(seal(record), decision.finished)])
        if self._log.snapshot_due:
            self._log.save_snapshot(self._core.state)
        for node, orders in decision.orders.items():
            self._ordered += [(node, order) for order in orders.orders]


if __name__ == "__main__":
    print(long_log(int(sys.argv[1])))
