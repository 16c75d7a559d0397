"""Judges each record, as it is committed, against the processes that really ran.

The scheduler may *give up* an allocation that it cannot hear of: that of a `replace` job on a
silent node, or that of any but a `stop` job on a node that is removed while silent or by force.
The same goes for a task that was sent ahead, which is judged as an allocation from then on.
Only then may a process run unknown to the log, or its job run again. A log that goes back gives up
whatever happened meanwhile, and must never take a forgotten process for one of its own.
"""

from dataclasses import dataclass

from rota_events import facts
from rota_events.inputs import RemoveNode, Report
from rota_events.log.chain import Link
from rota_events.log.record import Record
from rota_events.model.resources import Resources, add, describe, fits
from rota_events.protocol.messages import Start
from rota_events.state.entities import Job
from rota_replay.explore.judges.names import Rejected
from rota_replay.scenario import model
from rota_replay.simulator.machine import JudgedMachine, MachineObserver
from rota_replay.simulator.world import World

SILENCING = (
    model.NodeFallsSilent,
    model.NodeRestarts,
    model.NodeReboots,
    model.NodePauses,
    model.NodeDrifts,
    model.Reclaim,
    model.NodeIsCloned,
)


@dataclass(slots=True)
class LoggedAllocation:
    """An allocation as the log has it. `room` is the most capacity that its node has had since."""

    made: facts.AllocationMade
    room: Resources
    released: bool = False
    given_up: bool = False
    sent_ahead: bool = False


@dataclass(slots=True)
class SimulatedProcess:
    """An allocation as its machine has it. It is `erased` when the machine loses power."""

    machine: JudgedMachine
    order: Start
    report: Report
    erased: bool = False

    @property
    def running(self) -> bool:
        return self.report.started and self.report.end is None and not self.erased


class Excuses:
    """Says what a run's faults make allowable. By default, nothing is."""

    def may_be_silent(self, node: str) -> bool:
        return False

    def is_forgotten(self, order: Start) -> bool:
        """Return whether the order comes from records that a log which went back has lost."""
        return False

    def was_charged_at_copy(self, allocation: str) -> bool:
        """Return whether the allocation was live at the point to which the log went back."""
        return False


class ScenarioExcuses(Excuses):
    """The excuses in a plain simulation of a scenario."""

    def __init__(self, world: World, scenario: model.Scenario) -> None:
        self._world = world
        self._silenced = {each.node for each in scenario.actions() if isinstance(each, SILENCING)}
        self._log_goes_back = any(isinstance(e, model.LogGoesBack) for e in scenario.actions())

    def may_be_silent(self, node: str) -> bool:
        return self._log_goes_back or node in self._silenced | self._world.network.troubled

    def is_forgotten(self, order: Start) -> bool:
        return any(order is each for each in self._world.leader.forgotten_starts)

    def was_charged_at_copy(self, allocation: str) -> bool:
        return allocation in self._world.leader.charged_at_copy


class ProcessJudge(MachineObserver):
    """Watches both the simulated machines and the log, and raises Rejected where they disagree."""

    def __init__(self, excuses: Excuses) -> None:
        self._excuses = excuses
        self._logged: dict[str, LoggedAllocation] = {}
        self._processes: dict[str, SimulatedProcess] = {}
        self._running: dict[str, SimulatedProcess] = {}
        self._ran: set[str] = set()
        self._capacity: dict[str, Resources] = {}
        self._silent: set[str] = set()
        self._policy: dict[str, str] = {}
        self._finished: set[str] = set()
        self._resources: dict[str, Resources] = {}
        self._sent: dict[str, str] = {}
        """The allocation of each task that has been sent ahead, and is not yet allocated."""
        self._forgotten: set[tuple[JudgedMachine, str]] = set()

    def ordered(self, machine: JudgedMachine, order: Start) -> None:
        if self._excuses.is_forgotten(order):
            self._forgotten.add((machine, order.allocation))
        else:
            self._forgotten.discard((machine, order.allocation))

    def launched(self, machine: JudgedMachine, order: Start) -> None:
        if (machine, order.allocation) in self._forgotten:
            return
        report = Report(allocation=order.allocation, token=order.token)
        self._processes[order.allocation] = SimulatedProcess(machine, order, report)

    def changed(self, machine: JudgedMachine, report: Report) -> None:
        if (machine, report.allocation) in self._forgotten:
            return
        process = self._processes[report.allocation]
        begins = report.started and not process.report.started
        process.report = report
        if process.running:
            self._running[report.allocation] = process
        else:
            self._running.pop(report.allocation, None)
        if begins:
            self._judge_start(process)

    def exit_forgotten(self, allocation: str) -> None:
        if process := self._processes.get(allocation):
            process.erased = True

    def offered(self, node: str, capacity: Resources, least: Resources, most: Resources) -> None:
        if not (fits(least, capacity) and fits(capacity, most)):
            room = f"between {describe(least)} and {describe(most)}"
            raise Rejected("capacity-miscounted", f"{node} offers {describe(capacity)}, not {room}")

    def powered_off(self, machine: JudgedMachine) -> None:
        for allocation, process in self._processes.items():
            if process.machine is machine:
                process.erased = True
                self._running.pop(allocation, None)

    def follow(self, link: Link, finished: list[Job]) -> None:
        for fact in link.record.facts:
            match fact:
                case facts.AllocationFact():
                    self._follow_allocation(fact, link.record)
                case facts.NodeFact():
                    self._follow_node(fact)
                case facts.JobSubmitted(array=array) if array:
                    self._policy[fact.job] = self._policy[array]
                    self._resources[fact.job] = fact.resources
                case facts.JobSent():
                    self._follow_sent(fact)
                case facts.JobUnlocked() if fact.job in self._sent:
                    name = self._sent.pop(fact.job)
                    release = facts.AllocationReleased(allocation=name, reason=fact.reason)
                    self._judge_release(release, self._logged[name], link.record)
                case facts.Submitted(spec=spec) if spec:
                    self._policy[fact.job] = spec.when_disconnected
                case facts.JobFinished():
                    self._finished.add(fact.job)

    def _judge_start(self, process: SimulatedProcess) -> None:
        name, node = process.order.allocation, process.machine.join.node
        if name in self._ran and not self._excuses.was_charged_at_copy(name):
            raise Rejected("started-twice", f"{name} of {process.order.job} starts again on {node}")
        self._ran.add(name)
        logged = self._logged.get(name)
        if logged is None:
            raise Rejected(
                "answer-before-commit", f"{name} starts on {node}, and is not in the log"
            )
        if logged.released and not logged.given_up:
            job = logged.made.job
            since = f"{job} has finished" if job in self._finished else "its release"
            raise Rejected("ran-after-release", f"{name} starts on {node} after {since}")
        here = {
            **{key: each for key, each in self._running.items() if each.machine is process.machine},
            name: process,
        }
        used: Resources = {}
        for each in here.values():
            add(used, each.order.resources)
        if not fits({resource: used[resource] for resource in logged.made.resources}, logged.room):
            amounts = f"{describe(used)} of {describe(logged.room)}"
            raise Rejected("node-overfull", f"{', '.join(here)} use {amounts} on {node}")

    def _follow_node(self, fact: facts.NodeFact) -> None:
        match fact:
            case facts.NodeJoined() | facts.NodeResized():
                self._capacity[fact.node] = fact.capacity
                for logged in self._logged.values():
                    if logged.made.node == fact.node:
                        logged.room = _larger(logged.room, fact.capacity)
            case facts.NodeLost(reason="silent"):
                self._silent.add(fact.node)
                if not self._excuses.may_be_silent(fact.node):
                    raise Rejected("healthy-node-lost", f"{fact.node} never missed a heartbeat")
            case facts.NodeReturned() | facts.NodeRemoved():
                self._silent.discard(fact.node)

    def _follow_sent(self, fact: facts.JobSent) -> None:
        self._sent[fact.job] = name = fact.allocation
        made = facts.AllocationMade(
            allocation=name,
            job=fact.job,
            token=0,
            node=fact.node,
            resources=self._resources[fact.job],
        )
        self._logged[name] = LoggedAllocation(made, self._capacity[fact.node], sent_ahead=True)

    def _follow_allocation(self, fact: facts.AllocationFact, record: Record) -> None:
        name = fact.allocation
        match fact:
            case facts.AllocationMade() if fact.job in self._sent:
                del self._sent[fact.job]
                self._logged[name].sent_ahead = False
            case facts.AllocationMade():
                self._logged[name] = LoggedAllocation(fact, self._capacity[fact.node])
            case facts.AllocationStarted() if name not in self._ran:
                raise Rejected("false-report", f"{name} is logged as started, and never ran")
            case facts.AllocationReleased():
                self._judge_release(fact, self._logged[name], record)

    def _judge_release(
        self, fact: facts.AllocationReleased, logged: LoggedAllocation, record: Record
    ) -> None:
        node, policy = logged.made.node, self._policy[logged.made.job]
        out_of_touch = node in self._silent or any(
            isinstance(each, RemoveNode) and each.node == node and each.force
            for each in record.inputs
        )
        logged.released = True
        logged.given_up = out_of_touch and (
            policy != "stop" if fact.reason == "node-removed" else policy == "replace"
        )
        logged.given_up |= logged.sent_ahead and self._excuses.was_charged_at_copy(fact.allocation)
        process = self._processes.get(fact.allocation)
        end = process.report.end if process else None
        exit_code = end.exit_code if end and end.how == "exited" else None
        excused = out_of_touch or self._excuses.was_charged_at_copy(fact.allocation)
        what = f"{fact.allocation} of {logged.made.job} on {node} is released as {fact.reason}"
        if process and process.running and not logged.given_up:
            raise Rejected("released-while-running", f"{what}, and still runs ({policy})")
        if fact.reason == "exited":
            if exit_code is None or exit_code != fact.exit_code:
                raise Rejected("false-report", f"{what} with {fact.exit_code}; its end was {end}")
        elif process and exit_code is not None and not (process.erased or excused):
            raise Rejected("result-lost", f"{what}, though it exited with {exit_code}")


def _larger(one: Resources, other: Resources) -> Resources:
    return {name: max(one.get(name, 0), other.get(name, 0)) for name in one | other}
