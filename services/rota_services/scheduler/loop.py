"""Runs the scheduler's loop, with no I/O and no clock, for the live shell and the simulator alike.

A driver passes in what arrives and what time it is, and repeats these steps:

1. `add`, `hear` and `check_nodes` collect inputs, from messages, heartbeats and silences.
2. `decide` gives the waiting inputs to the core, and returns the record to commit. A driver
   that decides in a thread calls its two halves, `plan` and `decide_on`.
3. The driver commits the record. Until then the state is ahead of the log, so the driver may call
   nothing but `add`. Whatever arrives meanwhile shares the next decision.
4. `committed` returns the orders and replies that may be sent.
5. `pool_orders_due` returns the orders to repeat, and `until_wake_us` how long to sleep.

If deciding raises, the driver rebuilds the state from the log and passes it to `recover`. The loop
then decides on the same inputs one at a time, and logs a `Reject` in place of each that fails
again, so that one bad input does not stop the others. If it was a user's policy that failed, no
input is to blame, and the same ones are decided on again with a `DropPolicy`.

Records and deadlines are in wall time (`wall_us`). Heartbeats and the loop's own timers follow a
clock that is never set (`steady_us`). Before each decision the loop compares the two, and if the
wall clock has been set, the decision opens with a `StepClock`, which moves the deadlines.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import replace

from rota_events.inputs import AnyInput, DropPolicy, Lead, Reject, StepClock, Tick
from rota_events.log.chain import Head, Link, seal
from rota_events.log.record import decode_record
from rota_events.policies import PolicyError
from rota_events.protocol.messages import Heartbeat, Orders, PoolOrder, Reply
from rota_events.state import State
from rota_events.state.finished import History
from rota_events.times import SECOND
from rota_services.scheduler.core import Decision, Liveness, Scheduler, attach_past, pool_orders

RESEND_POOL_ORDERS_US = 2 * SECOND
RETRY_TICK_US = SECOND
"""How long to leave a deadline alone after deciding on it has failed."""
SMALLEST_STEP_US = SECOND
"""Smaller steps of the clock are left until they add up to more than this."""

OnReplies = Callable[[list[Reply]], None]


class InputBatch(Struct, frozen=True):
    """Holds the inputs of one message, and what to do with their replies after the commit."""

    inputs: list[AnyInput]
    on_replies: OnReplies | None = None


Regroup = Callable[[list[InputBatch], bool], list[list[InputBatch]] | None]
"""Is given batches that wait together, and whether the last is the `Tick` of a due deadline.

It returns the batches of each decision to make, or None to leave that to the loop.
"""

_TICK = InputBatch([Tick()])


class Plan(Struct, frozen=True):
    """Holds the inputs and the time of the next decision, and whether a deadline is `due`."""

    inputs: list[AnyInput]
    wall_us: int
    steady_us: int
    due: bool


class Uncommitted(Struct, frozen=True):
    """Holds a decision that waits for its commit. `link` is None if there is no fact to log."""

    inputs: list[AnyInput]
    decision: Decision
    link: Link | None


class Outgoing(Struct, frozen=True):
    """Holds what a committed decision sends: orders by node, orders for providers, and replies."""

    orders: dict[str, Orders]
    pool_orders: list[PoolOrder]
    replies: list[tuple[OnReplies, list[Reply]]]


class Undecidable(Exception):
    """Deciding raised the exception that is this one's cause, and may have damaged the state."""


@dataclass
class _Suspect:
    """Tracks a batch of a failed decision, while its inputs are decided on one at a time.

    `reject` takes the place of the next input, once that has failed by itself too.
    """

    batch: InputBatch
    replies: list[Reply] = field(default_factory=list)
    reject: Reject | None = None

    @property
    def next_input(self) -> AnyInput:
        return self.reject or self.batch.inputs[len(self.replies)]


class SchedulerLoop:
    """Holds all that a leader knows beyond its log. Its first input must be a `Lead`.

    `history` is the log's index of finished jobs. With `read_back`, each record is decoded again
    before it is offered for the commit, since one that cannot be read would keep the log from ever
    opening. `regroup` lets a simulation try other orders of arrival. `boot` identifies the
    machine's boot.
    """

    def __init__(
        self,
        state: State,
        history: History,
        *,
        read_back: bool = True,
        regroup: Regroup | None = None,
        boot: str = "",
    ) -> None:
        self.waiting: list[InputBatch] = []
        """The batches that no decision has been planned for, in order of arrival."""
        self.state = state
        self._core = Scheduler(state)
        self._liveness = Liveness()
        self._history = history
        self._read_back = read_back
        self._regroup = regroup
        self._boot = boot
        self._first: list[InputBatch] = []
        self._planned: deque[list[InputBatch]] = deque()
        self._suspects: deque[_Suspect] = deque()
        self._deciding: list[InputBatch] | _Suspect = []
        self._stepped = False
        """Whether the decision opens with a `StepClock` that no batch has."""
        self._deadline_us: int | None = None
        self._deadline_passed_over = False
        self._retry_tick_at_us: int | None = None
        self._check_nodes_at_us = 0
        self._resend_at_us = 0

    @property
    def has_backlog(self) -> bool:
        """Whether earlier inputs will fill the next decision, so that new ones would only wait."""
        return bool(self._suspects or self._planned)

    @property
    def check_period_us(self) -> int:
        """How often `check_nodes` has work to do."""
        return self._liveness.period_us(self.state)

    def add(self, batch: InputBatch, *, first: bool = False) -> None:
        """Queue a batch. With `first`, it opens the next decision, whatever else is waiting."""
        (self._first if first else self.waiting).append(batch)

    def add_suspect(self, batch: InputBatch) -> None:
        """Queue a batch whose inputs must each have a decision to themselves."""
        self._suspects.append(_Suspect(batch))

    def hear(self, beat: Heartbeat, steady_us: int, *, conclude: bool = True) -> Orders:
        """Return the answer to a heartbeat, and queue the inputs that follow from it.

        Pass `conclude=False` if no decision can be made soon. The inputs would be stale by then,
        and a later heartbeat gives them again.
        """
        orders, conclusions = self._liveness.heard(self.state, beat, steady_us)
        if conclusions and conclude:
            self._add_conclusions(conclusions)
        return orders

    def check_nodes(self, steady_us: int, *, connected: bool, conclude: bool = True) -> None:
        """Queue a `LoseNode` for each node that has been silent for too long, if a check is due."""
        next_check_us = steady_us + self.check_period_us
        self._check_nodes_at_us = min(self._check_nodes_at_us, next_check_us)
        if not connected:
            self.note_disconnection()
        if steady_us >= self._check_nodes_at_us:
            self._check_nodes_at_us = next_check_us
            lost = self._liveness.tick(self.state, steady_us) if connected else []
            if conclude:
                self._add_conclusions(lost)

    def note_disconnection(self) -> None:
        """Count every node's silence afresh, since heartbeats may have been missed."""
        self._liveness.deaf()

    def decide(
        self, head: Head, wall_us: int, steady_us: int, slept_us: int = 0
    ) -> Uncommitted | None:
        """Make the next decision for a log that ends at `head`, or return None if none is needed.

        Raises Undecidable, after which the driver must call `recover`.
        """
        plan = self.plan(wall_us, steady_us, slept_us)
        return None if plan is None else self.decide_on(plan, head)

    def plan(self, wall_us: int, steady_us: int, slept_us: int = 0) -> Plan | None:
        """Take the inputs of the next decision, or return None if none is needed.

        `slept_us` is the time since boot that `steady_us` has missed, because the machine slept.
        """
        if silences := self._liveness.read_clocks(self.state, steady_us + slept_us, steady_us):
            self._first.append(InputBatch(silences))
        booted_us = wall_us - steady_us - slept_us
        step_us = self._clock_step_us(wall_us, booted_us)
        due = self._is_deadline_due(wall_us - step_us, steady_us)
        if self._suspects and not self._first:
            self._deciding = self._suspects[0]
            inputs: list[AnyInput] = [self._deciding.next_input]
        elif due or self.waiting or self._first or self._planned:
            self._deciding = self._take_batches(due)
            inputs = [each for batch in self._deciding for each in batch.inputs]
        elif step_us and steady_us >= (self._retry_tick_at_us or 0):
            self._deciding, inputs = [], []
        else:
            return None
        self._stepped = bool(step_us)
        if step_us:
            inputs.insert(0, StepClock(by_us=step_us))
        for position, each in enumerate(inputs):
            if type(each) is Lead:
                inputs[position] = replace(each, boot=self._boot, booted_us=booted_us)
        return Plan(inputs, wall_us, steady_us, due)

    def decide_on(self, plan: Plan, head: Head) -> Uncommitted:
        """Make the decision that was planned last. Raises Undecidable."""
        try:
            uncommitted = self._run_core(plan.inputs, head, plan.wall_us)
        except PolicyError as error:
            self._retry_without_policy(error)
            raise Undecidable(str(error)) from error
        except Exception as error:
            reason = repr(error)[:500]
            self._note_failure(reason, plan.steady_us)
            raise Undecidable(reason) from error
        self._deadline_passed_over = plan.due and self._is_deadline_due(
            plan.wall_us, plan.steady_us
        )
        return uncommitted

    def recover(self, state: State) -> None:
        """Go on from a state that was rebuilt from the log."""
        self.state, self._core = state, Scheduler(state)
        self._deadline_us = self._core.next_deadline_us()

    def committed(self, uncommitted: Uncommitted) -> Outgoing:
        """Return what to send, now that the last decision is in the log."""
        decision, deciding = uncommitted.decision, self._deciding
        answered: list[tuple[OnReplies, list[Reply]]] = []
        first = int(self._stepped)
        if isinstance(deciding, _Suspect):
            deciding.replies += self._replies(uncommitted, first, 1)
            deciding.reject = None
            if len(deciding.replies) == len(deciding.batch.inputs):
                batch = self._suspects.popleft().batch
                answered += [(batch.on_replies, deciding.replies)] if batch.on_replies else []
        else:
            for batch in deciding:
                if batch.on_replies:
                    replies = self._replies(uncommitted, first, len(batch.inputs))
                    answered.append((batch.on_replies, replies))
                first += len(batch.inputs)
        return Outgoing(decision.orders, decision.pool_orders, answered)

    def pool_orders_due(self, steady_us: int) -> list[PoolOrder]:
        """Return the orders that providers have yet to carry out, if it is time to repeat them."""
        if steady_us < self._resend_at_us:
            return []
        self._resend_at_us = steady_us + RESEND_POOL_ORDERS_US
        return pool_orders(self.state)

    def until_deadline_us(self, wall_us: int, steady_us: int) -> int | None:
        """Return how long it is until a deadline needs a decision, or None if there is none."""
        if self._deadline_us is None:
            return None
        if self._retry_tick_at_us is None:
            return self._deadline_us - wall_us
        return max(self._deadline_us - wall_us, self._retry_tick_at_us - steady_us)

    def until_wake_us(self, wall_us: int, steady_us: int) -> int:
        """Return how long the driver may sleep if nothing arrives. It is negative if it is late."""
        if self.waiting or self._first or self.has_backlog:
            return 0
        timers_us = min(self._check_nodes_at_us, self._resend_at_us) - steady_us
        deadline_us = self.until_deadline_us(wall_us, steady_us)
        return timers_us if deadline_us is None else min(timers_us, deadline_us)

    def _clock_step_us(self, wall_us: int, booted_us: int) -> int:
        """Return how far the wall clock has been set since the log last took note of it.

        Setting it changes when the machine seems to have booted. After a reboot, or on another
        machine, all that is known is that no less than no time has passed.
        """
        snapshot = self.state.snapshot
        if snapshot.boot == self._boot:
            step_us = booted_us - snapshot.booted_us
        else:
            step_us = min(wall_us - snapshot.at_us, 0)
        return step_us if snapshot.epoch and abs(step_us) > SMALLEST_STEP_US else 0

    def _add_conclusions(self, conclusions: list[AnyInput]) -> None:
        if not self._suspects:  # they would be stale by the time that those are done
            self.waiting += (InputBatch([each]) for each in conclusions)

    def _is_deadline_due(self, wall_us: int, steady_us: int) -> bool:
        left_us = self.until_deadline_us(wall_us, steady_us)
        return left_us is not None and left_us <= 0

    def _take_batches(self, due: bool) -> list[InputBatch]:
        batches, self._first = self._first, []
        if self._suspects:
            return batches
        if not self._planned:
            self._planned += self._group(due)
        return batches + self._planned.popleft()

    def _group(self, due: bool) -> list[list[InputBatch]]:
        """Return the waiting batches by decision, with a `Tick` if a due deadline needs one.

        Most inputs make the core place jobs, which meets the deadline with no `Tick`. Some, such as
        a refused request, do not. So a deadline is passed over for one decision, and no longer.
        """
        waiting, self.waiting = self.waiting, []
        with_tick = [*waiting, _TICK] if due else waiting
        if self._regroup and len(with_tick) > 1 and (groups := self._regroup(with_tick, due)):
            return groups
        return [waiting if waiting and not self._deadline_passed_over else with_tick]

    def _run_core(self, inputs: list[AnyInput], head: Head, wall_us: int) -> Uncommitted:
        core, link = self._core, None
        inputs = [attach_past(core.state, each, self._history) for each in inputs]
        decision = core.decide(inputs, wall_us)
        self._deadline_us = core.next_deadline_us()
        if decision.facts:
            link = seal(core.record(inputs, decision, head))
            if self._read_back:
                link = link._replace(record=decode_record(link.stored))
        return Uncommitted(inputs, decision, link)

    def _retry_without_policy(self, error: PolicyError) -> None:
        drop = InputBatch([DropPolicy(policy=error.policy, detail=error.problem)])
        # It comes last, since a `Lead` among the others would bring the policy back.
        again = [] if isinstance(self._deciding, _Suspect) else self._deciding
        self._first = [*again, drop, *self._first]

    def _note_failure(self, reason: str, steady_us: int) -> None:
        """Plan the next try: each input of the decision by itself, and then a `Reject` for it."""
        suspect = self._deciding
        if not isinstance(suspect, _Suspect):
            self._suspects.extendleft(map(_Suspect, reversed(suspect)))
        elif suspect.batch is _TICK:
            # No message is to blame, so the fault is in what was logged before. A cancel or a new
            # configuration may yet end it.
            self._suspects.popleft()
            self._retry_tick_at_us = steady_us + RETRY_TICK_US
        elif suspect.reject:
            # Even the `Reject` fails. The batch gets no answer, so nothing is acknowledged.
            self._suspects.popleft()
        else:
            failed = suspect.next_input
            suspect.reject = Reject(
                input=failed.type,
                reason=f"the scheduler failed on this input, and set it aside: {reason}",
                user=getattr(failed, "user", ""),
                key=getattr(failed, "key", ""),
            )

    def _replies(self, uncommitted: Uncommitted, first: int, count: int) -> list[Reply]:
        replies = []
        for position in range(first, first + count):
            each, reply = uncommitted.inputs[position], uncommitted.decision.replies[position]
            if isinstance(each, Reject):
                reply = Reply(seq=self.state.seq, error=each.reason)
            replies.append(reply or Reply(seq=self.state.seq))
        return replies
