"""The passes that a decision makes do not grow with the claims that it makes."""

from unittest.mock import patch

from rota_events import inputs
from rota_events.model.config import Config, QueueConfig
from rota_events.model.resources import CPU
from rota_events.model.spec import Fake, JobSpec
from rota_events.times import HOUR
from rota_services.scheduler.core.placement import placement_pass
from rota_services.scheduler.core.placement.claims import claimants
from tests.services.scheduler.core.bench import Bench


def submit(key, cpu, how_many=1, **spec):
    jobs = [JobSpec(resources={CPU: cpu}, fake=Fake(), **spec)] * how_many
    return inputs.Submit(jobs=jobs, key=key, test=True)


def passes_to_claim(how_many):
    """Let jobs claim what one victim leaves, while the free room on another node is reserved."""
    bench = Bench()
    queues = {"default": QueueConfig(preempt_after_us=0, preempt_lower_priority=True)}
    bench.decide(inputs.Configure(config=Config(queues=queues), test=True))
    for name in "abc":
        bench.decide(
            inputs.Join(node=name, home=name, incarnation=1, capacity={CPU: 50}, test=True)
        )
    bench.decide(submit("stays", 30, node="a", priority=3, time_limit_us=HOUR))
    bench.decide(submit("other", 50, node="c"))
    bench.decide(submit("victim", 50, node="b"))
    bench.decide(submit("reserved", 50, node="a", priority=2))
    with patch.object(placement_pass, "PlacementPass", wraps=placement_pass.PlacementPass) as made:
        bench.decide(submit("claimants", 1, how_many, priority=1))
    assert [job.reservation.nodes for job in claimants(bench.state)] == [["b"]] * how_many
    return made.call_count


def test_claims_that_need_no_further_victim_share_a_pass():
    assert passes_to_claim(40) == passes_to_claim(4)
