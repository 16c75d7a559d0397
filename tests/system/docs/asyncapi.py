"""The AsyncAPI document, written from the types that the workers encode and decode."""

import json
import re
from importlib.metadata import version
from typing import NamedTuple, get_args

import msgspec

from rota_events import inputs
from rota_events.facts import FACT_TYPES
from rota_events.log.record import Record
from rota_events.model.config import Config
from rota_events.protocol import messages, queries, subjects, terminals, views
from rota_events.protocol.details import JobDetails
from rota_events.protocol.messages import Reply
from rota_events.protocol.publishing import Published
from rota_events.protocol.queries import Answer
from rota_replay.publish.keeper import KeptProgress, PlayKept
from rota_services.slurm.polls import PollRequest, PollResult


class StoredAck(msgspec.Struct):
    """JetStream's answer. It has stored the message at `seq` of `stream`, unless it has an `error`.

    This says nothing of what the scheduler will make of a submission.
    """

    stream: str = ""
    seq: int = 0
    error: dict = {}


class Channel(NamedTuple):
    """A subject, with the type of the reply to each type of body, or None if there is no reply."""

    address: str
    description: str
    bodies: dict


ANSWERS = {
    queries.ViewPools: queries.Pools,
    queries.ViewCluster: views.ClusterView,
    queries.ViewConfig: Config,
    queries.ShowJob: JobDetails,
    queries.RenewTerminal: queries.TerminalStatus,
    queries.ListFinished: list[views.JobView],
    queries.FindJobs: queries.Found,
    queries.WaitFor: queries.Waited,
    queries.RenewWait: queries.Waited,
    queries.EndWait: None,
    queries.ListOutstanding: list[str],
    queries.ReadRecords: queries.Records,
    queries.ListProblems: dict[str, str],
}
"""The value that answers each query. A test fails if a query has no line here."""

REQUESTS = get_args(inputs.AnyRequest)
REPORTS = (inputs.Join, inputs.Progress, inputs.Observe, messages.Heartbeat)
OUTPUT = {queries.ReadOutput: queries.Output}

CHANNELS = {
    "submit": Channel(
        "rota.submit.{user}",
        "The work queue. The scheduler's Reply follows on the subject in the header Rota-Reply, if "
        "that is under rota.inbox.{user}. A withdrawal must begin with its `type`, with no spaces.",
        dict.fromkeys((inputs.Submit, inputs.Withdraw), StoredAck),
    ),
    "submit-as-admin": Channel(
        "rota.submit.{user}~admin",
        "The work queue, for an admin who withdraws anybody's submission.",
        {inputs.Withdraw: StoredAck},
    ),
    "part": Channel(
        "rota.part.{id}.{index}.{user}",
        "A piece of a submission that is larger than one message.",
        {bytes: StoredAck},
    ),
    "intake": Channel(
        "rota.intake.{user}",
        "Submissions, from a queue-watcher to the scheduler.",
        {list[inputs.Submit | inputs.Reject | inputs.Withdraw]: list[Reply]},
    ),
    "control": Channel(
        "rota.control.{user}",
        "A user's requests about their own jobs.",
        {each: Reply for each in REQUESTS if issubclass(each, inputs.JobRequest)},
    ),
    "admin": Channel("rota.admin.{user}", "An admin's requests.", dict.fromkeys(REQUESTS, Reply)),
    "publish": Channel("rota.publish.{user}", "Test events.", {Published: list[Reply]}),
    "fakes": Channel(
        "rota.fakes.{user}",
        "Scenarios, for the process that the user's `rota publish --keep` has started.",
        {PlayKept: KeptProgress},
    ),
    "query": Channel(
        "rota.query.{user}",
        "Questions to the scheduler, which change nothing.",
        {each: Answer[ANSWERS.get(each)] for each in get_args(queries.AnyQuery)},
    ),
    "output": Channel("rota.output.{node}.{user}", "Reads a user's own jobs' output.", OUTPUT),
    "any-output": Channel("rota.any-output.{node}.{user}", "Reads any job's output.", OUTPUT),
    "terminal": Channel(
        "rota.terminal.{node}.{user}",
        "Reads and writes the terminal of a user's own job, for `rota shell`.",
        dict.fromkeys(get_args(terminals.AnyTerminalRequest), terminals.TerminalAnswer),
    ),
    "report": Channel(
        "rota.report.{node}",
        "A node's reports. The Reply is only a receipt: what the node must do comes in its Orders.",
        dict.fromkeys(REPORTS, Reply),
    ),
    "orders": Channel("rota.orders.{node}", "All that a node is told.", {messages.Orders: None}),
    "ask-slurm": Channel(
        "rota.ask-slurm.{node}",
        "Asks the queue-watcher for a poll of Slurm, which comes on rota.slurm.{node}.",
        {PollRequest: None},
    ),
    "slurm": Channel("rota.slurm.{node}", "A poll of Slurm.", {PollResult: None}),
    "provide": Channel("rota.provide.{pool}", "A provider's orders.", {messages.PoolOrder: None}),
    "provided": Channel("rota.provided.{pool}", "A provider's reports.", {inputs.Provided: Reply}),
    "records": Channel(subjects.RECORDS, "Each committed record of up to 8 MiB.", {Record: None}),
    **{
        f"fact.{name}": Channel(
            subjects.fact(name),
            f"Each committed {name}.",
            {kind: None, messages.OversizedFact: None},
        )
        for name, kind in FACT_TYPES.items()
    },
}

INTRODUCTION = (
    "The NATS subjects of a Rota cluster, as its workers see them. Bodies are JSON. In a subject, "
    "each byte of a name other than a letter, a digit, _ and - is written as %XX. Between Rota's "
    "own processes, a body that is larger than one message travels in parts."
)
INBOX = (
    "The request's reply subject: the client library's default inbox, or one under "
    "rota.inbox.USER. A request with any other is refused, and has no effect."
)
PLACE = {
    "seq": {"type": "integer", "description": "The fact's number in the log."},
    "at": {"type": "string", "format": "date-time"},
}


def name_of(kind):
    """Return a name such as `Answer-list-JobView`."""
    words = re.findall(r"[\w.]+", kind.__name__ if type(kind) is type else str(kind))
    return "-".join(word.rpartition(".")[2] for word in words if word != "class")


def as_draft_7(schema):
    """Rewrite what msgspec says in the words of JSON Schema 2020-12, which AsyncAPI lacks."""
    if isinstance(schema, list):
        return [as_draft_7(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    schema = {key: as_draft_7(each) for key, each in schema.items() if key != "discriminator"}
    if "prefixItems" in schema:
        schema["items"] = schema.pop("prefixItems")
    if isinstance(schema.get("description"), str):
        schema["description"] = " ".join(schema["description"].split())
    return schema


def ref(*path):
    return {"$ref": "/".join(["#", *path])}


def components(kinds):
    payloads, schemas = msgspec.json.schema_components(
        kinds, ref_template="#/components/schemas/{name}"
    )
    found = {}
    for kind, payload in zip(kinds, payloads, strict=True):
        if kind in FACT_TYPES.values():
            payload = {"allOf": [payload, {"properties": PLACE, "required": list(PLACE)}]}
        found[name_of(kind)] = {"payload": payload}
    found["bytes"] = {"contentType": "application/octet-stream"}
    assert len(found) == len(kinds), "two types of message have the same name"
    return as_draft_7({"messages": found, "schemas": schemas})


def channel(address, description, kinds):
    described = {"address": address, "description": description}
    if names := re.findall(r"{(\w+)}", address or ""):
        described["parameters"] = {name: {} for name in names}
    names = map(name_of, kinds)
    return described | {"messages": {name: ref("components", "messages", name) for name in names}}


def operation(name, body, reply):
    def messages_on(name, *kinds):
        listed = [ref("channels", name, "messages", name_of(kind)) for kind in kinds]
        return {"channel": ref("channels", name), "messages": listed}

    if reply is None:
        return {"action": "send", **messages_on(name, *CHANNELS[name].bodies)}
    replies = [reply] if reply is StoredAck else [reply, messages.OversizedAnswer]
    return {"action": "receive", **messages_on(name, body), "reply": messages_on("inbox", *replies)}


def document():
    pairs = [(name, *pair) for name, each in CHANNELS.items() for pair in each.bodies.items()]
    replies = [*dict.fromkeys(reply for *_, reply in pairs if reply), messages.OversizedAnswer]
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "Rota", "version": version("rota"), "description": INTRODUCTION},
        "defaultContentType": "application/json",
        "channels": {
            **{name: channel(*each) for name, each in CHANNELS.items()},
            "inbox": channel(None, INBOX, replies),
        },
        "operations": {
            f"{name}.{name_of(body)}" if reply else name: operation(name, body, reply)
            for name, body, reply in pairs
        },
        "components": components([*dict.fromkeys(body for _, body, _ in pairs), *replies]),
    }


def text():
    """Return the document with one line for each channel, operation, message and schema."""

    def written(value, depth):
        if not (depth and isinstance(value, dict)):
            return json.dumps(value)
        lines = (
            f"{json.dumps(key)}: {written(each, depth - (key != 'components'))}"
            for key, each in value.items()
        )
        return "{\n" + ",\n".join(lines) + "\n}"

    return written(document(), 2) + "\n"
