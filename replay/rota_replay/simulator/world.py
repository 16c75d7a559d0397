"""Plays a scenario's script against a scheduler and a fleet, on one virtual clock.

An instant is played in rounds. In each, timers fire and messages arrive, then the steps that are
due are taken, and then the scheduler decides on all of it in one record. So an exit comes before a
submission of the same instant, and both come before a deadline. Rounds go on until nothing more
happens.

Every fault is a step, so a run is a function of its scenario alone. Heartbeats never stop, so a run
that has them ends once it is at rest.
"""

from collections.abc import Callable
from functools import partial
from itertools import count
from random import Random

from rota_events.errors import BadInput
from rota_events.inputs import AnyRequest, Configure, Progress, RemoveNode, Request, Submit
from rota_events.log.chain import Link
from rota_events.protocol.messages import Reply
from rota_events.state.entities import Job
from rota_events.times import SECOND, earliest
from rota_replay.scenario import model
from rota_replay.scenario.model import Scenario, Step
from rota_replay.scenario.script import Script
from rota_replay.simulator.clock import Clock
from rota_replay.simulator.failure_detector import HeartbeatDetector, ShortcutDetector
from rota_replay.simulator.intake import Intake, OnReply
from rota_replay.simulator.leader import SimulatedLeader
from rota_replay.simulator.network import Network
from rota_replay.simulator.store import Store
from rota_services.scheduler.loop import RESEND_POOL_ORDERS_US, InputBatch

MAX_FRUITLESS_RECORDS = 300
LONGEST_RETRY_US = 35 * SECOND
"""No worker that waits for an answer is quiet for longer."""
SPANS = ("for_us", "down_for_us", "takes_us", "by_us")


class World:
    """Holds the whole simulation.

    `refusals` describes each step that changed nothing, and says why.
    """

    def __init__(
        self,
        scenario: Scenario,
        *,
        network: Network | None = None,
        store: Store | None = None,
        seed: int | None = None,
    ) -> None:
        heartbeats = scenario.heartbeats
        self.network = network or Network(Clock())
        self.clock = self.network.clock
        self.store = store or Store()
        self.leader = SimulatedLeader(self.network, self.store, heartbeats)
        self.fleet = self.leader.fleet
        self.fleet.locates = any(map(_moves_a_folder, scenario.actions()))
        self.detector = (HeartbeatDetector if heartbeats else ShortcutDetector)(
            self.leader, self.fleet
        )
        self.intake = Intake(self.network, self.leader) if heartbeats else None
        self.script = Script(scenario.steps)
        self.refusals: list[str] = []
        self.applied_events: list[model.Event] = []
        self._config = scenario.config
        self._random = None if seed is None else Random(seed)
        self._keys = count(1)
        self._unanswered: dict[int, InputBatch] = {}
        self._watcher_back_us = 0
        self._active_until_us = 0
        self._progress = (0, 0)
        self._progress_record = 0
        self.store.followers.append(self._show_script)
        self.fleet.on_lifetime_end = self._remove_ended
        self.leader.on_start = self._leader_restarted

    def run(self, until_us: int | None = None, done: Callable[[], bool] | None = None) -> None:
        """Run to the end, or to the time `until_us`, or until `done` returns True."""
        if not self.store.head.number and not self.leader.up:
            self.leader.start(*self._opening())
        while True:
            self._play_instant()
            next_us = earliest(self.clock.next_us(), self.script.next_us())
            next_us = earliest(next_us, self.leader.next_us())
            if next_us is None or (done or self._makes_no_progress)() or self.at_rest():
                return
            if until_us is not None and next_us > until_us:
                self.clock.now_us = max(self.clock.now_us, until_us)
                return
            self.clock.now_us = max(self.clock.now_us, next_us)

    def at_rest(self) -> bool:
        """Return whether nothing is due, and nothing has happened for longer than any time-out."""
        if self.intake is None or self.script.next_us() is not None:
            return False
        quiet_us = self.clock.now_us - max(self._active_until_us, self.network.troubled_until_us)
        if quiet_us <= max(LONGEST_RETRY_US, self.leader.state.config.node_timeout_us * 5 // 4):
            return False
        due = (self.leader.next_us(), self.fleet.provider.next_boot_us())
        return self.leader.ready and due == (None, None) and not self.fleet.busy

    def act(self, step: Step) -> None:
        """Take one step of the scenario now."""
        action = step.action
        if self.intake:
            self._note_activity(max(getattr(action, span, 0) for span in SPANS))
        if isinstance(action, Request):
            request = model.as_played(action, f"step-{next(self._keys)}")
            self.ask(request, partial(self._note_reply, step))
        elif isinstance(action, model.Reclaim):
            self._reclaim(step, action)
        elif isinstance(action, model.NodeIsCloned | model.LogGoesBack):
            self._copy(step, action)
        elif isinstance(action, model.Simulated):
            self._inject_fault(action)
            self.applied_events.append(action)
        elif refusal := self.fleet.attempt(step):
            self.refusals.append(refusal)
        else:
            self.applied_events.append(action)
            if isinstance(action, model.NodeEvent):
                self.detector.on_node_event(action)

    def ask(self, request: AnyRequest, on_reply: OnReply) -> None:
        """Send a request, and again after each crash of the scheduler until it is answered."""
        if isinstance(request, Submit) and self.intake:
            self.intake.submit(request, on_reply)
        elif isinstance(request, Submit) and self.clock.now_us < self._watcher_back_us:
            self.clock.at(self._watcher_back_us, partial(self.ask, request, on_reply))
        else:
            self.leader.receive(self._until_answered(request, on_reply))

    def _opening(self) -> list[InputBatch]:
        if self._config is None:
            return []
        request = Configure(config=self._config)
        on_reply = partial(self._note_reply, Step(action=request, place="config"))
        return [self._until_answered(model.as_played(request, f"{next(self._keys)}"), on_reply)]

    def _until_answered(self, request: AnyRequest, on_reply: OnReply) -> InputBatch:
        number = next(self._keys)

        def answered(replies: list[Reply]) -> None:
            del self._unanswered[number]
            on_reply(replies[0])

        batch = self._unanswered[number] = InputBatch([request], answered)
        return batch

    def _inject_fault(self, event: model.Simulated) -> None:
        leader, now_us = self.leader, self.clock.now_us
        match event:
            case model.Crash(worker="scheduler"):
                leader.crash(event.down_for_us)
            case model.Pause(worker="scheduler"):
                leader.pause(event.for_us)
            case model.Crash() if self.intake:
                self.intake.crash(event.down_for_us)
            case model.Pause() if self.intake:
                self.intake.pause(event.for_us)
            case model.Crash(down_for_us=for_us) | model.Pause(for_us=for_us):
                self._watcher_back_us = max(self._watcher_back_us, now_us + for_us)
            case model.Outage():
                self.network.down_until_us = max(self.network.down_until_us, now_us + event.for_us)
                leader.loop.note_disconnection()
            case model.ClockJumps():
                leader.set_clock(-event.by_us if event.back else event.by_us)
            case model.AppendIsSlow() | model.AppendFails():
                leader.append_faults.append(event)
            case model.Reorder():
                leader.races.plan(event)
            case model.Calm():
                silent = sorted(self.network.silent & self.fleet.machines.keys())
                self.fleet.clear_faults()
                leader.append_faults.clear()
                for node in silent:
                    self.detector.on_node_event(model.NodeReturns(node=node))

    def _reclaim(self, step: Step, event: model.Reclaim) -> None:
        order = self.fleet.provider.machines.get(event.node)
        if order is None:
            self.refusals.append(model.refusal(step, f"the provider has no {event.node!r}"))
            return

        def tell() -> None:
            if not self.leader.ready or event.node in self.leader.state.nodes:
                self.fleet.reclaim(order)
                self.clock.after(RESEND_POOL_ORDERS_US, tell)

        self.applied_events.append(event)
        self.fleet.reclaim(order)
        self.clock.after(RESEND_POOL_ORDERS_US, tell)

    def _copy(self, step: Step, event: model.NodeIsCloned | model.LogGoesBack) -> None:
        """Begin to run a copy of a node or of the log, and plan the end of that."""
        leader, end = self.leader, self.leader.go_back
        try:
            if self.intake is None:
                raise BadInput("it needs `heartbeats`")
            if isinstance(event, model.NodeIsCloned):
                self.fleet.clone(event.node)
                end = partial(self._end_clone, event.node)
            elif self._leader_is_idle():
                leader.begin_forgetting()
            else:
                raise BadInput("the scheduler is down or busy, or its log is going back already")
        except BadInput as error:
            self.refusals.append(model.refusal(step, str(error)))
            return
        self.applied_events.append(event)
        self.clock.after(event.for_us, end)

    def _leader_is_idle(self) -> bool:
        leader = self.leader
        busy = leader.loop.has_backlog or any(each.on_replies for each in leader.loop.waiting)
        return leader.ready and not (busy or leader.forgetting)

    def _end_clone(self, name: str) -> None:
        self._note_activity(SECOND)
        if not self._leader_is_idle() or self.leader.loop.waiting:
            self.clock.after(SECOND // 3, partial(self._end_clone, name))
            return
        node = self.leader.state.nodes.get(name)
        self.fleet.end_clone(name, node.location if node else None)

    def _remove_ended(self, request: RemoveNode) -> None:
        self.network.troubled.add(request.node)
        self.detector.on_node_event(model.NodeFallsSilent(node=request.node))
        self.ask(model.as_played(request, ""), lambda reply: None)

    def _note_activity(self, for_us: int = 0) -> None:
        self._active_until_us = max(self._active_until_us, self.clock.now_us + for_us)

    def _leader_restarted(self) -> None:
        for batch in self._unanswered.values():
            self.leader.receive(batch)
        self.detector.leader_restarted()

    def _play_instant(self) -> None:
        clock, script, now_us = self.clock, self.script, self.clock.now_us
        clock.run_due()
        if self._random:
            self._shuffle_reports(self._random)
        while True:
            for step in script.due(now_us):
                self.act(step)
                clock.run_due()
            if not self.leader.decide() and not script.settle(now_us):
                break
            clock.run_due()
        self.fleet.set_timers()

    def _shuffle_reports(self, random: Random) -> None:
        """Shuffle the waiting reports by node, since they could have arrived in any order."""
        waiting = self.leader.loop.waiting if self.leader.up else []
        firsts = (batch.inputs[0] for batch in waiting)
        nodes = [each.node for each in firsts if isinstance(each, Progress)]
        if len(nodes) == len(waiting) > 1:
            ranks = {node: random.random() for node in nodes}
            order = sorted(range(len(waiting)), key=lambda position: ranks[nodes[position]])
            waiting[:] = [waiting[position] for position in order]

    def _makes_no_progress(self) -> bool:
        """Return whether the scheduler logs in vain, as when it keeps asking a full provider."""
        state, number = self.leader.state, self.store.head.number
        progress = (state.snapshot.allocations_numbered, len(state.jobs))
        if progress != self._progress or self.script.next_us() is not None:
            self._progress, self._progress_record = progress, number
        if number - self._progress_record < MAX_FRUITLESS_RECORDS or not state.jobs:
            return False
        self._progress_record = number
        return not (self.fleet.busy or state.time_limits or state.backoffs)

    def _show_script(self, link: Link, finished: list[Job]) -> None:
        if self.intake:
            self._note_activity()
        if self.script.watches:
            self.script.see(link.record.entries(), self.clock.now_us)

    def _note_reply(self, step: Step, reply: Reply) -> None:
        if reply.error:
            self.refusals.append(model.refusal(step, reply.error))


def _moves_a_folder(action: model.Action) -> bool:
    wiped = isinstance(action, model.NodeReboots) and action.wiped
    return wiped or isinstance(action, model.NodeIsCloned)
