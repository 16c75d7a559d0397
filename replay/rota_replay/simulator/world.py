"""A scheduler, a fleet and a scenario's script on one virtual clock.

An instant goes in rounds. In each, timers fire and messages arrive, then the steps that are due
are taken, and then the scheduler decides on all of it in one record. So an exit comes before a
submission of the same instant, and both before a deadline. Rounds go on until nothing stirs.

To add faults, pass a `Network` or a `Store` of your own, put tasks on the clock (`act` takes any
action at any time), and override `ask` to route requests another way.
"""

from collections.abc import Callable
from functools import partial
from itertools import count
from random import Random

from rota_events.entities import Job
from rota_events.inputs import AnyRequest, Configure, Progress, Request, Submit
from rota_events.log.chain import Link
from rota_events.messages import Reply
from rota_replay.scenario import model
from rota_replay.scenario.model import Scenario, Step
from rota_replay.scenario.script import Script
from rota_replay.simulator.clock import Clock
from rota_replay.simulator.leader import Leader, OnReply
from rota_replay.simulator.network import Network
from rota_replay.simulator.pulse import Conclusions, Heartbeats
from rota_replay.simulator.store import Store

MAX_FRUITLESS_RECORDS = 300


class World:
    """`refusals` are the steps that changed nothing, each with its place and the reason."""

    def __init__(
        self,
        scenario: Scenario,
        *,
        network: Network | None = None,
        store: Store | None = None,
        heartbeats: bool = False,
        seed: int | None = None,
    ) -> None:
        self.network = network or Network(Clock())
        self.clock = self.network.clock
        self.store = store or Store()
        self.leader = Leader(self.network, self.store, heartbeats)
        self.fleet = self.leader.fleet
        self.pulse = (Heartbeats if heartbeats else Conclusions)(self.leader, self.fleet)
        self.script = Script(scenario.steps)
        self.refusals: list[str] = []
        self._config = scenario.config
        self._random = None if seed is None else Random(seed)
        self._keys = count(1)
        self._unanswered: dict[int, tuple[AnyRequest, OnReply]] = {}
        self._watcher_back_us = 0
        self._progress = (0, 0)
        self._progress_record = 0
        self.store.followers.append(self._show_script)

    def run(self, until_us: int | None = None, done: Callable[[], bool] | None = None) -> None:
        """To the end, or to a time, or until `done`. With heartbeats there is no end."""
        if not self.store.head.number and not self.leader.up:
            self.leader.start()
            if self._config is not None:
                self.act(Step(action=Configure(config=self._config), place="config"))
        while True:
            self._play_instant()
            times = (self.clock.next_us(), self.script.next_us(), self.leader.next_us())
            next_us = min((each for each in times if each is not None), default=None)
            if next_us is None or (done or self._going_nowhere)():
                return
            if until_us is not None and next_us > until_us:
                self.clock.now_us = max(self.clock.now_us, until_us)
                return
            self.clock.now_us = max(self.clock.now_us, next_us)

    def act(self, step: Step) -> None:
        action = step.action
        if isinstance(action, Request):
            request = model.as_played(action, f"step-{next(self._keys)}")
            self.ask(request, partial(self._note_reply, step))
        elif isinstance(action, model.Crash):
            self.crash(action.worker, action.down_for_us)
        elif refusal := self.fleet.attempt(step):
            self.refusals.append(refusal)
        elif isinstance(action, model.NodeEvent):
            self.pulse.befell(action)

    def ask(self, request: AnyRequest, on_reply: OnReply) -> None:
        """As a patient client would: it asks again after a crash, until it has an answer."""
        if isinstance(request, Submit) and self.clock.now_us < self._watcher_back_us:
            self.clock.at(self._watcher_back_us, partial(self.ask, request, on_reply))
            return
        number = next(self._keys)

        def answered(reply: Reply) -> None:
            del self._unanswered[number]
            on_reply(reply)

        self._unanswered[number] = request, answered
        self.leader.receive(request, answered)

    def crash(self, worker: model.Worker, down_for_us: int) -> None:
        if worker == "queue-watcher":
            self._watcher_back_us = max(self._watcher_back_us, self.clock.now_us + down_for_us)
        elif self.leader.up:
            self.leader.stop()
            self.clock.after(down_for_us, self._restart_leader)

    def _restart_leader(self) -> None:
        self.leader.start()
        for request, answered in self._unanswered.values():
            self.leader.receive(request, answered)
        self.pulse.leader_restarted()

    def _play_instant(self) -> None:
        clock, script, now_us = self.clock, self.script, self.clock.now_us
        clock.run_due()
        if self._random:
            self._shuffle_reports(self._random)
        while True:
            for step in script.due(now_us):
                self.act(step)
                clock.run_due()
            if not self.leader.turn() and not script.settle(now_us):
                break
            clock.run_due()
        self.fleet.rest()

    def _shuffle_reports(self, random: Random) -> None:
        """Different nodes' news of one instant could arrive in any order."""
        inbox = self.leader.inbox
        nodes = [each.node for each, _ in inbox if isinstance(each, Progress)]
        if len(nodes) == len(inbox) > 1:
            ranks = {node: random.random() for node in nodes}
            order = sorted(range(len(inbox)), key=lambda position: ranks[nodes[position]])
            inbox[:] = [inbox[position] for position in order]

    def _going_nowhere(self) -> bool:
        """Whether only the scheduler stirs, in vain: say it asks a full provider for ever."""
        state, number = self.leader.state, self.store.head.number
        progress = (state.snapshot.allocations_numbered, len(state.jobs))
        if progress != self._progress or self.script.next_us() is not None:
            self._progress, self._progress_record = progress, number
        if number - self._progress_record < MAX_FRUITLESS_RECORDS or not state.jobs:
            return False
        self._progress_record = number
        return not (self.fleet.busy or state.endings or state.backoffs)

    def _show_script(self, link: Link, finished: list[Job]) -> None:
        self.script.see(link.record.entries(), self.clock.now_us)

    def _note_reply(self, step: Step, reply: Reply) -> None:
        if reply.error:
            self.refusals.append(model.refusal(step, reply.error))
