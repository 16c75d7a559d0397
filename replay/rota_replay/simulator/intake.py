"""Carries submissions from a client, through the work queue and the queue-watcher's core.

The work queue keeps a submission until it is settled, and offers it again to a watcher that has let
it go. A client repeats a submission, under one key, until the work queue has it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import count

from rota_events.inputs import Submit
from rota_events.protocol import subjects
from rota_events.protocol.messages import Reply
from rota_events.protocol.wire import encode
from rota_events.times import SECOND
from rota_replay.simulator.clock import Callback, Timer
from rota_replay.simulator.leader import SimulatedLeader
from rota_replay.simulator.network import Network
from rota_services.queue_watcher.core import QueueWatcher, SubmissionBatch, read_submission
from rota_services.scheduler.loop import InputBatch, OnReplies

SUBMIT_AGAIN_US = SECOND
OFFER_AGAIN_US = 3 * SECOND
NO_USER = "anonymous"

OnReply = Callable[[Reply], None]


@dataclass
class TrackedSubmission:
    """Records what became of one submission.

    `position` is its first place in the work queue. Once it has one, its client relies on it.
    """

    request: Submit
    on_reply: OnReply
    position: int | None = None
    replies: list[Reply] = field(default_factory=list)


class Intake:
    """Plays the clients, the work queue and the queue-watcher's process."""

    def __init__(self, network: Network, leader: SimulatedLeader) -> None:
        self.submissions: dict[str, TrackedSubmission] = {}
        self.core: QueueWatcher | None = QueueWatcher()
        self._network = network
        self._clock = network.clock
        self._leader = leader
        self._queue: dict[int, TrackedSubmission] = {}
        self._held: dict[int, TrackedSubmission] = {}
        self._positions = count(1)
        self._paused_until_us = 0
        self._timer = Timer(self._clock, self._as_watcher(self._send_batch))

    def submit(self, request: Submit, on_reply: OnReply) -> None:
        submission = self.submissions[request.key] = TrackedSubmission(request, on_reply)
        self._enqueue(submission)

    def crash(self, down_for_us: int) -> None:
        if self.core:
            self.core, self._held, self._paused_until_us = None, {}, 0
            self._clock.after(down_for_us, self._start)

    def pause(self, for_us: int) -> None:
        self._paused_until_us = max(self._paused_until_us, self._clock.now_us + for_us)

    def _start(self) -> None:
        self.core = QueueWatcher()
        self._take_all()

    def _enqueue(self, submission: TrackedSubmission) -> None:
        if submission.position is None:
            self._network.send("submission", "", partial(self._store, submission))
            self._clock.after(SUBMIT_AGAIN_US, partial(self._enqueue, submission))

    def _store(self, submission: TrackedSubmission) -> None:
        position = next(self._positions)
        submission.position = submission.position or position
        self._queue[position] = submission
        self._as_watcher(self._take_all)()

    def _as_watcher(self, callback: Callback) -> Callback:
        """Wrap a callback so that it is put off for as long as the watcher is paused."""

        def run() -> None:
            if self._clock.now_us < self._paused_until_us:
                self._clock.at(self._paused_until_us, run)
            else:
                callback()

        return run

    def _take_all(self) -> None:
        if self.core is None:
            return
        for position, submission in self._queue.items():
            if position not in self._held:
                self._held[position] = submission
                subject = subjects.submit(submission.request.user or NO_USER)
                self.core.take(position, read_submission(subject, encode(submission.request)))
        self._timer.set(self._clock.now_us)

    def _send_batch(self) -> None:
        if self.core is None:
            return
        if batch := self.core.due(self._clock.now_us):
            answer = partial(self._answered, self.core, batch.number)
            self._network.send("batch", "", partial(self._reach_leader, batch, answer))
        deadline_us = self.core.next_deadline_us()
        self._timer.set(None if deadline_us is None else max(deadline_us, self._clock.now_us))

    def _reach_leader(self, batch: SubmissionBatch, answer: OnReplies) -> None:
        def send_back(replies: list[Reply]) -> None:
            self._network.send("answer", "", self._as_watcher(partial(answer, replies)))

        self._leader.receive(InputBatch([*batch.inputs], send_back))

    def _answered(self, asker: QueueWatcher, number: int, replies: list[Reply]) -> None:
        if asker is not self.core:
            return
        for position, reply in asker.answered(number, replies):
            submission = self._held.pop(position)
            submission.replies.append(reply)
            if len(submission.replies) == 1:
                submission.on_reply(reply)
            self._network.send("settlement", "", partial(self._settle, position))
            self._clock.after(OFFER_AGAIN_US, self._as_watcher(self._take_all))
        self._send_batch()

    def _settle(self, position: int) -> None:
        self._queue.pop(position, None)
