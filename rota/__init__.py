"""Rota: a batch scheduler that can prove what it did.

This module declares the Python API, which docs/reference/python-api.md describes. Every command
imports this package, so each name is loaded only when it is used.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rota.client import Client, Submission
    from rota_events.config import Config, PoolConfig, QueueConfig
    from rota_events.entities import Job
    from rota_events.errors import BadInput, RotaError, Unreachable
    from rota_events.facts import Entry, Fact
    from rota_events.files.config import read_config
    from rota_events.files.jobs import read_jobs
    from rota_events.log.chain import Link
    from rota_events.messages import Reply
    from rota_events.queries import Found, Pools, PoolView
    from rota_events.record import Record
    from rota_events.spec import ArraySpec, JobSpec
    from rota_events.views import ClusterView, JobView, NodeView, QueueView

__all__ = [
    "ArraySpec",
    "BadInput",
    "Client",
    "ClusterView",
    "Config",
    "Entry",
    "Fact",
    "Found",
    "Job",
    "JobSpec",
    "JobView",
    "Link",
    "NodeView",
    "PoolConfig",
    "PoolView",
    "Pools",
    "QueueConfig",
    "QueueView",
    "Record",
    "Reply",
    "RotaError",
    "Submission",
    "Unreachable",
    "read_config",
    "read_jobs",
]

_HOMES = {
    "ArraySpec": "rota_events.spec",
    "BadInput": "rota_events.errors",
    "Client": "rota.client",
    "ClusterView": "rota_events.views",
    "Config": "rota_events.config",
    "Entry": "rota_events.facts",
    "Fact": "rota_events.facts",
    "Found": "rota_events.queries",
    "Job": "rota_events.entities",
    "JobSpec": "rota_events.spec",
    "JobView": "rota_events.views",
    "Link": "rota_events.log.chain",
    "NodeView": "rota_events.views",
    "PoolConfig": "rota_events.config",
    "PoolView": "rota_events.queries",
    "Pools": "rota_events.queries",
    "QueueConfig": "rota_events.config",
    "QueueView": "rota_events.views",
    "Record": "rota_events.record",
    "Reply": "rota_events.messages",
    "RotaError": "rota_events.errors",
    "Submission": "rota.client",
    "Unreachable": "rota_events.errors",
    "read_config": "rota_events.files.config",
    "read_jobs": "rota_events.files.jobs",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'rota' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, *(name for name in globals() if name.startswith("__"))]
