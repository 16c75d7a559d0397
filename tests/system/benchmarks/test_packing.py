"""The packing benchmark drops only the jobs that do not fit."""

from benchmarks import packing
from rota_services.scheduler.core.placement import budget


def test_the_bound_on_one_instants_starts_drops_no_job(monkeypatch):
    workload = packing.invented(0, 8)
    unbounded = packing.by_rota(*workload)
    monkeypatch.setattr(budget, "MOST_STARTS", 4)
    assert packing.by_rota(*workload) == unbounded > 50
