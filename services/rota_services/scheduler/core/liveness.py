"""Turns heartbeats, and their absence, into inputs. Heartbeats themselves are not logged.

A node is lost only after this scheduler has itself been listening for a whole `node_timeout`. A
pause, a restart or a lost connection starts that count again.
"""

from rota_events.inputs import AnyInput, LoseNode, Observe, ReturnNode
from rota_events.protocol.messages import AnyOrder, Discard, Heartbeat, Orders, Recall, Renice, Stop
from rota_events.state import State
from rota_events.times import SECOND
from rota_services.scheduler.core.handlers.membership import notice_for
from rota_services.scheduler.core.handlers.reports import began_after
from rota_services.scheduler.core.orders import ahead_order, envelope, start_order

TICKS_IN_A_TIMEOUT = 10
TICKS_THAT_MAKE_A_GAP = 3
LEAP_US = SECOND


class Liveness:
    """Keeps the time by which each node must next be heard from."""

    def __init__(self) -> None:
        self._due_us: dict[str, tuple[int, int]] = {}
        """For each node, its incarnation and when it will have been silent for too long."""
        self._ticked_us: int | None = None
        self._wall_ahead_us: int | None = None

    def period_us(self, state: State) -> int:
        """Return how often `tick` should be called."""
        return max(state.config.node_timeout_us // TICKS_IN_A_TIMEOUT, SECOND // 100)

    def deaf(self) -> None:
        """Note that heartbeats may have been missed, so that every silence is counted afresh."""
        self._ticked_us = None

    def read_clocks(self, state: State, wall_us: int, now_us: int) -> list[AnyInput]:
        """Return inputs that restart the silences of lost nodes, if the machine has slept.

        Call it before each decision. `wall_us` is by a clock that runs on during sleep, and
        `now_us` by one that does not. A node that slept too has only just begun to stop its jobs.
        """
        ahead_us, earlier_us = wall_us - now_us, self._wall_ahead_us
        if earlier_us is not None and ahead_us - earlier_us <= LEAP_US:
            self._wall_ahead_us = min(ahead_us, earlier_us)
            return []
        self._wall_ahead_us = ahead_us
        silent = (name for name, node in state.nodes.items() if node.silent_us is not None)
        return [] if earlier_us is None else [LoseNode(node=name, again=True) for name in silent]

    def tick(self, state: State, now_us: int) -> list[AnyInput]:
        """Return a `LoseNode` for each node that has been silent for too long."""
        gap_us = TICKS_THAT_MAKE_A_GAP * self.period_us(state)
        listened = self._ticked_us is not None and 0 <= now_us - self._ticked_us <= gap_us
        self._ticked_us = now_us
        afresh_us = now_us + state.config.node_timeout_us
        earlier, self._due_us = self._due_us, {}
        lost: list[AnyInput] = []
        for name, node in state.nodes.items():
            if not node.joined or node.silent_us is not None:
                continue
            incarnation, due_us = earlier.get(name, (None, afresh_us))
            if not listened or incarnation != node.incarnation:
                due_us = max(due_us, afresh_us)
            self._due_us[name] = (node.incarnation, due_us)
            if due_us <= now_us:
                lost.append(LoseNode(node=name))
        return lost

    def heard(self, state: State, beat: Heartbeat, now_us: int) -> tuple[Orders, list[AnyInput]]:
        """Return the answer to a heartbeat, and the inputs that follow from it.

        The answer repeats whatever orders the node turns out to lack.
        """
        notice = notice_for(state, beat)
        if notice.standing != "member":
            return envelope(state, notice, [], [], beat.beat), []
        node = state.nodes[beat.node]
        self._due_us[node.name] = (node.incarnation, now_us + state.config.node_timeout_us)

        expected = state.expected_on(node.name)
        running, stopping, ended = set(beat.running), set(beat.stopping), set(beat.ended)
        strays = [each for each in beat.running if each not in expected]
        orders: list[AnyOrder] = [Discard(allocation=each) for each in strays]
        absent = []
        for allocation in state.allocations_on(node.name):
            if allocation.id in ended:
                continue
            if allocation.id not in running and allocation.seen_seq is not None:
                if began_after(beat.as_of, allocation):
                    absent.append(allocation.id)
            elif allocation.stopping:
                if allocation.id not in stopping:
                    orders.append(Stop(allocation=allocation.id, token=allocation.token))
            elif allocation.id not in running and node.silent_us is None:
                orders.append(start_order(state, allocation))
            elif allocation.dispatched and allocation.started_us is None:
                priority = state.jobs[allocation.job].priority
                if beat.priorities.get(allocation.id) != priority:
                    orders.append(Renice(allocation=allocation.id, priority=priority))
        for task, sent in state.sent_to(node.name):
            if sent.allocation in ended:
                continue
            if sent.recalled:
                orders.append(Recall(allocation=sent.allocation, token=task.token))
            elif sent.allocation not in running:
                orders.append(ahead_order(state, task, sent.allocation))

        conclusions: list[AnyInput] = []
        if absent:
            conclusions.append(Observe(node=node.name, ok=True, as_of=beat.as_of, absent=absent))
        if node.lost_us is not None and not strays and beat.as_of >= node.lost_seq:
            conclusions.append(ReturnNode(node=node.name))
        # An answer renews leases, and a silent node's are already being waited out.
        answered = beat.beat if node.silent_us is None else None
        return envelope(state, notice, orders, [], answered), conclusions
