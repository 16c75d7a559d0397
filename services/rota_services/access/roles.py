"""Says what each role may send and receive, as NATS accounts.

Permissions do not cover reply subjects: within one account, a member could have any answer
delivered to any subject. So the workers alone are in the cluster's account, and every other member
has an account to itself, which imports just that member's subjects. A reply subject then leads
nowhere that its sender could not publish to anyway. The permissions repeat the imports only so that
a denial is an error, and not silence.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec import Struct

from rota_events.bus.credentials import Role
from rota_events.protocol import subjects
from rota_events.protocol.subjects import escape

CLUSTER_ACCOUNT = "ROTA"
PROBE_SUBJECT = "rota.probe"
PEOPLE = ("viewer", "submitter", "admin")

Block = dict[str, Any]


class ClusterMember(Struct, frozen=True, kw_only=True):
    """A person, node or worker that may connect. `key` is the public half of its NKey."""

    name: str
    role: Role
    key: str


class SubjectRights(NamedTuple):
    """The subjects that a member may use.

    It `subscribes` to what workers send, and `receives` what other members may send too. NATS does
    not pass what came in by a service import on to a stream import. So for `receives`, it is the
    cluster's account that imports from the member's. What it sends on its `local` subjects stays in
    its own account, unless it answers a request that came from another.
    """

    sends: list[str]
    subscribes: list[str]
    receives: list[str]
    local: tuple[str, ...] = ()


def rights_of(member: ClusterMember) -> SubjectRights:
    name, token = member.name, escape(member.name)
    if member.role not in PEOPLE:
        return _node_rights("*" if member.role == "fleet" else token)
    sends, subscribes = [subjects.query(name)], [subjects.RECORDS, subjects.ALL_FACTS]
    inbox = f"{subjects.inbox(name)}.>"
    if member.role != "viewer":
        sends += [subjects.submit(name), subjects.control(name)]
        sends += [f"rota.part.*.*.{token}", f"rota.output.*.{token}", f"rota.terminal.*.{token}"]
    if member.role == "admin":
        sends += [subjects.submit(name) + subjects.AS_ADMIN]
        sends += [subjects.admin(name), f"rota.any-output.*.{token}"]
        # `rota publish` plays nodes and providers.
        sends += [subjects.publish(name), subjects.ALL_REPORT]
        subscribes += [subjects.ALL_ORDERS, subjects.ALL_PROVIDE]
        return SubjectRights(sends, subscribes, [inbox], local=(subjects.fakes(name), inbox))
    return SubjectRights(sends, subscribes, [inbox])


def _node_rights(token: str) -> SubjectRights:
    return SubjectRights(
        sends=[f"rota.report.{token}", f"rota.ask-slurm.{token}", f"rota.inbox.*.*.*.{token}"],
        subscribes=[f"rota.orders.{token}", f"rota.slurm.{token}"],
        receives=[f"rota.{kind}.{token}.*" for kind in ("output", "any-output", "terminal")],
        local=(f"{subjects.CROSS_ACCOUNT_REPLIES}>",),
    )


def accounts(members: Iterable[ClusterMember], probe_key: str) -> Block:
    """Return the `accounts` block of a server's configuration.

    The probe may send only to PROBE_SUBJECT, which shows that a server has read this block.
    """
    cluster: Block = {
        "jetstream": "enabled",
        "users": [],
        "exports": [{"service": "rota.>"}, {"stream": "rota.>"}],
        "imports": [],
    }
    found = {CLUSTER_ACCOUNT: cluster}

    def admit(account: str, key: str, rights: SubjectRights) -> None:
        if account not in found:
            found[account] = _account(rights)
            cluster["imports"] += _imports("service", account, rights.receives)
        permissions = {"publish": {"allow": [*rights.sends, *rights.local]}}
        found[account]["users"].append({"nkey": key, "permissions": permissions})

    admit(f"probe-{probe_key}", probe_key, SubjectRights([PROBE_SUBJECT], [], []))
    for member in members:
        if member.role == "worker":
            cluster["users"].append({"nkey": member.key})
        else:
            # Fleets share one, as they have the same rights and a subject is imported only once.
            account = "fleet" if member.role == "fleet" else f"{member.role}-{member.key}"
            admit(account, member.key, rights_of(member))
    return found


def _account(rights: SubjectRights) -> Block:
    return {
        "users": [],
        "exports": [{"service": each, "accounts": [CLUSTER_ACCOUNT]} for each in rights.receives],
        "imports": _imports("service", CLUSTER_ACCOUNT, rights.sends)
        + _imports("stream", CLUSTER_ACCOUNT, rights.subscribes),
    }


def _imports(kind: str, account: str, imported: list[str]) -> list[Block]:
    return [{kind: {"account": account, "subject": subject}} for subject in imported]
