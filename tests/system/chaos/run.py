"""The chaos run: real jobs on real processes, which are killed, frozen and cut off.

Meanwhile the workers' clocks are set, and clients wait for every job and ask for long lists.

The seed fixes the jobs and the faults. How they interleave is up to the machine. Any worker may be
down at any time, and one NATS server of the three may be down, or cut off from the other two.
"""

import asyncio
import random
import time
from collections import Counter, defaultdict
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import NamedTuple

from rota import JobSpec, Unreachable
from rota_events.bus.work_queue import NATS_ERRORS
from rota_events.times import SECOND
from tests.support.cluster import until
from tests.support.proxy import Proxy
from tests.support.replicas import Site
from tests.system.chaos.clocks import OFFSETS_S, WorkerClocks
from tests.system.chaos.judge import judge
from tests.system.chaos.readers import Readers

SERVERS = ["nats-0", "nats-1", "nats-2"]
SCHEDULERS = ["scheduler-0", "scheduler-1"]
LEADER = "whichever scheduler leads"
WATCHERS = ["watcher-0", "watcher-1"]
NODES = ["node-0", "node-1", "node-2"]
NODE_TIMEOUT_S = 3
TICK_S = 0.25
SUBMITTERS = 8
STEP_EVERY_S = 4
TIME_LIMIT_US = 1800 * SECOND
"""No job runs this long, but most steps of a clock are longer."""

# Each line names the attempt that wrote it, so two that overlap leave their lines interleaved.
# A job ignores TERM, to use all of its grace.
SCRIPT = """trap '' TERM; say() {{ echo "$ROTA_ATTEMPT $1" >> {name}; }}; say start
i=0; while [ $i -lt {ticks} ]; do sleep {tick}; say tick; i=$((i + 1)); done; say end"""


class Fault(NamedTuple):
    kind: str
    target: str
    lasts_s: float
    pause_s: float


def plan_faults(rng, count):
    faults = []
    for _ in range(count):
        group = rng.choices([SERVERS, SCHEDULERS, [LEADER], WATCHERS, NODES], [2, 1, 3, 1, 4])[0]
        kinds = ["kill", "freeze"] if group is SERVERS else ["kill", "freeze", "cut", "stall"]
        lasts_s = rng.choice([0.1, 1, NODE_TIMEOUT_S + 1, 2 * NODE_TIMEOUT_S + 1])
        faults.append(Fault(rng.choice(kinds), rng.choice(group), lasts_s, rng.uniform(0.2, 3.5)))
    of_servers = [index for index, fault in enumerate(faults) if fault.target in SERVERS]
    for index in of_servers[1::2]:
        faults[index] = faults[index]._replace(kind=rng.choice(["cut", "stall"]))
    return faults


def plan_clock_steps(rng, over_s):
    """Return whose clock is set, and to what offset, every STEP_EVERY_S."""
    groups = rng.choices(
        [[LEADER], SCHEDULERS, WATCHERS, NODES], [3, 1, 1, 3], k=int(over_s // STEP_EVERY_S)
    )
    return [(rng.choice(group), rng.choice(OFFSETS_S)) for group in groups]


def plan_jobs(rng, count, runs, longest_s):
    jobs = []
    for index in range(count):
        name, mode = f"job-{index}", rng.choice(["wait", "replace", "stop"])
        ticks = int(longest_s / TICK_S) if rng.random() < 0.08 else rng.randrange(3)
        jobs.append(
            JobSpec(
                name=name,
                command=SCRIPT.format(name=name, ticks=ticks, tick=TICK_S),
                cwd=str(runs),
                on_disconnect=mode,
                retries=0 if mode == "wait" else 1000,
                backoff_us=0,
                time_limit_us=TIME_LIMIT_US,
                grace_us=SECOND // 2,
            )
        )
    return jobs


class Chaos:
    def __init__(self, site, say):
        self.site = site
        self.acknowledged = {}
        self.done = Counter()
        self.clocks = WorkerClocks(site.folder / "clocks")
        self._say = say
        self._proxies = defaultdict(list)

    async def wire_servers(self, stack):
        """Each route has a proxy. The address that servers pass on to each other leads nowhere."""
        for name in SERVERS:
            routes = {}
            for other, port in zip(SERVERS, self.site.route_ports, strict=True):
                routes[other] = await stack.enter_async_context(Proxy([port]))
            nowhere = routes.pop(name)
            nowhere.cut()
            for other, proxy in routes.items():
                self._proxies[name].append(proxy)
                self._proxies[other].append(proxy)
            urls = ",".join(proxy.url for proxy in routes.values())
            self.site.reroute(name, urls, nowhere.url.removeprefix("nats://"))

    async def start(self, stack):
        site = self.site
        config = site.folder / "config.yaml"
        config.write_text(f"node_timeout: {NODE_TIMEOUT_S}s\n")
        commands = {
            **dict.fromkeys(SCHEDULERS, ("scheduler", "--replicas", 3, "--config", config)),
            **dict.fromkeys(WATCHERS, ("queue-watcher",)),
            **{
                name: ("node-manager", "--name", name, "--cpu", 8, "--containers", "none")
                for name in NODES
            },
        }
        for index, (name, command) in enumerate(commands.items()):
            ports = site.ports[index % 3 :] + site.ports[: index % 3]
            self._proxies[name].append(proxy := await stack.enter_async_context(Proxy(ports)))
            site.start(name, *command, url=proxy.url, variables=self.clocks.environment(name))
        await until(lambda: all(site.said(name, '"joined"') for name in NODES), 120)

    async def time_a_takeover(self):
        """In seconds, from a kill of the leader while NATS is healthy."""
        site = self.site
        await until(lambda: site.level(*SCHEDULERS), None)
        standby, leader = sorted(SCHEDULERS, key=site.epoch)
        began, epoch = time.monotonic(), site.epoch(leader)
        site.kill(leader)
        await until(lambda: site.epoch(standby) > epoch, None)
        took_s = time.monotonic() - began
        site.restart(leader)
        return round(took_s, 1)

    async def prove_that_clocks_step(self):
        leader = max(SCHEDULERS, key=self.site.epoch)
        self.clocks.set(leader, -OFFSETS_S[-1])
        await until(lambda: self.site.facts_of(leader, "clock.stepped"))

    async def set_clocks(self, steps):
        for name, offset_s in steps:
            await asyncio.sleep(STEP_EVERY_S)
            name = max(SCHEDULERS, key=self.site.epoch) if name == LEADER else name
            self._say(f"the clock of {name} is off by {offset_s} s")
            self.clocks.set(name, offset_s)

    async def submit(self, client, jobs, over_s, readers):
        """At an even pace, each until it is acknowledged. Each then gets a wait of its own."""
        began, waiting = time.monotonic(), enumerate(jobs)

        async def submitter():
            for index, job in waiting:
                await asyncio.sleep(began + over_s * index / len(jobs) - time.monotonic())
                while job.name not in self.acknowledged:
                    with suppress(Unreachable):
                        if ids := (await client.submit(job, key=job.name, timeout=5)).jobs:
                            self.acknowledged[job.name] = ids[0]
                            readers.wait(client, ids[0])
                    await asyncio.sleep(0.01)

        await asyncio.gather(*(submitter() for _ in range(SUBMITTERS)))

    async def strike(self, faults):
        lasting = {}
        for number, fault in enumerate(faults, 1):
            if fault.target == LEADER:
                fault = fault._replace(target=max(SCHEDULERS, key=self.site.epoch))
            victim = "nats" if fault.target in SERVERS else fault.target
            if victim in lasting:
                await lasting[victim]
            self.require_all_running()
            self._say(f"{number}: {fault.kind} {fault.target} for {fault.lasts_s} s")
            lasting[victim] = asyncio.create_task(self._inflict(fault))
            await asyncio.sleep(fault.pause_s)
        await asyncio.gather(*lasting.values())

    async def _inflict(self, fault):
        site, name, mend = self.site, fault.target, partial(self._each_proxy, Proxy.mend)
        begin, end = {
            "kill": (site.kill, site.restart),
            "freeze": (site.freeze, site.wake),
            "cut": (partial(self._each_proxy, Proxy.cut), mend),
            "stall": (partial(self._each_proxy, Proxy.stall), mend),
        }[fault.kind]
        begin(name)
        await asyncio.sleep(fault.lasts_s)
        end(name)
        partition = name in SERVERS and fault.kind in ("cut", "stall")
        self.done["partition" if partition else fault.kind] += 1

    def _each_proxy(self, act, name):
        for proxy in self._proxies[name]:
            act(proxy)

    def require_all_running(self):
        for name, process in self.site.processes.items():
            assert process.poll() in (None, -9), f"{name} exited: {self.site.text(name)[-1000:]}"

    async def settle(self, client):
        """Until every job has finished, every node is back, and the standby has caught up.

        It leaves the schedulers stopped.
        """

        async def calm():
            self.require_all_running()
            await asyncio.sleep(0.3)
            with suppress(Unreachable):
                view = await client.cluster()
                return not view.jobs and {node.state for node in view.nodes} == {"up"}
            return False

        await until(calm, None)
        while True:  # on a slow machine, one more takeover may come between the look and the kill
            await until(lambda: self.site.level(*SCHEDULERS), None)
            for name in SCHEDULERS:
                self.site.kill(name)
            if self.site.level(*SCHEDULERS):
                return
            for name in SCHEDULERS:
                self.site.restart(name)


async def copies_of_streams(client):
    """Return the copies of each of the three streams, or a false value until JetStream says."""
    with suppress(*NATS_ERRORS):
        streams = await client.bus.client.jetstream().streams_info()
        return len(streams) == 3 and [each.config.num_replicas for each in streams]
    return None


async def run_chaos(folder, seed, jobs, faults, longest_s, limit_s, backlog, say=print):
    """Raises AssertionError for a broken promise, and otherwise gives a summary."""
    rng, runs = random.Random(seed), folder / "runs"
    runs.mkdir(parents=True)
    specs, plan = plan_jobs(rng, jobs, runs, longest_s), plan_faults(rng, faults)
    over_s = sum(each.pause_s for each in plan)
    steps = plan_clock_steps(rng, over_s)
    site = Site(folder / "site", servers=3)
    chaos = Chaos(site, say)
    async with AsyncExitStack() as servers:
        servers.callback(chaos.clocks.clean_up, site._started)
        await chaos.wire_servers(servers)
        servers.enter_context(site)
        async with asyncio.timeout(limit_s), AsyncExitStack() as stack:
            await site.unite()
            await chaos.start(stack)
            takeover_s = await chaos.time_a_takeover()
            await chaos.prove_that_clocks_step()
            client = await stack.enter_async_context(site.client(patience=3))
            async with asyncio.TaskGroup() as tasks:
                readers = Readers(site, tasks, backlog)
                await readers.fill(client)
                tasks.create_task(chaos.set_clocks(steps))
                tasks.create_task(chaos.submit(client, specs, over_s, readers))
                tasks.create_task(readers.keep_listing(client))
                tasks.create_task(readers.cancel_backlog(client, over_s))
                await chaos.strike(plan)
                say("waiting for the jobs")
            assert await until(lambda: copies_of_streams(client), None) == [3, 3, 3]
            await chaos.settle(client)
            site.close()
        found = judge(site, SCHEDULERS, specs, chaos.acknowledged, readers)
        return {
            "takeover seconds": takeover_s,
            "faults": dict(chaos.done),
            "clocks set": len(steps) + 1,
            **found,
        }
