"""A subject is the address of a message. Its last token names the sender or the receiver.

NATS can restrict which subjects a connection uses, but not what it writes in a message's body. So
a receiver takes the user or node from the subject. It answers only into that sender's own inbox,
or into the default inbox of a NATS client library, on which nothing of Rota's listens.

| Subject                       | From          | To            | Body                      |
|-------------------------------|---------------|---------------|---------------------------|
| `rota.submit.USER`            | client        | work queue    | `Submit`, `Withdraw`      |
| `rota.submit.USER~admin`      | an admin      | work queue    | `Withdraw`, of anybody's  |
| `rota.part.ID.INDEX.USER`     | client        | work queue    | a piece of a large one    |
| `rota.intake.USER`            | queue-watcher | scheduler     | the same, and `Reject`s   |
| `rota.control.USER`           | client        | scheduler     | a request about own jobs  |
| `rota.admin.USER`             | client        | scheduler     | any request               |
| `rota.publish.USER`           | an admin      | scheduler     | `Published` test events   |
| `rota.fakes.USER`             | an admin      | their keeper  | a scenario, for `--keep`  |
| `rota.query.USER`             | client        | scheduler     | a query                   |
| `rota.output.NODE.USER`       | client        | node-manager  | `ReadOutput`              |
| `rota.any-output.NODE.USER`   | an admin      | node-manager  | the same, of anybody's    |
| `rota.terminal.NODE.USER`     | `rota shell`  | node-manager  | a `TerminalRequest`       |
| `rota.inbox.USER.ID.N`        | whoever asked | that user     | an answer                 |
| `rota.inbox.USER.ID.N.NODE`   | node-manager  | that user     | `Output`, a terminal's    |
| `rota.report.NODE`            | node-manager  | scheduler     | `Join`, `Progress`, beats |
| `rota.orders.NODE`            | scheduler     | node-manager  | `Orders`                  |
| `rota.ask-slurm.NODE`         | node-manager  | queue-watcher | `PollRequest`             |
| `rota.slurm.NODE`             | queue-watcher | node-manager  | `PollResult`              |
| `rota.provide.POOL`           | scheduler     | provider      | `PoolOrder`               |
| `rota.provided.POOL`          | provider      | scheduler     | `Provided`                |
| `rota.records`                | scheduler     | followers     | a record, as stored       |
| `rota.fact.TYPE`              | scheduler     | any reader    | one fact, with its `seq`  |
"""

import re
from functools import lru_cache
from urllib.parse import unquote

from rota_events.errors import BadInput

RECORDS = "rota.records"

ALL_FACTS = "rota.fact.>"
ALL_SUBMIT = "rota.submit.*"
ALL_PARTS = "rota.part.*.*.*"
ALL_INTAKE = "rota.intake.*"
ALL_CONTROL = "rota.control.*"
ALL_ADMIN = "rota.admin.*"
ALL_PUBLISH = "rota.publish.*"
ALL_QUERY = "rota.query.*"
ALL_REPORT = "rota.report.*"
ALL_ORDERS = "rota.orders.*"
ALL_SLURM_QUESTIONS = "rota.ask-slurm.*"
ALL_PROVIDE = "rota.provide.*"
ALL_PROVIDED = "rota.provided.*"

CROSS_ACCOUNT_REPLIES = "_R_."
"""Starts the reply subject that NATS gives to a request which it passes to another account."""

_PLAIN_INBOX = re.compile(r"(_INBOX|_R_)(\.[\w-]{1,64}){1,4}", re.ASCII)
_OUTPUT, _ANY_OUTPUT = "rota.output.", "rota.any-output."
_TERMINAL = "rota.terminal."
_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")
_EMPTY = "%"
AS_ADMIN = "~admin"
"""Ends an admin's subject in the work queue. No escaped name ends so."""


def _spell_out(match: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in match[0].encode(errors="surrogatepass"))


@lru_cache(maxsize=16384)
def escape(name: str) -> str:
    """Return a name as one token of a subject, with no wildcard, dot or space in it.

    Different names give different tokens.
    """
    return _UNSAFE.sub(_spell_out, name) or _EMPTY


def speaker(subject: str) -> str:
    """Return the user, node or pool that a subject ends in.

    Raise BadInput unless it is spelt as `escape` spells it, so that each name has only one
    spelling.
    """
    token = subject.rpartition(".")[2]
    name = unquote(token)
    if escape(name) != token:
        raise BadInput(f"the subject {subject[:100]!r} does not end in an escaped name")
    return name


def may_answer(subject: str, reply: str) -> bool:
    """Return whether a request on `subject` may be answered at `reply`.

    Unchecked, a speaker could have the answer sent to any subject, such as that of a node's orders.
    """
    return is_own_inbox(subject, reply) or is_plain_inbox(reply)


def describe_unsafe_reply(subject: str, reply: str) -> str:
    """Return why a request on `subject` is refused for its reply subject."""
    return f"no answer may be sent to {reply[:100]!r}: use an inbox under {inbox(speaker(subject))}"


def is_plain_inbox(reply: str) -> bool:
    """Return whether a client library chose `reply`, or NATS did to lead back to another account.

    Such an inbox takes a single message.
    """
    return bool(_PLAIN_INBOX.fullmatch(reply))


def is_own_inbox(subject: str, reply: str) -> bool:
    """Return whether `reply` is in the inbox of the speaker of `subject`."""
    prefix = f"rota.inbox.{subject.rpartition('.')[2]}."
    rest = reply.removesuffix(answerer(subject))[len(prefix) :]
    return reply.startswith(prefix) and bool(
        re.fullmatch(r"[\w-]{1,64}(\.[\w-]{1,64}){0,3}", rest, re.ASCII)
    )


def answerer(subject: str) -> str:
    """Return the suffix that a reply subject must have.

    It is `.NODE` if a node is asked, so that no other node can answer, and otherwise empty.
    """
    asks_a_node = subject.startswith((_OUTPUT, _ANY_OUTPUT, _TERMINAL))
    return f".{subject.split('.')[2]}" if asks_a_node else ""


def is_for_any_output(subject: str) -> bool:
    return subject.startswith(_ANY_OUTPUT)


def inbox(user: str) -> str:
    return f"rota.inbox.{escape(user)}"


def submit(user: str) -> str:
    return f"rota.submit.{escape(user)}"


def part(submit_subject: str, whole: str, index: int | str) -> str:
    return f"rota.part.{escape(whole)}.{index}.{submit_subject.rpartition('.')[2]}"


def intake(user: str) -> str:
    return f"rota.intake.{escape(user)}"


def control(user: str) -> str:
    return f"rota.control.{escape(user)}"


def admin(user: str) -> str:
    return f"rota.admin.{escape(user)}"


def publish(user: str) -> str:
    return f"rota.publish.{escape(user)}"


def fakes(user: str) -> str:
    return f"rota.fakes.{escape(user)}"


def fact(fact_type: str) -> str:
    return f"rota.fact.{fact_type}"


def query(user: str) -> str:
    return f"rota.query.{escape(user)}"


def output(node: str, user: str, admin: bool = False) -> str:
    return f"{_ANY_OUTPUT if admin else _OUTPUT}{escape(node)}.{escape(user)}"


def all_output(node: str, admin: bool = False) -> str:
    return f"{_ANY_OUTPUT if admin else _OUTPUT}{escape(node)}.*"


def terminal(node: str, user: str) -> str:
    return f"{_TERMINAL}{escape(node)}.{escape(user)}"


def all_terminals(node: str) -> str:
    return f"{_TERMINAL}{escape(node)}.*"


def report(node: str) -> str:
    return f"rota.report.{escape(node)}"


def orders(node: str) -> str:
    return f"rota.orders.{escape(node)}"


def slurm_question(node: str) -> str:
    return f"rota.ask-slurm.{escape(node)}"


def slurm_poll(node: str) -> str:
    return f"rota.slurm.{escape(node)}"


def provide(pool: str) -> str:
    return f"rota.provide.{escape(pool)}"


def provided(pool: str) -> str:
    return f"rota.provided.{escape(pool)}"
