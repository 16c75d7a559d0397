import pytest

from rota_events.inputs import Join, Submit
from rota_events.model.spec import JobSpec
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
