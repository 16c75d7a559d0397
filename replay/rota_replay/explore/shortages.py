"""Makes a random workload in which gangs want more machines than a lasting quota allows."""

from rota_events.model.config import Config, PoolConfig
from rota_events.model.resources import CPU, MILLI
from rota_events.model.spec import Fake, JobSpec
from rota_events.times import MINUTE, SECOND
from rota_replay.explore.seeded_random import SeededRandom
from rota_replay.scenario import model
from rota_replay.scenario.model import Scenario, Step

QUOTA_LASTS_US = 10 * MINUTE


def shortage_workload(seed: int) -> Scenario:
    """Return the seed's scenario, without its other faults."""
    rng = SeededRandom(seed, "shortages")
    quota = rng.between(1, 3)
    pools = {
        name: PoolConfig(
            provider="simulated",
            capacity={CPU: MILLI},
            max_nodes=rng.between(3, 5),
            boot_time_us=rng.seconds(0, 5),
            idle_timeout_us=rng.seconds(0, 5, 20),
        )
        for name in ["p", *rng.some(["q"], 40)]
    }
    steps = [Step(at_us=0, action=model.ProviderQuota(nodes=quota))]
    counts = [quota + 1, *(rng.between(1, 4) for _ in range(rng.between(0, 4)))]
    for number, count in enumerate(counts):
        fake = Fake(duration_us=rng.seconds(2, 10))
        spec = JobSpec(name=f"w{number + 1}", count=count, resources={CPU: MILLI}, fake=fake)
        steps.append(Step(at_us=(1 + number * 70) * SECOND, action=model.submission(spec)))
    steps.append(Step(at_us=QUOTA_LASTS_US, action=model.ProviderQuota()))
    return Scenario(steps=steps, config=Config(pools=pools), heartbeats=True)
