"""Simulates a log's arrivals, run times and node changes twice: as recorded, and with a change.

Both runs use the same simulator and make the same assumptions, so that any difference between them
is due to the change.
"""

from collections import Counter
from collections.abc import Iterable
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from rota_events import inputs
from rota_events.errors import BadInput, did_you_mean
from rota_events.model.config import Config, QueueConfig, lineage
from rota_events.model.resources import Resources
from rota_events.policies.registry import FALLBACK, is_at_hand
from rota_replay.inspect.time_travel import LogReplayer
from rota_replay.scenario import model
from rota_replay.scenario.model import Action, Scenario
from rota_replay.simulator.store import RecordListener
from rota_replay.transform.extract import Transcript, stretch_of, transcribe
from rota_replay.transform.extract.scenario import actions_of
from rota_replay.transform.extract.transcript import EARLIER, TimedAction
from rota_replay.whatif.comparison import Comparison, compare
from rota_replay.whatif.run_times import RunTimes
from rota_replay.whatif.simulation import simulate_run

_FAULTS = (
    model.StartsFail,
    model.JobIsEvicted,
    model.JobVanishes,
    model.NodeIsPolled,
    model.ProviderFails,
    model.Crash,
)


class NewNode(Struct, frozen=True):
    """A node to add. It has the given `capacity`, or else is a copy of the recorded node `like`."""

    name: str = ""
    capacity: Resources = {}
    like: str = ""


class ClusterChange(Struct, frozen=True, kw_only=True):
    """What to change.

    A `config` or a `policy` applies from start to end, and new nodes are there all the time.
    """

    config: Config | None = None
    policy: str | None = None
    add_nodes: list[NewNode] = []
    remove_nodes: list[str] = []


def what_if(
    replayer: LogReplayer, change: ClusterChange, followers: Iterable[RecordListener] = ()
) -> Comparison:
    """Compare the log's jobs with and without the change.

    `followers` are given the records of the changed run.
    """
    transcript = transcribe(stretch_of(replayer))
    if not transcript.jobs.all:
        raise BadInput(f"{replayer.source.name} has no jobs to run again")
    transcript.reconfigure(partial(_with_policy_at_hand, transcript))
    notes, run_times = transcript.notes, RunTimes(transcript)
    recorded: list[tuple[TimedAction, Action]] = []
    for timed, action in actions_of(
        transcript, lambda recorded_job: recorded_job.delays(transcript.ended_us)
    ):
        if isinstance(action, _FAULTS):
            notes["failed starts, polls, provider errors and scheduler restarts are left out"] += 1
        else:
            recorded.append((timed, action))
    config, changed = _changed(transcript, recorded, change)
    before = simulate_run(
        Scenario(steps=transcript.steps(recorded), config=transcript.config), run_times
    )
    scenario = Scenario(steps=transcript.steps(changed), config=config)
    if change.policy is not None:
        scenario = scenario.with_policy(change.policy)
    after = simulate_run(scenario, run_times, followers)
    for run, which in ((before, "unchanged"), (after, "changed")):
        for refusal in filter(lambda each: each.startswith("job.submit"), run.refusals):
            notes[f"the {which} run refuses a job: {refusal.rpartition(': ')[2]}"] += 1
    if any(not pool.test for pool in config.pools.values()):
        notes["a pool's node boots in its boot_time, or else in the log's median time"] += 1
    return compare(transcript, before, after, notes + run_times.assumptions())


def _with_policy_at_hand(transcript: Transcript, config: Config) -> Config:
    """Return a recorded configuration, with the fallback for a policy that was not loaded."""
    if is_at_hand(config.policy):
        return config
    note = f"{FALLBACK} stands in for the log's policy {config.policy}, which --load-policy loads"
    transcript.notes[note] = 1
    return replace(config, policy=FALLBACK)


def _changed(
    transcript: Transcript, recorded: list[tuple[TimedAction, Action]], change: ClusterChange
) -> tuple[Config, list[tuple[TimedAction, Action]]]:
    """Return the configuration and the actions of the changed run."""
    joins = {each.node: each for _, each in recorded if isinstance(each, model.NodeJoins)}
    for name in (*change.remove_nodes, *filter(None, (new.like for new in change.add_nodes))):
        if name not in joins:
            raise BadInput(f"no node {name!r} joins in the log{did_you_mean(name, joins)}")
    actions = [
        each for each in recorded if getattr(each[1], "node", None) not in change.remove_nodes
    ]
    taken = set(joins) - set(change.remove_nodes)
    for number, new in enumerate(change.add_nodes, 1):
        name = new.name or f"added-{number}"
        if name in taken:
            raise BadInput(f"there is already a node {name!r}: give the new one another name")
        taken.add(name)
        join = joins.get(new.like) or model.NodeJoins(node=name, capacity=new.capacity)
        join = replace(join, node=name, lifetime_us=None)
        actions.append((TimedAction(transcript.origin_us, EARLIER, join), join))
    if change.config is None:
        return transcript.config, actions
    kept = [each for each in actions if not isinstance(each[1], inputs.Configure)]
    if later := len(actions) - len(kept):
        transcript.notes["the new configuration overrides the log's later changes to it"] += later
    return _with_queues(transcript.with_boot_times(change.config), transcript), kept


def _with_queues(config: Config, transcript: Transcript) -> Config:
    """Add, without limits, the queues that the log's jobs use and the configuration lacks.

    Their jobs would otherwise be refused, and a queue that is gone would seem to wait less.
    """
    known = {name for queue in ("default", *config.queues) for name in lineage(queue)}
    missing = Counter(r.spec.queue for r in transcript.jobs.all if r.spec.queue not in known)
    for queue, jobs in missing.items():
        transcript.notes[f"queue {queue} is not in the new configuration: it has no limits"] += jobs
    return replace(config, queues=config.queues | dict.fromkeys(missing, QueueConfig()))
