"""How this process is doing. Like its logger, there is one, and any shell may write to it.

Shells mostly leave functions here that are called when somebody asks, so that keeping watch costs
a job nothing, and an answer is never stale.
"""

from collections.abc import Callable, Iterable, Iterator

from rota_services.monitoring.health import Health, Status
from rota_services.monitoring.metrics import Metric, gauge


class Vitals:
    """`status` holds while nothing is wrong. Each dictionary is by the part that writes to it.

    A problem, stated or found by a probe, is a sentence; an empty one means that all is well.
    """

    def __init__(self) -> None:
        self.status: Status = "starting"
        self.problems: dict[str, str] = {}
        self.probes: dict[str, Callable[[], str]] = {}
        self.meters: dict[str, Callable[[], Iterable[Metric]]] = {}

    def health(self, worker: str) -> Health:
        found = self.problems | {part: probe() for part, probe in self.probes.items()}
        problems = {part: problem for part, problem in found.items() if problem}
        status = "failing" if problems else self.status
        return Health(worker=worker, status=status, problems=problems)

    def metrics(self, worker: str) -> Iterator[Metric]:
        health = self.health(worker)
        yield gauge("healthy", "1 when /healthz answers 200.", health.well)
        yield gauge("standby", "1 for a scheduler that waits to lead.", self.status == "standby")
        for meter in self.meters.values():
            yield from meter()


VITALS = Vitals()
