"""Keeps a node's identity in its folder, and locks a second node-manager out of that folder."""

import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from itertools import count
from pathlib import Path

import msgspec

from rota_events.clocks import wall_us
from rota_events.errors import BadInput
from rota_events.folder import write_private
from rota_events.locks import is_locked, lock_file
from rota_events.model.node_memory import Location, LogPosition
from rota_events.protocol.subjects import escape

IDENTITY_FILE = "node.json"
LONGEST_FILE_NAME = 128
BOOT_ID = "proc/sys/kernel/random/boot_id"
MACHINE_IDS = ("etc/machine-id", "sys/class/dmi/id/product_uuid")
BURNT_IN_ADDRESS = "0"


class NodeIdentity(msgspec.Struct):
    """Who a node is. `home` is a random id of its folder, and `incarnation` rises at each start.

    `path` and `location` say where the folder was at the last start.
    """

    home: str
    incarnation: int = 0
    cluster: str = ""
    heard: LogPosition | None = None
    path: bytes = b""
    location: Location | None = None


def file_name(name: str) -> str:
    """Return a form of the name that is safe as one part of a path, and is unique to it."""
    escaped = escape(name)
    if len(escaped) <= LONGEST_FILE_NAME:
        return escaped
    return f"{escaped[:32]}+{sha256(escaped.encode()).hexdigest()}"


def node_folder(cluster_folder: Path, node: str) -> Path:
    """Return a node's own folder. Several nodes of one machine may be given the same `--dir`."""
    return cluster_folder / "nodes" / file_name(node)


@contextmanager
def numbered_name(cluster_folder: Path, prefix: str) -> Iterator[str]:
    """Give the first of PREFIX-1, PREFIX-2 and so on that no other node-manager here has taken.

    So a container that replaces another finds its folder, and is the same node.
    """
    for number in count(1):
        folder = node_folder(cluster_folder, name := f"{prefix}-{number}")
        try:
            folder.mkdir(0o711, parents=True, exist_ok=True)
            claim = lock_file(folder / "name.lock")
        except BlockingIOError:
            continue
        except OSError as error:
            raise BadInput(f"cannot use the folder {folder}: {error.strerror}") from None
        with claim:
            if not is_locked(folder / "lock"):  # as by one that was given this name outright
                yield name
                return


@contextmanager
def lock_node_folder(folder: Path) -> Iterator[NodeIdentity]:
    """Lock the folder, and give the node's identity with a new incarnation."""
    with ExitStack() as stack:
        try:
            folder.mkdir(0o711, parents=True, exist_ok=True)
            lock = stack.enter_context(lock_file(folder / "lock"))
        except BlockingIOError:
            raise BadInput(f"another node-manager is running in {folder}") from None
        except OSError as error:
            raise BadInput(f"cannot use the folder {folder}: {error.strerror}") from None
        identity = _load(folder / IDENTITY_FILE)
        _refuse_a_live_copy(folder, identity)
        identity.path = os.fsencode(folder)
        identity.location = locate(folder, os.fstat(lock.fileno()))
        # Two nodes given one name hear each other's orders, and tell them apart by this number.
        identity.incarnation = max(identity.incarnation + 1, wall_us())
        save_identity(folder, identity)
        yield identity


def locate(folder: Path, lock: os.stat_result, root: Path = Path("/")) -> Location:
    """Return where the folder with this lock is, on the machine whose files are under `root`.

    A clone of a virtual machine may keep its name and machine id, but it gets network cards of its
    own. Virtual interfaces, and addresses that are made up at boot, would make a reboot look like a
    clone.
    """
    cards = (each.parent for each in root.glob("sys/class/net/*/device"))
    addresses = sorted(
        _read(card / "address")
        for card in cards
        if _read(card / "addr_assign_type") == BURNT_IN_ADDRESS
    )
    ids = [_read(root / each) for each in MACHINE_IDS]
    return Location(
        machine=_digest(socket.gethostname(), ids, addresses, os.path.realpath(folder)),
        mount=_digest(_read(root / BOOT_ID) or socket.gethostname(), lock.st_dev),
        inode=lock.st_ino % 2**63,
    )


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:  # Not every system has the file, and only root may read some.
        return ""


def _digest(*parts: object) -> str:
    return sha256(ascii(parts).encode()).hexdigest()[:16]


def _refuse_a_live_copy(folder: Path, identity: NodeIdentity) -> None:
    """Raise BadInput if the folder is a copy of one that is in use on this machine.

    The scheduler would refuse it too, but only after its supervisor had adopted the other's jobs.
    """
    original = Path(os.fsdecode(identity.path))
    with suppress(OSError):
        if not identity.path or original.samefile(folder) or not is_locked(original / "lock"):
            return
        if _load(original / IDENTITY_FILE).home == identity.home:
            raise BadInput(
                f"{folder} is a copy of {original}, whose node-manager is running: "
                "for a second node, delete the copy and give the node its own --name"
            )


def save_identity(folder: Path, identity: NodeIdentity) -> None:
    try:
        write_private(folder / IDENTITY_FILE, msgspec.json.encode(identity).decode())
    except OSError as error:
        raise BadInput(f"cannot write in {folder}: {error.strerror}") from None


def _load(path: Path) -> NodeIdentity:
    try:
        return msgspec.json.decode(path.read_bytes(), type=NodeIdentity)
    except FileNotFoundError:
        return NodeIdentity(home=os.urandom(8).hex())
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise BadInput(f"cannot read {path} ({error}); delete it to join as a new node") from None
