"""Every command gives a job reference the same meaning.

The scheduler runs on the memory bus with a real log and no node, so a job waits until it is
cancelled. The names are chosen to collide with each other, with ids and with tasks.
"""

import asyncio
import random
from collections import Counter
from contextlib import asynccontextmanager

import pytest

from rota import BadInput, Client, JobSpec
from rota.client.retry import retry_jobs
from rota_events import facts, inputs
from rota_events.bus.memory import MemoryBus
from rota_events.log.source import Source
from rota_events.model.references import looks_like_id, parse_task
from rota_events.model.spec import ArraySpec
from rota_events.protocol.queries import Waited, WaitFor
from rota_events.state import State
from rota_replay.check import check
from rota_replay.inspect.explain import explain
from rota_replay.inspect.history import history_of
from rota_replay.inspect.time_travel import Position
from rota_services.queue_watcher.shell import run_queue_watcher
from rota_services.scheduler.core import Scheduler, attach_past
from rota_services.scheduler.server.shell import run_scheduler
from tests.support.cluster import Cluster
from tests.support.simulated_logs import export, record, replayer_of

USERS = ("ann", "bob")
NAMES = ("pack", "pack", "pack", "pack[1]", "j1", "j2", "j1.1", "j3[2]", "v1.2", "")
REFS = sorted(
    {*NAMES, "pack.1", "pack[01]", "pack[1][1]", "v1.2[0]", "nothing"}
    | {f"pack[{index}]" for index in range(4)}
    | {form.format(job) for job in (1, 2, 3) for form in ("j{}", "j{}.1", "j{}.2", "j{}[1]")}
)


@asynccontextmanager
async def cluster(path):
    """Yield a function that returns a client which speaks as the given user."""
    bus = MemoryBus()
    tasks = [asyncio.create_task(run) for run in (run_scheduler(bus, path), run_queue_watcher(bus))]

    def client_of(user):
        own = MemoryBus(user)
        own.publish, own.enqueue, own._awaited = bus.publish, bus.enqueue, bus._awaited
        return Client(bus=own, patience=60)

    try:
        await client_of("ann").nodes()
        yield client_of
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


def spec(name="", size=0, after=()):
    array = ArraySpec(ranges=[(0, size - 1, 1)]) if size else None
    return JobSpec(name=name, command="true", array=array, after=list(after))


async def act_at_random(client_of, dice):
    for step in range(12):
        client = client_of(dice.choice(USERS))
        if step < 3 or dice.random() < 0.4:
            await client.submit(spec(dice.choice(NAMES), dice.choice((0, 2, 3))))
        else:  # A hold on a task introduces it.
            await or_none(
                dice.choice((client.cancel, client.cancel, client.hold))(dice.choice(REFS))
            )


async def or_none(call):
    try:
        return await call
    except BadInput:
        return None


def read_or_none(read):
    try:
        return read()
    except BadInput:
        return None


def from_log(replayer, ref, user):
    """Return the id that each command which reads a log takes the reference to mean."""
    return {
        "why": read_or_none(lambda: explain(replayer, ref, user=user).job),
        "history": read_or_none(lambda: history_of(replayer, ref, user=user).id),
        "logs --log": read_or_none(lambda: replayer.job(ref, user=user)[1].id),
    }


def decide(replayer, request):
    """Return the core's decision on a request, made on a copy of the state at the log's end."""
    state = replayer.state_at(Position())
    request = attach_past(state, request, replayer.source.log)
    return Scheduler(State(state.snapshot)).decide([request], state.at_us)


def dependency_of(decision):
    for fact in decision.facts:
        if isinstance(fact, facts.JobCancelling):
            return fact.cause
        if isinstance(fact, facts.JobDeferred):
            return fact.after[0]
    return None


@pytest.mark.parametrize("seed", range(8))
async def test_all_commands_agree_on_every_reference(seed, tmp_path):
    log, kinds = tmp_path / "log.db", Counter()
    async with cluster(log) as client_of:
        await act_at_random(client_of, random.Random(seed))
        with replayer_of(log) as indexed, replayer_of(export(log)) as text:
            for user, ref in ((user, ref) for user in USERS for ref in REFS if ref):
                client = client_of(user)
                job = await or_none(client.job(ref))  # `logs` and `retry` begin with this.
                waited = await or_none(client._session.ask(WaitFor(refs=[ref]), Waited))
                submit = inputs.Submit(jobs=[spec(after=[ref])], key="probe", user=user)
                meant = {
                    "wait": waited and waited.jobs[0],
                    "--after": dependency_of(decide(indexed, submit)),
                    **from_log(indexed, ref, user),
                }
                assert meant == dict.fromkeys(meant, job and job.id), (user, ref)
                assert from_log(text, ref, user) == from_log(indexed, ref, user), (user, ref)

                [reply] = decide(indexed, inputs.Cancel(jobs=[ref], user=user)).replies
                assert bool(reply.error) == (job is None), (user, ref)
                if job and not job.outcome:
                    assert job.id in reply.jobs, (user, ref)
                elif job and not reply.jobs:
                    assert reply.notes == [f"{job.id} has already finished: cancelled"]
                kinds[job is None] += 1
    assert kinds[True] > 5 < kinds[False]


@pytest.mark.parametrize("seed", range(8))
async def test_a_retry_waits_for_the_job_that_after_meant(seed, tmp_path):
    dice = random.Random(seed)
    async with cluster(tmp_path / "log.db") as client_of:
        await act_at_random(client_of, dice)
        client, tried = client_of("ann"), 0
        # A job does not record when a task was introduced. That decides what `pack[01]` meant, and
        # what a task's id meant if that id, or its array's, was also some job's name.
        twins = {job.name for job in await client.jobs(finished=True) if looks_like_id(job.name)}
        for ref in dice.sample(REFS, len(REFS)):
            if ref == "pack[01]" or ((task := parse_task(ref)) and twins & {ref, task.array}):
                continue
            if tried == 6 or not (parent := await or_none(client.job(ref))):
                continue
            [child] = (await client.submit(spec(after=[ref]))).jobs
            if (await client.job(parent.id)).name != parent.name:
                continue  # A job is named like the task's id, so the id cannot be passed on.
            await client.submit(spec(ref))  # A later job of that name is not what `ref` meant.
            await client.cancel(child)
            again = (await retry_jobs(client, [child])).jobs[child]
            assert (await client.job(again)).spec.after == [parent.id], ref
            tried += 1
    assert tried
    with Source(tmp_path / "log.db", pytest.fail) as source:
        assert check(source.entries()).violations == []


def test_history_and_why_know_a_task_that_still_waits(tmp_path):
    scenario = """
        steps:
          - {at: 0, type: node.join, node: n1, capacity: {cpu: 1}}
          - {at: 1, type: job.submit, name: p4471923, duration: 1}
          - {at: 1, type: job.submit, name: secret-name, duration: 1}
          - {at: 1, type: job.submit, name: pack, array: 0-9, duration: 100}
    """
    with replayer_of(record(scenario, tmp_path / "log.db")) as replayer:
        at = replayer.position("50s")
        for ref in ("pack[9]", "j3.9"):
            story = history_of(replayer, ref, at)
            assert story.id == explain(replayer, ref, at).job == "j3.9"
            assert story.entries[0].fact.type == "array.submitted"
            assert {entry.fact.job for entry in story.entries} == {"j3"}
        assert history_of(replayer, "p4471923", at).id == "j1"


def test_on_a_live_cluster_a_name_prefers_the_asking_users_job(tmp_path):
    with Cluster(tmp_path / "c").up("--cpu", "1") as live:
        for user in ("ann", "bob"):
            live.env["ROTA_USER"] = user
            live.rota("submit", "--name", "same", "--", "echo", user)
        live.env["ROTA_USER"] = "ann"
        assert live.json("wait", "same")[0]["job"] == "j1"
        assert live.json("why", "same")["job"] == live.json("history", "same")["id"] == "j1"
        assert live.rota("logs", "same").stdout == "ann\n"
