"""Measurements as plain numbers. They become Prometheus's objects only when somebody asks."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from prometheus_client import Metric as Family

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Histogram:
    def __init__(self, bounds: Sequence[float]) -> None:
        self.bounds = bounds
        self.counts = [0] * (len(bounds) + 1)
        self.total = 0.0

    def observe(self, value: float) -> None:
        self.counts[bisect_left(self.bounds, value)] += 1
        self.total += value


class Metric(NamedTuple):
    """`values` are by tuples of the values of `labels`. The name gets the prefix `rota_`."""

    kind: Literal["counter", "gauge", "histogram"]
    name: str
    meaning: str
    labels: tuple[str, ...]
    values: Mapping[Any, float | Histogram]


def gauge(name: str, meaning: str, value: float) -> Metric:
    return Metric("gauge", name, meaning, (), {(): value})


def counter(name: str, meaning: str, value: float) -> Metric:
    return Metric("counter", name, meaning, (), {(): value})


def exposition(metrics: Iterable[Metric]) -> bytes:
    """With the process's own memory, CPU time and open files."""
    from prometheus_client import PROCESS_COLLECTOR, generate_latest  # slow to import

    class Everything:
        def collect(self) -> list["Family"]:
            return [*map(_family, metrics), *PROCESS_COLLECTOR.collect()]

    return generate_latest(Everything())


def _family(metric: Metric) -> "Family":
    from prometheus_client import Metric as Family

    name = f"rota_{metric.name}"
    family = Family(name, metric.meaning, metric.kind)
    for key, value in sorted(metric.values.items()):
        labels = dict(zip(metric.labels, key, strict=True))
        if not isinstance(value, Histogram):
            family.add_sample(f"{name}_total" if metric.kind == "counter" else name, labels, value)
            continue
        bounds = [*(str(float(bound)) for bound in value.bounds), "+Inf"]
        for bound, count in zip(bounds, accumulate(value.counts), strict=True):
            family.add_sample(f"{name}_bucket", labels | {"le": bound}, count)
        family.add_sample(f"{name}_count", labels, sum(value.counts))
        family.add_sample(f"{name}_sum", labels, value.total)
    return family
