"""Keeps a cluster's members in its folder, and writes the servers' configuration from them.

| In the folder               | Holds                                              |
|-----------------------------|----------------------------------------------------|
| `credentials`               | the founder's, as an admin                         |
| `access/members.json`       | servers, and each member's name, role and key      |
| `access/worker.rota`        | the credentials of schedulers and queue-watchers   |
| `access/nodes/NAME.rota`    | those of the nodes of `rota up`                    |
| `access/nats/`              | all that a server needs                            |

No other member's secret is kept: it is only in the file handed to that member.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from rota_events.bus.connection import Connection, Tls
from rota_events.bus.credentials import SERVER_NAME, Credentials, Role
from rota_events.errors import BadInput, did_you_mean
from rota_events.folder import CREDENTIALS_FILE, write_private
from rota_events.locks import lock_file
from rota_events.model.spec import MAX_NAME_LENGTH
from rota_events.protocol.subjects import escape
from rota_services.access import keys, servers
from rota_services.access.roles import ClusterMember, accounts
from rota_services.access.servers import ServerAddress

WORKER = "rota-worker"
MAX_TOKEN_LENGTH = 1000
"""A node's and a user's name, escaped, must fit twice in one line of NATS's protocol."""


class MemberList(msgspec.Struct, kw_only=True):
    """The contents of `members.json`.

    `probe` is the seed of a user that is new with each change.
    """

    servers: list[ServerAddress]
    authority: str
    members: list[ClusterMember] = []
    probe: str = ""


class MemberRegistry:
    """Reads and changes the members of the cluster in one folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.nats_folder = folder / "access" / "nats"
        self.worker_credentials = folder / "access" / "worker.rota"
        self.members_file = folder / "access" / "members.json"

    def exists(self) -> bool:
        return os.path.exists(self.members_file)

    def configuration(self, number: int) -> Path:
        return self.nats_folder / f"{number}.conf"

    def create(self, hosts: list[ServerAddress], admin: str) -> None:
        """Set the folder up for these servers, with the workers and one admin as members."""
        if self.exists():
            raise BadInput(f"{self.folder} is set up already")
        if os.path.lexists(self.folder / CREDENTIALS_FILE):
            raise BadInput(f"{self.folder} holds the credentials of another cluster")
        if len({server.url for server in hosts}) < len(hosts):
            raise BadInput("a server is named twice")
        _check_name(admin)
        made = keys.new_certificates(server.host for server in hosts)
        contents = MemberList(servers=hosts, authority=made.authority)
        with self._locked(create=True):
            write_private(self.nats_folder / servers.AUTHORITY_FILE, made.authority)
            write_private(self.nats_folder / servers.CERTIFICATE_FILE, made.server)
            write_private(self.nats_folder / servers.KEY_FILE, made.server_key)
            write_private(self.worker_credentials, _admit(contents, WORKER, "worker").as_text())
            founder = _admit(contents, admin, "admin")
            self._save(contents)
            write_private(self.folder / CREDENTIALS_FILE, founder.as_text())

    def read(self) -> MemberList:
        try:
            return msgspec.json.decode(self.members_file.read_bytes(), type=MemberList)
        except FileNotFoundError:
            raise BadInput(
                f"{self.folder} is not set up for members: run `rota cluster init` there"
            ) from None
        except (OSError, msgspec.DecodeError) as error:
            raise BadInput(f"cannot read {self.members_file}: {error}") from None

    def add(self, name: str, role: Role, output: Path) -> None:
        """Add a member, and write its credentials to the new file `output`."""

        def write(credentials: str) -> None:
            if os.path.lexists(output):
                raise BadInput(f"{output} exists: remove it, or name another with -o")
            write_private(output, credentials)

        self.admit(name, role, write)

    def admit(self, name: str, role: Role, deliver: Callable[[str], None]) -> None:
        """Add a member, and give its credentials to `deliver`.

        They are delivered first, so that no key is let in whose secret was lost.
        """
        _check_name(name)
        with self._changing() as contents:
            deliver(_admit(contents, name, role).as_text())

    def revoke(self, name: str) -> ClusterMember:
        with self._changing() as contents:
            member = _find(contents, name)
            if member is None:
                hint = did_you_mean(name, (each.name for each in contents.members))
                raise BadInput(f"there is no member {name!r}{hint}")
            if name == WORKER:
                raise BadInput(f"`rota up` and the workers need {WORKER!r}")
            contents.members.remove(member)
        return member

    def local_node(self, name: str) -> Path:
        """Return the credentials file of a node of `rota up`, and enrol the node if need be."""
        path = self.folder / "access" / "nodes" / f"{escape(name)}.rota"
        if _find(self.read(), name) is None:
            path.parent.mkdir(mode=0o700, exist_ok=True)
            path.unlink(missing_ok=True)
            self.add(name, "node", path)
        elif not path.exists():
            raise BadInput(f"`rota up` needs the name {name!r} for a node, and a member has it")
        return path

    def rewrite(self) -> None:
        """Write the servers' configuration again. It names the folder, which may have moved."""
        with self._changing():
            pass

    def probe(self, url: str) -> Connection:
        """Return a connection that only a server which has read the latest change will accept."""
        contents = self.read()
        tls = Tls(authority=contents.authority, server_name=SERVER_NAME)
        return Connection(url=url, user="probe", seed=contents.probe, tls=tls)

    @contextmanager
    def _changing(self) -> Iterator[MemberList]:
        self.read()
        with self._locked():
            yield (contents := self.read())
            self._save(contents)

    @contextmanager
    def _locked(self, create: bool = False) -> Iterator[None]:
        try:
            if create:
                for folder in (self.folder, self.members_file.parent, self.nats_folder):
                    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with lock_file(self.members_file.with_name("lock"), wait=True):
                yield
        except OSError as error:
            raise BadInput(
                f"cannot write {error.filename or self.folder}: {error.strerror}"
            ) from None

    def _save(self, contents: MemberList) -> None:
        contents.probe = keys.new_seed()
        rights = accounts(contents.members, keys.public_key(contents.probe))
        for number in range(1, len(contents.servers) + 1):
            store = self.folder / "nats" / str(number)
            text = servers.configuration(contents.servers, number, self.nats_folder, store, rights)
            write_private(self.configuration(number), text)
        write_private(
            self.members_file, msgspec.json.format(msgspec.json.encode(contents)).decode()
        )


def _check_name(name: str) -> None:
    if not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable() or name != name.strip():
        raise BadInput(
            f"a name has 1 to {MAX_NAME_LENGTH} printable characters, and no space at either end"
        )
    if len(escape(name)) > MAX_TOKEN_LENGTH:
        raise BadInput("this name is too long to be part of a NATS subject")


def _find(contents: MemberList, name: str) -> ClusterMember | None:
    return next((member for member in contents.members if member.name == name), None)


def _admit(contents: MemberList, name: str, role: Role) -> Credentials:
    if known := _find(contents, name):
        raise BadInput(f"{name!r} is a member already ({known.role}): revoke it first")
    seed = keys.new_seed()
    contents.members.append(ClusterMember(name=name, role=role, key=keys.public_key(seed)))
    url = ",".join(server.url for server in contents.servers)
    return Credentials(url=url, name=name, role=role, seed=seed, authority=contents.authority)
