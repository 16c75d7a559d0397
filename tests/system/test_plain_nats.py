"""A program that has only nats-py, with and without access control. All that it sends and hears
must fit the AsyncAPI document.
"""

import base64
import json
import re
import signal
import subprocess
from contextlib import asynccontextmanager

import nats
import pytest
from jsonschema import Draft7Validator

from rota import JobSpec
from rota_events.bus.connection import find_connection, read_connection
from rota_events.bus.login import _login_options
from rota_events.bus.nats import flush_fully
from tests.support.cluster import PATIENCE, ROTA, Cluster, until
from tests.support.lab import Lab
from tests.system.docs.asyncapi import document

API = document()
JOIN = {"type": "node.join", "node": "f1", "incarnation": 1, "home": "publish-me", "test": True}
JOIN["capacity"] = {"cpu_milli": 1000}
REMOVE = {"type": "node.remove", "node": "f1", "force": True, "test": True}


def fits(reference, body):
    message = API
    for key in reference["$ref"].split("/")[1:]:
        message = message[key]
    if "$ref" in message:
        return fits(message, body)
    schema = {"allOf": [message["payload"]], "components": API["components"]}
    return Draft7Validator(schema).is_valid(body)


def operation_for(subject, body):
    for operation in API["operations"].values():
        address = API["channels"][operation["channel"]["$ref"].rpartition("/")[2]]["address"]
        on_subject = re.fullmatch(re.sub(r"{\w+}", "[^.~]+", address), subject)
        if on_subject and any(fits(each, body) for each in operation["messages"]):
            return operation
    raise AssertionError(f"the document has nothing like {body} on {subject}")


class Program:
    def __init__(self, client, user):
        self.client, self.user = client, user

    async def send(self, kind, data):
        answer = await self.client.request(f"rota.{kind}.{self.user}", data, PATIENCE)
        return json.loads(answer.data)

    async def ask(self, kind, body):
        answer = await self.send(kind, json.dumps(body).encode())
        replies = operation_for(f"rota.{kind}.{self.user}", body)["reply"]["messages"]
        assert any(fits(each, answer) for each in replies), answer
        return answer

    async def listen(self, pattern):
        heard = []

        async def keep(message):
            heard.append((message.subject, json.loads(message.data)))

        await self.client.subscribe(pattern, cb=keep)
        await flush_fully(self.client, PATIENCE)
        return heard


@asynccontextmanager
async def connected(connection):
    client = await nats.connect(connection.url, **_login_options(connection))
    try:
        yield Program(client, connection.user)
    finally:
        await client.close()


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("plain") / "c") as cluster:
        yield cluster.up("--cpu", "1", "--allow-test-events")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("plain") / "head").init() as lab:
        yield lab.add(vic="viewer").up("--cpu", "1", "--allow-test-events")


@pytest.fixture(params=["private", "lab"])
def cluster(request):
    return request.getfixturevalue(request.param)


async def test_a_fake_node_is_added_and_removed_and_its_facts_are_heard(cluster):
    admin = find_connection(cluster.folder)
    reader = read_connection(cluster.file("vic")) if admin.enrolled else admin
    async with connected(admin) as program, connected(reader) as listener:
        heard = await listener.listen("rota.fact.>")
        replies = await program.ask("publish", {"run": "r", "inputs": [JOIN, REMOVE], "last": True})
        await until(lambda: len(heard) == 3)
    assert [reply.get("error") for reply in replies] == [None, None]
    kinds = ["node.joined", "node.leaving", "node.removed"]
    assert [subject for subject, _ in heard] == [f"rota.fact.{kind}" for kind in kinds]
    exported = cluster.rota("log", "export").stdout.splitlines()[-3:]
    assert [fact for _, fact in heard] == [json.loads(line) for line in exported]
    assert all(operation_for(*each) for each in heard)


async def test_a_job_is_submitted_waited_for_and_read(cluster):
    submit = {"type": "job.submit", "key": "k", "jobs": [{"command": "echo hi", "cwd": "/"}]}
    connection = find_connection(cluster.folder)
    if connection.enrolled:  # A root node runs it under the submitter's account.
        connection = read_connection(cluster.add(daemon="submitter").file("daemon"))
        cluster.rota("cluster", "reload")
    async with connected(connection) as program:
        ended = await program.listen("rota.fact.job.finished")
        assert (await program.ask("submit", submit))["stream"]
        [(_, fact)] = await until(lambda: ended)
        job = fact["job"]
        output = await program.ask("output.local-1", {"job": job, "attempt": 1})
        assert base64.b64decode(output["data"]) == b"hi\n"
        late = await program.ask("control", {"type": "job.cancel", "jobs": [job]})
        assert not late.get("jobs")
        queries = [{"type": each} for each in ("cluster", "pools", "records", "outstanding")]
        queries += [{"type": each, "refs": [job]} for each in ("jobs", "wait")]
        queries += [{"type": "finished", "after": 0, "upto": 99}, {"type": "problems"}]
        queries += [{"type": "config"}, {"type": "show", "ref": job}]
        for query in queries:
            assert "value" in await program.ask("query", query)
        assert await program.ask("query", {"type": "end-wait", "name": "w"}) == {}


def test_fakes_are_kept_under_access_control(lab):
    join = "{type: node.join, node: kept, capacity: {cpu: 1}}"
    assert lab.json("publish", "--keep", "--event", join)["kept"] == ["kept"]
    assert lab.json("publish", "--clear")["cleared"] == ["kept"]


async def test_a_request_that_cannot_be_answered_is_refused_in_the_log(private):
    before = len(private.facts())
    hold = json.dumps({"type": "node.hold", "node": "local-1"}).encode()
    async with connected(find_connection(private.folder)) as program:
        refusals = await program.listen("rota.fact.input.refused")
        await program.client.publish(f"rota.admin.{program.user}", hold, reply="my.own.inbox")
        [(_, refusal)] = await until(lambda: refusals)
    assert "no answer may be sent to 'my.own.inbox'" in refusal["reason"]
    assert [fact.type for fact in private.facts()[before:]] == ["input.refused"]


@pytest.mark.parametrize(
    ("second", "error"),
    [
        (JOIN | {"incarnation": "1"}, "Expected `int`, got `str` - at `$.inputs[1].incarnation`"),
        (REMOVE | {"forse": True}, "'forse' (did you mean 'force'?) - at `$.inputs[1]`"),
        ({"type": "node.jion"}, "'node.jion' - at `$.inputs[1].type`"),
        (REMOVE | {"test": False}, 'it lacks "test": true - at `$.inputs[1]`'),
        (REMOVE | {"node": "local-1"}, "local-1, which is a real node - at `$.inputs[1]`"),
        (JOIN | {"capacity": {"cpu": 4}}, "cpu_milli, not cpu - at `$.inputs[1]`"),
    ],
)
async def test_a_malformed_event_gets_its_place_and_cause_and_changes_nothing(
    private, second, error
):
    before = len(private.facts())
    published = {"run": "bad", "inputs": [JOIN | {"node": "f2"}, second]}
    async with connected(find_connection(private.folder)) as program:
        [reply] = await program.send("publish", json.dumps(published).encode())
        [lease] = await program.ask("publish", {"run": "another", "last": True})
    assert reply["seq"] == 0 and reply["error"].endswith(error)
    assert "error" not in lease
    assert {fact.type for fact in private.facts()[before:]} <= {"input.refused"}


async def test_a_misspelt_field_does_not_widen_a_request_or_a_query(private):
    async with connected(find_connection(private.folder)) as program:
        cancel = await program.send("admin", b'{"type": "job.cancel", "all": true, "queu": "x"}')
        query = await program.send("query", b'{"type": "jobs", "ref": ["j1"]}')
        broken = await program.send("admin", b'{"type": "job.cancel",,}')
    assert "did you mean 'queue'" in cancel["error"] and "did you mean 'refs'" in query["error"]
    assert "(byte 22)" in broken["error"]


async def test_a_program_with_rotas_own_inbox_may_still_send_unknown_fields(cluster):
    job = {"command": "true", "hold": True, "cpu": 4}
    requests = [
        ("submit", {"type": "job.submit", "key": "extra", "jobs": [job]}, "'cpu' - at `$.jobs[0]`"),
        ("control", {"type": "job.cancel", "all": True, "trace": 1}, "'trace' - at `$`"),
    ]
    async with connected(find_connection(cluster.folder)) as program:
        inbox = f"rota.inbox.{program.user}.mine.1"
        answers = await program.listen(inbox)

        async def ask(kind, body):
            subject, data = f"rota.{kind}.{program.user}", json.dumps(body).encode()
            await program.client.publish(subject, data, headers={"Rota-Reply": inbox})
            await until(lambda: answers)
            return answers.pop()[1]

        for kind, body, note in requests:
            reply = await ask(kind, body)
            assert reply["jobs"] and reply["notes"][-1] == f"ignored: Unknown field {note}"
        [reply] = await ask("publish", {"run": "old", "last": True, "trace": 1})
        assert "error" not in reply and "'trace'" in reply["notes"][0]
        assert "value" in await ask("query", {"type": "pools", "trace": 1})


async def test_a_submission_that_cannot_be_answered_is_refused_in_the_log(private):
    before = len(private.facts())
    submit = json.dumps({"key": "astray", "jobs": [{"command": "true"}]}).encode()
    async with connected(find_connection(private.folder)) as program:
        refusals, strays = (
            await program.listen("rota.fact.input.*"),
            await program.listen("_INBOX.x"),
        )
        subject, headers = f"rota.submit.{program.user}", {"Rota-Reply": "_INBOX.x"}
        await program.client.publish(subject, submit, headers=headers)
        [(_, refusal)] = await until(lambda: refusals)
        found = await program.ask("query", {"type": "jobs", "key": "astray"})
    assert found["value"]["refusal"] == refusal["reason"] and not strays
    assert [fact.type for fact in private.facts()[before:]] == ["input.refused"]


async def test_watch_shows_what_the_workers_say_and_the_document_describes_it(private):
    watching = subprocess.Popen(
        [*ROTA, "watch"], env=private.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    assert "watching" in watching.stderr.readline()
    async with connected(find_connection(private.folder)) as program, private.client() as client:
        patterns = (
            "rota.report.*",
            "rota.orders.*",
            "rota.intake.*",
            "rota.records",
            "rota.fact.>",
        )
        heard = [await program.listen(each) for each in patterns]
        [job] = (await client.submit(JobSpec(command="exit 3", name="seen"), timeout=None)).jobs
        await client.wait(job)
        await until(lambda: all(heard))
    assert all(operation_for(*each) for messages in heard for each in messages)
    lines = []
    while not lines or "job.finished" not in lines[-1]:
        lines.append(" ".join(watching.stdout.readline().split()[1:]))
        assert lines[-1]
    watching.send_signal(signal.SIGINT)
    watching.communicate(timeout=PATIENCE)
    allocation = private.facts("allocation.made")[-1].allocation
    assert watching.returncode == 0
    assert lines[0] == f"{program.user} -> scheduler job.submit seen"
    assert f"scheduler -> local-1 start {allocation} for {job} (cpu 1)" in lines
    assert f"local-1 -> scheduler {allocation} exited with code 3" in lines
    assert not any("heartbeat" in line or "receipt" in line for line in lines)


async def test_many_facts_come_in_order_and_nothing_comes_in_parts(private):
    never = {"cpu_milli": 999_000}
    huge = JobSpec(command=["true", *["x" * 100_000] * 11], resources=never)
    async with connected(find_connection(private.folder)) as program, private.client() as client:
        heard = await program.listen("rota.fact.>")
        many = [JobSpec(command="true", resources=never)] * 500
        jobs = (await client.submit([huge, *many], timeout=None)).jobs
        found = await program.ask("query", {"type": "jobs", "refs": jobs[:1]})
        last = (await client.cancel(*jobs)).seq
        await until(lambda: heard and heard[-1][1]["seq"] >= last)
    assert found["oversized"] > 1 << 20 and heard[0][1]["oversized"] > 1 << 20
    assert operation_for(*heard[0])
    seqs = [fact["seq"] for _, fact in heard]
    assert len(seqs) > 1000 and seqs == list(range(seqs[0], seqs[-1] + 1))
