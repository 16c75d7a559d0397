"""What each role can and cannot do, on a real server with the configuration that Rota writes.

A forgery is looked for from inside the cluster's account, after an allowed message from the same
connection has arrived: so its absence is not a matter of timing.
"""

import asyncio
import os
from contextlib import asynccontextmanager

import pytest

from rota_events import inputs
from rota_events.bus import Message, encode
from rota_events.bus.nats import flush_fully
from rota_events.bus.pages import PAGE_BYTES
from rota_events.errors import BadInput
from rota_events.model.spec import JobSpec
from rota_events.protocol import subjects
from rota_events.protocol.queries import EndWait, ReadOutput, ViewCluster
from tests.support.cluster import eventually, until
from tests.support.lab import Lab

# Accounts that every Linux has, since a node that is root runs jobs as their submitters.
ANN, EVE = "daemon", "bin"
ODD = 'a.b *>"}\\ $HOME/../é'
JOB = JobSpec(command="echo private", cwd="/")
VIEW = encode(ViewCluster(jobs=False))

OTHERS = [
    subjects.report("n1"),
    subjects.orders("n1"),
    subjects.RECORDS,
    subjects.fact("node.removed"),
    subjects.fakes("ada"),
    subjects.submit(ANN),
    subjects.control(ANN),
    subjects.query(ANN),
    subjects.output("n1", ANN),
    subjects.terminal("n1", ANN),
    subjects.inbox(ANN) + ".x.0",
    subjects.inbox(ANN) + ".x.0.n1",
    subjects.slurm_question("n1"),
    subjects.slurm_poll("n1"),
    subjects.provided("big"),
    subjects.provide("big"),
    "$JS.API.STREAM.PURGE.ROTA_SUBMISSIONS",
    "$JS.API.CONSUMER.CREATE.ROTA_SUBMISSIONS",
]


def above_their_station(name):
    own = (subjects.admin, subjects.intake, subjects.publish)
    as_admin = subjects.output("n1", name, admin=True), subjects.submit(name) + subjects.AS_ADMIN
    return [*OTHERS, *(each(name) for each in own), *as_admin]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("roles") / "head").init() as lab:
        lab.add(**{ANN: "submitter", EVE: "submitter", ODD: "submitter"})
        lab.add(vic="viewer", ada="admin", n1="node", n2="node")
        lab.up("--nodes", "0").node("n1")
        eventually(lambda: lab.facts("node.joined"), "the node")
        yield lab


@asynccontextmanager
async def overhearing(bus):
    heard = []

    async def keep(message):
        heard.append(message)

    await bus.client.subscribe(">", cb=keep)
    await flush_fully(bus.client, 60)
    yield heard


async def run_as(lab, name, job=JOB):
    async with lab.client_of(name) as client:
        (submitted,) = (await client.submit(job, timeout=None)).jobs
        return (await client.wait(submitted))[0]


async def output_for(lab, name, job):
    async with lab.client_of(name) as client:
        return b"".join([chunk async for chunk in client.output(job)])


@pytest.mark.parametrize("name", [EVE, "vic", ODD, "n2"])
async def test_the_server_denies_what_is_not_theirs(lab, name):
    allowed = subjects.report(name) if name == "n2" else subjects.query(name)
    forbidden = above_their_station(name)
    if name in ("vic", "n2"):
        forbidden += [subjects.submit(name), subjects.control(name), subjects.output("n1", name)]
    async with (
        lab.bus_of("worker") as inside,
        overhearing(inside) as heard,
        lab.bus_of(name) as bus,
    ):
        for subject in forbidden:
            with pytest.raises(BadInput, match="permission denied"):
                await bus.request(subject, b"forged", 60)
        bus.publish(allowed, b"allowed")
        await until(lambda: b"allowed" in [each.data for each in heard])
    assert b"forged" not in [each.data for each in heard]


async def test_a_submitter_gets_pages_and_may_look_for_its_queued_submissions(lab):
    long = os.urandom(3 * PAGE_BYTES)
    async with lab.bus_of("worker") as inside, lab.bus_of(EVE) as bus:
        asked = subjects.query(EVE)
        assert not await bus.has_queued(subjects.submit(EVE))
        await inside.subscribe(asked, lambda message: inside.answer(message, long))
        end_wait = encode(EndWait(name="which the scheduler does not answer"))
        assert await bus.request(asked, end_wait, 60) == long


async def test_a_reply_subject_leads_nowhere(lab):
    """Neither the scheduler's answer, nor a node's, nor JetStream's, nor the queue-watcher's."""
    targets = [
        subjects.orders("n9"),
        subjects.report("n9"),
        subjects.admin(EVE),
        subjects.submit("ada"),
        subjects.inbox("ada") + ".x.0",
        "$JS.API.STREAM.DELETE.ROTA_SUBMISSIONS",
    ]
    receipt = "$JS.ACK.ROTA_SUBMISSIONS.queue-watcher.1.1.1.1.1"  # an import would not rewrite it
    asked = [subjects.query(EVE), subjects.output("n1", EVE), subjects.submit(EVE)]
    async with lab.bus_of("worker") as inside, overhearing(inside) as heard:
        async with lab.client_of(EVE) as client:
            for target in [*targets, receipt]:
                for subject in asked:
                    for headers in (None, {"Rota-Reply": target}):
                        await client.bus.client.publish(subject, VIEW, target, headers)
            (job,) = (await client.submit(JOB, timeout=None)).jobs
            await client.wait(job)
            assert [chunk async for chunk in client.output(job)] == [b"private\n"]
        await until(lambda: any(b"cHJpdmF0ZQo" in each.data for each in heard))  # that output
    assert len(
        [each for each in heard if each.data == VIEW and each.reply.startswith("_R_.")]
    ) == 6 * len(targets)
    assert receipt not in [each.reply for each in heard]
    assert {each.subject for each in heard} & set(targets) == set()


async def test_a_body_cannot_claim_another_name(lab):
    claim = inputs.Submit(jobs=[JOB], key="claim", user=ANN, admin=True)
    async with lab.client_of(EVE) as client:
        await client.bus.enqueue(Message(subjects.submit(EVE), encode(claim)))

        async def submitted():
            return (await client.find(key="claim")).jobs

        assert [job.user for job in await until(submitted)] == [EVE]


async def test_only_its_owner_or_an_admin_cancels_a_job(lab):
    async with lab.client_of(ANN) as ann:
        never = JobSpec(command="true", resources={"cpu_milli": 999_000})
        first, second = (await ann.submit([never, never], timeout=None)).jobs
        async with lab.client_of(EVE) as eve:
            with pytest.raises(BadInput, match=f"belongs to {ANN}"):
                await eve.send(inputs.Cancel(jobs=[first], user=ANN, admin=True))
            with pytest.raises(BadInput, match="only an admin"):
                await eve.hold_node("n1")
        assert (await ann.cancel(first)).jobs == [first]
    async with lab.client_of("ada") as ada:
        assert (await ada.cancel(second)).jobs == [second]


async def test_only_its_owner_or_an_admin_withdraws_a_submission(lab):
    async with lab.client_of(ANN) as ann:
        never = JobSpec(command="true", resources={"cpu_milli": 999_000})
        made = await ann.submit(never, timeout=None)
    async with lab.client_of(EVE) as eve:
        with pytest.raises(BadInput, match="or an admin"):
            await eve.withdraw(made.key, user=ANN)
        claim = encode(inputs.Withdraw(key=made.key, owner=ANN, user=ANN, admin=True))
        await eve.bus.enqueue(Message(subjects.submit(EVE), claim))
        await until(lambda: any("withdraw" in each.input for each in lab.facts("input.refused")))
    async with lab.client_of("ada") as ada:
        assert (await ada.withdraw(made.key, user=ANN)).jobs == made.jobs


async def test_output_is_for_its_owner_and_admins(lab):
    job = (await run_as(lab, ANN)).job
    assert await output_for(lab, ANN, job) == await output_for(lab, "ada", job) == b"private\n"
    with pytest.raises(BadInput, match="owner and admins"):
        await output_for(lab, EVE, job)
    with pytest.raises(BadInput, match="the viewer 'vic' may not read jobs' output"):
        await output_for(lab, "vic", job)


async def test_members_overhear_only_what_is_theirs(lab):
    async with (
        lab.bus_of("n2") as node,
        lab.bus_of(EVE) as eve,
        overhearing(node) as by_node,
        overhearing(eve) as by_eve,
        lab.bus_of("worker") as inside,
    ):
        assert await output_for(lab, ANN, (await run_as(lab, ANN)).job)
        for last in (subjects.orders("n2"), subjects.inbox(EVE) + ".last"):
            inside.publish(last, b"last")
        await until(lambda: all(b"last" in [m.data for m in each] for each in (by_node, by_eve)))
    assert {each.subject for each in by_node} == {subjects.orders("n2")}
    facts = {each.subject for each in by_eve if each.subject.startswith("rota.fact.")}
    assert subjects.fact("job.finished") in facts
    others = {each.subject for each in by_eve} - facts
    assert others == {subjects.RECORDS, subjects.inbox(EVE) + ".last"}


async def test_a_node_that_knows_an_inbox_cannot_answer_for_another(lab):
    job = (await run_as(lab, ANN)).job
    subject = subjects.output("n1", ANN)
    async with lab.bus_of(ANN) as ann, lab.bus_of("n2") as node, overhearing(ann) as heard:
        with ann.expecting(subject) as (reply, answer):
            for guess in (reply, reply.removesuffix(".n1"), reply.replace(".n1", ".n2")):
                node.publish(guess, b"forged")
            await until(lambda: heard)
            ann.publish(subject, encode(ReadOutput(job=job, attempt=1)), reply)
            assert b"forged" not in await asyncio.wait_for(answer, 60)
    assert [each.subject[-3:] for each in heard if each.data == b"forged"] == [".n2"]


async def test_a_node_cannot_name_another_in_a_report(lab):
    async with lab.bus_of("n2") as node:
        join = inputs.Join(node="n3", incarnation=1, home="h", capacity={"cpu_milli": 1000})
        node.publish(subjects.report("n2"), encode(join))
        await until(lambda: any("may not speak" in f.reason for f in lab.facts("input.refused")))
    assert [fact.node for fact in lab.facts("node.joined")] == ["n1"]


async def test_an_odd_name_is_a_name_and_large_messages_cross_accounts(lab):
    large = [
        JobSpec(command=["true", "x" * 100_000], resources={"cpu_milli": 999_000})
        for _ in range(12)
    ]
    async with lab.client_of(ODD) as client:
        jobs = (await client.submit(large, timeout=None)).jobs
        found = (await client.find(*jobs)).jobs
        assert [(job.user, job.spec.command) for job in found] == [(ODD, large[0].command)] * 12
        await client.cancel(*jobs)
    async with lab.client_of("vic") as viewer:
        with pytest.raises(BadInput, match="may not submit jobs"):
            await viewer.submit(large)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run a job as another user")
async def test_a_root_node_runs_jobs_as_their_submitters_with_no_flag(lab):
    command = f"id -un; env; cat {lab.file('n1')}"
    job = await run_as(lab, ANN, JobSpec(command=command, cwd="/"))
    user, rest = (await output_for(lab, ANN, job.job)).decode().split("\n", 1)
    assert user == ANN
    assert "Permission denied" in rest
    assert "ROTA_CREDENTIALS" not in rest
    assert "has no account" in (await run_as(lab, ODD)).reason
