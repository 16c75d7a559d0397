"""Defines what every provider must do, and what it is told of its pool.

A node-manager is set up through variables alone. They hold the paths of secrets, never a secret.
"""

import os
import re
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Literal

from msgspec import Struct

from rota_events.bus.connection import TOKEN_FILE, Connection, without_secret
from rota_events.folder import write_private
from rota_events.model.config import PoolConfig
from rota_events.model.resources import CPU, GPU, MEMORY
from rota_events.times import SECOND
from rota_services.node_manager.folder import node_folder

FOLDER = "pools"
TIME_TO_JOIN_US = 60 * SECOND
"""Is added to a lifetime, so that a job as long as the pool allows still fits a new node."""

Refusal = Literal["quota", "capacity", "rate-limit", "error"]


class ProviderError(Exception):
    """A provider's call failed.

    Any `outcome` but `error` means that nothing was made. An `unsure` call may yet succeed.
    """

    def __init__(self, detail: str, outcome: Refusal = "error", *, unsure: bool = False) -> None:
        super().__init__(detail)
        self.outcome = outcome
        self.unsure = unsure


class WatcherSite(Struct, frozen=True):
    """A queue-watcher's own folder and connection. `name` tells it from those elsewhere."""

    name: str
    folder: Path
    connection: Connection


def machines_folder(watchers_folder: Path, cluster: str, config: PoolConfig) -> Path:
    chosen = config.options.get("dir")
    return Path(chosen if isinstance(chosen, str) else watchers_folder / FOLDER) / cluster


class Provider(ABC):
    """Creates, lists and destroys one pool's machines.

    Each method raises ProviderError, or OSError, unless it is known to have worked.
    """

    is_local = False
    """Whether only the site that made a machine can see it."""

    def __init__(self, site: WatcherSite, cluster: str, pool: str, config: PoolConfig) -> None:
        self.site = site
        self.cluster = cluster
        self.pool = pool
        self.config = config
        self.folder = machines_folder(site.folder, cluster, config)
        """The `--dir` of its node-managers."""
        self.prefix = f"rota-{cluster}-"
        """Goes before a node's name, to give a machine a name that no other cluster uses."""

    @property
    @abstractmethod
    def patience_us(self) -> int:
        """How long after it was begun a `create` might still make its machine."""

    @abstractmethod
    async def create(self, node: str) -> None:
        """Ask for a machine.

        From then on, `listing` must have the node while the machine exists.
        """

    @abstractmethod
    async def listing(self) -> set[str]:
        """Return the nodes of this pool, in this cluster, whose machines exist."""

    @abstractmethod
    async def destroy(self, node: str) -> None:
        """Ask for a machine to be ended. It may be gone already, and need not be gone on return."""

    async def maintain(self, nodes: list[str]) -> None:  # noqa: B027 - optional
        """Keep these nodes, which exist and are wanted, in working order.

        This is called regularly.
        """

    async def close(self) -> None:  # noqa: B027
        """Stop whatever should not outlive the queue-watcher."""

    def log_of(self, node: str) -> Path:
        return node_folder(self.folder, node) / "node-manager.log"

    def hint(self, node: str) -> str:
        """Return where to find out why a node went away."""
        return f"see {self.log_of(node)}"

    def option(self, name: str) -> str:
        value = self.config.options.get(name, "")
        return value if isinstance(value, str) else ""

    def options(self, name: str) -> list[str]:
        value = self.config.options.get(name, [])
        return [value] if isinstance(value, str) else value

    def is_own(self, node: str) -> bool:
        return bool(re.fullmatch(rf"{re.escape(self.pool)}-[0-9]+", node))

    def node_variables(self, node: str) -> dict[str, str]:
        """Return all the variables that `rota node-manager` needs to join as this node."""
        amounts = dict(self.config.capacity)
        variables = {
            "ROTA_NODE_NAME": node,
            "ROTA_NODE_CPU": f"{amounts.pop(CPU, 0)}m",
            "ROTA_NODE_GPU": f"{amounts.pop(GPU, 0)}m",
            "ROTA_NODE_MEMORY": str(amounts.pop(MEMORY, "")),
            "ROTA_NODE_RESOURCE": " ".join(f"{name}={count}" for name, count in amounts.items()),
            "ROTA_NODE_LABEL": " ".join(map("=".join, self.config.labels.items())),
        }
        if self.config.lifetime_us is not None:
            lifetime_us = self.config.lifetime_us + TIME_TO_JOIN_US
            variables["ROTA_NODE_LIFETIME"] = str(lifetime_us // SECOND)
        given = dict(each.split("=", 1) for each in self.options("env"))
        return (
            {name: text for name, text in variables.items() if text}
            | self._connection_variables()
            | given
        )

    def _connection_variables(self) -> dict[str, str]:
        """Return the variables by which a node connects to the cluster.

        A node never gets the queue-watcher's own key, with which it could pose as the scheduler.
        """
        url, connection = self.option("url"), self.site.connection
        if credentials := self.option("credentials"):
            return {"ROTA_CREDENTIALS": credentials} | ({"ROTA_URL": url} if url else {})
        if connection.enrolled:
            raise ProviderError(
                "this cluster has access control, so the pool needs the option `credentials`: "
                "the path of a fleet's credentials file"
            )
        variables = {"ROTA_URL": url or without_secret(connection.url)}
        if connection.token:
            path = self.folder / TOKEN_FILE
            if not path.exists() or path.read_text() != connection.token:
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                write_private(path, connection.token)
            variables["ROTA_TOKEN_FILE"] = str(path)
        return variables


def inherited_variables() -> dict[str, str]:
    """Return this process's variables, without Rota's own settings."""
    return {name: text for name, text in os.environ.items() if not name.startswith("ROTA_")}
