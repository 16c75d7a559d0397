"""Brings a queue back within a max that was lowered below its usage."""

from msgspec.structs import replace

from rota_events.model.config import lineage
from rota_events.state import State
from rota_events.state.entities import Queue
from rota_events.state.preemptible import preference
from rota_services.scheduler.core.capacity.limits import settled_usage
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.lifecycle import attempts
from rota_services.scheduler.core.preemption.victims import (
    Amounts,
    Budget,
    Victim,
    cheapest_victims,
    work_done,
)


def queues_above_max(state: State) -> list[tuple[Queue, int]]:
    """Return the queues whose max is to be enforced, the deepest first, each with the time."""
    if not state.enforcing:
        return []
    over = [queue for queue in state.enforcing.values() if _excess(state, queue)]
    return [
        (queue, queue.max_since_us + (queue.settings.enforce_max_after_us or 0))
        for queue in sorted(over, key=lambda queue: queue.name, reverse=True)
    ]


def enforce_queue_maxes(decision: DecisionBuilder) -> None:
    """Preempt jobs of the queues that have been above their max for long enough."""
    for queue, due_us in queues_above_max(decision.state):
        for victim in _victims(decision, queue) if due_us <= decision.now_us else ():
            detail = f"queue {queue.name} is above its max"
            attempts.stop(decision, victim.job, "preempted", law="max", detail=detail)


def _excess(state: State, queue: Queue) -> Amounts:
    usage = state.in_queue(queue.name)
    return {
        (queue.name, name): excess
        for name, most in queue.settings.max.items()
        if (excess := settled_usage(usage, name) - most) > 0
    }


def _victims(decision: DecisionBuilder, queue: Queue) -> list[Victim]:
    """Choose victims that bring the queue as near to its max as preemptible jobs allow.

    The guarantees of the queues below it are respected, if that can be done.
    """
    state = decision.state
    budget: Budget = {}
    victims: dict[str, Victim] = {}
    for each in sorted(state.in_queue(queue.name).allocations.values(), key=preference):
        if each.stopping or not each.preemptible:
            continue
        job = state.jobs[each.job]
        work = work_done(state, job, decision.now_us)
        victim = victims.setdefault(job.id, Victim(job, "max", {}, {}, work))
        for name, amount in each.resources.items():
            victim.frees[queue.name, name] = victim.frees.get((queue.name, name), 0) + amount
            for below in lineage(each.queue)[len(lineage(queue.name)) :]:
                if guaranteed := state.queues[below].settings.guaranteed.get(name):
                    budget[below, name] = settled_usage(state.in_queue(below), name) - guaranteed
                    victim.draws[below, name] = victim.draws.get((below, name), 0) + amount
    offered = list(victims.values())
    short = {
        key: min(excess, freeable)
        for key, excess in _excess(state, queue).items()
        if (freeable := sum(victim.frees.get(key, 0) for victim in offered))
    }
    regardless = [replace(victim, draws={}) for victim in offered]
    return cheapest_victims(short, offered, budget) or cheapest_victims(short, regardless, {}) or []
