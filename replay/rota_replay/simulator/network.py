"""What happens to a message on its way. Left alone, it arrives once, at the instant it was sent.

A scenario's faults come first. Override `delays_us` to give the rest random fates.
"""

from collections.abc import Callable, Sequence

from rota_replay.scenario.model import Delay, Drop, Message, MessageFault, Repeat
from rota_replay.simulator.clock import Clock, Task

AT_ONCE = (0,)


class Network:
    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.silent: set[str] = set()
        """The nodes that are cut off."""
        self.on_trouble: Callable[[Message, str], None] = lambda message, node: None
        """Told of each message that does not simply arrive."""
        self._armed: list[tuple[MessageFault, int]] = []

    def arm(self, fault: MessageFault) -> None:
        self._armed.append((fault, fault.times))

    def mend(self) -> None:
        self.silent.clear()
        self._armed.clear()

    def send(self, message: Message, node: str, arrive: Task) -> None:
        if node in self.silent and not message.startswith("pool-"):
            return
        delays_us = self._scripted(message, node) if self._armed else None
        if delays_us is None:
            delays_us = self.delays_us(message, node)
        if delays_us is not AT_ONCE:
            self.on_trouble(message, node)
        for delay_us in delays_us:
            self.clock.after(delay_us, arrive)

    def delays_us(self, message: Message, node: str) -> Sequence[int]:
        """One delay for each copy that arrives."""
        return AT_ONCE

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
