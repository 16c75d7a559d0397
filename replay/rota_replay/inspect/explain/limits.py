"""Finds the change of configuration behind a wait at a queue's max."""

from collections.abc import Iterator
from itertools import pairwise

from rota_events.facts import QueueConfigured
from rota_events.model.config import lineage
from rota_events.model.resources import Resources, describe
from rota_events.state.entities import Job
from rota_events.times import rfc3339
from rota_replay.inspect.explain.lookup import FactLookup
from rota_services.scheduler.diagnosis import Cause


def lowered_maxima(lookup: FactLookup, job: Job, causes: list[Cause]) -> Iterator[str]:
    """Yield a note for each max that keeps the job waiting, if its last change lowered it."""
    at_max = {cause.queue for cause in causes if cause.kind == "queue-max"}
    never_fits = any(cause.kind == "never-fits" for cause in causes)
    for queue in (each for each in lineage(job.queue) if never_fits or each in at_max):
        maxima = [
            (entry, entry.fact.max or {})
            for entry in lookup.about(queue)
            if isinstance(entry.fact, QueueConfigured) and entry.fact.queue == queue
        ]
        changes = [(old, *new) for (_, old), new in pairwise(maxima) if old != new[1]]
        if not changes:
            continue
        old, entry, new = changes[-1]
        lowered = [name for name in job.resources if _is_lower(name, old, new)]
        if any(queue in at_max or job.resources[name] * job.count > new[name] for name in lowered):
            yield (
                f"the max of queue {queue} was lowered from {describe(old) if old else 'none'} to "
                f"{describe(new)}{_by_whom(lookup, entry.seq)} at {rfc3339(entry.at_us)} "
                f"(seq {entry.seq})"
            )


def _is_lower(resource: str, old: Resources, new: Resources) -> bool:
    return resource in new and (resource not in old or new[resource] < old[resource])


def _by_whom(lookup: FactLookup, seq: int) -> str:
    """Return ` by USER` for the input that led to the fact, if the log names one."""
    origin = lookup.replayer.origin(seq)
    user = getattr(origin and origin.input, "user", "")
    return user and f" by {user}"
