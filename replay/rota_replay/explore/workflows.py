"""Adds throttles, conditions, later starts, checkpoints and notices to a workload's jobs."""

from typing import Any

from msgspec.structs import replace

from rota_events import inputs
from rota_events.model.references import task_name
from rota_events.model.spec import CONDITIONS, ArraySpec, Fake, JobSpec, Signal
from rota_events.times import SECOND
from rota_replay.explore.seeded_random import SeededRandom

FEATURES = (
    *("throttles", "conditions", "counterparts", "later-starts", "checkpoints", "notices"),
    "one-per-node",
)
PERCENT_OF_SEEDS = 35
REQUEUE_CODE = 85


class Workflows:
    """One seed's choice of these features. It has its own random numbers, so the rest of a
    workload is drawn alike with them and without.
    """

    def __init__(self, rng: SeededRandom) -> None:
        self._rng = rng
        self._features = rng.some(FEATURES, 50) if rng.chance(PERCENT_OF_SEEDS) else []
        self._earlier: list[JobSpec] = []

    def _uses(self, feature: str, percent: int) -> bool:
        return feature in self._features and self._rng.chance(percent)

    def extend(self, spec: JobSpec) -> JobSpec:
        """Return the job with some of the seed's features. It may depend on the earlier ones."""
        rng = self._rng
        fields: dict[str, Any] = {}
        if self._uses("throttles", 40):
            fields |= {"array": _array(rng.between(2, 4)), "throttle": rng.between(1, 2)}
        if self._uses("counterparts", 50):
            arrays = [each.name for each in self._earlier if each.array == _array(3)]
            fields |= {"array": _array(3), "after_each": arrays[-rng.between(1, 2) :]}
        if self._earlier and self._uses("conditions", 50):
            parents = sorted({rng.among(self._earlier).name for _ in range(2)} - {*spec.after})
            fields[rng.among([*CONDITIONS][1:])] = parents
        if self._uses("later-starts", 30):
            fields["begin"] = f"{rng.one_of(1, 5, 20)}s"
        if self._uses("later-starts", 20):
            fields["hold"] = True
        if self._uses("checkpoints", 50):
            fake = replace(spec.fake or Fake(), checkpoints=rng.between(0, 2))
            fields |= {
                "time_limit_us": spec.time_limit_us or 10 * SECOND,
                "signal": Signal(name="USR1", before_us=rng.seconds(0, 1, 4)),
                "requeue_on": REQUEUE_CODE,
                "max_requeues": rng.between(1, 3),
                "fake": fake,
            }
        if self._uses("notices", 40):
            fields["notify"] = "true"
        if not spec.node and self._uses("one-per-node", 40):
            fields |= {"count": max(spec.count, 2), "one_per_node": True}
        self._earlier.append(replace(spec, **fields))
        return self._earlier[-1]

    def requests_after(self, spec: JobSpec) -> list[tuple[int, inputs.AnyRequest]]:
        """Return requests about the job or one of its tasks, with the seconds after submission."""
        rng = self._rng
        requests: list[tuple[int, inputs.AnyRequest]] = []
        if spec.hold:
            requests.append((rng.between(0, 20), inputs.Resume(jobs=[spec.name])))
        if (spec.throttle or spec.after_each) and rng.chance(50):
            task, second = [task_name(spec.name, rng.between(0, 2))], rng.between(0, 15)
            requests += rng.one_of(
                [(second, inputs.Cancel(jobs=task))],
                [(second, inputs.Reprioritize(jobs=task, priority=3))],
                [(second, inputs.Hold(jobs=task)), (second + 7, inputs.Resume(jobs=task))],
            )
        return requests


def _array(last: int) -> ArraySpec:
    return ArraySpec(ranges=[(0, last, 1)])
