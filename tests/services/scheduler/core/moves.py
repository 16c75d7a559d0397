"""Random inputs for a scheduler, aimed at what its state holds, and often unwise."""

from rota_events import inputs
from rota_events.inputs import End, Report
from rota_events.model.config import Config, PoolConfig, QueueConfig
from rota_events.model.resources import CPU, GPU, MEMORY
from rota_events.model.spec import ArraySpec, Fake, JobSpec
from rota_events.times import SECOND

QUEUES = ["default", "a", "a.x", "a.y", "b"]
NODES = ["n1", "n2", "n3"]


def maybe(rng, value, chance=0.3, otherwise=None):
    return value if rng.random() < chance else otherwise


def cores(rng, *choices):
    return {CPU: 1000 * rng.choice(choices)}


def configure(rng, state):
    def queue(guarantees, maxes):
        return QueueConfig(
            guaranteed=maybe(rng, cores(rng, *guarantees), 0.7, {}),
            max=maybe(rng, cores(rng, *maxes), 0.4, {}),
            max_running=maybe(rng, rng.randint(1, 4), 0.1),
            user_max=maybe(rng, cores(rng, 2, 4), 0.1, {}),
            fair_users=maybe(rng, True),
            preempt_after_us=rng.choice([0, 0, 5 * SECOND]),
            preempt_lower_priority=maybe(rng, True, 0.5),
            enforce_max_after_us=maybe(rng, rng.choice([0, 10 * SECOND]), 0.6),
        )

    def pool(size):
        return PoolConfig(
            provider="simulated",
            capacity={CPU: size * 1000, MEMORY: 8},
            price_micro=size,
            max_nodes=rng.randint(1, 2),
        )

    queues = {
        "a": queue([4, 6], [6, 8]),
        "a.x": queue([1, 2], [2, 4]),
        "a.y": queue([1, 2], [3, 6]),
        "b": queue([2, 4], [4, 8]),
        "default": queue([1], [2, 16]),
    }
    queues.pop(maybe(rng, rng.choice(QUEUES), 0.2), None)
    config = Config(
        queues=queues,
        policy=rng.choice(["easy", "easy", "fifo", "shortest-backfill", "responsive"]),
        placement=rng.choice(["pack", "spread"]),
        pools=maybe(rng, {"small": pool(2), "big": pool(4)}, 0.3, {}),
        start_timeout_us=60 * SECOND,
    )
    return inputs.Configure(config=config)


def submit(rng, state):
    def spec():
        return JobSpec(
            name=rng.choice(["", "x", "y"]),
            resources={
                **cores(rng, 1, 1, 2, 3, 4),
                **maybe(rng, {MEMORY: rng.randint(1, 6)}, 0.3, {}),
                **maybe(rng, {GPU: rng.choice([300, 500, 700, 1000])}, 0.3, {}),
            },
            queue=rng.choice(QUEUES),
            priority=rng.choice([0, 0, 1, 5]),
            count=maybe(rng, rng.randint(2, 3), 0.2, 1),
            array=maybe(rng, ArraySpec(ranges=[(0, rng.randint(0, 4), 1)]), 0.2),
            after=maybe(rng, [any_job(rng, state)], 0.15, []),
            retries=rng.choice([0, 0, 1]),
            time_limit_us=maybe(rng, rng.choice([10, 100, 1000]) * SECOND, 0.5),
            node=maybe(rng, rng.choice(NODES), 0.1, ""),
            preemptible=rng.random() < 0.85,
            on_disconnect=rng.choice([None, "wait", "replace", "stop"]),
            fake=Fake(),
        )

    jobs = [spec() for _ in range(rng.choice([1, 1, 3]))]
    user, key = rng.choice(["ann", "bob"]), str(rng.randrange(500))
    return inputs.Submit(jobs=jobs, key=key, user=user, test=True)


def any_job(rng, state):
    job = rng.choice([*state.jobs, "j1", "x"])
    return maybe(rng, f"{job}.2", 0.1, job)


def control_job(rng, state):
    jobs = [any_job(rng, state)]
    return rng.choice(
        [
            inputs.Cancel(jobs=jobs),
            inputs.Hold(jobs=jobs),
            inputs.Resume(jobs=jobs),
            inputs.Resume(all=True),
            inputs.Reprioritize(jobs=jobs, priority=rng.choice([0, 1, 9])),
        ]
    )


def join(rng, state):
    """A new node, a booted one, a change of size, or a restart that may have lost work."""
    name = rng.choice([*NODES, *state.nodes])
    node = state.nodes.get(name)
    capacity = {**cores(rng, 2, 4, 4, 8), MEMORY: 8, GPU: 2000}
    if node and node.pool:
        capacity = maybe(rng, {CPU: 1000}, 0.05, node.capacity)
    same = node and node.joined and rng.random() < 0.7
    held = [each.id for each in state.allocations_on(name) if rng.random() < 0.8]
    return inputs.Join(
        node=name,
        home=name,
        incarnation=node.incarnation if same else state.seq + 1,
        batch=state.seq,
        capacity=capacity,
        gpus=["0", "1"],
        running=held + maybe(rng, ["stray"], 0.1, []),
        test=True,
    )


def control_node(rng, state):
    node = rng.choice([*state.nodes, "n1"])
    absent = [each.id for each in state.allocations_on(node)][:1]
    as_of = state.seq - rng.choice([0, 20])
    return rng.choice(
        [
            inputs.HoldNode(node=node),
            inputs.DrainNode(node=node, within_us=maybe(rng, 5 * SECOND, 0.5)),
            *[inputs.ResumeNode(node=node), inputs.ReturnNode(node=node)] * 3,
            inputs.RemoveNode(node=node, force=rng.random() < 0.3),
            inputs.LoseNode(node=node),
            inputs.Observe(node=node, ok=rng.random() < 0.8, as_of=as_of, absent=absent),
        ]
    )


def provide(rng, state):
    machines = [machine for pool in state.pools.values() for machine in pool.machines]
    outcomes = ["created", "created", "gone", "quota", "capacity", "rate-limit", "error"]
    return inputs.Provided(node=rng.choice([*machines, "none"]), outcome=rng.choice(outcomes))


def report(rng, state):
    if not state.allocations:
        return inputs.Tick()
    allocation = rng.choice(list(state.allocations.values()))
    unstarted = allocation.started_us is None
    if unstarted and rng.random() < 0.15:
        how = rng.choice(["start-failed", "start-timeout"])
        return told(state, allocation, end=End(how=how, blame=rng.choice(["job", "node"])))
    if allocation.placeholder or (unstarted and rng.random() < 0.7):
        return told(state, allocation, prepared=True, started=not allocation.placeholder)
    if allocation.stopping and rng.random() < 0.7:
        end = End(how="stopped", exit_code=143)
        return told(state, allocation, started=True, signals=["TERM"], end=end)
    end = End(how="exited", exit_code=rng.choice([0, 0, 0, 1]))
    return told(state, allocation, started=True, end=end)


def told(state, allocation, **news):
    return inputs.Progress(
        node=allocation.node,
        incarnation=state.nodes[allocation.node].incarnation,
        reports=[Report(allocation=allocation.id, token=allocation.token, **news)],
    )


MOVES = [configure, control_job, control_node, provide, *[join] * 2, *[submit] * 4, *[report] * 7]
