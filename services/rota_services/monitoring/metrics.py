"""Builds prometheus-client's metrics, with the prefix `rota_`, and renders them for a scrape.

The library is imported only when a metric is first built, so `rota run` never loads it.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from prometheus_client import Histogram, Metric

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Values = float | Mapping[Any, float]
"""One value, or one for each tuple of the labels' values."""


def gauge(name: str, meaning: str, values: Values, labels: Sequence[str] = ()) -> "Metric":
    """Return a gauge's present values."""
    from prometheus_client.core import GaugeMetricFamily

    family = GaugeMetricFamily(f"rota_{name}", meaning, labels=labels)
    for key, value in _rows(values):
        family.add_metric(key, value)
    return family


def counter(name: str, meaning: str, values: Values, labels: Sequence[str] = ()) -> "Metric":
    """Return a counter's present values. Its name gets the suffix `_total`."""
    from prometheus_client.core import CounterMetricFamily

    family = CounterMetricFamily(f"rota_{name}", meaning, labels=labels)
    for key, value in _rows(values):
        family.add_metric(key, value)
    return family


def histogram(
    name: str, meaning: str, buckets: Sequence[float], labels: Sequence[str] = ()
) -> "Histogram":
    """Return an empty histogram. It is in no registry, so its owner must `collect` it."""
    from prometheus_client import Histogram, disable_created_metrics

    disable_created_metrics()  # type: ignore[no-untyped-call]
    return Histogram(f"rota_{name}", meaning, labels, buckets=buckets, registry=None)


def exposition(metrics: Iterable["Metric"]) -> bytes:
    """Return the metrics as text, with the process's own memory, CPU time and open files."""
    from prometheus_client import PROCESS_COLLECTOR, generate_latest

    class AllMetrics:
        def collect(self) -> list["Metric"]:
            return [*metrics, *PROCESS_COLLECTOR.collect()]

    return generate_latest(AllMetrics())


def _rows(values: Values) -> list[tuple[Sequence[str], float]]:
    return sorted(values.items()) if isinstance(values, Mapping) else [((), values)]
