import pytest
from msgspec.structs import replace

from rota_events.inputs import Configure, Join, Submit, Tick
from rota_events.model.config import Config, PoolConfig
from rota_events.model.spec import JobSpec, Signal, Terminal
from rota_events.times import MINUTE
from rota_services.scheduler.core.capacity.eligibility import never_fits
from tests.services.scheduler.core.bench import Bench

TAINTS = {"rota/taints": "team=ml"}


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({}, ""),
        ({"image": ""}, "k is on Kubernetes, and runs only jobs that have an `image`"),
        ({"on_disconnect": "stop"}, "other than Kubernetes, as `on_disconnect: stop` needs"),
        ({"resources": {"gpu_milli": 500}}, "other than Kubernetes, as a share of a GPU needs"),
        ({"labels": {}}, "takes only jobs with the label rota/taints=team=ml"),
    ],
)
def test_a_node_of_pods_names_what_it_refuses(fields, said):
    bench = Bench()
    labels = {"containers": "kubernetes", "rota/pods": "Kubernetes", **TAINTS}
    capacity = {"cpu_milli": 1000, "gpu_milli": 1000}
    bench.decide(
        Join(node="k", incarnation=1, home="h", capacity=capacity, gpus=["0"], labels=labels)
    )
    spec = JobSpec(**{"command": "x", "image": "i", "labels": TAINTS} | fields)
    bench.decide(Submit(jobs=[spec], key="k"))
    job = bench.state.jobs["j1"]
    assert bool(job.allocations) == (not said)
    assert never_fits(bench.state, job).endswith(said)


@pytest.mark.parametrize(
    "fields",
    [
        {"output": "out"},
        {"terminal": Terminal()},
        {"signal": Signal(name="USR1", before_us=1), "time_limit_us": 9},
    ],
)
def test_a_job_that_a_node_of_the_first_release_would_get_wrong_waits_for_its_upgrade(fields):
    bench, join = Bench(), Join(node="n", incarnation=1, home="h", capacity={"cpu_milli": 2000})
    bench.decide(join)
    ordinary = JobSpec(command="x", time_limit_us=fields.get("time_limit_us"))
    decision = bench.decide(Submit(jobs=[replace(ordinary, **fields), ordinary], key="k"))
    assert "n would need a newer Rota than 0.1.0" in decision.replies[0].notes[0]
    assert [each.job for each in bench.state.allocations.values()] == ["j2"]
    bench.decide(replace(join, incarnation=2, version="0.2.0", running=["a1"]))
    assert [each.job for each in bench.state.allocations.values()] == ["j2", "j1"]


def test_a_pool_of_the_first_release_is_not_paid_for_ever_for_such_a_job():
    capacity, options = {"cpu_milli": 1000}, {"create": "true", "destroy": "true"}
    pool = PoolConfig(provider="command", capacity=capacity, max_nodes=99, options=options)
    bench, config = Bench(), Config(pools={"p": pool}, max_start_failures=3)
    bench.decide(Configure(config=config), Submit(jobs=[JobSpec(command="x", output="o")], key="k"))
    for _ in range(20):
        bench.now_us += MINUTE
        coming = [name for name, node in bench.state.nodes.items() if not node.joined]
        joins = (Join(node=name, home=name, incarnation=1, capacity=capacity) for name in coming)
        bench.decide(Tick(), *joins)
    assert "would need a newer Rota" in bench.history.jobs["j1"].reason
    assert bench.state.pools["p"].requested == 3
