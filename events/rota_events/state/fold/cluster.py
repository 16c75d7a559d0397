"""Folds the facts about the leader, the configuration, queues and pools."""

from msgspec.structs import replace

from rota_events import facts
from rota_events.clock_steps import move_times
from rota_events.model.config import QueueConfig, lineage
from rota_events.state.cluster import TERMS_REMEMBERED, ClockStep, State
from rota_events.state.entities import Pool, Queue
from rota_events.state.fold.table import on


def introduce_queue(state: State, queue: str) -> Queue:
    """Return the queue, after adding it and its ancestors to the state if they are new."""
    for name in lineage(queue):
        if name not in state.queues:
            state.queues[name] = Queue(name=name)
            state.queue_changed(state.queues[name])
    return state.queues[queue]


@on(facts.LeaderElected)
def _leader_elected(state: State, fact: facts.LeaderElected) -> None:
    snapshot = state.snapshot
    if snapshot.epoch and fact.decisions >= 2:
        ended = replace(snapshot.term_so_far(), seq=snapshot.seq - 1)
        snapshot.terms = [*snapshot.terms, ended][-TERMS_REMEMBERED:]
    snapshot.leader = state.at_us if fact.decisions >= 2 else 0
    snapshot.cluster = fact.cluster
    snapshot.epoch = fact.epoch
    snapshot.decisions = fact.decisions
    snapshot.allocations_numbered += fact.allocations_skipped
    snapshot.policies, snapshot.policy_failures = list(fact.policies), {}
    snapshot.allow_test_events = fact.allow_test_events
    snapshot.led_since_us = state.at_us
    snapshot.boot, snapshot.booted_us = fact.boot, fact.booted_us
    state.changed_nodes.update(dict.fromkeys(state.nodes))  # Their deadlines count from here.


@on(facts.ClockStepped)
def _clock_stepped(state: State, fact: facts.ClockStepped) -> None:
    snapshot, now_us = state.snapshot, state.at_us
    move_times(snapshot, fact.by_us)
    for job in state.jobs.values():
        if job.deferred == "begin" and job.backoff_until_us and job.spec.begins_on_a_date:
            job.backoff_until_us -= fact.by_us  # A date is by the clock, however that is set.
    snapshot.at_us = now_us
    snapshot.last_step = ClockStep(by_us=fact.by_us, at_us=now_us)
    state.reindex()


@on(facts.PolicyFailed)
def _policy_failed(state: State, fact: facts.PolicyFailed) -> None:
    snapshot = state.snapshot
    snapshot.policies = [name for name in snapshot.policies if name != fact.policy]
    snapshot.policy_failures[fact.policy] = fact.detail


@on(facts.LogRewound)
def _log_rewound(state: State, fact: facts.LogRewound) -> None:
    state.snapshot.epoch = fact.epoch
    state.snapshot.allocations_numbered += fact.allocations_skipped


@on(facts.ConfigApplied)
def _config_applied(state: State, fact: facts.ConfigApplied) -> None:
    if fact.config.node_timeout_us < state.config.node_timeout_us:
        until_us = state.at_us + state.config.node_timeout_us
        for node in state.nodes.values():
            if node.silent_us is None:
                node.old_lease_us = max(node.old_lease_us, until_us)
    state.snapshot.config = fact.config
    for name, config in fact.config.pools.items():
        state.pools.setdefault(name, Pool(name=name, config=config)).config = config
    for name, pool in state.pools.items():
        pool.dropped = name not in fact.config.pools
        state.changed_nodes.update(pool.machines)


@on(facts.QueueConfigured)
def _queue_configured(state: State, fact: facts.QueueConfigured) -> None:
    queue = introduce_queue(state, fact.queue)
    used = state.in_queue(queue.name).used
    if all(used.get(name, 0) <= most for name, most in queue.settings.max.items()):
        queue.max_since_us = state.at_us
    if queue.settings.max_priority != (fact.settings or QueueConfig()).max_priority:
        state.dependencies.inheritance.mark_all()
    queue.settings = replace(
        fact.settings or QueueConfig(), max=fact.max or {}, guaranteed=fact.guaranteed or {}
    )
    queue.dropped = False
    state.queue_changed(queue)


@on(facts.QueueDropped)
def _queue_dropped(state: State, fact: facts.QueueDropped) -> None:
    if queue := state.queues.get(fact.queue):
        queue.dropped = True
        state.queue_changed(queue)


@on(facts.PoolBlocked)
def _pool_blocked(state: State, fact: facts.PoolBlocked) -> None:
    if pool := state.pools.get(fact.pool):
        pool.blocked = fact.reason
        pool.blocked_detail = fact.detail
        pool.blocked_until_us = fact.until_us
        pool.setbacks += 1
        state.changed_nodes.update(pool.machines)


@on(facts.PoolCapped)
def _pool_capped(state: State, fact: facts.PoolCapped) -> None:
    if pool := state.pools.get(fact.pool):
        pool.caps = pool.caps_in_a_row(state.at_us) + 1
        pool.cap, pool.capped_until_us = fact.nodes, fact.until_us


@on(facts.PoolUnblocked)
def _pool_unblocked(state: State, fact: facts.PoolUnblocked) -> None:
    if pool := state.pools.get(fact.pool):
        pool.blocked = pool.blocked_detail = ""
        pool.blocked_until_us = None
        state.changed_nodes.update(pool.machines)
        for node in map(state.nodes.get, pool.machines):
            if node and node.mode == "requested":
                node.since_us = state.at_us
