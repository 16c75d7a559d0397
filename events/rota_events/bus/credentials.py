"""The private file that admits a person or a machine to a cluster, with its address and a key.

The `role` in it only tells a client which subjects to use. The server decides by the key.
"""

from pathlib import Path
from typing import Literal

import msgspec

from rota_events.errors import BadInput

Role = Literal["viewer", "submitter", "admin", "node", "fleet", "worker"]
"""A `fleet` is any number of nodes with one key. A `worker` is a scheduler or a queue-watcher."""

SERVER_NAME = "nats.rota.invalid"
"""In every server's certificate. The authority signs nothing else, so addresses may change."""


class Credentials(msgspec.Struct, frozen=True, kw_only=True):
    """The content of a credentials file.

    `seed` is the secret half of an NKey, and `authority` is the cluster's certificate as PEM.
    """

    url: str
    name: str
    role: Role
    seed: str
    authority: str

    def __repr__(self) -> str:
        return f"{self.role} {self.name!r}"

    def as_text(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self)).decode() + "\n"


def parse_credentials(text: str, path: Path) -> Credentials:
    try:
        return msgspec.json.decode(text, type=Credentials)
    except msgspec.DecodeError:  # its message may quote the file
        raise BadInput(
            f"{path} is neither a file from `rota cluster` nor a NATS credentials file"
        ) from None
