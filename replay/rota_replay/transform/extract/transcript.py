"""The transcript of a stretch: what happened and when, in batches that each share a record."""

import re
from collections import Counter
from collections.abc import Callable
from operator import attrgetter
from statistics import median_low
from typing import NamedTuple

from msgspec.structs import replace

from rota_events.inputs import Configure
from rota_events.model.config import Config, QueueConfig
from rota_events.state import State
from rota_replay.scenario import model
from rota_replay.scenario.model import Action, Step
from rota_replay.transform.extract.recorded_jobs import RecordedJob, RecordedJobs


class Exit(NamedTuple):
    """An attempt's exit. It becomes a step only if no single duration describes the job."""

    recorded_job: RecordedJob
    action: model.JobExits
    at_its_start: bool = False


class TimedAction(NamedTuple):
    """Something that happened at a time.

    `batch` orders the actions of one instant. A recorded job stands for its submission.
    """

    at_us: int
    batch: int
    what: Action | RecordedJob | Exit


EARLIER = -1
"""The batch of an action that must be in place before the fact that revealed it."""


class Transcript:
    """The jobs, actions and configuration that were found in a stretch.

    `notes` counts the things that the steps cannot express as the log did.
    """

    def __init__(self, began_us: int) -> None:
        self.jobs = RecordedJobs()
        self.actions: list[TimedAction] = []
        self.config = Config()
        self.notes: Counter[str] = Counter()
        self.boots_us: dict[str, list[int]] = {}
        self.began_us = self.ended_us = began_us

    @property
    def origin_us(self) -> int:
        """The time in the log that becomes time 0 in the scenario."""
        return min(self.began_us, *(timed.at_us for timed in self.actions), self.ended_us)

    def add_earlier(self, at_us: int, action: Action) -> None:
        """Add an action that must be in place before the fact that revealed it."""
        self.actions.append(TimedAction(max(at_us, self.began_us), EARLIER, action))

    def reconfigure(self, change: Callable[[Config], Config]) -> None:
        """Change the first configuration and every later one."""
        self.config = change(self.config)
        for position, timed in enumerate(self.actions):
            if isinstance(timed.what, Configure):
                self.actions[position] = timed._replace(
                    what=Configure(config=change(timed.what.config))
                )

    def with_boot_times(self, config: Config) -> Config:
        """Return the configuration with each real pool's boot time taken from the log, if unset."""
        timed = {
            name: replace(pool, boot_time_us=median_low(self.boots_us[name]))
            for name, pool in config.pools.items()
            if name in self.boots_us and not pool.boot_time_us and not pool.test
        }
        return replace(config, pools=config.pools | timed)

    def steps(self, actions: list[tuple[TimedAction, Action]]) -> list[Step]:
        """Return the actions as steps.

        The first batch of an instant has that time, and each later batch follows the one before it.
        """
        origin_us = self.origin_us
        batches: dict[tuple[int, int], list[Action]] = {}
        for timed, action in sorted(actions, key=lambda each: each[0][:2]):
            batches.setdefault(timed[:2], []).append(action)
        steps: list[Step] = []
        last_us = None
        for (at_us, _), batch in batches.items():
            if at_us != last_us:
                steps += (Step(action=action, at_us=at_us - origin_us) for action in batch)
            elif len(batch) == 1:
                steps.append(Step(action=batch[0]))
            else:
                steps.append(Step(action=model.Together(steps=[Step(action=a) for a in batch])))
            last_us = at_us
        return steps

    # These released names stay, for users' code.
    cast = property(attrgetter("jobs"))
    cues = property(attrgetter("actions"))
    cue_earlier = add_earlier


def queue_name(name: str) -> str:
    """Return a valid name for a queue, which another program may have named otherwise."""
    return ".".join(re.sub(r"^\W|[^\w-]|^$", "_", part) for part in name.split(".")[:16])[:256]


def config_of(state: State) -> Config:
    """Return the state's configuration, with the queues that it does not list added.

    Those are the queues that are draining, or that the log has only in facts of their own.
    """
    queues = dict(state.config.queues)
    for name, queue in state.queues.items():
        implied = state.config.queues and not queue.dropped and state.snapshot.epoch
        plain_default = name == "default" and queue.settings == QueueConfig()
        if name not in queues and not implied and not plain_default:
            queues[queue_name(name)] = queue.settings
    return replace(state.config, queues=queues)
