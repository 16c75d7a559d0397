"""Holds what the nodes share whose work runs in another system, such as Slurm or Kubernetes."""

from random import Random
from typing import Any

from rota_replay.scenario.model import Falters
from rota_replay.simulator.machine import SimulatedMachine


class RemoteMachine(SimulatedMachine):
    """A node whose work outlasts its machine, and whose calls to that system may lag and fail."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._trouble = Falters(node=self.join.node, for_us=0)
        self._trouble_until_us = 0
        self._random = Random(0)

    def start_trouble(self, trouble: Falters) -> None:
        self._trouble, self._random = trouble, Random(trouble.seed)
        self._trouble_until_us = self._clock.now_us + trouble.for_us

    def clear_faults(self) -> None:
        self._trouble_until_us = 0
        super().clear_faults()

    def power_off(self) -> None:
        self.stop()

    def _delay_us(self) -> int:
        troubled = self._clock.now_us < self._trouble_until_us
        return int(self._random.random() * self._trouble.by_us) if troubled else 0

    def _fails(self) -> bool:
        troubled = self._clock.now_us < self._trouble_until_us
        return troubled and self._random.random() * 100 < self._trouble.failing
