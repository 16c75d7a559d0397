"""Delivers messages, and loses, delays or repeats those that a fault hits.

With no fault, a message arrives once, at the instant at which it was sent. A fault that is armed
for a message takes precedence over a storm. A subclass may override `delays_us` for the remaining
messages.
"""

from collections.abc import Callable, Sequence
from random import Random

from rota_replay.scenario.model import Delay, Drop, Message, MessageFault, Repeat, Storm
from rota_replay.simulator.clock import Callback, Clock

AT_ONCE = (0,)
FATES = ("dropped", "delayed", "repeated")
"""What became of a message, by the number of its copies that arrive."""


class ActiveStorm:
    """Picks at random the messages that a storm hits.

    Each kind of traffic has its own random source, so that one kind cannot change what happens to
    another.
    """

    def __init__(self, storm: Storm, now_us: int) -> None:
        self.until_us = now_us + storm.for_us
        self._storm = storm
        self._random: dict[tuple[Message, str], Random] = {}

    def delays_us(self, message: Message, node: str) -> Sequence[int] | None:
        """Return one delay for each copy that arrives, or None if the message is not hit."""
        storm = self._storm
        if storm.node not in ("", node):
            return None
        random = self._random.get((message, node))
        if random is None:
            random = self._random[message, node] = Random(f"{storm.seed} {message} {node}")
        roll, late_us = random.random() * 100, int(random.random() * storm.by_us)
        if roll < storm.drop:
            return []
        if roll < storm.drop + storm.repeat:
            return [0, late_us]
        return [late_us] if roll < storm.drop + storm.repeat + storm.delay else None


class Network:
    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.silent: set[str] = set()
        """The nodes that are cut off."""
        self.on_trouble: Callable[[Message, str], None] = lambda message, node: None
        """Is called for each message that is lost, delayed or repeated."""
        self.faults_hit: set[str] = set()
        """The faults that have hit a message, such as `report dropped`."""
        self.down_until_us = 0
        self.troubled: set[str] = set()
        """The nodes whose own messages have gone wrong, while the bus was up."""
        self.troubled_until_us = 0
        self._armed: list[tuple[MessageFault, int]] = []
        self._storms: list[ActiveStorm] = []

    @property
    def down(self) -> bool:
        return self.clock.now_us < self.down_until_us

    def start_storm(self, storm: Storm) -> None:
        self._storms.append(ActiveStorm(storm, self.clock.now_us))

    def arm(self, fault: MessageFault) -> None:
        """Make the fault hit the next messages that it matches."""
        self._armed.append((fault, fault.times))

    def unused_faults(self) -> list[MessageFault]:
        """Return the armed faults that have not hit any message."""
        return [fault for fault, left in self._armed if left == fault.times]

    def clear_faults(self) -> None:
        self.silent.clear()
        self._armed.clear()
        self._storms.clear()
        self.down_until_us = 0

    def send(self, message: Message, node: str, arrive: Callback) -> None:
        """Call `arrive` for each copy of the message that gets through."""
        if node in self.silent and not message.startswith("pool-"):
            return
        delays_us: Sequence[int] | None = [] if self.down else None
        if delays_us is None and self._armed:
            delays_us = self._scripted_delays_us(message, node)
        if delays_us is None and self._storms:
            delays_us = self._storm_delays_us(message, node)
        if delays_us is None:
            delays_us = self.delays_us(message, node)
        if delays_us is not AT_ONCE:
            self._note_trouble(message, node, delays_us)
        for delay_us in delays_us:
            self.clock.after(delay_us, arrive)

    def delays_us(self, message: Message, node: str) -> Sequence[int]:
        """Return one delay for each copy that arrives, of a message that no fault has hit."""
        return AT_ONCE

    def _note_trouble(self, message: Message, node: str, delays_us: Sequence[int]) -> None:
        self.faults_hit.add(f"{message} {FATES[min(len(delays_us), 2)]}")
        over_us = self.clock.now_us + max(delays_us, default=0)
        self.troubled_until_us = max(self.troubled_until_us, over_us)
        if not self.down:
            self.troubled.add(node)
        self.on_trouble(message, node)

    def _storm_delays_us(self, message: Message, node: str) -> Sequence[int] | None:
        self._storms = [each for each in self._storms if self.clock.now_us < each.until_us]
        fates = (each.delays_us(message, node) for each in self._storms)
        return next((fate for fate in fates if fate is not None), None)

    def _scripted_delays_us(self, message: Message, node: str) -> Sequence[int] | None:
        for position, (fault, left) in enumerate(self._armed):
            if fault.message == message and fault.node in ("", node):
                self._armed[position : position + 1] = [(fault, left - 1)] if left > 1 else []
                match fault:
                    case Drop():
                        return []
                    case Delay():
                        return [fault.by_us]
                    case Repeat():
                        return [0, fault.by_us]
        return None
