"""Runs one plan on the real workers, and applies every judge to it.

Once the last step and fault are over, the run looks regularly for what is still wrong. It ends when
nothing is, and a last submission and query have been answered too. It fails if something stays
wrong for longer than any of the workers' own time-outs.
"""

import signal
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args

from msgspec.structs import asdict

from rota_events import inputs
from rota_events.folder import LOG_FILE
from rota_events.inputs import Report
from rota_events.log.chain import Link
from rota_events.log.sqlite.writer import LogWriter
from rota_events.protocol.messages import Start
from rota_events.state.entities import Job
from rota_events.times import MINUTE, SECOND
from rota_replay.check import Checker, load_rules
from rota_replay.check.custom import RuleError
from rota_replay.explore.coverage import reached_in
from rota_replay.explore.full.cluster import FullCluster, Service
from rota_replay.explore.full.deadlines import DeadlineJudge
from rota_replay.explore.full.faults import FaultInjector
from rota_replay.explore.full.history import TrueLog
from rota_replay.explore.full.kernel import Kernel
from rota_replay.explore.full.machine import Machine
from rota_replay.explore.full.plan import PlannedFault, RunPlan
from rota_replay.explore.full.users import QUICK_JOB, USERS, ClientClass, Users
from rota_replay.explore.judges.at_rest import left_at_rest
from rota_replay.explore.judges.names import Rejected
from rota_replay.explore.judges.processes import Excuses, ProcessJudge
from rota_replay.explore.judges.submissions import SubmissionJudge
from rota_replay.explore.run import Rejection, RunResult, judge_records, with_defaults
from rota_replay.scenario.model import NodeJoins, NodeResizes
from rota_replay.simulator.machine import JudgedMachine, MachineObserver
from rota_services.providers.local import LocalProvider

LOOK_EVERY_US = SECOND // 2
RECOVERY_US = MINUTE
"""How long after the faults a request, a deadline, a standby or a worker's health may take."""
LONGEST_QUIET_US = 10 * MINUTE
"""How long anything else may stay wrong with no record. A pool may be paused for minutes."""
LONGEST_RUN_US = 30 * MINUTE
STANDBYS_STAY_US = 3 * SECOND


class FullRun(MachineObserver, Excuses):
    """One run. Afterwards, `history` has its log and `kernel.notes` what happened."""

    def __init__(
        self, plan: RunPlan, client_class: ClientClass, rule_files: Sequence[Path] = ()
    ) -> None:
        self.plan = plan = with_defaults(plan)
        self.kernel = kernel = Kernel(plan.seed)
        self.history = history = TrueLog(kernel)
        self._cluster = FullCluster(kernel, plan, self, history.written)
        self._users = Users(kernel, client_class, history)
        self._faults = FaultInjector(self._cluster, self._users, history)
        self._checker = Checker(load_rules(rule_files))
        self._rule_error: RuleError | None = None
        self._processes = ProcessJudge(self)
        self._submissions = SubmissionJudge(history.submissions)
        self._deadlines = DeadlineJudge(kernel, history)
        ends = [fault.at_us + fault.for_us for fault in plan.faults]
        self._calm_us = max([0, *ends, *(step.at_us or 0 for step in plan.steps)])
        self._fine_us: dict[str, int] = {}
        self._probed = False
        history.followers += [self._check, self._processes.follow, self._submissions.follow]
        history.followers.append(self._deadlines.follow)
        self._cluster.server.watch = history.judge_sent

    def run(self) -> RunResult:
        kernel, cluster = self.kernel, self._cluster
        self._schedule_plan()
        with cluster.system.installed({**cluster.stand_ins(), **self._faults.stand_ins()}):
            try:
                kernel.run()
            finally:
                LocalProvider._children.clear()  # they belonged to processes that have ended
            try:
                if not kernel.rejected:
                    self._judge_the_end()
            except Rejected as rejected:
                kernel.rejected = rejected
        if self._rule_error:
            raise self._rule_error
        head, rejection = self.history.head, None
        if failure := kernel.rejected:
            rejection = Rejection(failure.judge, failure.message, head.seq, kernel.now_us / SECOND)
        reached = reached_in(link.record for link in self.history.links) | self._faults.struck
        return RunResult(head.hash, head.seq, rejection, reached, [], [])

    def _schedule_plan(self) -> None:
        kernel, users = self.kernel, self._users
        kernel.note(
            "plan",
            repr({name: each for name, each in asdict(self.plan).items() if type(each) is int}),
        )
        kernel.after(0, self._cluster.start)
        for step in self.plan.steps:
            if isinstance(step.action, NodeJoins | NodeResizes):
                kernel.after(step.at_us or 0, self._cluster.change_node, step.action)
            elif isinstance(step.action, get_args(inputs.AnyRequest)):
                kernel.after(step.at_us or 0, users.request, step.action)
            else:
                raise NotImplementedError(f"a full run cannot play {step.action.type}")
        for fault in self.plan.faults:
            kernel.after(fault.at_us, self._inflict, fault)
        kernel.after(kernel.between(0, self._calm_us), users.look_around)
        if kernel.random() < 0.1:
            kernel.after(0, users.follow_log)
        kernel.after(self._calm_us + 1, self._look)

    def _inflict(self, fault: PlannedFault) -> None:
        self._deadlines.clocks_differ |= (fault.part, fault.kind) == ("scheduler", "clock")
        self._faults.inflict(fault)

    def launched(self, machine: JudgedMachine, order: Start) -> None:
        self._processes.launched(machine, order)

    def changed(self, machine: JudgedMachine, report: Report) -> None:
        self._deadlines.changed(report)
        self._processes.changed(machine, report)

    def powered_off(self, machine: JudgedMachine) -> None:
        self._processes.powered_off(machine)

    def _check(self, link: Link, finished: list[Job]) -> None:
        try:
            violations = self._checker.feed_all(link.record.entries())
        except RuleError as error:  # Raised from here, it would pass for a worker's own.
            self._rule_error = error
            raise Rejected("worker-raised", str(error)) from None
        for violation in violations:
            raise Rejected(violation.rule, f"seq {violation.seq}: {violation.message}")

    def may_be_silent(self, node: str) -> bool:
        hosts = (host for host, name in self._cluster.machines if name == node)
        return "nats storm" in self._faults.struck or not self._faults.troubled.isdisjoint(hosts)

    def _look(self) -> None:
        """Reject what has been wrong for too long, or end the run if nothing is wrong."""
        now_us = self.kernel.now_us
        prompt = dict(self._prompt_problems())
        for judge, message in prompt.items():
            if now_us - self._fine_us.setdefault(judge, now_us) > RECOVERY_US:
                raise Rejected(judge, message)
        self._fine_us = {judge: self._fine_us[judge] for judge in prompt}
        if not prompt and now_us > self._calm_us + STANDBYS_STAY_US:
            self._retire_standbys()
        if slow := next(self._slow_problems(), None):
            if now_us - max(self.history.last_us, self._calm_us) > LONGEST_QUIET_US:
                raise Rejected(*slow)
            if now_us > LONGEST_RUN_US:
                raise Rejected("never-rests", f"records are still being written, and {slow[1]}")
        elif not prompt and self._probed:
            self.kernel.stop()
        elif not prompt:
            self._probed = True
            self._users.submit(USERS[0], [QUICK_JOB])
            self._users.look_around()
        self.kernel.after(LOOK_EVERY_US, self._look)

    def _prompt_problems(self) -> Iterator[tuple[str, str]]:
        """Yield what must be put right within `RECOVERY_US`, with the judge of each."""
        history, users = self.history, self._users
        for request in users.unanswered.values():
            yield "request-unanswered", f"{request} is never answered"
        for jobs in users.awaited.values():
            if all(job in history.outcomes for job in jobs):
                yield "request-unanswered", f"a wait for {jobs[0]}, which has finished, goes on"
        if due := self._deadlines.overdue():
            yield "deadline-missed", f"{due} is due, and is never logged"
        for service in self._serving(self._cluster.schedulers):
            if history.files.get(service.host, 0) < len(history.links):
                yield "standby-behind", f"{service.host.name} never catches up with the log"
        for service in self._serving([*self._cluster.schedulers, *self._cluster.watchers]):
            if not (health := service.process.health()).well:
                yield "unhealthy", f"{health.worker} is still {health.status}: {health.problems}"

    def _slow_problems(self) -> Iterator[tuple[str, str]]:
        cluster, state = self._cluster, self.history.state
        machines: dict[str, Machine] = {
            name: machine
            for (_, name), machine in cluster.machines.items()
            if name in cluster.nodes or machine.standing != "down" or machine.busy
        }
        provided = [name for name in machines if name not in cluster.nodes]
        provided += [host.name for host in cluster.cloud.hosts.values()]
        yield from left_at_rest(state, machines, provided)
        for allocation in state.allocations.values():
            yield "stuck", f"{allocation.id} of {allocation.job} never ends"

    def _serving(self, services: list[Service]) -> list[Service]:
        return [each for each in services if not each.retired]

    def _retire_standbys(self) -> None:
        """Stop the standbys, which have caught up, since their polling is most of a run's cost."""
        for service in self._serving(self._cluster.schedulers):
            standing_by = service.process.monitor.status == "standby"
            if standing_by and service.host.name != self.history.leader:
                service.retired = True
                service.process.send_signal(signal.SIGTERM)

    def _judge_the_end(self) -> None:
        self._submissions.judge_at_rest()
        judge_records([link.record for link in self.history.links])
        (leader,) = (each for each in self.history.files if each.name == self.history.leader)
        with LogWriter(leader.folder / LOG_FILE) as log:
            if log.restore().snapshot != self.history.state.snapshot:
                message = "the state restored from the leader's file differs from the log's"
                raise Rejected("restores-differently", message)
