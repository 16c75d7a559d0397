"""Lets the simulated scheduler learn that a node is silent, or out of step with the log."""

from functools import partial

from rota_events.inputs import LoseNode
from rota_replay.scenario import model
from rota_replay.simulator.fleet import Fleet
from rota_replay.simulator.leader import SimulatedLeader
from rota_services.node_manager.core import BEATS_PER_TIMEOUT, LONGEST_BEAT_US
from rota_services.scheduler.core import pool_orders
from rota_services.scheduler.loop import RESEND_POOL_ORDERS_US

BEATS_TO_RECOVER = 2


class FailureDetector:
    """Is the base of the two ways to do so."""

    def __init__(self, leader: SimulatedLeader, fleet: Fleet) -> None:
        self._leader = leader
        self._fleet = fleet
        self._clock = fleet.network.clock

    def on_node_event(self, event: model.NodeEvent) -> None:
        """Take note of a scenario's event, after it has happened to its node."""

    def leader_restarted(self) -> None:
        """Take note that a new scheduler process is up."""


class HeartbeatDetector(FailureDetector):
    """Wakes the scheduler regularly to check heartbeats and resend pool orders, as in a cluster."""

    def __init__(self, leader: SimulatedLeader, fleet: Fleet) -> None:
        super().__init__(leader, fleet)
        self._clock.after(0, self._listen)
        self._clock.after(0, self._remind_providers)

    def _listen(self) -> None:
        self._leader.check_nodes()
        self._clock.after(self._leader.loop.check_period_us, self._listen)

    def _remind_providers(self) -> None:
        self._leader.resend_pool_orders()
        self._clock.after(RESEND_POOL_ORDERS_US, self._remind_providers)


class ShortcutDetector(FailureDetector):
    """Skips the heartbeats of healthy nodes, so that a simulated year costs only its events.

    It declares a silent node lost after `node_timeout`. A node sends heartbeats only from a fault
    until it is back in step with the log.
    """

    def __init__(self, leader: SimulatedLeader, fleet: Fleet) -> None:
        super().__init__(leader, fleet)
        self._silences: dict[str, object] = {}
        self._beats_left: dict[str, int] = {}
        fleet.network.on_trouble = self._on_trouble

    def on_node_event(self, event: model.NodeEvent) -> None:
        down_for_us = getattr(event, "down_for_us", None)
        falls_silent = isinstance(event, model.NodeFallsSilent) or down_for_us
        if falls_silent and event.node not in self._silences:
            self._count_silence(event.node)
        incarnation = self._fleet.machines[event.node].join.incarnation
        joins_again = isinstance(event, model.NodeJoins) and incarnation > 1
        if down_for_us is not None:
            self._clock.after(down_for_us, partial(self._heard_again, event.node))
        elif isinstance(event, model.NodeReturns) or joins_again:
            self._heard_again(event.node)

    def leader_restarted(self) -> None:
        """Count each silence afresh, since a scheduler that was down has not been listening."""
        self._resend_pool_orders()
        for node in self._fleet.machines:
            if node in self._silences:
                self._count_silence(node)
            else:
                self._start_beating(node, 0)

    @property
    def _period_us(self) -> int:
        timeout_us = self._leader.state.config.node_timeout_us
        return max(min(LONGEST_BEAT_US, timeout_us // BEATS_PER_TIMEOUT), 1)

    def _on_trouble(self, message: model.Message, node: str) -> None:
        if message.startswith("pool-"):
            self._clock.after(RESEND_POOL_ORDERS_US, self._resend_pool_orders)
        elif node:
            self._start_beating(node, self._period_us)

    def _resend_pool_orders(self) -> None:
        """Repeat the pool orders once, in place of the loop's timer, which would never rest."""
        if self._leader.ready:
            self._leader.send_pool_orders(pool_orders(self._leader.state))

    def _count_silence(self, node: str) -> None:
        silence = self._silences[node] = object()
        timeout_us = self._leader.state.config.node_timeout_us
        self._clock.after(timeout_us, partial(self._declare_lost, node, silence))

    def _declare_lost(self, node: str, silence: object) -> None:
        if self._silences.get(node) is not silence:
            return
        if machine := self._fleet.machines.get(node):
            machine.expire_leases()
        known = self._leader.state.nodes.get(node)
        if known and known.joined and known.lost_us is None:
            self._leader.receive(LoseNode(node=node))

    def _heard_again(self, node: str) -> None:
        if node not in self._fleet.network.silent:
            self._silences.pop(node, None)
            self._start_beating(node, 0)

    def _start_beating(self, node: str, delay_us: int) -> None:
        if node not in self._beats_left:
            self._clock.after(delay_us, partial(self._beat, node))
        self._beats_left[node] = BEATS_TO_RECOVER

    def _beat(self, node: str) -> None:
        machine = self._fleet.machines.get(node)
        core = machine.core if machine and node not in self._silences else None
        if not machine or not core or core.standing in ("removed", "refused"):
            del self._beats_left[node]
            return
        known = self._leader.state.nodes.get(node)
        self._beats_left[node] -= 1
        if core.standing == "member":
            self._fleet.send(core.heartbeat(machine.now_us))
        lost = known is not None and known.lost_us is not None
        if self._beats_left[node] or lost or core.standing != "member":
            self._beats_left[node] = max(self._beats_left[node], 1)
            self._clock.after(self._period_us, partial(self._beat, node))
        else:
            del self._beats_left[node]
