"""Drives the scheduler's core with made-up nodes and jobs, and times each of its decisions.

It uses only what release 0.1.0 offered, so that the same work can be run against that.
"""

import gc
import time
from collections import deque
from itertools import count

from rota_events import inputs
from rota_events.config import Config
from rota_events.spec import Fake, JobSpec
from rota_services.scheduler.core import Scheduler

SECOND = 1_000_000
GIB = 1 << 30


def job(cores=1, memory=0, **fields):
    resources = {"cpu_milli": cores * 1000} | ({"memory_bytes": memory} if memory else {})
    return JobSpec(resources=resources, fake=Fake(), **fields)


class TimedCore:
    """A scheduler whose nodes start each allocation at once, and end it when they are told to.

    `costs` has the CPU time of each decision, in seconds.
    """

    def __init__(self, **config):
        self.scheduler = Scheduler()
        self.state = self.scheduler.state
        self.costs = []
        self._now_us = 0
        self._numbers = count(1)
        self._running = deque()
        self.decide(inputs.Lead(cluster="bench", allow_test_events=True))
        self.decide(inputs.Configure(config=Config(**config), test=True))

    def decide(self, *batch):
        """Decide on the batch a second later, and then on what the nodes answer, until none do."""
        self._now_us += SECOND
        while batch:
            gc.disable()  # A collection would be charged to whichever decision it fell in.
            began = time.process_time()
            decision = self.scheduler.decide(batch, self._now_us)
            self.scheduler.next_deadline_us()
            self.costs.append(time.process_time() - began)
            gc.enable()
            if errors := [reply.error for reply in decision.replies if reply and reply.error]:
                raise RuntimeError(errors[0])
            batch = [
                self._progress(node, list(map(self._obey, sent.orders)))
                for node, sent in decision.orders.items()
                if sent.orders
            ]

    def join(self, nodes, cores, memory=1024 * GIB):
        capacity = {"cpu_milli": cores * 1000, "memory_bytes": memory}
        common = {"incarnation": 1, "batch": next(self._numbers), "capacity": capacity}
        names = [f"n{number}" for number in range(nodes)]
        self.decide(*(inputs.Join(node=each, home=each, test=True, **common) for each in names))

    def submission(self, jobs, user="ann"):
        return inputs.Submit(jobs=list(jobs), key=str(next(self._numbers)), user=user, test=True)

    def submit(self, jobs, user="ann"):
        self.decide(self.submission(jobs, user))

    def keep_running(self):
        """Let nothing that runs now ever exit."""
        self._running.clear()

    def end_oldest(self, how_many=1):
        """Let the oldest running allocations exit, in one decision."""
        batch = []
        while len(batch) < how_many:
            if allocation := self.state.allocations.get(self._running.popleft()):
                report = _ended(allocation.id, allocation.token, "exited")
                batch.append(self._progress(allocation.node, [report]))
        self.decide(*batch)

    def cost_of(self, action, *arguments):
        """Return what the decisions cost that the action leads to."""
        first = len(self.costs)
        action(*arguments)
        return sum(self.costs[first:])

    def _obey(self, order):
        if type(order).__name__ == "Stop":
            return _ended(order.allocation, order.token, "stopped")
        self._running.append(order.allocation)
        steps = {"prepared": True, "started": not order.placeholder}
        return inputs.Report(allocation=order.allocation, token=order.token, **steps)

    def _progress(self, node, reports):
        batch = next(self._numbers)
        return inputs.Progress(
            node=node, incarnation=1, cluster="bench", batch=batch, reports=reports
        )


def _ended(allocation, token, how):
    end = inputs.End(how=how, exit_code=0)
    return inputs.Report(allocation=allocation, token=token, started=True, end=end)
