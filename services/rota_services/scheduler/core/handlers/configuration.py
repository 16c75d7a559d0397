"""Applies a configuration, as a whole or not at all."""

from msgspec.structs import replace

from rota_events import facts
from rota_events.errors import BadInput
from rota_events.inputs import Configure
from rota_events.model.config import DEFAULT_QUEUE, Config, QueueConfig, lineage
from rota_events.model.validation import Invalid, check_scheduling
from rota_events.policies.registry import POLICIES, name_problem
from rota_events.protocol.messages import Reply
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.lifecycle import gangs

_INHERITED = (
    "fair_users",
    "preempt_after_us",
    "preempt_lower_priority",
    "enforce_max_after_us",
    "default_time_limit_us",
)
_INHERITED_AS_CEILING = ("max_priority", "max_time_limit_us")


def configure(decision: DecisionBuilder, request: Configure) -> Reply:
    """Replace the configuration, and log each queue that it changes or drops."""
    state, config = decision.state, request.config
    if not request.admin:
        raise BadInput("only an admin may change the configuration")
    _check_policy_is_loaded(decision, config.policy)
    if config == state.config:
        return Reply(seq=state.seq, notes=["the configuration is unchanged"])
    if request.test:
        _check_no_real_work(decision)
    check_scheduling(config)
    _check_machines_stay_in_reach(decision, config)

    decision.emit(facts.ConfigApplied(config=config, user=request.user, test=request.test))
    wanted = queue_settings(config)
    for name, settings in wanted.items():
        queue = state.queues.get(name)
        if queue is None or queue.dropped or queue.settings != settings:
            rest = replace(settings, max={}, guaranteed={})
            decision.emit(
                facts.QueueConfigured(
                    queue=name,
                    max=settings.max or None,
                    guaranteed=settings.guaranteed or None,
                    settings=None if rest == QueueConfig() else rest,
                )
            )
    dropped = sorted(n for n, q in state.queues.items() if n not in wanted and not q.dropped)
    for name in dropped:
        decision.emit(facts.QueueDropped(queue=name))
    gangs.requeue_unfit(decision)
    return Reply(seq=state.seq, notes=[f"queue {name} drains" for name in dropped])


def _check_policy_is_loaded(decision: DecisionBuilder, name: str) -> None:
    """Refuse a user's policy that the leader does not have. A message may not make it load code."""
    snapshot = decision.state.snapshot
    if name in POLICIES or name in snapshot.policies or name_problem(name):
        return
    if failure := snapshot.policy_failures.get(name):
        problem = f"has failed ({failure}). Correct it and restart the scheduler"
    else:
        problem = (
            "is not loaded, and only the scheduler's operator can load code. Start the scheduler "
            f"with --load-policy {name}"
        )
    raise Invalid(f"the policy {name} {problem}, or choose another policy", "policy")


def _check_machines_stay_in_reach(decision: DecisionBuilder, config: Config) -> None:
    """Refuse to change the provider of a pool that has machines: only their maker can end them."""
    for name, pool in sorted(decision.state.pools.items()):
        wanted = config.pools.get(name, pool.config)
        if pool.machines and wanted.provider != pool.config.provider:
            raise BadInput(f"pool {name!r} has nodes, so its provider cannot change: rename it")


def _check_no_real_work(decision: DecisionBuilder) -> None:
    real = next((job for job in decision.state.jobs.values() if not job.test), None)
    if real:
        raise BadInput(f"test events may not change the configuration under real work ({real.id})")


def queue_settings(config: Config) -> dict[str, QueueConfig]:
    """Return every queue's settings, parents first, with what it inherits filled in.

    Queues that are only implied, as ancestors of others, are included.
    """
    names = {name for queue in (DEFAULT_QUEUE, *config.queues) for name in lineage(queue)}
    settings: dict[str, QueueConfig] = {}
    for name in sorted(names):
        own = config.queues.get(name, QueueConfig())
        parent = settings.get(name.rpartition(".")[0], QueueConfig())
        inherited = {
            field: getattr(parent, field) for field in _INHERITED if getattr(own, field) is None
        }
        for field in _INHERITED_AS_CEILING:
            values = (getattr(own, field), getattr(parent, field))
            inherited[field] = min((each for each in values if each is not None), default=None)
        settings[name] = replace(own, **inherited)
    return settings
