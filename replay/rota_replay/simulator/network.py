"""What happens to a message on its way. Left alone, it arrives once, at the instant it was sent.

A fault that is armed for it comes first, and then a storm. Override `delays_us` for the rest.
"""

from collections.abc import Callable, Sequence
from random import Random

from rota_replay.scenario.model import Delay, Drop, Message, MessageFault, Repeat, Storm
from rota_replay.simulator.clock import Clock, Task

AT_ONCE = (0,)
FATES = ("dropped", "delayed", "repeated")
"""By how many copies arrive."""


class Weather:
    """A storm under way. Each kind of traffic has its own dice, so one cannot shift another's."""

    def __init__(self, storm: Storm, now_us: int) -> None:
        self.until_us = now_us + storm.for_us
        self._storm = storm
        self._dice: dict[tuple[Message, str], Random] = {}

    def delays_us(self, message: Message, node: str) -> Sequence[int] | None:
        storm = self._storm
        if storm.node not in ("", node):
            return None
        dice = self._dice.get((message, node))
        if dice is None:
            dice = self._dice[message, node] = Random(f"{storm.seed} {message} {node}")
        roll, late_us = dice.random() * 100, int(dice.random() * storm.by_us)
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
        """Told of each message that does not simply arrive."""
        self.struck: set[str] = set()
        """The faults that have met a message, such as `report dropped`."""
        self.down_until_us = 0
        self.troubled: set[str] = set()
        """The nodes whose own messages have gone wrong, while the bus was up."""
        self.troubled_until_us = 0
        self._armed: list[tuple[MessageFault, int]] = []
        self._storms: list[Weather] = []

    @property
    def down(self) -> bool:
        return self.clock.now_us < self.down_until_us

    def brew(self, storm: Storm) -> None:
        self._storms.append(Weather(storm, self.clock.now_us))

    def arm(self, fault: MessageFault) -> None:
        self._armed.append((fault, fault.times))

    def unspent(self) -> list[MessageFault]:
        return [fault for fault, left in self._armed if left == fault.times]

    def mend(self) -> None:
        self.silent.clear()
        self._armed.clear()
        self._storms.clear()
        self.down_until_us = 0

    def send(self, message: Message, node: str, arrive: Task) -> None:
        if node in self.silent and not message.startswith("pool-"):
            return
        delays_us: Sequence[int] | None = [] if self.down else None
        if delays_us is None and self._armed:
            delays_us = self._scripted(message, node)
        if delays_us is None and self._storms:
            delays_us = self._stormy(message, node)
        if delays_us is None:
            delays_us = self.delays_us(message, node)
        if delays_us is not AT_ONCE:
            self._note_trouble(message, node, delays_us)
        for delay_us in delays_us:
            self.clock.after(delay_us, arrive)

    def delays_us(self, message: Message, node: str) -> Sequence[int]:
        """One delay for each copy that arrives."""
        return AT_ONCE

    def _note_trouble(self, message: Message, node: str, delays_us: Sequence[int]) -> None:
        self.struck.add(f"{message} {FATES[min(len(delays_us), 2)]}")
        over_us = self.clock.now_us + max(delays_us, default=0)
        self.troubled_until_us = max(self.troubled_until_us, over_us)
        if not self.down:
            self.troubled.add(node)
        self.on_trouble(message, node)

    def _stormy(self, message: Message, node: str) -> Sequence[int] | None:
        self._storms = [each for each in self._storms if self.clock.now_us < each.until_us]
        fates = (each.delays_us(message, node) for each in self._storms)
        return next((fate for fate in fates if fate is not None), None)

    def _scripted(self, message: Message, node: str) -> Sequence[int] | None:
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
